package mcptools_test

import (
	"context"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"operator/agentrunner/driver"
	"operator/store"
	"operator/store/transcript"
)

func (c *conversation) turn(sub store.Submission) store.Turn {
	c.Helper()
	turn, err := c.store.Turn(c.Context(), sub.TurnID)
	c.ok(err)
	return turn
}

func TestARunIsWhatItsCardShowed(t *testing.T) {
	c := newConversation(t)
	agent := call[store.Submission](c, "start_agent", `{"prompt":"Mend the fence"}`)
	c.asked(store.ModeAsk, "Start agent", "Mend the fence", `"permissions": "ask"`, `"tool": "demo"`, c.dir)
	run := c.state(agent.RunID).Run
	equal(c, "the settings, with no mode inherited", [3]string{run.Tool, run.Dir, string(run.Permissions)}, [3]string{"demo", c.dir, "ask"})

	call[transcript.RunLink](c, "stop_run", `{"run":%q}`, agent.TurnID)
	c.asked(store.ModeAll, "Stop run", "Mend the fence", run.ID)
	equal(c, "the status", c.state(run.ID).Run.Status, store.Cancelled)

	next := c.turn(call[store.Submission](c, "follow_up", `{"run":%q,"prompt":"Paint it","permissions":"edits"}`, run.ID))
	c.asked(store.ModeAsk, "Follow up", "Paint it", run.ID, `"permissions": "edits"`)
	equal(c, "the follow-up", [3]string{next.RunID, next.Prompt, string(next.Permissions)}, [3]string{run.ID, "Paint it", "edits"})

	const book, text = ".operator/playbooks/greet.playbook.yaml", "prompt: Greet {input}\nsteps:\n  - {id: only, task: %s}"
	c.write(book, fmt.Sprintf(text, "as shown"))
	c.decide = func(ctx context.Context) (driver.Decision, error) {
		c.write(book, fmt.Sprintf(text, "swapped"))
		return allow(ctx)
	}
	play := call[store.Submission](c, "start_flow", `{"playbook":"greet","prompt":"the world"}`)
	c.asked(store.ModeAsk, "Start flow", "Greet the world", "as shown")
	equal(c, "the step", c.state(play.RunID).Flow.Ops[0].Task, "as shown")
}

func TestTicketsAndSchedulesAskBeforeTheyStartWork(t *testing.T) {
	c := newConversation(t)
	ticket := call[store.Ticket](c, "create_ticket", `{"type":"SPIKE","title":"Weigh the gate","body":"Oak or ash?"}`)
	c.asked(store.ModeAll, "Create ticket", "Weigh the gate", "Oak or ash?", c.dir)
	equal(c, "the ticket listed", call[[]store.Ticket](c, "list_tickets", "{}")[0].ID, ticket.ID)
	equal(c, "runs before the launch", c.runCount(), 0)
	launched := call[store.Submission](c, "launch_ticket", `{"ticket":%q}`, ticket.ID)
	c.asked(store.ModeAsk, "Launch ticket", "Oak or ash?")
	equal(c, "the run's ticket", c.state(launched.RunID).Ticket.ID, ticket.ID)

	call[store.Schedule](c, "create_schedule", `{"name":"tidy","every":"6h","prompt":"Tidy up","permissions":"edits"}`)
	c.asked(store.ModeAsk, "Create schedule", "6 hours", "Tidy up", `"permissions": "edits"`)
	equal(c, "the schedule listed", call[[]store.Schedule](c, "list_schedules", "{}")[0].Name, "tidy")
	check := store.ScheduleEdit{Sent: func(field string) bool { return field == "check" }, Run: store.NewRun{Terms: store.Terms{CheckCommand: "make test"}}}
	_, err := c.store.EditSchedule(t.Context(), "tidy", check, func(_ context.Context, run store.CheckedRun) (store.PreparedRun, error) {
		return store.PreparedRun{NewRun: run.NewRun}, nil
	})
	c.ok(err)
	fired := call[store.Firing](c, "trigger_schedule", `{"schedule":"tidy"}`)
	c.asked(store.ModeAsk, "Trigger schedule", "Tidy up", `"permissions": "edits"`, `"check": "make test"`)
	equal(c, "the mode", c.state(fired.RunID).Run.Permissions, store.ModeEdits)
}

func TestADeniedToolChangesNothing(t *testing.T) {
	c := newConversation(t)
	run := call[store.Submission](c, "start_agent", `{"prompt":"history"}`).RunID
	ticket := call[store.Ticket](c, "create_ticket", `{"type":"INV","title":"Wanted"}`)
	call[store.Schedule](c, "create_schedule", `{"name":"wanted","every":"6h","prompt":"history"}`)

	c.decide = func(context.Context) (driver.Decision, error) { return driver.Decision{Message: "Not today"}, nil }
	for tool, input := range map[string]string{
		"start_agent":      `{"prompt":"history"}`,
		"start_flow":       `{"prompt":"history"}`,
		"follow_up":        `{"run":"` + run + `","prompt":"history"}`,
		"stop_run":         `{"run":"` + run + `"}`,
		"create_ticket":    `{"title":"Unwanted"}`,
		"launch_ticket":    `{"ticket":"` + ticket.ID + `"}`,
		"create_schedule":  `{"name":"unwanted","every":"6h","prompt":"history"}`,
		"trigger_schedule": `{"schedule":"wanted"}`,
	} {
		_, err := c.try(tool, "%s", input)
		equal(c, tool, fmt.Sprint(err), "not allowed: Not today")
	}
	state := c.state(run)
	files, _ := filepath.Glob(filepath.Join(c.dir, ".tickets", "*", "*.md"))
	equal(c, "the run's status", state.Run.Status, store.Queued)
	equal(c, "the runs, turns and schedules", [3]int{c.runCount(), len(state.InFlight), len(call[[]store.Schedule](c, "list_schedules", "{}"))}, [3]int{1, 1, 1})
	equal(c, "the tickets", strings.Join(files, " "), filepath.Join(c.dir, ".tickets", "queue", ticket.Name))
}

func TestBadInputIsRefusedWithoutACard(t *testing.T) {
	c := newConversation(t)
	const unknown = "run_aaaaaaaaaaaaaaaa"
	for _, bad := range []struct{ tool, input, cause string }{
		{"start_agent", `{"prompt":"history","permissions":"yolo"}`, "yolo"},
		{"start_agent", `{"prompt":"history","tool":"nonesuch"}`, "nonesuch"},
		{"start_agent", `{"prompt":"history","cwd":"absent"}`, "does not exist"},
		{"start_agent", `{"prompt":" "}`, "empty"},
		{"start_agent", `{"prompt":7}`, "prompt"},
		{"start_flow", `{"prompt":"history","playbook":"nonesuch"}`, "nonesuch"},
		{"follow_up", `{"run":"` + unknown + `","prompt":"history"}`, unknown},
		{"stop_run", `{"run":"` + unknown + `"}`, unknown},
		{"read_run", `{"run":"` + unknown + `"}`, unknown},
		{"list_runs", `{"status":"finished"}`, "finished"},
		{"launch_ticket", `{"ticket":"nonesuch"}`, "nonesuch"},
		{"create_schedule", `{"prompt":"history","cron":"often"}`, "often"},
		{"trigger_schedule", `{"schedule":"nonesuch"}`, "nonesuch"},
	} {
		_, err := c.try(bad.tool, "%s", bad.input)
		c.contains(fmt.Sprint(err), bad.cause)
	}
	equal(c, "the cards and runs", [2]int{len(c.cards), c.runCount()}, [2]int{})
}

func TestReadingNeedsNoCardAndComesInPages(t *testing.T) {
	c := newConversation(t)
	long := strings.Repeat("and so on ", 4000)
	run := call[store.Submission](c, "start_agent", `{"prompt":"Count the herons. %s"}`, long+long).RunID
	for _, word := range []string{"egrets", "storks"} {
		c.ok(c.store.StopRun(t.Context(), run, ""))
		call[store.Submission](c, "follow_up", `{"run":%q,"prompt":"Count the %s. %s"}`, run, word, long)
	}
	for range 20 {
		call[store.Submission](c, "start_agent", `{"prompt":"Something else"}`)
	}
	c.cards = nil

	type list struct {
		Runs []struct{ ID string }
		Next string
	}
	first := call[list](c, "list_runs", `{"status":"queued"}`)
	second := call[list](c, "list_runs", `{"status":"queued","after":%q}`, first.Next)
	if len(first.Runs) != 20 || len(second.Runs) != 1 || slices.Contains(first.Runs, second.Runs[0]) || second.Next != "" {
		t.Errorf("the pages are %v and %v", first, second)
	}
	equal(c, "the runs found", fmt.Sprint(call[list](c, "search_runs", `{"query":"herons"}`).Runs), "[{"+run+"}]")

	type page struct {
		Transcript string
		Older      int64
	}
	latest := call[page](c, "read_run", `{"run":%q}`, run)
	whole := latest.Transcript
	for p := latest; p.Older != 0; whole = p.Transcript + whole {
		if p = call[page](c, "read_run", `{"run":%q,"before":%d}`, run, p.Older); len(p.Transcript) > 61<<10 {
			t.Fatalf("a page has %d bytes", len(p.Transcript))
		}
	}
	c.contains(latest.Transcript, "storks")
	equal(c, "whether the latest page has an earlier prompt", strings.Contains(latest.Transcript, "egrets"), false)
	equal(c, "the prompts read", strings.Count(whole, "Count the"), 3)
	c.contains(whole, "herons", "egrets", "the rest is left out")
	equal(c, "cards", len(c.cards), 0)
}
