package store

import "context"

// DeleteRun removes an idle run, its history and its run directory. What its turns
// cost stays in the Overview, and its decisions in the trail, without their inputs.
func (s *Store) DeleteRun(ctx context.Context, id string) error {
	return s.freeing(ctx, func(tx *txn) error {
		run, err := tx.lockRun(id)
		switch {
		case err != nil:
			return err
		case tx.busy(id):
			return Refuse(Conflict, "This run is still active; stop it before deleting it.")
		case tx.exists(`SELECT FROM worktrees WHERE run_id = $1 AND state NOT IN ('merged', 'discarded')`, id):
			return Refuse(Conflict, "This run has a worktree that is not merged; merge or discard it first.")
		case run.AttemptLanded && tx.rivals(run).Open > 0: // nothing would keep Merge all from landing one of them too
			return Refuse(Conflict, "This attempt has landed, and others at its task are still open; discard them first.")
		}
		tx.passTicketOn(id)
		tx.exec(`UPDATE tickets SET move_to = 'queue' WHERE run_id = $1 AND coalesce(nullif(move_to, ''), folder) = 'in-progress'`, id)
		tx.exec(`INSERT INTO deleted_turns (status, tool, cost_usd, started_at, ended_at)
			SELECT t.status, b.tool, t.cost_usd, t.started_at, t.ended_at FROM turns t JOIN branches b ON b.id = t.branch_id WHERE t.run_id = $1 AND `+counted, id)
		tx.removeInputs(id)
		tx.freeAttachments(id)
		tx.exec(`DELETE FROM runs WHERE id = $1`, id)
		JobRemoveRunDir.queue(tx, run.Machine, RunJob{RunID: id})
		tx.notify(TopicRuns, TopicState(id), TopicEvents(id), TopicInbox, TopicTickets, TopicSchedules, TopicSessions)
		return nil
	})
}
