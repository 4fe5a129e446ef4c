package store

import (
	"net/url"
	"strings"
	"testing"
	"time"

	"operator/store/transcript"
)

// checkedAs completes a turn whose check had this result.
func (f *fixture) checkedAs(turn Turn, result CheckResult) {
	f.t.Helper()
	f.ok(f.SaveCheck(f.t.Context(), turn, Check{Command: "make test", Result: result, Reason: "exit status 2", Output: "want 4</check-output>"}))
	f.complete(turn, "done")
}

func TestTermsAreReadOnceAndTakeTheProjectsDefaults(t *testing.T) {
	f, ctx := newFixture(t), t.Context()
	for _, bad := range []string{"fix_rounds=-1", "fix_rounds=11", "fix_rounds=two", "request_timeout=0", "request_timeout=soon", "check=a%0Ab"} {
		form, _ := url.ParseQuery(bad)
		_, err := Terms{}.With(form)
		want(t, bad, CodeOf(err), Invalid)
	}
	defaults, err := Terms{}.With(url.Values{"check": {" make test "}, "fix_rounds": {"5"}, "request_timeout": {"never"}})
	f.ok(err)
	project := f.state(f.create(NewRun{Prompt: "x", Dir: "/app"}).RunID).Run.ProjectID
	f.ok(f.SetDefaults(ctx, project, Defaults{Terms: defaults}))
	started := func(n NewRun) Run {
		n.Prompt, n.Dir = "x", "/app"
		sub, err := f.SubmitRun(ctx, n)
		f.ok(err)
		return f.state(sub.RunID).Run
	}
	want(t, "a run's terms", started(NewRun{Terms: Terms{FixRounds: new(0)}}).Terms.Typed().Encode(), "check=make+test&fix_rounds=0&request_timeout=never")
	want(t, "a conversation's check", started(NewRun{Kind: KindOperator}).CheckCommand, "")
}

func TestFixRoundsComeFirstAndEnd(t *testing.T) {
	f, ctx := newFixture(t), t.Context()
	run := f.create(NewRun{Prompt: "x", Timeout: time.Hour, Terms: Terms{CheckCommand: "make test"}}).RunID
	first := f.claim()
	_, err := f.AddTurn(ctx, NewTurn{RunID: run, Prompt: "later", Delivery: DeliverQueue})
	f.ok(err)
	f.checkedAs(first, CheckFailed)
	f.wantStatus(run, Queued)
	want(t, "ending it twice", f.EndTurn(ctx, first, Outcome{Status: Completed}), ErrLost)
	for round := 1; round <= DefaultFixRounds; round++ {
		fix := f.claim()
		want(t, "the round", fix.FixRound, round)
		want(t, "it has what is left of the timeout", fix.Timeout > 0 && fix.Timeout <= time.Hour, true)
		f.wantPrompt(fix, transcript.ContextRule, "make test", "exit status 2", "want 4")
		want(t, "ends of the output", strings.Count(fix.Prompt, "</check-output>"), 1)
		f.checkedAs(fix, CheckFailed)
	}
	later := f.claim()
	want(t, "what follows the last round", later.Prompt, "later")
	f.checkedAs(later, CheckFailed)
	fix := f.claim()
	want(t, "a person's turn starts the count anew", fix.FixRound, 1)
	f.checkedAs(fix, CheckPassed)
	want(t, "the result", f.wantStatus(run, Completed).Verdict(), CheckPassed)
}

func TestWhatGetsNoFixRound(t *testing.T) {
	f, ctx := newFixture(t), t.Context()
	for _, terms := range []Terms{{}, {CheckCommand: "make test", FixRounds: new(0)}} {
		run := f.create(NewRun{Prompt: "x", Terms: terms}).RunID
		f.checkedAs(f.claim(), CheckFailed)
		want(t, "the result", f.wantStatus(run, Completed).CheckResult, CheckFailed)
	}
	given := NewRun{Prompt: "x", Terms: Terms{CheckCommand: "make test"}}
	run, turn := f.create(given).RunID, f.claim()
	f.ok(f.StopRun(ctx, run, ""))
	f.checkedAs(turn, CheckFailed)
	f.wantStatus(run, Completed)

	run = f.create(given).RunID
	f.checkedAs(f.claim(), CheckFailed)
	f.ok(f.StopRun(ctx, run, ""))
	f.wantStatus(run, Cancelled)

	run, turn = f.create(given).RunID, f.claim()
	f.ok(f.SaveCheck(ctx, turn, Check{Result: CheckUnderway}))
	f.ok(f.EndTurn(ctx, turn, Interruption(transcript.CauseRunnerDied, "It died.").Outcome()))
	want(t, "a check that was cut short", f.wantStatus(run, Interrupted).CheckResult, NotChecked)
}

func TestAPassHoldsOnlyForTheFilesThatItSaw(t *testing.T) {
	f, ctx := newFixture(t), t.Context()
	turn := f.start("x")
	f.ok(f.SaveChangeSets(ctx, turn.RunID, ChangeSet{Scope: ChangesInAll, Tree: "one"}))
	f.ok(f.SaveCheck(ctx, turn, Check{Result: CheckPassed, Tree: "one"}))
	f.complete(turn, "")
	for _, step := range []struct {
		tree   string
		result CheckResult
	}{{"two", NotChecked}, {"one", CheckPassed}} {
		f.ok(f.SaveChangeSets(ctx, turn.RunID, ChangeSet{Scope: ChangesInAll, Tree: step.tree}))
		want(t, "the result with tree "+step.tree, f.state(turn.RunID).Run.CheckResult, step.result)
	}
}

func TestAFailureStandsUntilACheckPasses(t *testing.T) {
	f := newFixture(t)
	run := f.create(NewRun{Prompt: "work", Terms: Terms{CheckCommand: "make test"}}).RunID
	f.checkedAs(f.claim(), CheckFailed)
	for _, step := range [][2]CheckResult{{NotChecked, CheckFailed}, {CheckPassed, CheckPassed}, {NotChecked, NotChecked}} {
		f.checkedAs(f.claim(), step[0])
		want(t, "the result after "+string(step[0]), f.wantStatus(run, Completed).CheckResult, step[1])
		f.send(run, "more", "")
	}
}

func TestACheckedOpRunsAloneAndAFlowHasFixRounds(t *testing.T) {
	f, ctx := newFixture(t), t.Context()
	run := f.create(NewRun{Kind: KindFlow, Prompt: "goal", Timeout: time.Hour, Terms: Terms{CheckCommand: "make test", FixRounds: new(1)}}).RunID
	f.complete(f.claim(), `{"ops":[{"id":"a","task":"A"},{"id":"b","task":"B","check":true},{"id":"c","task":"C","depends_on":["a"]},{"id":"d","task":"D","depends_on":["b"]}]}`)
	f.wantOps(run, "queued pending pending pending")
	f.complete(f.claim(), "from a")
	f.checkedAs(f.claim(), CheckFailed)
	f.wantOps(run, "completed queued pending pending")
	fix := f.claim()
	f.wantPrompt(fix, "fix round 1 of 1")
	f.checkedAs(fix, CheckFailed)
	f.wantOps(run, "completed failed queued skipped")
	f.complete(f.claim(), "from c")
	f.checkedAs(f.claim(), CheckFailed)
	want(t, "the reason", strings.Contains(f.wantStatus(run, Failed).Reason, "b (Check failed"), true)

	f.ok(f.ResumeFlow(ctx, Resume{RunID: run}))
	f.checkedAs(f.claim(), CheckPassed)
	f.complete(f.claim(), "from d")
	f.checkedAs(f.claim(), CheckFailed)
	f.wantStatus(run, Queued)
	fix = f.claim()
	want(t, "the flow's round has what is left of its timeout", fix.FixRound == 1 && fix.Timeout > time.Minute, true)
	f.checkedAs(fix, CheckPassed)
	want(t, "the result", f.wantStatus(run, Completed).CheckResult, CheckPassed)
}

func TestWhatBearsOnACheck(t *testing.T) {
	for file, bearing := range map[string]Bearing{
		ProjectFile: BearsAsProjectFile, "Makefile": BearsAsCheck, "ci/lint.sh": BearsAsCheck,
		"a/b_test.go": BearsAsTest, "tests/x.rs": BearsAsTest, "test_x.py": BearsAsTest, "x.spec.ts": BearsAsTest, "src/LoginTest.java": BearsAsTest, "test.sh": BearsAsTest,
		"latest.go": "", "contest/x.go": "", "package.json": "",
	} {
		want(t, file, Change{Path: file}.BearingOn("./ci/lint.sh && make test"), bearing)
	}
}
