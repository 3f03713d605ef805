package dlq

import (
	"strings"
	"time"

	"github.com/millpond-mq/millpond/middleware"
)

// Filter picks the letters that meet all of its fields that are set. An empty
// one lists every letter, but replays or discards none.
type Filter struct {
	// All lets an empty filter replay or discard everything.
	All bool

	UUIDs  []string
	Reason middleware.Reason

	// Topic is the whole name. The unrouted queue holds the messages of all topics.
	Topic string

	// Error is a part of the error's text, in any case.
	Error string

	// Group is the Pattern of a [Group].
	Group string

	// Since and Until bound the time of the last failure: from Since, and before Until.
	// A letter that other software put there has no such time, and counts as the oldest.
	Since, Until time.Time

	// Metadata are keys with the values that they must have.
	Metadata map[string]string

	// Where is a test of your own, for the letters that meet the fields above.
	Where func(Letter) bool

	// Seen, if set, holds a call to the letters that were listed with the other fields, as
	// before a question. Those that came since are left alone. If any has left, the
	// call does nothing, and gives [ErrChanged].
	Seen *Seen
}

func (f Filter) isEmpty() bool {
	return len(f.UUIDs) == 0 && f.Reason == "" && f.Topic == "" && f.Error == "" && f.Group == "" &&
		f.Since.IsZero() && f.Until.IsZero() && len(f.Metadata) == 0 && f.Where == nil && f.Seen == nil
}

func (f Filter) compile() func(Letter) bool {
	uuids := make(map[string]bool, len(f.UUIDs))
	for _, uuid := range f.UUIDs {
		uuids[uuid] = true
	}
	text := strings.ToLower(f.Error)

	return func(l Letter) bool {
		for key, want := range f.Metadata {
			if got, ok := l.Message.Metadata[key]; !ok || got != want {
				return false
			}
		}
		return (len(uuids) == 0 || uuids[l.Message.UUID]) &&
			(f.Reason == "" || l.Reason == f.Reason) &&
			(f.Topic == "" || l.Topic == f.Topic) &&
			(text == "" || strings.Contains(strings.ToLower(l.Error), text)) &&
			(f.Group == "" || patternOf(l.Error) == f.Group) &&
			(f.Since.IsZero() || !l.LastFailure.Before(f.Since)) &&
			(f.Until.IsZero() || l.LastFailure.Before(f.Until)) &&
			(f.Where == nil || f.Where(l))
	}
}
