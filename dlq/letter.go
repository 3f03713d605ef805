package dlq

import (
	"cmp"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/millpond-mq/millpond/internal/attempt"
	"github.com/millpond-mq/millpond/internal/driver"
	"github.com/millpond-mq/millpond/internal/wire"
	"github.com/millpond-mq/millpond/middleware"
)

// NoRoute is the reason of every message in the unrouted queue.
const NoRoute middleware.Reason = "unrouted"

// Letter is a parked message, and why it was parked. The fields are those of
// middleware.Failure; what is not known is zero.
type Letter struct {
	Message *message.Message

	Reason   middleware.Reason
	Error    string
	Attempts int

	Queue   string
	Topic   string
	Handler string

	FirstFailure time.Time
	LastFailure  time.Time

	// Due is set on an unrouted message. Its Topic or Queue is where it was going.
	Due time.Time

	checksum uint32 // for Seen
}

func (q *Queue) isUnrouted() bool { return q.name == q.broker.Prefix.UnroutedQueue() }

// read also brings the delivery into the one shape of a dead letter.
func (q *Queue) read(d *driver.Delivery) Letter {
	wire.RestoreKey(&d.Message)
	if q.isUnrouted() {
		return q.readUnrouted(d)
	}
	attempt.CompleteLetter(q.broker, d)
	f, parked := wire.FailureOf(&d.Message)
	if !parked { // a retry that came due after its handler was retired has these
		history := wire.HistoryOf(&d.Message)
		f.Attempts, f.LastFailure = history.Failures, wire.Due(&d.Message)
		f.FirstFailure = cmp.Or(history.Since, f.LastFailure)
	}
	return Letter{
		Message: q.broker.Layout.Codec.DecodeLetter(d.Message),
		Reason:  f.Reason, Error: f.Error, Attempts: f.Attempts,
		Queue: f.Queue, Topic: f.Topic, Handler: f.Handler,
		FirstFailure: f.FirstFailure, LastFailure: f.LastFailure,
	}
}

func (q *Queue) readUnrouted(d *driver.Delivery) Letter {
	l := Letter{Message: q.broker.Layout.Codec.DecodeLetter(d.Message), Reason: NoRoute, Error: "it does not say where it was going"}
	j, ok := wire.JourneyOf(&d.Message)
	if !ok {
		return l
	}
	l.Queue, l.Topic, l.Due, l.Attempts = j.To.Queue, j.To.Exchange.Name, j.Due, wire.HistoryOf(&d.Message).Failures
	if l.LastFailure = j.Due; j.Diverted {
		l.LastFailure = j.Left
	}
	l.FirstFailure = l.LastFailure
	l.Error = "no queue took it when it was due at " + l.Queue + l.Topic
	if j.Diverted {
		l.Error = "a wait queue was missing on its way to " + l.Queue + l.Topic
	}
	return l
}
