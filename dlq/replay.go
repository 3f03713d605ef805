package dlq

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"golang.org/x/time/rate"

	"github.com/millpond-mq/millpond/internal/driver"
	"github.com/millpond-mq/millpond/internal/hook"
	"github.com/millpond-mq/millpond/internal/topology"
	"github.com/millpond-mq/millpond/internal/wheel"
	"github.com/millpond-mq/millpond/internal/wire"
)

// ReplayOption changes how [Queue.Replay] works.
type ReplayOption func(*replay)

// To replays into this queue, in place of the one that each letter came from.
func To(queue string) ReplayOption {
	return func(r *replay) {
		r.to, r.err = queue, cmp.Or(r.err, topology.CheckName("the queue to replay to", queue, topology.MaxName))
	}
}

// AtRate replays at most so many letters a second.
func AtRate(perSecond float64) ReplayOption {
	return func(r *replay) {
		if perSecond > 0 {
			r.batch = int(min(max(perSecond/10, 1), 1000))
			r.limiter = rate.NewLimiter(rate.Limit(perSecond), r.batch)
		} else {
			r.err = fmt.Errorf("the rate is %v, and must be over zero", perSecond)
		}
	}
}

// After makes each letter arrive d after it is replayed.
func After(d time.Duration) ReplayOption {
	return func(r *replay) {
		if r.delay = d; d > wheel.MaxDelay {
			r.err = fmt.Errorf("a delay of %s is over the limit of 10 years", d)
		}
	}
}

// DryRun sends nothing. It counts the letters that would go, and fails for those
// whose queue is missing. It cannot tell whether a topic has a queue by now.
func DryRun() ReplayOption { return func(r *replay) { r.dry = true } }

type replay struct {
	*Queue
	to      string
	delay   time.Duration
	limiter *rate.Limiter
	batch   int
	dry     bool
	err     error

	replayed, kept int
	firstKept      error
}

// Replay sends the letters that match to the queue of the handler that failed,
// and to no other, with their retries fresh. It returns how many. An empty
// filter matches nothing, unless it has All.
//
// An unrouted message goes to its destination, and waits out what is left of its
// delay. A letter leaves only when its replay is confirmed: one that no queue
// takes stays, and the error says so.
func (q *Queue) Replay(ctx context.Context, f Filter, options ...ReplayOption) (int, error) {
	r := replay{Queue: q, batch: wholeWindows, limiter: rate.NewLimiter(rate.Inf, 0), err: q.err}
	for _, option := range options {
		option(&r)
	}
	if r.err != nil || f.isEmpty() && !f.All {
		return 0, q.describe("replay from", r.err)
	}

	if r.dry {
		r.batch, r.limiter = wholeWindows, rate.NewLimiter(rate.Inf, 0)
	}
	err := q.scan(ctx, f, r.batch, func(entries []entry) error {
		if err := r.limiter.WaitN(ctx, len(entries)); err != nil {
			return err
		}
		return r.send(ctx, entries)
	})
	if err == nil && r.kept > 0 {
		err = fmt.Errorf("%d of %d letters stay, such as %w", r.kept, r.kept+r.replayed, r.firstKept)
	}
	if !r.dry {
		q.log("Dead letters replayed", r.replayed)
	}
	return r.replayed, q.describe("replay from", err)
}

// send returns an error only if going on is useless.
func (r *replay) send(ctx context.Context, entries []entry) (fatal error) {
	var (
		sent     []entry
		outgoing []driver.Outgoing
		hooks    []hook.Done
	)
	exists := map[string]error{}
	for _, e := range entries {
		out, err := r.outgoing(e)
		if queue := out.To.Queue; err == nil && queue != "" && (r.dry || !out.Due.IsZero()) {
			// The wheel would take it regardless, and end up keeping it as unrouted.
			if _, known := exists[queue]; !known {
				_, exists[queue] = r.broker.Driver.Inspect(ctx, queue)
			}
			err = exists[queue]
		}
		if err != nil {
			r.keep(e, out, err)
			continue
		}
		if r.dry {
			r.replayed++
			continue
		}
		sent, outgoing = append(sent, e), append(outgoing, out)
		hooks = append(hooks, r.broker.Hooks.Replay(ctx, hook.Replay{From: r.name, To: r.target(e, out), Message: e.Message}))
	}

	// What is sent must also be acked, or stopping a replay would leave duplicates.
	for i, err := range r.broker.Driver.Send(context.WithoutCancel(ctx), outgoing) {
		hooks[i].With(err)
		switch {
		case err == nil:
			sent[i].delivery.Receipt.Ack()
			r.replayed++
		case errors.Is(err, driver.ErrNoRoute), errors.Is(err, driver.ErrRefused), errors.Is(err, driver.ErrTooLarge):
			r.keep(sent[i], outgoing[i], err)
		default:
			fatal = err
		}
	}
	return fatal
}

func (r *replay) keep(e entry, out driver.Outgoing, err error) {
	if r.kept++; r.kept == 1 {
		if out.To.Queue != "" && (errors.Is(err, driver.ErrNoRoute) || errors.Is(err, driver.ErrNoQueue)) {
			err = fmt.Errorf("%w: start that queue's handler, or name another queue to replay to", err)
		}
		r.firstKept = fmt.Errorf("%.80q, for %q: %w", e.Message.UUID, r.target(e, out), err)
	}
}

func (r *replay) target(e entry, out driver.Outgoing) string { return cmp.Or(out.To.Queue, e.Topic) }

func (r *replay) outgoing(e entry) (driver.Outgoing, error) {
	d, now := &e.delivery.Message, time.Now()
	out := driver.Outgoing{Message: wire.Replay(d, now)}
	wait := wire.Wait{Due: now.Add(r.delay), Delay: r.delay}
	waits := r.delay > 0

	if !r.isUnrouted() {
		out.To.Queue = cmp.Or(e.Queue, strings.TrimSuffix(r.name, topology.DeadLetterSuffix))
	} else if j, ok := wire.JourneyOf(d); ok {
		out.To = j.To
		if j.Due.After(wait.Due) {
			wait = wire.Wait{Due: j.Due, Delay: j.Due.Sub(now)}
		}
		if waits = waits || j.Diverted || j.Due.After(now); !waits && j.To.Queue == "" {
			// The topic's own exchange has had it once, for other software's queues.
			out.To.Exchange = r.broker.Prefix.Twin(j.To.Exchange)
		}
	} else if r.to == "" {
		return out, errors.New("it does not say where it was going: name a queue to replay to")
	}
	if r.to != "" {
		out.To = topology.Address{Queue: r.to}
	}

	if out.To.Key = d.RoutingKey; topology.IsRouteKey(d.RoutingKey) {
		out.To.Key = ""
	}
	if waits {
		wire.Delay(&out, wait)
	}
	if wait.Delay > wheel.MaxDelay {
		return out, errors.New("its due time is over 10 years away")
	}
	return out, cmp.Or(topology.CheckName("its destination", out.To.Queue+out.To.Exchange.Name, topology.MaxName),
		wire.CheckRepublished(&out, r.broker.Driver.FrameSize()))
}
