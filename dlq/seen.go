package dlq

import (
	"context"
	"encoding/binary"
	"errors"
	"hash/crc32"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/millpond-mq/millpond/internal/wire"
)

// ErrChanged means that the letters are no longer those of [Filter.Seen].
var ErrChanged = errors.New("its letters have changed since they were shown, so look again")

// Seen stands for the letters that a person was shown, in a few bytes however
// many they are. Sum depends on their payloads.
type Seen struct {
	Count int
	Sum   uint32
}

// Add takes in a letter that was listed.
func (s *Seen) Add(l Letter) {
	s.Count++
	s.Sum += l.checksum
}

// checksumOf leaves the marshaler out, which might invent a UUID at each reading.
func checksumOf(d *amqp.Delivery, failed time.Time) uint32 {
	about := binary.BigEndian.AppendUint64([]byte(wire.UUID(d)), uint64(failed.UnixNano()))
	return crc32.Update(crc32.ChecksumIEEE(about), crc32.IEEETable, d.Body)
}

// selectSeen makes sure that the first letters to match are those that were seen,
// and selects just them. Newcomers stand behind. Times cannot tell the two apart,
// since imported and inherited letters keep theirs.
func (q *Queue) selectSeen(ctx context.Context, matches func(Letter) bool, seen Seen) (selection, error) {
	var found Seen
	copies := map[uint32]int32{}
	err := q.scanFor(ctx, selection{matches, seen.Count}, wholeWindows, func(entries []entry) error {
		for _, e := range entries {
			found.Add(e.Letter)
			copies[e.checksum]++
		}
		return nil
	})
	if err == nil && found != seen {
		err = ErrChanged
	}
	return selection{func(l Letter) bool { // one may yet leave, and no newcomer must take its place
		if copies[l.checksum] == 0 || !matches(l) {
			return false
		}
		copies[l.checksum]--
		return true
	}, seen.Count}, err
}
