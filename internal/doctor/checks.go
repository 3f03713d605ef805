package doctor

import (
	"fmt"

	"github.com/millpond-mq/millpond/internal/topology"
)

// workerCapacity is how many undeliverable messages stop a wait queue for everybody.
const workerCapacity = 32

func (e *exam) checkAlarms() {
	for _, alarm := range e.alarms.Alarms {
		e.report(alarm.Node, Finding{
			Severity: Problem, Check: "alarm",
			What:   fmt.Sprintf("A %s alarm blocks all publishing, retries and parking included.", alarm.Resource),
			Advice: "Free some on that node, or move its limit. Consumers go on, and publishing resumes by itself.",
		})
	}
}

func (e *exam) checkWaitQueues() {
	for _, w := range e.snapshot.Waiting {
		before, after := e.conditions[w.Name].Held, e.later[w.Name].Held
		if before == 0 || after < before {
			continue
		}
		f := Finding{
			Severity: Warning, Check: "stuck",
			What: "Due messages are not leaving their wait queue.",
			Advice: "Look for a queue that is full or down, and for a deleted ~" + string(e.prefix) + ".* exchange, " +
				"which restarting a publisher restores. RabbitMQ tries again within three minutes.",
		}
		if after >= workerCapacity {
			f.Severity, f.What = Problem, "A wait queue is stuck, or behind: its due messages hold up all that follow."
		}
		e.report(w.Name, f)
	}
}

func (e *exam) checkDeliveryLimits() {
	for _, q := range e.queues {
		limit, _ := q.Arguments["x-delivery-limit"].(float64)
		if e.roleOf(q.Name) == keeps && q.Type == "quorum" && !topology.HasNoDeliveryLimit(int64(limit)) {
			e.report(q.Name, Finding{
				Severity: Problem, Check: "delivery-limit",
				What: "A dead-letter queue was declared with a delivery limit, or with none, which means 20 on RabbitMQ 4. " +
					"Each look at a letter counts, and at the limit it is dropped.",
				Advice: "Stop the handlers that park there. Run `millpond dlq export QUEUE FILE`, delete the queue, " +
					"and run `millpond dlq import QUEUE FILE`, which declares it anew.",
			})
		}
	}
}

func (e *exam) checkConsumers() {
	for _, h := range e.snapshot.Handlers {
		if !h.DeadOnly && h.Consumers == 0 {
			e.report(h.Queue, Finding{
				Severity: Warning, Check: "no-consumer",
				What:   "A handler's queue has no consumer, so its messages pile up.",
				Advice: "Start the handler. If it was renamed or removed, run `millpond retire QUEUE [--into NEW]`.",
			})
		}
	}
}

func (e *exam) checkTwins() {
	type link struct{ exchange, queue string }
	var (
		exists = map[string]bool{}
		twinOf = map[string]string{}
		bound  = map[link]bool{}
	)
	for _, x := range e.exchanges {
		exists[x.Name], twinOf[x.Name] = true, e.prefix.Twin(topology.Exchange{Name: x.Name, Kind: x.Type}).Name
	}
	for _, b := range e.bindings {
		bound[link{b.Source, b.Destination}] = true
	}
	for _, b := range e.bindings {
		twin := twinOf[b.Source]
		if b.DestinationType == "queue" && exists[twin] && !bound[link{twin, b.Destination}] && e.roleOf(b.Destination) != keeps {
			e.report(b.Destination, Finding{
				Severity: Warning, Check: "twin",
				What: fmt.Sprintf("A queue is bound to topic %q, but not to its twin. "+
					"A delayed message that only such queues take is also copied to %s.", b.Source, e.prefix.UnroutedQueue()),
				Advice: fmt.Sprintf("Call Broker.RegisterQueue, or bind the queue to exchange %s as it is bound to the topic.", twin),
			})
		}
	}
}

// checkForwards finds a retired queue that has come back, as after a rollback.
func (e *exam) checkForwards() {
	owners := map[string]string{}
	for _, h := range e.snapshot.Handlers {
		if h.Consumers > 0 {
			owners[e.prefix.RetryBinding(h.Queue).Key] = h.Queue
		}
	}
	for _, b := range e.bindings {
		if owner, ok := owners[b.RoutingKey]; ok && owner != b.Destination && e.prefix.Owns(b.Source) {
			e.report(owner, Finding{
				Severity: Problem, Check: "forward",
				What: fmt.Sprintf("A retired queue is in use again, and its retries still go to %q as well.", b.Destination),
				Advice: fmt.Sprintf("Unbind that queue from exchange %s, key %s. If it is a successor that was rolled back, "+
					"retire it into this one instead.", b.Source, b.RoutingKey),
			})
		}
	}
}

func (e *exam) checkUnrouted() {
	if e.snapshot.Unrouted > 0 {
		e.report(e.prefix.UnroutedQueue(), Finding{
			Severity: Warning, Check: "unrouted",
			What:   fmt.Sprintf("Due messages that no queue took are being kept: %d.", e.snapshot.Unrouted),
			Advice: "See where they were going with `millpond dlq groups unrouted`. Start that handler and replay them, or discard them.",
		})
	}
}
