package handlers

import (
	"net/http"
	"strings"
	"testing"

	"operator/store"
	"operator/store/transcript"
)

// postFrom posts as a browser without JavaScript that is on a page.
func (s *site) postFrom(page, path string, fields ...string) reply {
	s.Helper()
	req := s.request(http.MethodPost, path, fields...)
	req.Header.Del("Authorization")
	for _, cookie := range s.session() {
		pair, _, _ := strings.Cut(cookie, ";")
		req.Header.Add("Cookie", pair)
	}
	if page != "" {
		req.Header.Set("Referer", s.url+page)
	}
	return s.send(req)
}

func TestARefusedFormComesBackOnItsPage(t *testing.T) {
	s := newSite(t, "")
	flow := []string{"kind", "flow", "prompt", "\n</textarea><b>goal", "tool", "plain", "permissions", "edits", "worktree", "true", "timeout", "soon", "key", "used"}
	for _, page := range []string{"/fleet?new=flow", ""} {
		got := s.postFrom(page, "/runs", flow...).want(http.StatusUnprocessableEntity, "details[open] #new-run "+cause("timeout must be"),
			"#new-run [name=tool] [value=plain][selected]", "#new-run [value=edits][selected]", "#new-run [name=worktree][checked]",
			"#new-run [name=timeout][value=soon]", `#new-run [name=from][value="/fleet?new=flow"]`)
		got.lacks("#new-run [value=demo][selected], [name=dry_run][checked], [name=key][value=used], #dock [value=plain][selected]")
		if text := got.Find("#new-prompt").Text(); text != flow[3] {
			t.Errorf("the goal came back as %q", text)
		}
	}
	s.postFrom("/runs", "/runs", append(flow, "from", "/fleet?new=flow")...).want(http.StatusUnprocessableEntity, "#new-run "+cause("timeout must be"))
	s.postFrom("/fleet", "/runs", "kind", "operator", "dock", "true", "prompt", "hello", "model", "-x", "permissions", "all", "permissions", "ask").
		want(http.StatusUnprocessableEntity, `#d-prompt:contains("hello")`, "#d-auto[checked]").lacks(`#new-prompt:contains("hello")`)

	run := "/runs/" + s.submit("first")
	question := s.claim().ask(transcript.Ask{Kind: transcript.AskQuestion, Questions: []transcript.Question{
		{Text: "Which?", Multiple: true, Options: []transcript.Option{{Label: "A"}, {Label: "B"}}}, {Text: "Why?"}}})
	s.postFrom(run, "/requests/"+question+"/allow", "answer.0", "B", "answer.0", "mine", "answer.1", "").
		want(http.StatusUnprocessableEntity, ".card "+cause("Answer every"), ".card [value=B][checked]", ".card [value=mine]").lacks("noscript, [value=A][checked]")
	s.postFrom(run, run+"/rename", "title", " ").want(http.StatusUnprocessableEntity, "#p-rename:not([popover]) "+cause("empty"), `#p-rename a[href="`+run+`"]`)
	s.postFrom(run, run+"/permissions", "permissions", "edits", "prompt", "half typed").
		want(http.StatusOK, `#p-prompt:contains("half typed")`, "#p-next-mode[data-mode=edits]")

	// What its form cannot hold, or what has no page to go back to, is kept all the same.
	for _, page := range []string{"/fleet", "/stream", run + "/events", "/runs/run_none"} {
		s.postFrom(page, "/runs", "prompt", "kept", "tool", "gone").want(http.StatusUnprocessableEntity, `main textarea:contains("kept")`, "main [value=gone]")
	}
}

func TestModesAndWithdrawingWithoutJavaScript(t *testing.T) {
	s := newSite(t, "")
	id := s.submit("first", "permissions", "edits", "timeout", "1h")
	run, live := "/runs/"+id, s.claim()
	second := s.post(run+"/turns", "prompt", "second", "permissions", "all").header.Get(turnHeader)
	back := s.get(run).want(http.StatusOK, `.strip:contains("Auto-allow all")`, "#p-permissions [value=edits][selected]").Find(".strip [name=back]").AttrOr("value", "")
	page := s.get(s.post(run+"/stop", "turn", second, "back", back).want(http.StatusSeeOther).header.Get("Location"))
	page.want(http.StatusOK, `#p-prompt:contains("second")`, "#p-permissions [value=all][selected]", "[data-turn-id="+second+`][data-status=cancelled]:contains("withdrawn")`).
		lacks(`noscript, .turn-end, [data-role=user]:contains("second")`)
	if export := s.get(run + "/export").body; strings.Contains(export, "second") {
		t.Errorf("the export is %q", export)
	}

	live.end(store.Failed, "")
	s.get(run).want(http.StatusOK, "[data-retry] [name=permissions][value=edits]")
	s.post(run+"/turns", "retry_of", live.turn.ID).want(http.StatusSeeOther)
	again := s.claim()
	if again.turn.Timeout != live.turn.Timeout || again.turn.Timeout == 0 || again.turn.Permissions != store.ModeAsk {
		t.Errorf("a script's retry has the timeout %s and the mode %s", again.turn.Timeout, again.turn.Permissions)
	}
	s.must(s.store.EndTurn(t.Context(), again.turn, store.Outcome{Status: store.Completed, Cause: transcript.CauseRequestExpired, Reason: "Nobody answered."}))
	s.get(run).want(http.StatusOK, `.turn-end:has(.amber):contains("Nobody answered.")`, `#p-head:has(.amber):contains("Nobody answered.")`)

	s.get("/fleet?new=play").want(http.StatusOK, `#new-tool > :first-child[value=""]`).lacks("#new-tool [selected]")
}

func TestARunOpensAtAnEvent(t *testing.T) {
	s := newSite(t, "")
	run := "/runs/" + s.submit("first")
	a := s.claim()
	hit := a.emit("", transcript.EventMessage, transcript.Body{Text: "the hit"})
	next := a.emit("", transcript.EventMessage, transcript.Body{Text: "the next"})
	s.get(run+"?at=3").want(http.StatusOK, "#p-"+hit).lacks(`a:contains("Jump to latest")`)
	for range 110 {
		a.emit("", transcript.EventMessage, transcript.Body{Text: "more"})
	}
	s.get(run+"?at=3").want(http.StatusOK, "#p-"+hit, "#p-"+next, `a:contains("Jump to latest")`)
}
