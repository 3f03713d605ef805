package main

import (
	"errors"
	"strconv"
	"time"

	wamqp "github.com/ThreeDotsLabs/watermill-amqp/v2/pkg/amqp"
	"github.com/ThreeDotsLabs/watermill/components/delay"
	"github.com/ThreeDotsLabs/watermill/message"
	amqp "github.com/rabbitmq/amqp091-go"
)

const (
	barePrefetch = 1024

	// margin lengthens every wait, as in millpond: the broker reads its clock in
	// whole milliseconds, and so fires up to one early.
	margin = time.Millisecond
)

// bare is amqp091-go as it comes, used well: pipelined confirms, batched acks, a
// connection for each direction, and no router.
type bare struct {
	design design // nil if nothing is delayed
}

// A design is a way to delay messages on their way to a topic's queue.
type design interface {
	declare(t *trial, topic string)
	route(topic string, delay time.Duration) (exchange, key, expiration string)
}

type bareClient struct {
	bare
	t  *trial
	ch *amqp.Channel
}

func (b bare) dial(t *trial) client {
	ch := t.channel()
	t.check(ch.Confirm(false))
	return &bareClient{bare: b, t: t, ch: ch}
}

func (c *bareClient) declare(topic string) {
	c.t.declareQueue(queueOf(topic), quorum())
	c.t.feed(queueOf(topic), topic, amqp.ExchangeFanout, "")
	if c.design != nil {
		c.design.declare(c.t, topic)
	}
}

func (c *bareClient) Publish(topic string, messages ...*message.Message) error {
	confirms := make([]*amqp.DeferredConfirmation, len(messages))
	for i, msg := range messages {
		var err error
		if confirms[i], err = c.send(topic, msg); err != nil {
			return err
		}
	}
	for _, confirm := range confirms {
		if !confirm.Wait() {
			return errors.New("the broker did not confirm a message")
		}
	}
	return nil
}

func (c *bareClient) send(topic string, msg *message.Message) (*amqp.DeferredConfirmation, error) {
	p, err := wamqp.DefaultMarshaler{}.Marshal(msg)
	if err != nil {
		return nil, err
	}
	exchange, key := topic, ""
	if asked := msg.Metadata.Get(delay.DelayedForKey); asked != "" {
		d, err := time.ParseDuration(asked)
		if err != nil {
			return nil, err
		}
		exchange, key, p.Expiration = c.design.route(topic, d)
		delete(p.Headers, delay.DelayedForKey)
		delete(p.Headers, delay.DelayedUntilKey)
	}
	return c.ch.PublishWithDeferredConfirm(exchange, key, true, false, p)
}

func (c *bareClient) consume(h message.NoPublishHandlerFunc, topics ...string) {
	for _, topic := range topics {
		ch := c.t.channel()
		c.t.check(ch.Qos(barePrefetch, 0, false))
		deliveries, err := ch.Consume(queueOf(topic), "", false, false, false, false, nil)
		c.t.check(err)
		c.t.spawn(func() {
			for d := range deliveries {
				uuid, _ := d.Headers[wamqp.DefaultMessageUUIDHeaderKey].(string)
				c.t.check(h(&message.Message{UUID: uuid, Payload: d.Body}))
				if d.DeliveryTag%(barePrefetch/8) == 0 {
					c.t.check(d.Ack(true))
				}
			}
		})
	}
}

// oneQueue delays in a single wait queue: by its TTL if it has one, or else by
// each message's expiration.
type oneQueue struct {
	ttl time.Duration
}

func (q oneQueue) declare(t *trial, topic string) { t.declareWaitQueue(topic+".wait", q.ttl, topic) }

func (q oneQueue) route(topic string, delay time.Duration) (exchange, key, expiration string) {
	if q.ttl == 0 {
		expiration = strconv.FormatInt(steps(delay+margin, time.Millisecond), 10)
	}
	return "", topic + ".wait", expiration
}

// steps rounds up, so that no message is early.
func steps(delay, step time.Duration) int64 { return int64((delay + step - 1) / step) }

func (t *trial) declareQueue(name string, args amqp.Table) {
	_, err := t.admin.QueueDeclare(name, true, false, false, false, args)
	t.check(err)
}

// declareWaitQueue dead-letters at least once, as millpond's wait queues do.
func (t *trial) declareWaitQueue(name string, ttl time.Duration, next string) {
	args := quorum()
	args["x-dead-letter-exchange"] = next
	args["x-dead-letter-strategy"] = "at-least-once"
	args[amqp.QueueOverflowArg] = amqp.QueueOverflowRejectPublish
	if ttl > 0 {
		args[amqp.QueueMessageTTLArg] = (ttl + margin).Milliseconds()
	}
	t.declareQueue(name, args)
}

// feed declares an exchange, and binds a queue to it.
func (t *trial) feed(queue, exchange, kind, key string) {
	t.check(t.admin.ExchangeDeclare(exchange, kind, true, false, false, false, nil))
	t.check(t.admin.QueueBind(queue, key, exchange, false, nil))
}
