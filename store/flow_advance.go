package store

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"operator/store/plan"
	"operator/store/transcript"
)

// nothingToSchedule spares reading the whole plan at most of a flow's changes: ops
// are under way, and none is left to start, or there is no room and nothing to skip.
const nothingToSchedule = `SELECT FROM (
		SELECT count(*) FILTER (WHERE status IN ('queued', 'running', 'awaiting_input')) AS active,
			count(*) FILTER (WHERE status = 'pending') AS pending,
			count(*) FILTER (WHERE status IN ('failed', 'cancelled', 'timed_out', 'interrupted')) AS failed
		FROM ops WHERE run_id = $1
	) n WHERE active > 0 AND (pending = 0 OR active >= $2 AND failed = 0)`

// advance queues whatever a flow can do now, and returns the flow as it then stands, perhaps without its ops.
func (tx *txn) advance(run Run) *Flow {
	flow := tx.flowAlone(run.ID)
	switch {
	case flow == nil:
		return &Flow{Outcome: run.Status, Reason: run.Reason}
	case flow.Outcome != "":
		tx.windDown(run, flow)
		return flow
	case !flow.Planned:
		return flow
	case flow.DryRun:
		tx.endFlow(run.ID, Completed, "Dry run: the plan was made and nothing ran. Continue the flow to carry it out.")
		return tx.flowAlone(run.ID)
	}
	limit := cmp.Or(flow.MaxConcurrent, plan.MaxOps)
	if flow.Paused {
		limit = 0
	}
	if tx.exists(nothingToSchedule, run.ID, limit) {
		return flow
	}

	flow = tx.flow(run.ID)
	states := map[string]plan.State{}
	for _, op := range flow.Ops {
		switch {
		case op.Status == Completed:
			states[op.ID] = plan.Completed
		case op.Status.Ended():
			states[op.ID] = plan.Failed
		case op.Status != Pending:
			states[op.ID] = plan.Active
		}
	}
	step := plan.Next(flow.Plan(), states, limit)
	for id, dependency := range step.Skip {
		tx.setOp(run.ID, id, Skipped, fmt.Sprintf("It depends on %s, which did not complete.", dependency))
	}
	for _, id := range step.Start {
		tx.queueOp(run, flow, flow.op(id))
	}
	if !step.Done || tx.busy(run.ID) {
		return flow
	}
	if flow.OpsDone() == 0 {
		tx.finishFlow(run.ID)
		return tx.flow(run.ID)
	}
	tx.queueFlowTurn(Turn{RunID: run.ID, BranchID: flow.BranchID, Role: transcript.RoleSynthesis, Prompt: plan.SynthesisTask})
	return flow
}

// planned reports whether a flow's turn is part of its plan, which resolving a conflict and a check on request are not.
func (t Turn) planned() bool {
	return t.Role != transcript.RolePrompt && t.Role != transcript.RoleCheck
}

// windDown withdraws what an ended flow has not started.
func (tx *txn) windDown(run Run, flow *Flow) {
	for _, turn := range tx.turnsInFlight(run.ID) {
		if turn.Status == Queued && turn.planned() {
			tx.endTurn(run, turn, Outcome{Status: Cancelled, Cause: transcript.CauseNotStarted, Reason: "Not started, because the flow ended."})
			if flow.Outcome == Interrupted {
				tx.exec(`UPDATE ops SET status = 'pending', reason = '' WHERE run_id = $1 AND branch_id = $2`, run.ID, turn.BranchID)
			}
		}
	}
	if flow.Outcome == Cancelled || flow.Outcome == TimedOut {
		tx.exec(`UPDATE ops SET status = 'cancelled', reason = $2 WHERE run_id = $1 AND status = 'pending'`, run.ID, flow.Reason)
	}
}

func (tx *txn) queueOp(run Run, flow *Flow, op Op) {
	if op.BranchID == "" {
		branch := Branch{RunID: run.ID, Name: op.ID, Tool: cmp.Or(op.Tool, run.Tool)}
		if branch.Tool == run.Tool { // a model's name means nothing to another tool
			branch.Model = run.Model
		}
		if op.InheritContext && len(op.DependsOn) > 0 && !op.Degraded {
			branch.ParentID = flow.op(op.DependsOn[0]).BranchID
		}
		op.BranchID = tx.addBranch(branch)
	}
	tx.exec(`UPDATE ops SET status = 'queued', reason = '', branch_id = $3 WHERE run_id = $1 AND id = $2`, run.ID, op.ID, op.BranchID)
	tx.queueFlowTurn(Turn{RunID: run.ID, BranchID: op.BranchID, Role: transcript.RoleOp, Prompt: op.Task, Schema: string(op.Schema)})
}

func (tx *txn) queueFlowTurn(turn Turn) {
	tx.get(&turn.Permissions, `SELECT permissions FROM runs WHERE id = $1`, turn.RunID)
	tx.queueTurn(turn)
}

func (tx *txn) setOp(runID, id string, status Status, reason string) {
	tx.exec(`UPDATE ops SET status = $3, reason = $4 WHERE run_id = $1 AND id = $2`, runID, id, status, reason)
}

// endFlow stops a flow's scheduling. The first outcome stands.
func (tx *txn) endFlow(runID string, outcome Status, reason string) {
	tx.exec(`UPDATE flows SET outcome = $2, reason = $3, paused = paused AND $2 = 'interrupted'
		WHERE run_id = $1 AND outcome = ''`, runID, outcome, clean(reason))
}

// finishFlow ends a flow that has nothing left to do.
func (tx *txn) finishFlow(runID string) {
	failures := all[string](tx, `SELECT id || ' (' || left(reason, 300) || ')' FROM ops
		WHERE run_id = $1 AND status NOT IN ('completed', 'skipped') ORDER BY position`, runID)
	if len(failures) == 0 {
		tx.endFlow(runID, Completed, "")
		return
	}
	tx.endFlow(runID, Failed, "Not every op completed: "+strings.Join(failures, "; ")+". Continue the flow to try again.")
}

// judge checks a flow turn's answer. A bad one fails the turn only if that was already the correction.
func (tx *txn) judge(turn Turn, out Outcome) Outcome {
	if out.Status != Completed {
		return out
	}
	what := "The answer does not match its schema"
	if turn.Role == transcript.RolePlan {
		what = "The planner gave no valid plan"
		if flow := tx.flowAlone(turn.RunID); flow != nil && out.Violations == "" {
			if _, err := flow.parsePlan(out.Value); err != nil {
				out.Violations = err.Error()
			}
		}
	}
	if out.Violations != "" && turn.Correction {
		out.Status, out.Cause, out.Reason = Failed, transcript.CauseBadAnswer, what+", even after a correction: "+out.Violations
	}
	return out
}

func (f *Flow) parsePlan(answer string) ([]plan.Op, error) {
	ops, err := plan.Parse([]byte(answer), f.MaxOps)
	for _, op := range ops {
		if err == nil && op.Tool != "" && len(f.Tools) > 0 && !slices.Contains(f.Tools, CanonicalTool(op.Tool)) {
			err = fmt.Errorf("op %q names the tool %q, and the usable tools are %s", op.ID, op.Tool, strings.Join(f.Tools, ", "))
		}
	}
	return ops, err
}

// recordInFlow carries an ended turn's outcome into the checkpoint.
func (tx *txn) recordInFlow(run Run, turn Turn, out Outcome) {
	flow := tx.flowAlone(run.ID)
	switch {
	case flow == nil:
	case !turn.planned():
		tx.queueFix(run, turn)
	case turn.Status == Completed && out.Violations != "":
		tx.exec(`UPDATE ops SET status = 'queued' WHERE run_id = $1 AND branch_id = $2`, run.ID, turn.BranchID)
		tx.queueFlowTurn(Turn{RunID: run.ID, BranchID: turn.BranchID, Role: turn.Role, Correction: true,
			Prompt: plan.CorrectionPrompt(out.Violations, out.Result, turn.Schema), Schema: turn.Schema})
	case turn.Role == transcript.RoleOp && tx.queueFix(run, turn):
		tx.exec(`UPDATE ops SET status = 'queued' WHERE run_id = $1 AND branch_id = $2`, run.ID, turn.BranchID)
	case turn.Role == transcript.RoleOp:
		if check, failed := tx.failedCheck(run, turn); failed { // so that nothing is built on it
			turn.Status, turn.Reason = Failed, check.Result.Words()+": "+check.Reason
		}
		var id string
		tx.get(&id, `UPDATE ops SET status = $3, reason = $4, result = $5, value = $6 WHERE run_id = $1 AND branch_id = $2 RETURNING id`,
			run.ID, turn.BranchID, turn.Status, turn.Reason, cmp.Or(turn.Result, clean(out.Value)), clean(out.Value))
		tx.noticeWithCause(run.ID, transcript.CauseOpEnded, strings.TrimSpace(fmt.Sprintf("Op %s: %s. %s", id, strings.ToLower(turn.Status.Label()), turn.Reason)))
		if turn.Status == Interrupted {
			tx.endFlow(run.ID, Interrupted, fmt.Sprintf("Op %s was interrupted. %s", id, turn.Reason))
		}
	case turn.Status != Completed:
		tx.endFlow(run.ID, turn.Status, turn.Reason)
	case turn.Role == transcript.RolePlan:
		ops, _ := flow.parsePlan(out.Value) // judge has accepted it
		tx.savePlan(run.ID, ops)
	default:
		tx.exec(`UPDATE flows SET synthesis = $2 WHERE run_id = $1`, run.ID, cmp.Or(turn.Result, "The agent gave no synthesis."))
		// A failed check is no agent's to mend while ops have failed too.
		if tx.finishFlow(run.ID); tx.exists(`SELECT FROM flows WHERE run_id = $1 AND outcome = $2`, run.ID, Completed) {
			tx.queueFix(run, turn)
		}
	}
}
