package attempt

import (
	"context"
	"errors"
	"fmt"

	"github.com/ThreeDotsLabs/watermill"
	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/ThreeDotsLabs/watermill/message/router/middleware"

	"github.com/millpond-mq/millpond/internal/failure"
	"github.com/millpond-mq/millpond/internal/handle"
)

// Middleware is behind Retry and Poison. They nest: the innermost names the
// policy, and the outermost acts on the error, once.
//
// On millpond's subscriber it only records the error and nacks, and the
// subscriber republishes. On a stock subscriber it republishes by itself. A
// message from any other subscriber passes through untouched.
type Middleware struct {
	Broker *handle.Handle
	Policy failure.Policy

	// Fallback leaves a subscriber's own policy in force.
	Fallback bool
}

// Handler returns the middleware as Watermill takes it.
func (m Middleware) Handler() message.HandlerMiddleware {
	if !m.Fallback {
		m.Broker.Stock.Expect()
	}
	return m.wrap
}

// wrap keeps its frames small: Watermill starts a goroutine for each message, and
// growing its stack costs more than all else here.
func (m *Middleware) wrap(next message.HandlerFunc) message.HandlerFunc {
	recovering := middleware.Recoverer(next)
	return func(msg *message.Message) ([]*message.Message, error) {
		// A context can outlive its message, by way of an in-memory Pub/Sub.
		if a := From(msg.Context()); a != nil && a.message == msg {
			if outermost := a.enter(m); !outermost {
				return recovering(msg)
			}
			if a.delivery.Receipt == nil {
				return a.runOnStock(recovering)
			}
			return a.run(recovering), nil
		}
		if arrival := m.Broker.Stock.Take(msg); arrival != nil {
			return m.adopt(msg, arrival, recovering)
		}
		return next(msg)
	}
}

func (a *Attempt) enter(m *Middleware) (outermost bool) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if !m.Fallback {
		a.policy = m.Policy
	}
	outermost, a.running = !a.running, true
	return outermost
}

func (a *Attempt) leave() {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.returned != nil {
		close(a.returned)
	}
	a.running, a.returned = false, nil
}

// run calls the handler. Its error goes to the subscriber and not to the
// router, which would log every snooze as an error.
func (a *Attempt) run(handler message.HandlerFunc) (outputs []*message.Message) {
	err := errGoexit
	defer func() {
		if err != nil {
			a.fail(err)
			if !a.message.Nack() {
				a.source.Broker.Logger.Error("Handler failed after it had acked, so the message is not retried", err,
					watermill.LogFields{"queue": a.source.Inbox.Queue.Name, "message_uuid": a.message.UUID})
			}
			outputs = nil
		}
		a.leave()
	}()

	outputs, err = handler(a.message)
	a.claimOutputs(outputs)
	return outputs
}

// claimOutputs ties a handler's outputs to the attempt. It also frees them from
// their context, which a Timeout middleware has just cancelled.
func (a *Attempt) claimOutputs(outputs []*message.Message) {
	for _, out := range outputs {
		if out != nil {
			out.SetContext(context.WithValue(context.WithoutCancel(out.Context()), contextKey{}, a))
		}
	}
}

var errGoexit = errors.New("the handler ended its goroutine without returning")

// RecordOutputErrors is a publisher decorator for a router. The router nacks
// outside all middleware when a handler's output cannot be published; this
// gives that nack its error.
func RecordOutputErrors(pub message.Publisher) (message.Publisher, error) {
	if pub == nil {
		return nil, nil //nolint:nilnil // a handler may have no publisher
	}
	return outputPublisher{pub}, nil
}

type outputPublisher struct{ message.Publisher }

func (p outputPublisher) Publish(topic string, outputs ...*message.Message) error {
	err := p.Publisher.Publish(topic, outputs...)
	if err != nil && len(outputs) > 0 {
		if a := From(outputs[0].Context()); a != nil {
			a.fail(fmt.Errorf("the handler's output: %w", err))
		}
	}
	return err
}
