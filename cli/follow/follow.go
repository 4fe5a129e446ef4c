package follow

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"operator/cli/report"
	"operator/cli/term"
	"operator/store"
	"operator/store/transcript"
)

// LookEvery is how often a command that waits looks again without being told to.
const LookEvery = time.Second

// lookAtMost bounds the runs that are read each time without being told to, so that a long queue costs no more for each of them.
const lookAtMost = 4

// Follower shows runs as they go, and asks their requests.
type Follower struct {
	*Console
	runs    []*narrator
	byTopic map[store.Topic]*narrator
	// here is true when this command's own runner does the work. It must then
	// stay until the run is idle, and not only until its own turn has ended.
	here     bool
	stopping bool
	desk     *desk
	// stale holds the runs whose state is to be read, and behind those whose log is. next is the run whose turn it is to be stale.
	stale, behind map[*narrator]bool
	next          int

	// following lasts until Close, and bounds the stopper.
	following context.Context
	cancel    context.CancelFunc
	stopper   sync.WaitGroup
}

// NewFollower returns a follower, which the caller closes. here says that this command's own runner does the work.
func (c *Console) NewFollower(runs []Started, here bool) *Follower {
	f := &Follower{Console: c, here: here, desk: c.newDesk(), stale: map[*narrator]bool{}, behind: map[*narrator]bool{}}
	f.following, f.cancel = context.WithCancel(context.WithoutCancel(f.Signals.Second))
	for _, run := range runs {
		f.runs = append(f.runs, c.newNarrator(run, len(runs) > 1))
	}
	return f
}

// Close ends the follower's work in the background.
func (f *Follower) Close() {
	f.cancel()
	f.stopper.Wait()
}

// Follow returns when the runs have ended, or a signal says not to wait for that.
func (f *Follower) Follow() error {
	f.byTopic = map[store.Topic]*narrator{}
	for _, run := range f.runs {
		f.byTopic[store.TopicEvents(run.RunID)], f.byTopic[store.TopicState(run.RunID)] = run, run
	}
	watcher := f.Store.Watch(slices.Collect(maps.Keys(f.byTopic))...)
	defer watcher.Close()
	defer f.desk.close()
	ctx, signalled := f.Signals.Second, f.Signals.First.Done()
	// Stopping is apart from this loop, which a reader that has stalled can hold up.
	f.stopper.Go(func() { f.stopOnCtrlC(f.following) })
	tick := time.NewTicker(LookEvery)
	defer tick.Stop()
	for f.doubt(len(f.runs)); ctx.Err() == nil; {
		done, err := f.look(ctx, watcher.Changed())
		if done || err != nil && ctx.Err() == nil && !store.Passing(err) {
			return err
		}
		select {
		case <-watcher.C:
		case <-f.desk.answered():
			f.desk.close()
		case <-tick.C:
			f.doubt(lookAtMost)
		case <-ctx.Done():
		case <-signalled:
			if !f.Signals.CtrlC() {
				return f.withdraw(ctx) // closing the runner interrupts the live turns
			}
			f.desk.close()
			f.Stderr.Line(term.Plain, "Stopping.")
			signalled, f.stopping = nil, true
			f.doubt(len(f.runs))
		}
	}
	return nil
}

// doubt has the next n runs read again.
func (f *Follower) doubt(n int) {
	for range min(n, len(f.runs)) {
		f.stale[f.runs[f.next]], f.next = true, (f.next+1)%len(f.runs)
	}
}

func (f *Follower) look(ctx context.Context, changed map[store.Topic]bool) (done bool, err error) {
	for topic := range changed {
		run := f.byTopic[topic]
		if f.behind[run] = true; topic == store.TopicState(run.RunID) {
			f.stale[run] = true
		}
	}
	for run := range f.stale {
		if err := run.refresh(ctx); err != nil {
			return false, err
		}
		f.behind[run] = true
		delete(f.stale, run)
	}
	if f.desk.busyWith(f.pending()) { // nothing may scroll an open card away
		return false, nil
	}
	done = true
	for _, run := range f.runs {
		if f.behind[run] {
			if err := run.catchUp(ctx); err != nil {
				return false, err
			}
			delete(f.behind, run)
		}
		done = done && (f.givesUpOn(run) || f.over(run))
	}
	if !f.stopping {
		f.desk.present(f.pending())
	}
	return done, nil
}

func (f *Follower) pending() (requests []store.Request) {
	for _, run := range f.runs {
		requests = append(requests, run.state.Requests...)
	}
	return requests
}

func (f *Follower) stopOnCtrlC(ctx context.Context) {
	select {
	case <-ctx.Done():
	case <-f.Signals.First.Done():
	}
	if !f.Signals.CtrlC() {
		return
	}
	for _, run := range f.runs {
		err := f.stop(ctx, run.submitted)
		for store.Passing(err) && store.Sleep(ctx, LookEvery) {
			err = f.stop(ctx, run.submitted)
		}
		if err != nil && ctx.Err() == nil {
			f.Stderr.Warn("cannot stop %s: %v", run.RunID, err)
		}
	}
}

// stop ends a whole run, unless this command's part is only a follow-up that
// waits behind someone else's turn.
func (f *Follower) stop(ctx context.Context, run store.Submission) error {
	only := ""
	if turn, err := f.Store.Turn(ctx, run.TurnID); err == nil && turn.Waiting {
		only = turn.ID
	}
	return f.Store.StopRun(ctx, run.RunID, only)
}

// withdraw cancels this command's turns that have not started, which another
// runner would otherwise carry out later, without this shell's environment.
func (f *Follower) withdraw(ctx context.Context) (err error) {
	ctx, cancel := context.WithTimeout(ctx, 5*time.Second)
	defer cancel()
	for _, run := range f.runs {
		if turn, _ := f.Store.Turn(ctx, run.TurnID); f.here && turn.Role == transcript.RolePrompt && turn.Status == store.Queued &&
			!turn.Held && turn.Delivery != store.DeliverUnderway {
			err = cmp.Or(err, f.Store.StopRun(ctx, run.RunID, turn.ID))
		}
	}
	return err
}

// givesUpOn reports whether a run waits for an account or a budget, and this command would not. It is left in the queue.
func (f *Follower) givesUpOn(run *narrator) bool {
	wait := run.state.Run.Wait
	limited := wait.Cause.OfAccount() && !wait.Until.IsZero() || store.OverBudget(wait.Cause)
	if f.WaitForLimits || f.stopping || !limited {
		return false
	}
	run.sayOnce(wait.Reason)
	run.sayOnce("It stays queued for a runner that serves " + run.state.Run.Machine + ". A command waits for it only with --wait-for-limits.")
	return true
}

func (f *Follower) over(run *narrator) bool {
	turn, inFlight := run.ownTurn()
	switch ended := run.state.Run.Status.Ended(); {
	case run.state.Run.Kind.IsFlow() || run.Apart || ended:
		return ended
	case inFlight && !turn.Held && (!f.stopping || !run.steered && !turn.Steers()): // the turn that it steers is another's to stop
		return false
	case f.here && !f.stopping:
		run.sayOnce("Staying for the run's other turns, which need this command's runner.")
		return false
	}
	return true
}

// Conclude says how each run ended, and returns their reports.
func (f *Follower) Conclude() (reports []report.Run, err error) {
	const patience = 5 * time.Second // for each run, since there may be hundreds
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	giveUp := time.AfterFunc(patience, cancel)
	defer giveUp.Stop()
	for _, run := range f.runs {
		giveUp.Reset(patience)
		if err := run.catchUp(ctx); err != nil {
			return nil, err
		}
		ended, err := f.outcome(ctx, run.Started)
		if err == nil && f.JSON && !run.Apart {
			err = f.Stdout.JSON(ended)
		}
		if err != nil {
			return nil, err
		}
		_ = f.Store.MarkRead(ctx, run.RunID) // its end is reported either way
		run.summarise(ended)
		reports = append(reports, ended)
	}
	return reports, nil
}

// outcome reports on a flow, or on the turn that the command started.
func (f *Follower) outcome(ctx context.Context, run Started) (report.Run, error) {
	ended, err := f.ReportOn(ctx, run.RunID)
	switch {
	case err != nil:
		return ended, err
	case ended.Kind.IsFlow() && !run.Checking:
		if ended.Flow != nil && slices.Contains(ended.Flow.ArtifactPaths(), store.SynthesisPath) {
			artifact, err := f.Store.Artifact(ctx, run.RunID, store.SynthesisPath)
			ended.Result = artifact.Content
			return ended, err
		}
		return ended, nil
	}
	turn, err := f.Store.Turn(ctx, run.TurnID)
	ended.BranchID, ended.TurnID, ended.Result = turn.BranchID, turn.ID, turn.Result
	if turn.Status == store.Queued && ended.Wait.HeldBack() {
		return ended, err
	}
	if ended.Status, ended.Reason = turn.Status, turn.Reason; turn.Held && turn.EndedAt == nil {
		ended.Status, ended.Reason = store.Cancelled, "The message is held. To send it on: operator ctl queue "+run.RunID+" --send"
		f.Stderr.Line(term.Amber, "%s", ended.Reason)
	}
	return ended, err
}
