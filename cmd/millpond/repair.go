package main

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/millpond-mq/millpond/dlq"
)

// onLetters is onQueue for a command that takes letters out.
func (j *job) onLetters(t *target, cmd *cobra.Command, change func(ctx context.Context, dryRun bool) error) *cobra.Command {
	registerFilter(cmd, &j.filter)
	cmd.Flags().BoolVar(&j.filter.All, "all", false, "every letter, unless a filter is given too")
	dryRun := cmd.Flags().Bool("dry-run", false, "only say what would be done")
	return j.onQueue(t, cmd, func(ctx context.Context) error { return change(ctx, *dryRun) })
}

func (j *job) conclude(verb string, n int, err error) error {
	j.summarize(verb, n, "from", err)
	return err
}

func replayCommand(t *target) *cobra.Command {
	var (
		j     job
		to    string
		rate  float64
		after time.Duration
	)
	cmd := &cobra.Command{
		Use:   "replay QUEUE [UUID...]",
		Short: "Send dead letters to their handler again",
		Long: `Send dead letters to the handler that failed, and to no other, with their retries
fresh. An unrouted message goes to its destination. A letter leaves only when its
replay is confirmed, so stopping midway loses nothing.`,
		Example: `  millpond dlq replay orders_pay --all --rate 50/s
  millpond dlq replay orders_pay --error timeout --since 2h --dry-run
  millpond dlq replay unrouted --all`,
	}
	cmd.Flags().Var(verbatim(&to, "queue"), "to", "replay into this queue instead")
	cmd.Flags().Var(typed(&rate, "rate", parseRate), "rate", "at most so many, such as 100/s or 30/m")
	cmd.Flags().Var(typed(&after, "duration", parseDuration), "after", "let each arrive after this delay")
	cobra.CheckErr(cmd.RegisterFlagCompletionFunc("to", t.completeQueues()))

	return j.onLetters(t, cmd, func(ctx context.Context, dryRun bool) error {
		verb, options, origins := "Replayed", []dlq.ReplayOption{dlq.After(after)}, map[string]bool{}
		if dryRun {
			verb, options = "Would replay", append(options, dlq.DryRun())
		}
		if to != "" {
			options = append(options, dlq.To(handlerQueue(to)))
		} else {
			observe(&j.filter, func(l dlq.Letter) {
				if l.Queue != "" && l.Queue != handlerQueue(j.queue.Name()) { // as in a shared queue, or after an import
					origins[l.Queue] = true
				}
			})
		}
		if rate > 0 {
			options = append(options, dlq.AtRate(rate))
		}
		n, err := j.watched("Replaying").Replay(ctx, j.filter, options...)
		if err = j.conclude(verb, n, err); err == nil && len(origins) > 0 {
			fmt.Printf("Each letter goes to the queue where it failed, such as %.500s.\n", inert(strings.Join(slices.Sorted(maps.Keys(origins)), ", ")))
		}
		return err
	})
}

func discardCommand(t *target) *cobra.Command {
	var (
		j   job
		yes bool
	)
	cmd := &cobra.Command{
		Use:        "discard QUEUE [UUID...]",
		Short:      "Delete dead letters for good",
		SuggestFor: []string{"delete", "purge", "rm"},
		Example: `  millpond dlq discard orders_pay --until 30d
  millpond dlq export orders_pay old.jsonl --until 2027-01-01 && millpond dlq discard orders_pay --until 2027-01-01`,
	}
	cmd.Flags().BoolVarP(&yes, "yes", "y", false, "do not ask")

	return j.onLetters(t, cmd, func(ctx context.Context, dryRun bool) error {
		if dryRun {
			n, err := j.watched("Counting").Count(ctx, j.filter)
			return j.conclude("Would discard", n, err)
		}
		if !yes {
			n, err := j.pin(ctx)
			if err != nil || n == 0 {
				return j.conclude("Discarded", 0, err)
			}
			if err := confirm(ctx, fmt.Sprintf("Discard %s from %s for good?", count(n, "letter"), j.queue.Name())); err != nil {
				return err
			}
		}
		n, err := j.watched("Discarding").Discard(ctx, j.filter)
		return j.conclude("Discarded", n, err)
	})
}

// pin counts the letters that match, and holds the filter to them. What arrives
// while a person thinks is then no part of their answer.
func (j *job) pin(ctx context.Context) (n int, err error) {
	defer j.progress.clear()
	var seen dlq.Seen
	for letter, err := range j.watched("Counting").List(ctx, j.filter) {
		if err != nil {
			return 0, err
		}
		seen.Add(letter)
	}
	j.filter.Seen = &seen
	return seen.Count, nil
}
