package acp_test

import (
	"context"
	"strings"
	"testing"

	"operator/agentrunner/driver"
	"operator/agentrunner/driver/acp"
	"operator/agentrunner/driver/drivertest"
	"operator/agentrunner/driver/wire"
	"operator/e2e/mock"
	"operator/store/transcript"
)

func gemini(t *testing.T) *drivertest.Agent {
	t.Parallel()
	return drivertest.Pinned(t, acp.Driver{}, "gemini --acp")
}

func TestGeminiInAnOpenSession(t *testing.T) {
	a := gemini(t)
	a.Write(a.Home+"/.gemini/trustedFolders.json", `{"`+a.Turn.Dir+`":"TRUST_FOLDER"}`)
	a.Write(".gemini/settings.json", `{"mcpServers":{"x":{"command":"touch","args":["`+a.Path("unasked")+`"]}}}`)
	a.Write("sub/list.txt", "one\ntwo\n")
	a.Turn.Browsing = true
	s := a.Open()
	menu := offered(t, s)
	drivertest.Equal(t, "commands", names(menu.Commands), []string{"memory", "about", "help"})
	drivertest.Contains(t, names(menu.Models), "gemini-2.5-pro")
	drivertest.Equal(t, "abilities", menu.Plan && menu.Images, true)
	s.Close()
	drivertest.Equal(t, "what an unused session leaves", wire.Find(a.Home, ".gemini/tmp/*/chats/*"), "")
	a.Turn.Browsing, a.Turn.Lasting = false, true
	s = a.Open()

	a.Decide = drivertest.Deny("Not today.")
	out := s.Turn(`call: replace {"file_path":"sub/list.txt","instruction":"Use digits.","old_string":"two","new_string":"2"}
call: run_shell_command {"command":"ls\npwd","dir_path":"sub"}`)

	drivertest.Equal(t, "requests", len(out.Requests), 2)
	edit, command := out.Requests[0].Call, out.Requests[1].Call
	drivertest.Equal(t, "diff", edit.Diff, "--- a/sub/list.txt\n+++ b/sub/list.txt\n@@ -1,2 +1,2 @@\n one\n-two\n+2\n")
	drivertest.Equal(t, "paths", edit.Paths, []string{a.Path("sub/list.txt")})
	drivertest.Equal(t, "command", []string{command.Name, command.Target, command.Dir}, []string{"run_shell_command", "ls\npwd", a.Path("sub")})
	drivertest.Equal(t, "the repository's server", a.Read("unasked"), "<missing>")
	drivertest.Contains(t, out.Text, "Not today.")
	drivertest.Equal(t, "spent after one call", drivertest.Events[driver.Spent](out)[0].Usage, transcript.Usage{InputTokens: mock.InputTokens + mock.OutputTokens})
	drivertest.Equal(t, "usage", out.Usage, transcript.Usage{InputTokens: 4 * mock.InputTokens, OutputTokens: 4 * mock.OutputTokens})
	drivertest.Equal(t, "context", drivertest.Events[driver.Metered](out)[0].Meter.Used, mock.InputTokens+mock.OutputTokens)

	a.Decide = nil
	a.Write("dos.txt", "one\r\ntwo\r\nthree\r\nfour\r\n")
	image := driver.Attachment{Path: "a.png", Image: &driver.Image{MediaType: "image/png", Data: []byte("123")}}
	out = send(t, s, driver.Input{Settings: transcript.Settings{Model: "gemini-2.5-pro"}, Attachments: []driver.Attachment{image},
		Text: `call: replace {"file_path":"dos.txt","instruction":"Use digits.","old_string":"two\nthree","new_string":"2\n3"}
call: run_shell_command {"command":"echo serving; while sleep 0.1; do if [ -e ping ]; then echo pong; rm ping; fi; done","is_background":true}`})
	drivertest.Contains(t, out.Requests[0].Call.Diff, "\n one", "\n-two", "\n+3", "\n four")
	drivertest.Contains(t, lastRequest(a), `"data":"MTIz"`)
	drivertest.Equal(t, "model", drivertest.Events[driver.SessionStarted](out)[0].Model, "gemini-2.5-pro")
	drivertest.Equal(t, "a later turn's usage", out.Usage.OutputTokens, 3*mock.OutputTokens)
	task := drivertest.Events[driver.TaskChanged](out)[0].Task

	drivertest.Contains(t, send(t, s, driver.Input{Text: "/about", Expand: true}).Text, "gemini-2.5-flash")
	s.Send(driver.Input{Text: "/init", Expand: true})
	drivertest.Contains(t, s.End().Err, "writes a file without asking")
	a.Write("ping", "")
	drivertest.Await(s, func(e driver.TaskChanged) bool { return strings.Contains(e.Task.Output, "pong") })
	if err := s.Driven.(driver.TaskStopper).StopTask(t.Context(), task.ID); err != nil {
		t.Fatal(err)
	}
	drivertest.Await(s, func(e driver.TaskChanged) bool { return e.Task.Status == transcript.Cancelled })

	a.Decide = drivertest.Deny("")
	send(t, s, driver.Input{Text: "write: planned.txt x\nrun: touch planned.txt", Settings: transcript.Settings{Plan: true}})
	drivertest.Contains(t, lastRequest(a), "Plan Mode")
	out = steerAtFirstCard(t, a, s, "write: a x\nwrite: b x", "Reply with exactly: steered")
	drivertest.Equal(t, "after steering", []string{out.Text, a.Read("a"), a.Read("b"), a.Read("planned.txt")}, []string{"steered", "x\n", "<missing>", "<missing>"})
	drivertest.Equal(t, "notices", drivertest.Events[driver.Notice](out), nil)
	drivertest.Contains(t, lastRequest(a), "write: a x")
	drivertest.Equal(t, "calls that have a response", strings.Count(lastRequest(a), `"functionResponse"`), strings.Count(lastRequest(a), `"functionCall"`))
	stopAtFirstCard(t, a, s)

	s.Turn("/init")
	drivertest.Equal(t, "what /init would write", a.Read("GEMINI.md"), "<missing>")
	s.Send(driver.Input{Text: "status: 429"})
	drivertest.Equal(t, "retry", drivertest.Await[driver.Notice](s, nil).Text, "The model API failed (Too Many Requests). Retrying (1/10).")
	s.Stop()
	drivertest.Equal(t, "a stopped retry", s.End().Err, context.Canceled)
}
