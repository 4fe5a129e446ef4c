package store

import (
	"context"
	"time"

	"operator/store/transcript"
)

// pruneBatch is the number of events removed in one statement.
const pruneBatch = 2000

// PruneOldest applies retention to the oldest run of a machine that has been
// ended for longer than age, and reports whether there was one. Runs with work
// that waits for a person are kept. The bulk is left to a job, which a crash
// cannot lose: it calls DropEvents and removes the run directory.
func (s *Store) PruneOldest(ctx context.Context, machine string, age time.Duration) (found bool, err error) {
	err = s.freeing(ctx, func(tx *txn) error {
		var id string
		if found = tx.get(&id, `SELECT id FROM runs r WHERE machine = $1 AND pruned = '' AND urgency = 0
			AND updated_at < now() - make_interval(secs => $2)
			AND NOT EXISTS (SELECT FROM worktrees WHERE run_id = r.id AND state NOT IN ('merged', 'discarded'))
			AND NOT EXISTS (SELECT FROM branches WHERE run_id = r.id AND holder <> '')
			AND NOT EXISTS (SELECT FROM turns WHERE run_id = r.id AND ended_at IS NULL)
			AND NOT EXISTS (SELECT FROM tickets WHERE run_id = r.id AND folder = 'in-progress')
			ORDER BY updated_at LIMIT 1 FOR UPDATE`, machine, age.Seconds()); !found {
			return nil
		}
		removed := "events, request inputs, snapshots and run directory"
		if tx.exec(`DELETE FROM flows WHERE run_id = $1`, id) > 0 {
			removed = "events, request inputs, snapshots, checkpoint and run directory"
		}
		tx.removeInputs(id)
		if tx.freeAttachments(id) {
			removed = "attachments, " + removed
		}
		// The reason for an expiry quotes its request.
		const expiry = "Nobody answered a request in time."
		tx.exec(`UPDATE turns SET reason = $3, stop_reason = '' WHERE run_id = $1 AND cause = $2`, id, transcript.CauseRequestExpired, expiry)
		tx.exec(`UPDATE runs SET reason = $3 WHERE id = $1 AND cause = $2`, id, transcript.CauseRequestExpired, expiry)
		tx.exec(`DELETE FROM snapshots WHERE branch_id IN (SELECT id FROM branches WHERE run_id = $1)`, id)
		tx.dropRestorePoints(id)
		tx.exec(`DELETE FROM review_comments WHERE run_id = $1`, id)
		tx.exec(`DELETE FROM agent_reviews WHERE run_id = $1`, id)
		tx.exec(`DELETE FROM reviewed_files WHERE run_id = $1`, id)
		tx.exec(`UPDATE pull_requests SET ask = '{}', seen = (seen::jsonb - 'checks' - 'comments')::text, look_at = NULL WHERE run_id = $1`, id)
		tx.exec(`DELETE FROM merges WHERE run_id = $1`, id)
		tx.exec(`DELETE FROM alerts WHERE run_id = $1`, id)
		tx.exec(`DELETE FROM todos WHERE run_id = $1`, id)
		tx.exec(`DELETE FROM services WHERE run_id = $1`, id)
		tx.exec(`UPDATE checks SET output = '' WHERE run_id = $1`, id)
		tx.exec(`DELETE FROM tasks WHERE run_id = $1`, id)
		tx.exec(`DELETE FROM turn_words WHERE run_id = $1`, id)
		tx.exec(`UPDATE turns SET prompt = '', result = '', attachments = '[]' WHERE run_id = $1`, id)
		tx.exec(`UPDATE worktrees SET changes = '[]' WHERE run_id = $1`, id)
		tx.exec(`UPDATE runs SET instructions = '', pruned = $2 WHERE id = $1`, id,
			"Retention removed this run's "+removed+" on "+tx.now().UTC().Format(time.DateOnly)+
				". Its decisions are kept, as are any ignored files that were saved from its worktree.")
		JobRemoveRunDir.queue(tx, machine, RunJob{RunID: id})
		tx.notify(TopicRuns, TopicState(id), TopicInbox)
		return nil
	})
	return found, err
}

// DropEvents removes the events of a pruned run, in small batches.
func (s *Store) DropEvents(ctx context.Context, runID string) error {
	return s.direct(ctx, func(tx *txn) error {
		for removed := int64(pruneBatch); removed == pruneBatch; {
			removed = tx.exec(`DELETE FROM events WHERE run_id = $1 AND seq IN (SELECT seq FROM events WHERE run_id = $1 LIMIT $2)
				AND EXISTS (SELECT FROM runs WHERE id = $1 AND pruned <> '')`, runID, pruneBatch)
		}
		return nil
	})
}
