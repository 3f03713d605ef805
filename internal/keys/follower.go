package keys

import (
	"cmp"
	"context"
	"errors"
	"sync"
	"time"

	"github.com/millpond-mq/millpond/internal/driver"
	"github.com/millpond-mq/millpond/internal/topology"
)

const (
	// lease is how long a catch-up is trusted, from its start. Cancel waits it out,
	// so no subscriber can miss one; and a quick handler needs no round trip for
	// each message.
	lease = 3 * time.Millisecond

	followerPatience = 2 * time.Second

	// slowCatchUp is repeated, once. It follows an outage, as do the cancels that
	// were held up, and those may have landed just behind its marker.
	slowCatchUp = 250 * time.Millisecond
)

var errBehind = errors.New("the stream is still being read")

// follower keeps up with one stream, for all the handlers of a process.
type follower struct {
	wake chan struct{}

	mu      sync.Mutex
	state   *state
	fresh   time.Time     // when the last catch-up that succeeded began; zero after opening
	commits uint64        // how many this process had made by then
	next    chan struct{} // closed when the catch-up that begins next has ended
	awaited bool          // somebody waits for that
	trouble error
}

// HasEnded reports whether a message was cancelled or replaced before the call.
// It fails if that cannot be known now.
func (k *Keys) HasEnded(ctx context.Context, c Claim) (bool, error) {
	f, err := k.follower(ctx, c.Stream)
	if f == nil {
		return false, err
	}

	f.mu.Lock()
	defer f.mu.Unlock()
	// While it is in trouble, nobody waits: that would hold up other messages.
	stale := time.Since(f.fresh) >= lease || f.commits != k.commits.Load()
	for round := 0; stale && f.trouble == nil && err == nil; round++ {
		err = f.await(ctx, k.ctx.Done())
		stale = f.fresh.IsZero() || round == 0 && time.Since(f.fresh) > slowCatchUp
	}
	if f.state.hasEnded([]byte(c.Key), c.Token) {
		return true, nil
	}
	return false, cmp.Or(err, f.trouble)
}

// await asks for a catch-up, and gives up the lock while it waits. A stream that
// was just opened can take too long for that, which counts as trouble until it is read.
func (f *follower) await(ctx context.Context, closed <-chan struct{}) (err error) {
	caughtUp := f.next
	f.awaited = true
	select {
	case f.wake <- struct{}{}:
	default:
	}
	for {
		f.mu.Unlock()
		select {
		case <-caughtUp:
		case <-time.After(followerPatience):
		case <-ctx.Done():
			err = ctx.Err()
		case <-closed:
			err = driver.ErrClosed
		}
		f.mu.Lock()

		select {
		case <-caughtUp:
			return err
		default:
		}
		if err != nil {
			return err
		}
		if f.fresh.IsZero() {
			f.trouble = cmp.Or(f.trouble, errBehind)
			return nil
		}
	}
}

// KnownToHaveEnded is HasEnded by what has been read so far. It costs nothing, but
// only a yes is certain.
func (k *Keys) KnownToHaveEnded(c Claim) bool {
	k.mu.Lock()
	f := k.followers[c.Stream]
	k.mu.Unlock()
	if f == nil {
		return false
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.state.hasEnded([]byte(c.Key), c.Token)
}

// follower is nil for a stream that does not exist, which can have cancelled nothing.
func (k *Keys) follower(ctx context.Context, stream string) (*follower, error) {
	k.mu.Lock()
	f := k.followers[stream]
	k.mu.Unlock()
	if f != nil || !topology.IsKeyStream(stream) {
		return f, nil
	}
	patient, cancel := context.WithTimeout(ctx, followerPatience)
	defer cancel()
	if _, err := k.driver.Inspect(patient, stream); errors.Is(err, driver.ErrNoQueue) {
		return nil, nil //nolint:nilnil // see above
	}

	k.mu.Lock()
	defer k.mu.Unlock()
	if k.ctx.Err() != nil {
		return nil, driver.ErrClosed
	}
	if k.followers[stream] == nil {
		f := &follower{wake: make(chan struct{}, 1), state: newState(), next: make(chan struct{})}
		k.followers[stream] = f
		k.running.Go(func() { f.run(k.ctx, &reader{keys: k, stream: stream, apply: f.apply, opening: f.opening}) })
	}
	return k.followers[stream], nil
}

func (f *follower) apply(r record) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.state.apply(r)
}

func (f *follower) opening(fromStart bool) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.fresh = (time.Time{}); fromStart {
		f.state = newState()
	}
}

func (f *follower) run(ctx context.Context, r *reader) {
	defer r.close()
	var retry <-chan time.Time
	for {
		var deliveries <-chan *driver.Delivery
		if r.receiver != nil {
			deliveries = r.receiver.Deliveries()
		}
		select {
		case d := <-deliveries:
			if r.read(d); r.receiver == nil { // KnownToHaveEnded needs another, and asks for none
				retry = time.After(followerPatience / 10)
			}
			continue
		case <-ctx.Done():
			return
		case <-f.wake:
		case <-retry:
		}
		if retry = nil; f.catchUp(ctx, r) != nil {
			retry = time.After(followerPatience / 10)
		}
	}
}

// catchUp serves all who asked before it began.
func (f *follower) catchUp(ctx context.Context, r *reader) error {
	f.mu.Lock()
	done, awaited, began, commits := f.next, f.awaited, time.Now(), r.keys.commits.Load()
	f.next, f.awaited = make(chan struct{}), false
	f.mu.Unlock()

	err := r.catchUp(ctx, followerPatience)
	if errors.Is(err, driver.ErrNoQueue) { // deleted, so what is known is all there is
		err = nil
	}

	f.mu.Lock()
	defer f.mu.Unlock()
	switch {
	case err == nil:
		f.trouble, f.fresh, f.commits = nil, began, commits
	case awaited || f.trouble != nil: // an outage that no message met must not turn away the first after it
		f.trouble = err
	}
	close(done) // under the lock, or a caller could call it trouble after it has ended
	return err
}
