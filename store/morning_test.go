package store

import (
	"fmt"
	"strings"
	"testing"

	"operator/store/transcript"
)

// worked returns a run that has changed a file in its worktree, at the cost of a dollar.
func (f *fixture) worked(title string, result CheckResult) string {
	f.t.Helper()
	ctx := f.t.Context()
	id := f.create(NewRun{Prompt: title, Worktree: true}).RunID
	turn := f.claim()
	f.ok(f.SaveChangeSets(ctx, id, ChangeSet{Scope: ChangesInAll, Tree: "seen", Files: []Change{{Path: "old_test.go", Status: "deleted"}, {Path: "new_test.go", Status: "added"}}}))
	f.ok(f.SetTarget(ctx, id, "main"))
	if result != "" {
		f.ok(f.SaveCheck(ctx, turn, Check{Command: "make test", Tree: "seen", Result: result}))
	}
	f.ok(f.EndTurn(ctx, turn, Outcome{Status: Completed, Usage: transcript.Usage{CostUSD: new(1.0)}}))
	return id
}

func (f *fixture) morning() (m Morning, groups string) {
	f.t.Helper()
	m, err := f.Morning(f.t.Context())
	f.ok(err)
	for _, p := range m.Piles {
		for _, run := range p.Runs {
			groups += fmt.Sprintf("%s %s %s; ", p.Standing, run.Title, run.Next)
		}
	}
	return m, strings.TrimSuffix(groups, "; ")
}

func TestOnlyWhatWasSeenAndIsDealtWithLeavesTheMorning(t *testing.T) {
	f, ctx := newFixture(t), t.Context()
	f.worked("good", CheckPassed)
	f.worked("bad", CheckFailed)
	f.worked("unknown", "")
	f.sql(`UPDATE runs SET attempt_of = $1, attempt = 1 WHERE id IN ($1, $2)`, f.worked("try", CheckPassed), f.worked("rival", CheckPassed))
	f.ask(f.start("asks"), ModeAsk, 1e12)
	f.ok(f.EndTurn(ctx, f.start("broke"), Outcome{Status: Failed}))
	f.complete(f.start("answered"), "")
	const open = "ready good review; check-failed bad continue; not-checked unknown review; needs-you try compare; needs-you rival compare; needs-you asks answer"
	m, groups := f.morning()
	want(t, "the morning", groups, open+"; failed broke continue; done answered open")
	want(t, "the caution", m.Pile(StandingReady).Runs[0].Note, "Tests changed: old_test.go.")
	want(t, "the cost of what waits", *m.Pile(StandingNeedsYou).CostUSD, 2)

	f.ok(f.EndTurn(ctx, f.start("late"), Outcome{Status: Failed}))
	f.ok(f.MarkLooked(ctx, m.Until))
	f.ok(f.MarkLooked(ctx, m.Since))
	m, groups = f.morning()
	want(t, "the morning once seen", groups, open+"; failed late continue")
	want(t, "the news among the ready", m.Pile(StandingReady).New, 0)
	m, err := f.Morning(WithActor(ctx, Actor{Name: "other", Role: Viewer}))
	f.ok(err)
	want(t, "another person's failures", m.Pile(StandingFailed).Count, 2)

	_, err = f.StartMergeAll(ctx, NewMergeAll{Runs: []SeenRun{{RunID: m.Pile(StandingNeedsYou).Runs[0].ID}, {RunID: m.Pile(StandingNeedsYou).Runs[1].ID}}})
	f.refused(err, Conflict, "None of these")
}

func TestMergeAllStartsOnceAndTakesOnlyWhatWasSeen(t *testing.T) {
	f, ctx := newFixture(t), t.Context()
	changed, passing := f.worked("changed", CheckPassed), f.worked("passing", CheckPassed)
	m, _ := f.morning()
	asked := NewMergeAll{Runs: m.Pile(StandingReady).Mergeable(), After: &m.LastMergeAll}
	unseen := f.worked("unseen", CheckPassed)
	ids := make([]string, 3)
	together(len(ids), func(i int) {
		all, _ := f.StartMergeAll(ctx, asked)
		ids[i] = all.ID
	})
	want(t, "whether all clicks got the same", ids[0] != "" && ids[0] == ids[1] && ids[1] == ids[2], true)
	_, err := f.StartMergeAll(ctx, NewMergeAll{Runs: []SeenRun{{RunID: unseen}}})
	f.refused(err, Conflict, "under way")

	f.ok(f.SaveChangeSets(ctx, changed, ChangeSet{Scope: ChangesInAll, Tree: "other", Files: []Change{{Path: "x"}}}))
	for _, id := range []string{changed, passing} {
		next, err := f.NextMerge(ctx, DefaultMachine, "")
		f.ok(err)
		want(t, "the next run", next, id)
		closing, err := f.AdvanceMerge(ctx, id, "")
		f.ok(err)
		want(t, "whether it is combined", closing, id == passing)
	}
	f.refused(f.BeginClosingWorktree(ctx, passing, Landing{}), Conflict, "already merging")
	f.create(NewRun{Prompt: "queued earlier"})
	f.ok(f.WorktreeCombined(ctx, passing, "combined"))
	want(t, "the run that gets the next slot", f.claim().RunID, passing)

	f.ok(f.StopMergeAll(ctx, ""))
	all, err := f.StartMergeAll(ctx, asked)
	f.ok(err)
	want(t, "what a stale tab gets", all.Summary(), "0 of 2 merged, 1 set aside, 1 stopped.")
	want(t, "how its check ends", f.state(passing).InFlight[0].StopAs, Cancelled)
}

func TestMergeAllLeavesAContinuedRunToItsRunner(t *testing.T) {
	f, ctx := newFixture(t), t.Context()
	run, command := f.worked("passing", CheckPassed), f.addRunner(Runner{Capacity: 1, Pinned: true})
	_, err := f.StartMergeAll(ctx, NewMergeAll{Runs: []SeenRun{{RunID: run}}, Driver: command.ID})
	f.ok(err)
	_, err = f.AddTurn(ctx, NewTurn{RunID: run, Prompt: "one more thing"})
	f.ok(err)
	_, err = f.AdvanceMerge(ctx, run, command.ID)
	f.ok(err)
	want(t, "what the command takes", f.tryClaim(command), nil)
	want(t, "what the machine takes", f.claim().Prompt, "one more thing")
}

func TestATicketWaitsUntilWhatItDependsOnHasLanded(t *testing.T) {
	f, ctx := newFixture(t), t.Context()
	project := Board{Machine: DefaultMachine, Dir: "/project"}
	files := []Ticket{{Name: "a.md", Folder: FolderQueue}, {Name: "b.md", Folder: FolderQueue, DependsOn: []string{"a.md"}}}
	sync := func() []Ticket {
		f.ok(f.SyncTickets(ctx, project, func([]Ticket) ([]Ticket, error) { return files, nil }))
		tickets, _ := f.Tickets(ctx, project)
		return tickets
	}
	launch := func(at int) string {
		sub, err := f.StartTicket(ctx, sync()[at].ID, f.prepared(NewRun{Kind: KindTicket, Prompt: "fix", Permissions: ModeEdits, Worktree: true}))
		f.ok(err)
		return sub.RunID
	}
	second := launch(1)
	want(t, "the wait", f.state(second).Run.Wait, Wait{Cause: CauseDependency, Reason: "Waiting for a.md (not launched) to land."})
	first := launch(0)
	f.complete(f.claim(), "")
	files[0].Folder = FolderInProgress
	sync()
	files[0].Folder = FolderCompleted // by hand, which merges nothing
	want(t, "what the board says", sync()[1].WaitsFor, "a.md")
	want(t, "a claim before the merge", f.tryClaim(f.runner), nil)
	f.ok(f.BeginClosingWorktree(ctx, first, Landing{}))
	f.ok(f.WorktreeMerged(ctx, first, Landed{Commit: "abc"}))
	want(t, "the run that starts", f.claim().RunID, second)
}
