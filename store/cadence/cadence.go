// Package cadence works out when a schedule fires: by cron expression, by
// interval or once. It is given the time, and never reads the clock.
package cadence

import (
	"time"

	"github.com/robfig/cron/v3"
)

// Spec is when a schedule fires. Exactly one of Cron, Every and At is set.
type Spec struct {
	Cron  string
	Zone  string // an IANA name, in which Cron is read and times are shown
	Every time.Duration
	At    time.Time
}

const everyHour = 1<<24 - 1

// Next returns the first firing later than after, and false if there is none.
// An interval counts from after, so pass the time that was due to avoid drift.
//
// When the clocks change, a job at set hours fires the first time round a
// repeated hour, and at the end of a skipped one. A job that runs in every hour
// follows real time.
func (s Spec) Next(after time.Time) (time.Time, bool) {
	if s.Every > 0 {
		return after.Add(s.Every), true
	}
	if s.Cron == "" {
		if s.At.After(after) {
			return s.At, true
		}
		return time.Time{}, false
	}
	schedule, cronErr := parseCron(s.Cron)
	zone, zoneErr := loadZone(s.Zone)
	if cronErr != nil || zoneErr != nil {
		return time.Time{}, false
	}
	if schedule.Hour&everyHour == everyHour {
		schedule.Location = zone
		next := schedule.Next(after)
		return next.In(zone), !next.IsZero()
	}
	return nextOnClock(schedule, zone, after)
}

// nextOnClock steps through clock readings, where no hour is missing or doubled.
func nextOnClock(schedule *cron.SpecSchedule, zone *time.Location, after time.Time) (time.Time, bool) {
	schedule.Location = time.UTC
	for clock := schedule.Next(reading(after.In(zone))); !clock.IsZero(); clock = schedule.Next(clock) {
		if next := firstReaches(clock, zone); next.After(after) {
			return next, true
		}
	}
	return time.Time{}, false
}

// reading is what the clock shows at t, written as a time in UTC.
func reading(t time.Time) time.Time { return t.Add(offset(t)).UTC() }

func offset(t time.Time) time.Duration {
	_, seconds := t.Zone()
	return time.Duration(seconds) * time.Second
}

// firstReaches is the moment at which the zone's clock first shows or jumps past a reading.
func firstReaches(clock time.Time, zone *time.Location) time.Time {
	const day = 24 * time.Hour
	byOldOffset := clock.Add(-offset(clock.Add(-day).In(zone))).In(zone)
	byNewOffset := clock.Add(-offset(clock.Add(day).In(zone))).In(zone)
	for _, t := range []time.Time{byOldOffset, byNewOffset} {
		if reading(t).Equal(clock) {
			return t
		}
	}
	jump, _ := byOldOffset.ZoneBounds()
	return jump
}
