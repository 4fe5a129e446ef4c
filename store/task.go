package store

import (
	"context"
	"time"

	"operator/store/transcript"
)

// keptTasks is how many of a run's ended tasks stay listed.
const keptTasks = 10

// Task is a background task of one of a run's agents.
type Task struct {
	transcript.Task
	BranchID string `db:"branch_id" json:"branch_id"`
	// Stopping is true once its holder has been told to end it.
	Stopping  bool      `db:"stopping" json:"stopping,omitempty"`
	StartedAt time.Time `db:"started_at" json:"started_at"`
}

func (tx *txn) tasks(runID string) []Task {
	return all[Task](tx, `SELECT id, branch_id, title, status, output, stopping, started_at FROM tasks WHERE run_id = $1 ORDER BY started_at`, runID)
}

// SaveTask records a task of a held session as it is now.
func (s *Store) SaveTask(ctx context.Context, h Hold, t transcript.Task) error {
	return s.change(ctx, func(tx *txn) error {
		if _, err := tx.lockHeld(h); err != nil {
			return err
		}
		tx.exec(`INSERT INTO tasks (run_id, id, branch_id, title, status, output) VALUES ($1, $2, $3, $4, $5, $6)
			ON CONFLICT (run_id, id) DO UPDATE SET title = $4, status = $5, output = $6`,
			h.RunID, t.ID, h.BranchID, transcript.Headline(t.Title, 300), t.Status, clean(t.Output))
		tx.exec(`DELETE FROM tasks WHERE run_id = $1 AND id IN (
			SELECT id FROM tasks WHERE run_id = $1 AND status <> 'running' ORDER BY started_at DESC OFFSET $2)`, h.RunID, keptTasks)
		tx.countTasks(h.RunID)
		return nil
	})
}

func (tx *txn) countTasks(runID string) {
	if tx.exec(`UPDATE runs SET background = n FROM (SELECT count(*) AS n FROM tasks WHERE run_id = $1 AND status = 'running') running
		WHERE id = $1 AND background <> n`, runID) > 0 {
		tx.notify(TopicRuns)
	}
	tx.notify(TopicState(runID))
}

// StopTask has a background task ended. One that has ended already stays as it is.
func (s *Store) StopTask(ctx context.Context, runID, id string) error {
	return s.changeRun(ctx, runID, func(tx *txn, _ Run) error {
		if tx.exec(`UPDATE tasks SET stopping = stopping OR status = 'running' WHERE run_id = $1 AND id = $2`, runID, clean(id)) == 0 {
			return Refuse(NotFound, "This run has no background task %q.", id)
		}
		tx.notify(TopicSessions)
		return nil
	})
}
