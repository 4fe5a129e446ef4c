package cli

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"operator/cli/report"
	"operator/store"
)

// stopPatience is how long "ctl stop" waits to see what it stopped end.
const stopPatience = 15 * time.Second

func (a *app) stopCommand() *cobra.Command {
	var task string
	var cmd *cobra.Command
	cmd = a.runCommand("stop ID", "End all of a run's turns or, if it has none, its background tasks; nothing is rolled back",
		func(ctx context.Context, run report.Run, _ []string) error {
			if cmd.Flags().Changed("task") {
				return a.stopTask(ctx, run, task)
			}
			return a.stop(ctx, run)
		})
	cmd.Flags().StringVar(&task, "task", "", "end only the background task with this `ID`")
	return cmd
}

func (a *app) stop(ctx context.Context, run report.Run) error {
	if run.Status.Ended() && run.Background == 0 {
		return a.confirm(run, "There is nothing to stop: the run has ended as %s.", run.Status)
	}
	if err := a.store.StopRun(ctx, run.ID, ""); err != nil {
		return err
	}
	return a.awaitStop(ctx, run.ID, "agent", func(now store.RunState) bool {
		return now.Run.Status.Ended() && (!run.Status.Ended() || now.Run.Background == 0)
	})
}

func (a *app) stopTask(ctx context.Context, run report.Run, id string) error {
	if err := a.store.StopTask(ctx, run.ID, id); err != nil {
		return err
	}
	running := func(t store.Task) bool { return t.ID == id && t.Status == store.Running }
	if !slices.ContainsFunc(run.Tasks, running) {
		return a.confirm(run, "There is nothing to stop: the task has ended.")
	}
	return a.awaitStop(ctx, run.ID, "task", func(now store.RunState) bool { return !slices.ContainsFunc(now.Tasks, running) })
}

func (a *app) awaitStop(ctx context.Context, runID, what string, stopped func(store.RunState) bool) error {
	patience, cancel := context.WithTimeout(ctx, stopPatience)
	defer cancel()
	err := a.watch(patience, []store.Topic{store.TopicState(runID)}, func() (bool, error) {
		now, err := a.store.RunState(patience, runID)
		return stopped(now), err
	})
	if errors.Is(err, context.DeadlineExceeded) {
		return a.controlled(ctx, runID, nil, "The stop is recorded, but the run's runner has not yet ended its "+what+".")
	}
	return a.controlled(ctx, runID, err, "Stopped.")
}
