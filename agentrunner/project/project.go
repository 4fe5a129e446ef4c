// Package project is what a repository holds for Operator. It finds and surveys a
// machine's projects, keeps their ticket files in step with their rows, and turns those into runs.
package project

import (
	"operator/agentrunner/machine"
	"operator/agentrunner/project/ticket"
	"operator/agentrunner/sandbox"
	"operator/store"
)

// Board works with the tickets of a machine's projects.
type Board struct{ machine *machine.Machine }

// NewBoard returns a machine's board.
func NewBoard(m *machine.Machine) Board { return Board{m} }

// checkFolders refuses a linked ticket folder where a sandbox has worked, since it could lead to files that were hidden inside.
func (b Board) checkFolders(dir string) error {
	if sandbox.Worked(b.machine.StateDir, dir) {
		return ticket.RefuseLinks(dir)
	}
	return nil
}

func (b Board) read(t store.Ticket) (ticket.Ticket, error) {
	if err := b.checkFolders(t.Project); err != nil {
		return ticket.Ticket{}, err
	}
	return ticket.Read(t.Project, t.Name)
}
