package delayedpub_test

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/ThreeDotsLabs/watermill"
	"github.com/ThreeDotsLabs/watermill/components/delay"
	"github.com/ThreeDotsLabs/watermill/message"
	rabbithole "github.com/michaelklishin/rabbit-hole/v3"
	amqp091 "github.com/rabbitmq/amqp091-go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/millpond-mq/millpond/broker"
	"github.com/millpond-mq/millpond/delayedpub"
	"github.com/millpond-mq/millpond/dlq"
	"github.com/millpond-mq/millpond/internal/testkit"
	"github.com/millpond-mq/millpond/middleware"
	"github.com/millpond-mq/millpond/router"
)

func keyed(uuid, key string, d time.Duration) *message.Message {
	return delayedpub.Keyed(delayedpub.After(msg(uuid), d), key)
}

// drain starts the handler on its backlog, and returns what it got.
func drain(env *testkit.Env) []string {
	env.Publish("t", msg("last"))
	got := testkit.UUIDs(env.Listen("h", "t").AwaitUUID("last"))
	return got[:len(got)-1]
}

func streams(env *testkit.Env) []string {
	return slices.DeleteFunc(env.Queues(), func(name string) bool { return !strings.Contains(name, ".keys.") })
}

func TestAKeyIsCancelledOrReplacedForAConsumerThatStartsLater(t *testing.T) {
	t.Parallel()
	env := testkit.New(t)
	env.Declare("h", "t", router.Config{})
	other := testkit.On(t, env.VHost).Pub
	const ms = time.Millisecond
	odd := "ключ \x00\n" + strings.Repeat("k", 1000)

	require.NoError(t, other.Cancel(t.Context(), "t", "again"))
	assert.Empty(t, streams(env), "a cancel alone needs no stream")
	env.Publish("t", keyed("cancelled", odd, 300*ms), keyed("in a backlog", "backlog", 0), keyed("again", "again", 0))
	require.NoError(t, other.Cancel(t.Context(), "t", odd))
	require.NoError(t, other.Cancel(t.Context(), "t", "backlog"))
	require.NoError(t, other.Cancel(t.Context(), "other topic", "again"))
	env.Publish("t", keyed("was later", "sooner", 600*ms), keyed("was sooner", "later", ms))
	env.Publish("t", keyed("sooner", "sooner", ms), keyed("later", "later", 600*ms))
	env.Publish("t", keyed("first", "in order", ms), delayedpub.Cancellation("in order"), keyed("after its cancel", "in order", ms),
		keyed("before its cancel", "k", ms), delayedpub.Cancellation("k"))
	byContext := msg("by context")
	byContext.SetContext(delayedpub.WithKey(delay.WithContext(t.Context(), delay.For(ms)), "context"))
	env.Publish("t", byContext)
	require.NoError(t, other.Cancel(t.Context(), "t", "context"))

	env.AwaitDepth("t_h", 11)
	assert.ElementsMatch(t, []string{"again", "sooner", "later", "after its cancel"}, drain(env))
	assert.Zero(t, env.Depth("t_h.dlq"))
}

func TestACancelReachesAMessageThatIsPrefetchedOrBetweenRetries(t *testing.T) {
	t.Parallel()
	env := testkit.New(t)
	calls := testkit.NewCalls(t)
	env.Consume("h", "t", router.Config{Retry: middleware.Schedule(0)}, calls.Handler(func(m *message.Message) error {
		if key, cancels := strings.CutPrefix(m.UUID, "cancels "); cancels {
			assert.NoError(t, env.Pub.Cancel(m.Context(), "t", key))
			if key == "itself" {
				return assert.AnError
			}
		}
		return nil
	}))

	var batch []*message.Message
	for i := range 100 {
		key := fmt.Sprint(i)
		batch = append(batch, keyed("cancels "+key, "c"+key, 0), keyed("victim", key, 0))
	}
	env.Publish("t", append(batch, keyed("cancels itself", "itself", 0))...)
	calls.AwaitUUID("cancels itself")
	env.Publish("t", delayedpub.After(msg("last"), time.Second))

	got := testkit.UUIDs(calls.AwaitUUID("last"))
	assert.NotContains(t, got, "victim")
	assert.Len(t, got, 102)
}

func TestPendingKeysAreListedAndLookedUp(t *testing.T) {
	t.Parallel()
	env := testkit.New(t, broker.Config{Resolution: time.Hour})
	env.Declare("h", "t", router.Config{})
	none, err := env.Pub.Pending(t.Context(), "t")
	require.NoError(t, err)
	assert.Empty(t, none)

	env.Publish("t", keyed("", "moved", time.Hour), keyed("", "stays", 2*time.Hour), keyed("", "cancelled", time.Hour), keyed("", "due", 0))
	env.Publish("t", keyed("", "moved", 3*time.Hour), delayedpub.Cancellation("cancelled"))

	pending, err := env.Pub.Pending(t.Context(), "t")
	require.NoError(t, err)
	require.Len(t, pending, 2)
	assert.Equal(t, []string{"stays", "moved"}, []string{pending[0].Key, pending[1].Key})
	assert.WithinDuration(t, time.Now().Add(3*time.Hour), pending[1].Due, time.Minute)
	assert.False(t, pending[1].InDoubt)
	for key, want := range map[string]delayedpub.Scheduled{"moved": pending[1], "cancelled": {}, "unknown": {}} {
		got, found, err := env.Pub.Lookup(t.Context(), "t", key)
		require.NoError(t, err)
		assert.Equal(t, want, got)
		assert.Equal(t, key == "moved", found)
	}
}

func TestAReplacementThatFailsLeavesTheEarlierMessageAndACancelReachesIt(t *testing.T) {
	t.Parallel()
	env := testkit.New(t)
	env.Declare("h", "t", router.Config{})
	env.Publish("t", keyed("stays", "a", 0), keyed("cancelled", "b", 0))
	_, err := env.Channel().QueueDeclare("millpond.wait.2h", true, false, false, false, nil) // unusable
	require.NoError(t, err)

	require.Error(t, env.Pub.Publish("t", keyed("", "a", 2*time.Hour), keyed("", "b", 2*time.Hour)))
	doubtful, _, err := env.Pub.Lookup(t.Context(), "t", "a")
	require.NoError(t, err)
	assert.True(t, doubtful.InDoubt)
	require.NoError(t, env.Pub.Cancel(t.Context(), "t", "b"))

	assert.Equal(t, []string{"stays"}, drain(env))
}

func TestATransactionChangesKeysOnlyIfItCommits(t *testing.T) {
	t.Parallel()
	env := testkit.New(t)
	env.Declare("h", "t", router.Config{})
	env.Publish("t", keyed("a", "a", 0), keyed("b", "b", 0), keyed("c", "c", 0), keyed("d", "d", 0))
	change := func(replaced, cancelled, alsoTo string) error {
		return env.Pub.Transaction(t.Context(), func(tx message.Publisher) error {
			require.NoError(t, tx.Publish("t", keyed("new "+replaced, replaced, 0), delayedpub.Cancellation(cancelled)))
			return tx.Publish(alsoTo, msg("other"))
		})
	}

	require.Error(t, change("a", "b", "amq.refused"))
	require.NoError(t, change("c", "d", "t"))

	assert.Equal(t, []string{"a", "b", "new c", "other"}, drain(env))
}

func TestAForwardedCopyLosesItsKeyAndADeadLetterKeepsIt(t *testing.T) {
	t.Parallel()
	env := testkit.New(t)
	env.Declare("h", "copies", router.Config{})
	r := env.Router(router.Config{Retry: middleware.Schedule()})
	r.Handle("forward", "t", "copies", message.PassthroughHandler)
	r.Consume("h", "t", func(*message.Message) error { return assert.AnError })
	require.NoError(t, r.Start(t.Context()))
	env.Publish("t", keyed("cancelled", "a", 0), keyed("wanted", "b", 0))
	env.AwaitDepth("t_h.dlq", 2)
	env.AwaitDepth("copies_h", 2)
	require.NoError(t, r.Close())

	for _, topic := range []string{"t", "copies"} {
		require.NoError(t, env.Pub.Cancel(t.Context(), topic, "a"))
	}
	n, err := dlq.Open(env.Broker, "t_h").Replay(t.Context(), dlq.Filter{All: true})
	require.NoError(t, err)

	assert.Equal(t, 2, n)
	assert.Equal(t, []string{"wanted"}, drain(env))
	env.Listen("h", "copies").Await(2)
}

func TestKeyedMessagesWaitWhileTheirStreamCannotBeRead(t *testing.T) {
	t.Parallel()
	admin := testkit.New(t)
	admin.Declare("h", "t", router.Config{})
	admin.Publish("t", keyed("wanted", "a", 0), keyed("cancelled", "b", 0), delayedpub.Cancellation("b"), msg("no key"))
	log := watermill.NewCaptureLogger()
	service := testkit.On(t, admin.VHost, broker.Config{
		URL:    admin.Account(rabbithole.Permissions{Configure: ".*", Write: ".*", Read: `^(?!millpond\.keys)`}).String(),
		Logger: log,
	})

	calls := service.Listen("h", "t")
	calls.AwaitUUID("no key")
	admin.Publish("t", delayedpub.After(msg("meanwhile"), 1500*time.Millisecond))
	assert.Equal(t, []string{"no key", "meanwhile"}, testkit.UUIDs(calls.AwaitUUID("meanwhile")))
	require.NotEmpty(t, log.Captured()[watermill.ErrorLogLevel])
	assert.ErrorContains(t, log.Captured()[watermill.ErrorLogLevel][0].Err, "ACCESS_REFUSED")

	healthy := admin.Listen("h", "t")
	assert.Equal(t, []int{1}, testkit.Attempts(healthy.AwaitUUID("wanted")))
}

func TestAForgedStreamNameSendsNothingToThatQueue(t *testing.T) {
	t.Parallel()
	env := testkit.New(t)
	env.Declare("other", "elsewhere", router.Config{})
	calls := env.Listen("h", "t")

	require.NoError(t, env.Channel().Publish("t", "", false, false, amqp091.Publishing{MessageId: "forged", Headers: amqp091.Table{
		"_millpond_key": "a", "_millpond_token": "1", "_millpond_key_stream": "elsewhere_other",
	}}))

	calls.AwaitUUID("forged")
	assert.Zero(t, env.Depth("elsewhere_other"))
}

func TestADeletedStreamDropsNothingAndComesBack(t *testing.T) {
	t.Parallel()
	env := testkit.New(t)
	calls := env.Listen("h", "t")
	env.Publish("t", keyed("first", "a", 0), keyed("orphan", "b", 2*time.Second))
	calls.Await(1)

	env.DeleteQueue(streams(env)[0])
	calls.AwaitUUID("orphan")
	env.Publish("t", keyed("cancelled", "c", 500*time.Millisecond), delayedpub.Cancellation("c"), keyed("last", "d", time.Second))

	assert.Equal(t, []string{"first", "orphan", "last"}, testkit.UUIDs(calls.AwaitUUID("last")))
}

func TestBadKeysAreRefusedByName(t *testing.T) {
	t.Parallel()
	env := testkit.New(t, broker.Config{MaxKeyedDelay: time.Hour})
	for cause, bad := range map[string]*message.Message{
		"the key is empty":     keyed("m", "", time.Minute),
		"1025 bytes":           delayedpub.Cancellation(strings.Repeat("k", 1025)),
		"MaxKeyedDelay, 1h0m0": keyed("m", "k", 2*time.Hour),
	} {
		assert.ErrorContains(t, env.Pub.Publish("t", bad), cause)
	}
	assert.ErrorContains(t, env.Pub.Cancel(t.Context(), "", "k"), "topic is empty")
	assert.Empty(t, env.Queues())

	env.Publish("t", keyed("m", "k", time.Hour))
	assert.ErrorContains(t, testkit.On(t, env.VHost).Pub.Publish("t", keyed("m", "k", 2*time.Hour)), "x-max-age")
}

// Clients work on keys of their own at once, while consumers come and go. The
// model: a message arrives unless it was cancelled or replaced, and does not start
// after a Cancel has returned.
func TestRandomPublishesCancelsAndRestartsMatchTheModel(t *testing.T) {
	t.Parallel()
	env := testkit.New(t, broker.Config{Resolution: 100 * time.Millisecond})
	env.Declare("h", "t", router.Config{})
	calls := testkit.NewCalls(t)
	ctx, stop := context.WithCancel(t.Context())
	var consumers, clients sync.WaitGroup
	for seed := range uint64(2) {
		consumers.Go(func() {
			for luck := rand.New(rand.NewPCG(seed, 9)); ctx.Err() == nil; {
				process := testkit.On(t, env.VHost)
				r := process.Consume("h", "t", router.Config{Concurrency: 4}, calls.Handler(nil))
				time.Sleep(time.Duration(luck.IntN(400)) * time.Millisecond)
				assert.NoError(t, errors.Join(r.Close(), process.Broker.Close()))
			}
		})
	}

	var (
		mu       sync.Mutex
		mustCome []string
		mustNot  = map[string]bool{}
	)
	pubs := []*delayedpub.Publisher{env.Pub, testkit.On(t, env.VHost, broker.Config{Resolution: 100 * time.Millisecond}).Pub}
	for client := range uint64(4) {
		clients.Go(func() {
			type current struct {
				uuid string
				due  time.Time
			}
			luck, live := rand.New(rand.NewPCG(client, 1)), map[string]current{}
			for i := range 150 {
				key, pub := fmt.Sprint(client, ".", luck.IntN(30)), pubs[luck.IntN(2)]
				old, had := live[key]
				if luck.IntN(3) == 0 {
					assert.NoError(t, pub.Cancel(t.Context(), "t", key))
					delete(live, key)
				} else {
					d := time.Duration(luck.IntN(10)) * 100 * time.Millisecond
					live[key] = current{fmt.Sprint(client, "/", i), time.Now().Add(d)}
					assert.NoError(t, pub.Publish("t", keyed(live[key].uuid, key, d)))
				}
				mu.Lock()
				mustNot[old.uuid] = had && time.Until(old.due) > 10*time.Millisecond
				mu.Unlock()
			}
			mu.Lock()
			defer mu.Unlock()
			for _, c := range live {
				mustCome = append(mustCome, c.uuid)
			}
		})
	}
	clients.Wait()
	env.Publish("t", delayedpub.After(msg("last"), 1500*time.Millisecond))
	for _, uuid := range append(mustCome, "last") {
		calls.AwaitUUID(uuid)
	}
	stop()
	consumers.Wait()

	assert.Contains(t, slices.Collect(maps.Values(mustNot)), true)
	for _, call := range calls.All() {
		assert.False(t, mustNot[call.UUID], "%s was called off before it was due", call.UUID)
	}
}
