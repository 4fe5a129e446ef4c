package faults

import (
	"context"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"operator/agentrunner/proc"
	"operator/e2e/rig"
	"operator/store"
)

// gitWithFuse is the real git, behind a script that counts down the number in
// a file and kills its caller at zero. That git call still goes ahead, as one
// does whose runner dies just after starting it.
const gitWithFuse = `#!/bin/sh
fuse=%s
if read -r left < "$fuse" && [ "$left" -gt 0 ]; then
	echo $((left - 1)) > "$fuse"
	if [ "$left" -eq 1 ]; then kill -9 "$PPID"; fi
fi
exec %s "$@"
`

// ticketTrial takes tickets from the queue to their end, with a runner that dies at a chosen step.
type ticketTrial struct {
	*trial
	project store.Board
	fuse    string
	// commitsLeft counts down like the fuse, just before and just after each commit.
	commitsLeft atomic.Int64
	current     atomic.Pointer[rig.Process]
	tickets     int
}

func newTicketTrial(t *testing.T) *ticketTrial {
	tr := &ticketTrial{trial: newTrial(t)}
	tr.project, tr.fuse = store.Board{Dir: tr.Project}, filepath.Join(tr.Home, "fuse")
	git, err := exec.LookPath("git")
	must(t, err)
	tr.Write(filepath.Join(tr.Home, "bin", "git"), fmt.Sprintf(gitWithFuse, proc.Quote(tr.fuse), proc.Quote(git)))
	tr.Write(tr.fuse, "0\n")
	tr.Write(".gitignore", ".tickets/\n")
	tr.Commit()

	tr.serve("--no-runner")
	tr.Setenv("PATH", filepath.Join(tr.Home, "bin")+":"+tr.Getenv("PATH"))
	tr.relay().atCommit(func() bool {
		last := tr.commitsLeft.Add(-1) == 0
		if last {
			tr.current.Load().Signal(os.Kill)
		}
		return last
	})
	tr.current.Store(tr.runner(tr.World))
	return tr
}

// until waits for a condition, and replaces the runner whenever it has died.
func (tr *ticketTrial) until(what string, condition func() bool) {
	tr.t.Helper()
	rig.Eventually(tr.t, what, func() bool {
		if tr.current.Load().Exited() {
			tr.current.Store(tr.runner(tr.World))
		}
		return condition()
	})
}

// ask makes a request of the runner once, as the board does, and waits until its job has ended.
func (tr *ticketTrial) ask(what string, request func(context.Context) error) {
	tr.t.Helper()
	var err error
	var done atomic.Bool
	var asking sync.WaitGroup
	defer asking.Wait()
	asking.Go(func() {
		for err = request(tr.t.Context()); store.CodeOf(err) == store.Unavailable; { // refused between two runners
			err = request(tr.t.Context())
		}
		done.Store(true)
	})
	tr.until(what, done.Load)
	must(tr.t, err)
}

// carry takes a new ticket to its end, and reports whether the runner died on the way.
func (tr *ticketTrial) carry(merge bool, lightFuse func()) (crashed bool) {
	tr.t.Helper()
	st, runner := tr.Store(), tr.current.Load()
	tr.tickets++
	file := fmt.Sprintf("work-%d.txt", tr.tickets)
	lightFuse()

	var ticket store.Ticket
	var sub store.Submission
	tr.ask("the ticket", func(ctx context.Context) (err error) {
		ticket, err = st.SubmitTicket(ctx, store.NewTicket{Project: tr.project, Title: file, Body: "write: " + file + " done"})
		return err
	})
	tr.ask("the launch", func(ctx context.Context) (err error) {
		sub, err = st.SubmitLaunch(ctx, store.Launch{TicketID: ticket.ID})
		return err
	})
	var state store.RunState
	tr.until("the work", func() bool {
		if state = tr.RunState(sub.RunID); state.Run.Status == store.Interrupted {
			tr.followUp(sub.RunID, "write: "+file+" done")
			return false
		}
		return state.Run.Status.Ended()
	})
	if state.Run.Status != store.Completed || tr.Read(filepath.Join(state.Worktree.Path, file)) != "done\n" || tr.Exists(file) {
		tr.t.Fatalf("the run is %s (%s), or its work is not in its worktree alone", state.Run.Status, state.Run.Reason)
	}
	if changes, err := st.Changes(tr.t.Context(), sub.RunID); err != nil || len(changes) != 1 {
		tr.t.Errorf("the changes to review are %v (%v)", changes, err)
	}
	tr.wantTicket(ticket, store.StageReview, store.FolderInProgress, "in-progress")

	if merge {
		tr.ask("the merge", func(ctx context.Context) error { return st.MergeWorktree(ctx, sub.RunID) })
		tr.wantTicket(ticket, store.StageDone, store.FolderCompleted, "completed")
	} else {
		tr.ask("the discard", func(ctx context.Context) error { return st.DiscardWorktree(ctx, sub.RunID) })
		tr.wantTicket(ticket, store.StageQueue, store.FolderQueue, "queued")
	}
	tr.Write(tr.fuse, "0\n")
	if tr.commitsLeft.Swap(0) <= 0 { // a kill may be on its way
		tr.ask("a live runner", func(ctx context.Context) error { _, err := st.OpenBoard(ctx, tr.project); return err })
	}
	tr.wantClosed(state.Worktree, file, merge)
	return tr.current.Load() != runner
}

func (tr *ticketTrial) wantTicket(ticket store.Ticket, stage store.Stage, folder, status string) {
	tr.t.Helper()
	path := tr.Path(filepath.Join(".tickets", folder, ticket.Name))
	tr.until(fmt.Sprintf("%s to be in %s with the stage %s", ticket.Name, folder, stage), func() bool {
		row, err := tr.Store().Ticket(tr.t.Context(), ticket.ID)
		copies, _ := filepath.Glob(tr.Path(filepath.Join(".tickets", "*", ticket.Name)))
		return err == nil && row.Stage == stage && row.Folder == folder && row.Problem == "" &&
			slices.Equal(copies, []string{path}) && strings.Contains(tr.Read(path), "status: "+status+"\n")
	})
}

func (tr *ticketTrial) wantClosed(tree *store.Worktree, file string, merged bool) {
	tr.t.Helper()
	commits := len(strings.Fields(tr.Git("log", "--format=%h", "--", file)))
	if tr.Exists(file) != merged || (commits == 1) != merged {
		tr.t.Errorf("merged: %t, but the checkout holds %q from %d commits", merged, tr.Read(file), commits)
	}
	worktrees, _ := os.ReadDir(filepath.Dir(tree.Path))
	records, _ := filepath.Glob(tr.Path(".git/worktrees/*"))
	if left := tr.Git("status", "--porcelain") + tr.Git("branch", "--list", "operator/*"); left != "" || len(worktrees)+len(records) > 0 {
		tr.t.Errorf("left behind: %q %v %v", left, worktrees, records)
	}
	files, _ := filepath.Glob(tr.Path(".tickets/*/*"))
	if runs := tr.count(`FROM runs`); runs != tr.tickets || len(files) != tr.tickets {
		tr.t.Errorf("%d tickets made %d runs and the files %s", tr.tickets, runs, files)
	}
}

// A ticket's steps are git calls and database commits. A soak crashes at every
// one in turn, and a short run at a seeded few.
func TestTicketSurvivesCrashAtAnyStep(t *testing.T) {
	t.Parallel()
	for name, light := range map[string]func(tr *ticketTrial, step int){
		"git":    func(tr *ticketTrial, step int) { tr.Write(tr.fuse, fmt.Sprintln(step)) },
		"commit": func(tr *ticketTrial, step int) { tr.commitsLeft.Store(int64(step)) },
	} {
		sweep := func(t *testing.T, next func() int, merge func() bool) {
			tr := newTicketTrial(t)
			for step := next(); !t.Failed() && tr.carry(merge(), func() { light(tr, step) }); step += next() {
				t.Logf("survived a crash at step %d", step)
			}
			if tr.tickets < 2 {
				t.Error("the runner never crashed")
			}
			tr.check()
		}
		t.Run(name, func(t *testing.T) {
			seeded(t, func(t *testing.T, random *rand.Rand) {
				sweep(t, func() int { return 1 + random.IntN(20) }, func() bool { return random.IntN(4) > 0 })
			})
		})
		for _, merge := range []bool{true, false} {
			if soak {
				t.Run(fmt.Sprintf("every %s, merge=%t", name, merge), func(t *testing.T) {
					busy(t)
					sweep(t, func() int { return 1 }, func() bool { return merge })
				})
			}
		}
	}
}
