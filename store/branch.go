package store

import (
	"context"
	"time"

	"operator/store/transcript"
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
	Model     string `db:"model" json:"model"`
	ModelUsed string `db:"model_used" json:"model_used,omitempty"`
	Effort    string `db:"effort" json:"effort,omitempty"`
	Plan      bool   `db:"plan" json:"plan,omitempty"`
	// Menu and Meter are nil until the agent has said.
	Menu  *transcript.Menu  `db:"menu" json:"-"`
	Meter *transcript.Meter `db:"meter" json:"context,omitempty"`
	// Open is true while a process holds the session.
	Open        bool   `db:"open" json:"-"`
	SessionID   string `db:"session_id" json:"session_id,omitempty"`
	SessionFile string `db:"session_file" json:"-"`
	// TerminalCommand goes on with the session in the agent's own interface, on the run's machine.
	TerminalCommand string `db:"terminal_command" json:"terminal_command,omitempty"`
	// SnapshotSize and SnapshotHash (SHA-256, in hex) describe the stored copy of the session file.
	SnapshotSize int64  `db:"snapshot_size" json:"snapshot_bytes"`
	SnapshotHash string `db:"snapshot_hash" json:"-"`
	// SnapshotGone is true when a snapshot was stored and has been removed.
	SnapshotGone bool      `db:"snapshot_gone" json:"snapshot_gone,omitempty"`
	CreatedAt    time.Time `db:"created_at" json:"created_at"`
}

const selectBranches = `SELECT id, run_id, name, parent_id, tool, model, model_used, effort, plan, menu, meter, holder <> '' AS open, session_id, session_file, terminal_command,
	snapshot_size, snapshot_hash, created_at, b.snapshot_size > 0 AND NOT EXISTS (SELECT FROM snapshots WHERE branch_id = b.id) AS snapshot_gone
	FROM branches b `

func (tx *txn) branches(runID string) []Branch {
	return all[Branch](tx, selectBranches+`WHERE b.run_id = $1 AND NOT shelved ORDER BY b.created_at`, runID)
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
		tx.exec(`WITH own AS (INSERT INTO own_sessions (id) SELECT $2 FROM branches WHERE id = $1 AND session_id <> $2 ON CONFLICT DO NOTHING)
			UPDATE branches SET terminal_command = CASE WHEN session_id = $2 THEN terminal_command ELSE '' END,
				session_id = $2, session_file = $3, model_used = coalesce(nullif($4, ''), model_used)
			WHERE id = $1`, turn.BranchID, sessionID, clean(file), transcript.Headline(model, 200))
		tx.notify(TopicState(turn.RunID))
		return nil
	})
}

// SaveSnapshot replaces a branch's snapshot from offset start on with data.
// hash is that of the whole new snapshot, and h is the caller's claim on the run.
func (s *Store) SaveSnapshot(ctx context.Context, h Hold, branchID string, start int64, data []byte, hash string) error {
	return s.change(ctx, func(tx *txn) error {
		if _, err := tx.lockHeld(h); err != nil {
			return err
		}
		tx.extendSnapshot(h.RunID, branchID, start, data, hash)
		return nil
	})
}

func (tx *txn) extendSnapshot(runID, branchID string, start int64, data []byte, hash string) {
	tx.exec(`DELETE FROM snapshots WHERE branch_id = $1 AND start >= $2`, branchID, start)
	tx.exec(`INSERT INTO snapshots (branch_id, start, data) VALUES ($1, $2, $3)`, branchID, start, data)
	tx.exec(`UPDATE branches SET snapshot_size = $2, snapshot_hash = $3 WHERE id = $1`, branchID, start+int64(len(data)), hash)
	tx.exec(`UPDATE runs SET revision = revision + 1 WHERE id = $1`, runID)
}

// Snapshot returns the stored copy of a branch's session file, empty if there is none.
func (s *Store) Snapshot(ctx context.Context, branchID string) ([]byte, error) {
	return s.SnapshotFrom(ctx, branchID, 0)
}

// SnapshotFrom returns what a branch's snapshot has from an offset on.
func (s *Store) SnapshotFrom(ctx context.Context, branchID string, offset int64) (data []byte, err error) {
	err = s.direct(ctx, func(tx *txn) error {
		tx.get(&data, `SELECT string_agg(substr(data, greatest($2 - start, 0)::integer + 1), '' ORDER BY start)
			FROM snapshots WHERE branch_id = $1 AND start + octet_length(data) > $2`, branchID, offset)
		return nil
	})
	return data, err
}
