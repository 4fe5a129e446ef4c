package store

import (
	"cmp"
	"time"

	"github.com/lib/pq"

	"operator/store/plan"
	"operator/store/transcript"
)

// defaultMaxOps bounds a planner that was given no limit.
const defaultMaxOps = 12

// Flow is a run's checkpoint: its plan and how far that has come. It is rows
// rather than a goroutine, so it holds no slot and survives any crash.
type Flow struct {
	RunID string `db:"run_id" json:"run_id"`
	// BranchID is the branch of the planner and the synthesis.
	BranchID string `db:"branch_id" json:"branch_id"`
	Goal     string `db:"goal" json:"prompt"`
	Playbook string `db:"playbook" json:"playbook,omitempty"`
	MaxOps   int    `db:"max_ops" json:"max_ops"`
	// MaxConcurrent is 0 when only the machine's cap applies.
	MaxConcurrent int `db:"max_concurrent" json:"max_concurrent"`
	// Tools are those that a planner may name.
	Tools    pq.StringArray `db:"tools" json:"-"`
	Timeout  time.Duration  `db:"timeout" json:"-"`
	Deadline *time.Time     `db:"deadline" json:"deadline,omitempty"`
	DryRun   bool           `db:"dry_run" json:"dry_run"`
	Planned  bool           `db:"planned" json:"planned"`
	Paused   bool           `db:"paused" json:"paused"`
	// Outcome is the status that the run has, or will have when its live turns end.
	Outcome     Status  `db:"outcome" json:"outcome,omitempty"`
	Reason      string  `db:"reason" json:"reason,omitempty"`
	Synthesised bool    `db:"synthesised" json:"synthesised"`
	Ops         []Op    `db:"-" json:"ops"`
	Steers      []Steer `db:"-" json:"messages"`
}

// Op is a step of a plan and where it stands.
type Op struct {
	plan.Op
	Status Status `json:"status"`
	Reason string `json:"reason,omitempty"`
	// BranchID is empty until the op is first queued.
	BranchID string `json:"branch_id,omitempty"`
	// Degraded lets the op start without the context that it should inherit.
	Degraded bool `json:"degraded,omitempty"`
}

// Steer is a message to the ops that had not started when it was sent.
type Steer struct {
	Message string `db:"message" json:"message"`
	// ReceivedBy holds op ids, and "(planner)" or "(synthesis)" for those turns.
	ReceivedBy pq.StringArray `db:"received_by" json:"received_by"`
	CreatedAt  time.Time      `db:"created_at" json:"created_at"`
}

// Plan returns the ops as they were planned.
func (f *Flow) Plan() []plan.Op {
	ops := make([]plan.Op, len(f.Ops))
	for i, op := range f.Ops {
		ops[i] = op.Op
	}
	return ops
}

// OpsDone counts the completed ops.
func (f *Flow) OpsDone() (done int) {
	for _, op := range f.Ops {
		if op.Status == Completed {
			done++
		}
	}
	return done
}

func (f *Flow) op(id string) Op {
	for _, op := range f.Ops {
		if op.ID == id {
			return op
		}
	}
	return Op{}
}

// flowAlone returns a flow without its ops and messages, or nil once retention has removed the checkpoint.
func (tx *txn) flowAlone(runID string) *Flow {
	f := &Flow{Ops: []Op{}}
	if !tx.get(f, `SELECT run_id, branch_id, goal, playbook, max_ops, max_concurrent, tools, timeout, deadline, dry_run,
		planned, paused, outcome, reason, synthesis <> '' AS synthesised FROM flows WHERE run_id = $1`, runID) {
		return nil
	}
	return f
}

// flow is flowAlone with the ops and messages.
func (tx *txn) flow(runID string) *Flow {
	f := tx.flowAlone(runID)
	if f == nil {
		return nil
	}
	type row struct {
		Spec     string `db:"spec"`
		Status   Status `db:"status"`
		Reason   string `db:"reason"`
		BranchID string `db:"branch_id"`
		Degraded bool   `db:"degraded"`
	}
	for _, r := range all[row](tx, `SELECT spec, status, reason, branch_id, degraded FROM ops WHERE run_id = $1 ORDER BY position`, runID) {
		op := Op{Status: r.Status, Reason: r.Reason, BranchID: r.BranchID, Degraded: r.Degraded}
		tx.err = cmp.Or(tx.err, scanJSON(r.Spec, &op.Op))
		f.Ops = append(f.Ops, op)
	}
	f.Steers = all[Steer](tx, `SELECT message, received_by, created_at FROM steers WHERE run_id = $1 ORDER BY id`, runID)
	return f
}

func (tx *txn) createFlow(run Run, branchID string, n PreparedRun) {
	goal, steps := cmp.Or(n.Prepared.Goal, n.Prompt), n.Prepared.Steps
	tx.exec(`INSERT INTO flows (run_id, branch_id, goal, playbook, max_ops, max_concurrent, tools, timeout, dry_run)
		VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9)`, run.ID, branchID, clean(goal), n.Playbook,
		cmp.Or(n.MaxOps, len(steps), defaultMaxOps), n.MaxConcurrent, texts(n.Prepared.Tools), n.Timeout, n.DryRun)
	tx.startClock(run.ID)
	if steps == nil {
		tx.queueFlowTurn(Turn{RunID: run.ID, BranchID: branchID, Role: transcript.RolePlan, Prompt: goal, Schema: plan.Schema})
		return
	}
	tx.savePlan(run.ID, steps)
}

func (tx *txn) startClock(runID string) {
	tx.exec(`UPDATE flows SET deadline = now() + make_interval(secs => timeout / 1e9) WHERE run_id = $1 AND timeout > 0`, runID)
}

func (tx *txn) savePlan(runID string, ops []plan.Op) {
	for i, op := range ops {
		op.DependsOn, op.Tool = texts(op.DependsOn), CanonicalTool(op.Tool)
		tx.exec(`INSERT INTO ops (run_id, id, position, spec) VALUES ($1, $2, $3, $4)`, runID, op.ID, i, asJSON{op})
	}
	tx.exec(`UPDATE flows SET planned = true WHERE run_id = $1`, runID)
}
