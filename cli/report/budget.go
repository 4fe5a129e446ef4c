package report

import (
	"operator/agentrunner/proc"
	"operator/cli/term"
	"operator/store"
)

// DescribeBudgets lays out the budgets that a run spends.
func DescribeBudgets(runID string, budgets []store.Allowance) (rows []term.Row) {
	for _, a := range budgets {
		name, text, colour := "Budget:", a.Progress(), term.Amber
		if a.Daily() {
			name, text = "Daily budget:", text+" today ("+a.Zone+")"
		} else if a.RunID != runID {
			text += ", shared with " + a.RunID
		}
		switch a.State {
		case store.BudgetUsedUp:
			text += ", used up"
		case store.BudgetLow:
			text += ", low"
		default:
			colour = term.Plain
		}
		if rows = append(rows, term.Cells(colour, name, text)); a.Gap() != "" {
			rows = append(rows, term.Cells(term.Amber, "", a.Gap()))
		}
	}
	return rows
}

// HowToRaise is the command that lets a run go on which a budget has stopped or holds back, or else empty.
func HowToRaise(r Run) string {
	stopped := r.AwaitsBudget(r.Worktree)
	if !stopped && !store.OverBudget(r.Wait.Cause) {
		return ""
	}
	for _, a := range r.Budgets {
		if a.State != store.BudgetUsedUp {
			continue
		}
		command := "operator ctl budget " + a.RunID
		if a.Daily() {
			command = "operator project budget --cwd " + proc.Quote(r.Dir)
		}
		if command += " " + proc.Quote(a.Raised().String()); stopped {
			command += " --continue"
		}
		return command
	}
	return "operator ctl budget " + r.ID + " --continue"
}
