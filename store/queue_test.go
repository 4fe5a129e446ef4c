package store

import (
	"bytes"
	"fmt"
	"slices"
	"strings"
	"testing"

	"operator/store/transcript"
)

func (f *fixture) send(runID, prompt string, delivery Delivery) string {
	f.t.Helper()
	sub, err := f.AddTurn(f.t.Context(), NewTurn{RunID: runID, Prompt: prompt, Delivery: delivery})
	f.ok(err)
	return sub.TurnID
}

// wantQueue takes the prompts in flight, with "!" after one that steers and "." after one that is held.
func (f *fixture) wantQueue(runID, prompts string) {
	f.t.Helper()
	var got []string
	for _, turn := range f.state(runID).InFlight {
		got = append(got, turn.Prompt+map[bool]string{true: "!"}[turn.Waiting && turn.Steers()]+map[bool]string{true: "."}[turn.Held])
	}
	want(f.t, "what is in flight", strings.Join(got, " "), prompts)
}

func TestAQueueIsChangedHeldAndSentOn(t *testing.T) {
	f, ctx := newFixture(t), t.Context()
	live := f.start("live")
	run := live.RunID
	a, b, c := f.send(run, "a", DeliverQueue), f.send(run, "b", DeliverQueue), f.send(run, "c", DeliverQueue)
	_, err := f.AddTurn(ctx, NewTurn{RunID: run, Prompt: "plain"})
	f.refused(err, Conflict, "already waiting")
	_, err = f.AddTurn(ctx, NewTurn{RunID: run, Prompt: "x", Delivery: DeliverUnderway})
	f.refused(err, Invalid, "now or queue")
	f.send(run, "s", DeliverNow)
	f.ok(f.ChangeQueued(ctx, QueueChange{RunID: run, TurnID: c, Position: 1, Prompt: new("C")}))
	f.ok(f.ChangeQueued(ctx, QueueChange{RunID: run, TurnID: a, Position: 99}))
	f.wantQueue(run, "live s! C b a")
	for range 2 {
		f.ok(f.StopRun(ctx, run, b))
	}
	f.refused(f.ChangeQueued(ctx, QueueChange{RunID: run, TurnID: b, Position: 1}), Conflict, "left the queue")
	f.refused(f.Withdraw(ctx, run, live.ID), Conflict, "left the queue")

	// What is sent after Stop is the correction, and goes ahead of what was held.
	f.ok(f.StopRun(ctx, run, live.ID))
	f.send(run, "instead", DeliverNow)
	f.ok(f.StopRun(ctx, run, live.ID))
	steers, err := f.TakeSteers(ctx, live)
	want(t, "the steers of a stopped turn", fmt.Sprint(len(steers), err), "0 <nil>")
	f.ok(f.EndTurn(ctx, live, Stopped.Outcome()))
	f.wantQueue(run, "instead s. C. a.")
	f.ok(f.EndTurn(ctx, f.claim(), Outcome{Status: Completed, Open: true}))
	f.wantStatus(run, Completed)
	morning, err := f.Morning(ctx)
	f.ok(err)
	want(t, "the morning's runs that need a person", morning.Piles[slices.Index(Standings, StandingNeedsYou)].Count, 1)
	want(t, "a claim while the queue is held", f.tryClaim(f.runner), nil)

	f.ok(f.BeginOwnTurn(ctx, live.Hold(), "own"))
	f.complete(f.claim(), "")
	f.ok(f.StopRun(ctx, run, ""))
	f.wantQueue(run, "s. C. a.")
	pruned, err := f.PruneOldest(ctx, DefaultMachine, 0)
	want(t, "retention of a held queue", fmt.Sprint(pruned, err), "false <nil>")

	f.ok(f.ChangeQueued(ctx, QueueChange{RunID: run, TurnID: a, Delivery: DeliverNow}))
	f.complete(f.claim(), "")
	f.ok(f.SendQueue(ctx, run, ""))
	f.wantQueue(run, "s C")
	f.ok(f.EndTurn(ctx, f.claim(), Outcome{Status: Failed, Reason: "out of credit"}))
	f.wantQueue(run, "C.")
	f.wantStatus(run, Failed)
	turns, err := f.Turns(ctx, run)
	f.ok(err)
	var history []string
	for _, turn := range turns {
		if !turn.Waiting {
			history = append(history, turn.Prompt)
		}
	}
	want(t, "the order of the turns", strings.Join(history, " "), "live instead own a s")

	f.send(run, "last", "")
	together(MaxQueued+5, func(i int) {
		if _, err := f.AddTurn(ctx, NewTurn{RunID: run, Prompt: "same", Key: fmt.Sprint(i), Delivery: DeliverQueue}); err != nil && CodeOf(err) != Conflict {
			t.Error(err)
		}
	})
	want(t, "the turns in flight", len(f.state(run).InFlight), 1+MaxQueued)
}

func TestAHeldMessageLendsNoSettingsToOneThatOvertakesIt(t *testing.T) {
	f, ctx := newFixture(t), t.Context()
	run := f.create(NewRun{Prompt: "live", Plan: true}).RunID
	live := f.claim()
	_, err := f.AddTurn(ctx, NewTurn{RunID: run, Prompt: "held", Delivery: DeliverQueue, Switches: Switches{Plan: new(false), Model: "big"}})
	f.ok(err)
	f.ok(f.Stop(ctx, run, live.ID, true))
	f.ok(f.EndTurn(ctx, live, Stopped.Outcome()))
	f.send(run, "next", "")
	want(t, "the settings", f.claim().Settings, live.Settings)
}

func TestOnlyTheStopButtonHoldsAPlainFollowUp(t *testing.T) {
	f, ctx := newFixture(t), t.Context()
	for holdAll, after := range map[bool]string{false: "next", true: "next."} {
		run := f.create(NewRun{Prompt: "first"})
		f.send(run.RunID, "next", "")
		f.ok(f.Stop(ctx, run.RunID, run.TurnID, holdAll))
		f.wantQueue(run.RunID, after)
	}
}

func TestASteerReachesTheAgentAtMostOnce(t *testing.T) {
	f, ctx := newFixture(t), t.Context()
	live := f.start("live")
	run := live.RunID
	f.send(run, "later", DeliverQueue)
	joins, refused, unsure := f.send(run, "joins", DeliverNow), f.send(run, "refused", DeliverNow), f.send(run, "unsure", DeliverNow)
	looser, err := f.AddTurn(ctx, NewTurn{RunID: run, Prompt: "looser", Delivery: DeliverNow, Permissions: ModeAll})
	f.ok(err)
	turn, _ := f.Turn(ctx, looser.TurnID)
	want(t, "the note of a message with another mode", strings.Contains(turn.Note, "other permissions"), true)
	for range 2 {
		steers, err := f.TakeSteers(ctx, live)
		want(t, "the steers", fmt.Sprint(len(steers), err), "3 <nil>")
	}
	f.refused(f.StopRun(ctx, run, joins), Conflict, "left the queue")
	f.refused(f.ChangeQueued(ctx, QueueChange{RunID: run, TurnID: joins, Prompt: new("x")}), Conflict, "left the queue")
	for range 2 {
		f.ok(f.Delivered(ctx, live, joins))
		f.ok(f.NotSteered(ctx, live, refused, "It cannot."))
	}
	f.wantQueue(run, "live refused unsure! looser later")
	f.send(run, "untaken", DeliverNow)

	f.ok(f.RemoveRunner(ctx, f.runner.ID, runnerDied))
	f.wantStatus(run, Interrupted)
	f.wantQueue(run, "refused. looser. untaken. later.")
	turn, _ = f.Turn(ctx, unsure)
	want(t, "the message in doubt", fmt.Sprint(turn.Status, " ", turn.Cause), "cancelled unconfirmed")
	items, _ := f.Items(ctx, run, "")
	want(t, "the arrival", fmt.Sprintln(items[1].Item, items[1].TurnID, items[1].Role), fmt.Sprintln(joins, live.ID, transcript.RoleSteer))
	want(t, "its count in the transcript", strings.Count(transcript.Markdown(items), "joins"), 1)
}

func TestAttachmentsAreStoredOnceAndFreed(t *testing.T) {
	f, ctx := newFixture(t), t.Context()
	picture, notes := Upload{Name: "a.jpg", Data: []byte("\x89PNG\r\n\x1a\n\x00")}, Upload{Name: "notes", Data: []byte("\x00\xff")}
	wantBlobs := func(n int) {
		t.Helper()
		digests, err := list[string](ctx, f.Store, `SELECT digest FROM blobs`)
		want(t, "the blobs", fmt.Sprint(len(digests), err), fmt.Sprint(n, nil))
	}
	first := f.create(NewRun{Prompt: "one", Key: "k", Attachments: []Upload{picture, picture}})
	_, err := f.CreateRun(ctx, f.prepared(NewRun{Prompt: "one", Key: "k", Attachments: []Upload{notes}}))
	f.refused(err, Conflict, "key")
	second := f.create(NewRun{Prompt: "two", Attachments: []Upload{notes, picture}})
	wantBlobs(2)
	f.complete(f.claim(), "")
	f.ok(f.EndTurn(ctx, f.claim(), Outcome{Status: Failed}))
	_, err = f.AddTurn(ctx, NewTurn{RunID: second.RunID, RetryOf: second.TurnID})
	f.ok(err)
	retry := f.claim()
	want(t, "the retry's picture", retry.Attachments[1].Image, "image/png")
	f.complete(retry, "")
	_, err = f.Attachment(ctx, first.RunID, retry.Attachments[0].Digest)
	f.refused(err, NotFound, "attachment")

	f.ok(f.DeleteRun(ctx, second.RunID))
	wantBlobs(1)
	stored, err := f.Attachment(ctx, first.RunID, retry.Attachments[1].Digest)
	want(t, "the other run's picture", err == nil && bytes.Equal(stored.Data, picture.Data), true)
	_, err = f.PruneOldest(ctx, DefaultMachine, 0)
	f.ok(err)
	wantBlobs(0)
}
