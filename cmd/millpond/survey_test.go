package main

import (
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"
	rabbithole "github.com/michaelklishin/rabbit-hole/v3"
	amqp "github.com/rabbitmq/amqp091-go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/millpond-mq/millpond/delayedpub"
	"github.com/millpond-mq/millpond/internal/doctor"
	"github.com/millpond-mq/millpond/internal/rabbittest"
	"github.com/millpond-mq/millpond/internal/survey"
	"github.com/millpond-mq/millpond/internal/testkit"
	"github.com/millpond-mq/millpond/router"
)

// eventually waits out the management API's statistics.
func (s *shell) eventually(check func(*assert.CollectT)) {
	s.t.Helper()
	require.EventuallyWithT(s.t, check, testkit.Patience, 500*time.Millisecond)
}

func TestStatusCountsEachHandler(t *testing.T) {
	s := newShell(t)
	s.park(testkit.Msg("dead"))
	gate, open := testkit.Gate()
	defer open()
	s.Consume("ship", "orders", router.Config{Prefetch: 1, DeadLetters: router.DeadLetters{Queue: "shop"}}, func(*message.Message) error {
		<-gate
		return nil
	})
	s.Publish("orders", testkit.Msgs("m", 3)...)
	s.ok("publish", "orders", "later", "--after", "3d")
	s.Publish("nobody", delayedpub.After(testkit.Msg("lost"), time.Millisecond))

	s.eventually(func(t *assert.CollectT) {
		snapshots := decodeLines[survey.Snapshot](t, s.run("status", "--json").stdout)
		require.Len(t, snapshots, 1)
		assert.Equal(t, []survey.Handler{
			{Queue: "orders_pay", DeadLetterQueue: "orders_pay.dlq", Ready: 3, Dead: 1},
			{Queue: "orders_ship", DeadLetterQueue: "shop.dlq", Ready: 2, Running: 1, Consumers: 1, Shared: true},
			{Queue: "shop", DeadLetterQueue: "shop.dlq", DeadOnly: true},
		}, snapshots[0].Handlers)
		assert.Regexp(t, `(?s)orders_pay +3 +0 +1 +0\n.*parks in shop.dlq.*Waiting: 1\nUnrouted: 1\n`, s.run("status").stdout)
	})
	assert.Equal(t, "orders_pay\norders_ship\n:4\n", s.ok("__complete", "dlq", "list", "ord"))
}

// awaitFindings waits for exactly these findings, each as its check and places.
func (s *shell) awaitFindings(want ...string) {
	s.t.Helper()
	s.eventually(func(t *assert.CollectT) {
		o := s.run("doctor", "--json")
		var got []string
		for _, f := range decodeLines[doctor.Finding](t, o.stdout) {
			got = append(got, f.Check+" "+strings.Join(f.Where, " "))
		}
		assert.ElementsMatch(t, want, got)
		assert.Equal(t, min(len(want), 1)*exitFindings, o.code, o.stderr)
	})
}

func TestDoctorPassesAHealthyBroker(t *testing.T) {
	s := newShell(t)
	s.Listen("pay", "orders")
	s.Publish("orders", delayedpub.After(testkit.Msg("m"), time.Hour))
	s.SetPolicy(`\.wait\.`, rabbithole.PolicyDefinition{"message-ttl": (2 * time.Hour).Milliseconds(), "overflow": "reject-publish"})
	s.eventually(func(t *assert.CollectT) {
		q, err := s.API.GetQueue(s.Name, "millpond.wait.1h")
		require.NoError(t, err)
		assert.Equal(t, "test", q.Policy)
	})
	s.awaitFindings()
}

func TestDoctorFindsPoliciesThatBreakAPromise(t *testing.T) {
	s := newShell(t)
	s.Listen("pay", "orders")
	s.Publish("orders", delayedpub.After(testkit.Msg("m"), time.Hour))
	s.SetPolicy(`^(?!orders_pay$).*(1h|dlq)`, rabbithole.PolicyDefinition{"message-ttl": 600_000, "delivery-limit": 5, "overflow": "drop-head"})

	s.awaitFindings("policy millpond.wait.1h", "policy millpond.wait.1h", "policy orders_pay.dlq", "policy orders_pay.dlq")
	assert.Contains(t, s.run("doctor").stdout,
		"PROBLEM  Policy \"test\" sets message-ttl to 600000 on wait queues: messages arrive early.\n  where  millpond.wait.1h\n  fix    Take")
}

func TestDoctorFindsNeglectedQueues(t *testing.T) {
	s := newShell(t)
	s.Declare("pay", "orders", router.Config{})
	s.Declare("back", "orders", router.Config{})
	s.ok("retire", "orders_back")
	s.Listen("back", "orders")
	ch := s.Channel()
	for _, name := range []string{"theirs", "handmade.dlq"} {
		_, err := ch.QueueDeclare(name, true, false, false, false, amqp.Table{"x-queue-type": "quorum"})
		require.NoError(t, err)
	}
	require.NoError(t, ch.QueueBind("theirs", "", "orders", false, nil))
	s.Publish("nobody", delayedpub.After(testkit.Msg("lost"), time.Millisecond))

	rest := []string{"no-consumer orders_pay", "delivery-limit handmade.dlq", "unrouted millpond.unrouted", "forward orders_back"}
	s.awaitFindings(append(rest, "twin theirs")...)
	require.NoError(t, s.Broker.RegisterQueue(t.Context(), "orders", "theirs"))
	s.awaitFindings(rest...)
}

func TestDoctorFindsAStuckWaitQueue(t *testing.T) {
	s := newShell(t)
	calls := s.Listen("pay", "orders")
	s.Publish("orders", delayedpub.After(testkit.Msg("declares the way"), time.Second))
	calls.Await(1)
	exchanges, err := s.API.ListExchangesIn(s.Name)
	require.NoError(t, err)
	for _, x := range exchanges {
		if strings.HasPrefix(x.Name, "~millpond.level.") {
			s.DeleteExchange(x.Name)
		}
	}
	// Straight in, since a publisher might mend the way.
	require.NoError(t, s.Channel().Publish("", "millpond.wait.1s", false, false, amqp.Publishing{}))

	s.eventually(func(t *assert.CollectT) {
		assert.Regexp(t, `"check":"stuck".*"millpond\.wait\.`, s.run("doctor", "--json").stdout)
	})
}

func TestDoctorFindsAnAlarm(t *testing.T) {
	t.Parallel()
	v := rabbittest.NewNode(t, "disk_free_limit.absolute = 1000000GB").VHost()
	s := &shell{t: t, env: []string{"AMQP_URL=" + v.URL}} // the management API is where it usually is
	s.eventually(func(t *assert.CollectT) {
		assert.Regexp(t, "A disk.* alarm blocks all publishing", s.run("doctor").stdout)
	})
}

func TestAFailedSurveyNamesWhatToCheck(t *testing.T) {
	s := newShell(t)
	wrong, err := url.Parse(s.URL)
	require.NoError(t, err)
	wrong.Path, wrong.RawPath = "/typo", ""
	s.fails(exitUnreachable, "virtual host's name", "status", "--url", wrong.String())
	wrong.User = url.UserPassword(wrong.User.Username(), "typo")
	s.fails(exitUnreachable, "Check the password", "status", "--url", wrong.String())
}
