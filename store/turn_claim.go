package store

import (
	"context"
	"time"

	"operator/store/transcript"
)

// Work is a claimed turn and what its runner needs to carry it out.
type Work struct {
	Run    Run
	Turn   Turn
	Branch Branch
	// OverCap marks a turn that has no slot, and was claimed only to fail at
	// once because its tool is unhealthy.
	OverCap bool
	// Probes marks a turn whose account is under an AccountHold.
	Probes bool
	// Queued is how much of the turn's timeout passed in the queue.
	Queued time.Duration
	// Fresh is true if no conversation comes before the turn, on its branch or elsewhere.
	Fresh bool
	// Ancestors are the branches that this one descends from, nearest first.
	Ancestors []Branch
	// Instructions are added to the agent's system prompt. Only a ticket's run from database version 3 has any.
	Instructions string
	Worktree     *Worktree
	// Budgets are those that the turn spends.
	Budgets []Allowance
}

// withSlots counts the slots that are taken on the machine $2, or promised to a recalled turn.
const withSlots = `WITH taken AS (SELECT count(*) FILTER (WHERE r.dock) AS dock, count(*) FILTER (WHERE NOT r.dock) AS fleet
	FROM turns t, LATERAL (SELECT dock FROM runs WHERE id = t.run_id AND machine = $2 OFFSET 0) r
	WHERE t.ended_at IS NULL AND t.status IN ('running', 'awaiting_input') AND (NOT t.parked OR t.recalled_at IS NOT NULL)) `

// worthLooking has a row if the queue is worth walking, which says for what. On a busy machine it is not, unless a turn there
// may need none of the fleet's slots.
const worthLooking = withSlots + `SELECT EXISTS (SELECT FROM merges WHERE machine = $2 AND NOT ended) AS checks,
		EXISTS (SELECT FROM turns WHERE ` + isNext + ` AND ` + isBegun + `) AS begun
	FROM taken, runners me WHERE me.id = $1 AND EXISTS (SELECT FROM turns WHERE ` + isNext + `) AND (taken.fleet < me.capacity
	OR EXISTS (SELECT FROM runs WHERE dock AND NOT archived AND urgency > 0)
	OR EXISTS (SELECT FROM runs WHERE tool = ANY($3) AND NOT archived AND urgency > 0)
	OR EXISTS (SELECT FROM runs WHERE kind IN ('flow', 'play', 'show-play') AND NOT archived AND urgency > 0))`

const (
	isNext  = `ended_at IS NULL AND status = 'queued' AND NOT waiting`
	isBegun = `(fix_round > 0 OR continues <> '' OR correction)`
)

// The queries for the next turn. A Merge all's check goes first, since a person waits for it and the runs behind it do too.
// Then work that has begun is finished before other work is begun. A turn that its account has refused
// twice in a row takes its place in the queue: the fault may lie with its own model or key, and then it must not be every probe.
var (
	nextCheck = oldestOf(`id = ANY(ARRAY(SELECT turn_id FROM merges WHERE machine = $2 AND NOT ended))`)
	nextBegun = oldestOf(isBegun + ` AND NOT EXISTS (
		SELECT FROM turns again, turns first WHERE again.id = turns.continues AND first.id = again.continues
			AND again.cause IN ('usage_limit', 'logged_out') AND first.cause = again.cause OFFSET 0)`)
	nextTurn = oldestOf(`true`)
)

// oldestOf selects the oldest such turn that the runner $1 may start. $3 has its unhealthy tools.
// The OFFSETs make it walk the queue in order and stop at the first, whatever the planner expects of the queue's length.
func oldestOf(such string) string {
	return withSlots + `SELECT t.id, t.run_id, t.deferred, over_cap
	FROM (SELECT * FROM turns WHERE ` + isNext + ` AND ` + such + ` ORDER BY created_at OFFSET 0) t, LATERAL (
		SELECT over_cap FROM runs r, branches b, runners me,
			LATERAL (SELECT CASE WHEN r.dock THEN dock ELSE fleet END >= me.capacity AS over_cap FROM taken) slots
		WHERE r.id = t.run_id AND b.id = t.branch_id AND me.id = $1 AND r.machine = $2 AND NOT me.draining
			AND (NOT me.pinned OR r.id = ANY(me.pinned_runs)) AND coalesce(r.pinned_to, me.id) = me.id
			AND NOT EXISTS (SELECT FROM flows WHERE run_id = r.id AND paused)
			AND b.closing = '' AND (b.holder = me.id OR b.holder = '' AND ` + suitsRunner + `)
			AND ` + notBeingRewound + `
			AND (NOT over_cap OR r.host = '' AND b.tool = ANY($3))
			AND NOT EXISTS (` + heldBack + `) OFFSET 0) startable
	ORDER BY t.created_at LIMIT 1`
}

// Claim gives a runner the oldest turn that it may start, or nil. A run made
// while its machine was unknown takes its tool and directory from machine.
//
// The oldest turn's run is waited for rather than skipped when it is locked:
// a flow's row is locked most of the time while its other ops stream, and no
// notification would come to say that it is free again.
func (s *Store) Claim(ctx context.Context, runner Runner, machine Machine) (work *Work, err error) {
	if s.Trouble().Full { // what the turn said could not be stored
		return nil, nil
	}
	var unhealthy []string
	for _, tool := range machine.Tools {
		if tool.Checked && !tool.Healthy && !tool.Skipped {
			unhealthy = append(unhealthy, tool.Name)
		}
	}
	err = s.change(ctx, func(tx *txn) error {
		tx.lockClaims(runner.Machine)
		var next struct {
			Turn
			OverCap  bool `db:"over_cap"`
			Deferred bool `db:"deferred"`
		}
		args := []any{runner.ID, runner.Machine, texts(unhealthy)}
		var may struct{ Checks, Begun bool }
		found := tx.get(&may, worthLooking, args...) &&
			(may.Checks && tx.get(&next, nextCheck, args...) || may.Begun && tx.get(&next, nextBegun, args...) || tx.get(&next, nextTurn, args...))
		if !found {
			return nil
		}
		// The share lock keeps the runner from being declared dead until the claim is visible.
		if !tx.get(new(string), `SELECT id FROM runners WHERE id = $1 FOR KEY SHARE`, runner.ID) {
			return nil
		}
		if work = tx.claim(next.Turn, runner, machine); work == nil {
			tx.notify(TopicQueue) // it was stopped or paused meanwhile; look again
		} else if work.OverCap = next.OverCap; !next.Deferred {
			work.Queued = work.Turn.StartedAt.Sub(work.Turn.CreatedAt)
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
			AND EXISTS (SELECT FROM branches WHERE id = turns.branch_id AND closing = '' AND holder IN ('', $2))
		RETURNING `+turnColumns, turn.ID, runner.ID, run.LastSeq) {
		return nil
	}
	if !runner.Pinned && (run.Tool == "" || run.Dir == "") { // the defaults are the whole machine's, whichever runner claims
		tx.get(&machine, selectMachines+`WHERE name = $1`, runner.Machine)
	}
	if run.Tool == "" {
		run.Tool = machine.DefaultTool
		tx.exec(`UPDATE branches SET tool = $2 WHERE run_id = $1 AND tool = ''`, run.ID, run.Tool)
	}
	if run.Dir == "" && run.Host == "" {
		run.Dir = machine.DefaultDir
	}
	work := &Work{Run: run, Worktree: tx.worktree(run.ID)}
	tx.get(&work.Instructions, `UPDATE runs SET tool = $2, dir = $3, words = $4::tsvector, activity = 'Starting' WHERE id = $1 RETURNING instructions`,
		run.ID, run.Tool, run.Dir, runVector(run.Title, run.Dir))
	if run.Kind.IsFlow() && !turn.Correction && turn.FixRound == 0 && turn.planned() {
		if turn.Prompt = tx.renderInstruction(turn); turn.Continues != "" {
			turn.Prompt = continuing(turn.Prompt)
		}
		tx.exec(`UPDATE turns SET prompt = $2 WHERE id = $1`, turn.ID, turn.Prompt)
		tx.showPrompt(turn, false)
	}
	tx.setStatus(turn, Running)
	turn.Status = Running
	work.Turn = turn
	tx.countStart(turn)
	tx.exec(`UPDATE branches SET holder = $2 WHERE id = $1 AND holder <> $2`, turn.BranchID, runner.ID)
	work.Branch, _ = tx.branch(turn.BranchID)
	if work.Budgets = tx.allowances(run.ID, ""); turn.Role != transcript.RoleCheck {
		tx.warnUncounted(run, work.Branch.Tool, work.Budgets)
	}
	work.Probes = tx.beginProbe(run, work.Branch.Tool, turn)
	work.Fresh = work.Branch.ParentID == "" && work.Branch.SessionID == "" && !tx.exists(`SELECT FROM turns WHERE branch_id = $1 AND ended_at IS NOT NULL
		UNION ALL SELECT FROM forked_runs WHERE run_id = $2`, turn.BranchID, run.ID)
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
