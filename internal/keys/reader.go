package keys

import (
	"bytes"
	"context"
	"errors"
	"math/rand/v2"
	"time"

	"github.com/millpond-mq/millpond/internal/driver"
	"github.com/millpond-mq/millpond/internal/topology"
)

const (
	readAhead   = 2000
	maxOpenings = 5 // for one catch-up

	// maxSilences in a row at the bookmark mean that the stream now ends before it.
	// Fewer may be a replica that lags, and reading all again is dear.
	maxSilences = 3
)

var errInterrupted = errors.New("reading the stream was interrupted again and again")

// reader passes a stream's records to apply, from the first on, and after a
// reconnect goes on where it was.
type reader struct {
	keys   *Keys
	stream string
	apply  func(record)

	// opening says that there may be much to read, and whether that is all again.
	opening func(fromStart bool)

	receiver driver.Receiver // nil until catchUp has opened it
	last     *bookmark       // nil if reading must begin at the start
	resuming bool            // the receiver has yet to repeat the last message
	silences int             // since the last delivery
}

// bookmark is the last message that was read. An offset alone would not do: the
// stream may have been replaced, or have lost its end in a crash. Each body holds
// a random token, so to find it at its offset is good evidence of neither.
type bookmark struct {
	offset int64
	body   []byte
}

// catchUp reads all that was written before the call. It fails when the stream is
// silent for longer than patience, and with driver.ErrNoQueue if there is none.
func (r *reader) catchUp(ctx context.Context, patience time.Duration) error {
	for range maxOpenings {
		own := record{kind: marker, token: rand.Uint64(), at: now()}
		if err := r.mark(ctx, own, patience); err != nil {
			return err
		}
		if err := r.readUpTo(ctx, own.token, patience); !errors.Is(err, errInterrupted) {
			return err
		}
	}
	return errInterrupted
}

func (r *reader) mark(ctx context.Context, own record, patience time.Duration) error {
	patient, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	err := r.keys.send(patient, r.stream, own.appendTo(nil))
	switch {
	case errors.Is(err, driver.ErrNoRoute):
		r.rewind()
		return driver.ErrNoQueue
	case err == nil && r.receiver == nil:
		return r.open(ctx)
	}
	return err
}

// open has the driver's whole timeout. In a cluster that has lost a node, every try may be slow.
func (r *reader) open(ctx context.Context) (err error) {
	var offset int64
	if r.resuming = r.last != nil; r.resuming {
		offset = r.last.offset
	}
	r.opening(!r.resuming)
	r.receiver, err = r.keys.driver.Receive(ctx, topology.StreamInbox(r.stream, offset), driver.Window{Prefetch: readAhead, Running: 1})
	return err
}

func (r *reader) readUpTo(ctx context.Context, token uint64, patience time.Duration) error {
	silence := time.NewTimer(patience)
	defer silence.Stop()
	for r.receiver != nil {
		select {
		case d := <-r.receiver.Deliveries():
			if r.read(d) == token {
				return nil
			}
			silence.Reset(patience)
		case <-silence.C:
			r.close() // a new consumer may fare better
			if r.silences++; r.resuming && r.silences >= maxSilences {
				r.rewind()
			}
			return errors.New("the stream is silent")
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	return errInterrupted
}

// read returns the token of the delivery's marker, if it has one. It closes the
// receiver if that cannot go on, as when it has ended and d is nil.
func (r *reader) read(d *driver.Delivery) (token uint64) {
	if d == nil || d.Receipt.Lost() { // what came before it may have been dropped unread
		r.close()
		return 0
	}
	r.silences = 0
	d.Receipt.Ack() // on a stream this only asks for more
	offset, numbered := d.Message.Headers["x-stream-offset"].(int64)
	if r.resuming {
		if r.resuming = false; offset != r.last.offset || !bytes.Equal(d.Message.Body, r.last.body) {
			r.rewind()
		}
		return 0
	}
	if numbered {
		r.last = &bookmark{offset, d.Message.Body}
	}
	for rec := range records(d.Message.Body) {
		if rec.kind == marker {
			token = rec.token
		}
		r.apply(rec)
	}
	return token
}

func (r *reader) rewind() {
	r.close()
	r.last = nil
}

func (r *reader) close() {
	if r.receiver != nil {
		r.receiver.Close()
		r.receiver = nil
	}
}
