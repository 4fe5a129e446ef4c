package cadence

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/robfig/cron/v3"
)

const maxInterval = 10 * 366 * 24 * time.Hour

// Parse reads what a person typed, which must be one of cron, every and at. An
// empty zone means this machine's, by name, so that every process agrees on it.
func Parse(cron, every, at, zone string, now time.Time) (Spec, error) {
	cron, every, at = strings.Join(strings.Fields(cron), " "), strings.TrimSpace(every), strings.TrimSpace(at)
	name, location, err := FindZone(strings.TrimSpace(zone))
	s := Spec{Zone: name}
	if err != nil {
		return Spec{}, fmt.Errorf("unknown time zone %q; use a name such as Europe/Paris or UTC", zone)
	}

	switch {
	case cron != "" && every+at == "":
		s.Cron = cron
		if _, err = parseCron(cron); err != nil {
			err = fmt.Errorf("cron expression %q: %w; write minute, hour, day, month and weekday, as in \"0 9 * * mon-fri\"", cron, err)
		} else if _, fires := s.Next(now); !fires {
			err = fmt.Errorf("cron expression %q never fires; check its day and month", cron)
		}
	case every != "" && cron+at == "":
		s.Every, err = parseInterval(every)
	case at != "" && cron+every == "":
		if s.At, err = parseTime(at, location); err == nil && !s.At.After(now) {
			err = fmt.Errorf("%s is in the past; it is now %s", s.At.Format(timeLayout), now.In(location).Format(timeLayout))
		}
	default:
		err = errors.New("give exactly one of a cron expression, an interval and a time")
	}
	if err != nil {
		return Spec{}, err
	}
	return s, nil
}

var (
	dayNames = strings.Fields("sun mon tue wed thu fri sat")
	toSunday = regexp.MustCompile(`^(?:([0-7]|sun|mon|tue|wed|thu|fri|sat)-)?(7|sun)(?:/([1-9]\d?))?$`)
)

// spellOut lists the days of a range that ends on Sunday, as in a crontab one can. The library does not know that.
func spellOut(days string) string {
	match := toSunday.FindStringSubmatch(days)
	if match == nil {
		return days
	}
	from := cmp.Or(match[1], match[2])
	first, err := strconv.Atoi(from)
	if err != nil {
		first = slices.Index(dayNames, from)
	}
	if first == 0 && match[2] == "sun" { // the week's first day, both times
		return days
	}
	step, _ := strconv.Atoi(cmp.Or(match[3], "1"))
	var list []string
	for day := first; day <= 7; day += step {
		list = append(list, dayNames[day%7])
	}
	return strings.Join(list, ",")
}

func parseCron(expression string) (*cron.SpecSchedule, error) {
	fields := strings.Fields(strings.ToLower(expression))
	switch {
	case strings.Contains(expression, "="):
		return nil, errors.New("the time zone is given separately")
	case len(fields) > 0 && fields[0] == "@every":
		return nil, errors.New("an interval is given separately")
	case len(fields) == 5:
		days := strings.Split(fields[4], ",")
		for i, day := range days {
			days[i] = spellOut(day)
		}
		fields[4] = strings.Join(days, ",")
	}
	parsed, err := cron.ParseStandard(strings.Join(fields, " "))
	if err != nil {
		cause, _, _ := strings.Cut(err.Error(), ": strconv.")
		return nil, errors.New(cause)
	}
	schedule, ok := parsed.(*cron.SpecSchedule)
	if !ok || schedule.Minute == 0 || schedule.Hour == 0 || schedule.Dom == 0 || schedule.Month == 0 || schedule.Dow == 0 {
		return nil, errors.New("a field is empty")
	}
	return schedule, nil
}

type unit struct {
	name   string
	length time.Duration
}

var (
	units        = []unit{{"week", 7 * 24 * time.Hour}, {"day", 24 * time.Hour}, {"hour", time.Hour}, {"minute", time.Minute}, {"second", time.Second}}
	intervalPart = regexp.MustCompile(`^(\d+(?:\.\d+)?) *(weeks?|w|days?|d|hours?|hrs?|h|minutes?|mins?|m|seconds?|secs?|s) *`)
)

// ParseDuration reads a duration wherever a person types one: 500ms, 1h30m, 90d or "2 days".
func ParseDuration(text string) (time.Duration, error) {
	if d, err := time.ParseDuration(text); err == nil && d >= 0 {
		return d, nil
	}
	var total float64
	for rest := strings.ToLower(strings.TrimSpace(text)); ; {
		match := intervalPart.FindStringSubmatch(rest)
		if match == nil {
			return 0, fmt.Errorf(`%q is not a duration; write it like "90s", "10m", "12h" or "30d"`, text)
		}
		count, _ := strconv.ParseFloat(match[1], 64)
		for _, u := range units {
			if u.name[0] == match[2][0] {
				total += count * float64(u.length)
			}
		}
		if total >= math.MaxInt64 {
			return 0, fmt.Errorf("%q is not a duration that fits: it is over 292 years", text)
		}
		if rest = rest[len(match[0]):]; rest == "" {
			return time.Duration(total), nil
		}
	}
}

func parseInterval(text string) (time.Duration, error) {
	d, err := ParseDuration(text)
	if err != nil {
		return 0, fmt.Errorf("interval %w", err)
	}
	if d < time.Second || d > maxInterval {
		return 0, fmt.Errorf("interval %q must be between a second and ten years", text)
	}
	return d.Round(time.Second), nil
}

// parseTime takes RFC 3339, or a reading of the zone's clock such as a browser's datetime-local sends.
func parseTime(text string, zone *time.Location) (time.Time, error) {
	iso := strings.ToUpper(strings.Replace(text, " ", "T", 1))
	for _, layout := range []string{"2006-01-02T15:04:05", "2006-01-02T15:04"} {
		if t, err := time.Parse(layout+"Z07:00", iso); err == nil {
			return t.In(zone), nil
		}
		if clock, err := time.Parse(layout, iso); err == nil {
			t := firstReaches(clock, zone)
			if !reading(t).Equal(clock) {
				return t, fmt.Errorf("%s does not exist in %s, where the clocks skip it; choose another time", text, zone)
			}
			return t, nil
		}
	}
	return time.Time{}, fmt.Errorf("%q is not a date and time; write it like 2030-01-31 09:00", text)
}
