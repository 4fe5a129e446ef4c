package store

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"
)

func sent(fields string) func(string) bool {
	return func(field string) bool { return slices.Contains(strings.Fields(fields), field) }
}

func TestAnEditMovesTheNextTimeOnlyWithTheTimes(t *testing.T) {
	f, ctx := newFixture(t), t.Context()
	schedule, err := f.CreateSchedule(ctx, NewSchedule{Every: "1h", Zone: "UTC", Run: f.checked(NewRun{Prompt: "tidy"})}, asIs)
	f.ok(err)
	_, err = f.TriggerSchedule(ctx, schedule.ID, asIs)
	f.ok(err)
	noRunner := func(context.Context, CheckedRun) (PreparedRun, error) {
		return PreparedRun{}, Refuse(Unavailable, "no runner")
	}
	edit := func(fields string, when When) Schedule {
		t.Helper()
		edited, err := f.EditSchedule(ctx, schedule.ID, ScheduleEdit{Sent: sent(fields), Name: "renamed", When: when}, noRunner)
		f.ok(err)
		return edited
	}
	want(t, "the time after the same interval", edit("name every", When{Every: "60m"}).NextAt.Equal(*schedule.NextAt), true)
	want(t, "the time after another", time.Until(*edit("every", When{Every: "3h"}).NextAt).Round(time.Hour), 3*time.Hour)
	want(t, "the times", edit("cron", When{Cron: "0 9 * * *"}).When(), When{Cron: "0 9 * * *", Zone: "UTC"})
	want(t, "the hour in another zone", edit("zone", When{Zone: "Asia/Tokyo"}).NextAt.UTC().Hour(), 0)

	_, err = f.EditSchedule(ctx, schedule.ID, ScheduleEdit{Sent: sent("name at"), Name: "lost", When: When{At: "2001-01-01 00:00"}}, asIs)
	f.refused(err, Invalid, "past")
	_, err = f.EditSchedule(ctx, schedule.ID, ScheduleEdit{Sent: sent("name prompt"), Name: "lost", Run: NewRun{Prompt: "other"}}, noRunner)
	f.refused(err, Unavailable, "no runner")

	f.sql(`UPDATE schedules SET cron = '', once_at = '2001-01-01 00:00Z', next_at = NULL`)
	finished := edit("at", When{At: "2001-01-01 09:00"})
	want(t, "a finished one", fmt.Sprint(finished.Name, finished.NextAt), "renamed<nil>")
	want(t, "its new time", edit("at", When{At: "2101-01-01 09:00"}).NextAt.UTC().Format(time.DateTime), "2101-01-01 00:00:00")
	f.ok(f.EnableSchedule(ctx, schedule.ID, false))
	want(t, "a disabled one's time", edit("every", When{Every: "1h"}).NextAt, nil)
	firings, _ := f.Firings(ctx, schedule.ID, 10)
	want(t, "the firings", len(firings), 1)
}

func TestAnEditDropsOnlyWhatWentWithAReplacedValue(t *testing.T) {
	play := NewRun{Kind: KindShowPlay, Prompt: "p", Tool: "claude", Model: "opus", MaxOps: 3, Playbook: "audit", Args: map[string]string{"a": "1"}, Show: "s"}
	for _, c := range []struct {
		fields string
		run    NewRun
		want   string
	}{
		{"", NewRun{Args: map[string]string{"b": "2"}}, `show-play claude/opus 3 audit{"a":"1","b":"2"}`},
		{"args show", NewRun{Args: map[string]string{"b": "2"}}, `play claude/opus 3 audit{"b":"2"}`},
		{"playbook tool", NewRun{Playbook: "review", Tool: "claude-code"}, `show-play claude-code/opus 3 review{}`},
		{"kind tool", NewRun{Kind: KindFlow, Tool: "codex"}, `flow codex/ 3 {}`},
		{"kind tool", NewRun{Kind: KindAgent, Tool: "claude/haiku"}, `agent claude/haiku 0 {}`},
	} {
		n, err := ScheduleEdit{Sent: sent(c.fields), Run: c.run}.run(play).Check()
		args, _ := json.Marshal(n.Args)
		if got := fmt.Sprintf("%s %s/%s %d %s%s", n.Kind, n.Tool, n.Model, n.MaxOps, n.Playbook, args); err != nil || got != c.want {
			t.Errorf("with %q the run is %s (%v), want %s", c.fields, got, err, c.want)
		}
	}
}

func TestAScheduleEditedAsItFiresStartsTheNewRun(t *testing.T) {
	f, ctx := newFixture(t), t.Context()
	schedule, err := f.CreateSchedule(ctx, NewSchedule{Every: "1h", Run: f.checked(NewRun{Prompt: "tidy", Permissions: ModeAll})}, asIs)
	f.ok(err)
	f.sql(`UPDATE schedules SET next_at = now()`)
	f.ok(f.FireDue(ctx, DefaultMachine, func(ctx context.Context, run CheckedRun) (PreparedRun, error) {
		_, err := f.EditSchedule(ctx, schedule.ID, ScheduleEdit{Sent: sent("permissions"), Run: NewRun{Permissions: ModeAsk}}, asIs)
		f.ok(err)
		return asIs(ctx, run)
	}))
	f.ok(f.FireDue(ctx, DefaultMachine, asIs))
	want(t, "the mode", f.claim().Permissions, ModeAsk)
}
