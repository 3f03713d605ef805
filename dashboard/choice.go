package dashboard

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/millpond-mq/millpond/dlq"
)

// choice is what a visitor wants replayed or discarded: some letters, a group, or all.
type choice struct {
	Letters []string `json:"letters"`
	Group   string   `json:"group"`
	All     bool     `json:"all"`

	// Seen is the group or the queue, as the visitor saw it.
	Seen string `json:"seen"`
}

// resolve finds the filters that match what was chosen, and nothing else.
func (d *dashboard) resolve(ctx context.Context, q *dlq.Queue, c choice) ([]dlq.Filter, error) {
	switch {
	case len(c.Letters) > 0:
		return d.resolveLetters(ctx, q, c.Letters)
	case c.Group == "" && !c.All:
		return nil, errors.New("nothing was chosen")
	}
	seen, err := d.ids.unseal(c.Seen)
	if err != nil {
		return nil, err
	}
	inGroup := func(l dlq.Letter) bool { return c.Group == "" || d.ids.group(l) == c.Group }
	return []dlq.Filter{{Seen: seen, Where: inGroup}}, nil
}

// resolveLetters needs one filter for all letters whose UUID is theirs alone,
// and one for each that has a namesake which must stay.
func (d *dashboard) resolveLetters(ctx context.Context, q *dlq.Queue, letters []string) ([]dlq.Filter, error) {
	var named dlq.Filter
	chosen, places := map[string]bool{}, map[string]bool{}
	for _, id := range letters {
		uuid, place, err := parseLetterID(id)
		if err != nil {
			return nil, err
		}
		named.UUIDs, chosen[id], places[place] = append(named.UUIDs, uuid), true, true
	}

	found, namesakes := map[string]dlq.Filter{}, map[string]bool{}
	for l, err := range q.List(ctx, named) {
		if err != nil {
			return nil, err
		}
		switch uuid, place := l.Message.UUID, placeOf(l); {
		case !places[place]:
			namesakes[uuid] = true
		case chosen[d.ids.letter(l)]:
			found[place] = dlq.Filter{UUIDs: []string{uuid}, Since: l.LastFailure, Until: l.LastFailure.Add(time.Nanosecond)}
		default:
			return nil, fmt.Errorf("another letter has the UUID %.80q and the same time of failure: choose both, or their group", uuid)
		}
	}

	var (
		filters []dlq.Filter
		rest    dlq.Filter
	)
	for _, f := range found {
		if namesakes[f.UUIDs[0]] {
			filters = append(filters, f)
			continue
		}
		if rest.UUIDs = append(rest.UUIDs, f.UUIDs[0]); f.Until.After(rest.Until) {
			rest.Until = f.Until // or one that is parked meanwhile could match
		}
	}
	if len(rest.UUIDs) > 0 {
		filters = append(filters, rest)
	}
	return filters, nil
}
