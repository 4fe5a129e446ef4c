package store

import (
	"context"
	"crypto/rand"
	"regexp"
	"strings"

	"operator/store/transcript"
)

// NewID returns a random id with a prefix such as "run".
func NewID(prefix string) string {
	return prefix + "_" + strings.ToLower(rand.Text()[:16])
}

var (
	idPrefixPattern = regexp.MustCompile(`^[a-z0-9_]+$`)
	runIDPattern    = regexp.MustCompile(`\brun_[a-z2-7]{16}\b`)
)

// Ref is what an id names: a run, and the branch and turn in it if the id was one's.
type Ref struct {
	RunID    string `db:"run_id"`
	BranchID string `db:"branch_id"`
	TurnID   string `db:"turn_id"`
}

// Resolve finds the run, branch or turn with this id or unique prefix of it.
// The "run_", "br_" or "turn_" may be left off.
func (s *Store) Resolve(ctx context.Context, id string) (Ref, error) {
	return resolve[Ref](ctx, s, "run, branch or turn", id, `
		(SELECT id AS run_id, '' AS branch_id, '' AS turn_id FROM runs WHERE id LIKE $1 OR id LIKE 'run\_' || $1 LIMIT 2)
		UNION ALL (SELECT run_id, id, '' FROM branches WHERE id LIKE $1 OR id LIKE 'br\_' || $1 LIMIT 2)
		UNION ALL (SELECT run_id, branch_id, id FROM turns WHERE id LIKE $1 OR id LIKE 'turn\_' || $1 LIMIT 2)`)
}

// ResolveRequest returns the id of the request with this id or unique prefix of it.
func (s *Store) ResolveRequest(ctx context.Context, id string) (string, error) {
	return resolve[string](ctx, s, "request", id, `SELECT id FROM requests WHERE id LIKE $1 OR id LIKE 'req\_' || $1 LIMIT 2`)
}

func resolve[T any](ctx context.Context, s *Store, what, id, query string) (match T, err error) {
	var matches []T
	if idPrefixPattern.MatchString(id) {
		matches, err = list[T](ctx, s, query, strings.ReplaceAll(id, "_", `\_`)+"%")
	}
	switch {
	case err != nil:
		return match, err
	case len(matches) == 0:
		return match, Refuse(NotFound, "No %s has the id %q.", what, id)
	case len(matches) > 1:
		return match, Refuse(Invalid, "More than one %s has an id that starts with %q; give more of it.", what, id)
	}
	return matches[0], nil
}

// NamedRuns returns the existing runs whose ids appear in text.
func (s *Store) NamedRuns(ctx context.Context, text string) ([]transcript.RunLink, error) {
	ids := runIDPattern.FindAllString(text, 100)
	if ids == nil {
		return nil, nil
	}
	return list[transcript.RunLink](ctx, s, `SELECT id, title FROM runs WHERE id = ANY($1) ORDER BY array_position($1, id)`, texts(ids))
}
