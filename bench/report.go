package main

import (
	"fmt"
	"io"
	"os"
	"regexp"
	"runtime"
	"slices"
	"strings"
)

func printHeader(out io.Writer, s *server, o options) error {
	overview, err := s.api.Overview()
	if err != nil {
		return fmt.Errorf("ask the management API for RabbitMQ's version: %w", err)
	}
	fmt.Fprintf(out, "%s on %s/%s, RabbitMQ %s, Erlang %s, %s, %d cores.\n\n", runtime.Version(), runtime.GOOS,
		runtime.GOARCH, overview.RabbitMQVersion, overview.ErlangVersion, processor(), runtime.NumCPU())
	fmt.Fprintf(out, "Messages are persistent and confirmed, on quorum queues, with bodies of %d B unless stated.\n"+
		"Figures are the median (min–max) of %d interleaved rounds. A ratio above 1 is in millpond's favour.\n"+
		"Every message of a figure is accounted for, and none was early.\n", usualBody, o.rounds)
	if o.scale != 1 {
		fmt.Fprintf(out, "\n**Scaled by %g: the figures do not match their descriptions.**\n", o.scale)
	}
	return nil
}

func processor() string {
	info, _ := os.ReadFile("/proc/cpuinfo") // Linux only
	if match := regexp.MustCompile(`model name\s*: (.*)`).FindSubmatch(info); match != nil {
		return string(match[1])
	}
	return "unknown CPU"
}

// printTables prints a table for each group, and its notes below.
func printTables(out io.Writer, results []result) {
	var notes strings.Builder
	for i, r := range results {
		if i == 0 || results[i-1].group() != r.group() {
			fmt.Fprintf(out, "\n### %s\n\n", strings.ToUpper(r.group()[:1])+r.group()[1:])
			printRow(out, "Work", "Figure", "millpond", "Peer", "Peer's figure", "Ratio", "Target", "Met")
			printRow(out, "---", "---", "--:", "---", "--:", "--:", "--:", "---")
		}
		r.printRows(out)
		if r.note != "" {
			fmt.Fprintf(&notes, "- `%s`: %s\n", r.name, r.note)
		}
		if last := i == len(results)-1 || results[i+1].group() != r.group(); last && notes.Len() > 0 {
			fmt.Fprint(out, "\n", notes.String())
			notes.Reset()
		}
	}
}

// printRows prints a row for each figure and peer, and leaves repeated cells blank.
func (r result) printRows(out io.Writer) {
	work := fmt.Sprintf("%s (`%s`)", r.title, r.name)
	if r.err != nil {
		printRow(out, work, "", "", "", "", "", "", "**FAILED**")
		return
	}
	peers := r.contenders[1:]
	if len(peers) == 0 {
		peers = []contender{{}}
	}
	for _, f := range r.figures {
		ours := r.samples[r.contenders[0].name][f]
		name, spread := f.name, ours.describe(f)
		for i, peer := range peers {
			var peerSpread, ratio string
			var advantage float64
			if theirs := r.samples[peer.name][f]; theirs != nil {
				advantage = f.advantage(ours.median(), theirs.median())
				peerSpread, ratio = theirs.describe(f), number(advantage)+"×"
			}
			var targets, verdicts []string
			for _, t := range r.targets {
				if t.figure == f && (t.peer == peer.name || t.peer == "" && i == 0) {
					verdict := "**no**"
					if t.met(ours.median(), advantage) {
						verdict = "yes"
					}
					targets, verdicts = append(targets, t.String()), append(verdicts, verdict)
				}
			}
			printRow(out, work, name, spread, peer.name, peerSpread, ratio,
				strings.Join(targets, "; "), strings.Join(verdicts, "; "))
			work, name, spread = "", "", ""
		}
	}
}

func (s samples) describe(f figure) string {
	if len(s) == 1 {
		return f.format(s[0])
	}
	low, high := slices.Min(s), slices.Max(s)
	dash := "–"
	if low < 0 {
		dash = " to "
	}
	return fmt.Sprintf("%s (%s%s%s)", f.format(s.median()), number(low), dash, number(high))
}

func printRow(out io.Writer, cells ...string) {
	fmt.Fprintf(out, "| %s |\n", strings.Join(cells, " | "))
}
