package store

import (
	"context"
	"time"
)

// Branch is one agent conversation inside a run.
type Branch struct {
	ID    string `db:"id" json:"id"`
	RunID string `db:"run_id" json:"run_id"`
	// Name is "main", "fork 1" and so on, or the id of the op that owns the branch.
	Name string `db:"name" json:"name"`
	// ParentID is the branch whose conversation this one starts from, if any.
	ParentID string `db:"parent_id" json:"parent_id,omitempty"`
	Tool     string `db:"tool" json:"tool"`
	// Model is what was asked for, and ModelUsed what the agent last reported.
	Model       string `db:"model" json:"model"`
	ModelUsed   string `db:"model_used" json:"model_used,omitempty"`
	SessionID   string `db:"session_id" json:"session_id,omitempty"`
	SessionFile string `db:"session_file" json:"-"`
	// SnapshotSize and SnapshotHash (SHA-256, in hex) describe the stored copy of the session file.
	SnapshotSize int64  `db:"snapshot_size" json:"snapshot_bytes"`
	SnapshotHash string `db:"snapshot_hash" json:"-"`
	// SnapshotGone is true when a snapshot was stored and has been removed.
	SnapshotGone bool      `db:"snapshot_gone" json:"snapshot_gone,omitempty"`
	CreatedAt    time.Time `db:"created_at" json:"created_at"`
}

const selectBranches = `SELECT b.*, b.snapshot_size > 0 AND NOT EXISTS (SELECT FROM snapshots WHERE branch_id = b.id) AS snapshot_gone
	FROM branches b `

func (tx *txn) branches(runID string) []Branch {
	return all[Branch](tx, selectBranches+`WHERE b.run_id = $1 ORDER BY b.created_at`, runID)
}

func (tx *txn) branch(id string) (branch Branch, found bool) {
	found = tx.get(&branch, selectBranches+`WHERE b.id = $1`, clean(id))
	return branch, found
}

func (tx *txn) addBranch(b Branch) string {
	id := NewID("br")
	tx.exec(`INSERT INTO branches (id, run_id, name, parent_id, tool, model) VALUES ($1, $2, $3, $4, $5, $6)`,
		id, b.RunID, b.Name, b.ParentID, b.Tool, b.Model)
	return id
}

// SaveSession records the agent's session on a turn's branch. A new session
// makes the old one's snapshot useless, so that is dropped.
func (s *Store) SaveSession(ctx context.Context, turn Turn, sessionID, file, model string) error {
	sessionID = clean(sessionID)
	return s.change(ctx, func(tx *txn) error {
		if _, _, err := tx.lockOwned(turn); err != nil {
			return err
		}
		if tx.exec(`UPDATE branches SET snapshot_size = 0, snapshot_hash = '' WHERE id = $1 AND session_id <> $2 AND snapshot_size > 0`,
			turn.BranchID, sessionID) > 0 {
			tx.exec(`DELETE FROM snapshots WHERE branch_id = $1`, turn.BranchID)
		}
		tx.exec(`UPDATE branches SET session_id = $2, session_file = $3, model_used = coalesce(nullif($4, ''), model_used)
			WHERE id = $1`, turn.BranchID, sessionID, clean(file), Headline(model, 200))
		tx.notify(TopicState(turn.RunID))
		return nil
	})
}

// SaveSnapshot replaces a branch's snapshot from offset start on with data.
// hash is that of the whole new snapshot, and turn is the caller's claim on the run.
func (s *Store) SaveSnapshot(ctx context.Context, turn Turn, branchID string, start int64, data []byte, hash string) error {
	return s.change(ctx, func(tx *txn) error {
		if _, _, err := tx.lockOwned(turn); err != nil {
			return err
		}
		tx.exec(`DELETE FROM snapshots WHERE branch_id = $1 AND start >= $2`, branchID, start)
		tx.exec(`INSERT INTO snapshots (branch_id, start, data) VALUES ($1, $2, $3)`, branchID, start, data)
		tx.exec(`UPDATE branches SET snapshot_size = $2, snapshot_hash = $3 WHERE id = $1`, branchID, start+int64(len(data)), hash)
		return nil
	})
}

// Snapshot returns the stored copy of a branch's session file, empty if there is none.
func (s *Store) Snapshot(ctx context.Context, branchID string) (data []byte, err error) {
	err = s.db.GetContext(ctx, &data, `SELECT string_agg(data, '' ORDER BY start) FROM snapshots WHERE branch_id = $1`, branchID)
	return data, err
}
