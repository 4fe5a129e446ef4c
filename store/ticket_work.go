package store

import (
	"cmp"
	"context"
	"time"
)

// NewTicket asks for a ticket file.
type NewTicket struct {
	Project  Board  `json:"project"`
	Type     string `json:"type"`
	Title    string `json:"title"`
	Body     string `json:"body"`
	Priority string `json:"priority"`
	// DependsOn is as a ticket's front matter has it.
	DependsOn string `json:"depends_on,omitempty"`
	// At names the file, so that doing the job twice makes one ticket.
	At time.Time `json:"at"`
}

// Launch asks for a ticket to be worked on.
type Launch struct {
	TicketID string `json:"ticket_id"`
	Tool     string `json:"tool,omitempty"`
	Model    string `json:"model,omitempty"`
	Host     string `json:"host,omitempty"`
	// Sandbox confines the run, as it is anyway where that is the project's default. Otherwise the ticket's type decides its mode.
	Sandbox bool `json:"sandbox,omitempty"`
	// Base is as in NewRun.
	Base  string `json:"base,omitempty"`
	Terms Terms  `json:"terms,omitzero"`
	// Key makes the launch idempotent.
	Key string `json:"key,omitempty"`
	// Pin is as in PreparedRun.
	Pin string `json:"-"`
}

// OpenBoard has a runner check a directory and follow its tickets from now on.
func (s *Store) OpenBoard(ctx context.Context, p Board) (Board, error) {
	p.Machine = cmp.Or(p.Machine, DefaultMachine)
	if err := s.checkBoard(ctx, p); err != nil {
		return Board{}, err
	}
	return JobOpenBoard.do(ctx, s, p.Machine, p)
}

// SubmitTicket has a runner write a new ticket into a project's queue.
func (s *Store) SubmitTicket(ctx context.Context, n NewTicket) (Ticket, error) {
	n.Project.Machine, n.At = cmp.Or(n.Project.Machine, DefaultMachine), time.Now()
	if err := s.checkBoard(ctx, n.Project); err != nil {
		return Ticket{}, err
	}
	return JobNewTicket.do(ctx, s, n.Project.Machine, n)
}

// SubmitLaunch has a runner read a ticket and start its run.
func (s *Store) SubmitLaunch(ctx context.Context, l Launch) (sub Submission, err error) {
	t, err := s.Ticket(ctx, l.TicketID)
	if err = cmp.Or(err, checkBudget(ctx, l.Terms.Budget)); err != nil {
		return sub, err
	}
	l.Key = cmp.Or(l.Key, NewID("launch"))
	return JobLaunchTicket.do(ctx, s, t.Machine, l)
}

// WorkQueue launches a project's queued autonomous tickets by priority, then
// age, with l's choices. Their runs start in that order as slots come free.
// launch is SubmitLaunch, or a runner's own. It stops at the first refusal,
// unless that only means that someone else launched the ticket first.
func (s *Store) WorkQueue(ctx context.Context, p Board, l Launch, launch func(context.Context, Launch) (Submission, error)) (started []Submission, err error) {
	tickets, err := s.Tickets(ctx, p)
	for _, t := range tickets {
		if t.Stage != StageQueue || t.Paired || t.Problem != "" {
			continue
		}
		l.TicketID, l.Key = t.ID, ""
		switch sub, err := launch(ctx, l); {
		case err == nil:
			started = append(started, sub)
		case CodeOf(err) != Conflict:
			return started, err
		}
	}
	return started, err
}

// StartTicket starts the prepared run of a queued ticket.
func (s *Store) StartTicket(ctx context.Context, id string, n PreparedRun) (sub Submission, err error) {
	err = s.change(ctx, func(tx *txn) error {
		tx.exec(`SELECT FROM tickets WHERE id = $1 FOR UPDATE`, id)
		t, err := tx.ticket(id)
		switch {
		case err != nil:
			return err
		case n.Key != "" && tx.exists(`SELECT FROM runs WHERE id = $1 AND key = $2`, cmp.Or(t.AttemptOf, t.RunID), n.Key):
			sub = tx.firstSubmission(cmp.Or(t.AttemptOf, t.RunID))
			return nil
		case t.Stage != StageQueue:
			return Refuse(Conflict, "%s is not in the queue: its stage is %s.", t.Name, t.Stage)
		}
		if n.Kind != KindTicket || n.Permissions != t.Permissions() && (n.Permissions != ModeSandbox || n.Worktree == t.Paired) {
			return Refuse(Conflict, "%s changed its type just now; launch it again.", t.Name)
		}
		if sub, err = tx.createRun(n, origin{dock: t.Paired, unattended: !t.Paired}); err != nil {
			return err
		}
		tx.exec(`UPDATE tickets SET run_id = $2, move_to = $3 WHERE id = $1`, id, sub.RunID, FolderInProgress)
		return nil
	})
	return sub, err
}

// FinishTicket marks a ticket without a worktree as done, or returns it to the queue.
func (s *Store) FinishTicket(ctx context.Context, id string, done bool) error {
	return s.change(ctx, func(tx *txn) error {
		t, err := tx.ticket(id)
		if err == nil && t.RunID != "" {
			tx.exec(`SELECT FROM runs WHERE id = $1 FOR UPDATE`, t.RunID)
			tx.notify(TopicState(t.RunID))
		}
		tx.exec(`SELECT FROM tickets WHERE id = $1 FOR UPDATE`, clean(id))
		if t, err = tx.ticket(id); err != nil {
			return err
		}
		if err := t.checkIdle(); err != nil {
			return err
		}
		if tx.about(t.Name); done {
			tx.did("finished a ticket")
		}
		tx.moveTicket("id", id, done)
		return nil
	})
}

func (t Ticket) checkIdle() error {
	switch {
	case t.RunID != "" && !t.RunStatus.Idle():
		return Refuse(Conflict, "The ticket's run is still active; wait for it to end, or stop it first.")
	case t.HasWorktree:
		return Refuse(Conflict, "The ticket's worktree waits for review: merging it completes the ticket, and discarding it returns the ticket to the queue (run %s).", t.RunID)
	}
	return nil
}

// requeueUnstarted puts back a ticket that was stopped before its agent started, since there is nothing to review.
func (tx *txn) requeueUnstarted(runID string) {
	if tx.exists(`SELECT FROM turns WHERE run_id = $1 AND started_at IS NOT NULL`, runID) {
		return
	}
	tx.exec(`UPDATE worktrees SET state = 'discarded' WHERE run_id = $1`, runID)
	if tx.exists(`SELECT FROM tickets WHERE run_id = $1`, tx.ticketToClose(runID)) {
		tx.notice(runID, "The ticket is back in the queue, since its agent never started.")
		tx.closeTicket(runID, false)
	}
}

func (tx *txn) closeTicket(runID string, done bool) {
	tx.moveTicket("run_id", tx.ticketToClose(runID), done)
}

func (tx *txn) moveTicket(column, value string, done bool) {
	folder := FolderQueue
	if done {
		folder = FolderCompleted
	}
	tx.exec(`UPDATE tickets SET move_to = $2, run_id = CASE WHEN $3 THEN run_id END WHERE `+column+` = $1`, value, folder, done)
	tx.notify(TopicTickets, TopicInbox)
	tx.dependenciesChanged()
}
