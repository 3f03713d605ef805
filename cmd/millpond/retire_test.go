package main

import (
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/ThreeDotsLabs/watermill-amqp/v2/pkg/amqp"
	"github.com/ThreeDotsLabs/watermill/message"
	amqp091 "github.com/rabbitmq/amqp091-go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/millpond-mq/millpond/broker"
	"github.com/millpond-mq/millpond/delayedpub"
	"github.com/millpond-mq/millpond/internal/handle"
	"github.com/millpond-mq/millpond/internal/rabbittest"
	"github.com/millpond-mq/millpond/internal/testkit"
	"github.com/millpond-mq/millpond/internal/topology"
	"github.com/millpond-mq/millpond/middleware"
	"github.com/millpond-mq/millpond/router"
)

// comeDue sends a message to a queue as its retry would come out of the wheel, at
// a moment that the test chooses.
func (s *shell) comeDue(queue, uuid string) {
	s.t.Helper()
	h, err := handle.Of(s.Broker)
	require.NoError(s.t, err)
	way := h.Prefix.RetryBinding(queue)
	require.NoError(s.t, s.Channel().Publish(way.From, way.Key, false, false, amqp091.Publishing{MessageId: uuid}))
}

func TestRetireHandsEverythingToTheSuccessor(t *testing.T) {
	s := newShell(t)
	s.park(testkit.Msg("dead"))
	failed := testkit.NewCalls(t)
	old := s.Consume("pay", "orders", router.Config{Retry: middleware.Schedule(6 * time.Second)},
		failed.Handler(func(*message.Message) error { return errors.New("down") }))
	s.fails(exitBusy, "stop what is consuming", "retire", "orders_pay")
	s.Publish("orders", testkit.Msg("retry"))
	failed.Await(1)
	require.NoError(t, old.Close())
	s.Publish("orders", testkit.Msgs("backlog", 2)...)

	s.fails(exitNotFound, "its successor", "retire", "orders_pay", "--into", "orders_charge")
	calls := s.Listen("charge", "orders")
	assert.Contains(t, s.ok("retire", "orders_pay", "--into", "orders_charge", "--dry-run"), "Would move 1 dead letter to orders_charge.dlq.")
	assert.Empty(t, calls.All())

	out := s.ok("retire", "orders_pay.dlq", "--into", "orders_charge")
	assert.Contains(t, out, "Unbound orders_pay from orders.")
	assert.Contains(t, out, "Deleted orders_pay.iso, orders_pay, orders_pay.dlq.")
	s.ok("dlq", "replay", "orders_charge", "--all")

	attempts := map[string]int{}
	for _, call := range calls.Await(4) {
		attempts[call.UUID] = call.Attempt
	}
	assert.Equal(t, map[string]int{"backlog0": 1, "backlog1": 1, "dead": 1, "retry": 2}, attempts)
	assert.Zero(t, s.Depth("millpond.unrouted"))
}

func TestRetireWithoutASuccessorParksEverything(t *testing.T) {
	s := newShell(t)
	s.park(testkit.Msg("dead"))
	s.Publish("orders", testkit.Msg("backlog"))

	s.ok("retire", "orders_pay")
	assert.Equal(t, []string{"backlog"}, s.uuids("orders_pay", "--reason", "retired"))
	assert.ErrorIs(t, s.Pub.Publish("orders", testkit.Msg("late")), broker.ErrNoRoute)
	s.comeDue("orders_pay", "retry")
	s.AwaitDepth("orders_pay.dlq", 3)

	// A successor can still be named, and another after it.
	s.Declare("charge", "orders", router.Config{})
	s.ok("retire", "orders_pay", "--into", "orders_charge")
	calls := s.Listen("bill", "orders")
	s.ok("retire", "orders_charge", "--into", "orders_bill")
	s.ok("dlq", "replay", "orders_bill", "--all")
	s.comeDue("orders_pay", "last")
	assert.Equal(t, []string{"dead", "backlog", "retry", "last"}, testkit.UUIDs(calls.AwaitUUID("last")))
}

func TestARetryThatComesDueAfterRetireIsANewLetter(t *testing.T) {
	s := newShell(t)
	calls := testkit.NewCalls(t)
	r := s.Consume("pay", "orders", router.Config{Retry: middleware.Schedule(5 * time.Second)},
		calls.Handler(func(*message.Message) error { return errors.New("down") }))
	s.Publish("orders", testkit.Msg("retry"))
	calls.Await(1)
	require.NoError(t, r.Close())

	s.ok("retire", "orders_pay")
	s.AwaitDepth("orders_pay.dlq", 1)

	assert.Empty(t, s.uuids("orders_pay", "--until", "1h"))
	assert.Equal(t, []string{"retry"}, s.uuids("orders_pay", "--since", "1h"))
}

func TestRetireDoesNotReplayALetterThatWasBeingRetried(t *testing.T) {
	s := newShell(t)
	s.park(testkit.Msg("dead"))
	r := testkit.On(t, s.VHost, broker.Config{Resolution: time.Hour}).Router(router.Config{Retry: middleware.Schedule(time.Hour)})
	r.ConsumeDeadLetters("repair", "orders_pay", func(*message.Message) error { return errors.New("down") })
	require.NoError(t, r.Start(t.Context()))
	s.AwaitDepth("millpond.wait.1h", 1)
	require.NoError(t, r.Close())
	s.Declare("charge", "orders", router.Config{})

	s.ok("retire", "orders_pay", "--into", "orders_charge")
	s.comeDue("orders_pay.dlq", "dead")

	s.AwaitDepth("orders_charge.dlq", 1)
	assert.Zero(t, s.Depth("orders_charge"))
}

func TestRetireNeedsOnlyAMQP(t *testing.T) {
	s := newShell(t)
	s.Declare("send_mail", "new_orders", router.Config{})
	s.Publish("new_orders", testkit.Msg("backlog"))
	calls := s.Listen("notify", "new_orders")

	o := s.run("retire", "new_orders_send_mail", "--into", "new_orders_notify",
		"--management-url", fmt.Sprintf("http://127.0.0.1:%d", rabbittest.FreePort(t)))
	require.Zero(t, o.code, o.stderr)
	assert.Contains(t, o.stderr, "the queue is kept")

	s.comeDue("new_orders_send_mail", "retry")
	calls.AwaitUUID("retry")
	s.Publish("new_orders", delayedpub.After(testkit.Msg("through the twin"), time.Millisecond))
	assert.Equal(t, []string{"backlog", "retry", "through the twin"}, testkit.UUIDs(calls.AwaitUUID("through the twin")))
	assert.Zero(t, s.Depth("new_orders_send_mail"))
}

func TestRetireLeavesOthersLettersInASharedQueue(t *testing.T) {
	s := newShell(t)
	shared := router.Config{Retry: middleware.Schedule(), DeadLetters: router.DeadLetters{Exchange: "dead", RoutingKey: "shop"}}
	r := s.Router(shared)
	for _, name := range []string{"pay", "ship"} {
		r.Consume(name, "orders", func(*message.Message) error { return errors.New("down") })
	}
	require.NoError(t, r.Start(t.Context()))
	s.Publish("orders", testkit.Msg("m"))
	s.AwaitDepth("dead.shop.dlq", 2)
	require.NoError(t, r.Close())
	s.Declare("charge", "orders", router.Config{})

	assert.Contains(t, s.ok("retire", "orders_pay", "--into", "orders_charge", "--dry-run"), "Would move 1 dead letter to")
	s.ok("retire", "orders_pay", "--into", "orders_charge")
	for queue, owner := range map[string]string{"dead.shop": "orders_ship", "orders_charge": "orders_charge"} {
		letters := s.letters(queue)
		require.Len(t, letters, 1)
		assert.Equal(t, owner, letters[0].Queue)
	}
}

func TestRetireRemovesBindingsWithArguments(t *testing.T) {
	t.Parallel()
	layout := amqp.NewDurablePubSubConfig("", amqp.GenerateQueueNameConstant("gold"))
	layout.Exchange.Type, layout.QueueBind.Arguments = "headers", amqp091.Table{"x-match": "all", "tier": int32(1)}
	s := shellOn(t, testkit.New(t, broker.Config{Layout: &layout}))
	s.Declare("gold", "orders", router.Config{})

	s.ok("retire", "gold")
	assert.Equal(t, []string{"gold" + topology.DeadLetterSuffix}, s.Queues())
}
