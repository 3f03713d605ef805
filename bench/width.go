package main

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"net"
	"strconv"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/millpond-mq/millpond/delayedpub"
	"github.com/millpond-mq/millpond/router"
)

var (
	startTime = figure{name: "time to start", unit: " ms", cost: true}
	drainTime = figure{name: "time to drain", unit: " ms", cost: true}
	stall     = figure{name: "slowest publish beside it", unit: " ms", cost: true}
)

func width() (all []measurement) {
	for _, c := range []struct {
		name, title    string
		cargo          cargo
		batch, backlog int
	}{
		{"0b", "bodies of 0 B", newCargo(0, 0), 100, 20_000},
		{"64k", "bodies of 64 KiB", newCargo(64<<10, 0), 100, 3000},
		{"4m", "bodies of 4 MiB", newCargo(4<<20, 0), 4, 60},
		{"metadata", "50 metadata keys", newCargo(usualBody, 50), 100, 10_000},
	} {
		all = append(all,
			versusPool("width/publish-"+c.name, fmt.Sprintf("Publish, %s, batches of %d", c.title, c.batch),
				publishing{callers: 1, batch: c.batch, cargo: c.cargo}),
			versusPrefetch("width/consume-"+c.name, "Consume, "+c.title, consuming{messages: c.backlog, cargo: c.cargo}))
	}

	far := publishing{callers: 1, batch: 100, cargo: usualCargo()}
	many := consuming{messages: 80_000, cargo: usualCargo(), topics: 200}
	start := startUp("width/start", "Start, 1 handler, queues exist", 1, true)
	start.note = "millpond returns once it consumes, and watermill-amqp just before. A handler has three queues in millpond, and one there."
	return append(all,
		versusPool("width/topics", "Publish to 1,000 topics, batches of 10", publishing{callers: 1, batch: 10, cargo: usualCargo(), topics: 1000}),
		versus("width/handlers", "Consume, 200 handlers, prefetch 64",
			contender{us, many.on(millpond{})}, contender{watermillLib, many.on(stock{prefetch: 64})}),
		versus("width/far-publish", "Publish over 5 ms of latency, batches of 100",
			contender{us, distant(far.on(millpond{}))}, contender{watermillLib, distant(far.on(stock{}))}),
		versus("width/far-consume", "Consume over 5 ms of latency, default settings",
			contender{us, distant(backlog(6000).on(millpond{}))}, contender{watermillLib, distant(backlog(200).on(stock{}))}),
		start,
		startUp("width/start-200", "Start, 200 handlers, queues exist", 200, true),
		startUp("width/first-start-200", "First start, 200 handlers", 200, false),
		measurement{
			name: "width/first-use", title: "First use of each delay, 1 ms to 3 s, 50/s", note: "No wait queue exists beforehand.",
			figures: []figure{lateness, stall}, contenders: []contender{{us, firstUse}},
			targets: []target{atMost(50, lateness), atMost(50, stall)},
		},
		measurement{
			name: "width/all-due", title: "100,000 messages due at one moment", figures: []figure{drainTime},
			contenders: []contender{{us, allDue}},
		},
	)
}

func startUp(name, title string, handlers int, exist bool) measurement {
	start := func(d dialer) func(*trial) {
		return func(t *trial) {
			topics := topicNames(t.count(handlers))
			for i := 0; exist && i < len(topics); i += 50 {
				earlier := d.dial(t)
				for _, topic := range topics[i:min(i+50, len(topics))] {
					earlier.declare(topic)
				}
			}
			began := time.Now()
			d.dial(t).consume(func(*message.Message) error { return nil }, topics...)
			t.readings[startTime] = milliseconds(time.Since(began))
		}
	}
	return measurement{
		name: name, title: title, figures: []figure{startTime},
		contenders: []contender{{us, start(millpond{})}, {watermillLib, start(stock{})}},
	}
}

func firstUse(t *trial) {
	c := millpond{}.dial(t)
	work := pacing{rate: 50, length: 2 * time.Second, longest: 3 * time.Second, step: time.Millisecond}
	y := work.listen(t, c)
	slowest := make(chan time.Duration, 1)
	t.spawn(func() {
		var longest time.Duration
		for start := time.Now(); time.Since(start) < t.span(work.length); t.sleep(5 * time.Millisecond) {
			began := time.Now()
			t.check(c.Publish(topic, y.cargo.message(warmUp)))
			longest = max(longest, time.Since(began))
		}
		slowest <- longest
	})
	work.send(t, c, y)
	y.reportLateness()
	t.readings[stall] = milliseconds(<-slowest)
}

func allDue(t *trial) {
	c := millpond{config: router.Config{Concurrency: 64}}.dial(t)
	y := t.tally(t.count(100_000), usualCargo())
	c.declare(topic)
	c.consume(y.handle, topic)
	due := time.Now().Add(t.span(12*time.Second) + time.Second)
	for first := 0; first < len(y.entries); first += 1000 {
		batch := y.cargo.batch(first, min(first+1000, len(y.entries)))
		for i, msg := range batch {
			y.expect(first+i, time.Now(), time.Until(due))
			delayedpub.At(msg, due.Add(time.Millisecond))
		}
		t.check(c.Publish(topic, batch...))
	}
	if time.Now().After(due) {
		t.check(errors.New("publishing took longer than the delay"))
	}
	t.readings[drainTime] = milliseconds(y.wait().Sub(due))
}

// distant puts a round trip of 5 ms between the workload and the broker.
func distant(workload func(*trial)) func(*trial) {
	return func(t *trial) {
		listener, err := new(net.ListenConfig).Listen(t.ctx, "tcp", "127.0.0.1:0")
		t.check(err)
		t.cleanup(listener.Close)
		broker := net.JoinHostPort(t.uri.Host, strconv.Itoa(t.uri.Port))
		t.spawn(func() {
			for near, err := listener.Accept(); err == nil; near, err = listener.Accept() {
				far, err := new(net.Dialer).DialContext(t.ctx, "tcp", broker)
				t.check(err)
				t.spawn(func() { lag(t, near, far) })
				t.spawn(func() { lag(t, far, near) })
			}
		})
		address, _ := listener.Addr().(*net.TCPAddr)
		t.uri.Host, t.uri.Port = address.IP.String(), address.Port
		workload(t)
	}
}

func lag(t *trial, to io.WriteCloser, from io.Reader) {
	type packet struct {
		data []byte
		due  time.Time
	}
	packets := make(chan packet, 1024)
	defer close(packets)
	t.spawn(func() {
		defer to.Close()
		for p := range packets {
			time.Sleep(time.Until(p.due))
			_, _ = to.Write(p.data) // the reader of that side sees the failure
		}
	})
	for buffer := make([]byte, 64<<10); ; {
		n, err := from.Read(buffer)
		if err != nil {
			return
		}
		packets <- packet{bytes.Clone(buffer[:n]), time.Now().Add(2500 * time.Microsecond)}
	}
}
