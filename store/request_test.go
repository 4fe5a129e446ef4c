package store

import (
	"slices"
	"testing"
	"time"

	"operator/store/rule"
	"operator/store/transcript"
)

const hour = time.Hour

func TestRacingDecisionsHaveOneWinner(t *testing.T) {
	f, ctx := newFixture(t), t.Context()
	for round := range 12 {
		turn := f.start("work")
		req := f.ask(turn, ModeAll, time.Duration(round*round)*time.Millisecond)
		var allowErr, denyErr error
		together(4, func(i int) {
			switch (i + round) % 4 {
			case 0:
				_, allowErr = f.Decide(ctx, req.ID, Decision{Allow: true})
			case 1:
				_, denyErr = f.Decide(ctx, req.ID, Decision{})
			case 2:
				f.ok(f.StopRun(ctx, turn.RunID, turn.ID))
			default:
				f.ok(f.ExpireRequests(ctx, turn.RunID))
			}
		})
		req, _ = f.Request(ctx, req.ID)
		if req.State == transcript.StatePending || (allowErr == nil) != (req.State == transcript.StateAllowed) || (denyErr == nil) != (req.State == transcript.StateDenied) {
			t.Fatalf("the request is %s; Allow got %v and Deny %v", req.State, allowErr, denyErr)
		}
		events, _, _ := f.EventsAfter(ctx, turn.RunID, 0)
		want(t, "events about the request", len(slices.DeleteFunc(events, func(e transcript.Event) bool { return e.Item != req.ID })), 2)
		f.ok(f.EndTurn(ctx, turn, Outcome{Status: Failed}))
		want(t, "the reason", f.wantStatus(turn.RunID, Cancelled).Reason, Stopped.Reason)
	}
}

func TestDecidingAgain(t *testing.T) {
	f, ctx := newFixture(t), t.Context()
	turn := f.start("work")
	first, second := f.ask(turn, ModeAll, hour), f.ask(turn, ModeAll, hour)
	want(t, "the stored command", first.Ask.Call.Target, "touch \x00file")
	for range 2 {
		_, err := f.Decide(ctx, first.ID, Decision{Allow: true})
		f.ok(err)
	}
	_, err := f.Decide(ctx, first.ID, Decision{})
	f.refused(err, Conflict, "already allowed")
	f.wantStatus(turn.RunID, AwaitingInput)
	_, err = f.Decide(ctx, second.ID, Decision{Reason: "no"})
	f.ok(err)
	f.wantStatus(turn.RunID, Running)
}

func TestAllowIsVoidOnceItsTurnIsStopped(t *testing.T) {
	f, ctx := newFixture(t), t.Context()
	turn := f.start("work")
	req, err := f.Decide(ctx, f.ask(turn, ModeAll, hour).ID, Decision{Allow: true})
	f.ok(err)
	want(t, "the turn goes on", req.TurnGoesOn, true)
	f.ok(f.StopRun(ctx, turn.RunID, ""))
	req, _ = f.Request(ctx, req.ID)
	want(t, "the stopped turn goes on", req.TurnGoesOn, false)
}

func TestExpiryNeverApproves(t *testing.T) {
	f, ctx := newFixture(t), t.Context()
	turn := f.start("work")
	req := f.ask(turn, ModeAll, 0)
	f.ok(f.SetPermissions(ctx, turn.RunID, ModeAll))
	_, err := f.Decide(ctx, req.ID, Decision{Allow: true})
	f.refused(err, Conflict, "expired")
	f.wantStatus(turn.RunID, Running)
}

func TestModesGrantOnlyWhatTheyCover(t *testing.T) {
	f, ctx := newFixture(t), t.Context()
	turn := f.start("work")
	edit, command, launch := f.ask(turn, ModeEdits, hour), f.ask(turn, ModeAll, hour), f.ask(turn, ModeAsk, hour)
	question, err := f.OpenRequest(ctx, turn, NewRequest{ID: NewID("req"), Passes: ModeAll, Ruling: Ruling{Effect: rule.Allow, By: "allow list"}, Timeout: hour,
		Ask: transcript.Ask{Kind: transcript.AskQuestion, Questions: []transcript.Question{{Text: "Which?"}}}})
	f.ok(err)

	f.ok(f.SetPermissions(ctx, turn.RunID, ModeEdits))
	edit, _ = f.Request(ctx, edit.ID)
	want(t, "the edit's record", edit.Automatic && edit.DecidedBy == "mode edits", true)
	want(t, "the first still pending", f.state(turn.RunID).Requests[0].ID, command.ID)

	f.ok(f.SetPermissions(ctx, turn.RunID, ModeAll))
	want(t, "a new command", f.ask(turn, ModeAll, hour).State, transcript.StateAllowed)
	pending := f.state(turn.RunID).Requests
	want(t, "what no mode grants", len(pending) == 2 && pending[0].ID == launch.ID && pending[1].ID == question.ID, true)
	_, err = f.Decide(ctx, question.ID, Decision{Allow: true})
	f.refused(err, Invalid, "Which?")

	f.ok(f.SetPermissions(ctx, turn.RunID, ModeAsk))
	want(t, "a command after unticking", f.ask(turn, ModeAll, hour).State, transcript.StatePending)
}
