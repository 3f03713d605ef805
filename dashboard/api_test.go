package dashboard_test

import (
	"bytes"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/ThreeDotsLabs/watermill"
	"github.com/ThreeDotsLabs/watermill/message"
	amqp "github.com/rabbitmq/amqp091-go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/millpond-mq/millpond/dashboard"
	"github.com/millpond-mq/millpond/dlq"
	"github.com/millpond-mq/millpond/internal/testkit"
	"github.com/millpond-mq/millpond/router"
)

func TestALookKeepsOnePageAndABoundedNumberOfGroups(t *testing.T) {
	t.Parallel()
	s := newSite(t, dashboard.Config{})
	var messages []*message.Message
	for i := range 230 {
		messages = append(messages, failing(fmt.Sprint(i), fmt.Sprintf("bad %c%c", 'a'+i/26, 'a'+i%26), "x"))
	}
	s.park(messages...)

	v := s.look(request{})
	assert.Equal(t, 230, v.Total)
	assert.Len(t, v.Groups, 200)
	assert.Equal(t, 30, v.Ungrouped)
	assert.Len(t, v.Letters, 50)

	seen := map[string]bool{}
	for ; ; v = s.look(request{Before: v.Older}) {
		for _, l := range v.Letters {
			seen[l.UUID] = true
		}
		if v.Older == 0 {
			break
		}
	}
	assert.Len(t, seen, 230, "the pages cover the queue")
}

func TestLargeAndBinaryPayloadsAreShownSafely(t *testing.T) {
	t.Parallel()
	s := newSite(t, dashboard.Config{})
	s.park(failing("large", "no", strings.Repeat("€", 100_000)+"needle"), failing("binary", "no", "\xff\x00"))

	large := s.look(request{Search: "NEEDLE"}).Letters
	require.Len(t, large, 1)
	assert.True(t, large[0].Clipped)
	assert.Equal(t, 300_006, large[0].Size)
	assert.Equal(t, strings.Repeat("€", 65536/3), large[0].Text)
	assert.Equal(t, []byte{0xff, 0}, s.look(request{Search: "binary"}).Letters[0].Binary)
}

func TestWhatIsRedactedCannotBeSeenOrFoundButIsReplayed(t *testing.T) {
	t.Parallel()
	s := newSite(t, dashboard.Config{Redact: func(l *dlq.Letter) {
		l.Message.Payload = bytes.ReplaceAll(l.Message.Payload, []byte("secret"), []byte("***"))
		l.Error = strings.ReplaceAll(l.Error, "secret", "***")
		delete(l.Message.Metadata, "error")
	}})
	s.park(failing("a", "bad password secret", "password=secret"))

	shown := run[view](s, "letters", request{Search: "password=***"})
	assert.NotContains(t, shown.raw, "secret")
	require.Equal(t, 1, shown.Result.Matches)
	assert.Zero(t, s.look(request{Search: "secret"}).Matches)

	g := shown.Result.Groups[0]
	assert.Equal(t, "bad password ***", g.Pattern)
	assert.Equal(t, 1, s.repair("replay", request{Group: g.ID, Seen: g.Seen}))
	assert.Equal(t, []string{"password=secret"}, s.replayed(1))
}

func TestALetterIsToldFromOthersWithItsUUID(t *testing.T) {
	t.Parallel()
	s := newSite(t, dashboard.Config{})
	s.park(failing("twin", "no", "first"), failing("twin", "no", "second"), failing("twin", "no", "third"), failing("lone", "no", "fourth"))
	id := func(payload string) string { return s.look(request{Search: payload}).Letters[0].ID }

	second := id("second")
	assert.Equal(t, 1, s.repair("discard", request{Letters: []string{second}}))
	assert.Zero(t, s.repair("discard", request{Letters: []string{second}}), "a repeat finds nothing")
	assert.Equal(t, 2, s.repair("replay", request{Letters: []string{id("third"), id("fourth")}}))
	assert.Equal(t, []string{"first"}, s.parked())
	assert.ElementsMatch(t, []string{"third", "fourth"}, s.replayed(2))

	assert.True(t, s.log.Has(watermill.CapturedMessage{
		Level: watermill.InfoLogLevel, Msg: "Dashboard discard",
		Fields: watermill.LogFields{"queue": dead, "count": 1, "peer": "127.0.0.1:50000", "uuids": []string{"twin"}},
	}))
}

func TestLettersThatNoFilterTellsApartAreNotTakenAlong(t *testing.T) {
	t.Parallel()
	s := newSite(t, dashboard.Config{})
	s.Declare("pay", "orders", router.Config{})
	for _, body := range []string{"one", "two"} { // with neither UUID nor time
		require.NoError(t, s.Channel().PublishWithContext(t.Context(), "", dead, false, false, amqp.Publishing{Body: []byte(body)}))
	}
	s.AwaitDepth(dead, 2)
	letters := s.look(request{}).Letters

	assert.Contains(t, run[int](s, "discard", request{Letters: []string{letters[0].ID}}).Error, "choose both")
	assert.Len(t, s.parked(), 2)
	assert.Equal(t, 2, s.repair("discard", request{Letters: []string{letters[0].ID, letters[1].ID}}))
}

func TestOnlyWhatTheVisitorSawIsDiscarded(t *testing.T) {
	t.Parallel()
	s := newSite(t, dashboard.Config{})
	s.park(failing("a", "order 1 is late", "a"), failing("b", "order 2 is late", "b"), failing("c", "other", "c"))
	v := s.look(request{})
	s.park(failing("d", "order 3 is late", "d"))

	assert.NotEmpty(t, run[int](s, "discard", request{Seen: v.Seen}).Error, "nothing is chosen")
	assert.Equal(t, 2, s.repair("discard", request{Group: v.Groups[0].ID, Seen: v.Groups[0].Seen}))
	assert.Contains(t, run[int](s, "discard", request{All: true, Seen: v.Seen}).Error, "changed")
	assert.NotEmpty(t, run[int](s, "discard", request{All: true}).Error, "nothing was seen")
	assert.Equal(t, []string{"c", "d"}, s.parked())

	v = s.look(request{})
	require.NoError(t, s.Channel().Publish("", dead, false, false, amqp.Publishing{Body: []byte("counts as the oldest")}))
	s.AwaitDepth(dead, 3)
	assert.Equal(t, 2, s.repair("discard", request{All: true, Seen: v.Seen}))
	assert.Equal(t, []string{"counts as the oldest"}, s.parked())
}

func TestSearchFindsTextThatJSONHasEscaped(t *testing.T) {
	t.Parallel()
	s := newSite(t, dashboard.Config{})
	s.park(failing("a", "no", `{"name":"Zo\u00eb \u0026 co"}`), failing("b", "no", `C:\no JSON`))

	assert.Equal(t, 1, s.look(request{Search: "ZOË &"}).Matches)
}

func TestItsOwnRequestsTakeTurnsButAnotherOperatorMakesItBusy(t *testing.T) {
	t.Parallel()
	s := newSite(t, dashboard.Config{})
	s.park(testkit.Msgs("m", 20)...)

	var wg sync.WaitGroup
	for range 8 {
		wg.Go(func() { assert.Equal(t, 20, s.look(request{}).Total) })
	}
	wg.Wait()

	for _, err := range dlq.Open(s.Broker, queue).List(t.Context(), dlq.Filter{UUIDs: []string{"m0"}}) {
		require.NoError(t, err)
		assert.Equal(t, "busy", run[view](s, "letters", request{}).Kind)
	}
}

func TestLongWorkReportsProgress(t *testing.T) {
	t.Parallel()
	s := newSite(t, dashboard.Config{Redact: func(*dlq.Letter) { time.Sleep(30 * time.Millisecond) }})
	s.park(testkit.Msgs("m", 6)...)
	assert.Contains(t, run[view](s, "letters", request{}).raw, `{"done":4,"total":6}`)
}

func TestPollsShareOneCallOfTheManagementAPI(t *testing.T) {
	t.Parallel()
	var calls atomic.Int32
	api := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		calls.Add(1)
		fmt.Fprint(w, `[{"name":"q","messages_ready":3},{"name":"q.dlq","messages":5},
			{"name":"millpond.unrouted","messages":2},{"name":"millpond.wait.5s","messages":9}]`)
	}))
	defer api.Close()
	s := newSite(t, dashboard.Config{ManagementURL: api.URL})

	for range 5 {
		assert.Contains(t, serve(s, local(http.MethodGet, "/overview.json", "")).Body.String(), `"waiting":9,"ready":3,"dead":7}`)
	}
	assert.EqualValues(t, 1, calls.Load())
}
