package cli

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/spf13/cobra"

	"operator/cli/follow"
	"operator/cli/report"
	"operator/cli/term"
	"operator/store"
)

func (a *app) waitCommand() *cobra.Command {
	var timeout duration
	cmd := &cobra.Command{
		Use:   "wait ID...",
		Short: "Wait for runs to end, and exit with their outcome",
		Long: `Wait until every run has ended. The exit code is 0 if all completed and none failed its check, and otherwise
that of the first that did not. A paused flow has not ended. Leaving, by Ctrl-C
or --timeout, does not stop the runs.`,
		Example: "  operator wait run_7fx run_q2a --timeout 1h && make deploy",
		Args:    cobra.MinimumNArgs(1), ValidArgsFunction: a.completeRuns,
		RunE: a.reading(func(ctx context.Context, args []string) error { return a.wait(ctx, args, time.Duration(timeout)) }, nil),
	}
	cmd.Flags().Var(&timeout, "timeout", "give up with exit code 124 after this `DURATION`")
	return a.addJSON(cmd)
}

func (a *app) wait(ctx context.Context, args []string, timeout time.Duration) error {
	runs := make([]report.Run, len(args))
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
	announce, held := a.console().Announcer(), map[string]bool{}
	exit := a.watch(patience, topics, func() (bool, error) {
		done := true
		for i, run := range runs {
			if run.Status == "" || !run.Status.Ended() {
				now, err := a.reportOn(ctx, run.ID)
				if err != nil {
					return false, err
				}
				announce(now.Requests)
				before := held[run.ID]
				if held[run.ID] = store.OverBudget(now.Wait.Cause); held[run.ID] && !before {
					a.stderr.Line(term.Amber, "%s waits. %s\n  %s", run.ID, now.Reason, report.HowToRaise(now))
				}
				runs[i], done = now, done && now.Status.Ended()
			}
		}
		return done, nil
	})
	if errors.Is(exit, context.DeadlineExceeded) {
		a.stderr.Line(term.Plain, "Gave up after %s.", term.Span(timeout))
		exit = exitCode(exitTimedOut)
	} else if exit != nil {
		return exit
	}
	var rows []term.Row
	for _, run := range runs {
		rows = append(rows, term.Cells(term.StatusColour(run.Status), run.ID, string(run.Status), term.Join(" ", run.Reason, report.Checked(run.Check))))
		exit = cmp.Or(exit, exitOn(run))
	}
	if a.json {
		return cmp.Or(a.stdout.JSON(runs), exit)
	}
	a.stdout.Table(rows...)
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
		case <-time.After(follow.LookEvery):
		case <-ctx.Done():
		}
	}
	return ctx.Err()
}
