package main

import (
	"fmt"
	"math"
	"slices"
	"sync"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"
)

// tolerance is the lateness beyond which a tally counts a message as tardy.
const tolerance = 250 * time.Millisecond

// A tally knows when each of n numbered messages should arrive, and when it did.
type tally struct {
	t     *trial
	cargo cargo

	mu                    sync.Mutex
	entries               []entry
	missing, early, tardy int
	last                  time.Time
}

type entry struct {
	// A sender that is behind its timetable asks for the delay late. The message
	// is late from due, by the timetable, and early only before asked.
	due, asked time.Time
	arrived    time.Time
}

func (t *trial) tally(n int, c cargo) *tally {
	return &tally{t: t, cargo: c, entries: make([]entry, n), missing: n}
}

// expect notes that a message, which the timetable has at the time sent, is
// about to be delayed.
func (y *tally) expect(id int, sent time.Time, delay time.Duration) {
	y.mu.Lock()
	defer y.mu.Unlock()
	y.entries[id] = entry{due: sent.Add(delay), asked: time.Now().Add(delay)}
}

// handle is the handler that records an arrival. Of duplicates, the first counts.
func (y *tally) handle(msg *message.Message) error {
	now := time.Now()
	id, err := idOf(msg)
	if id == warmUp {
		return nil
	}
	if err != nil || id >= len(y.entries) || len(msg.Payload) != len(y.cargo.body) || len(msg.Metadata) < len(y.cargo.metadata) {
		y.t.fail(fmt.Errorf("message %q is not as it was sent", msg.UUID))
		return nil
	}

	y.mu.Lock()
	defer y.mu.Unlock()
	e := &y.entries[id]
	if now.Before(e.asked) {
		y.early++
	}
	if e.arrived.IsZero() {
		e.arrived, y.last = now, now
		y.missing--
		if !e.due.IsZero() && now.Sub(e.due) > tolerance {
			y.tardy++
		}
	}
	return nil
}

func (y *tally) counts() (missing, early, tardy int) {
	y.mu.Lock()
	defer y.mu.Unlock()
	return y.missing, y.early, y.tardy
}

// wait returns the time of the last arrival. It fails the trial unless all
// messages come, and none early.
func (y *tally) wait() time.Time {
	y.t.await("messages", func() int {
		missing, _, _ := y.counts()
		return missing
	})
	if _, early, _ := y.counts(); early > 0 {
		y.t.check(fmt.Errorf("%d of %d messages came early", early, len(y.entries)))
	}
	return y.last
}

// reportLateness waits, and reports the 99th percentile.
func (y *tally) reportLateness() {
	y.wait()
	late := make([]float64, len(y.entries))
	for i, e := range y.entries {
		late[i] = milliseconds(e.arrived.Sub(e.due))
	}
	slices.Sort(late)
	y.t.readings[lateness] = late[int(math.Ceil(0.99*float64(len(late))))-1]
}
