package cli

import (
	"context"
	"time"

	"github.com/spf13/cobra"

	"operator/agentrunner/workspace"
	"operator/cli/follow"
	"operator/cli/term"
	"operator/store"
	"operator/store/transcript"
)

func (a *app) mergeAllCommand() *cobra.Command {
	var n store.NewMergeAll
	var yes bool
	cmd := &cobra.Command{
		Use:   "merge [RUN[:TREE]...]",
		Short: "Merge the runs that are ready and passing, checking each on top of those before it",
		Long: `Merge the named runs, or all that are ready and passing, by dependencies, then
priority, then age. Each is checked again on top of those before it, in its own
worktree, and set aside if it then conflicts or fails. Ctrl-C stops after a
landing that has begun. If a Merge all is under way, this follows that one.

Exit codes: 0 all merged, 1 any set aside, 130 stopped.`,
		ValidArgsFunction: a.completeRuns,
		RunE: a.connected(func(ctx context.Context, args []string) error {
			if err := a.chooseMerges(ctx, &n, args, yes); err != nil {
				return err
			}
			return a.mergeAll(ctx, n)
		}),
	}
	cmd.Flags().BoolVar(&n.Squash, "squash", false, "land each run's work as one commit")
	cmd.Flags().BoolVarP(&yes, "yes", "y", false, "do not ask for confirmation")
	return a.addJSON(cmd)
}

// chooseMerges takes the runs that are named, or else lists those that are ready and has that list confirmed.
func (a *app) chooseMerges(ctx context.Context, n *store.NewMergeAll, args []string, yes bool) (err error) {
	for _, arg := range args {
		run := store.ParseSeenRun(arg)
		if run.RunID, err = a.runID(ctx, run.RunID); err != nil {
			return err
		}
		n.Runs = append(n.Runs, run)
	}
	if len(args) > 0 {
		return nil
	}
	m, err := a.store.Morning(ctx)
	if err != nil {
		return err
	}
	if n.Runs, err = m.ToMerge(); err != nil || yes || m.Merging() {
		return err
	}
	for _, run := range m.Pile(store.StandingReady).Runs {
		a.stderr.Line(term.Plain, "%s  %s  (%s into %s of %s)", run.ID, transcript.Headline(run.Title, 60), term.Count(run.Files, "file"), run.Target, run.Dir)
		if run.Note != "" {
			a.stderr.Line(term.Amber, "  %s", run.Note)
		}
	}
	switch yes, asked := a.console().Confirm(ctx, "Merge "+term.Count(len(n.Runs), "run")+"?"); {
	case !asked:
		return usage("this would merge %s; add --yes to confirm", term.Count(len(n.Runs), "run"))
	case !yes:
		return store.Refuse(store.Conflict, "Nothing was merged.")
	}
	return nil
}

// mergeAll does this machine's part itself, so that checks have this shell's environment and commits its key.
func (a *app) mergeAll(ctx context.Context, n store.NewMergeAll) error {
	m, err := a.machine(false)
	if err != nil {
		return err
	}
	runner, err := a.startRunner(ctx, false)
	if err != nil {
		return err
	}
	a.onClose(runner.Close)
	n.Driver = runner.ID()
	all, err := a.store.StartMergeAll(a.signals.Second, n)
	if err != nil {
		return err
	}
	a.untilClose(func(ctx context.Context) { workspace.New(m).KeepMerging(ctx, n.Driver) })
	if all, err = a.followMerges(all.ID); err != nil {
		return err
	}
	switch err := a.confirm(all, "%s", all.Summary()); {
	case err != nil:
		return err
	case all.Count(store.MergeStopped) > 0:
		return exitCode(exitStopped)
	case all.Count(store.MergeSetAside) > 0:
		return exitCode(exitFailed)
	}
	return nil
}

// followMerges says each step as it is reached. Ctrl-C stops the Merge all, and any other signal leaves it to the machine's runner.
func (a *app) followMerges(id string) (all store.MergeAll, err error) {
	ctx, said, announce, stopped := a.signals.Second, map[string]string{}, a.console().Announcer(), false
	err = a.watch(ctx, []store.Topic{store.TopicMerges, store.TopicInbox}, func() (bool, error) {
		if signalled := a.signals.First.Err(); signalled != nil && !a.signals.CtrlC() {
			return false, signalled
		} else if signalled != nil && !stopped {
			if err := a.store.StopMergeAll(ctx, id); err != nil {
				return false, err
			}
			stopped = true
			a.stderr.Line(term.Plain, "Stopping.")
		}
		if all, err = a.store.MergeAll(ctx, id); err != nil {
			return false, err
		}
		for _, merge := range all.Merges {
			if !merge.Ended && time.Since(merge.UpdatedAt) < follow.LookEvery { // every check is queued for a moment
				merge.Reason = ""
			}
			if line := describeMerge(merge); said[merge.RunID] != line && (merge.Step != store.MergeWaiting || merge.Reason != "") {
				said[merge.RunID] = line
				a.stderr.Line(map[store.MergeStep]term.Colour{store.MergeMerged: term.Green, store.MergeSetAside: term.Amber}[merge.Step], "%s", line)
			}
			if merge.Step == store.MergeChecking && merge.Reason != "" {
				run, _ := a.reportOn(ctx, merge.RunID) // it is read again in a second
				announce(run.Requests)
			}
		}
		return !all.Active, nil
	})
	return all, err
}

func describeMerge(m store.Merge) string {
	return term.Join(". ", m.RunID+"  "+transcript.Headline(m.Title, 60)+": "+m.Step.Label(), transcript.Headline(m.Reason, 300))
}

func (a *app) stopMergingCommand() *cobra.Command {
	return a.addJSON(&cobra.Command{
		Use: "stop", Short: "Stop the Merge all that is under way; what has landed stays", Args: cobra.NoArgs,
		RunE: a.connected(func(ctx context.Context, _ []string) error {
			all, err := a.store.MergeAll(ctx, "")
			if err != nil {
				return err
			} else if !all.Active {
				return a.confirm(all, "No Merge all is under way.")
			}
			if err = a.store.StopMergeAll(ctx, all.ID); err == nil {
				all, err = a.store.MergeAll(ctx, all.ID)
			}
			if err != nil {
				return err
			}
			return a.confirm(all, "%s", all.Summary())
		}),
	})
}
