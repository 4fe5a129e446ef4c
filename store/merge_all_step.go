package store

import (
	"cmp"
	"context"
	"strings"

	"operator/store/transcript"
)

// maxMergeTries bounds how often a run starts over because its target moved, or a restart cut its check short.
const maxMergeTries = 3

// NextMerge returns the run whose turn it is on a machine, or "". driver is a command's own runner, or empty for one that serves.
func (s *Store) NextMerge(ctx context.Context, machine, driver string) (runID string, err error) {
	err = s.direct(ctx, func(tx *txn) error {
		tx.get(&runID, `SELECT run_id FROM merges WHERE machine = $1 AND NOT ended
			AND (driver = $2 OR $2 = '' AND NOT EXISTS (SELECT FROM runners WHERE id = driver)) ORDER BY place LIMIT 1`, machine, driver)
		return nil
	})
	return runID, err
}

// AdvanceMerge takes the step that is due for that run. It reports whether the run's worktree now waits for a JobCloseWorktree.
func (s *Store) AdvanceMerge(ctx context.Context, runID, driver string) (closing bool, err error) {
	err = s.change(ctx, func(tx *txn) error {
		run, err := tx.lockRun(runID)
		if err != nil {
			return err
		}
		var refusal error
		switch m := tx.merging(runID); m.Step {
		case MergeWaiting:
			if refusal = tx.beginMerge(run, m); refusal == nil {
				tx.pin(run, driver)
			}
		case MergeChecking:
			refusal = tx.concludeCheck(run, m)
		}
		if refusal != nil {
			tx.setAside(runID, refusal.Error())
		}
		w := tx.worktree(runID)
		closing = w != nil && w.State == TreeMerging
		return nil
	})
	return closing, err
}

// merging returns a run's part in the Merge all under way, which is zero if it has none. The run's lock guards it.
func (tx *txn) merging(runID string) (m Merge) {
	tx.get(&m, `SELECT `+mergeColumns+` FROM merges m WHERE run_id = $1 AND NOT ended`, runID)
	return m
}

func (tx *txn) moveMerge(runID string, step MergeStep, reason string) {
	if tx.exec(`UPDATE merges SET step = CASE WHEN stopping AND $2 = 'waiting' THEN 'stopped' ELSE $2 END, reason = $3, updated_at = clock_timestamp()
		WHERE run_id = $1 AND NOT ended`, runID, step, clean(reason)) > 0 {
		tx.notify(TopicMerges, TopicRuns, TopicState(runID))
	}
}

func (tx *txn) setAside(runID, reason string) {
	tx.moveMerge(runID, MergeSetAside, reason)
	tx.notice(runID, "Merge all set this run aside. "+reason)
}

func (tx *txn) beginMerge(run Run, m Merge) error {
	w := tx.worktree(run.ID)
	if w.State == TreeMerging { // by hand, and its outcome will be this one's
		return nil
	}
	if first := tx.unlandedDependencies(run.ID); first != "" {
		return Refuse(Conflict, "It depends on %s, which must land first.", first)
	}
	if !tx.exists(`SELECT FROM change_sets WHERE run_id = $1 AND scope = 'all' AND tree = $2`, run.ID, m.Tree) {
		return Refuse(Conflict, changedSinceSeen)
	}
	if _, err := tx.beginClosing(run, Landing{Trial: true, Tree: m.Tree, Target: m.Target, Message: w.Landing.Message}); err != nil {
		return err
	}
	tx.exec(`UPDATE merges SET tries = tries + 1 WHERE run_id = $1 AND NOT ended`, run.ID)
	tx.moveMerge(run.ID, MergeCombining, "")
	tx.settle(run)
	return nil
}

// WorktreeCombined records a trial merge, which left the worktree with this git tree, and queues its check.
func (s *Store) WorktreeCombined(ctx context.Context, runID, tree string) error {
	return s.changeRun(ctx, runID, func(tx *txn, run Run) error {
		if w := tx.worktree(runID); w == nil || w.State != TreeMerging || !w.Landing.Trial {
			return nil
		}
		tx.exec(`UPDATE worktrees SET state = 'open' WHERE run_id = $1`, runID)
		m := tx.merging(runID)
		if m.Step == "" || m.Stopping {
			tx.moveMerge(runID, MergeStopped, "")
			return nil
		}
		turn := tx.queueCheck(run, "Merge all checks the work again, on top of "+m.Target+".")
		tx.exec(`UPDATE merges SET tree = $2, turn_id = $3 WHERE run_id = $1 AND NOT ended`, runID, tree, turn.ID)
		tx.moveMerge(runID, MergeChecking, "")
		return nil
	})
}

func (tx *txn) concludeCheck(run Run, m Merge) error {
	turn, err := tx.turnOf(run.ID, m.TurnID)
	w := tx.worktree(run.ID)
	if err != nil || turn.EndedAt == nil || w.State == TreeMerging {
		return err
	}
	var check Check
	tx.get(&check, `SELECT command, tree, result, reason, output FROM checks WHERE turn_id = $1`, turn.ID)
	switch {
	case check.Result == CheckFailed:
		refusal := Refuse(Conflict, "Its check failed on top of %s: %s.", m.Target, strings.TrimSuffix(check.Reason, "."))
		tx.exec(`UPDATE worktrees SET problem = $2, obstacle = $3, remedy = $4 WHERE run_id = $1 AND state = 'open'`, run.ID, refusal.Error(), ObstacleCheck,
			"The check fails now that "+m.Target+" has been merged into your work; fix the cause."+transcript.ContextRule+"Operator ran this command on the combined files:\n"+check.forAgent())
		return refusal
	case check.Result != CheckPassed && turn.Status == Interrupted && m.Tries < maxMergeTries:
		tx.moveMerge(run.ID, MergeWaiting, "")
		return nil
	case check.Result != CheckPassed:
		return Refuse(Conflict, "It could not be checked on top of %s. %s", m.Target, cmp.Or(turn.Reason, check.Reason))
	case check.Tree != m.Tree:
		return Refuse(Conflict, "Its files changed while it was being checked. If the check writes them, have git ignore them.")
	}
	if _, err := tx.beginClosing(run, Landing{Exact: true, Tree: m.Tree, Target: m.Target, Squash: m.Squash, Message: w.Landing.Message}); err != nil {
		return err
	}
	tx.moveMerge(run.ID, MergeLanding, "")
	tx.settle(run)
	return nil
}

// creditMergeAll makes a merge the deed of whoever asked for the run's Merge all, whichever runner or command does the step.
// The trail knows who that was, since the asking is listed under each run.
func (tx *txn) creditMergeAll(runID string) {
	var asker struct {
		Person string `db:"person"`
		Via    Via    `db:"via"`
		ViaID  string `db:"via_id"`
	}
	if tx.get(&asker, `SELECT a.person, a.via, a.via_id FROM actions a JOIN merges m ON m.run_id = a.run_id AND NOT m.ended AND a.done_at >= m.created_at
		WHERE a.run_id = $1 AND a.action = $2 ORDER BY a.done_at LIMIT 1`, runID, useCases["StartMergeAll"].action) {
		tx.deed = &deed{useCase: useCases["WorktreeMerged"], runID: runID, by: &Actor{Name: asker.Person, Via: asker.Via, ViaID: asker.ViaID}}
	}
}

// mergeSetBack takes a refused merge into account, and reports whether the run starts over.
func (tx *txn) mergeSetBack(runID string, why Setback) (again bool) {
	m := tx.merging(runID)
	if again = why.Overtaken && m.Step == MergeLanding && m.Tries < maxMergeTries; again {
		tx.moveMerge(runID, MergeWaiting, "")
	} else {
		tx.moveMerge(runID, MergeSetAside, why.Problem)
	}
	return again
}
