package agentrunner

import (
	"context"
	"time"
)

// keepFiring fires the machine's schedules. It asks the database's clock every
// second rather than setting a timer, which a laptop's sleep would make late.
func (r *Runner) keepFiring(ctx context.Context) {
	for going := true; going && !r.identity().Draining; going = await(ctx, nil, time.Second) {
		report(ctx, "fire a schedule", r.store.FireDue(ctx, r.config.Machine, r.Prepare))
	}
}

// keepPruning applies retention, one run at a time.
func (r *Runner) keepPruning(ctx context.Context) {
	if r.config.Retention <= 0 {
		return
	}
	for {
		found, err := r.store.PruneOldest(ctx, r.config.Machine, r.config.Retention)
		report(ctx, "apply retention", err)
		rest := min(max(r.config.Retention/4, time.Second), time.Hour)
		if found && err == nil {
			rest = 20 * time.Millisecond
		}
		if !await(ctx, nil, rest) {
			return
		}
	}
}
