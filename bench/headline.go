package main

import (
	"time"

	wamqp "github.com/ThreeDotsLabs/watermill-amqp/v2/pkg/amqp"
	"github.com/ThreeDotsLabs/watermill/message"
	wmiddleware "github.com/ThreeDotsLabs/watermill/message/router/middleware"

	"github.com/millpond-mq/millpond/middleware"
	"github.com/millpond-mq/millpond/router"
)

// The names of contenders that many measurements share.
const (
	us              = "millpond"
	watermillLib    = "watermill-amqp"
	binaryLadder    = "binary ladder"
	bareClientName  = "bare amqp091-go"
	retryMiddleware = "Watermill's Retry"
	ownRate         = "millpond without failures"
)

const declaredBeforehand = "All wait queues are declared beforehand."

var wide = millpond{config: router.Config{Concurrency: 64}}

func headline() []measurement {
	publish := func(callers, batch int) publishing {
		return publishing{callers: callers, batch: batch, cargo: usualCargo()}
	}
	slow := consuming{messages: 20_000, cargo: usualCargo(), work: 5 * time.Millisecond}
	wholeSeconds := pacing{rate: 4000, length: 10 * time.Second, longest: 8 * time.Second, step: time.Second}
	retrying := millpond{config: router.Config{Concurrency: 64, Retry: middleware.Schedule(time.Second)}, waits: time.Second}

	hours := pacing{longest: 90 * time.Minute / shrink, step: time.Millisecond}
	mixed := versus("headline/capacity", "Highest rate of mixed delays with p99 under 250 ms late",
		contender{us, hours.capacity(shrunken{wide}, 1500, 7500)},
		contender{binaryLadder, hours.capacity(bare{ladder{time.Millisecond}}, 600, 3000)}).aim(4)
	mixed.note = "Delays of 1 s to 90 min, with the second shrunk to 1 ms in both designs: for millpond by policies on " +
		"its wait queues. The search is to within 11%. " + declaredBeforehand

	return []measurement{
		mixed,
		spreadLateness(),
		{
			name: "headline/whole-seconds", title: "Delays of whole seconds up to 8 s, 4,000/s", note: declaredBeforehand,
			figures: []figure{lateness}, targets: []target{times(5, lateness, binaryLadder)},
			contenders: []contender{
				{us, wholeSeconds.on(millpond{config: wide.config, waits: wholeSeconds.longest})},
				{binaryLadder, wholeSeconds.on(bare{ladder{time.Second}})},
			},
		},
		versusPool("headline/publish-batch", "Confirmed publish, 1 caller, batches of 100", publish(1, 100)).aim(10),
		versusPool("headline/publish-64", "Confirmed publish, 64 callers", publish(64, 1)).aim(2),
		versusPool("headline/publish-one", "Confirmed publish, 1 caller, one at a time", publish(1, 1)).aim(0.95),
		versusPrefetch("headline/consume", "Consume, empty handler, concurrency 64", backlog(60_000)).aim(2),
		versus("headline/consume-defaults", "Consume, empty handler, default settings",
			contender{us, backlog(40_000).on(millpond{})}, contender{watermillLib, backlog(4000).on(stock{})}).aim(5),
		versus("headline/consume-5ms", "Consume, 5 ms handler, concurrency 64", contender{us, slow.on(wide)},
			contender{watermillLib, slow.of(250).on(stock{prefetch: 256})},
			contender{"64 of its subscribers", slow.on(stock{subscribers: 64, prefetch: 16})}).aim(50, 1),
		versus("headline/failures", "Healthy messages while 10% fail and retry after 1 s",
			contender{us, backlog(40_000).failing(retrying)},
			contender{retryMiddleware, backlog(30).failing(sleepingRetry(1))},
			contender{ownRate, backlog(40_000).on(wide)},
			contender{retryMiddleware + ", 64 subscribers", backlog(1500).failing(sleepingRetry(64))}).aim(100, 0.7),
	}
}

func sleepingRetry(subscribers int) stock {
	return stock{subscribers: subscribers, prefetch: max(64/subscribers, 1), adjust: func(*trial, *wamqp.Config) []message.HandlerMiddleware {
		return []message.HandlerMiddleware{wmiddleware.Retry{MaxRetries: 1, InitialInterval: time.Second, MaxInterval: time.Second}.Middleware}
	}}
}

// versusPrefetch sets concurrency 64 against a prefetch of 256.
func versusPrefetch(name, title string, work consuming) measurement {
	return versus(name, title, contender{us, work.on(wide)}, contender{watermillLib, work.on(stock{prefetch: 256})})
}

func spreadLateness() measurement {
	const expirations = "one queue with expirations"
	work := pacing{rate: 200, length: 5 * time.Second, longest: 8 * time.Second, step: time.Millisecond}
	return measurement{
		name:  "headline/lateness",
		title: "Delays of 1 ms to 8 s, 200/s",
		note: "The published ladder rounds up to whole seconds. The one with steps of 1 ms shows what is left " +
			"without that; its 28 levels reach three days. " + declaredBeforehand,
		figures: []figure{lateness},
		contenders: []contender{
			{us, work.on(millpond{waits: work.longest})},
			{binaryLadder, work.on(bare{ladder{time.Second}})},
			{expirations, work.on(bare{oneQueue{}})},
			{"binary ladder, steps of 1 ms", work.on(bare{ladder{time.Millisecond}})},
		},
		targets: []target{times(20, lateness, binaryLadder), times(20, lateness, expirations), atMost(50, lateness)},
	}
}

// versus compares the throughput of contenders.
func versus(name, title string, contenders ...contender) measurement {
	return measurement{name: name, title: title, figures: []figure{throughput}, contenders: contenders}
}

// versusPool gives watermill-amqp a pooled channel for each caller.
func versusPool(name, title string, work publishing) measurement {
	return versus(name, title, contender{us, work.on(millpond{})}, contender{watermillLib, work.on(stock{pool: work.callers})})
}

// aim sets the advantage to reach in the first figure, over each peer in turn.
func (m measurement) aim(advantages ...float64) measurement {
	for i, advantage := range advantages {
		m.targets = append(m.targets, times(advantage, m.figures[0], m.contenders[i+1].name))
	}
	return m
}
