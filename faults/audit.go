package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/millpond-mq/millpond/faults/ledger"
)

// The stored format is spelled out, so that the audit shares no code with millpond.
const (
	unroutedQueue     = "millpond.unrouted"
	destinationHeader = "_millpond_destination"
)

func (t *trial) queue(handler int) string       { return fmt.Sprintf("%s_h%d", t.topic, handler) }
func (t *trial) deadLetters(handler int) string { return t.queue(handler) + ".dlq" }

// audit ends the traffic, waits for what is on its way, and judges the books.
func (t *trial) audit() error {
	t.violation(t.publisher.stop())
	debts, err := t.settle(nil)
	if err != nil {
		return err
	}
	t.violation(t.consumer.stop())
	if err := errors.Join(t.readJournals(), t.collect()); err != nil {
		return err
	}
	totals := t.books.Totals()
	t.result.Totals = totals

	switch {
	case t.stock:
	case t.sabotage != nil:
		if totals.Lost == 0 {
			return errors.New("the ledger reported no loss")
		}
	case totals.Lost > 0 || totals.Early > 0 || totals.Revived > 0:
		for _, debt := range debts[:min(len(debts), 10)] {
			t.logf("never came: %s", debt)
		}
		return fmt.Errorf("%d lost, %d early, %d handled though cancelled or replaced", totals.Lost, totals.Early, totals.Revived)
	case totals.Misparked > 0:
		return fmt.Errorf("%d parked though no handler gave up on them", totals.Misparked)
	case totals.Cancelled == 0 || totals.Replaced == 0:
		return errors.New("no cancel or no replacement succeeded, so keys went untested")
	}
	return nil
}

// patience is how long the books may stand still before what is owed is lost.
func (t *trial) patience() time.Duration {
	switch {
	case t.untuned:
		return 200 * time.Second
	case t.stock || t.sabotage != nil:
		return 8 * time.Second
	}
	return time.Minute
}

// settle waits for the messages sent so far, and returns those that never came.
// It does not wait for those that are excusable, if that is given.
func (t *trial) settle(excusable func(ledger.Debt) bool) ([]ledger.Debt, error) {
	until := ledger.Now()
	var debts []ledger.Debt
	for {
		var failure error
		before := len(debts)
		err := t.await("progress", t.patience(), func() bool {
			failure = errors.Join(t.sleep(400*time.Millisecond), t.collect())
			debts = t.books.Debts(until)
			if excusable != nil {
				debts = slices.DeleteFunc(debts, excusable)
			}
			return failure != nil || len(debts) == 0 || len(debts) != before
		})
		if errors.Is(err, errTimeout) {
			return debts, nil
		}
		if err = errors.Join(err, failure); err != nil || len(debts) == 0 {
			return nil, err
		}
	}
}

// collect moves the dead letters and unrouted messages from the broker to the books.
func (t *trial) collect() error {
	conn, err := t.cluster.up().dial(time.Minute)
	if err != nil {
		return err
	}
	defer conn.Close()
	for handler := range t.handlers {
		if err := take(conn, t.deadLetters(handler), func(id ledger.ID, _ amqp.Table) { t.books.Park(id, handler) }); err != nil {
			return err
		}
	}
	return take(conn, unroutedQueue, t.keepUnrouted)
}

func (t *trial) keepUnrouted(id ledger.ID, headers amqp.Table) {
	if t.result.unrouted++; t.result.unrouted == 1 && !t.deletes {
		t.violation(fmt.Errorf("message %d is in %s, though nothing was deleted", id, unroutedQueue))
	}
	// A retry would be replayed to its own handler alone.
	destination, _ := headers[destinationHeader].(string)
	queue, retry := strings.CutPrefix(destination, "queue:")
	for handler := range t.handlers {
		if t.deletes && (!retry || queue == t.queue(handler)) {
			t.books.Keep(id, handler)
		}
	}
}

// take removes the messages that a queue holds now, if it exists.
func take(conn *amqp.Connection, queue string, found func(ledger.ID, amqp.Table)) error {
	ch, err := conn.Channel()
	if err != nil {
		return err
	}
	defer ch.Close()
	q, err := ch.QueueDeclarePassive(queue, true, false, false, false, nil)
	if refusal := new(amqp.Error); errors.As(err, &refusal) && refusal.Code == amqp.NotFound || err == nil && q.Messages == 0 {
		return nil
	}
	if err != nil {
		return err
	}
	deliveries, err := ch.Consume(queue, "audit", false, false, false, false, nil)
	if err != nil {
		return err
	}
	for range q.Messages {
		d, open := <-deliveries
		if !open {
			return fmt.Errorf("read %s: the channel closed", queue)
		}
		var order ledger.Order
		if err := errors.Join(json.Unmarshal(d.Body, &order), d.Ack(false)); err != nil {
			return fmt.Errorf("read %s: %w", queue, err)
		}
		found(order.ID, d.Headers)
	}
	return ch.Cancel("audit", false) // makes a quorum queue apply the acks
}
