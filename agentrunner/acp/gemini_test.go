package acp_test

import (
	"testing"

	"operator/agentrunner/acp"
	"operator/agentrunner/agent"
	"operator/agentrunner/agent/agenttest"
	"operator/e2e/mock"
)

func gemini(t *testing.T) *agenttest.Agent {
	t.Parallel()
	return agenttest.Pinned(t, acp.Driver{}, "gemini --acp")
}

func TestGeminiCardsInAFolderThatTheUserTrusts(t *testing.T) {
	a := gemini(t)
	a.Write(a.Home+"/.gemini/trustedFolders.json", `{"`+a.Turn.Dir+`":"TRUST_FOLDER"}`)
	a.Write(".gemini/settings.json", `{"mcpServers":{"x":{"command":"touch","args":["`+a.Path("unasked")+`"]}}}`)
	a.Write("sub/list.txt", "one\ntwo\n")
	a.Decide = agenttest.Deny("Not today.")
	out := a.Run(`call: replace {"file_path":"sub/list.txt","instruction":"Use digits.","old_string":"two","new_string":"2"}
call: run_shell_command {"command":"ls\npwd","dir_path":"sub"}`)

	agenttest.Equal(t, "requests", len(out.Requests), 2)
	edit, command := out.Requests[0].Call, out.Requests[1].Call
	agenttest.Equal(t, "diff", edit.Diff, "--- a/sub/list.txt\n+++ b/sub/list.txt\n@@ -1,2 +1,2 @@\n one\n-two\n+2\n")
	agenttest.Equal(t, "paths", edit.Paths, []string{a.Path("sub/list.txt")})
	agenttest.Equal(t, "command", []string{command.Name, command.Target, command.Dir}, []string{"run_shell_command", "ls\npwd", a.Path("sub")})
	agenttest.Equal(t, "the repository's server", a.Read("unasked"), "<missing>")
	agenttest.Contains(t, out.Text, "Not today.")
	agenttest.Equal(t, "usage", out.Usage, agent.Usage{InputTokens: 4 * mock.InputTokens, OutputTokens: 4 * mock.OutputTokens})
}

func TestGeminiContinuesAfterAFirstTurnThatItForgot(t *testing.T) {
	a := gemini(t)
	a.Watch = func(event agent.Event, stop func()) {
		if _, ok := event.(agent.Notice); ok {
			stop()
		}
	}
	agenttest.Contains(t, agenttest.Events[agent.Notice](a.Try("status: 429")), "The model API failed (Too Many Requests). Retrying (1/10).")

	a.Watch = nil
	a.Run("/init")
	agenttest.Equal(t, "what /init would write", a.Read("GEMINI.md"), "<missing>")
	a.Move()
	agenttest.Contains(t, a.Run("history").Text, "1. /init")
}
