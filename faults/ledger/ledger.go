package ledger

import (
	"cmp"
	"fmt"
	"slices"
	"time"
)

// Ledger holds an account for each message. Entries may come in any order.
type Ledger struct {
	handlers  int
	accounts  map[ID]*account
	open      map[ID]*account // confirmed, and perhaps still owed to a handler
	confirmed int
	keyed     int
	excused   int
	forgotten []span
}

type account struct {
	sent, due Time
	copies    []progress // by handler
	ending    ending
}

// progress is how far one handler got with a message.
type progress struct {
	attempts [len(Retries) + 1]attempt
	last     Time // of any run
	kept     bool // handled, or found in the broker
	parked   bool // found among the dead letters
}

// attempt describes the first of the runs with one attempt number.
type attempt struct {
	runs         int
	event        Event
	at, retryDue Time
}

// New returns a ledger in which each of so many handlers must get every message.
func New(handlers int) *Ledger {
	return &Ledger{handlers: handlers, accounts: map[ID]*account{}, open: map[ID]*account{}}
}

func (l *Ledger) account(id ID) *account {
	a := l.accounts[id]
	if a == nil {
		a = &account{copies: make([]progress, l.handlers)}
		l.accounts[id] = a
	}
	return a
}

// Enter books a line of a journal.
func (l *Ledger) Enter(e Entry) {
	a := l.account(e.ID)
	a.sent, a.due = e.Sent, e.Due
	switch e.Event {
	case ConfirmedKeyed:
		l.keyed++
		fallthrough
	case Confirmed:
		l.confirmed++
		l.open[e.ID] = a
	case Cancelling, Replacing, Cancelled, Replaced:
		a.ending.enter(e)
	case Handled, Failed, GaveUp:
		a.copies[e.Handler].enter(e)
	}
}

func (p *progress) enter(e Entry) {
	p.kept, p.last = p.kept || e.Event == Handled, max(p.last, e.At)
	first := &p.attempts[e.Attempt-1]
	if first.runs++; first.runs == 1 || e.At < first.at {
		first.event, first.at, first.retryDue = e.Event, e.At, e.RetryDue
	}
}

// Keep books a message that was found in the broker, set aside for a handler.
func (l *Ledger) Keep(id ID, handler int) { l.account(id).copies[handler].kept = true }

// Park is Keep for a dead letter, which the handler must have asked for.
func (l *Ledger) Park(id ID, handler int) {
	p := &l.account(id).copies[handler]
	p.kept, p.parked = true, true
}

// Confirmed counts the confirmed messages.
func (l *Ledger) Confirmed() int { return l.confirmed }

// Debt is a confirmed message that a handler is still owed, as last seen.
type Debt struct {
	ID      ID
	Handler int
	Attempt int  // the one to come
	Parking bool // none is to come, but a dead letter
	Since   Time // when it was sent on this leg of its way
	Due     Time // when the leg may end
}

func (d Debt) String() string {
	next := fmt.Sprint("attempt ", d.Attempt)
	if d.Parking {
		next = "the dead letter"
	}
	return fmt.Sprintf("message %d, handler %d: %s, sent at %s with a delay of %s",
		d.ID, d.Handler, next, time.Unix(0, int64(d.Since)).Format("15:04:05.000"), d.Due.Sub(d.Since))
}

// Debts lists what is owed of the messages sent until then, oldest first.
func (l *Ledger) Debts(until Time) []Debt {
	var debts []Debt
	for id, a := range l.open {
		if a.sent > until {
			continue
		}
		before := len(debts)
		for handler, p := range a.copies {
			if p.kept || l.isWrittenOff(id, handler) {
				continue
			}
			debt := Debt{ID: id, Handler: handler, Attempt: 1, Since: a.sent, Due: a.due}
			for i, run := range p.attempts {
				if run.runs > 0 {
					debt.Attempt, debt.Parking = i+2, run.event == GaveUp
					debt.Since, debt.Due = run.at, max(run.at, run.retryDue)
				}
			}
			debts = append(debts, debt)
		}
		if len(debts) == before {
			delete(l.open, id)
		}
	}
	slices.SortFunc(debts, func(a, b Debt) int { return cmp.Compare(a.Since, b.Since) })
	return debts
}

// Excuse writes off a debt, for a message that was inside something deleted.
func (l *Ledger) Excuse(d Debt) {
	l.Keep(d.ID, d.Handler)
	l.excused++
}

// Totals is the outcome of a run. What went wrong counts once for each handler.
type Totals struct {
	Confirmed, Lost, Excused, Early, Duplicates int

	// Misparked counts the dead letters that no handler gave up on.
	Misparked int

	// Keyed is part of Confirmed. Cancelled and Replaced count those of them that
	// were ended, and Revived those that a handler got all the same.
	Keyed, Cancelled, Replaced, Revived int

	// Lateness is the most that an attempt came after it was due, outages included.
	Lateness time.Duration
}

// Totals closes the books: whatever is still owed is lost.
func (l *Ledger) Totals() Totals {
	t := Totals{Confirmed: l.confirmed, Keyed: l.keyed, Lost: len(l.Debts(Now())), Excused: l.excused}
	for _, a := range l.accounts {
		l.judgeEnding(a, &t)
		for _, p := range a.copies {
			if p.parked && !slices.ContainsFunc(p.attempts[:], func(run attempt) bool { return run.event == GaveUp }) {
				t.Misparked++
			}
			due := a.due
			for _, run := range p.attempts {
				if run.runs > 0 {
					t.Duplicates += run.runs - 1
					if due == 0 || run.at < due { // nothing asked for it, or not yet
						t.Early++
					} else {
						t.Lateness = max(t.Lateness, run.at.Sub(due))
					}
				}
				due = run.retryDue
			}
		}
	}
	return t
}
