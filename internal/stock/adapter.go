package stock

import (
	"context"
	"errors"
	"time"

	"github.com/ThreeDotsLabs/watermill"
	wamqp "github.com/ThreeDotsLabs/watermill-amqp/v2/pkg/amqp"
	"github.com/ThreeDotsLabs/watermill/message"
	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/millpond-mq/millpond/internal/driver"
	"github.com/millpond-mq/millpond/internal/layout"
	"github.com/millpond-mq/millpond/internal/topology"
	"github.com/millpond-mq/millpond/internal/wire"
)

// Adapter is a watermill-amqp Marshaler and TopologyBuilder.
type Adapter struct {
	Driver   driver.Driver
	Layout   layout.Layout
	Prefix   topology.Prefix
	Arrivals *Arrivals
}

// Marshal refuses a delayed message, which a stock publisher would deliver early.
func (a Adapter) Marshal(msg *message.Message) (amqp.Publishing, error) {
	now := time.Now()
	wait, err := wire.WaitOf(msg, now)
	if err != nil {
		return amqp.Publishing{}, err
	}
	if _, keyed := wire.KeyOf(msg); keyed || wait.Due.After(now) {
		return amqp.Publishing{}, errors.New("watermill-amqp cannot delay, key or cancel a message: wrap its publisher with delayedpub.Decorator")
	}
	return a.Layout.Codec.Encode(msg, now)
}

// Unmarshal keeps the delivery for the middleware.
func (a Adapter) Unmarshal(d amqp.Delivery) (*message.Message, error) {
	if d.Acknowledger == nil { // the subscriber has read from a closed Go channel; an error makes it start again
		return nil, errors.New("the broker cancelled the consumer")
	}
	msg, err := a.Layout.Codec.Decode(d)
	if err != nil {
		if !a.Arrivals.expected.Load() {
			return nil, err
		}
		// The subscriber would nack an error, and get the delivery straight back. The
		// stand-in is not empty, which a handler without the middleware could take for valid.
		msg = a.Layout.Codec.DecodeLetter(d)
	}
	a.Arrivals.put(msg, &Arrival{Delivery: driver.Delivery{Message: d, Arrived: time.Now()}, Layout: a.Layout, Err: err})
	return msg, nil
}

// BuildTopology declares through the driver, and not on the subscriber's
// channel, which a queue that exists with other arguments would close.
func (a Adapter) BuildTopology(_ *amqp.Channel, queue, exchange string, _ wamqp.Config, _ watermill.LoggerAdapter) error {
	inbox, err := a.Layout.NamedInbox(queue, exchange)
	if err != nil {
		return err
	}
	inbox.Isolation = "" // only millpond's subscriber uses one
	return a.Driver.Declare(context.Background(), a.Prefix.Inbox(inbox))
}

// ExchangeDeclare declares a publisher's exchange.
func (a Adapter) ExchangeDeclare(_ *amqp.Channel, name string, _ wamqp.Config) error {
	exchange, err := a.Layout.NamedExchange(name)
	if err != nil {
		return err
	}
	return a.Driver.Declare(context.Background(), topology.Address{Exchange: exchange}.Direct().Needs...)
}
