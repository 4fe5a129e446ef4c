package acp_test

import (
	"context"
	"errors"
	"os"
	"strings"
	"testing"

	"operator/agentrunner/acp"
	"operator/agentrunner/agent"
	"operator/agentrunner/agent/agenttest"
	"operator/agentrunner/demo"
	"operator/agentrunner/proc"
)

func TestMain(m *testing.M) {
	proc.Main()
	if len(os.Args) == 2 && os.Args[1] == "demo-agent" {
		_ = demo.Serve(context.Background(), os.Stdin, os.Stdout)
		return
	}
	m.Run()
}

func demoAgent(t *testing.T) *agenttest.Agent {
	t.Parallel()
	self, err := os.Executable()
	if err != nil {
		t.Fatal(err)
	}
	a := agenttest.New(t, acp.Driver{}, "demo", proc.Quote(self)+" demo-agent")
	a.Env = append(a.Env, "GORACE=atexit_sleep_ms=0")
	return a
}

func TestDemoActs(t *testing.T) {
	a := demoAgent(t)
	a.Turn.Instructions = "run: touch instructions"
	out := a.Run("write: sub/a.txt hello\nrun: cat sub/a.txt; exit 3\nReply with exactly: all\ndone\n--- context ---\nrun: touch context")
	path := a.Path("sub/a.txt")
	agenttest.Equal(t, "requests", out.Requests, []agent.Request{
		{Kind: agent.AskPermission, Call: agent.Call{
			Name: "write", Action: agent.ActionEdit, Target: path, Paths: []string{path}, Diff: "--- /dev/null\n+++ b/sub/a.txt\n@@ -0,0 +1 @@\n+hello\n",
		}},
		{Kind: agent.AskPermission, Call: agent.Call{Name: "run", Action: agent.ActionCommand, Target: "cat sub/a.txt; exit 3", Dir: a.Turn.Dir}},
	})
	agenttest.Equal(t, "result", agenttest.Events[agent.ToolResult](out)[1], agent.ToolResult{ID: "3", Output: "hello\nexit status 3", Failed: true})
	agenttest.Equal(t, "answer", out.Text, "all\ndone")
	if out.Usage.InputTokens == 0 || out.Usage.OutputTokens == 0 {
		t.Errorf("usage = %+v", out.Usage)
	}

	a.Decide = agenttest.Deny("Leave it.")
	agenttest.Equal(t, "answer", a.Run("write: sub/a.txt other").Text, "That was not allowed. Leave it.")
	agenttest.Equal(t, "file", a.Read("sub/a.txt"), "hello\n")
}

func TestDemoSession(t *testing.T) {
	a := demoAgent(t)
	agenttest.Contains(t, a.Try("fail: on purpose").Err, "demo failed: on purpose")
	a.Watch = func(event agent.Event, stop func()) {
		if _, ok := event.(agent.Delta); ok {
			stop()
		}
	}
	if err := a.Try("slow: 600").Err; !errors.Is(err, context.Canceled) {
		t.Fatalf("a stopped turn gave %v", err)
	}
	a.Watch = nil
	a.Move()
	agenttest.Contains(t, a.Run("history").Text, "1. fail: on purpose\n2. slow: 600")

	if err := os.Remove(a.SessionFile()); err != nil {
		t.Fatal(err)
	}
	agenttest.Contains(t, a.Try("history").Err, "no session found")
}

// This agent cannot load sessions, takes MCP servers, and offers only to allow for good.
func TestOtherAgent(t *testing.T) {
	const script = `read -r line; echo '{"id":1,"result":{"protocolVersion":1,"agentCapabilities":{"mcpCapabilities":{"http":true}}}}'
read -r line; echo "$line" > opened; echo '{"id":2,"result":{"sessionId":"new"}}'
read -r line; echo "$line" > prompt; echo '{"id":0,"method":"session/request_permission","params":{"sessionId":"new","toolCall":{"toolCallId":"c","title":"ls","kind":"execute","rawInput":{"command":["rm","x"]}},"options":[{"optionId":"y","name":"Yes","kind":"allow_always"}]}}'
read -r line; echo "$line" > answer; echo '{"id":3,"result":{"stopReason":"end_turn"}}'`
	a := agenttest.New(t, acp.Driver{}, "other", script)
	a.ServeMCP()
	a.Turn.Session.ID = "old"
	a.Turn.Retell = func(context.Context) (string, error) { return "hello, retold", nil }
	out := a.Run("hello")
	agenttest.Contains(t, a.Read("opened"), "session/new", "Bearer "+a.Turn.MCP.Token)
	agenttest.Equal(t, "session", a.Turn.Session.ID, "new")
	agenttest.Contains(t, a.Read("prompt"), "hello, retold")
	agenttest.Equal(t, "action", out.Requests[0].Call.Action, agent.ActionOther)
	agenttest.Contains(t, out.Requests[0].Call.Input, `"rm"`)
	agenttest.Contains(t, a.Read("answer"), "cancelled")
	agenttest.Contains(t, agenttest.Events[agent.Notice](out), "is given the transcript", "just once")
}

const (
	opening = `{"id":1,"result":{"protocolVersion":1}}
{"id":2,"result":{"sessionId":"s"}}
`
	ending = `{"id":3,"result":{"stopReason":"end_turn"}}`
)

func update(body string) string {
	return `{"method":"session/update","params":{"sessionId":"s","update":` + body + "}}\n"
}

func chunk(text string) string {
	return update(`{"sessionUpdate":"agent_message_chunk","content":{"type":"text","text":"` + text + `"}}`)
}

var noisy = "Loaded credentials.\n\x00\n{broken\n" + `{"id":9,"method":"fs/write_text_file","params":{}}` + "\n" + update(`{"sessionUpdate":"novel"}`)

func TestNoiseAndVolume(t *testing.T) {
	long := "{" + strings.Repeat(" ", 11<<20) + ending[1:]
	out := agenttest.Replay(t, acp.Driver{}, "other", []byte(opening+noisy+strings.Repeat(chunk("y"), 2000)+long))
	if out.Err != nil || out.Text != strings.Repeat("y", 2000) {
		t.Errorf("got %d bytes and %v", len(out.Text), out.Err)
	}
}

func FuzzOutput(f *testing.F) {
	f.Add(noisy + chunk("hi") + ending)
	f.Add(`{"id":0,"method":"session/request_permission","params":{"sessionId":"s","options":[],"toolCall":{"toolCallId":"c","kind":"edit","content":[{"type":"diff","path":"a","newText":"b"}]}}}`)
	f.Fuzz(func(t *testing.T, output string) {
		for _, request := range agenttest.Replay(t, acp.Driver{}, "gemini", []byte(opening+output)).Requests {
			if request.Call.Action == agent.ActionEdit && len(request.Call.Paths) == 0 {
				t.Errorf("an edit names no path: %+v", request)
			}
		}
	})
}
