package handlers

import (
	"net/http"
	"strings"
	"testing"

	"operator/store"
	"operator/store/transcript"
)

func TestAllowIsOnlyOfferedBesideTheWholeRequest(t *testing.T) {
	s := newSite(t, "")
	run, a := s.submit("work"), s.claim()
	long := command("echo " + strings.Repeat("x", 200<<10) + " the-end")
	first, second, small := a.ask(long), a.ask(long), a.ask(command("ls"))
	pending := func(id string) string { return "[data-request-id=" + id + "][data-state=pending]" }
	allow := func(id string) string { return `form[action="/requests/` + id + `/allow"]` }

	inbox := s.get("/inbox").want(http.StatusOK, `a[href="/requests/`+first+`"]`+pending(first)+`:contains("echo x")`, pending(second), allow(small))
	inbox.lacks(allow(first) + "," + allow(second))
	if len(inbox.body) > 20<<10 {
		t.Errorf("the Inbox has %d bytes", len(inbox.body))
	}
	s.get("/requests/"+second).want(http.StatusOK, allow(second)+`:contains("the-end")`)
	s.get("/runs/"+run).want(http.StatusOK, allow(first)+`:contains("the-end")`, pending(second), allow(small)).lacks(allow(second))
	s.get("/fleet").want(http.StatusOK, `[data-run-id]:contains("Run echo x")`)
}

func TestDecisionsOutlastTheirInputs(t *testing.T) {
	s := newSite(t, "")
	for _, remove := range []func(runID string) error{
		func(runID string) error { return s.store.DeleteRun(t.Context(), runID) },
		func(string) error { _, err := s.store.PruneOldest(t.Context(), store.DefaultMachine, 0); return err },
	} {
		run, a := s.submit("work"), s.claim()
		denied := a.ask(command("cat secret"))
		answered := a.ask(transcript.Ask{Kind: transcript.AskQuestion, Questions: []transcript.Question{{Text: "Which secret?"}}})
		s.post("/requests/"+denied+"/deny", "reason", "not now").want(http.StatusSeeOther)
		s.post("/requests/"+answered+"/allow", "answer.0", "that secret").want(http.StatusSeeOther)
		s.must(s.store.EndTurn(t.Context(), a.turn, store.Outcome{Status: store.TimedOut, Cause: transcript.CauseRequestExpired, Reason: "Run cat secret"}))
		s.must(remove(run))
		decision := `[data-request-id=` + denied + `][data-state=denied]:contains("A command"):contains("not now"):contains("script")`
		for page, shown := range map[string]string{"/inbox": decision, "/requests/" + denied: decision, "/fleet": "#runs",
			"/requests/" + answered: `[data-state=allowed]:contains("A question")`} {
			s.get(page).want(http.StatusOK, shown).lacks(`main:contains("secret")`)
		}
		req, err := s.store.Request(t.Context(), denied)
		if s.must(err); req.Ask.Call.Target != "" {
			t.Errorf("the database still holds %q", req.Ask.Call.Target)
		}
	}
}
