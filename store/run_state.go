package store

import (
	"cmp"
	"context"
	"slices"
)

// RunState is everything about a run but its events, at one instant.
type RunState struct {
	Run      Run
	Branches []Branch
	// InFlight holds the queued and live turns, oldest first, follow-ups included.
	InFlight []Turn
	// Requests holds the pending requests, oldest first.
	Requests []Request
	// Files lists what the agents' edit tools wrote.
	Files []string
	// Flow, Worktree and Ticket are nil for a run that has none.
	Flow     *Flow
	Worktree *Worktree
	Ticket   *Ticket
	// CannotContinue says why the run takes no follow-up or, for a flow, cannot
	// be resumed now. It is empty when it can.
	CannotContinue string
}

// RunState reads a run's state.
func (s *Store) RunState(ctx context.Context, id string) (state RunState, err error) {
	err = s.view(ctx, func(tx *txn) error {
		state, err = tx.runState(id)
		return err
	})
	return state, err
}

func (tx *txn) runState(id string) (RunState, error) {
	run, err := tx.run1(id, "")
	if err != nil {
		return RunState{}, err
	}
	state := RunState{
		Run:      run,
		Branches: tx.branches(id),
		InFlight: tx.turnsInFlight(id),
		Requests: tx.pendingRequests(id),
		Files:    all[string](tx, `SELECT path FROM changed_files WHERE run_id = $1 ORDER BY path`, id),
		Worktree: tx.worktree(id),
	}
	if run.Kind == KindTicket {
		state.Ticket = tx.ticketOf(id)
	}
	if run.Kind.IsFlow() {
		state.Flow = tx.flow(id)
		err = tx.checkResume(run, state.Flow, false)
	} else {
		for _, branch := range state.Branches {
			if err = cmp.Or(tx.checkFollowUp(run, branch), tx.checkToolKnown(run, branch.Tool)); err == nil {
				break
			}
		}
	}
	if err != nil {
		state.CannotContinue = err.Error()
	}
	return state, nil
}

// checkToolKnown says when the runners that would take a follow-up lack its tool.
// A follow-up is not refused for this, since a command's own runner may have the tool.
func (tx *txn) checkToolKnown(run Run, tool string) error {
	var m Machine
	if !run.Status.Idle() || !tx.get(&m, selectMachines+`WHERE name = $1`, run.Machine) || !m.Served || tool == "" ||
		slices.ContainsFunc(m.Tools, func(t Tool) bool { return t.Name == tool && !t.Skipped }) {
		return nil
	}
	return Refuse(Conflict, "This run cannot be continued, because %s has no tool %q. Add its config, then re-check on the Tools page.", run.Machine, tool)
}
