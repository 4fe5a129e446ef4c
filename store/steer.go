package store

import (
	"context"
	"strings"

	"operator/store/transcript"
)

// whyNotSteer says why a message must be a turn of its own, if it must. ownMode is true if its sender named a mode.
func whyNotSteer(message, current Turn, ownMode bool) string {
	switch {
	case ownMode && message.Permissions != current.Permissions:
		return "It has other permissions than the live turn, so it waits for its own."
	case message.Settings != current.Settings:
		return "It has another model, effort or plan mode than the live turn, so it waits for its own."
	case message.Expand && strings.HasPrefix(strings.TrimSpace(message.Prompt), "/"):
		return "A command waits for a turn of its own."
	case message.Timeout > 0:
		return "It has a timeout, so it waits for a turn of its own."
	}
	return ""
}

// TakeSteers hands a claimed turn the messages that are to join it, in order. It returns each until
// that is Delivered or NotSteered, so the call can be repeated. A turn that is being stopped gets none.
func (s *Store) TakeSteers(ctx context.Context, claimed Turn) (steers []Turn, err error) {
	const steering = `branch_id = $1 AND ended_at IS NULL AND waiting AND delivery IN ('now', 'underway')`
	if ids, err := list[string](ctx, s, `SELECT id FROM turns WHERE `+steering, claimed.BranchID); len(ids) == 0 {
		return nil, err // as nearly always, and it took no lock
	}
	err = s.change(ctx, func(tx *txn) error {
		run, turn, err := tx.lockOwned(claimed)
		if err != nil || turn.StopAs != "" {
			return err
		}
		if tx.exec(`UPDATE turns SET delivery = $2 WHERE `+steering+` AND delivery <> $2`, turn.BranchID, DeliverUnderway) > 0 {
			tx.notify(TopicState(run.ID))
		}
		steers = all[Turn](tx, selectTurns+`WHERE `+steering+` ORDER BY `+queueOrder, turn.BranchID)
		return nil
	})
	return steers, err
}

// changeSteer runs fn on a message that a claimed turn has taken, unless its fate is already recorded.
func (s *Store) changeSteer(ctx context.Context, claimed Turn, id string, fn func(tx *txn, live, steer Turn)) error {
	return s.change(ctx, func(tx *txn) error {
		run, live, err := tx.lockOwned(claimed)
		var steer Turn
		if err == nil && tx.get(&steer, selectTurns+`WHERE id = $1 AND branch_id = $2 AND delivery = $3 AND ended_at IS NULL`, clean(id), live.BranchID, DeliverUnderway) {
			fn(tx, live, steer)
			tx.settle(run)
		}
		return err
	})
}

// Delivered records that a message has reached the model, as the next item of the turn that it joined.
func (s *Store) Delivered(ctx context.Context, claimed Turn, id string) error {
	return s.changeSteer(ctx, claimed, id, func(tx *txn, live, steer Turn) {
		tx.exec(`UPDATE turns SET role = $2, status = $3, ended_at = clock_timestamp() WHERE id = $1`, id, transcript.RoleSteer, Completed)
		tx.emit(live.event(id, true, transcript.EventPrompt,
			transcript.Body{Text: steer.Prompt, Status: Completed, Role: transcript.RoleSteer, Attachments: steer.Attachments}))
	})
}

// NotSteered gives back a message that the agent has certainly not had. why is a sentence.
func (s *Store) NotSteered(ctx context.Context, claimed Turn, id, why string) error {
	return s.changeSteer(ctx, claimed, id, func(tx *txn, live, _ Turn) {
		tx.exec(`UPDATE turns SET delivery = $2, note = $3, held = $4 WHERE id = $1`, id, DeliverQueue, clean(why), live.StopAs != "")
	})
}
