package store

import (
	"context"
	"strings"
	"testing"

	"github.com/pressly/goose/v3"

	"operator/migrations"
	"operator/store/transcript"
)

func (f *fixture) restart(why Ending) {
	f.t.Helper()
	f.ok(f.RemoveRunner(f.t.Context(), f.runner.ID, why))
	f.runner = f.addRunner(Runner{Capacity: 4})
}

func TestARunnerKilledInAFixRound(t *testing.T) {
	f := newFixture(t)
	stops := f.overnight("stops", Terms{CheckCommand: "make test"})
	goesOn := f.overnight("goes on", Terms{CheckCommand: "make test", OnRestart: ContinueOnRestart})
	first, second := f.claim(), f.claim()
	later := f.overnight("has not begun", Terms{})
	f.checkedAs(first, CheckFailed)
	f.checkedAs(second, CheckFailed)
	want(t, "the round that goes before the queue", f.claim().RunID, stops)
	round := f.claim()
	f.restart(runnerDied)

	want(t, "the result of the run that stops", f.wantStatus(stops, Interrupted).CheckResult, CheckFailed)
	f.wantStatus(goesOn, Queued)
	cut, err := f.Turn(t.Context(), round.ID)
	f.ok(err)
	want(t, "what the round says", cut.Reason, "The runner's process died during this turn. Nothing was rolled back; a new turn goes on with the work.")
	rest := f.claim()
	want(t, "it is the rest of the same round", rest.Continues == round.ID && rest.FixRound == 1, true)
	f.wantPrompt(rest, transcript.CutShort, "fix round 1 of 2")
	f.checkedAs(rest, CheckFailed)
	last := f.claim()
	want(t, "the next round", last.FixRound, 2)
	f.checkedAs(last, CheckPassed)
	want(t, "the result", f.wantStatus(goesOn, Completed).CheckResult, CheckPassed)
	want(t, "what is left", f.claim().RunID, later)
	f.wantNoClaim()
}

func TestWhatGoesOnAfterARestart(t *testing.T) {
	f, ctx := newFixture(t), t.Context()
	confined := func(terms Terms) Turn {
		f.sql(`UPDATE runs SET permissions = 'sandbox' WHERE id = $1`, f.overnight("the task", terms))
		return f.claim()
	}
	optedOut, stopped, pinned := confined(Terms{OnRestart: StopOnRestart}), confined(Terms{}), confined(Terms{})
	f.ok(f.StopRun(ctx, stopped.RunID, ""))
	f.sql(`UPDATE runs SET pinned_to = $2 WHERE id = $1`, pinned.RunID, f.runner.ID)
	f.restart(runnerDied)
	f.wantStatus(optedOut.RunID, Interrupted)
	f.wantStatus(stopped.RunID, Cancelled)
	f.wantStatus(pinned.RunID, Interrupted)

	silent := confined(Terms{})
	f.restart(runnerSilent)
	f.wantStatus(silent.RunID, Interrupted)

	turn := confined(Terms{})
	f.ok(f.SaveCheck(ctx, turn, Check{Result: CheckUnderway}))
	for range maxRestarts {
		f.restart(runnerDied)
		turn = f.claim()
		want(t, "a finished agent is sent its task again", strings.Contains(turn.Prompt, "the task"), false)
	}
	f.restart(runnerDied)
	f.wantStatus(turn.RunID, Interrupted)
	f.wantNoClaim()

	flow := f.create(NewRun{Kind: KindFlow, Prompt: "goal", Terms: Terms{OnRestart: ContinueOnRestart}}).RunID
	f.complete(f.claim(), `{"ops":[{"id":"a","task":"A"},{"id":"b","task":"B"}]}`)
	f.claim()
	f.claim()
	f.restart(runnerDied)
	f.wantOps(flow, "queued queued")
	for range 3 {
		f.complete(f.claim(), "done")
	}
	f.wantStatus(flow, Completed)
}

func TestAForkKeepsTheTerms(t *testing.T) {
	f, ctx := newFixture(t), t.Context()
	terms := Terms{CheckCommand: "make test", FixRounds: new(0), RequestTimeout: Never, OnRestart: ContinueOnRestart}
	run, turn := f.create(NewRun{Prompt: "x", Dir: "/app", Terms: terms}).RunID, f.claim()
	f.checkedAs(turn, CheckPassed)
	f.sql(`INSERT INTO restore_points (id, run_id, root, after, head) VALUES ($1, $2, '/app', 'tree', 'commit')`, turn.ID, run)
	fork, err := f.ForkToWorktree(ctx, turn.ID, NewTurn{RunID: run, Prompt: "y"}, func(_ context.Context, n CheckedRun) (PreparedRun, error) {
		return f.prepared(n.NewRun), nil
	})
	f.ok(err)
	terms.Attempts = NoAttempts
	want(t, "the fork's terms", f.state(fork.RunID).Run.Terms.Summary(), terms.Summary())
}

func TestEarlierChecksAreMigrated(t *testing.T) {
	f, ctx := blank(t), t.Context()
	provider, err := goose.NewProvider(goose.DialectPostgres, f.db.DB, migrations.Files)
	f.ok(err)
	_, err = provider.UpTo(ctx, 23)
	f.ok(err)
	f.sql(`INSERT INTO runs (id, kind, title, words, tool, model, dir, host, machine, permissions, show_name, save_dir, instructions, dock, unattended, key_text, check_command)
			SELECT id, 'agent', '', '', '', '', '', '', '', '', '', '', '', false, false, '', CASE WHEN id = 'none' THEN '' ELSE 'sh -c "make \ test"' END
			FROM unnest('{passed,outdated,failed,cut,none}'::text[]) id;
		INSERT INTO change_sets (run_id, scope, tree) SELECT id, 'all', 'new' FROM runs;
		INSERT INTO checks (turn_id, run_id, command, tree, result, reason, output, duration, created_at)
			SELECT run || ago, run, '', tree, result, '', '', 0, now() - ago * interval '1 hour' FROM (VALUES
				('passed', 2, 'old', 'failed'), ('passed', 1, 'new', 'passed'), ('outdated', 1, 'old', 'passed'),
				('failed', 2, 'old', 'passed'), ('failed', 1, 'new', 'failed'), ('cut', 1, 'new', 'running')) c (run, ago, tree, result)`)
	_, err = provider.Up(ctx)
	f.ok(err)
	for id, result := range map[string]CheckResult{"passed": CheckPassed, "outdated": NotChecked, "failed": CheckFailed, "cut": NotChecked, "none": ""} {
		run, err := f.Run(ctx, id)
		f.ok(err)
		want(t, "the result of "+id, run.CheckResult, result)
		want(t, "the check of "+id, run.Terms.CheckCommand, map[bool]string{true: `sh -c "make \ test"`}[id != "none"])
	}
}
