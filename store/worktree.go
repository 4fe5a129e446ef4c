package store

import "cmp"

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
	// BaseName is the base as a person named it, if one did.
	BaseName string    `db:"base_name" json:"base_name,omitempty"`
	State    TreeState `db:"state" json:"state"`
	// Problem says why the last merge was refused, or the changes could not be read.
	Problem string `db:"problem" json:"problem,omitempty"`
	// Obstacle is set if the agent can put the Problem right.
	Obstacle Obstacle `db:"obstacle" json:"obstacle,omitempty"`
	// Target is the checkout's git branch, as it was last read.
	Target string `db:"target" json:"target,omitempty"`
	// Landing is how the last merge or discard was asked for.
	Landing Landing `db:"landing" json:"-"`
	// Landed and LandedWork are the last merge's Commit and Work. Leaving lasts from then until the folder is gone.
	Landed     string `db:"landed" json:"landed,omitempty"`
	LandedWork string `db:"landed_work" json:"-"`
	Leaving    bool   `db:"leaving" json:"-"`
	// Empty is true if the last merge had nothing to merge.
	Empty bool `db:"empty" json:"empty,omitempty"`
	// Title names the work that has gone on since the last merge.
	Title string `db:"title" json:"-"`
}

// WorkTitle is what a worktree's commit and pull request are called unless a person says otherwise.
func (s RunState) WorkTitle() string { return cmp.Or(s.Worktree.Title, s.Run.Title) }

func (tx *txn) worktree(runID string) *Worktree {
	var w Worktree
	if !tx.get(&w, `SELECT repo, subdir, path, git_branch, base, base_name, state, problem, target, landing, landed, landed_work, empty, leaving, title,
		CASE WHEN problem <> '' AND state = 'open' THEN obstacle ELSE '' END AS obstacle FROM worktrees WHERE run_id = $1`, runID) {
		return nil
	}
	return &w
}

func (tx *txn) checkWorktreeOpen(runID string) error {
	switch w := tx.worktree(runID); {
	case w == nil || w.State == TreeOpen:
		return nil
	case w.State == TreeMerging:
		return Refuse(Conflict, "This run's worktree is being merged; wait for that. If it was cut off, merge it again.")
	default:
		return Refuse(Conflict, "This run cannot be continued, because its worktree is %s. Start a new run.", w.State)
	}
}
