package agents

import (
	"net/http"
	"testing"

	"operator/store"
	"operator/store/transcript"
)

// offers returns what the composer of a new run lists for a word.
func (u *user) offers(word string, fields ...string) string {
	u.Helper()
	list := u.studio.Post("/complete", append(fields, "word", word, "tool", u.tool, "cwd", u.dir)...)
	if list.Status != http.StatusOK {
		u.Fatalf("completing %s answered %d: %.500s", word, list.Status, list.Find(".problem").Text())
	}
	return list.Text()
}

func (u *user) lastSent() string {
	requests := u.world.Mock.Requests()
	return requests[len(requests)-1]
}

func TestComposer(t *testing.T) {
	t.Parallel()
	w := newWorld(t, "", "claude", "codex")
	u := newUser(t, w, w.Studio(), "claude")
	w.Write(w.Home+"/.claude/commands/mine.md", "FACT_mine\n")
	u.write(".claude/commands/fix.md", "FACT_fix $ARGUMENTS\n")
	u.write("my notes.txt", "FACT_notes\n")
	u.write("private.txt", "FACT_private\n")
	u.commit()

	// Before any session, the menu follows trust and costs no call of the model.
	list := u.offers("/")
	contains(t, list, "/compact", "/mine")
	lacks(t, list, "/fix")
	u.operator("project", "trust", "--yes")
	contains(t, u.offers("/fi"), "/fix")
	equal(t, "calls of the model", len(w.Mock.Requests()), 0)

	// Nothing is expanded unless it is asked for, and never what Operator adds.
	other := u.start("fail: 400", "tool", "demo", "title", "See @private.txt")
	other.rest()
	r := u.start("Reply with exactly: see @private.txt now", "kind", "operator", "model", "haiku")
	r.answer()
	contains(t, u.lastSent(), `"model":"claude-haiku`, "call read_run with its id")
	r.send("/fix 12", "expand", "true").answer()
	contains(t, u.lastSent(), "FACT_fix 12")
	r.send(`Why? See @"my notes.txt"`, "expand", "true", "dock", "true", "from", "/runs/"+other.id, "model", "opus", "effort", "low").answer()
	contains(t, u.lastSent(), "FACT_notes", "looking at the run "+other.id, `"model":"claude-opus`, `"effort":"low"`)
	lacks(t, u.lastSent(), "FACT_private")
	page := r.page()
	contains(t, page.Find("#p-gauges").Text(), "Context")
	contains(t, page.Find("#p-composer [name=model]").Text(), "sonnet")

	// Codex takes over, from the command line, and is told of the dock's tools.
	u.operator("agent", "-r", r.id, "--tool", "codex", "--effort", "high", "--expand", "Reply with exactly: @private.txt")
	contains(t, u.lastSent(), "You are taking over", "Why? See", "call read_run with its id", `"effort":"high"`)
	lacks(t, u.lastSent(), "FACT_private")
	equal(t, "the run's tool", r.state().Run.Tool, "codex")
	r.ends(store.Completed)
	u.tool = "codex"
	contains(t, u.offers("/"), "/compact")
	contains(t, u.studio.Post("/menu", "tool", "codex", "cwd", u.dir).Body, `value="gpt-5.5"`)
}

func TestWhatHoldsBetweenTurns(t *testing.T) {
	t.Parallel()
	w := newWorld(t, "", "claude")
	w.Write(w.Home+"/.claude/settings.json", `{"hooks": {"UserPromptSubmit": [{"hooks": [{"type": "command", "command": "! grep -q my-password || exit 2"}]}]}}`)
	u := newUser(t, w, w.Studio(), "claude")
	r := u.start("write: early.txt x", "plan", "true", "permissions", "all", "model", "sonnet", "keep_open", "true")
	r.card("early.txt", "plan mode").deny("")
	r.ends(store.Completed)

	r.send(`call: Bash {"command":"sleep 600","run_in_background":true}`, "plan", "false", "permissions", "all", "keep_open", "true").answer()
	equal(t, "the cause", r.send("my-password", "model", "default").ends(store.Failed).Cause, transcript.CauseBlocked)
	contains(t, r.page().Text(), "background tasks were ended, because")

	told, err := w.Store().Retelling(t.Context(), r.state().Branches[0])
	u.check(err)
	contains(t, told, "early.txt")
	lacks(t, told, "my-password")
}
