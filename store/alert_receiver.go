package store

import (
	"context"
	"encoding/hex"
	"regexp"
	"time"

	"github.com/lib/pq"

	"operator/store/pace"
)

// AlertFormat is how a receiver is spoken to.
type AlertFormat string

// The formats. FormatPush is a device's, and the others are webhooks'.
const (
	FormatJSON  AlertFormat = "json"
	FormatNtfy  AlertFormat = "ntfy"
	FormatSlack AlertFormat = "slack"
	FormatPush  AlertFormat = "push"
)

const (
	// AlertsKept is how long an alert is tried, and how long a webhook outlasts the last process that had it.
	AlertsKept = 72 * time.Hour
	// RenewEvery is how often a sender calls RenewSender.
	RenewEvery = 20 * time.Second
	maxDevices = 20
)

// deviceID ends with the start of the hash of its endpoint, by which a browser knows its own.
var deviceID = regexp.MustCompile(`^dev_[0-9a-f]{16}$`)

// Receiver is a webhook or a device, and how it fares. It holds nothing secret.
type Receiver struct {
	// ID is a webhook's name, or a device's id.
	ID     string      `db:"id" json:"id"`
	Name   string      `db:"name" json:"name"`
	Format AlertFormat `db:"format" json:"format"`
	// Person and SignIn are a device's. One that a script added has no sign-in.
	Person  string           `db:"person" json:"person,omitempty"`
	SignIn  string           `db:"sign_in" json:"-"`
	Events  List[AlertEvent] `db:"events" json:"events"`
	Sources pq.StringArray   `db:"sources" json:"-"`
	// Waiting counts the alerts that it has yet to take, and Dropped those that it did not take within AlertsKept.
	Waiting     int        `db:"waiting" json:"waiting"`
	Dropped     int        `db:"dropped" json:"dropped"`
	DeliveredAt *time.Time `db:"delivered_at" json:"delivered_at"`
	// Failures counts the tries since the last delivery, and Problem says what became of the latest.
	Failures int        `db:"failures" json:"failures"`
	Problem  string     `db:"problem" json:"problem,omitempty"`
	FailedAt *time.Time `db:"failed_at" json:"failed_at,omitempty"`
	// EndsAt is when a device's sign-in or token expires.
	EndsAt *time.Time `db:"ends_at" json:"ends_at,omitempty"`
}

// State is one word for how it fares.
func (r Receiver) State() string {
	switch {
	case r.Failures > 0:
		return "Failing"
	case r.DeliveredAt != nil:
		return "Working"
	}
	return "Untried"
}

// These read a row v of receivers. chosenEvents is NULL for all of them.
const (
	receiverLives = `coalesce(v.ends_at > now(), true)`
	chosenEvents  = `coalesce(v.events, (SELECT events FROM alert_choices WHERE person = v.person))`
	// managedBy is true of the receivers that the person $1 may see and change, who is an owner if $2.
	managedBy = receiverLives + ` AND (v.person = $1 OR $2)`
)

// Receivers returns the actor's devices and, for an owner, every other receiver too.
func (s *Store) Receivers(ctx context.Context) ([]Receiver, error) { return s.receivers(ctx, "") }

func (s *Store) receivers(ctx context.Context, id string) ([]Receiver, error) {
	actor := ActorOf(ctx)
	return list[Receiver](ctx, s, `SELECT id, name, format, coalesce(person, '') AS person, coalesce(sign_in, '') AS sign_in, sources,
			to_json(coalesce(`+chosenEvents+`, $4))::text AS events, (SELECT count(*) FROM alerts WHERE receiver_id = v.id) AS waiting,
			dropped, delivered_at, failures, problem, failed_at, CASE WHEN person IS NOT NULL THEN ends_at END AS ends_at
		FROM receivers v WHERE `+managedBy+` AND $3 IN ('', id) ORDER BY v.person NULLS FIRST, name, created_at`,
		actor.Name, actor.Role.Includes(Owner), clean(id), eventNames(AlertEvents))
}

// Receiver returns one of Receivers.
func (s *Store) Receiver(ctx context.Context, id string) (Receiver, error) {
	if !deviceID.MatchString(id) {
		if err := ActorOf(ctx).Need(Owner, "manage webhooks"); err != nil {
			return Receiver{}, err
		}
	}
	found, err := s.receivers(ctx, id)
	if err != nil {
		return Receiver{}, err
	}
	if len(found) == 0 || id == "" {
		return Receiver{}, Refuse(NotFound, "There is no webhook or device %q.", id)
	}
	return found[0], nil
}

// Subscription is where a browser takes pushes, and the keys that it reads them with.
type Subscription struct {
	Endpoint string `db:"endpoint"`
	P256dh   string `db:"p256dh"`
	Auth     string `db:"auth"`
}

// AddDevice has the actor's alerts pushed to a browser until its sign-in ends or, if that is empty, until their token does.
// It takes the place of that sign-in's earlier device. Repeating it is harmless.
func (s *Store) AddDevice(ctx context.Context, by Sender, signIn, name string, sub Subscription) (id string, err error) {
	id = "dev_" + hex.EncodeToString(hashed(sub.Endpoint)[:8])
	return id, s.change(ctx, func(tx *txn) error {
		person := ActorOf(ctx).Name
		var ends *time.Time
		if !tx.get(&ends, `SELECT expires_at FROM people WHERE name = $1 FOR NO KEY UPDATE`, person) ||
			signIn != "" && !tx.get(&ends, `SELECT expires_at FROM sign_ins WHERE id = $1 AND person = $2 FOR KEY SHARE`, signIn, person) {
			return errRevoked
		}
		tx.exec(`DELETE FROM receivers WHERE (id = $1 OR sign_in = $2) AND person IS NOT NULL
			AND (id, coalesce(sign_in, ''), person, p256dh, auth) <> ($1, $2, $3, $4, $5)`, id, signIn, person, sub.P256dh, sub.Auth)
		if tx.exists(`SELECT FROM receivers v WHERE person = $1 AND id <> $2 AND `+receiverLives+` OFFSET $3`, person, id, maxDevices-1) {
			return Refuse(Conflict, "A person can have %d devices; remove one first.", maxDevices)
		}
		tx.exec(`INSERT INTO receivers (id, name, format, person, sign_in, endpoint, p256dh, auth, ends_at, served_until)
			VALUES ($1, $2, 'push', $3, nullif($4, ''), $5, $6, $7, $8, now() + make_interval(secs => $9)) ON CONFLICT DO NOTHING`,
			id, alertLine(name, 60), person, signIn, sub.Endpoint, sub.P256dh, sub.Auth, ends, by.serves())
		tx.notify(TopicAlerts)
		return nil
	})
}

// RemoveDevice ends the pushes to one of the actor's devices, or for an owner to anyone's.
func (s *Store) RemoveDevice(ctx context.Context, id string) (Receiver, error) {
	r, err := s.Receiver(ctx, id)
	switch {
	case err != nil:
		return r, err
	case r.Format != FormatPush:
		return r, Refuse(Conflict, "%s is a webhook; remove [notify.%[1]s] from config.toml, and restart the studio.", id)
	}
	return r, s.change(ctx, func(tx *txn) error {
		tx.exec(`DELETE FROM receivers WHERE id = $1`, r.ID)
		tx.notify(TopicAlerts)
		return nil
	})
}

// Hook is what the database knows of a webhook.
type Hook struct {
	Name   string
	Format AlertFormat
	Events []AlertEvent
}

// Sender is a process that delivers alerts: to its own webhooks, and to every device.
type Sender struct {
	// Source names its config file, and the host that it is on.
	Source string
	Hooks  []Hook
	// Studio goes before other processes, which may be about to exit or have no way to the internet.
	// Only a studio has a BaseURL.
	Studio  bool
	BaseURL string
	// Leaving is true once it is about to exit, and so waits for no burst to gather.
	Leaving bool
}

// serves is for how many seconds from now others leave its receivers to it.
func (by Sender) serves() float64 {
	if !by.Studio {
		return 0
	}
	return pace.Of(2 * RenewEvery).Seconds()
}

func (by Sender) hookNames() any {
	var names []string
	for _, hook := range by.Hooks {
		names = append(names, hook.Name)
	}
	return texts(names)
}

// AddSender brings the webhooks in line with a config file that has just been read. Alerts are written for them from then on.
func (s *Store) AddSender(ctx context.Context, by Sender) error {
	return s.change(ctx, func(tx *txn) error {
		if by.Studio {
			tx.exec(`UPDATE alert_origin SET base_url = $1 WHERE base_url <> $1`, by.BaseURL)
		}
		if len(by.Hooks) == 0 && !tx.exists(`SELECT FROM receivers`) {
			return nil
		}
		tx.lockReceivers()
		tx.exec(`UPDATE receivers SET sources = array_remove(sources, $1) WHERE $1 = ANY(sources) AND id <> ALL($2)`, by.Source, by.hookNames())
		tx.renewSender(by, true)
		tx.notify(TopicAlerts)
		return nil
	})
}

// RenewSender keeps a sender's webhooks, and removes the receivers and alerts whose time is up.
func (s *Store) RenewSender(ctx context.Context, by Sender) error {
	return s.change(ctx, func(tx *txn) error {
		if len(by.Hooks) > 0 || tx.exists(`SELECT FROM receivers`) {
			tx.lockReceivers()
			tx.renewSender(by, false)
		}
		return nil
	})
}

// lockReceivers keeps apart the transactions that change many of them.
func (tx *txn) lockReceivers() {
	tx.exec(`SELECT pg_advisory_xact_lock(hashtext('operator receivers'))`)
}

// renewSender changes what a webhook is only if the config is fresh, or two processes would take turns at it.
// A fresh config may have mended its URL, so a studio's start also ends the wait for the next try.
func (tx *txn) renewSender(by Sender, fresh bool) {
	for _, hook := range by.Hooks {
		tx.exec(`INSERT INTO receivers AS v (id, name, format, events, sources, ends_at) VALUES ($1, $1, $2, $3, ARRAY[$4], now() + make_interval(secs => $5))
			ON CONFLICT (id) DO UPDATE SET sources = array_remove(v.sources, $4) || $4, ends_at = excluded.ends_at, retry_at = CASE WHEN NOT $7 THEN v.retry_at END,
				format = CASE WHEN $6 THEN $2 ELSE v.format END, events = CASE WHEN $6 THEN $3 ELSE v.events END WHERE v.person IS NULL`,
			hook.Name, hook.Format, eventNames(hook.Events), by.Source, AlertsKept.Seconds(), fresh, fresh && by.Studio)
	}
	if by.Studio {
		tx.exec(`UPDATE receivers v SET served_until = now() + make_interval(secs => $2) WHERE `+sendsTo, by.hookNames(), by.serves())
	}
	gone := tx.exec(`DELETE FROM receivers v WHERE person IS NULL AND sources = '{}' OR NOT ` + receiverLives)
	gone += tx.exec(`WITH old AS (DELETE FROM alerts WHERE created_at < now() - make_interval(secs => $1) RETURNING receiver_id)
		UPDATE receivers SET dropped = dropped + o.count FROM (SELECT receiver_id, count(*) FROM old GROUP BY 1) o WHERE id = o.receiver_id`, AlertsKept.Seconds())
	if gone > 0 {
		tx.notify(TopicAlerts)
	}
}

// RemoveSender leaves a studio's receivers to the other processes.
func (s *Store) RemoveSender(ctx context.Context, by Sender) error {
	return s.change(ctx, func(tx *txn) error {
		if tx.lockReceivers(); tx.exec(`UPDATE receivers v SET served_until = NULL WHERE `+sendsTo, by.hookNames()) > 0 {
			tx.notify(TopicAlerts)
		}
		return nil
	})
}

// AlertOrigin is what all senders share.
type AlertOrigin struct {
	// BaseURL is the latest studio's, or empty if none has run.
	BaseURL    string `db:"base_url"`
	PublicKey  string `db:"public_key"`
	PrivateKey string `db:"private_key"`
}

// AlertOrigin returns it. If there is no key pair yet, it keeps one from generate.
func (s *Store) AlertOrigin(ctx context.Context, generate func() (private, public string, err error)) (o AlertOrigin, err error) {
	err = s.direct(ctx, func(tx *txn) error {
		const read = `SELECT base_url, public_key, private_key FROM alert_origin`
		if tx.get(&o, read); o.PublicKey != "" {
			return nil
		}
		private, public, err := generate()
		if err == nil {
			tx.exec(`UPDATE alert_origin SET public_key = $1, private_key = $2 WHERE public_key = ''`, public, private)
			tx.get(&o, read)
		}
		return err
	})
	return o, err
}
