package store

import (
	"context"

	"github.com/lib/pq"

	"operator/store/transcript"
)

// CauseDependency is the Wait of a ticket for others to land.
const CauseDependency transcript.Cause = "dependency"

// ticketOfRun is true of the ticket k that the run r works on, by itself or as one of its attempts.
const ticketOfRun = `k.run_id = ANY(ARRAY(SELECT o.id FROM runs o WHERE o.attempt_of <> '' AND o.attempt_of = r.attempt_of) || r.id)`

// fromDependencies joins the names that ticket k depends on with their tickets d, and those tickets' worktrees dw.
const fromDependencies = `unnest(k.depends_on) WITH ORDINALITY need (name, place)
	LEFT JOIN tickets d ON (d.machine, d.project, d.name) = (k.machine, k.project, need.name) LEFT JOIN worktrees dw ON dw.run_id = d.run_id`

// NotLaunched marks a name in Ticket.WaitsFor whose ticket is still in the queue.
const NotLaunched = " (not launched)"

// waitsFor lists in words what ticket k depends on and has not landed, or is NULL. Moving a file to completed/ lands no worktree.
const waitsFor = `(SELECT string_agg(need.name || CASE WHEN d.id IS NULL THEN ' (no such ticket)'
			WHEN d.run_id IS NOT NULL OR coalesce(nullif(d.move_to, ''), d.folder) <> 'queue' THEN ''
			WHEN d.problem <> '' THEN ' (cannot be launched)' ELSE '` + NotLaunched + `' END, ', ' ORDER BY need.place)
	FROM ` + fromDependencies + `
	WHERE d.id IS NULL OR coalesce(nullif(d.move_to, ''), d.folder) <> 'completed' OR dw.state NOT IN ('merged', 'discarded') AND dw.landed = '')`

// dependencyHeld is the case of heldBack for a ticket that has not started, while one that it depends on has not landed.
const dependencyHeld = `SELECT 'dependency', 'Waiting for ' || names || ' to land.', NULL::timestamptz
	FROM tickets k, LATERAL (SELECT ` + waitsFor + ` AS names OFFSET 0) needed
	WHERE r.kind = 'ticket' AND k.depends_on <> '{}' AND ` + ticketOfRun + ` AND names IS NOT NULL
		AND NOT EXISTS (SELECT FROM turns WHERE run_id = r.id AND started_at IS NOT NULL)`

func (tx *txn) unlandedDependencies(runID string) (names string) {
	tx.get(&names, `SELECT coalesce(`+waitsFor+`, '') FROM runs r, tickets k WHERE r.id = $1 AND `+ticketOfRun, runID)
	return names
}

// dependenciesChanged is waitsChanged for the tickets that depend on others.
func (tx *txn) dependenciesChanged() {
	for _, id := range all[string](tx, `SELECT run_id FROM tickets JOIN runs r ON r.id = run_id WHERE depends_on <> '{}' AND r.status = 'queued'`) {
		tx.notify(TopicRuns, TopicQueue, TopicState(id))
	}
}

// Dependency is a ticket that another depends on. Commit and Target say where it landed, and are empty if it had no worktree.
type Dependency struct {
	Name   string `db:"name"`
	Commit string `db:"landed"`
	Target string `db:"target"`
}

// Dependencies returns those of a run's ticket.
func (s *Store) Dependencies(ctx context.Context, runID string) ([]Dependency, error) {
	return list[Dependency](ctx, s, `SELECT need.name, coalesce(dw.landed, '') AS landed, coalesce(dw.target, '') AS target
		FROM runs r CROSS JOIN tickets k CROSS JOIN `+fromDependencies+` WHERE r.id = $1 AND `+ticketOfRun+` ORDER BY need.place`, runID)
}

// SetBase changes the commit that a claimed turn's worktree, which does not exist yet, starts from.
func (s *Store) SetBase(ctx context.Context, runID, base string) error {
	return s.changeRun(ctx, runID, func(tx *txn, _ Run) error {
		tx.exec(`UPDATE worktrees SET base = $2 WHERE run_id = $1`, runID, base)
		return nil
	})
}

func cleanAll(names []string) pq.StringArray {
	cleaned := texts(names)
	for i, name := range cleaned {
		cleaned[i] = clean(name)
	}
	return cleaned
}
