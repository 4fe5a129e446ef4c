package store

import (
	"context"
	"slices"
)

// Metrics is the state of all processes on the database, in numbers.
type Metrics struct {
	// Tools are those that a machine offers or that have had a turn.
	Tools []string
	// Totals only rise. InFlight has the turns that have not ended, under CountTurns.
	Totals, InFlight       Counts
	QueueWait, CommitDelay Timing

	PendingRequests int `db:"pending"`
	// The ages are in seconds, and zero if there is nothing to be old.
	OldestRequest     float64 `db:"oldest_request"`
	OldestQueued      float64 `db:"oldest_queued"`
	OpenSessions      int     `db:"sessions"`
	Runners           int     `db:"runners"`
	UndeliveredAlerts int     `db:"alerts"`
}

// Timing is a histogram of seconds.
type Timing struct {
	Count uint64
	Sum   float64
	// AtMost counts the times up to each of Bounds.
	Bounds []float64
	AtMost []uint64
}

// Metrics reads only the totals and what is under way, so its cost does not grow with history.
func (s *Store) Metrics(ctx context.Context) (m Metrics, err error) {
	err = s.view(ctx, func(tx *txn) error {
		m.Totals = tx.counts(`SELECT name, tool, label, sum(value) AS value FROM counters GROUP BY 1, 2, 3`)
		m.InFlight = tx.counts(`SELECT $1::text AS name, (SELECT tool FROM branches WHERE id = branch_id) AS tool, status AS label, count(*) AS value
			FROM turns WHERE ended_at IS NULL AND `+counted+` GROUP BY 2, 3`, CountTurns)
		tx.get(&m, `SELECT pending, oldest_request,
				(SELECT coalesce(extract(epoch FROM clock_timestamp() - min(created_at)), 0) FROM turns WHERE ended_at IS NULL AND status = 'queued' AND NOT waiting) AS oldest_queued,
				(SELECT count(*) FROM branches WHERE holder <> '') AS sessions,
				(SELECT count(*) FROM runners) AS runners, (SELECT count(*) FROM alerts) AS alerts
			FROM (SELECT count(*) AS pending, coalesce(extract(epoch FROM clock_timestamp() - min(created_at)), 0) AS oldest_request
				FROM requests WHERE state = 'pending') r`)
		for _, machine := range all[Machine](tx, selectMachines) {
			for _, tool := range machine.Tools {
				if !tool.Skipped {
					m.Tools = append(m.Tools, tool.Name)
				}
			}
		}
		return nil
	})
	for _, counts := range []Counts{m.Totals, m.InFlight} {
		for series := range counts {
			if series.Name == CountTurns {
				m.Tools = append(m.Tools, series.Tool)
			}
		}
	}
	slices.Sort(m.Tools)
	m.Tools = slices.Compact(m.Tools)
	m.QueueWait, m.CommitDelay = m.Totals.timing(countQueueWait), m.Totals.timing(countCommitDelay)
	return m, err
}

func (tx *txn) counts(query string, args ...any) Counts {
	type row struct {
		Series
		Value float64 `db:"value"`
	}
	counts := Counts{}
	for _, r := range all[row](tx, query, args...) {
		counts[r.Series] = r.Value
	}
	return counts
}

func (c Counts) timing(name Counter) Timing {
	t := Timing{Sum: c[Series{Name: name, Label: timingSum}], Bounds: bounds[name]}
	for _, bound := range t.Bounds {
		t.Count += uint64(c[Series{Name: name, Label: boundLabel(bound)}])
		t.AtMost = append(t.AtMost, t.Count)
	}
	t.Count += uint64(c[Series{Name: name, Label: "+Inf"}])
	return t
}
