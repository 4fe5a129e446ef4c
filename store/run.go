package store

import (
	"cmp"
	"context"
	"strings"
	"time"

	"operator/store/transcript"
)

// DefaultMachine is the machine that a runner serves and a run names unless told otherwise.
const DefaultMachine = "local"

// Run is what Fleet lists: a conversation, an agent, a flow or a ticket.
type Run struct {
	ID     string `db:"id" json:"id"`
	Kind   Kind   `db:"kind" json:"kind"`
	Title  string `db:"title" json:"title"`
	Status Status `db:"status" json:"status"`
	// Reason says why the run ended as it did or, while it is queued, what it waits for.
	Reason string `db:"reason" json:"reason"`
	// Cause is the code of the reason for an end. A completed run has one only if a request of its last turn expired.
	Cause transcript.Cause `db:"cause" json:"cause,omitempty"`
	// Wait is zero unless the run is queued.
	Wait Wait `db:"wait" json:"wait,omitzero"`
	// Activity is what a live run is doing now.
	Activity string `db:"activity" json:"activity,omitempty"`
	Tool     string `db:"tool" json:"tool"`
	Model    string `db:"model" json:"model"`
	// Dir is the project directory. With a worktree, the agent works in a copy of it.
	Dir string `db:"dir" json:"cwd"`
	// Host is the SSH host's name in the config, or empty for the machine itself.
	Host      string `db:"host" json:"host,omitempty"`
	Machine   string `db:"machine" json:"machine"`
	ProjectID string `db:"project_id" json:"project_id"`
	// Person started it, themselves or by their agent or schedule.
	Person string `db:"person" json:"person"`
	// Permissions is the mode of the turn that last became current, and of a flow's coming ones.
	Permissions Mode   `db:"permissions" json:"permissions"`
	Show        string `db:"show_name" json:"show,omitempty"`
	SaveDir     string `db:"save_dir" json:"save,omitempty"`
	// Terms are those that it was given, and its project's defaults at the time.
	Terms Terms `db:"terms" json:"terms,omitzero"`
	// CheckCommand is that of Terms.
	CheckCommand string `db:"check_command" json:"check_command,omitempty"`
	// AttemptOf is the same for all attempts at one task: the id of the first. Attempt counts them
	// from 1, and AttemptLanded is true once this one's changes have been merged.
	AttemptOf     string `db:"attempt_of" json:"attempt_of,omitempty"`
	Attempt       int    `db:"attempt" json:"attempt,omitempty"`
	AttemptLanded bool   `db:"attempt_landed" json:"attempt_landed,omitempty"`
	// ReviewOf is the run whose changes this one reviews. It may only read, and has nothing to land.
	ReviewOf string `db:"review_of" json:"review_of,omitempty"`
	// FileCheck is the check of the trusted project file that it started with.
	FileCheck string `db:"file_check" json:"project_check,omitempty"`
	// CheckResult is what the latest check says of the work as it now is. It is empty if no check is expected.
	CheckResult CheckResult `db:"check_result" json:"check_result,omitempty"`
	// Dock is true for conversations and paired tickets, whose turns have their own cap.
	Dock bool `db:"dock" json:"-"`
	// Unattended runs end a turn at its first expired request.
	Unattended bool `db:"unattended" json:"-"`
	Archived   bool `db:"archived" json:"archived"`
	// Unread is true from the end of a turn that a person did not stop, until one looks at the run.
	Unread bool `db:"unread" json:"-"`
	// AwaitsReview is true of an ended run whose worktree has changes that are neither merged nor discarded.
	AwaitsReview bool `db:"awaits_review" json:"awaits_review,omitempty"`
	// Background is the number of its agents' background tasks that are running.
	Background int `db:"background" json:"background_tasks,omitempty"`
	// Pruned says what retention removed, if anything.
	Pruned string `db:"pruned" json:"pruned,omitempty"`
	// LastSeq is the sequence number of the newest event.
	LastSeq int64 `db:"last_seq" json:"-"`
	transcript.Usage
	// CostPartial is true when the cost leaves out turns that reported none.
	CostPartial bool      `db:"cost_partial" json:"cost_partial,omitempty"`
	CreatedAt   time.Time `db:"created_at" json:"created_at"`
	// UpdatedAt is when a turn was last queued or ended.
	UpdatedAt time.Time `db:"updated_at" json:"updated_at"`
}

// WentWithoutGrant reports whether the run completed although a request of its last turn expired.
func (r Run) WentWithoutGrant() bool {
	return r.Status == Completed && r.Cause == transcript.CauseRequestExpired
}

// unpriced selects the turns that ran and reported no cost.
const unpriced = `cost_usd IS NULL AND started_at IS NOT NULL AND ended_at IS NOT NULL AND role <> 'check'`

// runColumns selects a Run from runs r, for allRuns.
const runColumns = `r.id, r.kind, r.title, r.status, r.cause, r.reason, r.activity, r.tool, r.model, r.dir, r.host, r.machine, r.project_id, r.person,
	r.permissions, r.show_name, r.save_dir, r.dock, r.unattended, r.archived, r.unread, r.background, r.pruned, r.last_seq,
	r.input_tokens, r.output_tokens, r.cost_usd, r.created_at, r.updated_at,
	r.terms, coalesce(r.terms::json->>'check', '') AS check_command, r.file_check, r.check_result,
	r.attempt_of, r.attempt, r.attempt_landed, r.review_of,
	r.cost_usd IS NOT NULL AND EXISTS (SELECT FROM turns WHERE run_id = r.id AND ` + unpriced + ` OFFSET 0) AS cost_partial,
	r.urgency = 0 AND EXISTS (` + unlanded + ` AND run_id = r.id OFFSET 0) AS awaits_review`

// Run returns one run.
func (s *Store) Run(ctx context.Context, id string) (run Run, err error) {
	err = s.direct(ctx, func(tx *txn) error {
		run, err = tx.run1(id)
		return err
	})
	return run, err
}

// lockRun leaves out what a queued run waits for.
func (tx *txn) lockRun(id string) (Run, error) {
	run, err := tx.runRow(id, "FOR UPDATE OF r")
	if err == nil {
		tx.locked(run.ID)
	}
	return run, cmp.Or(err, tx.err)
}

func (tx *txn) run1(id string) (Run, error) {
	run, err := tx.runRow(id, "")
	tx.explainWaits(&run)
	return run, err
}

func (tx *txn) runRow(id, lock string) (run Run, err error) {
	if !tx.get(&run, `SELECT `+runColumns+` FROM runs r WHERE r.id = $1 `+lock, clean(id)) {
		return run, Refuse(NotFound, "There is no run %q.", id)
	}
	return run, nil
}

// withRun points to a Run, or to a type that embeds one.
type withRun[T any] interface {
	*T
	itsRun() *Run
}

func (r *Run) itsRun() *Run { return r }

// allRuns is all for a query of runColumns.
func allRuns[T any, P withRun[T]](tx *txn, query string, args ...any) []T {
	rows := all[T](tx, query, args...)
	runs := make([]*Run, len(rows))
	for i := range rows {
		runs[i] = P(&rows[i]).itsRun()
	}
	tx.explainWaits(runs...)
	return rows
}

// changeRun runs fn with the run's row locked, then derives its status anew.
func (s *Store) changeRun(ctx context.Context, id string, fn func(tx *txn, run Run) error) error {
	return s.change(ctx, func(tx *txn) error {
		run, err := tx.lockRun(id)
		if err != nil {
			return err
		}
		if err := fn(tx, run); err != nil {
			return err
		}
		tx.settle(run)
		return nil
	})
}

// settle is the one place where a run's status is derived. It first lets a
// flow schedule whatever the transaction made possible.
func (tx *txn) settle(run Run) {
	defer tx.deed.aside()()
	var last struct {
		Status Status           `db:"status"`
		Cause  transcript.Cause `db:"cause"`
		Reason string           `db:"reason"`
	}
	paused := false
	if run.Kind.IsFlow() {
		flow := tx.advance(run)
		last.Status, last.Reason = flow.Outcome, flow.Reason
		paused = flow.Paused && flow.Outcome == ""
		if flow.Outcome == Interrupted {
			tx.get(&last.Cause, `SELECT cause FROM (SELECT cause FROM turns WHERE run_id = $1 AND status = 'interrupted' ORDER BY ended_at DESC LIMIT 1) t
				WHERE cause IN ($2, $3)`, run.ID, transcript.CauseBudget, transcript.CauseDailyBudget)
		}
		if flow.Outcome == Completed {
			// A flow that went on without a grant says so, as any other run does.
			tx.get(&last, `SELECT t.cause, t.reason FROM ops o, LATERAL (
					SELECT cause, reason FROM turns WHERE branch_id = o.branch_id ORDER BY created_at DESC LIMIT 1) t
				WHERE o.run_id = $1 AND t.cause = $2 ORDER BY o.position LIMIT 1`, run.ID, transcript.CauseRequestExpired)
			// Nor is it complete while its last try at resolving a conflict is not.
			tx.get(&last, `SELECT status, cause, reason FROM (SELECT role, status, cause, reason FROM turns WHERE branch_id = $1 AND role <> 'check' ORDER BY created_at DESC LIMIT 1) t
				WHERE role = $2 AND status <> 'completed'`, flow.BranchID, transcript.RolePrompt)
		}
	} else {
		// Neither a withdrawn follow-up nor a check on request is the run's outcome.
		tx.get(&last, `SELECT status, cause, reason FROM turns WHERE run_id = $1 AND ended_at IS NOT NULL AND NOT waiting AND role <> 'check'
			ORDER BY ended_at DESC LIMIT 1`, run.ID)
	}
	inFlight := map[Status]bool{}
	for _, status := range all[Status](tx, `SELECT CASE WHEN parked AND status = 'running' THEN 'queued' ELSE status END
		FROM turns WHERE run_id = $1 AND ended_at IS NULL AND NOT held`, run.ID) {
		inFlight[status] = true
	}
	status, cause, reason := last.Status, transcript.Cause(""), ""
	switch {
	case inFlight[AwaitingInput]:
		status = AwaitingInput
		// What the run is doing is waiting for its oldest request.
		oldest, _ := tx.listRequests(`WHERE q.run_id = $1 AND q.state = 'pending' ORDER BY q.created_at LIMIT 1`, run.ID)
		for _, req := range oldest {
			tx.exec(`UPDATE runs SET activity = $2 WHERE id = $1`, run.ID, req.Ask.Summary())
		}
	case inFlight[Running]:
		status = Running
	case paused:
		status = Paused
	case inFlight[Queued]:
		status = Queued
	default:
		cause, reason = last.Cause, last.Reason
	}
	tx.get(&tx.hasReceivers, `UPDATE runs SET status = $2, reason = $3, cause = $5, revision = revision + 1, check_result = `+checkResultOf("$6", "$7")+`,
		activity = CASE WHEN $4 THEN activity ELSE '' END WHERE id = $1 RETURNING EXISTS (SELECT FROM receivers)`, run.ID, status, reason, status.Live(), cause,
		status.Ended() && run.MustPass(), run.OwnCheck() != "" || run.Kind == KindTicket)
	tx.notify(TopicRuns, TopicState(run.ID))
	if run.AwaitsReview || status.Ended() && !run.Status.Ended() {
		tx.notify(TopicInbox)
	}
	if tx.hasReceivers && status.Ended() && !run.Status.Ended() {
		tx.alertEnd(run.ID)
	}
	if status == Completed && run.Status.Live() {
		tx.pushIfChosen(run.ID)
	}
	tx.followReview(run, status)
	if run.Kind == KindTicket {
		if status.Ended() {
			tx.requeueUnstarted(run.ID)
		}
		tx.notify(TopicTickets, TopicInbox)
	}
}

// busy reports whether a run has a queued or live turn, which a paused flow may too. A held queue does not count.
func (tx *txn) busy(runID string) bool {
	return tx.exists(`SELECT FROM turns WHERE run_id = $1 AND ended_at IS NULL AND NOT held`, runID)
}

// RenameRun changes a run's title.
func (s *Store) RenameRun(ctx context.Context, id, title string) error {
	title = strings.TrimSpace(title)
	if title == "" {
		return Refuse(Invalid, "The title is empty.")
	}
	if err := checkLine("title", title, maxTitle); err != nil {
		return err
	}
	return s.changeRun(ctx, id, func(tx *txn, run Run) error {
		tx.exec(`UPDATE runs SET title = $2, words = $3::tsvector WHERE id = $1`, id, title, runVector(title, run.Dir))
		return nil
	})
}

// ArchiveRun hides an idle run from the lists, or brings it back. A new turn also brings it back.
func (s *Store) ArchiveRun(ctx context.Context, id string, archived bool) error {
	return s.changeRun(ctx, id, func(tx *txn, run Run) error {
		if archived && tx.busy(id) {
			return Refuse(Conflict, "This run is still active; stop it before archiving it.")
		}
		if archived {
			tx.closeSessions(id, "", "the run was archived")
		}
		if !archived {
			tx.did("unarchived")
		}
		tx.exec(`UPDATE runs SET archived = $2 WHERE id = $1 AND archived <> $2`, id, archived)
		return nil
	})
}
