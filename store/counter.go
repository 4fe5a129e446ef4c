package store

import (
	"context"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/lib/pq"

	"operator/store/transcript"
)

// Counter names a total that only rises. It is kept in the database, so it covers all processes and outlives them and their runs.
type Counter string

// The counters, with what their labels are.
const (
	// CountTurns has the status with which a turn ended.
	CountTurns Counter = "turns"
	// CountTokens has "input" or "output".
	CountTokens Counter = "tokens"
	CountCost   Counter = "cost"
	// CountAlertFailures has the receiver's AlertFormat.
	CountAlertFailures Counter = "alert_failures"
	// A timing has a count for each of its bounds, by that bound in seconds, and its sum under timingSum.
	countQueueWait   Counter = "queue_wait"
	countCommitDelay Counter = "commit_delay"
)

const timingSum = "sum"

// bounds are the upper ends, in seconds, of each timing's buckets.
var bounds = map[Counter][]float64{
	countQueueWait:   {.01, .1, 1, 10, 60, 300, 1800, 7200, 28800},
	countCommitDelay: {.001, .0025, .005, .01, .025, .05, .1, .25, 1, 5, 30},
}

// Series is one total of a counter.
type Series struct {
	Name  Counter `db:"name"`
	Tool  string  `db:"tool"`
	Label string  `db:"label"`
}

// Counts are totals, or what is to be added to them.
type Counts map[Series]float64

func boundLabel(bound float64) string { return strconv.FormatFloat(bound, 'f', -1, 64) }

func (c Counts) time(name Counter, took time.Duration) {
	label, seconds := "+Inf", max(took, 0).Seconds()
	if i, _ := slices.BinarySearch(bounds[name], seconds); i < len(bounds[name]) {
		label = boundLabel(bounds[name][i])
	}
	c[Series{Name: name, Label: label}]++
	c[Series{Name: name, Label: timingSum}] += seconds
}

// count adds to the totals. It waits for no other transaction, so it has no place in any order of locks.
func (tx *txn) count(more Counts) {
	var names, tools, labels pq.StringArray
	var amounts pq.Float64Array
	for series, amount := range more {
		if amount > 0 {
			names, tools, labels, amounts = append(names, string(series.Name)), append(tools, series.Tool), append(labels, series.Label), append(amounts, amount)
		}
	}
	if amounts == nil {
		return
	}
	tx.exec(`INSERT INTO counters (name, tool, label, part, value)
		SELECT name, tool, label, coalesce((SELECT part FROM counters c WHERE (c.name, c.tool, c.label) = (m.name, m.tool, m.label)
			LIMIT 1 FOR UPDATE SKIP LOCKED), gen_random_uuid()), amount
		FROM unnest($1::text[], $2::text[], $3::text[], $4::numeric[]) m (name, tool, label, amount)
		ON CONFLICT (name, tool, label, part) DO UPDATE SET value = counters.value + excluded.value`, names, tools, labels, amounts)
}

// countEnd counts a turn that has just ended. As in the Overview, checks and withdrawn follow-ups are not turns.
func (tx *txn) countEnd(turn Turn) {
	if turn.Role == transcript.RoleCheck || turn.Cause == transcript.CauseWithdrawn {
		return
	}
	tx.count(Counts{{CountTurns, tx.toolOf(turn), string(turn.Status)}: 1})
}

// countUsage counts what is entered in the ledger, whose sums would cost a scrape more with each day.
func (tx *txn) countUsage(turn Turn, used transcript.Usage) {
	tool := tx.toolOf(turn)
	more := Counts{{CountTokens, tool, "input"}: float64(used.InputTokens), {CountTokens, tool, "output"}: float64(used.OutputTokens)}
	if used.CostUSD != nil {
		more[Series{Name: CountCost, Tool: tool}] = *used.CostUSD
	}
	tx.count(more)
}

func (tx *txn) toolOf(turn Turn) (tool string) {
	tx.get(&tool, `SELECT tool FROM branches WHERE id = $1`, turn.BranchID)
	return tool
}

// countStart counts how long a turn that has just been claimed was queued.
func (tx *txn) countStart(turn Turn) {
	more := Counts{}
	more.time(countQueueWait, turn.StartedAt.Sub(turn.CreatedAt))
	tx.count(more)
}

// delays are the commit delays that this process has not stored yet.
type delays struct {
	mu     sync.Mutex
	counts Counts
}

// NoteCommitDelay records how long the oldest event of a batch waited to be committed. It is stored with the next heartbeat.
func (s *Store) NoteCommitDelay(took time.Duration) {
	s.delays.mu.Lock()
	defer s.delays.mu.Unlock()
	if s.delays.counts == nil {
		s.delays.counts = Counts{}
	}
	s.delays.counts.time(countCommitDelay, took)
}

// saveDelays drops them if it fails, since they may have been added all the same.
func (s *Store) saveDelays(ctx context.Context) {
	s.delays.mu.Lock()
	more := s.delays.counts
	s.delays.counts = nil
	s.delays.mu.Unlock()
	(&txn{ctx: ctx, q: s.db}).count(more)
}
