package agents

import (
	"encoding/json"
	"fmt"
	"net/http"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/PuerkitoBio/goquery"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"operator/e2e/rig"
	"operator/store"
)

func TestOperatorsTools(t *testing.T) {
	t.Parallel()
	w := newWorld(t, "[llm]\nmax_concurrent = 32", "claude", "codex")
	studio := w.Studio()
	t.Run("claude/token", func(t *testing.T) { tokenLastsOneTurn(newUser(t, w, studio, "claude")) })
	for _, tool := range []string{"claude", "codex"} {
		scenario(t, w, studio, tool, "start", startsWhatTheCardShows)
		scenario(t, w, studio, tool, "stop at a card", stopsAtOperatorsCard)
	}
	scenario(t, w, studio, "claude", "read", readsWithoutACard)
	scenario(t, w, studio, "claude", "follow up and stop", followsUpAndStops)
	scenario(t, w, studio, "claude", "tickets", worksWithTickets)
	scenario(t, w, studio, "claude", "schedules", worksWithSchedules)
	scenario(t, w, studio, "claude", "play", startsAPlayAsShown)
	scenario(t, w, studio, "claude", "bad input", refusesBadInputWithoutACard)
	scenario(t, w, studio, "claude", "deny", deniedToolsDoNothing)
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
	result := r.items(store.EventResult)[n]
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
	first := r.card("Start agent", "write: a.txt text", `"permissions": "ask"`, u.dir)
	equal(u, "runs before Allow", u.runCount(), 1)
	first.allow()
	r.card("write: b.txt text", `"permissions": "edits"`).allow()
	r.card("Start flow", `"permissions": "ask"`).allow()

	asks, edits, flow := r.started(0), r.started(1), r.started(2)
	asks.card("a.txt")
	flow.card("c.txt")
	edits.ends(store.Completed)
	equal(u, "the record", edits.record(), "allowed by mode edits")
	equal(u, "the kind", flow.state().Run.Kind, store.KindFlow)
	equal(u, "the links", r.opens(), asks.id+" "+edits.id+" "+flow.id)
}

func startsAPlayAsShown(u *user) {
	const book = ".operator/playbooks/greet.playbook.yaml"
	u.write(book, "prompt: Greet {input}\nsteps:\n  - {id: only, task: 'Reply with exactly: as shown'}")
	r := u.converse("all", call("start_flow", `{"tool":"demo","playbook":"greet","prompt":"the world"}`))
	waiting := r.card("Greet the world", "Reply with exactly: as shown")
	u.write(book, "prompt: Greet {input}\nsteps:\n  - {id: only, task: 'Reply with exactly: swapped'}")
	waiting.allow()
	contains(u, r.started(0).answer(), "as shown")
}

func refusesBadInputWithoutACard(u *user) {
	cases := []struct{ call, cause string }{
		{call("start_agent", `{"prompt":"history","permissions":"yolo"}`), "yolo"},
		{call("start_agent", `{"prompt":"history","tool":"nonesuch"}`), "nonesuch"},
		{call("start_agent", `{"prompt":"history","cwd":%q}`, u.path("absent")), "does not exist"},
		{call("start_agent", `{"prompt":" "}`), "empty"},
		{call("follow_up", `{"run":"run_aaaaaaaaaaaaaaaa","prompt":"history"}`), "run_aaaaaaaaaaaaaaaa"},
		{call("launch_ticket", `{"ticket":"nonesuch"}`), "nonesuch"},
		{call("create_schedule", `{"prompt":"history","cron":"often"}`), "often"},
		{call("list_runs", `{"status":"finished"}`), "finished"},
	}
	var prompt []string
	for _, c := range cases {
		prompt = append(prompt, c.call)
	}
	r := u.converse("ask", prompt...)
	r.ends(store.Completed)
	results := r.items(store.EventResult)
	for n, c := range cases {
		equal(u, c.call+" failed", results[n].Failed, true)
		contains(u, results[n].Text, c.cause)
	}
	equal(u, "runs", u.runCount(), 1)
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
	r.card("Follow up", "run: touch ran", other.id, `"permissions": "ask"`).allow()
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
	r.card("Launch ticket", "Mend the fence", `"permissions": "edits"`, `"worktree": true`).allow()
	launched := r.started(2)
	equal(u, "the mode", launched.ends(store.Completed).Permissions, store.ModeEdits)
	equal(u, "the worktree's file", u.world.Read(launched.state().Worktree.Path+"/fence.txt"), "mended\n")
	u.wantNoFile("fence.txt")
}

func worksWithSchedules(u *user) {
	r := u.converse("all",
		call("create_schedule", `{"name":"tidy","every":"6h","tool":"demo","prompt":"write: tidy.txt done","permissions":"edits"}`),
		call("list_schedules", "{}"),
		call("trigger_schedule", `{"schedule":"tidy"}`))
	r.card("Create schedule", "6 hours", "write: tidy.txt done", `"permissions": "edits"`).allow()
	r.card("Trigger schedule", "write: tidy.txt done", `"permissions": "edits"`).allow()
	contains(u, r.result(1), `"name": "tidy"`)
	equal(u, "the mode", r.started(2).ends(store.Completed).Permissions, store.ModeEdits)
	u.wantFile("tidy.txt", "done\n")
}

// Every result here names a run, but either it fails or the run does not exist.
func deniedToolsDoNothing(u *user) {
	u.write(".tickets/queue/question.md", "history")
	u.commit()
	other := u.start("run: touch ran", "tool", "demo")
	other.card("touch ran")
	u.operator("schedule", "create", "--name", "untouched", "--every", "6h", "demo", "history")
	listing := u.converse("ask", call("list_tickets", "{}"))
	var tickets []store.Ticket
	u.check(json.Unmarshal([]byte(listing.result(0)), &tickets))

	calls := []string{
		call("start_agent", `{"tool":"demo","prompt":"history"}`),
		call("start_flow", `{"tool":"demo","prompt":"history"}`),
		call("follow_up", `{"run":%q,"prompt":"history"}`, other.id),
		call("stop_run", `{"run":%q}`, other.id),
		call("create_ticket", `{"title":"Unwanted"}`),
		call("launch_ticket", `{"ticket":%q,"tool":"demo"}`, tickets[0].ID),
		call("create_schedule", `{"name":"unwanted","every":"6h","tool":"demo","prompt":"history"}`),
		call("trigger_schedule", `{"schedule":"untouched"}`),
	}
	const unknown = "run_aaaaaaaaaaaaaaaa"
	r := u.converse("ask", lines(calls...), call("read_run", `{"run":%q}`, unknown), "run: echo "+unknown)
	for range calls {
		r.card().deny("See " + other.id)
	}
	r.card("echo " + unknown).allow()
	contains(u, r.result(len(calls)+1), unknown)
	for _, result := range r.items(store.EventResult)[:len(calls)] {
		contains(u, result.Text, "not allowed: See "+other.id)
	}

	equal(u, "the links", r.opens(), "")
	equal(u, "runs", u.runCount(), 3)
	equal(u, "the other run's turns", len(other.turns()), 1)
	equal(u, "the other run's record", other.record(), "pending")
	files, _ := filepath.Glob(u.path(".tickets/*/*.md"))
	equal(u, "the tickets", strings.Join(files, " "), u.path(".tickets/queue/question.md"))
	_, err := u.world.Store().Schedule(u.Context(), "unwanted")
	equal(u, "the denied schedule", store.CodeOf(err), store.NotFound)
}

type headerTransport map[string]string

func (headers headerTransport) RoundTrip(req *http.Request) (*http.Response, error) {
	req = req.Clone(req.Context())
	for name, value := range headers {
		req.Header.Set(name, value)
	}
	return http.DefaultTransport.RoundTrip(req)
}

// tokenLastsOneTurn must have the only live turn, to know whose config it reads.
func tokenLastsOneTurn(u *user) {
	configs := func() []string {
		files, _ := filepath.Glob(u.world.Getenv("TMPDIR") + "/*/*mcp.json")
		return files
	}
	agent := u.start("run: true")
	agent.card("true")
	equal(u, "configs given to a run that is no conversation", len(configs()), 0)
	agent.stop()

	r := u.converse("ask", "run: true")
	waiting := r.card("true")
	equal(u, "configs", len(configs()), 1)
	var config struct {
		MCPServers map[string]struct {
			URL     string
			Headers headerTransport
		}
	}
	u.check(json.Unmarshal([]byte(u.world.Read(configs()[0])), &config))
	server := config.MCPServers["operator"]
	connect := func() (*mcp.ClientSession, error) {
		return mcp.NewClient(&mcp.Implementation{Name: "test"}, nil).Connect(u.Context(),
			&mcp.StreamableClientTransport{Endpoint: server.URL, HTTPClient: &http.Client{Transport: server.Headers}}, nil)
	}
	session, err := connect()
	u.check(err)
	defer session.Close()
	var names []string
	for tool, err := range session.Tools(u.Context(), nil) {
		u.check(err)
		names = append(names, tool.Name)
	}
	equal(u, "the tools, of which none decides a request", strings.Join(names, " "), "create_schedule create_ticket follow_up launch_ticket "+
		"list_runs list_schedules list_tickets read_run search_runs start_agent start_flow stop_run trigger_schedule")

	waiting.allow()
	r.ends(store.Completed)
	equal(u, "configs after the turn", len(configs()), 0)
	_, err = connect()
	contains(u, fmt.Sprint(err), "Forbidden")
}
