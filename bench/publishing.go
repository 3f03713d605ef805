package main

import (
	"strconv"
	"sync/atomic"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"
	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/millpond-mq/millpond/delayedpub"
)

const publishingTime = 1500 * time.Millisecond

// publishing has each caller publish again as soon as its batch is confirmed.
// Nothing consumes.
type publishing struct {
	callers, batch int
	cargo          cargo
	topics         int           // taken in turn; all feed one queue
	delay          time.Duration // longer than the trial, if any
}

// on reports the throughput and the costs.
func (p publishing) on(d dialer) func(*trial) {
	return func(t *trial) {
		c := d.dial(t)
		c.declare(topic)
		topics := topicNames(max(p.topics, 1))
		for _, other := range topics[1:] {
			t.feed(queueOf(topic), other, amqp.ExchangeFanout, "")
		}
		for _, topic := range topics {
			t.check(c.Publish(topic, p.delayed(p.cargo.message(warmUp))...))
		}

		var batches atomic.Int64
		reportCosts := t.countCosts()
		start := time.Now()
		t.parallel(p.callers, func() {
			for more := true; more; more = time.Since(start) < t.span(publishingTime) {
				i := int(batches.Add(1))
				t.check(c.Publish(topics[i%len(topics)], p.delayed(p.cargo.batch(i*p.batch, (i+1)*p.batch)...)...))
			}
		})
		n := int(batches.Load()) * p.batch
		t.readings[throughput] = perSecond(n, time.Since(start))
		reportCosts(n)
		t.expectStored(len(topics) + n)
	}
}

func (p publishing) delayed(batch ...*message.Message) []*message.Message {
	if p.delay > 0 {
		for _, msg := range batch {
			delayedpub.After(msg, p.delay)
		}
	}
	return batch
}

// topicNames starts with the usual topic.
func topicNames(n int) []string {
	names := []string{topic}
	for i := 1; i < n; i++ {
		names = append(names, topic+strconv.Itoa(i))
	}
	return names
}
