package topology

import (
	amqp "github.com/rabbitmq/amqp091-go"
)

// Address is where a message is going: to an exchange, or to one queue alone.
type Address struct {
	Exchange Exchange
	Queue    string

	// Key is the routing key. On the way to a queue it is merely carried.
	Key string

	// Drop discards a due message that no queue takes, instead of keeping it.
	Drop bool

	// Recheck is declared anew before each send. It is for a queue that must get
	// the message although others on its exchange would satisfy the broker.
	Recheck *Part
}

// String is the address as a waiting message records it, such as "fanout:orders".
func (a Address) String() string { return a.kind() + ":" + a.name() }

// Equal reports whether messages to both addresses travel alike. An exchange is known by its name.
func (a Address) Equal(b Address) bool {
	return a.Exchange.Name == b.Exchange.Name && a.Exchange.Kind == b.Exchange.Kind &&
		a.Queue == b.Queue && a.Key == b.Key && a.Drop == b.Drop && a.Recheck == b.Recheck
}

func (a Address) kind() string {
	if a.Queue != "" {
		return "queue"
	}
	return a.Exchange.Kind
}

func (a Address) name() string {
	if a.Queue != "" {
		return a.Queue
	}
	return a.Exchange.Name
}

// routeKey leads from the due exchange to the address.
func (a Address) routeKey() string { return keyPadding + digest(a.kind(), a.name()) }

// Path is how one message is published.
type Path struct {
	Exchange string
	Key      string

	// BCC holds the further routing keys. RabbitMQ hides them from consumers.
	BCC []string

	// Needs must be declared first.
	Needs []Part
}

// Direct is the path of a message that does not wait.
func (a Address) Direct() Path {
	switch {
	case a.Queue != "":
		return Path{Key: a.Queue}
	case a.Recheck != nil:
		return Path{Exchange: a.Exchange.Name, Key: a.Key}
	}
	exchange := Part{"exchange " + a.Exchange.Name, func() Plan { return Plan{Exchanges: []Exchange{a.Exchange}} }}
	return Path{Exchange: a.Exchange.Name, Key: a.Key, Needs: []Part{exchange}}
}

// Exit is what a message needs to reach the address, delayed or not.
func (p Prefix) Exit(to Address) Part { return Part{to.routeKey(), func() Plan { return p.exit(to) }} }

// exit connects the wheel to an address.
//
// A due message that reaches no queue stays in its wait queue, and 32 of those
// stop that queue for everybody. An alternate exchange prevents this, but giving
// one to a user's exchange would fail other clients' declarations. So a message
// also goes to a private twin that has one. Subscribers bind to both, and
// RabbitMQ delivers once.
func (p Prefix) exit(to Address) Plan {
	plan := Plan{Exchanges: []Exchange{p.dueExchange()}}
	key := to.routeKey()
	if to.Queue != "" {
		plan.Bindings = []Binding{{From: p.due(), Queue: to.Queue, Key: key, Optional: true}}
		return plan
	}
	twin := p.Twin(to.Exchange)
	plan.Exchanges = append(plan.Exchanges, to.Exchange, twin)
	plan.Bindings = []Binding{
		{From: p.due(), Exchange: twin.Name, Key: key},
		{From: p.due(), Exchange: to.Exchange.Name, Key: key},
	}
	return plan
}

// Twin is the private double of a topic's exchange.
func (p Prefix) Twin(e Exchange) Exchange { return guarded(p.twin(e), e.Kind, p.unclaimed()) }

func (p Prefix) dueExchange() Exchange { return guarded(p.due(), amqp.ExchangeDirect, p.unclaimed()) }

func guarded(name, kind, alternate string) Exchange {
	return Exchange{Name: name, Kind: kind, Args: amqp.Table{"alternate-exchange": alternate}, Exact: true}
}
