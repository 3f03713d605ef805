// Faults runs publishers and consumers as child processes against brokers of its
// own, breaks things, and has an independent ledger check that no confirmed
// message was lost, that none came early, that none was revived (handled after its
// key was cancelled or replaced), and that traffic resumed in time.
//
//	make faults                          every kind of fault once
//	make faults ARGS=-long               over a million messages and a hundred faults
//	make faults ARGS=-sabotage           break millpond, and see the ledger notice
//	make faults ARGS='-run net -seed 7'  some scenarios; -list names them all
//
// The seed decides the messages and the pauses between faults. How processes
// interleave is up to the machine.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"os/signal"
	"regexp"
	"slices"
	"syscall"

	"golang.org/x/sync/errgroup"
)

type options struct {
	seed     uint64
	long     bool
	scale    float64
	parallel int
	dir      string // for workers, journals and logs
}

func main() {
	log.SetFlags(log.Ltime | log.Lmicroseconds)
	if err := run(); err != nil {
		log.Fatal(err)
	}
}

func run() error {
	var o options
	flag.Uint64Var(&o.seed, "seed", 1, "decides the messages and the pauses between faults")
	flag.BoolVar(&o.long, "long", false, "more scenarios, messages and faults")
	flag.Float64Var(&o.scale, "scale", 1, "multiplies the rounds and messages of -long")
	flag.IntVar(&o.parallel, "parallel", 2, "scenarios at a time")
	flag.StringVar(&o.dir, "keep", "", "keep journals and logs in this `directory`")
	pattern := flag.String("run", "", "only the scenarios that match this `regexp`")
	sabotaged := flag.Bool("sabotage", false, "only the scenarios that break millpond, and must lose messages")
	list := flag.Bool("list", false, "name the scenarios, and run none")
	flag.Parse()

	wanted, err := regexp.Compile(*pattern)
	if err != nil {
		return fmt.Errorf("-run: %w", err)
	}
	chosen := slices.DeleteFunc(scenarios(), func(s scenario) bool {
		return !wanted.MatchString(s.name) || *sabotaged && s.sabotage == nil ||
			s.longOnly && !o.long && !*list && *pattern == ""
	})
	switch {
	case flag.NArg() > 0 || o.parallel < 1 || o.scale <= 0:
		return errors.New("give flags only, with -parallel and -scale above zero")
	case len(chosen) == 0:
		return errors.New("no scenario matches: see -list")
	case *list:
		printScenarios(os.Stdout, chosen)
		return nil
	}

	if o.dir == "" {
		if o.dir, err = os.MkdirTemp("", "millpond-faults-"); err != nil {
			return err
		}
		defer os.RemoveAll(o.dir)
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	defer stop()
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE) // or a closed output would leave brokers behind

	results := make([]result, len(chosen))
	var group errgroup.Group
	group.SetLimit(o.parallel)
	for _, alone := range []bool{false, true} {
		for i, s := range chosen {
			if alone == (s.alone && o.long) {
				group.Go(func() error {
					results[i] = play(ctx, s, o)
					return results[i].err
				})
			}
		}
		err = group.Wait()
		group.SetLimit(1)
	}
	printResults(os.Stdout, results)
	if err != nil {
		return fmt.Errorf("failed with -seed %d; -keep DIR keeps the journals and logs", o.seed)
	}
	return nil
}
