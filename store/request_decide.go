package store

import (
	"context"
	"slices"
	"strings"
	"time"
)

// NewRequest is a request from a runner.
type NewRequest struct {
	// ID is chosen by the runner, so that the call can be repeated.
	ID  string
	Ask Ask
	// Passes is as in Request.
	Passes Mode
	// Listed is true for a command on the user's allow list.
	Listed  bool
	Timeout time.Duration
}

// Decision is a person's answer to a request.
type Decision struct {
	Allow bool
	// Reason is passed on to the agent with a denial.
	Reason string
	// Answers has one answer for each question.
	Answers []string
	// By says where the decision was made, such as "browser" or "terminal".
	By string
}

// verdict is how a request leaves StatePending.
type verdict struct {
	state     RequestState
	by        string
	automatic bool
	reason    string
	answers   []string
}

// OpenRequest records a claimed turn's request, and grants it at once if the
// turn's mode or the allow list does.
func (s *Store) OpenRequest(ctx context.Context, claimed Turn, n NewRequest) (req Request, err error) {
	if n.Ask.Kind != AskPermission {
		n.Passes, n.Listed = ModeAsk, false
	}
	err = s.change(ctx, func(tx *txn) error {
		run, turn, err := tx.lockOwned(claimed)
		if err != nil {
			return err
		}
		added := tx.exec(`INSERT INTO requests (id, run_id, branch_id, turn_id, ask, passes, expires_at)
			VALUES ($1, $2, $3, $4, $5, $6, clock_timestamp() + make_interval(secs => $7)) ON CONFLICT DO NOTHING`,
			n.ID, run.ID, turn.BranchID, turn.ID, asJSON{n.Ask}, n.Passes, n.Timeout.Seconds())
		if req, err = tx.request(n.ID); err != nil || added == 0 {
			return err
		}
		switch {
		case turn.StopAs != "":
			req = tx.record(req, verdict{state: StateCancelled})
		case n.Listed:
			req = tx.record(req, verdict{state: StateAllowed, by: "allow list", automatic: true})
		case turn.Permissions.grants(n.Passes):
			req = tx.record(req, grantedBy(turn.Permissions))
		}
		tx.showRequest(req, true)
		if req.State == StatePending {
			tx.setStatus(turn, AwaitingInput)
			tx.exec(`UPDATE runs SET activity = $2 WHERE id = $1`, run.ID, req.Ask.Summary())
			tx.settle(run)
		}
		return nil
	})
	return req, err
}

func grantedBy(mode Mode) verdict {
	return verdict{state: StateAllowed, by: "mode " + string(mode), automatic: true}
}

// Decide settles a pending request and returns it as it then stands. The first
// decision wins: the same one again is harmless, and any other is a Conflict.
func (s *Store) Decide(ctx context.Context, id string, d Decision) (req Request, err error) {
	if req, err = s.Request(ctx, id); err != nil {
		return req, err
	}
	v, invalid := d.verdict(req.Ask)
	err = s.changeRun(ctx, req.RunID, func(tx *txn, run Run) error {
		switch req, err = tx.request(id); {
		case err != nil || req.State != StatePending:
			return err
		case req.Left <= 0:
			req = tx.expire(run, req)
		case invalid != nil:
			return invalid
		default:
			req = tx.settleRequest(req, v)
		}
		return nil
	})
	if err == nil && (req.State != v.state || !slices.Equal(req.Answers, v.answers)) {
		err = Refuse(Conflict, "This request is already %s.", req.State)
	}
	return req, err
}

func (d Decision) verdict(ask Ask) (v verdict, err error) {
	if !d.Allow {
		v = verdict{state: StateDenied, by: d.By}
		if strings.TrimSpace(d.Reason) != "" {
			v.reason, err = checkText("reason", strings.TrimSpace(d.Reason))
		}
		return v, err
	}
	v = verdict{state: StateAllowed, by: d.By}
	for i, question := range ask.Questions {
		if i >= len(d.Answers) || strings.TrimSpace(d.Answers[i]) == "" {
			return v, Refuse(Invalid, "Answer every question; %q has no answer.", Headline(question.Text, 80))
		}
		answer, err := checkText("answer", d.Answers[i])
		if err != nil {
			return v, err
		}
		v.answers = append(v.answers, answer)
	}
	return v, nil
}

// WithdrawRequest cancels a request that its agent no longer waits for.
func (s *Store) WithdrawRequest(ctx context.Context, req Request) error {
	return s.changeRun(ctx, req.RunID, func(tx *txn, _ Run) error {
		req, err := tx.request(req.ID)
		if err == nil && req.State == StatePending {
			tx.settleRequest(req, verdict{state: StateCancelled})
		}
		return err
	})
}

// ExpireRequests expires a run's overdue requests.
func (s *Store) ExpireRequests(ctx context.Context, runID string) error {
	return s.changeRun(ctx, runID, func(tx *txn, run Run) error {
		// One at a time, since an expiry may cancel the others.
		for {
			var req Request
			if !tx.get(&req, selectRequests+`WHERE q.run_id = $1 AND q.state = 'pending' AND q.expires_at <= clock_timestamp()
				ORDER BY q.created_at LIMIT 1`, runID) {
				return nil
			}
			tx.expire(run, req)
		}
	})
}

// SetPermissions changes the mode of a run's live and queued turns, and applies it to their pending requests.
func (s *Store) SetPermissions(ctx context.Context, runID string, mode Mode) error {
	if !slices.Contains(Modes, mode) {
		return Refuse(Invalid, "Permissions must be ask, edits or all, not %q.", mode)
	}
	return s.changeRun(ctx, runID, func(tx *txn, run Run) error {
		tx.exec(`UPDATE runs SET permissions = $2 WHERE id = $1`, runID, mode)
		tx.exec(`UPDATE turns SET permissions = $2 WHERE run_id = $1 AND ended_at IS NULL`, runID, mode)
		for _, req := range tx.pendingRequests(runID) {
			if req.Left > 0 && mode.grants(req.Passes) {
				tx.settleRequest(req, grantedBy(mode))
			}
		}
		return nil
	})
}

func (tx *txn) expire(run Run, req Request) Request {
	req = tx.settleRequest(req, verdict{state: StateExpired})
	if turn, err := tx.turnOf(run.ID, req.TurnID); err == nil && run.Unattended {
		tx.stopTurn(run, turn, TimedOut, "Nobody answered this request in time: "+req.Ask.Summary()+
			". Continue the run, or put the command on the allow list.")
	}
	return req
}

// settleRequest settles a pending request and releases its turn if that waits for no other.
func (tx *txn) settleRequest(req Request, v verdict) Request {
	req = tx.record(req, v)
	tx.showRequest(req, false)
	var turn Turn
	if tx.get(&turn, `SELECT id, run_id, branch_id, role FROM turns t WHERE id = $1
		AND NOT EXISTS (SELECT FROM requests WHERE run_id = t.run_id AND turn_id = t.id AND state = 'pending')`, req.TurnID) {
		tx.setStatus(turn, Running)
	}
	return req
}

func (tx *txn) cancelRequests(turn Turn) {
	for _, req := range tx.pendingRequests(turn.RunID) {
		if req.TurnID == turn.ID {
			tx.showRequest(tx.record(req, verdict{state: StateCancelled}), false)
		}
	}
}

func (tx *txn) record(req Request, v verdict) Request {
	tx.get(&req, `UPDATE requests SET state = $2, decided_by = $3, automatic = $4, reason = $5, answers = $6,
		decided_at = clock_timestamp() WHERE id = $1 RETURNING state, decided_by, automatic, reason, answers, decided_at`,
		req.ID, v.state, v.by, v.automatic, v.reason, texts(v.answers))
	return req
}

func (tx *txn) showRequest(req Request, opens bool) {
	turn := Turn{ID: req.TurnID, RunID: req.RunID, BranchID: req.BranchID}
	tx.emit(turn.event(req.ID, opens, EventRequest, Body{Request: req.Line()}))
	tx.notify(TopicInbox)
}
