package project

import (
	"context"

	"operator/agentrunner/project/ticket"
	"operator/store"
)

// move makes the moves that a project's rows ask for. Unless one fails it reads no other ticket, so its cost does not follow the queue.
func (b Board) move(ctx context.Context, dir string) error {
	stuck := false
	err := b.machine.Store.MoveTickets(ctx, b.project(dir), func(t store.Ticket) (store.Ticket, bool) {
		if b.checkFolders(dir) != nil || ticket.Move(dir, t.Name, t.MoveTo) != nil {
			stuck = true
			return t, false
		}
		file, err := b.read(t)
		if err != nil || file.Problem != "" || t.Problem != "" {
			stuck = true
			return t, false
		}
		t.Folder, t.Text, t.Version = file.Folder, file.Text, version(file)
		return t, true
	})
	if err == nil && stuck { // which records why
		return b.Sync(ctx, dir)
	}
	return err
}

// inStep reports whether a ticket's row says all that a Sync would. What a ticket depends on takes every file to tell.
func (b Board) inStep(t store.Ticket) bool {
	file, err := b.read(t)
	return err == nil && file.Problem == "" && t.Problem == "" && len(file.DependsOn) == 0 && t.MoveTo == "" &&
		file.Folder == t.Folder && version(file) == t.Version && file.Paired() == t.Paired
}
