package store

import (
	"context"
	"crypto/rand"
	"encoding/hex"
	"time"
)

// TopicSignIn is the end of one browser's sign-in.
func TopicSignIn(id string) Topic { return Topic("sign-in:" + id) }

// SignIn records that a browser is signed in as the actor for a while, and returns the sign-in's id.
func (s *Store) SignIn(ctx context.Context, device string, lasts time.Duration) (string, error) {
	id := NewID("sgn")
	return id, s.change(ctx, func(tx *txn) error {
		tx.exec(`DELETE FROM sign_ins WHERE expires_at <= now()`)
		if tx.exec(`INSERT INTO sign_ins (id, person, device, expires_at)
			SELECT $1, name, $4, least(now() + make_interval(secs => $3), expires_at) FROM people WHERE name = $2 FOR KEY SHARE`,
			id, ActorOf(ctx).Name, lasts.Seconds(), clean(device)) == 0 {
			return errRevoked
		}
		tx.notify(TopicDevices)
		return nil
	})
}

var errRevoked = Refuse(Forbidden, "This token has been revoked.")

// SignInPass looks up a sign-in, which never outlasts its person's token, and notes its use.
func (s *Store) SignInPass(ctx context.Context, id string) (Pass, error) {
	var p struct {
		Pass
		Stale bool `db:"stale"`
	}
	err := s.direct(ctx, func(tx *txn) error {
		tx.get(&p, `SELECT name, role, (extract(epoch FROM least(s.expires_at - now(), interval '1 day')) * 1e9)::bigint AS lasts,
				used_at < now() - interval '1 minute' AS stale
			FROM sign_ins s JOIN `+livePeople+` p ON p.name = s.person WHERE id = $1 AND s.expires_at > now()`, clean(id))
		return nil
	})
	if p.Stale { // a full disk must not lock anyone out, so this may fail
		(&txn{ctx: ctx, q: s.db}).exec(`UPDATE sign_ins SET used_at = now() WHERE id = $1`, id)
	}
	return p.Pass, err
}

// NewSignInCode returns the code of a link that signs one browser in as the actor, at any server of this database.
func (s *Store) NewSignInCode(ctx context.Context, lasts time.Duration) (string, error) {
	code := rand.Text()
	return code, s.change(ctx, func(tx *txn) error {
		tx.exec(`DELETE FROM sign_in_links WHERE expires_at <= now()`)
		if tx.exec(`INSERT INTO sign_in_links (code_hash, person, expires_at)
			SELECT $1, name, now() + make_interval(secs => $3) FROM people WHERE name = $2 FOR KEY SHARE`,
			hashed(code), ActorOf(ctx).Name, lasts.Seconds()) == 0 {
			return errRevoked
		}
		return nil
	})
}

// UseSignInCode spends a link's code, and returns whose it was.
func (s *Store) UseSignInCode(ctx context.Context, code string) (p Pass, err error) {
	err = s.direct(ctx, func(tx *txn) error {
		tx.get(&p, `DELETE FROM sign_in_links l USING `+livePeople+` p WHERE code_hash = $1 AND p.name = l.person AND l.expires_at > now()
			RETURNING name, role, (extract(epoch FROM l.expires_at - now()) * 1e9)::bigint AS lasts`, hashed(code))
		return nil
	})
	return p, err
}

// SignOut ends a sign-in, in every process.
func (s *Store) SignOut(ctx context.Context, id string) error {
	return s.change(ctx, func(tx *txn) error {
		tx.signOut(clean(id))
		return nil
	})
}

// NoteToken takes the first owner's token as a studio starts. source names its state directory and host. If that
// had another before, whatever the old one may have let in ends: every sign-in and link, and the pushes that its scripts turned on.
func (s *Store) NoteToken(ctx context.Context, source, token string) error {
	mark := hex.EncodeToString(hashed("mark of " + token)[:2]) // too short to test guesses against
	return s.change(ctx, func(tx *txn) error {
		tx.exec(`INSERT INTO token_marks (source, mark) VALUES ($1, $2) ON CONFLICT DO NOTHING`, clean(source), mark)
		if tx.exec(`UPDATE token_marks SET mark = $2 WHERE source = $1 AND mark <> $2`, clean(source), mark) == 0 {
			tx.did("")
			return nil
		}
		tx.lockReceivers()
		tx.exec(`DELETE FROM sign_in_links`)
		tx.exec(`DELETE FROM sign_ins`)
		tx.exec(`DELETE FROM receivers WHERE person = $1`, FirstOwner)
		tx.notify(TopicPeople, TopicDevices, TopicAlerts) // every stream watches the first
		return nil
	})
}

func (tx *txn) signOut(id string) {
	if tx.exec(`DELETE FROM sign_ins WHERE id = $1`, id) > 0 {
		tx.notify(TopicSignIn(id), TopicDevices)
	}
}
