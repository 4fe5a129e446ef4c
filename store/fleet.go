package store

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"
)

// Filter selects runs. Empty fields select everything that is not archived.
type Filter struct {
	Status Status
	Kind   Kind
	Tool   string
	Show   string
	// Query searches titles and transcripts.
	Query    string
	Archived bool
	// Dock keeps to the runs that open in the dock.
	Dock bool
	// After is the Next of the previous page.
	After string
	// Limit is 50 unless set.
	Limit int
}

// Row is a run in a list.
type Row struct {
	Run
	Urgency int `db:"urgency" json:"-"`
	// Passage is where the transcript matches the query, if it does.
	Passage Passage `db:"-" json:"passage,omitzero"`
}

// Fleet is a page of runs: those that need a person, then the active ones,
// then the rest, each newest first.
type Fleet struct {
	Rows []Row
	// Next is empty on the last page.
	Next string
}

// Fleet lists runs.
func (s *Store) Fleet(ctx context.Context, f Filter) (fleet Fleet, err error) {
	conditions, args, err := f.conditions()
	if err != nil {
		return fleet, err
	}
	limit := min(cmp.Or(max(f.Limit, 0), 50), 500)
	err = s.view(ctx, func(tx *txn) error {
		query := searchQuery(f.Query)
		if query == "" && strings.TrimSpace(f.Query) != "" {
			return nil
		}
		if query != "" {
			args = append(args, query)
			conditions += tx.matching(query, len(args))
		}
		fleet.Rows = all[Row](tx, fmt.Sprintf(`SELECT %s, r.urgency FROM runs r WHERE %s
			ORDER BY r.urgency DESC, r.updated_at DESC, r.id DESC LIMIT %d`, runColumns, conditions, limit+1), args...)
		if len(fleet.Rows) > limit {
			fleet.Rows = fleet.Rows[:limit]
			last := fleet.Rows[limit-1]
			fleet.Next = fmt.Sprintf("%d.%d.%s", last.Urgency, last.UpdatedAt.UnixMicro(), last.ID)
		}
		if query != "" {
			tx.addPassages(fleet.Rows, f.Query)
		}
		return nil
	})
	return fleet, err
}

func (f Filter) conditions() (string, []any, error) {
	if f.Status != "" && !slices.Contains(RunStatuses, f.Status) {
		return "", nil, Refuse(Invalid, "There is no status %q; use one of %v.", f.Status, RunStatuses)
	}
	if f.Kind != "" && !slices.Contains(Kinds, f.Kind) {
		return "", nil, Refuse(Invalid, "There is no kind %q; use one of %v.", f.Kind, Kinds)
	}
	where, args := "r.archived = $1", []any{f.Archived}
	for _, match := range [][2]string{{"status", string(f.Status)}, {"kind", string(f.Kind)}, {"tool", CanonicalTool(f.Tool)}, {"show_name", f.Show}} {
		if match[1] != "" {
			args = append(args, clean(match[1]))
			where += fmt.Sprintf(" AND r.%s = $%d", match[0], len(args))
		}
	}
	if f.Dock {
		where += " AND r.dock"
	}
	if f.After != "" {
		var urgency int8
		var micros int64
		var id string
		if _, err := fmt.Sscanf(f.After, "%d.%d.%s", &urgency, &micros, &id); err != nil || micros < 0 {
			return "", nil, Refuse(Invalid, "This page cursor is damaged; go back to the first page.")
		}
		args = append(args, urgency, time.UnixMicro(micros), clean(id))
		where += fmt.Sprintf(" AND (r.urgency, r.updated_at, r.id) < ($%d, $%d, $%d)", len(args)-2, len(args)-1, len(args))
	}
	return where, args, nil
}

// rareMatches is the number of matching events up to which a search starts from the index.
const rareMatches = 5000

// matching returns the condition for a search, whose query is parameter n. A
// rare word is found fastest from the index and a common one by walking the
// newest runs. Postgres cannot tell which it has, so the matches are counted.
func (tx *txn) matching(query string, n int) string {
	var count int
	tx.get(&count, `SELECT count(*) FROM (SELECT FROM events WHERE words @@ $1::tsquery LIMIT $2) m`, query, rareMatches)
	if count < rareMatches {
		return fmt.Sprintf(` AND r.id = ANY(ARRAY(SELECT run_id FROM events WHERE words @@ $%[1]d::tsquery
			UNION SELECT id FROM runs WHERE words @@ $%[1]d::tsquery))`, n)
	}
	return fmt.Sprintf(` AND (r.words @@ $%[1]d::tsquery OR EXISTS (
		SELECT FROM (SELECT words FROM events WHERE run_id = r.id OFFSET 0) e WHERE e.words @@ $%[1]d::tsquery))`, n)
}

func (tx *txn) addPassages(rows []Row, query string) {
	ids := make([]string, len(rows))
	for i, row := range rows {
		ids[i] = row.ID
	}
	for _, e := range tx.events(`SELECT `+eventColumns+` FROM unnest($1::text[]) AS r (id), LATERAL (
			SELECT * FROM (SELECT * FROM events WHERE run_id = r.id ORDER BY seq DESC OFFSET 0) e
			WHERE words @@ $2::tsquery LIMIT 1) e`, texts(ids), searchQuery(query)) {
		rows[slices.Index(ids, e.RunID)].Passage = passage(e.searchText(), query)
	}
}
