package store

import (
	"cmp"
	"context"
	"errors"
	"time"

	"operator/store/transcript"
)

// FiringOutcome is what came of a firing.
type FiringOutcome string

// The outcomes.
const (
	FiringStarted FiringOutcome = "started"
	FiringSkipped FiringOutcome = "skipped"
	FiringFailed  FiringOutcome = "failed"
)

// Firing is one time that a schedule came due or was triggered.
type Firing struct {
	DueAt   time.Time     `db:"due_at" json:"due_at"`
	FiredAt time.Time     `db:"fired_at" json:"fired_at"`
	Manual  bool          `db:"manual" json:"manual"`
	Outcome FiringOutcome `db:"outcome" json:"outcome"`
	// Reason says why no run started.
	Reason    string           `db:"reason" json:"reason,omitempty"`
	RunID     string           `db:"run_id" json:"run_id,omitempty"`
	RunStatus Status           `db:"run_status" json:"run_status,omitempty"`
	RunCause  transcript.Cause `db:"run_cause" json:"run_cause,omitempty"`
	RunCheck  CheckResult      `db:"run_check" json:"run_check_result,omitempty"`
}

// Firings returns a schedule's latest firings, newest first.
func (s *Store) Firings(ctx context.Context, scheduleID string, limit int) ([]Firing, error) {
	return list[Firing](ctx, s, `SELECT due_at, fired_at, manual, outcome, f.reason, coalesce(run_id, '') AS run_id,
			coalesce(r.status, '') AS run_status, coalesce(r.cause, '') AS run_cause, coalesce(r.check_result, '') AS run_check
		FROM firings f LEFT JOIN runs r ON r.id = f.run_id WHERE schedule_id = $1 ORDER BY f.id DESC LIMIT $2`, clean(scheduleID), limit)
}

// FireDue fires those of a machine's schedules whose time has come. However
// many processes call it and however many times were missed, each fires once.
func (s *Store) FireDue(ctx context.Context, machine string, prepare Preparer) error {
	due, err := list[Schedule](ctx, s, selectSchedules+`WHERE machine = $1 AND next_at <= now()`, machine)
	for _, seen := range due {
		run, refusal := prepare(ctx, seen.Run.CheckedRun)
		if ctx.Err() != nil {
			return ctx.Err()
		}
		theirs := WithActor(ctx, Actor{Name: seen.Person, Role: seen.Role, Via: ViaSchedule, ViaID: seen.ID})
		err = errors.Join(err, s.changeSchedule(theirs, seen.ID, func(tx *txn, schedule Schedule) error {
			if schedule.NextAt == nil || !schedule.NextAt.Equal(*seen.NextAt) || !sameRun(schedule.Run.NewRun, seen.Run.NewRun) {
				return nil // another process was first, or it was edited meanwhile
			}
			tx.exec(`UPDATE schedules SET next_at = $2 WHERE id = $1`, schedule.ID, schedule.next(tx.now()))
			firing, err := tx.fire(schedule, Firing{DueAt: *schedule.NextAt}, run, cmp.Or(refusal, tx.checkStart(run.NewRun)))
			if firing.Outcome != FiringStarted {
				tx.did("") // its own list of firings says why
			}
			return err
		}))
	}
	return err
}

// TriggerSchedule fires a schedule now, enabled or not, and leaves its times as
// they are. A firing that starts no run is recorded, and is a Conflict.
func (s *Store) TriggerSchedule(ctx context.Context, id string, prepare Preparer) (firing Firing, err error) {
	schedule, err := s.Schedule(ctx, id)
	if err != nil {
		return firing, err
	}
	run, refusal := prepare(ctx, schedule.Run.CheckedRun)
	err = s.changeSchedule(ctx, schedule.ID, func(tx *txn, schedule Schedule) error {
		firing, err = tx.fire(schedule, Firing{DueAt: tx.now(), Manual: true}, run, refusal)
		return err
	})
	if err == nil && firing.Outcome != FiringStarted {
		err = Refuse(Conflict, "No run was started. %s", firing.Reason)
	}
	return firing, err
}

func (tx *txn) fire(schedule Schedule, f Firing, run PreparedRun, refusal error) (Firing, error) {
	var previous string
	switch {
	case tx.get(&previous, `SELECT r.id FROM runs r JOIN firings f ON f.run_id IN (r.id, r.attempt_of)
		WHERE NOT r.archived AND r.urgency > 0 AND f.schedule_id = $1 LIMIT 1`, schedule.ID):
		f.Outcome, f.Reason = FiringSkipped, "The previous run, "+previous+", is still active."
	case refusal != nil:
		f.Outcome, f.Reason = FiringFailed, clean(refusal.Error())
	default:
		tx.tidyEarlier(schedule.ID)
		run.Title = schedule.Name
		sub, err := tx.createRun(run, origin{unattended: true})
		if err != nil {
			return f, err
		}
		f.Outcome, f.RunID, f.RunStatus = FiringStarted, sub.RunID, Queued
	}
	tx.get(&f.FiredAt, `INSERT INTO firings (schedule_id, due_at, manual, outcome, reason, run_id)
		VALUES ($1, $2, $3, $4, $5, nullif($6, '')) RETURNING fired_at`, schedule.ID, f.DueAt, f.Manual, f.Outcome, f.Reason, f.RunID)
	return f, nil
}
