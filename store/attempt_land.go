package store

import (
	"cmp"
	"context"
	"slices"
)

// attemptsOf selects from runs o the attempts at the same task as run $1, itself included, or nothing.
const attemptsOf = `o.attempt_of <> '' AND o.attempt_of = (SELECT attempt_of FROM runs WHERE id = $1)`

// ticketsRun is the run that ticket k's stage follows, given its own run kr. Of several attempts,
// that is the one which landed or else the one furthest from being done with.
const ticketsRun = `CASE WHEN kr.attempt_of <> '' AND NOT kr.attempt_landed THEN (SELECT o.id FROM runs o JOIN worktrees ow ON ow.run_id = o.id
		WHERE o.attempt_of <> '' AND o.attempt_of = kr.attempt_of
		ORDER BY o.urgency DESC, ow.state IN ('merged', 'discarded'), o.status <> 'completed', o.check_result <> 'passed', o.attempt LIMIT 1) ELSE k.run_id END`

// standsForItsTask is false of a run r whose task is already listed for review, as a ticket or by a better attempt.
const standsForItsTask = `(r.attempt_of = '' OR NOT EXISTS (SELECT FROM runs o WHERE o.attempt_of <> '' AND o.attempt_of = r.attempt_of
	AND CASE WHEN EXISTS (SELECT FROM tickets WHERE run_id = o.id) THEN NOT o.attempt_landed
		ELSE (o.check_result <> 'passed', o.attempt) < (r.check_result <> 'passed', r.attempt) AND o.urgency = 0 AND EXISTS (` + unlanded + ` AND run_id = o.id) END))`

// lockTask makes the attempts at one task take turns at landing, and reports whether the run is
// one. It comes after the run's own lock, and no other run's row may be locked after it.
func (tx *txn) lockTask(runID string) bool {
	return tx.exec(`SELECT pg_advisory_xact_lock(hashtext('operator attempts'), hashtext(attempt_of)) FROM runs WHERE id = $1 AND attempt_of <> ''`, runID) > 0
}

// checkOnlyAttempt refuses to merge a second attempt at a task, unless that is what was asked.
func (tx *txn) checkOnlyAttempt(run Run, l Landing) error {
	var other Run
	if run.AttemptOf == "" || l.Discard || !tx.lockTask(run.ID) || l.Also || run.AttemptLanded ||
		!tx.get(&other, `SELECT o.id, o.attempt, o.attempt_landed FROM runs o JOIN worktrees w ON w.run_id = o.id
			WHERE `+attemptsOf+` AND o.id <> $1 AND (o.attempt_landed OR w.state = 'merging') ORDER BY o.attempt_landed DESC LIMIT 1`, run.ID) {
		return nil
	}
	if !other.AttemptLanded {
		return Refuse(Conflict, "Attempt %d at this task (%s) is being merged; wait for that.", other.Attempt, other.ID)
	}
	return Refuse(Conflict, "Attempt %d at this task (%s) has already been merged. Discard this one or, to have both, merge it with also=true (--also).", other.Attempt, other.ID)
}

// landAttempt records that a run's changes have landed. The first attempt to do so becomes its ticket's run.
func (tx *txn) landAttempt(runID string) {
	if !tx.lockTask(runID) {
		return
	}
	tx.exec(`UPDATE tickets SET run_id = $1 WHERE run_id IN (SELECT o.id FROM runs o WHERE `+attemptsOf+` AND NOT o.attempt_landed)`, runID)
	tx.exec(`UPDATE runs SET attempt_landed = true WHERE id = $1`, runID)
}

// ticketToClose returns the run whose ticket is over once this run's worktree is closed,
// or "" while another attempt has landed or still may.
func (tx *txn) ticketToClose(runID string) (holder string) {
	if !tx.lockTask(runID) {
		return runID
	}
	for _, id := range all[string](tx, `SELECT o.id FROM runs o WHERE `+attemptsOf, runID) {
		tx.notify(TopicState(id))
	}
	tx.notify(TopicTickets, TopicInbox)
	tx.get(&holder, `SELECT k.run_id FROM tickets k JOIN runs o ON o.id = k.run_id WHERE `+attemptsOf+` AND (o.id = $1 AND o.attempt_landed OR NOT EXISTS (
		SELECT FROM runs o JOIN worktrees w ON w.run_id = o.id WHERE `+attemptsOf+` AND (o.attempt_landed OR w.state NOT IN ('merged', 'discarded'))))`, runID)
	return holder
}

// passTicketOn keeps a ticket with its other attempts when the one that holds it is deleted.
func (tx *txn) passTicketOn(runID string) {
	tx.exec(`UPDATE tickets SET run_id = heir.id FROM (SELECT o.id FROM runs o JOIN worktrees w ON w.run_id = o.id
		WHERE `+attemptsOf+` AND w.state NOT IN ('merged', 'discarded') ORDER BY o.attempt LIMIT 1) heir
		WHERE run_id = $1 AND coalesce(nullif(move_to, ''), folder) = 'in-progress'`, runID)
}

// Pick keeps one attempt at a task, and discards the others that have not landed.
type Pick struct {
	RunID string
	// Seen, unless empty, is the Attempts.Digest of what the person had before them.
	Seen string
}

// PickAttempt has a runner discard the other attempts.
func (s *Store) PickAttempt(ctx context.Context, p Pick) error {
	var jobs []string
	err := s.change(ctx, func(tx *txn) error {
		others, queued, err := tx.pick(p)
		if jobs = queued; len(others) == 0 {
			return err
		}
		return tx.checkServed(others[0].Machine)
	})
	for _, job := range jobs {
		if err == nil {
			_, err = JobCloseWorktree.await(ctx, s, job)
		}
	}
	return err
}

// BeginPick records a pick, for a caller that will remove the others' worktrees itself.
func (s *Store) BeginPick(ctx context.Context, p Pick) (others Attempts, err error) {
	err = s.change(ctx, func(tx *txn) error {
		others, _, err = tx.pick(p)
		return err
	})
	return others, err
}

// pick is one step, so that two tabs which keep different attempts cannot discard them all.
func (tx *txn) pick(p Pick) (others Attempts, jobs []string, err error) {
	tx.exec(`SELECT FROM runs o WHERE `+attemptsOf+` ORDER BY o.id FOR UPDATE`, clean(p.RunID))
	attempts, err := tx.attempts(p.RunID)
	at := slices.IndexFunc(attempts, func(a Attempt) bool { return a.ID == p.RunID })
	if err != nil || at < 0 {
		return nil, nil, cmp.Or(err, Refuse(NotFound, "There is no run %q.", p.RunID))
	}
	switch others = attempts.Others(p.RunID); {
	case !attempts[at].Keepable():
		return nil, nil, Refuse(Conflict, "Attempt %d is %s, so it cannot be the one to keep.", attempts[at].Attempt, attempts[at].Worktree.State)
	case len(others) > 0 && p.Seen != "" && p.Seen != attempts.Digest():
		return nil, nil, Refuse(Conflict, "The attempts have changed since they were shown, so none was discarded; look at them again.")
	}
	if err := others.CheckEnded(); err != nil {
		return nil, nil, err
	}
	for _, other := range others {
		tx.doneTo(other.ID)
		job, err := tx.beginClosing(other.Run, Landing{Discard: true, Tree: other.Changes.Tree})
		if err != nil {
			return nil, nil, Refuse(Conflict, "Nothing was discarded, because of attempt %d. %v", other.Attempt, err)
		}
		jobs = append(jobs, job)
		tx.settle(other.Run)
	}
	tx.did("picked another attempt")
	return others, jobs, nil
}
