package store

import (
	"context"
	"strings"
	"time"

	"operator/store/pace"
	"operator/store/transcript"
)

// A turn that waits long on a person is parked: its agent stays, but its slot is free. An answer recalls it, and
// reaches the agent only once the turn has a slot again. A recalled turn goes before every queued one.
const (
	// parkAfter is for a run that expects nobody to be there, and parkWatchedAfter for any other.
	parkAfter        = 20 * time.Second
	parkWatchedAfter = 2 * time.Minute
	// maxParked bounds the agents that a machine keeps without a slot. Past it, a waiting turn keeps its own.
	maxParked = 16
)

// isPatient is true of a run r whose terms have a request timeout.
const isPatient = `r.terms LIKE '%"request_timeout":%'`

// dueToPark selects from the turns t that have done nothing but wait for $1 seconds or, if watched, for $2.
const dueToPark = ` FROM turns t JOIN runs r ON r.id = t.run_id,
		LATERAL (SELECT now() - make_interval(secs => CASE WHEN r.unattended OR ` + isPatient + ` THEN $1::float8 ELSE $2::float8 END) AS since) quiet
	WHERE t.ended_at IS NULL AND t.status = 'awaiting_input' AND NOT t.parked AND coalesce(t.recalled_at < quiet.since, true)
		AND NOT EXISTS (SELECT FROM requests WHERE run_id = t.run_id AND turn_id = t.id AND coalesce(decided_at, created_at) >= quiet.since)
		AND (SELECT count(*) FROM turns p JOIN runs its ON its.id = p.run_id
			WHERE p.ended_at IS NULL AND p.status IN ('running', 'awaiting_input') AND p.parked AND its.machine = r.machine) < $3`

func parkingArgs(more ...any) []any {
	return append([]any{pace.Of(parkAfter).Seconds(), pace.Of(parkWatchedAfter).Seconds(), maxParked}, more...)
}

func (s *Store) park(ctx context.Context, runID string) error {
	return s.changeRun(ctx, runID, func(tx *txn, _ Run) error {
		tx.exec(`UPDATE turns SET parked = true, recalled_at = NULL WHERE id = (SELECT t.id`+dueToPark+` AND t.run_id = $4 LIMIT 1)`, parkingArgs(runID)...)
		tx.notify(TopicQueue, TopicMachines)
		return nil
	})
}

// recall has the turn of a settled request ask for a slot, if it is parked. One whose
// agent has given the request up is at work already, or being ended, and just counts again.
func (tx *txn) recall(req Request) {
	if tx.exec(`UPDATE turns SET recalled_at = coalesce(recalled_at, clock_timestamp()), parked = $2 WHERE id = $1 AND parked`,
		req.TurnID, req.State != transcript.StateCancelled) > 0 {
		tx.notify(TopicMachines)
		// The run's lock is held, so waiting for the claims' could deadlock. The turn's runner tries again.
		if tx.exists(`SELECT FROM runs WHERE id = $1 AND pg_try_advisory_xact_lock(hashtext('operator claim'), hashtext(machine))`, req.RunID) {
			tx.unpark(req.TurnID)
		}
	}
}

// unpark gives a recalled turn a slot, if one is left after those recalled before it. The caller holds the claims' lock.
func (tx *txn) unpark(turnID string) bool {
	return tx.exec(`UPDATE turns t SET parked = false, recalled_at = clock_timestamp() FROM runs r, runners me
		WHERE t.id = $1 AND t.parked AND r.id = t.run_id AND me.id = t.runner_id AND me.capacity > (
			SELECT count(*) FROM turns o JOIN runs its ON its.id = o.run_id WHERE o.ended_at IS NULL AND o.status IN ('running', 'awaiting_input')
				AND (its.machine, its.dock) = (r.machine, r.dock) AND (NOT o.parked OR o.recalled_at < t.recalled_at))`, turnID) > 0
}

// RegainSlot reports whether a recalled turn may go on. Its runner asks again whenever TopicQueue is announced.
func (s *Store) RegainSlot(ctx context.Context, w Work) (regained bool, err error) {
	err = s.change(ctx, func(tx *txn) error {
		tx.lockClaims(w.Run.Machine)
		run, _, err := tx.lockOwned(w.Turn)
		if err != nil {
			return err
		}
		if regained = !tx.exists(`SELECT FROM turns WHERE id = $1 AND parked AND recalled_at IS NOT NULL`, w.Turn.ID); !regained && tx.unpark(w.Turn.ID) {
			regained = true
			tx.notify(TopicMachines)
			tx.settle(run)
		}
		return nil
	})
	return regained, err
}

// lockClaims makes counting a machine's slots and taking one a single step across processes, or the cap would leak.
// It also has Postgres keep the plans of what follows, which it would otherwise make anew each time, under the lock.
func (tx *txn) lockClaims(machine string) {
	tx.exec(`SELECT pg_advisory_xact_lock(hashtext('operator claim'), hashtext($1)), set_config('plan_cache_mode', 'force_generic_plan', true)`, machine)
}

// unanswered is a sentence on the request that a turn waited on when it was interrupted, or empty.
// A runner that shuts down has withdrawn it a moment earlier.
func (tx *txn) unanswered(turn Turn) string {
	var req Request
	if !tx.get(&req, selectRequests+`WHERE q.run_id = $1 AND q.turn_id = $2 AND (q.state = 'pending'
		OR q.state = 'cancelled' AND q.decided_at > now() - interval '30 seconds') ORDER BY q.created_at DESC LIMIT 1`, turn.RunID, turn.ID) {
		return ""
	}
	asked := []string{req.Ask.Summary()}
	if len(req.Ask.Questions) > 0 {
		asked = nil
	}
	for _, question := range req.Ask.Questions {
		asked = append(asked, transcript.Headline(question.Text, 500))
	}
	return " It was waiting for your answer to: " + strings.Join(asked, " ")
}
