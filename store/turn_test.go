package store

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"operator/store/transcript"
)

func TestRepeatedSubmissionsMakeOneTurn(t *testing.T) {
	f, ctx := newFixture(t), t.Context()
	subs := make([]Submission, 20)
	each := func(submit func() (Submission, error)) {
		together(len(subs), func(i int) {
			var err error
			if subs[i], err = submit(); err != nil {
				t.Error(err)
			}
		})
		want(t, "the number of answers", len(slices.Compact(slices.Clone(subs))), 1)
	}
	each(func() (Submission, error) { return f.CreateRun(ctx, f.prepared(NewRun{Prompt: "one", Key: "k"})) })
	run := subs[0].RunID
	_, err := f.CreateRun(ctx, f.prepared(NewRun{Prompt: "other", Key: "k"}))
	f.refused(err, Conflict, "key")

	each(func() (Submission, error) { return f.AddTurn(ctx, NewTurn{RunID: run, Prompt: "two"}) })
	_, err = f.AddTurn(ctx, NewTurn{RunID: run, Prompt: "three"})
	f.refused(err, Conflict, "already waiting")
	want(t, "turns in flight", len(f.state(run).InFlight), 2)
}

func TestBadSubmissionsAreRefused(t *testing.T) {
	f := newFixture(t)
	for words, n := range map[string]NewRun{
		"empty":       {Prompt: " \n"},
		"NUL":         {Prompt: "a\x00"},
		"UTF-8":       {Prompt: "a", Dir: "\xff"},
		"kind":        {Prompt: "a", Kind: "robot"},
		"ask, edits":  {Prompt: "a", Permissions: "yolo"},
		"playbook":    {Kind: KindPlay},
		"limit of 20": {Prompt: "a", Kind: KindFlow, MaxOps: 201},
		"launching":   {Prompt: "a", Kind: KindTicket},
	} {
		_, err := f.SubmitRun(t.Context(), n)
		f.refused(err, Invalid, words)
	}
	_, err := f.SubmitRun(t.Context(), NewRun{Prompt: strings.Repeat("a", MaxPrompt+1)})
	f.refused(err, TooLarge, "256 KiB")
}

func TestFollowUpWaitsAndCanBeWithdrawn(t *testing.T) {
	f, ctx := newFixture(t), t.Context()
	first := f.start("one")
	withdrawn, err := f.AddTurn(ctx, NewTurn{RunID: first.RunID, Prompt: "two", Permissions: ModeAll})
	f.ok(err)
	want(t, "the run's mode", f.state(first.RunID).Run.Permissions, ModeAsk)
	want(t, "a claim during the first turn", f.tryClaim(f.runner), nil)
	f.ok(f.StopRun(ctx, first.RunID, withdrawn.TurnID))
	ended, _ := f.Turn(ctx, withdrawn.TurnID)
	want(t, "its ending", fmt.Sprint(ended.Status, " ", ended.Cause), "cancelled withdrawn")
	f.wantStatus(first.RunID, Running)

	next, err := f.AddTurn(ctx, NewTurn{RunID: first.RunID, Prompt: "three"})
	f.ok(err)
	f.complete(first, "")
	want(t, "the next turn", f.claim().ID, next.TurnID)
}

func TestDeadRunnerInterruptsItsTurn(t *testing.T) {
	f, ctx := newFixture(t), t.Context()
	dir := t.TempDir()
	lock, err := LockRunner(dir, f.runner.ID)
	f.ok(err)
	turn := f.start("one")
	f.ok(f.Append(ctx, entries(turn, 1, "half a rep")))
	req := f.ask(turn, ModeAll, hour)
	followUp, err := f.AddTurn(ctx, NewTurn{RunID: turn.RunID, Prompt: "two"})
	f.ok(err)

	f.ok(f.Upkeep(dir).Round(ctx))
	f.wantStatus(turn.RunID, AwaitingInput)
	lock.Close()
	f.ok(f.Upkeep(dir).Round(ctx))
	want(t, "the reason", f.wantStatus(turn.RunID, Interrupted).Reason, runnerDied.Reason+" It was waiting for your answer to: Run touch \uFFFDfile")

	req, _ = f.Request(ctx, req.ID)
	want(t, "the request", req.State, transcript.StateCancelled)
	kept, _ := f.Turn(ctx, followUp.TurnID)
	want(t, "the follow-up", fmt.Sprint(kept.Status, " ", kept.Prompt), "cancelled two")
	want(t, "a late ending", f.EndTurn(ctx, turn, Outcome{Status: Completed}), ErrLost)
	f.ok(f.Append(ctx, entries(turn, 10, "too late")))
	items, _ := f.Items(ctx, turn.RunID, "")
	want(t, "the partial reply", fmt.Sprint(items[1].Type, " ", items[1].Text), "message half a rep")
	want(t, "late text in the log", strings.Contains(transcript.Markdown(items), "too late"), false)
}

func TestSilentRunnerDiesOnlyWhenWatched(t *testing.T) {
	f, ctx := newFixture(t), t.Context()
	turn := f.start("one")
	f.sql(`UPDATE runners SET beat_at = now() - interval '8 hours'`) // as after a night's sleep
	upkeep := f.Upkeep(t.TempDir())
	for round := range 2 * deadAfter {
		if round == deadAfter {
			_, err := f.Heartbeat(ctx, f.runner.ID)
			f.ok(err)
		}
		f.ok(upkeep.Round(ctx))
	}
	f.wantStatus(turn.RunID, Running)
	f.ok(upkeep.Round(ctx))
	f.wantStatus(turn.RunID, Interrupted)
	_, err := f.Heartbeat(ctx, f.runner.ID)
	want(t, "its next heartbeat", err, ErrLost)
}

func TestCapHoldsAcrossRunnersAndSparesTheDock(t *testing.T) {
	f := newFixture(t)
	var last Submission
	for range 12 {
		last = f.create(NewRun{Prompt: "work"})
	}
	var claimed atomic.Int32
	together(12, func(int) {
		if f.tryClaim(f.addRunner(Runner{Capacity: 3})) != nil {
			claimed.Add(1)
		}
	})
	want(t, "claims", claimed.Load(), 3)
	want(t, "waiting for a slot", strings.Contains(f.wantStatus(last.RunID, Queued).Reason, "free slot"), true)
	dock := f.create(NewRun{Kind: KindOperator, Prompt: "hello"})
	want(t, "the claim past the cap", f.tryClaim(f.addRunner(Runner{Capacity: 3})).Run.ID, dock.RunID)
}

func TestUnhealthyToolNeedsNoSlotToFail(t *testing.T) {
	f := newFixture(t)
	full := f.addRunner(Runner{Capacity: 1})
	f.start("takes the slot")
	f.create(NewRun{Prompt: "work"})
	want(t, "a claim past the cap", f.tryClaim(full), nil)
	work, err := f.Claim(t.Context(), full, Machine{Tools: List[Tool]{{Name: "demo", Checked: true}}})
	f.ok(err)
	want(t, "claimed only to fail", work.OverCap, true)
}

func TestRunSaysWhenItsToolIsGone(t *testing.T) {
	f := newFixture(t)
	turn := f.start("work")
	f.complete(turn, "")
	f.ok(f.PublishMachine(t.Context(), Machine{Name: DefaultMachine, Tools: List[Tool]{{Name: "claude"}}}))
	want(t, "the reason names the tool", strings.Contains(f.state(turn.RunID).CannotContinue, `no tool "demo"`), true)
}

func TestPinReservesARunUntilItsRunnerGoes(t *testing.T) {
	f := newFixture(t)
	own := f.addRunner(Runner{Capacity: 4, Pinned: true})
	mine := f.create(NewRun{Prompt: "mine", Pin: own.ID})
	want(t, "another runner's claim", f.tryClaim(f.runner), nil)
	f.create(NewRun{Prompt: "theirs"})
	turn := f.tryClaim(own).Turn
	want(t, "its own claim", turn.RunID, mine.RunID)
	want(t, "its claim of other work", f.tryClaim(own), nil)
	f.claim()

	f.complete(turn, "")
	_, err := f.AddTurn(t.Context(), NewTurn{RunID: mine.RunID, Prompt: "more"})
	f.ok(err)
	f.ok(f.RemoveRunner(t.Context(), own.ID, runnerDied))
	want(t, "the claim after the pin", f.claim().RunID, mine.RunID)
}

func TestQueuedRunSaysThatNoRunnerServesIt(t *testing.T) {
	f := newFixture(t)
	sub, err := f.SubmitRun(t.Context(), NewRun{Prompt: "work", Machine: "attic"})
	f.ok(err)
	want(t, "a claim from another machine", f.tryClaim(f.runner), nil)
	want(t, "the reason names the machine", strings.Contains(f.wantStatus(sub.RunID, Queued).Reason, "none is serving attic"), true)
	f.sql(`UPDATE turns SET timeout = 1`)
	f.ok(f.Upkeep(t.TempDir()).Round(t.Context()))
	f.wantStatus(sub.RunID, TimedOut)
}

func TestForkAndResolve(t *testing.T) {
	f, ctx := newFixture(t), t.Context()
	turn := f.start("one")
	_, err := f.AddTurn(ctx, NewTurn{RunID: turn.RunID, Prompt: "another way", Fork: true})
	f.refused(err, Conflict, "idle")
	f.complete(turn, "")
	fork, err := f.AddTurn(ctx, NewTurn{RunID: turn.RunID, Prompt: "another way", Fork: true})
	f.ok(err)
	want(t, "the fork's parent", f.tryClaim(f.runner).Ancestors[0].ID, turn.BranchID)

	ref, err := f.Resolve(ctx, fork.TurnID[:12])
	f.ok(err)
	want(t, "the prefix's turn", ref, Ref(fork))
	_, err = f.Resolve(ctx, "br_")
	f.refused(err, Invalid, "More than one")
	_, err = f.Resolve(ctx, "%")
	f.refused(err, NotFound, "%")
}

func TestOnlyTheDatabaseFailsInPassing(t *testing.T) {
	_, file := os.Open(filepath.Join(t.TempDir(), "missing"))
	_, away := Open(t.Context(), "host="+t.TempDir())
	want(t, "a file's error passes", Passing(file), false)
	want(t, "an unreachable database passes", Passing(away), true)
}

func TestAForkWithoutAKeyRepeatsOnlyItself(t *testing.T) {
	f, ctx := newFixture(t), t.Context()
	first := f.start("one")
	f.complete(first, "")
	add := func(branch, prompt string, fork bool) Submission {
		t.Helper()
		sub, err := f.AddTurn(ctx, NewTurn{RunID: first.RunID, BranchID: branch, Prompt: prompt, Fork: fork})
		f.ok(err)
		return sub
	}
	fork := add("", "two", true)
	want(t, "the fork again", add("", "two", true), fork)
	want(t, "the fork again, by its parent", add(first.BranchID, "two", true), fork)
	f.complete(f.claim(), "")

	onFork := add(fork.BranchID, "go on", false)
	second := add(first.BranchID, "go on", true)
	want(t, "a fork is another branch's turn", second.BranchID == onFork.BranchID, false)
	want(t, "the branches", len(f.state(first.RunID).Branches), 3)
}
