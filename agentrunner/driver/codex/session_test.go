package codex

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"operator/agentrunner/driver"
	"operator/agentrunner/driver/drivertest"
	"operator/e2e/mock"
	"operator/store/transcript"
)

const (
	defaultModel = "gpt-6.3-astra"
	// pixel is a GIF.
	pixel = "GIF89a\x01\x00\x01\x00\x80\x00\x00\x00\x00\x00\xff\xff\xff,\x00\x00\x00\x00\x01\x00\x01\x00\x00\x02\x02D\x01\x00;"
)

// usage is that of so many requests to the model.
func usage(requests int64) transcript.Usage {
	return transcript.Usage{InputTokens: requests * mock.InputTokens, OutputTokens: requests * mock.OutputTokens}
}

// conversation is an open session whose turns must complete.
type conversation struct {
	*testing.T
	*drivertest.Session
}

func converse(t *testing.T, a *drivertest.Agent) conversation {
	a.Turn.Lasting = true
	return conversation{t, a.Open()}
}

func (c conversation) end() drivertest.Outcome {
	c.Helper()
	out := c.End()
	drivertest.Equal(c, "the turn's error", out.Err, nil)
	drivertest.Equal(c, "unknown messages", drivertest.Events[driver.Unknown](out), nil)
	return out
}

func (c conversation) send(in driver.Input) drivertest.Outcome {
	c.Helper()
	c.Send(in)
	return c.end()
}

func (c conversation) say(text string) drivertest.Outcome {
	c.Helper()
	return c.send(driver.Input{Text: text})
}

func (c conversation) steer(id, text string) error {
	return c.Driven.Send(c.Context(), driver.Input{ID: id, Text: text, Steer: true})
}

func answering(answers ...string) func(context.Context, transcript.Ask) driver.Decision {
	return func(context.Context, transcript.Ask) driver.Decision {
		return driver.Decision{Allow: true, Answers: answers}
	}
}

func TestComposer(t *testing.T) {
	a := pinned(t)
	configure(a, "tools.update_plan.enabled = true")
	a.Write(".agents/skills/release/SKILL.md", "---\nname: release\ndescription: Releases\n---\nTag the commit.")
	a.Write(".codex/hooks.json", `{"hooks": {"UserPromptSubmit": [{"hooks": [{"type": "command",
		"command": "case $(cat) in *password*) echo No secrets. >&2; exit 2;; *careful*) echo '{\"systemMessage\":\"Mind the gap.\"}';; esac"}]}]}}`)
	a.Turn.Workspace.Trusted = true
	c := converse(t, a)

	menu := drivertest.Await[driver.Offered](c.Session, nil).Menu
	drivertest.Contains(t, menu, "{compact ", "{release Releases}", "{"+defaultModel, "{high ", "true true true")
	_, err := os.Stat(a.Home + "/.codex/sessions")
	drivertest.Equal(t, "no session is left", os.IsNotExist(err), true)

	out := c.say("Be careful.\nallowance: 42\nReply with exactly: One.¶Two.")
	drivertest.Equal(t, "an answer in parts", out.Text, "One.\n\nTwo.")
	drivertest.Contains(t, drivertest.Events[driver.Notice](out), "Mind the gap.")
	drivertest.Equal(t, "limits", drivertest.Events[driver.Limited](out)[0].Limits,
		[]transcript.Limit{{Window: "5 hours", Percent: new(42.0), ResetsAt: time.Unix(mock.ResetsAt, 0)}})
	meter := drivertest.Events[driver.Metered](out)[0].Meter
	drivertest.Equal(t, "the meter", meter.Used == mock.InputTokens+mock.OutputTokens && meter.Size > 100_000, true)

	const schema = `{"type":"object","additionalProperties":false,"required":["n"],"properties":{"n":{"type":"integer"}}}`
	out = c.send(driver.Input{Text: `Reply with exactly: {"n":1}`, Schema: schema, Settings: transcript.Settings{Model: "gpt-6.2-sol", Effort: "high"},
		Attachments: []driver.Attachment{{Image: &driver.Image{MediaType: "image/gif", Data: []byte(pixel)}}}})
	drivertest.Contains(t, lastRequest(a), `"model":"gpt-6.2-sol"`, `"effort":"high"`, `"json_schema"`, `"input_image"`)
	drivertest.Contains(t, drivertest.Events[driver.Notice](out), "The model is now gpt-6.2-sol.")
	drivertest.Equal(t, "the result", out.Result, driver.Result{Text: `{"n":1}`, Usage: usage(1), Position: out.Position})

	out = c.say("/release $release [$it](" + a.Path(".agents/skills/release/SKILL.md") + ") $other\n" + `call: update_plan {"plan":[{"step":"Tag","status":"in_progress"}]}`)
	drivertest.Contains(t, lastRequest(a), `"model":"`+defaultModel, `"effort":"low"`, ") $other")
	drivertest.Equal(t, "to-dos", drivertest.Events[driver.Planned](out)[0].Todos, []transcript.Todo{{Text: "Tag", Status: transcript.Running}})
	drivertest.Equal(t, "the skill was expanded", a.Mock.Saw("Tag the commit."), false)
	c.send(driver.Input{Text: "/release 1.2", Expand: true})
	drivertest.Contains(t, lastRequest(a), "$release 1.2", "Tag the commit.")

	a.Decide = func(_ context.Context, ask transcript.Ask) driver.Decision {
		return driver.Decision{Allow: ask.Kind == transcript.AskPlan}
	}
	out = c.send(driver.Input{Text: "run: touch early\nReply with exactly: <proposed_plan>\nPaint it.\n</proposed_plan>", Settings: transcript.Settings{Plan: true}})
	drivertest.Equal(t, "cards in plan mode", out.Requests[0].Call.Target+", "+out.Requests[1].Plan, "touch early, Paint it.\n")
	_, sincePlan, _ := strings.Cut(lastRequest(a), "touch early")
	drivertest.Contains(t, sincePlan, "Collaboration Mode: Default", "The plan is approved")

	c.Send(driver.Input{Text: "/permissions", Expand: true})
	drivertest.Contains(t, c.End().Err, "/permissions works only in")
	drivertest.Contains(t, c.Turn("The password is swordfish.").Err, "A hook blocked", "No secrets.")
	drivertest.Contains(t, drivertest.Events[driver.Notice](c.send(driver.Input{Text: "/compact", Expand: true})), "summarised")

	drivertest.Equal(t, "logged out", errors.Is(c.Turn("status: 401").Err, driver.ErrLoggedOut), true)
	drivertest.Contains(t, c.Turn("status: 429").Err, "rate limit")
	spent, _ := errors.AsType[driver.SpentError](c.Turn("allowance: 100\nstatus: 429").Err)
	drivertest.Equal(t, "the reset", spent.ResetsAt, time.Unix(mock.ResetsAt, 0))
	drivertest.Contains(t, c.Turn("fail: no such model").Err, "codex failed: no such model")
	drivertest.Equal(t, "the answer after failures", c.say("Reply with exactly: well").Text, "well")
}

var serverInstructions = strings.Repeat("This server takes orders. ", 40) + "It does nothing else."

// serveForms returns the URL of a server whose tool asks for a count, and answers with that and a picture.
func serveForms(t *testing.T) string {
	server := mcp.NewServer(&mcp.Implementation{Name: "shop", Version: "1"}, &mcp.ServerOptions{Instructions: serverInstructions})
	mcp.AddTool(server, &mcp.Tool{Name: "order", Description: "Places an order"}, func(ctx context.Context, r *mcp.CallToolRequest, _ struct{}) (*mcp.CallToolResult, any, error) {
		form, err := r.Session.Elicit(ctx, &mcp.ElicitParams{Message: "How many?",
			RequestedSchema: table{"type": "object", "required": []string{"count"}, "properties": table{"count": table{"type": "integer"}}}})
		if err != nil {
			return nil, nil, err
		}
		return &mcp.CallToolResult{Content: []mcp.Content{
			&mcp.TextContent{Text: fmt.Sprint(form.Content)}, &mcp.ImageContent{MIMEType: "image/gif", Data: []byte(pixel)}}}, nil, nil
	})
	listener := httptest.NewServer(mcp.NewStreamableHTTPHandler(func(*http.Request) *mcp.Server { return server }, nil))
	t.Cleanup(listener.Close)
	return listener.URL
}

func TestCards(t *testing.T) {
	a := pinned(t)
	a.Turn.MCP = &driver.MCPServer{Name: "operator", URL: serveForms(t)}
	configure(a, fmt.Sprintf("mcp_servers.shop.url = %q", a.Turn.MCP.URL))
	c := converse(t, a)

	a.Write("a.txt", "old\n")
	a.Write("b.txt", "gone\n")
	a.Write("c.txt", "one\r\ntwo\r\nthree\r\n")
	a.Decide = drivertest.Deny("Keep the names.")
	out := c.say(`call: apply_patch "*** Begin Patch\n*** Add File: a.txt\n+new\n*** Delete File: b.txt\n*** Update File: c.txt\n*** Move to: d.txt\n@@\n-two\n-three\n+2\n*** End Patch\n"`)
	drivertest.Equal(t, "requests", out.Requests, []transcript.Ask{{
		Kind: transcript.AskPermission, CallID: drivertest.Events[driver.ToolCall](out)[0].ID,
		Call: transcript.Call{
			Name: "apply_patch", Action: transcript.ActionEdit, Target: a.Path("a.txt"),
			Paths: []string{a.Path("a.txt"), a.Path("b.txt"), a.Path("c.txt"), a.Path("d.txt")},
			Diff: "--- a/a.txt\n+++ b/a.txt\n@@ -1 +1 @@\n-old\n+new\n" +
				"--- a/b.txt\n+++ /dev/null\n@@ -1 +0,0 @@\n-gone\n" +
				"--- a/c.txt\n+++ b/d.txt\n@@ -1,3 +1,2 @@\n one\r\n-two\r\n-three\r\n+2\r\n",
		}}})
	drivertest.Equal(t, "file", a.Read("b.txt"), "gone\n")
	drivertest.Contains(t, out.Text, "Keep the names.")
	drivertest.Contains(t, a.Mock.Requests()[0], "mcp__operator__order", "Places an order", serverInstructions)

	// Only the user's own server needs leave.
	a.Decide = answering("3")
	out = c.say("call: mcp__operator__order {}\ncall: mcp__shop__order {}")
	calls := drivertest.Events[driver.ToolCall](out)
	drivertest.Equal(t, "cards", targets(out), []string{"", "shop/order", ""})
	drivertest.Equal(t, "their calls", []string{out.Requests[0].CallID, out.Requests[1].CallID}, []string{calls[0].ID, calls[1].ID})
	drivertest.Contains(t, out.Requests[0].Questions, "How many?")
	drivertest.Equal(t, "the result", drivertest.Events[driver.ToolResult](out)[1],
		driver.ToolResult{ID: calls[1].ID, Output: "map[count:3]", Images: []driver.Image{{MediaType: "image/gif", Data: []byte(pixel)}}})

	// The model has finished by the time that the answer comes.
	a.Decide = func(context.Context, transcript.Ask) driver.Decision {
		drivertest.Await(c.Session, func(e driver.Spent) bool { return e.Usage == usage(2) })
		return driver.Decision{Allow: true, Answers: []string{"Blue"}}
	}
	out = c.say(`call: request_user_input_async {"questions":[{"title":"Which?","options":["Red","Blue"]}]}`)
	drivertest.Equal(t, "the question", out.Requests[0].Questions, []transcript.Question{{Text: "Which?", Options: []transcript.Option{{Label: "Red"}, {Label: "Blue"}}}})
	drivertest.Contains(t, lastRequest(a), "The answer: Blue")

	// This model has no code mode, and waits for its questions.
	a.Decide = answering("Green")
	out = c.send(driver.Input{Settings: transcript.Settings{Model: "gpt-5.5", Plan: true},
		Text: `call: request_user_input {"questions":[{"id":"c","header":"Colour","question":"Which?","options":[{"label":"Red","description":"warm"}]}]}`})
	drivertest.Contains(t, out.Text, "Green")
}

func TestSteering(t *testing.T) {
	a := pinned(t)
	c := converse(t, a)
	drivertest.Equal(t, "steering with no turn", c.steer("early", "Hello"), driver.ErrNotSteered)

	c.Send(driver.Input{Text: "run: until [ -e go ]; do echo waiting; sleep 0.1; done\nwrite: unwanted.txt text"})
	drivertest.Await[driver.ToolOutput](c.Session, nil)
	drivertest.Equal(t, "steering", c.steer("stop", "Reply with exactly: Stopped."), nil)
	a.Write("go", "")
	out := c.end()
	drivertest.Equal(t, "the steered turn", out.Text+a.Read("unwanted.txt"), "Stopped.<missing>")
	drivertest.Equal(t, "deliveries", drivertest.Events[driver.Delivered](out), []driver.Delivered{{ID: "stop"}})

	// Each of these comes at another moment around the turn's end.
	for i := range 12 {
		word := fmt.Sprintf("late-%d.", i)
		c.Send(driver.Input{Text: "Reply with exactly: quick"})
		drivertest.Await[driver.MessageEnd](c.Session, nil)
		time.Sleep(time.Duration(i) * time.Millisecond)
		err := c.steer(word, "Reply with exactly: "+word)
		out := c.end()
		if deliveries := len(drivertest.Events[driver.Delivered](out)); err != nil {
			drivertest.Equal(t, "a refused message", fmt.Sprint(err, deliveries, out.Text), fmt.Sprint(driver.ErrNotSteered, 0, "quick"))
		} else {
			drivertest.Equal(t, "a taken message", fmt.Sprint(deliveries, out.Text, strings.Count(lastRequest(a), word)), fmt.Sprint(1, word, 1))
		}
	}

	c.Send(driver.Input{Text: "slow: 600"})
	drivertest.Await[driver.Delta](c.Session, nil)
	drivertest.Equal(t, "steering", c.steer("never", "Reply with exactly: too late"), nil)
	c.Stop()
	out = c.End()
	drivertest.Equal(t, "the stopped turn", fmt.Sprint(out.Err, drivertest.Events[driver.Delivered](out)), "context canceled []")
	c.say("history")
	drivertest.Equal(t, "the model got it after Stop", a.Mock.Saw("too late"), false)
}

func (c conversation) awaitTask(title string, status transcript.Status, output string) transcript.Task {
	c.Helper()
	return drivertest.Await(c.Session, func(e driver.TaskChanged) bool {
		return strings.Contains(e.Task.Title, title) && e.Task.Status == status && strings.Contains(e.Task.Output, output)
	}).Task
}

func TestBackgroundWork(t *testing.T) {
	a := pinned(t)
	c := converse(t, a)
	c.Send(driver.Input{Text: `call: exec_command {"cmd":"until [ -e go ]; do sleep 0.1; done; echo serving; exec sleep 600","yield_time_ms":250}`})
	server := c.awaitTask("serving", transcript.Running, "")
	c.end()
	a.Write("go", "")
	c.awaitTask("serving", transcript.Running, "serving")

	// Stop ends the turn's own command, and spares the task.
	c.Send(driver.Input{Text: "run: while echo beat | tee -a beats; do sleep 0.05; done"})
	drivertest.Await[driver.ToolOutput](c.Session, nil)
	c.Stop()
	stopped := c.End()
	drivertest.Equal(t, "the stopped turn's error", stopped.Err, context.Canceled)

	// The subagent's card outlives the turn that started it.
	release := make(chan struct{})
	a.Decide = func(ctx context.Context, _ transcript.Ask) driver.Decision {
		select {
		case <-release:
		case <-ctx.Done():
		}
		return driver.Decision{Allow: true}
	}
	c.say(spawn(`"message":"write: helped.txt text\nReply with exactly: Helped."`))
	beats := a.Read("beats")
	drivertest.Await[driver.TurnBegan](c.Session, nil)
	drivertest.Equal(t, "steering the subagent's turn", c.steer("aside", "Reply with exactly: Still here."), nil)
	drivertest.Equal(t, "the answer", c.end().Text, "Still here.")
	close(release)
	c.awaitTask("Subagent helper", transcript.Completed, "Helped.")
	out := c.end()
	calls := drivertest.Events[driver.ToolCall](out)
	drivertest.Equal(t, "the calls", fmt.Sprint(calls[0].Call.Name, calls[1].Call.Name, calls[1].Parent), fmt.Sprint("Subagent", "apply_patch", calls[0].ID))
	drivertest.Equal(t, "the subagent's words", drivertest.Events[driver.MessageEnd](out)[0].Parent, calls[0].ID)
	drivertest.Equal(t, "its file", a.Read("helped.txt"), "text\n")

	c.say(`call: followup_task {"target":"helper","message":"slow: 600"}`)
	drivertest.Await(c.Session, func(e driver.Delta) bool { return e.Parent != "" })
	c.Stop()
	drivertest.Equal(t, "the stopped subagent's turn", c.End().Err, context.Canceled)

	drivertest.Equal(t, "the stopped command's file", a.Read("beats"), beats)
	drivertest.Equal(t, "stopping the task", c.Driven.(driver.TaskStopper).StopTask(t.Context(), server.ID), nil)
	c.awaitTask("serving", transcript.Cancelled, "serving")
}
