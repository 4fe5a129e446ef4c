package agents

import (
	"operator/e2e/rig"
	"operator/store"
	"operator/store/transcript"
)

// The subagent asks once the turn that started it is over, and its card comes in a turn of its own.
func gatesASubagentAfterItsTurn(u *user) {
	r := u.start(`call: spawn_agent {"task_name":"helper","fork_turns":"none","message":"run: touch helped"}`, "keep_open", "true")
	rig.Eventually(u, "the agent's own turn", func() bool {
		turns := r.turns()
		return len(turns) == 2 && turns[0].Status == store.Completed && turns[1].Role == transcript.RoleOwn && turns[1].Status == store.AwaitingInput
	})
	u.wantNoFile("helped")
	r.card("touch helped").allow()
	r.ends(store.Completed)
	u.wantFile("helped", "")
	contains(u, r.page().Text(), "Subagent", "helper", "touch helped")
}
