package store

import (
	"cmp"
	"context"
	"slices"

	"operator/store/transcript"
)

// RunState is everything about a run but its events, at one instant.
type RunState struct {
	Run   Run
	Setup Setup
	// TrustedSince is true if the project was trusted after a turn whose Setup lacked that.
	TrustedSince bool
	Branches     []Branch
	// InFlight holds the queued and live turns, oldest first, follow-ups included.
	InFlight []Turn
	// Requests holds the pending requests, oldest first.
	Requests []Request
	// Tasks holds the running background tasks and the latest ended ones, oldest first.
	Tasks []Task
	// Servers are those that listen in the run's sandboxes.
	Servers []Server
	// Check is the latest, or nil. Commands and Services are a worktree's.
	Check    *Check
	Commands Commands
	Services []Service
	// Todos holds the latest to-do list of each branch that has one.
	Todos map[string][]transcript.Todo
	// Files lists what the agents' edit tools wrote.
	Files []string
	// Budgets are those that it spends.
	Budgets []Allowance
	// Restorable is true once a turn has had a restore point.
	Restorable bool
	// Flow, Worktree and Ticket are nil for a run that has none.
	Flow     *Flow
	Worktree *Worktree
	Ticket   *Ticket
	// Pull is nil until one is asked for. Subject is read for an open worktree.
	Pull    *PullRequest
	Subject PullSubject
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
	run, err := tx.run1(id)
	if err != nil {
		return RunState{}, err
	}
	state := RunState{
		Run:      run,
		Branches: tx.branches(id),
		InFlight: tx.turnsInFlight(id),
		Requests: tx.pendingRequests(id),
		Tasks:    tx.tasks(id),
		Todos:    tx.todos(id),
		Files:    all[string](tx, `SELECT path FROM changed_files WHERE run_id = $1 ORDER BY path`, id),
		Worktree: tx.worktree(id),
	}
	if state.Mode() == ModeSandbox {
		state.Servers = all[Server](tx, `SELECT port, url FROM servers WHERE run_id = $1 ORDER BY port`, id)
	}
	state.Budgets = tx.shownAllowances(run)
	state.Restorable = tx.exists(`SELECT FROM restore_points WHERE run_id = $1`, id)
	if state.Check = tx.lastCheck(id); state.Worktree != nil {
		tx.get(&state.Commands, `SELECT commands FROM runs WHERE id = $1`, id)
		state.Services = tx.services(id, state.Commands)
	}
	tx.get(&state.Setup, `SELECT setup FROM runs WHERE id = $1`, id)
	if state.Setup.Trust == Untrusted || state.Setup.Trust == Lapsed {
		state.TrustedSince = tx.exists(`SELECT FROM projects WHERE id = $1 AND trusted_at > (SELECT max(started_at) FROM turns WHERE run_id = $2)`, run.ProjectID, id)
	}
	if w := state.Worktree; w != nil {
		if state.Pull = tx.pullRequest(id); w.State == TreeOpen {
			state.Subject = tx.pullSubject(id)
		}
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
