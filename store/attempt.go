package store

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"
)

// maxSummary bounds the characters of an answer that a comparison holds.
const maxSummary = 2000

// Attempt is one of several tries at one task. Each is a run with a worktree of its own, from the same commit.
type Attempt struct {
	Run
	Worktree *Worktree `json:"worktree"`
	Check    *Check    `json:"check,omitempty"`
	Files    int       `json:"files"`
	Added    int       `json:"added"`
	Removed  int       `json:"removed"`
	// Duration adds up its turns that have ended, checks included.
	Duration time.Duration `db:"duration" json:"duration_ns"`
	// Summary is the beginning of its last answer.
	Summary string    `db:"summary" json:"summary,omitempty"`
	Changes ChangeSet `json:"-"`
}

// Passes reports whether the attempt has completed, and its files as they are have passed their check.
func (a Attempt) Passes() bool { return a.Status == Completed && a.CheckResult == CheckPassed }

// Keepable reports whether the attempt has landed, or still can.
func (a Attempt) Keepable() bool {
	return a.AttemptLanded || a.Worktree.State == TreeOpen || a.Worktree.State == TreeMerging
}

// rank is lowest for the attempt that is most worth a look.
func (a Attempt) rank() int {
	worthy := a.Status == Completed && a.Files > 0
	return slices.Index([]bool{a.AttemptLanded, a.Keepable() && a.Passes() && worthy, a.Keepable() && a.Passes(), a.Keepable() && !a.Status.Ended(),
		a.Keepable() && worthy && !a.Check.Failed(), a.Keepable() && worthy, a.Keepable() && a.Status == Completed, a.Keepable(), true}, true)
}

// Agent is the run's TOOL or TOOL/MODEL.
func (r Run) Agent() string {
	if r.Model == "" {
		return r.Tool
	}
	return r.Tool + "/" + r.Model
}

// Caption is the run's title in a list, where attempts need telling apart.
func (r Run) Caption() string {
	if r.Attempt == 0 {
		return r.Title
	}
	return fmt.Sprintf("Attempt %d: %s", r.Attempt, r.Title)
}

// Attempts are those at one task: any that has landed, then those that pass, then the rest.
type Attempts []Attempt

// Others returns those that keeping one would discard.
func (all Attempts) Others(runID string) Attempts {
	return slices.DeleteFunc(slices.Clone(all), func(a Attempt) bool {
		return a.ID == runID || a.AttemptLanded || a.Worktree.State == TreeMerged || a.Worktree.State == TreeDiscarded
	})
}

// CheckEnded refuses to discard attempts while one of them is at work.
func (all Attempts) CheckEnded() error {
	for _, a := range all {
		if !a.Status.Ended() {
			return Refuse(Conflict, "Attempt %d (%s) is still active, so none was discarded; wait for it to end, or stop it first.", a.Attempt, a.ID)
		}
	}
	return nil
}

// Digest differs once any attempt has had another turn or has other files.
func (all Attempts) Digest() string {
	var parts []string
	for _, a := range all {
		parts = append(parts, fmt.Sprint(a.ID, a.UpdatedAt.UnixMicro(), a.Changes.Tree))
	}
	slices.Sort(parts)
	return shortDigest(parts...)
}

// Attempts compares the attempts at the task that a run is one of.
func (s *Store) Attempts(ctx context.Context, runID string) (attempts Attempts, err error) {
	err = s.view(ctx, func(tx *txn) error {
		attempts, err = tx.attempts(runID)
		return err
	})
	return attempts, err
}

// ofTask selects from runs r the attempts beside run $1, even if that was the first and has been deleted.
const ofTask = `r.attempt_of <> '' AND r.attempt_of = coalesce((SELECT attempt_of FROM runs WHERE id = $1), $1) ORDER BY r.attempt`

func (tx *txn) attempts(runID string) (attempts Attempts, err error) {
	for _, run := range allRuns[Run](tx, `SELECT `+runColumns+` FROM runs r WHERE `+ofTask, clean(runID)) {
		a := Attempt{Run: run, Worktree: tx.worktree(run.ID), Check: tx.lastCheck(run.ID)}
		tx.get(&a, `SELECT (coalesce(extract(epoch FROM sum(upper(span) - lower(span))), 0) * 1e9)::bigint AS duration,
				coalesce((SELECT CASE WHEN length(result) > $2 THEN left(result, $2) || '…' ELSE result END
					FROM turns WHERE run_id = $1 AND result <> '' AND answer_schema = '' AND NOT rewound ORDER BY ended_at DESC LIMIT 1), '') AS summary
			FROM unnest((SELECT range_agg(tstzrange(started_at, greatest(started_at, ended_at))) FROM turns WHERE run_id = $1 AND started_at IS NOT NULL)) span`, run.ID, maxSummary)
		a.Changes, _ = tx.changeSet(run.ID, ChangesInAll) // only a turn's can be refused
		for _, c := range a.Changes.Files {
			a.Files, a.Added, a.Removed = a.Files+1, a.Added+c.Added, a.Removed+c.Removed
		}
		attempts = append(attempts, a)
	}
	if attempts == nil {
		_, err = tx.run1(runID)
		return nil, cmp.Or(err, Refuse(NotFound, "This run is not one of several attempts."))
	}
	slices.SortStableFunc(attempts, func(a, b Attempt) int { return a.rank() - b.rank() })
	return attempts, nil
}

// Rivals is what a run's page says of the other attempts at its task.
type Rivals struct {
	// Open counts those that are neither merged nor discarded, and Landed is the number of one that has landed.
	Open   int `db:"open"`
	Landed int `db:"landed"`
}

// Rivals is zero for a run that is no attempt.
func (s *Store) Rivals(ctx context.Context, run Run) (r Rivals, err error) {
	err = s.direct(ctx, func(tx *txn) error {
		r = tx.rivals(run)
		return nil
	})
	return r, err
}

func (tx *txn) rivals(run Run) (r Rivals) {
	if run.AttemptOf != "" {
		tx.get(&r, `SELECT count(*) FILTER (WHERE w.state = 'open' AND NOT o.attempt_landed) AS open, coalesce(min(o.attempt) FILTER (WHERE o.attempt_landed), 0) AS landed
			FROM runs o JOIN worktrees w ON w.run_id = o.id WHERE `+attemptsOf+` AND o.id <> $1`, run.ID)
	}
	return r
}

// Started returns all that a submission began, in the order asked for: itself, and any further attempts.
func (s *Store) Started(ctx context.Context, sub Submission) ([]Submission, error) {
	subs, err := list[Submission](ctx, s, `SELECT t.run_id, t.branch_id, t.id FROM runs r,
		LATERAL (SELECT run_id, branch_id, id FROM turns WHERE run_id = r.id ORDER BY created_at LIMIT 1) t WHERE `+ofTask, sub.RunID)
	if len(subs) == 0 {
		subs = append(subs, sub)
	}
	return subs, err
}
