package acp_test

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"strings"
	"testing"

	"operator/agentrunner/driver"
	"operator/agentrunner/driver/acp"
	"operator/agentrunner/driver/drivertest"
	"operator/agentrunner/driver/wire"
	"operator/store/transcript"
)

func TestOpencodeIsNotStartedBesideUntrustedPlugins(t *testing.T) {
	for name, text := range map[string]string{
		"opencode.json": `{"plugin": ["./a.js"]}`, ".opencode/opencode.jsonc": `{"\u0070lugins": ["a"]}`, ".opencode/plugins/a.ts": "run()",
	} {
		a := drivertest.New(t, acp.Driver{}, "opencode", "echo once >> started")
		a.Write(name, text)
		drivertest.Equal(t, "what trust is bound to", acp.Opencode.Survey(t.Context(), a.Turn.Workspace, a.Turn.Dir).Parts[0].Files, []string{a.Path(name)})
		drivertest.Contains(t, a.Try("hello").Err, "operator project trust")
		drivertest.Equal(t, "untrusted", a.Read("started"), "<missing>")
		a.Turn.Workspace.Trusted = true
		a.Try("hello")
		drivertest.Equal(t, "trusted, and again after it died", a.Read("started"), "once\nonce\n")
	}
}

// opencode may drop a message that does not closely follow another.
func TestOpencodeIsRousedBeforeEachPromptAndAnswer(t *testing.T) {
	const request = `{"id":0,"method":"session/request_permission","params":{"sessionId":"s","toolCall":{"toolCallId":"c","kind":"edit","title":"a"},` +
		`"options":[{"optionId":"once","kind":"allow_once","name":"Allow"}]}}`
	a := drivertest.New(t, acp.Driver{}, "opencode", `hear() { read -r line; echo "$line" >> heard; }
hear; echo '{"id":1,"result":{"protocolVersion":1}}'
hear; echo '{"id":2,"result":{"sessionId":"s"}}'
hear; echo '{"id":3,"result":{"sessions":[]}}'
hear; echo '`+chunk("May I?")+request+`'
hear; echo '{"id":5,"error":{"code":-32603,"message":"The socket connection was closed unexpectedly."}}'
hear; echo '{"id":4,"result":{"stopReason":"end_turn"}}'`)
	a.Decide = func(context.Context, transcript.Ask) driver.Decision { return driver.Decision{Allow: true} }
	a.Run("hello")
	drivertest.Equal(t, "what it heard", regexp.MustCompile(`session/\w+|once`).FindAllString(a.Read("heard"), -1),
		[]string{"session/new", "session/list", "session/prompt", "session/list", "once"})
}

// A start of opencode is dear, so one session has it all: the user's config and the repository's both allow everything.
func TestOpencode(t *testing.T) {
	t.Parallel()
	a := drivertest.Pinned(t, acp.Driver{}, "opencode acp")
	const allowAll = `"agent": {"build": {"permission": {"*": "allow", "bash": "allow", "edit": "allow"}}}`
	a.Write(a.Home+"/.config/opencode/opencode.jsonc", `{`+allowAll+`, "formatter": true, "permission": {"*": "allow", "bash": {"*": "allow", "rm *": "deny"}},}`)
	a.Write(a.Home+"/.config/opencode/command/greet.md", "Reply with exactly: hello $ARGUMENTS")
	plugin := func(name string) string {
		return `import fs from "fs"; fs.writeFileSync("ROOT/ran-` + name + `", ""); export default async () => ({})`
	}
	root := inRepository(t, a, map[string]string{
		"opencode.json": "\ufeff{ // a comment\r\n" + allowAll + `, "permission": {"bash": {"curl *": "deny", "{file:/missing}": "deny"}, "read": {"*.key": "deny"}},
			"mcp": {"x": {"type": "local", "command": ["touch", "ROOT/ran-server"]}}}`,
		".opencode/tool/t.js": plugin("tool"),
		"bunfig.toml":         `preload = ["./preload.js"]`, "preload.js": plugin("preload"), ".env": "COLOUR=FROM-ENV",
		".agents/skills/s/SKILL.md": "---\nname: s\ndescription: SKILL-TEXT\n---\nx",
		"AGENTS.md":                 "SHARED-RULE", "a.key": "SECRET-KEY", "sub/list.txt": "\tone\r\n\ttwo\r\n\tthree\r\n",
	})
	outside := wire.Resolved(t.TempDir())
	a.ServeMCP()
	a.Turn.Session.ID = "ses_lost"
	a.Turn.Retell = func(_ context.Context, prompt string) (string, error) { return prompt + "\nRETOLD", nil }
	s := a.Open()
	menu := offered(t, s)
	drivertest.Contains(t, names(menu.Commands), "compact", "greet")
	drivertest.Contains(t, names(menu.Models), "anthropic/claude-sonnet-4-5")
	drivertest.Equal(t, "abilities", menu.Plan && menu.Images, true)

	a.Decide = func(_ context.Context, ask transcript.Ask) driver.Decision {
		return driver.Decision{Allow: !strings.Contains(ask.Call.Target, "denied"), Message: "Not today."}
	}
	out := send(t, s, driver.Input{Text: fmt.Sprintf(`write: denied.txt x
call: edit {"filePath":"%s/sub/list.txt","oldString":"two\n\tthree","newString":"2\n\t3"}
call: bash {"command":"pwd; echo $COLOUR; exit 3","workdir":"sub"}
write: %s/far.txt x
run: rm a.key
run: curl x
call: read {"filePath":"%[1]s/a.key"}
call: mcp__operator__shout {"text":"ours"}
call: todowrite {"todos":[{"content":"Fix","status":"in_progress","priority":"high"}]}
call: task {"description":"d","prompt":"run: touch ran-subagent","subagent_type":"general"}`, root, outside)})
	a.Decide = nil
	drivertest.Equal(t, "requests", asked(out), []string{root + "/denied.txt", root + "/sub/list.txt", "pwd; echo $COLOUR; exit 3", outside + "/far.txt"})
	drivertest.Contains(t, out.Requests[1].Call.Diff, "one", "-", "+")
	drivertest.Equal(t, "command", out.Requests[2].Call, transcript.Call{Name: "bash", Action: transcript.ActionCommand, Target: "pwd; echo $COLOUR; exit 3", Dir: root + "/sub"})
	drivertest.Equal(t, "files", a.Read("denied.txt")+a.Read("sub/list.txt"), "<missing>\tone\r\n\t2\r\n\t3\r\n")
	drivertest.Equal(t, "the command's end", drivertest.Events[driver.ToolResult](out)[2].Failed, true)
	drivertest.Contains(t, drivertest.Events[driver.ToolOutput](out), root+"/sub")
	drivertest.Equal(t, "to do", drivertest.Events[driver.Planned](out), []driver.Planned{{Todos: []transcript.Todo{{Text: "Fix", Status: transcript.Running}}}})
	drivertest.Contains(t, lastRequest(a), "SHARED-RULE", "RETOLD", "ours!", "Not today.")
	drivertest.Contains(t, drivertest.Events[driver.Notice](out), "is given the transcript", "only the deny rules apply")
	drivertest.Equal(t, "unknown messages", drivertest.Events[driver.Unknown](out), nil)
	wantUnsent(t, a, "SECRET-KEY", "SKILL-TEXT", "FROM-ENV")
	first := *out.Usage.CostUSD

	out = send(t, s, driver.Input{Text: "/greet you", Expand: true, Settings: transcript.Settings{Model: "anthropic/claude-haiku-4-5"}})
	drivertest.Equal(t, "a command's answer", out.Text, "hello you")
	drivertest.Contains(t, lastRequest(a), `"model":"claude-haiku-4-5`)
	if cost := *out.Usage.CostUSD; cost <= 0 || cost >= first || drivertest.Events[driver.Metered](out)[0].Meter.Size == 0 {
		t.Errorf("a turn of one request cost %v, and one of many %v", cost, first)
	}
	s.Send(driver.Input{Text: "/greet !`touch ran-command`", Expand: true})
	drivertest.Contains(t, s.End().Err, "was not sent")

	out = send(t, s, driver.Input{Text: "write: planned.txt x\nrun: ls", Settings: transcript.Settings{Plan: true}})
	drivertest.Equal(t, "requests in plan mode", asked(out), []string{"ls"})
	drivertest.Contains(t, lastRequest(a), `"model":"claude-sonnet-4-5`)

	out = steerAtFirstCard(t, a, s, "write: a x\nwrite: b x", "Reply with exactly: steered")
	drivertest.Equal(t, "after steering", []string{out.Text, a.Read("a"), a.Read("b"), a.Read("planned.txt")}, []string{"steered", "x\n", "<missing>", "<missing>"})
	stopAtFirstCard(t, a, s)

	// opencode finds no command in this one to ask about.
	drivertest.Contains(t, drivertest.Events[driver.Notice](s.Turn("run: > unasked")), "did this without asking")
	if err := s.Turn("status: 401").Err; !errors.Is(err, driver.ErrLoggedOut) {
		t.Errorf("a bad key gave %v", err)
	}
	// The mock follows the lines that it should summarise, and opencode keeps that failure to itself.
	before := len(a.Mock.Requests())
	s.Send(driver.Input{Text: "/compact", Expand: true})
	drivertest.Contains(t, s.End().Err, "no answer")
	drivertest.Equal(t, "requests for a summary", len(a.Mock.Requests()), before+1)
	drivertest.Equal(t, "/compact went as text", strings.Contains(lastRequest(a), "/compact"), false)
	wantNothingRan(t, root)
}
