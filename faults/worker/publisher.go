package main

import (
	"context"
	"encoding/json"
	"errors"
	"log"
	"math/rand/v2"
	"strconv"
	"sync"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/millpond-mq/millpond/broker"
	"github.com/millpond-mq/millpond/delayedpub"
	"github.com/millpond-mq/millpond/faults/ledger"
)

const (
	callers = 4
	beat    = 100 * time.Millisecond // between the batches of one caller
)

func (w *worker) publish(ctx context.Context) error {
	b, err := broker.Dial(ctx, broker.Config{URL: w.url})
	if err != nil {
		return err
	}
	publisher := delayedpub.New(b)
	w.pump(ctx, publisher, mixed, func(p plan) { w.end(context.WithoutCancel(ctx), publisher, p) })
	return b.Close()
}

// plan is a message, and what its publisher does with it.
type plan struct {
	ledger.Order
	delay time.Duration
	fate  fate
	pause time.Duration // between its confirm and its cancel or replacement
}

// mix draws a plan.
type mix func(*rand.Rand) plan

func mixed(random *rand.Rand) (p plan) {
	switch n := random.IntN(100); {
	case n < 15: // one hop
		p.delay = time.Second
	case n < 40: // a lane, and from a second up a wait queue after it
		p.delay = time.Duration(1+random.IntN(2999)) * time.Millisecond
	}
	if p.delay > 0 && random.IntN(4) == 0 {
		// Some end only when they are due, or between retries.
		p.fate, p.pause = leftAlone+fate(random.IntN(3)), time.Duration(random.Int64N(int64(p.delay*5/4)))
	}
	switch n := random.IntN(100); {
	case n < 1:
		p.Failures, p.Permanent = 1, true
	case n < 2:
		p.Failures = len(ledger.Retries) + 1
	case n < 10:
		p.Failures = 1 + random.IntN(len(ledger.Retries))
	}
	return p
}

// stamp readies a plan to be sent now. A replacement keeps the key that it has.
func (p *plan) stamp(id ledger.ID) {
	p.ID, p.Sent = id, ledger.Now()
	p.Due = p.Sent.Add(p.delay)
	if p.fate != unkeyed && p.Key == "" {
		p.Key = p.uuid()
	}
}

func (p *plan) uuid() string { return strconv.FormatInt(int64(p.ID), 10) }

func (p *plan) encode() *message.Message {
	body, _ := json.Marshal(p.Order) // numbers and text cannot fail
	msg := message.NewMessage(p.uuid(), body)
	if p.delay > 0 {
		delayedpub.After(msg, p.delay)
	}
	if p.Key != "" {
		delayedpub.Keyed(msg, p.Key)
	}
	return msg
}

// pump publishes at the worker's rate, and does not catch up after an outage.
// End may be nil if the mix has no keys.
func (w *worker) pump(ctx context.Context, publisher message.Publisher, draw mix, end func(plan)) {
	ready()
	size := max(1, w.rate/callers/int(time.Second/beat))
	var wg sync.WaitGroup
	for caller := range int64(callers) {
		wg.Go(func() {
			id := ledger.ID((w.life*callers + caller) * 1e9)
			random := rand.New(rand.NewPCG(w.seed, uint64(id)))
			time.Sleep(beat / callers * time.Duration(caller))
			for beats := time.Tick(beat); ctx.Err() == nil; <-beats {
				batch := make([]plan, size)
				for i := range batch {
					id++
					batch[i] = draw(random)
					batch[i].stamp(id)
				}
				for _, p := range w.send(publisher, batch...) {
					if p.fate == cancelled || p.fate == replaced {
						wg.Go(func() { end(p) })
					}
				}
			}
		})
	}
	wg.Wait()
}

// send publishes a batch, and records and returns what was confirmed.
func (w *worker) send(publisher message.Publisher, batch ...plan) []plan {
	messages := make([]*message.Message, len(batch))
	for i := range batch {
		messages[i] = batch[i].encode()
	}
	batch = confirmed(batch, publisher.Publish(w.topic, messages...))
	entries := make([]ledger.Entry, len(batch))
	for i, p := range batch {
		entries[i] = p.Confirmation()
	}
	w.record(entries...)
	return batch
}

// confirmed holds millpond to its word that what an error does not name is confirmed.
func confirmed(batch []plan, err error) []plan {
	if err == nil {
		return batch
	}
	log.Printf("%.400v", err)
	var partial *delayedpub.PublishError
	if !errors.As(err, &partial) {
		return nil
	}
	named := map[int]bool{}
	for _, u := range partial.Unconfirmed {
		named[u.Index] = true
	}
	var rest []plan
	for i, p := range batch {
		if !named[i] {
			rest = append(rest, p)
		}
	}
	return rest
}
