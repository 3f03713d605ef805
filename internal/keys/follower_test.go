package keys

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/millpond-mq/millpond/internal/driver"
	"github.com/millpond-mq/millpond/internal/topology"
)

type noReceipt struct{}

func (noReceipt) Ack()       {}
func (noReceipt) Lost() bool { return false }

type lostReceipt struct{ noReceipt }

func (lostReceipt) Lost() bool { return true }

func TestReadingAStreamAgainDoesNotLetAForgottenCancelEndALaterPublish(t *testing.T) {
	key, lastWeek := []byte("key"), time.Now().AddDate(0, 0, -7).UnixMilli()
	f := &follower{}

	for range 2 {
		f.opening(true)
		for _, rec := range []record{
			{announce, 1, lastWeek, lastWeek, key},
			{announce, 2, lastWeek, 0, key},
			{commit, 2, lastWeek, 0, key},
			{announce, 3, now(), now(), key},
			{commit, 3, now(), now(), key},
		} {
			f.apply(rec)
		}

		assert.True(t, f.state.hasEnded(key, 1))
		assert.False(t, f.state.hasEnded(key, 3))
	}
}

func TestALostDeliveryDoesNotMoveTheBookmarkPastThoseDroppedBeforeIt(t *testing.T) {
	var r reader
	at := func(offset int64) amqp.Delivery { return amqp.Delivery{Headers: amqp.Table{"x-stream-offset": offset}} }

	r.read(&driver.Delivery{Message: at(1), Receipt: noReceipt{}})
	r.read(&driver.Delivery{Message: at(9), Receipt: lostReceipt{}})

	assert.EqualValues(t, 1, r.last.offset)
}

// slowStream is a driver with one stream, whose records the test hands over.
type slowStream struct {
	driver.Driver
	written chan []byte
	reader  slowReader
	opening time.Duration
}

type slowReader struct {
	driver.Receiver
	deliveries chan *driver.Delivery
}

func (slowStream) Inspect(context.Context, string) (driver.QueueState, error) {
	return driver.QueueState{}, nil
}

func (s slowStream) Send(_ context.Context, batch []driver.Outgoing) []error {
	s.written <- batch[0].Message.Body
	return []error{nil}
}

func (s slowStream) Receive(ctx context.Context, _ topology.Inbox, _ driver.Window) (driver.Receiver, error) {
	select {
	case <-time.After(s.opening):
		return s.reader, nil
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

func (r slowReader) Deliveries() <-chan *driver.Delivery { return r.deliveries }
func (slowReader) Close()                                {}

func (r slowReader) hand(body []byte) {
	r.deliveries <- &driver.Delivery{Message: amqp.Delivery{Body: body}, Receipt: noReceipt{}}
}

func followSlowStream(t *testing.T, opening time.Duration) (slowStream, *Keys, Claim) {
	t.Helper()
	stream := slowStream{written: make(chan []byte, 8), reader: slowReader{deliveries: make(chan *driver.Delivery)}, opening: opening}
	k := New(stream, "millpond", time.Hour)
	t.Cleanup(k.Close)
	claim, err := k.Claim("orders", "key", time.Now())
	require.NoError(t, err)
	return stream, k, claim
}

func TestNobodyWaitsForAllOfALongStreamButASlowOneStarvesNobody(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		stream, k, claim := followSlowStream(t, 0)

		go func() {
			for records := 60; ; records = 5 { // each later catch-up is slow too
				select {
				case marker := <-stream.written:
					for range records {
						time.Sleep(time.Second)
						stream.reader.hand(nil)
					}
					stream.reader.hand(marker)
				case <-t.Context().Done():
					return
				}
			}
		}()

		start := time.Now()
		for range 3 {
			_, err := k.HasEnded(t.Context(), claim)
			require.ErrorIs(t, err, errBehind)
		}
		assert.Equal(t, followerPatience, time.Since(start), "only the first caller waits")

		time.Sleep(time.Minute)
		ended, err := k.HasEnded(t.Context(), claim)
		require.NoError(t, err)
		assert.False(t, ended)
	})
}

func TestACancelJustBehindTheMarkerOfASlowCatchUpIsSeen(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		stream, k, claim := followSlowStream(t, 0)
		encode := func(kind kind, token uint64) []byte {
			return record{kind, token, now(), 0, []byte("key")}.appendTo(nil)
		}

		go func() {
			stream.reader.hand(encode(announce, claim.Token))
			time.Sleep(time.Second)
			stream.reader.hand(<-stream.written)
			time.Sleep(time.Millisecond)
			stream.reader.hand(append(encode(announce, 1), encode(commit, 1)...))
			stream.reader.hand(<-stream.written)
		}()

		ended, err := k.HasEnded(t.Context(), claim)
		require.NoError(t, err)
		assert.True(t, ended)
	})
}

func TestAStreamThatIsSlowToOpenHoldsNobodyUpAndIsReadInTheEnd(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		stream, k, claim := followSlowStream(t, 5*time.Second)
		go func() {
			for {
				select {
				case marker := <-stream.written:
					stream.reader.hand(marker)
				case <-t.Context().Done():
					return
				}
			}
		}()

		_, err := k.HasEnded(t.Context(), claim)
		require.ErrorIs(t, err, errBehind)
		time.Sleep(stream.opening)
		_, err = k.HasEnded(t.Context(), claim)
		assert.NoError(t, err)
	})
}
