package main

import (
	"context"
	"log"
	"time"

	"github.com/millpond-mq/millpond/delayedpub"
	"github.com/millpond-mq/millpond/faults/ledger"
)

// fate is what becomes of a message's key.
type fate int

const (
	unkeyed fate = iota
	leftAlone
	cancelled
	replaced
)

// replacementDelay is sooner than some of the delays that it replaces, and later than others.
const replacementDelay = 1100 * time.Millisecond

// end cancels or replaces a confirmed message. It writes down its intent first,
// since a kill may come between the call and its answer.
func (w *worker) end(ctx context.Context, publisher *delayedpub.Publisher, p plan) {
	time.Sleep(p.pause) // so that faults also fall between a publish and its end
	if p.fate == cancelled {
		w.record(p.End(ledger.Cancelling))
		if err := publisher.Cancel(ctx, w.topic, p.Key); err != nil {
			log.Printf("%.400v", err)
			return
		}
		w.record(p.End(ledger.Cancelled))
		return
	}
	w.record(p.End(ledger.Replacing))
	next := p
	next.delay = replacementDelay
	next.stamp(p.ID.Replacement())
	if len(w.send(publisher, next)) > 0 {
		w.record(p.End(ledger.Replaced))
	}
}
