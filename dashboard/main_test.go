package dashboard_test

import (
	"bytes"
	"encoding/json"
	"errors"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/ThreeDotsLabs/watermill"
	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/stretchr/testify/require"

	"github.com/millpond-mq/millpond/broker"
	"github.com/millpond-mq/millpond/dashboard"
	"github.com/millpond-mq/millpond/dlq"
	"github.com/millpond-mq/millpond/internal/rabbittest"
	"github.com/millpond-mq/millpond/internal/testkit"
	"github.com/millpond-mq/millpond/middleware"
	"github.com/millpond-mq/millpond/router"
)

func TestMain(m *testing.M) { rabbittest.Main(m) }

const (
	queue = "orders_pay"
	dead  = queue + ".dlq"
)

// site is a dashboard on a virtual host of its own.
type site struct {
	*testkit.Env
	http.Handler
	t   *testing.T
	log *watermill.CaptureLoggerAdapter
}

func newSite(t *testing.T, cfg dashboard.Config) *site {
	t.Helper()
	log := watermill.NewCaptureLogger()
	s := &site{Env: testkit.New(t, broker.Config{Logger: log}), t: t, log: log}
	return s.with(cfg)
}

// with is another dashboard on the same broker.
func (s site) with(cfg dashboard.Config) *site {
	s.t.Helper()
	if cfg.URL = s.URL; cfg.ManagementURL == "" {
		cfg.ManagementURL = s.API.Endpoint
	}
	var err error
	s.Handler, err = dashboard.New(s.Broker, cfg)
	require.NoError(s.t, err)
	return &s
}

func failing(uuid, err, payload string) *message.Message {
	msg := message.NewMessage(uuid, []byte(payload))
	msg.Metadata["error"] = err
	return msg
}

// park fails the messages in order, each with its metadata "error".
func (s *site) park(messages ...*message.Message) {
	s.t.Helper()
	before := max(s.Depth(dead), 0)
	r := s.Consume("pay", "orders", router.Config{Retry: middleware.Schedule()}, func(msg *message.Message) error {
		return errors.New(msg.Metadata["error"])
	})
	s.Publish("orders", messages...)
	s.AwaitDepth(dead, before+len(messages))
	require.NoError(s.t, r.Close())
}

// parked lists the payloads of the dead letters.
func (s *site) parked() (payloads []string) {
	s.t.Helper()
	for l, err := range dlq.Open(s.Broker, queue).List(s.t.Context(), dlq.Filter{}) {
		require.NoError(s.t, err)
		payloads = append(payloads, string(l.Message.Payload))
	}
	return payloads
}

// replayed takes the payloads of n messages from the handler's queue.
func (s *site) replayed(n int) (payloads []string) {
	s.t.Helper()
	for _, d := range s.Take(queue, n) {
		payloads = append(payloads, string(d.Body))
	}
	return payloads
}

// local is a request from a browser on this machine.
func local(method, path, body string) *http.Request {
	r := httptest.NewRequest(method, path, strings.NewReader(body))
	r.Host, r.RemoteAddr = "localhost:8080", "127.0.0.1:50000"
	return r
}

func serve(h http.Handler, r *http.Request) *httptest.ResponseRecorder {
	w := httptest.NewRecorder()
	h.ServeHTTP(w, r)
	return w
}

type request struct {
	Search  string   `json:"search,omitempty"`
	Group   string   `json:"group,omitempty"`
	Before  int      `json:"before,omitempty"`
	Letters []string `json:"letters,omitempty"`
	All     bool     `json:"all,omitempty"`
	Seen    string   `json:"seen,omitempty"`
}

type answer[Result any] struct {
	Result      Result
	Error, Kind string
	raw         string
}

type view struct {
	Total, Matches, Older, Ungrouped int
	Seen                             string
	Groups                           []struct {
		ID, Pattern string
		Count       int
		Seen        string
	}
	Letters []struct {
		ID, UUID, Text string
		Binary         []byte
		Size           int
		Clipped        bool
	}
}

// run returns the last line of a job's answer.
func run[Result any](s *site, job string, r request) (a answer[Result]) {
	s.t.Helper()
	body, err := json.Marshal(r)
	require.NoError(s.t, err)
	w := serve(s, local(http.MethodPost, "/"+job+".ndjson?queue="+queue, string(body)))
	require.Equal(s.t, http.StatusOK, w.Code, w.Body.String())
	lines := bytes.Split(bytes.TrimSpace(w.Body.Bytes()), []byte("\n"))
	require.NoError(s.t, json.Unmarshal(lines[len(lines)-1], &a))
	a.raw = w.Body.String()
	return a
}

func (s *site) look(r request) view {
	s.t.Helper()
	a := run[view](s, "letters", r)
	require.Empty(s.t, a.Error)
	return a.Result
}

func (s *site) repair(job string, r request) int {
	s.t.Helper()
	a := run[int](s, job, r)
	require.Empty(s.t, a.Error)
	return a.Result
}
