package router_test

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/millpond-mq/millpond/broker"
	"github.com/millpond-mq/millpond/delayedpub"
	"github.com/millpond-mq/millpond/internal/testkit"
	"github.com/millpond-mq/millpond/router"
)

func TestCancelledMessagesDoNotUseUpTheRateLimit(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		env := testkit.InMemory(t, broker.Config{})
		calls := testkit.NewCalls(t)
		env.Consume("h", "t", router.Config{RateLimit: 1}, calls.Handler(nil))
		for _, m := range testkit.Msgs("m", 30) {
			env.Publish("t", delayedpub.Keyed(delayedpub.After(m, time.Second), m.UUID), delayedpub.Cancellation(m.UUID))
		}

		start := time.Now()
		env.Publish("t", delayedpub.After(msg("live"), time.Second))

		assert.Less(t, calls.Await(1)[0].At.Sub(start), 3*time.Second, "on the fake clock")
	})
}

func TestACancelReachesAMessageThatNobodyHasReadYet(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		env := testkit.InMemory(t, broker.Config{})
		sub, err := router.NewSubscriber(env.Broker, "h", router.Config{})
		require.NoError(t, err)
		defer sub.Close()
		messages, err := sub.Subscribe(t.Context(), "t")
		require.NoError(t, err)
		env.Publish("t", delayedpub.Keyed(msg("cancelled"), "key"), msg("next"))
		synctest.Wait()

		require.NoError(t, env.Pub.Cancel(t.Context(), "t", "key"))
		time.Sleep(20 * time.Millisecond)

		assert.Equal(t, "next", (<-messages).UUID)
	})
}

func TestACancelReachesAnUnreadMessageWhileTheConnectionIsDown(t *testing.T) {
	t.Parallel()
	admin := testkit.New(t)
	network := admin.Proxy()
	service := testkit.On(t, admin.VHost, broker.Config{URL: network.URL})
	sub, err := router.NewSubscriber(service.Broker, "h", router.Config{})
	require.NoError(t, err)
	defer sub.Close()
	messages, err := sub.Subscribe(t.Context(), "t")
	require.NoError(t, err)
	clock := admin.Listen("h", "clock")
	pass := func(uuid string) { // the subscriber shows nothing of what it holds
		admin.Publish("clock", delayedpub.After(msg(uuid), time.Second))
		clock.AwaitUUID(uuid)
	}
	admin.Publish("t", delayedpub.Keyed(msg("cancelled"), "key"), msg("next"))
	pass("offered")

	network.Down()
	require.NoError(t, admin.Pub.Cancel(t.Context(), "t", "key"))
	pass("withdrawn")
	network.Up()

	first := testkit.Await(t, messages)
	first.Ack()
	assert.Equal(t, "next", first.UUID)
}
