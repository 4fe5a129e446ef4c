package cli

import (
	"context"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"operator/agentrunner/workspace"
	"operator/cli/report"
	"operator/cli/term"
	"operator/store"
)

func (a *app) ctlCommand() *cobra.Command {
	msg := a.runCommand("msg ID TEXT", "Send a message to the ops of a flow that have not started", a.steer)
	msg.Args = cobra.MinimumNArgs(2)
	return group("ctl", "Inspect and control a run, and decide its requests",
		a.runCommand("status ID", "Show a run's status, reason, ops and pending controls", a.status),
		a.runCommand("pause ID", "Let a flow's running ops finish, and start no more", a.pause),
		a.runCommand("resume ID", "Lift a flow's pause", a.unpause),
		msg,
		a.stopCommand(), a.runBudgetCommand(),
		a.queueCommand(), a.continueCommand(), a.rewindCommand(), a.allowCommand(), a.denyCommand(),
		a.changesCommand(), a.viewedCommand(), a.commentCommand(), a.commentsCommand(), a.revertCommand(),
		a.runCommand("reviewed ID", "Mark a run's changes as reviewed", a.markReviewed),
		a.checkCommand(), a.serviceCommand(),
		a.reviewCommand(), a.attemptsCommand(), a.pickCommand(),
		a.mergeCommand(), a.resolveCommand(), a.prCommand(), a.discardCommand(),
	)
}

// runAction is the body of a command whose first argument names a run.
type runAction func(ctx context.Context, run report.Run, rest []string) error

// runCommand returns a command that acts on a run.
func (a *app) runCommand(use, short string, do runAction) *cobra.Command {
	return a.addJSON(&cobra.Command{
		Use: use, Short: short, Args: cobra.ExactArgs(1), ValidArgsFunction: a.completeRuns, RunE: a.existing(a.onRun(do)),
	})
}

func (a *app) onRun(do runAction) action {
	return func(ctx context.Context, args []string) error {
		id, err := a.runID(ctx, args[0])
		if err != nil {
			return err
		}
		run, err := a.reportOn(ctx, id)
		if err != nil {
			return err
		}
		if run.Status == store.Interrupted && run.StateRoot != "" { // no runner may have read its files since
			m, err := a.machine(false)
			if err == nil {
				err = workspace.New(m).Salvage(ctx, run.ID, run.Worktree)
			}
			store.Report(ctx, "record changes", err)
		}
		return do(ctx, run, args[1:])
	}
}

// controlled reports on a run after a control, unless that failed with err.
func (a *app) controlled(ctx context.Context, runID string, err error, done string) error {
	if err != nil {
		return err
	}
	run, err := a.reportOn(ctx, runID)
	if err != nil {
		return err
	}
	return a.confirm(run, "%s", done)
}

func (a *app) status(ctx context.Context, run report.Run, _ []string) error {
	if run.StateRoot != "" {
		m, err := a.machine(false)
		if err == nil {
			err = workspace.New(m).Exporter().Export(ctx, run.ID)
		}
		if err != nil {
			a.warn("the run's files could not be written: %v", err)
		}
	}
	if a.json {
		return a.stdout.JSON(run)
	}
	a.stdout.Table(report.Describe(run)...)
	for _, req := range run.Requests {
		a.stdout.Line(term.Plain, "")
		term.PrintCard(a.stdout, req)
		a.stdout.Line(term.Plain, "%s", a.console().HowToDecide(req))
	}
	return nil
}

func (a *app) pause(ctx context.Context, run report.Run, _ []string) error {
	return a.controlled(ctx, run.ID, a.store.PauseFlow(ctx, run.ID),
		"Paused: running ops finish, and no more start. To go on: operator ctl resume "+run.ID)
}

func (a *app) unpause(ctx context.Context, run report.Run, _ []string) error {
	if err := a.store.UnpauseFlow(ctx, run.ID); err != nil {
		return err
	}
	runners, err := a.store.Runners(ctx)
	takesIt := func(r store.Runner) bool {
		return r.Machine == run.Machine && !r.Draining && (!r.Pinned || slices.Contains(r.PinnedRuns, run.ID))
	}
	done := "The pause was lifted."
	if run.Status.Ended() || !slices.ContainsFunc(runners, takesIt) {
		done += " Nothing is running this flow; to go on: operator flow --resume " + run.ID
	}
	return a.controlled(ctx, run.ID, err, done)
}

func (a *app) steer(ctx context.Context, run report.Run, words []string) error {
	return a.controlled(ctx, run.ID, a.store.SteerFlow(ctx, run.ID, strings.Join(words, " ")),
		"The message will reach every op that has not started.")
}
