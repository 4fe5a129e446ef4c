package command

import (
	"context"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"operator/e2e/rig"
	"operator/store"
)

// history drives one run of the demo agent in a repository.
type history struct {
	*rig.World
	t      *testing.T
	studio *rig.Studio
	run    string
}

func newHistory(t *testing.T) history {
	t.Parallel()
	h := history{World: rig.New(t), t: t}
	h.Write("a", "1\n")
	h.Write("app/b", "1\n")
	h.Commit()
	h.studio = h.Studio()
	return h
}

func (h history) start(prompt string, fields ...string) (history, store.Turn) {
	h.run = h.studio.Submit(prompt, append(fields, "tool", "demo", "permissions", "all")...)
	return h, h.last()
}

func (h history) act(action string, fields ...string) rig.Response {
	h.t.Helper()
	return h.studio.Act("/runs/"+h.run+"/"+action, append(fields, "permissions", "all", "confirm", "true")...)
}

func (h history) send(prompt string) store.Turn {
	h.act("turns", "prompt", prompt)
	return h.last()
}

func (h history) last() store.Turn {
	h.WaitRun(h.run, "its end", func(s store.RunState) bool { return s.Run.Status.Ended() })
	turns, err := h.Store().Turns(h.t.Context(), h.run)
	h.check(err)
	return turns[len(turns)-1]
}

func (h history) check(err error) {
	h.t.Helper()
	if err != nil {
		h.t.Fatal(err)
	}
}

func (h history) changed(scope store.ChangeScope, want string) store.ChangeSet {
	h.t.Helper()
	set, err := h.Store().ChangeSet(h.t.Context(), h.run, scope)
	h.check(err)
	var paths []string
	for _, c := range set.Files {
		paths = append(paths, c.Path)
	}
	h.same("the changes of "+string(scope), strings.Join(paths, " "), want)
	return set
}

func (h history) same(what, got, want string) {
	h.t.Helper()
	if got != want {
		h.t.Fatalf("%s: got %q, want %q", what, got, want)
	}
}

// says wants each text in got, and none that starts with a "!".
func (h history) says(got string, texts ...string) {
	h.t.Helper()
	for _, text := range texts {
		if text, not := strings.CutPrefix(text, "!"); strings.Contains(got, text) == not {
			h.t.Fatalf("%q is there: %t\n%s", text, not, got)
		}
	}
}

func (h history) refused(status int, text string, fields ...string) {
	h.t.Helper()
	answer := h.studio.Post("/runs/"+h.run+"/rewind", fields...)
	h.same("the status", http.StatusText(answer.Status), http.StatusText(status))
	h.says(answer.Text(), text)
}

func TestRewindInACheckout(t *testing.T) {
	h, first := newHistory(t).start("run: echo 2 >a")
	h.Write("mine", "mine\n")
	h.check(h.Store().MarkReviewed(t.Context(), h.run, ""))
	second := h.send("run: echo 2 >app/b; echo new >c")
	h.changed(store.ChangeScope(first.ID), "a")
	h.changed(store.ChangesSinceReview, "app/b c")
	text, err := h.Store().FileText(t.Context(), store.FileAt{RunID: h.run, Side: h.changed(store.ChangesInAll, "a app/b c").Old, Path: "a"})
	h.check(err)
	h.same("the old text", text, "1\n")

	h.Write("c", "edited\n")
	h.Write("mine", "more\n")
	h.says(h.studio.Get("/runs/"+h.run+"/rewind?turn="+second.ID).Text(), "Someone else has changed it", "only someone else changed it", "forgets 1 turn")
	h.refused(http.StatusUnprocessableEntity, "delete c (someone else", "turn", second.ID)
	h.refused(http.StatusConflict, "changed since this was shown", "turn", second.ID, "confirm", "true", "seen", "stale")
	other := h.studio.Submit("run: true", "tool", "demo", "cwd", h.Path("app"))
	h.WaitRequest(other)
	h.refused(http.StatusConflict, "at work in the same files", "turn", second.ID, "confirm", "true")
	h.studio.Act("/runs/" + other + "/stop")
	h.WaitStatus(other, store.Cancelled)
	h.Run("ctl", "rewind", second.ID).Want(2, "app/b", "--confirm")

	undo := h.Run("ctl", "rewind", second.ID, "--confirm").Want(0).ID("rew")
	h.same("the files", h.Read("a")+h.Read("app/b")+h.Read("mine")+h.Read("c"), "2\n1\nmore\n")
	h.Run("ctl", "rewind", second.ID, "--confirm").Want(0, "nothing to rewind")
	h.changed(store.ChangesInAll, "a")
	h.says(h.studio.Get("/runs/"+h.run).Body, "data-rewound", "echo new", undo)
	h.send("Reply with exactly: told")
	h.says(h.send("history").Result, "echo 2 >a", "!echo new")

	h.act("rewind", "turn", undo)
	h.same("the files after the undo", h.Read("app/b")+h.Read("c"), "2\nedited\n")
	h.check(h.Store().RevertFile(t.Context(), h.run, "c"))
	h.changed(store.ChangesInAll, "a app/b")

	h.act("fork", "turn", first.ID, "prompt", "Reply with exactly: told")
	h.last()
	h.says(h.send("history").Result, "echo 2 >a", "!echo new")
	var forked struct{ ID string }
	h.Run("agent", "-r", h.run, "--fork", "--turn", first.ID, "--worktree", "--prompt", "Reply with exactly: told", "--json").Want(0).Decode(&forked)
	h.Run("agent", "-r", forked.ID, "--prompt", "history").Want(0, "echo 2 >a")
	trees, _ := filepath.Glob(h.State + "/worktrees/*")
	h.same("the fork's files", h.Read(trees[0]+"/a")+h.Read(trees[0]+"/app/b"), "2\n1\n")

	for range 2 {
		h.act("rewind", "turn", first.ID, "prompt", "run: echo 3 >>a", "key", "once")
		h.last()
	}
	h.same("the files after an edit", h.Read("a")+h.Read("app/b"), "1\n3\n1\n")
	h.Run("ctl", "rewind", h.last().ID, "--confirm", "--prompt", "run: echo 4 >>a", "--permissions", "all").Want(0)
	h.same("the files after an edit by command", h.Read("a"), "1\n4\n")
	h.act("delete")
	rig.Eventually(t, "the space to be freed", func() bool { return !h.Exists(h.State + "/points/" + h.run) })
}

func TestRewindSparesSiblingsAndSurvivesFaults(t *testing.T) {
	h := newHistory(t)
	h, first := h.start("run: echo 2 >b; echo 2 >c; echo 2 >../a", "cwd", h.Path("app"))

	// The command dies once the rewind is stored, and a runner finishes it.
	_, err := h.Store().Rewind(t.Context(), store.Rewind{RunID: h.run, Target: first.ID}, func(context.Context, store.Rewind) (store.RewindPlan, error) {
		return store.RewindPlan{Changing: 1}, nil
	})
	h.check(err)
	second := h.send("run: cat b >seen")
	h.same("the files", h.Read("a")+h.Read("app/seen")+h.Read("app/c"), "2\n1\n")

	h.check(os.Rename(h.Path(".git/config"), h.Path("config")))
	h.Write(".git/config", "[broken")
	third := h.send("run: echo 3 >b; mv ../config ../.git/config")
	h.says(h.Transcript(h.run), "No restore point could be taken")
	h.refused(http.StatusConflict, "No restore point could be taken", "turn", third.ID, "confirm", "true")

	objects, _ := filepath.Glob(h.State + "/points/" + h.run + "/objects/??")
	for _, dir := range objects {
		h.check(os.RemoveAll(dir))
	}
	h.refused(http.StatusConflict, "cannot be read, so nothing was changed", "turn", second.ID, "confirm", "true")
	h.same("the files", h.Read("app/b")+h.Read("app/seen"), "3\n1\n")
	h.act("rewind", "turn", second.ID, "restore", "conversation")
}

func TestAWorktreesChanges(t *testing.T) {
	h := newHistory(t)
	h.Write(".gitattributes", "a eol=crlf\n")
	h.Commit()
	objects := h.Git("count-objects")
	h, _ = h.start("run: echo 2 >a; echo new >c; truncate -s 11M large", "worktree", "true")
	tree := h.RunState(h.run).Worktree.Path
	shown := h.changed(store.ChangesInAll, "a c large")
	h.same("the repository's objects", h.Git("count-objects"), objects)
	h.Git("-C", tree, "add", "-A")
	h.same("the tree that was shown", shown.Tree, strings.TrimSpace(h.Git("-C", tree, "write-tree")))
	h.Git("-C", tree, "reset", "-q")
	h.check(h.Store().RevertFile(t.Context(), h.run, "a"))
	h.same("the reverted file", h.Read(tree+"/a"), "1\r\n")

	h.check(h.Store().MarkReviewed(t.Context(), h.run, ""))
	h.Write("theirs", "1\n")
	h.Commit()
	h.send("run: git merge -q " + strings.TrimSpace(h.Git("rev-parse", "HEAD")) + " && echo 2 >app/b")
	h.changed(store.ChangesInAll, "app/b c large")
	h.changed(store.ChangesSinceReview, "app/b")

	h.same("the status", string(h.send("run: rm -rf '"+tree+"'").Status), string(store.Failed))
	h.says(h.changed(store.ChangesInAll, "app/b c large").Problem, "folder is gone")
}

func TestGoingBackSparesOtherPeoplesWork(t *testing.T) {
	h := newHistory(t)
	h, _ = h.start("run: echo mine >a; echo mine >c", "worktree", "true")
	tree := h.RunState(h.run).Worktree.Path
	h.Write("a", "theirs\n")
	h.Write("theirs", "1\n")
	h.Commit()
	h.send("run: git commit -qam mine; git merge main")
	aborting := h.send("run: git merge --abort; echo later >a")
	h.says(h.studio.Get("/runs/"+h.run+"/rewind?turn="+aborting.ID).Text(), "theirs", "!merged in")
	h.send("run: git checkout -q a")
	merging := h.send("run: git merge main; echo both >a; git commit -qam merged; echo 2 >app/b")
	fork := h.Run("agent", "-r", h.run, "--fork", "--turn", merging.ID, "--worktree", "hello").Want(0).ID("run")
	history{World: h.World, t: t, run: fork}.changed(store.ChangesInAll, "a app/b c")
	h.Run("ctl", "rewind", merging.ID, "--confirm").Want(0, "merged in")
	h.changed(store.ChangesInAll, "a c")
	h.same("the merged files", h.Read(tree+"/a")+h.Read(tree+"/theirs"), "both\n1\n")

	h.Write(tree+"/c", "mine\nthe owner's\n")
	h.Run("ctl", "revert", h.run, "c").Want(1, "changed since it was shown")
	h.Run("ctl", "changes", h.run).Want(0, "+the owner's")
	h.Run("ctl", "revert", h.run, "c").Want(0)
	h.changed(store.ChangesInAll, "a")

	h.Write(".gitignore", ".env\n")
	h.Write(".env", "SECRET\n")
	h.Commit()
	h, _ = h.start("run: echo 2 >a; : >.gitignore")
	h.says(h.Run("ctl", "changes", h.run).Want(0).Stdout, ".env", "ignored it before", "!SECRET")
	h.Write("a", "2\nthe owner's\n")
	h.Run("ctl", "revert", h.run, "a").Want(1, "someone else has changed it")
	h.same("the owner's edit", h.Read("a"), "2\nthe owner's\n")
}
