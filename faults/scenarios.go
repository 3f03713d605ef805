package main

import "cmp"

// scenario is a broker, a load, and the faults that strike them in turn.
type scenario struct {
	name, about string
	longOnly    bool

	version   string // of RabbitMQ; the default is that of scripts/rabbitmq
	nodes     int
	untuned   bool // without scripts/advanced.config
	unrelated int  // bindings of other applications
	proxied   bool

	topic    string
	handlers int
	stock    bool      // watermill-amqp in place of millpond: measured, but not judged
	sabotage *sabotage // the ledger must report loss

	faults  []fault
	deletes bool // so a message may end in the unrouted queue

	long size

	// alone has the machine to itself in the long run. Each new consumer reads the
	// whole stream of keys, which a broker that is short of CPU serves ten times slower.
	alone bool
}

// size is how much a scenario does.
type size struct {
	rounds   int // of all its faults
	rate     int // messages a second
	messages int // confirmed, at least
}

// scenarios are in an order that pairs busy ones with those that mostly wait.
func scenarios() []scenario {
	restarts := []fault{killBroker, stopBroker}
	all := []scenario{
		{
			name: "cluster", about: "three nodes: the leader killed, the client's node lost, a rolling restart, a node frozen",
			nodes: 3, faults: []fault{killLeader, killClientsNode, rollingRestart, freezeLeader},
			long: size{rounds: 2, rate: 400, messages: 40_000},
		},
		{
			name: "restarts", about: "the broker killed, and stopped cleanly",
			faults: restarts, long: size{rounds: 6, rate: 1000, messages: 100_000},
		},
		{
			name: "mnesia-unicode", about: "the same on 3.13.7, with six handlers on a non-ASCII topic and 3,000 unrelated bindings",
			version: "3.13.7", topic: "注文.期限", handlers: 6, unrelated: 3000,
			faults: restarts, long: size{rounds: 2, rate: 400, messages: 10_000},
		},
		{
			name: "mnesia", about: "the same with an ASCII topic", longOnly: true,
			version: "3.13.7", handlers: 6, unrelated: 3000,
			faults: restarts, long: size{rounds: 2, rate: 400, messages: 10_000},
		},
		{
			name: "untuned", about: "3.13.7 killed without the setting that shortens its 180 s hold on due messages", longOnly: true,
			version: "3.13.7", untuned: true,
			faults: []fault{killBroker}, long: size{rounds: 1, rate: 1000, messages: 10_000},
		},
		{
			name: "crashes", about: "the consumer killed in a handler, before its retry and before its ack; the publisher in mid-batch",
			proxied: true, faults: []fault{killConsumer, killBeforeRetry, killBeforeAck, killPublisher},
			long: size{rounds: 10, rate: 1400, messages: 400_000}, alone: true,
		},
		{
			name: "deleted-queues", about: "the virtual host, a handler's queue, its dead letters and a wait queue deleted",
			// With a second handler the broker would confirm what only that one got.
			handlers: 1, deletes: true, faults: []fault{deleteVHost, deleteHandlerQueue, deleteDeadLetters, deleteWaitQueue},
			long: size{rounds: 2, rate: 1000, messages: 50_000},
		},
		{
			name: "network", about: "connections cut, stalled and half-open",
			proxied: true, faults: []fault{cutConnections, stallConnections, halfOpenConnections},
			long: size{rounds: 5, rate: 1200, messages: 220_000},
		},
		{
			name: "deleted-exchanges", about: "the topic's exchange and those of the wheel deleted",
			handlers: 3, deletes: true,
			faults: []fault{
				deleteExchange(defaultTopic), deleteExchange("~millpond.entry"),
				deleteExchange("~millpond.level.0"), deleteExchange("~millpond.due"),
			},
			long: size{rounds: 2, rate: 600, messages: 20_000},
		},
		{
			name: "alarms", about: "memory and disk alarms",
			faults: []fault{memoryAlarm, diskAlarm}, long: size{rounds: 3, rate: 1400, messages: 140_000},
		},
		{
			name: "watermill-amqp", about: "watermill-amqp's durable Pub/Sub through the broker kill, for comparison", longOnly: true,
			stock: true, faults: []fault{killBroker}, long: size{rounds: 3, rate: 400, messages: 6000},
		},
		{
			name: "sabotage-confirms", about: "a millpond that does not wait for confirms must lose messages",
			sabotage: &skipConfirms, proxied: true, faults: []fault{killPublisher},
		},
		{
			name: "sabotage-acks", about: "a millpond that acks before it retries must lose messages",
			sabotage: &ackFirst, proxied: true, faults: []fault{killBeforeRetry},
		},
	}
	for i := range all {
		s := &all[i]
		s.nodes, s.handlers, s.topic = cmp.Or(s.nodes, 1), cmp.Or(s.handlers, 2), cmp.Or(s.topic, defaultTopic)
	}
	return all
}

const defaultTopic = "orders"

func (s scenario) size(o options) size {
	if !o.long || s.long == (size{}) {
		return size{rounds: 1, rate: 200, messages: 500 * len(s.faults)}
	}
	scaled := func(n int) int { return max(1, int(float64(n)*o.scale)) }
	return size{rounds: scaled(s.long.rounds), rate: s.long.rate, messages: scaled(s.long.messages)}
}
