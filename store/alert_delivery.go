package store

import (
	"context"
	"time"

	"operator/store/pace"
)

const (
	// SendPatience is how long a receiver has to answer. A lease outlasts it.
	SendPatience = 10 * time.Second
	leaseLasts   = 3 * SendPatience
	// burstGathers is how long a push waits for more, and pushRest the least time between two to one device.
	burstGathers = 2 * time.Second
	pushRest     = 10 * time.Second
	// The wait after a failure doubles from firstRetry to longestRetry. A receiver may ask for up to longestAsked.
	firstRetry   = 2 * time.Second
	longestRetry = 5 * time.Minute
	longestAsked = time.Hour
	// lookLasts is how long after their last move a person counts as looking.
	lookLasts = time.Minute
)

const (
	// sendsTo is true of the receivers v that a sender with the webhooks $1 can reach.
	sendsTo = `(v.person IS NOT NULL OR v.id = ANY($1)) AND ` + receiverLives
	// showsAlert is true if the look l shows what the alert a is about.
	showsAlert = `(l.shown && ARRAY[a.run_id, a.request_id]::text[] COLLATE "default"
		OR 'inbox' = ANY(l.shown) AND (a.request_id <> '' OR a.event = 'ready_for_review'))`
	// lookedAtUntil is when the person of the device v will have stopped looking at the alert a, or NULL.
	lookedAtUntil = `(SELECT max(until) FROM in_view l WHERE l.person = v.person AND ` + showsAlert + `)`
	// selectDue has each receiver with alerts, and the time until a sender may take them. Its arguments are dueArgs.
	selectDue = `SELECT v.id, (extract(epoch FROM greatest(next.at, v.retry_at, v.leased_until, CASE WHEN NOT $2 THEN v.served_until END,
			CASE WHEN v.person IS NOT NULL THEN v.delivered_at + make_interval(secs => $4) END) - clock_timestamp()) * 1e9)::bigint AS wait
		FROM receivers v, LATERAL (SELECT min(due_at) AS at FROM alerts WHERE receiver_id = v.id AND v.person IS NULL
			UNION ALL SELECT min(greatest(a.due_at + make_interval(secs => $3), ` + lookedAtUntil + `)) FROM alerts a WHERE receiver_id = v.id AND v.person IS NOT NULL) next
		WHERE next.at IS NOT NULL AND ` + sendsTo
)

func (by Sender) dueArgs(more ...any) []any {
	gathers, rest := pace.Of(burstGathers), pace.Of(pushRest)
	if by.Leaving {
		gathers, rest = 0, 0
	}
	return append([]any{by.hookNames(), by.Studio, gathers.Seconds(), rest.Seconds()}, more...)
}

// Due is a receiver that has alerts, which can be claimed after Wait.
type Due struct {
	ReceiverID string        `db:"id"`
	Wait       time.Duration `db:"wait"`
}

// DueReceivers returns those of a sender's receivers that have alerts.
func (s *Store) DueReceivers(ctx context.Context, by Sender) ([]Due, error) {
	return list[Due](ctx, s, selectDue, by.dueArgs()...)
}

// Dispatch is one message to a receiver: a webhook's next alert, or all of a device's.
type Dispatch struct {
	ReceiverID string `db:"id"`
	// Subscription is zero for a webhook.
	Subscription
	// Alerts are the oldest first.
	Alerts []Alert `db:"-"`
	// Lease is empty for a test.
	Lease string `db:"lease"`
}

// ClaimDispatch leases a receiver that is due, so that no other process sends to it. It returns nil if there is nothing to send now.
func (s *Store) ClaimDispatch(ctx context.Context, by Sender, receiverID string) (d *Dispatch, err error) {
	err = s.change(ctx, func(tx *txn) error {
		var device bool
		var due Due
		if !tx.get(&device, `SELECT person IS NOT NULL FROM receivers WHERE id = $1 FOR NO KEY UPDATE`, receiverID) ||
			!tx.get(&due, selectDue+` AND v.id = $5`, by.dueArgs(receiverID)...) || due.Wait > 0 {
			return nil
		}
		if device && tx.exec(`DELETE FROM alerts a WHERE receiver_id = $1 AND request_id <> ''
			AND NOT EXISTS (SELECT FROM requests WHERE id = a.request_id AND state = 'pending' AND expires_at > now())`, receiverID) > 0 {
			tx.notify(TopicAlerts)
		}
		alerts := all[Alert](tx, `SELECT a.id, event, run_id, request_id, run_title, status, cause, title, detail, path, a.created_at, rejections
			FROM alerts a JOIN receivers v ON v.id = a.receiver_id WHERE receiver_id = $1 AND coalesce(`+lookedAtUntil+` <= clock_timestamp(), true)
			ORDER BY due_at LIMIT CASE WHEN NOT $2 THEN 1 END`, receiverID, device)
		if len(alerts) > 0 {
			d = &Dispatch{Alerts: alerts}
			tx.get(d, `UPDATE receivers SET lease = $2, leased_until = clock_timestamp() + make_interval(secs => $3) WHERE id = $1
				RETURNING id, endpoint, p256dh, auth, lease`, receiverID, NewID("lease"), pace.Of(leaseLasts).Seconds())
		}
		return nil
	})
	return d, err
}

// TestDispatch returns a test for one of Receivers. It needs no lease, since it is tried once.
func (s *Store) TestDispatch(ctx context.Context, r Receiver) (d Dispatch, err error) {
	d.Alerts = []Alert{{ID: NewID("alt"), Event: AlertTest, Title: "A test from Operator", Detail: "Alerts reach you here.", Path: "/alerts", CreatedAt: time.Now()}}
	err = s.direct(ctx, func(tx *txn) error {
		if !tx.get(&d, `SELECT id, endpoint, p256dh, auth FROM receivers WHERE id = $1`, r.ID) {
			return Refuse(NotFound, "There is no webhook or device %q.", r.ID)
		}
		return nil
	})
	return d, err
}

// Receipt is what became of a Dispatch. The zero Receipt is a success.
type Receipt struct {
	// Problem is a sentence, which names no address.
	Problem string
	// Rejected is true if the fault is with this one alert, so that later ones need not wait for it.
	Rejected bool
	// Gone is true if a push service says that the device will never take another.
	Gone bool
	// RetryAfter is the wait that the receiver asked for, if any.
	RetryAfter time.Duration
}

func retryIn(failures int, asked time.Duration) float64 {
	return max(pace.Of(min(firstRetry<<min(failures, 10), longestRetry)), min(asked, longestAsked)).Seconds()
}

// EndDispatch records a receipt and gives the lease back. It returns how many tries in a row have now failed.
func (s *Store) EndDispatch(ctx context.Context, d Dispatch, r Receipt) (failures int, err error) {
	var ids []string
	for _, a := range d.Alerts {
		ids = append(ids, a.ID)
	}
	err = s.change(ctx, func(tx *txn) error {
		tx.notify(TopicAlerts)
		if r.Problem != "" {
			tx.countAlertFailure(d.ReceiverID)
		}
		if r.Gone {
			tx.exec(`DELETE FROM receivers WHERE id = $1`, d.ReceiverID)
			return nil
		}
		// A process whose lease ran out and was taken over has nothing to add, unless it got through.
		if !tx.get(&failures, `SELECT failures FROM receivers WHERE id = $1 AND ($2 IN ('', lease) OR $3) FOR NO KEY UPDATE`, d.ReceiverID, d.Lease, r.Problem == "") {
			return nil
		}
		tx.exec(`UPDATE receivers SET lease = '', leased_until = NULL WHERE id = $1 AND lease = $2`, d.ReceiverID, d.Lease)
		switch {
		case r.Problem == "":
			failures = 0
			tx.exec(`DELETE FROM alerts WHERE receiver_id = $1 AND id = ANY($2)`, d.ReceiverID, texts(ids))
			tx.exec(`UPDATE receivers SET delivered_at = clock_timestamp(), failures = 0, problem = '', failed_at = NULL, retry_at = NULL WHERE id = $1`, d.ReceiverID)
			return nil
		case r.Rejected:
			tx.exec(`UPDATE alerts SET rejections = rejections + 1, due_at = clock_timestamp() + make_interval(secs => $3) WHERE receiver_id = $1 AND id = ANY($2)`,
				d.ReceiverID, texts(ids), retryIn(d.Alerts[0].Rejections, r.RetryAfter))
		case d.Lease != "":
			tx.exec(`UPDATE receivers SET retry_at = clock_timestamp() + make_interval(secs => $2) WHERE id = $1`, d.ReceiverID, retryIn(failures, r.RetryAfter))
		}
		tx.get(&failures, `UPDATE receivers SET failures = failures + 1, problem = $2, failed_at = clock_timestamp() WHERE id = $1 RETURNING failures`, d.ReceiverID, r.Problem)
		return nil
	})
	return failures, err
}

func (tx *txn) countAlertFailure(receiverID string) {
	var format string
	if tx.get(&format, `SELECT format FROM receivers WHERE id = $1`, receiverID) {
		tx.count(Counts{{Name: CountAlertFailures, Label: format}: 1})
	}
}

// Look records that the actor has just done something in a tab that shows some runs, requests or "inbox", or with none, that they left it.
// Pushes about those are held back for a while. The person's next move shows that they were there to see it, and drops them.
// If none comes they had walked away, and get the push after all.
func (s *Store) Look(ctx context.Context, signIn, tab string, shown []string) error {
	if len(shown) > 8 {
		return Refuse(Invalid, "A tab shows at most 8 things.")
	}
	var ids []string
	for _, id := range shown {
		if id = alertLine(id, 64); id != "" {
			ids = append(ids, id)
		}
	}
	return s.change(ctx, func(tx *txn) error {
		person, tab := ActorOf(ctx).Name, alertLine(tab, 64)
		if !tx.exists(`SELECT FROM receivers WHERE person = $1`, person) {
			return nil
		}
		if tx.exec(`DELETE FROM alerts a USING receivers v, (SELECT shown FROM in_view WHERE sign_in = $2 AND until > now() UNION ALL SELECT $3) l
			WHERE v.id = a.receiver_id AND v.person = $1 AND `+showsAlert, person, signIn, texts(ids)) > 0 {
			tx.notify(TopicAlerts)
		}
		if ids == nil { // the tab that took the focus may have spoken first
			tx.exec(`DELETE FROM in_view WHERE sign_in = $1 AND tab = $2`, signIn, tab)
			return nil
		}
		tx.exec(`INSERT INTO in_view (sign_in, person, tab, shown, until) SELECT id, person, $2, $3, now() + make_interval(secs => $4) FROM sign_ins WHERE id = $1 FOR KEY SHARE
			ON CONFLICT (sign_in) DO UPDATE SET tab = excluded.tab, shown = excluded.shown, until = excluded.until`, signIn, tab, texts(ids), pace.Of(lookLasts).Seconds())
		return nil
	})
}
