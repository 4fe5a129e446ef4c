package store

import (
	"cmp"
	"context"
	"slices"
	"time"

	"operator/store/transcript"
)

// Turn is one instruction carried out on a branch. It is never run twice,
// because agents are not idempotent.
type Turn struct {
	ID       string          `db:"id" json:"id"`
	RunID    string          `db:"run_id" json:"run_id"`
	BranchID string          `db:"branch_id" json:"branch_id"`
	Role     transcript.Role `db:"role" json:"role"`
	// Correction marks the one second chance given to an answer that broke its Schema.
	Correction  bool          `db:"correction" json:"-"`
	Prompt      string        `db:"prompt" json:"prompt"`
	Schema      string        `db:"answer_schema" json:"-"`
	Permissions Mode          `db:"permissions" json:"permissions"`
	Key         string        `db:"key" json:"-"`
	Timeout     time.Duration `db:"timeout" json:"-"`
	// FixRound counts, from 1, the turns in a row that were sent a failed check.
	FixRound int `db:"fix_round" json:"fix_round,omitempty"`
	transcript.Settings
	// Expand has the agent honour a /command and @files in Prompt, which only a person's own text may ask.
	Expand bool `db:"expand" json:"expand,omitempty"`
	// Continues names the turn that an account's limit or login cut short, and whose work this one goes on with.
	Continues string `db:"continues" json:"continues,omitempty"`
	// Viewing is as in NewRun.
	Viewing string `db:"viewing" json:"-"`
	// Waiting marks a follow-up behind its branch's current turn. It enters
	// the transcript only when it becomes current, joins that turn or is cancelled.
	Waiting  bool     `db:"waiting" json:"-"`
	Delivery Delivery `db:"delivery" json:"delivery,omitempty"`
	// Held marks a waiting turn that only a person sends on. Note says why one did not steer the live turn.
	Held        bool                        `db:"held" json:"held,omitempty"`
	Note        string                      `db:"note" json:"note,omitempty"`
	Attachments List[transcript.Attachment] `db:"attachments" json:"attachments,omitempty"`
	// Lasting leaves the agent's session open for the next turn.
	Lasting bool             `db:"lasting" json:"-"`
	Status  Status           `db:"status" json:"status"`
	Reason  string           `db:"reason" json:"reason"`
	Cause   transcript.Cause `db:"cause" json:"cause,omitempty"`
	// StopAs is the status that a live turn has been told to end with.
	StopAs     Status           `db:"stop_as" json:"-"`
	StopCause  transcript.Cause `db:"stop_cause" json:"-"`
	StopReason string           `db:"stop_reason" json:"-"`
	RunnerID   string           `db:"runner_id" json:"-"`
	FirstSeq   int64            `db:"first_seq" json:"-"`
	Written    int64            `db:"written" json:"-"`
	// Result is the agent's final answer.
	Result string `db:"result" json:"result,omitempty"`
	transcript.Usage
	CreatedAt time.Time  `db:"created_at" json:"created_at"`
	StartedAt *time.Time `db:"started_at" json:"started_at,omitempty"`
	EndedAt   *time.Time `db:"ended_at" json:"ended_at,omitempty"`
}

const turnColumns = `id, run_id, branch_id, role, correction, fix_round, prompt, answer_schema, permissions, key, timeout, waiting, lasting,
	delivery, held, note, attachments, status, reason, cause, stop_as, stop_cause, stop_reason, runner_id, first_seq, written, result,
	model, effort, plan, expand, viewing, continues, input_tokens, output_tokens, cost_usd, created_at, started_at, ended_at`

const selectTurns = `SELECT ` + turnColumns + ` FROM turns `

// Turn returns one turn.
func (s *Store) Turn(ctx context.Context, id string) (turn Turn, err error) {
	err = s.direct(ctx, func(tx *txn) error {
		if !tx.get(&turn, selectTurns+`WHERE id = $1`, clean(id)) {
			return Refuse(NotFound, "There is no turn %q.", id)
		}
		return nil
	})
	return turn, err
}

// Turns returns a run's turns, oldest first.
func (s *Store) Turns(ctx context.Context, runID string) ([]Turn, error) {
	return list[Turn](ctx, s, selectTurns+`WHERE run_id = $1 ORDER BY created_at`, runID)
}

func (tx *txn) turnsInFlight(runID string) []Turn {
	return all[Turn](tx, selectTurns+`WHERE run_id = $1 AND ended_at IS NULL ORDER BY `+queueOrder, runID)
}

func (tx *txn) turnOf(runID, id string) (turn Turn, err error) {
	if !tx.get(&turn, selectTurns+`WHERE id = $1 AND run_id = $2`, clean(id), runID) {
		return turn, Refuse(NotFound, "This run has no turn %q.", id)
	}
	return turn, nil
}

// NewTurn is a follow-up.
type NewTurn struct {
	RunID string
	// BranchID is empty for the branch that was sent a message last.
	BranchID string
	Prompt   string
	// RetryOf names an earlier turn whose prompt and branch are used instead, and its timeout unless this has one.
	RetryOf string
	// Edited, if set, replaces the prompt of RetryOf.
	Edited string
	// Continue sends, in place of Prompt, the rest of the turn that its account cut short.
	Continue bool
	// Resolve sends, in place of Prompt, the conflict or failed hook that kept the run's worktree from landing.
	Resolve bool
	// Feedback sends that of the run's pull request instead. Digest, unless empty, must be its.
	Feedback FeedbackKind
	Digest   string
	// Fork carries the prompt out on a new branch that starts as a copy of this idle one.
	Fork bool
	// Permissions is empty for ask or, in a ticket's run, for that of its type. A sandboxed run stays so unless it names another mode.
	Permissions Mode
	Key         string
	Timeout     time.Duration
	Delivery    Delivery
	Attachments []Upload
	Switches
	// Expand, Viewing, Pin and Lasting are as in NewRun.
	Expand  bool
	Viewing string
	Pin     string
	Lasting bool
}

// AddTurn queues a follow-up. Repeating it, with the same key or without a key
// while the same text is in flight, returns the same turn.
func (s *Store) AddTurn(ctx context.Context, n NewTurn) (Submission, error) {
	var turn Turn
	err := s.changeRun(ctx, n.RunID, func(tx *txn, run Run) (err error) {
		add := tx.addTurn
		if n.Resolve {
			add = tx.resolve
		} else if n.Feedback != "" {
			add = tx.sendFeedback
		} else if n.Continue {
			add = tx.continueOnRequest
		}
		if turn, err = add(run, n); err == nil {
			tx.pin(run, n.Pin)
		}
		return err
	})
	return Submission{RunID: n.RunID, BranchID: turn.BranchID, TurnID: turn.ID}, err
}

func (tx *txn) addTurn(run Run, n NewTurn) (turn Turn, err error) {
	if err := cmp.Or(n.Delivery.check(), checkUploads(n.Attachments)); err != nil {
		return turn, err
	}
	uploaded, ownMode := describe(n.Attachments), n.Permissions != ""
	files := uploaded
	if n.RetryOf != "" {
		if turn, err = tx.turnOf(run.ID, n.RetryOf); err != nil {
			return turn, err
		}
		if turn.Role == transcript.RoleOwn {
			return Turn{}, Refuse(Conflict, "The agent began this turn by itself, so there is nothing to send again. Continue the run instead.")
		}
		if turn.Role == transcript.RoleCheck {
			return Turn{}, Refuse(Conflict, "This turn was a check, so there is nothing to send again. Run the check instead.")
		}
		if uploaded != nil {
			return Turn{}, Refuse(Invalid, "A retry sends its turn's own attachments; send others with a new prompt.")
		}
		files = turn.Attachments
		n.Prompt, n.BranchID, n.Timeout = cmp.Or(n.Edited, turn.Prompt), turn.BranchID, cmp.Or(n.Timeout, turn.Timeout)
		n.Expand, n.Viewing, n.Plan = turn.Expand, turn.Viewing, cmp.Or(n.Plan, new(turn.Plan))
	}
	if n.Prompt, err = checkText("prompt", n.Prompt); err != nil {
		return turn, err
	}
	if n.Permissions == "" && run.Permissions == ModeSandbox {
		n.Permissions = ModeSandbox
	} else if n.Permissions == "" && run.Kind == KindTicket {
		n.Permissions = Ticket{Paired: run.Dock}.Permissions()
	}
	n.Permissions, err = ParseMode(string(n.Permissions))
	if err = cmp.Or(err, checkLine("key", n.Key, maxKey), tx.checkMode(n.Permissions, run.Machine, run.Host)); err != nil {
		return turn, err
	}
	if n.Key != "" && tx.get(&turn, selectTurns+`WHERE run_id = $1 AND key = $2 AND key <> ''`, run.ID, n.Key) {
		if turn.Prompt != n.Prompt || !slices.Equal(turn.Attachments, files) {
			return Turn{}, errKeyReused
		}
		return turn, nil
	}
	named := n.BranchID
	if named == "" {
		tx.get(&n.BranchID, `SELECT branch_id FROM turns WHERE run_id = $1 AND role <> $2 ORDER BY created_at DESC LIMIT 1`, run.ID, transcript.RoleOwn)
	}
	branch, found := tx.branch(n.BranchID)
	if err := tx.checkFollowUp(run, branch); err != nil {
		return Turn{}, err
	}
	if !found || branch.RunID != run.ID {
		return Turn{}, Refuse(Invalid, "This run has no branch %q.", n.BranchID)
	}
	tool, settings, err := tx.settingsFor(run, branch, n)
	if err != nil {
		return Turn{}, err
	}
	n.Fork = n.Fork || tool != branch.Tool
	tx.followCut(run, tool, n)

	turn = Turn{RunID: run.ID, BranchID: branch.ID, Prompt: n.Prompt, Permissions: n.Permissions, Key: n.Key, Timeout: n.Timeout, Lasting: n.Lasting,
		Settings: settings, Expand: n.Expand, Viewing: clean(n.Viewing), Delivery: n.Delivery, Attachments: files}
	if n.Continue {
		turn.Continues = n.RetryOf
	}
	for _, other := range tx.turnsInFlight(run.ID) {
		repeated := turn.repeats(other)
		switch {
		case repeated && !n.Fork && other.BranchID == branch.ID,
			// Once a fork is made, it is itself the branch that was used last.
			repeated && n.Fork && (named != "" || other.BranchID == branch.ID) && tx.opensFork(other, named):
			return other, nil
		case n.Fork && other.BranchID == branch.ID && !other.Held:
			return Turn{}, Refuse(Conflict, "Only an idle branch can be forked or handed to another tool; wait for its turn to end, or stop it.")
		}
	}
	if n.Fork {
		turn.BranchID = tx.branchOff(branch, tool)
	}
	if turn, err = tx.enqueue(turn, ownMode); err == nil {
		tx.attach(run.ID, n.Attachments, uploaded)
	}
	return turn, err
}

// opensFork reports whether a turn is the first of a fork of the parent branch or, if that is empty, of any.
func (tx *txn) opensFork(t Turn, parentID string) bool {
	return tx.exists(`SELECT FROM branches b WHERE id = $1 AND parent_id <> '' AND $2 IN (parent_id, '')
		AND NOT EXISTS (SELECT FROM turns WHERE branch_id = b.id AND created_at < $3)`, t.BranchID, parentID, t.CreatedAt)
}

// checkFollowUp says why a branch takes no further instruction.
func (tx *txn) checkFollowUp(run Run, branch Branch) error {
	switch {
	case run.Kind.IsFlow():
		return Refuse(Conflict, "A flow takes no follow-up; continue it to replay its plan, or steer it while it runs.")
	case run.ReviewOf != "":
		return Refuse(Conflict, "A review takes no follow-up; ask for another on the changes that it reviewed.")
	case run.Pruned != "":
		return Refuse(Conflict, "This run can no longer be resumed: retention removed its saved state. Start a new run.")
	case branch.SnapshotGone:
		return Refuse(Conflict, "This branch can no longer be resumed: its snapshot is gone. Start a new run.")
	}
	return tx.checkWorktreeGoesOn(run.ID)
}

func (tx *txn) queueTurn(t Turn) Turn {
	if t.Role != "" && t.Role != transcript.RolePrompt {
		t = tx.withSettingsNow(t)
	}
	tx.get(&t, `INSERT INTO turns (id, run_id, branch_id, role, correction, prompt, answer_schema, permissions, key, timeout, waiting, lasting,
			model, effort, plan, expand, viewing, delivery, note, attachments, fix_round, continues)
		VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12, $13, $14, $15, $16, $17, $18, $19, $20, $21, $22) RETURNING `+turnColumns,
		NewID("turn"), t.RunID, t.BranchID, cmp.Or(t.Role, transcript.RolePrompt), t.Correction, clean(t.Prompt), t.Schema,
		t.Permissions, t.Key, t.Timeout, t.Waiting, t.Lasting, t.Model, t.Effort, t.Plan, t.Expand, t.Viewing,
		t.Delivery, t.Note, asJSON{append([]transcript.Attachment{}, t.Attachments...)}, t.FixRound, t.Continues)
	if !t.Waiting {
		tx.makeCurrent(t)
	}
	return t
}

func (tx *txn) makeCurrent(t Turn) {
	tx.exec(`UPDATE runs SET permissions = $2, archived = false, updated_at = clock_timestamp() WHERE id = $1`, t.RunID, t.Permissions)
	tx.reopenWorktree(t)
	tx.adoptSettings(t)
	tx.showPrompt(t, true)
	tx.notify(TopicQueue)
}

// showPrompt puts a turn's instruction into the transcript.
func (tx *txn) showPrompt(t Turn, opens bool) {
	tx.emit(t.event(t.ID, opens, transcript.EventPrompt,
		transcript.Body{Text: t.Prompt, Status: t.Status, Role: t.Role, Cause: t.Cause, Unsent: t.Waiting, Attachments: t.Attachments, FixRound: t.FixRound,
			Continues: t.Continues != ""}))
}

// setStatus moves a turn between the statuses it can have before it ends.
func (tx *txn) setStatus(t Turn, status Status) {
	if tx.exec(`UPDATE turns SET status = $2 WHERE id = $1 AND status <> $2 AND ended_at IS NULL`, t.ID, status) > 0 {
		tx.emit(t.event(t.ID, false, transcript.EventStatus, transcript.Body{Status: status, Role: t.Role}))
		if t.Role == transcript.RoleOp {
			tx.exec(`UPDATE ops SET status = $3 WHERE run_id = $1 AND branch_id = $2`, t.RunID, t.BranchID, status)
		}
	}
}

func (t Turn) event(item string, opens bool, typ transcript.EventType, body transcript.Body) transcript.Event {
	return transcript.Event{RunID: t.RunID, BranchID: t.BranchID, TurnID: t.ID, Item: item, Opens: opens, Type: typ, Body: body}
}

// lockOwned locks a claimed turn's run and returns both as they are now, or
// ErrLost if the turn has ended, which is the only way that a claim is lost.
func (tx *txn) lockOwned(claimed Turn) (run Run, turn Turn, err error) {
	run, err = tx.lockRun(claimed.RunID)
	if err != nil || !tx.get(&turn, selectTurns+`WHERE id = $1 AND runner_id = $2 AND ended_at IS NULL`, claimed.ID, claimed.RunnerID) {
		return run, turn, ErrLost
	}
	return run, turn, nil
}
