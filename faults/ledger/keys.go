package ledger

import (
	"slices"
	"time"
)

// A message that is already being handed over may run although it has ended. The
// ledger insists on an ending that returned so long before an attempt was due, or
// before it began.
const (
	Notice   = 100 * time.Millisecond
	Handover = 5 * time.Second // a look at the stream may take 2 s to write, and 2 s to read
)

// ending is what is known of the cancel or replacement of a message.
type ending struct {
	event Event // the furthest step, or zero
	at    Time  // when it returned nil, or zero
}

func (n *ending) enter(e Entry) {
	n.event = max(n.event, e.Event)
	if e.Event == Cancelled || e.Event == Replaced {
		n.at = e.At
	}
}

// isWrittenOff reports that a handler need not get a message. A replacement that
// may have failed leaves it owed, until that handler has either of the two.
func (l *Ledger) isWrittenOff(id ID, handler int) bool {
	switch l.accounts[id].ending.event {
	case Cancelling, Cancelled, Replaced:
		return true
	case Replacing:
		next := l.accounts[id.Replacement()]
		return next != nil && next.copies[handler].kept
	default:
		return false
	}
}

// ranAfter reports whether the handler got the message despite an ending at that time.
func (p *progress) ranAfter(ended, due Time) bool {
	for _, run := range p.attempts {
		if run.runs > 0 && ended.Add(Notice) <= due {
			return true
		}
		due = run.retryDue
	}
	return ended.Add(Handover) <= p.last
}

type span struct{ from, to Time }

// Forget books that the stream of keys was deleted between two times. That excuses
// the runs from then on of the messages that were ended until then.
func (l *Ledger) Forget(from, to Time) { l.forgotten = append(l.forgotten, span{from, to}) }

// judgeEnding counts a message that no handler may get, and the handlers that did.
func (l *Ledger) judgeEnding(a *account, t *Totals) {
	switch {
	case a.ending.at == 0:
		return
	case a.ending.event == Cancelled:
		t.Cancelled++
	default:
		t.Replaced++
	}
	for _, p := range a.copies {
		if !p.ranAfter(a.ending.at, a.due) {
			continue
		}
		if slices.ContainsFunc(l.forgotten, func(s span) bool { return a.ending.at <= s.to && s.from <= p.last }) {
			t.Excused++
		} else {
			t.Revived++
		}
	}
}
