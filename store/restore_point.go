package store

import (
	"context"

	"operator/store/transcript"
)

// RestorePoint is the files under Root before and after a turn or a rewind, which ID names.
// Before and After are in the run's object store, and empty until they are taken.
type RestorePoint struct {
	ID     string `db:"id"`
	RunID  string `db:"run_id"`
	Root   string `db:"root"`
	Before string `db:"before"`
	After  string `db:"after"`
	// Head is the commit that After lies on: the one checked out or, in a worktree, the merge base.
	// Base is a worktree's merge base at Before.
	Head string `db:"head"`
	Base string `db:"base"`
	// Problem says why Before could not be taken.
	Problem string `db:"problem"`
}

const selectRestorePoints = `SELECT id, run_id, root, before, after, head, base, problem FROM restore_points `

// RestorePoints returns a run's restore points, oldest first.
func (s *Store) RestorePoints(ctx context.Context, runID string) ([]RestorePoint, error) {
	return list[RestorePoint](ctx, s, selectRestorePoints+`WHERE run_id = $1 ORDER BY created_at`, clean(runID))
}

// SaveRestorePoint records a restore point, or adds After to one.
func (s *Store) SaveRestorePoint(ctx context.Context, p RestorePoint) error {
	return s.change(ctx, func(tx *txn) error {
		if _, err := tx.lockRun(p.RunID); err != nil {
			return err
		}
		if !tx.exists(`SELECT FROM restore_points WHERE run_id = $1`, p.RunID) {
			tx.notify(TopicState(p.RunID))
		}
		tx.exec(`INSERT INTO restore_points (id, run_id, root, before, after, head, base, problem) VALUES ($1, $2, $3, $4, $5, $6, $7, $8)
			ON CONFLICT (id) DO UPDATE SET after = $5, head = $6`, p.ID, p.RunID, clean(p.Root), p.Before, p.After, p.Head, p.Base, clean(p.Problem))
		return nil
	})
}

// SavePosition records where a claimed turn ends in its branch's session.
func (s *Store) SavePosition(ctx context.Context, turn Turn, position string) error {
	return s.direct(ctx, func(tx *txn) error {
		tx.exec(`UPDATE turns t SET position = $2, session_id = b.session_id FROM branches b WHERE t.id = $1 AND b.id = t.branch_id AND ended_at IS NULL`,
			turn.ID, transcript.Headline(position, 200))
		return nil
	})
}

// dropRestorePoints leaves the object store to the job that removes the run's directory.
func (tx *txn) dropRestorePoints(runID string) {
	for _, table := range []string{"restore_points", "change_sets", "rewinds", "forked_runs"} {
		tx.exec(`DELETE FROM `+table+` WHERE run_id = $1`, runID)
	}
}
