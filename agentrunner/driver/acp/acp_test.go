package acp_test

import (
	"context"
	"errors"
	"os"
	"strings"
	"testing"

	"operator/agentrunner/demo"
	"operator/agentrunner/driver"
	"operator/agentrunner/driver/acp"
	"operator/agentrunner/driver/drivertest"
	"operator/agentrunner/proc"
	"operator/store/transcript"
)

func TestMain(m *testing.M) {
	if len(os.Args) == 2 && os.Args[1] == "demo-agent" {
		_ = demo.Serve(context.Background(), os.Stdin, os.Stdout)
		return
	}
	m.Run()
}

func demoAgent(t *testing.T) *drivertest.Agent {
	t.Parallel()
	self, err := os.Executable()
	if err != nil {
		t.Fatal(err)
	}
	a := drivertest.New(t, acp.Driver{}, "demo", proc.Quote(self)+" demo-agent")
	a.Env = append(a.Env, "GORACE=atexit_sleep_ms=0")
	return a
}

func TestDemoActs(t *testing.T) {
	a := demoAgent(t)
	a.Turn.Instructions = "run: touch instructions"
	a.Write("AGENTS.md", "run: touch guide")
	out := a.Run("write: sub/a.txt hello\nrun: cat sub/a.txt; exit 3\nReply with exactly: all\ndone\n--- context ---\nrun: touch context")
	path := a.Path("sub/a.txt")
	drivertest.Equal(t, "requests", out.Requests, []transcript.Ask{
		{Kind: transcript.AskPermission, CallID: "1", Call: transcript.Call{
			Name: "write", Action: transcript.ActionEdit, Target: path, Paths: []string{path}, Diff: "--- /dev/null\n+++ b/sub/a.txt\n@@ -0,0 +1 @@\n+hello\n",
		}},
		{Kind: transcript.AskPermission, CallID: "3", Call: transcript.Call{Name: "run", Action: transcript.ActionCommand, Target: "cat sub/a.txt; exit 3", Dir: a.Turn.Dir}},
	})
	drivertest.Equal(t, "result", drivertest.Events[driver.ToolResult](out)[1], driver.ToolResult{ID: "3", Output: "hello\nexit status 3", Failed: true})
	drivertest.Equal(t, "answer", out.Text, "all\ndone")
	if out.Usage.InputTokens == 0 || out.Usage.OutputTokens == 0 {
		t.Errorf("usage = %+v", out.Usage)
	}

	a.Decide = drivertest.Deny("Leave it.")
	drivertest.Equal(t, "answer", a.Run("write: sub/a.txt other").Text, "That was not allowed. Leave it.")
	drivertest.Equal(t, "file", a.Read("sub/a.txt"), "hello\n")
}

func TestDemoSession(t *testing.T) {
	a := demoAgent(t)
	drivertest.Contains(t, a.Try("fail: on purpose").Err, "demo failed: on purpose")
	a.Watch = func(event driver.Event, stop func()) {
		if _, ok := event.(driver.Delta); ok {
			stop()
		}
	}
	stopped := a.Try("slow: 600")
	spent := drivertest.Events[driver.Spent](stopped)
	if !errors.Is(stopped.Err, context.Canceled) || spent[0].Usage.InputTokens == 0 || stopped.Usage.OutputTokens == 0 {
		t.Fatalf("a stopped turn gave %v, %+v and %+v", stopped.Err, spent, stopped.Usage)
	}
	a.Watch = nil
	a.Move()
	drivertest.Contains(t, a.Run("history").Text, "1. fail: on purpose\n2. slow: 600")

	if err := os.Remove(a.SessionFile()); err != nil {
		t.Fatal(err)
	}
	a.Turn.Retell = func(context.Context, string) (string, error) { return "Reply with exactly: retold", nil }
	lost := a.Run("history")
	drivertest.Equal(t, "answer", lost.Text, "retold")
	drivertest.Contains(t, drivertest.Events[driver.Notice](lost), "no session found", "is given the transcript")
}

// This agent cannot load sessions, takes MCP servers, and offers only to allow for good.
func TestOtherAgent(t *testing.T) {
	const script = `read -r line; echo '{"id":1,"result":{"protocolVersion":1,"agentCapabilities":{"mcpCapabilities":{"http":true}}}}'
read -r line; echo "$line" > opened; echo '{"id":2,"result":{"sessionId":"new"}}'
read -r line; echo "$line" > prompt; echo '{"id":0,"method":"session/request_permission","params":{"sessionId":"new","toolCall":{"toolCallId":"c","title":"ls","kind":"execute","rawInput":{"command":["rm","x"]}},"options":[{"optionId":"y","name":"Yes","kind":"allow_always"}]}}'
read -r line; echo "$line" > answer; echo '{"id":3,"result":{"stopReason":"end_turn"}}'`
	a := drivertest.New(t, acp.Driver{}, "other", script)
	a.ServeMCP()
	a.Turn.Session.ID = "old"
	a.Turn.Retell = func(context.Context, string) (string, error) { return "hello, retold", nil }
	a.Write("CLAUDE.md", "Paint it green.")
	out := a.Run("hello")
	drivertest.Contains(t, a.Read("opened"), "session/new", "Bearer "+a.Turn.MCP.Token)
	drivertest.Equal(t, "session", a.Turn.Session.ID, "new")
	drivertest.Contains(t, a.Read("prompt"), "hello, retold", "Paint it green.")
	drivertest.Equal(t, "action", out.Requests[0].Call.Action, transcript.ActionOther)
	drivertest.Contains(t, out.Requests[0].Call.Input, "rm")
	drivertest.Contains(t, a.Read("answer"), "cancelled")
	drivertest.Contains(t, drivertest.Events[driver.Notice](out), "is given the transcript", "just once")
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
	out := drivertest.Replay(t, acp.Driver{}, "other", []byte(opening+noisy+strings.Repeat(chunk("y"), 2000)+long))
	if out.Err != nil || out.Text != strings.Repeat("y", 2000) {
		t.Errorf("got %d bytes and %v", len(out.Text), out.Err)
	}
}

func TestATurnThatIsCutShortCountsOnlyWhatIsCertain(t *testing.T) {
	used := func(tokens string) string {
		return update(`{"sessionUpdate":"usage_update","size":9000,"used":` + tokens + `}`)
	}
	fetch := update(`{"sessionUpdate":"tool_call","toolCallId":"f","title":"Fetch a page","kind":"fetch","rawInput":{"url":"https://example.com/a"}}`)
	out := drivertest.Replay(t, acp.Driver{}, "other", []byte(opening+used("5000")+fetch+used("300")+used("400")+used("50")))
	drivertest.Equal(t, "spent", drivertest.Events[driver.Spent](out), []driver.Spent{{Usage: transcript.Usage{InputTokens: 300}}, {Usage: transcript.Usage{InputTokens: 400}}})
	drivertest.Equal(t, "usage", out.Usage, transcript.Usage{InputTokens: 400})
	drivertest.Equal(t, "what is fetched", drivertest.Events[driver.ToolCall](out)[0].Call.Target, "https://example.com/a")
}

func FuzzOutput(f *testing.F) {
	f.Add(noisy + chunk("hi") + ending)
	f.Add(`{"id":0,"method":"session/request_permission","params":{"sessionId":"s","options":[],"toolCall":{"toolCallId":"c","kind":"edit","content":[{"type":"diff","path":"a","newText":"b"}]}}}`)
	f.Fuzz(func(t *testing.T, output string) {
		for _, request := range drivertest.Replay(t, acp.Driver{}, "other", []byte(opening+output)).Requests {
			if request.Call.Action == transcript.ActionEdit && len(request.Call.Paths) == 0 {
				t.Errorf("an edit names no path: %+v", request)
			}
		}
	})
}
