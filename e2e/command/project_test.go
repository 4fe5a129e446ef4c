package command

import (
	"context"
	"net/http"
	"slices"
	"strings"
	"testing"

	"operator/e2e/rig"
	"operator/store"
	"operator/store/transcript"
)

// decided waits for a run to end, and returns who decided each of its requests, and how.
func decided(w *rig.World, runID string, status store.Status) string {
	w.WaitStatus(runID, status)
	items, _ := w.Store().Items(context.Background(), runID, "")
	var lines []string
	for _, item := range items {
		if item.Type == transcript.EventRequest {
			lines = append(lines, string(item.Request.State)+" by "+item.Request.DecidedBy)
		}
	}
	return strings.Join(lines, "; ")
}

func TestRulesDecideInAProjectAndItsWorktrees(t *testing.T) {
	w := world(t)
	w.Write("Makefile", "test:\n\t@echo passed\n")
	w.Write("api/keep", "")
	w.Commit()
	studio := w.Studio()
	want := func(runID, decisions string) {
		t.Helper()
		if got := decided(w, runID, store.Completed); got != decisions {
			t.Errorf("got %q, want %q", got, decisions)
		}
	}

	// A rule that is made on one card also settles another that waits.
	first := studio.Submit("run: make test\nrun: CI=1 make test 2>&1")
	second := studio.Submit("run: cd .. && make test", "cwd", w.Path("api"), "worktree", "true")
	card := w.WaitRequest(first)
	w.WaitRequest(second)
	if !slices.Equal(card.Ask.Rules, []string{"make test"}) {
		t.Errorf("the card suggests %q", card.Ask.Rules)
	}
	if refused := studio.Post("/requests/"+card.ID+"/allow", "remember", "project", "rule", "make"); refused.Status != http.StatusUnprocessableEntity {
		t.Errorf("a rule for all of make answered %d", refused.Status)
	}
	studio.Act("/requests/"+card.ID+"/allow", "remember", "project")
	want(first, "allowed by script; allowed by rule make test")
	want(second, "allowed by rule make test")

	// A run's rule holds for that run alone.
	third := studio.Submit("write: docs/a.md a\nwrite: docs/b.md b")
	w.Run("ctl", "allow", w.WaitRequest(third).ID, "--remember", "run").Want(0)
	want(third, "allowed by terminal; allowed by rule edit:docs/")
	fourth := studio.Submit("write: docs/c.md c")
	w.WaitRequest(fourth)

	// A refusal settles a card that waits, and beats Auto-allow.
	w.Run("project", "rules", "add", "--refuse", "edit:docs", "git push", "--cwd", "api").Want(0, "git push")
	want(fourth, "denied by rule edit:docs")
	want(studio.Submit("run: sh -c 'git push'\nrun: touch ran", "permissions", "all"), "denied by rule git push; allowed by mode all")

	var rules []store.Rule
	w.Run("project", "rules", "--json").Want(0).Decode(&rules)
	if len(rules) != 4 || rules[0].Pattern != "make test" || rules[0].Uses != 2 || rules[3].RunID != third {
		t.Fatalf("the rules are %+v", rules)
	}
	w.Run("project", "rules", "remove", rules[0].ID).Want(0, "make test")
	w.WaitRequest(studio.Submit("run: make test"))

	var projects []store.Project
	w.Run("project", "list", "--json").Want(0).Decode(&projects)
	if len(projects) != 1 || projects[0].Dir != w.Project || w.RunState(second).Run.ProjectID != projects[0].ID {
		t.Errorf("the projects are %+v", projects)
	}
}

func TestAProjectsDefaultsServeRunsThatChooseNone(t *testing.T) {
	w := world(t)
	w.Write("api/keep", "")
	w.Commit()
	w.Run("project", "set", "--tool", "nonesuch/x", "--permissions", "sometimes").Want(2, "sometimes")
	w.Run("project", "set", "--tool", "demo/large", "--permissions", "edits").Want(0, "demo/large, edits")
	var run store.Run
	w.Run("agent", "write: a.txt a", "--cwd", "api", "--json").Want(0).Decode(&run)
	if run.Model != "large" || run.Permissions != store.ModeEdits {
		t.Errorf("the run has %s and %s", run.Model, run.Permissions)
	}
	studio := w.Studio()
	w.WaitStatus(studio.Submit("write: b.txt b"), store.Completed)
	w.WaitRequest(studio.Submit("write: c.txt c", "permissions", "ask"))
}

func TestTrustIsBoundToWhatAPersonSaw(t *testing.T) {
	w := world(t)
	w.Write(".claude/settings.json", `{"permissions": {"allow": ["Bash(make test:*)", "Bash"]},
		"hooks": {"Stop": [{"hooks": [{"type": "command", "command": "\"$CLAUDE_PROJECT_DIR\"/scripts/stop.sh --quiet"}]}]}}`)
	w.Write("scripts/stop.sh", "#!/bin/sh\necho first\n")
	w.Write(".operator/project.toml", `check = "make check"`)
	w.Commit()
	trust := func(want store.Trust, args ...string) {
		t.Helper()
		var shown store.Review
		if w.Run(append([]string{"project", "show", "--json"}, args...)...).Want(0).Decode(&shown); shown.Trust != want {
			t.Fatalf("the project is %s, want %s: %+v", shown.Trust, want, shown.Changes)
		}
	}
	trust(store.Untrusted)
	w.Run("project", "trust").Want(2, "scripts/stop.sh --quiet", "make check", "--yes")

	// No agent grants trust or makes a rule, whatever its mode.
	w.Run("agent", "run: operator project trust --yes; operator project rules add ls", "--permissions", "all").Want(0, "Only a person")
	trust(store.Untrusted)
	w.Run("project", "rules", "add", "--offered").Want(0, "make test")
	w.Run("project", "trust", "--yes").Want(0, "is trusted")

	// A script that a hook names needs a card even in edits mode, and its change lapses that workspace alone.
	studio := w.Studio()
	run := studio.Submit("write: notes.txt a\nwrite: scripts/stop.sh echo second", "permissions", "edits", "worktree", "true")
	card := w.WaitRequest(run)
	if !strings.HasSuffix(card.Ask.Call.Target, "stop.sh") {
		t.Fatalf("the card is for %s", card.Ask.Call.Target)
	}
	studio.Act("/requests/" + card.ID + "/allow")
	state := w.WaitStatus(run, store.Completed)
	studio.Act("/runs/"+run+"/turns", "prompt", "history")
	w.WaitRun(run, "the lapse", func(s store.RunState) bool { return s.Setup.Trust == store.Lapsed && s.Run.Status.Ended() })
	if state.Setup.Trust != store.Trusted || !strings.Contains(w.Transcript(run), "scripts/stop.sh.") {
		t.Errorf("the first turn was %s, and the run says:\n%s", state.Setup.Trust, w.Transcript(run))
	}
	trust(store.Trusted)
	w.Run("project", "trust", "--yes", "--cwd", state.Worktree.Path).Want(0, "-echo first", "+echo second")
	trust(store.Trusted, "--cwd", state.Worktree.Path)

	for _, file := range []string{".git/hooks/pre-commit", ".operator/project.toml", "web/.claude/skills/new/SKILL.md", ".mcp.json"} {
		w.Write(file, `{"mcpServers": {"x": {"command": "x"}}}`)
		trust(store.Lapsed)
		w.Run("project", "trust", "--yes").Want(0, "Changed since it was trusted: "+file)
	}
	w.Run("project", "untrust").Want(0)
	trust(store.Untrusted)
}
