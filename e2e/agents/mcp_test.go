package agents

import (
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/PuerkitoBio/goquery"

	"operator/e2e/rig"
	"operator/store"
	"operator/store/transcript"
)

// What each tool does is tested in mcptools. This is how real agents, turns and pages meet them.
func TestOperatorsTools(t *testing.T) {
	t.Parallel()
	w := newWorld(t, "[llm]\nmax_concurrent = 32", "claude", "codex")
	studio := w.Studio()
	scenario(t, w, studio, "claude", "no conversation", keepsItsToolsFromOtherRuns)
	for _, tool := range []string{"claude", "codex"} {
		scenario(t, w, studio, tool, "start", startsWhatTheCardShows)
		scenario(t, w, studio, tool, "stop at a card", stopsAtOperatorsCard)
	}
	scenario(t, w, studio, "claude", "read", readsWithoutACard)
	scenario(t, w, studio, "claude", "follow up and stop", followsUpAndStops)
	scenario(t, w, studio, "claude", "tickets", worksWithTickets)
	scenario(t, w, studio, "claude", "deny", linksOnlyToRunsThatItWasGiven)
}

// call is the line that makes the model call one of Operator's tools.
func call(tool, input string, args ...any) string {
	return "call: mcp__operator__" + tool + " " + fmt.Sprintf(input, args...)
}

func (u *user) converse(mode string, prompt ...string) run {
	u.Helper()
	return u.start(lines(prompt...), "kind", "operator", "permissions", mode)
}

// result waits for the conversation to complete, and returns the text of a tool call that succeeded.
func (r run) result(n int) string {
	r.Helper()
	r.ends(store.Completed)
	result := r.items(transcript.EventResult)[n]
	if result.Failed {
		r.Fatalf("%s failed: %s", result.Call.Name, result.Text)
	}
	return result.Text
}

// started follows the run that a tool call's result names.
func (r run) started(n int) run {
	r.Helper()
	return r.follow(regexp.MustCompile(rig.IDPattern("run")).FindString(r.result(n)))
}

// opens returns the runs to which the page offers "Open run".
func (r run) opens() string {
	r.Helper()
	return strings.Join(r.page().Find(`main a:contains("Open run")`).Map(func(_ int, link *goquery.Selection) string {
		return strings.TrimPrefix(link.AttrOr("href", ""), "/runs/")
	}), " ")
}

// runCount counts the runs in the user's project.
func (u *user) runCount() int {
	u.Helper()
	fleet, err := u.world.Store().Fleet(u.Context(), store.Filter{Limit: 200})
	u.check(err)
	return len(slices.DeleteFunc(fleet.Rows, func(row store.Row) bool { return row.Dir != u.dir }))
}

func startsWhatTheCardShows(u *user) {
	r := u.converse("all",
		call("start_agent", `{"tool":"demo","prompt":"write: a.txt text"}`),
		call("start_agent", `{"tool":"demo","prompt":"write: b.txt text","permissions":"edits"}`),
		call("start_flow", `{"tool":"demo","prompt":%q}`, `{"ops":[{"id":"only","task":"write: c.txt text"}]}`))
	first := r.card("Start agent", "write: a.txt text", "permissions: ask", u.dir)
	equal(u, "runs before Allow", u.runCount(), 1)
	first.allow()
	r.card("write: b.txt text", "permissions: edits").allow()
	r.card("Start flow", "permissions: ask").allow()

	asks, edits, flow := r.started(0), r.started(1), r.started(2)
	asks.card("a.txt")
	flow.card("c.txt")
	edits.ends(store.Completed)
	equal(u, "the record", edits.record(), "allowed by mode edits")
	equal(u, "the kind", flow.state().Run.Kind, store.KindFlow)
	equal(u, "the links", r.opens(), asks.id+" "+edits.id+" "+flow.id)
}

func stopsAtOperatorsCard(u *user) {
	r := u.converse("ask", call("start_agent", `{"tool":"demo","prompt":"history"}`))
	r.card("Start agent")
	r.stop()
	equal(u, "the record", r.record(), "cancelled")
	equal(u, "runs", u.runCount(), 1)
}

func readsWithoutACard(u *user) {
	other := u.start("fail: a misplaced semicolon", "tool", "demo")
	other.ends(store.Failed)
	r := u.converse("ask",
		call("list_runs", `{"status":"failed"}`),
		call("search_runs", `{"query":"semicolon","kind":"agent"}`),
		call("read_run", `{"run":%q}`, other.id),
		call("list_tickets", "{}"),
		call("list_schedules", "{}"))
	for n := range 3 {
		contains(u, r.result(n), other.id, "a misplaced semicolon")
	}
	equal(u, "the tickets", r.result(3), "[]")
	equal(u, "the schedules are a list", strings.HasPrefix(r.result(4), "["), true)
	equal(u, "the record", r.record(), "")
	equal(u, "the links", r.opens(), strings.Join(slices.Repeat([]string{other.id}, 3), " "))
}

func followsUpAndStops(u *user) {
	other := u.start("Reply with exactly: done", "tool", "demo", "permissions", "all")
	other.ends(store.Completed)
	r := u.converse("all", call("follow_up", `{"run":%q,"prompt":"run: touch ran"}`, other.id))
	r.card("Follow up", "run: touch ran", other.id, "permissions: ask").allow()
	equal(u, "the run", r.started(0).id, other.id)
	other.card("touch ran")

	r.send(call("stop_run", `{"run":%q}`, other.id), "permissions", "ask")
	r.card("Stop run", other.id).allow()
	r.ends(store.Completed)
	other.ends(store.Cancelled)
	u.wantNoFile("ran")
}

func worksWithTickets(u *user) {
	u.commit()
	r := u.converse("ask",
		call("create_ticket", `{"type":"FIX","title":"Mend the fence","body":"write: fence.txt mended"}`),
		call("list_tickets", "{}"))
	r.card("Create ticket", "Mend the fence", "write: fence.txt mended").allow()
	var ticket store.Ticket
	u.check(json.Unmarshal([]byte(r.result(0)), &ticket))
	contains(u, r.result(1), ticket.ID)
	contains(u, u.world.Read(u.path(".tickets/queue/"+ticket.Name)), "Mend the fence")
	equal(u, "runs before the launch", u.runCount(), 1)

	r.send(call("launch_ticket", `{"ticket":%q,"tool":"demo"}`, ticket.ID), "permissions", "all")
	r.card("Launch ticket", "Mend the fence", "permissions: edits", "worktree: true").allow()
	launched := r.started(2)
	equal(u, "the mode", launched.ends(store.Completed).Permissions, store.ModeEdits)
	equal(u, "the worktree's file", u.world.Read(launched.state().Worktree.Path+"/fence.txt"), "mended\n")
	u.wantNoFile("fence.txt")
}

// Every result here names a run, but either it fails or the run does not exist.
func linksOnlyToRunsThatItWasGiven(u *user) {
	other := u.start("run: touch ran", "tool", "demo")
	other.card("touch ran")
	const unknown = "run_aaaaaaaaaaaaaaaa"
	r := u.converse("ask", call("stop_run", `{"run":%q}`, other.id), call("read_run", `{"run":%q}`, unknown), "run: echo "+unknown)
	r.card("Stop run").deny("See " + other.id)
	r.card("echo " + unknown).allow()
	contains(u, r.result(2), unknown)
	results := r.items(transcript.EventResult)
	contains(u, results[0].Text, "not allowed: See "+other.id)
	equal(u, "reading an unknown run failed", results[1].Failed, true)
	equal(u, "the links", r.opens(), "")
	equal(u, "the other run's record", other.record(), "pending")
}

func keepsItsToolsFromOtherRuns(u *user) {
	contains(u, u.start(call("list_runs", "{}")).answer(), "No such tool")
}
