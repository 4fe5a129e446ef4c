package store

import "context"

// Work is a claimed turn and what its runner needs to carry it out.
type Work struct {
	Run    Run
	Turn   Turn
	Branch Branch
	// OverCap marks a turn that has no slot, and was claimed only to fail at
	// once because its tool is unhealthy.
	OverCap bool
	// Opening is true for the first turn of its branch.
	Opening bool
	// Ancestors are the branches that this one descends from, nearest first.
	Ancestors []Branch
	// Instructions are added to the agent's system prompt.
	Instructions string
	Worktree     *Worktree
}

// Claim gives a runner the oldest turn that it may start, or nil. A run made
// while its machine was unknown takes its tool and directory from machine.
//
// The oldest turn's run is waited for rather than skipped when it is locked:
// a flow's row is locked most of the time while its other ops stream, and no
// notification would come to say that it is free again.
func (s *Store) Claim(ctx context.Context, runner Runner, machine Machine) (work *Work, err error) {
	var unhealthy []string
	for _, tool := range machine.Tools {
		if tool.Checked && !tool.Healthy && !tool.Skipped {
			unhealthy = append(unhealthy, tool.Name)
		}
	}
	err = s.change(ctx, func(tx *txn) error {
		// Counting and claiming must be one step across processes, or the cap leaks.
		tx.exec(`SELECT pg_advisory_xact_lock(hashtext('operator claim'), hashtext($1))`, runner.Machine)
		var next struct {
			Turn
			OverCap bool `db:"over_cap"`
		}
		if !tx.get(&next, `
			WITH live AS (SELECT r.dock FROM turns t JOIN runs r ON r.id = t.run_id
				WHERE t.ended_at IS NULL AND t.status IN ('running', 'awaiting_input') AND r.machine = $2)
			SELECT t.id, t.run_id, over_cap FROM turns t JOIN runs r ON r.id = t.run_id JOIN runners me ON me.id = $1,
				LATERAL (SELECT count(*) >= me.capacity AS over_cap FROM live WHERE live.dock = r.dock) slots
			WHERE t.ended_at IS NULL AND t.status = 'queued' AND NOT t.waiting AND r.machine = $2 AND NOT me.draining
				AND (NOT me.pinned OR r.id = ANY(me.pinned_runs)) AND coalesce(r.pinned_to, me.id) = me.id
				AND NOT EXISTS (SELECT FROM flows WHERE run_id = r.id AND paused)
				AND (NOT over_cap OR r.host = '' AND (SELECT tool FROM branches WHERE id = t.branch_id) = ANY($3))
			ORDER BY t.created_at LIMIT 1`, runner.ID, runner.Machine, texts(unhealthy)) {
			return nil
		}
		// The share lock keeps the runner from being declared dead until the claim is visible.
		if !tx.get(new(string), `SELECT id FROM runners WHERE id = $1 FOR KEY SHARE`, runner.ID) {
			return nil
		}
		if work = tx.claim(next.Turn, runner, machine); work == nil {
			tx.notify(TopicQueue) // it was stopped or paused meanwhile; look again
		} else {
			work.OverCap = next.OverCap
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	return work, nil
}

func (tx *txn) claim(turn Turn, runner Runner, machine Machine) *Work {
	run, err := tx.lockRun(turn.RunID)
	if err != nil || !tx.get(&turn, `UPDATE turns SET runner_id = $2, first_seq = $3, started_at = clock_timestamp()
		WHERE id = $1 AND status = 'queued' AND NOT EXISTS (SELECT FROM flows WHERE run_id = turns.run_id AND paused)
		RETURNING *`, turn.ID, runner.ID, run.LastSeq) {
		return nil
	}
	if run.Tool == "" {
		run.Tool = machine.DefaultTool
		tx.exec(`UPDATE branches SET tool = $2 WHERE run_id = $1 AND tool = ''`, run.ID, run.Tool)
	}
	if run.Dir == "" && run.Host == "" {
		run.Dir = machine.DefaultDir
	}
	work := &Work{Run: run, Worktree: tx.worktree(run.ID)}
	tx.get(&work.Instructions, `UPDATE runs SET tool = $2, dir = $3, activity = 'Starting' WHERE id = $1 RETURNING instructions`,
		run.ID, run.Tool, run.Dir)
	if run.Kind.IsFlow() && !turn.Correction {
		turn.Prompt = tx.renderInstruction(turn)
		tx.exec(`UPDATE turns SET prompt = $2 WHERE id = $1`, turn.ID, turn.Prompt)
		tx.showPrompt(turn, false)
	}
	tx.setStatus(turn, Running)
	turn.Status = Running
	work.Turn = turn
	work.Opening = !tx.exists(`SELECT FROM turns WHERE branch_id = $1 AND ended_at IS NOT NULL`, turn.BranchID)
	work.Branch, _ = tx.branch(turn.BranchID)
	for id := work.Branch.ParentID; id != ""; {
		parent, _ := tx.branch(id)
		work.Ancestors = append(work.Ancestors, parent)
		id = parent.ParentID
	}
	tx.settle(run)
	return work
}

// OwnedTurns returns the ids and stop orders of the live turns that a runner owns.
func (s *Store) OwnedTurns(ctx context.Context, runnerID string) ([]Turn, error) {
	return list[Turn](ctx, s, `SELECT id, run_id, runner_id, stop_as FROM turns
		WHERE ended_at IS NULL AND status IN ('running', 'awaiting_input') AND runner_id = $1`, runnerID)
}
