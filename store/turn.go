package store

import (
	"cmp"
	"context"
	"fmt"
	"time"
)

// Role is the part that a turn plays in its run.
type Role string

// The roles. All but RolePrompt belong to flows.
const (
	RolePrompt    Role = "prompt"
	RolePlan      Role = "plan"
	RoleOp        Role = "op"
	RoleSynthesis Role = "synthesis"
)

// Turn is one instruction carried out on a branch by one agent process. It is
// never run twice, because agents are not idempotent.
type Turn struct {
	ID       string `db:"id" json:"id"`
	RunID    string `db:"run_id" json:"run_id"`
	BranchID string `db:"branch_id" json:"branch_id"`
	Role     Role   `db:"role" json:"role"`
	// Correction marks the one second chance given to an answer that broke its Schema.
	Correction  bool          `db:"correction" json:"-"`
	Prompt      string        `db:"prompt" json:"prompt"`
	Schema      string        `db:"answer_schema" json:"-"`
	Permissions Mode          `db:"permissions" json:"permissions"`
	Key         string        `db:"key" json:"-"`
	Timeout     time.Duration `db:"timeout" json:"-"`
	// Waiting marks a follow-up behind its branch's current turn. It enters
	// the transcript only when it becomes current or is cancelled.
	Waiting bool   `db:"waiting" json:"-"`
	Status  Status `db:"status" json:"status"`
	Reason  string `db:"reason" json:"reason"`
	// StopAs is the status that a live turn has been told to end with.
	StopAs     Status `db:"stop_as" json:"-"`
	StopReason string `db:"stop_reason" json:"-"`
	RunnerID   string `db:"runner_id" json:"-"`
	FirstSeq   int64  `db:"first_seq" json:"-"`
	Written    int64  `db:"written" json:"-"`
	// Result is the agent's final answer.
	Result string `db:"result" json:"result,omitempty"`
	Usage
	CreatedAt time.Time  `db:"created_at" json:"created_at"`
	StartedAt *time.Time `db:"started_at" json:"started_at,omitempty"`
	EndedAt   *time.Time `db:"ended_at" json:"ended_at,omitempty"`
}

// Turn returns one turn.
func (s *Store) Turn(ctx context.Context, id string) (turn Turn, err error) {
	err = s.direct(ctx, func(tx *txn) error {
		if !tx.get(&turn, `SELECT * FROM turns WHERE id = $1`, clean(id)) {
			return Refuse(NotFound, "There is no turn %q.", id)
		}
		return nil
	})
	return turn, err
}

// Turns returns a run's turns, oldest first.
func (s *Store) Turns(ctx context.Context, runID string) ([]Turn, error) {
	return list[Turn](ctx, s, `SELECT * FROM turns WHERE run_id = $1 ORDER BY created_at`, runID)
}

func (tx *txn) turnsInFlight(runID string) []Turn {
	return all[Turn](tx, `SELECT * FROM turns WHERE run_id = $1 AND ended_at IS NULL ORDER BY created_at`, runID)
}

func (tx *txn) turnOf(runID, id string) (turn Turn, err error) {
	if !tx.get(&turn, `SELECT * FROM turns WHERE id = $1 AND run_id = $2`, clean(id), runID) {
		return turn, Refuse(NotFound, "This run has no turn %q.", id)
	}
	return turn, nil
}

// NewTurn is a follow-up.
type NewTurn struct {
	RunID string
	// BranchID is empty for the branch that was used last.
	BranchID string
	Prompt   string
	// RetryOf names an earlier turn whose prompt and branch are used instead.
	RetryOf string
	// Fork carries the prompt out on a new branch that starts as a copy of this idle one.
	Fork bool
	// Permissions is empty for ask or, in a ticket's run, for that of its type.
	Permissions Mode
	Key         string
	Timeout     time.Duration
	// Pin is as in NewRun.
	Pin string
}

// AddTurn queues a follow-up. Repeating it, with the same key or without a key
// while the same text is in flight, returns the same turn.
func (s *Store) AddTurn(ctx context.Context, n NewTurn) (Submission, error) {
	var turn Turn
	err := s.changeRun(ctx, n.RunID, func(tx *txn, run Run) (err error) {
		if turn, err = tx.addTurn(run, n); err == nil {
			tx.pin(run, n.Pin)
		}
		return err
	})
	return Submission{RunID: n.RunID, BranchID: turn.BranchID, TurnID: turn.ID}, err
}

func (tx *txn) addTurn(run Run, n NewTurn) (turn Turn, err error) {
	if n.RetryOf != "" {
		if turn, err = tx.turnOf(run.ID, n.RetryOf); err != nil {
			return turn, err
		}
		n.Prompt, n.BranchID = turn.Prompt, turn.BranchID
	}
	if n.Prompt, err = checkText("prompt", n.Prompt); err != nil {
		return turn, err
	}
	if n.Permissions == "" && run.Kind == KindTicket {
		n.Permissions = Ticket{Paired: run.Dock}.Permissions()
	}
	n.Permissions, err = ParseMode(string(n.Permissions))
	if err = cmp.Or(err, checkLine("key", n.Key, maxKey)); err != nil {
		return turn, err
	}
	if n.Key != "" && tx.get(&turn, `SELECT * FROM turns WHERE run_id = $1 AND key = $2 AND key <> ''`, run.ID, n.Key) {
		if turn.Prompt != n.Prompt {
			return Turn{}, errKeyReused
		}
		return turn, nil
	}
	if n.BranchID == "" {
		tx.get(&n.BranchID, `SELECT branch_id FROM turns WHERE run_id = $1 ORDER BY created_at DESC LIMIT 1`, run.ID)
	}
	branch, found := tx.branch(n.BranchID)
	if err := tx.checkFollowUp(run, branch); err != nil {
		return Turn{}, err
	}
	if !found || branch.RunID != run.ID {
		return Turn{}, Refuse(Invalid, "This run has no branch %q.", n.BranchID)
	}

	turn = Turn{RunID: run.ID, BranchID: branch.ID, Prompt: n.Prompt, Permissions: n.Permissions, Key: n.Key, Timeout: n.Timeout}
	for _, other := range tx.turnsInFlight(run.ID) {
		repeated := other.Prompt == n.Prompt && other.StopAs == "" && (n.Key == "" || other.Waiting)
		switch {
		case repeated && (other.BranchID == branch.ID) != n.Fork:
			return other, nil
		case other.BranchID != branch.ID:
		case n.Fork:
			return Turn{}, Refuse(Conflict, "Only an idle branch can be forked; wait for its turn to end, or stop it.")
		case other.Waiting:
			return Turn{}, Refuse(Conflict, "Another follow-up is already waiting; withdraw it, or wait until it starts.")
		default:
			turn.Waiting = true
		}
	}
	if n.Fork {
		name := fmt.Sprintf("fork %d", len(tx.branches(run.ID)))
		turn.BranchID = tx.addBranch(Branch{RunID: run.ID, Name: name, ParentID: branch.ID, Tool: branch.Tool, Model: branch.Model})
	}
	return tx.queueTurn(turn), nil
}

// checkFollowUp says why a branch takes no further instruction.
func (tx *txn) checkFollowUp(run Run, branch Branch) error {
	switch {
	case run.Kind.IsFlow():
		return Refuse(Conflict, "A flow takes no follow-up; continue it to replay its plan, or steer it while it runs.")
	case run.Pruned != "":
		return Refuse(Conflict, "This run can no longer be resumed: retention removed its saved state. Start a new run.")
	case branch.SnapshotGone:
		return Refuse(Conflict, "This branch can no longer be resumed: its snapshot is gone. Start a new run.")
	}
	return tx.checkWorktreeOpen(run.ID)
}

func (tx *txn) queueTurn(t Turn) Turn {
	tx.get(&t, `INSERT INTO turns (id, run_id, branch_id, role, correction, prompt, answer_schema, permissions, key, timeout, waiting)
		VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11) RETURNING *`,
		NewID("turn"), t.RunID, t.BranchID, cmp.Or(t.Role, RolePrompt), t.Correction, clean(t.Prompt), t.Schema,
		t.Permissions, t.Key, t.Timeout, t.Waiting)
	if !t.Waiting {
		tx.makeCurrent(t)
	}
	return t
}

func (tx *txn) makeCurrent(t Turn) {
	tx.exec(`UPDATE runs SET permissions = $2, archived = false, updated_at = clock_timestamp() WHERE id = $1`, t.RunID, t.Permissions)
	tx.showPrompt(t, true)
	tx.notify(TopicQueue)
}

// showPrompt puts a turn's instruction into the transcript.
func (tx *txn) showPrompt(t Turn, opens bool) {
	tx.emit(t.event(t.ID, opens, EventPrompt, Body{Text: t.Prompt, Status: t.Status, Role: t.Role}))
}

// setStatus moves a turn between the statuses it can have before it ends.
func (tx *txn) setStatus(t Turn, status Status) {
	if tx.exec(`UPDATE turns SET status = $2 WHERE id = $1 AND status <> $2 AND ended_at IS NULL`, t.ID, status) > 0 {
		tx.emit(t.event(t.ID, false, EventStatus, Body{Status: status}))
		if t.Role == RoleOp {
			tx.exec(`UPDATE ops SET status = $3 WHERE run_id = $1 AND branch_id = $2`, t.RunID, t.BranchID, status)
		}
	}
}

func (t Turn) event(item string, opens bool, typ EventType, body Body) Event {
	return Event{RunID: t.RunID, BranchID: t.BranchID, TurnID: t.ID, Item: item, Opens: opens, Type: typ, Body: body}
}

// lockOwned locks a claimed turn's run and returns both as they are now, or
// ErrLost if the turn has ended, which is the only way that a claim is lost.
func (tx *txn) lockOwned(claimed Turn) (run Run, turn Turn, err error) {
	run, err = tx.lockRun(claimed.RunID)
	if err != nil || !tx.get(&turn, `SELECT * FROM turns WHERE id = $1 AND runner_id = $2 AND ended_at IS NULL`, claimed.ID, claimed.RunnerID) {
		return run, turn, ErrLost
	}
	return run, turn, nil
}
