package attempt

import (
	"context"
	"errors"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/millpond-mq/millpond/internal/failure"
	"github.com/millpond-mq/millpond/internal/handle"
	"github.com/millpond-mq/millpond/internal/layout"
	"github.com/millpond-mq/millpond/internal/stock"
	"github.com/millpond-mq/millpond/internal/wire"
)

// adopt runs the handler on a delivery to watermill-amqp's subscriber.
func (m *Middleware) adopt(msg *message.Message, arrival *stock.Arrival, handler message.HandlerFunc) ([]*message.Message, error) {
	ctx := msg.Context()
	owner := handle.Owner{Topic: message.SubscribeTopicFromCtx(ctx), Handler: message.HandlerNameFromCtx(ctx)}
	inbox, err := arrival.Layout.Inbox(owner.Topic, owner.Handler, layout.Settings{})
	if err != nil { // outside a router, so the queue is unknown
		return handler(msg)
	}
	source := &Source{Broker: m.Broker, Inbox: inbox, Owner: owner, Subscriber: message.SubscriberNameFromCtx(ctx)}
	a := New(source, &arrival.Delivery, m.Policy)
	a.message, a.ctx = msg, ctx

	if a.IsKeyed() {
		if drop, wait := a.CheckKey(ctx); drop {
			return nil, nil
		} else if wait != nil {
			return nil, a.carryOnStock(*wait)
		}
	}
	switch {
	case arrival.Err != nil:
		return nil, a.carryOnStock(a.Refuse(failure.Rejected, arrival.Err.Error()))
	case a.Expired():
		return nil, a.carryOnStock(a.Refuse(failure.Expired, wire.ExpiredText))
	}
	if outcome := m.Broker.Stock.Nacked(inbox.Queue.Name, &arrival.Delivery.Message); outcome != nil {
		return nil, a.carryOnStock(outcome())
	}
	a.Attach(ctx, msg)
	a.enter(m)
	return a.runOnStock(handler)
}

func (a *Attempt) runOnStock(handler message.HandlerFunc) ([]*message.Message, error) {
	defer a.leave()
	outputs, err := handler(a.message)
	a.End(err)
	a.claimOutputs(outputs)

	// The subscriber cancels the context when it closes, and requeues the message.
	// A deadline, on the other hand, is the handler's failure.
	switch settled := isClosed(a.message.Acked()) || isClosed(a.message.Nacked()); {
	case err != nil && !settled && !errors.Is(a.ctx.Err(), context.Canceled):
		return nil, a.carryOnStock(a.Decide(err))
	case len(outputs) > 0 || isClosed(a.message.Nacked()):
		// The handler has nacked, or the router may yet. The subscriber then
		// requeues at once, and the failure is acted on when the message is back.
		a.fail(err)
		a.source.Broker.Stock.Watch(a.source.Inbox.Queue.Name, &a.delivery.Message, a.message,
			func() failure.Decision { return a.Decide(a.Err()) })
	}
	return outputs, err
}

func isClosed(ch <-chan struct{}) bool {
	select {
	case <-ch:
		return true
	default:
		return false
	}
}

// carryOnStock holds the delivery for as long as it may. An error makes the
// subscriber requeue it at once, and a quorum queue drops it after 20 of those.
func (a *Attempt) carryOnStock(d failure.Decision) error {
	const pause = 10 * time.Second

	ctx := a.ctx
	if _, timed := ctx.Deadline(); timed { // by a Timeout middleware, which is for the handler
		ctx = context.WithoutCancel(ctx)
	}
	ctx, cancel := context.WithTimeout(ctx, a.source.Broker.ConsumerTimeout/2)
	defer cancel()
	if a.Carry(ctx, d) {
		a.message.Ack()
		return nil
	}
	select {
	case <-ctx.Done():
	case <-time.After(pause):
	}
	return errors.New("cannot retry or park the message, which failed with: " + d.Error)
}
