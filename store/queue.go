package store

import (
	"context"
	"slices"

	"operator/store/transcript"
)

// MaxQueued is how many messages may wait on one branch.
const MaxQueued = 20

// Delivery is what a follow-up does while its branch has a current turn. Without
// one it waits as the only follow-up, which neither a Stop nor a failure holds.
type Delivery string

// The deliveries.
const (
	// DeliverQueue waits at the end of the queue.
	DeliverQueue Delivery = "queue"
	// DeliverNow joins the current turn if that can be done, and is otherwise the next.
	DeliverNow Delivery = "now"
	// DeliverUnderway is DeliverNow once a runner has taken it. The agent may have it, so it can never be a turn of its own.
	DeliverUnderway Delivery = "underway"
)

func (d Delivery) check() error {
	if d != "" && d != DeliverQueue && d != DeliverNow {
		return Refuse(Invalid, "delivery must be now or queue, not %q.", transcript.Headline(string(d), 60))
	}
	return nil
}

// Steers reports whether a waiting turn is meant for the current one.
func (t Turn) Steers() bool { return t.Delivery == DeliverNow || t.Delivery == DeliverUnderway }

// queue is a branch's turns in flight. current is nil when all that waits is held.
type queue struct {
	current *Turn
	waiting []Turn
}

func (tx *txn) queue(branchID string) (q queue) {
	q.waiting = all[Turn](tx, selectTurns+`WHERE branch_id = $1 AND ended_at IS NULL ORDER BY `+queueOrder, branchID)
	if len(q.waiting) > 0 && !q.waiting[0].Waiting {
		q.current, q.waiting = &q.waiting[0], q.waiting[1:]
	}
	return q
}

const queueOrder = `waiting, place, created_at`

// front is the first place behind the messages that steer, and with meant also behind those that were meant to.
func (q queue) front(meant bool) int {
	if at := slices.IndexFunc(q.waiting, func(t Turn) bool { return !t.Steers() && (!meant || t.Note == "") }); at >= 0 {
		return at
	}
	return len(q.waiting)
}

// repeats reports whether a submission is another that is in flight, sent again.
func (t Turn) repeats(other Turn) bool {
	return other.Prompt == t.Prompt && other.Settings == t.Settings && slices.Equal(other.Attachments, t.Attachments) &&
		other.StopAs == "" && !other.Held && (t.Key == "" || other.Waiting && t.Delivery == "")
}

// enqueue makes a follow-up its branch's current turn, or has it wait. ownMode is true if its sender named a mode.
func (tx *txn) enqueue(turn Turn, ownMode bool) (Turn, error) {
	q := tx.queue(turn.BranchID)
	switch {
	case q.current == nil:
		return tx.queueTurn(turn), nil
	case turn.Delivery == "" && slices.ContainsFunc(q.waiting, func(t Turn) bool { return !t.Held }):
		return Turn{}, Refuse(Conflict, "Another follow-up is already waiting; withdraw it, wait until it starts, or send this one with delivery=queue.")
	case len(q.waiting) >= MaxQueued:
		return Turn{}, Refuse(Conflict, "The queue is at its limit of %d messages; withdraw one, or wait until one starts.", MaxQueued)
	}
	at := len(q.waiting)
	if turn.Waiting = true; turn.Delivery == DeliverNow {
		if at, turn.Note = q.front(true), whyNotSteer(turn, tx.withSettingsNow(*q.current), ownMode); turn.Note != "" {
			turn.Delivery = DeliverQueue
		}
	}
	turn = tx.queueTurn(turn)
	tx.arrange(slices.Insert(q.waiting, at, turn))
	return turn, nil
}

func (tx *txn) arrange(waiting []Turn) {
	var ids []string
	for _, turn := range waiting {
		ids = append(ids, turn.ID)
	}
	tx.exec(`UPDATE turns SET place = array_position($1, id) WHERE id = ANY($1)`, texts(ids))
}

// hold keeps a branch's queue waiting for a person: all of it, or only what was sent with a Delivery.
func (tx *txn) hold(branchID string, whole bool) {
	tx.exec(`UPDATE turns SET held = true, delivery = $3, note = '' WHERE branch_id = $1 AND ended_at IS NULL AND waiting
		AND delivery <> $4 AND (delivery <> '' OR $2)`, branchID, whole, DeliverQueue, DeliverUnderway)
}

// passOn deals with the queue behind a turn that has ended. What comes next was
// written for a turn that went well, so after any other a person looks first.
func (tx *txn) passOn(run Run, ended Turn) {
	waiting := tx.queue(ended.BranchID).waiting
	if len(waiting) == 0 {
		return
	}
	if ended.Status != Completed && ended.Status != Cancelled { // a Stop has already held what was sent before it
		tx.hold(ended.BranchID, OverBudget(ended.Cause))
	}
	tx.dropUnconfirmed(run, ended)
	for _, next := range waiting {
		if next.Delivery == "" && ended.Status == Interrupted && !OverBudget(ended.Cause) {
			tx.endTurn(run, next, Outcome{Status: Cancelled, Cause: transcript.CauseNotStarted,
				Reason: "Not sent, because the turn before it was interrupted. Retry to send it."})
		}
	}
	tx.startNext(ended.BranchID)
}

// dropUnconfirmed ends the messages that were on their way into a turn when it ended.
func (tx *txn) dropUnconfirmed(run Run, ended Turn) {
	for _, next := range tx.queue(ended.BranchID).waiting {
		if next.Delivery == DeliverUnderway {
			tx.endTurn(run, next, Outcome{Status: Cancelled, Cause: transcript.CauseUnconfirmed,
				Reason: "The turn ended before the agent confirmed this message, so it may or may not have it. Retry to send it again."})
		}
	}
}

// startNext makes the first message that is not held the current turn, if there is none.
func (tx *txn) startNext(branchID string) {
	q := tx.queue(branchID)
	at := slices.IndexFunc(q.waiting, func(t Turn) bool { return !t.Held })
	if q.current != nil || at < 0 {
		return
	}
	next := q.waiting[at]
	// A branch's history is read in the order of created_at, so one that was overtaken takes a new time.
	tx.get(&next, `UPDATE turns t SET waiting = false, note = '', created_at = CASE
			WHEN EXISTS (SELECT FROM turns WHERE branch_id = t.branch_id AND NOT waiting AND created_at > t.created_at) THEN clock_timestamp()
			ELSE created_at END
		WHERE id = $1 RETURNING `+turnColumns, next.ID)
	tx.makeCurrent(next)
}

// SendQueue lets what a run holds go on, on one branch or, if that is empty, on all.
func (s *Store) SendQueue(ctx context.Context, runID, branchID string) error {
	return s.changeRun(ctx, runID, func(tx *txn, run Run) error {
		branches := slices.DeleteFunc(tx.branches(runID), func(b Branch) bool { return branchID != "" && b.ID != branchID })
		if len(branches) == 0 {
			return Refuse(Invalid, "This run has no branch %q.", branchID)
		}
		for _, branch := range branches {
			if tx.exec(`UPDATE turns SET held = false WHERE branch_id = $1 AND held AND ended_at IS NULL`, branch.ID) == 0 {
				continue
			}
			if err := tx.checkFollowUp(run, branch); err != nil {
				return err
			}
			tx.startNext(branch.ID)
		}
		return nil
	})
}

// errLeftQueue refuses a change that comes too late.
var errLeftQueue = Refuse(Conflict, "This message has left the queue, so it can no longer be changed or withdrawn.")

func (tx *txn) queued(runID, turnID string) (Turn, error) {
	turn, err := tx.turnOf(runID, turnID)
	if err == nil && (!turn.Waiting || turn.EndedAt != nil || turn.Delivery == DeliverUnderway) {
		err = errLeftQueue
	}
	return turn, err
}

// Withdraw takes a message out of the queue. Unlike StopRun, it refuses one that has started. Repeating it is harmless.
func (s *Store) Withdraw(ctx context.Context, runID, turnID string) error {
	return s.changeRun(ctx, runID, func(tx *txn, run Run) error {
		turn, err := tx.queued(runID, turnID)
		if turn.Cause == transcript.CauseWithdrawn {
			return nil
		} else if err == nil {
			tx.stopTurn(run, turn, Stopped)
		}
		return err
	})
}

// QueueChange changes a message that waits. Its zero fields change nothing.
type QueueChange struct {
	RunID, TurnID string
	Prompt        *string
	// Position is its new place in the queue, from 1. Messages that steer stay ahead.
	Position int
	// Delivery is DeliverNow to have it steer the current turn or, if there is none, start.
	Delivery Delivery
}

// ChangeQueued edits, moves or hastens a message that the agent has not had.
func (s *Store) ChangeQueued(ctx context.Context, c QueueChange) error {
	if c.Delivery != "" && c.Delivery != DeliverNow || c.Prompt == nil && c.Position < 1 && c.Delivery == "" {
		return Refuse(Invalid, "Say what to change: prompt, position (from 1), or delivery=now.")
	}
	return s.changeRun(ctx, c.RunID, func(tx *txn, run Run) error {
		turn, err := tx.queued(run.ID, c.TurnID)
		if err != nil {
			return err
		}
		if c.Prompt != nil {
			if turn.Prompt, err = checkText("prompt", *c.Prompt); err != nil {
				return err
			}
		}
		q := tx.queue(turn.BranchID)
		q.waiting = slices.DeleteFunc(q.waiting, func(t Turn) bool { return t.ID == turn.ID })
		if c.Delivery == DeliverNow {
			branch, _ := tx.branch(turn.BranchID)
			if err := tx.checkFollowUp(run, branch); err != nil {
				return err
			}
			c.Position, turn.Held, turn.Delivery = 1, false, DeliverNow
			if q.current != nil {
				if turn.Note = whyNotSteer(turn, tx.withSettingsNow(*q.current), true); turn.Note != "" {
					turn.Delivery = DeliverQueue
				}
			}
		}
		tx.exec(`UPDATE turns SET prompt = $2, held = $3, delivery = $4, note = $5 WHERE id = $1`, turn.ID, turn.Prompt, turn.Held, turn.Delivery, turn.Note)
		if c.Position > 0 && (!turn.Steers() || c.Delivery == DeliverNow) {
			tx.arrange(slices.Insert(q.waiting, min(max(c.Position-1, q.front(false)), len(q.waiting)), turn))
		}
		tx.startNext(turn.BranchID)
		return nil
	})
}
