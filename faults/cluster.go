package main

import (
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
)

// cluster is the broker of a trial: one node or several.
type cluster []*node

func (t *trial) startCluster() error {
	var env []string
	if t.version != "" {
		env = append(env, "RABBITMQ_VERSION="+t.version)
	}
	if t.untuned {
		env = append(env, "MILLPOND_NODE_ADVANCED="+filepath.Join(t.dir, "absent.config"))
	}
	if t.hurried {
		env = append(env, "MILLPOND_NODE_CONFIG=net_ticktime = 12") // gives a frozen node up sooner than in 60 s
	}
	for i := range t.nodes {
		n := newNode(t.dir, env)
		t.cluster = append(t.cluster, n)
		if err := errors.Join(n.start(), t.ctx.Err()); err != nil {
			return err
		}
		if i == 0 {
			env = append(env, "MILLPOND_NODE_JOIN="+n.id)
		}
	}
	if err := t.cluster.up().createVHost(); err != nil {
		return err
	}
	// The probe's queue must be older than a kill, and than millpond's queues:
	// creating it later would write those to disk on millpond's behalf.
	if err := t.cluster.probe(time.Minute); err != nil || t.unrelated == 0 {
		return err
	}
	return t.cluster.up().withChannel(3*time.Minute, t.bindUnrelated)
}

// bindUnrelated slows down the restoring of bindings, which goes by exchange name.
// The names sort before an ASCII topic, between that and millpond's own, and
// between those and a non-ASCII topic.
func (t *trial) bindUnrelated(ch *amqp.Channel) error {
	const queue = "unrelated"
	if _, err := ch.QueueDeclare(queue, true, false, false, false, nil); err != nil {
		return err
	}
	exchanges := []string{"accounts", "shipping", "商品"}
	for _, exchange := range exchanges {
		if err := ch.ExchangeDeclare(exchange, amqp.ExchangeDirect, true, false, false, false, nil); err != nil {
			return err
		}
		for key := range t.unrelated / len(exchanges) {
			if err := ch.QueueBind(queue, fmt.Sprint(key), exchange, false, nil); err != nil {
				return err
			}
		}
	}
	return nil
}

func (c cluster) remove() (err error) {
	for _, n := range slices.Backward(c) { // the others need the first one's epmd
		err = errors.Join(err, n.remove())
	}
	return err
}

// up returns a node that is running. No fault takes all nodes away and then asks.
func (c cluster) up() *node {
	return c[slices.IndexFunc(c, func(n *node) bool { return !n.away })]
}

// probe succeeds if the broker can serve: a bare client gets a confirm from a
// quorum queue.
func (c cluster) probe(timeout time.Duration) error {
	return c.up().withChannel(timeout, func(ch *amqp.Channel) error {
		const queue = "probe"
		if _, err := ch.QueueDeclare(queue, true, false, false, false, amqp.Table{"x-queue-type": "quorum"}); err != nil {
			return err
		}
		return confirmEmpty(ch, queue)
	})
}

// probeStream is probe for the stream of keys, which takes an empty message for no record.
func (c cluster) probeStream(timeout time.Duration, stream string) error {
	return c.up().withChannel(timeout, func(ch *amqp.Channel) error { return confirmEmpty(ch, stream) })
}

func confirmEmpty(ch *amqp.Channel, queue string) error {
	if err := ch.Confirm(false); err != nil {
		return err
	}
	for range 2 { // an alarm lets a connection's first message through
		confirm, err := ch.PublishWithDeferredConfirm("", queue, false, false, amqp.Publishing{})
		if err != nil {
			return err
		}
		if !confirm.Wait() {
			return errors.New("the probe was not confirmed")
		}
	}
	return nil
}

// keyStream names the one stream of the trial.
func (c cluster) keyStream() (string, error) {
	queues, err := c.up().api.ListQueuesIn(vhost)
	for i := range queues {
		if queues[i].Type == "stream" {
			return queues[i].Name, nil
		}
	}
	return "", errors.Join(errors.New("found no stream of keys"), err)
}

// checkReplicas wants each queue on every node, and each node to lead half its share.
func (t *trial) checkReplicas() error {
	queues, err := t.cluster.up().api.ListQueuesIn(vhost)
	if err != nil {
		return err
	}
	leads := map[string]int{}
	for _, q := range queues {
		leads[q.Leader]++
		if len(q.Members) != t.nodes && !strings.Contains(q.Name, ".scratch.") {
			t.violation(fmt.Errorf("queue %s has the members %v", q.Name, q.Members))
		}
	}
	t.logf("leaders of %d queues: %v", len(queues), leads)
	for _, n := range t.cluster {
		if leads[n.name] < max(1, len(queues)/t.nodes/2) {
			t.violation(fmt.Errorf("%s leads only %d of %d queues", n.name, leads[n.name], len(queues)))
		}
	}
	return nil
}

// leader is the node that leads the first handler's queue.
func (t *trial) leader() (*node, error) {
	q, err := t.cluster.up().api.GetQueue(vhost, t.queue(0))
	if err != nil {
		return nil, err
	}
	return t.cluster.busiest(q.Leader)
}

// clientsNode is the node with most of the children's connections.
func (t *trial) clientsNode() (*node, error) {
	pids, err := t.cluster.up().ctl("list_connections", "pid")
	if err != nil {
		return nil, err
	}
	return t.cluster.busiest(pids)
}

// busiest is the node that the text names most often.
func (c cluster) busiest(text string) (*node, error) {
	n := slices.MaxFunc(c, func(a, b *node) int { return strings.Count(text, a.name) - strings.Count(text, b.name) })
	if !strings.Contains(text, n.name) {
		return nil, fmt.Errorf("no node is named in %q", text)
	}
	return n, nil
}
