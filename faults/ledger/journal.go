// Package ledger accounts for every message of a run. It shares no code with
// millpond, and believes only what publishers and handlers wrote down and what a
// bare client found in the broker.
package ledger

import (
	"bytes"
	"fmt"
	"io"
	"os"
	"strconv"
	"strings"
	"time"
)

// Time is the wall clock, which all processes share, in nanoseconds.
type Time int64

// Now reads the clock.
func Now() Time { return Time(time.Now().UnixNano()) }

// Add returns the time d later.
func (t Time) Add(d time.Duration) Time { return t + Time(d) }

// Sub returns the time since u.
func (t Time) Sub(u Time) time.Duration { return time.Duration(t - u) }

// ID names a message.
type ID int64

// Replacement names the message that replaces this one. It is in the half of a
// publisher's IDs that counting never reaches.
func (id ID) Replacement() ID { return id + 5e8 }

// Event is what happened to a message.
type Event int

// The events.
const (
	Confirmed Event = iota // Publish returned nil
	Handled                // a handler succeeded
	Failed                 // a handler failed, and a retry must follow
	GaveUp                 // a handler failed, and a dead letter must follow

	ConfirmedKeyed // Confirmed, of a message with a key
	Cancelling     // Cancel is about to be called
	Replacing      // the replacing Publish is about to be called
	Cancelled      // Cancel returned nil
	Replaced       // the replacing Publish returned nil
)

// Entry is one line of a journal.
type Entry struct {
	Event Event
	ID    ID
	Sent  Time // when Publish was called
	Due   Time // equal to Sent if the message has no delay

	// The rest is about a handler's run. An ending has At too.
	Handler  int
	Attempt  int
	At       Time
	RetryDue Time
	Keyed    bool
}

// Journal is the file of one process. It has no buffer, so that a kill loses nothing.
type Journal struct{ file *os.File }

// OpenJournal opens a journal to append to.
func OpenJournal(path string) (Journal, error) {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o600)
	return Journal{file}, err
}

// Write appends entries in one system call. Any goroutine may call it.
func (j Journal) Write(entries ...Entry) error {
	var lines []byte
	for _, e := range entries {
		keyed := 0
		if e.Keyed {
			keyed = 1
		}
		lines = fmt.Appendln(lines, e.Event, e.ID, e.Sent, e.Due, e.Handler, e.Attempt, e.At, e.RetryDue, keyed)
	}
	_, err := j.file.Write(lines)
	return err
}

// Tail follows a journal.
type Tail struct {
	Path   string
	offset int64
}

// Read passes on the entries that are new. It leaves an unfinished line for later.
func (t *Tail) Read(enter func(Entry)) error {
	file, err := os.OpenFile(t.Path, os.O_RDONLY|os.O_CREATE, 0o600)
	if err != nil {
		return err
	}
	defer file.Close()
	if _, err := file.Seek(t.offset, io.SeekStart); err != nil {
		return err
	}
	text, err := io.ReadAll(file)
	if err != nil {
		return err
	}
	text = text[:bytes.LastIndexByte(text, '\n')+1]
	t.offset += int64(len(text))
	for line := range strings.Lines(string(text)) {
		entry, err := parse(line)
		if err != nil {
			return fmt.Errorf("%s: line %q: %w", t.Path, line, err)
		}
		enter(entry)
	}
	return nil
}

func parse(line string) (Entry, error) {
	var n [9]int64
	fields := strings.Fields(line)
	if len(fields) != len(n) {
		return Entry{}, fmt.Errorf("%d fields, not %d", len(fields), len(n))
	}
	for i, field := range fields {
		var err error
		if n[i], err = strconv.ParseInt(field, 10, 64); err != nil {
			return Entry{}, err
		}
	}
	return Entry{Event(n[0]), ID(n[1]), Time(n[2]), Time(n[3]), int(n[4]), int(n[5]), Time(n[6]), Time(n[7]), n[8] == 1}, nil
}
