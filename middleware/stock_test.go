package middleware_test

import (
	"errors"
	"strconv"
	"testing"
	"time"

	"github.com/ThreeDotsLabs/watermill"
	wamqp "github.com/ThreeDotsLabs/watermill-amqp/v2/pkg/amqp"
	"github.com/ThreeDotsLabs/watermill/message"
	stock "github.com/ThreeDotsLabs/watermill/message/router/middleware"
	"github.com/ThreeDotsLabs/watermill/pubsub/gochannel"
	rabbithole "github.com/michaelklishin/rabbit-hole/v3"
	amqp "github.com/rabbitmq/amqp091-go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/millpond-mq/millpond/broker"
	"github.com/millpond-mq/millpond/delayedpub"
	"github.com/millpond-mq/millpond/internal/testkit"
	"github.com/millpond-mq/millpond/middleware"
	"github.com/millpond-mq/millpond/router"
)

var once = middleware.Schedule(0)

func stockConfig(env *testkit.Env) wamqp.Config {
	return wamqp.NewDurablePubSubConfig(env.URL, wamqp.GenerateQueueNameTopicNameWithSuffix("h"))
}

func adapt(t *testing.T, env *testkit.Env, cfg wamqp.Config) wamqp.Config {
	t.Helper()
	adapted, err := env.Broker.Adapt(cfg)
	require.NoError(t, err)
	return adapted
}

// stockService consumes topic t with watermill-amqp's subscriber.
func stockService(t *testing.T, env *testkit.Env, cfg wamqp.Config, policy *middleware.Policy,
	h message.NoPublishHandlerFunc, inner ...message.HandlerMiddleware,
) *message.Router {
	t.Helper()
	sub, err := wamqp.NewSubscriber(cfg, watermill.NopLogger{})
	require.NoError(t, err)
	return plainRouter(t, env, policy, func(r *message.Router) {
		r.AddConsumerHandler("handler", "t", sub, h).AddMiddleware(inner...)
	})
}

func stockPublisher(t *testing.T, cfg wamqp.Config) message.Publisher {
	t.Helper()
	cfg.Publish.ConfirmDelivery = true
	pub, err := wamqp.NewPublisher(cfg, watermill.NopLogger{})
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, pub.Close()) })
	return pub
}

func TestRetryAndPoisonWorkOnTheStockSubscriberAndItsExistingQueue(t *testing.T) {
	t.Parallel()
	for name, describe := range map[string]func(*testkit.Env) (wamqp.Config, string){
		"classic": func(env *testkit.Env) (wamqp.Config, string) { return stockConfig(env), "t_h" },
		"quorum": func(env *testkit.Env) (wamqp.Config, string) {
			cfg := stockConfig(env)
			cfg.Queue.Arguments, cfg.Consume.NoRequeueOnNack = amqp.Table{"x-queue-type": "quorum"}, true
			return cfg, "t_h"
		},
		"work queue": func(env *testkit.Env) (wamqp.Config, string) { return wamqp.NewDurableQueueConfig(env.URL), "t" },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			env := testkit.New(t)
			cfg, queue := describe(env)
			require.NoError(t, stockService(t, env, cfg, nil, fail).Close())
			backlog := msg("backlog")
			backlog.Metadata["order"] = "42"
			require.NoError(t, stockPublisher(t, cfg).Publish("t", backlog))

			calls := testkit.NewCalls(t)
			stockService(t, env, adapt(t, env, cfg), &once, calls.Handler(func(m *message.Message) error {
				clear(m.Payload)
				clear(m.Metadata)
				panic("boom")
			}))

			letter := env.Take(queue+".dlq", 1)[0]
			assert.Equal(t, "backlog", string(letter.Body))
			assert.Subset(t, letter.Headers, amqp.Table{
				"order": "42", "_millpond_attempts": "2", "handler_poisoned": "handler", "topic_poisoned": "t",
			})
			assert.Contains(t, letter.Headers["reason_poisoned"], "boom")
			assert.Equal(t, []int{1, 2}, testkit.Attempts(calls.All()))
			assert.Equal(t, message.Metadata{"order": "42"}, calls.All()[1].Metadata)
		})
	}
}

func TestOnTheStockSubscriberANackOrAFailedOutputIsRetriedAndParked(t *testing.T) {
	t.Parallel()
	for name, h := range map[string]message.HandlerFunc{
		"nack":   func(m *message.Message) ([]*message.Message, error) { m.Nack(); return nil, nil },
		"output": message.PassthroughHandler,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			env := testkit.New(t)
			cfg := stockConfig(env)
			cfg.Queue.Arguments = amqp.Table{"x-queue-type": "quorum"}
			sub, err := wamqp.NewSubscriber(adapt(t, env, cfg), watermill.NopLogger{})
			require.NoError(t, err)
			calls := testkit.NewCalls(t)
			plainRouter(t, env, &once, func(r *message.Router) {
				r.AddHandler("handler", "t", sub, "nobody", env.Pub, func(m *message.Message) ([]*message.Message, error) {
					_ = calls.Handler(nil)(m)
					return h(m)
				})
			})

			env.Publish("t", msg("m"))

			assert.Contains(t, env.Take("t_h.dlq", 1)[0].Headers["reason_poisoned"], "nacked")
			assert.Equal(t, []int{1, 2}, testkit.Attempts(calls.All()))
		})
	}
}

func TestTheStockSubscriberSeesNoEmptyMessageWhenItsQueueIsDeleted(t *testing.T) {
	t.Parallel()
	env := testkit.New(t)
	calls := testkit.NewCalls(t)
	stockService(t, env, adapt(t, env, stockConfig(env)), &once, calls.Handler(nil))
	env.Publish("t", msg("before"))
	calls.Await(1)

	env.DeleteQueue("t_h")
	require.Eventually(t, func() bool { return env.Pub.Publish("t", msg("after")) == nil }, testkit.Patience, 20*time.Millisecond)

	assert.Equal(t, []string{"before", "after"}, testkit.UUIDs(calls.AwaitUUID("after")))
}

func TestTheStockSubscriberHoldsAMessageWhoseRetryCannotBePublished(t *testing.T) {
	t.Parallel()
	env := testkit.New(t, broker.Config{Resolution: time.Second})
	calls := testkit.NewCalls(t)
	stockService(t, env, adapt(t, env, stockConfig(env)), &once, calls.Handler(failFirst))
	env.Done(env.API.PutVhostLimits(env.Name, rabbithole.VhostLimitsValues{"max-queues": 2}))

	env.Publish("t", msg("m"))
	assert.Never(t, func() bool { return len(calls.All()) > 1 }, 12*time.Second, 100*time.Millisecond,
		"each redelivery counts towards a quorum queue's limit")
	env.Done(env.API.PutVhostLimits(env.Name, rabbithole.VhostLimitsValues{"max-queues": 100}))

	assert.Equal(t, []int{1, 2}, testkit.Attempts(calls.Await(2)))
}

func TestTheStockSubscriberParksWhatTheHandlerMustNotSee(t *testing.T) {
	t.Parallel()
	env := testkit.New(t)
	cfg := stockConfig(env)
	cfg.Marshaler = refusing{}
	calls := testkit.NewCalls(t)
	stockService(t, env, adapt(t, env, cfg), &once, calls.Handler(nil))

	env.Publish("t", msg("garbled"), delayedpub.ExpireAfter(delayedpub.After(msg("stale"), 100*time.Millisecond), 0))

	letters := env.Take("t_h.dlq", 2)
	assert.Equal(t, "garbled", string(letters[0].Body))
	assert.Contains(t, letters[0].Headers["reason_poisoned"], "bad envelope")
	assert.Equal(t, "expired", letters[1].Headers["_millpond_reason"])
	assert.Empty(t, calls.All())
}

func TestAStockHandlerWithoutTheMiddlewareGetsAnUndecodableMessageAsItCame(t *testing.T) {
	t.Parallel()
	env := testkit.New(t)
	cfg := stockConfig(env)
	cfg.Marshaler = refusing{}
	plainRouter(t, env, &once, func(r *message.Router) {
		r.AddConsumerHandler("other", "t", gochannel.NewGoChannel(gochannel.Config{}, nil), fail)
	})
	bodies := make(chan string, 1)
	stockService(t, env, adapt(t, env, cfg), nil, func(m *message.Message) error {
		bodies <- string(m.Payload)
		return nil
	})

	env.Publish("t", msg("garbled"))

	assert.Equal(t, "garbled", testkit.Await(t, bodies))
}

type refusing struct{ wamqp.DefaultMarshaler }

func (r refusing) Unmarshal(d amqp.Delivery) (*message.Message, error) {
	if string(d.Body) == "garbled" {
		return nil, errors.New("bad envelope")
	}
	return r.DefaultMarshaler.Unmarshal(d)
}

func TestOnTheStockSubscriberATimeoutIsAFailureAndAShutdownIsNot(t *testing.T) {
	t.Parallel()
	env := testkit.New(t)
	cfg := adapt(t, env, stockConfig(env))
	calls := testkit.NewCalls(t)
	untilCancelled := calls.Handler(func(m *message.Message) error {
		<-m.Context().Done()
		return m.Context().Err()
	})

	stopped := stockService(t, env, cfg, &once, untilCancelled)
	env.Publish("t", msg("m"))
	calls.Await(1)
	require.NoError(t, stopped.Close())
	stockService(t, env, cfg, &once, untilCancelled, stock.Timeout(10*time.Millisecond))

	assert.Contains(t, env.Take("t_h.dlq", 1)[0].Headers["reason_poisoned"], "deadline exceeded")
	assert.Equal(t, []int{1, 1, 2}, testkit.Attempts(calls.All()))
}

func TestAStockPublisherFeedsUsAndDelaysOnlyThroughTheDecorator(t *testing.T) {
	t.Parallel()
	env := testkit.New(t)
	calls := env.Listen("ours", "t")
	adapted := stockPublisher(t, adapt(t, env, stockConfig(env)))
	decorated, err := delayedpub.Decorator(env.Broker)(adapted)
	require.NoError(t, err)

	require.NoError(t, stockPublisher(t, stockConfig(env)).Publish("t", msg("stock")))
	assert.ErrorContains(t, adapted.Publish("t", delayedpub.After(msg("early"), time.Hour)), "delayedpub.Decorator")
	due := time.Now().Add(time.Second)
	require.NoError(t, decorated.Publish("t", msg("adapted"), delayedpub.After(msg("delayed"), time.Second)))

	// In any order: on a busy broker, the stock publisher can take longer than the delay.
	all := calls.Await(3)
	assert.ElementsMatch(t, []string{"stock", "adapted", "delayed"}, testkit.UUIDs(all))
	for _, call := range all {
		assert.False(t, call.UUID == "delayed" && call.At.Before(due), "it came early")
	}
}

func TestARolloutInTwoStepsAndItsRollback(t *testing.T) {
	t.Parallel()
	env := testkit.New(t)
	cfg := stockConfig(env)
	pub := stockPublisher(t, cfg)
	sent := 0
	handled := testkit.NewCalls(t)
	// serve publishes until each of the running instances has handled something.
	serve := func(instances ...*testkit.Calls) {
		t.Helper()
		for _, instance := range instances {
			for before := len(instance.All()); len(instance.All()) == before; {
				sent++
				require.NoError(t, pub.Publish("t", msg(strconv.Itoa(sent))))
				handled.AwaitUUID(strconv.Itoa(sent))
			}
		}
	}
	start := func(cfg wamqp.Config, policy *middleware.Policy) (*message.Router, *testkit.Calls) {
		calls := testkit.NewCalls(t)
		return stockService(t, env, cfg, policy, calls.Handler(func(m *message.Message) error {
			if policy != nil && middleware.Attempt(m) == 1 {
				return assert.AnError
			}
			return handled.Handler(nil)(m)
		})), calls
	}

	old, oldCalls := start(cfg, nil)
	stepOne, stepOneCalls := start(adapt(t, env, cfg), nil)
	serve(oldCalls, stepOneCalls)
	require.NoError(t, old.Close())

	stepTwo, stepTwoCalls := start(adapt(t, env, cfg), &once)
	serve(stepOneCalls, stepTwoCalls)
	layout, err := env.Broker.WithLayout(cfg)
	require.NoError(t, err)
	ours, err := router.New(layout, router.Config{})
	require.NoError(t, err)
	oursCalls := testkit.NewCalls(t)
	ours.Consume("handler", "t", oursCalls.Handler(handled.Handler(nil)))
	require.NoError(t, ours.Start(t.Context()))
	serve(oursCalls, stepTwoCalls, stepOneCalls)

	// Back to step one, which still reads what is waiting, and then to the old code.
	require.NoError(t, errors.Join(ours.Close(), stepTwo.Close()))
	env.Publish("t", delayedpub.After(msg("was waiting"), 100*time.Millisecond))
	stepOneCalls.AwaitUUID("was waiting")
	_, oldCalls = start(cfg, nil)
	require.NoError(t, stepOne.Close())
	serve(oldCalls)

	assert.Zero(t, env.Depth("t_h.dlq")+env.Depth("millpond.unrouted"))
}
