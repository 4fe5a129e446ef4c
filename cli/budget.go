package cli

import (
	"context"
	"strings"

	"github.com/spf13/cobra"

	"operator/cli/report"
	"operator/cli/term"
	"operator/store"
)

const budgetHelp = `AMOUNT is the new limit in all: dollars (5usd, 2.50, '$5'), tokens (200k, "1.5M tokens"),
both ("5usd, 2M tokens") or none. Work that the budget held goes on as soon as there is room.`

// typedBudget completes a change with its amount, and reports whether it changes anything.
func typedBudget(c *store.BudgetChange, words []string) (changes bool, err error) {
	if c.Budget, err = store.ParseBudget(strings.Join(words, " ")); err != nil {
		return false, err
	} else if len(words) > 0 && c.Budget == (store.Budget{}) {
		return false, errEmptyBudget
	} else if *c == (store.BudgetChange{}) {
		return false, nil
	}
	return true, onlyAPerson("change a budget")
}

var errEmptyBudget = store.Refuse(store.Invalid, `The budget is empty; a shell makes that of "$5". Write 5usd or '$5', or none for no limit.`)

func (a *app) runBudgetCommand() *cobra.Command {
	var change store.BudgetChange
	cmd := a.runCommand("budget ID [AMOUNT]", "Show a run's budgets, or raise its own and continue it", func(ctx context.Context, run report.Run, words []string) error {
		changes, err := typedBudget(&change, words)
		var continued []store.Submission
		if changes && err == nil {
			if continued, err = a.store.SetRunBudget(ctx, run.ID, change); err == nil {
				run, err = a.reportOn(ctx, run.ID)
			}
		}
		if err != nil {
			return err
		}
		return a.showBudgets(ctx, run, run.ID, run.Budgets, continued)
	})
	cmd.Args, cmd.Long = cobra.MinimumNArgs(1), budgetHelp
	cmd.Example = "  operator ctl budget run_7fx 10usd --continue"
	cmd.Flags().BoolVar(&change.Continue, "continue", false, "also continue the runs that the budget stopped")
	return cmd
}

func (a *app) projectBudgetCommand(dir *string) *cobra.Command {
	var change store.BudgetChange
	cmd := &cobra.Command{
		Use: "budget [AMOUNT]", Short: "Show or set what the project's runs together may spend in a day",
		Long:    budgetHelp + "\n\nThe default for each single run is \"operator project set --budget\".",
		Example: "  operator project budget \"20usd, 10M tokens\" --zone Europe/Paris\n  operator project budget 30usd --continue",
		RunE: a.showOrSet(a.located(dir, func(ctx context.Context, p here, words []string) error {
			var r struct {
				Budget    *store.DailyBudget `json:"daily_budget"`
				Continued []store.Submission `json:"continued"`
			}
			changes, err := typedBudget(&change, words)
			if changes && err == nil {
				r.Continued, err = a.store.SetDailyBudget(ctx, p.ID, change)
			}
			if err != nil {
				return err
			}
			found, err := a.store.DailyBudgets(ctx, p.ID)
			if err != nil {
				return err
			}
			var budgets []store.Allowance
			for _, b := range found {
				r.Budget, budgets = &b, append(budgets, b.Allowance)
			}
			r.Continued = orEmpty(r.Continued)
			return a.showBudgets(ctx, r, "", budgets, r.Continued)
		})),
	}
	cmd.Flags().StringVar(&change.Zone, "zone", "", "the time `ZONE` of the day (default this machine's, when the budget is first set)")
	cmd.Flags().BoolVar(&change.Continue, "continue", false, "also continue the runs that it stopped in the last 24 hours")
	return a.addJSON(cmd)
}

func (a *app) showBudgets(ctx context.Context, value any, runID string, budgets []store.Allowance, continued []store.Submission) error {
	if a.json {
		return a.stdout.JSON(value)
	}
	if a.stdout.Table(report.DescribeBudgets(runID, budgets)...); len(budgets) == 0 {
		a.stdout.Line(term.Plain, "No budget.")
	}
	for _, sub := range continued {
		run, err := a.store.Run(ctx, sub.RunID)
		if err != nil {
			return err
		}
		a.stdout.Line(term.Plain, "%s", term.Join(" ", "Continued "+run.ID+".", run.Reason))
	}
	return nil
}
