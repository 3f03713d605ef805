package keys

import (
	"context"
	"errors"
	"math/rand/v2"
	"time"

	"github.com/millpond-mq/millpond/internal/driver"
	"github.com/millpond-mq/millpond/internal/topology"
)

const readAhead = 2000

// reader passes a stream's records to apply, from the first on. After a
// reconnect it calls restart, and starts over.
type reader struct {
	keys     *Keys
	stream   string
	apply    func(record)
	restart  func()
	next     int64           // the offset after the last
	receiver driver.Receiver // nil until catchUp has opened it
}

// catchUp reads all that was written before the call. It fails when the stream is
// silent for longer than patience, and with driver.ErrNoQueue if there is none.
func (r *reader) catchUp(ctx context.Context, patience time.Duration) error {
	own := record{kind: marker, token: rand.Uint64(), at: now()}
	if err := r.mark(ctx, own, patience); err != nil {
		return err
	}
	silence := time.NewTimer(patience)
	defer silence.Stop()
	for {
		select {
		case d, open := <-r.receiver.Deliveries():
			if !open {
				return driver.ErrClosed
			}
			// What came before a lost delivery may have been dropped unread.
			if r.read(d) == own.token && !d.Receipt.Lost() {
				return nil
			}
			silence.Reset(patience)
		case <-silence.C:
			return errors.New("the stream is silent")
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

func (r *reader) mark(ctx context.Context, own record, patience time.Duration) error {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	err := r.keys.send(ctx, r.stream, own.appendTo(nil))
	switch {
	case errors.Is(err, driver.ErrNoRoute):
		r.close()
		return driver.ErrNoQueue
	case err == nil && r.receiver == nil:
		r.receiver, err = r.keys.driver.Receive(ctx, topology.StreamInbox(r.stream), driver.Window{Prefetch: readAhead, Running: 1})
	}
	return err
}

// read returns the token of the delivery's marker, if it has one.
func (r *reader) read(d *driver.Delivery) (token uint64) {
	d.Receipt.Ack() // on a stream this only asks for more
	if offset, ok := d.Message.Headers["x-stream-offset"].(int64); ok {
		if offset < r.next {
			r.restart()
		}
		r.next = offset + 1
	}
	for rec := range records(d.Message.Body) {
		if rec.kind == marker {
			token = rec.token
		}
		r.apply(rec)
	}
	return token
}

func (r *reader) close() {
	if r.receiver != nil {
		r.receiver.Close()
		r.receiver = nil
	}
}
