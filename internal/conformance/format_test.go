package conformance_test

import (
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"maps"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"
	amqp "github.com/rabbitmq/amqp091-go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/millpond-mq/millpond/broker"
	"github.com/millpond-mq/millpond/delayedpub"
	"github.com/millpond-mq/millpond/internal/driver"
	"github.com/millpond-mq/millpond/internal/testkit"
	"github.com/millpond-mq/millpond/internal/topology"
	"github.com/millpond-mq/millpond/internal/wheel"
	"github.com/millpond-mq/millpond/internal/wire"
	"github.com/millpond-mq/millpond/middleware"
	"github.com/millpond-mq/millpond/router"
)

// Messages wait in the stored format for years. A line of these files may be
// added, but changing one needs a tested migration.
var update = flag.Bool("update", false, "rewrite the files of the stored format")

func golden(t *testing.T, name string, lines []string) {
	t.Helper()
	path, got := "testdata/"+name, strings.Join(lines, "\n")+"\n"
	if *update {
		require.NoError(t, os.WriteFile(path, []byte(got), 0o600))
	}
	want, err := os.ReadFile(path)
	require.NoError(t, err)
	assert.Equal(t, string(want), got)
}

// short abbreviates the padding that starts each key of a route.
func short(s string) string { return strings.ReplaceAll(s, "~"+strings.Repeat(".", 15)+"~", "…") }

func TestTheStoredNamesAndArguments(t *testing.T) {
	t.Parallel()
	r := testkit.New(t, broker.Config{MaxKeyedDelay: 90 * 24 * time.Hour}).Router(router.Config{Service: "shop"})
	none := func(*message.Message) error { return nil }
	r.Consume("plain", "orders", none)
	r.Consume("ttl", "orders", none, router.Config{TTL: time.Minute, DeadLetters: router.DeadLetters{Exchange: "dlx", RoutingKey: "key"}})
	r.Consume("bounded", "orders", none, router.Config{MaxLength: 10})
	r.WatchDeadLetters("watch", r.Queue("plain"), none)
	text, err := r.Definitions("orders")
	require.NoError(t, err)

	var definitions map[string][]struct {
		Name, Type, Source, Destination string
		Key                             string `json:"routing_key"`
		Arguments                       map[string]json.RawMessage
	}
	require.NoError(t, json.Unmarshal(text, &definitions))
	// Of the wheel, the first queue of each level stands for the others.
	otherHop := regexp.MustCompile(`\.wait\.`)
	sample := regexp.MustCompile(`\.wait\.(0ms|1s|1m|1h|1d|30d|360d)$`)
	var lines []string
	for _, kind := range []string{"exchanges", "queues", "bindings"} {
		for _, d := range definitions[kind] {
			if name := d.Name + d.Destination; otherHop.MatchString(name) && !sample.MatchString(name) {
				continue
			}
			line := fmt.Sprintf("%s %s", d.Name, d.Type)
			if kind == "bindings" {
				line = fmt.Sprintf("%s -[%s]-> %s", d.Source, short(d.Key), d.Destination)
			}
			for _, name := range slices.Sorted(maps.Keys(d.Arguments)) {
				line += fmt.Sprintf(" %s=%s", name, d.Arguments[name])
			}
			lines = append(lines, kind+": "+strings.Join(strings.Fields(line), " "))
		}
	}
	for _, delay := range []time.Duration{30 * time.Minute, 90*time.Minute + 250*time.Millisecond} {
		to := topology.Address{Exchange: topology.Exchange{Name: "orders", Kind: "fanout"}}
		path := topology.Prefix("millpond").Through(wheel.Plan(delay, 0).Hops, to)
		lines = append(lines, fmt.Sprintf("route of %s: %s", delay, short(strings.Join(path.BCC, " "))))
	}
	golden(t, "topology.txt", lines)
}

func TestTheStoredHeaders(t *testing.T) {
	t.Parallel()
	env := testkit.New(t, broker.Config{Resolution: time.Hour})
	r := env.Router(router.Config{Retry: middleware.Schedule(2 * time.Hour)})
	r.Consume("retries", "orders", func(*message.Message) error { return errors.New("declined") })
	r.Consume("parks", "orders", func(*message.Message) error { return middleware.Permanent(errors.New("declined")) })
	require.NoError(t, r.Start(t.Context()))
	order := func() *message.Message {
		m := testkit.Msg("id")
		m.Metadata = message.Metadata{"order": "42", "CC": "text"}
		return delayedpub.ExpireAfter(m, 24*time.Hour)
	}

	env.Publish("orders", order(), delayedpub.Keyed(delayedpub.After(order(), time.Hour), "key"))

	var lines []string
	for _, queue := range []string{"millpond.wait.1h", "millpond.wait.2h", "orders_parks.dlq"} {
		headers := env.Take(queue, 1)[0].Headers
		maps.DeleteFunc(headers, func(name string, _ any) bool { return strings.HasPrefix(name, "x-") || name == "BCC" })
		lines = append(lines, describe(queue, headers)...)
	}

	// These are written only for a priority, a replay, and an export of a diverted message.
	out := driver.Outgoing{To: topology.Address{Queue: "q"}, Message: amqp.Publishing{Priority: 3, Headers: amqp.Table{}}}
	wire.Delay(&out, wire.Wait{Due: time.Now().Add(time.Hour)})
	lines = append(lines, describe("with a priority", out.Message.Headers)...)
	lines = append(lines, describe("replayed", wire.Replay(&amqp.Delivery{RoutingKey: "key"}, time.Now()).Headers)...)
	out.Message.Headers["x-death"] = []any{amqp.Table{"time": time.Now()}}
	lines = append(lines, describe("diverted", wire.Store(&amqp.Delivery{Headers: out.Message.Headers}).Headers)...)
	golden(t, "headers.txt", lines)
}

func describe(queue string, headers amqp.Table) (lines []string) {
	for _, name := range slices.Sorted(maps.Keys(headers)) {
		value := fmt.Sprintf("%#v", headers[name])
		if _, err := time.Parse(`"2006-01-02T15:04:05.999999999Z"`, value); err == nil {
			value = "a time in RFC 3339"
		} else if regexp.MustCompile(`^"[0-9a-f]{8,16}"$`).MatchString(value) {
			value = "64 bits in hex"
		}
		lines = append(lines, fmt.Sprintf("%s: %s = %s", queue, name, value))
	}
	return lines
}
