package agentrunner

import (
	"context"
	"errors"
	"maps"
	"slices"

	"operator/agentrunner/session"
	"operator/store"
	"operator/store/transcript"
)

var (
	errShutdown  = store.Interruption(transcript.CauseShutdown, "Operator was shut down during this turn.")
	errUnclaimed = store.Ending{Status: store.Interrupted, Cause: transcript.CauseDatabase,
		Reason: "The database failed just as this turn started, and the agent never ran. Retry it."}
)

// keepClaiming starts turns and passes on orders to stop them. One goroutine
// does both, so a turn is never compared with the database halfway through its claim.
func (r *Runner) keepClaiming(ctx context.Context) {
	watcher := r.store.Watch(store.TopicQueue)
	defer watcher.Close()
	for {
		store.Report(ctx, "claim a turn", store.Persist(ctx, func() error {
			// Claiming comes first, since a person is waiting for it.
			return errors.Join(r.claimAll(ctx), r.reconcile(ctx))
		}))
		if !watcher.Await(ctx, store.Backstop) {
			return
		}
	}
}

func (r *Runner) claimAll(ctx context.Context) error {
	r.claiming.Lock()
	defer r.claiming.Unlock()
	for self := r.identity(); ctx.Err() == nil && !self.Draining; self = r.identity() {
		work, err := r.store.Claim(ctx, self, r.machine.Describe())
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
			r.sessions.CarryOut(turnCtx, session.Claim{Work: *work, Lock: lock, End: end})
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
			err = errors.Join(err, r.store.EndTurn(ctx, t, errUnclaimed.Outcome()))
		case t.StopAs != "":
			r.endLive(t.ID, store.Stopped) // the store has its true ending
		default:
			live = slices.Delete(live, at, at+1)
		}
	}
	for _, id := range live {
		r.endLive(id, session.Lost)
	}
	return err
}

// keepSessions passes on the orders for open sessions. It never polls, so that an idle one costs no query.
func (r *Runner) keepSessions(ctx context.Context) {
	watcher := r.store.Watch(store.TopicSessions)
	defer watcher.Close()
	for {
		select {
		case <-watcher.C:
			store.Report(ctx, "read the orders for sessions", store.Persist(ctx, func() error { return r.sessions.Obey(ctx, r.ID()) }))
		case <-ctx.Done():
			return
		}
	}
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
