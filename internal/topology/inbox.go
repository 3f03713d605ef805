package topology

import (
	"cmp"
	"fmt"
	"maps"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
)

// IsolationSuffix turns a queue's name into that of its isolation queue. It is
// no longer than DeadLetterSuffix.
const IsolationSuffix = ".iso"

// Inbox is a handler's queue and what surrounds it.
type Inbox struct {
	Queue Queue

	// Exchange feeds the queue through a binding with this Key and BindArgs. A
	// work queue has none.
	Exchange Exchange
	Key      string
	BindArgs amqp.Table

	// Build, if set, declares the queue and binds it to the given exchange, in
	// place of that one binding.
	Build func(*amqp.Channel, Exchange) error

	// DeadLetters is nil for a queue that holds dead letters itself.
	DeadLetters *DeadLetters

	// Isolation is the side queue for messages that may be killing the process.
	// It is empty for a queue of dead letters, and for a stock subscriber's.
	Isolation string

	// Stream marks a stream that is only read. Nothing is declared for it, and its
	// receiver ends with its channel, since only the reader knows where to go on.
	Stream bool

	// ConsumerArgs and Exclusive go to basic.consume.
	ConsumerArgs amqp.Table
	Exclusive    bool
}

// Limits make the broker park messages. Zero means no limit.
type Limits struct {
	TTL       time.Duration
	MaxLength int
}

// OwnQueue is a handler's queue as millpond lays it out. It dead-letters even
// without limits, since a message can bring an expiry of its own.
func OwnQueue(name string, limits Limits, dead DeadLetters) Queue {
	return limited(Queue{Name: name, Args: quorumArgs()}, limits, dead)
}

// SharedQueue is a queue that watermill-amqp may declare too. That fails on any
// argument it was not given, so none is added unless a limit needs it.
func SharedQueue(name string, args amqp.Table, limits Limits, dead DeadLetters) Queue {
	queue := Queue{Name: name, Args: amqp.Table{}}
	maps.Copy(queue.Args, args)
	if limits == (Limits{}) {
		return queue
	}
	return limited(queue, limits, dead)
}

func limited(queue Queue, limits Limits, dead DeadLetters) Queue {
	queue.Exact = limits != Limits{}
	to := dead.Address("")
	queue.Args["x-dead-letter-exchange"] = to.Exchange.Name
	if to.Key != "" {
		queue.Args["x-dead-letter-routing-key"] = to.Key
	}
	if limits.TTL > 0 {
		queue.Args["x-message-ttl"] = (limits.TTL + time.Millisecond - 1).Milliseconds()
	}
	switch {
	case limits.MaxLength > 0:
		queue.Args["x-max-length"] = int64(limits.MaxLength)
		queue.Args["x-overflow"] = "drop-head"
	case queue.Args["x-queue-type"] == "quorum":
		deadLetterSafely(queue.Args)
	}
	return queue
}

// Inbox is all that a handler needs in order to consume, retry and park.
func (p Prefix) Inbox(in Inbox) Part {
	return Part{fmt.Sprintln("inbox", in.Queue, in.Exchange, in.Key, in.BindArgs, in.Isolation, cmp.Or(in.DeadLetters, &DeadLetters{})), func() Plan {
		in := in
		var plan Plan
		if in.Stream {
			return plan
		}
		if in.DeadLetters != nil {
			plan.Add(in.DeadLetters.plan())
		}
		if in.Isolation != "" {
			plan.Queues = append(plan.Queues, Queue{Name: in.Isolation, Args: quorumArgs()})
		}
		if mark := p.adopted(in.Exchange); in.DeadLetters != nil && in.Exchange.Name != "" {
			if in.Queue.Args["x-dead-letter-exchange"] == nil {
				plan.Exchanges = append(plan.Exchanges, mark)
			} else {
				in.Queue.IfOther = &mark
			}
		}
		plan.Add(Plan{Queues: []Queue{in.Queue}}, p.exit(Address{Queue: in.Queue.Name}))
		if in.Build != nil {
			plan.Before = func(ch *amqp.Channel) error { return in.Build(ch, in.Exchange) }
		}
		if in.Exchange.Name == "" {
			return plan
		}

		plan.Add(p.exit(Address{Exchange: in.Exchange}))
		twin := p.Twin(in.Exchange)
		if in.Build != nil {
			plan.After = func(ch *amqp.Channel) error { return in.Build(ch, twin) }
			return plan
		}
		plan.Bindings = append(plan.Bindings, in.binding(twin))
		plan.Add(p.lifeline(in))
		if in.Exchange.Kind == amqp.ExchangeFanout {
			plan.Bindings = append(plan.Bindings, in.binding(in.Exchange))
		}
		return plan
	}}
}

// adopted marks an exchange that feeds a handler's queue which may have no
// dead-letter exchange. That would drop a message that expires in it, and a
// publisher has no other way to know.
func (p Prefix) adopted(e Exchange) Exchange {
	return Exchange{Name: p.exchange("adopted." + digest("exchange", e.Name)), Kind: amqp.ExchangeFanout}
}

// ParksExpired can be declared only if the broker may be left to expire messages there.
func (p Prefix) ParksExpired(e Exchange) Part {
	mark := p.adopted(e)
	return Part{mark.Name, func() Plan { return Plan{Absent: &mark} }}
}

// Lifeline is the least that restores an inbox's traffic after its exchange was
// deleted. The broker tells no consumer of that, so consumers repeat it often.
func (p Prefix) Lifeline(in Inbox) Part {
	if in.Build != nil {
		return p.Inbox(in)
	}
	id := "lifeline " + in.Exchange.Name
	if in.Exchange.Kind != amqp.ExchangeFanout {
		id += "\n" + in.Queue.Name + "\n" + in.Key
	}
	return Part{id, func() Plan { return p.lifeline(in) }}
}

// A fanout also feeds its twin, which has outlived the deletion. One binding then
// brings all subscribers back at once; if each came back by itself, the first
// would let messages be confirmed that the others never get.
func (p Prefix) lifeline(in Inbox) Plan {
	if in.Exchange.Name == "" {
		return Plan{}
	}
	binding := in.binding(in.Exchange)
	if in.Exchange.Kind == amqp.ExchangeFanout {
		binding = Binding{From: in.Exchange.Name, Exchange: p.twin(in.Exchange), Key: in.Key}
	}
	return Plan{Exchanges: []Exchange{in.Exchange}, Bindings: []Binding{binding}}
}

// Registration tells the guard of a queue that other software declares and
// consumes, so that what is delivered to it does not count as unrouted.
func (p Prefix) Registration(in Inbox) Part {
	return Part{"registration " + in.Queue.Name + "\n" + in.Exchange.Name + "\n" + in.Key, func() Plan {
		if in.Exchange.Name == "" {
			plan := p.exit(Address{Queue: in.Queue.Name})
			plan.Bindings[0].Optional = false
			return plan
		}
		plan := p.exit(Address{Exchange: in.Exchange})
		plan.Bindings = append(plan.Bindings, in.binding(p.Twin(in.Exchange)))
		return plan
	}}
}

func (in Inbox) binding(from Exchange) Binding {
	return Binding{From: from.Name, Queue: in.Queue.Name, Key: in.Key, Args: in.BindArgs}
}
