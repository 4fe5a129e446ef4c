package store

import (
	"context"
	"maps"
	"slices"
	"time"

	"operator/store/transcript"
)

// Wait says why a queued run has not started. It changes with other runs and runners, so it is worked out when read.
type Wait struct {
	Cause  transcript.Cause `json:"cause"`
	Reason string           `json:"reason"`
	// Until is zero unless the wait ends by the clock.
	Until time.Time `json:"until,omitzero"`
}

// Scan implements sql.Scanner.
func (w *Wait) Scan(src any) error {
	if *w = (Wait{}); src == nil {
		return nil
	}
	return scanJSON(src, w)
}

// HeldBack reports whether the run would not start even with a runner and a slot.
func (w Wait) HeldBack() bool {
	return w.Cause != "" && w.Cause != transcript.CauseSlot && w.Cause != transcript.CauseNoRunner
}

// heldBack has a row for each thing that keeps the queued turn t, on the branch b of the run r, from starting.
// Each case selects a cause, a reason and a timestamptz or NULL, by index, since a claim asks it of every turn that
// it passes over. The first is the one shown. Cases are joined by UNION ALL. Whatever changes one's answer calls waitsChanged.
const heldBack = `(` + dependencyHeld + `) UNION ALL (` + budgetHeld + `) UNION ALL (` + accountHeld + `)`

// forMachine is what a queued run r waits for when nothing holds it back.
const forMachine = `SELECT CASE WHEN max(capacity) IS NULL THEN 'no_runner' ELSE 'slot' END,
	coalesce(CASE WHEN EXISTS (SELECT FROM turns WHERE run_id = r.id AND ended_at IS NULL AND parked) THEN 'Answered, and ahead of the queue. ' ELSE '' END
			|| 'Waiting for a free slot on ' || r.machine || ' (max_concurrent is ' || max(capacity) || ').',
		'Waiting for a runner: none is serving ' || r.machine || '. Start "operator runner --machine ' || r.machine || '".'), NULL::timestamptz
	FROM runners WHERE machine = r.machine AND NOT draining AND (NOT pinned OR r.id = ANY(pinned_runs))`

// fromWait is the one row w of what the queued run r waits for.
const fromWait = ` FROM ((SELECT held.* FROM (SELECT * FROM turns WHERE run_id = r.id AND ended_at IS NULL AND status = 'queued' AND NOT waiting OFFSET 0) t
		JOIN branches b ON b.id = t.branch_id, LATERAL (` + heldBack + `) held LIMIT 1)
	UNION ALL (` + forMachine + `) LIMIT 1) w (cause, reason, until)`

// explainWaits gives each queued run its Wait and Reason. That is a query of its own because it is slow to plan and seldom needed.
func (tx *txn) explainWaits(runs ...*Run) {
	queued := map[string]*Run{}
	for _, run := range runs {
		if run.Status == Queued {
			queued[run.ID] = run
		}
	}
	if len(queued) == 0 {
		return
	}
	for _, found := range all[Run](tx, `SELECT r.id, (SELECT to_json(w)::text`+fromWait+`) AS wait FROM runs r WHERE r.id = ANY($1)`,
		texts(slices.Collect(maps.Keys(queued)))) {
		queued[found.ID].Wait, queued[found.ID].Reason = found.Wait, found.Wait.Reason
	}
}

// waitsChanged wakes the runners, and whoever shows a queued run.
func (tx *txn) waitsChanged() {
	tx.notify(TopicRuns, TopicQueue, TopicTickets)
	for _, id := range all[string](tx, `SELECT DISTINCT run_id FROM turns WHERE ended_at IS NULL AND (status = 'queued' OR parked)`) {
		tx.notify(TopicState(id))
	}
}

// isHeldBack is true of the queued turn t while something holds it back.
const isHeldBack = `EXISTS (SELECT FROM runs r, branches b, LATERAL (` + heldBack + `) held WHERE r.id = t.run_id AND b.id = t.branch_id OFFSET 0)`

// flowStalls is true of the flow f while no turn of it works, and one is held back or waits on a person for as long as its terms allow.
const flowStalls = `NOT EXISTS (SELECT FROM turns WHERE run_id = f.run_id AND ended_at IS NULL AND status = 'running' AND NOT parked)
	AND EXISTS (SELECT FROM turns t JOIN runs r ON r.id = t.run_id WHERE t.run_id = f.run_id AND t.ended_at IS NULL
		AND CASE WHEN t.status = 'queued' THEN ` + isHeldBack + ` ELSE ` + isPatient + ` END)`

// deferTimeouts keeps the time that turns are held back from counting towards their timeouts, and their flows'.
func (s *Store) deferTimeouts(ctx context.Context) error {
	return s.direct(ctx, func(tx *txn) error {
		if !tx.exists(`SELECT FROM turns WHERE ended_at IS NULL AND status = 'queued' AND timeout > 0 AND NOT deferred
			UNION ALL SELECT FROM flows WHERE outcome = '' AND deadline > now() UNION ALL SELECT FROM flows WHERE stalled_at IS NOT NULL`) {
			return nil // which spares most rounds the planning of the rest
		}
		tx.exec(`UPDATE turns SET deferred = true WHERE id IN (SELECT id FROM turns t
			WHERE ended_at IS NULL AND status = 'queued' AND timeout > 0 AND NOT deferred AND ` + isHeldBack + ` FOR NO KEY UPDATE SKIP LOCKED)`)
		tx.exec(`UPDATE flows f SET stalled_at = now() WHERE outcome = '' AND deadline > now() AND stalled_at IS NULL AND ` + flowStalls)
		tx.exec(`UPDATE flows f SET deadline = deadline + (now() - stalled_at), stalled_at = NULL
			WHERE stalled_at IS NOT NULL AND NOT (outcome = '' AND ` + flowStalls + `)`)
		return nil
	})
}
