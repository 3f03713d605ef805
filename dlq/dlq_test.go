package dlq_test

import (
	"bytes"
	"context"
	"errors"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"
	amqp "github.com/rabbitmq/amqp091-go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/millpond-mq/millpond/delayedpub"
	"github.com/millpond-mq/millpond/dlq"
	"github.com/millpond-mq/millpond/internal/testkit"
	"github.com/millpond-mq/millpond/middleware"
	"github.com/millpond-mq/millpond/router"
)

var (
	msg = testkit.Msg
	all = dlq.Filter{All: true}
)

// park has handler h of topic t fail the messages, with their metadata "error".
func park(t *testing.T, env *testkit.Env, messages ...*message.Message) *dlq.Queue {
	t.Helper()
	before := max(env.Depth("t_h.dlq"), 0)
	r := env.Consume("h", "t", router.Config{Retry: middleware.Schedule(), Concurrency: 64}, func(m *message.Message) error {
		return errors.New(m.Metadata["error"])
	})
	env.Publish("t", messages...)
	env.AwaitDepth("t_h.dlq", before+len(messages))
	require.NoError(t, r.Close())
	return dlq.Open(env.Broker, "t_h")
}

func list(t *testing.T, q *dlq.Queue, f dlq.Filter) (letters []dlq.Letter) {
	t.Helper()
	for letter, err := range q.List(t.Context(), f) {
		require.NoError(t, err)
		letters = append(letters, letter)
	}
	return letters
}

func uuids(letters []dlq.Letter) (names []string) {
	for _, letter := range letters {
		names = append(names, letter.Message.UUID)
	}
	return names
}

func failing(uuid, text string) *message.Message {
	m := msg(uuid)
	m.Metadata = message.Metadata{"error": text, "tenant": uuid[:1]}
	return m
}

func TestLookingNeverLosesReordersOrUsesUp(t *testing.T) {
	t.Parallel()
	env := testkit.New(t)
	q := park(t, env, testkit.Msgs("m", 4000)...)
	var order []string
	for letter, err := range q.List(t.Context(), dlq.Filter{}) {
		require.NoError(t, err)
		if order = append(order, letter.Message.UUID); len(order) == 50 {
			break
		}
	}
	whole := uuids(list(t, q, dlq.Filter{}))
	require.Len(t, whole, 4000)
	require.Equal(t, order, whole[:50])

	for i := range 22 { // more than RabbitMQ's default delivery limit
		ctx, cancel := context.WithCancel(t.Context())
		seen := 0
		for letter, err := range q.List(ctx, dlq.Filter{}) {
			if err != nil {
				require.ErrorIs(t, err, context.Canceled)
				break
			}
			require.Equal(t, whole[seen], letter.Message.UUID)
			if seen++; seen > 10*i && i%2 == 0 {
				break
			} else if seen > 10*i {
				cancel()
			}
		}
		cancel()
	}
	assert.Equal(t, whole, uuids(list(t, q, dlq.Filter{})))
}

func TestOneLookRightAfterAnotherIsNeverBusy(t *testing.T) {
	t.Parallel()
	env := testkit.New(t)
	q := park(t, env, failing("a", "down"))
	for range 100 {
		require.Len(t, list(t, q, dlq.Filter{}), 1)
	}
}

func TestLettersAreFilteredCountedAndGrouped(t *testing.T) {
	t.Parallel()
	env := testkit.New(t)
	park(t, env, failing("a1", "POST http://10.0.0.1:80/hook/7f3a: status 503"))
	between := time.Now()
	q := park(t, env, failing("b1", "POST http://10.0.0.22:80/hook/91bc: status 503"), failing("b2", "Order 17 not found\nstack"),
		failing("a2", "POST http://10.0.0.1:80/hook/7f3a: status 404"))

	groups, err := q.Groups(t.Context(), dlq.Filter{})
	require.NoError(t, err)
	require.Len(t, groups, 3)
	assert.Equal(t, "POST http://#.#.#.#:#/hook/#: status 503", groups[0].Pattern)
	assert.Equal(t, 2, groups[0].Count)
	assert.Contains(t, groups[0].Example, "91bc")
	assert.WithinRange(t, between, groups[0].First, groups[0].Last)
	assert.Equal(t, "Order # not found", groups[1].Pattern)

	for want, f := range map[string]dlq.Filter{
		"a1 a2 b1 b2": {},
		"a2 b2":       {UUIDs: []string{"b2", "a2", "unknown"}},
		"b2":          {Error: "order 17"},
		"a1 b1":       {Group: groups[0].Pattern, Reason: middleware.Rejected},
		"a1":          {Until: between},
		"a2":          {Since: between, Metadata: map[string]string{"tenant": "a"}},
		"":            {Reason: middleware.Expired},
	} {
		assert.ElementsMatch(t, strings.Fields(want), uuids(list(t, q, f)))
		n, err := q.Count(t.Context(), f)
		require.NoError(t, err)
		assert.Len(t, strings.Fields(want), n)
	}
	first := list(t, q, dlq.Filter{})[0]
	assert.Equal(t, []string{"t_h", "t", "h", "a1"}, []string{first.Queue, first.Topic, first.Handler, string(first.Message.Payload)})
	assert.Equal(t, 1, first.Attempts)
}

func TestSeenHoldsADiscardToTheLettersThatWereListed(t *testing.T) {
	t.Parallel()
	env := testkit.New(t)
	q := park(t, env, testkit.Msgs("m", 300)...)
	look := func(f dlq.Filter) dlq.Filter {
		var seen dlq.Seen
		for _, letter := range list(t, q, f) {
			seen.Add(letter)
		}
		f.Seen = &seen
		return f
	}
	everything := look(dlq.Filter{})
	most := look(dlq.Filter{Where: func(l dlq.Letter) bool { return l.Message.UUID != "m7" }})
	none := look(dlq.Filter{UUIDs: []string{"later0"}})
	park(t, env, testkit.Msgs("later", 300)...)

	n, err := q.Discard(t.Context(), none)
	require.NoError(t, err)
	assert.Zero(t, n)
	n, err = q.Discard(t.Context(), most)
	require.NoError(t, err)
	assert.Equal(t, 299, n)

	_, err = q.Discard(t.Context(), everything)
	require.ErrorIs(t, err, dlq.ErrChanged)
	left := uuids(list(t, q, dlq.Filter{}))
	assert.Len(t, left, 301)
	assert.Equal(t, "m7", left[0])
}

func TestSeenTellsLettersApartThatHaveNeitherUUIDNorTime(t *testing.T) {
	t.Parallel()
	env := testkit.New(t)
	env.Declare("h", "t", router.Config{})
	q, seen := dlq.Open(env.Broker, "t_h"), &dlq.Seen{}
	put := func(body string) {
		require.NoError(t, env.Channel().Publish("", q.Name(), false, false, amqp.Publishing{Body: []byte(body)}))
		env.AwaitDepth(q.Name(), 1)
	}
	put("seen")
	seen.Add(list(t, q, all)[0])
	_, err := q.Discard(t.Context(), all)
	require.NoError(t, err)
	put("unseen")

	_, err = q.Discard(t.Context(), dlq.Filter{Seen: seen})
	assert.ErrorIs(t, err, dlq.ErrChanged)
}

func TestATopicIsMatchedByItsWholeName(t *testing.T) {
	t.Parallel()
	env := testkit.New(t)
	for _, topic := range []string{"orders", "orders.due"} {
		env.Publish(topic, delayedpub.After(msg(topic), time.Millisecond))
	}
	env.AwaitDepth("millpond.unrouted", 2)
	q := dlq.Open(env.Broker, dlq.Unrouted)

	n, err := q.Discard(t.Context(), dlq.Filter{Topic: "orders"})

	require.NoError(t, err)
	assert.Equal(t, 1, n)
	assert.Equal(t, []string{"orders.due"}, uuids(list(t, q, dlq.Filter{})))
}

func TestAnEmptyFilterReplaysAndDiscardsNothing(t *testing.T) {
	t.Parallel()
	env := testkit.New(t)
	q := park(t, env, testkit.Msgs("m", 3000)...)
	order := uuids(list(t, q, dlq.Filter{}))
	count := func(n int, err error) int {
		require.NoError(t, err)
		return n
	}

	assert.Zero(t, count(q.Replay(t.Context(), dlq.Filter{})))
	assert.Zero(t, count(q.Discard(t.Context(), dlq.Filter{UUIDs: []string{}})))
	assert.Equal(t, 2, count(q.Discard(t.Context(), dlq.Filter{UUIDs: []string{order[7], order[2999]}})))
	assert.Equal(t, append(order[:7:7], order[8:2999]...), uuids(list(t, q, dlq.Filter{})))
	assert.Equal(t, 2998, count(q.Discard(t.Context(), all)))
	assert.Zero(t, env.Depth("t_h.dlq")+env.Depth("t_h"))
}

func TestASecondOperatorIsToldBusyOrTheTruth(t *testing.T) {
	t.Parallel()
	env := testkit.New(t)
	q := park(t, env, testkit.Msgs("m", 300)...)
	other := dlq.Open(testkit.On(t, env.VHost).Broker, "t_h.dlq")

	for range q.List(t.Context(), dlq.Filter{}) {
		for _, second := range []*dlq.Queue{q, other} {
			_, err := second.Count(t.Context(), dlq.Filter{})
			assert.ErrorIs(t, err, dlq.ErrBusy)
		}
		break
	}

	var operators sync.WaitGroup
	for _, each := range []*dlq.Queue{q, other, other} {
		operators.Go(func() {
			for answers := 0; answers < 5; {
				if n, err := each.Count(t.Context(), dlq.Filter{Reason: middleware.Rejected}); !errors.Is(err, dlq.ErrBusy) {
					assert.NoError(t, err)
					assert.Equal(t, 300, n)
					answers++
				}
			}
		})
	}
	operators.Wait()

	_, err := env.Channel().Consume("t_h.dlq", "", false, false, false, false, nil)
	require.NoError(t, err)
	_, err = q.Replay(t.Context(), all)
	assert.ErrorIs(t, err, dlq.ErrBusy)
}

func TestAMissingQueueIsNamed(t *testing.T) {
	t.Parallel()
	env := testkit.New(t)

	_, err := dlq.Open(env.Broker, "typo").Count(t.Context(), dlq.Filter{})
	assert.ErrorIs(t, err, dlq.ErrNoQueue)
	assert.ErrorContains(t, err, `"typo.dlq"`)
	_, err = dlq.Open(env.Broker, "").Discard(t.Context(), all)
	assert.ErrorContains(t, err, "queue is empty")
}

func TestAnExportSurvivesARoundTrip(t *testing.T) {
	t.Parallel()
	env, elsewhere := testkit.New(t), testkit.New(t)
	env.Declare("h", "t", router.Config{})
	env.Publish("t", delayedpub.ExpireAfter(msg("parked by the broker"), 0))
	env.AwaitDepth("t_h.dlq", 1)
	sent := amqp.Publishing{
		MessageId: "foreign", Body: []byte{0, 0xff}, Priority: 3, Timestamp: time.Unix(1_700_000_000, 0),
		Headers: amqp.Table{"n": int64(1) << 60, "nested": amqp.Table{"list": []any{int16(1), []byte{1}}}},
	}
	require.NoError(t, env.Channel().Publish("t", "key", false, false, sent))
	r := env.Consume("h", "t", router.Config{Retry: middleware.Schedule()}, func(*message.Message) error { return assert.AnError })
	env.AwaitDepth("t_h.dlq", 2)
	require.NoError(t, r.Close())
	from, to := dlq.Open(env.Broker, "t_h"), dlq.Open(elsewhere.Broker, "t_h")

	var export, again bytes.Buffer
	_, err := from.Export(t.Context(), dlq.Filter{}, &export)
	require.NoError(t, err)
	_, err = to.Import(t.Context(), strings.NewReader(export.String()+`{"format":1,"body":"","headers":{"CC":"t_h"}}`))
	require.ErrorContains(t, err, `record 3, on line 3: header "CC"`)
	require.Empty(t, elsewhere.Queues())
	n, err := to.Import(t.Context(), bytes.NewReader(export.Bytes()))
	require.NoError(t, err)
	assert.Equal(t, 2, n)

	_, err = to.Export(t.Context(), dlq.Filter{}, &again)
	require.NoError(t, err)
	assert.Equal(t, export.String(), again.String())
	assert.Equal(t, middleware.Expired, list(t, to, dlq.Filter{})[0].Reason)
	imported := elsewhere.Take("t_h.dlq", 2)[1]
	assert.Subset(t, imported.Headers, sent.Headers)
	assert.Equal(t, sent.Body, imported.Body)
}
