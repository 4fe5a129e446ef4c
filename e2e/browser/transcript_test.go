package browser

import (
	"fmt"
	"os"
	"testing"
	"time"

	"github.com/chromedp/chromedp"

	"operator/e2e/pinned"
	"operator/e2e/rig"
	"operator/store"
	"operator/store/transcript"
)

// scribe adds to a live turn what a capable agent would, which the demo tool cannot.
type scribe struct {
	*testing.T
	store *store.Store
	turn  store.Turn
}

func (s scribe) must(err error) {
	s.Helper()
	if err != nil {
		s.Fatal(err)
	}
}

func (s scribe) write(parent, item string, typ transcript.EventType, body transcript.Body) string {
	e := transcript.Event{RunID: s.turn.RunID, BranchID: s.turn.BranchID, TurnID: s.turn.ID, Parent: parent, Item: item, Type: typ, Body: body}
	if item == "" {
		e.Item, e.Opens = store.NewID("item"), true
	}
	s.must(s.store.Append(s.Context(), []store.Entry{{Event: e}}))
	return e.Item
}

func (s scribe) ask(item string, call transcript.Call, passes store.Mode) string {
	req, err := s.store.OpenRequest(s.Context(), s.turn, store.NewRequest{ID: store.NewID("req"), CallItem: item, Passes: passes, Timeout: time.Hour,
		Ask: transcript.Ask{Kind: transcript.AskPermission, Call: call}})
	s.must(err)
	return req.ID
}

func (s scribe) call(parent string, action transcript.Action, target, output string, failed bool) {
	call := transcript.Call{Action: action, Target: target}
	if action == transcript.ActionEdit {
		call.Diff = "@@ -12,2 +12,2 @@\n for range attempts {\n-\ttime.Sleep(time.Second)\n+\ttime.Sleep(backoff.Next())\n"
	}
	item := s.write(parent, "", transcript.EventCall, transcript.Body{Call: call})
	if action == transcript.ActionEdit || action == transcript.ActionCommand {
		s.ask(item, call, store.ModeAll)
	}
	s.write(parent, item, transcript.EventResult, transcript.Body{Call: call, Text: output, Failed: failed, Duration: 240 * time.Millisecond})
}

func TestALongTurnReadsLikeTheWork(t *testing.T) {
	axe, err := os.ReadFile(pinned.File(t, "axe-core/axe.min.js"))
	if err != nil {
		t.Fatal(err)
	}
	w, b := start(t)
	run := b.studio.Submit("todo: [>] Look around\nrun: echo warming; until [ -e go ]; do sleep 0.05; done", "permissions", "all", "title", "Retry with backoff", "keep_open", "true")
	rig.Eventually(t, "the command", func() bool { return w.Running("sleep") })
	s := scribe{t, w.Store(), w.RunState(run).InFlight[0]}
	b.visit("/runs/" + run)
	b.see(".live", "warming")
	b.see("#p-todos li", "Look around")
	say := func(parent, text string) { s.write(parent, "", transcript.EventMessage, transcript.Body{Text: text}) }

	say("", "I'll see how the client retries today.")
	s.call("", transcript.ActionSearch, "time.Sleep", "client/retry.go:13", false)
	s.call("", transcript.ActionRead, "client/retry.go", "package client", false)
	s.write("", "", transcript.EventMessage, transcript.Body{Text: "A fixed pause.", Thinking: true})
	s.call("", transcript.ActionRead, "client/retry_test.go", "package client", false)
	s.call("", transcript.ActionEdit, "client/retry.go", "", false)
	s.call("", transcript.ActionCommand, "go test ./client", "client/retry.go:13: undefined: backoff", true)
	b.seeCount(".call", "client/retry", 5) // nothing folds under the reader's eyes
	say("", "The pause is a fixed second. I'll have a subagent find the other callers while I add `backoff`.")
	b.see(".stretch > summary", "Search 1 · Read 2 · Edit 1")
	b.seeCount(".call", "client/retry", 1)
	b.see(".output", "undefined: backoff")

	explore := transcript.Call{Name: "Agent", Action: transcript.ActionOther, Target: "Find the callers of Retry", Input: `{"subagent_type": "Explore"}`}
	agent := s.write("", "", transcript.EventCall, transcript.Body{Call: explore})
	s.call("", transcript.ActionEdit, "client/backoff.go", "", false)
	for i := range 5 {
		s.call(agent, transcript.ActionRead, fmt.Sprintf("sync/worker%d.go", i), "package sync", false)
	}
	say(agent, "Five workers call it.")
	s.write("", "", transcript.EventNotice, transcript.Body{Text: "A hook reports that the formatter is missing.", Warning: true})
	s.write("", "", transcript.EventUnknown, transcript.Body{Kind: "weather_report", Text: `{"sky": "clear"}`})
	test := transcript.Call{Action: transcript.ActionCommand, Target: "go test ./..."}
	testing := s.write("", "", transcript.EventCall, transcript.Body{Call: test})
	s.ask(testing, test, store.ModeAll)
	for i := range 9 {
		s.write("", testing, transcript.EventOutput, transcript.Body{Text: fmt.Sprintf("ok  \tshop/part%d\t0.2s\n", i)})
	}
	s.must(s.store.SaveTodos(t.Context(), s.turn, []transcript.Todo{{Text: "Add backoff", Status: store.Completed},
		{Text: "Run the tests", Status: store.Running}, {Text: "File an issue for the workers", Status: store.Pending}}))
	server := transcript.Task{ID: "task_server", Title: "npm run dev", Status: store.Running, Output: "Listening on port 5173\n"}
	s.must(s.store.SaveTask(t.Context(), s.turn.Hold(), server))
	for range 2 {
		b.seeCount(".nested .call", "sync/worker", 3)
		b.see(".live", "part8")
		b.see("#p-todos summary", "1 of 3 done · Run the tests")
		b.see("#sidebar [data-background='1']", "")
		b.seeCount(".log > .request, .stretch > .request", "", 0)
		b.seeCount(".stretch", "4 steps", 1)
		b.reload()
	}
	eval[chromedp.Void](b, string(axe))
	inspect := func(name string) {
		for i, look := range []struct {
			width  int64
			scheme string
		}{{390, "dark"}, {390, "light"}, {1440, "dark"}, {1440, "light"}} {
			if i == 3 || *screenshots != "" {
				b.resize(look.width, 1000)
				b.colourScheme(look.scheme)
				b.screenshot(fmt.Sprint(name, "-", look.width, "-", look.scheme))
			}
		}
	}
	inspect("work")

	issue := transcript.Call{Name: "mcp__tracker__create_issue", MCP: "tracker/create_issue", Action: transcript.ActionOther,
		Input: `{"title": "Workers ignore backoff", "labels": ["bug", "sync"], "notify_team": true}`}
	request := s.ask(s.write("", "", transcript.EventCall, transcript.Body{Call: issue}), issue, store.ModeAsk)
	b.see(".card dl", "notify team: true")
	inspect("work-card")
	b.studio.Act("/requests/"+request+"/deny", "reason", "Not yet, I want to read it first")
	b.see(".marks [data-state=denied]", "Not yet")
	b.click(".stretch > summary", "")
	b.click(".call summary", "Find the callers")
	b.see(".nested", "Five workers")
	s.write("", agent, transcript.EventResult, transcript.Body{Call: explore, Text: "Five workers call it.", Duration: 9 * time.Second})
	b.see(".call summary", "9.0s")
	b.seeCount(".nested .call", "sync/worker", 5)
	b.click("[data-task-id] summary", "")
	b.see("[data-task-id] pre", "5173")
	inspect("work-open")
	for _, finding := range eval[[]string](b, seriousFindings) {
		t.Error(finding)
	}

	// The test holds these tasks, so it is the one to end them.
	b.click("[data-task-id] button", "Stop")
	b.see("[data-task-id] button:disabled", "Stopping")
	watcher := transcript.Task{ID: "task_watcher", Title: "tsc --watch", Status: store.Running, Output: "Starting\nFound 0 errors\n"}
	s.must(s.store.SaveTask(t.Context(), s.turn.Hold(), watcher))
	w.Run("monitor").Want(0, "2 background tasks")
	w.Run("monitor", run).Want(0, "task_watcher  running  tsc --watch", "Found 0 errors", "1 of 3 done")
	w.Run("monitor", run, "--json").Want(0, `"background_tasks":2`, `"output":"Listening`)
	w.Run("ctl", "stop", run, "--task", "task_none").Want(2, "no background task")
	stop := w.Start("ctl", "stop", run, "--task", watcher.ID)
	w.WaitRun(run, "the order to stop", func(now store.RunState) bool { return now.Tasks[1].Stopping })
	watcher.Status = store.Cancelled
	s.must(s.store.SaveTask(t.Context(), s.turn.Hold(), watcher))
	stop.Wait().Want(0, "Stopped.")
	b.see("#p-tasks > summary", "1 running · 1 ended")

	// A stretch that a page's edge cuts is one again once both pages are there.
	s.write("", "", transcript.EventPrompt, transcript.Body{Role: transcript.RoleOwn, Text: "The background command ended."})
	s.call("", transcript.ActionRead, "build.log", "", false)
	say("", "The build passed.")
	b.see(".own-turn", "ended")
	b.click("button", "Jump to latest")
	inspect("work-own")
	for range 105 {
		s.write("", "", transcript.EventResult, transcript.Body{Call: test})
	}
	w.Write("go", "")
	b.see(".stretch > summary", "105 steps")
	w.WaitStatus(run, store.Completed)
	b.reload()
	b.click("a", "Load earlier messages")
	b.see(".stretch > summary", "105 steps")
	b.seeCount(".stretch", "", 2)

	b.visit("/fleet")
	b.see(".run-row[data-status=completed] [data-background='1']", "1 in background")
	b.screenshot("work-fleet")
	w.Run("ctl", "stop", run).Want(0, "Stopped.")
	b.seeNo("[data-background]")
}
