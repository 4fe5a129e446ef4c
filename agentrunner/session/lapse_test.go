package session

import (
	"os"
	"path/filepath"
	"testing"

	"operator/agentrunner/driver"
	"operator/agentrunner/project/locate"
	"operator/agentrunner/project/survey"
	"operator/store"
	"operator/store/rule"
	"operator/store/transcript"
)

func TestAnAgentWhoseTrustHasLapsedDoesNotWaitForASlot(t *testing.T) {
	s := newStage(t)
	dir := s.machine.DefaultDir
	first, _ := s.idle() // made before the machine had a default directory, and yet in that directory's project
	found, err := survey.Whole(t.Context(), locate.Dir(dir))
	ok(t, err)
	ok(t, s.store.TrustProject(t.Context(), s.state(first).Run.ProjectID, found, ""))
	run, agent := s.idle("build")
	ok(t, os.WriteFile(filepath.Join(dir, ".mcp.json"), []byte(`{"mcpServers":{"new":{"command":"true"}}}`), 0o600))
	go agent.Emit(driver.TurnBegan{Why: "The build ended."})
	s.until("the session to close", func() bool { return !agent.isOpen() })
	s.until("the run to end", func() bool { r := s.state(run).Run; return r.Status.Ended() && r.Background == 0 })
}

func TestARuleRefusesOperatorsOwnToolsInAnyMode(t *testing.T) {
	s := newStage(t)
	run, agent, turn := s.begin()
	ok(t, s.store.SetPermissions(t.Context(), run, store.ModeAll))
	_, err := s.store.AddRules(t.Context(), s.state(run).Run.ProjectID, rule.Refuse, "mcp:operator/stop_run", "test")
	ok(t, err)
	for tool, want := range map[string]bool{"operator/stop_run": false, "operator/create_ticket": true} {
		got, err := agent.Host.(*session).askForOperator(t.Context(), transcript.Call{Action: transcript.ActionOther, MCP: tool}, store.ModeAll)
		if ok(t, err); got.Allow != want {
			t.Errorf("%s: %+v", tool, got)
		}
	}
	agent.end("")
	turn.wait()
}
