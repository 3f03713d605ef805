package ledger

import "time"

// Recovery watches for traffic to resume: every handler must get a message that
// was sent after the broker could serve again, by every kind of route.
type Recovery struct {
	since Time
	flows map[flow]*stretch
}

// maxGap is the longest silence within a stretch.
const maxGap = time.Second

// stretch is a flow's latest unbroken run of deliveries. A new message may wait
// behind what an outage piled up; the flow has resumed when that begins to drain.
type stretch struct {
	first, last Time
	resumed     bool // a new message has come
	took        time.Duration
}

// Route is a way that messages take to a handler.
type Route struct {
	Delay time.Duration
	Keyed bool // with any delay
	Retry bool // the first, of a message with neither delay nor key
}

// flow is the messages to one handler by one route. Delays count by their whole
// seconds; those without a fraction skip the lanes, and so take another route.
type flow struct {
	handler int
	route   Route
	whole   bool
}

func flowOf(handler int, r Route) flow {
	if r.Keyed {
		r.Delay = 0
	}
	whole := r.Delay%time.Second == 0
	r.Delay = r.Delay.Truncate(time.Second)
	return flow{handler, r, whole}
}

// NewRecovery starts watching at a time, for messages on routes like these.
func NewRecovery(since Time, handlers int, routes ...Route) *Recovery {
	r := &Recovery{since: since, flows: map[flow]*stretch{}}
	for handler := range handlers {
		for _, route := range routes {
			r.flows[flowOf(handler, route)] = &stretch{}
		}
	}
	return r
}

// Enter looks at a line of a journal.
func (r *Recovery) Enter(e Entry) {
	delay := e.Due.Sub(e.Sent)
	s := r.flows[flowOf(e.Handler, Route{Delay: delay, Keyed: e.Keyed, Retry: e.Attempt == 2})]
	if s == nil || s.resumed || e.Attempt != 1 && e.Attempt != 2 || e.At < r.since {
		return
	}
	if e.Attempt == 2 {
		delay += Retries[0]
	}
	if e.At.Sub(s.last) > maxGap || s.first == 0 {
		s.first = e.At
	}
	s.last = e.At
	if e.Sent >= r.since {
		s.resumed, s.took = true, max(e.Sent, min(s.first, e.At.Add(-delay))).Sub(r.since)
	}
}

// Took returns how long the slowest route took, its own delay aside, once all run.
// Until then the route is one that does not.
func (r *Recovery) Took() (took time.Duration, slowest Route, resumed bool) {
	for f, s := range r.flows {
		if !s.resumed {
			return 0, f.route, false
		}
		if s.took >= took {
			took, slowest = s.took, f.route
		}
	}
	return took, slowest, true
}
