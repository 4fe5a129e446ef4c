package cli

import (
	"context"
	"slices"

	"github.com/spf13/cobra"

	"operator/cli/follow"
	"operator/cli/report"
	"operator/cli/term"
	"operator/store"
	"operator/store/transcript"
)

func (a *app) reviewCommand() *cobra.Command {
	var n store.NewReview
	var background bool
	cmd := a.addJSON(&cobra.Command{
		Use: "review ID", Short: "Have a tool review a run's changes, read-only", Args: cobra.ExactArgs(1), ValidArgsFunction: a.completeRuns,
		Long: `Have a tool review a run's changes. It reads a copy of the files, and is refused
whatever would write. Its findings become comments that have not been sent.`,
		Example: `  operator ctl review run_7fx --tool codex --prompt "Look at the locking."`,
		RunE: a.configured(func(ctx context.Context, args []string) error {
			n.RunID = args[0]
			return a.execute(ctx, order{Review: &n}, background)
		}),
	})
	cmd.Flags().StringVar(&n.Tool, "tool", "", "the reviewer, as `TOOL[/MODEL]`")
	cmd.Flags().StringVar(&n.Model, "model", "", "the `MODEL`, or one of the tool's aliases for it")
	cmd.Flags().StringVar(&n.Prompt, "prompt", "", "`TEXT` that says what to look for")
	cmd.Flags().StringVar((*string)(&n.Permissions), "permissions", "", "the `MODE` sandbox, to confine the reviewer too")
	a.addWaitForLimits(cmd)
	cmd.Flags().BoolVar(&background, "background", false, "detach, and return once the review exists")
	_ = cmd.RegisterFlagCompletionFunc("tool", a.completeTools)
	_ = cmd.RegisterFlagCompletionFunc("permissions", oneOf(store.ModeSandbox))
	return cmd
}

func (a *app) startReview(ctx context.Context, n store.NewReview, runID, pin string) (follow.Started, error) {
	author, err := a.store.Run(ctx, runID)
	if err != nil {
		return follow.Started{}, err
	}
	prepare, err := a.preparer(author.Machine)
	if err != nil {
		return follow.Started{}, err
	}
	n.RunID, n.Pin = runID, pin
	sub, err := a.store.StartReview(ctx, n, prepare)
	return follow.Started{Submission: sub, Apart: true}, err
}

// concludeReview removes the reviewer's copy, and prints its findings.
func (a *app) concludeReview(ctx context.Context, runID string) (run report.Run, err error) {
	if run, err = a.reportOn(ctx, runID); err != nil {
		return run, err
	}
	if run.Machine == a.config.Machine && run.Worktree.State == store.TreeDiscarding {
		if err := a.finishClosing(runID); err != nil {
			a.warn("the reviewer's copy could not be removed: %v", err)
		} else {
			run.Worktree.State = store.TreeDiscarded
		}
	}
	reviews, err := a.store.AgentReviews(ctx, run.ReviewOf)
	if err != nil {
		return run, err
	}
	changes, err := a.store.ChangeReview(ctx, run.ReviewOf, store.ChangesInAll)
	if i := slices.IndexFunc(reviews, func(v store.AgentReview) bool { return v.ID == runID }); i >= 0 {
		run.Result = reviews[i].Summary
	}
	findings := slices.DeleteFunc(changes.Comments, func(c store.Comment) bool { return c.ReviewID != runID })
	switch {
	case err != nil:
	case a.json:
		err = a.stdout.JSON(struct {
			report.Run
			Findings []store.Comment `json:"findings"`
		}{run, findings})
	case run.Cause == transcript.CauseBadAnswer: // the follower has shown only the first answer's end
		a.stderr.Line(term.Red, "%s", run.Reason)
	case run.Status == store.Completed:
		a.stdout.Line(term.Plain, "%s\n", term.Join("\n", run.Result, term.Count(len(findings), "finding")+"."))
		if a.listComments(findings); len(findings) > 0 {
			a.stderr.Line(term.Plain, "To send them to the author: operator ctl comments %s --send", run.ReviewOf)
		}
	}
	return run, err
}
