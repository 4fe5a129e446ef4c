package store

import (
	"context"
	"slices"
	"strings"
	"time"

	"operator/store/transcript"
)

// NewRequest is a request from a runner.
type NewRequest struct {
	// ID is chosen by the runner, so that the call can be repeated.
	ID  string
	Ask transcript.Ask
	// CallItem is the item of the call that waits, if the transcript has one.
	CallItem string
	// Passes is as in Request.
	Passes Mode
	Ruling Ruling
	// Timeout may be that of Never.
	Timeout time.Duration
}

// forever stands in for Never, so that every request has an expiry.
const forever = 100 * 365 * 24 * time.Hour

// Decision is a person's answer to a request.
type Decision struct {
	Allow bool
	// Reason is passed on to the agent with a denial.
	Reason string
	// Answers has one answer for each question.
	Answers []string
	// By says where the decision was made, such as "browser" or "terminal".
	By string
	// Remember makes a rule of the decision: Rule, one a line, or else those that the request suggests.
	Remember Scope
	Rule     string
}

// verdict is how a request leaves StatePending.
type verdict struct {
	state     transcript.RequestState
	by        string
	automatic bool
	reason    string
	answers   []string
}

// OpenRequest records a claimed turn's request, and settles it at once if a
// ruling or the turn's mode does.
func (s *Store) OpenRequest(ctx context.Context, claimed Turn, n NewRequest) (req Request, err error) {
	if n.Ask.Kind != transcript.AskPermission {
		n.Passes, n.Ruling = ModeAsk, Ruling{}
	}
	if Patience(n.Timeout) == Never || n.Timeout > forever {
		n.Timeout = forever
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
			req = tx.record(req, verdict{state: transcript.StateCancelled})
		case n.Ruling.Effect != "":
			req = tx.record(req, tx.applyRuling(run.ID, n.Ruling))
		case turn.Permissions.grants(n.Passes):
			req = tx.record(req, grantedBy(turn.Permissions))
		}
		line := req.event()
		line.Opens, line.Parent = true, n.CallItem
		tx.showRequest(line)
		if req.State == transcript.StatePending {
			tx.setStatus(turn, AwaitingInput)
			tx.settle(run)
			tx.alertRequest(run, req)
		}
		return nil
	})
	return req, err
}

func grantedBy(mode Mode) verdict {
	return verdict{state: transcript.StateAllowed, by: "mode " + string(mode), automatic: true}
}

// Decide settles a pending request and returns it as it then stands. The first
// decision wins: the same one again is harmless, and any other is a Conflict.
func (s *Store) Decide(ctx context.Context, id string, d Decision) (req Request, err error) {
	if req, err = s.Request(ctx, id); err != nil {
		return req, err
	}
	v, invalid := d.verdict(req.Ask)
	err = s.changeRun(ctx, req.RunID, func(tx *txn, run Run) error {
		if req, err = tx.request(id); err != nil {
			return err
		}
		switch refusal := tx.checkDecision(req, d); {
		case refusal != nil:
			return refusal
		case req.State == v.state && !req.InputRemoved:
			return tx.remember(run, req.Ask, d)
		case req.State != transcript.StatePending:
		case req.Left <= 0:
			req = tx.expire(run, req)
		case invalid != nil:
			return invalid
		default:
			req = tx.settleRequest(req, v)
			return tx.remember(run, req.Ask, d)
		}
		return nil
	})
	if err == nil && (req.State != v.state || !slices.Equal(req.Answers, v.answers)) {
		err = Refuse(Conflict, "This request is already %s.", req.State)
	}
	return req, err
}

func (d Decision) verdict(ask transcript.Ask) (v verdict, err error) {
	if !d.Allow {
		v = verdict{state: transcript.StateDenied, by: d.By}
		if strings.TrimSpace(d.Reason) != "" {
			v.reason, err = checkText("reason", strings.TrimSpace(d.Reason))
		}
		return v, err
	}
	v = verdict{state: transcript.StateAllowed, by: d.By}
	for i, question := range ask.Questions {
		if i >= len(d.Answers) || strings.TrimSpace(d.Answers[i]) == "" {
			return v, Refuse(Invalid, "Answer every question; %q has no answer.", transcript.Headline(question.Text, 80))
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
		if err == nil && req.State == transcript.StatePending {
			tx.settleRequest(req, verdict{state: transcript.StateCancelled})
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
// A live turn stays on its side of the sandbox.
func (s *Store) SetPermissions(ctx context.Context, runID string, mode Mode) error {
	if !slices.Contains(Modes, mode) {
		return Refuse(Invalid, "Permissions must be ask, edits, sandbox or all, not %q.", mode)
	}
	return s.changeRun(ctx, runID, func(tx *txn, run Run) error {
		if err := tx.checkMode(mode, run.Machine, run.Host); err != nil {
			return err
		}
		tx.about(string(mode))
		tx.exec(`UPDATE runs SET permissions = $2 WHERE id = $1`, runID, mode)
		changed := all[string](tx, `UPDATE turns SET permissions = $2 WHERE run_id = $1 AND ended_at IS NULL
			AND (status = 'queued' OR (permissions = 'sandbox') = ($2 = 'sandbox')) RETURNING id`, runID, mode)
		if (mode == ModeSandbox) != (run.Permissions == ModeSandbox) {
			tx.crossSandbox(run, mode, tx.exists(`SELECT FROM turns WHERE run_id = $1 AND ended_at IS NULL AND permissions <> $2`, runID, mode))
		}
		for _, req := range tx.pendingRequests(runID) {
			if req.Left > 0 && mode.grants(req.Passes) && slices.Contains(changed, req.TurnID) {
				tx.settleRequest(req, grantedBy(mode))
			}
		}
		return nil
	})
}

func (tx *txn) expire(run Run, req Request) Request {
	req = tx.settleRequest(req, verdict{state: transcript.StateExpired})
	if turn, err := tx.turnOf(run.ID, req.TurnID); err == nil && run.Unattended {
		tx.stopTurn(run, turn, Ending{TimedOut, transcript.CauseRequestExpired, "Nobody answered this request in time: " + req.Ask.Summary() +
			". Continue the run, or make a rule for it."})
	}
	return req
}

// settleRequest settles a pending request and releases its turn if that waits for no other.
func (tx *txn) settleRequest(req Request, v verdict) Request {
	req = tx.record(req, v)
	tx.showRequest(req.event())
	if req.Ask.Kind == transcript.AskPlan && req.State == transcript.StateAllowed {
		tx.exec(`UPDATE branches SET plan = false WHERE id = $1`, req.BranchID)
	}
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
			tx.showRequest(tx.record(req, verdict{state: transcript.StateCancelled}).event())
		}
	}
}

func (tx *txn) record(req Request, v verdict) Request {
	tx.get(&req, `UPDATE requests SET state = $2, decided_by = $3, automatic = $4, reason = $5, answers = $6,
		decided_at = clock_timestamp(), decider = CASE WHEN NOT $4 AND $3 <> '' AND `+severalPeople+` THEN $7 ELSE '' END
		WHERE id = $1 RETURNING state, decided_by, decider, automatic, reason, answers, decided_at`,
		req.ID, v.state, v.by, v.automatic, v.reason, texts(v.answers), ActorOf(tx.ctx).Name)
	if req.Parked {
		tx.recall(req)
	}
	return req
}

func (r Request) event() transcript.Event {
	return Turn{ID: r.TurnID, RunID: r.RunID, BranchID: r.BranchID}.event(r.ID, false, transcript.EventRequest, transcript.Body{Request: r.Line()})
}

func (tx *txn) showRequest(line transcript.Event) {
	tx.emit(line)
	tx.notify(TopicInbox)
}
