package main

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestDurationsAreReadAsTyped(t *testing.T) {
	for text, want := range map[string]time.Duration{
		"3d": 72 * time.Hour, "1h30m": 90 * time.Minute, "1h 30m": 90 * time.Minute,
		"1.5d": 36 * time.Hour, "2w": 336 * time.Hour, "250ms": 250 * time.Millisecond, "0": 0,
		"30min": 30 * time.Minute, "2H": 2 * time.Hour, "1 hour 30 minutes": 90 * time.Minute, "3 days": 72 * time.Hour,
	} {
		got, err := parseDuration(text)
		assert.NoError(t, err, text)
		assert.Equal(t, want, got, text)
	}
	for _, text := range []string{"", "30", "-5m", "1M", "1 month", "2 years", "1 2h", "soon", "999999999d"} {
		_, err := parseDuration(text)
		assert.Error(t, err, text)
	}
}

func TestTimesAreReadOnlyIfTheyHaveOneMeaning(t *testing.T) {
	midnight, local := time.Date(2027, 3, 1, 0, 0, 0, 0, time.Local), time.Date(2027, 3, 1, 14, 30, 0, 0, time.Local)
	utc := time.Date(2027, 3, 1, 14, 30, 0, 0, time.UTC)
	for text, want := range map[string]time.Time{
		"2027-03-01": midnight, "2027/3/1": midnight, "1 March 2027": midnight,
		"2027-03-01 14:30": local, "2027-03-01T14:30:00": local, "Mar 1, 2027 2:30pm": local,
		"2027-03-01T14:30:00Z": utc, "2027-03-01 14:30 UTC": utc, "2027-03-01 14:30 utc": utc, "2027-03-01T16:30+02:00": utc,
		"2027-03-01 09:30:00 -0500": utc, "2027-03-01 15:30 Europe/Berlin": utc,
		"2027-03-01T14:30:00.25Z": utc.Add(250 * time.Millisecond),
	} {
		got, err := parseTime(text)
		assert.NoError(t, err, text)
		assert.WithinDuration(t, want, got, 0, text)
	}
	for _, text := range []string{"", "01/02/2027", "2027-02-30", "2027-03-01 14:30 CST", "2027-03-01 14:30 Mars/Olympus", "1800"} {
		_, err := parseTime(text)
		assert.Error(t, err, text)
	}

	today, err := parseTime("14:30 UTC")
	require.NoError(t, err)
	assert.Equal(t, "14:30", today.Format("15:04"))
	assert.WithinDuration(t, time.Now(), today, 24*time.Hour)

	past, err := parsePast("3d ago")
	require.NoError(t, err)
	assert.WithinDuration(t, time.Now().Add(-72*time.Hour), past, time.Minute)
}

func TestATimeOfDayThatIsStillToComeIsNoPast(t *testing.T) {
	synctest.Test(t, func(t *testing.T) { // its clock starts at midnight, UTC
		midnight := time.Now()
		time.Sleep(3 * time.Hour)

		for _, text := range []string{"23:30 UTC", "23:30 +0000", "tomorrow UTC"} {
			_, err := parsePast(text)
			assert.ErrorContains(t, err, "still to come", text)
		}
		for text, want := range map[string]time.Duration{
			"2 am UTC": 2 * time.Hour, "yesterday 23:30 UTC": -30 * time.Minute, "today UTC": 0,
			"yesterday 12:00-05:00": -31 * time.Hour, "21:00-05:00": 2 * time.Hour,
			"2 hours ago": time.Hour, "2000-01-02 UTC": 24 * time.Hour, "2 Jan 2000 UTC": 24 * time.Hour,
		} {
			got, err := parsePast(text)
			assert.NoError(t, err, text)
			assert.Equal(t, want, got.Sub(midnight), text)
		}
	})
}

func TestRatesArePerSecondUnlessTheySayOtherwise(t *testing.T) {
	for text, want := range map[string]float64{"100": 100, "100/s": 100, "30/m": 0.5} {
		got, err := parseRate(text)
		assert.NoError(t, err, text)
		assert.InDelta(t, want, got, 0, text)
	}
	for _, text := range []string{"0", "-1", "NaN", "5/week", "fast"} {
		_, err := parseRate(text)
		assert.Error(t, err, text)
	}
}
