package main

import (
	"context"
	"sync"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"
)

// limits compares with the least that a client can do.
func limits() []measurement {
	oneSecond := pacing{longest: time.Second, step: time.Second}

	return []measurement{
		versusBare("limits/publish", "Publish to a plain queue, batches of 100", 1, 100).aim(0.85),
		versusBare("limits/publish-64", "Publish to a plain queue, 64 callers", 64, 1).aim(0.85),
		versusBare("limits/publish-one", "Publish to a plain queue, one at a time", 1, 1).aim(0.85),
		versusOneQueue("limits/delay", "Publish with a delay, against one TTL queue").aim(0.85),
		versus("limits/capacity", "Highest rate of one delay of 1 s with p99 under 250 ms late, against one TTL queue",
			contender{us, oneSecond.capacity(wide, 2500, 12_500)},
			contender{bareClientName, oneSecond.capacity(bare{oneQueue{time.Second}}, 2500, 12_500)}).aim(0.85),
		versus("limits/consume", "Consume a plain queue", contender{us, backlog(60_000).on(wide)},
			contender{bareClientName, backlog(60_000).on(bare{})},
			contender{"the same under Watermill's router", backlog(60_000).on(routed{})}).aim(0.85),
	}
}

// versusBare publishes to a plain queue.
func versusBare(name, title string, callers, batch int) measurement {
	work := publishing{callers: callers, batch: batch, cargo: usualCargo()}
	return versus(name, title, contender{us, work.on(millpond{})}, contender{bareClientName, work.on(bare{})})
}

// versusOneQueue publishes delayed batches of 100, the bare client to a single TTL queue.
func versusOneQueue(name, title string) measurement {
	work := publishing{callers: 1, batch: 100, cargo: usualCargo(), delay: time.Hour}
	return versus(name, title, contender{us, work.on(millpond{})}, contender{bareClientName, work.on(bare{oneQueue{work.delay}})})
}

// routed is the bare client as a subscriber of Watermill's router. It waits for
// no handler before it acks, so no subscriber that loses nothing can be faster.
type routed struct{}

type routedClient struct {
	client
	t *trial
}

func (routed) dial(t *trial) client { return routedClient{bare{}.dial(t), t} }

func (c routedClient) consume(h message.NoPublishHandlerFunc, topics ...string) {
	c.t.route(func(r *message.Router) {
		for _, topic := range topics {
			r.AddConsumerHandler(topic, topic, c, h)
		}
	})
}

func (c routedClient) Subscribe(ctx context.Context, topic string) (<-chan *message.Message, error) {
	var (
		out     = make(chan *message.Message)
		sending sync.Mutex
	)
	c.client.consume(func(msg *message.Message) error {
		sending.Lock()
		defer sending.Unlock()
		if ctx.Err() == nil {
			out <- message.NewMessage(msg.UUID, msg.Payload)
		}
		return nil
	}, topic)
	context.AfterFunc(ctx, func() {
		sending.Lock()
		defer sending.Unlock()
		close(out)
	})
	return out, nil
}

func (routedClient) Close() error { return nil }
