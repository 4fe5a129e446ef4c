package cli

import (
	"cmp"
	"context"
	"time"

	"github.com/spf13/cobra"

	"operator/cli/report"
	"operator/cli/term"
	"operator/store"
	"operator/store/transcript"
)

func (a *app) scheduleCommand() *cobra.Command {
	cmd := group("schedule", "Start an agent, a flow or a play at set times",
		a.scheduleCreateCommand(), a.scheduleEditCommand(), a.scheduleListCommand(),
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

type scheduleAction func(context.Context, store.Schedule) error

// withSchedule finds the schedule that a command's argument names.
func (a *app) withSchedule(do scheduleAction) action {
	return func(ctx context.Context, args []string) error {
		schedule, err := a.store.Schedule(ctx, args[0])
		if err != nil {
			return err
		}
		return do(ctx, schedule)
	}
}

func (a *app) onSchedule(verb, short string, do scheduleAction) *cobra.Command {
	return a.addJSON(&cobra.Command{
		Use: verb + " SCHEDULE", Short: short, Args: cobra.ExactArgs(1), ValidArgsFunction: a.completeSchedules, RunE: a.existing(a.withSchedule(do)),
	})
}

// listNothing is what a list shows before anything has been stored.
func (a *app) listNothing(none string) action {
	return func(context.Context, []string) error { return a.confirm([]struct{}{}, "%s", none) }
}

func (a *app) scheduleListCommand() *cobra.Command {
	const none = `No schedules. Add one with "operator schedule create".`
	return a.addJSON(&cobra.Command{
		Use:   "list",
		Short: "List the schedules, the next to fire first",
		Args:  cobra.NoArgs,
		RunE: a.reading(func(ctx context.Context, _ []string) error {
			schedules, err := a.store.Schedules(ctx)
			if err != nil {
				return err
			}
			rows, due := []term.Row{term.Cells(term.Bold, "SCHEDULE", "NAME", "KIND", "WHEN", "NEXT")}, map[string]bool{}
			for _, s := range schedules {
				tint := term.Plain
				if s.Stalled() {
					tint = term.Amber
				}
				rows = append(rows, term.Cells(tint, s.ID, transcript.Headline(s.Name, 40), string(s.Run.Kind), s.Cadence().String(), nextTimes(s, 1)[0]))
				if s.NextAt != nil && !due[s.Machine] {
					due[s.Machine] = true
					defer a.warnIfUnserved(ctx, s.Machine, "no schedule there fires")
				}
			}
			return a.list(orEmpty(schedules), rows, none)
		}, a.listNothing(none)),
	})
}

// nextTimes says when a schedule fires next, up to n times, or why it does not.
func nextTimes(s store.Schedule, n int) (times []string) {
	switch {
	case !s.Enabled:
		return []string{"disabled"}
	case s.NextAt == nil:
		return []string{"never again"}
	case s.Stalled():
		return []string{"no runner; due " + s.InZone(*s.NextAt).Format("Mon "+term.TimeLayout)}
	}
	for at, more := *s.NextAt, true; more && len(times) < n; at, more = s.Cadence().Next(at) {
		if left := time.Until(at); left > 0 {
			times = append(times, s.InZone(at).Format("Mon "+term.TimeLayout)+", in "+term.Span(left))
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
		return a.stdout.JSON(s)
	}
	run := s.Run
	rows := []term.Row{
		term.Cells(term.Bold, "Schedule:", s.ID+"  "+s.Name),
		term.Cells(term.Plain, "Starts:", term.Join(" ", string(run.Kind), run.Playbook)+" with "+term.Join("/", cmp.Or(run.Tool, "its default tool"), run.Model)+", permissions "+string(run.Permissions)),
		term.Cells(term.Plain, "Directory:", report.Place(store.Run{Dir: run.Dir, Host: run.Host, Machine: s.Machine})),
		term.Cells(term.Plain, "When:", s.Cadence().String()),
	}
	if terms := run.Summary(); terms != "" {
		rows = append(rows, term.Cells(term.Plain, "Terms:", term.Visible(terms)))
	}
	label := "Next:"
	for _, next := range nextTimes(s, 3) {
		rows, label = append(rows, term.Cells(term.Plain, label, next)), ""
	}
	a.stdout.Table(rows...)
	if run.Prompt != "" {
		a.stdout.Line(term.Plain, "Prompt:\n%s", term.Indent(run.Prompt, "  "))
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
		rows := []term.Row{term.Cells(term.Bold, "FIRED", "BY", "OUTCOME", "RUN", "STATUS")}
		for _, f := range firings {
			by := "schedule"
			if f.Manual {
				by = "trigger"
			}
			rows = append(rows, term.Cells(term.Plain, f.FiredAt.Local().Format(term.TimeLayout), by, string(f.Outcome), f.RunID, cmp.Or(term.Join(", ", string(f.RunStatus), report.Result(f.RunCheck)), f.Reason)))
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

func (a *app) enableSchedule(enabled bool) scheduleAction {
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
