package store

import (
	"context"
	"encoding/hex"
	"time"
)

// TopicDevices is the set of sign-ins.
const TopicDevices Topic = "devices"

// Device is a browser that is signed in.
type Device struct {
	ID     string `db:"id" json:"id"`
	Name   string `db:"name" json:"name"`
	Person string `db:"person" json:"person"`
	// UsedAt is its last request, to a minute.
	UsedAt    time.Time `db:"used_at" json:"last_used_at"`
	CreatedAt time.Time `db:"created_at" json:"signed_in_at"`
	ExpiresAt time.Time `db:"expires_at" json:"expires_at"`
}

const selectDevices = `SELECT id, coalesce(nullif(device, ''), 'A browser') AS name, person, used_at, created_at, expires_at FROM sign_ins WHERE expires_at > now() `

// Devices lists the actor's devices, or for an owner everyone's, the newest first.
func (s *Store) Devices(ctx context.Context) ([]Device, error) {
	actor := ActorOf(ctx)
	return list[Device](ctx, s, selectDevices+`AND ($2 OR person = $1) ORDER BY created_at DESC`, actor.Name, actor.Role.Includes(Owner))
}

// SignOutDevice ends a sign-in of the actor's, or for an owner anyone's, with its
// streams. Its person's unused links end too, since the device may have made one.
func (s *Store) SignOutDevice(ctx context.Context, id string) (d Device, err error) {
	err = s.change(ctx, func(tx *txn) error {
		if !tx.get(&d, selectDevices+`AND id = $1 FOR UPDATE`, clean(id)) {
			return Refuse(NotFound, "No device %q is signed in.", id)
		}
		if actor := ActorOf(ctx); actor.Name != d.Person {
			if err := actor.Need(Owner, "sign out another person's device"); err != nil {
				return err
			}
		}
		tx.about(d.Name + ", of " + d.Person)
		tx.signOut(d.ID)
		tx.exec(`DELETE FROM sign_in_links WHERE person = $1`, d.Person)
		return nil
	})
	return d, err
}

// LinkID names a sign-in link without giving its code away.
func LinkID(code string) string { return hex.EncodeToString(hashed(code)) }

// LinkPass looks up a sign-in link without spending it.
func (s *Store) LinkPass(ctx context.Context, linkID string) (p Pass, err error) {
	err = s.direct(ctx, func(tx *txn) error {
		tx.get(&p, `SELECT name, role, (extract(epoch FROM l.expires_at - now()) * 1e9)::bigint AS lasts
			FROM sign_in_links l JOIN `+livePeople+` p ON p.name = l.person WHERE encode(code_hash, 'hex') = $1 AND l.expires_at > now()`, clean(linkID))
		return nil
	})
	return p, err
}
