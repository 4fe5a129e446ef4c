package agentrunner

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"time"

	"operator/agentrunner/session"
	"operator/store"
	"operator/store/pace"
	"operator/store/transcript"
)

const (
	beatEvery = 2 * time.Second
	// outageBeats is two minutes, counted in beats so that sleep does not count.
	outageBeats = 60
)

var errOutage = store.Ending{Status: store.Interrupted, Cause: transcript.CauseDatabase,
	Reason: "The database was away for two minutes, so the agent was ended. Continue the run to go on."}

// register gives the runner a new id. The lock comes first, since a row whose lock is free is dead.
func (r *Runner) register(ctx context.Context) error {
	hostname, _ := os.Hostname()
	was := r.identity()
	self := store.Runner{ID: store.NewID("rnr"), Machine: r.machine.Name, Hostname: hostname, PID: os.Getpid(),
		Capacity: r.machine.MaxConcurrent, Pinned: !r.machine.Serving, PinnedRuns: was.PinnedRuns}
	lock, err := store.LockRunner(r.machine.StateDir, self.ID)
	if err != nil {
		return fmt.Errorf("cannot write to the state directory: %w", err)
	}
	if err = r.machine.Register(ctx, self); err == nil && r.machine.OnLimit != "" {
		err = r.store.SetOnLimit(ctx, self, r.machine.OnLimit)
	}
	if err != nil {
		lock.Close()
		return err
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.self, r.locks = self, append(r.locks, lock)
	return nil
}

func (r *Runner) keepBeating(ctx context.Context) {
	endAll := func(cause error) {
		for _, id := range r.liveTurns() {
			r.endLive(id, cause)
		}
	}
	ticker := time.NewTicker(pace.Of(beatEvery))
	defer ticker.Stop()
	// A beat runs aside, because a database that hangs must count as one that is away.
	answers := make(chan error, 1)
	for missed, beating := 0, false; ; {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
			if missed++; missed > outageBeats {
				endAll(errOutage)
				missed = 0 // or a turn that starts between the database's return and the next beat would end too
			}
			if !beating {
				beating = true
				r.loops.Go(func() { answers <- r.beat(ctx) })
			}
		case err := <-answers:
			beating = false
			if errors.Is(err, store.ErrLost) {
				slog.Warn("this runner was declared dead; ending its agents and starting afresh")
				endAll(session.Lost)
				r.sessions.CloseAll("its runner was declared dead")
				if !r.identity().Draining {
					err = r.register(ctx)
				}
			}
			if err == nil {
				missed = 0
			}
		}
	}
}

func (r *Runner) beat(ctx context.Context) error {
	row, err := r.store.Heartbeat(ctx, r.ID())
	if err == nil {
		r.mu.Lock()
		r.self.PinnedRuns = row.PinnedRuns
		r.mu.Unlock()
	}
	return err
}
