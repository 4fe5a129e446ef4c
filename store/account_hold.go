package store

import (
	"context"
	"fmt"
	"strings"
	"time"

	"operator/store/pace"
	"operator/store/transcript"
)

// AccountHold is a tool's account that is spent or logged out, on a machine or one of its SSH hosts. Its queued turns
// wait. At Until one of them, the probe, is let through, and the model's first word to that one ends the hold.
type AccountHold struct {
	Machine string           `db:"machine" json:"machine"`
	Host    string           `db:"host" json:"host,omitempty"`
	Tool    string           `db:"tool" json:"tool"`
	Cause   transcript.Cause `db:"cause" json:"cause"`
	Reason  string           `db:"reason" json:"reason"`
	Since   time.Time        `db:"since" json:"since"`
	Until   time.Time        `db:"retry_at" json:"until"`
	// Stated is true if the tool named Until. Otherwise that is a guess, which grows with Failures.
	Stated   bool `db:"stated" json:"stated"`
	Failures int  `db:"failures" json:"-"`
}

// OnLimit is what a command's own runner does about an account that cannot be used. One that serves a machine has none.
type OnLimit string

const (
	// FailOnLimit lets a turn try and fail, unless its run is unattended.
	FailOnLimit OnLimit = "fail"
	// WaitOnLimit continues any turn that is cut short.
	WaitOnLimit OnLimit = "wait"
)

// SetOnLimit records that of a command's runner. Its shell may have a login that the machine lacked, so a lapsed one is tried again.
func (s *Store) SetOnLimit(ctx context.Context, r Runner, on OnLimit) error {
	return s.change(ctx, func(tx *txn) error {
		tx.exec(`UPDATE runners SET on_limit = $2 WHERE id = $1`, r.ID, on)
		tx.makeDue(`machine = $1 AND cause = $2`, r.Machine, transcript.CauseLoggedOut)
		return nil
	})
}

// accountHeld is the case of heldBack for an AccountHold. It spares a check, which needs no agent, and a turn that its agent has begun.
const accountHeld = `SELECT h.cause, CASE WHEN h.due THEN 'Waiting while another turn finds out whether ' || h.tool || ' works again.' ELSE h.reason END,
		CASE WHEN NOT h.due THEN h.retry_at END
	FROM account_holds h WHERE (h.machine, h.host, h.tool) = (r.machine, r.host, b.tool) AND t.role NOT IN ('check', 'own')
		AND (NOT h.due OR EXISTS (SELECT FROM turns WHERE id = h.probe AND status = 'running' OFFSET 0))
		AND (r.unattended OR NOT EXISTS (SELECT FROM runners WHERE id = r.pinned_to AND on_limit = 'fail' OFFSET 0))`

const holdColumns = `machine, host, tool, cause, reason, since, retry_at, stated, failures`

// selectHolds is the column of a machine m with its holds that are not due.
const selectHolds = `(SELECT coalesce(json_agg(h ORDER BY host, tool), '[]')::text FROM (SELECT machine, host, tool, cause, reason, since,
	retry_at AS until, stated FROM account_holds WHERE machine = m.name AND NOT due) h) AS holds`

// AccountHolds returns the holds that are not due for a try.
func (s *Store) AccountHolds(ctx context.Context) ([]AccountHold, error) {
	return list[AccountHold](ctx, s, `SELECT `+holdColumns+` FROM account_holds WHERE NOT due ORDER BY machine, host, tool`)
}

// holdAccount records that a turn found its tool's account unusable.
func (tx *txn) holdAccount(run Run, tool string, turn Turn, resetsAt time.Time) {
	var h AccountHold
	tx.get(&h, `INSERT INTO account_holds AS h (machine, host, tool) VALUES ($1, $2, $3)
		ON CONFLICT (machine, host, tool) DO UPDATE SET tool = h.tool RETURNING `+holdColumns, run.Machine, run.Host, tool)
	now, stated := *turn.EndedAt, !resetsAt.IsZero()
	if turn.StartedAt.After(h.Since) {
		h.Since, h.Failures = now, h.Failures+1
	} else if !stated || h.Stated && resetsAt.Before(h.Until) { // it ran beside the turn that began the hold, and has no news
		return
	}
	// A reset that has been named twice in vain counts only if it is later than a guess.
	h.Until, h.Stated = now.Add(backoff(turn.Cause, h.Failures)), stated && (h.Failures <= 2 || resetsAt.After(now.Add(backoff(turn.Cause, h.Failures))))
	if h.Stated {
		h.Until = resetsAt
	}
	who, when := strings.TrimSuffix(tool+" on "+run.Host, " on "), h.Until.UTC().Format("2 Jan 15:04 MST")
	switch {
	case turn.Cause == transcript.CauseLoggedOut:
		h.Reason = fmt.Sprintf(`Waiting for a login: %s. Then say "try now", or wait for the next try at %s.`, strings.TrimSuffix(turn.Reason, ", then retry"), when)
	case h.Stated:
		h.Reason = fmt.Sprintf("Waiting for the usage limit of %s to reset, until %s.", who, when)
	default:
		h.Reason = fmt.Sprintf("Waiting for the usage limit of %s, which named no reset, until the next try at %s.", who, when)
	}
	tx.exec(`UPDATE account_holds SET cause = $4, reason = $5, since = $6, retry_at = $7, stated = $8, failures = $9, due = false, probe = ''
		WHERE (machine, host, tool) = ($1, $2, $3)`, run.Machine, run.Host, tool, turn.Cause, h.Reason, h.Since, h.Until, h.Stated, h.Failures)
	tx.holdsChanged()
	if h.Failures == 1 {
		tx.alertHeld(run, turn.Cause, h.Reason)
	}
}

// backoff doubles with each failure in a row. A login seldom comes back by itself, so it is tried less often.
func backoff(cause transcript.Cause, failures int) time.Duration {
	first, longest := time.Minute, time.Hour
	if cause == transcript.CauseLoggedOut {
		first, longest = 10*time.Minute, 6*time.Hour
	}
	return pace.Of(min(first<<min(max(failures-1, 0), 10), longest))
}

func (tx *txn) holdsChanged() {
	tx.notify(TopicMachines)
	tx.waitsChanged()
}

// beginProbe reports whether a turn that is being claimed finds its account under a hold.
func (tx *txn) beginProbe(run Run, tool string, turn Turn) bool {
	probes := turn.Role != transcript.RoleCheck && tx.exec(`UPDATE account_holds SET probe = $4 WHERE (machine, host, tool) = ($1, $2, $3)`,
		run.Machine, run.Host, tool, turn.ID) > 0
	if probes {
		tx.waitsChanged()
	}
	return probes
}

// AccountWorks ends the hold that a turn was claimed under, unless another has failed since.
func (s *Store) AccountWorks(ctx context.Context, w Work) error {
	return s.change(ctx, func(tx *txn) error {
		if tx.exec(`DELETE FROM account_holds WHERE (machine, host, tool) = ($1, $2, $3) AND since < $4`, w.Run.Machine, w.Run.Host, w.Branch.Tool, w.Turn.StartedAt) > 0 {
			tx.holdsChanged()
		}
		return nil
	})
}

// makeDue lets a probe through each of the holds h that a condition selects, and returns those.
func (tx *txn) makeDue(where string, args ...any) []AccountHold {
	due := all[AccountHold](tx, `UPDATE account_holds h SET due = true WHERE NOT due AND `+where+` RETURNING `+holdColumns, args...)
	if len(due) > 0 {
		tx.holdsChanged()
	}
	return due
}

func (s *Store) endDueHolds(ctx context.Context, _ string) error {
	return s.change(ctx, func(tx *txn) error {
		tx.makeDue(`retry_at <= now()`)
		return nil
	})
}

// Try chooses holds: those on the tools of a run, or those of a tool and a machine. Its zero fields choose all.
type Try struct{ RunID, Tool, Machine string }

// TryNow has one queued turn try each chosen account at once, and returns the holds that were still in force. Repeating it is harmless.
func (s *Store) TryNow(ctx context.Context, try Try) (tried []AccountHold, err error) {
	err = s.change(ctx, func(tx *txn) error {
		if try.RunID != "" {
			if _, err := tx.run1(try.RunID); err != nil {
				return err
			}
		}
		tried = tx.makeDue(`$1 IN ('', tool) AND $2 IN ('', machine) AND ($3 = '' OR EXISTS (SELECT FROM runs r JOIN branches b ON b.run_id = r.id
			WHERE r.id = $3 AND (r.machine, r.host, b.tool) = (h.machine, h.host, h.tool)))`, CanonicalTool(clean(try.Tool)), clean(try.Machine), try.RunID)
		return nil
	})
	return tried, err
}
