package cli

import (
	"cmp"
	"context"
	"time"

	"github.com/spf13/cobra"

	"operator/store"
)

func (a *app) scheduleCommand() *cobra.Command {
	cmd := group("schedule", "Start an agent, a flow or a play at set times",
		a.scheduleCreateCommand(), a.scheduleListCommand(),
		a.onSchedule("get", "Show a schedule and its next times", a.showSchedule),
		a.scheduleRunsCommand(),
		a.onSchedule("trigger", "Fire a schedule now, and leave its times as they are", a.triggerSchedule),
		a.onSchedule("enable", "Turn a schedule on; missed times are not caught up", a.enableSchedule(true)),
		a.onSchedule("disable", "Turn a schedule off", a.enableSchedule(false)),
		a.onSchedule("delete", "Delete a schedule; its runs stay", func(ctx context.Context, s store.Schedule) error {
			if err := a.store.DeleteSchedule(ctx, s.ID); err != nil {
				return err
			}
			return a.confirm(s, "Deleted %s.", s.Name)
		}))
	cmd.Long = `Start an agent, a flow or a play by cron expression, by interval or once. A studio
or runner must be serving the schedule's machine for it to fire.

SCHEDULE is a schedule's name, its id, or a unique prefix of its id.`
	return cmd
}

func (a *app) onSchedule(verb, short string, do func(context.Context, store.Schedule) error) *cobra.Command {
	return a.addJSON(&cobra.Command{
		Use: verb + " SCHEDULE", Short: short, Args: cobra.ExactArgs(1), ValidArgsFunction: a.completeSchedules,
		RunE: a.connected(func(ctx context.Context, args []string) error {
			schedule, err := a.store.Schedule(ctx, args[0])
			if err != nil {
				return err
			}
			return do(ctx, schedule)
		}),
	})
}

func (a *app) scheduleCreateCommand() *cobra.Command {
	var f runFlags
	var n store.NewSchedule
	var kind string
	var pairs []string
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
			if f.run.Args, err = playbookArgs(f.run, pairs); err != nil {
				return err
			}
			if f.run.Playbook != "" {
				if kind == string(store.KindAgent) {
					return usage("a playbook makes a play; leave out --kind")
				}
				kind = cmp.Or(kind, string(store.KindPlay))
			}
			if n.Run, err = f.newRun(ctx, a, store.Kind(kind), args); err != nil {
				return err
			}
			prepare, err := a.preparer(n.Run.Machine)
			if err != nil {
				return err
			}
			n.Name = cmp.Or(n.Name, n.Run.Title)
			schedule, err := a.store.CreateSchedule(ctx, n, prepare)
			if err != nil {
				return err
			}
			return a.showSchedule(ctx, schedule)
		}),
	}
	flags := cmd.Flags()
	flags.StringVar(&n.Name, "name", "", "the schedule's `NAME` (default the prompt's first line)")
	flags.StringVar(&n.Cron, "cron", "", "fire by this five-field cron `EXPR`")
	flags.StringVar(&n.Every, "every", "", "fire at this `INTERVAL`, such as 30m or 2d")
	flags.StringVar(&n.At, "at", "", `fire once at this `+"`TIME`"+`, such as "2031-01-05 02:00"`)
	flags.StringVar(&n.Zone, "zone", "", "the time `ZONE`, such as Europe/Paris (default this machine's)")
	flags.StringVar(&kind, "kind", "", "the `KIND` of run: agent (the default), flow or play")
	flags.StringVarP(&f.run.Playbook, "playbook", "p", "", "start a play of the playbook `NAME`")
	flags.StringArrayVar(&pairs, "arg", nil, "a playbook's argument, as `NAME=VALUE`; may be repeated")
	f.add(a, cmd)
	f.addFlow(cmd)
	cmd.MarkFlagsOneRequired("cron", "every", "at")
	_ = cmd.RegisterFlagCompletionFunc("kind", oneOf(store.KindAgent, store.KindFlow, store.KindPlay))
	_ = cmd.RegisterFlagCompletionFunc("playbook", a.completePlaybooks)
	return cmd
}

// preparer checks runs against this machine's disk. For another it is nil, which asks a runner there.
func (a *app) preparer(machine string) (store.Preparer, error) {
	if machine != a.config.Machine {
		return nil, nil
	}
	runner, err := a.newRunner(true)
	if err != nil {
		return nil, err
	}
	return runner.Prepare, nil
}

func (a *app) scheduleListCommand() *cobra.Command {
	return a.addJSON(&cobra.Command{
		Use:   "list",
		Short: "List the schedules, the next to fire first",
		Args:  cobra.NoArgs,
		RunE: a.connected(func(ctx context.Context, _ []string) error {
			schedules, err := a.store.Schedules(ctx)
			if err != nil {
				return err
			}
			rows, due := []row{cells(bold, "SCHEDULE", "NAME", "KIND", "WHEN", "NEXT")}, map[string]bool{}
			for _, s := range schedules {
				rows = append(rows, cells(plain, s.ID, store.Headline(s.Name, 40), string(s.Run.Kind), s.Cadence().String(), nextTimes(s, 1)[0]))
				if s.NextAt != nil && !due[s.Machine] {
					due[s.Machine] = true
					defer a.warnIfUnserved(ctx, s.Machine, "no schedule there fires")
				}
			}
			return a.list(orEmpty(schedules), rows, `No schedules. Add one with "operator schedule create".`)
		}),
	})
}

// nextTimes says when a schedule fires next, up to n times, or why it does not.
func nextTimes(s store.Schedule, n int) (times []string) {
	switch {
	case !s.Enabled:
		return []string{"disabled"}
	case s.NextAt == nil:
		return []string{"never again"}
	}
	zone, err := time.LoadLocation(s.Zone)
	if err != nil || s.Zone == "" {
		zone = time.Local
	}
	for at, more := *s.NextAt, true; more && len(times) < n; at, more = s.Cadence().Next(at) {
		if left := time.Until(at); left > 0 {
			times = append(times, at.In(zone).Format("Mon "+timeLayout)+", in "+span(left))
		} else {
			return []string{"due now"}
		}
	}
	return times
}

func (a *app) showSchedule(ctx context.Context, s store.Schedule) error {
	if s.NextAt != nil {
		defer a.warnIfUnserved(ctx, s.Machine, "this schedule does not fire")
	}
	if a.json {
		return a.stdout.json(s)
	}
	run := s.Run
	rows := []row{
		cells(bold, "Schedule:", s.ID+"  "+s.Name),
		cells(plain, "Starts:", join(" ", string(run.Kind), run.Playbook)+" with "+join("/", run.Tool, run.Model)+", permissions "+string(run.Permissions)),
		cells(plain, "Directory:", place(store.Run{Dir: run.Dir, Host: run.Host, Machine: s.Machine})),
		cells(plain, "When:", s.Cadence().String()),
	}
	label := "Next:"
	for _, next := range nextTimes(s, 3) {
		rows, label = append(rows, cells(plain, label, next)), ""
	}
	a.stdout.table(rows...)
	if run.Prompt != "" {
		a.stdout.line(plain, "Prompt:\n%s", indent(run.Prompt, "  "))
	}
	return nil
}

func (a *app) scheduleRunsCommand() *cobra.Command {
	var limit uint16
	cmd := a.onSchedule("runs", "List a schedule's firings and their runs", func(ctx context.Context, s store.Schedule) error {
		firings, err := a.store.Firings(ctx, s.ID, int(limit))
		if err != nil {
			return err
		}
		rows := []row{cells(bold, "FIRED", "BY", "OUTCOME", "RUN", "STATUS")}
		for _, f := range firings {
			by := "schedule"
			if f.Manual {
				by = "trigger"
			}
			rows = append(rows, cells(plain, f.FiredAt.Local().Format(timeLayout), by, string(f.Outcome), f.RunID, cmp.Or(string(f.RunStatus), f.Reason)))
		}
		return a.list(orEmpty(firings), rows, "It has not fired yet.")
	})
	cmd.Flags().Uint16VarP(&limit, "limit", "n", 20, "list the latest `N` firings")
	return cmd
}

func (a *app) triggerSchedule(ctx context.Context, s store.Schedule) error {
	prepare, err := a.preparer(s.Machine)
	if err != nil {
		return err
	}
	firing, err := a.store.TriggerSchedule(ctx, s.ID, prepare)
	if err != nil {
		return err
	}
	defer a.warnIfUnserved(ctx, s.Machine, "the run stays queued")
	return a.confirm(firing, "Started %s.", firing.RunID)
}

func (a *app) enableSchedule(enabled bool) func(context.Context, store.Schedule) error {
	return func(ctx context.Context, s store.Schedule) error {
		if err := a.store.EnableSchedule(ctx, s.ID, enabled); err != nil {
			return err
		}
		s, err := a.store.Schedule(ctx, s.ID)
		if err != nil {
			return err
		}
		return a.showSchedule(ctx, s)
	}
}

func (a *app) warnIfUnserved(ctx context.Context, name, consequence string) {
	if machine, err := a.store.Machine(ctx, name); err == nil && !machine.Served {
		a.warn(`no runner is serving %s, so %s until you start "operator studio" or "operator runner" there`, name, consequence)
	}
}
