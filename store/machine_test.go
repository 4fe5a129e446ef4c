package store

import (
	"fmt"
	"testing"
)

// publish has a runner offer a folder and some healthy tools.
func (f *fixture) publish(r Runner, dir string, healthy ...string) {
	f.t.Helper()
	m := Machine{Publisher: r.ID, Name: DefaultMachine, DefaultDir: dir, Tools: List[Tool]{{Name: "absent", Checked: true}}}
	for _, name := range healthy {
		m.Tools = append(m.Tools, Tool{Name: name, Checked: true, Healthy: true})
	}
	f.ok(f.PublishMachine(f.t.Context(), m))
}

func (f *fixture) wantMachine(described string) {
	f.t.Helper()
	m, err := f.Machine(f.t.Context(), DefaultMachine)
	f.ok(err)
	want(f.t, "the machine", fmt.Sprint(m.DefaultDir, " ", m.launches()), described)
}

func TestAMachineIsWhatItsLiveRunnersOffer(t *testing.T) {
	f, ctx := newFixture(t), t.Context()
	second, third := f.addRunner(Runner{}), f.addRunner(Runner{})
	f.publish(f.runner, "/first", "demo")
	f.publish(second, "/second", "demo")
	f.publish(third, "/third", "demo", "extra")
	f.wantMachine("/first [demo@ extra@]")
	f.ok(f.RemoveRunner(ctx, third.ID, runnerDied))
	f.wantMachine("/first [demo@]")
	f.publish(third, "/third", "extra") // it has not yet heard that it is dead
	f.wantMachine("/first [demo@]")
	f.ok(f.DrainRunner(ctx, f.runner.ID))
	f.wantMachine("/second [demo@]")
	f.ok(f.RemoveRunner(ctx, second.ID, runnerDied))
	f.wantMachine("/second [demo@]")
}

func TestATurnGoesToARunnerThatHasItsTool(t *testing.T) {
	f, ctx := newFixture(t), t.Context()
	other := f.addRunner(Runner{Capacity: 4})
	f.publish(f.runner, "/first", "demo")
	f.publish(other, "/second", "demo", "extra")
	queue := func(tool string) string {
		sub, err := f.CreateRun(ctx, f.prepared(NewRun{Tool: tool, Prompt: "go"}))
		f.ok(err)
		return sub.TurnID
	}
	extra, orphan, demo, absent := queue("extra"), queue("extra"), queue("demo"), queue("absent")
	want(t, "the first claim", f.claim().ID, demo)
	want(t, "the claim of a tool that nobody has", f.claim().ID, absent)
	want(t, "a claim of the other's tool", f.tryClaim(f.runner), nil)
	want(t, "the other's claim", f.tryClaim(other).Turn.ID, extra)
	f.ok(f.RemoveRunner(ctx, other.ID, runnerDied))
	want(t, "the claim once the other is gone", f.claim().ID, orphan)
}

func TestCheckingToolsReachesEveryRunner(t *testing.T) {
	f, ctx := newFixture(t), t.Context()
	second, third := f.addRunner(Runner{}), f.addRunner(Runner{})
	for _, r := range []Runner{f.runner, second, third} {
		f.publish(r, "/project")
	}
	watcher := f.Watch(TopicJobs)
	defer watcher.Close()
	answer := make(chan error)
	go func() { answer <- f.CheckTools(ctx, "") }()
	work := func(r Runner) (done int) {
		for ; ; done++ {
			job, err := f.ClaimJob(ctx, r, nil)
			if f.ok(err); job == nil {
				return done
			}
			f.ok(f.EndJob(ctx, job.ID, "", nil))
		}
	}
	done := 0
	for ; done == 0; done = work(f.runner) {
		<-watcher.C
	}
	want(t, "the jobs of the first two", done+work(second), 2)
	f.ok(f.RemoveRunner(ctx, third.ID, runnerDied))
	want(t, "the jobs that the third left", work(second), 1)
	f.ok(<-answer)
}

func TestRemovingAMachineSettlesItsWork(t *testing.T) {
	f, ctx := newFixture(t), t.Context()
	f.publish(f.runner, "/project", "demo")
	past := f.start("past")
	f.complete(past, "done")
	queued, flow := f.create(NewRun{Prompt: "waits"}), f.create(NewRun{Kind: KindFlow, Prompt: "waits too"})
	f.ok(f.PauseFlow(ctx, flow.RunID))
	schedule, err := f.CreateSchedule(ctx, NewSchedule{Every: "1h", Run: f.checked(NewRun{Prompt: "tidy"})}, asIs)
	f.ok(err)
	project := Board{Machine: DefaultMachine, Dir: "/project"}
	f.ok(f.SyncTickets(ctx, project, func([]Ticket) ([]Ticket, error) { return []Ticket{{Name: "a.md", Folder: FolderQueue}}, nil }))

	_, err = f.RemoveMachine(ctx, DefaultMachine, true)
	f.refused(err, Conflict, "alive")
	f.ok(f.RemoveRunner(ctx, f.runner.ID, runnerDied))
	_, err = f.RemoveMachine(ctx, DefaultMachine, false)
	f.refused(err, Invalid, "2 waiting runs are stopped")
	f.wantStatus(queued.RunID, Queued)

	remains, err := f.RemoveMachine(ctx, DefaultMachine, true)
	f.ok(err)
	want(t, "what remained", remains, Remains{Runs: 2, Schedules: 1, Tickets: 1})
	for _, id := range []string{queued.RunID, flow.RunID} {
		want(t, "the reason", f.wantStatus(id, Cancelled).Reason, "Not started, because the machine local was removed.")
	}
	f.wantStatus(past.RunID, Completed)
	schedule, err = f.Schedule(ctx, schedule.ID)
	f.ok(err)
	machines, _ := f.Machines(ctx)
	projects, _ := f.Boards(ctx)
	want(t, "the schedule, machines and projects", fmt.Sprint(schedule.Enabled, schedule.NextAt, len(machines), len(projects)), "false <nil> 0 0")
	_, err = f.RemoveMachine(ctx, DefaultMachine, true)
	f.refused(err, NotFound, "no machine")
}
