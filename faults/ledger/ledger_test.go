package ledger_test

import (
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/millpond-mq/millpond/faults/ledger"
)

// The one message of these tests is sent at 10 and due at 20.
var confirmed = ledger.Entry{Event: ledger.Confirmed, ID: 1, Sent: 10, Due: 20}

func run(event ledger.Event, handler, attempt int, at ledger.Time) ledger.Entry {
	e := confirmed
	e.Event, e.Handler, e.Attempt, e.At = event, handler, attempt, at
	if event == ledger.Failed {
		e.RetryDue = at + 10
	}
	return e
}

func TestTotals(t *testing.T) {
	for name, c := range map[string]struct {
		runs []ledger.Entry
		want ledger.Totals
	}{
		"on time":       {[]ledger.Entry{run(ledger.Handled, 0, 1, 20)}, ledger.Totals{}},
		"never":         {nil, ledger.Totals{Lost: 1}},
		"early":         {[]ledger.Entry{run(ledger.Handled, 0, 1, 19)}, ledger.Totals{Early: 1}},
		"twice":         {[]ledger.Entry{run(ledger.Handled, 0, 1, 90), run(ledger.Handled, 0, 1, 23)}, ledger.Totals{Duplicates: 1, Lateness: 3}},
		"never retried": {[]ledger.Entry{run(ledger.Failed, 0, 1, 20)}, ledger.Totals{Lost: 1}},
		"retried early": {[]ledger.Entry{run(ledger.Failed, 0, 1, 20), run(ledger.Handled, 0, 2, 29)}, ledger.Totals{Early: 1}},
		"never parked":  {[]ledger.Entry{run(ledger.GaveUp, 0, 1, 20)}, ledger.Totals{Lost: 1}},
	} {
		t.Run(name, func(t *testing.T) {
			books := ledger.New(1)
			for _, e := range append(c.runs, confirmed) {
				books.Enter(e)
			}
			c.want.Confirmed = 1
			assert.Equal(t, c.want, books.Totals())
		})
	}
}

func TestEveryHandlerIsOwedTheMessage(t *testing.T) {
	books := ledger.New(2)
	books.Enter(confirmed)
	books.Enter(run(ledger.Handled, 0, 1, 20))
	books.Enter(run(ledger.Failed, 1, 1, 25))
	assert.Equal(t, []ledger.Debt{{ID: 1, Handler: 1, Attempt: 2, Since: 25, Due: 35}}, books.Debts(10))

	books.Keep(1, 1)
	assert.Empty(t, books.Debts(10))
}

func TestRecoveryNeedsANewMessageOnEveryRoute(t *testing.T) {
	r := ledger.NewRecovery(10, 1, ledger.Route{}, ledger.Route{Delay: 10})
	r.Enter(run(ledger.Handled, 0, 1, 27))
	r.Enter(ledger.Entry{Event: ledger.Handled, Attempt: 1, Sent: 9, Due: 9, At: 11})
	_, _, resumed := r.Took()
	assert.False(t, resumed)

	r.Enter(ledger.Entry{Event: ledger.Handled, Attempt: 1, Sent: 12, Due: 12, At: 13})
	took, _, resumed := r.Took()
	assert.True(t, resumed)
	assert.Equal(t, time.Duration(7), took)
}

func TestRecoveryTellsKeyedMessagesAndRetriesFromOthers(t *testing.T) {
	for route, e := range map[ledger.Route]ledger.Entry{
		{Keyed: true}: {Attempt: 1, Sent: 10, Due: 15, At: 20, Keyed: true},
		{Retry: true}: {Attempt: 2, Sent: 10, Due: 10, At: 20},
	} {
		r := ledger.NewRecovery(10, 1, ledger.Route{}, route)
		r.Enter(ledger.Entry{Attempt: 1, Sent: 10, Due: 10, At: 11})
		_, missing, resumed := r.Took()
		assert.False(t, resumed)
		assert.Equal(t, route, missing)

		r.Enter(e)
		_, _, resumed = r.Took()
		assert.True(t, resumed)
	}
}

func TestADeadLetterNeedsAHandlerThatGaveUp(t *testing.T) {
	books := ledger.New(2)
	books.Enter(confirmed)
	books.Enter(run(ledger.GaveUp, 0, 1, 25))
	books.Park(confirmed.ID, 0)
	books.Park(confirmed.ID, 1)

	assert.Zero(t, books.Totals().Lost)
	assert.Equal(t, 1, books.Totals().Misparked)
}

func TestRecoveryBeginsWithTheBacklogThatLeadsToANewMessage(t *testing.T) {
	const second = ledger.Time(time.Second)
	r := ledger.NewRecovery(second, 1, ledger.Route{})
	for _, at := range []ledger.Time{1, 4, 5, 6} {
		r.Enter(ledger.Entry{Event: ledger.Handled, Attempt: 1, At: at * second})
	}
	r.Enter(ledger.Entry{Event: ledger.Handled, Attempt: 1, Sent: second, Due: second, At: 7 * second})
	took, _, _ := r.Took()
	assert.Equal(t, 3*time.Second, took)
}

func TestATailReadsEachWholeLineOnce(t *testing.T) {
	path := filepath.Join(t.TempDir(), "journal")
	journal, err := ledger.OpenJournal(path)
	require.NoError(t, err)
	written := []ledger.Entry{confirmed, run(ledger.Failed, 3, 2, 25), {Keyed: true}}
	require.NoError(t, journal.Write(written...))
	text, err := os.ReadFile(path)
	require.NoError(t, err)

	var read []ledger.Entry
	tail := ledger.Tail{Path: path}
	for _, part := range [][]byte{text[:len(text)-2], text} {
		require.NoError(t, os.WriteFile(path, part, 0o600))
		require.NoError(t, tail.Read(func(e ledger.Entry) { read = append(read, e) }))
	}
	assert.Equal(t, written, read)
}
