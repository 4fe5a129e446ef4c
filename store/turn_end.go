package store

import (
	"context"
	"slices"
	"strings"
)

// ReasonStopped is the reason of a turn that a person stopped.
const ReasonStopped = "Turn stopped"

// Outcome is how a turn ended.
type Outcome struct {
	Status Status
	Reason string
	// Result is the agent's final answer.
	Result string
	// For a turn with a schema, Value is the valid answer, or Violations says what was wrong.
	Value      string
	Violations string
	Usage      Usage
}

// EndTurn records how a claimed turn ended, and queues what follows from it.
func (s *Store) EndTurn(ctx context.Context, claimed Turn, out Outcome) error {
	return s.change(ctx, func(tx *txn) error {
		run, turn, err := tx.lockOwned(claimed)
		if err != nil {
			return err
		}
		tx.endTurn(run, turn, out)
		tx.settle(run)
		return nil
	})
}

// StopRun ends one turn, live or queued, or with an empty turnID all of the
// run's. A live turn keeps its status until its runner has ended its processes.
func (s *Store) StopRun(ctx context.Context, runID, turnID string) error {
	return s.changeRun(ctx, runID, func(tx *txn, run Run) error {
		if turnID == "" {
			tx.stopAll(run, Cancelled, ReasonStopped)
			return nil
		}
		turn, err := tx.turnOf(runID, turnID)
		if err == nil {
			tx.stopTurn(run, turn, Cancelled, ReasonStopped)
		}
		return err
	})
}

// overdueInQueue selects queued turns whose timeout has passed. A live one's is its runner's business.
const overdueInQueue = `ended_at IS NULL AND status = 'queued' AND timeout > 0 AND created_at + make_interval(secs => timeout / 1e9) <= now()`

func (s *Store) timeOutQueued(ctx context.Context, runID string) error {
	return s.changeRun(ctx, runID, func(tx *txn, run Run) error {
		for _, turn := range all[Turn](tx, `SELECT * FROM turns WHERE run_id = $1 AND `+overdueInQueue+` ORDER BY created_at DESC`, runID) {
			tx.stopTurn(run, turn, TimedOut, "The turn reached its timeout of "+turn.Timeout.String()+" before it could start. "+run.Reason)
		}
		return nil
	})
}

func (tx *txn) stopAll(run Run, as Status, reason string) {
	if run.Kind.IsFlow() {
		tx.endFlow(run.ID, as, strings.Replace(reason, ReasonStopped, "Flow stopped", 1))
	}
	// Newest first, so that no follow-up becomes current on the way.
	for _, turn := range slices.Backward(tx.turnsInFlight(run.ID)) {
		tx.stopTurn(run, turn, as, reason)
	}
}

func (tx *txn) stopTurn(run Run, turn Turn, as Status, reason string) {
	switch {
	case turn.Status == Queued:
		tx.endTurn(run, turn, Outcome{Status: as, Reason: reason})
	case turn.Status.Live() && turn.StopAs == "":
		tx.exec(`UPDATE turns SET stop_as = $2, stop_reason = $3 WHERE id = $1`, turn.ID, as, reason)
		tx.exec(`UPDATE runs SET activity = 'Stopping' WHERE id = $1`, run.ID)
		tx.cancelRequests(turn)
		tx.setStatus(turn, Running)
		tx.notify(TopicQueue)
	}
}

// endTurn is the one way in which a turn ends. The caller holds the run's lock and settles it.
func (tx *txn) endTurn(run Run, turn Turn, out Outcome) {
	if turn.StopAs != "" && out.Status != Completed {
		out.Status, out.Reason = turn.StopAs, turn.StopReason
	}
	if run.Kind.IsFlow() {
		out = tx.judge(turn, out)
	}
	tx.cancelRequests(turn)
	if turn.Status.Live() {
		tx.closeItems(turn)
	}
	tx.get(&turn, `UPDATE turns SET status = $2, reason = $3, result = $4, input_tokens = $5, output_tokens = $6,
		cost_usd = $7, ended_at = clock_timestamp() WHERE id = $1 RETURNING *`,
		turn.ID, out.Status, clean(out.Reason), clean(out.Result), out.Usage.InputTokens, out.Usage.OutputTokens, out.Usage.CostUSD)
	tx.exec(`UPDATE runs SET input_tokens = input_tokens + $2, output_tokens = output_tokens + $3,
		cost_usd = coalesce(cost_usd + $4, cost_usd, $4), updated_at = clock_timestamp() WHERE id = $1`,
		run.ID, out.Usage.InputTokens, out.Usage.OutputTokens, out.Usage.CostUSD)

	end := Body{Status: turn.Status, Reason: turn.Reason, Role: turn.Role, Usage: turn.Usage}
	if turn.StartedAt != nil && turn.EndedAt != nil {
		end.Duration = turn.EndedAt.Sub(*turn.StartedAt)
	}
	if turn.Waiting {
		tx.showPrompt(turn, true)
	}
	tx.emit(turn.event(turn.ID, false, EventStatus, Body{Status: turn.Status}), turn.event(turn.ID+"-end", true, EventEnd, end))
	tx.indexTurn(turn)
	tx.notify(TopicQueue)

	if run.Kind.IsFlow() {
		tx.recordInFlow(run, turn, out)
	} else if !turn.Waiting {
		tx.releaseFollowUp(run, turn)
	}
}

// releaseFollowUp makes the turn behind an ended one current, unless a crash
// left its author no chance to see how that one ended.
func (tx *txn) releaseFollowUp(run Run, ended Turn) {
	var next Turn
	if !tx.get(&next, `SELECT * FROM turns WHERE branch_id = $1 AND ended_at IS NULL`, ended.BranchID) {
		return
	}
	if ended.Status == Interrupted {
		tx.endTurn(run, next, Outcome{Status: Cancelled, Reason: "Not sent, because the turn before it was interrupted. Retry to send it."})
		return
	}
	tx.exec(`UPDATE turns SET waiting = false WHERE id = $1`, next.ID)
	tx.makeCurrent(next)
}

// closeItems closes the messages and tool calls that a turn left open.
func (tx *txn) closeItems(turn Turn) {
	open := all[string](tx, `SELECT item FROM events WHERE run_id = $1 AND seq > $2 AND turn_id = $3 GROUP BY item
		HAVING bool_or(type IN ('opening', 'call')) AND NOT bool_or(type IN ('message', 'result')) ORDER BY min(seq)`,
		turn.RunID, turn.FirstSeq, turn.ID)
	for _, item := range tx.items(open) {
		if item.Type == EventCall {
			tx.emit(turn.event(item.Item, false, EventResult, Body{Call: item.Call, Unfinished: true}))
			continue
		}
		text := strings.Join(item.Blocks, "") + item.Tail
		tx.emit(turn.event(item.Item, false, EventMessage, Body{Text: text, Thinking: item.Thinking}))
	}
}
