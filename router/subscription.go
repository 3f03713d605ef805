package router

import (
	"context"
	"sync"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"
	"golang.org/x/time/rate"

	"github.com/millpond-mq/millpond/internal/attempt"
	"github.com/millpond-mq/millpond/internal/driver"
	"github.com/millpond-mq/millpond/internal/failure"
	"github.com/millpond-mq/millpond/internal/wire"
)

// subscription hands one queue's deliveries to a handler, in order.
type subscription struct {
	source   *attempt.Source
	receiver driver.Receiver
	config   Config

	backlog  backlog
	isolated bool            // the isolation queue may hold more
	fetched  map[fetchID]int // how often, from that queue
	moving   sync.Mutex      // held while a message is put in that queue, or taken out
	out      chan *message.Message

	slots   chan struct{} // one for each running handler
	limiter *rate.Limiter // nil without a limit
	breaker *breaker

	// stopping ends when no more messages are to start; working, a grace later,
	// when the running ones are to be given up.
	stopping, working context.Context
	unsettled         sync.WaitGroup
}

// job is a delivery that holds one of the handler's slots.
type job struct {
	*attempt.Attempt
	delivery *driver.Delivery
	leave    func() // gives up its place on the floor
	alone    bool   // that place is the whole floor
}

func newSubscription(source *attempt.Source, receiver driver.Receiver, cfg Config) *subscription {
	s := &subscription{
		source: source, receiver: receiver, config: cfg,
		backlog: backlog{changed: make(chan struct{}, 1)},
		fetched: map[fetchID]int{},
		out:     make(chan *message.Message),
		slots:   make(chan struct{}, cfg.Concurrency),
		breaker: newBreaker(cfg.Pause, source),
	}
	if cfg.RateLimit > 0 && cfg.RateLimit < 1e9 {
		// A burst of 20 ms makes up for timers that fire late.
		s.limiter = rate.NewLimiter(rate.Limit(cfg.RateLimit), max(1, int(cfg.RateLimit/50)))
	}
	return s
}

func (s *subscription) run(ctx context.Context) {
	defer s.receiver.Close()

	stopping, stop := context.WithCancel(ctx)
	working, giveUp := context.WithCancel(context.WithoutCancel(ctx))
	defer giveUp()
	s.stopping, s.working = stopping, working

	s.unsettled.Go(func() {
		defer stop() // the broker may have been closed
		s.intake()
	})
	for s.admit() {
		switch j, ok := s.take(); {
		case !ok:
			<-s.slots
		case j.IsKeyed(): // aside, so that all free slots share one look at the stream
			s.unsettled.Go(func() { s.startKeyed(j) })
		case !s.start(j):
			s.free(j)
		}
	}

	defer time.AfterFunc(s.config.Grace, giveUp).Stop()
	s.unsettled.Wait()
}

// admit takes a slot once a message may start, or reports that none will.
func (s *subscription) admit() bool {
	select {
	case s.slots <- struct{}{}:
	case <-s.stopping.Done():
		return false
	}
	s.breaker.wait(s.stopping)
	return s.stopping.Err() == nil
}

func (s *subscription) free(j job) {
	if !j.alone {
		j.leave()
	}
	<-s.slots
}

// take waits for the next delivery. Those in the isolation queue are older, so
// they come first.
func (s *subscription) take() (job, bool) {
	for s.stopping.Err() == nil {
		if s.isolated {
			if j, ok := s.takeIsolated(); ok {
				return j, true
			}
		}
		d := s.backlog.next(s.stopping.Done())
		if s.isolated = d == nil; s.isolated {
			continue
		}
		j, _ := s.newJob(d, nil)
		if j.IsKnownCancelled() && s.dropIfCancelled(j) { // before it costs a probe or a token
			continue
		}
		s.pace()
		j.leave = s.source.Broker.Floor.Share(s.stopping)
		return j, j.leave != nil
	}
	return job{}, false
}

func (s *subscription) newJob(d *driver.Delivery, leave func()) (job, bool) {
	return job{Attempt: attempt.New(s.source, d, s.config.Retry), delivery: d, leave: leave}, leave != nil
}

// pace holds the handler to its rate limit.
func (s *subscription) pace() {
	if s.limiter == nil {
		return
	}
	if delay := s.limiter.Reserve().Delay(); delay > 0 {
		select {
		case <-time.After(delay):
		case <-s.stopping.Done():
		}
	}
}

func (s *subscription) dropIfCancelled(j job) bool {
	drop, _ := j.CheckKey(s.stopping)
	if drop {
		j.delivery.Receipt.Ack()
	}
	return drop
}

// startKeyed hands a message over unless it was cancelled.
func (s *subscription) startKeyed(j job) {
	drop, wait := j.CheckKey(s.stopping)
	switch {
	case drop:
		j.delivery.Receipt.Ack()
		s.free(j)
		s.finish(j)
	case wait != nil && s.stopping.Err() == nil:
		s.free(j)
		s.carry(j, *wait)
	case !s.start(j):
		s.free(j)
	}
}

// start hands the message over, and reports whether the handler has it.
func (s *subscription) start(j job) bool {
	msg, err := j.Decode()
	for !j.delivery.Receipt.Lost() {
		if j.IsKnownCancelled() && s.dropIfCancelled(j) {
			break
		}
		if decision, refused := s.refusal(j, err); refused {
			s.unsettled.Go(func() { s.carry(j, decision) })
			return false
		}
		if s.stopping.Err() != nil {
			s.putBack(j)
			return false
		}

		ctx, cancel := context.WithTimeout(s.working, s.config.Timeout)
		j.Attach(ctx, msg)
		if s.offer(ctx, j, msg) {
			s.unsettled.Go(func() { s.settle(ctx, cancel, j, msg) })
			return true
		}
		cancel()
		j.End(context.Canceled)
	}
	s.finish(j)
	return false
}

// offer gives up if nobody reads until the deadline, which is no handler's
// failure, or if the message is cancelled meanwhile, or could be unseen for want
// of a connection.
func (s *subscription) offer(ctx context.Context, j job, msg *message.Message) bool {
	for {
		var recheck <-chan time.Time
		if j.IsKeyed() {
			recheck = time.After(10 * time.Millisecond)
		}
		select {
		case s.out <- msg:
			return true
		case <-recheck:
			if !j.IsKnownCancelled() && !j.delivery.Receipt.Lost() {
				continue
			}
		case <-ctx.Done():
		case <-s.stopping.Done():
		}
		return false
	}
}

// refusal parks a message that the handler is not to see.
func (s *subscription) refusal(j job, undecodable error) (failure.Decision, bool) {
	switch {
	case undecodable != nil:
		return j.Refuse(failure.Rejected, undecodable.Error()), true
	case j.Expired(), s.config.TTL > 0 && time.Since(j.delivery.Arrived) > s.config.TTL:
		return j.Refuse(failure.Expired, wire.ExpiredText), true
	}
	return failure.Decision{}, false
}
