package cli

import (
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"operator/store"
)

// stopPatience is how long "ctl stop" waits to see the run end.
const stopPatience = 15 * time.Second

func (a *app) ctlCommand() *cobra.Command {
	msg := a.runCommand("msg ID TEXT", "Send a message to the ops of a flow that have not started", a.steer)
	msg.Args = cobra.MinimumNArgs(2)
	return group("ctl", "Inspect and control a run, and decide its requests",
		a.runCommand("status ID", "Show a run's status, reason, ops and pending controls", a.status),
		a.runCommand("pause ID", "Let a flow's running ops finish, and start no more", a.pause),
		a.runCommand("resume ID", "Lift a flow's pause", a.unpause),
		msg,
		a.runCommand("stop ID", "End all of a run's turns; nothing is rolled back", a.stop),
		a.allowCommand(), a.denyCommand(),
		a.runCommand("changes ID", "Show the diff of a run's worktree", a.changes),
		a.runCommand("merge ID", "Commit a run's worktree and merge it into the checkout", a.merge),
		a.discardCommand(),
	)
}

// runCommand returns a command whose first argument names a run.
func (a *app) runCommand(use, short string, do func(ctx context.Context, run runReport, rest []string) error) *cobra.Command {
	return a.addJSON(&cobra.Command{
		Use: use, Short: short, Args: cobra.ExactArgs(1), ValidArgsFunction: a.completeRuns,
		RunE: a.connected(func(ctx context.Context, args []string) error {
			id, err := a.runID(ctx, args[0])
			if err != nil {
				return err
			}
			run, err := a.reportOn(ctx, id)
			if err != nil {
				return err
			}
			return do(ctx, run, args[1:])
		}),
	})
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

func (a *app) status(ctx context.Context, run runReport, _ []string) error {
	if run.StateRoot != "" {
		runner, err := a.newRunner(true)
		if err == nil {
			err = runner.Export(ctx, run.ID)
		}
		if err != nil {
			a.warn("the run's files could not be written: %v", err)
		}
	}
	if a.json {
		return a.stdout.json(run)
	}
	a.stdout.table(describe(run)...)
	for _, req := range run.Requests {
		a.stdout.line(plain, "")
		printCard(a.stdout, req)
		a.stdout.line(plain, "%s", a.howToDecide(req))
	}
	return nil
}

func (a *app) pause(ctx context.Context, run runReport, _ []string) error {
	return a.controlled(ctx, run.ID, a.store.PauseFlow(ctx, run.ID),
		"Paused: running ops finish, and no more start. To go on: operator ctl resume "+run.ID)
}

func (a *app) unpause(ctx context.Context, run runReport, _ []string) error {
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

func (a *app) steer(ctx context.Context, run runReport, words []string) error {
	return a.controlled(ctx, run.ID, a.store.SteerFlow(ctx, run.ID, strings.Join(words, " ")),
		"The message will reach every op that has not started.")
}

func (a *app) stop(ctx context.Context, run runReport, _ []string) error {
	if run.Status.Ended() {
		return a.confirm(run, "There is nothing to stop: the run has ended as %s.", run.Status)
	}
	if err := a.store.StopRun(ctx, run.ID, ""); err != nil {
		return err
	}
	patience, cancel := context.WithTimeout(ctx, stopPatience)
	defer cancel()
	err := a.watch(patience, []store.Topic{store.TopicState(run.ID)}, func() (bool, error) {
		now, err := a.store.Run(patience, run.ID)
		return now.Status.Ended(), err
	})
	if errors.Is(err, context.DeadlineExceeded) {
		return a.controlled(ctx, run.ID, nil, "The stop is recorded, but the run's runner has not yet ended its agent.")
	}
	return a.controlled(ctx, run.ID, err, "Stopped.")
}
