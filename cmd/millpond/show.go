package main

import (
	"bytes"
	"context"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/spf13/cobra"

	"github.com/millpond-mq/millpond/dlq"
)

func showCommand(t *target) *cobra.Command {
	var (
		j      job
		asJSON bool
	)
	cmd := &cobra.Command{
		Use:     "show QUEUE UUID...",
		Short:   "Show a dead letter's error, metadata and payload",
		Example: "  millpond dlq show orders_pay 6f1c0e52-8a54-4c1e-9d0b-3e7a1c2f9b44",
	}
	cmd.Flags().BoolVar(&asJSON, "json", false, "print one JSON object for each letter")

	return j.onQueue(t, cmd, func(ctx context.Context) error {
		gap := ""
		for letter, err := range j.watched("Searching").List(ctx, j.filter) {
			j.progress.clear()
			if err == nil && asJSON {
				err = printJSON(jsonOf(letter))
			} else if err == nil {
				_, err = fmt.Print(gap, describe(letter))
			}
			if err != nil {
				return err
			}
			gap = "\n"
		}
		return nil
	})
}

func describe(l dlq.Letter) string {
	var out strings.Builder
	for _, field := range [][2]string{
		{"UUID", l.Message.UUID},
		{"Queue", l.Queue},
		{"Topic", l.Topic},
		{"Handler", l.Handler},
		{"Reason", string(l.Reason)},
		{"Attempts", strconv.Itoa(l.Attempts)},
		{"First failure", clock(l.FirstFailure)},
		{"Last failure", clock(l.LastFailure)},
		{"Due", clock(l.Due)},
	} {
		if name, value := field[0], field[1]; value != "" && value != clock(time.Time{}) {
			fmt.Fprintf(&out, "%-15s%s\n", name+":", inert(value))
		}
	}

	var metadata []string
	for _, key := range slices.Sorted(maps.Keys(l.Message.Metadata)) {
		metadata = append(metadata, inert(key+": "+l.Message.Metadata[key]))
	}
	for _, section := range [][2]string{
		{"Error", l.Error},
		{"Metadata", strings.Join(metadata, "\n")},
		{"Payload, " + count(len(l.Message.Payload), "byte"), readable(l.Message.Payload)},
	} {
		if title, body := section[0], strings.TrimRight(section[1], "\r\n"); body != "" {
			fmt.Fprintf(&out, "\n%s:\n  %s\n", title, strings.ReplaceAll(inertText(body), "\n", "\n  "))
		}
	}
	return out.String()
}

func readable(payload []byte) string {
	const maxDump = 4096

	var indented bytes.Buffer
	switch {
	case json.Indent(&indented, payload, "", "  ") == nil:
		return indented.String()
	case utf8.Valid(payload) && !bytes.Contains(payload, []byte{0}):
		return string(payload)
	case len(payload) > maxDump:
		return hex.Dump(payload[:maxDump]) + "… --json has all of it"
	}
	return hex.Dump(payload)
}

// jsonLetter has its payload as text, or in base64 if that is not UTF-8.
type jsonLetter struct {
	UUID          string            `json:"uuid"`
	Reason        string            `json:"reason"`
	Error         string            `json:"error"`
	Attempts      int               `json:"attempts"`
	Queue         string            `json:"queue,omitempty"`
	Topic         string            `json:"topic,omitempty"`
	Handler       string            `json:"handler,omitempty"`
	FirstFailure  time.Time         `json:"first_failure,omitzero"`
	LastFailure   time.Time         `json:"last_failure,omitzero"`
	Due           time.Time         `json:"due,omitzero"`
	Metadata      map[string]string `json:"metadata"`
	Payload       *string           `json:"payload,omitempty"`
	PayloadBase64 []byte            `json:"payload_base64,omitempty"`
}

func jsonOf(l dlq.Letter) jsonLetter {
	out := jsonLetter{
		UUID: l.Message.UUID, Reason: string(l.Reason), Error: l.Error, Attempts: l.Attempts,
		Queue: l.Queue, Topic: l.Topic, Handler: l.Handler,
		FirstFailure: l.FirstFailure, LastFailure: l.LastFailure, Due: l.Due, Metadata: l.Message.Metadata,
	}
	if text := string(l.Message.Payload); utf8.ValidString(text) {
		out.Payload = &text
	} else {
		out.PayloadBase64 = l.Message.Payload
	}
	return out
}
