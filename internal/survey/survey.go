// Package survey finds millpond's queues through RabbitMQ's management API,
// since AMQP cannot list anything. Its counts are a few seconds old.
package survey

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"regexp"
	"strconv"
	"strings"
	"time"

	rabbithole "github.com/michaelklishin/rabbit-hole/v3"
	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/millpond-mq/millpond/internal/topology"
)

const (
	timeout = 15 * time.Second

	// portOffset leads from 5672 to 15672, and from 5671 to 15671.
	portOffset = 10000
)

// Survey looks at one virtual host. It is safe for concurrent use.
type Survey struct {
	VHost  string
	Prefix topology.Prefix

	api rabbithole.Client
}

// New asks the broker nothing. The management URL defaults to the first node of
// the AMQP URL, at its port + 10000, and the login to that URL's too.
func New(amqpURL, managementURL, prefix string) (*Survey, error) {
	// The parsers' own errors would quote the password.
	node, err := amqp.ParseURI(firstNode(amqpURL))
	if err != nil {
		return nil, errors.New("the AMQP URL is malformed: give one such as amqp://guest:guest@localhost:5672/")
	}
	usual := strings.Replace(node.Scheme, "amqp", "http", 1) + "://" + net.JoinHostPort(node.Host, strconv.Itoa(node.Port+portOffset))
	endpoint, err := url.Parse(cmp.Or(strings.TrimSpace(managementURL), usual))
	if err != nil || endpoint.Host == "" || endpoint.Scheme != "http" && endpoint.Scheme != "https" {
		return nil, errors.New("the management URL is malformed: give one such as http://localhost:15672")
	}
	if password, ok := endpoint.User.Password(); ok {
		node.Username, node.Password = endpoint.User.Username(), password
	}

	// An address copied from a browser ends in a fragment, or in /api.
	root := url.URL{Scheme: endpoint.Scheme, Host: endpoint.Host, Path: strings.TrimSuffix(strings.TrimRight(endpoint.Path, "/"), "/api")}
	s := &Survey{
		VHost:  node.Vhost,
		Prefix: topology.Prefix(cmp.Or(prefix, "millpond")),
		api:    rabbithole.Client{Endpoint: root.String(), Username: node.Username, Password: node.Password},
	}
	s.api.SetTimeout(timeout)
	return s, nil
}

var (
	furtherURLs  = regexp.MustCompile(`(?is),\s*amqps?://.*`)
	furtherHosts = regexp.MustCompile(`^(\w+://(?:[^/?#]*@)?[^/?#,@]*),[^/?#@]*($|[/?#])`)
)

func firstNode(urls string) string {
	return furtherHosts.ReplaceAllString(furtherURLs.ReplaceAllString(strings.Trim(urls, ", \t\r\n"), ""), "$1$2")
}

// Error is a failed call of the management API.
type Error struct {
	Endpoint, User, VHost string
	Err                   error
}

func (e *Error) Error() string {
	return fmt.Sprintf("ask RabbitMQ's management API at %s, as user %q, about virtual host %q: %v", e.Endpoint, e.User, e.VHost, e.Err)
}

// Advice says what to check.
func (e *Error) Advice() string {
	var answer rabbithole.ErrorResponse
	switch {
	case strings.Contains(e.Err.Error(), "401 Unauthorized"): // rabbit-hole has no type for it
		return "Check the password, and that the user has the tag 'management' and may use the virtual host."
	case errors.As(e.Err, &answer) && answer.StatusCode == http.StatusNotFound:
		return "Check the virtual host's name, and the management API's address."
	}
	return "Check that RabbitMQ runs, with the rabbitmq_management plugin at that address."
}

func (e *Error) Unwrap() error { return e.Err }

// Ask makes calls of the management API that end with the context.
func Ask[T any](ctx context.Context, s *Survey, call func(*rabbithole.Client) (T, error)) (T, error) {
	api := s.api
	api.SetTransport(transport(func(r *http.Request) (*http.Response, error) {
		return http.DefaultTransport.RoundTrip(r.WithContext(ctx))
	}))
	answer, err := call(&api)
	if err != nil {
		return answer, &Error{Endpoint: api.Endpoint, User: api.Username, VHost: s.VHost, Err: err}
	}
	return answer, nil
}

// transport gives requests a context, which rabbit-hole does not take.
type transport func(*http.Request) (*http.Response, error)

func (t transport) RoundTrip(r *http.Request) (*http.Response, error) { return t(r) }

// Queues lists all queues of the virtual host.
func (s *Survey) Queues(ctx context.Context) ([]rabbithole.QueueInfo, error) {
	return Ask(ctx, s, func(api *rabbithole.Client) ([]rabbithole.QueueInfo, error) { return api.ListQueuesIn(s.VHost) })
}

// Bindings lists all bindings of the virtual host.
func (s *Survey) Bindings(ctx context.Context) ([]rabbithole.BindingInfo, error) {
	return Ask(ctx, s, func(api *rabbithole.Client) ([]rabbithole.BindingInfo, error) { return api.ListBindingsIn(s.VHost) })
}
