package agents

import (
	"net/http"
	"os"
	"testing"

	"operator/e2e/mock"
	"operator/e2e/rig"
	"operator/store"
	"operator/store/transcript"
)

// TestConformance is what every built-in tool must do alike. TestAccounts, TestExpiry and
// TestResumeInAFreshHome belong to it, but need studios of their own.
func TestConformance(t *testing.T) {
	t.Parallel()
	tools := []string{"gemini", "opencode", "codex", "claude", "demo"}
	w := newWorld(t, "[llm]\nmax_concurrent = 32\n[permissions]\nallow = ['mkdir listed', 'echo']", tools...)
	w.Write(w.Home+"/.claude/settings.json", `{"permissions": {"allow": ["Bash", "Write"], "defaultMode": "acceptEdits"}}`)
	studio := w.Studio()
	scenario(t, w, studio, "claude", "side doors", hasNoSideDoor)
	scenario(t, w, studio, "claude", "a feature", needsFewCardsForAFeature)
	scenario(t, w, studio, "codex", "subagent", gatesASubagentAfterItsTurn)
	for _, tool := range tools {
		scenario(t, w, studio, tool, "cards", asksForEverything)
		// Each start of Gemini or opencode takes seconds of CPU. Their driver's tests do much of the rest in one session.
		if soak || tool != "opencode" {
			scenario(t, w, studio, tool, "edits and allow list", grantsOnRecord)
			scenario(t, w, studio, tool, "hostile repository", ignoresTheRepository)
		}
		if soak || tool != "opencode" && tool != "gemini" {
			scenario(t, w, studio, tool, "rules", followsRules)
			scenario(t, w, studio, tool, "stream", streams)
			scenario(t, w, studio, tool, "stop", stops)
		}
	}
}

func streams(u *user) {
	first, second := "The first prompt for "+u.tool, "The second prompt for "+u.tool
	r := u.start(lines("slow: 600", first))
	r.watch("arrives", "watch")
	equal(u, "the status", r.state().Run.Status, store.Running)
	r.stop()
	page := r.page()
	contains(u, page.Find(`[data-role="assistant"]`).Text(), "This scripted text arrives one word at a time")
	contains(u, page.Text(), "Turn stopped")

	answer := r.send(lines("history", second)).answer()
	if u.tool == "gemini" { // It keeps no session this early, and is given the transcript.
		u.wantSent(first, second)
	} else {
		contains(u, answer, first)
	}
}

func asksForEverything(u *user) {
	reason := "Not yet, " + u.tool + "."
	r := u.start(lines("write: note.txt hello", "write: note.txt hello", "run: ls", "run: ls", "run: touch ran"))

	r.card("Permission required", "note.txt", "hello").deny(reason)
	again := r.card("note.txt", "hello")
	u.wantNoFile("note.txt")
	again.allow()

	for range 2 { // Allow grants one call, however harmless.
		ls := r.card("ls", u.dir)
		equal(u, "the command", ls.Ask.Call.Target, "ls")
		u.wantFile("note.txt", "hello\n")
		ls.allow()
	}
	r.card("touch ran").deny("")
	r.ends(store.Completed)

	u.wantNoFile("ran")
	equal(u, "the record", r.record(), "denied, allowed, allowed, allowed, denied")
	contains(u, r.page().Find(`[data-role="assistant"]`).Text(), reason)
	listings := 0
	for _, result := range r.items(transcript.EventResult) {
		if result.Call.Target == "ls" {
			contains(u, result.Text, "note.txt")
			listings++
		}
	}
	equal(u, "the results of ls", listings, 2)
}

func stops(u *user) {
	r := u.start(lines("write: first.txt text", "write: second.txt text"))
	waiting := r.card("first.txt")
	r.stop()
	equal(u, "a late Allow", u.studio.Post("/requests/"+waiting.ID+"/allow").Status, http.StatusConflict)
	equal(u, "the record", r.record(), "cancelled")

	r.send(lines("write: kept.txt text", "run: "+longCommand, "write: third.txt text"))
	r.card("kept.txt").allow()
	pid := r.startLongCommand()
	r.stop()
	equal(u, "the command is gone", gone(pid), true)
	u.wantFile("kept.txt", "text\n")

	contains(u, r.send("history").answer(), "write: kept.txt")
	u.wantNoFile("first.txt", "second.txt", "third.txt")
}

func grantsOnRecord(u *user) {
	outside := u.TempDir()
	u.check(os.Symlink(outside, u.path("link")))
	r := u.start(lines(
		"write: sub/inside.txt text",
		"write: .hidden/file.txt text",
		"run: touch ran",
		"run: mkdir listed && echo done",
		"run: echo text > redirected",
		"run: echo text; touch chained",
		"write: link/outside.txt text",
	), "permissions", "edits")
	for _, asked := range []string{".hidden/file.txt", "touch ran", "echo text > redirected", "touch chained"} {
		r.card(asked).deny("")
	}
	record := "allowed by mode edits, denied, denied, allowed by allow list, denied, denied"
	if u.tool == "gemini" {
		contains(u, r.answer(), "Path not in workspace")
	} else {
		r.card("outside.txt").deny("")
		r.ends(store.Completed)
		record += ", denied"
	}

	equal(u, "the record", r.record(), record)
	u.wantFile("sub/inside.txt", "text\n")
	equal(u, "the listed command ran", u.world.Exists(u.path("listed")), true)
	u.wantNoFile(".hidden", "ran", "redirected", "chained", "link/outside.txt")
}

func TestExpiry(t *testing.T) {
	t.Parallel()
	w := newWorld(t, "request_timeout = '1s'", builtIns...)
	studio := w.Studio()
	for _, tool := range builtIns {
		scenario(t, w, studio, tool, "expiry", func(u *user) {
			r := u.start("run: touch ran")
			rig.Eventually(u, "the run's end", func() bool { return r.state().Run.Status.Ended() })
			contains(u, r.answer(), "expired")
			equal(u, "the record", r.record(), "expired")
			late := u.studio.Post("/requests/" + r.items(transcript.EventRequest)[0].Request.ID + "/allow")
			equal(u, "a late Allow", late.Status, http.StatusConflict)
			u.wantNoFile("ran")
		})
	}
}

// The second world shares only the database and the projects with the first.
func TestResumeInAFreshHome(t *testing.T) {
	t.Parallel()
	old := newWorld(t, "", builtIns...)
	studio := old.Studio()
	runs := map[string]run{}
	for _, tool := range builtIns {
		// The CLIs file sessions by directory, and differ on whether they resolve it first.
		u, link := newUser(t, old, studio, tool), old.Path("link to "+tool)
		u.check(os.Symlink(u.dir, link))
		runs[tool] = u.start("Reply with exactly: operator-ready from "+tool, "cwd", link)
	}
	for tool, r := range runs {
		equal(t, "the answer", r.answer(), "operator-ready from "+tool)
	}
	studio.Stop()

	fresh := rig.New(t, rig.Database(old.DatabaseURL), rig.Tools(builtIns...))
	studio = fresh.Studio()
	for _, tool := range builtIns {
		scenario(t, fresh, studio, tool, "resume", func(u *user) {
			r := u.follow(runs[tool].id)
			session := r.state().Branches[0].SessionID
			equal(u, "the answer", r.send("history").answer(), "Earlier prompts:\n\n1. Reply with exactly: operator-ready from "+tool)
			equal(u, "the session", r.state().Branches[0].SessionID, session)
			countsTokens(r)
		})
	}
}

// countsTokens checks a run of two turns, each of one request to the model.
func countsTokens(r run) {
	total := r.state().Run.Usage
	equal(r, "a cost is known", total.CostUSD != nil, r.tool == "claude")
	if r.tool == "demo" {
		equal(r, "tokens are counted", total.InputTokens > 0 && total.OutputTokens > 0, true)
		return
	}
	for _, turn := range r.turns() {
		equal(r, "a turn's tokens", [2]int64{turn.InputTokens, turn.OutputTokens}, [2]int64{mock.InputTokens, mock.OutputTokens})
	}
	equal(r, "the run's tokens", [2]int64{total.InputTokens, total.OutputTokens}, [2]int64{2 * mock.InputTokens, 2 * mock.OutputTokens})
}
