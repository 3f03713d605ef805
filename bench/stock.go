package main

import (
	"strconv"

	"github.com/ThreeDotsLabs/watermill"
	wamqp "github.com/ThreeDotsLabs/watermill-amqp/v2/pkg/amqp"
	"github.com/ThreeDotsLabs/watermill/message"
)

// stock is watermill-amqp, with confirms, its channel pool and quorum queues.
// Its zero value keeps the other defaults.
type stock struct {
	pool        int // channels for publishing
	subscribers int // for each topic; one handles one message at a time
	prefetch    int // for each subscriber

	// adjust may change the configuration, and return middleware for the router.
	adjust func(*trial, *wamqp.Config) []message.HandlerMiddleware
}

type stockClient struct {
	stock
	*wamqp.Publisher
	t          *trial
	subscriber *wamqp.Subscriber
	middleware []message.HandlerMiddleware
}

func stockConfig(url string) wamqp.Config {
	cfg := wamqp.NewDurablePubSubConfig(url, queueOf)
	cfg.Queue.Arguments = quorum()
	cfg.Publish.ConfirmDelivery = true
	return cfg
}

func (s stock) dial(t *trial) client { return s.connect(t) }

func (s stock) connect(t *trial) *stockClient {
	c := &stockClient{stock: s, t: t}
	cfg := stockConfig(t.uri.String())
	cfg.Publish.ChannelPoolSize = max(s.pool, 1)
	cfg.Consume.Qos.PrefetchCount = max(s.prefetch, 1)
	if s.adjust != nil {
		c.middleware = s.adjust(t, &cfg)
	}

	var err error
	c.Publisher, err = wamqp.NewPublisher(cfg, watermill.NopLogger{})
	t.check(err)
	t.cleanup(c.Close)
	c.subscriber, err = wamqp.NewSubscriber(cfg, watermill.NopLogger{})
	t.check(err)
	t.cleanup(c.subscriber.Close)
	return c
}

func (c *stockClient) declare(topic string) { c.t.check(c.subscriber.SubscribeInitialize(topic)) }

func (c *stockClient) consume(h message.NoPublishHandlerFunc, topics ...string) {
	c.t.route(func(r *message.Router) {
		r.AddMiddleware(c.middleware...)
		for _, topic := range topics {
			for i := range max(c.subscribers, 1) {
				r.AddConsumerHandler(topic+"/"+strconv.Itoa(i), topic, c.subscriber, h)
			}
		}
	})
}

// route starts a plain Watermill router with the handlers that add gives it.
func (t *trial) route(add func(*message.Router)) {
	r, err := message.NewRouter(message.RouterConfig{}, watermill.NopLogger{})
	t.check(err)
	add(r)
	t.spawn(func() { t.check(r.Run(t.ctx)) })
	select {
	case <-r.Running():
		t.cleanup(r.Close)
	case <-t.ctx.Done():
		t.check(nil)
	}
}
