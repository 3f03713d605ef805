package main

import (
	"math"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"
)

var (
	earlyMemory  = figure{name: "client memory at 100,000", unit: " MiB", cost: true}
	lateMemory   = figure{name: "client memory at 1,000,000", unit: " MiB", cost: true}
	lastToFirst  = figure{name: "rate of the last 100,000 to the first", unit: "%"}
	brokerMemory = figure{name: "memory of the wait queue, a message", unit: " B", cost: true}
	newQueueTime = figure{name: "publish that needs a new wait queue", unit: " ms", cost: true}
	idleCPU      = figure{name: "CPU, of one core", unit: "%", cost: true}
)

func scale() []measurement {
	return []measurement{
		{
			name: "scale/million", title: "1,000,000 waiting messages",
			note:       "Client memory is all that the Go runtime holds. Lateness is that of short delays at the end, whose wait queues exist.",
			figures:    []figure{earlyMemory, lateMemory, lastToFirst, lateness, newQueueTime, brokerMemory},
			contenders: []contender{{us, million}},
			targets: []target{
				atMost(64, lateMemory), between(80, math.Inf(1), lastToFirst), atMost(50, lateness), atMost(1000, newQueueTime),
			},
		},
		{name: "scale/idle", title: "20 idle handlers", figures: []figure{idleCPU}, contenders: []contender{{us, idle}}},
	}
}

func million(t *trial) {
	c := millpond{waits: 2 * time.Second}.dial(t)
	short := pacing{rate: 50, length: time.Second, longest: 2 * time.Second, step: time.Second}
	y := short.listen(t, c)
	tenth := max(t.count(100_000)/1000, 1) * 1000
	var rates []float64
	for i := range 10 {
		start := time.Now()
		for range tenth / 1000 {
			t.check(c.Publish(topic, publishing{delay: time.Hour}.delayed(y.cargo.batch(0, 1000)...)...))
		}
		rates = append(rates, perSecond(tenth, time.Since(start)))
		if t.readings[lateMemory] = heldMemory(); i == 0 {
			t.readings[earlyMemory] = t.readings[lateMemory]
		}
	}
	t.readings[lastToFirst] = 100 * rates[9] / rates[0]
	took := make(chan time.Duration, 1)
	t.spawn(func() {
		defer close(took)
		start := time.Now()
		t.check(c.Publish(topic, publishing{delay: time.Minute}.delayed(y.cargo.message(warmUp))...))
		took <- time.Since(start)
	})
	short.send(t, c, y)
	y.reportLateness()
	t.readings[newQueueTime] = milliseconds(<-took)

	// The management API's figures lag.
	t.await("messages in the broker's statistics", func() int {
		queue, err := t.server.api.GetQueue(t.uri.Vhost, "millpond.wait.1h")
		t.check(err)
		t.readings[brokerMemory] = float64(queue.Memory) / float64(10*tenth)
		return 10*tenth - queue.Messages
	})
}

func idle(t *trial) {
	millpond{}.dial(t).consume(func(*message.Message) error { return nil }, topicNames(t.count(20))...)
	debug.FreeOSMemory() // or the scavenger would be at the last trial's
	before, start := t.processCPU(), time.Now()
	t.sleep(t.span(8 * time.Second))
	t.readings[idleCPU] = 100 * (t.processCPU() - before) / time.Since(start).Seconds()
}

// heldMemory is what the Go runtime has taken from the system and not given back, in MiB.
func heldMemory() float64 {
	s := []metrics.Sample{{Name: "/memory/classes/total:bytes"}, {Name: "/memory/classes/heap/released:bytes"}}
	metrics.Read(s)
	return float64(s[0].Value.Uint64()-s[1].Value.Uint64()) / (1 << 20)
}

func liveHeap() float64 {
	runtime.GC()
	return float64(memStats().HeapAlloc) / (1 << 20)
}
