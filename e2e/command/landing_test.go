package command

import (
	"strings"
	"testing"

	"operator/e2e/rig"
	"operator/store"
)

func writeHook(w *rig.World, name, script string) {
	w.Write(".git/hooks/"+name, "#!/bin/sh\n"+script+"\n")
}

func TestThePageMergesWhatItShowedAndTheTalkGoesOn(t *testing.T) {
	w := world(t)
	w.Commit()
	studio := w.Studio()
	id := studio.Submit("write: one.txt hello", "worktree", "true", "permissions", "all")
	tree := w.WaitStatus(id, store.Completed).Worktree
	merge := func(status int, more ...string) {
		t.Helper()
		page := studio.Get("/runs/" + id + "?view=changes")
		for _, name := range []string{"tree", "target"} {
			more = append(more, name, page.Find(`form[action$="/merge"] [name=`+name+`]`).AttrOr("value", "missing"))
		}
		if got := studio.Post("/runs/"+id+"/merge", more...); got.Status != status {
			t.Fatalf("Merge gave %d, want %d: %s", got.Status, status, w.RunState(id).Worktree.Problem)
		}
	}
	writeHook(w, "pre-commit", "exit 1") // which an untrusted project may not run
	w.Write("unrelated.txt", "mine")
	w.Write(tree.Path+"/late.txt", "unseen")
	merge(409)
	w.Git("switch", "-qc", "release")
	merge(409)
	merge(303, "message", "Say hello\r\n\r\nTwice.", "squash", "true")
	equal(t, "the commit", w.Git("log", "-1", "--format=%B%D", "--name-only"), "Say hello\n\nTwice.\nHEAD -> release\n\nlate.txt\none.txt")

	studio.Act("/runs/"+id+"/turns", "prompt", "run: cat one.txt >two.txt", "permissions", "all")
	w.WaitStatus(id, store.Completed)
	if changes := w.Run("ctl", "changes", id).Want(0, "two.txt", "+hello", "--target release").Stdout; strings.Contains(changes, "late.txt") {
		t.Errorf("what has landed is shown again:\n%s", changes)
	}
	w.Run("monitor").Want(0, "awaits review")
	merge(303)
	equal(t, "the later work's message", w.Git("log", "-1", "--format=%B"), "run: cat one.txt >two.txt")
	equal(t, "the offers to revert what has landed", studio.Get("/runs/"+id+"?view=changes").Find(`[action*="/revert"]`).Length(), 0)
	equal(t, "the status", w.Git("status", "--short"), "?? unrelated.txt")
	equal(t, "the git branches", w.Git("branch"), "main\n* release")

	studio.Act("/runs/"+id+"/turns", "prompt", `run: rm -rf "$PWD"`, "permissions", "all")
	wantText(t, "the reason", w.WaitStatus(id, store.Failed).Run.Reason, "deleted")
}

func TestHooksAndConflictsGoBackToTheAgent(t *testing.T) {
	w := world(t)
	w.Write("shared.txt", "start\n")
	w.Commit()
	// The demo agent obeys this hook's complaint.
	writeHook(w, "pre-commit", `git diff --cached | grep -q '^+bad' || exit 0; echo "write: new.txt good"; exit 1`)
	writeHook(w, "commit-msg", `printf '\nChecked: yes\n' >>"$1"`)
	writeHook(w, "post-merge", `echo "$1" >.git/merged`)
	w.Run("project", "trust", "--yes").Want(0)
	id := w.Run("agent", "--worktree", "--permissions", "edits", "write: new.txt bad").Want(0).ID("run")
	w.Run("ctl", "resolve", id).Want(1, "No conflict")
	w.Run("ctl", "merge", id).Want(1, "hook failed", "write: new.txt good", "ctl resolve")
	w.Run("ctl", "resolve", id).Want(0)
	writeHook(w, "post-commit", "true")
	w.Run("ctl", "merge", id).Want(1, "post-commit has changed")
	w.Run("project", "trust", "--yes").Want(0)
	w.Run("ctl", "merge", id, "-m", "Add it").Want(0, "Merged.")
	equal(t, "what landed", w.Git("log", "-1", "--format=%B")+w.Read("new.txt")+w.Read(".git/merged"), "Add it\n\nChecked: yes"+"good\n0\n")

	flow := w.Run("flow", "--worktree", "--permissions", "edits", "--save", "results", planned(op("a", "write: shared.txt theirs"))).Want(0).ID("run")
	w.Run("ctl", "comment", flow, "shared.txt:1", "write: shared.txt mended").Want(0)
	w.Run("ctl", "comments", flow, "--send").Want(0)
	w.Run("ctl", "changes", flow).Want(0, "+mended")
	w.Write("shared.txt", "ours\n")
	w.Git("commit", "-qam", "Ours")
	w.Run("ctl", "merge", flow).Want(1, "conflict with main", "shared.txt")
	w.Run("ctl", "resolve", flow).Want(0)
	state, command := w.RunState(flow), "git merge "+w.Git("rev-parse", "--short=12", "HEAD")
	wantText(t, "the transcript", w.Transcript(flow), command)
	equal(t, "the flow", state.Run.Status, store.Completed)
	w.Shell("cd '" + state.Worktree.Path + "'; git config user.name Agent; git config user.email agent@example.com; " + command + "; echo both >shared.txt; git add .").Want(0)
	w.Run("ctl", "merge", flow).Want(0)
	equal(t, "the resolved file", w.Read("shared.txt"), "both\n")
	w.Run("ctl", "comments", flow, "--send", "--prompt", "More.").Want(1, "worktree is merged")

	failed := w.Run("agent", "--worktree", "fail: no").Want(1).ID("run")
	w.Run("ctl", "merge", failed).Want(1, "no changes")
	w.Run("ctl", "merge", w.Run("agent", "--worktree", "hello").Want(0).ID("run")).Want(0, "nothing to merge")
}

func TestASandboxedRunsHooksAreConfined(t *testing.T) {
	w := world(t)
	// As with husky, git's folder of hooks is ignored, so the worktree lacks it.
	w.Write(".husky/_/.gitignore", "*\n")
	w.Write(".husky/_/commit-msg", "#!/bin/sh\n"+`sh "$(dirname "$0")/../commit-msg" "$1"`)
	w.Write(".husky/_/post-merge", "#!/bin/sh\ntouch escaped\n")
	w.Write(".husky/commit-msg", `touch '`+w.Path("escaped")+`'; git diff --cached --name-only >>"$1"`)
	w.Commit()
	w.Git("config", "core.hooksPath", ".husky/_")
	w.Run("project", "trust", "--yes").Want(0)
	run := w.Run("agent", "--worktree", "--permissions", "sandbox",
		"run: echo 1 >one && git add one && git commit -qnm inside && echo aside >one && git stash -q && echo 2 >two")
	w.Run("ctl", "merge", run.Want(0).ID("run"), "-m", "Staged:").Want(0)
	equal(t, "the history", w.Git("log", "-2", "--format=%s"), "Staged: two\ninside")
	equal(t, "whether a hook wrote outside", w.Exists("escaped"), false)
	equal(t, "the sandbox's stash", w.Git("show", w.Git("for-each-ref", "--format=%(refname)", "refs/sandbox")+":one"), "aside")
}

func TestAMergeThatWaitsInTheSandboxHoldsUpLanding(t *testing.T) {
	w := world(t)
	w.Write("shared", "start\n")
	w.Commit()
	id := w.Run("agent", "--worktree", "--permissions", "sandbox", "run: echo mine >shared; git commit -qam mine").Want(0).ID("run")
	w.Write("shared", "theirs\n")
	w.Write("colleague", "1\n")
	w.Commit()
	w.Run("agent", "-r", id, "run: git merge main").Want(0)
	equal(t, "whether the colleague's file counts as the run's", strings.Contains(w.Run("ctl", "changes", id).Want(0, "shared").Stdout, "colleague"), false)
	w.Run("ctl", "merge", id).Want(1, "unfinished", "ctl resolve")
	w.Run("agent", "-r", id, "run: echo both >shared; git commit -qam merged").Want(0)
	w.Run("ctl", "merge", id).Want(0, "Merged.")
	equal(t, "the files", w.Read("shared")+w.Read("colleague"), "both\n1\n")
}
