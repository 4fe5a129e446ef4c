package cli

import (
	"cmp"
	"context"
	"fmt"
	"path/filepath"

	"github.com/spf13/cobra"

	"operator/agentrunner/proc"
	"operator/cli/report"
	"operator/cli/term"
	"operator/store"
	"operator/store/transcript"
)

var standingColours = map[store.Standing]term.Colour{store.StandingReady: term.Green, store.StandingSetAside: term.Amber, store.StandingCheckFailed: term.Red,
	store.StandingNotChecked: term.Amber, store.StandingNeedsYou: term.Amber, store.StandingFailed: term.Red, store.StandingWorking: term.Blue}

func (a *app) morningCommand() *cobra.Command {
	var seen bool
	cmd := &cobra.Command{
		Use:   "morning",
		Short: "Say what has happened since you last looked",
		Long: `List the work that is not dealt with, however old, and whatever else has ended
since you last marked the list as seen, each with its cost and next step.`,
		Example: "  operator morning --seen\n  operator morning merge",
		Args:    cobra.NoArgs,
		RunE: a.reading(func(ctx context.Context, _ []string) error {
			m, err := a.store.Morning(ctx)
			if err == nil {
				err = a.showMorning(m)
			}
			if err != nil || !seen || m.Until.IsZero() {
				return err
			}
			return a.store.MarkLooked(ctx, m.Until)
		}, func(context.Context, []string) error { return a.showMorning(store.EmptyMorning()) }),
	}
	cmd.Flags().BoolVar(&seen, "seen", false, "then mark what was listed as seen")
	cmd.AddCommand(a.mergeAllCommand(), a.stopMergingCommand())
	return a.addJSON(cmd)
}

func (a *app) showMorning(m store.Morning) error {
	if a.json {
		return a.stdout.JSON(m)
	}
	if !m.Since.IsZero() { // as it is before there is a database
		a.stdout.Line(term.Faint, "All that still waits, and what else has happened since %s.", m.Since.Local().Format(term.TimeLayout))
	}
	if m.Empty() {
		a.stdout.Line(term.Plain, "Nothing new, and nothing waits for you.")
	}
	for _, p := range m.Piles {
		if p.Count == 0 {
			continue
		}
		spent := term.Spent(p.Usage)
		if p.CostUSD != nil && p.Unpriced > 0 {
			spent += " and " + term.Count(p.Unpriced, "run") + " with no price"
		}
		a.stdout.Line(cmp.Or(standingColours[p.Standing], term.Bold), "%s", term.Join("  ", fmt.Sprintf("%s: %d", p.Standing.Label(), p.Count), spent))
		for _, run := range p.Runs {
			a.showMorningRun(run, p.Standing)
		}
		if more := p.Count - len(p.Runs); more > 0 {
			a.stdout.Line(term.Faint, "  and %d more", more)
		}
		if p.Standing == store.StandingReady && !m.Merging() {
			a.stdout.Line(term.Plain, "  To merge them all: operator morning merge")
		}
	}
	if m.MergeAll != nil {
		a.stdout.Line(term.Bold, "Merge all: %s", m.MergeAll.Summary())
		for _, merge := range m.MergeAll.Merges {
			if merge.Step != store.MergeMerged {
				a.stdout.Line(term.Plain, "  %s", describeMerge(merge))
			}
		}
	}
	return nil
}

func (a *app) showMorningRun(run store.MorningRun, standing store.Standing) {
	about := term.Join(", ", filepath.Base(run.Dir), run.Tool, report.Spent(run.Run), map[bool]string{true: "new"}[run.New])
	a.stdout.Line(term.Plain, "  %s  %s  (%s)", run.ID, transcript.Headline(run.Caption(), 60), about)
	if run.Note != "" {
		a.stdout.Line(term.Plain, "    %s", transcript.Headline(run.Note, 300))
	}
	if standing != store.StandingDone {
		a.stdout.Line(term.Faint, "    %s: %s", run.Next.Label(), nextCommand(run))
	}
}

func nextCommand(run store.MorningRun) string {
	switch {
	case run.Next == store.NextContinue && !run.Kind.IsFlow():
		return "operator agent -r " + run.ID + " --prompt '<instruction>'"
	case run.Next == store.NextContinue && run.Status != store.Completed:
		return "operator flow --resume " + run.ID
	case run.Next == store.NextTickets:
		return "operator ticket list --cwd " + proc.Quote(run.Dir)
	case run.Next == store.NextTools:
		return "operator limits try"
	}
	verbs := map[store.NextStep]string{store.NextReview: "ctl changes", store.NextResolve: "ctl resolve", store.NextCheck: "ctl check",
		store.NextBudget: "ctl budget", store.NextUnpause: "ctl resume", store.NextCompare: "ctl attempts"}
	return "operator " + cmp.Or(verbs[run.Next], "monitor") + " " + run.ID
}
