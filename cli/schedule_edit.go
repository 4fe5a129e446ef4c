package cli

import (
	"cmp"
	"context"
	"strings"

	"github.com/spf13/cobra"

	"operator/cli/config"
	"operator/store"
)

// scheduleFlags describe a schedule, to create or to edit it.
type scheduleFlags struct {
	runFlags
	name, kind string
	when       store.When
	pairs      []string
}

func (f *scheduleFlags) add(a *app, cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.StringVar(&f.name, "name", "", "the schedule's `NAME` (default the prompt's first line)")
	flags.StringVar(&f.when.Cron, "cron", "", "fire by this five-field cron `EXPR`")
	flags.StringVar(&f.when.Every, "every", "", "fire at this `INTERVAL`, such as 30m or 2d")
	flags.StringVar(&f.when.At, "at", "", `fire once at this `+"`TIME`"+`, such as "2031-01-05 02:00"`)
	flags.StringVar(&f.when.Zone, "zone", "", "the time `ZONE`, such as Europe/Paris (default this machine's)")
	flags.StringVar(&f.kind, "kind", "", "the `KIND` of run: agent (the default), flow or play")
	flags.StringVarP(&f.run.Playbook, "playbook", "p", "", "start a play of the playbook `NAME`")
	flags.StringArrayVar(&f.pairs, "arg", nil, "a playbook's argument, as `NAME=VALUE`; may be repeated")
	f.runFlags.add(a, cmd)
	f.addFlow(cmd)
	_ = cmd.RegisterFlagCompletionFunc("kind", oneOf(store.KindAgent, store.KindFlow, store.KindPlay))
	_ = cmd.RegisterFlagCompletionFunc("playbook", a.completePlaybooks)
}

func (a *app) scheduleCreateCommand() *cobra.Command {
	var f scheduleFlags
	cmd := &cobra.Command{
		Use:   "create (--cron EXPR | --every INTERVAL | --at TIME) [TOOL[/MODEL]] PROMPT",
		Short: "Add a schedule",
		Long: `Add a schedule. It skips a firing while its previous run is active, and after
downtime catches up once at most. Its runs are unattended: the first request that
expires ends the turn as timed_out.`,
		Example: `  operator schedule create --cron "0 9 * * 1-5" --zone Europe/Paris claude "Triage new issues."
  operator schedule create --every 6h --kind flow --worktree "Update the dependencies."
  operator schedule create --at "2031-01-05 02:00" -p audit --arg path=internal`,
		RunE: a.connected(func(ctx context.Context, args []string) (err error) {
			if f.run.Args, err = playbookArgs(f.run, f.pairs); err != nil {
				return err
			}
			if f.run.Playbook != "" {
				if f.kind == string(store.KindAgent) {
					return usage("a playbook makes a play; leave out --kind")
				}
				f.kind = cmp.Or(f.kind, string(store.KindPlay))
			}
			run, err := f.newRun(ctx, a, store.Kind(f.kind), args)
			if err != nil {
				return err
			}
			prepare, err := a.preparer(run.Machine)
			if err != nil {
				return err
			}
			schedule, err := a.store.CreateSchedule(ctx, store.NewSchedule{Name: cmp.Or(f.name, run.Title),
				Cron: f.when.Cron, Every: f.when.Every, At: f.when.At, Zone: f.when.Zone, Run: run}, prepare)
			if err != nil {
				return err
			}
			return a.showSchedule(ctx, schedule)
		}),
	}
	f.add(a, cmd)
	cmd.MarkFlagsOneRequired("cron", "every", "at")
	return cmd
}

func (a *app) scheduleEditCommand() *cobra.Command {
	var f scheduleFlags
	cmd := &cobra.Command{
		Use:   "edit SCHEDULE [PROMPT]",
		Short: "Change a schedule, and keep its firings",
		Long: `Change what the flags name, and keep the rest. An empty value brings back the
default. One of --cron, --every and --at replaces the others.`,
		Example: `  operator schedule edit triage --cron "30 8 * * 1-5"
  operator schedule edit triage --worktree=false --prompt "Triage and label new issues."`,
		Args: cobra.RangeArgs(1, 2), ValidArgsFunction: a.completeSchedules,
	}
	cmd.RunE = a.connected(func(ctx context.Context, args []string) error {
		if asked := cmd.Flags().NFlag() + len(args) - 1; asked == len(given(cmd, "json")) {
			return usage(`say what to change, as with --cron or --prompt; see "operator schedule edit --help"`)
		}
		if len(args) == 2 && a.namesTool(args[1]) {
			return usage("name a tool with --tool, or give %q as the prompt with --prompt", args[1])
		}
		schedule, err := a.store.Schedule(ctx, args[0])
		if err != nil {
			return err
		}
		machine := schedule.Machine
		if cmd.Flags().Changed("machine") {
			f.run.Machine = cmp.Or(f.run.Machine, a.config.Machine)
			machine = f.run.Machine
		}
		edit, err := f.edit(ctx, cmd, schedule, args[1:], machine == a.config.Machine)
		if err != nil {
			return err
		}
		prepare, err := a.preparer(machine)
		if err != nil {
			return err
		}
		if schedule, err = a.store.EditSchedule(ctx, schedule.ID, edit, prepare); err != nil {
			return err
		}
		return a.showSchedule(ctx, schedule)
	})
	f.add(a, cmd)
	cmd.Flags().BoolVar(&f.run.DryRun, "dry-run", false, "only plan a flow")
	return cmd
}

// edit reads the flags that were given. here is true if the schedule's paths are this machine's.
func (f *scheduleFlags) edit(ctx context.Context, cmd *cobra.Command, was store.Schedule, args []string, here bool) (e store.ScheduleEdit, err error) {
	changed := cmd.Flags().Changed
	e = store.ScheduleEdit{Name: cmp.Or(f.name, f.run.Title), When: f.when, Run: f.run, Sent: func(field string) bool {
		return changed(strings.ReplaceAll(field, "_", "-")) ||
			field == "prompt" && (len(args) > 0 || changed("prompt-file")) || field == "name" && changed("title")
	}}
	e.Run.Kind = store.Kind(f.kind)
	if e.Run.Args, err = playbookArgs(store.NewRun{Playbook: cmp.Or(f.run.Playbook, was.Run.Playbook), Show: f.run.Show}, f.pairs); err != nil {
		return e, err
	}
	if e.Run.Prompt, err = f.readPrompt(ctx, args, false); err != nil || !here {
		return e, err
	}
	if overSSH := f.run.Host != "" || was.Run.Host != "" && !changed("host"); !overSSH && changed("cwd") {
		e.Run.Dir, err = config.Path(f.run.Dir)
	}
	if f.run.SaveDir != "" && err == nil {
		e.Run.SaveDir, err = config.Path(f.run.SaveDir)
	}
	if err != nil {
		return e, usage("%v", err)
	}
	return e, nil
}
