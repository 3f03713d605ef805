package survey

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"
	"sync"

	rabbithole "github.com/michaelklishin/rabbit-hole/v3"

	"github.com/millpond-mq/millpond/internal/topology"
)

// Snapshot is a virtual host at one moment.
type Snapshot struct {
	Handlers []Handler   `json:"handlers"` // by name
	Waiting  []WaitQueue `json:"waiting"`  // shortest first, empty ones too
	Unrouted int         `json:"unrouted"`

	// Uncounted queues show as empty. RabbitMQ has no figures for a queue in the
	// first seconds after its start, or the broker's.
	Uncounted int `json:"uncounted,omitempty"`
}

// Handler is a handler's queue with its dead letters.
type Handler struct {
	Queue           string `json:"queue"`
	DeadLetterQueue string `json:"dead_letter_queue"`

	// Running is what consumers hold, prefetched or in a handler.
	Ready     int `json:"ready"`
	Running   int `json:"running"`
	Dead      int `json:"dead"`
	Consumers int `json:"consumers"`

	// Shared marks a handler that parks under another name. Its Dead is zero:
	// letters count once, in the row that is named after their queue.
	Shared bool `json:"shared,omitempty"`

	// DeadOnly marks a dead-letter queue with no handler's queue of its name. It
	// is a shared one, or its handler is gone. Queue is its name, without .dlq
	// unless a handler has that.
	DeadOnly bool `json:"dead_only,omitempty"`
}

// WaitQueue is one queue of the delay wheel.
type WaitQueue struct {
	Name     string `json:"name"`
	Messages int    `json:"messages"`
}

// Snapshot counts what is in millpond's queues.
func (s *Survey) Snapshot(ctx context.Context) (Snapshot, error) {
	queues, err := s.Queues(ctx)
	if err != nil {
		return Snapshot{}, err
	}
	return s.Summarize(queues, sync.OnceValues(func() ([]rabbithole.BindingInfo, error) { return s.Bindings(ctx) }))
}

// Summarize is Snapshot of queues that are at hand. It asks for the bindings,
// which are many, only if a queue parks by routing key.
func (s *Survey) Summarize(queues []rabbithole.QueueInfo, bindings func() ([]rabbithole.BindingInfo, error)) (Snapshot, error) {
	byName := make(map[string]rabbithole.QueueInfo, len(queues))
	for _, q := range queues {
		byName[q.Name] = q
	}
	snapshot := Snapshot{Handlers: []Handler{}, Waiting: []WaitQueue{}, Unrouted: byName[s.Prefix.UnroutedQueue()].Messages}
	handlers := map[string]Handler{}
	for _, q := range queues {
		if q.Memory == 0 && q.Messages == 0 && !topology.IsKeyStream(q.Name) {
			snapshot.Uncounted++
		}
		if s.Prefix.Owns(q.Name) || topology.IsKeyStream(q.Name) {
			if topology.IsWaitQueue(q.Name) {
				snapshot.Waiting = append(snapshot.Waiting, WaitQueue{q.Name, q.Messages})
			}
			continue
		}
		dead, err := parksIn(q, bindings)
		if err != nil {
			return Snapshot{}, err
		}
		if _, ok := byName[dead]; !ok {
			dead = q.Name + topology.DeadLetterSuffix
		}
		isolated, isolates := byName[q.Name+topology.IsolationSuffix]
		if _, parks := byName[dead]; parks || isolates {
			handlers[q.Name] = Handler{
				Queue: q.Name, DeadLetterQueue: dead, Shared: dead != q.Name+topology.DeadLetterSuffix,
				Ready:     q.MessagesReady + isolated.MessagesReady,
				Running:   q.MessagesUnacknowledged + isolated.MessagesUnacknowledged,
				Consumers: q.Consumers,
			}
		}
	}
	for _, q := range queues {
		if name, ok := strings.CutSuffix(q.Name, topology.DeadLetterSuffix); ok {
			if handlers[name].Shared { // its namesake parks elsewhere
				name = q.Name
			}
			h, known := handlers[name]
			h.Queue, h.DeadLetterQueue, h.Dead, h.DeadOnly = name, q.Name, q.Messages, !known
			handlers[name] = h
		}
	}

	for _, name := range slices.Sorted(maps.Keys(handlers)) {
		snapshot.Handlers = append(snapshot.Handlers, handlers[name])
	}
	slices.SortFunc(snapshot.Waiting, func(a, b WaitQueue) int {
		ttl := func(w WaitQueue) float64 {
			ms, _ := byName[w.Name].Arguments["x-message-ttl"].(float64)
			return ms
		}
		return cmp.Or(cmp.Compare(ttl(a), ttl(b)), cmp.Compare(len(a.Name), len(b.Name)), cmp.Compare(a.Name, b.Name))
	})
	return snapshot, nil
}

// parksIn is the dead-letter queue that a queue's arguments lead to, if any.
func parksIn(q rabbithole.QueueInfo, bindings func() ([]rabbithole.BindingInfo, error)) (string, error) {
	exchange, _ := q.Arguments["x-dead-letter-exchange"].(string)
	if strings.HasSuffix(exchange, topology.DeadLetterSuffix) {
		return exchange, nil
	}
	key, keyed := q.Arguments["x-dead-letter-routing-key"].(string)
	if !keyed {
		return "", nil
	}
	all, err := bindings()
	for _, b := range all {
		if b.Source == exchange && b.RoutingKey == key && strings.HasSuffix(b.Destination, topology.DeadLetterSuffix) {
			return b.Destination, nil
		}
	}
	return "", err
}
