package store

import (
	"context"
	"slices"
	"strings"
	"time"

	"operator/store/transcript"
)

// Ending is why a turn is ended from outside. As an error it is the cause of the turn's context.
type Ending struct {
	Status Status
	Cause  transcript.Cause
	Reason string
}

func (e Ending) Error() string { return e.Reason }

// Outcome is that of a turn which did nothing but end.
func (e Ending) Outcome() Outcome { return Outcome{Status: e.Status, Cause: e.Cause, Reason: e.Reason} }

// Stopped is the ending of a turn that a person stopped.
var Stopped = Ending{Cancelled, transcript.CauseStopped, "Turn stopped"}

// withdrawn is what Stopped means for a follow-up that still waits.
var withdrawn = Ending{Cancelled, transcript.CauseWithdrawn, "Follow-up withdrawn"}

// intact begins the last sentence of an interruption's reason, which says how to go on.
const intact = " Nothing was rolled back; "

// Interruption is the ending of a turn that something cut short. what is a sentence.
func Interruption(cause transcript.Cause, what string) Ending {
	return Ending{Interrupted, cause, what + intact + "continue the run to go on."}
}

// Outcome is how a turn ended.
type Outcome struct {
	Status Status
	Cause  transcript.Cause
	Reason string
	// Result is the agent's final answer.
	Result string
	// For a turn with a schema, Value is the valid answer, or Violations says what was wrong.
	Value      string
	Violations string
	Usage      transcript.Usage
	// Open is true if the runner keeps the session open.
	Open bool
	// ResetsAt is when the limit that ended the turn is lifted, if the tool said.
	ResetsAt time.Time
}

// EndTurn records how a claimed turn ended, and queues what follows from it.
func (s *Store) EndTurn(ctx context.Context, claimed Turn, out Outcome) error {
	return s.change(ctx, func(tx *txn) error {
		run, turn, err := tx.lockOwned(claimed)
		if err != nil {
			return err
		}
		tx.endTurn(run, turn, out)
		if tx.settle(run); run.Unattended && tx.exists(`SELECT FROM runs WHERE id = $1 AND status = 'completed'`, run.ID) {
			tx.tidyWorktree(run.ID)
		}
		return nil
	})
}

// StopRun ends one turn, live or queued, or with an empty turnID all of the
// run's or, if it has none, its background tasks. A live turn keeps its status
// until its runner has ended its processes. What was queued with a Delivery is held.
func (s *Store) StopRun(ctx context.Context, runID, turnID string) error {
	return s.Stop(ctx, runID, turnID, false)
}

// Stop is StopRun, which with holdAll also holds a follow-up that has no Delivery.
func (s *Store) Stop(ctx context.Context, runID, turnID string, holdAll bool) error {
	return s.changeRun(ctx, runID, func(tx *txn, run Run) error {
		if turnID == "" {
			if !tx.busy(runID) {
				tx.closeSessions(runID, "", "the run was stopped")
			}
			for _, branchID := range all[string](tx, `SELECT DISTINCT branch_id FROM turns WHERE run_id = $1 AND ended_at IS NULL AND waiting`, runID) {
				tx.hold(branchID, holdAll)
			}
			tx.stopAll(run, Stopped)
			return nil
		}
		turn, err := tx.turnOf(runID, turnID)
		switch {
		case err != nil:
			return err
		case turn.Role == transcript.RoleSteer, turn.Delivery == DeliverUnderway && turn.EndedAt == nil:
			return errLeftQueue
		case turn.EndedAt != nil:
			return nil
		case !turn.Waiting && turn.StopAs == "": // a second click does not hold what was sent after the first
			tx.hold(turn.BranchID, holdAll)
		}
		tx.stopTurn(run, turn, Stopped)
		return nil
	})
}

// overdueInQueue selects queued turns whose timeout has passed. A live one's is its runner's business.
const overdueInQueue = `ended_at IS NULL AND status = 'queued' AND timeout > 0 AND NOT deferred AND created_at + make_interval(secs => timeout / 1e9) <= now()`

func (s *Store) timeOutQueued(ctx context.Context, runID string) error {
	return s.changeRun(ctx, runID, func(tx *txn, run Run) error {
		shown, _ := tx.run1(runID)
		for _, turn := range all[Turn](tx, selectTurns+`WHERE run_id = $1 AND `+overdueInQueue+` ORDER BY created_at DESC`, runID) {
			tx.stopTurn(run, turn, Ending{TimedOut, transcript.CauseTimeout,
				"The turn reached its timeout of " + turn.Timeout.String() + " before it could start. " + shown.Reason})
		}
		return nil
	})
}

func (tx *txn) stopAll(run Run, why Ending) {
	if run.Kind.IsFlow() {
		reason := why.Reason
		if why.Cause == transcript.CauseStopped {
			reason = "Flow stopped"
		}
		tx.endFlow(run.ID, why.Status, reason)
	}
	// Newest first, so that no follow-up becomes current on the way.
	for _, turn := range slices.Backward(tx.turnsInFlight(run.ID)) {
		if !turn.Held || why != Stopped {
			tx.stopTurn(run, turn, why)
		}
	}
}

func (tx *txn) stopTurn(run Run, turn Turn, why Ending) {
	switch {
	case turn.Delivery == DeliverUnderway: // it ends with the turn that took it
	case turn.Waiting && why.Cause == transcript.CauseStopped:
		tx.endTurn(run, turn, withdrawn.Outcome())
	case turn.Status == Queued:
		if turn.Role == transcript.RoleOwn { // the agent is already at work on it
			tx.closeSessions(run.ID, "", "its turn was stopped")
		}
		tx.endTurn(run, turn, why.Outcome())
	case turn.Status.Live() && turn.StopAs == "":
		tx.exec(`UPDATE turns SET stop_as = $2, stop_cause = $3, stop_reason = $4 WHERE id = $1`, turn.ID, why.Status, why.Cause, why.Reason)
		tx.exec(`UPDATE runs SET activity = 'Stopping' WHERE id = $1`, run.ID)
		tx.cancelRequests(turn)
		tx.setStatus(turn, Running)
		tx.notify(TopicQueue)
	}
}

// endTurn is the one way in which a turn ends. The caller holds the run's lock and settles it.
func (tx *txn) endTurn(run Run, turn Turn, out Outcome) {
	if out.Usage == (transcript.Usage{}) { // its runner is gone, and this is what it had saved
		out.Usage = turn.Usage
	}
	if out.Usage.CostUSD == nil {
		out.Usage.CostUSD = turn.CostUSD
	}
	if run.ReviewOf != "" && out.Status == Completed { // its findings need the author's row, whose holder may be waiting for the ledger
		tx.exec(`SELECT FROM runs WHERE id = $1 FOR KEY SHARE`, run.ReviewOf)
	}
	if budgets := tx.charge(run, turn, out.Usage); len(budgets) > 0 && out.Status == Completed {
		branch, _ := tx.branch(turn.BranchID)
		tx.warnUncounted(run, branch.Tool, budgets)
	}
	if turn.StopAs != "" && out.Status != Completed {
		out.Status, out.Cause, out.Reason = turn.StopAs, turn.StopCause, turn.StopReason
	}
	if run.Kind.IsFlow() {
		out = tx.judge(turn, out)
	} else if run.ReviewOf != "" {
		out = judgeReview(turn, out)
	}
	if out.Status == Interrupted {
		out.Reason = tx.interruptedFor(run, turn, out)
	}
	tx.cancelRequests(turn)
	wasLive := turn.Status.Live()
	if wasLive {
		tx.closeItems(turn)
	}
	tx.get(&turn, `UPDATE turns SET status = $2, reason = $3, result = $4, input_tokens = $5, output_tokens = $6,
		cost_usd = $7, cause = $8, ended_at = clock_timestamp() WHERE id = $1 RETURNING `+turnColumns,
		turn.ID, out.Status, clean(out.Reason), clean(out.Result), out.Usage.InputTokens, out.Usage.OutputTokens, out.Usage.CostUSD, out.Cause)
	tx.exec(`UPDATE runs SET input_tokens = input_tokens + $2, output_tokens = output_tokens + $3,
		cost_usd = coalesce(cost_usd + $4, cost_usd, $4), updated_at = clock_timestamp(), unread = unread OR $5 WHERE id = $1`,
		run.ID, out.Usage.InputTokens, out.Usage.OutputTokens, out.Usage.CostUSD, out.Cause != Stopped.Cause && out.Cause != withdrawn.Cause)

	end := transcript.Body{Status: turn.Status, Reason: turn.Reason, Cause: turn.Cause, Role: turn.Role, Usage: turn.Usage, Settings: turn.Settings, Unsent: turn.Waiting}
	_, end.Failed = tx.failedCheck(run, turn)
	if turn.StartedAt != nil && turn.EndedAt != nil {
		end.Duration, end.Confined = turn.EndedAt.Sub(*turn.StartedAt), turn.Permissions == ModeSandbox
	}
	if turn.Waiting {
		tx.showPrompt(turn, true)
	} else {
		tx.emit(turn.event(turn.ID, false, transcript.EventStatus, transcript.Body{Status: turn.Status, Role: turn.Role}))
	}
	tx.emit(turn.event(turn.ID+"-end", true, transcript.EventEnd, end))
	tx.indexTurn(turn)
	tx.countEnd(turn)
	tx.notify(TopicQueue)
	if wasLive && !out.Open {
		tx.release(run, turn.BranchID, "its session closed with the turn")
	} else if wasLive && tx.exists(`SELECT FROM branches WHERE id = $1 AND closing <> ''`, turn.BranchID) {
		tx.notify(TopicSessions) // the order may have come before there was a session to close
	}
	if tx.continueCut(run, turn, out.ResetsAt) {
		return
	}

	if run.Kind.IsFlow() {
		tx.recordInFlow(run, turn, out)
	} else if run.ReviewOf != "" {
		tx.recordReview(run, turn, out)
	} else if !turn.Waiting {
		tx.queueFix(run, turn)
		tx.passOn(run, turn)
	}
}

// closeItems closes the messages and tool calls that a turn left open.
func (tx *txn) closeItems(turn Turn) {
	open := all[string](tx, `SELECT item FROM events WHERE run_id = $1 AND seq > $2 AND turn_id = $3 GROUP BY item
		HAVING bool_or(type IN ('opening', 'call')) AND NOT bool_or(type IN ('message', 'result')) ORDER BY min(seq)`,
		turn.RunID, turn.FirstSeq, turn.ID)
	for _, item := range tx.items(open) {
		text := strings.Join(item.Blocks, "") + item.Tail
		closing := turn.event(item.Item, false, transcript.EventMessage, transcript.Body{Text: text, Thinking: item.Thinking})
		if closing.Parent = item.Parent; item.Type == transcript.EventCall {
			closing.Type, closing.Call, closing.Unfinished = transcript.EventResult, item.Call, true
		}
		tx.emit(closing)
	}
}
