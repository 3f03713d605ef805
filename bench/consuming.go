package main

import (
	"errors"
	"sync"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"
)

// consuming drains a backlog. A slow contender gets a shorter one.
type consuming struct {
	messages int
	cargo    cargo
	work     time.Duration // that the handler takes
	topics   int           // each with a handler of its own
}

func backlog(messages int) consuming { return consuming{messages: messages, cargo: usualCargo()} }

func (c consuming) of(messages int) consuming {
	c.messages = messages
	return c
}

// on reports the throughput and the costs.
func (c consuming) on(d dialer) func(*trial) {
	return func(t *trial) {
		client, topics := d.dial(t), topicNames(max(c.topics, 1))
		y := c.fill(t, client, topics...)
		reportCosts := t.countCosts()
		start := consumeFromNow(client, func(msg *message.Message) error {
			if c.work > 0 {
				time.Sleep(c.work)
			}
			return y.handle(msg)
		}, topics...)
		t.readings[throughput] = perSecond(len(y.entries), y.wait().Sub(start))
		reportCosts(len(y.entries))
	}
}

// consumeFromNow lets no handler run until all have started, and returns that
// moment. Starting has measurements of its own.
func consumeFromNow(c client, h message.NoPublishHandlerFunc, topics ...string) time.Time {
	started := make(chan struct{})
	defer close(started)
	c.consume(func(msg *message.Message) error {
		<-started
		return h(msg)
	}, topics...)
	return time.Now()
}

// fill publishes the backlog, in equal shares, by the quickest client.
func (c consuming) fill(t *trial, consumer client, topics ...string) *tally {
	share := max(t.count(c.messages)/len(topics), 1)
	y := t.tally(share*len(topics), c.cargo)
	publisher := consumer
	if _, slow := consumer.(*stockClient); slow {
		publisher = bare{}.dial(t)
	}
	for i, topic := range topics {
		consumer.declare(topic)
		for first, end := i*share, (i+1)*share; first < end; first += 1000 {
			t.check(publisher.Publish(topic, c.cargo.batch(first, min(first+1000, end))...))
		}
	}
	return y
}

// failing has every tenth message fail once, and reports how fast the others get through.
func (c consuming) failing(d dialer) func(*trial) {
	return func(t *trial) {
		client := d.dial(t)
		y := c.fill(t, client, topic)
		var failed sync.Map
		start := consumeFromNow(client, func(msg *message.Message) error {
			if id, _ := idOf(msg); id%10 == 5 {
				if _, again := failed.LoadOrStore(id, true); !again {
					return errDeclined
				}
			}
			return y.handle(msg)
		}, topic)

		y.wait()
		healthy, last := 0, start
		for id, e := range y.entries {
			if id%10 != 5 {
				if healthy++; e.arrived.After(last) {
					last = e.arrived
				}
			}
		}
		t.readings[throughput] = perSecond(healthy, last.Sub(start))
	}
}

var errDeclined = errors.New("declined")
