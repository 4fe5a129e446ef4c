package cli

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"

	"operator/store"
)

var errNoWorktree = store.Refuse(store.Conflict, "This run has no worktree; start one with --worktree to review its changes.")

func (a *app) changes(ctx context.Context, run runReport, _ []string) error {
	if run.Worktree == nil {
		return errNoWorktree
	}
	changes, err := a.store.Changes(ctx, run.ID)
	if err != nil {
		return err
	}
	rows := []row{cells(bold, "FILE", "STATUS", "LINES", "")}
	for _, c := range changes {
		rows = append(rows, cells(plain, visible(c.Path), c.Status, fmt.Sprintf("+%d -%d", c.Added, c.Removed), c.Summary))
	}
	if err := a.list(orEmpty(changes), rows, "No file had changed when the last turn ended."); err != nil || a.json {
		return err
	}
	for _, c := range changes {
		if c.Diff != "" {
			a.stdout.line(bold, "\n%s", visible(c.Path))
			printDiff(a.stdout, "", c.Diff)
		}
	}
	return nil
}

func (a *app) merge(ctx context.Context, run runReport, _ []string) error {
	return a.controlled(ctx, run.ID, a.closeWorktree(ctx, run, true), "Merged.")
}

func (a *app) discardCommand() *cobra.Command {
	var yes bool
	cmd := a.runCommand("discard ID", "Delete a run's worktree and its git branch", func(ctx context.Context, run runReport, _ []string) error {
		if run.Worktree == nil {
			return errNoWorktree
		}
		if !yes {
			d := a.newDesk()
			if !d.keyboard.available() {
				return usage("discarding deletes the work in %s for good; add --yes to confirm", run.Worktree.Path)
			}
			line, err := d.prompt(ctx, "Delete the work in "+run.Worktree.Path+" for good? y or n: ")
			if decision, _ := parseDecision(line); err != nil || !decision.Allow {
				return store.Refuse(store.Conflict, "Nothing was discarded.")
			}
		}
		return a.controlled(ctx, run.ID, a.closeWorktree(ctx, run, false), "Discarded.")
	})
	cmd.Flags().BoolVarP(&yes, "yes", "y", false, "do not ask for confirmation")
	return cmd
}

// closeWorktree does the work itself for this machine, and asks a runner of any other.
func (a *app) closeWorktree(ctx context.Context, run runReport, merge bool) error {
	switch {
	case run.Machine == a.config.Machine:
		runner, err := a.newRunner(true)
		if err != nil {
			return err
		}
		return runner.CloseWorktree(a.signals.second, run.ID, merge) // one Ctrl-C does not cut a merge in half
	case merge:
		return a.store.MergeWorktree(ctx, run.ID)
	}
	return a.store.DiscardWorktree(ctx, run.ID)
}
