package store

import (
	"cmp"
	"context"
	"slices"
)

// The most projects that Attention returns, and the most runs of each.
const (
	attentionProjects = 12
	attentionRuns     = 8
)

// Attention is a project with its runs that are live, unread or have background tasks.
// Of these only the ID, Caption, status, cause, CheckResult, Unread and Background are read.
type Attention struct {
	Project
	Runs []Run
	// More is true if it has others.
	More bool
}

// Attention returns the projects that have live or unread runs, and then those that were worked
// on last. They are in order of name and their runs in order of age, so that none moves as it works.
func (s *Store) Attention(ctx context.Context) (found []Attention, err error) {
	const (
		live   = ` FROM runs WHERE project_id = p.id AND NOT archived AND urgency > 0`
		unread = ` FROM runs WHERE project_id = p.id AND unread AND NOT archived`
		tasks  = ` FROM runs WHERE project_id = p.id AND background > 0`
		run    = `SELECT id, project_id, title, attempt, status, cause, check_result, unread, background, created_at, updated_at, urgency`
	)
	var projects []Project
	runs := map[string][]Run{}
	err = s.view(ctx, func(tx *txn) error {
		projects = all[Project](tx, selectProjects+`ORDER BY (SELECT true`+live+` LIMIT 1) NULLS LAST, (SELECT true`+tasks+` LIMIT 1) NULLS LAST,
			(SELECT true`+unread+` LIMIT 1) NULLS LAST, `+
			lastWorkedOn+` DESC LIMIT $1`, attentionProjects)
		var ids []string
		for _, p := range projects {
			ids = append(ids, p.ID)
		}
		clear(runs)
		for _, row := range all[Row](tx, `SELECT r.* FROM unnest($1::text[]) p (id), LATERAL (
				(`+run+live+` ORDER BY urgency DESC, updated_at DESC LIMIT $2) UNION (`+run+unread+` ORDER BY updated_at DESC LIMIT $2)
				UNION (`+run+tasks+` ORDER BY updated_at DESC LIMIT $2)) r`+fleetOrder,
			texts(ids), attentionRuns+1) {
			runs[row.ProjectID] = append(runs[row.ProjectID], row.Run)
		}
		return nil
	})
	for _, p := range projects {
		shown := runs[p.ID][:min(len(runs[p.ID]), attentionRuns)]
		slices.SortFunc(shown, func(a, b Run) int { return a.CreatedAt.Compare(b.CreatedAt) })
		found = append(found, Attention{p, shown, len(runs[p.ID]) > attentionRuns})
	}
	slices.SortFunc(found, func(a, b Attention) int { return cmp.Or(cmp.Compare(a.Name(), b.Name()), cmp.Compare(a.ID, b.ID)) })
	return found, err
}

// MarkRead records that a person has looked at a run. The mark is the whole team's, so a viewer leaves it.
func (s *Store) MarkRead(ctx context.Context, runID string) error {
	if ActorOf(ctx).Role == Viewer {
		return nil
	}
	return s.change(ctx, func(tx *txn) error {
		if tx.exec(`UPDATE runs SET unread = false WHERE id = $1 AND unread`, clean(runID)) > 0 {
			tx.notify(TopicRuns, TopicState(runID))
		}
		return nil
	})
}
