package store

import (
	"strings"
	"testing"
	"time"

	"operator/store/transcript"
)

// overnight queues an unattended run.
func (f *fixture) overnight(prompt string, terms Terms) string {
	f.t.Helper()
	run := f.create(NewRun{Prompt: prompt, Terms: terms}).RunID
	f.sql(`UPDATE runs SET unattended = true WHERE id = $1`, run)
	return run
}

func (f *fixture) cut(turn Turn, cause transcript.Cause, resetsAt time.Time) {
	f.t.Helper()
	f.ok(f.EndTurn(f.t.Context(), turn, Outcome{Status: Failed, Cause: cause, Reason: "demo is not logged in; run `demo login`, then retry", ResetsAt: resetsAt}))
}

func (f *fixture) waitOf(runID string) Wait {
	f.t.Helper()
	return f.wantStatus(runID, Queued).Wait
}

func (f *fixture) keepUp() { f.ok(f.Upkeep(f.t.TempDir()).applyDeadlines(f.t.Context())) }

func (f *fixture) wantNoClaim() {
	f.t.Helper()
	if work := f.tryClaim(f.runner); work != nil {
		f.t.Fatalf("claimed %q", work.Turn.Prompt)
	}
}

func TestSpentAccountHoldsItsQueueAndOneTurnProbes(t *testing.T) {
	f, ctx := newFixture(t), t.Context()
	reset := time.Now().Add(2 * time.Hour).Truncate(time.Second)
	first := f.overnight("first", Terms{})
	cut := f.claim()
	second := f.create(NewRun{Prompt: "second", Timeout: time.Minute}).RunID
	f.cut(cut, transcript.CauseLimit, reset)
	for _, run := range []string{first, second} {
		wait := f.waitOf(run)
		want(t, "the wait", wait.Cause == transcript.CauseLimit && wait.Until.Equal(reset) && strings.Contains(wait.Reason, reset.UTC().Format("15:04")), true)
	}
	f.wantNoClaim()

	other := f.create(NewRun{Prompt: "another tool"}).RunID
	f.sql(`UPDATE branches SET tool = 'codex' WHERE run_id = $1`, other)
	want(t, "the run that goes on", f.claim().RunID, other)

	f.sql(`UPDATE turns SET created_at = created_at - interval '1 hour' WHERE run_id = $1`, second)
	f.keepUp()
	f.sql(`UPDATE account_holds SET retry_at = now()`)
	f.keepUp()
	probe := f.tryClaim(f.runner)
	want(t, "the continuation probes", probe.Probes, true)
	want(t, "the continuation", probe.Turn.Continues+probe.Turn.Prompt, cut.ID+transcript.CutShort+"\n\nfirst")
	f.wantNoClaim()
	f.ok(f.AccountWorks(ctx, *probe))
	next := f.tryClaim(f.runner)
	want(t, "the next, whose timeout starts now", next.Turn.RunID == second && next.Queued == 0, true)
	f.complete(probe.Turn, "done")
	f.wantStatus(first, Completed)
}

func TestLimitWithNoResetBacksOff(t *testing.T) {
	f, ctx := newFixture(t), t.Context()
	run := f.overnight("task", Terms{})
	f.overnight("beside it", Terms{})
	one, two := f.claim(), f.claim()
	f.cut(one, transcript.CauseLimit, time.Time{})
	f.cut(two, transcript.CauseLimit, time.Time{})
	want(t, "the first wait", time.Until(f.waitOf(run).Until).Round(time.Minute), time.Minute)

	for _, holds := range []int{1, 0} {
		tried, err := f.TryNow(ctx, Try{RunID: run})
		f.ok(err)
		want(t, "holds tried", len(tried), holds)
	}
	probe := f.claim()
	f.wantNoClaim()
	f.cut(probe, transcript.CauseLimit, time.Time{})
	want(t, "the second wait", time.Until(f.waitOf(run).Until).Round(time.Minute), 2*time.Minute)
	want(t, "the third turn's prompt", f.state(run).InFlight[0].Prompt, probe.Prompt)
	f.ok(f.StopRun(ctx, run, ""))
	f.wantStatus(run, Cancelled)
}

func TestWatchedRunIsContinuedOnRequest(t *testing.T) {
	f, ctx := newFixture(t), t.Context()
	turn := f.start("task")
	_, err := f.AddTurn(ctx, NewTurn{RunID: turn.RunID, Continue: true})
	f.refused(err, Conflict, "not cut short")
	f.cut(turn, transcript.CauseLoggedOut, time.Time{})
	want(t, "the cause", f.wantStatus(turn.RunID, Failed).Cause, transcript.CauseLoggedOut)
	for range 2 {
		_, err = f.AddTurn(ctx, NewTurn{RunID: turn.RunID, Continue: true})
		f.ok(err)
	}
	want(t, "turns in flight", len(f.state(turn.RunID).InFlight), 1)
	want(t, "the fix is named", strings.Contains(f.waitOf(turn.RunID).Reason, "run `demo login`"), true)
	f.wantNoClaim()

	f.ok(f.StopRun(ctx, turn.RunID, ""))
	f.sql(`UPDATE runs SET cause = 'logged_out' WHERE id = $1`, turn.RunID)
	_, err = f.AddTurn(ctx, NewTurn{RunID: turn.RunID, RetryOf: turn.ID})
	f.ok(err)
	want(t, "a retry tries at once", f.claim().Prompt, "task")
}

func TestFallbackTakesOverUnlessItIsSpentToo(t *testing.T) {
	f := newFixture(t)
	f.publish(f.runner, "/work", "demo", "codex")
	run, later := f.overnight("task", Terms{Fallback: "codex/small"}), f.overnight("later", Terms{Fallback: "codex"})
	turn, beside := f.claim(), f.claim()
	f.cut(turn, transcript.CauseLimit, time.Time{})
	work := f.tryClaim(f.runner)
	want(t, "the heir", work.Branch.Tool+"/"+work.Turn.Model+" "+work.Branch.ParentID, "codex/small "+turn.BranchID)
	f.cut(work.Turn, transcript.CauseLimit, time.Time{})
	f.cut(beside, transcript.CauseLimit, time.Time{})
	f.wantNoClaim()
	want(t, "branches", [2]int{len(f.state(run).Branches), len(f.state(later).Branches)}, [2]int{2, 1})
}

func TestRunThatIsAlwaysRefusedLetsAnotherProbe(t *testing.T) {
	f := newFixture(t)
	refused, other := f.overnight("has a bad key of its own", Terms{}), f.overnight("would work", Terms{})
	for _, run := range []string{refused, refused, other} {
		probe := f.claim()
		want(t, "the run that tries", probe.RunID, run)
		f.cut(probe, transcript.CauseLoggedOut, time.Time{})
		_, err := f.TryNow(t.Context(), Try{})
		f.ok(err)
	}
}

func TestCommandTakesItsLapsedLoginWithIt(t *testing.T) {
	f := newFixture(t)
	command := f.addRunner(Runner{Capacity: 1, Pinned: true})
	f.create(NewRun{Prompt: "from a shell with a bad key", Pin: command.ID})
	f.cut(f.tryClaim(command).Turn, transcript.CauseLoggedOut, time.Time{})
	run := f.create(NewRun{Prompt: "from a page"}).RunID
	f.wantNoClaim()
	f.ok(f.RemoveRunner(t.Context(), command.ID, runnerDied))
	want(t, "the run that tries", f.claim().RunID, run)
}

func TestWaitingContinuationIsHandedOverOnRequest(t *testing.T) {
	f, ctx := newFixture(t), t.Context()
	f.publish(f.runner, "/work", "demo", "codex")
	run := f.overnight("task", Terms{})
	f.ok(f.SetPermissions(ctx, run, ModeEdits))
	f.sql(`UPDATE runs SET permissions = 'all'`) // as a turn on another branch leaves it
	f.cut(f.claim(), transcript.CauseLimit, time.Now().Add(time.Hour))
	waiting := f.state(run).InFlight[0]
	want(t, "the continuation's mode", waiting.Permissions, ModeEdits)
	handOver := func(tool string) error {
		_, err := f.AddTurn(ctx, NewTurn{RunID: run, Continue: true, Switches: Switches{Tool: tool}})
		return err
	}
	want(t, "an unknown tool changes nothing", handOver("nonesuch") != nil && f.state(run).InFlight[0].ID == waiting.ID, true)
	f.ok(handOver("codex"))
	f.ok(handOver("codex"))
	want(t, "turns in flight", len(f.state(run).InFlight), 1)
	work := f.tryClaim(f.runner)
	want(t, "the heir", work.Branch.Tool+" "+string(work.Turn.Permissions), "codex edits")
	f.complete(work.Turn, "done")
	f.wantStatus(run, Completed)
}

func TestAgentsOwnTurnIsContinuedOnRequest(t *testing.T) {
	f := newFixture(t)
	turn := f.start("task")
	f.sql(`UPDATE turns SET role = 'own'`)
	f.cut(turn, transcript.CauseLimit, time.Time{})
	for range 2 {
		_, err := f.AddTurn(t.Context(), NewTurn{RunID: turn.RunID, Continue: true})
		f.ok(err)
	}
	want(t, "turns in flight", len(f.state(turn.RunID).InFlight), 1)
}

func TestMessageUnderwayEndsWithTheTurnThatIsCut(t *testing.T) {
	f, ctx := newFixture(t), t.Context()
	f.publish(f.runner, "/work", "demo", "codex")
	run := f.overnight("task", Terms{Fallback: "codex"})
	turn := f.claim()
	_, err := f.AddTurn(ctx, NewTurn{RunID: run, Prompt: "and this", Delivery: DeliverNow})
	f.ok(err)
	steers, err := f.TakeSteers(ctx, turn)
	f.ok(err)
	want(t, "messages under way", len(steers), 1)
	f.cut(turn, transcript.CauseLimit, time.Time{})
	f.complete(f.claim(), "done")
	f.wantStatus(run, Completed)
}

func TestFlowsOpFallsBack(t *testing.T) {
	f := newFixture(t)
	f.publish(f.runner, "/work", "demo", "codex")
	run := f.planned(NewRun{Terms: Terms{Fallback: "codex"}})
	f.cut(f.claim(), transcript.CauseLimit, time.Now().Add(time.Hour))
	work := f.tryClaim(f.runner)
	want(t, "the heir", work.Branch.Tool, "codex")
	f.wantOps(run, "running pending pending pending")
	f.wantPrompt(work.Turn, transcript.CutShort, "the goal")
	f.complete(work.Turn, "from a")
	f.wantOps(run, "completed queued queued pending")
	want(t, "what the other ops wait for", f.waitOf(run).Cause, transcript.CauseLimit)
	_, err := f.TryNow(t.Context(), Try{})
	f.ok(err)
	f.wantPrompt(f.claim(), "from a")
}

func TestFlowWaitsOutALimitWithItsClockStopped(t *testing.T) {
	f, ctx := newFixture(t), t.Context()
	run := f.planned(NewRun{Timeout: time.Hour})
	f.cut(f.claim(), transcript.CauseLimit, time.Now().Add(2*time.Hour))
	f.wantOps(run, "queued pending pending pending")
	f.keepUp()
	f.sql(`UPDATE flows SET deadline = deadline - interval '2 hours', stalled_at = stalled_at - interval '2 hours'`)
	f.keepUp()
	want(t, "the wait", f.waitOf(run).Cause, transcript.CauseLimit)
	_, err := f.TryNow(ctx, Try{Tool: "demo"})
	f.ok(err)
	again := f.claim()
	f.keepUp()
	f.wantPrompt(again, transcript.CutShort, "the goal")
	f.complete(again, "from a")
	f.wantOps(run, "completed queued queued pending")
}

func TestParkedTurnGivesUpItsSlotAndGoesFirstOnceAnswered(t *testing.T) {
	f, ctx := newFixture(t), t.Context()
	f.sql(`UPDATE runners SET capacity = 1`)
	run := f.overnight("asks", Terms{RequestTimeout: Never})
	work := f.tryClaim(f.runner)
	req := f.ask(work.Turn, ModeAsk, time.Duration(Never))
	want(t, "it never expires", req.NeverExpires && req.Left > 0, true)
	f.overnight("second", Terms{})
	f.overnight("third", Terms{})
	f.keepUp()
	f.wantNoClaim()
	f.sql(`UPDATE requests SET created_at = created_at - interval '1 minute'`)
	f.keepUp()
	second := f.claim()

	_, err := f.Decide(ctx, req.ID, Decision{Allow: true})
	f.ok(err)
	regained, err := f.RegainSlot(ctx, *work)
	f.ok(err)
	want(t, "it has to wait, and says so", !regained && strings.HasPrefix(f.waitOf(run).Reason, "Answered"), true)
	f.complete(second, "done")
	want(t, "another runner's claim", f.tryClaim(f.addRunner(Runner{Capacity: 1})), nil)
	regained, err = f.RegainSlot(ctx, *work)
	f.ok(err)
	want(t, "it has a slot", regained, true)
	f.wantStatus(run, Running)
	f.wantNoClaim()

	// With a slot free, an answer needs no second step.
	req = f.ask(work.Turn, ModeAsk, time.Hour)
	f.sql(`UPDATE turns SET parked = true, recalled_at = NULL WHERE id = $1`, work.Turn.ID)
	_, err = f.Decide(ctx, req.ID, Decision{})
	f.ok(err)
	f.wantStatus(run, Running)

	f.ask(work.Turn, ModeAsk, time.Hour)
	f.ok(f.RemoveRunner(ctx, f.runner.ID, runnerDied))
	want(t, "the lost request is named", strings.Contains(f.wantStatus(run, Interrupted).Reason, "waiting for your answer to: "), true)
}
