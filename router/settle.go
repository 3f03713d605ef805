package router

import (
	"context"
	"errors"
	"fmt"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/millpond-mq/millpond/internal/attempt"
	"github.com/millpond-mq/millpond/internal/failure"
)

// settle waits for the handler's verdict and acts on it. Failures have a function
// of their own, so that a success fits a new goroutine's stack.
func (s *subscription) settle(ctx context.Context, cancel func(), j job, msg *message.Message) {
	acked := awaitVerdict(ctx, j.Attempt, msg)
	end := ctx.Err()
	cancel()
	if !acked || end != nil {
		s.settleFailure(j, msg, end)
		return
	}
	j.End(nil)
	j.delivery.Receipt.Ack()
	s.breaker.succeeded()
	s.free(j)
	s.finish(j)
}

// settleFailure is for a message that was nacked, or whose context came to this end.
func (s *subscription) settleFailure(j job, msg *message.Message, end error) {
	err := end
	if errors.Is(end, context.DeadlineExceeded) {
		err = fmt.Errorf("the handler ran past its Timeout of %s: %w", s.config.Timeout, end)
	} else if end == nil {
		err = j.Err()
	}
	j.End(err)

	switch {
	case errors.Is(end, context.DeadlineExceeded):
		// The retry need not wait for a handler that ignores its context. The
		// slot does, or stuck handlers would pile up.
		decision := s.decide(j, err)
		s.unsettled.Go(func() { s.carry(j, decision) })
		awaitVerdict(s.working, j.Attempt, msg)
		s.free(j)
	case end != nil, s.stopping.Err() != nil && errors.Is(err, context.Canceled):
		s.free(j) // cut short by the shutdown, which spends no attempt
		s.putBack(j)
	default:
		decision := s.decide(j, err)
		s.free(j) // first, so that a blocked publish stalls no healthy message
		s.carry(j, decision)
	}
}

// awaitVerdict reports whether the message was acked.
func awaitVerdict(ctx context.Context, a *attempt.Attempt, msg *message.Message) bool {
	select {
	case <-msg.Acked():
		return true
	case <-msg.Nacked():
		if returned := a.Returned(); returned != nil {
			select {
			case <-returned:
			case <-ctx.Done():
			}
		}
	case <-ctx.Done():
	}
	return false
}

func (s *subscription) decide(j job, err error) failure.Decision {
	decision := j.Decide(err)
	if decision.Transient && s.breaker.failed() {
		cause := decision.Error
		decision = j.Decide(failure.Snooze(s.config.Pause.Probe))
		decision.Error = cause
	}
	return decision
}

// carry acks a delivery once its retry or dead letter is confirmed.
func (s *subscription) carry(j job, decision failure.Decision) {
	if j.Carry(s.working, decision) {
		j.delivery.Receipt.Ack()
		s.finish(j)
	} else {
		s.putBack(j)
	}
}
