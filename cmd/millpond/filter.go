package main

import (
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/millpond-mq/millpond/dlq"
	"github.com/millpond-mq/millpond/internal/failure"
	"github.com/millpond-mq/millpond/internal/retire"
)

func reasons() []string {
	var names []string
	for _, reason := range []failure.Reason{failure.Rejected, failure.Expired, failure.Overflow, failure.Crashed, retire.Reason, dlq.NoRoute} {
		names = append(names, string(reason))
	}
	return names
}

func parseReason(text string) (failure.Reason, error) {
	if text = strings.ToLower(text); !slices.Contains(reasons(), text) {
		return "", fmt.Errorf("the reasons are %s", strings.Join(reasons(), ", "))
	}
	return failure.Reason(text), nil
}

func registerFilter(cmd *cobra.Command, f *dlq.Filter) {
	flags := cmd.Flags()
	flags.StringArrayVar(&f.UUIDs, "uuid", nil, "only letters with this `UUID`; may be repeated")
	flags.Var(typed(&f.Reason, "reason", parseReason), "reason", "only letters parked for this reason, such as rejected or expired")
	flags.Var(verbatim(&f.Topic, "topic"), "topic", "only letters of exactly this topic")
	flags.Var(verbatim(&f.Error, "text"), "error", "only letters whose error has this text, in any case")
	flags.Var(&value{kind: "pattern", set: func(pattern string) error {
		f.Where = func(l dlq.Letter) bool { return l.Pattern() == pattern || inert(l.Pattern()) == pattern }
		return nil
	}}, "group", "only letters of this pattern, as 'dlq groups' prints it")
	flags.Var(typed(&f.Since, "time", parsePast), "since", "only letters that last failed since this time, or so long ago")
	flags.Var(typed(&f.Until, "time", parsePast), "until", "only letters that last failed before this time, or so long ago")
	flags.Var(metadata(&f.Metadata), "metadata", "only letters with this metadata; may be repeated")
	cobra.CheckErr(cmd.RegisterFlagCompletionFunc("reason", cobra.FixedCompletions(reasons(), cobra.ShellCompDirectiveNoFileComp)))
}

// checkFilter refuses a filter that can match nothing. A command with the flag
// --all changes the queue, and must be told which letters.
func checkFilter(cmd *cobra.Command, f dlq.Filter) error {
	switch {
	case slices.Contains(f.UUIDs, ""):
		return usage(errors.New("a UUID is empty"))
	case !f.Until.IsZero() && !f.Since.Before(f.Until):
		return usage(fmt.Errorf("--since (%s) is not before --until (%s)", clock(f.Since), clock(f.Until)))
	case cmd.Flags().Lookup("all") != nil && reflect.ValueOf(f).IsZero():
		return usage(errors.New("say which letters: give UUIDs, a filter such as --error, or --all"))
	}
	return nil
}

// observe has see called with each letter that the filter picks.
func observe(f *dlq.Filter, see func(dlq.Letter)) {
	where := f.Where
	f.Where = func(l dlq.Letter) bool {
		if where != nil && !where(l) {
			return false
		}
		see(l)
		return true
	}
}

// expectUUIDs returns a check, for after the work, that each UUID named was found.
func expectUUIDs(q *dlq.Queue, f *dlq.Filter) (check func() error) {
	missing := map[string]bool{}
	for _, uuid := range f.UUIDs {
		missing[uuid] = true
	}
	named := len(missing)
	if named > 0 {
		observe(f, func(l dlq.Letter) { delete(missing, l.Message.UUID) })
	}
	return func() error {
		if len(missing) == 0 {
			return nil
		}
		return exitError{fmt.Errorf("queue %q has no matching letter for %d of %s, such as %q",
			q.Name(), len(missing), count(named, "UUID"), slices.Min(slices.Collect(maps.Keys(missing)))), exitNotFound}
	}
}
