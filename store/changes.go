package store

import (
	"cmp"
	"context"
	"slices"
)

// Change is one file's difference.
type Change struct {
	// Path is from the root of the repository, as is OldPath, which only a renamed file has.
	Path    string `json:"path"`
	OldPath string `json:"old_path,omitempty"`
	// Status is added, modified, deleted or renamed; or omitted, on a last entry that counts the files left out.
	Status  string `json:"status"`
	Added   int    `json:"added"`
	Removed int    `json:"removed"`
	// Diff is a unified diff; for a binary or huge file there is a Summary instead.
	Diff    string `json:"diff,omitempty"`
	Summary string `json:"summary,omitempty"`
}

// ChangeScope is ChangesInAll, ChangesSinceReview or a turn's id.
type ChangeScope string

// The scopes besides a single turn.
const (
	ChangesInAll       ChangeScope = "all"
	ChangesSinceReview ChangeScope = "review"
)

// ChangeSet is what a run changed within a scope, as of when its files were last read.
type ChangeSet struct {
	Scope ChangeScope `db:"scope" json:"scope"`
	// Old and New name the two sides for FileText. They are empty in what an earlier release stored.
	Old string `db:"old" json:"-"`
	New string `db:"new" json:"-"`
	// Base is the commit that a worktree is compared with: its current merge base.
	Base string `db:"base" json:"base,omitempty"`
	// Tree is the id of the git tree that the workspace held, which a worktree's Merge would commit. A turn's set has none.
	Tree  string       `db:"tree" json:"tree,omitempty"`
	Files List[Change] `db:"files" json:"files"`
	// Reviewed is true of ChangesSinceReview once there has been a review.
	Reviewed bool `db:"reviewed" json:"-"`
	// Problem says why the files could not be read. Files is then what was last known.
	Problem string `db:"problem" json:"problem,omitempty"`
}

// SameButForNew reports whether two sets differ only in files that their base does not have.
func (s ChangeSet) SameButForNew(other ChangeSet) bool {
	old := func(files []Change) []Change {
		return slices.DeleteFunc(slices.Clone(files), func(c Change) bool { return c.Status == "added" })
	}
	return s.Base == other.Base && slices.Equal(old(s.Files), old(other.Files))
}

const selectChangeSets = `SELECT scope, old, new, base, tree, files, problem, scope = 'review' AS reviewed FROM change_sets `

// ChangeSet returns a run's changes. Until a first review, those since it are all of them.
func (s *Store) ChangeSet(ctx context.Context, runID string, scope ChangeScope) (set ChangeSet, err error) {
	err = s.view(ctx, func(tx *txn) error {
		set, err = tx.changeSet(clean(runID), cmp.Or(scope, ChangesInAll))
		return err
	})
	return set, err
}

// Changes returns the files of ChangesInAll.
func (s *Store) Changes(ctx context.Context, runID string) ([]Change, error) {
	set, err := s.ChangeSet(ctx, runID, ChangesInAll)
	return set.Files, err
}

// HasChanges reports whether a run has a page of changes, as one in a git repository has.
func (s RunState) HasChanges() bool { return s.Worktree != nil && s.Run.ReviewOf == "" || s.Restorable }

func (tx *txn) changeSet(runID string, scope ChangeScope) (set ChangeSet, err error) {
	switch {
	case tx.get(&set, selectChangeSets+`WHERE run_id = $1 AND scope = $2`, runID, clean(string(scope))):
	case scope == ChangesSinceReview:
		set, err = tx.changeSet(runID, ChangesInAll)
	case scope == ChangesInAll:
		tx.get(&set.Files, `SELECT changes FROM worktrees WHERE run_id = $1`, runID)
	default:
		if _, err = tx.turnOf(runID, string(scope)); !tx.exists(`SELECT FROM restore_points WHERE id = $1 AND after <> ''`, clean(string(scope))) {
			set.Problem = "This turn's changes have not been recorded."
		}
	}
	set.Scope = scope
	return set, err
}

// ChangedTurn is a turn that changed files.
type ChangedTurn struct {
	TurnID string `db:"id"`
	// Number counts the run's turns that have started, from 1.
	Number int `db:"number"`
	// Prompt is the beginning of the turn's.
	Prompt  string `db:"prompt"`
	Files   int    `db:"count"`
	Rewound bool   `db:"rewound"`
}

// ChangedTurns lists the turns that are worth choosing as a ChangeScope, oldest first.
func (s *Store) ChangedTurns(ctx context.Context, runID string) ([]ChangedTurn, error) {
	return list[ChangedTurn](ctx, s, `SELECT id, number, prompt, count, rewound FROM (
			SELECT id, row_number() OVER (ORDER BY started_at) AS number, left(prompt, 200) AS prompt, rewound
			FROM turns WHERE run_id = $1 AND started_at IS NOT NULL AND role NOT IN ('steer', 'check')
		) t JOIN change_sets c ON c.run_id = $1 AND c.scope = t.id WHERE count > 0 ORDER BY number`, clean(runID))
}

// MarkReviewed makes ChangesSinceReview start from the tree that a person has seen or, if that is empty, from the latest.
func (s *Store) MarkReviewed(ctx context.Context, runID, tree string) error {
	return s.changeRun(ctx, runID, func(tx *txn, _ Run) error {
		if !tx.markReviewed(runID, tree) && tree != "" {
			return Refuse(Conflict, "The files have changed since this page was drawn; look at them again.")
		}
		tx.notify(TopicState(runID))
		return nil
	})
}

func (tx *txn) markReviewed(runID, tree string) bool {
	return tx.exec(`INSERT INTO change_sets (run_id, scope, old, new, base, tree)
		SELECT run_id, 'review', new, new, base, tree FROM change_sets WHERE run_id = $1 AND scope = 'all' AND tree <> '' AND $2 IN (tree, '')
		ON CONFLICT (run_id, scope) DO UPDATE SET old = excluded.old, new = excluded.new, base = excluded.base, tree = excluded.tree, files = '[]', count = 0`,
		runID, clean(tree)) > 0
}

// SaveChangeSets records what was read of a run's files.
func (s *Store) SaveChangeSets(ctx context.Context, runID string, sets ...ChangeSet) error {
	return s.change(ctx, func(tx *txn) error {
		run, err := tx.lockRun(runID)
		if err != nil {
			return err
		}
		w := tx.worktree(runID)
		for _, set := range sets {
			// A merge that is repeated after a crash finds its own work in the merge base.
			if w != nil && w.State != TreeOpen && (w.State != TreeMerging || len(set.Files) == 0 && tx.exists(
				`SELECT FROM change_sets WHERE run_id = $1 AND scope = $2 AND tree = $3`, runID, set.Scope, set.Tree)) {
				continue
			}
			files := asJSON{append([]Change{}, set.Files...)}
			tx.exec(`INSERT INTO change_sets (run_id, scope, old, new, base, tree, files, count) VALUES ($1, $2, $3, $4, $5, $6, $7, $8)
				ON CONFLICT (run_id, scope) DO UPDATE SET old = $3, new = $4, base = $5, tree = $6, files = $7, count = $8, problem = ''`,
				runID, set.Scope, set.Old, set.New, set.Base, set.Tree, files, len(set.Files))
			if set.Scope == ChangesInAll && w != nil {
				tx.exec(`UPDATE worktrees SET changes = $2, caution = $3, problem = '' WHERE run_id = $1 AND changes <> $2`, runID, files, run.caution(set.Files))
				tx.notify(TopicRuns, TopicInbox)
			}
			tx.notify(TopicState(runID))
		}
		tx.filesChanged(run)
		return nil
	})
}

// ChangesUnreadable records why a run's files could not be read, beside what was last known of them.
func (s *Store) ChangesUnreadable(ctx context.Context, runID, problem string) error {
	return s.change(ctx, func(tx *txn) error {
		_, err := tx.lockRun(runID)
		tx.exec(`INSERT INTO change_sets (run_id, scope, files) SELECT id, 'all', coalesce(changes, '[]')
			FROM runs LEFT JOIN worktrees ON run_id = id WHERE id = $1 ON CONFLICT DO NOTHING`, runID)
		tx.exec(`UPDATE change_sets SET problem = $2 WHERE run_id = $1 AND scope IN ('all', 'review')`, runID, clean(problem))
		tx.notify(TopicState(runID))
		return err
	})
}

// JobFileText reads a file from a run's object store.
const JobFileText JobKind[FileAt, string] = "file_text"

// FileAt names a file on one side of a ChangeSet.
type FileAt struct {
	RunID string `json:"run_id"`
	// Side is a ChangeSet's Old or New.
	Side string `json:"side"`
	Path string `json:"path"`
}

// FileText has a runner read a text file of at most 8 MiB.
func (s *Store) FileText(ctx context.Context, at FileAt) (string, error) {
	run, err := s.Run(ctx, at.RunID)
	if err != nil {
		return "", err
	}
	return JobFileText.do(ctx, s, run.Machine, at)
}
