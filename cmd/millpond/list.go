package main

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/jedib0t/go-pretty/v6/table"
	"github.com/spf13/cobra"

	"github.com/millpond-mq/millpond/dlq"
)

func listCommand(t *target) *cobra.Command {
	var (
		j      job
		asJSON bool
		limit  uint
	)
	cmd := &cobra.Command{
		Use:     "list QUEUE",
		Aliases: []string{"ls"},
		Short:   "List dead letters, oldest first",
		Example: `  millpond dlq list orders_pay --since 2h
  millpond dlq list orders_pay --json | jq -r .uuid`,
	}
	registerFilter(cmd, &j.filter)
	cmd.Flags().BoolVar(&asJSON, "json", false, "print one JSON object for each letter, payload included")
	cmd.Flags().UintVarP(&limit, "limit", "n", 0, "stop after so many letters")

	return j.onQueue(t, cmd, func(ctx context.Context) error {
		var (
			page letterTable
			n    uint
		)
		for letter, err := range j.queue.List(ctx, j.filter) {
			if err == nil && asJSON {
				err = printJSON(jsonOf(letter))
			} else if err == nil {
				err = page.add(letter)
			}
			if err != nil {
				return err
			}
			if n++; n == limit {
				j.cutShort = true
				break
			}
		}
		if n == 0 && !asJSON {
			j.sayNone()
		}
		return page.flush()
	})
}

func (j *job) sayNone() { fmt.Fprintf(os.Stderr, "No letters found in %s.\n", j.queue.Name()) }

// letterTable prints in pages, so that a long queue needs no more memory than a short one.
type letterTable struct{ rows []table.Row }

func (t *letterTable) add(l dlq.Letter) error {
	const pageSize = 1000

	line, _, _ := strings.Cut(strings.TrimSpace(l.Error), "\n")
	t.rows = append(t.rows, table.Row{
		inert(l.Message.UUID), clock(l.LastFailure), inert(cmp.Or(string(l.Reason), "-")), l.Attempts, inert(fmt.Sprintf("%.200s", line)),
	})
	if len(t.rows) < pageSize {
		return nil
	}
	return t.flush()
}

func (t *letterTable) flush() error {
	rows := t.rows
	if t.rows = nil; len(rows) == 0 {
		return nil
	}
	return printTable(table.Row{"uuid", "last failure", "reason", "attempts", "error"}, rows, true)
}

func groupsCommand(t *target) *cobra.Command {
	var (
		j      job
		asJSON bool
	)
	cmd := &cobra.Command{
		Use:   "groups QUEUE",
		Short: "Count dead letters by their error",
		Long: `Count dead letters by their error, the largest group first. In a pattern, # stands
for a word with a digit, such as an id. The other commands take it as --group.`,
		Example: `  millpond dlq groups orders_pay
  millpond dlq replay orders_pay --group 'charge order #: status 503'`,
	}
	registerFilter(cmd, &j.filter)
	cmd.Flags().BoolVar(&asJSON, "json", false, "print one JSON object for each group")

	return j.onQueue(t, cmd, func(ctx context.Context) error {
		groups, err := j.watched("Reading").Groups(ctx, j.filter)
		j.progress.clear()
		switch {
		case err != nil:
			return err
		case asJSON:
			return printGroupsAsJSON(groups)
		case len(groups) == 0:
			j.sayNone()
			return nil
		}
		rows := make([]table.Row, len(groups))
		for i, g := range groups {
			rows[i] = table.Row{g.Count, inert(cmp.Or(string(g.Reason), "-")), clock(g.First), clock(g.Last), inert(g.Pattern)}
		}
		return printTable(table.Row{"count", "reason", "first", "last", "pattern"}, rows, false)
	})
}

func printGroupsAsJSON(groups []dlq.Group) error {
	type group struct {
		Count   int       `json:"count"`
		Reason  string    `json:"reason"`
		Pattern string    `json:"pattern"`
		Example string    `json:"example"`
		First   time.Time `json:"first,omitzero"`
		Last    time.Time `json:"last,omitzero"`
	}
	for _, g := range groups {
		if err := printJSON(group{g.Count, string(g.Reason), g.Pattern, g.Example, g.First, g.Last}); err != nil {
			return err
		}
	}
	return nil
}
