package store

import (
	"fmt"
	"slices"
	"strings"
)

// ContextRule parts an instruction from the context that Operator adds to it.
const ContextRule = "\n\n--- context ---\n"

const (
	planLine       = "Plan this work as a graph of ops."
	synthesisLine  = "Merge these results into one answer."
	correctionLine = "Correct your last answer."

	planGuide = `You are only planning: look around if you need to, and change nothing. Each op goes to a separate agent,
which gets the goal, its own task and the results of the ops that it depends on. Make the plan as wide as the work
allows: add a dependency only where an op needs another's result or would edit the same files. Use at most %d ops.
Plan no op that only sums up, because the results are merged at the end.

Answer with JSON alone, in this form:
{"ops":[{"id":"short-name","task":"what to do and what to report","depends_on":[],"inherit_context":false}]}
An id is lower-case letters, digits, _ and -. Set inherit_context when an op should go on from the whole conversation
of its first dependency.`
)

// renderInstruction writes the full prompt of a flow's turn. It does so only
// when the turn starts, so that steering reaches every op that has not.
func (tx *txn) renderInstruction(turn Turn) string {
	flow := tx.flow(turn.RunID)
	if flow == nil {
		return turn.Prompt
	}
	goal := "<goal>\n" + flow.Goal + "\n</goal>"
	var head, receiver string
	var parts []string
	switch turn.Role {
	case RolePlan:
		head, receiver = planLine, "(planner)"
		parts = []string{goal, fmt.Sprintf(planGuide, flow.MaxOps)}
		if len(flow.Tools) > 1 {
			parts = append(parts, `Only if the goal asks for a certain agent, give an op "tool", one of: `+strings.Join(flow.Tools, ", ")+".")
		}
	case RoleSynthesis:
		head, receiver = synthesisLine, "(synthesis)"
		parts = []string{"Several agents worked on this goal. Write the final answer to it from their results, in Markdown. " +
			"Say plainly what was not done. Change nothing.", goal}
		for _, op := range flow.Ops {
			parts = append(parts, tx.resultOf(flow, op))
		}
	default:
		op := flow.Ops[max(0, slices.IndexFunc(flow.Ops, func(op Op) bool { return op.BranchID == turn.BranchID }))]
		head, receiver = op.Task, op.ID
		parts = []string{"The task above is your part of a larger goal; other agents do the rest. " +
			"Your last message is your result, and all that they will see of your work.", goal}
		for _, id := range op.DependsOn {
			parts = append(parts, tx.resultOf(flow, flow.op(id)))
		}
		if tx.exists(`SELECT FROM turns WHERE branch_id = $1 AND id <> $2 AND started_at IS NOT NULL`, turn.BranchID, turn.ID) {
			parts = append(parts, "An earlier attempt at this task did not finish. Check what it already did before you repeat any of it.")
		}
		if turn.Schema != "" {
			parts = append(parts, schemaGuide(turn.Schema))
		}
	}
	for _, steer := range flow.Steers {
		parts = append(parts, "The person who supervises this flow adds:\n"+steer.Message)
	}
	tx.exec(`UPDATE steers SET received_by = array_append(received_by, $2) WHERE run_id = $1 AND $2 <> ALL(received_by)`, turn.RunID, receiver)
	return clean(head + ContextRule + strings.Join(parts, "\n\n"))
}

func (tx *txn) resultOf(flow *Flow, op Op) string {
	if op.Status != Completed {
		return fmt.Sprintf("Op %s has no result (%s). %s", op.ID, op.Status, op.Reason)
	}
	var result string
	tx.get(&result, `SELECT coalesce(nullif(value, ''), result) FROM ops WHERE run_id = $1 AND id = $2`, flow.RunID, op.ID)
	return fmt.Sprintf("<result op=%q>\n%s\n</result>", op.ID, result)
}

func schemaGuide(schema string) string {
	return "Your last message must be JSON alone, valid under this JSON Schema:\n" + schema
}

// correctionPrompt stands by itself, since a tool without sessions remembers nothing.
func correctionPrompt(turn Turn, out Outcome) string {
	return correctionLine + ContextRule + "It could not be used:\n" + out.Violations + "\n\n<answer>\n" + out.Result + "\n</answer>\n\n" + schemaGuide(turn.Schema)
}
