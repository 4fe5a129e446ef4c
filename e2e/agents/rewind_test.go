package agents

import "operator/store"

// The agent's own session is cut at a turn, so its history has no transcript in it.
func rewindsTheSession(u *user) {
	const second = "run: echo made >made.txt"
	u.world.Git("init", "-q", u.dir)
	r := u.start("Reply with exactly: shared", "keep_open", "true")
	r.ends(store.Completed)
	turn := r.send(second, "permissions", "all", "keep_open", "true").ends(store.Completed)
	u.wantFile("made.txt", "made\n")

	undo := u.studio.Act("/runs/"+r.id+"/rewind", "turn", turn.ID, "confirm", "true").Header.Get("Operator-Rewind-Id")
	u.wantNoFile("made.txt")
	equal(u, "what is remembered", r.send("history").answer(), sharedHistory)

	u.post("/runs/"+r.id+"/rewind", "turn", undo, "confirm", "true")
	u.wantFile("made.txt", "made\n")
	equal(u, "what is remembered after the undo", r.send("history").answer(), sharedHistory+"\n2. "+second)
	equal(u, "branches", len(r.state().Branches), 1)
}
