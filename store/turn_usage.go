package store

import (
	"context"

	"operator/store/transcript"
)

// SaveUsage records what a live turn has consumed so far, which stands if its runner dies. It returns
// the budgets that the turn spends and, if one is used up, how the turn must end at its next boundary.
func (s *Store) SaveUsage(ctx context.Context, claimed Turn, usage transcript.Usage) (budgets []Allowance, stop *Ending, err error) {
	err = s.change(ctx, func(tx *txn) error {
		run, turn, err := tx.lockOwned(claimed)
		if err != nil {
			return nil //nolint:nilerr // its end has the last word
		}
		usage.InputTokens, usage.OutputTokens = max(usage.InputTokens, turn.InputTokens), max(usage.OutputTokens, turn.OutputTokens)
		if usage.CostUSD == nil || turn.CostUSD != nil && *turn.CostUSD > *usage.CostUSD {
			usage.CostUSD = turn.CostUSD
		}
		if budgets = tx.charge(run, turn, usage); budgets == nil {
			budgets = tx.allowances(run.ID, "")
		} else {
			tx.exec(`UPDATE turns SET input_tokens = $2, output_tokens = $3, cost_usd = $4 WHERE id = $1`, turn.ID, usage.InputTokens, usage.OutputTokens, usage.CostUSD)
		}
		for _, a := range budgets {
			if why := a.usedUp(run.ID); why != "" && stop == nil {
				stop = &Ending{Interrupted, a.Cause(), why + intact + "raise it and continue the run to go on."}
			}
		}
		return nil
	})
	return budgets, stop, err
}
