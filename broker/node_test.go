package broker_test

import (
	"context"
	"fmt"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/ThreeDotsLabs/watermill"
	"github.com/ThreeDotsLabs/watermill/message"
	rabbithole "github.com/michaelklishin/rabbit-hole/v3"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/millpond-mq/millpond/broker"
	"github.com/millpond-mq/millpond/delayedpub"
	"github.com/millpond-mq/millpond/internal/rabbittest"
	"github.com/millpond-mq/millpond/internal/testkit"
	"github.com/millpond-mq/millpond/middleware"
	"github.com/millpond-mq/millpond/router"
)

func TestMessagesThatComeDueWhileTheBrokerIsKilledReachAllSixHandlers(t *testing.T) {
	t.Parallel()
	node := rabbittest.NewNode(t)
	env := testkit.On(t, node.VHost(), broker.Config{Resolution: 500 * time.Millisecond})
	handlers := make([]*testkit.Calls, 6)
	for i := range handlers {
		handlers[i] = env.Listen(fmt.Sprint("h", i), "заказы")
	}

	due := map[string]time.Time{}
	batch := testkit.Msgs("m", 300)
	for i, m := range batch {
		due[m.UUID] = time.Now().Add(2*time.Second + time.Duration(i)*50*time.Millisecond)
		delayedpub.At(m, due[m.UUID])
	}
	env.Publish("заказы", batch...)
	node.Kill()
	node.Start()

	for _, calls := range handlers {
		require.Eventually(t, func() bool { return len(distinct(calls.All())) == len(batch) }, 2*testkit.Patience, 50*time.Millisecond)
		for _, call := range calls.All() {
			assert.False(t, call.At.Before(due[call.UUID]), "%s came early", call.UUID)
		}
	}
	assert.Zero(t, env.Depth("millpond.unrouted"))
}

func TestFiveRestartsUnderLoadLoseNothingConfirmed(t *testing.T) {
	t.Parallel()
	node := rabbittest.NewNode(t)
	env := testkit.On(t, node.VHost())
	calls := env.Listen("h", "t")
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	confirmed := make(chan []string, 1)
	go func() {
		var uuids []string
		for i := 0; ctx.Err() == nil; i++ {
			m := message.NewMessageWithContext(ctx, strconv.Itoa(i), nil)
			if env.Pub.Publish("t", m) == nil {
				uuids = append(uuids, m.UUID)
			}
		}
		confirmed <- uuids
	}()

	for range 5 {
		calls.Await(len(calls.All()) + 50)
		node.Ctl("eval", "rabbit:stop(), rabbit:start().")
	}
	stop()

	want := <-confirmed
	env.Publish("t", msg("last"))
	calls.AwaitUUID("last")
	require.EventuallyWithT(t, func(t *assert.CollectT) {
		got := distinct(calls.All())
		assert.Empty(t, slices.DeleteFunc(slices.Clone(want), func(uuid string) bool {
			_, found := slices.BinarySearch(got, uuid)
			return found
		}))
	}, testkit.Patience, 100*time.Millisecond)
}

func TestAMessageConfirmedByANewQueueSurvivesAKill(t *testing.T) {
	t.Parallel()
	node := rabbittest.NewNode(t)
	env := testkit.On(t, node.VHost(), broker.Config{Resolution: time.Hour})

	env.Publish("t", delayedpub.After(msg("m"), time.Hour))
	node.Kill()
	node.Start()

	env.AwaitDepth("millpond.wait.1h", 1)
	assert.NotContains(t, strings.Join(env.Queues(), " "), "scratch")
}

func TestOnANodeOfItsOwn(t *testing.T) {
	t.Parallel()
	pki := rabbittest.NewPKI(t)
	port := rabbittest.FreePort(t)
	node := rabbittest.NewNode(t, append(pki.Listener(port), "max_message_size = 4096", "consumer_timeout = 4000",
		"auth_mechanisms.1 = PLAIN", "auth_mechanisms.2 = EXTERNAL", "ssl_cert_login_from = common_name")...)
	node.Ctl("eval", `application:set_env(rabbit, channel_tick_interval, 100),
		rabbit_plugins:ensure(begin
			{ok, File} = application:get_env(rabbit, enabled_plugins_file),
			ok = file:write_file(File, "[rabbitmq_management,rabbitmq_auth_mechanism_ssl]."),
			File
		end).`)

	t.Run("prefetched messages do not run into the consumer timeout", func(t *testing.T) {
		log := watermill.NewCaptureLogger()
		env := testkit.On(t, node.VHost(), broker.Config{ConsumerTimeout: 4 * time.Second, Logger: log})
		calls := testkit.NewCalls(t)
		env.Consume("h", "t", router.Config{}, calls.Handler(func(*message.Message) error {
			time.Sleep(200 * time.Millisecond)
			return nil
		}))
		batch := testkit.Msgs("m", 40)

		env.Publish("t", batch...)

		for i, call := range calls.Await(len(batch)) {
			require.Equal(t, batch[i].UUID, call.UUID)
		}
		assert.Empty(t, log.Captured()[watermill.ErrorLogLevel])
	})

	t.Run("consuming resumes after the consumer timeout", func(t *testing.T) {
		env := testkit.On(t, node.VHost()) // it takes the timeout for RabbitMQ's default
		released, release := testkit.Gate()
		defer release()
		calls := testkit.NewCalls(t)
		env.Consume("h", "t", router.Config{Concurrency: 2}, calls.Handler(func(*message.Message) error {
			<-released
			return nil
		}))

		env.Publish("t", msg("slow"))

		assert.Equal(t, []string{"slow", "slow"}, testkit.UUIDs(calls.Await(2)))
		release()
		env.Publish("t", msg("next"))
		assert.Equal(t, []string{"next", "slow"}, distinct(calls.AwaitUUID("next")))
	})

	t.Run("TLS verifies the broker and shows a client certificate", func(t *testing.T) {
		vhost := node.VHost()
		secure := parse(t, vhost.URL)
		secure.Scheme, secure.Host = "amqps", fmt.Sprintf("127.0.0.1:%d", port)

		env := testkit.On(t, vhost, broker.Config{URL: secure.String(), TLS: pki.Client()})
		calls := env.Listen("h", "t")
		env.Publish("t", delayedpub.After(msg("m"), time.Millisecond))
		calls.Await(1)

		testkit.On(t, vhost, broker.Config{URL: secure.String() + "?" + pki.URLParameters()}).Publish("t", msg("by URL"))
		calls.Await(2)

		env.Done(env.API.PutUserWithoutPassword(rabbittest.ClientName, rabbithole.UserSettings{}))
		env.Done(env.API.UpdatePermissionsIn(vhost.Name, rabbittest.ClientName, rabbithole.Permissions{Configure: ".*", Write: ".*"}))
		byCertificate := url.URL{Scheme: secure.Scheme, Host: secure.Host, Path: secure.Path, RawQuery: "auth_mechanism=EXTERNAL"}
		byCertificate.User = url.UserPassword("nobody", "wrong")
		testkit.On(t, vhost, broker.Config{URL: byCertificate.String(), TLS: pki.Client()}).Publish("t", msg("by certificate"))
		calls.Await(3)

		_, err := broker.Dial(t.Context(), broker.Config{URL: secure.String()})
		assert.ErrorContains(t, err, "unknown authority")
		anonymous := pki.Client()
		anonymous.Certificates = nil
		_, err = broker.Dial(t.Context(), broker.Config{URL: secure.String(), TLS: anonymous})
		assert.Error(t, err)
	})

	t.Run("a body over the broker's own limit fails alone", func(t *testing.T) {
		env := testkit.On(t, node.VHost())
		calls := env.Listen("h", "t")

		err := env.Pub.Publish("t", msg("before"), message.NewMessage("big", make([]byte, 5000)), msg("after"))

		assert.ErrorIs(t, err, broker.ErrTooLarge)
		assert.ErrorContains(t, err, `1 of 3 messages are not confirmed: message "big"`)
		assert.Equal(t, []string{"after", "before"}, distinct(calls.AwaitUUID("after")))
	})

	t.Run("a memory alarm stops publishers but not consumers", func(t *testing.T) {
		vhost := node.VHost()
		env, closing := testkit.On(t, vhost), testkit.On(t, vhost)
		env.Declare("h", "t", router.Config{})
		env.Publish("t", testkit.Msgs("m", 200)...)
		node.Ctl("set_vm_memory_high_watermark", "0.00001")

		for _, blocked := range []*testkit.Env{env, closing} {
			require.EventuallyWithT(t, func(c *assert.CollectT) {
				ctx, cancel := context.WithTimeout(t.Context(), 300*time.Millisecond)
				defer cancel()
				err := blocked.Pub.Publish("t", message.NewMessageWithContext(ctx, "blocked", nil))
				assert.ErrorIs(c, err, context.DeadlineExceeded)
				assert.ErrorContains(c, err, "alarm (low on memory)")
			}, testkit.Patience, time.Millisecond)
		}
		require.NoError(t, closing.Broker.Close())

		calls := testkit.NewCalls(t)
		env.Consume("h", "t", router.Config{Retry: middleware.Schedule(0)}, calls.Handler(func(m *message.Message) error {
			if m.UUID == "m0" && middleware.Attempt(m) == 1 {
				return assert.AnError
			}
			return nil
		}))
		calls.AwaitUUID("m199")
		awaitHealth(t, env, broker.Health{Connected: true, Blocked: true, Consuming: true}, "alarm")

		node.Ctl("set_vm_memory_high_watermark", "0.6")
		env.Publish("t", msg("unblocked"))
		require.Eventually(t, func() bool { return slices.Contains(testkit.Attempts(calls.All()), 2) }, testkit.Patience, 10*time.Millisecond)
	})
}
