package dlq

import (
	"cmp"
	"context"
	"math"
	"slices"

	"github.com/millpond-mq/millpond/internal/driver"
)

// wholeWindows lets the driver pick how many letters are read at once.
const wholeWindows = math.MaxInt

// entry is a letter while it is held.
type entry struct {
	Letter
	delivery *driver.Delivery
}

func (q *Queue) browse(ctx context.Context, use func(driver.Browser) error) (err error) {
	if q.err != nil {
		return q.err
	}
	b, err := q.broker.Driver.Browse(ctx, q.name)
	if err != nil {
		return err
	}
	defer func() { err = cmp.Or(err, b.Close()) }()
	return use(b)
}

// scan passes the letters that match to visit, at most so many at a time. Those
// that visit does not ack go back to the queue at the end.
func (q *Queue) scan(ctx context.Context, f Filter, most int, visit func([]entry) error) error {
	if err := q.checkSeen(ctx, f); err != nil {
		return err
	}
	return q.scanMatches(ctx, f, most, visit)
}

func (q *Queue) scanMatches(ctx context.Context, f Filter, most int, visit func([]entry) error) error {
	matches, wanted := f.compile(), cmp.Or(f.Seen.Count, math.MaxInt)
	return q.browse(ctx, func(b driver.Browser) error {
		for done, window := 0, most; wanted > 0; {
			q.progress(done, b.Total())
			deliveries, err := b.Next(ctx, window)
			if len(deliveries) == 0 {
				return err
			}
			entries := make([]entry, 0, len(deliveries))
			for _, d := range deliveries {
				if letter := q.read(d); wanted > 0 && matches(letter) {
					entries, wanted = append(entries, entry{letter, d}), wanted-1
				}
			}
			skipped := len(deliveries) - len(entries)
			done += skipped
			for chunk := range slices.Chunk(entries, most) {
				if err := visit(chunk); err != nil {
					return err
				}
				done += len(chunk)
				q.progress(done, b.Total())
			}
			// A slow visitor should hold few letters, but not crawl past those it skips.
			window = max(most, 2*skipped)
		}
		return nil
	})
}
