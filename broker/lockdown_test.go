package broker_test

import (
	"bytes"
	"context"
	"fmt"
	"net/http"
	"net/url"
	"sync/atomic"
	"testing"
	"time"

	"github.com/ThreeDotsLabs/watermill"
	"github.com/ThreeDotsLabs/watermill/message"
	rabbithole "github.com/michaelklishin/rabbit-hole/v3"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/millpond-mq/millpond/broker"
	"github.com/millpond-mq/millpond/delayedpub"
	"github.com/millpond-mq/millpond/internal/testkit"
	"github.com/millpond-mq/millpond/middleware"
	"github.com/millpond-mq/millpond/router"
)

// The least permissions, as the manual gives them, for a service whose topics start with "orders".
const ours = `^(orders.*|~?millpond\..*)$`

var (
	declaring   = rabbithole.Permissions{Configure: ours, Write: ours + `|^amq\.default$`, Read: ours}
	predeclared = rabbithole.Permissions{Configure: "^$", Write: `^(orders.*|~millpond\.entry|amq\.default)$`, Read: `^(orders.*|millpond\.keys\..*)$`}
)

func shop(env *testkit.Env) *router.Router {
	r := env.Router(router.Config{Retry: middleware.Schedule(1100 * time.Millisecond)})
	r.Consume("pay", "orders", func(*message.Message) error { return assert.AnError })
	return r
}

// mainJob delays, retries and parks messages, one of them with a key.
func mainJob(t *testing.T, admin, service *testkit.Env) {
	t.Helper()
	require.NoError(t, shop(service).Start(t.Context()))
	service.Publish("orders", msg("now"), delayedpub.Keyed(delayedpub.After(msg("later"), 300*time.Millisecond), "key"))
	service.Publish("orders.audit", delayedpub.After(msg("in ten years"), 3650*24*time.Hour+time.Hour+time.Minute))
	for _, letter := range admin.Take("orders_pay.dlq", 2) {
		assert.Equal(t, "2", letter.Headers["_millpond_attempts"])
	}
}

func TestTheLeastPermissionsSuffice(t *testing.T) {
	t.Parallel()
	admin := testkit.New(t)

	mainJob(t, admin, testkit.On(t, admin.VHost, broker.Config{URL: admin.Account(declaring).String()}))
}

func TestAnAccountThatMayNotDeclareWorksOnTopologyAppliedBeforehand(t *testing.T) {
	t.Parallel()
	for name, apply := range map[string]func(*testing.T, *testkit.Env){
		"by Declare": func(t *testing.T, admin *testkit.Env) {
			t.Helper()
			require.NoError(t, shop(admin).Declare(t.Context(), "orders", "orders.audit"))
		},
		"by Definitions": func(t *testing.T, admin *testkit.Env) {
			t.Helper()
			definitions, err := shop(admin).Definitions("orders", "orders.audit")
			require.NoError(t, err)
			require.Empty(t, admin.Queues())
			upload(t, admin, definitions)
		},
	} {
		t.Run(name, func(t *testing.T) {
			admin := testkit.New(t, broker.Config{MaxKeyedDelay: time.Hour})
			service := testkit.On(t, admin.VHost, broker.Config{
				URL: admin.Account(predeclared).String(), Predeclared: true, MaxKeyedDelay: time.Hour,
			})
			apply(t, admin)

			mainJob(t, admin, service)

			assert.Len(t, admin.Queues(), 231+2+3+2, "the wheel, unrouted and dropped, the handler's, and two streams")
			// What was imported must pass as what millpond would have declared.
			admin.Publish("orders", delayedpub.After(msg("m"), 3600*24*time.Hour))
		})
	}
}

func upload(t *testing.T, admin *testkit.Env, definitions []byte) {
	t.Helper()
	request, err := http.NewRequestWithContext(t.Context(), http.MethodPost,
		admin.API.Endpoint+"/api/definitions/"+url.PathEscape(admin.Name), bytes.NewReader(definitions))
	require.NoError(t, err)
	request.Close = true
	request.SetBasicAuth(admin.API.Username, admin.API.Password)
	request.Header.Set("Content-Type", "application/json")
	response, err := http.DefaultClient.Do(request)
	require.NoError(t, err)
	require.NoError(t, response.Body.Close())
	require.Equal(t, http.StatusNoContent, response.StatusCode)
}

func TestWithoutItsTopologyTheErrorNamesWhatIsMissing(t *testing.T) {
	t.Parallel()
	admin := testkit.New(t)
	mayNotDeclare := admin.Account(rabbithole.Permissions{Configure: "^$", Write: ".*", Read: ".*"}).String()

	for _, cfg := range []broker.Config{{URL: mayNotDeclare}, {URL: mayNotDeclare, Predeclared: true}, {Predeclared: true}} {
		service := testkit.On(t, admin.VHost, cfg)
		assert.ErrorContains(t, shop(service).Start(t.Context()), `exchange "orders_pay.dlq"`)
		assert.ErrorContains(t, service.Pub.Publish("orders", msg("m")), `exchange "orders"`)
		assert.ErrorContains(t, service.Pub.Publish("orders", delayedpub.After(msg("m"), time.Hour)), `exchange "~millpond.`)
	}
	assert.Empty(t, admin.Queues())
}

func TestAVirtualHostAtItsQueueQuotaLosesNothing(t *testing.T) {
	t.Parallel()
	log := watermill.NewCaptureLogger()
	env := testkit.New(t, broker.Config{Logger: log, Resolution: time.Second})
	calls := testkit.NewCalls(t)
	env.Consume("h", "t", router.Config{Retry: middleware.Schedule(time.Second)}, calls.Handler(func(m *message.Message) error {
		if middleware.Attempt(m) == 1 {
			return assert.AnError
		}
		return nil
	}))
	env.Done(env.API.PutVhostLimits(env.Name, rabbithole.VhostLimitsValues{"max-queues": 3}))

	err := env.Pub.Publish("t", delayedpub.After(msg("refused"), time.Hour))
	assert.ErrorContains(t, err, "millpond.wait.1h")
	assert.ErrorContains(t, err, "queue limit")

	env.Publish("t", msg("held"))
	require.Eventually(t, func() bool { return len(log.Captured()[watermill.ErrorLogLevel]) > 0 }, testkit.Patience, 10*time.Millisecond)
	assert.ErrorContains(t, log.Captured()[watermill.ErrorLogLevel][0].Err, "queue limit")

	env.Done(env.API.PutVhostLimits(env.Name, rabbithole.VhostLimitsValues{"max-queues": 100}))
	assert.Equal(t, []int{1, 2}, testkit.Attempts(calls.Await(2)))
}

func TestCredentialsChangeBetweenReconnectsAndReachNoLog(t *testing.T) {
	t.Parallel()
	admin := testkit.New(t)
	u := admin.Account(declaring)
	user := u.User.Username()
	var password atomic.Value
	first, _ := u.User.Password()
	password.Store(first)
	proxy, log := admin.Proxy(), watermill.NewCaptureLogger()
	service := testkit.On(t, admin.VHost, broker.Config{
		URL: proxy.URL, Logger: log,
		Credentials: func(context.Context) (string, string, error) { return user, fmt.Sprint(password.Load()), nil },
	})
	calls := service.Listen("pay", "orders")

	admin.Done(admin.API.PutUser(user, rabbithole.UserSettings{Password: "second s3cret"}))
	proxy.Cut()
	require.EventuallyWithT(t, func(t *assert.CollectT) {
		assert.ErrorContains(t, service.Broker.Health().Err, "check the password")
	}, testkit.Patience, 10*time.Millisecond)
	password.Store("second s3cret")

	service.Publish("orders", msg("m"))
	calls.Await(1)
	assert.NotContains(t, fmt.Sprintf("%+v", log.Captured()), "s3cret")
}
