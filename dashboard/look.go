package dashboard

import (
	"bytes"
	"cmp"
	"encoding/json"
	"maps"
	"net/http"
	"slices"
	"strings"

	"github.com/millpond-mq/millpond/dlq"
	"github.com/millpond-mq/millpond/middleware"
)

// These bound what a look keeps, however long the queue is.
const (
	pageSize  = 50
	maxGroups = 200
)

type query struct {
	Search string `json:"search"`
	Group  string `json:"group"`

	// Before ends the page at so many matches, counted from the oldest, so that
	// new letters do not shift it. Zero is for the newest page.
	Before int `json:"before"`
}

// view is all that the page shows of a queue, since one look costs as much as
// the next. Total, Seen and the groups are those of the whole queue.
type view struct {
	Total     int     `json:"total"`
	Seen      string  `json:"seen"`
	Groups    []group `json:"groups"`
	Ungrouped int     `json:"ungrouped"` // letters whose group came after maxGroups others

	Matches int      `json:"matches"`
	Older   int      `json:"older"`   // matches before the page
	Letters []letter `json:"letters"` // newest first
}

type group struct {
	ID      string            `json:"id"`
	Reason  middleware.Reason `json:"reason"`
	Pattern string            `json:"pattern"`
	Count   int               `json:"count"`
	Newest  int64             `json:"newest"`
	Seen    string            `json:"seen"`

	seen dlq.Seen
}

func (d *dashboard) look(r *http.Request, q *dlq.Queue, want query) (view, error) {
	v := view{Letters: []letter{}}
	groups, seen := map[string]group{}, dlq.Seen{}
	search := strings.ToLower(strings.TrimSpace(want.Search))
	for l, err := range q.List(r.Context(), dlq.Filter{}) {
		if err != nil {
			return view{}, err
		}
		id, groupID, failed := d.ids.letter(l), d.ids.group(l), l.LastFailure.UnixMilli()
		g, known := groups[groupID]
		seen.Add(l)
		g.seen.Add(l)
		dropRepeats(l)
		d.redact(&l)

		v.Total++
		if !known {
			g = group{ID: groupID, Reason: l.Reason, Pattern: l.Pattern(), Newest: failed, seen: g.seen}
		}
		if g.Count, g.Newest = g.Count+1, max(g.Newest, failed); known || len(groups) < maxGroups {
			groups[groupID] = g
		} else {
			v.Ungrouped++
		}

		if want.Group != "" && want.Group != groupID || !mentions(l, search) {
			continue
		}
		if v.Matches++; want.Before > 0 && v.Matches > want.Before {
			continue
		}
		if v.Letters = append(v.Letters, letterOf(id, l)); len(v.Letters) > pageSize {
			v.Letters, v.Older = v.Letters[1:], v.Older+1
		}
	}
	slices.Reverse(v.Letters)
	v.Groups = slices.SortedFunc(maps.Values(groups), func(a, b group) int {
		return cmp.Or(cmp.Compare(b.Count, a.Count), cmp.Compare(a.Pattern, b.Pattern), cmp.Compare(a.ID, b.ID))
	})
	v.Seen = d.ids.seal(seen)
	for i, g := range v.Groups {
		v.Groups[i].Seen = d.ids.seal(g.seen)
	}
	return v, nil
}

// mentions takes the search in lower case.
func mentions(l dlq.Letter, search string) bool {
	if search == "" {
		return true
	}
	has := func(text string) bool { return strings.Contains(strings.ToLower(text), search) }
	for key, value := range l.Message.Metadata {
		if has(key + "=" + value) {
			return true
		}
	}
	return has(l.Message.UUID) || has(l.Error) || has(string(l.Message.Payload)) || hasEscaped(l.Message.Payload, has)
}

// hasEscaped looks in a JSON payload's strings, where "Zoë" may be written "Zo\u00eb".
func hasEscaped(payload []byte, has func(string) bool) bool {
	if !bytes.ContainsRune(payload, '\\') {
		return false
	}
	for decoder := json.NewDecoder(bytes.NewReader(payload)); ; {
		token, err := decoder.Token()
		if text, _ := token.(string); err != nil || has(text) {
			return err == nil
		}
	}
}
