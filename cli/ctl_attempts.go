package cli

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	"operator/agentrunner/workspace"
	"operator/cli/follow"
	"operator/cli/report"
	"operator/cli/term"
	"operator/store"
)

func (a *app) attemptsCommand() *cobra.Command {
	var diffs bool
	cmd := a.runCommand("attempts ID [PATH]", "Compare a run with the other attempts at its task", func(ctx context.Context, run report.Run, paths []string) error {
		attempts, err := a.store.Attempts(ctx, run.ID)
		if err != nil {
			return err
		}
		compared := report.Compare(attempts, diffs || len(paths) > 0, paths...)
		if len(paths) > 0 && !slices.ContainsFunc(compared, func(c report.Attempt) bool { return len(c.Changes) > 0 }) {
			return store.Refuse(store.NotFound, "No attempt changed %q; name it from the root of the repository.", paths[0])
		}
		if a.json {
			return a.stdout.JSON(compared)
		}
		report.PrintAttempts(a.stdout, compared)
		return nil
	})
	cmd.Args = cobra.RangeArgs(1, 2)
	cmd.Flags().BoolVar(&diffs, "diff", false, "also print the diffs, file by file")
	return cmd
}

func (a *app) pickCommand() *cobra.Command {
	var yes bool
	cmd := a.runCommand("pick ID", "Keep one attempt, and discard the others at its task", func(ctx context.Context, run report.Run, _ []string) error {
		attempts, err := a.store.Attempts(ctx, run.ID)
		others := attempts.Others(run.ID)
		if err = cmp.Or(err, others.CheckEnded()); err != nil {
			return err
		}
		if !yes && len(others) > 0 {
			a.stderr.Table(report.AttemptRows(report.Compare(others, false))...)
			switch yes, asked := a.console().Confirm(ctx, "Delete the worktrees of these attempts for good?"); {
			case !asked:
				return usage("picking deletes the worktrees of these attempts for good; add --yes to confirm")
			case !yes:
				return store.Refuse(store.Conflict, "Nothing was discarded.")
			}
		}
		done := fmt.Sprintf("Kept attempt %d, and discarded %s.", run.Attempt, term.Count(len(others), "other"))
		if !run.AttemptLanded {
			done += " To land it: operator ctl merge " + run.ID
		}
		return a.controlled(ctx, run.ID, a.pick(ctx, run, store.Pick{RunID: run.ID, Seen: attempts.Digest()}), done)
	})
	cmd.Flags().BoolVarP(&yes, "yes", "y", false, "do not ask for confirmation")
	return cmd
}

// pick does the work itself for this machine, and asks a runner of any other.
func (a *app) pick(ctx context.Context, run report.Run, p store.Pick) error {
	if run.Machine != a.config.Machine {
		return a.store.PickAttempt(ctx, p)
	}
	others, err := a.store.BeginPick(ctx, p)
	for _, other := range others {
		err = cmp.Or(err, a.finishClosing(other.ID))
	}
	return err
}

// finishClosing carries out a discard that has been recorded, which no runner may be there to do.
func (a *app) finishClosing(runID string) error {
	m, err := a.machine(false)
	if err == nil {
		_, err = workspace.New(m).Finish(a.signals.Second, store.RunJob{RunID: runID})
	}
	return err
}

// withAttempts adds to new runs the further attempts that were started with them.
func (a *app) withAttempts(ctx context.Context, runs []follow.Started) (all []follow.Started, err error) {
	for _, run := range runs {
		subs, err := a.store.Started(ctx, run.Submission)
		if err != nil {
			return runs, err
		}
		for _, sub := range subs {
			all = append(all, follow.Started{Submission: sub, Apart: len(subs) > 1})
		}
	}
	return all, nil
}

// task is a run's report or, if it was given attempts, the best one's with all of them.
type task struct {
	report.Run
	Attempts []report.Attempt `json:"attempts,omitempty"`
}

// byTask leaves one report of each task.
func (a *app) byTask(ctx context.Context, runs []follow.Started, reports []report.Run) (tasks []task, err error) {
	for i, run := range reports {
		if !runs[i].Apart || run.AttemptOf == "" {
			tasks = append(tasks, task{Run: run})
		} else if !slices.ContainsFunc(tasks, func(t task) bool { return t.AttemptOf == run.AttemptOf }) {
			attempts, err := a.store.Attempts(ctx, run.ID)
			if err != nil {
				return nil, err
			}
			best := reports[slices.IndexFunc(reports, func(r report.Run) bool { return r.ID == attempts[0].ID })]
			tasks = append(tasks, task{best, report.Compare(attempts, false)})
		}
	}
	return tasks, nil
}

// conclude reports the ends that the follower left out, and returns the reports that decide the exit code.
func (a *app) conclude(runs []follow.Started, ended []report.Run) (deciding []report.Run, err error) {
	ctx := a.signals.Second
	if runs[0].Apart && ended[0].ReviewOf != "" {
		review, err := a.concludeReview(ctx, ended[0].ID)
		return []report.Run{review}, err
	}
	tasks, err := a.byTask(ctx, runs, ended)
	for _, task := range tasks {
		if deciding = append(deciding, task.Run); task.Attempts != nil && a.json {
			err = cmp.Or(err, a.stdout.JSON(task))
		} else if task.Attempts != nil {
			report.PrintAttempts(a.stdout, task.Attempts)
			a.stderr.Line(term.Plain, "To see the diffs: operator ctl attempts %s --diff\nTo land one and discard the others: operator ctl merge RUN, then operator ctl pick RUN", task.ID)
		}
	}
	return deciding, err
}
