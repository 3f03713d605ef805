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

// selection picks the letters that match, until none are left to pick.
type selection struct {
	matches func(Letter) bool
	left    int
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
func (q *Queue) scan(ctx context.Context, f Filter, most int, visit func([]entry) error) (err error) {
	s := selection{f.compile(), math.MaxInt}
	if f.Seen != nil {
		if s, err = q.selectSeen(ctx, s.matches, *f.Seen); err != nil {
			return err
		}
	}
	return q.scanFor(ctx, s, most, visit)
}

func (q *Queue) scanFor(ctx context.Context, s selection, most int, visit func([]entry) error) error {
	return q.browse(ctx, func(b driver.Browser) error {
		for done, window := 0, most; s.left > 0; {
			q.progress(done, b.Total())
			deliveries, err := b.Next(ctx, window)
			if len(deliveries) == 0 {
				return err
			}
			entries := make([]entry, 0, len(deliveries))
			for _, d := range deliveries {
				letter := q.read(d)
				letter.checksum = checksumOf(&d.Message, letter.LastFailure)
				if s.left > 0 && s.matches(letter) {
					entries, s.left = append(entries, entry{letter, d}), s.left-1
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
