package cli

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/spf13/cobra"

	"operator/store"
)

func (a *app) waitCommand() *cobra.Command {
	var timeout duration
	cmd := &cobra.Command{
		Use:   "wait ID...",
		Short: "Wait for runs to end, and exit with their outcome",
		Long: `Wait until every run has ended. The exit code is 0 if all completed, and otherwise
that of the first that did not. A paused flow has not ended. Leaving, by Ctrl-C
or --timeout, does not stop the runs.`,
		Example: "  operator wait run_7fx run_q2a --timeout 1h && make deploy",
		Args:    cobra.MinimumNArgs(1), ValidArgsFunction: a.completeRuns,
		RunE: a.connected(func(ctx context.Context, args []string) error { return a.wait(ctx, args, time.Duration(timeout)) }),
	}
	cmd.Flags().Var(&timeout, "timeout", "give up with exit code 124 after this `DURATION`")
	return a.addJSON(cmd)
}

func (a *app) wait(ctx context.Context, args []string, timeout time.Duration) error {
	runs := make([]runReport, len(args))
	var topics []store.Topic
	for i, arg := range args {
		id, err := a.runID(ctx, arg)
		if err != nil {
			return err
		}
		runs[i].ID, topics = id, append(topics, store.TopicState(id))
	}
	patience := ctx
	if timeout > 0 {
		var cancel context.CancelFunc
		patience, cancel = context.WithTimeout(ctx, timeout)
		defer cancel()
	}
	// The desk has no keyboard, so it only says how to decide each request.
	notices := &desk{app: a, shown: map[string]bool{}}
	exit := a.watch(patience, topics, func() (bool, error) {
		done := true
		for i, run := range runs {
			if run.Status == "" || !run.Status.Ended() {
				report, err := a.reportOn(ctx, run.ID)
				if err != nil {
					return false, err
				}
				notices.present(report.Requests)
				runs[i], done = report, done && report.Status.Ended()
			}
		}
		return done, nil
	})
	if errors.Is(exit, context.DeadlineExceeded) {
		a.stderr.line(plain, "Gave up after %s.", span(timeout))
		exit = exitCode(exitTimedOut)
	} else if exit != nil {
		return exit
	}
	var rows []row
	for _, run := range runs {
		rows = append(rows, cells(statusColour(run.Status), run.ID, string(run.Status), run.Reason))
		exit = cmp.Or(exit, exitFor(run.Status))
	}
	if a.json {
		return cmp.Or(a.stdout.json(runs), exit)
	}
	a.stdout.table(rows...)
	return exit
}

// watch calls look now and whenever the topics change, until it reports done or
// ctx ends. It rides out a database outage, and keeps statuses true meanwhile.
func (a *app) watch(ctx context.Context, topics []store.Topic, look func() (done bool, err error)) error {
	a.keepUp()
	watcher := a.store.Watch(topics...)
	defer watcher.Close()
	for ctx.Err() == nil {
		if done, err := look(); err == nil && done || err != nil && ctx.Err() == nil && !store.Passing(err) {
			return err
		}
		select {
		case <-watcher.C:
		case <-time.After(lookEvery):
		case <-ctx.Done():
		}
	}
	return ctx.Err()
}
