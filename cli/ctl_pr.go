package cli

import (
	"context"
	"strings"

	"github.com/spf13/cobra"

	"operator/agentrunner/workspace"
	"operator/cli/report"
	"operator/store"
)

func (a *app) prCommand() *cobra.Command {
	var ask store.PullAsk
	var body, send, mode string
	var draft, refresh, manual bool
	cmd := a.runCommand("pr ID", "Push a run's worktree, and open or update its pull request", nil)
	cmd.Example = `  operator ctl pr run_7fx --title "Mend the parser" --draft
  operator ctl pr run_7fx --refresh
  operator ctl pr run_7fx --send checks`
	act := a.existing(a.onRun(func(ctx context.Context, run report.Run, _ []string) (err error) {
		switch {
		case manual:
			return a.controlled(ctx, run.ID, a.store.StopAutoPush(ctx, run.ID), "Later turns are pushed only when you ask.")
		case refresh:
			err = a.pull(ctx, run, nil)
		default:
			err = a.pull(ctx, run, &ask)
		}
		if err == nil {
			run, err = a.reportOn(ctx, run.ID)
		}
		if err != nil || a.json {
			return a.controlled(ctx, run.ID, err, "")
		}
		a.stdout.Table(report.DescribePull(run.Pull)...)
		return nil
	}))
	tell := a.configured(func(ctx context.Context, args []string) error {
		return a.execute(ctx, order{FollowUp: &store.NewTurn{RunID: args[0], Feedback: store.FeedbackKind(send), Permissions: store.Mode(mode)}}, false)
	})
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if cmd.Flags().Changed("body") {
			ask.Body = &body
		}
		if cmd.Flags().Changed("draft") {
			ask.Draft = &draft
		}
		others, pushing := given(cmd, "refresh", "send", "manual"), given(cmd, "title", "body", "draft", "message", "tree", "target", "auto-push")
		switch {
		case len(others) > 1 || len(others) == 1 && len(pushing) > 0:
			return usage("%s cannot be given together", strings.Join(append(others, pushing...), " and "))
		case cmd.Flags().Changed("auto-push") && !ask.AutoPush:
			return usage("to end the pushing of later turns, give --manual")
		case send == string(store.FeedbackChecks) || send == string(store.FeedbackComments):
			return tell(cmd, args)
		case cmd.Flags().Changed("send") || mode != "":
			return usage("give --send checks or --send comments")
		}
		return act(cmd, args)
	}
	flags := cmd.Flags()
	flags.StringVar(&ask.Title, "title", "", "the pull request's `TITLE` (default the run's)")
	flags.StringVar(&body, "body", "", "its `TEXT` (default the agent's last answer)")
	flags.BoolVar(&draft, "draft", false, "make it a draft; =false marks it ready")
	flags.StringVarP(&ask.Message, "message", "m", "", "the commit's `TEXT`")
	flags.StringVar(&ask.Tree, "tree", "", "refuse unless the worktree's files are the git tree `ID`")
	flags.StringVar(&ask.Target, "target", "", "refuse unless it is for this git `BRANCH`")
	flags.BoolVar(&ask.AutoPush, "auto-push", false, "also push each later turn that completes, unreviewed")
	flags.BoolVar(&manual, "manual", false, "only end --auto-push")
	flags.BoolVar(&refresh, "refresh", false, "only ask the host for its state, checks and comments")
	flags.StringVar(&send, "send", "", "only give the agent `WHAT` is new: checks or comments")
	flags.StringVar(&mode, "permissions", "", "the `MODE` of the turn that --send starts (default the run's)")
	return cmd
}

// pull carries out an ask, or with none only looks. For this machine it does so itself, with this shell's logins.
func (a *app) pull(ctx context.Context, run report.Run, ask *store.PullAsk) error {
	if run.Machine != a.config.Machine && ask == nil {
		return a.store.RefreshPull(ctx, run.ID)
	} else if run.Machine != a.config.Machine {
		return a.store.AskPull(ctx, run.ID, *ask)
	}
	m, err := a.machine(false)
	if err == nil && ask == nil {
		_, err = workspace.New(m).LookAtPull(ctx, store.RunJob{RunID: run.ID})
	} else if err == nil {
		err = workspace.New(m).Propose(a.signals.Second, run.ID, *ask)
	}
	return err
}
