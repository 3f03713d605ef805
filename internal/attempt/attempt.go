// Package attempt follows one delivery through a handler and, if that fails,
// into a wait queue or the dead-letter queue.
package attempt

import (
	"context"
	"errors"
	"math/rand/v2"
	"sync"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/google/uuid"

	"github.com/millpond-mq/millpond/internal/driver"
	"github.com/millpond-mq/millpond/internal/failure"
	"github.com/millpond-mq/millpond/internal/handle"
	"github.com/millpond-mq/millpond/internal/hook"
	"github.com/millpond-mq/millpond/internal/keys"
	"github.com/millpond-mq/millpond/internal/topology"
	"github.com/millpond-mq/millpond/internal/wire"
)

// Source is the subscription that a delivery came from.
type Source struct {
	Broker *handle.Handle
	Inbox  topology.Inbox
	handle.Owner

	// Subscriber is the subscriber's type, as Watermill names it.
	Subscriber string
}

// Attempt is one delivery in the hands of a handler.
type Attempt struct {
	source   *Source
	delivery *driver.Delivery
	history  failure.History
	expires  time.Time
	claim    *keys.Claim // nil if it cannot have been cancelled
	message  *message.Message
	ctx      context.Context // the message's, before any handler replaced it
	watchers hook.Done

	mu       sync.Mutex
	policy   failure.Policy
	err      error
	running  bool          // the middleware is running the handler
	returned chan struct{} // nil unless somebody waits for the end of that
}

// New begins an attempt. The policy holds unless a middleware names another.
func New(source *Source, d *driver.Delivery, policy failure.Policy) *Attempt {
	wire.RestoreKey(&d.Message)
	if source.Inbox.DeadLetters == nil {
		CompleteLetter(source.Broker, d)
	}
	return &Attempt{
		source: source, delivery: d, policy: policy,
		history: wire.HistoryOf(&d.Message),
		expires: wire.Expiry(&d.Message, d.Arrived),
		claim:   claimOf(source, d),
	}
}

// CompleteLetter gives a dead letter that the broker parked the shape of our own.
func CompleteLetter(broker *handle.Handle, d *driver.Delivery) {
	if f, ok := wire.BrokersFailureOf(&d.Message); ok {
		owner := broker.Owners.Of(f.Queue)
		f.Topic, f.Handler = owner.Topic, owner.Handler
		d.Message.Priority = wire.Priority(&d.Message)
		d.Message.Headers = wire.Letter(&d.Message, f, "RabbitMQ", broker.Driver.FrameSize()).Headers
	}
}

type contextKey struct{}

// Decode makes the handler's copy of the message.
func (a *Attempt) Decode() (*message.Message, error) {
	codec := a.source.Broker.Layout.Codec
	if a.source.Inbox.DeadLetters == nil {
		return codec.DecodeLetter(a.delivery.Message), nil
	}
	return codec.Decode(a.delivery.Message)
}

// Attach gives the handler's message its context, and ties it to the attempt.
// [Attempt.End] must follow.
func (a *Attempt) Attach(ctx context.Context, msg *message.Message) {
	a.message = msg
	a.ctx, a.watchers = a.source.Broker.Hooks.Handle(ctx, func() hook.Handle {
		return hook.Handle{Origin: a.origin(), Message: msg, Attempt: a.Number(), Due: wire.Due(&a.delivery.Message)}
	})
	msg.SetContext(context.WithValue(a.ctx, contextKey{}, a))
}

// End tells the hooks how the handler did.
func (a *Attempt) End(err error) {
	a.watchers.With(err)
	a.watchers = nil
}

func (a *Attempt) origin() hook.Origin {
	return hook.Origin{Topic: a.source.Topic, Handler: a.source.Handler, Queue: a.source.Inbox.Queue.Name}
}

// From returns the attempt that a context belongs to, or nil.
func From(ctx context.Context) *Attempt {
	a, _ := ctx.Value(contextKey{}).(*Attempt)
	return a
}

// Number is 1 on the first attempt.
func (a *Attempt) Number() int { return a.history.Failures + 1 }

// Failure is why the message was parked, if it is a dead letter.
func (a *Attempt) Failure() (wire.Failure, bool) { return wire.FailureOf(&a.delivery.Message) }

// Round is the same for duplicates of a message, and differs between its visits
// to a handler. A redelivery is a round of its own: the last may have been cut short.
func (a *Attempt) Round() string {
	if a.delivery.Message.Redelivered {
		return uuid.NewString()
	}
	return a.source.Inbox.Queue.Name + "/" + wire.Round(&a.delivery.Message)
}

// Expired reports whether the message is past its own expiry.
func (a *Attempt) Expired() bool { return !a.expires.IsZero() && time.Now().After(a.expires) }

// Returned is nil unless the middleware is running the handler, and then closes
// when that has returned. A handler that nacks has its error still to give.
func (a *Attempt) Returned() <-chan struct{} {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.running && a.returned == nil {
		a.returned = make(chan struct{})
	}
	return a.returned
}

// Err is why the message was nacked.
func (a *Attempt) Err() error {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.err == nil {
		return errors.New("the message was nacked, by its handler or because its output could not be published")
	}
	return a.err
}

func (a *Attempt) fail(err error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.err == nil {
		a.err = err
	}
}

// Decide applies the attempt's policy to its error.
func (a *Attempt) Decide(err error) failure.Decision {
	a.mu.Lock()
	policy := a.policy
	a.mu.Unlock()
	return failure.Decide(policy, failure.Case{
		Err: err, History: a.history, Expires: a.expires, Now: time.Now(), Luck: rand.Float64(),
	})
}

// Refuse parks a message that the handler is not to see.
func (a *Attempt) Refuse(reason failure.Reason, text string) failure.Decision {
	return failure.Decision{Reason: reason, Error: text, History: a.history}
}
