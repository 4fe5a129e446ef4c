package store

import (
	"cmp"
	"context"
	"slices"

	"github.com/lib/pq"

	"operator/store/transcript"
)

// Restore says what a rewind takes back.
type Restore string

// The choices.
const (
	RestoreBoth         Restore = "both"
	RestoreFiles        Restore = "files"
	RestoreConversation Restore = "conversation"
)

// Rewind takes a run back to before Target.
type Rewind struct {
	// ID is set once the rewind is stored.
	ID    string `db:"id" json:"id,omitempty"`
	RunID string `db:"run_id" json:"run_id"`
	// Target is a turn or, to undo that, an earlier rewind. A rewind with a Path has none: it reverts that one file.
	Target string `db:"target" json:"target,omitempty"`
	Path   string `db:"path" json:"path,omitempty"`
	// Restore is empty for all that can be restored.
	Restore Restore `db:"restore" json:"restore"`
	Key     string  `db:"key" json:"-"`
	// Seen, if set, must be the Digest of the plan as it is now.
	Seen     string         `db:"-" json:"-"`
	Root     string         `db:"root" json:"root,omitempty"`
	BranchID string         `db:"branch_id" json:"-"`
	Rewound  pq.StringArray `db:"was_rewound" json:"-"`
	Pending  bool           `db:"pending" json:"-"`
	Problem  string         `db:"problem" json:"-"`
}

const selectRewinds = `SELECT id, run_id, target, path, restore, key, root, branch_id, was_rewound, pending, problem FROM rewinds `

// RewindFile is what a rewind does to one file.
type RewindFile struct {
	Path string `json:"path"`
	// Action is restore, bring back, delete or leave, and Why explains the last.
	Action string `json:"action"`
	Why    string `json:"why,omitempty"`
	// Foreign marks a file that someone else has changed too.
	Foreign bool `json:"changed_by_others,omitempty"`
}

// RewindPlan is what a rewind would do, or has done.
type RewindPlan struct {
	// ID names the rewind once it is done. A rewind to before that undoes it.
	ID      string  `json:"id,omitempty"`
	Restore Restore `json:"restore"`
	// Turns counts those that the agent forgets or, in an undo, remembers again.
	Turns int `json:"turns"`
	// Files lists the first of them, and More counts the rest. Changing counts all that are not left.
	Files    []RewindFile `json:"files"`
	More     int          `json:"more_files,omitempty"`
	Changing int          `json:"changing"`
	Digest   string       `json:"digest,omitempty"`
	// Shared is true if another run has worked in the workspace at the same time, whose changes cannot be told apart.
	Shared bool `json:"shared,omitempty"`
}

// JobRewind plans the files of a Rewind or, if that is stored, carries it out.
const JobRewind JobKind[Rewind, RewindPlan] = "rewind"

// Rewinder does JobRewind. A process on the run's machine has one of its own; any other passes nil.
type Rewinder func(context.Context, Rewind) (RewindPlan, error)

// PlanRewind says what a rewind would do, and changes nothing.
func (s *Store) PlanRewind(ctx context.Context, r Rewind, here Rewinder) (plan RewindPlan, err error) {
	var run Run
	var turns int
	var shared bool
	if err := s.view(ctx, func(tx *txn) (err error) {
		if run, err = tx.run1(r.RunID); err != nil {
			return err
		}
		if err := tx.checkRewind(run, &r); err != nil {
			return err
		}
		turns = len(slices.DeleteFunc(tx.flipped(r), func(t Turn) bool { return t.Role == transcript.RoleCheck }))
		shared = tx.exists(`SELECT FROM restore_points p JOIN turns mine ON mine.id = p.id, turns t JOIN restore_points o ON o.id = t.id JOIN runs r ON r.id = t.run_id
			WHERE p.run_id = $1 AND p.created_at >= (SELECT created_at FROM restore_points WHERE id = $2) AND p.before <> p.after
				AND t.ended_at > mine.started_at AND t.started_at < mine.ended_at AND t.run_id <> $1 AND o.root = p.root AND r.machine = $3`, run.ID, r.Target, run.Machine)
		return nil
	}); err != nil {
		return plan, err
	}
	switch {
	case r.Restore == RestoreConversation:
	case here != nil:
		plan, err = here(ctx, r)
	default:
		plan, err = JobRewind.do(ctx, s, run.Machine, r)
	}
	plan.Restore, plan.Turns, plan.Shared, plan.Files = r.Restore, turns, shared && plan.Changing > 0, append([]RewindFile{}, plan.Files...)
	return plan, err
}

// sameRewind finds the run $1's rewind to before $3 that is under way, or was done with the key $2.
const sameRewind = `run_id = $1 AND target = $3 AND (pending OR key = $2 AND key <> '' AND problem = '')`

// Rewind carries a rewind out. Repeating it, with the same key or when nothing is left to do, changes nothing.
func (s *Store) Rewind(ctx context.Context, r Rewind, here Rewinder) (plan RewindPlan, err error) {
	if err := checkLine("key", r.Key, maxKey); err != nil {
		return plan, err
	}
	r.ID, r.RunID = "", clean(r.RunID)
	earlier, err := list[Rewind](ctx, s, selectRewinds+`WHERE `+sameRewind, r.RunID, r.Key, clean(r.Target))
	if err != nil {
		return plan, err
	} else if len(earlier) > 0 && !earlier[0].Pending {
		return RewindPlan{ID: earlier[0].ID, Restore: earlier[0].Restore}, nil
	}
	if plan, err = s.PlanRewind(ctx, r, here); err != nil || plan.Changing+plan.Turns+len(earlier) == 0 {
		return plan, err
	}
	if r.Seen != "" && len(earlier) == 0 && plan.Restore != RestoreConversation && r.Seen != plan.Digest {
		return plan, Refuse(Conflict, "The files have changed since this was shown, so nothing was rewound; look at it again.")
	}
	var job string
	if err := s.change(ctx, func(tx *txn) (err error) {
		job, err = tx.beginRewind(&r, here == nil)
		return err
	}); err != nil {
		return plan, err
	}
	var done RewindPlan
	if here != nil {
		done, err = here(ctx, r)
	} else {
		done, err = JobRewind.await(ctx, s, job)
	}
	if plan.ID = r.ID; done.Files != nil {
		plan.Files, plan.More, plan.Changing = done.Files, done.More, done.Changing
	}
	return plan, err
}

// beginRewind stores a rewind, or finds the same one under way. From then on no turn starts in its workspace.
func (tx *txn) beginRewind(r *Rewind, needsRunner bool) (job string, err error) {
	tx.exec(`SELECT pg_advisory_xact_lock(hashtext('operator claim'), hashtext(machine)) FROM runs WHERE id = $1`, r.RunID)
	run, err := tx.lockRun(r.RunID)
	if err != nil {
		return "", err
	}
	if err := tx.checkRewind(run, r); err != nil {
		return "", err
	}
	if !tx.get(&r.ID, `SELECT id FROM rewinds WHERE `+sameRewind, run.ID, r.Key, r.Target) {
		r.ID = NewID("rew")
		tx.exec(`INSERT INTO rewinds (id, run_id, root, branch_id, target, restore, path, key, was_rewound)
			VALUES ($1, $2, $3, $4, $5, $6, $7, $8, ARRAY(SELECT id FROM turns WHERE branch_id = $4 AND rewound))`,
			r.ID, run.ID, r.Root, r.BranchID, r.Target, r.Restore, r.Path, r.Key)
	}
	if job = JobRewind.queue(tx, run.Machine, *r); needsRunner {
		err = tx.checkServed(run.Machine)
	}
	return job, err
}

// StoredRewind returns a rewind that was begun.
func (s *Store) StoredRewind(ctx context.Context, id string) (r Rewind, err error) {
	err = s.direct(ctx, func(tx *txn) error {
		if !tx.get(&r, selectRewinds+`WHERE id = $1`, clean(id)) {
			return Refuse(NotFound, "There is no rewind %q.", id)
		}
		return nil
	})
	return r, err
}

// PendingRewinds returns those of a machine that are under way, or were cut short.
func (s *Store) PendingRewinds(ctx context.Context, machine string) ([]Rewind, error) {
	return list[Rewind](ctx, s, selectRewinds+`WHERE pending AND EXISTS (SELECT FROM runs WHERE id = run_id AND machine = $1)`, machine)
}

// SettleRewind ends a stored rewind: with a problem, or by rewinding the conversation. files is a sentence on those.
func (s *Store) SettleRewind(ctx context.Context, r Rewind, files, problem string) error {
	return s.changeRun(ctx, r.RunID, func(tx *txn, _ Run) error {
		if tx.exec(`UPDATE rewinds SET pending = false, problem = $2 WHERE id = $1 AND pending`, r.ID, clean(problem)) == 0 {
			return nil
		}
		tx.notify(TopicQueue)
		notice := transcript.Body{Text: problem, Warning: true}
		if problem == "" {
			notice = transcript.Body{Text: tx.rewindConversation(r) + clean(files), Rewind: r.ID}
		} else if tx.exists(`SELECT FROM restore_points WHERE id = $1`, r.ID) {
			notice.Rewind = r.ID
		}
		tx.emit(transcript.Event{RunID: r.RunID, Item: r.ID, Opens: true, Type: transcript.EventNotice, Body: notice})
		return nil
	})
}

// RevertFile makes one file of ChangesInAll what it was. It is a rewind, and can be undone like any.
func (s *Store) RevertFile(ctx context.Context, runID, path string) error {
	return s.RevertFileWith(ctx, runID, path, nil)
}

// RevertFileWith is RevertFile for a caller that may have a Rewinder.
func (s *Store) RevertFileWith(ctx context.Context, runID, path string, here Rewinder) error {
	if path == "" {
		return Refuse(Invalid, "Name the file to revert.")
	}
	plan, err := s.Rewind(ctx, Rewind{RunID: runID, Path: path}, here)
	if i := slices.IndexFunc(plan.Files, func(f RewindFile) bool { return f.Why != "" }); err == nil && i >= 0 {
		return Refuse(Conflict, "%s was not reverted: %s.", plan.Files[i].Path, plan.Files[i].Why)
	}
	return err
}

// Resend rewinds to before a turn, and sends it again with n's prompt.
func (s *Store) Resend(ctx context.Context, r Rewind, n NewTurn, here Rewinder) (Submission, error) {
	n.RunID, n.RetryOf, n.Edited = r.RunID, r.Target, n.Prompt
	if _, err := checkText("prompt", n.Prompt); err != nil {
		return Submission{}, err
	}
	if _, err := ParseMode(string(n.Permissions)); err != nil {
		return Submission{}, err
	}
	if err := s.view(ctx, func(tx *txn) error {
		run, runErr := tx.run1(r.RunID)
		turn, err := tx.turnOf(run.ID, r.Target)
		if err = cmp.Or(runErr, err); err != nil {
			return err
		} else if turn.Role == transcript.RoleOwn {
			return Refuse(Conflict, "The agent began this turn by itself, so there is nothing to edit.")
		}
		return tx.checkFollowUp(run, Branch{})
	}); err != nil {
		return Submission{}, err
	}
	if _, err := s.Rewind(ctx, r, here); err != nil {
		return Submission{}, err
	}
	return s.AddTurn(ctx, n)
}
