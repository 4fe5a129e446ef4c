package cli

import (
	"cmp"
	"context"
	"fmt"

	"github.com/spf13/cobra"

	"operator/agentrunner/workspace"
	"operator/cli/follow"
	"operator/cli/term"
	"operator/store"
	"operator/store/transcript"
)

func (a *app) rewindCommand() *cobra.Command {
	var r store.Rewind
	var edited store.NewTurn
	var confirmed bool
	cmd := a.runCommand("rewind ID", "Take a run's files or conversation back to before a turn", nil)
	cmd.Example = `  operator ctl rewind turn_k2d
  operator ctl rewind run_7fx --turn turn_k2d --restore files --confirm
  operator ctl rewind turn_k2d --prompt "Use a map instead."`
	cmd.RunE = a.existing(func(ctx context.Context, args []string) error {
		ref, err := a.store.Resolve(ctx, args[0])
		if err != nil {
			return err
		}
		if r.RunID, r.Target = ref.RunID, cmp.Or(r.Target, ref.TurnID); r.Target == "" {
			return a.offerTurns(ctx, r.RunID)
		}
		if turn, err := a.store.Resolve(ctx, r.Target); err == nil {
			r.Target = cmp.Or(turn.TurnID, r.Target)
		}
		if !confirmed {
			if r.Seen, err = a.askToRewind(ctx, r); err != nil {
				return err
			}
		}
		if edited.RunID = r.RunID; cmd.Flags().Changed("prompt") {
			return a.execute(ctx, order{FollowUp: &edited, Rewind: &r}, false)
		}
		return a.rewind(ctx, r, confirmed)
	})
	cmd.Flags().StringVar(&r.Target, "turn", "", "go back to before this `TURN`, or undo the rewind with this id")
	cmd.Flags().StringVar((*string)(&r.Restore), "restore", "", "`WHAT` to take back: both, files or conversation")
	cmd.Flags().StringVar(&edited.Prompt, "prompt", "", "then send the turn again with this `TEXT`, and follow it")
	cmd.Flags().StringVar((*string)(&edited.Permissions), "permissions", "", "with --prompt, the turn's `MODE`")
	cmd.Flags().BoolVarP(&confirmed, "confirm", "y", false, "do not ask for confirmation")
	_ = cmd.RegisterFlagCompletionFunc("restore", oneOf(store.RestoreBoth, store.RestoreFiles, store.RestoreConversation))
	return cmd
}

func (a *app) offerTurns(ctx context.Context, runID string) error {
	turns, err := a.store.Turns(ctx, runID)
	var rows []term.Row
	for _, turn := range turns {
		if turn.StartedAt != nil {
			rows = append(rows, term.Cells(term.Plain, turn.ID, term.Visible(transcript.Headline(turn.Prompt, 80))))
		}
	}
	a.stderr.Table(rows...)
	return cmp.Or(err, usage("name the turn to go back to before, with --turn"))
}

// rewinder is nil for another machine's run, whose runners do the work.
func (a *app) rewinder(ctx context.Context, runID string) (store.Rewinder, error) {
	run, err := a.store.Run(ctx, runID)
	if err != nil || run.Machine != a.config.Machine {
		return nil, err
	}
	m, err := a.machine(false)
	if err != nil {
		return nil, err
	}
	return workspace.New(m).Rewind, nil
}

// askToRewind returns the digest of the plan that a person agreed to.
func (a *app) askToRewind(ctx context.Context, r store.Rewind) (seen string, err error) {
	here, err := a.rewinder(ctx, r.RunID)
	if err != nil {
		return "", err
	}
	plan, err := a.store.PlanRewind(ctx, r, here)
	if err != nil {
		return "", err
	}
	a.stderr.Table(rewindRows(plan)...)
	switch yes, asked := a.console().Confirm(ctx, "Rewind? This can be undone."); {
	case !asked:
		return "", usage("nothing was rewound; add --confirm to go on")
	case !yes:
		return "", store.Refuse(store.Conflict, "Nothing was rewound.")
	}
	return plan.Digest, nil
}

func (a *app) resend(ctx context.Context, r store.Rewind, n store.NewTurn) (store.Submission, error) {
	here, err := a.rewinder(ctx, r.RunID)
	if err != nil {
		return store.Submission{}, err
	}
	return a.store.Resend(ctx, r, n, here)
}

func (a *app) rewind(ctx context.Context, r store.Rewind, confirmed bool) error {
	here, err := a.rewinder(ctx, r.RunID)
	if err != nil {
		return err
	}
	plan, err := a.store.Rewind(a.signals.Second, r, here) // one Ctrl-C does not cut it in half
	if err != nil {
		return err
	}
	if confirmed && !a.json {
		a.stderr.Table(rewindRows(plan)...)
	}
	if plan.ID == "" {
		return a.confirm(plan, "There was nothing to rewind.")
	}
	return a.confirm(plan, "Rewound. To undo that: operator ctl rewind %s --turn %s", r.RunID, plan.ID)
}

func rewindRows(plan store.RewindPlan) (rows []term.Row) {
	for _, file := range plan.Files {
		if file.Foreign {
			file.Why = "someone else has changed it since, which is taken back too"
		}
		rows = append(rows, term.Cells(term.Plain, file.Action, term.Visible(file.Path), term.Visible(file.Why)))
	}
	if plan.More > 0 {
		rows = append(rows, term.Cells(term.Plain, "and", fmt.Sprintf("%d more files", plan.More), ""))
	}
	if plan.Shared {
		rows = append(rows, term.Cells(term.Plain, "warning", "", "another run worked in these files at the same time, so some changes may be its own"))
	}
	if plan.Turns > 0 {
		rows = append(rows, term.Cells(term.Plain, "rewind", term.Count(plan.Turns, "turn"), "of the conversation"))
	}
	return rows
}

func (a *app) forkFrom(ctx context.Context, o order, n store.NewTurn, cursor int64) (started follow.Started, err error) {
	from, err := a.store.Resolve(ctx, o.From)
	if err != nil {
		return started, err
	}
	if !o.Worktree {
		started.Cursor = cursor
		started.Submission, err = a.store.ForkFrom(ctx, from.TurnID, n)
		return started, err
	}
	started.Submission, err = a.store.ForkToWorktree(ctx, from.TurnID, n, func(ctx context.Context, checked store.CheckedRun) (store.PreparedRun, error) {
		prepare, err := a.preparer(checked.Machine)
		if err != nil {
			return store.PreparedRun{}, err
		}
		return prepare(ctx, checked)
	})
	return started, err
}
