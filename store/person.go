package store

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"regexp"
	"slices"
	"strings"
	"time"
	"unicode/utf8"
)

// TopicPeople is the set of tokens.
const TopicPeople Topic = "people"

// Person is a named token. The name is what lasts: a new token under the name
// of a revoked one is the same person to Fleet and to the trail.
type Person struct {
	Name      string     `db:"name" json:"name"`
	Role      Role       `db:"role" json:"role"`
	CreatedAt time.Time  `db:"created_at" json:"created_at"`
	ExpiresAt *time.Time `db:"expires_at" json:"expires_at"`
	Expired   bool       `db:"expired" json:"expired"`
}

const (
	personColumns = `name, role, created_at, expires_at, coalesce(expires_at <= now(), false) AS expired`
	// livePeople stands for the table wherever an expired token must not count.
	livePeople = `(SELECT name, role, token_hash, expires_at FROM people WHERE expires_at IS NULL OR expires_at > now())`
)

// The length is not in the pattern: counting Unicode classes would cost every process megabytes.
var personName = regexp.MustCompile(`^[\p{Ll}\p{Lo}\d][\p{Ll}\p{Lo}\d._@-]*$`)

// reservedNames would read as something other than a person where a decision is shown.
var reservedNames = []string{"browser", "terminal", "operator", "rule", "mode", "schedule", "agent", "me"}

// hashed is how a secret is stored. Ours are random and long, so a slow hash would add nothing.
func hashed(secret string) []byte {
	sum := sha256.Sum256([]byte(strings.TrimSpace(secret)))
	return sum[:]
}

// CreateToken makes a person's token, which is returned this once. It never expires if lasts is zero.
func (s *Store) CreateToken(ctx context.Context, name string, role Role, lasts time.Duration) (p Person, token string, err error) {
	if err := ActorOf(ctx).Need(Owner, "manage tokens"); err != nil {
		return p, "", err
	}
	switch name = strings.ToLower(strings.TrimSpace(name)); {
	case !personName.MatchString(name) || utf8.RuneCountInString(name) > 64:
		return p, "", Refuse(Invalid, "A name is up to 64 letters, digits and . _ @ -, and starts with a letter or digit; %q is not one.", name)
	case slices.Contains(reservedNames, name):
		return p, "", Refuse(Invalid, "The name %q is reserved; choose another.", name)
	case !slices.Contains(Roles, role):
		return p, "", Refuse(Invalid, "The role must be viewer, member or owner, not %q.", role)
	}
	token = "op_" + strings.ToLower(rand.Text()+rand.Text())
	err = s.change(ctx, func(tx *txn) error {
		tx.exec(`DELETE FROM people WHERE name = $1 AND expires_at <= now()`, name)
		if !tx.get(&p, `INSERT INTO people (name, role, token_hash, expires_at) VALUES ($1, $2, $3, now() + make_interval(secs => nullif($4::float8, 0)))
			ON CONFLICT DO NOTHING RETURNING `+personColumns, name, role, hashed(token), lasts.Seconds()) {
			return Refuse(Conflict, "There is a token named %s already; revoke it first, or choose another name.", name)
		}
		tx.about(p.Name + ", " + string(p.Role))
		tx.notify(TopicPeople)
		return nil
	})
	return p, token, err
}

// RevokeToken ends a token with its sign-ins, links and streams, in every process. The person's work goes on.
func (s *Store) RevokeToken(ctx context.Context, name string) (p Person, err error) {
	if err := ActorOf(ctx).Need(Owner, "manage tokens"); err != nil {
		return p, err
	}
	if name = strings.ToLower(clean(name)); name == FirstOwner {
		return p, Refuse(Conflict, `The first owner's token cannot be revoked. To change it, delete the file "token" in the state directory and restart the studio.`)
	}
	err = s.change(ctx, func(tx *txn) error {
		if !tx.get(&p, `DELETE FROM people WHERE name = $1 RETURNING `+personColumns, name) {
			return Refuse(NotFound, "No token is named %q.", name)
		}
		tx.about(p.Name + ", " + string(p.Role))
		tx.notify(TopicPeople)
		return nil
	})
	return p, err
}

// People lists the tokens, the first owner's first.
func (s *Store) People(ctx context.Context) ([]Person, error) {
	return list[Person](ctx, s, `SELECT `+personColumns+` FROM people ORDER BY token_hash IS NOT NULL, name`)
}

// Pass is what a token or a sign-in proves. The zero Pass admits nobody.
type Pass struct {
	Actor
	// Left is how long it holds from now, at most a day: ask again then.
	Left time.Duration `db:"lasts"`
}

// Admits reports whether the token or sign-in still counts.
func (p Pass) Admits() bool { return p.Left > 0 }

// TokenPass looks up a named token.
func (s *Store) TokenPass(ctx context.Context, token string) (p Pass, err error) {
	err = s.direct(ctx, func(tx *txn) error {
		tx.get(&p, `SELECT name, role, (extract(epoch FROM least(expires_at - now(), interval '1 day')) * 1e9)::bigint AS lasts
			FROM `+livePeople+` p WHERE token_hash = $1`, hashed(token))
		return nil
	})
	return p, err
}
