package store

import "context"

// Tree says where a run's git worktree is and what it started from.
type Tree struct {
	// Repo is the root of the checkout, and Subdir the run's directory inside it.
	Repo      string `db:"repo" json:"repo"`
	Subdir    string `db:"subdir" json:"subdir,omitempty"`
	Path      string `db:"path" json:"path"`
	GitBranch string `db:"git_branch" json:"git_branch"`
	// Base is the starting commit.
	Base string `db:"base" json:"base"`
}

// TreeState is where a worktree's review stands.
type TreeState string

// The states. The intent to merge or discard is stored before git is touched,
// so that a runner can finish it after a crash.
const (
	TreeOpen       TreeState = "open"
	TreeMerging    TreeState = "merging"
	TreeDiscarding TreeState = "discarding"
	TreeMerged     TreeState = "merged"
	TreeDiscarded  TreeState = "discarded"
)

// Worktree is a run's own copy of its repository.
type Worktree struct {
	Tree
	State TreeState `db:"state" json:"state"`
	// Problem says why the last merge was refused, or the changes could not be read.
	Problem string `db:"problem" json:"problem,omitempty"`
}

// Change is one file's difference from the starting commit.
type Change struct {
	Path    string `json:"path"`
	Status  string `json:"status"`
	Added   int    `json:"added"`
	Removed int    `json:"removed"`
	// Diff is a unified diff; for a binary or huge file there is a Summary instead.
	Diff    string `json:"diff,omitempty"`
	Summary string `json:"summary,omitempty"`
}

func (tx *txn) worktree(runID string) *Worktree {
	var w Worktree
	if !tx.get(&w, `SELECT repo, subdir, path, git_branch, base, state, problem FROM worktrees WHERE run_id = $1`, runID) {
		return nil
	}
	return &w
}

func (tx *txn) checkWorktreeOpen(runID string) error {
	if w := tx.worktree(runID); w != nil && w.State != TreeOpen {
		return Refuse(Conflict, "This run cannot be continued, because its worktree is %s. Start a new run.", w.State)
	}
	return nil
}

// Changes returns a run's worktree diff as of its last turn's end.
func (s *Store) Changes(ctx context.Context, runID string) ([]Change, error) {
	found, err := list[List[Change]](ctx, s, `SELECT changes FROM worktrees WHERE run_id = $1`, clean(runID))
	if len(found) == 0 {
		return nil, err
	}
	return found[0], nil
}

// SaveChanges records a worktree's diff.
func (s *Store) SaveChanges(ctx context.Context, runID string, changes []Change) error {
	return s.change(ctx, func(tx *txn) error {
		if _, err := tx.lockRun(runID); err != nil {
			return err
		}
		if tx.exec(`UPDATE worktrees SET changes = $2, problem = '' WHERE run_id = $1 AND state IN ('open', 'merging') AND changes <> $2`,
			runID, asJSON{changes}) > 0 {
			tx.notify(TopicState(runID))
		}
		return nil
	})
}

// MergeWorktree has a runner commit a run's changes and merge them into the checkout.
func (s *Store) MergeWorktree(ctx context.Context, runID string) error {
	return s.closeWorktree(ctx, runID, true, true)
}

// DiscardWorktree has a runner remove a run's worktree and its git branch.
func (s *Store) DiscardWorktree(ctx context.Context, runID string) error {
	return s.closeWorktree(ctx, runID, false, true)
}

// BeginClosingWorktree records a merge or discard for a caller that will carry it out itself.
func (s *Store) BeginClosingWorktree(ctx context.Context, runID string, merge bool) error {
	return s.closeWorktree(ctx, runID, merge, false)
}

func (s *Store) closeWorktree(ctx context.Context, runID string, merge, await bool) error {
	intent, done := TreeDiscarding, TreeDiscarded
	if merge {
		intent, done = TreeMerging, TreeMerged
	}
	var job string
	err := s.changeRun(ctx, runID, func(tx *txn, run Run) error {
		switch w := tx.worktree(runID); {
		case w == nil:
			return Refuse(Conflict, "This run has no worktree.")
		case w.State == done:
			return nil
		case w.State != TreeOpen && w.State != intent:
			return Refuse(Conflict, "This run's worktree is already %s.", w.State)
		case !run.Status.Ended():
			return Refuse(Conflict, "This run is still active; wait for it to end, or stop it first.")
		}
		tx.exec(`UPDATE worktrees SET state = $2, problem = '' WHERE run_id = $1`, runID, intent)
		job = tx.queueJob(run.Machine, JobCloseWorktree, RunJob{RunID: runID})
		if await {
			return tx.checkServed(run.Machine)
		}
		return nil
	})
	if err != nil || job == "" || !await {
		return err
	}
	return s.awaitJob(ctx, job, nil)
}

// SettleWorktree records how a merge or discard went: merged, discarded, or
// open again because of problem. The run's ticket follows.
func (s *Store) SettleWorktree(ctx context.Context, runID string, state TreeState, problem string) error {
	return s.changeRun(ctx, runID, func(tx *txn, _ Run) error {
		if tx.exec(`UPDATE worktrees SET state = $2, problem = $3 WHERE run_id = $1 AND state IN ('merging', 'discarding')`,
			runID, state, clean(problem)) == 0 {
			return nil
		}
		switch state {
		case TreeMerged:
			tx.notice(runID, "The changes were merged.")
			tx.closeTicket(runID, true)
		case TreeDiscarded:
			tx.notice(runID, "The changes were discarded.")
			tx.closeTicket(runID, false)
		default:
			tx.notice(runID, problem)
		}
		return nil
	})
}
