package main

import (
	"fmt"
	"math"
	"time"

	"github.com/ThreeDotsLabs/watermill/components/delay"
	"github.com/ThreeDotsLabs/watermill/message"
	rabbithole "github.com/michaelklishin/rabbit-hole/v3"

	"github.com/millpond-mq/millpond/delayedpub"
)

// shrink turns a second into a millisecond.
const shrink = 1000

// capacity searches between two rates for the highest at which 99% of messages
// are within the tolerance. Each step has a virtual host of its own.
func (p pacing) capacity(d dialer, low, high float64) func(*trial) {
	return func(t *trial) {
		holds := func(rate float64) bool {
			work := p
			work.rate, work.length = rate, p.longest+5*time.Second // so long at the full load
			got, err := t.try(t.ctx, work.holding(d))
			t.check(err)
			return got[throughput] > 0
		}
		proven := false
		for range 4 {
			if middle := math.Sqrt(low * high); holds(middle) {
				low, proven = middle, true
			} else {
				high = middle
			}
		}
		for !proven && !holds(low) {
			low /= 1.5
		}
		t.readings[throughput] = low
	}
}

// holding reports the rate if it holds, and gives up as soon as it cannot.
func (p pacing) holding(d dialer) func(*trial) {
	return func(t *trial) {
		c := d.dial(t)
		y := p.listen(t, c)
		p.send(t, c, y)
		deadline := time.Now().Add(t.span(p.longest) + 2*tolerance)
		for {
			missing, _, tardy := y.counts()
			if time.Now().After(deadline) {
				tardy += missing
			}
			if tardy*100 > len(y.entries) {
				return
			}
			if missing == 0 {
				y.wait()
				t.readings[throughput] = p.rate
				return
			}
			t.sleep(20 * time.Millisecond)
		}
	}
}

// shrunken is millpond on a clock that runs a thousand times as fast. It asks for
// real hours, and policies cut each wait queue's TTL to a thousandth.
type shrunken struct{ millpond }

type shrunkenClient struct{ *millpondClient }

func (s shrunken) dial(t *trial) client {
	s.resolution = time.Second
	return shrunkenClient{s.connect(t)}
}

func (c shrunkenClient) declare(topic string) {
	c.millpondClient.declare(topic)
	var first []*message.Message // one for each way into each wait queue
	for _, field := range []struct {
		suffix string
		unit   time.Duration
		last   int
	}{{"s", time.Second, 59}, {"m", time.Minute, 59}, {"h", time.Hour, 1}} {
		for n := 1; n <= field.last; n++ {
			wait, name := time.Duration(n)*field.unit, fmt.Sprint(n, field.suffix)
			c.t.check(done(c.t.server.api.PutPolicy(c.t.uri.Vhost, name, rabbithole.Policy{
				Pattern: `\.wait\.` + name + "$", ApplyTo: "queues",
				Definition: rabbithole.PolicyDefinition{"message-ttl": (wait/shrink + margin).Milliseconds()},
			})))
			for _, before := range []time.Duration{0, time.Second, time.Minute} {
				first = append(first, delayedpub.After(cargo{}.message(warmUp), wait+before%field.unit))
			}
		}
	}
	for _, msg := range first {
		c.t.check(c.millpondClient.Publish(topic, c.restart(msg, 1)))
	}
}

func (c shrunkenClient) Publish(topic string, messages ...*message.Message) error {
	for _, msg := range messages {
		c.restart(msg, shrink)
	}
	return c.millpondClient.Publish(topic, messages...)
}

// restart asks anew for a multiple of the message's delay.
func (shrunkenClient) restart(msg *message.Message, factor time.Duration) *message.Message {
	if asked, err := time.ParseDuration(msg.Metadata.Get(delay.DelayedForKey)); err == nil {
		delayedpub.After(msg, asked*factor) //nolint:durationcheck // the factor is a count
	}
	return msg
}
