package store

import (
	"cmp"
	"context"
)

// TicketEdit asks for a ticket's file to be given new text.
type TicketEdit struct {
	TicketID string `json:"ticket_id"`
	Text     string `json:"text"`
	// Version is that of the text that was edited. A file that has changed since is left alone.
	Version string `json:"version"`
}

// TicketJob is the input of a job about one ticket.
type TicketJob struct {
	TicketID string `json:"ticket_id"`
}

// SubmitTicketEdit has a runner rewrite a ticket. With no version, that is the one on the board.
func (s *Store) SubmitTicketEdit(ctx context.Context, e TicketEdit) error {
	t, err := s.Ticket(ctx, e.TicketID)
	if err == nil {
		err = s.checkBoard(ctx, Board{Machine: t.Machine, Dir: t.Project})
	}
	if err != nil {
		return err
	}
	if e.Text, err = checkText("ticket", e.Text); err != nil {
		return err
	}
	e.Version = cmp.Or(e.Version, t.Version)
	_, err = JobEditTicket.do(ctx, s, t.Machine, e)
	return err
}

// CheckDelete refuses while work hangs on the ticket.
func (t Ticket) CheckDelete() error {
	if err := t.checkIdle(); err != nil || t.RunID == "" || t.Stage == StageDone || t.Stage == StageQueue {
		return err
	}
	return Refuse(Conflict, "The ticket's run waits for you; mark the ticket done or return it to the queue first.")
}

// SubmitTicketDeletion has a runner delete a ticket's file.
func (s *Store) SubmitTicketDeletion(ctx context.Context, t Ticket) error {
	if err := s.checkBoard(ctx, Board{Machine: t.Machine, Dir: t.Project}); err != nil {
		return err
	}
	_, err := JobDeleteTicket.do(ctx, s, t.Machine, TicketJob{TicketID: t.ID})
	return err
}

// DeleteTicket removes a ticket's row and, through remove, its file. Nobody can launch it meanwhile. Its run stays.
func (s *Store) DeleteTicket(ctx context.Context, id string, remove func(Ticket) error) error {
	return s.change(ctx, func(tx *txn) error {
		// The project first, as in SyncTickets, which could otherwise bring the row back.
		tx.exec(`SELECT FROM boards WHERE (machine, dir) = (SELECT machine, project FROM tickets WHERE id = $1) FOR UPDATE`, clean(id))
		tx.exec(`SELECT FROM tickets WHERE id = $1 FOR UPDATE`, clean(id))
		t, err := tx.ticket(id)
		if err = cmp.Or(err, t.CheckDelete()); err != nil {
			return err
		}
		tx.about(t.Name)
		tx.exec(`DELETE FROM tickets WHERE id = $1`, id)
		if tx.notify(TopicTickets, TopicState(t.RunID)); tx.err != nil {
			return nil
		}
		return remove(t)
	})
}

// ForgetBoard takes a project off the board, and leaves its files as they are.
func (s *Store) ForgetBoard(ctx context.Context, p Board) error {
	machine, dir := clean(cmp.Or(p.Machine, DefaultMachine)), clean(p.Dir)
	return s.change(ctx, func(tx *txn) error {
		if tx.exec(`SELECT FROM boards WHERE machine = $1 AND dir = $2 FOR UPDATE`, machine, dir) == 0 {
			return Refuse(NotFound, "%q is not a project on the board.", dir)
		}
		for _, t := range all[Ticket](tx, selectTickets+`WHERE k.machine = $1 AND k.project = $2 FOR UPDATE OF k`, machine, dir) {
			if t.MoveTo != "" || t.CheckDelete() != nil {
				return Refuse(Conflict, "Work on %s is not finished; finish it, or return it to the queue first.", t.Name)
			}
		}
		if tx.exists(`SELECT FROM offers JOIN runners n ON n.id = runner_id JOIN tickets k ON k.machine = n.machine AND k.project = default_dir
			WHERE n.machine = $1 AND default_dir = $2`, machine, dir) {
			return Refuse(Conflict, "A runner was started in %s, so its tickets stay on the board while that lives.", dir)
		}
		tx.about(dir)
		tx.exec(`DELETE FROM boards WHERE machine = $1 AND dir = $2`, machine, dir)
		tx.notify(TopicTickets)
		return nil
	})
}
