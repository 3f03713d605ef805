package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"math/rand/v2"
	"os"
	"path/filepath"
	"time"

	"github.com/millpond-mq/millpond/faults/ledger"
)

// recoveryLimit is how soon traffic must resume once the broker can serve.
const recoveryLimit = 10 * time.Second

// trial is one run of a scenario.
type trial struct {
	scenario
	size
	ctx     context.Context
	seed    uint64
	hurried bool // the short run
	random  *rand.Rand
	dir     string
	worker  string // the executable

	cluster             cluster
	publisher, consumer *child
	lives               int

	books    *ledger.Ledger
	tails    []*ledger.Tail
	recovery *ledger.Recovery // nil between faults
	result   result
}

// fault breaks something and mends it. The trial then waits for traffic.
type fault struct {
	name   string
	strike func(*trial) error
}

func play(ctx context.Context, s scenario, o options) result {
	t := &trial{
		scenario: s, size: s.size(o), ctx: ctx,
		seed: o.seed, hurried: !o.long, random: rand.New(rand.NewPCG(o.seed, 0)),
		books: ledger.New(s.handlers), result: result{scenario: s},
	}
	t.violation(t.run(o.dir))
	t.violation(t.cleanUp())
	t.logf("done")
	return t.result
}

func (t *trial) run(dir string) error {
	if err := t.setUp(dir); err != nil {
		return err
	}
	strikes := t.rounds * len(t.faults)
	for i := range strikes {
		if err := t.flow(t.messages * (i + 1) / strikes); err != nil {
			return err
		}
		f := t.faults[i%len(t.faults)]
		t.logf("%s", f.name)
		t.result.faults++
		if err := f.strike(t); err != nil {
			return fmt.Errorf("%s: %w", f.name, err)
		}
		if err := t.resume(f.name); err != nil {
			return err
		}
	}
	return t.audit()
}

func (t *trial) setUp(dir string) (err error) {
	if err := t.ctx.Err(); err != nil {
		return err
	}
	if dir, err = filepath.Abs(dir); err != nil {
		return err
	}
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	if t.dir, err = os.MkdirTemp(dir, t.name+"-"); err != nil {
		return err
	}
	if t.worker, err = buildWorker(t.ctx, t.dir, t.sabotage); err != nil {
		return err
	}
	if err := t.startCluster(); err != nil {
		return err
	}
	if t.consumer, err = t.newChild("consumer"); err != nil {
		return err
	}
	if t.publisher, err = t.newChild("publisher"); err != nil {
		return err
	}
	if err := t.start(t.consumer); err != nil {
		return err
	}
	if err := t.start(t.publisher); err != nil {
		return err
	}
	if t.nodes == 1 {
		return nil
	}
	if err := t.flow(500); err != nil { // until the wait queues exist
		return err
	}
	return t.checkReplicas()
}

func (t *trial) cleanUp() error {
	for _, c := range t.children() {
		if c != nil {
			c.close()
		}
	}
	return t.cluster.remove()
}

func (t *trial) children() []*child { return []*child{t.publisher, t.consumer} }

// flow lets traffic run until so many messages are confirmed, and a little longer.
func (t *trial) flow(messages int) error {
	for t.books.Confirmed() < messages {
		before := t.books.Confirmed()
		if err := t.await("a confirm", time.Minute, func() bool { return t.books.Confirmed() > before }); err != nil {
			return err
		}
	}
	return t.pause(500*time.Millisecond, 1500*time.Millisecond)
}

// resume waits for the broker to serve, and times how long traffic takes after that.
func (t *trial) resume(after string) error {
	if err := t.await("the broker to serve", 3*time.Minute, func() bool { return t.cluster.probe(10*time.Second) == nil }); err != nil {
		return fmt.Errorf("%s: %w", after, err)
	}
	routes := []ledger.Route{
		{},
		{Delay: 500 * time.Millisecond},
		{Delay: time.Second},
		{Delay: 1500 * time.Millisecond},
		{Delay: 2500 * time.Millisecond},
		{Keyed: true},
		{Retry: true},
	}
	if t.stock || t.untuned { // the one has no delays, and the other is known to hold them up
		routes = routes[:1]
	}
	t.recovery = ledger.NewRecovery(ledger.Now(), t.handlers, routes...)
	defer func() { t.recovery = nil }()

	var (
		took    time.Duration
		slowest ledger.Route
	)
	if err := t.await("traffic to resume", time.Minute, func() (resumed bool) {
		took, slowest, resumed = t.recovery.Took()
		return resumed
	}); err != nil {
		return fmt.Errorf("%s: route %+v: %w", after, slowest, err)
	}
	took = took.Round(time.Millisecond)
	t.logf("resumed in %s, last on route %+v", took, slowest)
	t.result.recovery = max(t.result.recovery, took)
	if took > recoveryLimit && !t.stock {
		t.violation(fmt.Errorf("%s: traffic took %s to resume", after, took))
	}
	return nil
}

var errTimeout = errors.New("gave up waiting")

// await keeps the books up to date until a condition holds.
func (t *trial) await(what string, patience time.Duration, done func() bool) error {
	for deadline := time.Now().Add(patience); time.Now().Before(deadline); {
		if err := t.readJournals(); err != nil {
			return err
		}
		if done() {
			return nil
		}
		if err := t.sleep(100 * time.Millisecond); err != nil {
			return err
		}
		for _, c := range t.children() {
			if err := c.check(); err != nil {
				return err
			}
		}
	}
	return fmt.Errorf("%w for %s after %s", errTimeout, what, patience)
}

func (t *trial) readJournals() error {
	for _, tail := range t.tails {
		if err := tail.Read(func(e ledger.Entry) {
			t.books.Enter(e)
			if t.recovery != nil {
				t.recovery.Enter(e)
			}
		}); err != nil {
			return err
		}
	}
	return nil
}

// pause sleeps for a time that the seed decides.
func (t *trial) pause(least, most time.Duration) error {
	return t.sleep(least + time.Duration(t.random.Int64N(int64(most-least))))
}

func (t *trial) sleep(d time.Duration) error {
	select {
	case <-time.After(d):
		return nil
	case <-t.ctx.Done():
		return t.ctx.Err()
	}
}

// violation fails the trial unless err is nil, and lets it go on.
func (t *trial) violation(err error) {
	if err != nil {
		t.logf("FAILED: %v", err)
		t.result.err = errors.Join(t.result.err, err)
	}
}

func (t *trial) logf(format string, args ...any) {
	log.Printf("%s: %s", t.name, fmt.Sprintf(format, args...))
}
