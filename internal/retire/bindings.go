package retire

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"

	rabbithole "github.com/michaelklishin/rabbit-hole/v3"
	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/millpond-mq/millpond/internal/survey"
	"github.com/millpond-mq/millpond/internal/topology"
)

// feed is a binding that leads to a queue.
type feed = rabbithole.BindingInfo

// feeds are a queue's bindings, less the default exchange's, which cannot be removed.
func (r *retirement) feeds(ctx context.Context, queue string) ([]feed, error) {
	if r.Blind != nil {
		return r.likelyFeeds(queue), nil //nolint:nilerr // AMQP alone must do
	}
	feeds, err := survey.Ask(ctx, r.survey, func(api *rabbithole.Client) ([]feed, error) {
		return api.ListQueueBindings(r.survey.VHost, queue)
	})
	if refusal := (rabbithole.ErrorResponse{}); errors.As(err, &refusal) && refusal.StatusCode == http.StatusNotFound {
		return nil, nil
	}
	return slices.DeleteFunc(feeds, func(f feed) bool { return f.Source == "" }), err
}

// likelyFeeds reads a name as <topic>_<handler> in every way it can be read.
// Removing a binding that does not exist does no harm.
func (r *retirement) likelyFeeds(queue string) []feed {
	retries := r.broker.Prefix.RetryBinding(r.Queue)
	feeds := []feed{{Source: retries.From, RoutingKey: retries.Key, Destination: queue}}
	for i, c := range queue {
		if c == '_' && i > 0 {
			topic := topology.Exchange{Name: queue[:i], Kind: amqp.ExchangeFanout}
			feeds = append(feeds, feed{Source: topic.Name, Destination: queue}, feed{Source: r.broker.Prefix.Twin(topic).Name, Destination: queue})
		}
	}
	return feeds
}

func (r *retirement) topicsOf(feeds []feed) (topics []string) {
	for _, f := range feeds {
		if r.Blind == nil && !r.broker.Prefix.Owns(f.Source) && !topology.IsRouteKey(f.RoutingKey) {
			topics = append(topics, f.Source)
		}
	}
	slices.Sort(topics)
	return slices.Compact(topics)
}

// retriesAmong are the feeds from the wheel: a queue's own, and those that it
// inherited from queues retired before it.
func retriesAmong(feeds []feed) []feed {
	return slices.DeleteFunc(slices.Clone(feeds), func(f feed) bool { return !topology.IsRouteKey(f.RoutingKey) })
}

// divert removes feeds. The retries among them, and any further ones, lead to
// the heir first, so that none comes due with nowhere to go.
func (r *retirement) divert(ctx context.Context, heir string, feeds []feed, retries ...topology.Binding) error {
	for _, f := range retriesAmong(feeds) {
		retries = append(retries, topology.Binding{From: f.Source, Key: f.RoutingKey})
	}
	if err := r.broker.Driver.Declare(ctx, r.broker.Prefix.Forward(retries, heir)); err != nil {
		return err
	}
	for _, f := range feeds {
		if err := r.unbind(ctx, f); err != nil {
			return fmt.Errorf("unbind %q from exchange %q: %w", f.Destination, f.Source, err)
		}
	}
	return nil
}

func (r *retirement) unbind(ctx context.Context, f feed) error {
	if len(f.Arguments) == 0 {
		return r.onChannel(ctx, func(ch *amqp.Channel) error { return ch.QueueUnbind(f.Destination, f.RoutingKey, f.Source, nil) })
	}
	// Arguments have lost their types on the way through JSON, so AMQP would not find this one.
	_, err := survey.Ask(ctx, r.survey, func(api *rabbithole.Client) (none struct{}, err error) {
		response, err := api.DeleteBinding(r.survey.VHost, f)
		if err != nil {
			return none, err
		}
		return none, response.Body.Close()
	})
	return err
}

// divertLetters is for the retries that lead to the old dead-letter queue. The
// queue's own are there after an earlier retirement. Any other may be a letter
// that a handler of dead letters is retrying, and must not be replayed unasked.
func (r *retirement) divertLetters(ctx context.Context) error {
	feeds, err := r.feeds(ctx, r.dead)
	if err != nil {
		return err
	}
	for _, f := range retriesAmong(feeds) {
		heir := r.DeadLetterQueue
		if f.RoutingKey == r.broker.Prefix.RetryBinding(r.Queue).Key {
			heir = r.Heir
		}
		if err := r.divert(ctx, heir, []feed{f}); err != nil {
			return err
		}
	}
	return nil
}
