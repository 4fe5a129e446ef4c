package claude_test

import (
	"context"
	"errors"
	"os"
	"strings"
	"sync"
	"testing"

	"operator/agentrunner/agent"
	"operator/agentrunner/agent/agenttest"
	"operator/agentrunner/claude"
	"operator/agentrunner/proc"
	"operator/e2e/mock"
)

func TestMain(m *testing.M) {
	proc.Main()
	m.Run()
}

func pinned(t *testing.T) *agenttest.Agent {
	t.Parallel()
	return agenttest.Pinned(t, claude.Driver{}, "claude")
}

func TestCardsShowWhatHappens(t *testing.T) {
	a := pinned(t)
	a.Write("list.txt", "one\ntwo\nthree\n")
	out := a.Run(`call: Read {"file_path":"list.txt"}
call: Edit {"file_path":"list.txt","old_string":"two","new_string":""}
write: ~/outside.txt text
run: mkdir sub && cd sub
run: pwd
call: Agent {"description":"apart","prompt":"history","subagent_type":"general-purpose","isolation":"worktree"}`)

	agenttest.Equal(t, "requests", len(out.Requests), 5)
	agenttest.Equal(t, "edit", out.Requests[0].Call, agent.Call{
		Name: "Edit", Action: agent.ActionEdit, Target: a.Path("list.txt"), Paths: []string{a.Path("list.txt")},
		Diff: "--- a/list.txt\n+++ b/list.txt\n@@ -1,3 +1,2 @@\n one\n-two\n three\n",
	})
	agenttest.Equal(t, "file", a.Read("list.txt"), "one\nthree\n")
	agenttest.Equal(t, "paths", out.Requests[1].Call.Paths, []string{a.Home + "/outside.txt"})
	agenttest.Contains(t, out.Requests[1].Call.Input, "outside the working directory")
	agenttest.Equal(t, "directory", agenttest.Events[agent.ToolResult](out)[4].Output, out.Requests[3].Call.Dir)
	agenttest.Contains(t, out.Requests[4].Call.Input, "worktree")
}

func TestQuestionAndPlan(t *testing.T) {
	a := pinned(t)
	a.Decide = func(context.Context, agent.Request) agent.Decision {
		return agent.Decision{Allow: true, Answers: []string{"Blue"}}
	}
	out := a.Run(`call: AskUserQuestion {"questions":[{"question":"Which?","header":"Colour","multiSelect":true,"options":[{"label":"Red","description":"warm"},{"label":"Blue","description":"cold"}]}]}
call: EnterPlanMode
write: {plan} # Paint it
call: ExitPlanMode
write: after.txt text`)

	agenttest.Equal(t, "requests", len(out.Requests), 4)
	agenttest.Equal(t, "question", out.Requests[0], agent.Request{Kind: agent.AskQuestion, Questions: []agent.Question{{
		Header: "Colour", Text: "Which?", Multiple: true,
		Options: []agent.Option{{Label: "Red", Description: "warm"}, {Label: "Blue", Description: "cold"}},
	}}})
	agenttest.Contains(t, agenttest.Events[agent.ToolResult](out)[0].Output, "Which?", "Blue")
	agenttest.Equal(t, "plan", out.Requests[2], agent.Request{Kind: agent.AskPlan, Plan: "# Paint it\n"})
	agenttest.Equal(t, "request after the plan", out.Requests[3].Call.Target, a.Path("after.txt"))
}

func TestForkAndUsage(t *testing.T) {
	a := pinned(t)
	first := a.Run("Reply with exactly: first")
	parent, file := a.Turn.Session, a.SessionFile()
	before, _ := os.ReadFile(file)

	a.Turn.Fork = true
	a.Run("Reply with exactly: second")
	if after, _ := os.ReadFile(file); a.Turn.Session == parent || string(after) != string(before) {
		t.Fatal("the fork changed its parent")
	}
	a.Move()
	last := a.Run("history")
	agenttest.Contains(t, last.Text, "first", "second")
	agenttest.Equal(t, "usage of a later turn", last.Usage, first.Usage)
	if first.Usage.InputTokens != mock.InputTokens || first.Usage.OutputTokens != mock.OutputTokens || *first.Usage.CostUSD <= 0 {
		t.Errorf("usage = %+v", first.Usage)
	}
}

func TestMCPNeedsNoCard(t *testing.T) {
	a := pinned(t)
	a.ServeMCP()
	a.Turn.Instructions = "Keep it short."
	out := a.Run(`call: mcp__operator__shout {"text":"hey"}` + "\nrun: ps -ww -o args= -p $PPID; env")
	results := agenttest.Events[agent.ToolResult](out)
	agenttest.Equal(t, "result", results[0].Output, "hey!")
	agenttest.Equal(t, "requests", len(out.Requests), 1)
	agenttest.Equal(t, "instructions sent", a.Mock.Saw("Keep it short."), true)
	agenttest.Contains(t, results[1].Output, "--mcp-config")
	agenttest.Equal(t, "token in argv or environment", strings.Contains(results[1].Output, a.Turn.MCP.Token), false)
}

func TestRetries(t *testing.T) {
	a := pinned(t)
	out := a.Try("status: 401")
	agenttest.Contains(t, out.Err, "not logged in", "claude auth login")
	agenttest.Equal(t, "notices", agenttest.Events[agent.Notice](out), []agent.Notice{{Text: "The model API failed (401 Unauthorized). Retrying (1/10)."}})
}

// The agent withdraws the first request only after it has the answer to the second.
func TestRequestsWaitTogether(t *testing.T) {
	const script = `ask() { echo '{"type":"control_request","request_id":"'$1'","request":{"subtype":"can_use_tool","tool_name":"Bash","input":{"command":"'$1'"}}}'; }
ask first; ask second; read -r initialize; read -r prompt; read -r answer; echo "$answer" > answer
echo '{"type":"control_cancel_request","request_id":"first"}'
until [ -e withdrawn ]; do sleep 0.01; done
echo '{"type":"result","subtype":"success"}'; :`
	a := agenttest.New(t, claude.Driver{}, "claude", script)
	var asked sync.WaitGroup
	asked.Add(2)
	a.Decide = func(ctx context.Context, request agent.Request) agent.Decision {
		asked.Done()
		asked.Wait()
		if request.Call.Target == "first" {
			<-ctx.Done()
			a.Write("withdrawn", "")
		}
		return agent.Decision{Allow: true}
	}
	a.Run("hello")
	agenttest.Contains(t, a.Read("answer"), `"request_id":"second"`, `"updatedInput":{"command":"second"}`)
}

func TestBrokenAgent(t *testing.T) {
	out := agenttest.New(t, claude.Driver{}, "claude", "echo out of memory >&2; exit 7; :").Try("hello")
	agenttest.Contains(t, out.Err, "claude ended before finishing", "7", "out of memory")

	out = agenttest.New(t, claude.Driver{}, "claude", "cat /dev/zero; :").Try("hello")
	if !errors.Is(out.Err, agent.ErrLineTooLong) {
		t.Errorf("an endless line gave %v", out.Err)
	}
}

const noisy = "Update available!\n\x00\xff\n{broken\n" + `{"type":"novel"}
{"type":"assistant","message":"of another shape"}
{"type":"stream_event","event":{"delta":{"thinking":"hm"}}}
{"type":"assistant","message":{"content":[{"type":"thinking","thinking":"hmm"}]}}
{"type":"stream_event","parent_tool_use_id":"t","event":{"delta":{"text":"a subagent"}}}
{"type":"stream_event","event":{"delta":{"text":"a\u0000"}}}
{"type":"assistant","message":{"content":"a\u0000b"}}
{"type":"control_request","request_id":"r","request":{"subtype":"novel"}}
{"type":"result","subtype":"success"}`

func TestNoiseIsSkipped(t *testing.T) {
	agenttest.Equal(t, "outcome", agenttest.Replay(t, claude.Driver{}, "claude", []byte(noisy)), agenttest.Outcome{
		Result: agent.Result{Text: "a\x00b"},
		Events: []agent.Event{
			agent.Delta{ID: "m1", Text: "hm", Thinking: true}, agent.MessageEnd{ID: "m1", Text: "hmm", Thinking: true},
			agent.Delta{ID: "m2", Text: "a\x00"}, agent.MessageEnd{ID: "m2", Text: "a\x00b"},
		},
	})
}

func FuzzOutput(f *testing.F) {
	f.Add([]byte(noisy))
	f.Add([]byte(`{"type":"control_request","request":{"subtype":"can_use_tool","tool_name":"Edit","input":{"file_path":"a","old_string":"x"}}}`))
	f.Add([]byte(`{"type":"control_request","request":{"subtype":"can_use_tool","tool_name":"AskUserQuestion","input":null}}`))
	f.Fuzz(func(t *testing.T, output []byte) {
		for _, request := range agenttest.Replay(t, claude.Driver{}, "claude", output).Requests {
			if request.Call.Action == agent.ActionEdit && len(request.Call.Paths) == 0 {
				t.Errorf("an edit names no path: %+v", request)
			}
		}
	})
}
