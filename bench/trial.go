package main

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"runtime/debug"
	"slices"
	"sync"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
)

const (
	trialTimeout = 10 * time.Minute
	patience     = 90 * time.Second // for any one thing that a trial awaits
)

var errFinished = errors.New("the trial is over")

// A setting is what the contenders of one round have in common.
type setting struct {
	server *server
	scale  float64
	round  int // seeds the random delays
}

func (s setting) count(n int) int { return max(int(float64(n)*s.scale), 1) }

func (s setting) span(d time.Duration) time.Duration {
	return max(time.Duration(float64(d)*s.scale), time.Millisecond)
}

// A trial is one run of a workload. As in a test, a failed check ends it, so
// that workloads read as the steps that they take.
type trial struct {
	setting
	ctx      context.Context
	fail     context.CancelCauseFunc // for handlers, whose goroutines check must not end
	uri      amqp.URI
	admin    *amqp.Channel // for the workload's own goroutine
	readings readings

	goroutines sync.WaitGroup
	cleanups   []func() error
}

// try runs a workload on a fresh virtual host.
func (s setting) try(ctx context.Context, workload func(*trial)) (readings, error) {
	ctx, cancel := context.WithTimeout(ctx, trialTimeout)
	defer cancel()
	t := &trial{setting: s, readings: readings{}}
	t.ctx, t.fail = context.WithCancelCause(ctx)

	return t.readings, s.server.withVHost(func(uri amqp.URI) error {
		t.uri = uri
		debug.FreeOSMemory() // no trial pays for the garbage of the last
		var main sync.WaitGroup
		main.Go(func() {
			t.admin = t.channel()
			workload(t)
			t.fail(errFinished)
		})
		main.Wait()

		for _, cleanup := range slices.Backward(t.cleanups) {
			_ = cleanup() // the work is verified, and the virtual host is about to go
		}
		t.goroutines.Wait()
		if err := context.Cause(t.ctx); !errors.Is(err, errFinished) {
			return err
		}
		return nil
	})
}

// check fails the trial on an error. Once the trial is over, for any reason, it
// ends the calling goroutine.
func (t *trial) check(err error) {
	if err != nil {
		t.fail(err)
	}
	if t.ctx.Err() != nil {
		runtime.Goexit()
	}
}

func (t *trial) cleanup(f func() error) { t.cleanups = append(t.cleanups, f) }

// spawn runs f until, at the latest, the cleanups have closed what it uses.
func (t *trial) spawn(f func()) { t.goroutines.Go(f) }

// parallel runs n copies of f, and waits for them.
func (t *trial) parallel(n int, f func()) {
	finished := make(chan struct{}, n)
	for range n {
		t.spawn(func() {
			f()
			finished <- struct{}{}
		})
	}
	for range n {
		select {
		case <-finished:
		case <-t.ctx.Done():
			t.check(nil)
		}
	}
}

func (t *trial) sleep(d time.Duration) {
	select {
	case <-time.After(d):
	case <-t.ctx.Done():
	}
	t.check(nil)
}

// await polls until nothing is missing.
func (t *trial) await(what string, missing func() int) {
	deadline := time.Now().Add(patience)
	for n := missing(); n > 0; n = missing() {
		if time.Now().After(deadline) {
			t.check(fmt.Errorf("%d %s missing after %s", n, what, patience))
		}
		t.sleep(10 * time.Millisecond)
	}
}
