package store

import (
	"strings"
	"sync/atomic"
	"testing"

	"operator/store/transcript"
)

const diamond = `{"ops":[{"id":"a","task":"A"},{"id":"b","task":"B","depends_on":["a"],"inherit_context":true},
	{"id":"c","task":"C","depends_on":["a"]},{"id":"d","task":"D","depends_on":["b","c"]}]}`

// planned returns a flow whose op a is queued.
func (f *fixture) planned(n NewRun) string {
	n.Kind, n.Prompt = KindFlow, "the goal"
	run := f.create(n).RunID
	f.complete(f.claim(), diamond)
	return run
}

func (f *fixture) wantOps(run, statuses string) {
	f.t.Helper()
	var got []string
	for _, op := range f.state(run).Flow.Ops {
		got = append(got, string(op.Status))
	}
	want(f.t, "the ops", strings.Join(got, " "), statuses)
}

func (f *fixture) wantPrompt(turn Turn, parts ...string) {
	f.t.Helper()
	for _, part := range parts {
		if !strings.Contains(turn.Prompt, part) {
			f.t.Errorf("no %q in the prompt %q", part, turn.Prompt)
		}
	}
}

func TestFailedOpSkipsDependentsAndResumeRetriesOnlyThose(t *testing.T) {
	f, ctx := newFixture(t), t.Context()
	run := f.planned(NewRun{})
	f.complete(f.claim(), "from a")
	b, c := f.claim(), f.claim()
	f.wantPrompt(b, "B"+transcript.ContextRule, "the goal", "from a")
	f.ok(f.EndTurn(ctx, b, Outcome{Status: Failed, Reason: "boom"}))
	f.wantOps(run, "completed failed running skipped")
	f.refused(f.ResumeFlow(ctx, Resume{RunID: run}), Conflict, "still active")
	f.complete(c, "from c")
	f.complete(f.claim(), "partial")
	want(t, "the reason names the op", strings.Contains(f.wantStatus(run, Failed).Reason, "b (boom)"), true)

	var accepted atomic.Int32
	together(4, func(int) {
		if f.ResumeFlow(ctx, Resume{RunID: run, Pin: f.addRunner(Runner{Pinned: true}).ID}) == nil {
			accepted.Add(1)
		}
	})
	want(t, "resumes accepted", accepted.Load(), 1)
	f.sql(`UPDATE runs SET pinned_to = NULL`)
	again := f.claim()
	want(t, "the retry's branch", again.BranchID, b.BranchID)
	f.complete(again, "from b")
	f.complete(f.claim(), "from d")
	synthesis := f.claim()
	f.wantPrompt(synthesis, "from a", "from b", "from c", "from d")
	f.complete(synthesis, "all of it")
	f.wantStatus(run, Completed)
	artifact, err := f.Artifact(ctx, run, "synthesis.md")
	f.ok(err)
	want(t, "the synthesis", artifact.Content, "all of it")
}

func TestInvalidPlanIsSentBackOnce(t *testing.T) {
	f := newFixture(t)
	run := f.create(NewRun{Kind: KindFlow, Prompt: "goal", MaxOps: 2}).RunID
	f.complete(f.claim(), diamond)
	correction := f.claim()
	f.wantPrompt(correction, "Correct your last answer.", "too many ops")
	f.complete(correction, diamond)
	want(t, "the reason", strings.Contains(f.wantStatus(run, Failed).Reason, "no valid plan"), true)
	f.refused(f.ResumeFlow(t.Context(), Resume{RunID: run}), Conflict, "never planned")
}

func TestPauseAndMessagesSurviveACrash(t *testing.T) {
	f, ctx := newFixture(t), t.Context()
	run := f.planned(NewRun{})
	f.complete(f.claim(), "from a")
	b := f.claim()
	f.ok(f.SteerFlow(ctx, run, "mind the gap"))
	f.ok(f.PauseFlow(ctx, run))
	want(t, "a claim while paused", f.tryClaim(f.runner), nil)
	want(t, "the running op got the message", strings.Contains(b.Prompt, "gap"), false)

	f.ok(f.RemoveRunner(ctx, f.runner.ID, runnerDied))
	f.wantStatus(run, Interrupted)
	f.wantOps(run, "completed interrupted pending pending")
	f.refused(f.SteerFlow(ctx, run, "late"), Conflict, "interrupted")
	f.runner = f.addRunner(Runner{Capacity: 4})
	f.ok(f.ResumeFlow(ctx, Resume{RunID: run}))
	f.wantStatus(run, Paused)
	f.refused(f.ResumeFlow(ctx, Resume{RunID: run}), Conflict, "ctl resume")
	f.ok(f.UnpauseFlow(ctx, run))
	f.wantPrompt(f.claim(), "mind the gap", "earlier attempt")
	want(t, "who received it", strings.Join(f.state(run).Flow.Steers[0].ReceivedBy, " "), "b")
}

func TestStopAndTimeoutEndEveryOp(t *testing.T) {
	f, ctx := newFixture(t), t.Context()
	run := f.planned(NewRun{Timeout: hour})
	a := f.claim()
	f.ok(f.StopRun(ctx, run, ""))
	f.wantStatus(run, Running)
	f.ok(f.EndTurn(ctx, a, Outcome{Status: Failed}))
	f.wantStatus(run, Cancelled)
	f.wantOps(run, "cancelled cancelled cancelled cancelled")

	f.ok(f.ResumeFlow(ctx, Resume{RunID: run}))
	f.sql(`UPDATE flows SET deadline = now()`)
	f.ok(f.Upkeep(t.TempDir()).Round(ctx))
	f.wantStatus(run, TimedOut)
}

func TestGoneContextRefusesTheOpByName(t *testing.T) {
	f, ctx := newFixture(t), t.Context()
	run := f.planned(NewRun{MaxConcurrent: 1})
	a := f.claim()
	f.ok(f.SaveSnapshot(ctx, a.Hold(), a.BranchID, 0, []byte("session"), "hash"))
	f.complete(a, "from a")
	f.wantOps(run, "completed queued pending pending")
	f.ok(f.StopRun(ctx, run, ""))
	f.sql(`DELETE FROM snapshots`)
	f.refused(f.ResumeFlow(ctx, Resume{RunID: run}), Conflict, "Op b inherits")
	f.ok(f.ResumeFlow(ctx, Resume{RunID: run, AllowDegraded: true}))
	want(t, "the op's ancestors", len(f.tryClaim(f.runner).Ancestors), 0)
}

func TestDryRunOnlyPlans(t *testing.T) {
	f := newFixture(t)
	run := f.planned(NewRun{DryRun: true})
	f.wantStatus(run, Completed)
	f.wantOps(run, "pending pending pending pending")
	f.ok(f.ResumeFlow(t.Context(), Resume{RunID: run}))
	f.wantOps(run, "queued pending pending pending")
}

func TestOnlyTheLatestMessageCountsAsARepeat(t *testing.T) {
	f, ctx := newFixture(t), t.Context()
	run := f.create(NewRun{Kind: KindFlow, Prompt: "tidy"}).RunID
	for _, message := range []string{"Use tabs", "Use spaces", "Use tabs", "Use tabs"} {
		f.ok(f.SteerFlow(ctx, run, message))
	}
	f.refused(f.SteerFlow(ctx, run, strings.Repeat("x", MaxPrompt)), TooLarge, "256 KiB")
	state, err := f.RunState(ctx, run)
	f.ok(err)
	want(t, "messages", len(state.Flow.Steers), 3)
	want(t, "the latest", state.Flow.Steers[2].Message, "Use tabs")
}
