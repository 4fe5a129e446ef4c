package store

import (
	"cmp"
	"context"
	"fmt"
	"strings"

	"operator/store/transcript"
)

const maxCommitMessage = 64 << 10

// Landing is how a person asked for a worktree to be merged or discarded.
type Landing struct {
	Discard bool `json:"discard,omitempty"`
	// Message is empty for the WorkTitle.
	Message string `json:"message,omitempty"`
	Squash  bool   `json:"squash,omitempty"`
	// Tree and Target, unless empty, are the git tree that they reviewed and the git branch that they meant.
	Tree   string `json:"tree,omitempty"`
	Target string `json:"target,omitempty"`
	// Also merges an attempt although another at the same task has landed.
	Also bool `json:"also,omitempty"`
	// Trial and Exact are the steps of a Merge all. A trial merges into the worktree instead of the
	// checkout, and leaves it open. An exact merge refuses any result other than Tree.
	Trial bool `json:"trial,omitempty"`
	Exact bool `json:"exact,omitempty"`
}

// Scan implements sql.Scanner.
func (l *Landing) Scan(src any) error { return scanJSON(src, l) }

// Obstacle is a kind of problem with landing that the agent can put right.
type Obstacle string

// The obstacles.
const (
	ObstacleConflict Obstacle = "conflict"
	ObstacleHook     Obstacle = "hook"
	// ObstacleCheck is a check that failed once a Merge all had combined the work with its target.
	ObstacleCheck Obstacle = "check"
)

// Setback is why a worktree is still open. One with an Obstacle has a Remedy, which is a prompt.
type Setback struct {
	Problem  string
	Obstacle Obstacle
	Remedy   string
	// Overtaken is true of an exact merge whose target has moved.
	Overtaken bool
}

func (s *Setback) Error() string { return s.Problem }

// Landed is a finished merge.
type Landed struct {
	// Work is the worktree's last commit, and Commit the one that has its changes now, from which later turns go on.
	Work, Commit string
	// Empty is true if there was nothing to merge.
	Empty bool
}

// MergeWorktree has a runner commit a run's changes and merge them into the checkout.
func (s *Store) MergeWorktree(ctx context.Context, runID string) error {
	return s.CloseWorktree(ctx, runID, Landing{})
}

// DiscardWorktree has a runner remove a run's worktree and its git branch.
func (s *Store) DiscardWorktree(ctx context.Context, runID string) error {
	return s.CloseWorktree(ctx, runID, Landing{Discard: true})
}

// CloseWorktree has a runner merge or discard a run's worktree.
func (s *Store) CloseWorktree(ctx context.Context, runID string, l Landing) error {
	var job string
	err := s.changeRun(ctx, runID, func(tx *txn, run Run) (err error) {
		if job, err = tx.beginClosing(run, l); job == "" {
			return err
		}
		return tx.checkServed(run.Machine)
	})
	if err == nil && job != "" {
		_, err = JobCloseWorktree.await(ctx, s, job)
	}
	return err
}

// BeginClosingWorktree records a merge or discard for a caller that will carry it out itself.
func (s *Store) BeginClosingWorktree(ctx context.Context, runID string, l Landing) error {
	return s.changeRun(ctx, runID, func(tx *txn, run Run) error {
		_, err := tx.beginClosing(run, l)
		return err
	})
}

// beginClosing returns the job that will do it, or "" if it is done.
func (tx *txn) beginClosing(run Run, l Landing) (job string, err error) {
	intent, done := TreeMerging, TreeMerged
	if l.Discard {
		intent, done = TreeDiscarding, TreeDiscarded
	}
	l.Message = strings.TrimSpace(strings.ReplaceAll(clean(l.Message), "\r\n", "\n"))
	if len(l.Message) > maxCommitMessage {
		return "", Refuse(TooLarge, "The commit message is over the limit of 64 KiB; shorten it.")
	}
	if err := cmp.Or(checkLine("tree", l.Tree, 64), checkLine("target", l.Target, 1024)); err != nil {
		return "", err
	}
	switch w := tx.worktree(run.ID); {
	case w == nil:
		return "", Refuse(Conflict, "This run has no worktree.")
	case w.State == done && !w.Leaving:
		return "", nil
	case w.State == done, w.State == intent && (l.Discard || l == w.Landing || l == Landing{} && !w.Landing.Trial): // this waits for the first
	case w.State != TreeOpen:
		return "", Refuse(Conflict, "This run's worktree is already %s.", w.State)
	case !run.Status.Ended():
		return "", Refuse(Conflict, "This run is still active; wait for it to end, or stop it first.")
	case tx.exists(`SELECT FROM rewinds WHERE run_id = $1 AND pending`, run.ID):
		return "", Refuse(Conflict, "This run's files are being rewound; wait for that, and look at them again.")
	default:
		if err := tx.checkOnlyAttempt(run, l); err != nil {
			return "", err
		}
		if l.Discard {
			tx.did("asked to discard")
		}
		tx.exec(`UPDATE worktrees SET state = $2, landing = $3, problem = '' WHERE run_id = $1`, run.ID, intent, asJSON{l})
		tx.exec(`UPDATE pull_requests SET problem = '' WHERE run_id = $1`, run.ID)
		tx.closeSessions(run.ID, "", "the worktree is being "+string(done))
	}
	return JobCloseWorktree.queue(tx, run.Machine, RunJob{RunID: run.ID}), nil
}

// SetTarget records the git branch that a merge would go into.
func (s *Store) SetTarget(ctx context.Context, runID, target string) error {
	return s.change(ctx, func(tx *txn) error {
		if tx.exec(`UPDATE worktrees SET target = $2 WHERE run_id = $1 AND target <> $2 AND state NOT IN ('merged', 'discarded')`, runID, clean(target)) > 0 {
			tx.notify(TopicState(runID))
		}
		return nil
	})
}

// SetWorktreeBack records why a worktree did not land, and opens it again if it was being closed.
func (s *Store) SetWorktreeBack(ctx context.Context, runID string, why Setback) error {
	return s.changeRun(ctx, runID, func(tx *txn, _ Run) error {
		if tx.mergeSetBack(runID, why) {
			tx.exec(`UPDATE worktrees SET state = 'open' WHERE run_id = $1 AND state = 'merging'`, runID)
		} else if tx.exec(`UPDATE worktrees SET state = 'open', problem = $2, obstacle = $3, remedy = $4 WHERE run_id = $1 AND state NOT IN ('merged', 'discarded')`,
			runID, clean(why.Problem), why.Obstacle, clean(why.Remedy)) > 0 {
			tx.notice(runID, why.Problem)
		}
		return nil
	})
}

// WorktreeMerged records a merge, after which the worktree may be removed. The run's ticket is done.
func (s *Store) WorktreeMerged(ctx context.Context, runID string, l Landed) error {
	return s.changeRun(ctx, runID, func(tx *txn, _ Run) error {
		if w := tx.worktree(runID); w != nil && w.State == TreeMerging {
			if w.Landing.Trial || w.Landing.Exact {
				tx.creditMergeAll(runID)
			}
			tx.markMerged(runID, l)
		}
		return nil
	})
}

// markMerged leaves the removal to a JobCloseWorktree.
func (tx *txn) markMerged(runID string, l Landed) {
	tx.exec(`UPDATE worktrees SET state = 'merged', problem = '', landed = $2, landed_work = $3, empty = $4, leaving = true WHERE run_id = $1`,
		runID, l.Commit, l.Work, l.Empty)
	if tx.moveMerge(runID, MergeMerged, ""); l.Empty {
		tx.notice(runID, "There was nothing to merge, so the worktree was closed.")
	} else {
		tx.notice(runID, "The changes were merged.")
		tx.landAttempt(runID)
	}
	tx.closeTicket(runID, true)
}

// WorktreeDiscarded records a discard, after which the worktree may be removed. A ticket that has never landed returns to the queue.
func (s *Store) WorktreeDiscarded(ctx context.Context, runID string) error {
	return s.changeRun(ctx, runID, func(tx *txn, run Run) error {
		var landed string
		if tx.get(&landed, `UPDATE worktrees SET state = 'discarded' WHERE run_id = $1 AND state = 'discarding' RETURNING landed`, runID) && run.ReviewOf == "" {
			tx.notice(runID, "The changes were discarded.")
			tx.closeTicket(runID, landed != "")
		}
		return nil
	})
}

// WorktreeRemoved records that a merged worktree's folder is gone, or the problem that keeps it.
func (s *Store) WorktreeRemoved(ctx context.Context, runID, problem string) error {
	return s.changeRun(ctx, runID, func(tx *txn, _ Run) error {
		tx.exec(`UPDATE worktrees SET leaving = $2 <> '', problem = $2 WHERE run_id = $1 AND leaving`, runID, clean(problem))
		return nil
	})
}

// checkWorktreeGoesOn lets a conversation go on in an open worktree, or in a new one after a merge.
func (tx *txn) checkWorktreeGoesOn(runID string) error {
	switch w := tx.worktree(runID); {
	case w == nil || w.State != TreeMerged:
		return tx.checkWorktreeOpen(runID)
	case w.Leaving:
		return Refuse(Conflict, "This run's worktree is merged and not yet removed. If that lasts, merge it again.")
	}
	return nil
}

// reopenWorktree gives a turn that follows a merge a new worktree, at the same path since
// agents find their sessions by it. The old git branch's name may have been taken since.
func (tx *txn) reopenWorktree(t Turn) {
	var gitBranch string
	if tx.get(&gitBranch, `UPDATE worktrees SET state = 'open', base = coalesce(nullif(landed, ''), base), changes = '[]', problem = '', landing = '{}', empty = false, leaving = false,
			git_branch = regexp_replace(git_branch, '-more-\w+$', '') || '-more-' || right($2, 4), title = CASE WHEN empty THEN title ELSE $3 END
		WHERE run_id = $1 AND state = 'merged' RETURNING git_branch`, t.RunID, t.ID, transcript.Headline(strings.TrimLeft(t.Prompt, "# \n"), 72)) {
		tx.exec(`DELETE FROM change_sets WHERE run_id = $1 AND scope IN ('all', 'review')`, t.RunID)
		// The transcript has the comments that were sent, and their code is in no diff any more.
		tx.exec(`DELETE FROM review_comments WHERE run_id = $1 AND sent_in IN (SELECT id FROM turns WHERE run_id = $1 AND started_at IS NOT NULL)`, t.RunID)
		tx.notice(t.RunID, fmt.Sprintf("The work goes on in a new worktree, on the git branch %s.", gitBranch))
	}
}

// resolve asks the agent to put right what kept its work from landing.
func (tx *txn) resolve(run Run, n NewTurn) (turn Turn, err error) {
	var remedy string
	tx.get(&remedy, `SELECT remedy FROM worktrees WHERE run_id = $1 AND state = 'open'`, run.ID)
	if remedy != "" && tx.get(&turn, selectTurns+`WHERE run_id = $1 AND ended_at IS NULL AND prompt = $2`, run.ID, remedy) {
		return turn, nil
	}
	if remedy == "" || tx.worktree(run.ID).Obstacle == "" {
		return turn, Refuse(Conflict, "No conflict or failed hook waits for the agent; merge the run to find out whether there is one.")
	}
	tx.exec(`UPDATE worktrees SET problem = '' WHERE run_id = $1`, run.ID)
	n.Prompt = remedy
	return tx.instruct(run, n)
}

// instruct sends a prompt of Operator's own, by default in the run's mode. A flow's planner takes it, and the flow stays ended.
func (tx *txn) instruct(run Run, n NewTurn) (turn Turn, err error) {
	n.Permissions = cmp.Or(n.Permissions, run.Permissions)
	flow := tx.flowAlone(run.ID)
	switch {
	case flow == nil:
		return tx.addTurn(run, n)
	case !run.Status.Ended():
		return turn, Refuse(Conflict, "This flow is still active; wait for it to end, or stop it first.")
	case run.Pruned != "":
		return turn, Refuse(Conflict, "This flow can no longer be instructed: retention removed its saved state. Start a new run.")
	}
	if n.Prompt, err = checkText("prompt", n.Prompt); err == nil {
		n.Permissions, err = ParseMode(string(n.Permissions))
	}
	if err = cmp.Or(err, checkLine("key", n.Key, maxKey), tx.checkMode(n.Permissions, run.Machine, run.Host), tx.checkWorktreeOpen(run.ID)); err != nil {
		return turn, err
	}
	tx.exec(`UPDATE flows SET paused = false WHERE run_id = $1`, run.ID)
	return tx.queueTurn(Turn{RunID: run.ID, BranchID: flow.BranchID, Role: transcript.RolePrompt, Prompt: n.Prompt, Key: n.Key, Permissions: n.Permissions}), nil
}
