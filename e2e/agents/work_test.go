package agents

import (
	"cmp"
	"path/filepath"
	"strings"
	"testing"

	"operator/store"
)

func TestFlowsAndTickets(t *testing.T) {
	t.Parallel()
	w := newWorld(t, "[llm]\nmax_concurrent = 32", "claude", "codex")
	studio := w.Studio()
	scenario(t, w, studio, "claude", "mixed flow", plansForTwoTools)
	scenario(t, w, studio, "codex", "play with schemas", checksStructuredAnswers)
	scenario(t, w, studio, "codex", "ticket", getsTheProjectsGuide)
}

// The mock plans a goal that is JSON as exactly that.
func plansForTwoTools(u *user) {
	r := u.start(`{"ops": [
		{"id": "survey", "task": "write: survey.txt done\nReply with exactly: Two sheds."},
		{"id": "count", "tool": "codex", "task": "write: count.txt done\nReply with exactly: Three fences."},
		{"id": "same-tool", "depends_on": ["survey"], "inherit_context": true, "task": "history"},
		{"id": "other-tool", "tool": "codex", "depends_on": ["survey", "count"], "inherit_context": true, "task": "Reply with exactly: Five things."}
	]}`, "kind", "flow")
	r.card(".txt").allow()
	r.card(".txt").allow()
	contains(u, r.answer(), "Two sheds.", "Three fences.", "Five things.")
	u.wantFile("survey.txt", "done\n")
	u.wantFile("count.txt", "done\n")

	results, tools := map[string]string{}, map[string]string{}
	for _, branch := range r.state().Branches {
		tools[branch.Name] = branch.Tool
		for _, turn := range r.turns() {
			if turn.BranchID == branch.ID {
				results[branch.Name] = turn.Result
			}
		}
	}
	equal(u, "the tools", lines(tools["survey"], tools["count"], tools["same-tool"], tools["other-tool"]), lines("claude", "codex", "claude", "codex"))
	contains(u, results["same-tool"], "1. write: survey.txt done")
	// Codex cannot fork Claude Code's session, so it gets the transcript.
	u.wantSent("You are Codex", "You are taking over this conversation", "survey.txt", "Three fences.")
	equal(u, "completed ops", r.page().Find(`[data-op="other-tool"][data-status="completed"]`).Length() > 0, true)
}

func checksStructuredAnswers(u *user) {
	u.write(".operator/playbooks/count.playbook.yaml", `name: count
prompt: Count things.
steps:
  - id: sheds
    tool: claude
    jsonSchema: &count {type: object, required: [count], properties: {count: {type: integer}}}
    task: |
      correction: {"count": 2}
      Reply with exactly: {"count": "a few"}
  - id: fences
    tool: codex
    depends_on: [sheds]
    jsonSchema: *count
    task: |
      Reply with exactly: {"count": 3}
`)
	u.operator("play", "count", "--save", u.path("results"))
	for op, count := range map[string]string{"sheds": "2", "fences": "3"} {
		saved := u.world.Read(u.path(filepath.Join("results", op, op+".json")))
		equal(u, op+".json", strings.Join(strings.Fields(saved), ""), `{"count":`+count+`}`)
	}
	contains(u, u.world.Read(u.path("results/synthesis.md")), "sheds", "fences")
	u.wantSent("Correct your last answer.", "a few", "integer")
}

func getsTheProjectsGuide(u *user) {
	u.write("CLAUDE.md", "Every fence is painted green.")
	u.write("AGENTS.md", "Every gate is painted white.")
	u.write(".tickets/queue/fence.md", "# Mend the fence\n\nwrite: fence.txt mended\n")
	u.commit()
	r := u.follow(u.operator("ticket", "launch", "fence.md", "--tool", u.tool).ID("run"))
	r.ends(store.Completed)
	u.wantSent("Mend the fence", cmp.Or(map[string]string{"claude": "Every fence is painted green."}[u.tool], "Every gate is painted white."))

	state := r.state()
	equal(u, "the tool", state.Run.Tool, u.tool)
	equal(u, "the stage", state.Ticket.Stage, store.StageReview)
	equal(u, "the worktree's file", u.world.Read(state.Worktree.Path+"/fence.txt"), "mended\n")
}
