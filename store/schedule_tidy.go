package store

import "context"

// NoteSetUp marks a worktree's recorded changes, such as to a lock file, as the set-up's alone.
func (s *Store) NoteSetUp(ctx context.Context, runID string) error {
	return s.change(ctx, func(tx *txn) error {
		tx.exec(`UPDATE worktrees w SET setup_tree = c.tree FROM change_sets c WHERE w.run_id = $1 AND c.run_id = $1 AND scope = 'all'`, runID)
		return nil
	})
}

// tidyWorktree closes the worktree of a schedule's ended run if nothing changed there, so that
// they do not pile up. As after a merge, ignored files are kept and the run can go on in a new one.
func (tx *txn) tidyWorktree(runID string) {
	var idle struct {
		Machine string `db:"machine"`
		Base    string `db:"base"`
	}
	if tx.get(&idle, `SELECT machine, coalesce(nullif(c.base, ''), w.base) AS base FROM runs r JOIN worktrees w ON w.run_id = r.id
			LEFT JOIN change_sets c ON c.run_id = r.id AND scope = 'all'
		WHERE r.id = $1 AND w.state = 'open' AND w.problem = '' AND coalesce(c.problem, '') = ''
			AND (w.changes = '[]' AND coalesce(c.count, 0) = 0 OR w.setup_tree <> '' AND w.setup_tree = c.tree)
			AND r.status NOT IN ('queued', 'running', 'awaiting_input', 'paused') AND r.background = 0
			AND EXISTS (SELECT FROM firings WHERE run_id IN (r.id, r.attempt_of))
			AND NOT EXISTS (SELECT FROM turns WHERE run_id = r.id AND (ended_at IS NULL OR lasting))
			AND NOT EXISTS (SELECT FROM rewinds WHERE run_id = r.id)
			AND NOT EXISTS (SELECT FROM services WHERE run_id = r.id AND status = 'running')
		FOR UPDATE OF r SKIP LOCKED`, runID) {
		tx.markMerged(runID, Landed{Work: idle.Base, Commit: idle.Base, Empty: true})
		JobCloseWorktree.queue(tx, idle.Machine, RunJob{RunID: runID})
		tx.notify(TopicRuns, TopicState(runID))
	}
}

// tidyEarlier does the same for runs that did not complete, which stayed to be looked into until the schedule fired again.
func (tx *txn) tidyEarlier(scheduleID string) {
	for _, id := range all[string](tx, `SELECT w.run_id FROM worktrees w JOIN runs r ON r.id = w.run_id JOIN firings f ON f.run_id IN (r.id, r.attempt_of)
		WHERE schedule_id = $1 AND state = 'open' AND (changes = '[]' OR setup_tree <> '')`, scheduleID) {
		tx.tidyWorktree(id)
	}
}
