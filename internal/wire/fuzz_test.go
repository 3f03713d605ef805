package wire_test

import (
	"testing"
	"time"

	wamqp "github.com/ThreeDotsLabs/watermill-amqp/v2/pkg/amqp"
	"github.com/ThreeDotsLabs/watermill/components/delay"
	"github.com/ThreeDotsLabs/watermill/message"
	amqp "github.com/rabbitmq/amqp091-go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/millpond-mq/millpond/internal/failure"
	"github.com/millpond-mq/millpond/internal/wheel"
	"github.com/millpond-mq/millpond/internal/wire"
)

var now = time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)

// forged sets the chosen ones of all headers that millpond reads, to one value in
// one of several types.
func forged(chosen uint32, shape uint8, text string, number int64) amqp.Table {
	values := []any{
		text, number, []byte(text), nil, time.Unix(number, 0),
		[]any{text},
		amqp.Decimal{Scale: shape, Value: int32(number)},
		[]any{amqp.Table{"queue": text, "reason": text, "time": number}},
	}
	headers := amqp.Table{}
	for i, name := range []string{
		"_millpond_due", "_millpond_destination", "_millpond_priority", "_millpond_expires", "_millpond_failures",
		"_millpond_snoozes", "_millpond_failing_since", "_millpond_reason", "_millpond_queue", "_millpond_attempts",
		"_millpond_first_failure", "_millpond_last_failure", "_millpond_routing_key", "_millpond_text.CC",
		"_watermill_message_uuid", "x-death", "x-delivery-count", "CC", "BCC", "x-acquired-count",
		"_millpond_key", "_millpond_token", "_millpond_key_stream", "_millpond_replayed", "_millpond_diverted",
	} {
		if chosen&(1<<i) != 0 {
			headers[name] = values[int(shape)%len(values)]
		}
	}
	return headers
}

func FuzzForgedHeadersNeitherPanicNorLoopNorSteer(f *testing.F) {
	for shape := range uint8(8) {
		for _, text := range []string{"", "-1", "1073741823", "99999999999999999999", "9999-12-31T23:59:59Z", "\xff"} {
			f.Add(^uint32(0), shape, text, int64(-1))
		}
	}
	f.Fuzz(func(t *testing.T, chosen uint32, shape uint8, text string, number int64) {
		d := amqp.Delivery{Headers: forged(chosen, shape, text, number), Expiration: text}
		msg, err := wire.Codec{Marshaler: wamqp.DefaultMarshaler{}}.Decode(d)
		require.NoError(t, err)
		assert.NotContains(t, msg.Metadata, "_millpond_failures")
		wire.FailureOf(&d)
		wire.BrokersFailureOf(&d)
		wire.Redeliveries(&d)
		wire.JourneyOf(&d)
		wire.ClaimOf(&d)
		wire.Round(&d)
		wire.RestoreKey(&d)
		assert.LessOrEqual(t, len(d.RoutingKey), 255)

		policy := failure.Schedule(time.Second, time.Second)
		for attempts := 1; ; attempts++ {
			require.LessOrEqual(t, attempts, 3, "it must be parked when its retries are spent")
			expires := wire.Expiry(&d, now)
			decision := failure.Decide(policy, failure.Case{Err: assert.AnError, History: wire.HistoryOf(&d), Expires: expires, Now: now})
			p := wire.Retry(&d, decision.History, expires)
			if decision.Reason != "" {
				p = wire.Letter(&d, wire.Failure{Reason: decision.Reason, Error: text}, "", 131072)
			}
			for _, steering := range []string{"CC", "BCC", "x-death"} {
				require.NotContains(t, p.Headers, steering)
			}
			if decision.Reason != "" {
				return
			}
			d = amqp.Delivery{Headers: p.Headers}
		}
	})
}

func FuzzDelayMetadataGivesAnErrorOrADelayWithinTheLimit(f *testing.F) {
	f.Add("30m0s", "2030-01-01T00:30:00Z")
	f.Add("1s", "2030-01-01T1:00:00Z")
	f.Add("2562047h", "")
	f.Add("", "9999-01-01T00:00:00.5+23:00")
	f.Fuzz(func(t *testing.T, delayedFor, delayedUntil string) {
		msg := message.NewMessage("m", nil)
		msg.Metadata = message.Metadata{delay.DelayedForKey: delayedFor, delay.DelayedUntilKey: delayedUntil}

		if wait, err := wire.WaitOf(msg, now); err == nil && wait != (wire.Wait{}) {
			assert.Positive(t, wait.Delay)
			assert.LessOrEqual(t, wait.Due.Sub(now), wheel.MaxDelay)
		}
	})
}

func TestWatermillsWholeSecondsAreReadAsNeverEarly(t *testing.T) {
	for name, c := range map[string]struct {
		delayedFor, until string
		due               time.Duration
	}{
		"just set":                {"10.7s", "2030-01-01T00:00:10Z", 10700 * time.Millisecond},
		"long in an outbox":       {"1h0m0s", "2030-01-01T00:00:10Z", 11 * time.Second},
		"set by a faster clock":   {"5s", "2030-01-01T00:00:10Z", 10 * time.Second},
		"exact":                   {"1h0m0s", "2030-01-01T00:00:10.000000000Z", 10 * time.Second},
		"in another zone":         {"", "2030-01-01T01:00:10+01:00", 10 * time.Second},
		"with the duration alone": {"90m", "", 90 * time.Minute},
	} {
		msg := message.NewMessage("m", nil)
		msg.Metadata = message.Metadata{delay.DelayedForKey: c.delayedFor, delay.DelayedUntilKey: c.until}

		wait, err := wire.WaitOf(msg, now)

		require.NoError(t, err, name)
		assert.Equal(t, c.due, wait.Due.Sub(now), name)
	}
}
