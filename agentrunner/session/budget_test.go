package session

import (
	"testing"

	"operator/agentrunner/driver"
	"operator/store"
	"operator/store/transcript"
)

func TestABudgetStopsATurnAtABoundary(t *testing.T) {
	s := newStage(t)
	sub, err := s.store.SubmitRun(t.Context(), store.NewRun{Prompt: "work", Permissions: store.ModeAll, Terms: store.Terms{Budget: store.Budget{Tokens: 100}}})
	ok(t, err)
	turn, agent := s.claim(), <-s.opened
	<-agent.sent
	ask := func(id string) bool {
		agent.Emit(driver.ToolCall{ID: id, Call: shell(id)})
		decision, _ := agent.Ask(t.Context(), transcript.Ask{Kind: transcript.AskPermission, CallID: id, Call: shell(id)})
		return decision.Allow
	}
	spend := func(tokens int64) { agent.Emit(driver.Spent{Usage: transcript.Usage{InputTokens: tokens}}) }

	ask("raised")
	spend(100)
	_, err = s.store.SetRunBudget(t.Context(), sub.RunID, store.BudgetChange{Budget: store.Budget{Tokens: 200}})
	ok(t, err)
	agent.Emit(driver.ToolResult{ID: "raised"})
	if !ask("underway") {
		t.Fatal("a budget that was raised in time stopped the turn")
	}
	spend(200)
	allowed := make(chan bool)
	go func() { allowed <- ask("further") }()
	agent.Emit(driver.ToolCall{ID: "read", Call: shell("read")})
	agent.Emit(driver.ToolResult{ID: "read"})
	if status := s.state(sub.RunID).Run.Status; status != store.Running || !agent.isOpen() {
		t.Fatalf("with a command under way the run is %s", status)
	}
	agent.Emit(driver.ToolResult{ID: "underway"})
	if <-allowed {
		t.Error("a further command was allowed")
	}
	if ended := turn.wait(); ended.Status != store.Interrupted || ended.Cause != transcript.CauseBudget || ended.InputTokens != 200 {
		t.Errorf("the turn ended as %+v", ended)
	}
	for _, item := range s.transcriptOf(sub.RunID) {
		if item.Call.Target == "underway" && item.Unfinished {
			t.Error("the command was cut")
		}
	}
}
