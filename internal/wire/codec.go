package wire

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"maps"
	"strings"
	"time"

	wamqp "github.com/ThreeDotsLabs/watermill-amqp/v2/pkg/amqp"
	"github.com/ThreeDotsLabs/watermill/components/delay"
	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/ThreeDotsLabs/watermill/message/router/middleware"
	"github.com/google/uuid"
	amqp "github.com/rabbitmq/amqp091-go"
)

// ContentTypeKey is the metadata key that stands for the content-type property.
const ContentTypeKey = "content_type"

// Codec wraps a user's marshaler, and keeps users' headers and millpond's apart.
type Codec struct {
	Marshaler wamqp.Marshaler
}

// Complete gives a message a UUID and a map for metadata, if it has none.
func Complete(msg *message.Message) {
	if msg.UUID == "" {
		msg.UUID = uuid.NewString()
	}
	if msg.Metadata == nil {
		msg.Metadata = message.Metadata{}
	}
}

// Encode marshals a message as persistent, with its properties filled in.
func (c Codec) Encode(msg *message.Message, now time.Time) (amqp.Publishing, error) {
	Complete(msg)
	p, err := c.Marshaler.Marshal(msg)
	if err != nil {
		return p, fmt.Errorf("marshal: %w", err)
	}

	headers := make(amqp.Table, len(p.Headers)+3)
	for name, value := range p.Headers {
		switch {
		case isInstruction(name):
		case isReserved(name):
			headers[textPrefix+name] = value
		default:
			headers[name] = value
		}
	}
	p.Headers = headers

	p.DeliveryMode = amqp.Persistent
	fill(&p.MessageId, msg.UUID)
	fill(&p.CorrelationId, middleware.MessageCorrelationID(msg))
	fill(&p.ContentType, msg.Metadata[ContentTypeKey])
	if p.Timestamp.IsZero() {
		p.Timestamp = now
	}
	return p, encodeExpiry(&p, msg, now)
}

// isInstruction reports whether a metadata key speaks to the publisher. Left on
// a delivered message, it would act again when that is forwarded.
func isInstruction(key string) bool {
	return key == delay.DelayedForKey || key == delay.DelayedUntilKey || key == expiresHeader ||
		key == keyHeader || key == cancelKey
}

// fill sets an empty property. A value too long for one still travels as a header.
func fill(property *string, value string) {
	if *property == "" && len(value) <= maxShortString {
		*property = value
	}
}

// Decode unmarshals a copy of a delivery, so that the original is fit for a
// retry whatever the handler does.
func (c Codec) Decode(d amqp.Delivery) (*message.Message, error) {
	d.Body = bytes.Clone(d.Body)
	d.Priority = Priority(&d)
	if _, onlyReads := c.Marshaler.(wamqp.DefaultMarshaler); !onlyReads || !isPlain(d.Headers) {
		d.Headers = usersHeaders(d.Headers)
	}

	msg, err := c.unmarshal(d)
	if err != nil && flatten(d.Headers) {
		// watermill-amqp's marshaler, and any built on it, takes only strings.
		msg, err = c.unmarshal(d)
	}
	if err != nil {
		return nil, fmt.Errorf("cannot decode the message: %w", err)
	}

	if msg.Acked() == nil || msg.Metadata == nil {
		msg = msg.Copy() // completes a message that was not made by NewMessage
	}
	if msg.UUID == "" {
		msg.UUID = d.MessageId
	}
	maps.DeleteFunc(msg.Metadata, func(key, _ string) bool { return isInstruction(key) })
	offer(msg.Metadata, middleware.CorrelationIDMetadataKey, d.CorrelationId)
	offer(msg.Metadata, ContentTypeKey, d.ContentType)
	return msg, nil
}

func (c Codec) unmarshal(d amqp.Delivery) (msg *message.Message, err error) {
	defer func() {
		if r := recover(); r != nil {
			err = fmt.Errorf("the marshaler panicked: %v", r)
		}
	}()
	if msg, err = c.Marshaler.Unmarshal(d); msg == nil && err == nil {
		err = errors.New("the marshaler returned no message")
	}
	return msg, err
}

// isPlain reports whether all headers are the user's, and text.
func isPlain(headers amqp.Table) bool {
	for name, value := range headers {
		if _, text := value.(string); !text || isReserved(name) {
			return false
		}
	}
	return true
}

func usersHeaders(all amqp.Table) amqp.Table {
	headers := make(amqp.Table, len(all))
	for name, value := range all {
		if text, ok := strings.CutPrefix(name, textPrefix); ok {
			headers[text] = value
		} else if !isReserved(name) {
			headers[name] = value
		}
	}
	return headers
}

func offer(metadata message.Metadata, key, value string) {
	if value != "" && metadata[key] == "" {
		metadata[key] = value
	}
}

// UUID is a delivery's UUID, for a log line. It needs no marshaler.
func UUID(d *amqp.Delivery) string {
	return cmp.Or(readString(d.Headers, wamqp.DefaultMessageUUIDHeaderKey), d.MessageId)
}

// DecodeLetter cannot fail. A dead letter may have been parked because its
// marshaler cannot read it, and must be seen all the same.
func (c Codec) DecodeLetter(d amqp.Delivery) *message.Message {
	msg, err := c.Decode(d)
	if err != nil { // the default marshaler reads anything, once its headers are text
		msg, _ = Codec{Marshaler: wamqp.DefaultMarshaler{}}.Decode(d)
	}
	return msg
}
