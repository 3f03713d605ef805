package main

import (
	"math"
	"runtime"
	"syscall"
	"time"

	"github.com/prometheus/procfs"
)

var (
	allocations = figure{name: "allocations a message", cost: true}
	allocated   = figure{name: "allocated a message", unit: " B", cost: true}
	clientCPU   = figure{name: "client CPU a message", unit: " µs", cost: true}
	brokerCPU   = figure{name: "broker CPU a message", unit: " µs", cost: true}
)

// costs shows where the time of a message goes.
func costs() []measurement {
	consume := versus("costs/consume", "Consume, concurrency 64", contender{us, backlog(60_000).on(wide)},
		contender{bareClientName, backlog(60_000).on(bare{})}, contender{watermillLib, backlog(60_000).on(stock{prefetch: 256})})
	consume.note = "The broker's CPU is all that the machine spends outside the client."

	all := []measurement{
		versusBare("costs/publish", "Publish, batches of 100", 1, 100),
		versusBare("costs/publish-64", "Publish, 64 callers", 64, 1),
		versusOneQueue("costs/delay", "Publish with a delay, batches of 100"),
		consume,
	}
	for i := range all {
		all[i].figures = []figure{clientCPU, brokerCPU, allocations, allocated}
	}
	return all
}

// countCosts returns a function that reports what has been spent since, for each of n messages.
func (t *trial) countCosts() (report func(n int)) {
	heap, own, all := memStats(), t.processCPU(), machineCPU()
	return func(n int) {
		own, all = t.processCPU()-own, machineCPU()-all
		t.readings[clientCPU], t.readings[brokerCPU] = 1e6*own/float64(n), 1e6*(all-own)/float64(n)
		after := memStats()
		t.readings[allocations] = float64(after.Mallocs-heap.Mallocs) / float64(n)
		t.readings[allocated] = float64(after.TotalAlloc-heap.TotalAlloc) / float64(n)
	}
}

// processCPU is the seconds of CPU that this process has used.
func (t *trial) processCPU() float64 {
	var usage syscall.Rusage
	t.check(syscall.Getrusage(syscall.RUSAGE_SELF, &usage))
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano()).Seconds()
}

// machineCPU is the same for all processes. It is NaN except on Linux.
func machineCPU() float64 {
	proc, err := procfs.NewDefaultFS()
	if err != nil {
		return math.NaN()
	}
	stat, err := proc.Stat()
	if err != nil {
		return math.NaN()
	}
	cpu := stat.CPUTotal
	return cpu.User + cpu.Nice + cpu.System + cpu.IRQ + cpu.SoftIRQ
}

func memStats() *runtime.MemStats {
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return &stats
}
