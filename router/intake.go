package router

import (
	"slices"
	"sync"
	"time"

	"github.com/millpond-mq/millpond/internal/driver"
)

// backlog holds the prefetched deliveries until the handler is ready for them.
type backlog struct {
	changed chan struct{}

	mu   sync.Mutex
	held []*driver.Delivery
	look bool // the isolation queue may hold older ones
}

// change runs f under the lock, and wakes whoever waits in next.
func (b *backlog) change(f func()) {
	b.mu.Lock()
	f()
	b.mu.Unlock()
	select {
	case b.changed <- struct{}{}:
	default:
	}
}

// next waits for the oldest delivery. It returns nil when it is time to look in
// the isolation queue, or to stop.
func (b *backlog) next(stop <-chan struct{}) *driver.Delivery {
	for {
		if d, ok := b.pop(); ok {
			return d
		}
		select {
		case <-b.changed:
		case <-stop:
			return nil
		}
	}
}

func (b *backlog) pop() (d *driver.Delivery, ok bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.look || len(b.held) == 0 {
		ok, b.look = b.look, false
		return nil, ok
	}
	d, b.held[0], b.held = b.held[0], nil, b.held[1:]
	return d, true
}

// intake fills the backlog. However busy the handler is, it moves two kinds to the
// isolation queue: suspects, and those that would soon run into the broker's
// consumer timeout.
func (s *subscription) intake() {
	var (
		b          = &s.backlog
		deliveries = s.receiver.Deliveries()
		isolator   = isolator{subscription: s}
		maxHold    = (s.source.Broker.ConsumerTimeout - s.config.Timeout) * 2 / 3
		overdue    <-chan time.Time // not nil while something may be held
	)
	look := func() { b.look = true }
	watch := func() {
		if overdue == nil && len(b.held) > 0 {
			overdue = time.After(max(maxHold/4, time.Millisecond))
		}
	}
	receive := func(d *driver.Delivery) {
		select {
		case <-s.receiver.Isolated(): // what is there is older
			b.change(look)
		default:
		}
		suspect := isSuspect(d) && isolator.move(d)
		b.change(func() {
			b.look = b.look || suspect
			if len(b.held) >= s.config.Prefetch {
				b.held = slices.DeleteFunc(b.held, func(d *driver.Delivery) bool { return d.Receipt.Lost() })
			}
			if !suspect {
				b.held = append(b.held, d)
			}
			watch()
		})
	}

	for {
		select {
		case d, open := <-deliveries:
			if !open {
				return
			}
			receive(d)
			for range len(deliveries) { // far cheaper than this select for each
				select {
				case d, open = <-deliveries:
					if open {
						receive(d)
					}
				default: // the receiver has dropped what it lost
				}
			}
		case <-overdue:
			b.change(func() { // the handler waits meanwhile, which keeps the order
				if overdue = nil; len(b.held) > 0 && time.Since(b.held[0].Arrived) > maxHold {
					b.held, b.look = slices.DeleteFunc(b.held, isolator.move), s.source.Inbox.Isolation != ""
				}
				watch()
			})
		case <-s.receiver.Isolated():
			b.change(look)
		case <-s.stopping.Done():
			return
		}
	}
}
