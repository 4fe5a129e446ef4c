package claude_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"image"
	"image/png"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"operator/agentrunner/driver"
	"operator/agentrunner/driver/drivertest"
	"operator/e2e/mock"
	"operator/store/transcript"
)

// talk is a session whose turns must have no message of an unknown kind.
type talk struct {
	*drivertest.Session
	*drivertest.Agent
	t *testing.T
}

func open(t *testing.T, a *drivertest.Agent) talk { return talk{a.Open(), a, t} }

func (s talk) end() drivertest.Outcome {
	s.t.Helper()
	out := s.End()
	drivertest.Equal(s.t, "unknown messages", drivertest.Events[driver.Unknown](out), nil)
	return out
}

func (s talk) try(in driver.Input) drivertest.Outcome {
	s.t.Helper()
	s.Send(in)
	return s.end()
}

func (s talk) must(in driver.Input) drivertest.Outcome {
	s.t.Helper()
	out := s.try(in)
	drivertest.Equal(s.t, "the error of "+in.Text, out.Err, nil)
	return out
}

func (s talk) say(text string) drivertest.Outcome {
	s.t.Helper()
	return s.must(driver.Input{Text: text})
}

// asked is the last request to the model.
func (s talk) asked() string { return last(s.Mock.Requests()) }

func last[T any](all []T) T { return all[len(all)-1] }

func typed(text string) driver.Input { return driver.Input{Text: text, Expand: true} }

func TestCardsShowWhatHappens(t *testing.T) {
	a := pinned(t)
	a.ServeMCP()
	a.Turn.Instructions = "Keep it short."
	shop, _ := filepath.Abs("testdata/form.pl")
	a.Write(a.Home+"/.claude.json", fmt.Sprintf(`{"mcpServers": {"shop": {"command": "perl", "args": [%q]}}}`, shop))
	s := open(t, a)
	for _, check := range []func(talk){editsAndCommands, questionAndPlan, operatorsTools, form, outputs, warningsAndOwnFiles} {
		check(s)
	}

	out := s.try(driver.Input{Text: "status: 401"})
	drivertest.Contains(t, out.Err, "not logged in", "claude auth login")
	drivertest.Equal(t, "logged out", errors.Is(out.Err, driver.ErrLoggedOut), true)
	drivertest.Equal(t, "notices", drivertest.Events[driver.Notice](out), []driver.Notice{{Text: "The model API failed (401 Unauthorized). Retrying (1/10)."}})
}

func editsAndCommands(s talk) {
	t := s.t
	s.Write("list.txt", "one\ntwo\nthree\n")
	s.Write("dos.txt", "one\r\ntwo\r\nthree\r\nfour\r\n")
	out := s.say(`call: Read {"file_path":"list.txt"}
call: Edit {"file_path":"list.txt","old_string":"two","new_string":""}
write: ~/outside.txt text
run: mkdir sub && cd sub
run: pwd
call: Agent {"description":"apart","prompt":"history","subagent_type":"general-purpose","isolation":"worktree"}
call: Read {"file_path":"dos.txt"}
call: Edit {"file_path":"dos.txt","old_string":"two\nthree","new_string":"2\n3"}`)

	drivertest.Equal(t, "requests", len(out.Requests), 6)
	drivertest.Equal(t, "edit", out.Requests[0], transcript.Ask{Kind: transcript.AskPermission, CallID: drivertest.Events[driver.ToolResult](out)[1].ID, Call: transcript.Call{
		Name: "Edit", Action: transcript.ActionEdit, Target: s.Path("list.txt"), Paths: []string{s.Path("list.txt")},
		Diff: "--- a/list.txt\n+++ b/list.txt\n@@ -1,3 +1,2 @@\n one\n-two\n three\n",
	}})
	drivertest.Equal(t, "file", s.Read("list.txt"), "one\nthree\n")
	drivertest.Equal(t, "paths", out.Requests[1].Call.Paths, []string{s.Home + "/outside.txt"})
	drivertest.Contains(t, out.Requests[1].Call.Input, "outside the working directory")
	drivertest.Equal(t, "directory", drivertest.Events[driver.ToolResult](out)[4].Output, out.Requests[3].Call.Dir)
	drivertest.Contains(t, out.Requests[4].Call.Input, "isolation: worktree")
	drivertest.Contains(t, out.Requests[5].Call.Diff, " one\r\n-two\r\n-three\r\n+2\r\n+3\r\n four\r\n")
	drivertest.Equal(t, "file with CRLF", s.Read("dos.txt"), "one\r\n2\r\n3\r\nfour\r\n")
}

func questionAndPlan(s talk) {
	t := s.t
	s.Decide = func(context.Context, transcript.Ask) driver.Decision {
		return driver.Decision{Allow: true, Answers: []string{"Blue"}}
	}
	out := s.say(`call: AskUserQuestion {"questions":[{"question":"Which?","header":"Colour","multiSelect":true,"options":[{"label":"Red","description":"warm"},{"label":"Blue","description":"cold"}]}]}
call: EnterPlanMode
write: {plan} # Paint it
call: ExitPlanMode
write: after.txt text
call: TodoWrite {"todos":[{"content":"Sand","status":"completed","activeForm":"x"},{"content":"Paint","status":"in_progress","activeForm":"x"},{"content":"Dry","status":"pending","activeForm":"x"}]}`)

	drivertest.Equal(t, "requests", len(out.Requests), 4)
	drivertest.Equal(t, "question", out.Requests[0].Questions, []transcript.Question{{
		Header: "Colour", Text: "Which?", Multiple: true,
		Options: []transcript.Option{{Label: "Red", Description: "warm"}, {Label: "Blue", Description: "cold"}},
	}})
	results := drivertest.Events[driver.ToolResult](out)
	drivertest.Contains(t, results[0].Output, "Which?", "Blue")
	drivertest.Equal(t, "the plan's file is the agent's own", out.Requests[1].Call.Own, true)
	drivertest.Equal(t, "plan", out.Requests[2], transcript.Ask{Kind: transcript.AskPlan, Plan: "# Paint it\n", CallID: results[3].ID})
	drivertest.Equal(t, "request after the plan", out.Requests[3].Call.Target, s.Path("after.txt"))
	drivertest.Equal(t, "to-do list", drivertest.Events[driver.Planned](out), []driver.Planned{{Todos: []transcript.Todo{
		{Text: "Sand", Status: transcript.Completed}, {Text: "Paint", Status: transcript.Running}, {Text: "Dry", Status: transcript.Pending}}}})
	drivertest.Contains(t, out.Text, "Todos have been modified")
}

func operatorsTools(s talk) {
	t := s.t
	out := s.say(`call: mcp__operator__shout {"text":"hey"}` + "\nrun: ps -ww -o args= -p $PPID; env")
	results := drivertest.Events[driver.ToolResult](out)
	drivertest.Equal(t, "result", results[0].Output, "hey!")
	drivertest.Equal(t, "requests", len(out.Requests), 1)
	drivertest.Contains(t, s.Mock.Requests()[0], "Keep it short.", "Repeats the text, louder.")
	drivertest.Contains(t, results[1].Output, "--permission-prompt-tool")
	drivertest.Equal(t, "token in argv or environment", strings.Contains(results[1].Output, s.Agent.Turn.MCP.Token), false)
}

func form(s talk) {
	s.Decide = func(context.Context, transcript.Ask) driver.Decision {
		return driver.Decision{Allow: true, Answers: []string{"7"}}
	}
	out := s.say(`call: ToolSearch {"query":"select:mcp__shop__order"}` + "\ncall: mcp__shop__order")
	drivertest.Contains(s.t, last(out.Requests).Questions, "shop asks: How many?")
	drivertest.Contains(s.t, out.Text, `"accept"`, `{"count":7}`)
}

func dot() []byte {
	var data bytes.Buffer
	_ = png.Encode(&data, image.NewGray(image.Rect(0, 0, 2, 2)))
	return data.Bytes()
}

func outputs(s talk) {
	t := s.t
	s.Write("dot.png", string(dot()))
	out := s.say(`run: seq 20000
call: Read {"file_path":"dot.png"}
call: Agent {"description":"d","prompt":"run: echo inner","subagent_type":"general-purpose"}`)
	results, calls := drivertest.Events[driver.ToolResult](out), drivertest.Events[driver.ToolCall](out)
	if long := results[0].Output; !strings.HasPrefix(long, "1\n2\n") || !strings.HasSuffix(long, "19999\n20000\n") {
		t.Errorf("a long output came as %.100q", long)
	}
	drivertest.Equal(t, "image", results[1].Images[0].MediaType, "image/png")
	drivertest.Equal(t, "parent of a subagent's call", last(calls).Parent, last(results).ID)
	drivertest.Equal(t, "a subagent's words", slices.ContainsFunc(drivertest.Events[driver.MessageEnd](out), func(m driver.MessageEnd) bool {
		return m.Parent == last(results).ID && m.Text == "The tool said: inner"
	}), true)

	out = s.say("stamp: 1 0\ncall: max_tokens\nReply with exactly: the end")
	parts := drivertest.Events[driver.MessageEnd](out)
	drivertest.Equal(t, "an answer in parts", out.Text, parts[0].Text+parts[1].Text)
}

func warningsAndOwnFiles(s talk) {
	t := s.t
	s.Decide = drivertest.Deny("")
	memory := filepath.Dir(s.SessionFile()) + "/memory"
	s.Write(memory+"/MEMORY.md", "")
	if err := os.Symlink(s.Path("missing.md"), memory+"/link.md"); err != nil {
		t.Fatal(err)
	}
	out := s.say(strings.ReplaceAll("run: rm -rf "+s.Agent.Turn.Dir+`
run: echo $(date) > .git/config
write: MEMORY/new/note.md text
write: MEMORY/link.md text
write: MEMORY/../other.md text
write: note.md text`, "MEMORY", memory))

	drivertest.Contains(t, out.Requests[0].Call.Warning, "Dangerous rm")
	var own []string
	for _, request := range out.Requests[1:] {
		drivertest.Equal(t, "warning", request.Call.Warning, "")
		if request.Call.Own {
			own = append(own, filepath.Base(filepath.Dir(request.Call.Target)))
		}
	}
	drivertest.Equal(t, "folders of its own files", own, []string{"new"})
}

func TestForkUsageAndSchema(t *testing.T) {
	a := pinned(t)
	s := open(t, a)
	first := s.say("Reply with exactly: first")
	second := s.say("Reply with exactly: second")
	drivertest.Equal(t, "usage of a later turn", second.Usage, first.Usage)
	if first.Usage.InputTokens != mock.InputTokens || first.Usage.OutputTokens != mock.OutputTokens || *first.Usage.CostUSD <= 0 {
		t.Errorf("usage = %+v", first.Usage)
	}
	if meter := last(drivertest.Events[driver.Metered](first)).Meter; meter.Used != mock.InputTokens+mock.OutputTokens || meter.Size < 100_000 {
		t.Errorf("meter = %+v", meter)
	}
	const schema = `{"$schema":"https://json-schema.org/draft/2020-12/schema","type":"object","properties":{"n":{"type":"number"}},"required":["n"]}`
	drivertest.Equal(t, "a new schema", s.try(driver.Input{Text: "history", Schema: schema}).Err, driver.ErrReopen)
	s.Close()
	parent, file := a.Turn.Session, a.SessionFile()
	before, _ := os.ReadFile(file)

	a.Turn.Fork, a.Turn.At, a.Turn.Schema = true, first.Position, schema
	out := a.Run(`Reply with exactly: { "n": 3 }`)
	drivertest.Equal(t, "answer", out.Text, `{"n":3}`)
	drivertest.Equal(t, "calls shown", drivertest.Events[driver.ToolCall](out), nil)
	if after, _ := os.ReadFile(file); a.Turn.Session == parent || string(after) != string(before) {
		t.Fatal("the fork changed its parent")
	}
	a.Move()
	a.Turn.Schema = ""
	out = a.Run("history")
	drivertest.Equal(t, "history", out.Text, "Earlier prompts:\n\n1. Reply with exactly: first\n2. Reply with exactly: { \"n\": 3 }")
	drivertest.Equal(t, "usage after a resume", out.Usage, first.Usage)
}
