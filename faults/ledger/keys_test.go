package ledger_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/millpond-mq/millpond/faults/ledger"
)

func TestKeyedTotals(t *testing.T) {
	const (
		due    = ledger.Time(time.Second)
		inTime = due - ledger.Time(ledger.Notice)
	)
	entry := func(event ledger.Event, at ledger.Time) ledger.Entry {
		return ledger.Entry{Event: event, ID: 1, Due: due, Attempt: 1, At: at}
	}
	var (
		tried, handled      = entry(ledger.Cancelling, 1), entry(ledger.Handled, due)
		replacing, late     = entry(ledger.Replacing, 1), entry(ledger.Cancelled, inTime+1)
		successor           = ledger.Entry{Event: ledger.Handled, ID: ledger.ID(1).Replacement(), Due: due, Attempt: 1, At: due}
		failed              = ledger.Entry{Event: ledger.Failed, ID: 1, Due: due, Attempt: 1, At: due, RetryDue: due.Add(ledger.Notice)}
		retried             = ledger.Entry{Event: ledger.Handled, ID: 1, Due: due, Attempt: 2, At: failed.RetryDue}
		afterOutage         = entry(ledger.Handled, late.At.Add(ledger.Handover))
		cancelled, replaced = entry(ledger.Cancelled, inTime), entry(ledger.Replaced, inTime)
	)
	type entries = []ledger.Entry
	for name, c := range map[string]struct {
		entries entries
		deleted [2]ledger.Time // the stream, from and to
		want    ledger.Totals
	}{
		"left alone and handled": {entries: entries{handled}},
		"left alone and lost":    {want: ledger.Totals{Lost: 1}},
		"cut short and dropped":  {entries: entries{tried}},
		"cut short and handled":  {entries: entries{tried, handled}},
		"cancelled too late":     {entries: entries{tried, late, handled}, want: ledger.Totals{Cancelled: 1}},
		"cancelled in a backlog": {entries: entries{late, afterOutage}, want: ledger.Totals{Cancelled: 1, Revived: 1, Lateness: afterOutage.At.Sub(due)}},
		"cancelled and retried":  {entries: entries{late, failed, retried}, want: ledger.Totals{Cancelled: 1, Revived: 1}},
		"half replaced, old one": {entries: entries{replacing, handled}},
		"half replaced, new one": {entries: entries{replacing, successor}},
		"half replaced, neither": {entries: entries{replacing}, want: ledger.Totals{Lost: 1}},
		"cancelled and dropped":  {entries: entries{tried, cancelled}, want: ledger.Totals{Cancelled: 1}},
		"cancelled and handled":  {entries: entries{handled, cancelled, tried}, want: ledger.Totals{Cancelled: 1, Revived: 1}},
		"cancelled and failed":   {entries: entries{cancelled, entry(ledger.Failed, due)}, want: ledger.Totals{Cancelled: 1, Revived: 1}},
		"replaced and dropped":   {entries: entries{replacing, replaced}, want: ledger.Totals{Replaced: 1}},
		"replaced and handled":   {entries: entries{replacing, replaced, handled}, want: ledger.Totals{Replaced: 1, Revived: 1}},

		"stream deleted after the cancel":  {entries{cancelled, handled}, [2]ledger.Time{inTime, due}, ledger.Totals{Cancelled: 1, Excused: 1}},
		"stream deleted before the cancel": {entries{cancelled, handled}, [2]ledger.Time{1, 2}, ledger.Totals{Cancelled: 1, Revived: 1}},
		"stream deleted after the run":     {entries{cancelled, handled}, [2]ledger.Time{due + 1, due + 2}, ledger.Totals{Cancelled: 1, Revived: 1}},
	} {
		t.Run(name, func(t *testing.T) {
			books := ledger.New(1)
			books.Forget(c.deleted[0], c.deleted[1])
			for _, e := range append(c.entries, ledger.Order{ID: 1, Due: due, Key: "k"}.Confirmation()) {
				books.Enter(e)
			}
			c.want.Confirmed, c.want.Keyed = 1, 1
			assert.Equal(t, c.want, books.Totals())
		})
	}
}
