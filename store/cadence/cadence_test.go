package cadence

import (
	"archive/zip"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"
)

func TestMain(m *testing.M) {
	_ = flag.Set("rapid.seed", "1") // the command line, parsed later, can override it
	os.Exit(m.Run())
}

var now = time.Date(2027, 3, 12, 12, 0, 0, 0, time.UTC)

var typed = []struct{ cron, every, at, zone, want string }{
	{" 0  9 * * MON-FRI", "", "", "Europe/Paris", "every weekday at 09:00 (Europe/Paris)"},
	{"30 8,20 * * 5-7", "", "", "utc", "every Sunday, Friday and Saturday at 08:30 and 20:30 (UTC)"},
	{"0 9 * * 1-7/2", "", "", "asia/tokyo", "every Sunday, Monday, Wednesday and Friday at 09:00 (Asia/Tokyo)"},
	{"0 9 * * tue-sun/2", "", "", "america/new york", "every Tuesday, Thursday and Saturday at 09:00 (America/New_York)"},
	{"0 9 * * 7-7,0-7/3", "", "", "UTC", "every Sunday, Wednesday and Saturday at 09:00 (UTC)"},
	{"0 9 * * 1-7/0", "", "", "UTC", "cron expression"},
	{"@monthly", "", "", "", "on day 1 of each month at 00:00 (Asia/Tokyo)"},
	{"*/15 * * * *", "", "", "UTC", "every 15 minutes (UTC)"},
	{"@hourly", "", "", "UTC", "every hour (UTC)"},
	{"*/7 * * * *", "", "", "UTC", "cron */7 * * * * (UTC)"},
	{"0 0 13 * 5", "", "", "UTC", "cron 0 0 13 * 5 (UTC)"},
	{"0 0 29 2 *", "", "", "UTC", "cron 0 0 29 2 * (UTC)"},
	{"", "2d", "", "", "every 2 days"},
	{"", "1.5 Hours", "", "", "every 1 hour 30 minutes"},
	{"", "1h0m0s", "", "", "every hour"},
	{"", "", "2027-07-01T09:00", "Europe/Paris", "once, on Thu 1 Jul 2027 at 09:00 CEST"},
	{"", "", "2027-07-01 09:00:00Z", "Europe/Paris", "once, on Thu 1 Jul 2027 at 11:00 CEST"},
	{"", "", "2027-11-07 01:30", "America/New_York", "once, on Sun 7 Nov 2027 at 01:30 EDT"},

	{"", "", "", "", "exactly one"},
	{"@daily", "1h", "", "", "exactly one"},
	{"@daily", "", "", "Mars/Base", "unknown time zone"},
	{"0 0 30 2 *", "", "", "", "never fires"},
	{"0 25 * * *", "", "", "", "above maximum (23)"},
	{"0 9 * *", "", "", "", "5 fields"},
	{", * * * *", "", "", "", "empty"},
	{"TZ=UTC", "", "", "", "zone is given separately"},
	{"", "10", "", "", "not a duration"},
	{"", "1 month", "", "", "not a duration"},
	{"", "500ms", "", "", "between"},
	{"", "0s", "", "", "between"},
	{"", "99999999999999d", "", "", "292 years"},
	{"", "", "2027-03-12T12:00", "UTC", "in the past"},
	{"", "", "2027-03-14T02:30", "America/New_York", "does not exist"},
	{"", "", "01/02/2030", "", "write it like"},
}

func TestParse(t *testing.T) {
	t.Setenv("TZ", "Asia/Tokyo")
	for _, c := range typed {
		s, err := Parse(c.cron, c.every, c.at, c.zone, now)
		if (err == nil && s.String() != c.want) || (err != nil && !strings.Contains(err.Error(), c.want)) {
			t.Errorf("%q gave %q, %v", c, s, err)
		}
	}
}

func TestEveryZoneIsFoundInAnyCase(t *testing.T) {
	root, err := exec.Command("go", "env", "GOROOT").Output()
	if err != nil {
		t.Fatal(err)
	}
	database, err := zip.OpenReader(strings.TrimSpace(string(root)) + "/lib/time/zoneinfo.zip")
	if err != nil {
		t.Fatal(err)
	}
	defer database.Close()
	for _, file := range database.File {
		for _, typed := range []string{file.Name, strings.ToLower(file.Name), strings.ToUpper(file.Name)} {
			if name, _, err := FindZone(typed); err != nil || name != file.Name {
				t.Errorf("%s gave %s, %v", typed, name, err)
			}
		}
	}
}

func TestUpcoming(t *testing.T) {
	const york = "America/New_York"
	autumn := time.Date(2027, 11, 7, 5, 0, 0, 0, time.UTC)
	for _, c := range []struct {
		spec Spec
		from time.Time
		want []string
	}{
		{Spec{Cron: "30 2 * * *", Zone: york}, now, []string{"Sat 13 Mar 2027 at 02:30 EST, in 19 hours 30 minutes", "Sun 14 Mar 2027 at 03:00 EDT, in 1 day 19 hours"}},
		{Spec{Cron: "30 1 * * *", Zone: york}, autumn, []string{"Sun 7 Nov 2027 at 01:30 EDT, in 30 minutes", "Mon 8 Nov 2027 at 01:30 EST, in 1 day 1 hour"}},
		{Spec{Cron: "30 * * * *", Zone: york}, autumn, []string{"Sun 7 Nov 2027 at 01:30 EDT, in 30 minutes", "Sun 7 Nov 2027 at 01:30 EST, in 1 hour 30 minutes"}},
		{Spec{Every: 48 * time.Hour}, now, []string{"Sun 14 Mar 2027 at 12:00 UTC, in 2 days", "Tue 16 Mar 2027 at 12:00 UTC, in 4 days"}},
		{Spec{At: now.Add(time.Hour)}, now, []string{"Fri 12 Mar 2027 at 13:00 UTC, in 1 hour"}},
		{Spec{At: now}, now, nil},
	} {
		if got := c.spec.Upcoming(c.from, 2); !slices.Equal(got, c.want) {
			t.Errorf("%s: got %q", c.spec, got)
		}
	}
}

func TestADailyJobFiresOnceEveryDay(t *testing.T) {
	// Among them are changes at midnight, of half an hour, and for Ramadan.
	names := []string{"America/New_York", "Europe/London", "America/Santiago", "America/Havana", "Australia/Lord_Howe", "Africa/Casablanca", "Pacific/Chatham", "Asia/Kolkata"}
	rapid.Check(t, func(t *rapid.T) {
		hour, minute := rapid.SampledFrom([]int{0, 1, 2, 3, 12, 23}).Draw(t, "hour"), rapid.IntRange(0, 59).Draw(t, "minute")
		spec := Spec{Cron: fmt.Sprintf("%d %d * * *", minute, hour), Zone: rapid.SampledFrom(names).Draw(t, "zone")}
		zone, _ := loadZone(spec.Zone)
		year := rapid.IntRange(2024, 2044).Draw(t, "year")
		asked := time.Duration(rapid.IntRange(0, 120).Draw(t, "minutes until asked again")) * time.Minute
		after := time.Date(year, 1, 1, 0, 0, 0, 0, zone).Add(-time.Second)
		for day := range 366 {
			want := time.Date(year, 1, 1+day, hour, minute, 0, 0, time.UTC)
			got, ok := spec.Next(after)
			skipped := reading(got).After(want) && reading(got.Add(-time.Second)).Before(want)
			if !ok || (!reading(got).Equal(want) && !skipped) {
				t.Fatalf("after %s came %s, not %s", after, got, want.Format(time.DateTime))
			}
			after = got.Add(asked)
		}
	})
}

func FuzzParse(f *testing.F) {
	for _, c := range typed {
		f.Add(c.cron, c.every, c.at)
	}
	f.Fuzz(func(t *testing.T, cron, every, at string) {
		s, err := Parse(cron, every, at, "Europe/Paris", now)
		if err != nil {
			return
		}
		if next, ok := s.Next(now); !ok || !next.After(now) || s.String() == "" || len(s.Upcoming(now, 1)) != 1 {
			t.Errorf("%+v fires at %s, %v", s, next, ok)
		}
	})
}
