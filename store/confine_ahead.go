package store

import (
	"context"
	"slices"

	"operator/store/rule"
)

// Bar reports whether the actor, being confined, would be refused work on the thing with this id.
// It lets a page leave that out; the use case still judges for itself.
type Bar func(ctx context.Context, id string) (bool, error)

func (s *Store) bars(ctx context.Context, refused func(tx *txn) bool) (barred bool, err error) {
	err = s.direct(ctx, func(tx *txn) error {
		barred = tx.confined() && refused(tx)
		return nil
	})
	return barred, err
}

// BarsRun is the Bar for whatever sets a run to work, tells its agent something or changes its files.
func (s *Store) BarsRun(ctx context.Context, id string) (bool, error) {
	return s.bars(ctx, func(tx *txn) bool { return tx.leavesSandbox(clean(id)) })
}

// BarsPick is the Bar for keeping one attempt, which works on the others.
func (s *Store) BarsPick(ctx context.Context, id string) (bool, error) {
	return s.bars(ctx, func(tx *txn) bool {
		attempts, err := tx.attempts(id)
		return err == nil && slices.ContainsFunc(attempts.Others(id), func(a Attempt) bool { return tx.leavesSandbox(a.ID) })
	})
}

// BarsSchedule is the Bar for editing, enabling or triggering a schedule.
func (s *Store) BarsSchedule(ctx context.Context, id string) (bool, error) {
	return s.bars(ctx, func(tx *txn) bool {
		var schedule Schedule
		return tx.get(&schedule, selectSchedules+`WHERE id = $1`, clean(id)) && tx.checkStart(schedule.Run.NewRun) != nil
	})
}

// BarsRule is the Bar for removing a run's rule.
func (s *Store) BarsRule(ctx context.Context, id string) (bool, error) {
	return s.bars(ctx, func(tx *txn) bool {
		var r Rule
		return tx.get(&r, selectRules+`WHERE id = $1`, clean(id)) && (r.Effect == rule.Refuse || tx.leavesSandbox(r.RunID))
	})
}
