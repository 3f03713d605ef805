package main

import (
	"context"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/millpond-mq/millpond/broker"
	"github.com/millpond-mq/millpond/dlq"
)

func dlqCommand(t *target) *cobra.Command {
	return withSubcommands(&cobra.Command{
		Use:   "dlq",
		Short: "Read, replay, discard, export and import dead letters",
		Long: `Read, replay, discard, export and import dead letters.

QUEUE is a handler's queue, with or without .dlq, or "unrouted" for the due
messages that no queue took. Looking loses and reorders nothing, but only one
person can be at a queue at a time.`,
	}, listCommand(t), showCommand(t), groupsCommand(t), replayCommand(t), discardCommand(t), exportCommand(t), importCommand(t))
}

// job is one run of a dlq command.
type job struct {
	queue    *dlq.Queue
	filter   dlq.Filter
	file     string // empty for the standard input or output
	progress progress
	cutShort bool // by --limit
}

// watched is the queue with a progress bar, which must be cleared before printing.
func (j *job) watched(label string) *dlq.Queue {
	j.progress = progress{label: label}
	return j.queue.WithProgress(j.progress.report)
}

// summarize tells what was done, even of work that then failed.
func (j *job) summarize(verb string, n int, place string, err error) {
	j.progress.clear()
	if err == nil || n > 0 {
		fmt.Printf("%s %s %s %s.\n", verb, count(n, "letter"), place, j.queue.Name())
	}
}

// onQueue completes a command whose arguments are a queue, and then UUIDs or a file.
func (j *job) onQueue(t *target, cmd *cobra.Command, work func(context.Context) error) *cobra.Command {
	cmd.Args, cmd.ValidArgsFunction = arguments, t.completeArguments
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if !strings.Contains(cmd.Use, "FILE") {
			j.filter.UUIDs = append(j.filter.UUIDs, args[1:]...)
		} else if len(args) > 1 && args[1] != "-" {
			j.file = args[1]
		}
		if err := checkFilter(cmd, j.filter); err != nil {
			return err
		}
		return t.connected(cmd.Context(), func(b *broker.Broker) error {
			defer j.progress.clear()
			j.queue = dlq.Open(b, args[0])
			checkFound := expectUUIDs(j.queue, &j.filter)
			if err := work(cmd.Context()); err != nil || j.cutShort {
				return err
			}
			return checkFound()
		})
	}
	return cmd
}
