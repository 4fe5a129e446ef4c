package codex

import (
	"context"
	"os"
	"strings"
	"testing"

	"operator/agentrunner/agent"
	"operator/agentrunner/agent/agenttest"
	"operator/agentrunner/proc"
	"operator/e2e/mock"
)

func TestMain(m *testing.M) {
	proc.Main()
	m.Run()
}

func pinned(t *testing.T) *agenttest.Agent {
	t.Parallel()
	return agenttest.Pinned(t, Driver{}, "codex app-server")
}

func TestPatchCard(t *testing.T) {
	a := pinned(t)
	a.Write("a.txt", "old\n")
	a.Write("b.txt", "gone\n")
	a.Write("c.txt", "one\ntwo\n")
	a.Decide = agenttest.Deny("Keep the names.")
	out := a.Run(`call: apply_patch "*** Begin Patch\n*** Add File: a.txt\n+new\n*** Delete File: b.txt\n*** Update File: c.txt\n*** Move to: d.txt\n@@\n-two\n+2\n*** End Patch\n"`)
	agenttest.Equal(t, "requests", out.Requests, []agent.Request{{Kind: agent.AskPermission, Call: agent.Call{
		Name: "apply_patch", Action: agent.ActionEdit, Target: a.Path("a.txt"),
		Paths: []string{a.Path("a.txt"), a.Path("b.txt"), a.Path("c.txt"), a.Path("d.txt")},
		Diff: "--- a/a.txt\n+++ b/a.txt\n@@ -1 +1 @@\n-old\n+new\n" +
			"--- a/b.txt\n+++ /dev/null\n@@ -1 +0,0 @@\n-gone\n" +
			"--- a/c.txt\n+++ b/d.txt\n@@ -1,2 +1,2 @@\n one\n-two\n+2\n",
	}}})
	agenttest.Equal(t, "file", a.Read("b.txt"), "gone\n")
	agenttest.Contains(t, out.Text, "Keep the names.")
}

func TestForkAndUsage(t *testing.T) {
	a := pinned(t)
	a.Run("Reply with exactly: first")
	parent, file := a.Turn.Session, a.SessionFile()
	before, _ := os.ReadFile(file)

	a.Turn.Fork = true
	a.Run("Reply with exactly: second")
	if after, _ := os.ReadFile(file); a.Turn.Session == parent || string(after) != string(before) {
		t.Fatal("the fork changed its parent")
	}
	a.Move()
	out := a.Run("run: true\nhistory")
	agenttest.Contains(t, out.Text, "first", "second")
	agenttest.Equal(t, "command", out.Requests[0].Call.Target, "true")
	agenttest.Equal(t, "usage", out.Usage, agent.Usage{InputTokens: 2 * mock.InputTokens, OutputTokens: 2 * mock.OutputTokens})
}

// Only the user's own server gets a card. Questions are off unless the user turns them on.
func TestMCPAndQuestions(t *testing.T) {
	a := pinned(t)
	a.ServeMCP()
	file := a.Home + "/.codex/config.toml"
	config, _ := os.ReadFile(file)
	a.Write(file, strings.Replace(string(config), "[features]", "[features]\ndefault_mode_request_user_input = true", 1)+
		"[mcp_servers.own]\nurl = '"+a.Turn.MCP.URL+"'\nhttp_headers = {Authorization = 'Bearer "+a.Turn.MCP.Token+"'}\n")
	a.Decide = func(context.Context, agent.Request) agent.Decision {
		return agent.Decision{Allow: true, Answers: []string{"Blue"}}
	}
	out := a.Run(`call: mcp__operator__shout {"text":"hey"}
call: mcp__own__shout {"text":"ho"}
call: request_user_input {"questions":[{"id":"c","header":"Colour","question":"Which?","options":[{"label":"Red","description":"warm"},{"label":"Blue","description":"cold"}]}]}`)

	results := agenttest.Events[agent.ToolResult](out)
	agenttest.Equal(t, "results", []string{results[0].Output, results[1].Output}, []string{"hey!", "ho!"})
	agenttest.Equal(t, "requests", len(out.Requests), 2)
	agenttest.Contains(t, out.Requests[0].Call, "mcp__own", "shout", `"text": "ho"`)
	agenttest.Equal(t, "question", out.Requests[1].Questions[0].Text, "Which?")
	agenttest.Contains(t, out.Text, "Blue")
}

func TestFailures(t *testing.T) {
	a := pinned(t)
	agenttest.Contains(t, a.Try("status: 401").Err, "not logged in", "codex login")
	agenttest.Contains(t, a.Try("status: 429").Err, "rate limit")
	agenttest.Contains(t, a.Try("fail: no such model").Err, "codex failed: no such model")
}

const opening = `{"id":1,"result":{}}
{"id":2,"result":{"thread":{"id":"t"},"approvalPolicy":"untrusted","approvalsReviewer":"user"}}
{"id":3,"result":{"turn":{"id":"u"}}}
`

const noisy = "warning\x00\n{broken\n" + `{"method":"novel","params":7}
{"id":0,"method":"novel"}
{"id":1,"method":"item/fileChange/requestApproval","params":{"itemId":"never announced"}}
{"method":"error","params":{"willRetry":true,"error":{"message":"Reconnecting... 1/5","additionalDetails":"Busy."}}}
{"method":"item/agentMessage/delta","params":{"threadId":"subagent","itemId":"s","delta":"aside"}}
{"method":"turn/completed","params":{"threadId":"subagent","turn":{"status":"failed"}}}
{"method":"item/agentMessage/delta","params":{"threadId":"t","itemId":"m","delta":"hi"}}
{"method":"turn/completed","params":{"threadId":"t","turn":{"status":"completed"}}}`

func TestNoiseIsSkipped(t *testing.T) {
	agenttest.Equal(t, "outcome", agenttest.Replay(t, Driver{}, "codex", []byte(opening+noisy)), agenttest.Outcome{Events: []agent.Event{
		agent.SessionStarted{Session: agent.Session{ID: "t"}},
		agent.Notice{Text: "The model API failed (Busy). Retrying (1/5)."},
		agent.Delta{ID: "m", Text: "hi"},
	}})
}

func TestRefusesToRunUngated(t *testing.T) {
	out := agenttest.Replay(t, Driver{}, "codex", []byte(strings.Replace(opening, "untrusted", "on-request", 1)+noisy))
	agenttest.Contains(t, out.Err, "will not ask before every command")
}

func FuzzOutput(f *testing.F) {
	f.Add(noisy)
	f.Add(`{"method":"item/started","params":{"item":{"type":"fileChange","id":"i","changes":[{"path":"a"}]}}}
{"id":1,"method":"item/fileChange/requestApproval","params":{"itemId":"i"}}`)
	f.Fuzz(func(t *testing.T, output string) {
		for _, request := range agenttest.Replay(t, Driver{}, "codex", []byte(opening+output)).Requests {
			if request.Call.Action == agent.ActionEdit && len(request.Call.Paths) == 0 {
				t.Errorf("an edit names no path: %+v", request)
			}
		}
	})
}

// A card shows a script exactly, or else the whole command line.
func FuzzUnwrap(f *testing.F) {
	for _, script := range []string{"ls", `echo "it's $HOME" \ ~ {a,b} *`, "a\nb", "a\r\nb", ""} {
		f.Add(script)
	}
	f.Fuzz(func(t *testing.T, script string) {
		word := proc.Quote(script)
		if got := unwrap("/bin/bash -lc " + word); got != script && got != "/bin/bash -lc "+word {
			t.Errorf("unwrap showed %q for %q", got, script)
		}
		for _, command := range []string{"./bash -lc " + word, "/bin/bash -lc " + word + " more", "/bin/bash -lc $(x)" + word} {
			agenttest.Equal(t, "unwrap", unwrap(command), command)
		}
	})
}
