package cli

import (
	"cmp"
	"context"
	"slices"
	"time"

	"operator/store"
)

// lookEvery is how often a command that waits looks again without being told to.
const lookEvery = time.Second

// follower shows runs as they go, and asks their requests.
type follower struct {
	*app
	runs []*narrator
	// here is true when this command's own runner does the work. It must then
	// stay until the run is idle, and not only until its own turn has ended.
	here     bool
	stopping bool
	desk     *desk
}

func (a *app) newFollower(runs []started, here bool) *follower {
	f := &follower{app: a, here: here, desk: a.newDesk()}
	for _, run := range runs {
		f.runs = append(f.runs, a.newNarrator(run, len(runs) > 1))
	}
	return f
}

// follow returns when the runs have ended, or a signal says not to wait for that.
func (f *follower) follow() error {
	var topics []store.Topic
	for _, run := range f.runs {
		topics = append(topics, store.TopicEvents(run.RunID), store.TopicState(run.RunID))
	}
	watcher := f.store.Watch(topics...)
	defer watcher.Close()
	defer f.desk.close()
	ctx, signalled := f.signals.second, f.signals.first.Done()
	// Stopping is apart from this loop, which a reader that has stalled can hold up.
	f.untilClose(f.stopOnCtrlC)
	tick := time.NewTicker(lookEvery)
	defer tick.Stop()
	for stale := true; ctx.Err() == nil; {
		done, err := f.look(ctx, watcher.Changed(), stale)
		if done || err != nil && ctx.Err() == nil && !store.Passing(err) {
			return err
		}
		stale = err != nil
		select {
		case <-watcher.C:
		case <-f.desk.answered():
			f.desk.close()
		case <-tick.C:
			stale = true
		case <-ctx.Done():
		case <-signalled:
			if !f.signals.ctrlC() {
				return f.withdraw(ctx) // closing the runner interrupts the live turns
			}
			f.desk.close()
			f.stderr.line(plain, "Stopping.")
			signalled, stale, f.stopping = nil, true, true
		}
	}
	return nil
}

func (f *follower) look(ctx context.Context, changed map[store.Topic]bool, stale bool) (done bool, err error) {
	for _, run := range f.runs {
		if stale || changed[store.TopicState(run.RunID)] {
			if err := run.refresh(ctx); err != nil {
				return false, err
			}
		}
	}
	if f.desk.busyWith(f.pending()) { // nothing may scroll an open card away
		return false, nil
	}
	done = true
	for _, run := range f.runs {
		if err := run.catchUp(ctx); err != nil {
			return false, err
		}
		done = done && f.over(run)
	}
	if !f.stopping {
		f.desk.present(f.pending())
	}
	return done, nil
}

func (f *follower) pending() (requests []store.Request) {
	for _, run := range f.runs {
		requests = append(requests, run.state.Requests...)
	}
	return requests
}

func (f *follower) stopOnCtrlC(ctx context.Context) {
	select {
	case <-ctx.Done():
	case <-f.signals.first.Done():
	}
	if !f.signals.ctrlC() {
		return
	}
	for _, run := range f.runs {
		err := f.stop(ctx, run.Submission)
		for store.Passing(err) && sleep(ctx, lookEvery) {
			err = f.stop(ctx, run.Submission)
		}
		if err != nil && ctx.Err() == nil {
			f.warn("cannot stop %s: %v", run.RunID, err)
		}
	}
}

// stop ends a whole run, unless this command's part is only a follow-up that
// waits behind someone else's turn.
func (f *follower) stop(ctx context.Context, run store.Submission) error {
	only := ""
	if turn, err := f.store.Turn(ctx, run.TurnID); err == nil && turn.Waiting {
		only = turn.ID
	}
	return f.store.StopRun(ctx, run.RunID, only)
}

// withdraw cancels this command's turns that have not started, which another
// runner would otherwise carry out later, without this shell's environment.
func (f *follower) withdraw(ctx context.Context) (err error) {
	ctx, cancel := context.WithTimeout(ctx, 5*time.Second)
	defer cancel()
	for _, run := range f.runs {
		if turn, _ := f.store.Turn(ctx, run.TurnID); f.here && turn.Role == store.RolePrompt && turn.Status == store.Queued {
			err = cmp.Or(err, f.store.StopRun(ctx, run.RunID, turn.ID))
		}
	}
	return err
}

func (f *follower) over(run *narrator) bool {
	_, inFlight := run.ownTurn()
	switch ended := run.state.Run.Status.Ended(); {
	case run.state.Run.Kind.IsFlow() || ended:
		return ended
	case inFlight:
		return false
	case f.here && !f.stopping:
		run.sayOnce("Staying for the run's other turns, which need this command's runner.")
		return false
	}
	return true
}

// conclude says how each run ended, and returns the first exit that is not a success.
func (f *follower) conclude() (exit error) {
	ctx, cancel := context.WithTimeout(context.Background(), 5*time.Second)
	defer cancel()
	for _, run := range f.runs {
		if err := run.catchUp(ctx); err != nil {
			return err
		}
		report, err := f.outcome(ctx, run.started)
		if err != nil {
			return err
		}
		if f.json {
			err = f.stdout.json(report)
		}
		run.summarise(report)
		exit = cmp.Or(exit, err, exitFor(report.Status))
	}
	if f.signals.ctrlC() {
		return exitCode(exitStopped)
	}
	return exit
}

// outcome reports on a flow, or on the turn that the command started.
func (f *follower) outcome(ctx context.Context, run started) (runReport, error) {
	report, err := f.reportOn(ctx, run.RunID)
	switch {
	case err != nil:
		return report, err
	case report.Kind.IsFlow():
		if report.Flow != nil && slices.Contains(report.Flow.ArtifactPaths(), synthesisFile) {
			artifact, err := f.store.Artifact(ctx, run.RunID, synthesisFile)
			report.Result = artifact.Content
			return report, err
		}
		return report, nil
	}
	turn, err := f.store.Turn(ctx, run.TurnID)
	report.BranchID, report.TurnID, report.Result = turn.BranchID, turn.ID, turn.Result
	report.Status, report.Reason = turn.Status, turn.Reason
	return report, err
}
