package rabbit

import (
	"context"
	"strconv"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/millpond-mq/millpond/internal/driver"
	"github.com/millpond-mq/millpond/internal/topology"
	"github.com/millpond-mq/millpond/internal/wheel"
)

// parcel is an outgoing message while the driver works on it.
type parcel struct {
	*driver.Outgoing
	way
	pending []*declaration
	confirm *amqp.DeferredConfirmation
	suspect bool // it was in flight when the broker closed the shared channel
	err     error
}

// way is how a parcel travels. One that does not wait has no route.
type way struct {
	route wheel.Route
	path  topology.Path
}

func parcelsOf(batch []driver.Outgoing) []*parcel {
	backing := make([]parcel, len(batch))
	parcels := make([]*parcel, len(batch))
	for i := range batch {
		backing[i].Outgoing = &batch[i]
		parcels[i] = &backing[i]
	}
	return parcels
}

func errorsOf(parcels []*parcel) []error {
	errs := make([]error, len(parcels))
	for i, p := range parcels {
		errs[i] = p.err
	}
	return errs
}

func (p *parcel) waits() bool { return !p.Due.IsZero() }

// left is the delay to plan for.
func (p *parcel) left(now time.Time) time.Duration { return wheel.Left(p.Delay, p.Due.Sub(now)) }

func (p *parcel) travelsLike(other *parcel, now time.Time) bool {
	return p.To.Equal(other.To) && p.waits() == other.waits() && (!p.waits() || p.left(now) == other.left(now))
}

func (p *parcel) publish(ch *amqp.Channel) (err error) {
	if p.waits() {
		keys := make([]any, len(p.path.BCC))
		for i, key := range p.path.BCC {
			keys[i] = key
		}
		p.Message.Headers["BCC"] = keys
		p.Message.Expiration = ""
		if p.route.Expiration > 0 {
			p.Message.Expiration = strconv.FormatInt(p.route.Expiration.Milliseconds(), 10)
		}
	}
	p.confirm, err = ch.PublishWithDeferredConfirm(p.path.Exchange, p.path.Key, true, false, p.Message)
	return err
}

// route gives each parcel a path that exists, or an error.
//
// Declaring takes time, which a waiting message should not be late by. So its
// route is fitted to what is left, which may need other queues in turn.
func (d *Driver) route(ctx context.Context, parcels []*parcel) {
	const maxRounds = 3

	for _, p := range parcels {
		p.err, p.way = nil, way{}
		if !p.waits() && p.Message.Expiration != "" && !d.parksExpired(ctx, p.To) {
			p.Message.Expiration = "" // the subscriber parks it, by its header
		}
	}
	for round := range maxRounds {
		ways, declaring, now := make([]way, len(parcels)), false, time.Now()
		for i, p := range parcels {
			switch {
			case p.err != nil:
			case round == 0 && i > 0 && p.travelsLike(parcels[i-1], now): // as most of a batch does
				ways[i], p.pending = ways[i-1], parcels[i-1].pending
			default:
				ways[i] = d.plan(p, now)
				p.pending = d.prepare(ways[i].path, p.To.Recheck, round == 0)
				declaring = declaring || len(p.pending) > 0
			}
		}
		for i, p := range parcels {
			if p.err != nil {
				continue
			}
			if err := d.declarer.wait(ctx, p.pending...); err == nil {
				p.way = ways[i]
			} else if round == 0 { // later, the route it has will do
				p.err = err
			}
		}
		if !declaring {
			return
		}
	}
}

func (d *Driver) parksExpired(ctx context.Context, to topology.Address) bool {
	pending := d.declarer.ensure(d.config.Prefix.ParksExpired(to.Exchange), absenceRefresh)
	return pending == nil || d.declarer.wait(ctx, pending) == nil
}

func (d *Driver) plan(p *parcel, now time.Time) way {
	if !p.waits() {
		return way{path: p.To.Direct()}
	}
	w := p.way
	if left := p.left(now); !w.route.Shorten(left) {
		w.route = wheel.Plan(left, d.config.Resolution)
		w.path = d.config.Prefix.Through(w.route.Hops, p.To)
	}
	return w
}

// prepare starts the declarations that a path is waiting for.
func (d *Driver) prepare(path topology.Path, recheck *topology.Part, first bool) (pending []*declaration) {
	if recheck != nil && first {
		pending = append(pending, d.declarer.renew(*recheck))
	}
	for _, part := range path.Needs {
		if running := d.declarer.ensure(part, refreshEvery); running != nil {
			pending = append(pending, running)
		}
	}
	return pending
}
