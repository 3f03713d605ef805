package main

import (
	"fmt"
	"math"
	"strconv"
	"time"
)

// A figure is a quantity that workloads report.
type figure struct {
	name, unit string
	cost       bool // less is better
}

var (
	throughput = figure{name: "messages", unit: "/s"}
	lateness   = figure{name: "p99 lateness", unit: " ms", cost: true}
)

type readings map[figure]float64

// advantage is how many times better ours is than theirs.
func (f figure) advantage(ours, theirs float64) float64 {
	if f.cost {
		return theirs / ours
	}
	return ours / theirs
}

func (f figure) format(v float64) string { return number(v) + f.unit }

// number keeps about three digits, and groups thousands.
func number(v float64) string {
	switch {
	case v < 0:
		return "-" + number(-v)
	case v < 10:
		return strconv.FormatFloat(math.Round(v*100)/100, 'f', -1, 64)
	case v < 100:
		return strconv.FormatFloat(math.Round(v*10)/10, 'f', -1, 64)
	}
	digits := strconv.FormatFloat(v, 'f', 0, 64)
	for i := len(digits) - 3; i > 0; i -= 3 {
		digits = digits[:i] + "," + digits[i:]
	}
	return digits
}

func milliseconds(d time.Duration) float64 { return d.Seconds() * 1000 }

func perSecond(n int, d time.Duration) float64 { return float64(n) / d.Seconds() }

// A target bounds the subject's median: its advantage over a peer if one is
// named, or else the figure itself.
type target struct {
	figure    figure
	peer      string
	low, high float64
}

func times(advantage float64, f figure, peer string) target {
	return target{figure: f, peer: peer, low: advantage, high: math.Inf(1)}
}

func between(low, high float64, f figure) target { return target{figure: f, low: low, high: high} }
func atMost(high float64, f figure) target       { return between(math.Inf(-1), high, f) }

func (t target) met(ours, advantage float64) bool {
	if t.peer != "" {
		return advantage >= t.low
	}
	return t.low <= ours && ours <= t.high
}

func (t target) String() string {
	switch {
	case t.peer != "":
		return "≥ " + number(t.low) + "×"
	case math.IsInf(t.low, -1):
		return "≤ " + t.figure.format(t.high)
	case math.IsInf(t.high, 1):
		return "≥ " + t.figure.format(t.low)
	}
	return fmt.Sprintf("%s–%s", number(t.low), t.figure.format(t.high))
}
