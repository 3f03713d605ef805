// Package driver is the boundary between millpond's logic and a broker.
package driver

import (
	"context"
	"errors"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/millpond-mq/millpond/internal/topology"
)

// Errors that callers tell apart. Package broker exports and explains them.
var (
	ErrNoRoute  = errors.New("no queue is bound to take the message")
	ErrRefused  = errors.New("the broker refused the message")
	ErrTooLarge = errors.New("message is too large")
	ErrBusy     = errors.New("the queue is busy")
	ErrNoQueue  = errors.New("there is no such queue")
	ErrClosed   = errors.New("the broker handle is closed")
)

// Driver is a broker. Its methods are safe for concurrent use, ride out a lost
// connection, and end with their context or the driver's own timeout.
type Driver interface {
	// Declare makes sure that the parts exist.
	Declare(ctx context.Context, parts ...topology.Part) error

	// Send publishes in order, and returns one error for each message. That is
	// nil only if a queue holds the message durably. Send may change the headers.
	Send(ctx context.Context, batch []Outgoing) []error

	// Commit is Send in one transaction. If the transaction failed as a whole,
	// it returns only the second error.
	Commit(ctx context.Context, batch []Outgoing) ([]error, error)

	// Receive declares the inbox and consumes it. The context bounds only the start.
	Receive(ctx context.Context, in topology.Inbox, w Window) (Receiver, error)

	// Inspect reports on a queue, or gives ErrNoQueue.
	Inspect(ctx context.Context, queue string) (QueueState, error)

	// Browse has the queue to itself until the browser is closed, or gives ErrBusy.
	Browse(ctx context.Context, queue string) (Browser, error)

	// FrameSize is the room for one message's properties and headers, in bytes.
	FrameSize() int

	// VHost is the name of the virtual host.
	VHost() string

	Health() Health
	Close() error
}

// Health is the state of a driver. Package broker exports and explains it.
type Health struct {
	Connected bool
	Blocked   bool
	Consuming bool
	Err       error
}

// Outgoing is a message on its way to the broker.
type Outgoing struct {
	To      topology.Address
	Message amqp.Publishing

	// Due is when the message may arrive, and Delay the wait that was asked for.
	// Both are zero for a message that does not wait.
	Due   time.Time
	Delay time.Duration
}

// Window is how many deliveries may be unsettled, and how many of those are worked on at once.
type Window struct{ Prefetch, Running int }

// Receiver is a running consumer.
type Receiver interface {
	// Deliveries is closed when the receiver or its driver is, or a stream's reading is cut off.
	Deliveries() <-chan *Delivery

	// Isolated signals when the inbox's isolation queue may hold messages.
	Isolated() <-chan struct{}

	// Fetch takes one message from the inbox's isolation queue. It returns nil if
	// there is none, or the context ends first.
	Fetch(ctx context.Context) *Delivery

	// Flush returns once the broker has the acks so far, or the context ends.
	Flush(ctx context.Context)

	// Close sends the outstanding acks. The broker requeues all else.
	Close()
}

// QueueState is a queue at one moment. Ready leaves out what consumers hold.
type QueueState struct{ Ready, Consumers int }

// Browser goes once through the messages that a queue held at its start. It is
// not safe for concurrent use.
type Browser interface {
	Total() int

	// Next returns at most so many messages, in order, and none at the end.
	Next(ctx context.Context, most int) ([]*Delivery, error)

	// Close puts back, in their order, the messages that were not acked.
	Close() error
}

// Delivery is a message that the broker keeps until it is acked.
type Delivery struct {
	Message amqp.Delivery
	Arrived time.Time
	Receipt Receipt

	// Isolated marks a delivery that Fetch returned.
	Isolated bool
}

// Receipt settles one delivery.
type Receipt interface {
	// Ack lets the broker forget the message. It does not block.
	Ack()

	// Lost reports that the broker has taken the message back, to deliver again.
	Lost() bool
}
