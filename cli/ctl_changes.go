package cli

import (
	"cmp"
	"context"
	"fmt"

	"github.com/spf13/cobra"

	"operator/agentrunner/proc"
	"operator/agentrunner/workspace"
	"operator/cli/report"
	"operator/cli/term"
	"operator/store"
	"operator/store/patch"
)

// fileCommand returns a command about a run's changes within the scope that --changes names.
func (a *app) fileCommand(use, short string, args cobra.PositionalArgs, do func(ctx context.Context, ref store.FileRef, rest []string) error) *cobra.Command {
	var scope string
	act := a.onRun(func(ctx context.Context, run report.Run, rest []string) error {
		state, err := a.store.RunState(ctx, run.ID)
		if err != nil {
			return err
		} else if !state.HasChanges() {
			return store.Refuse(store.Conflict, "This run has no worktree and no recorded changes; they are kept for a run in a git repository.")
		}
		ref := store.FileRef{RunID: run.ID, Scope: store.ChangeScope(scope)}
		if ref.Scope != store.ChangesInAll && ref.Scope != store.ChangesSinceReview {
			turn, err := a.store.Resolve(ctx, scope)
			if err != nil || turn.TurnID == "" {
				return usage("--changes must be all, review or a turn's id, not %q", scope)
			}
			ref.Scope = store.ChangeScope(turn.TurnID)
		}
		ref.Read = func(ctx context.Context, at store.FileAt) (string, error) {
			if run.Machine != a.config.Machine {
				return a.store.FileText(ctx, at)
			}
			m, err := a.machine(false)
			if err != nil {
				return "", err
			}
			return workspace.New(m).FileText(ctx, at)
		}
		return do(ctx, ref, rest)
	})
	cmd := a.runCommand(use, short, nil)
	cmd.Args, cmd.RunE = args, a.existing(act)
	cmd.Flags().StringVar(&scope, "changes", string(store.ChangesInAll), "`WHICH`: all, review (since your last) or a turn's id")
	return cmd
}

func (a *app) changesCommand() *cobra.Command {
	var lines int
	cmd := a.fileCommand("changes ID [PATH]", "Show what a run changed", cobra.RangeArgs(1, 2), func(ctx context.Context, ref store.FileRef, rest []string) error {
		r, err := a.store.ChangeReview(ctx, ref.RunID, ref.Scope)
		if err == nil && len(rest) > 0 {
			var f store.ReviewFile
			f, err = r.File(rest[0])
			r.Files = []store.ReviewFile{f}
		}
		if err != nil {
			return err
		}
		if r.Set.Problem != "" {
			a.warn("%s", r.Set.Problem)
		}
		run, err := a.store.Run(ctx, ref.RunID)
		if err != nil {
			return err
		}
		for _, s := range run.Sways(r.Set.Files) {
			a.stderr.Line(term.Amber, "%s: %s", s.Bearing.Words(), term.Visible(s.Names()))
		}
		for i, f := range r.Files {
			r.Files[i].BearsAs = f.BearingOn(run.OwnCheck())
			if r.Files[i].Diff = r.Set.ChangeOf(f.Path).Diff; lines > 0 && r.HasContext(f) {
				text, err := ref.Read(ctx, store.FileAt{RunID: ref.RunID, Side: r.Set.New, Path: f.Path})
				if err != nil {
					return err
				}
				diff := patch.Parse(r.Files[i].Diff)
				r.Files[i].Diff = diff.Widen(text, diff.Near(lines))
			}
		}
		if err := a.printChanges(r.Files); err != nil || len(rest) > 0 || r.Set.Tree == "" {
			return err
		}
		return a.offerMerge(ctx, ref.RunID, r.Set.Tree)
	})
	cmd.Flags().IntVar(&lines, "context", 0, "show at least `N` lines around each change")
	return cmd
}

func (a *app) printChanges(files []store.ReviewFile) error {
	rows := []term.Row{term.Cells(term.Bold, "FILE", "STATUS", "LINES", "")}
	for _, f := range files {
		if f.Viewed {
			f.Summary = "Viewed. " + f.Summary
		}
		rows = append(rows, term.Cells(term.Plain, term.Visible(f.Path), f.Status, fmt.Sprintf("+%d -%d", f.Added, f.Removed), f.Summary))
	}
	if err := a.list(orEmpty(files), rows, "No file had changed when the last turn ended."); err != nil || a.json {
		return err
	}
	for _, f := range files {
		if f.Diff != "" {
			a.stdout.Line(term.Bold, "\n%s", term.Visible(f.Path))
			term.PrintDiff(a.stdout, "", f.Diff)
		}
	}
	return nil
}

// offerMerge names the tree that was shown and its target, as the page's Merge does.
func (a *app) offerMerge(ctx context.Context, runID, tree string) error {
	state, err := a.store.RunState(ctx, runID)
	if err == nil && state.Run.AwaitsReview && state.Worktree.Target != "" {
		a.stderr.Line(term.Faint, "\nTo merge just this: operator ctl merge %s --tree %s --target %s", runID, tree, proc.Quote(state.Worktree.Target))
	}
	return err
}

func (a *app) viewedCommand() *cobra.Command {
	var undo bool
	cmd := a.fileCommand("viewed ID PATH", "Mark a file as viewed, until it changes again", cobra.ExactArgs(2), func(ctx context.Context, ref store.FileRef, rest []string) error {
		ref.Path = rest[0]
		return a.controlled(ctx, ref.RunID, a.store.MarkViewed(ctx, ref, !undo), cmp.Or(map[bool]string{true: "The mark was removed."}[undo], "Marked as viewed."))
	})
	cmd.Flags().BoolVar(&undo, "undo", false, "remove the mark")
	return cmd
}

func (a *app) markReviewed(ctx context.Context, run report.Run, _ []string) error {
	return a.controlled(ctx, run.ID, a.store.MarkReviewed(ctx, run.ID, ""), "Marked as reviewed. To see what changes from now on: operator ctl changes "+run.ID+" --changes review")
}

func (a *app) revertCommand() *cobra.Command {
	cmd := a.runCommand("revert ID PATH", "Take back all of a run's changes to one file", func(ctx context.Context, run report.Run, rest []string) error {
		here, err := a.rewinder(ctx, run.ID)
		if err != nil {
			return err
		}
		_, f, err := a.store.ReviewFile(ctx, store.FileRef{RunID: run.ID, Path: rest[0]})
		if err != nil {
			return err
		}
		return a.controlled(ctx, run.ID, a.store.RevertFileWith(a.signals.Second, run.ID, f.Path, here), "Reverted.")
	})
	cmd.Args = cobra.ExactArgs(2)
	return cmd
}
