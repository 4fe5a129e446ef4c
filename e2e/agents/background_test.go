package agents

import (
	"strconv"
	"strings"

	"operator/e2e/rig"
	"operator/store"
	"operator/store/transcript"
)

// A server outlives its turn and the Stop of a later one, in which a subagent waits at a card, and a refused command.
func worksInTheBackground(u *user) {
	r := u.start(`call: Bash {"command":"echo $$ > server; echo listening; exec sleep 600","run_in_background":true}`, "keep_open", "true")
	r.card("sleep 600").allow()
	r.ends(store.Completed)
	rig.Eventually(u, "the server's output", func() bool {
		tasks := r.state().Tasks
		return len(tasks) == 1 && tasks[0].Output == "listening\n"
	})
	server, err := strconv.Atoi(strings.TrimSpace(u.world.Read(u.path("server"))))
	u.check(err)

	r.send(`call: Agent {"description":"Help","subagent_type":"general-purpose","run_in_background":true,"prompt":"run: touch helped"}`, "keep_open", "true")
	rig.Eventually(u, "the agent's own turn", func() bool {
		turns := r.turns()
		return len(turns) == 3 && turns[2].Role == transcript.RoleOwn && turns[2].Status == store.AwaitingInput
	})
	r.card("touch helped")
	r.stop()
	contains(u, r.send("/clear", "keep_open", "true", "expand", "true").ends(store.Failed).Reason, "own terminal")
	equal(u, "the next answer", r.send("Reply with exactly: calm", "keep_open", "true").answer(), "calm")
	equal(u, "turns", len(r.turns()), 5)
	equal(u, "the server is gone", gone(server), false)
	u.wantNoFile("helped")

	u.post("/runs/" + r.id + "/stop")
	rig.Eventually(u, "the server's end", func() bool { return gone(server) })
}
