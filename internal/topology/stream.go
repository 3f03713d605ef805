package topology

import (
	"regexp"
	"strconv"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
)

// KeyStream records what becomes of a topic's keys.
func (p Prefix) KeyStream(topic string) string { return string(p) + ".keys." + digest("topic", topic) }

var keyStreamName = regexp.MustCompile(`^.{1,200}\.keys\.[0-9a-f]{24}$`)

// IsKeyStream reports whether the name is that of a stream of keys, of any prefix.
func IsKeyStream(name string) bool { return len(name) <= MaxName && keyStreamName.MatchString(name) }

// Stream is a stream that keeps its records for so long.
func Stream(name string, retention time.Duration) Part {
	return Part{"stream " + name, func() Plan {
		return Plan{Queues: []Queue{{Name: name, Exact: true, Args: amqp.Table{
			"x-queue-type":           "stream",
			"x-queue-leader-locator": "balanced",
			"x-max-age":              strconv.FormatInt(int64(retention/time.Second), 10) + "s",
			// Only whole segments expire, and the default size takes years to fill.
			"x-stream-max-segment-size-bytes": int64(16 << 20),
		}}}}
	}}
}

// StreamInbox reads what a stream retains from this offset on, and declares nothing.
func StreamInbox(name string, offset int64) Inbox {
	return Inbox{Queue: Queue{Name: name}, Stream: true, ConsumerArgs: amqp.Table{"x-stream-offset": offset}}
}
