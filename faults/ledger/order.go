package ledger

import "time"

// Order is the body of a message, as JSON. It tells handlers what to do.
type Order struct {
	ID        ID
	Sent, Due Time
	Key       string `json:",omitempty"`

	// Failures is how many attempts fail. Permanent allows no retry.
	Failures  int
	Permanent bool
}

// Retries is the retry schedule of every handler: a lane, then a wait queue.
var Retries = [...]time.Duration{300 * time.Millisecond, time.Second}

// Run is the entry for an attempt that happens now.
func (o Order) Run(handler, attempt int) Entry {
	e := Entry{ID: o.ID, Sent: o.Sent, Due: o.Due, Handler: handler, Attempt: attempt, At: Now(), Keyed: o.Key != ""}
	switch {
	case attempt > o.Failures:
		e.Event = Handled
	case o.Permanent || attempt > len(Retries):
		e.Event = GaveUp
	default:
		e.Event, e.RetryDue = Failed, e.At.Add(Retries[attempt-1])
	}
	return e
}

// Confirmation is the entry for a publish that returned nil.
func (o Order) Confirmation() Entry {
	e := Entry{Event: Confirmed, ID: o.ID, Sent: o.Sent, Due: o.Due}
	if o.Key != "" {
		e.Event = ConfirmedKeyed
	}
	return e
}

// End is the entry for a step of a cancel or a replacement that happens now.
func (o Order) End(step Event) Entry {
	return Entry{Event: step, ID: o.ID, Sent: o.Sent, Due: o.Due, At: Now()}
}
