package cli

import (
	"context"
	"strings"

	"github.com/spf13/cobra"

	"operator/store"
)

// flowFlags are the flags of flow and play.
type flowFlags struct {
	runFlags
	background bool
	args       []string
}

func (f *flowFlags) add(a *app, cmd *cobra.Command) {
	f.runFlags.add(a, cmd)
	f.addFlow(cmd)
	cmd.Flags().StringArrayVar(&f.args, "arg", nil, "a playbook's argument, as `NAME=VALUE`; may be repeated")
	cmd.Flags().BoolVar(&f.run.DryRun, "dry-run", false, "print the plan and run none of it")
	a.addWaitForLimits(cmd)
	cmd.Flags().BoolVar(&f.background, "background", false, "detach, with the output in flow.log; needs --save")
}

func (a *app) flowCommand() *cobra.Command {
	var f flowFlags
	var resume store.Resume
	cmd := &cobra.Command{
		Use:   "flow [TOOL[/MODEL]] PROMPT",
		Short: "Plan work as ops, and run them in parallel",
		Long: `Have a planner split the prompt into ops, run them in parallel as their
dependencies allow, and merge their results. Progress goes to stderr and the
synthesis to stdout. "operator ctl" pauses, steers and stops a flow.

--resume replays a flow's saved plan: completed ops are never run again.

` + foregroundHelp,
		Example: `  operator flow codex "Audit this repository." --max-ops 6 --background --save ./results
  operator flow demo "Show me a flow." --dry-run
  operator flow --resume run_7fx`,
		ValidArgsFunction: a.completeTools,
	}
	cmd.RunE = a.configured(func(ctx context.Context, args []string) error {
		if !cmd.Flags().Changed("resume") {
			if resume.AllowDegraded {
				return usage("--allow-degraded-context needs --resume")
			}
			return a.startFlow(ctx, &f, args)
		}
		if f.run.DryRun {
			return usage(`--resume would run the plan; "operator ctl status %s" shows it without running it`, resume.RunID)
		}
		ignored := given(cmd, withTerms("prompt", "prompt-file", "tool", "model", "playbook", "arg", "cwd", "permissions", "timeout",
			"worktree", "base", "host", "machine", "title", "max-ops", "max-concurrent", "save", "show")...)
		if len(args) > 0 {
			ignored = append(ignored, "the tool or prompt given")
		}
		if ignored != nil {
			a.warn("a resumed flow keeps its plan and settings, so this is ignored: %s", strings.Join(ignored, ", "))
		}
		return a.execute(ctx, order{Resume: &resume}, f.background)
	})
	cmd.Flags().StringVarP(&resume.RunID, "resume", "r", "", "replay the saved plan of the flow or play with this `ID`")
	cmd.Flags().BoolVar(&resume.AllowDegraded, "allow-degraded-context", false, "with --resume, start an op empty if the context it inherits is gone")
	cmd.Flags().StringVarP(&f.run.Playbook, "playbook", "p", "", "run the playbook `NAME`, with the prompt as its input")
	f.add(a, cmd)
	_ = cmd.RegisterFlagCompletionFunc("resume", a.completeRuns)
	_ = cmd.RegisterFlagCompletionFunc("playbook", a.completePlaybooks)
	return cmd
}

func (a *app) startFlow(ctx context.Context, f *flowFlags, args []string) (err error) {
	if f.background && f.run.SaveDir == "" {
		return usage("--background needs --save DIR, where the results and flow.log will be")
	}
	if f.run.Args, err = playbookArgs(f.run, f.args); err != nil {
		return err
	}
	n, err := f.newRun(ctx, a, store.KindFlow, args)
	if err != nil {
		return err
	}
	return a.execute(ctx, order{New: &n}, f.background)
}

// playbookArgs reads NAME=VALUE pairs, and refuses what only a play can have.
func playbookArgs(n store.NewRun, pairs []string) (map[string]string, error) {
	if n.Playbook == "" && (len(pairs) > 0 || n.Show != "") {
		return nil, usage("--arg and --show are for plays; name a playbook with -p")
	}
	args := map[string]string{}
	for _, pair := range pairs {
		name, value, ok := strings.Cut(pair, "=")
		if !ok {
			return nil, usage("--arg takes NAME=VALUE, not %q", pair)
		}
		args[name] = value
	}
	return args, nil
}
