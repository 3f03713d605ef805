package dlq

import (
	"context"
	"errors"
	"fmt"
	"hash/crc32"
)

// ErrChanged means that the letters are no longer those of [Filter.Seen].
var ErrChanged = errors.New("its letters have changed since they were shown, so look again")

// Seen stands for the letters that a person was shown, in a few bytes however
// many they are. It can travel to a page and back.
type Seen struct {
	Count int    `json:"count"`
	Sum   uint32 `json:"sum"`
}

// Add takes in one more letter.
func (s *Seen) Add(l Letter) {
	s.Count++
	s.Sum += crc32.ChecksumIEEE(fmt.Appendln(nil, l.Message.UUID, l.LastFailure.UnixNano()))
}

// checkSeen makes sure that the first letters to match are those that were seen.
// Newcomers stand behind them. Times cannot tell the two apart, since imported
// and inherited letters keep theirs.
func (q *Queue) checkSeen(ctx context.Context, f Filter) error {
	if f.Seen == (Seen{}) {
		return nil
	}
	var found Seen
	err := q.scanMatches(ctx, f, wholeWindows, func(entries []entry) error {
		for _, e := range entries {
			found.Add(e.Letter)
		}
		return nil
	})
	if err == nil && found != f.Seen {
		return ErrChanged
	}
	return err
}
