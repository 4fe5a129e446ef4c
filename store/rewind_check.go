package store

import (
	"cmp"
	"slices"

	"operator/store/transcript"
)

// inWorkspace is true of the run r if it works under root and not in a worktree, which no other run does.
func inWorkspace(root string) string {
	return `(` + root + ` <> '' AND r.host = '' AND starts_with(r.dir || '/', ` + root + ` || '/') AND NOT EXISTS (SELECT FROM worktrees WHERE run_id = r.id))`
}

// notBeingRewound is true of the run r unless a rewind is under way in its workspace, or that is not known yet.
var notBeingRewound = `NOT EXISTS (SELECT FROM rewinds w JOIN runs its ON its.id = w.run_id
	WHERE w.pending AND its.machine = r.machine AND (its.id = r.id OR r.dir || r.host = '' OR ` + inWorkspace("w.root") + `))`

// checkRewind fills in what the run decides of a rewind, and says why it cannot be done.
func (tx *txn) checkRewind(run Run, r *Rewind) error {
	r.Target, r.Path = clean(r.Target), clean(r.Path)
	if !slices.Contains([]Restore{"", RestoreBoth, RestoreFiles, RestoreConversation}, r.Restore) {
		return Refuse(Invalid, "restore must be both, files or conversation, not %q.", r.Restore)
	}
	if w := tx.worktree(run.ID); w != nil && w.State != TreeOpen {
		return Refuse(Conflict, "This run cannot be rewound, because its worktree is %s.", w.State)
	} else if run.Pruned != "" {
		return Refuse(Conflict, "This run cannot be rewound: retention removed its restore points.")
	}
	var point RestorePoint
	var undone Rewind
	tx.get(&point, selectRestorePoints+`WHERE run_id = $1 AND (id = $2 OR $3 <> '') ORDER BY created_at DESC LIMIT 1`, run.ID, r.Target, r.Path)
	switch {
	case r.Path != "":
		r.Restore = RestoreFiles
	case r.Target == "":
		return Refuse(Invalid, "Name the turn to go back to before.")
	case tx.get(&undone, selectRewinds+`WHERE id = $1 AND run_id = $2`, r.Target, run.ID):
		r.Restore, r.BranchID = cmp.Or(r.Restore, undone.Restore), undone.BranchID
	default:
		turn, err := tx.turnOf(run.ID, r.Target)
		if err != nil {
			return err
		} else if turn.StartedAt == nil || turn.Role == transcript.RoleSteer {
			return Refuse(Conflict, "This message did not start a turn; choose one that did.")
		}
		r.BranchID = turn.BranchID
	}
	if r.Restore == "" {
		if r.Restore = RestoreBoth; run.Kind.IsFlow() {
			r.Restore = RestoreFiles
		} else if point.ID == "" {
			r.Restore = RestoreConversation
		}
	}
	switch {
	case r.Restore != RestoreFiles && run.Kind.IsFlow():
		return Refuse(Conflict, "Only the files of a flow can be rewound.")
	case r.Restore == RestoreConversation:
	case r.Path != "" && tx.worktree(run.ID) != nil:
		r.Root = tx.worktree(run.ID).Path
	case point.Problem != "":
		return Refuse(Conflict, "No restore point could be taken before this turn (%s), so only the conversation can be rewound.", point.Problem)
	case point.Before == "":
		return Refuse(Conflict, "This turn has no restore point, so only the conversation can be rewound. One is taken for each turn in a git repository, but not over SSH.")
	default:
		r.Root = point.Root
	}
	return tx.checkNobodyWorks(run, *r)
}

func (tx *txn) checkNobodyWorks(run Run, r Rewind) error {
	var other transcript.RunLink
	switch {
	case tx.busy(run.ID) || run.Background > 0:
		return Refuse(Conflict, "This run's agent is at work; wait for it and its background tasks to end, or stop them.")
	case tx.get(&other, `SELECT id, title FROM runs r WHERE machine = $1 AND `+inWorkspace("$2::text")+` AND id IN (
			SELECT run_id FROM turns WHERE ended_at IS NULL AND status IN ('running', 'awaiting_input')
			UNION SELECT run_id FROM branches b WHERE holder <> '' AND EXISTS (SELECT FROM tasks WHERE run_id = b.run_id AND status = 'running')) LIMIT 1`, run.Machine, r.Root):
		return Refuse(Conflict, "The agent of %q (%s) is at work in the same files; wait for it to end, or stop it.", other.Title, other.ID)
	case tx.exists(`SELECT FROM rewinds WHERE pending AND (run_id = $1 OR root = $2 AND root <> '') AND (run_id, target, path, restore) <> ($1, $3, $4, $5)`,
		run.ID, r.Root, r.Target, r.Path, r.Restore):
		return Refuse(Conflict, "Another rewind is under way there; wait for it to end.")
	}
	return nil
}
