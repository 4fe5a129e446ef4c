package store

import (
	"context"
	"fmt"
	"sync/atomic"
	"testing"
	"time"

	"operator/store/plan"
)

func asIs(_ context.Context, n CheckedRun) (PreparedRun, error) {
	return PreparedRun{NewRun: n.NewRun}, nil
}

func TestScheduleFiresOnceSkipsAndCatchesUpOnce(t *testing.T) {
	f, ctx := newFixture(t), t.Context()
	schedule, err := f.CreateSchedule(ctx, NewSchedule{Every: "1h", Run: f.checked(NewRun{Prompt: "tidy"})}, asIs)
	f.ok(err)
	for range 2 {
		f.sql(`UPDATE schedules SET next_at = now() - interval '5 hours 30 minutes'`)
		together(3, func(int) { f.ok(f.FireDue(ctx, DefaultMachine, asIs)) })
		f.ok(f.FireDue(ctx, DefaultMachine, asIs))
	}
	firings, err := f.Firings(ctx, schedule.ID, 10)
	f.ok(err)
	want(t, "the firings", fmt.Sprint(len(firings), firings[1].Outcome, firings[0].Outcome), fmt.Sprint(2, FiringStarted, FiringSkipped))
	schedule, _ = f.Schedule(ctx, "tidy")
	want(t, "the next firing", time.Until(*schedule.NextAt).Round(10*time.Minute), 30*time.Minute)

	turn := f.claim()
	f.ask(turn, ModeAll, 0)
	f.ok(f.ExpireRequests(ctx, turn.RunID))
	f.ok(f.EndTurn(ctx, turn, Outcome{Status: Cancelled}))
	f.wantStatus(turn.RunID, TimedOut)
}

func TestTicketLaunchesOnceAndFollowsItsReview(t *testing.T) {
	f, ctx := newFixture(t), t.Context()
	project := Board{Machine: DefaultMachine, Dir: "/project"}
	folder := FolderQueue
	sync := func() Ticket {
		f.ok(f.SyncTickets(ctx, project, func(known []Ticket) ([]Ticket, error) {
			if len(known) > 0 && known[0].MoveTo != "" {
				folder = known[0].MoveTo
			}
			return []Ticket{{Name: "a.md", Folder: folder}}, nil
		}))
		tickets, err := f.Tickets(ctx, project)
		f.ok(err)
		return tickets[0]
	}
	for _, end := range []struct {
		state TreeState
		after string
	}{{TreeDiscarded, "queue queue"}, {TreeMerged, "done completed"}} {
		var launched atomic.Int32
		id := sync().ID
		together(5, func(int) {
			n := f.prepared(NewRun{Kind: KindTicket, Prompt: "fix", Permissions: ModeEdits, Worktree: true})
			if _, err := f.StartTicket(ctx, id, n); err == nil {
				launched.Add(1)
			}
		})
		want(t, "launches", launched.Load(), 1)
		turn := f.claim()
		f.refused(f.BeginClosingWorktree(ctx, turn.RunID, Landing{}), Conflict, "active")
		f.complete(turn, "")
		ticket := sync()
		want(t, "the ticket", fmt.Sprintf("%s %s", ticket.Stage, ticket.Folder), "review in-progress")
		count, _ := f.InboxCount(ctx)
		want(t, "the inbox", count, 1)
		f.refused(f.DeleteRun(ctx, turn.RunID), Conflict, "not merged")
		f.refused(f.FinishTicket(ctx, id, true), Conflict, "review")

		f.ok(f.BeginClosingWorktree(ctx, turn.RunID, Landing{Discard: end.state == TreeDiscarded}))
		_, err := f.AddTurn(ctx, NewTurn{RunID: turn.RunID, Prompt: "more"})
		f.refused(err, Conflict, "worktree")
		f.ok(f.WorktreeMerged(ctx, turn.RunID, Landed{})) // only the one that was asked for counts
		f.ok(f.WorktreeDiscarded(ctx, turn.RunID))
		ticket = sync()
		want(t, "the ticket", fmt.Sprintf("%s %s", ticket.Stage, ticket.Folder), end.after)
	}
}

func TestTicketInHandOutlastsItsFileAndReturnsIfNeverStarted(t *testing.T) {
	f, ctx := newFixture(t), t.Context()
	project := Board{Machine: DefaultMachine, Dir: "/project"}
	sync := func(files ...Ticket) []Ticket {
		f.ok(f.SyncTickets(ctx, project, func([]Ticket) ([]Ticket, error) { return files, nil }))
		tickets, _ := f.Tickets(ctx, project)
		return tickets
	}
	sub, err := f.StartTicket(ctx, sync(Ticket{Name: "a.md", Folder: FolderQueue})[0].ID,
		f.prepared(NewRun{Kind: KindTicket, Prompt: "fix", Permissions: ModeEdits, Worktree: true}))
	f.ok(err)
	file := Ticket{Name: "a.md", Folder: FolderInProgress}
	sync(file)
	want(t, "tickets while the file is stashed", len(sync()), 1)
	f.ok(f.StopRun(ctx, sub.RunID, ""))
	want(t, "the stage", sync(file)[0].Stage, StageQueue)
	want(t, "tickets once the queued file is gone", len(sync()), 0)
}

func TestScheduleWhoseRunIsInvalidRecordsAFailure(t *testing.T) {
	f, ctx := newFixture(t), t.Context()
	schedule, err := f.CreateSchedule(ctx, NewSchedule{Every: "1h", Run: f.checked(NewRun{Kind: KindFlow, Prompt: "tidy"})}, asIs)
	f.ok(err)
	f.sql(`UPDATE schedules SET next_at = now()`)
	f.ok(f.FireDue(ctx, DefaultMachine, func(_ context.Context, n CheckedRun) (PreparedRun, error) {
		p := PreparedRun{NewRun: n.NewRun}
		return p, p.UsePlaybook("tidy", []plan.Op{{ID: "no task"}}, 0, "", "")
	}))
	firings, _ := f.Firings(ctx, schedule.ID, 10)
	want(t, "the firing", firings[0].Outcome, FiringFailed)
}

func TestJobOutlivesItsRunner(t *testing.T) {
	f, ctx := newFixture(t), t.Context()
	f.refused(f.CheckTools(ctx, "attic"), Unavailable, "attic")
	watcher := f.Watch(TopicJobs)
	defer watcher.Close()
	answer := make(chan error)
	go func() { answer <- f.CheckTools(ctx, "") }()
	var job *Job
	for job == nil {
		<-watcher.C
		job, _ = f.ClaimJob(ctx, f.runner, nil)
	}
	other := f.addRunner(Runner{})
	taken, _ := f.ClaimJob(ctx, other, nil)
	want(t, "a claim of a claimed job", taken, nil)
	f.ok(f.RemoveRunner(ctx, f.runner.ID, runnerDied))
	taken, _ = f.ClaimJob(ctx, other, nil)
	f.ok(f.EndJob(ctx, taken.ID, "", Refuse(Invalid, "no such folder")))
	f.refused(<-answer, Invalid, "no such folder")
}
