package store

import (
	"encoding/json"
	"slices"
	"strings"
	"testing"

	"operator/store/transcript"
)

func TestListsReadABoundedPartOfTheInputsAndReachEveryRequest(t *testing.T) {
	f, ctx := newFixture(t), t.Context()
	turn := f.start("work")
	var asked []string
	for range 12 {
		req, err := f.OpenRequest(ctx, turn, NewRequest{ID: NewID("req"), Passes: ModeAll, Timeout: hour, Ask: transcript.Ask{
			Kind: transcript.AskPermission, Call: transcript.Call{Action: transcript.ActionEdit, Target: "a.txt", Diff: strings.Repeat("\x00+line\n", 4000)}}})
		f.ok(err)
		asked = append(asked, req.ID)
	}
	check := func(list string, requests []Request, whole int) {
		t.Helper()
		want(t, "the summary in "+list, requests[len(requests)-1].Ask.Summary(), "Edit a.txt")
		want(t, "whole requests in "+list, len(slices.DeleteFunc(slices.Clone(requests), func(r Request) bool { return !r.Ask.Whole() })), whole)
		read, _ := json.Marshal(requests)
		want(t, "the size of "+list+" is bounded", len(read) < whole*wholeBytes+1000*len(requests), true)
	}
	var reached []string
	for after := ""; len(reached) == 0 || after != ""; {
		page, count, err := f.PendingPage(ctx, after, 5)
		f.ok(err)
		want(t, "the count", count, len(asked))
		check("a page", page.Requests, 2)
		for _, req := range page.Requests {
			reached = append(reached, req.ID)
		}
		after = page.Next
	}
	want(t, "the requests reached", slices.Equal(reached, asked), true)

	newest, err := f.NewestRequests(ctx, 3)
	f.ok(err)
	check("the alerts", newest, 0)
	want(t, "the first alert", newest[0].ID, asked[9])

	ofRun := f.state(turn.RunID).Requests
	check("the run's state", ofRun, 3)
	f.ok(f.Unabridge(ctx, ofRun))
	want(t, "the last diff", ofRun[11].Ask.Call.Diff, ofRun[0].Ask.Call.Diff)

	f.ok(f.StopRun(ctx, turn.RunID, ""))
	trail, err := f.Trail(ctx, "", 10)
	f.ok(err)
	check("the trail", trail.Requests, 0)
	trail, err = f.Trail(ctx, trail.Next, 10)
	f.ok(err)
	want(t, "the rest of the trail", len(trail.Requests) == 2 && trail.Next == "", true)
}
