package cadence

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/robfig/cron/v3"
)

const timeLayout = "Mon 2 Jan 2006 at 15:04 MST"

// String says when the schedule fires, such as "every weekday at 09:00 (Europe/Paris)".
// A cron expression that words would not make clearer is quoted instead.
func (s Spec) String() string {
	switch {
	case s.Every > 0:
		return "every " + strings.TrimPrefix(span(s.Every, len(units)), singular(s.Every))
	case s.Cron == "":
		return "once, on " + s.format(s.At)
	}
	words := "cron " + s.Cron
	if schedule, err := parseCron(s.Cron); err == nil {
		words = cmp.Or(describe(schedule), words)
	}
	return fmt.Sprintf("%s (%s)", words, cmp.Or(s.Zone, "UTC"))
}

// Upcoming lists up to n firings, each like "Mon 4 Jan 2027 at 09:00 CET, in 2 days 3 hours".
func (s Spec) Upcoming(now time.Time, n int) []string {
	var firings []string
	for at, ok := s.Next(now); ok && len(firings) < n; at, ok = s.Next(at) {
		wait := at.Sub(now)
		if wait >= time.Minute {
			wait = wait.Round(time.Minute)
		}
		firings = append(firings, s.format(at)+", in "+span(max(wait, time.Second), 2))
	}
	return firings
}

func (s Spec) format(t time.Time) string {
	if zone, err := loadZone(s.Zone); err == nil {
		t = t.In(zone)
	}
	return t.Format(timeLayout)
}

// singular is the count to leave out, so that it reads "every hour".
func singular(d time.Duration) string {
	if slices.ContainsFunc(units[1:], func(u unit) bool { return u.length == d }) {
		return "1 "
	}
	return ""
}

// span writes a duration in its largest few units, from days down.
func span(d time.Duration, precision int) string {
	var parts []string
	for _, u := range units[1:] {
		if n := d / u.length; n > 0 && precision > 0 {
			parts = append(parts, fmt.Sprintf("%d %s", n, u.name))
			if n > 1 {
				parts[len(parts)-1] += "s"
			}
		}
		if d %= u.length; parts != nil {
			precision--
		}
	}
	return strings.Join(parts, " ")
}

func describe(s *cron.SpecSchedule) string {
	minutes, hours, days := members(s.Minute, 0, 59), members(s.Hour, 0, 23), describeDays(s)
	if days == "" {
		return ""
	}
	if len(minutes)*len(hours) <= 4 {
		var times []string
		for _, hour := range hours {
			for _, minute := range minutes {
				times = append(times, fmt.Sprintf("%02d:%02d", hour, minute))
			}
		}
		return days + " at " + list(times, func(t string) string { return t })
	}
	if days != "every day" {
		return ""
	}
	switch {
	case len(minutes) == 1 && minutes[0] == 0 && evenStep(hours, 24) > 0:
		return Spec{Every: time.Duration(evenStep(hours, 24)) * time.Hour}.String()
	case len(hours) == 24 && len(minutes) == 1:
		return fmt.Sprintf("every hour at :%02d", minutes[0])
	case len(hours) == 24 && evenStep(minutes, 60) > 0:
		return Spec{Every: time.Duration(evenStep(minutes, 60)) * time.Minute}.String()
	}
	return ""
}

func describeDays(s *cron.SpecSchedule) string {
	// The library sets this bit for a star. Without one on either day field, matching either is enough.
	const star = 1 << 63
	dates, weekdays := members(s.Dom, 1, 31), members(s.Dow, 0, 6)
	switch {
	case len(members(s.Month, 1, 12)) < 12 || (s.Dom|s.Dow)&star == 0:
		return ""
	case len(dates) == 31 && len(weekdays) == 7:
		return "every day"
	case slices.Equal(weekdays, []int{1, 2, 3, 4, 5}):
		return "every weekday"
	case len(dates) == 31:
		return "every " + list(weekdays, func(day int) string { return time.Weekday(day).String() })
	case len(dates) <= 4:
		return "on day " + list(dates, strconv.Itoa) + " of each month"
	}
	return ""
}

func members(bits uint64, first, last int) (set []int) {
	for i := first; i <= last; i++ {
		if bits&(1<<i) != 0 {
			set = append(set, i)
		}
	}
	return set
}

// evenStep is the gap between values that start at 0 and divide a cycle evenly, or else 0.
func evenStep(values []int, cycle int) int {
	step := cycle / len(values)
	for i, value := range values {
		if value != i*step || cycle%len(values) != 0 {
			return 0
		}
	}
	return step
}

func list[T any](items []T, name func(T) string) string {
	text := name(items[0])
	for i, item := range items[1:] {
		if i == len(items)-2 {
			return text + " and " + name(item)
		}
		text += ", " + name(item)
	}
	return text
}
