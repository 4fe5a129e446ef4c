package project

import (
	"context"
	"path/filepath"
	"slices"

	"operator/agentrunner/project/ticket"
	"operator/store"
)

var stages = map[string]store.Stage{ticket.Queue: store.StageQueue, ticket.InProgress: store.StageInProgress, ticket.Completed: store.StageDone}

// List returns a directory's tickets, without their text and without making a
// project of it. If it is not one already, they are its Files.
func (b Board) List(ctx context.Context, dir string) ([]store.Ticket, error) {
	dir, err := b.machine.FindDir(ctx, dir)
	if err != nil {
		return nil, err
	}
	projects, err := b.machine.Store.Boards(ctx)
	if err != nil {
		return nil, err
	}
	if i := slices.IndexFunc(projects, func(p store.Board) bool { return p.Machine == b.machine.Name && p.Dir == dir }); i >= 0 {
		if err := b.Sync(ctx, dir); err != nil { // which Keep would do within a second
			return nil, err
		}
		return b.machine.Store.Tickets(ctx, projects[i])
	}
	tickets, err := b.Files(dir)
	for i := range tickets {
		tickets[i].Text = ""
	}
	return tickets, err
}

// Files returns a directory's tickets as its files alone tell, each with its path for an id. It needs no store.
func (b Board) Files(dir string) ([]store.Ticket, error) {
	tickets, err := b.scan(dir)
	for i, t := range tickets {
		tickets[i].ID, tickets[i].Stage = t.Path(), stages[t.Folder]
	}
	return append([]store.Ticket{}, tickets...), err
}

// Find returns the ticket with an id that List gave.
func (b Board) Find(ctx context.Context, id string) (store.Ticket, error) {
	if filepath.IsAbs(id) {
		tickets, err := b.List(ctx, filepath.Join(id, "../../.."))
		for _, t := range tickets {
			if t.Name == filepath.Base(id) {
				return t, nil
			}
		}
		if err != nil {
			return store.Ticket{}, err
		}
	}
	return b.machine.Store.Ticket(ctx, id)
}
