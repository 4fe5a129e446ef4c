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
	err = s.view(unprepared(ctx), func(tx *txn) error {
		query := searchQuery(f.Query)
		if query == "" && strings.TrimSpace(f.Query) != "" {
			return nil
		}
		if query == "" {
			fleet.Rows = all[Row](tx, fmt.Sprintf(`SELECT %s, r.urgency FROM runs r WHERE %s %s LIMIT %d`,
				runColumns, conditions, fleetOrder, limit+1), args...)
		} else {
			fleet.Rows = tx.search(conditions, append(args, query), limit+1)
		}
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

const fleetOrder = `ORDER BY r.urgency DESC, r.updated_at DESC, r.id DESC`
