// Bench measures millpond and its peers side by side on one RabbitMQ, and prints
// Markdown tables. Progress goes to standard error.
//
//	make bench                      # the headline rows and the limits
//	make bench ARGS='-list'
//	make bench ARGS='-run width'    # a group, or any regular expression
//
// It needs AMQP_URL and RABBITMQ_MANAGEMENT_URL, and an otherwise idle machine.
//
// A measurement sets contenders the same workload. One run of one contender is a
// trial, on a virtual host of its own. A workload drives a client, which is
// millpond, watermill-amqp or bare amqp091-go, and a tally checks what arrives.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"log"
	"os"
	"os/signal"
	"regexp"
	"runtime"
	"runtime/pprof"
	"slices"
	"syscall"
)

type options struct {
	run                    string
	list                   bool
	rounds                 int
	scale                  float64
	chart                  string
	cpuProfile, memProfile string
}

func main() {
	var o options
	flag.StringVar(&o.run, "run", "^(headline|limits)/", "run the measurements whose names match this `regexp`")
	flag.BoolVar(&o.list, "list", false, "list all measurements")
	flag.IntVar(&o.rounds, "rounds", 3, "how often each contender runs")
	flag.Float64Var(&o.scale, "scale", 1, "multiply counts, durations and delays by this; below 1 is for smoke tests")
	flag.StringVar(&o.chart, "chart", "", "draw the headline rows in this SVG `file`")
	flag.StringVar(&o.cpuProfile, "cpuprofile", "", "write a CPU profile, labelled by contender, to this `file`")
	flag.StringVar(&o.memProfile, "memprofile", "", "write a profile of allocations to this `file`")
	flag.Parse()
	log.SetFlags(log.Ltime)

	if o.list {
		for _, m := range catalogue() {
			fmt.Printf("%-30s %s\n", m.name, m.title)
		}
		return
	}

	// An interrupt still deletes the virtual host in use.
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	s, err := newServer(os.Getenv("AMQP_URL"), os.Getenv("RABBITMQ_MANAGEMENT_URL"))
	if err == nil {
		err = run(ctx, s, o, os.Stdout)
	}
	if err != nil {
		log.Fatal(err)
	}
}

func catalogue() []measurement {
	return slices.Concat(headline(), limits(), costs(), width(), features(), keys(), scale(), operating())
}

func run(ctx context.Context, s *server, o options, out io.Writer) error {
	selected, err := o.selection()
	if err != nil {
		return err
	}
	if err := printHeader(out, s, o); err != nil {
		return err
	}
	if o.cpuProfile != "" {
		file, err := os.Create(o.cpuProfile)
		if err != nil {
			return err
		}
		defer file.Close()
		if err := pprof.StartCPUProfile(file); err != nil {
			return err
		}
		defer pprof.StopCPUProfile()
	}

	var results []result
	var errs []error
	for _, m := range selected {
		r := m.measure(ctx, s, o)
		results, errs = append(results, r), append(errs, r.err)
		if ctx.Err() != nil {
			break
		}
	}
	printTables(out, results)
	if o.chart != "" {
		errs = append(errs, drawChart(o.chart, results))
	}
	if o.memProfile != "" {
		errs = append(errs, writeAllocations(o.memProfile))
	}
	return errors.Join(errs...)
}

func (o options) selection() ([]measurement, error) {
	if o.rounds < 1 || !(o.scale > 0) {
		return nil, errors.New("-rounds and -scale must be above zero")
	}
	pattern, err := regexp.Compile(o.run)
	if err != nil {
		return nil, fmt.Errorf("-run: %w", err)
	}
	selected := slices.DeleteFunc(catalogue(), func(m measurement) bool { return !pattern.MatchString(m.name) })
	if len(selected) == 0 {
		return nil, fmt.Errorf("no measurement matches %q: see -list", o.run)
	}
	return selected, nil
}

func writeAllocations(path string) error {
	file, err := os.Create(path)
	if err != nil {
		return err
	}
	runtime.GC() // the profile is as of the last collection
	return errors.Join(pprof.Lookup("allocs").WriteTo(file, 0), file.Close())
}
