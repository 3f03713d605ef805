package wire

import (
	"fmt"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/millpond-mq/millpond/internal/driver"
)

const (
	maxShortString = 255

	// amqp091-go drops the connection when it reads more than 8,192 entries or 32
	// levels, so one such message would stop its queue for good.
	maxEntries = 8000
	maxDepth   = 30

	// Properties and headers must fit one frame at every delivery. These leave
	// room for what is added on the way.
	deliveryReserve = 128  // the broker's delivery counts
	waitReserve     = 3072 // x-death for the longest route
	failureReserve  = 2048 // a retry's history, and a dead letter's failure
	entryReserve    = 100  // the number of all those headers
)

// CheckNew refuses a new message that the broker would refuse, now or later in
// its life. The broker's own answer is to close the channel or the connection.
func CheckNew(p *amqp.Publishing, maxBody, frameSize int) error {
	return check(p, maxBody, frameSize-waitReserve-failureReserve, maxEntries)
}

// CheckStored is CheckNew for a dead letter that comes from a file.
func CheckStored(p *amqp.Publishing, maxBody, frameSize int) error {
	for name := range p.Headers {
		if isBrokers(name) {
			return fmt.Errorf("header %q would steer the broker: name it %q to carry it as text", name, textPrefix+name)
		}
	}
	return check(p, maxBody, frameSize-deliveryReserve, maxEntries+entryReserve)
}

func check(p *amqp.Publishing, maxBody, maxHeaders, maxEntries int) error {
	if len(p.Body) > maxBody {
		return fmt.Errorf("%w: its body has %d bytes, and the limit (MaxBodySize) is %d",
			driver.ErrTooLarge, len(p.Body), maxBody)
	}
	for _, property := range []struct{ name, value string }{
		{"content type", p.ContentType},
		{"content encoding", p.ContentEncoding},
		{"correlation id", p.CorrelationId},
		{"reply-to", p.ReplyTo},
		{"message id", p.MessageId},
		{"type", p.Type},
		{"user id", p.UserId},
		{"app id", p.AppId},
	} {
		if size := len(property.value); size > maxShortString {
			return fmt.Errorf("%w: its %s has %d bytes, and the limit is %d", driver.ErrTooLarge, property.name, size, maxShortString)
		}
	}
	if err := p.Headers.Validate(); err != nil {
		return fmt.Errorf("headers: %w", err)
	}
	if err := checkShape(p.Headers, 0, maxEntries); err != nil {
		return fmt.Errorf("%w: %w", driver.ErrTooLarge, err)
	}
	return checkHeaderSize(p, maxHeaders)
}

// CheckRepublished refuses a retry or dead letter whose headers have outgrown the
// frame. Only other clients send messages that come so close.
func CheckRepublished(out *driver.Outgoing, frameSize int) error {
	if n := len(out.Message.Headers); n > maxEntries+entryReserve {
		return fmt.Errorf("%w: it has %d headers", driver.ErrTooLarge, n)
	}
	if out.Due.IsZero() {
		return checkHeaderSize(&out.Message, frameSize-deliveryReserve)
	}
	return checkHeaderSize(&out.Message, frameSize-waitReserve)
}

func checkHeaderSize(p *amqp.Publishing, limit int) error {
	if size := headerSize(p); size > limit {
		return fmt.Errorf("%w: its metadata and other headers have %d bytes, and the limit is %d",
			driver.ErrTooLarge, size, limit)
	}
	return nil
}

// checkShape and fieldSize take any because amqp091-go holds fields as that.
func checkShape(field any, depth, maxEntries int) error {
	if depth > maxDepth {
		return fmt.Errorf("its headers are nested over %d deep", maxDepth)
	}
	entries := 0
	switch v := field.(type) {
	case amqp.Table:
		entries = len(v)
		for name, value := range v {
			if len(name) > maxShortString {
				return fmt.Errorf("metadata key %.40q… has %d bytes, and the limit on a header's name is %d",
					name, len(name), maxShortString)
			}
			if err := checkShape(value, depth+1, maxEntries); err != nil {
				return err
			}
		}
	case []any:
		entries = len(v)
		for _, value := range v {
			if err := checkShape(value, depth+1, maxEntries); err != nil {
				return err
			}
		}
	}
	if entries > maxEntries {
		return fmt.Errorf("its metadata and other headers have %d entries, and the limit is %d", entries, maxEntries)
	}
	return nil
}

// headerSize is an upper bound on the size of the content header frame.
func headerSize(p *amqp.Publishing) int {
	const fixed = 64 // framing, flags, lengths, and the properties that are not strings
	return fixed + fieldSize(p.Headers) + len(p.ContentType) + len(p.ContentEncoding) + len(p.CorrelationId) +
		len(p.ReplyTo) + len(p.Expiration) + len(p.MessageId) + len(p.Type) + len(p.UserId) + len(p.AppId)
}

func fieldSize(field any) int {
	size := 5 // type and length
	switch v := field.(type) {
	case string:
		size += len(v)
	case []byte:
		size += len(v)
	case amqp.Table:
		for name, value := range v {
			size += 1 + len(name) + fieldSize(value)
		}
	case []any:
		for _, value := range v {
			size += fieldSize(value)
		}
	default:
		size = 9
	}
	return size
}
