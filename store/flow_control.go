package store

import (
	"context"
	"fmt"

	"operator/store/transcript"
)

// control runs fn on a flow's checkpoint with its run locked.
func (s *Store) control(ctx context.Context, runID string, fn func(tx *txn, run Run, flow *Flow) error) error {
	return s.changeRun(ctx, runID, func(tx *txn, run Run) error {
		if !run.Kind.IsFlow() {
			return Refuse(Conflict, "This control is for flows and plays, and the run's kind is %s. It can be stopped, or sent a follow-up.", run.Kind)
		}
		flow := tx.flow(runID)
		if flow == nil {
			return errCheckpointPruned
		}
		return fn(tx, run, flow)
	})
}

var errCheckpointPruned = Refuse(Conflict, "This flow can no longer be resumed: retention removed its checkpoint.")

func (f *Flow) checkGoing(control string) error {
	if f.Outcome != "" {
		return Refuse(Conflict, "This flow cannot be %s, because it has ended as %s.", control, f.Outcome)
	}
	return nil
}

// PauseFlow lets running ops finish and starts no more.
func (s *Store) PauseFlow(ctx context.Context, runID string) error {
	return s.control(ctx, runID, func(tx *txn, _ Run, flow *Flow) error {
		if err := flow.checkGoing("paused"); err != nil || flow.Paused {
			return err
		}
		tx.exec(`UPDATE flows SET paused = true WHERE run_id = $1`, runID)
		tx.notice(runID, "Paused: running ops finish, and no more start.")
		return nil
	})
}

// UnpauseFlow lifts a pause.
func (s *Store) UnpauseFlow(ctx context.Context, runID string) error {
	return s.control(ctx, runID, func(tx *txn, _ Run, flow *Flow) error {
		switch {
		case !flow.Paused && flow.Outcome != "":
			return Refuse(Conflict, `This flow is not paused: it has ended as %s. "operator flow --resume %s" continues it.`, flow.Outcome, runID)
		case !flow.Paused:
			return Refuse(Conflict, "This flow is not paused.")
		}
		tx.exec(`UPDATE flows SET paused = false WHERE run_id = $1`, runID)
		tx.notice(runID, "The pause was lifted.")
		tx.notify(TopicQueue)
		return nil
	})
}

// SteerFlow sends a message to every op that has not started, and to the synthesis.
// Repeating the latest message adds nothing, but an earlier one may have been overruled since.
func (s *Store) SteerFlow(ctx context.Context, runID, message string) error {
	message, err := checkText("message", message)
	if err != nil {
		return err
	}
	return s.control(ctx, runID, func(tx *txn, _ Run, flow *Flow) error {
		if err := flow.checkGoing("steered"); err != nil {
			return err
		}
		if tx.exists(`SELECT FROM turns WHERE run_id = $1 AND role = 'synthesis' AND status IN ('running', 'awaiting_input')`, runID) {
			return Refuse(Conflict, "No op is left to receive the message: the synthesis has started.")
		}
		size := len(message)
		for _, steer := range flow.Steers {
			size += len(steer.Message)
		}
		switch last := len(flow.Steers) - 1; {
		case last >= 0 && flow.Steers[last].Message == message:
			return nil
		case size > MaxPrompt:
			return Refuse(TooLarge, "Every op is given all of a flow's messages, and this one takes them past the limit of 256 KiB; put it in a file, and name that.")
		}
		tx.exec(`INSERT INTO steers (run_id, message) VALUES ($1, $2)`, runID, message)
		tx.notice(runID, "Message for the ops that have not started: "+message)
		return nil
	})
}

func (s *Store) timeOutFlow(ctx context.Context, runID string) error {
	return s.control(ctx, runID, func(tx *txn, run Run, flow *Flow) error {
		if tx.exists(`SELECT FROM flows WHERE run_id = $1 AND outcome = '' AND deadline <= now()`, runID) {
			tx.stopAll(run, Ending{TimedOut, transcript.CauseTimeout, fmt.Sprintf("The flow reached its timeout of %s. Continue it to go on.", flow.Timeout)})
		}
		return nil
	})
}

// Resume asks for a flow's saved plan to be replayed.
type Resume struct {
	RunID string
	// AllowDegraded lets an op start empty when the context it should inherit is gone.
	AllowDegraded bool
	// Pin is as in NewRun.
	Pin string
}

// ResumeFlow tries every op that has not completed again, in the same run. A pause stays in force.
func (s *Store) ResumeFlow(ctx context.Context, r Resume) error {
	return s.control(ctx, r.RunID, func(tx *txn, run Run, flow *Flow) error { return tx.resumeFlow(run, flow, r) })
}

func (tx *txn) resumeFlow(run Run, flow *Flow, r Resume) error {
	if err := tx.checkResume(run, flow, r.Pin != ""); err != nil {
		return err
	}
	for _, op := range flow.Ops {
		if err := tx.restoreContext(flow, op, r.AllowDegraded); err != nil {
			return err
		}
	}
	if flow.Outcome != "" {
		tx.exec(`UPDATE ops SET status = 'pending', reason = '' WHERE run_id = $1 AND status <> 'completed'`, run.ID)
		tx.exec(`UPDATE flows SET outcome = '', reason = '', dry_run = false WHERE run_id = $1`, run.ID)
	}
	tx.startClock(run.ID)
	tx.pin(run, r.Pin)
	tx.notice(run.ID, fmt.Sprintf("Resume accepted, with %d of %d ops already completed.", flow.OpsDone(), len(flow.Ops)))
	return nil
}

// checkResume says why a flow cannot be resumed. A caller that brings its own
// runner may take over an active flow that no runner serves.
func (tx *txn) checkResume(run Run, flow *Flow, bringsRunner bool) error {
	active := !run.Status.Ended() && (!bringsRunner || run.Status.Live() ||
		tx.exists(`SELECT FROM runners n, runs r WHERE r.id = $1 AND n.machine = r.machine AND (NOT n.pinned OR n.id = r.pinned_to)`, run.ID))
	switch {
	case flow == nil:
		return errCheckpointPruned
	case active && flow.Paused && flow.Outcome == "":
		return Refuse(Conflict, `This flow is only paused; "operator ctl resume %s" lifts the pause.`, run.ID)
	case active:
		return Refuse(Conflict, "This flow is still active; wait for it to end, or stop it first.")
	case !flow.Planned:
		return Refuse(Conflict, "This flow has no checkpoint, because it was never planned. Start it again.")
	case flow.Outcome == Completed && !flow.DryRun:
		return Refuse(Conflict, "This flow has completed, so there is nothing to resume.")
	}
	return tx.checkWorktreeOpen(run.ID)
}

// restoreContext refuses an op whose inherited context is gone, or lets it start empty.
func (tx *txn) restoreContext(flow *Flow, op Op, allowDegraded bool) error {
	if op.Status == Completed || !op.InheritContext || len(op.DependsOn) == 0 || op.Degraded {
		return nil
	}
	own, _ := tx.branch(op.BranchID)
	source, _ := tx.branch(flow.op(op.DependsOn[0]).BranchID)
	if own.SnapshotSize > 0 && !own.SnapshotGone || !source.SnapshotGone {
		return nil
	}
	if !allowDegraded {
		return Refuse(Conflict, "Op %s inherits the context of %s, whose snapshot is gone. Resume with --allow-degraded-context to let it start empty.",
			op.ID, op.DependsOn[0])
	}
	tx.exec(`UPDATE ops SET degraded = true, branch_id = '' WHERE run_id = $1 AND id = $2`, flow.RunID, op.ID)
	tx.notice(flow.RunID, fmt.Sprintf("Op %s starts without the context of %s, whose snapshot is gone.", op.ID, op.DependsOn[0]))
	return nil
}
