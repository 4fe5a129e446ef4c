package store

import (
	"cmp"
	"context"
	"strings"
	"time"

	"operator/store/transcript"
)

// Commands are those of a workspace's .operator/project.toml.
type Commands struct {
	Setup    string            `json:"setup,omitempty"`
	Check    string            `json:"check,omitempty"`
	Services map[string]string `json:"services,omitempty"`
}

// Scan implements sql.Scanner.
func (c *Commands) Scan(src any) error { return scanJSON(src, c) }

// SaveCommands records what a run's project file offers, so that a page can. It says nothing of trust.
func (s *Store) SaveCommands(ctx context.Context, runID string, c Commands) error {
	return s.change(ctx, func(tx *txn) error {
		if tx.exec(`UPDATE runs SET commands = $2 WHERE id = $1 AND commands <> $2`, runID, asJSON{c}) > 0 {
			tx.notify(TopicState(runID))
		}
		return nil
	})
}

// CheckResult is what came of a check.
type CheckResult string

// The results. CheckUnderway includes the wait for its request.
const (
	CheckUnderway CheckResult = "running"
	CheckPassed   CheckResult = "passed"
	CheckFailed   CheckResult = "failed"
	NotChecked    CheckResult = "not_checked"
)

// Check is one run of the command that says whether the work is good. It is the last
// part of a turn, or all of one with RoleCheck, so it has that turn's slot, Stop and fate.
type Check struct {
	TurnID  string `db:"turn_id" json:"turn_id"`
	Command string `db:"command" json:"command"`
	// Tree is that of ChangesInAll that the result holds for, if there was one.
	Tree   string      `db:"tree" json:"tree,omitempty"`
	Result CheckResult `db:"result" json:"result"`
	// Reason says how it failed, or why it did not run.
	Reason string `db:"reason" json:"reason,omitempty"`
	// Output is the end of what it printed.
	Output   string        `db:"output" json:"output,omitempty"`
	Duration time.Duration `db:"duration" json:"duration_ns,omitempty"`
	// Outdated is true once the files have changed.
	Outdated bool `db:"outdated" json:"outdated,omitempty"`
}

// Failed reports whether there is a check, and it failed.
func (c *Check) Failed() bool { return c != nil && c.Result == CheckFailed }

// Words are the result as people read it.
func (r CheckResult) Words() string {
	if r == NotChecked {
		return "Not checked"
	}
	return "Check " + string(r)
}

// lastCheck returns a run's latest check, or nil.
func (tx *txn) lastCheck(runID string) *Check {
	var row struct {
		Check
		Over bool `db:"over"`
	}
	if !tx.get(&row, `SELECT turn_id, command, c.tree, c.result, c.reason, output, duration, t.ended_at IS NOT NULL AS "over",
			`+checkOutdated+` AS outdated
		FROM checks c JOIN turns t ON t.id = turn_id WHERE c.run_id = $1 ORDER BY c.created_at DESC LIMIT 1`, runID) {
		return nil
	}
	if row.Over && row.Result == CheckUnderway {
		row.Result, row.Reason = NotChecked, "Its turn ended first."
	}
	return &row.Check
}

// SaveCheck records where a claimed turn's check stands.
func (s *Store) SaveCheck(ctx context.Context, claimed Turn, c Check) error {
	return s.change(ctx, func(tx *txn) error {
		run, _, err := tx.lockOwned(claimed)
		if err != nil {
			return err
		}
		tx.exec(`INSERT INTO checks (turn_id, run_id, command, tree, result, reason, output, duration) VALUES ($1, $2, $3, $4, $5, $6, $7, $8)
			ON CONFLICT (turn_id) DO UPDATE SET tree = $4, result = $5, reason = $6, output = $7, duration = $8`,
			claimed.ID, run.ID, clean(c.Command), c.Tree, c.Result, clean(c.Reason), clean(c.Output), c.Duration)
		tx.settle(run)
		return nil
	})
}

// NewCheck asks for a check now.
type NewCheck struct {
	RunID string
	// Command, which only a person may give, becomes the run's check.
	Command string
	// Pin is as in NewRun.
	Pin string
}

// StartCheck queues a turn that only checks. Asked again meanwhile, it returns the same turn.
func (s *Store) StartCheck(ctx context.Context, n NewCheck) (Submission, error) {
	var turn Turn
	n.Command = strings.TrimSpace(n.Command)
	err := s.changeRun(ctx, n.RunID, func(tx *txn, run Run) error {
		if tx.get(&turn, selectTurns+`WHERE run_id = $1 AND ended_at IS NULL AND role = $2`, run.ID, transcript.RoleCheck) &&
			(n.Command == "" || n.Command == run.CheckCommand) {
			return nil
		}
		switch w := tx.worktree(run.ID); {
		case !run.Status.Ended():
			return Refuse(Conflict, "This run is still active; wait for it to end, or stop it first.")
		case w != nil && w.State != TreeOpen:
			return Refuse(Conflict, "There is nothing to check, because this run's worktree is %s.", w.State)
		case run.Pruned != "" || tx.exists(`SELECT FROM flows WHERE run_id = $1 AND paused`, run.ID):
			return Refuse(Conflict, "A run that is paused, or that retention has pruned, cannot be checked.")
		}
		if err := checkCheck(cmp.Or(n.Command, "true"), run.Host); err != nil {
			return err
		}
		run.Terms.CheckCommand = cmp.Or(n.Command, run.CheckCommand)
		tx.exec(`UPDATE runs SET terms = $2 WHERE id = $1`, run.ID, asJSON{run.Terms})
		turn = tx.queueCheck(run, "The work is checked on request.")
		tx.pin(run, n.Pin)
		return nil
	})
	return Submission{RunID: n.RunID, BranchID: turn.BranchID, TurnID: turn.ID}, err
}

func (tx *txn) queueCheck(run Run, why string) Turn {
	turn := Turn{RunID: run.ID, Role: transcript.RoleCheck, Prompt: why, Permissions: run.Permissions}
	tx.get(&turn.BranchID, `SELECT branch_id FROM turns WHERE run_id = $1 ORDER BY created_at DESC LIMIT 1`, run.ID)
	return tx.queueTurn(turn)
}

func checkCheck(command, host string) error {
	if command != "" && host != "" {
		return Refuse(Invalid, "Checks are not offered over SSH; start a runner on %s to get them.", host)
	}
	return checkLine("check", command, 4096)
}
