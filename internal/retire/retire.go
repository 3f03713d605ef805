// Package retire takes the queue of a renamed or removed handler out of service.
//
// Every step can be repeated, and a message leaves only when its copy is
// confirmed. So a retirement that was cut short is finished by another.
package retire

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/millpond-mq/millpond/internal/driver"
	"github.com/millpond-mq/millpond/internal/handle"
	"github.com/millpond-mq/millpond/internal/survey"
	"github.com/millpond-mq/millpond/internal/topology"
)

const (
	// quiet is how long a queue must stay empty before it is deleted: a quorum
	// queue cannot be deleted on the condition that it is empty.
	quiet = time.Second

	maxRounds = 4
)

// Request names a handler's queue, and its successor if it has one.
type Request struct {
	Queue, Into string

	// DryRun only counts.
	DryRun bool

	// Progress hears how many messages of one queue have been gone through.
	Progress func(done, total int)
}

// Result is what was done, or would be.
type Result struct {
	// Backlog went to Heir, where retries still to come arrive too. Letters went
	// to DeadLetterQueue.
	Backlog, Letters      int
	Heir, DeadLetterQueue string

	// Topics are the exchanges that no longer feed the queue.
	Topics []string

	Deleted []string

	// Blind is why the management API was of no help, if so. The queue was then
	// unbound by its name alone, and kept in case something else still feeds it.
	Blind error
}

type retirement struct {
	Request
	Result
	broker *handle.Handle
	survey *survey.Survey

	dead       string // the queue's own dead-letter queue
	deadIsOurs bool   // no other handler parks there
}

// Run moves a queue's backlog, dead letters and coming retries to its successor.
// Without one, all of them end up in its dead-letter queue.
func Run(ctx context.Context, h *handle.Handle, s *survey.Survey, req Request) (Result, error) {
	r := retirement{Request: req, broker: h, survey: s}
	if err := r.run(ctx); err != nil {
		return r.Result, fmt.Errorf("retire queue %.255q: %w", r.Queue, err)
	}
	return r.Result, nil
}

func (r *retirement) run(ctx context.Context) error {
	if err := r.checkNames(); err != nil {
		return err
	}
	r.findDeadLetters(ctx)
	waiting, err := r.inspect(ctx)
	if err != nil {
		return err
	}
	feeds, err := r.feeds(ctx, r.Queue)
	if err != nil {
		return err
	}
	r.Topics = r.topicsOf(feeds)
	if r.DryRun {
		r.Backlog = waiting[r.Queue] + waiting[r.isolation()]
		if r.Into == "" {
			return nil
		}
		return r.move(ctx, r.dead, r.DeadLetterQueue, &r.Letters, r.reassign)
	}

	if err := r.broker.Driver.Declare(ctx, topology.DeadLetters{Queue: r.DeadLetterQueue}.Part()); err != nil {
		return err
	}
	if err := r.divert(ctx, r.Heir, feeds, r.broker.Prefix.RetryBinding(r.Queue)); err != nil {
		return err
	}
	if err := r.drain(ctx); err != nil {
		return err
	}

	// Deleting comes last, since only the queue tells a second run where it parks.
	spent := []string{r.isolation(), r.Queue}
	if r.Into != "" {
		if err := r.handOverLetters(ctx); err != nil {
			return err
		}
		if r.deadIsOurs {
			spent = append(spent, r.dead)
		}
	}
	for _, queue := range spent {
		if err := r.deleteIfIdle(ctx, queue); err != nil {
			return err
		}
	}
	return nil
}

func (r *retirement) isolation() string { return r.Queue + topology.IsolationSuffix }

func (r *retirement) checkNames() error {
	if r.Into == r.Queue {
		return errors.New("it cannot be its own successor")
	}
	for _, name := range []string{r.Queue, cmp.Or(r.Into, r.Queue)} {
		if r.broker.Prefix.Owns(name) || topology.IsWaitQueue(name) || topology.IsKeyStream(name) ||
			strings.HasSuffix(name, topology.IsolationSuffix) {
			return fmt.Errorf("%q is a queue of millpond's own, not a handler's", name)
		}
		if err := topology.CheckName("queue", name, topology.MaxName-len(topology.DeadLetterSuffix)); err != nil {
			return err
		}
	}
	return nil
}

// findDeadLetters goes by the names, unless the management API knows better.
func (r *retirement) findDeadLetters(ctx context.Context) {
	var snapshot survey.Snapshot
	snapshot, r.Blind = r.survey.Snapshot(ctx)
	r.dead, r.DeadLetterQueue = topology.DeadLetterQueue(r.Queue), topology.DeadLetterQueue(cmp.Or(r.Into, r.Queue))
	r.deadIsOurs = true
	for _, h := range snapshot.Handlers {
		if h.Queue == r.Queue {
			r.dead = h.DeadLetterQueue
		}
		if h.Queue == r.Into {
			r.DeadLetterQueue = h.DeadLetterQueue
		}
		if h.Shared && (h.Queue == r.Queue || h.DeadLetterQueue == topology.DeadLetterQueue(r.Queue)) {
			r.deadIsOurs = false
		}
	}
	r.Heir = cmp.Or(r.Into, r.DeadLetterQueue)
}

// inspect counts what is to be moved, and refuses before anything has changed.
func (r *retirement) inspect(ctx context.Context) (waiting map[string]int, err error) {
	if r.Into != "" {
		if _, err := r.broker.Driver.Inspect(ctx, r.Into); err != nil {
			return nil, fmt.Errorf("its successor %q, whose handler must have started once: %w", r.Into, err)
		}
	}
	waiting = map[string]int{}
	for _, queue := range []string{r.Queue, r.isolation(), r.dead} {
		state, err := r.broker.Driver.Inspect(ctx, queue)
		switch {
		case errors.Is(err, driver.ErrNoQueue):
		case err != nil:
			return nil, err
		case state.Consumers > 0 && (queue != r.dead || r.Into != ""):
			return nil, fmt.Errorf("%w: stop what is consuming %q first", driver.ErrBusy, queue)
		default:
			waiting[queue] = state.Ready
		}
	}
	if len(waiting) == 0 {
		return nil, driver.ErrNoQueue
	}
	return waiting, nil
}

// drain moves the backlog, until a pause has brought nothing new.
func (r *retirement) drain(ctx context.Context) error {
	for round := range maxRounds {
		before := r.Backlog
		for _, queue := range []string{r.isolation(), r.Queue} {
			if err := r.move(ctx, queue, r.Heir, &r.Backlog, r.inherit); err != nil {
				return err
			}
		}
		if round > 0 && r.Backlog == before {
			return nil
		}
		select {
		case <-time.After(quiet):
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	return fmt.Errorf("%w: something still publishes to it; stop that, and retire it again", driver.ErrBusy)
}

func (r *retirement) handOverLetters(ctx context.Context) error {
	if r.deadIsOurs {
		if err := r.divertLetters(ctx); err != nil {
			return err
		}
	}
	return r.move(ctx, r.dead, r.DeadLetterQueue, &r.Letters, r.reassign)
}

// deleteIfIdle deletes a queue that is known to hold nothing, and to get nothing.
func (r *retirement) deleteIfIdle(ctx context.Context, queue string) error {
	if r.Blind != nil {
		return nil //nolint:nilerr // the result tells of it
	}
	feeds, err := r.feeds(ctx, queue)
	if err != nil {
		return err
	}
	// A dead-letter queue has an exchange of its own, and its twin once a handler has consumed it.
	twin := r.broker.Prefix.Twin(topology.Exchange{Name: queue, Kind: amqp.ExchangeFanout})
	for _, b := range feeds {
		if b.Source != queue && b.Source != twin.Name {
			return fmt.Errorf("%w: %q has been bound to %q again", driver.ErrBusy, queue, b.Source)
		}
	}
	state, err := r.broker.Driver.Inspect(ctx, queue)
	if err != nil || state != (driver.QueueState{}) {
		return unlessMissing(err)
	}

	var lost int
	err = r.onChannel(ctx, func(ch *amqp.Channel) (err error) {
		lost, err = ch.QueueDelete(queue, false, false, false)
		return err
	})
	if err != nil {
		return err
	}
	r.Deleted = append(r.Deleted, queue)
	if lost > 0 {
		return fmt.Errorf("%d messages were published straight to %q as it was deleted, and are lost", lost, queue)
	}
	return nil
}

// onChannel does what a plan has no words for.
func (r *retirement) onChannel(ctx context.Context, step func(*amqp.Channel) error) error {
	return r.broker.Driver.Declare(ctx, topology.Part{
		ID:   "retire " + r.Queue,
		Plan: func() topology.Plan { return topology.Plan{Before: step} },
	})
}

func unlessMissing(err error) error {
	if errors.Is(err, driver.ErrNoQueue) {
		return nil
	}
	return err
}
