package handlers

import (
	"net/http"
	"testing"
	"time"

	"operator/store"
	"operator/store/transcript"
)

func (a *agent) wants(settings transcript.Settings, expand bool) *agent {
	a.Helper()
	if a.turn.Settings != settings || a.turn.Expand != expand {
		a.Fatalf("the turn has %+v and expand %v, want %+v and %v", a.turn.Settings, a.turn.Expand, settings, expand)
	}
	return a
}

func TestEachTurnHasItsOwnSettings(t *testing.T) {
	s := newSite(t, "")
	run := "/runs/" + s.submit("/fix 12", "model", "large", "effort", "high", "plan", "true", "expand", "true")
	next := func(fields ...string) *agent {
		s.Helper()
		s.post(run+"/turns", append(fields, "prompt", "@a.txt")...).want(http.StatusSeeOther)
		return s.claim()
	}
	first := s.claim().wants(transcript.Settings{Model: "large", Effort: "high", Plan: true}, true)
	s.must(s.store.SaveSaid(t.Context(), first.turn.Hold(), store.Said{
		Menu: &transcript.Menu{Plan: true, Models: []transcript.Choice{{Name: "small"}}, Efforts: []transcript.Choice{{Name: "low"}, {Name: "high"}},
			Commands: []transcript.Choice{{Name: "prefix"}, {Name: "fix", Description: "<b>Fix</b>"}, {Name: "compact"}}},
		Meter:  &transcript.Meter{Used: 50_000, Size: 200_000},
		Limits: []transcript.Limit{{Window: "5 hours", Percent: new(10.0)}, {Window: "over", Percent: new(100.0), ResetsAt: time.Now().Add(-time.Hour)}},
	}))
	s.must(s.store.SaveSaid(t.Context(), first.turn.Hold(), store.Said{
		Limits: []transcript.Limit{{Window: "5 hours", Percent: new(91.0), ResetsAt: time.Date(2100, 1, 2, 3, 0, 0, 0, time.UTC)}}}))
	s.get(run).want(http.StatusOK, "[name=model] [value=large][selected]", "[name=model] [value=small]", "[name=effort] [value=high][selected]", "[name=plan][checked]",
		`#p-gauges summary:contains("Context 25%"):contains("Limit 91%")`, `[data-resets-at="2100-01-02T03:00:00Z"]`, `.no-js dt:contains("/compact")`).lacks(`#p-gauges dt:contains("over")`)
	s.get("/fleet?new=agent").want(http.StatusOK, "#new-models [value=small]", "#new-run [name=effort] [value=low]", "#new-run [name=expand]")
	s.get("/fleet?new=flow").lacks("#new-run [name=expand]")
	s.get("/schedules?new=agent").lacks("[name=expand]")
	s.post("/complete", "run", first.turn.RunID, "word", "/FIX").want(http.StatusOK, `[data-value="/fix "]:contains("<b>") + [data-value="/prefix "]`).lacks(`[data-value="/compact "]`)

	// An approved plan ends plan mode, and the rest is kept until it is changed.
	s.post("/requests/" + first.ask(transcript.Ask{Kind: transcript.AskPlan, Plan: "Do it"}) + "/allow").want(http.StatusSeeOther)
	steer, err := s.store.AddTurn(t.Context(), store.NewTurn{RunID: first.turn.RunID, Prompt: "and this", Delivery: store.DeliverNow})
	s.must(err)
	if sent, _ := s.store.Turn(t.Context(), steer.TurnID); sent.Plan || sent.Delivery != store.DeliverNow {
		t.Fatalf("a message after the approval is %+v, want one that steers", sent)
	}
	s.must(s.store.StopRun(t.Context(), steer.RunID, steer.TurnID))
	first.end(store.Completed, "")
	s.post(run+"/turns", "prompt", "x", "effort", "max").want(http.StatusUnprocessableEntity, cause("it has low, high"))
	s.post(run+"/turns", "prompt", "x", "model", "--yolo").want(http.StatusUnprocessableEntity, cause("hyphen"))
	second := next().wants(transcript.Settings{Model: "large", Effort: "high"}, false)
	second.end(store.Failed, "")
	next("model", "small", "effort", "default").wants(transcript.Settings{Model: "small"}, false).end(store.Completed, "")

	// A retry is expanded only if its turn was, whatever its form says.
	next("retry_of", second.turn.ID, "expand", "true").wants(transcript.Settings{Model: "small"}, false).end(store.Completed, "")
	next("retry_of", first.turn.ID).wants(transcript.Settings{Model: "small", Plan: true}, true).end(store.Completed, "")

	s.post("/runs", "prompt", "x", "tool", "plain", "effort", "low").want(http.StatusUnprocessableEntity, cause("plain has no choice of effort"))
	s.post("/runs", "prompt", "x", "kind", "flow", "plan", "true").want(http.StatusUnprocessableEntity, cause("not for a flow"))
	s.post("/schedules", "prompt", "/x", "every", "1h", "expand", "true").want(http.StatusUnprocessableEntity, cause("never expanded"))
}

func TestAConversationIsHandedToAnotherTool(t *testing.T) {
	s := newSite(t, "")
	id := s.submit("the first words", "kind", "operator", "model", "large")
	run, first := "/runs/"+id, s.claim()
	s.post(run+"/turns", "prompt", "go on", "tool", "plain").want(http.StatusConflict, cause("idle branch"))
	s.must(s.store.EndTurn(t.Context(), first.turn, store.Outcome{Status: store.Completed, Open: true}))
	s.post(run+"/turns", "prompt", "go on", "tool", "absent").want(http.StatusUnprocessableEntity, cause("There is no tool"))
	s.post(run+"/turns", "prompt", "go on", "tool", "plain", "plan", "true").want(http.StatusUnprocessableEntity, cause("plain has no plan mode"))

	// The form still holds the old tool's model, and is sent twice from beside another run's page.
	for range 2 {
		req := s.request(http.MethodPost, run+"/turns", "prompt", "go on", "dock", "true", "tool", "plain", "model", "large",
			"branch", first.turn.BranchID, "lists_of", first.turn.BranchID)
		req.Header.Set("Referer", s.url+"/runs/run_other?view=details")
		req.Header.Set("HX-Request", "true")
		s.send(req).want(http.StatusOK, `#d-facts:contains("plain")`, `#d-log:contains("the first words"):contains("Handed over from demo to plain")`,
			"[name=effort][disabled]", `label:contains("No plan mode") [disabled]`)
	}
	heir := s.claim().wants(transcript.Settings{}, false)
	state, err := s.store.RunState(t.Context(), id)
	s.must(err)
	if len(state.Branches) != 2 || state.Branches[0].Model != "large" || state.Run.Tool != "plain" || heir.turn.Viewing != "run_other" {
		t.Fatalf("the run has the tool %s and the branches %+v, and its turn was sent from %q", state.Run.Tool, state.Branches, heir.turn.Viewing)
	}

	// The first agent goes back to work when a task of its own ends, which does not hand the conversation back.
	heir.end(store.Completed, "")
	s.must(s.store.BeginOwnTurn(t.Context(), first.turn.Hold(), "The build ended."))
	s.claim().end(store.Completed, "")
	s.get(run).want(http.StatusOK, `[name=lists_of][value=`+heir.turn.BranchID+`]`)
	s.post(run+"/turns", "prompt", "more").want(http.StatusSeeOther)
	if next := s.claim().turn; next.BranchID != heir.turn.BranchID {
		t.Error("a follow-up went to the tool that had handed over")
	}
}
