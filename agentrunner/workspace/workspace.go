// Package workspace looks after the files that runs work on: it opens a run's
// worktree, records what changed there, and lands or discards it.
package workspace

import (
	"context"
	"fmt"
	"os"

	"operator/agentrunner/machine"
	"operator/agentrunner/workspace/worktree"
	"operator/store"
)

// Worktrees works with the worktrees of a machine's runs.
type Worktrees struct {
	machine *machine.Machine
	store   *store.Store
}

// New returns a machine's worktrees.
func New(m *machine.Machine) Worktrees { return Worktrees{m, m.Store} }

// Enter checks a run's worktree out unless it is there, and returns the directory
// to work in. lost is true if its folder was deleted while it held changes.
func (ws Worktrees) Enter(ctx context.Context, runID string, w *store.Worktree) (dir string, lost bool, err error) {
	if _, err := os.Stat(w.Path); err != nil {
		changes, _ := ws.store.Changes(ctx, runID)
		lost = len(changes) > 0
		if err := store.Persist(ctx, func() error { return ws.followDependencies(ctx, runID, w) }); err != nil {
			return "", lost, fmt.Errorf("cannot create the worktree: %w", err)
		}
	}
	tree := worktree.Tree(w.Tree)
	if err := tree.Create(ctx); err != nil {
		return "", lost, fmt.Errorf("cannot create the worktree: %w", err)
	}
	return tree.Dir(), lost, nil
}

// followDependencies moves the base of a ticket's first worktree on to a commit that has the tickets which it depends on.
func (ws Worktrees) followDependencies(ctx context.Context, runID string, w *store.Worktree) error {
	needed, err := ws.store.Dependencies(ctx, runID)
	if len(needed) == 0 || w.Landed != "" {
		return err
	}
	var earlier []worktree.Earlier
	for _, d := range needed {
		earlier = append(earlier, worktree.Earlier(d))
	}
	base, err := worktree.Tree(w.Tree).BaseAfter(ctx, w.BaseName, earlier)
	if err != nil {
		return err
	}
	w.Base = base
	return ws.store.SetBase(ctx, runID, base)
}
