package main

import (
	"errors"
	"fmt"
	"math"
	"regexp"
	"strconv"
	"strings"
	"time"
	_ "time/tzdata" // named zones, where the system has none

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"github.com/xhit/go-str2duration/v2"
)

// value is a flag that a function parses.
type value struct {
	kind, text string
	set        func(string) error
	repeatable bool
}

func typed[T any](into *T, kind string, parse func(string) (T, error)) *value {
	return &value{kind: kind, set: func(text string) (err error) {
		*into, err = parse(strings.TrimSpace(text))
		return err
	}}
}

// verbatim is a flag whose text counts to the letter.
func verbatim(into *string, kind string) *value {
	return &value{kind: kind, set: func(text string) error {
		*into = text
		return nil
	}}
}

// pairs is a flag that can be repeated, as KEY=VALUE. A value may hold commas.
func pairs(kind string, add func(key, value string) error) *value {
	return &value{kind: kind, repeatable: true, set: func(text string) error {
		key, value, ok := strings.Cut(text, "=")
		if !ok || key == "" {
			return fmt.Errorf("write it as %s", kind)
		}
		return add(key, value)
	}}
}

// metadata is pairs with one value for each key.
func metadata[M ~map[string]string](into *M) *value {
	return pairs("KEY=VALUE", func(key, value string) error {
		if earlier, given := (*into)[key]; given && earlier != value {
			return fmt.Errorf("%q already has the value %q", key, earlier)
		}
		if *into == nil {
			*into = M{}
		}
		(*into)[key] = value
		return nil
	})
}

// Set refuses a second value. To drop the first would widen a filter.
func (v *value) Set(text string) error {
	if v.text != "" && v.text != text && !v.repeatable {
		return fmt.Errorf("it takes one value, and already has %q", v.text)
	}
	v.text = text
	return v.set(text)
}

func (v *value) String() string { return v.text }
func (v *value) Type() string   { return v.kind }

// refuseEmptyFlags keeps a script's unset variable from widening a filter, or
// from choosing another broker.
func refuseEmptyFlags(cmd *cobra.Command) (err error) {
	cmd.Flags().Visit(func(f *pflag.Flag) {
		if text := f.Value.String(); text == "" || text == "[]" {
			err = fmt.Errorf("--%s is empty", f.Name)
		}
	})
	return err
}

var (
	unitOfTime = regexp.MustCompile(` *\pL+ *`)

	// unitNames has no lone M, which may mean months.
	unitNames = regexp.MustCompile(`^(?i:s|sec|second|min|minute|h|hr|hour|d|day|w|week)[sS]?$`)
)

func parseDuration(text string) (time.Duration, error) {
	d, err := str2duration.ParseDuration(unitOfTime.ReplaceAllStringFunc(text, func(unit string) string {
		if unit = strings.TrimSpace(unit); unitNames.MatchString(unit) {
			return strings.ToLower(unit[:1])
		}
		return unit
	}))
	if err != nil || d < 0 {
		return 0, errors.New("write a duration such as 90s, 1h30m or 3d")
	}
	return d, nil
}

var hasYear = regexp.MustCompile(`(^|[^+-])\b\d{4}\b`)

// parsePast reads a time, or how long ago it was.
func parsePast(text string) (time.Time, error) {
	if ago, err := parseDuration(strings.TrimSuffix(text, " ago")); err == nil {
		return time.Now().Add(-ago), nil
	}
	t, err := parseTime(text)
	switch {
	case err != nil:
		return t, fmt.Errorf("%w, or how long ago, such as 2h or 3d", err)
	case t.After(time.Now()) && !hasYear.MatchString(text): // at night, 23:30 is likely the day before
		return t, fmt.Errorf("that is still to come (%s): add the date, or yesterday", clock(t))
	}
	return t, nil
}

// namedZone leaves out abbreviations such as CST, which mean several things.
var namedZone = regexp.MustCompile(`^(.*) ((?i:UTC|GMT)|[A-Z]\w+/[\w/+-]+)$`)

// parseTime reads only what has one meaning, so not 01/02/2027. Without a zone
// a time is local, and without a date it is today's.
func parseTime(text string) (time.Time, error) {
	zone := time.Local
	if m := namedZone.FindStringSubmatch(text); m != nil {
		var err error
		if !strings.Contains(m[2], "/") {
			zone = time.UTC
		} else if zone, err = time.LoadLocation(m[2]); err != nil {
			return time.Time{}, err
		}
		text = m[1]
	}
	text = strings.ToUpper(strings.Join(strings.Fields(strings.ReplaceAll(text, ",", " ")), " "))
	t, err := parseTimeIn(text, zone)
	if err != nil {
		return t, err
	}
	return parseTimeIn(text, t.Location()) // at an offset, today may be another day
}

func parseTimeIn(text string, zone *time.Location) (time.Time, error) {
	day := func(n int) string { return time.Now().In(zone).AddDate(0, 0, n).Format(time.DateOnly) }
	text = strings.NewReplacer("YESTERDAY", day(-1), "TODAY", day(0), "TOMORROW", day(1)).Replace(text)
	for _, text := range []string{text, day(0) + " " + text} {
		for _, date := range []string{"2006-1-2", "2006/1/2", "2 Jan 2006", "2 January 2006", "Jan 2 2006", "January 2 2006"} {
			for _, clock := range []string{"", " 15:04", " 15:04:05", "T15:04", "T15:04:05", " 3:04PM", " 3:04 PM", " 3PM", " 3 PM"} {
				for _, offset := range []string{"", "Z07:00", "Z0700", "Z07", " Z07:00", " Z0700", " Z07"} {
					if t, err := time.ParseInLocation(date+clock+offset, text, zone); err == nil {
						return t, nil
					}
				}
			}
		}
	}
	return time.Time{}, errors.New(`write a time such as 2027-03-01, "2027-03-01 14:30", 2027-03-01T14:30:00+01:00 or "14:30 UTC"`)
}

// parseRate gives messages a second.
func parseRate(text string) (float64, error) {
	number, unit, _ := strings.Cut(text, "/")
	seconds := map[string]float64{"": 1, "s": 1, "sec": 1, "m": 60, "min": 60, "h": 3600}[unit]
	n, err := strconv.ParseFloat(number, 64)
	if err != nil || seconds == 0 || n <= 0 || math.IsNaN(n) {
		return 0, errors.New("write a rate over zero, such as 100, 100/s or 30/m")
	}
	return n / seconds, nil
}
