package main

import (
	"errors"
	"slices"
	"strings"
	"time"
)

// Faults of the broker.
var (
	killBroker = fault{"kill the broker", func(t *trial) error { return t.restart(t.cluster[0], "KILL") }}
	stopBroker = fault{"stop the broker", func(t *trial) error { return t.restart(t.cluster[0], "TERM") }}

	memoryAlarm = alarm("memory alarm", "set_vm_memory_high_watermark", "0.000001", "0.6")
	diskAlarm   = alarm("disk alarm", "set_disk_free_limit", "1000000GB", "50MB")

	killLeader      = loseNode("kill the leader", (*trial).leader, kill, (*node).revive)
	killClientsNode = loseNode("kill the client's node", (*trial).clientsNode, kill, (*node).revive)
	freezeLeader    = loseNode("freeze the leader", (*trial).leader, freeze, thaw)
	rollingRestart  = fault{"rolling restart", func(t *trial) error {
		for _, n := range t.cluster {
			if err := t.restart(n, "TERM"); err != nil {
				return err
			}
			if err := t.resume("restart of " + n.name); err != nil {
				return err
			}
		}
		return nil
	}}
)

func (t *trial) restart(n *node, signal string) error {
	if err := n.signal(signal); err != nil {
		return err
	}
	return n.revive()
}

// loseNode wants traffic to resume while the node is still away.
func loseNode(name string, choose func(*trial) (*node, error), lose func(*trial, *node) error, mend func(*node) error) fault {
	return fault{name, func(t *trial) error {
		n, err := choose(t)
		if err != nil {
			return err
		}
		if err := lose(t, n); err != nil {
			return err
		}
		if err := t.resume(name); err != nil {
			return err
		}
		return mend(n)
	}}
}

func kill(_ *trial, n *node) error { return n.signal("KILL") }
func thaw(n *node) error           { return n.signal("CONT") }

// freeze returns once the others have given the node up, and a bare client can
// write to the stream of keys, which moves later still. Until then the probe is
// confirmed, but due and keyed messages are held back.
func freeze(t *trial, frozen *node) error {
	stream, err := t.cluster.keyStream()
	if err != nil {
		return err
	}
	givenUp := func(n *node) int { return strings.Count(n.log(), "node "+frozen.name+" down") }
	before := map[*node]int{}
	for _, n := range t.cluster {
		before[n] = givenUp(n)
	}
	if err := frozen.signal("STOP"); err != nil {
		return err
	}
	return t.await("the cluster to give up "+frozen.name, 3*time.Minute, func() bool {
		return !slices.ContainsFunc(t.cluster, func(n *node) bool { return n != frozen && givenUp(n) == before[n] }) &&
			t.cluster.probeStream(time.Second, stream) == nil
	})
}

func alarm(name, command, raised, cleared string) fault {
	return fault{name, func(t *trial) error {
		n := t.cluster[0]
		if _, err := n.ctl(command, raised); err != nil {
			return err
		}
		blocked := t.await("the alarm", time.Minute, func() bool { return t.cluster.probe(2*time.Second) != nil })
		_, err := n.ctl(command, cleared)
		return errors.Join(blocked, err)
	}}
}
