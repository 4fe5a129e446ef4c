package cli

import (
	"context"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"operator/store"
)

const foregroundHelp = `Requests are asked here and in the studio's inbox at once; with no terminal it
prints how to decide them. Ctrl-C stops the run. Closing the terminal does not.`

func (a *app) agentCommand() *cobra.Command {
	var f runFlags
	var resume, delivery, from string
	var attached []string
	var fork, background bool
	cmd := &cobra.Command{
		Use:   "agent [TOOL[/MODEL]] PROMPT",
		Short: "Run one agent, or continue one",
		Long: `Run one agent, with this shell's environment. The reply streams to stdout and
the activity to stderr. It needs no studio.

` + foregroundHelp,
		Example: `  operator agent "Explain the build."
  operator agent codex/gpt-5.5 "Fix the failing test." --permissions edits --worktree
  git diff | operator agent claude --prompt-file -
  operator agent -r br_3kq "Now add a test."`,
		ValidArgsFunction: a.completeTools,
	}
	cmd.RunE = a.configured(func(ctx context.Context, args []string) error {
		uploads, err := readAttachments(attached)
		if err != nil {
			return err
		}
		if f.run.Attachments = uploads; !cmd.Flags().Changed("resume") {
			if delivery != "" {
				return usage("--delivery needs -r and the branch to send to")
			}
			if fork || from != "" {
				return usage("--fork needs -r and the branch to fork")
			}
			n, err := f.newRun(ctx, a, store.KindAgent, args)
			if err != nil {
				return err
			}
			return a.execute(ctx, order{New: &n}, background)
		}
		if from != "" && !fork {
			return usage("--turn needs --fork")
		}
		fixed := slices.DeleteFunc(given(cmd, withTerms("cwd", "worktree", "base", "host", "machine", "title")...), func(flag string) bool { return from != "" && flag == "--worktree" })
		if len(fixed) > 0 {
			return usage("a run keeps its settings; leave out %s, or start a new run", strings.Join(fixed, ", "))
		}
		prompt, err := f.readPrompt(ctx, args, true)
		if err != nil {
			return err
		}
		n := store.NewTurn{RunID: resume, Prompt: prompt, Fork: fork, Permissions: f.run.Permissions, Timeout: f.run.Timeout}
		n.Delivery, n.Attachments = store.Delivery(delivery), uploads
		n.Switches, n.Expand = store.Switches{Tool: f.run.Tool, Model: f.run.Model, Effort: f.run.Effort}, f.run.Expand
		if cmd.Flags().Changed("plan") {
			n.Plan = &f.run.Plan
		}
		return a.execute(ctx, order{FollowUp: &n, From: from, Worktree: f.run.Worktree}, background)
	})
	cmd.Flags().StringVarP(&resume, "resume", "r", "", "continue this `BRANCH`, or the branch that a run used last")
	cmd.Flags().BoolVar(&fork, "fork", false, "with -r, continue on a copy of the branch")
	cmd.Flags().StringVar(&from, "turn", "", "with --fork, copy the conversation up to the end of this `TURN`; with --worktree its files too")
	cmd.Flags().StringVar(&delivery, "delivery", "", "with -r, `WHEN` a working agent gets the prompt: now steers its turn, and queue waits in line")
	cmd.Flags().StringArrayVar(&attached, "attachment", nil, "attach the image or other `FILE`; may be repeated")
	a.addWaitForLimits(cmd)
	cmd.Flags().BoolVar(&background, "background", false, "detach, and return once the run exists")
	f.add(a, cmd)
	cmd.Flags().StringVar(&f.run.Effort, "effort", "", "how hard the model thinks: a `LEVEL` of the tool's, such as high, or default")
	cmd.Flags().BoolVar(&f.run.Plan, "plan", false, "have the agent propose a plan before it changes anything")
	cmd.Flags().BoolVar(&f.run.Expand, "expand", false, "honour a /command and @files in the prompt")
	_ = cmd.RegisterFlagCompletionFunc("resume", a.completeRuns)
	_ = cmd.RegisterFlagCompletionFunc("delivery", oneOf(store.DeliverNow, store.DeliverQueue))
	return cmd
}
