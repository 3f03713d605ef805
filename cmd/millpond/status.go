package main

import (
	"cmp"
	"fmt"
	"os"

	"github.com/jedib0t/go-pretty/v6/table"
	"github.com/spf13/cobra"

	"github.com/millpond-mq/millpond/internal/survey"
)

func statusCommand(t *target) *cobra.Command {
	var asJSON bool
	cmd := &cobra.Command{
		Use:   "status",
		Short: "Count each handler's messages, and those that wait",
		Long: `Count each handler's ready, running and dead messages, what is in the wait queues,
and the due messages that no queue took. Running includes what consumers have
prefetched. The counts come from the management API, and are a few seconds old.`,
		Example: `  millpond status
  millpond status --json | jq '[.handlers[].dead] | add'`,
		Args:              arguments,
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: func(cmd *cobra.Command, _ []string) error {
			s, err := t.survey()
			if err != nil {
				return err
			}
			snapshot, err := s.Snapshot(cmd.Context())
			switch {
			case err != nil:
				return err
			case asJSON:
				return printJSON(snapshot)
			case len(snapshot.Handlers) == 0:
				fmt.Printf("No handler has a queue in virtual host %q.\n", s.VHost)
			default:
				err = printHandlers(snapshot.Handlers)
			}
			if err = cmp.Or(err, printWaiting(snapshot)); snapshot.Uncounted > 0 {
				fmt.Fprintf(os.Stderr, "\nRabbitMQ has no figures yet for %s, as just after a start. They count as empty here.\n",
					count(snapshot.Uncounted, "queue"))
			}
			return err
		},
	}
	cmd.Flags().BoolVar(&asJSON, "json", false, "print one JSON object")
	return cmd
}

func printHandlers(handlers []survey.Handler) error {
	rows := make([]table.Row, len(handlers))
	for i, h := range handlers {
		rows[i] = table.Row{inert(h.Queue), h.Ready, h.Running, h.Dead, h.Consumers, ""}
		if h.Shared {
			rows[i][5] = "parks in " + inert(h.DeadLetterQueue)
		} else if h.DeadOnly {
			rows[i][5] = "dead letters only"
		}
	}
	return printTable(table.Row{"queue", "ready", "running", "dead", "consumers", ""}, rows, false)
}

func printWaiting(snapshot survey.Snapshot) error {
	var (
		total int
		rows  []table.Row
	)
	for _, w := range snapshot.Waiting {
		if total += w.Messages; w.Messages > 0 {
			rows = append(rows, table.Row{inert(w.Name), w.Messages})
		}
	}
	if total > 0 {
		fmt.Println()
		if err := printTable(table.Row{"wait queue", "messages"}, rows, false); err != nil {
			return err
		}
	}
	_, err := fmt.Printf("\nWaiting: %d\nUnrouted: %d\n", total, snapshot.Unrouted)
	return err
}
