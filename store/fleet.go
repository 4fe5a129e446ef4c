package store

import (
	"cmp"
	"context"
	"fmt"
	"strings"
)

// Row is a run in a list.
type Row struct {
	Run
	Urgency int `db:"urgency" json:"-"`
	// Passage is the text of the transcript that matches the query, if any does.
	Passage Passage `db:"-" json:"passage,omitzero"`
	// Hit is the place of the passage, or of the branch or turn whose id was searched for.
	Hit Hit `db:"-" json:"-"`
}

// Fleet is a page of runs: those that need a person, then the running ones, then
// the queued and paused ones, then the rest, each newest first.
type Fleet struct {
	Rows []Row
	// Next is empty on the last page.
	Next string
}

// Fleet lists runs.
func (s *Store) Fleet(ctx context.Context, f Filter) (fleet Fleet, err error) {
	where, err := f.conditions()
	if err != nil {
		return fleet, err
	}
	limit := min(cmp.Or(max(f.Limit, 0), 50), 500)
	err = s.view(unprepared(ctx), func(tx *txn) error {
		if strings.TrimSpace(f.Query) == "" {
			fleet.Rows = tx.rows(where, limit+1)
		} else {
			fleet.Rows = tx.search(where, f.Query, limit+1)
		}
		if len(fleet.Rows) > limit {
			fleet.Rows = fleet.Rows[:limit]
			last := fleet.Rows[limit-1]
			fleet.Next = fmt.Sprintf("%d.%d.%s", last.Urgency, last.UpdatedAt.UnixMicro(), last.ID)
		}
		return nil
	})
	return fleet, err
}

func (tx *txn) rows(where condition, limit int) []Row {
	return allRuns[Row](tx, selectRows+`runs r WHERE `+where.sql+firstRuns(limit), where.args...)
}

const (
	selectRows = `SELECT ` + runColumns + `, r.urgency FROM `
	fleetOrder = ` ORDER BY r.urgency DESC, r.updated_at DESC, r.id DESC`
)

func firstRuns(n int) string { return fmt.Sprintf("%s LIMIT %d", fleetOrder, n) }
