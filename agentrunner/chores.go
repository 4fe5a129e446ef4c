package agentrunner

import (
	"context"
	"time"

	"operator/store"
)

// keepFiring fires the machine's schedules. It asks the database's clock every
// second rather than setting a timer, which a laptop's sleep would make late.
func (r *Runner) keepFiring(ctx context.Context) {
	for going := true; going && !r.identity().Draining; going = store.Sleep(ctx, time.Second) {
		store.Report(ctx, "fire a schedule", r.store.FireDue(ctx, r.machine.Name, r.machine.Prepare))
	}
}

// keepPruning applies retention, one run at a time.
func (r *Runner) keepPruning(ctx context.Context) {
	if r.machine.Retention <= 0 {
		return
	}
	for {
		found, err := r.store.PruneOldest(ctx, r.machine.Name, r.machine.Retention)
		store.Report(ctx, "apply retention", err)
		rest := min(max(r.machine.Retention/4, time.Second), time.Hour)
		if found && err == nil {
			rest = 20 * time.Millisecond
		}
		if !store.Sleep(ctx, rest) {
			return
		}
	}
}
