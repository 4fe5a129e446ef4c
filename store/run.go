package store

import (
	"context"
	"strings"
	"time"
)

// DefaultMachine is the machine that a runner serves and a run names unless told otherwise.
const DefaultMachine = "local"

// Usage is what a turn or run consumed.
type Usage struct {
	InputTokens  int64 `db:"input_tokens" json:"input_tokens"`
	OutputTokens int64 `db:"output_tokens" json:"output_tokens"`
	// CostUSD is nil when no agent reported a cost.
	CostUSD *float64 `db:"cost_usd" json:"cost_usd,omitempty"`
}

// Run is what Fleet lists: a conversation, an agent, a flow or a ticket.
type Run struct {
	ID     string `db:"id" json:"id"`
	Kind   Kind   `db:"kind" json:"kind"`
	Title  string `db:"title" json:"title"`
	Status Status `db:"status" json:"status"`
	// Reason says why the run ended as it did or, while it is queued, what it waits for.
	Reason string `db:"reason" json:"reason"`
	// Activity is what a live run is doing now.
	Activity string `db:"activity" json:"activity,omitempty"`
	Tool     string `db:"tool" json:"tool"`
	Model    string `db:"model" json:"model"`
	// Dir is the project directory. With a worktree, the agent works in a copy of it.
	Dir string `db:"dir" json:"cwd"`
	// Host is the SSH host's name in the config, or empty for the machine itself.
	Host    string `db:"host" json:"host,omitempty"`
	Machine string `db:"machine" json:"machine"`
	// Permissions is the mode of the turn that last became current, and of a flow's coming ones.
	Permissions Mode   `db:"permissions" json:"permissions"`
	Show        string `db:"show_name" json:"show,omitempty"`
	SaveDir     string `db:"save_dir" json:"save,omitempty"`
	// Dock is true for conversations and paired tickets, whose turns have their own cap.
	Dock bool `db:"dock" json:"-"`
	// Unattended runs end a turn at its first expired request.
	Unattended bool `db:"unattended" json:"-"`
	Archived   bool `db:"archived" json:"archived"`
	// Pruned says what retention removed, if anything.
	Pruned string `db:"pruned" json:"pruned,omitempty"`
	// LastSeq is the sequence number of the newest event.
	LastSeq int64 `db:"last_seq" json:"-"`
	Usage
	CreatedAt time.Time `db:"created_at" json:"created_at"`
	// UpdatedAt is when a turn was last queued or ended.
	UpdatedAt time.Time `db:"updated_at" json:"updated_at"`
}

// RunLink is enough of a run to link to it.
type RunLink struct {
	ID    string `db:"id" json:"id"`
	Title string `db:"title" json:"title"`
}

// runColumns selects a Run from runs r. What a queued run waits for changes
// with other runs and runners, so it is worked out when read.
const runColumns = `r.id, r.kind, r.title, r.status, r.activity, r.tool, r.model, r.dir, r.host, r.machine,
	r.permissions, r.show_name, r.save_dir, r.dock, r.unattended, r.archived, r.pruned, r.last_seq,
	r.input_tokens, r.output_tokens, r.cost_usd, r.created_at, r.updated_at,
	CASE WHEN r.status <> 'queued' THEN r.reason ELSE coalesce(
		(SELECT 'Waiting for a free slot on ' || r.machine || ' (max_concurrent is ' || max(capacity) || ').'
		 FROM runners WHERE machine = r.machine AND NOT draining AND (NOT pinned OR r.id = ANY(pinned_runs))),
		'Waiting for a runner: none is serving ' || r.machine || '. Start "operator runner --machine ' || r.machine || '".')
	END AS reason`

// Run returns one run.
func (s *Store) Run(ctx context.Context, id string) (run Run, err error) {
	err = s.direct(ctx, func(tx *txn) error {
		run, err = tx.run1(id, "")
		return err
	})
	return run, err
}

func (tx *txn) lockRun(id string) (Run, error) { return tx.run1(id, "FOR UPDATE OF r") }

func (tx *txn) run1(id, lock string) (run Run, err error) {
	if !tx.get(&run, `SELECT `+runColumns+` FROM runs r WHERE r.id = $1 `+lock, clean(id)) {
		return run, Refuse(NotFound, "There is no run %q.", id)
	}
	return run, nil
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
	var last struct {
		Status Status `db:"status"`
		Reason string `db:"reason"`
	}
	paused := false
	if run.Kind.IsFlow() {
		flow := tx.advance(run)
		last.Status, last.Reason = flow.Outcome, flow.Reason
		paused = flow.Paused && flow.Outcome == ""
	} else {
		// A withdrawn follow-up is not the run's outcome.
		tx.get(&last, `SELECT status, reason FROM turns WHERE run_id = $1 AND ended_at IS NOT NULL AND NOT waiting
			ORDER BY ended_at DESC LIMIT 1`, run.ID)
	}
	inFlight := map[Status]bool{}
	for _, status := range all[Status](tx, `SELECT status FROM turns WHERE run_id = $1 AND ended_at IS NULL`, run.ID) {
		inFlight[status] = true
	}
	status, reason := last.Status, ""
	switch {
	case inFlight[AwaitingInput]:
		status = AwaitingInput
	case inFlight[Running]:
		status = Running
	case paused:
		status = Paused
	case inFlight[Queued]:
		status = Queued
	default:
		reason = last.Reason
	}
	tx.exec(`UPDATE runs SET status = $2, reason = $3, revision = revision + 1,
		activity = CASE WHEN $4 THEN activity ELSE '' END WHERE id = $1`, run.ID, status, reason, status.Live())
	tx.notify(TopicRuns, TopicState(run.ID))
	if run.Kind == KindTicket {
		if status.Ended() {
			tx.requeueUnstarted(run.ID)
		}
		tx.notify(TopicTickets, TopicInbox)
	}
}

// busy reports whether a run has a queued or live turn, which a paused flow may too.
func (tx *txn) busy(runID string) bool {
	return tx.exists(`SELECT FROM turns WHERE run_id = $1 AND ended_at IS NULL`, runID)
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
		tx.exec(`UPDATE runs SET title = $2, words = $3::tsvector WHERE id = $1`, id, title, searchVector(title))
		return nil
	})
}

// ArchiveRun hides an idle run from the lists, or brings it back. A new turn also brings it back.
func (s *Store) ArchiveRun(ctx context.Context, id string, archived bool) error {
	return s.changeRun(ctx, id, func(tx *txn, run Run) error {
		if archived && tx.busy(id) {
			return Refuse(Conflict, "This run is still active; stop it before archiving it.")
		}
		tx.exec(`UPDATE runs SET archived = $2 WHERE id = $1`, id, archived)
		return nil
	})
}

// DeleteRun removes an idle run, its history and its run directory.
func (s *Store) DeleteRun(ctx context.Context, id string) error {
	return s.change(ctx, func(tx *txn) error {
		run, err := tx.lockRun(id)
		switch {
		case err != nil:
			return err
		case tx.busy(id):
			return Refuse(Conflict, "This run is still active; stop it before deleting it.")
		case tx.exists(`SELECT FROM worktrees WHERE run_id = $1 AND state NOT IN ('merged', 'discarded')`, id):
			return Refuse(Conflict, "This run has a worktree that is not merged; merge or discard it first.")
		}
		tx.exec(`UPDATE tickets SET move_to = 'queue' WHERE run_id = $1 AND coalesce(nullif(move_to, ''), folder) = 'in-progress'`, id)
		tx.exec(`DELETE FROM runs WHERE id = $1`, id)
		tx.queueJob(run.Machine, JobRemoveRunDir, RunJob{RunID: id})
		tx.notify(TopicRuns, TopicState(id), TopicEvents(id), TopicInbox, TopicTickets, TopicSchedules)
		return nil
	})
}
