package cli

import (
	"cmp"
	"context"
	"fmt"

	"github.com/spf13/cobra"

	"operator/agentrunner/workspace"
	"operator/cli/report"
	"operator/store"
)

var errNoWorktree = store.Refuse(store.Conflict, "This run has no worktree; start one with --worktree to review its changes.")

func (a *app) mergeCommand() *cobra.Command {
	var l store.Landing
	cmd := a.runCommand("merge ID", "Commit a run's worktree and merge it into the checkout", func(ctx context.Context, run report.Run, _ []string) error {
		err := a.closeWorktree(ctx, run, l)
		after, readErr := a.reportOn(ctx, run.ID)
		switch w := after.Worktree; {
		case err != nil && w != nil && w.Obstacle != "":
			return fmt.Errorf("%w\nTo have the agent put it right: operator ctl resolve %s", err, run.ID)
		case err != nil || readErr != nil:
			return cmp.Or(err, readErr)
		case w.Empty:
			return a.confirm(after, "There was nothing to merge, so the worktree was closed.")
		}
		return a.confirm(after, "Merged.")
	})
	cmd.Flags().StringVarP(&l.Message, "message", "m", "", "the commit's `TEXT` (default the run's title)")
	cmd.Flags().BoolVar(&l.Squash, "squash", false, "land all the work as one commit")
	cmd.Flags().BoolVar(&l.Also, "also", false, "merge this attempt although another at its task has landed")
	cmd.Flags().StringVar(&l.Tree, "tree", "", "refuse unless the worktree's files are the git tree `ID`")
	cmd.Flags().StringVar(&l.Target, "target", "", "refuse unless the checkout is on this git `BRANCH`")
	return cmd
}

func (a *app) resolveCommand() *cobra.Command {
	var mode string
	cmd := a.addJSON(&cobra.Command{
		Use: "resolve ID", Short: "Have the agent put right the conflict or failed hook that stopped a merge", Args: cobra.ExactArgs(1), ValidArgsFunction: a.completeRuns,
		RunE: a.configured(func(ctx context.Context, args []string) error {
			return a.execute(ctx, order{FollowUp: &store.NewTurn{RunID: args[0], Resolve: true, Permissions: store.Mode(mode)}}, false)
		}),
	})
	cmd.Flags().StringVar(&mode, "permissions", "", "the turn's `MODE` (default the run's)")
	return cmd
}

func (a *app) discardCommand() *cobra.Command {
	var yes bool
	cmd := a.runCommand("discard ID", "Delete a run's worktree and its git branch", func(ctx context.Context, run report.Run, _ []string) error {
		if run.Worktree == nil {
			return errNoWorktree
		}
		if !yes {
			switch yes, asked := a.console().Confirm(ctx, "Delete the work in "+run.Worktree.Path+" for good?"); {
			case !asked:
				return usage("discarding deletes the work in %s for good; add --yes to confirm", run.Worktree.Path)
			case !yes:
				return store.Refuse(store.Conflict, "Nothing was discarded.")
			}
		}
		return a.controlled(ctx, run.ID, a.closeWorktree(ctx, run, store.Landing{Discard: true}), "Discarded.")
	})
	cmd.Flags().BoolVarP(&yes, "yes", "y", false, "do not ask for confirmation")
	return cmd
}

// closeWorktree does the work itself for this machine, and asks a runner of any other.
func (a *app) closeWorktree(ctx context.Context, run report.Run, l store.Landing) error {
	if run.Machine != a.config.Machine {
		return a.store.CloseWorktree(ctx, run.ID, l)
	}
	m, err := a.machine(false)
	if err != nil {
		return err
	}
	return workspace.New(m).Close(a.signals.Second, run.ID, l) // one Ctrl-C does not cut a merge in half
}
