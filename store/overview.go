package store

import (
	"context"
	"time"
)

const overviewRuns = 50

// Overview is the state of all runs at a glance.
type Overview struct {
	// NeedsYou holds the runs that await input, and Active the running, queued and paused ones.
	NeedsYou []Run
	Active   []Run
	// Failures holds the runs that most recently failed, timed out or were interrupted.
	Failures []Run
	// Buckets cover the period, oldest first.
	Buckets []Bucket
}

// Bucket counts the turns that ended in a stretch of time.
type Bucket struct {
	Start time.Time `db:"start"`
	Turns int       `db:"turns"`
	// Failed counts those that failed, timed out or were interrupted.
	Failed int `db:"failed"`
	// CostUSD is nil when no turn reported a cost.
	CostUSD *float64 `db:"cost_usd"`
}

// Overview reads the overview, with a number of buckets of one width that end with the current one.
func (s *Store) Overview(ctx context.Context, width time.Duration, buckets int) (o Overview, err error) {
	err = s.view(ctx, func(tx *txn) error {
		const byUrgency = `SELECT ` + runColumns + ` FROM runs r WHERE NOT archived AND urgency = $1 ORDER BY updated_at DESC LIMIT $2`
		o.NeedsYou = all[Run](tx, byUrgency, 2, overviewRuns)
		o.Active = all[Run](tx, byUrgency, 1, overviewRuns)
		o.Failures = all[Run](tx, `SELECT `+runColumns+` FROM unnest('{failed,timed_out,interrupted}'::text[]) AS s (name), LATERAL (
				SELECT * FROM runs WHERE status = s.name AND NOT archived AND urgency = 0
				AND updated_at > now() - make_interval(secs => $1) ORDER BY updated_at DESC LIMIT 8) r
			ORDER BY r.updated_at DESC LIMIT 8`, width.Seconds()*float64(buckets))
		last := time.Now().Truncate(width)
		o.Buckets = all[Bucket](tx, `SELECT start, t.* FROM generate_series($1::timestamptz, $2, make_interval(secs => $3)) AS start, LATERAL (
				SELECT count(*) AS turns, count(*) FILTER (WHERE status IN ('failed', 'timed_out', 'interrupted')) AS failed,
					sum(cost_usd) AS cost_usd
				FROM turns WHERE ended_at >= start AND ended_at < start + make_interval(secs => $3)) t ORDER BY start`,
			last.Add(-width*time.Duration(buckets-1)), last, width.Seconds())
		return nil
	})
	return o, err
}
