package project

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"path/filepath"

	"operator/agentrunner/project/ticket"
	"operator/store"
)

func version(file ticket.Ticket) string {
	return fmt.Sprintf("%.12x", sha256.Sum256([]byte(file.Text)))
}

// EditTicket gives a ticket's file new text, unless the file has changed since the edit began.
func (b Board) EditTicket(ctx context.Context, e store.TicketEdit) (none store.Nothing, err error) {
	t, err := b.machine.Store.Ticket(ctx, e.TicketID)
	if err != nil {
		return none, err
	}
	file, err := b.read(t)
	if err == nil {
		was := e.Text // so that a changed file passes only if this job has already been done
		if version(file) == e.Version {
			was = file.Text
		}
		err = ticket.Replace(t.Project, t.Name, e.Text, was)
	}
	// Also after a refusal, so that the page shows what the file says.
	switch synced := b.Sync(ctx, t.Project); {
	case err == nil:
		store.Report(ctx, "record who wrote a ticket", b.machine.Store.TicketWritten(ctx, t.Name))
		return none, synced
	case errors.Is(err, ticket.ErrChanged):
		return none, store.Refuse(store.Conflict, "%s has changed since you began to edit it, so it was not overwritten.", t.Name)
	default:
		return none, store.Refuse(store.Invalid, "%s was not changed: %v.", t.Name, err)
	}
}

// DeleteTicket removes a ticket that no work hangs on, and its file.
func (b Board) DeleteTicket(ctx context.Context, job store.TicketJob) (none store.Nothing, err error) {
	return none, b.machine.Store.DeleteTicket(ctx, job.TicketID, func(t store.Ticket) error {
		if t.Name != filepath.Base(t.Name) {
			return store.Refuse(store.Conflict, "%s was not deleted. %s", t.Name, t.Problem)
		}
		err := b.checkFolders(t.Project)
		if err == nil {
			err = ticket.Delete(t.Project, t.Name)
		}
		if err != nil && !errors.Is(err, ticket.ErrNotFound) {
			return store.Refuse(store.Conflict, "%s was not deleted: %v.", t.Name, err)
		}
		return nil
	})
}
