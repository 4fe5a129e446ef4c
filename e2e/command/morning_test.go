package command

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"operator/e2e/rig"
	"operator/store"
)

// atMostOneSeat fails when two runs that each pass have both added a seat.
const atMostOneSeat = `test "$(ls | grep -c seat)" -le 1`

func writeTicket(w *rig.World, name, front, text string) {
	w.Write(".tickets/queue/"+name+".md", fmt.Sprintf("---\ntitle: %s\n%s\n---\n%s\n", name, front, text))
}

// morning returns the titles in each group that has any.
func morning(w *rig.World, args ...string) (m store.Morning, groups string) {
	w.Run(append([]string{"morning", "--json"}, args...)...).Want(0).Decode(&m)
	for _, p := range m.Piles {
		if p.Count > 0 {
			groups += string(p.Standing) + ":"
			for _, run := range p.Runs {
				groups += " " + run.Title
			}
			groups += "; "
		}
	}
	return m, strings.TrimSuffix(groups, "; ")
}

func TestMergeAllChecksEachOnTopOfTheOthers(t *testing.T) {
	w := world(t)
	w.Write(".gitignore", ".tickets\n")
	w.Commit()
	writeTicket(w, "first", "priority: P0", "write: seat1 mine")
	writeTicket(w, "clash", "priority: P1", "write: seat1 theirs")
	writeTicket(w, "crowd", "priority: P2", "write: seat2 too")
	writeTicket(w, "last", "priority: P3", "write: last.txt fine")
	writeTicket(w, "later", "depends_on: first, last.md", "write: later.txt x")
	writeTicket(w, "loop", "depends_on: [loop]", "write: never.txt x")
	w.Run("ticket", "work", "--check", atMostOneSeat).Want(0, "later.md stays in the queue, because it waits for first.md, last.md to land", "loop.md → loop.md")
	w.Run("ticket", "launch", "loop").Want(2, "cycle")
	m, groups := morning(w, "--seen")
	equal(t, "the morning", groups, "ready: first clash crowd last")
	later := w.Start("ticket", "launch", "later")
	later.Expect("Waiting for first.md, last.md to land")

	w.Run("morning", "merge").Want(2, "4 runs", "--yes")
	w.Write("mine.txt", "uncommitted")
	w.Run("morning", "merge", "--yes").Want(1, "conflict with main: seat1", "check failed on top of main", "2 of 4 merged, 2 set aside.")
	equal(t, "the checkout", w.Git("ls-files")+w.Read("seat1")+w.Git("status", "--short"), ".gitignore\nlast.txt\nseat1"+"mine\n"+"?? mine.txt")
	equal(t, "the first parents", w.Git("rev-list", "--first-parent", "--count", "HEAD"), "3")
	ready := m.Pile(store.StandingReady).Runs
	equal(t, "what conflicts", w.Read(w.RunState(ready[1].ID).Worktree.Path+"/seat1"), "theirs\n")
	equal(t, "what fails", w.Read(w.RunState(ready[2].ID).Worktree.Path+"/seat2"), "too\n")

	tree := w.RunState(later.Wait().Want(0).ID("run")).Worktree
	equal(t, "the later ticket's base", tree.Base, w.Git("rev-parse", "HEAD"))
	_, groups = morning(w, "--seen")
	equal(t, "the morning after", groups, "set-aside: clash crowd; not-checked: later; done: last first")
	w.Run("morning").Want(0, "Set aside: 2", "operator ctl resolve "+ready[1].ID, "operator ctl resolve "+ready[2].ID)
	_, groups = morning(w)
	equal(t, "what is left once that is seen", groups, "set-aside: clash crowd; not-checked: later")
}

func TestMergeAllOutlastsARestartAndAMovingCheckout(t *testing.T) {
	w := world(t)
	w.Commit()
	// While the gate exists, a check says that it has begun and waits.
	gate := w.Path(".git/gate")
	check := fmt.Sprintf(`while test -e %s; do touch %[1]s.reached; sleep 0.02; done`, gate)
	atGate := func() {
		t.Helper()
		rig.Eventually(t, "a check at the gate", func() bool { return os.Remove(gate+".reached") == nil })
	}
	studio := w.Studio()
	var ids []string
	for _, name := range []string{"one", "two"} {
		ids = append(ids, studio.Submit("write: "+name+".txt x", "title", name, "worktree", "true", "permissions", "edits", "check", check))
		w.WaitStatus(ids[len(ids)-1], store.Completed)
	}
	form := func() (fields []string) {
		inputs := studio.Get("/morning").Find("#merge-ready [type=hidden]")
		for i := range inputs.Length() {
			fields = append(fields, inputs.Eq(i).AttrOr("name", ""), inputs.Eq(i).AttrOr("value", ""))
		}
		return fields
	}
	equal(t, "a merge of files that were not seen", studio.Post("/morning/merge", "run", ids[0]+":other").Status, 409)
	w.Write(".git/gate", "")
	stale := form()
	studio.Act("/morning/merge", stale...)
	atGate()
	w.Run("db", "backup", w.Home+"/backup").Want(0)
	restored := rig.New(t)
	restored.Run("db", "restore", w.Home+"/backup").Want(0)
	restored.Run("morning").Want(0, "0 of 2 merged, 2 stopped.")
	studio.Act("/morning/stop")
	w.WaitStatus(ids[0], store.Completed)
	studio.Act("/morning/merge", stale...)
	equal(t, "what a stale tab restarts", studio.Get("/morning").Find("[data-step=stopped]").Length(), 2)

	_ = os.Remove(gate)
	w.Run("ctl", "check", ids[0]).Want(0)
	w.Write(".git/gate", "")
	_ = os.Remove(gate + ".reached")
	fields := append(form(), "squash", "true")
	studio.Act("/morning/merge", fields...)
	studio.Act("/morning/merge", fields...)
	atGate()
	studio.Kill()
	studio = studio.Restart()
	rig.Eventually(t, "a second check", func() bool {
		turns, _ := w.Store().Turns(t.Context(), ids[0])
		return len(turns) == 5 && turns[4].Status == store.Running
	})
	w.Write("mine.txt", "x")
	w.Commit()
	_ = os.Remove(gate)
	w.WaitRun(ids[1], "its merge", func(s store.RunState) bool { return s.Worktree.State == store.TreeMerged })
	equal(t, "the commits", w.Git("log", "-2", "--format=%s")+w.Git("rev-list", "--count", "HEAD"), "two\none4")
	turns, _ := w.Store().Turns(t.Context(), ids[0])
	equal(t, "the turns, with a check on top of the commit that came between", len(turns), 6)
	equal(t, "the runs shown as merged", studio.Get("/morning").Find("[data-step=merged]").Length(), 2)
}

func TestMergeAllChecksASandboxedRunInside(t *testing.T) {
	w := world(t)
	w.Write(w.Home+"/outside", "")
	w.Write(".operator/project.toml", fmt.Sprintf("check = %q\n", "test ! -e "+w.Home+"/outside && git diff --quiet HEAD"))
	w.Commit()
	w.Run("project", "trust", "--yes").Want(0)
	id := w.Run("agent", "--worktree", "--permissions", "sandbox", "run: echo x >one.txt && git add . && git commit -qm One").Want(0).ID("run")
	w.Write("mine.txt", "x")
	w.Commit()
	w.Run("morning", "merge", id).Want(0, "1 of 1 merged.")
	equal(t, "the merged commit", w.Git("log", "-1", "--format=%s", "HEAD^2"), "One")
}
