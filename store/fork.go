package store

import (
	"cmp"
	"context"
	"fmt"

	"operator/store/transcript"
)

// turnsAfter lists what a fork from the end of a turn leaves out of that turn's branch.
func (tx *txn) turnsAfter(turn Turn) []string {
	return all[string](tx, `SELECT id FROM turns WHERE branch_id = $1 AND id <> $2
		AND (rewound OR NOT `+wasHeard+` OR coalesce(started_at, created_at) > $3)`, turn.BranchID, turn.ID, turn.EndedAt)
}

func (tx *txn) forkPoint(runID, turnID string) (Turn, error) {
	turn, err := tx.turnOf(runID, turnID)
	if err == nil && (turn.StartedAt == nil || turn.EndedAt == nil || turn.Role == transcript.RoleSteer) {
		err = Refuse(Conflict, "Only a turn that has run and ended can be forked from.")
	} else if err == nil && tx.exists(`SELECT FROM turns WHERE id = $1 AND rewound`, turn.ID) {
		err = Refuse(Conflict, "This turn was rewound; undo that before forking from it.")
	}
	return turn, err
}

// ForkFrom carries a prompt out on a new branch, whose conversation is a turn's up to its end. The files stay as they are.
func (s *Store) ForkFrom(ctx context.Context, turnID string, n NewTurn) (Submission, error) {
	var turn Turn
	err := s.changeRun(ctx, n.RunID, func(tx *txn, run Run) error {
		from, err := tx.forkPoint(run.ID, turnID)
		if err != nil {
			return err
		}
		n.BranchID, n.Fork = from.BranchID, true
		if turn, err = tx.addTurn(run, n); err == nil {
			tx.exec(`UPDATE branches SET cut = true, cut_after = $2, left_out = $3 WHERE id = $1 AND created_at >= now()`, turn.BranchID, from.ID, texts(tx.turnsAfter(from)))
			tx.pin(run, n.Pin)
		}
		return err
	})
	return Submission{RunID: n.RunID, BranchID: turn.BranchID, TurnID: turn.ID}, err
}

// ForkToWorktree is ForkFrom into a new run, whose worktree has the files as the turn left them.
// Agents keep sessions by folder, so that one is given the transcript.
func (s *Store) ForkToWorktree(ctx context.Context, turnID string, n NewTurn, prepare Preparer) (sub Submission, err error) {
	var run Run
	var branch Branch
	var point RestorePoint
	var later []string
	if err := s.view(ctx, func(tx *txn) (err error) {
		run, err = tx.run1(n.RunID)
		from, fromErr := tx.forkPoint(run.ID, turnID)
		if err = cmp.Or(err, fromErr); err != nil {
			return err
		} else if !tx.get(&point, selectRestorePoints+`WHERE id = $1 AND after <> '' AND head <> ''`, from.ID) {
			return Refuse(Conflict, "This turn has no restore point on top of a commit, so it cannot be forked into a worktree.")
		}
		branch, _ = tx.branch(from.BranchID)
		later = tx.turnsAfter(from)
		return nil
	}); err != nil {
		return sub, err
	}
	if run.Permissions == ModeSandbox { // its code stays confined until a person changes the mode of a run that has it
		if n.Permissions = cmp.Or(n.Permissions, ModeSandbox); n.Permissions != ModeSandbox {
			return sub, Refuse(Conflict, "A sandboxed run's files are forked only into the sandbox; change this run's mode first, or the fork's later.")
		}
	}
	told, tellErr := s.Retelling(ctx, branch, later...)
	run.Terms.Attempts = NoAttempts
	checked, err := NewRun{Prompt: n.Prompt, Tool: branch.Tool, Model: branch.Model, Dir: run.Dir, Machine: run.Machine, Worktree: true,
		Permissions: cmp.Or(n.Permissions, ModeAsk), Key: n.Key, Timeout: n.Timeout, Terms: run.Terms}.Check()
	if err = cmp.Or(tellErr, err); err != nil {
		return sub, err
	}
	prepared, err := prepare(ctx, checked)
	if err != nil {
		return sub, err
	}
	prepared.Prepared.Tree.Base, prepared.Lasting, prepared.Pin, prepared.Attachments = point.Head, n.Lasting, n.Pin, n.Attachments
	prepared.Prepared.Warnings = append(prepared.Prepared.Warnings, fmt.Sprintf("Forked from %q (%s), with its files and its transcript.", run.Title, run.ID))
	err = s.change(ctx, func(tx *txn) error {
		if sub, err = tx.createRun(prepared, origin{}); err == nil {
			tx.exec(`INSERT INTO forked_runs (run_id, source_id, point, told) SELECT id, $2, $3, $4 FROM runs WHERE id = $1 AND created_at >= now()`,
				sub.RunID, run.ID, point.After, clean(told))
		}
		return err
	})
	return sub, err
}

// Inheritance is the restore point of another run that a forked run's worktree starts with.
type Inheritance struct {
	SourceID string `db:"source_id"`
	Point    string `db:"point"`
	// Root is the workspace that the point was taken in.
	Root string `db:"root"`
}

// Inherit has give fill a forked run's worktree, unless that has been done.
func (s *Store) Inherit(ctx context.Context, runID string, give func(Inheritance) error) error {
	due, err := list[Inheritance](ctx, s, `SELECT source_id, point, coalesce((SELECT min(root) FROM restore_points WHERE run_id = source_id), '') AS root
		FROM forked_runs WHERE run_id = $1 AND point <> ''`, runID)
	if len(due) == 0 {
		return err
	}
	if err := give(due[0]); err != nil {
		return err
	}
	return s.direct(ctx, func(tx *txn) error {
		tx.exec(`UPDATE forked_runs SET point = '' WHERE run_id = $1`, runID)
		return nil
	})
}
