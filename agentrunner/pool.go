package agentrunner

import (
	"context"
	"errors"
	"log/slog"
	"maps"
	"slices"
	"time"

	"operator/store"
)

const (
	beatEvery = 2 * time.Second
	// outageBeats is two minutes, counted in beats so that sleep does not count.
	outageBeats = 60
)

// ending is why a turn was ended from outside, as the cause of its context.
type ending struct {
	status store.Status
	reason string
}

func (e ending) Error() string { return e.reason }

var (
	errShutdown  = ending{store.Interrupted, "Operator was shut down during this turn. Nothing was rolled back; continue the run to go on."}
	errOutage    = ending{store.Interrupted, "The database was away for two minutes, so the agent was ended. Continue the run to go on."}
	errUnclaimed = ending{store.Interrupted, "The database failed just as this turn started, and the agent never ran. Retry it."}
	// The store already has the status and reason of these two.
	errStopped = ending{store.Cancelled, store.ReasonStopped}
	errLost    = ending{store.Interrupted, store.ErrLost.Error()}
)

// keepClaiming starts turns and passes on orders to stop them. One goroutine
// does both, so a turn is never compared with the database halfway through its claim.
func (r *Runner) keepClaiming(ctx context.Context) {
	watcher := r.store.Watch(store.TopicQueue)
	defer watcher.Close()
	for {
		report(ctx, "claim a turn", persist(ctx, func() error {
			// Claiming comes first, since a person is waiting for it.
			return errors.Join(r.claimAll(ctx), r.reconcile(ctx))
		}))
		if !await(ctx, watcher.C, backstop) {
			return
		}
	}
}

func (r *Runner) claimAll(ctx context.Context) error {
	r.claiming.Lock()
	defer r.claiming.Unlock()
	for self := r.identity(); ctx.Err() == nil && !self.Draining; self = r.identity() {
		work, err := r.store.Claim(ctx, self, r.machine())
		if work == nil {
			return err
		}
		turnCtx, end := context.WithCancelCause(r.life)
		forget := context.AfterFunc(ctx, func() { end(errShutdown) })
		r.mu.Lock()
		r.live[work.Turn.ID] = end
		lock := r.locks[len(r.locks)-1]
		r.mu.Unlock()
		r.turns.Go(func() {
			defer forget()
			(&turn{runner: r, Work: *work, lock: lock, end: end}).carryOut(turnCtx)
			r.mu.Lock()
			delete(r.live, work.Turn.ID)
			r.mu.Unlock()
		})
	}
	return nil
}

// reconcile makes the turns in this process match those that the database says it owns.
func (r *Runner) reconcile(ctx context.Context) error {
	live := r.liveTurns()
	owned, err := r.store.OwnedTurns(ctx, r.ID())
	if err != nil {
		return err
	}
	for _, t := range owned {
		switch at := slices.Index(live, t.ID); {
		case at < 0: // its claim was committed but never confirmed
			err = errors.Join(err, r.store.EndTurn(ctx, t, store.Outcome{Status: errUnclaimed.status, Reason: errUnclaimed.reason}))
		case t.StopAs != "":
			r.endLive(t.ID, errStopped)
		default:
			live = slices.Delete(live, at, at+1)
		}
	}
	for _, id := range live {
		r.endLive(id, errLost)
	}
	return err
}

func (r *Runner) liveTurns() []string {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Collect(maps.Keys(r.live))
}

// endLive ends a turn's agent. The first cause stands.
func (r *Runner) endLive(turnID string, cause error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if end := r.live[turnID]; end != nil {
		end(cause)
	}
}

func (r *Runner) keepBeating(ctx context.Context) {
	endAll := func(cause error) {
		for _, id := range r.liveTurns() {
			r.endLive(id, cause)
		}
	}
	ticker := time.NewTicker(beatEvery)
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
				endAll(errLost)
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
