package cli

import (
	"context"
	"strings"

	"github.com/spf13/cobra"

	"operator/store"
)

const foregroundHelp = `Requests are asked here and in the studio's inbox at once; with no terminal it
prints how to decide them. Ctrl-C stops the run. Closing the terminal does not.`

func (a *app) agentCommand() *cobra.Command {
	var f runFlags
	var resume string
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
		if !cmd.Flags().Changed("resume") {
			if fork {
				return usage("--fork needs -r and the branch to fork")
			}
			n, err := f.newRun(ctx, a, store.KindAgent, args)
			if err != nil {
				return err
			}
			return a.execute(ctx, order{New: &n}, background)
		}
		if fixed := given(cmd, "tool", "model", "cwd", "worktree", "host", "machine", "title"); fixed != nil {
			return usage("a run keeps its settings; leave out %s, or start a new run", strings.Join(fixed, ", "))
		}
		prompt, err := f.readPrompt(ctx, args, true)
		if err != nil {
			return err
		}
		n := store.NewTurn{RunID: resume, Prompt: prompt, Fork: fork, Permissions: f.run.Permissions, Timeout: f.run.Timeout}
		return a.execute(ctx, order{FollowUp: &n}, background)
	})
	cmd.Flags().StringVarP(&resume, "resume", "r", "", "continue this `BRANCH`, or the branch that a run used last")
	cmd.Flags().BoolVar(&fork, "fork", false, "with -r, continue on a copy of the branch")
	cmd.Flags().BoolVar(&background, "background", false, "detach, and return once the run exists")
	f.add(a, cmd)
	_ = cmd.RegisterFlagCompletionFunc("resume", a.completeRuns)
	return cmd
}
