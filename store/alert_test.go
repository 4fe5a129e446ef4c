package store

import (
	"strings"
	"testing"
	"time"

	"operator/store/transcript"
)

func (f *fixture) addHooks(source string, hooks ...Hook) Sender {
	by := Sender{Source: source, Hooks: hooks}
	f.ok(f.AddSender(f.t.Context(), by))
	return by
}

// wantAlerts compares the outbox with lines of receiver, event and title, and empties it.
func (f *fixture) wantAlerts(lines ...string) {
	f.t.Helper()
	got, err := list[string](f.t.Context(), f.Store, `WITH gone AS (DELETE FROM alerts RETURNING *)
		SELECT concat_ws(' ', receiver_id, event, title) FROM gone ORDER BY receiver_id, created_at`)
	f.ok(err)
	want(f.t, "the outbox", strings.Join(got, "; "), strings.Join(lines, "; "))
}

func TestWhatAlerts(t *testing.T) {
	f, ctx := newFixture(t), t.Context()
	f.complete(f.start("nobody listens"), "ok")
	f.addHooks("here", Hook{"all", FormatJSON, AlertEvents}, Hook{"ends", FormatJSON, []AlertEvent{AlertFinished, AlertFailed}})
	f.wantAlerts()

	turn := f.start("asks")
	f.ask(turn, ModeAll, time.Hour)
	f.wantAlerts("all needs_you Permission required")
	f.ok(f.SetPermissions(ctx, turn.RunID, ModeAll))
	f.ask(turn, ModeAll, time.Hour)
	f.complete(turn, "ok")
	f.ok(f.RenameRun(ctx, turn.RunID, "settled again"))
	f.wantAlerts("all finished Run finished", "ends finished Run finished")

	next, err := f.AddTurn(ctx, NewTurn{RunID: turn.RunID, Prompt: "stopped in the queue"})
	f.ok(err)
	f.ok(f.StopRun(ctx, turn.RunID, next.TurnID))
	f.wantAlerts()

	f.ok(f.EndTurn(ctx, f.start("fails"), Outcome{Status: Failed, Cause: transcript.CauseError, Reason: "no"}))
	f.wantAlerts("all failed Run failed", "ends failed Run failed")

	turn = f.start("is cut short with a follow-up behind it")
	_, err = f.AddTurn(ctx, NewTurn{RunID: turn.RunID, Prompt: "next"})
	f.ok(err)
	f.ok(f.EndTurn(ctx, turn, runnerDied.Outcome()))
	f.wantAlerts("all failed Run interrupted", "ends failed Run interrupted")

	f.create(NewRun{Prompt: "changes", Worktree: true})
	turn = f.claim()
	f.sql(`UPDATE worktrees SET changes = '[{"path":"a"}]' WHERE run_id = $1`, turn.RunID)
	f.complete(turn, "ok")
	f.wantAlerts("all ready_for_review Ready for review", "ends finished Ready for review")

	turn = f.start("fails its check")
	f.sql(`INSERT INTO checks (turn_id, run_id, command, tree, result, reason, output, duration) VALUES ($1, $2, 'make', '', 'failed', '', '', 0)`, turn.ID, turn.RunID)
	f.complete(turn, "ok")
	f.wantAlerts("all failed Check failed", "ends failed Check failed")

	f.create(NewRun{Prompt: "spends", Terms: Terms{Budget: Budget{Tokens: 10}}})
	turn = f.claim()
	f.ok(f.EndTurn(ctx, turn, Outcome{Status: Interrupted, Cause: transcript.CauseBudget, Usage: transcript.Usage{InputTokens: 11}}))
	f.wantAlerts("all limit Budget reached", "ends failed Stopped by a budget")

	f.ok(f.PublishMachine(ctx, Machine{Name: DefaultMachine, Publisher: f.runner.ID}))
	f.ok(f.EndTurn(ctx, f.start("meets a limit"), Outcome{Status: Failed, Cause: transcript.CauseLimit}))
	f.wantAlerts("all limit Usage limit reached", "ends failed Usage limit reached")
}

func TestMergeAllAlertsOnlyOfACheckThatFails(t *testing.T) {
	for result, alerts := range map[CheckResult][]string{CheckPassed: nil, CheckFailed: {"all failed Check failed"}} {
		t.Run(string(result), func(t *testing.T) {
			f, ctx := newFixture(t), t.Context()
			run := f.worked("passing", CheckPassed)
			f.addHooks("here", Hook{"all", FormatJSON, AlertEvents})
			f.ok(second(f.StartMergeAll(f.as("ci", Member), NewMergeAll{Runs: []SeenRun{{RunID: run}}})))
			want(t, "the run's trail", f.trail(TrailFilter{RunID: run}), "ci (browser) asked to merge all")
			f.ok(second(f.AdvanceMerge(ctx, run, "")))
			f.ok(f.WorktreeCombined(ctx, run, "combined"))
			turn := f.claim()
			f.ok(f.SaveCheck(ctx, turn, Check{Command: "make test", Tree: "combined", Result: result}))
			f.complete(turn, "")
			f.wantAlerts(alerts...)
		})
	}
}

func TestTheOutboxOverTime(t *testing.T) {
	f, ctx := newFixture(t), t.Context()
	hook := Hook{"hook", FormatJSON, AlertEvents}
	command, studio := f.addHooks("one", hook), Sender{Source: "two", Hooks: []Hook{hook}, Studio: true}
	claim := func(by Sender, id string) *Dispatch {
		d, err := f.ClaimDispatch(ctx, by, id)
		f.ok(err)
		return d
	}
	f.ok(f.AddSender(ctx, studio))
	f.complete(f.start("one"), "ok")
	want(t, "what a command may take from a studio", claim(command, "hook"), nil)
	crashed := claim(studio, "hook")
	f.ok(f.RemoveSender(ctx, studio))
	want(t, "a second lease", claim(command, "hook"), nil)
	f.sql(`UPDATE receivers SET leased_until = now()`)
	d := claim(command, "hook")
	want(t, "the id after a crash", d.Alerts[0].ID, crashed.Alerts[0].ID)
	for _, each := range []*Dispatch{crashed, d} {
		_, err := f.EndDispatch(ctx, *each, Receipt{Problem: "No.", RetryAfter: 30 * time.Minute})
		f.ok(err)
	}
	due, err := f.DueReceivers(ctx, command)
	f.ok(err)
	want(t, "the wait that was asked for", due[0].Wait.Round(10*time.Minute), 30*time.Minute)

	f.sql(`UPDATE alerts SET created_at = now() - interval '4 days'`)
	f.addHooks("one") // which no longer has it
	r, err := f.Receiver(ctx, "hook")
	f.ok(err)
	want(t, "waiting, dropped and failures", [3]int{r.Waiting, r.Dropped, r.Failures}, [3]int{0, 1, 1})
	f.addHooks("two")
	_, err = f.Receiver(ctx, "hook")
	f.refused(err, NotFound, "hook")

	signIn, err := f.SignIn(ctx, "", time.Hour)
	f.ok(err)
	phone, err := f.AddDevice(ctx, studio, signIn, "phone", Subscription{Endpoint: "e"})
	f.ok(err)
	f.ok(f.Look(ctx, signIn, "tab", []string{"inbox"}))
	f.ask(f.start("asks"), ModeAll, time.Hour)
	f.sql(`UPDATE alerts SET due_at = now() - interval '1 minute'`)
	want(t, "a push during a look", claim(studio, phone), nil)
	f.sql(`UPDATE in_view SET until = now()`)
	want(t, "the push to one who walked away", claim(studio, phone).Alerts[0].Event, AlertNeedsYou)
	f.sql(`UPDATE receivers SET ends_at = now(), leased_until = NULL`)
	want(t, "a push after the sign-in", claim(studio, phone), nil)
}
