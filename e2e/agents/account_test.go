package agents

import (
	"testing"
	"time"

	"operator/store"
	"operator/store/transcript"
)

// TestAccounts has a studio of its own, since each scenario holds its tool's whole queue.
func TestAccounts(t *testing.T) {
	t.Parallel()
	tools := []string{"claude", "codex"}
	if soak {
		tools = append(tools, "gemini", "opencode")
	}
	w := newWorld(t, "", tools...)
	studio := w.Studio()
	for _, tool := range tools {
		scenario(t, w, studio, tool, "account", func(u *user) {
			if tool != "opencode" {
				namesItsReset(u)
				studio.Act("/limits/try", "tool", tool)
			}
			saysHowToLogIn(u)
		})
	}
}

func namesItsReset(u *user) {
	equal(u, "the cause", u.start("limit: 7200").ends(store.Failed).Cause, transcript.CauseLimit)
	contains(u, u.operator("limits").Stdout, u.tool)
	holds, err := u.world.Store().AccountHolds(u.Context())
	u.check(err)
	for _, h := range holds {
		if wait := time.Until(h.Until); h.Tool == u.tool && (!h.Stated || wait < 119*time.Minute || wait > 150*time.Minute) {
			u.Fatalf("the hold lasts %s: %s", wait, h.Reason)
		}
	}
}

func saysHowToLogIn(u *user) {
	fix := map[string]string{"claude": "claude auth login", "codex": "codex login", "gemini": "run `gemini`", "opencode": "opencode auth login"}[u.tool]
	r := u.start("status: 401")
	contains(u, r.ends(store.Failed).Reason, "not logged in", fix)
	contains(u, r.page().Text(), "not logged in", "Retry", "Continue once logged in")
	contains(u, u.start("Reply with exactly: later").state().Run.Reason, "Waiting for a login", fix)
}
