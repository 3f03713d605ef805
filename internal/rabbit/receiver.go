package rabbit

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/ThreeDotsLabs/watermill"
	"github.com/cenkalti/backoff/v5"
	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/millpond-mq/millpond/internal/driver"
	"github.com/millpond-mq/millpond/internal/topology"
)

// inboxRefresh is how often a consumer declares all of its inbox again.
const inboxRefresh = 5 * time.Minute

// receiver keeps one consumer running, whatever happens to its channel or queue.
type receiver struct {
	driver *Driver
	inbox  topology.Inbox
	window driver.Window

	deliveries chan *driver.Delivery
	consuming  atomic.Bool
	isolated   chan struct{}
	errands    chan errand
	ctx        context.Context
	stop       context.CancelFunc
	stopped    chan struct{}
}

// Receive implements driver.Driver.
func (d *Driver) Receive(ctx context.Context, in topology.Inbox, w driver.Window) (driver.Receiver, error) {
	r := &receiver{
		driver: d, inbox: in, window: w,
		deliveries: make(chan *driver.Delivery, w.Prefetch),
		isolated:   make(chan struct{}, 1),
		errands:    make(chan errand),
		stopped:    make(chan struct{}),
	}
	r.ctx, r.stop = context.WithCancel(d.crew.ctx)
	starts := make(chan error, 1)
	err := d.crew.start(func() { r.run(starts) })
	if err == nil {
		var last error
		if end := d.persist(ctx, func(ctx context.Context) bool {
			outcome, end := await(ctx, d.crew, starts)
			if end == nil {
				last = outcome
			}
			return end == nil && (last == nil || isFinal(last))
		}); end != nil {
			last = explain(end, last, d.consuming)
		}
		err = last
	}
	if err != nil {
		r.stop()
		return nil, err
	}
	return r, nil
}

func (r *receiver) Deliveries() <-chan *driver.Delivery { return r.deliveries }

func (r *receiver) Close() {
	r.stop()
	select {
	case <-r.stopped:
	case <-time.After(closeTimeout):
	}
}

// run consumes again and again. Until the first success it reports each outcome
// to starts.
func (r *receiver) run(starts chan<- error) {
	defer close(r.stopped)
	defer close(r.deliveries)
	defer r.driver.dismiss(r)

	r.driver.report(r, errors.New("it is starting"))
	report := func(err error) {
		r.driver.report(r, err)
		if starts != nil {
			select {
			case starts <- err:
			case <-r.ctx.Done():
			}
		}
		if err == nil {
			starts = nil
		}
	}
	pause := r.driver.config.Reconnect
	for first := true; ; first = false {
		began := time.Now()
		err := r.consume(first, func() { report(nil) })
		if r.ctx.Err() != nil || r.inbox.Stream && starts == nil {
			return
		}
		if starts == nil {
			r.driver.config.Logger.Error("Consuming stopped, resuming", err, watermill.LogFields{"queue": r.inbox.Queue.Name})
		}
		report(err)
		if time.Since(began) > pause.MaxInterval {
			pause.Reset()
		}
		if _, err := await(r.ctx, r.driver.crew, time.After(pause.NextBackOff())); err != nil {
			return
		}
	}
}

// consume lasts for the life of one channel.
func (r *receiver) consume(first bool, started func()) error {
	d := r.driver
	if _, err := d.consuming.ready(r.ctx); err != nil {
		return err
	}
	// A router has just declared all of its inboxes side by side.
	if inbox := d.config.Prefix.Inbox(r.inbox); !first || !d.declarer.isFresh(inbox) {
		if err := d.declarer.wait(r.ctx, d.declarer.renew(inbox)); err != nil {
			return err
		}
	}
	channel, _, err := d.consuming.channel(r.ctx)
	if err != nil {
		return err
	}
	var forwarding sync.WaitGroup
	defer r.discard()
	defer forwarding.Wait()
	defer channel.Close()
	reasons := channel.NotifyClose(make(chan *amqp.Error, 1))

	if err := channel.Qos(r.window.Prefetch, 0, false); err != nil {
		return err
	}
	r.look(channel) // first, or its answer would wait behind all that is prefetched
	const tag = "millpond"
	incoming, err := channel.Consume(r.inbox.Queue.Name, tag, false, r.inbox.Exclusive, false, false, r.inbox.ConsumerArgs)
	if err != nil {
		return classify(fmt.Errorf("consume queue %q: %w", r.inbox.Queue.Name, err))
	}
	r.consuming.Store(true)
	defer r.consuming.Store(false)
	started()

	acks := newAcker(channel, r.window)
	ctx, ended := context.WithCancel(r.ctx)
	forwarding.Go(func() {
		defer ended()
		r.forward(ctx, incoming, acks)
	})
	r.tend(ctx, acks)
	acks.close()
	if channel.IsClosed() {
		return cmp.Or(<-reasons, amqp.ErrClosed)
	}
	// Cancelling makes a quorum queue apply the acks that the broker still buffers.
	_ = channel.Cancel(tag, false)
	return errors.New("the broker cancelled the consumer")
}

// forward passes deliveries on. It has a goroutine to itself, since waiting for all
// that tend waits for would be paid for each message.
func (r *receiver) forward(ctx context.Context, incoming <-chan amqp.Delivery, acks *acker) {
	looked := time.Now()
	for m := range incoming {
		if m.Redelivered && time.Since(looked) > time.Second { // another instance may have ended
			r.ask(ctx, func(acks *acker) *driver.Delivery {
				r.look(acks.channel)
				return nil
			})
			looked = time.Now()
		}
		r.deliver(acks.delivery(m))
	}
}

// tend makes all calls on the consumer's channel, acks above all, until the context ends.
func (r *receiver) tend(ctx context.Context, acks *acker) {
	d := r.driver
	refresh := time.NewTicker(refreshEvery / 4)
	defer refresh.Stop()
	// Often at first: the broker may not yet have noticed that the last channel is gone.
	pause := backoff.ExponentialBackOff{InitialInterval: 250 * time.Millisecond, Multiplier: 1.5, MaxInterval: isolationPoll}
	poll := time.NewTimer(pause.NextBackOff())
	defer poll.Stop()

	for {
		select {
		case <-ctx.Done():
			return
		case <-acks.full:
			acks.flush(false)
		case <-acks.linger.C:
			acks.flush(true)
		case e := <-r.errands:
			r.runErrand(e, acks)
		case <-poll.C:
			r.look(acks.channel)
			poll.Reset(pause.NextBackOff())
		case <-refresh.C:
			d.declarer.refresh(d.config.Prefix.Lifeline(r.inbox), refreshEvery)
			d.declarer.refresh(d.config.Prefix.Inbox(r.inbox), inboxRefresh)
		}
	}
}

func (r *receiver) deliver(d *driver.Delivery) {
	select {
	case r.deliveries <- d: // there is nearly always room, and one case is far cheaper than two
		return
	default:
	}
	select {
	case r.deliveries <- d:
	case <-r.ctx.Done():
	}
}

// discard drops the deliveries that nobody has taken. The broker has them back.
func (r *receiver) discard() {
	for {
		select {
		case <-r.deliveries:
		default:
			return
		}
	}
}
