package cli

import (
	"cmp"
	"context"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"operator/cli/report"
	"operator/cli/term"
	"operator/store"
	"operator/store/transcript"
)

func (a *app) spendingCommand() *cobra.Command {
	var days int
	var dir, zone string
	nothing := func(context.Context, []string) error {
		return a.printSpending(store.Spending{Zone: zone, Lines: []store.SpendingLine{}, Budgets: []store.DailyBudget{}})
	}
	show := func(ctx context.Context, projectID string) error {
		spent, err := a.store.Spending(ctx, projectID, days, zone)
		if err != nil {
			return err
		}
		return a.printSpending(spent)
	}
	cmd := &cobra.Command{
		Use: "spending", Short: "Show what was spent, by day, project and tool", Args: cobra.NoArgs,
		RunE: a.reading(func(ctx context.Context, args []string) error {
			if dir == "" {
				return show(ctx, "")
			}
			return a.withProject(ctx, dir, a.store.ProjectAt, func(ctx context.Context, p here, _ []string) error {
				return show(ctx, cmp.Or(p.ID, "none yet"))
			}, args)
		}, nothing),
	}
	cmd.Flags().IntVar(&days, "days", 7, "the last `N` days, today included")
	cmd.Flags().StringVar(&dir, "project", "", "only the project of `DIR`")
	cmd.Flags().StringVar(&zone, "zone", "", "the time `ZONE` of the days (default this machine's)")
	return a.addJSON(cmd)
}

func (a *app) printSpending(s store.Spending) error {
	total, unpriced := s.Total()
	if a.json {
		return a.stdout.JSON(struct {
			store.Spending
			Total    transcript.Usage `json:"total"`
			Unpriced []string         `json:"unpriced_tools"`
		}{s, total, orEmpty(unpriced)})
	}
	row := func(c term.Colour, day, project, tool string, u transcript.Usage) term.Row {
		var in, out, cost string
		if u.InputTokens+u.OutputTokens > 0 {
			in, out = strconv.FormatInt(u.InputTokens, 10), strconv.FormatInt(u.OutputTokens, 10)
		}
		if u.CostUSD != nil {
			cost = store.SpentDollars(*u.CostUSD)
		}
		return term.Cells(c, day, project, tool, in, out, cost)
	}
	if rows := []term.Row{term.Cells(term.Bold, "DAY", "PROJECT", "TOOL", "TOKENS IN", "OUT", "COST")}; len(s.Lines) == 0 {
		a.stdout.Line(term.Plain, "Nothing was spent in these days.")
	} else {
		for _, line := range s.Lines {
			rows = append(rows, row(term.Plain, line.Day, line.Project(), line.Tool, line.Usage))
		}
		a.stdout.Table(append(rows, row(term.Bold, "In all", "", "", total))...)
		a.stdout.Line(term.Faint, "Days are those of %s.", s.Zone)
	}
	if unpriced != nil {
		a.stdout.Line(term.Faint, "The cost leaves out what has no price: %s.", strings.Join(unpriced, ", "))
	}
	for _, b := range s.Budgets {
		a.stdout.Line(term.Bold, "\n%s", b.Dir)
		a.stdout.Table(report.DescribeBudgets("", []store.Allowance{b.Allowance})...)
	}
	return nil
}
