// Package archive is the file format of exported letters: one JSON object for
// each message, which keeps every byte and every header's type.
package archive

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"
	"unicode/utf8"

	amqp "github.com/rabbitmq/amqp091-go"
)

const format = 1

type record struct {
	Format          int        `json:"format"`
	MessageID       text       `json:"message_id,omitempty"`
	CorrelationID   text       `json:"correlation_id,omitempty"`
	ContentType     text       `json:"content_type,omitempty"`
	ContentEncoding text       `json:"content_encoding,omitempty"`
	ReplyTo         text       `json:"reply_to,omitempty"`
	Type            text       `json:"type,omitempty"`
	AppID           text       `json:"app_id,omitempty"`
	Priority        uint8      `json:"priority,omitempty"`
	Timestamp       *timestamp `json:"timestamp,omitempty"`
	Headers         table      `json:"headers"`
	Body            *text      `json:"body"`
}

// Writer writes records, one on each line.
type Writer struct{ encoder *json.Encoder }

// NewWriter does not buffer.
func NewWriter(w io.Writer) Writer {
	encoder := json.NewEncoder(w)
	encoder.SetEscapeHTML(false)
	return Writer{encoder}
}

// Write adds a message.
func (w Writer) Write(p amqp.Publishing) error {
	body := text(p.Body)
	r := record{
		Format: format, MessageID: text(p.MessageId), CorrelationID: text(p.CorrelationId),
		ContentType: text(p.ContentType), ContentEncoding: text(p.ContentEncoding), ReplyTo: text(p.ReplyTo),
		Type: text(p.Type), AppID: text(p.AppId), Priority: p.Priority, Headers: table(p.Headers), Body: &body,
	}
	if !p.Timestamp.IsZero() {
		r.Timestamp = (*timestamp)(&p.Timestamp)
	}
	return w.encoder.Encode(r)
}

func parse(raw json.RawMessage) (amqp.Publishing, error) {
	if !utf8.Valid(raw) {
		return amqp.Publishing{}, errors.New("it is not UTF-8: save the file as that")
	}
	if raw[0] != '{' {
		return amqp.Publishing{}, errors.New("it is not a JSON object")
	}
	var r record
	decoder := json.NewDecoder(bytes.NewReader(raw))
	decoder.DisallowUnknownFields()
	err := decoder.Decode(&r)
	switch {
	case r.Format > format:
		err = fmt.Errorf("it has format %d, which needs a newer millpond", r.Format)
	case err != nil && (r.Format == format || !strings.Contains(err.Error(), "unknown field")):
	case r.Format != format:
		err = errors.New(`it lacks "format": 1, so it is not from an export`)
	case r.Body == nil:
		err = errors.New(`it has no "body"`)
	}
	if err != nil {
		return amqp.Publishing{}, err
	}

	p := amqp.Publishing{
		MessageId: string(r.MessageID), CorrelationId: string(r.CorrelationID), ContentType: string(r.ContentType),
		ContentEncoding: string(r.ContentEncoding), ReplyTo: string(r.ReplyTo), Type: string(r.Type), AppId: string(r.AppID),
		Priority: r.Priority, DeliveryMode: amqp.Persistent, Headers: amqp.Table(r.Headers), Body: []byte(*r.Body),
	}
	if r.Timestamp != nil {
		p.Timestamp = time.Time(*r.Timestamp)
	}
	if p.Headers == nil {
		p.Headers = amqp.Table{}
	}
	return p, nil
}
