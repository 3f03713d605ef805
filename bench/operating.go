package main

import (
	"errors"
	"fmt"
	"math"
	"runtime/debug"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/prometheus/client_golang/prometheus"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"

	"github.com/millpond-mq/millpond/dlq"
	"github.com/millpond-mq/millpond/middleware"
	"github.com/millpond-mq/millpond/router"
	"github.com/millpond-mq/millpond/telemetry/metrics"
	"github.com/millpond-mq/millpond/telemetry/tracing"
)

var (
	listingTime = figure{name: "time to list", unit: " s", cost: true}
	listingRate = figure{name: "letters listed", unit: "/s"}
	replayRate  = figure{name: "letters replayed", unit: "/s"}
	peakMemory  = figure{name: "peak client memory", unit: " MiB", cost: true}
)

// operating measures what an operator uses: telemetry and dead letters.
func operating() []measurement {
	return []measurement{
		telemetryCost("telemetry/publish", "Confirmed publish, 8 callers, batches of 100",
			publishing{callers: 8, batch: 100, cargo: usualCargo()}.on, millpond{}),
		telemetryCost("telemetry/consume", "Consume, default settings", backlog(50_000).on, millpond{}),
		telemetryCost("telemetry/consume-64", "Consume, concurrency 64", backlog(100_000).on, wide),
		{
			name:       "dlq/100k",
			title:      "List, then replay, 100,000 dead letters",
			note:       "Client memory is all that the Go runtime holds.",
			figures:    []figure{listingTime, replayRate, peakMemory},
			contenders: []contender{{us, deadLetters(100_000)}},
			targets:    []target{atMost(5, listingTime), between(5000, math.Inf(1), replayRate), atMost(100, peakMemory)},
		},
		measurement{
			name:    "dlq/1m",
			title:   "List, then replay, 1,000,000 dead letters",
			note:    "Time grows in proportion if the rate is that of a tenth as many.",
			figures: []figure{listingRate, replayRate, peakMemory},
			contenders: []contender{
				{us, deadLetters(1_000_000)},
				{"100,000 letters", deadLetters(100_000)},
			},
		}.aim(0.8),
	}
}

func telemetryCost(name, title string, work func(dialer) func(*trial), m millpond) measurement {
	return versus(name, title+", with metrics and tracing, sampling off",
		contender{us, work(instrumented{m})}, contender{"without telemetry", work(m)}).aim(0.9)
}

// instrumented is millpond with metrics, and with tracing that samples nothing.
type instrumented struct{ millpond }

func (i instrumented) dial(t *trial) client {
	c := i.connect(t)
	provider := sdktrace.NewTracerProvider(sdktrace.WithSampler(sdktrace.NeverSample()))
	t.check(metrics.Register(c.broker, prometheus.NewRegistry()))
	t.check(tracing.Instrument(c.broker, tracing.Config{TracerProvider: provider}))
	return c
}

// deadLetters lists a dead-letter queue of so many, and then replays it.
func deadLetters(count int) func(*trial) {
	return func(t *trial) { listAndReplay(t, t.count(count)) }
}

func listAndReplay(t *trial, n int) {
	parkLetters(t, n)
	letters := dlq.Open(millpond{}.connect(t).broker, queueOf(topic))
	defer watchMemory(t)()

	listed, start := 0, time.Now()
	for _, err := range letters.List(t.ctx, dlq.Filter{}) {
		t.check(err)
		listed++
	}
	took := time.Since(start)
	t.readings[listingTime], t.readings[listingRate] = took.Seconds(), perSecond(n, took)
	if listed != n {
		t.check(fmt.Errorf("listed %d of %d letters", listed, n))
	}

	start = time.Now()
	_, err := letters.Replay(t.ctx, dlq.Filter{All: true})
	t.check(err)
	t.readings[replayRate] = perSecond(n, time.Since(start))
	t.await("replayed letters", func() int { return n - t.depth(queueOf(topic)) })
	t.await("acks of replayed letters", func() int { return t.depth(letters.Name()) })
}

// parkLetters has a handler fail n times, so that the letters have all their headers.
func parkLetters(t *trial, n int) {
	const step = 5000
	c, load := millpond{config: router.Config{Concurrency: 64, Prefetch: 1000}}.connect(t), usualCargo()
	var r *router.Router
	c.route(func(started *router.Router) {
		r = started
		r.Consume(handlerName, topic, func(*message.Message) error { return middleware.Permanent(errDeclined) })
	})
	queue := dlq.Open(c.broker, queueOf(topic)).Name()
	for first := 0; first < n; first += step {
		end := min(first+step, n)
		t.check(c.Publish(topic, load.batch(first, end)...))
		t.await("dead letters", func() int { return end - t.depth(queue) })
	}
	t.check(errors.Join(r.Close(), c.broker.Close()))
}

// watchMemory returns a function that reports the most that the process has held since.
func watchMemory(t *trial) (report func()) {
	debug.FreeOSMemory()
	stop, peak := make(chan struct{}), make(chan float64)
	t.spawn(func() {
		var most float64
		for tick := time.Tick(20 * time.Millisecond); ; {
			most = max(most, heldMemory())
			select {
			case <-tick:
			case <-stop:
				peak <- most
				return
			}
		}
	})
	return func() {
		close(stop)
		t.readings[peakMemory] = <-peak
	}
}
