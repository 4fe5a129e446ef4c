package store

import (
	"context"
	"slices"

	"operator/store/plan"
	"operator/store/transcript"
)

// renderInstruction gathers what a flow's turn is to be told, and returns its prompt.
// It does so only when the turn starts, so that steering reaches every op that has not.
func (tx *txn) renderInstruction(turn Turn) string {
	flow := tx.flowAlone(turn.RunID)
	if flow == nil {
		return turn.Prompt
	}
	brief := plan.Brief{Goal: flow.Goal, Messages: all[string](tx, `SELECT message FROM steers WHERE run_id = $1 ORDER BY id`, turn.RunID)}
	op, results := tx.inputsOf(turn)
	long := plan.TooLong(results)
	for i, r := range results {
		if r.Done && len(r.Text) < r.Size && !slices.Contains(long, r.Op) {
			results[i].Text = tx.resultOf(turn.RunID, r.Op)
		}
	}
	var prompt, receiver string
	switch turn.Role {
	case transcript.RolePlan:
		prompt, receiver = brief.PlanPrompt(flow.MaxOps, flow.Tools), "(planner)"
	case transcript.RoleSynthesis:
		prompt, receiver = brief.SynthesisPrompt(results), "(synthesis)"
	default:
		again := tx.exists(`SELECT FROM turns WHERE branch_id = $1 AND id <> $2 AND started_at IS NOT NULL`, turn.BranchID, turn.ID)
		prompt, receiver = brief.OpPrompt(op, results, again), op.ID
	}
	tx.exec(`UPDATE steers SET received_by = array_append(received_by, $2) WHERE run_id = $1 AND $2 <> ALL(received_by)`, turn.RunID, receiver)
	return clean(prompt)
}

// inputsOf returns a turn's op, if it has one, and the beginnings of the results that it is given.
func (tx *txn) inputsOf(turn Turn) (op plan.Op, results []plan.Result) {
	var spec string
	if turn.Role == transcript.RoleOp && tx.get(&spec, `SELECT spec FROM ops WHERE run_id = $1 AND branch_id = $2`, turn.RunID, turn.BranchID) {
		tx.err = scanJSON(spec, &op)
	}
	if turn.Role != transcript.RoleSynthesis && len(op.DependsOn) == 0 {
		return op, nil
	}
	return op, all[plan.Result](tx, `SELECT id AS op, status = 'completed' AS done, status,
			left(CASE WHEN status = 'completed' THEN whole ELSE reason END, $4) AS text,
			CASE WHEN status = 'completed' THEN octet_length(whole) ELSE 0 END AS size
		FROM ops, LATERAL (SELECT coalesce(nullif(value, ''), result) AS whole) w
		WHERE run_id = $1 AND ($2 OR id = ANY($3)) ORDER BY array_position($3, id), position`,
		turn.RunID, turn.Role == transcript.RoleSynthesis, texts(op.DependsOn), plan.Excerpt)
}

func (tx *txn) resultOf(runID, op string) (result string) {
	tx.get(&result, `SELECT coalesce(nullif(value, ''), result) FROM ops WHERE run_id = $1 AND id = $2`, runID, op)
	return result
}

// LongResults calls visit with each result that a flow turn's prompt holds only the start of.
func (s *Store) LongResults(ctx context.Context, turn Turn, visit func(op, result string) error) error {
	return s.direct(ctx, func(tx *txn) error {
		_, results := tx.inputsOf(turn)
		for _, op := range plan.TooLong(results) {
			if result := tx.resultOf(turn.RunID, op); tx.err == nil {
				if err := visit(op, result); err != nil {
					return err
				}
			}
		}
		return nil
	})
}
