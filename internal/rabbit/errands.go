package rabbit

import (
	"context"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/millpond-mq/millpond/internal/driver"
)

// isolationPoll is how often a handler looks for what another instance left in
// the isolation queue. A consumer there would hold a message that it cannot start.
const isolationPoll = 30 * time.Second

func (r *receiver) Isolated() <-chan struct{} { return r.isolated }

// errand is a call on the consumer's channel, for the goroutine that owns that.
// An error closes the channel, which that goroutine then sees.
type errand struct {
	call     func(*acker) *driver.Delivery
	answer   chan *driver.Delivery
	outdated <-chan struct{}
}

// Fetch uses the consumer's channel, so that both are acked, and given back, together.
func (r *receiver) Fetch(ctx context.Context) *driver.Delivery {
	return r.ask(ctx, func(acks *acker) *driver.Delivery {
		m, ok, _ := acks.channel.Get(r.inbox.Isolation, false)
		if !ok {
			return nil
		}
		d := acks.delivery(m)
		d.Isolated = true
		return d
	})
}

// Flush waits for the reply to a call that changes nothing: acks have none.
func (r *receiver) Flush(ctx context.Context) {
	r.ask(ctx, func(acks *acker) *driver.Delivery {
		_ = acks.channel.Qos(r.window.Prefetch, 0, false)
		return nil
	})
}

func (r *receiver) ask(ctx context.Context, call func(*acker) *driver.Delivery) *driver.Delivery {
	if !r.consuming.Load() {
		return nil
	}
	e := errand{call, make(chan *driver.Delivery), ctx.Done()}
	select {
	case r.errands <- e:
	case <-ctx.Done():
		return nil
	}
	select {
	case d := <-e.answer:
		return d
	case <-ctx.Done():
		return nil
	}
}

// look signals if the isolation queue holds messages.
func (r *receiver) look(channel *amqp.Channel) {
	if r.inbox.Isolation == "" {
		return
	}
	if state, _ := inspect(channel, r.inbox.Isolation); state.Ready > 0 { // an error closes the channel
		signal(r.isolated)
	}
}

func (r *receiver) runErrand(e errand, acks *acker) {
	acks.flush(true) // first, so that a crash on the next message brings no earlier one back
	d := e.call(acks)
	select {
	case e.answer <- d:
	case <-e.outdated:
		if d != nil {
			r.deliver(d)
		}
	}
}
