package store

import (
	"cmp"
	"context"

	"operator/store/plan"
	"operator/store/transcript"
)

// afterBudget is the prompt that continues a run which a budget stopped.
const afterBudget = "You were stopped because a budget was used up, and may go on now. Continue where you left off. Your last call may not have run; check before you repeat it."

// BudgetChange is a person's change of a budget. No agent may make one.
type BudgetChange struct {
	// Budget is the new limit in all, not an amount to add, so repeating a change is harmless. Unset, the limit stays.
	Budget Budget
	// Zone is that of a daily budget. Empty, it stays, or is this machine's.
	Zone string
	// Continue also sends on the runs that the budget stopped, and then the messages that it held behind them.
	Continue bool
}

// SetRunBudget changes a run's budget, and returns the turns that continue runs.
func (s *Store) SetRunBudget(ctx context.Context, runID string, c BudgetChange) (continued []Submission, err error) {
	if c.Budget == (Budget{}) && !c.Continue {
		return nil, Refuse(Invalid, "Name the budget, such as 5usd or 2M tokens; none removes it.")
	}
	err = s.change(ctx, func(tx *txn) error {
		runs := all[string](tx, `SELECT id FROM runs WHERE id = $1 UNION SELECT id FROM runs r WHERE cause = $2 AND $1 = ANY(started_by) AND `+leftUnfinished,
			clean(runID), transcript.CauseBudget)
		tx.exec(`SELECT FROM runs WHERE id = ANY($1) ORDER BY id FOR UPDATE`, texts(runs))
		run, err := tx.lockRun(runID)
		if err != nil {
			return err
		}
		if c.Budget.Limits() {
			tx.exec(`INSERT INTO budgets (id, run_id, spent_usd, spent_tokens) SELECT $1::text, $1::text, sum(cost_usd::numeric), coalesce(sum(input_tokens + output_tokens), 0)
				FROM turns WHERE run_id = ANY(ARRAY(SELECT id FROM runs WHERE $1::text = ANY(started_by)) || $1::text) ON CONFLICT DO NOTHING`, run.ID)
		}
		changed, err := tx.changeBudget(run.ID, c)
		if err != nil {
			return err
		}
		if changed {
			run.Terms.Budget = c.Budget
			tx.exec(`UPDATE runs SET terms = $2 WHERE id = $1`, run.ID, asJSON{run.Terms})
			tx.notice(run.ID, "The run's budget is now "+c.Budget.String()+".")
			tx.warnUncounted(run, run.Tool, tx.allowances(run.ID, ""))
		}
		if tx.settle(run); c.Continue {
			continued, err = tx.continueStopped(runs, run.ID)
		}
		return err
	})
	return continued, err
}

// SetDailyBudget changes what a project may spend in a day, and returns the turns that continue runs.
func (s *Store) SetDailyBudget(ctx context.Context, projectID string, c BudgetChange) (continued []Submission, err error) {
	if c == (BudgetChange{}) {
		return nil, Refuse(Invalid, "Name the daily budget, such as 20usd or 10M tokens; none removes it.")
	}
	zone, _, err := findZone(c.Zone)
	if err != nil {
		return nil, err
	} else if c.Zone != "" {
		c.Zone = zone
	}
	err = s.change(ctx, func(tx *txn) error {
		p, err := tx.project(projectID, "")
		if err != nil {
			return err
		}
		tx.about(p.Dir)
		runs := tx.stoppedToday(p.ID)
		tx.exec(`SELECT FROM runs WHERE id = ANY($1) ORDER BY id FOR UPDATE`, texts(runs))
		if c.Budget.Limits() {
			tx.exec(`INSERT INTO budgets (id, project_id, zone) VALUES ($1, $1, $2) ON CONFLICT DO NOTHING`, p.ID, zone)
		} else if c.Zone != "" && !c.Budget.None && !tx.exists(`SELECT FROM budgets WHERE id = $1`, p.ID) {
			return Refuse(Invalid, "The project has no daily budget; name one along with its zone.")
		}
		if _, err := tx.changeBudget(p.ID, c); err != nil {
			return err
		}
		if tx.notify(TopicProjects); c.Continue {
			continued, err = tx.continueStopped(runs, "")
		}
		return err
	})
	return continued, err
}

// changeBudget applies a change to the budget of a run or project, and reports whether its limits are others now.
func (tx *txn) changeBudget(id string, c BudgetChange) (changed bool, err error) {
	for _, a := range tx.budgetsWhere(`id = $1 FOR UPDATE`, id) {
		changed = c.Budget != Budget{} && c.Budget != a.Budget()
		tx.notify(TopicSpending)
		tx.waitsChanged()
		if c.Budget.None {
			tx.exec(`DELETE FROM budgets WHERE id = $1`, id)
			break
		}
		if a.Zone = cmp.Or(c.Zone, a.Zone); changed {
			a.USD, a.Tokens = c.Budget.USD, c.Budget.Tokens
		}
		if tx.reckon(&a); c.Continue && a.State == BudgetUsedUp {
			return false, Refuse(Conflict, "That leaves nothing to go on with: %s is spent. Name a larger budget, such as %s.", a.Progress(), a.Raised())
		}
		tx.saveBudget(a)
	}
	return changed, nil
}

// stoppedToday returns the runs of a project that its daily budget stopped in the last day, and that are still to go on.
func (tx *txn) stoppedToday(projectID string) []string {
	return all[string](tx, `SELECT id FROM runs r WHERE project_id = $1 AND updated_at > now() - interval '1 day' AND cause = $2 AND `+leftUnfinished+` ORDER BY created_at`,
		projectID, transcript.CauseDailyBudget)
}

// leftUnfinished is true of an ended run r unless a person has put it away, closed its worktree or landed another attempt.
const leftUnfinished = `NOT r.archived AND r.urgency = 0 AND NOT EXISTS (SELECT FROM worktrees WHERE run_id = r.id AND state <> 'open')
	AND NOT EXISTS (SELECT FROM runs o WHERE o.attempt_of <> '' AND o.attempt_of = r.attempt_of AND o.id <> r.id AND o.attempt_landed)`

// AwaitsBudget reports whether a budget stopped the run in work that can go on. Its worktree may be nil.
func (r Run) AwaitsBudget(w *Worktree) bool {
	return OverBudget(r.Cause) && r.Pruned == "" && (w == nil || w.State == TreeOpen)
}

// continueStopped sends on those of the locked runs that a budget stopped. One that can go no further
// is left as it is, and is a reason to refuse only if it is the one named.
func (tx *txn) continueStopped(runIDs []string, named string) (continued []Submission, err error) {
	for _, id := range runIDs {
		run, err := tx.lockRun(id)
		if err != nil || !OverBudget(run.Cause) {
			continue
		}
		var cut Turn
		tx.get(&cut, selectTurns+`WHERE run_id = $1 AND cause = $2 ORDER BY ended_at DESC LIMIT 1`, id, run.Cause)
		turn, err := tx.continueAfterBudget(run, cut)
		if err != nil && id == named {
			return nil, err
		} else if err != nil {
			continue
		}
		continued = append(continued, Submission{RunID: id, BranchID: turn.BranchID, TurnID: turn.ID})
		// What a Stop or a failure had held before stays held.
		tx.exec(`UPDATE turns t SET held = false WHERE branch_id = $1 AND held AND ended_at IS NULL AND NOT EXISTS (SELECT FROM turns
			WHERE branch_id = $1 AND NOT waiting AND ended_at > t.created_at AND status <> 'completed' AND cause NOT IN ($2, $3))`,
			cut.BranchID, transcript.CauseBudget, transcript.CauseDailyBudget)
		tx.settle(run)
	}
	return continued, nil
}

// continueAfterBudget queues what follows a turn that a budget stopped.
func (tx *txn) continueAfterBudget(run Run, cut Turn) (Turn, error) {
	if !run.Kind.IsFlow() || !cut.planned() {
		return tx.instruct(run, NewTurn{RunID: run.ID, BranchID: cut.BranchID, Prompt: afterBudget, Timeout: cut.Timeout,
			Lasting: cut.Lasting, Switches: Switches{Plan: new(cut.Plan)}})
	}
	flow := tx.flow(run.ID)
	switch {
	case flow == nil:
		return Turn{}, errCheckpointPruned
	case flow.Planned:
		return Turn{}, tx.resumeFlow(run, flow, Resume{RunID: run.ID})
	}
	if err := tx.checkWorktreeOpen(run.ID); err != nil {
		return Turn{}, err
	}
	tx.exec(`UPDATE flows SET outcome = '', reason = '' WHERE run_id = $1`, run.ID)
	tx.startClock(run.ID)
	tx.queueFlowTurn(Turn{RunID: run.ID, BranchID: flow.BranchID, Role: transcript.RolePlan, Prompt: flow.Goal, Schema: plan.Schema})
	return Turn{}, nil
}

// Errand is work that a run's agent wants done by another.
type Errand struct {
	// RunID is the run that would be sent a message. Otherwise a new one would work at Place.
	RunID string
	Place Place
	// Scheduled work outlasts the agent's run.
	Scheduled bool
}

// CheckErrand refuses work that would not count towards every budget of the run whose agent asks for it.
func (s *Store) CheckErrand(ctx context.Context, callerID string, e Errand) error {
	return s.view(ctx, func(tx *txn) error {
		for _, a := range tx.allowances(callerID, "") {
			var counts bool
			switch {
			case e.RunID != "":
				counts = tx.exists(`SELECT FROM runs r WHERE r.id = $1 AND $2 = ANY(`+payers+`)`, e.RunID, a.RunID+a.ProjectID)
			case a.Daily():
				counts = tx.projectAt(e.Place).ID == a.ProjectID
			default:
				counts = !e.Scheduled
			}
			if !counts {
				return Refuse(Conflict, "%s is %s, and this work would not count towards it. Ask the user to start it.", a.name(callerID), a.Budget())
			}
		}
		return nil
	})
}
