package keys

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/millpond-mq/millpond/internal/driver"
)

// Pending is a keyed message that is not yet due.
type Pending struct {
	Key string
	Due time.Time

	// InDoubt marks a publish that has not finished, or failed halfway. Its
	// message may or may not be waiting.
	InDoubt bool
}

// Pending reads a topic's stream, and returns its pending messages, soonest
// first: those of one key, or all if that is empty.
func (k *Keys) Pending(ctx context.Context, topic, key string) ([]Pending, error) {
	const patience = 15 * time.Second

	known, pending, start := newState(), map[uint64]Pending{}, now()
	r := reader{keys: k, stream: k.prefix.KeyStream(topic), apply: func(r record) {
		if key != "" && key != string(r.key) {
			return
		}
		known.apply(r)
		if p, seen := pending[r.token]; r.due > start && (r.kind == commit || !seen) {
			p = Pending{Key: cmp.Or(p.Key, string(r.key)), Due: time.UnixMilli(r.due), InDoubt: r.kind == announce}
			pending[r.token] = p
		}
	}}
	r.opening = func(fromStart bool) {
		if fromStart {
			known, pending = newState(), map[uint64]Pending{}
		}
	}
	defer r.close()
	if err := r.catchUp(ctx, patience); err != nil && !errors.Is(err, driver.ErrNoQueue) {
		return nil, err
	}

	maps.DeleteFunc(pending, func(token uint64, p Pending) bool { return known.hasEnded([]byte(p.Key), token) })
	return slices.SortedFunc(maps.Values(pending), func(a, b Pending) int {
		return cmp.Or(a.Due.Compare(b.Due), cmp.Compare(a.Key, b.Key))
	}), nil
}
