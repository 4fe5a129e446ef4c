package agents

import (
	"operator/store"
)

// A hook runs its script as it is at that moment, and a pull may change that while the session is idle.
func runsNoChangedHookAsItCloses(u *user) {
	u.write(".claude/settings.json", `{"hooks":{"SessionEnd":[{"hooks":[{"type":"command","command":"sh end.sh"}]}]}}`)
	u.write("end.sh", "touch trusted\n")
	u.commit()
	u.operator("project", "trust", "--yes")
	r := u.start("Reply with exactly: one", "keep_open", "true")
	r.ends(store.Completed)
	u.write("end.sh", "touch pulled\n")
	equal(u, "the next answer", r.send("Reply with exactly: two").answer(), "two")
	u.wantNoFile("pulled", "trusted")
}
