package router_test

import (
	"sync/atomic"
	"testing"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/millpond-mq/millpond/internal/testkit"
	"github.com/millpond-mq/millpond/middleware"
	"github.com/millpond-mq/millpond/router"
)

func TestFirstAttemptsRunInOrderByDefault(t *testing.T) {
	t.Parallel()
	env := testkit.New(t)
	calls := env.Listen("h", "t")
	batch := testkit.Msgs("m", 500)

	env.Publish("t", batch...)

	for i, call := range calls.Await(len(batch)) {
		require.Equal(t, batch[i].UUID, call.UUID)
	}
}

func TestConcurrencyAndPrefetchAreReachedAndHeld(t *testing.T) {
	t.Parallel()
	for _, prefetch := range []int{50, 70} {
		env := testkit.New(t)
		turns := make(chan struct{}, 200)
		calls := testkit.NewCalls(t)
		env.Consume("h", "t", router.Config{Concurrency: 50, Prefetch: prefetch}, calls.Handler(func(*message.Message) error {
			select {
			case <-turns:
			case <-t.Context().Done():
			}
			return nil
		}))

		env.Publish("t", testkit.Msgs("m", 100)...)

		for done := range 3 { // each one that ends makes room for one more
			calls.Await(50 + done)
			env.AwaitDepth("t_h", 100-prefetch-done)
			assert.Len(t, calls.All(), 50+done)
			turns <- struct{}{}
		}
		close(turns)
		calls.Await(100)
	}
}

func TestASlowHandlerHoldsBackNoAcks(t *testing.T) {
	t.Parallel()
	env := testkit.New(t)
	calls := testkit.NewCalls(t)
	cfg := router.Config{Concurrency: 2, Prefetch: 4, Grace: time.Second}
	r := env.Consume("h", "t", cfg, calls.Handler(func(m *message.Message) error {
		if m.UUID == "m0" {
			<-m.Context().Done()
		}
		return nil
	}))

	env.Publish("t", testkit.Msgs("m", 200)...)
	calls.Await(200)
	require.NoError(t, r.Close())

	env.AwaitDepth("t_h", 1)
	assert.Equal(t, "m0", env.Take("t_h", 1)[0].MessageId)
}

func TestTheFasterInstanceTakesMostOfTheWork(t *testing.T) {
	t.Parallel()
	env := testkit.New(t)
	var fast atomic.Int64
	all, turns := testkit.NewCalls(t), make(chan struct{}, 300)
	// The slow one finishes a message for every ten of the fast one.
	env.Consume("h", "t", router.Config{Prefetch: 1}, all.Handler(func(*message.Message) error {
		if fast.Add(1)%10 == 0 {
			turns <- struct{}{}
		}
		return nil
	}))
	env.Consume("h", "t", router.Config{Prefetch: 1}, all.Handler(func(*message.Message) error {
		select {
		case <-turns:
		case <-t.Context().Done():
		}
		return nil
	}))

	env.Publish("t", testkit.Msgs("m", 220)...)

	all.Await(220)
	assert.GreaterOrEqual(t, fast.Load(), int64(198))
}

func TestARateLimitLeavesTheSurplusInTheBroker(t *testing.T) {
	t.Parallel()
	env := testkit.New(t)
	calls := testkit.NewCalls(t)
	env.Consume("h", "t", router.Config{RateLimit: 20, Concurrency: 8}, calls.Handler(nil))

	start := time.Now()
	env.Publish("t", testkit.Msgs("m", 2000)...)

	got := calls.Await(41)
	assert.GreaterOrEqual(t, got[40].At.Sub(start), 2*time.Second)
	assert.NotContains(t, testkit.Attempts(got), 2)
	waiting := env.Depth("t_h")
	assert.GreaterOrEqual(t, waiting+len(calls.All()), 2000-20, "at most a second's worth is prefetched")
}

func TestAPausedHandlerProbesAndSpendsNoAttempts(t *testing.T) {
	t.Parallel()
	env := testkit.New(t)
	var up atomic.Bool
	calls, handled := testkit.NewCalls(t), testkit.NewCalls(t)
	const probe = 100 * time.Millisecond
	cfg := router.Config{Retry: middleware.Schedule(0), Pause: router.Pause{After: 3, Probe: probe}}
	env.Consume("h", "t", cfg, calls.Handler(func(m *message.Message) error {
		if !up.Load() {
			return fail(m)
		}
		return handled.Handler(nil)(m)
	}))

	env.Publish("t", testkit.Msgs("m", 6)...)
	outage := calls.Await(25)
	up.Store(true)

	assert.ElementsMatch(t, []string{"m0", "m1", "m2", "m3", "m4", "m5"}, testkit.UUIDs(handled.Await(6)))
	assert.GreaterOrEqual(t, outage[24].At.Sub(outage[2].At), 22*probe)
	assert.Zero(t, env.Depth("t_h.dlq"))
}

func TestPermanentErrorsDoNotPause(t *testing.T) {
	t.Parallel()
	env := testkit.New(t)
	env.Consume("h", "t", router.Config{Pause: router.Pause{After: 1, Probe: time.Minute}}, func(m *message.Message) error {
		return middleware.Permanent(fail(m))
	})

	env.Publish("t", testkit.Msgs("m", 5)...)

	env.AwaitDepth("t_h.dlq", 5)
}
