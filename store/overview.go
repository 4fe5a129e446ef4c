package store

import (
	"context"
	"time"
)

const (
	// overviewRuns bounds the runs listed of a tally that is under way, and overviewRest those of any other.
	overviewRuns = 50
	overviewRest = 8
)

// counted selects the turns that the Overview counts.
const counted = `role NOT IN ('steer', 'check') AND cause <> 'withdrawn'`

// Overview is the state of all runs at a glance.
type Overview struct {
	NeedsYou, Running, Queued, Paused, Failed, FailedChecks Tally
	// Buckets cover the period, oldest first.
	Buckets []Bucket
	// Unpriced counts, for each tool, the turns of the period that ran and reported no cost.
	Unpriced []ToolTurns
}

// Tally is the number of runs that a Filter selects, and the first of them.
type Tally struct {
	Filter Filter
	Count  int
	Rows   []Row
}

// Bucket counts the turns that ended in a stretch of time, those of deleted runs included.
type Bucket struct {
	Start time.Time `db:"start"`
	Turns int       `db:"turns"`
	// Failed counts those that failed, timed out or were interrupted.
	Failed int `db:"failed"`
	// CostUSD is nil when no turn reported a cost.
	CostUSD *float64 `db:"cost_usd"`
}

// ToolTurns is a number of turns of one tool.
type ToolTurns struct {
	Tool  string `db:"tool"`
	Turns int    `db:"turns"`
}

// Overview reads the overview, with a number of buckets of one width that end with the current one.
func (s *Store) Overview(ctx context.Context, width time.Duration, buckets int) (o Overview, err error) {
	period := width * time.Duration(buckets)
	o = Overview{
		NeedsYou: Tally{Filter: Filter{Only: NeedsYou, Limit: overviewRuns}},
		Running:  Tally{Filter: Filter{Status: Running, Limit: overviewRuns}},
		Queued:   Tally{Filter: Filter{Status: Queued, Limit: overviewRest}},
		Paused:   Tally{Filter: Filter{Status: Paused, Limit: overviewRest}},
		Failed:   Tally{Filter: Filter{Only: Failures, Within: period, Limit: overviewRest}},

		FailedChecks: Tally{Filter: Filter{Only: FailedChecks, Within: period, Limit: overviewRest}},
	}
	err = s.view(ctx, func(tx *txn) error {
		for _, t := range []*Tally{&o.NeedsYou, &o.Running, &o.Queued, &o.Paused, &o.Failed, &o.FailedChecks} {
			where, err := t.Filter.conditions()
			if err != nil {
				return err
			}
			if tx.get(&t.Count, `SELECT count(*) FROM runs r WHERE `+where.sql, where.args...); t.Count > 0 {
				t.Rows = tx.rows(where, t.Filter.Limit)
			}
		}
		last := time.Now().Truncate(width)
		first := last.Add(width - period)
		o.Buckets = all[Bucket](tx, `SELECT start, turns, failed, cost_usd
			FROM generate_series($1::timestamptz, $2, make_interval(secs => $3)) AS start, LATERAL (
				SELECT count(*) AS turns, count(*) FILTER (WHERE status IN `+failureStatuses+`) AS failed, sum(cost_usd) AS cost_usd
				FROM (SELECT status, cost_usd, ended_at FROM turns WHERE `+counted+` UNION ALL SELECT status, cost_usd, ended_at FROM deleted_turns) t
				WHERE ended_at >= start AND ended_at < start + make_interval(secs => $3)) t ORDER BY start`, first, last, width.Seconds())
		o.Unpriced = all[ToolTurns](tx, `SELECT tool, count(*) AS turns FROM (
				SELECT (SELECT tool FROM branches WHERE id = branch_id) AS tool FROM turns WHERE ended_at >= $1 AND `+unpriced+`
				UNION ALL SELECT tool FROM deleted_turns WHERE ended_at >= $1 AND cost_usd IS NULL AND started_at IS NOT NULL
			) t GROUP BY tool ORDER BY tool`, first)
		return nil
	})
	return o, err
}
