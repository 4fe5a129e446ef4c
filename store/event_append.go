package store

import (
	"context"
	"encoding/json"
	"slices"
	"time"

	"operator/store/transcript"

	"github.com/lib/pq"
)

// Entry is an event from a runner.
type Entry struct {
	transcript.Event
	// N counts the turn's entries from 1. One that is already stored is passed
	// over, so a batch whose commit was never confirmed can be sent again.
	N int64
}

// Append commits a batch of entries of any number of turns, with one
// notification. Entries of turns that have ended are dropped.
func (s *Store) Append(ctx context.Context, entries []Entry) error {
	if !slices.ContainsFunc(entries, func(e Entry) bool { return !e.Type.Streams() }) {
		return s.explained(s.appendText(ctx, entries))
	}
	return s.change(ctx, func(tx *txn) error {
		activity := map[string]string{}
		for _, e := range tx.insert(entries, nil) {
			if doing := activityOf(e); doing != "" {
				activity[e.RunID] = doing
			}
			if e.Type == transcript.EventResult && e.Call.Action == transcript.ActionEdit && !e.Failed {
				for _, path := range e.Call.Paths {
					tx.exec(`INSERT INTO changed_files (run_id, path) VALUES ($1, $2) ON CONFLICT DO NOTHING`, e.RunID, clean(path))
				}
				tx.notify(TopicState(e.RunID))
			}
		}
		for id, doing := range activity {
			if tx.exec(`UPDATE runs SET activity = $2 WHERE id = $1 AND activity <> $2`, id, doing) > 0 {
				tx.notify(TopicActivity)
			}
		}
		return nil
	})
}

// appendText commits streaming text, which changes nothing else, in one round trip.
func (s *Store) appendText(ctx context.Context, entries []Entry) error {
	tx := &txn{ctx: ctx, q: s.db}
	for _, e := range entries {
		tx.notify(TopicEvents(e.RunID))
	}
	tx.insert(entries, s.hub.payloads(tx.topics))
	s.hub.wake(tx.topics, tx.handed) // also after an error, since the commit may have gone through
	return tx.err
}

// insertEvents may run as a transaction by itself, so it trusts only rows that
// it has locked or updated: those are read anew after any wait for a lock.
// It updates through arrays, as a join may be planned to take quadratic time.
const insertEvents = `
	WITH locked AS (
		SELECT FROM runs WHERE id = ANY($1) ORDER BY id FOR UPDATE
	), live AS (
		SELECT id, written FROM turns WHERE id = ANY($6) AND status IN ('running', 'awaiting_input')
			AND (SELECT count(*) FROM locked) > 0 FOR NO KEY UPDATE
	), batch AS (
		SELECT b.*, row_number() OVER (PARTITION BY run_id ORDER BY position) AS place
		FROM unnest($1::text[], $2::text[], $3::bool[], $4::text[], $5::text[], $6::text[], $7::text[], $8::text[], $9::bigint[], $11::text[])
			WITH ORDINALITY AS b (run_id, item, opens, type, branch_id, turn_id, body, words, n, parent, position)
		LEFT JOIN live ON live.id = turn_id WHERE n = 0 OR n > written
	), counted AS (
		UPDATE turns SET written = counts[array_position(ids, id)] FROM (
			SELECT array_agg(turn_id) AS ids, array_agg(n) AS counts FROM (SELECT turn_id, max(n) AS n FROM batch WHERE n > 0 GROUP BY turn_id) c
		) c WHERE id = ANY(ids)
	), taken AS (
		UPDATE runs SET last_seq = last_seq + counts[array_position(ids, id)] FROM (
			SELECT array_agg(run_id) AS ids, array_agg(n) AS counts FROM (SELECT run_id, count(*) AS n FROM batch GROUP BY run_id) c
		) c WHERE id = ANY(ids) RETURNING id, last_seq - counts[array_position(ids, id)] AS base
	), placed AS (
		SELECT batch.*, base + place AS seq FROM batch JOIN taken ON id = run_id
	), stored AS (
		INSERT INTO events (run_id, seq, item, opens, type, branch_id, turn_id, parent, body, words)
		SELECT run_id, seq, item, opens, type, branch_id, turn_id, parent, body, nullif(words, '')::tsvector FROM placed
	)
	SELECT position, seq, now() FROM placed
	WHERE (SELECT count(pg_notify('` + channel + `', payload)) FROM unnest($10::text[]) AS payload) >= 0 ORDER BY position`

// insert stores the entries that are new or uncounted, sends any payloads, and returns the events stored.
func (tx *txn) insert(entries []Entry, payloads []string) (events []transcript.Event) {
	var runs, items, types, branches, turns, bodies, words, parents, closed pq.StringArray
	var opens pq.BoolArray
	var counts, closedAt pq.Int64Array
	for _, e := range entries {
		body, err := json.Marshal(e.Body)
		if err != nil {
			tx.err = err
		}
		runs, items, types = append(runs, e.RunID), append(items, e.Item), append(types, string(e.Type))
		parents = append(parents, e.Parent)
		branches, turns, opens = append(branches, e.BranchID), append(turns, e.TurnID), append(opens, e.Opens)
		bodies, words, counts = append(bodies, string(body)), append(words, searchVector(searchText(e.Event))), append(counts, e.N)
	}
	type row struct {
		Position int       `db:"position"`
		Seq      int64     `db:"seq"`
		At       time.Time `db:"now"`
	}
	rows := all[row](tx, insertEvents, runs, items, opens, types, branches, turns, bodies, words, counts, texts(payloads), parents)
	if tx.err != nil {
		return nil
	}
	for _, r := range rows {
		e := entries[r.Position-1].Event
		e.Seq, e.At = r.Seq, r.At
		events = append(events, e)
		tx.hand(e, bodies[r.Position-1])
		tx.notify(TopicEvents(e.RunID))
		if !e.Opens && (e.Type == transcript.EventMessage || e.Type == transcript.EventResult || e.Restart) {
			closed, closedAt = append(closed, e.Item), append(closedAt, e.Seq)
		}
	}
	if closed != nil {
		slices.Reverse(closed) // an item's last one counts
		slices.Reverse(closedAt)
		tx.exec(`DELETE FROM events WHERE item = ANY($1::text[]) AND type IN ('delta', 'block', 'output')
			AND seq < ($2::bigint[])[array_position($1, item)]`, closed, closedAt)
	}
	return events
}

// activityOf is what the event says that its agent is doing now, if anything.
func activityOf(e transcript.Event) string {
	switch {
	case e.Type == transcript.EventOpening && e.Thinking, e.Type == transcript.EventResult:
		return "Thinking"
	case e.Type == transcript.EventOpening:
		return "Replying"
	case e.Type == transcript.EventCall:
		return e.Call.Summary()
	case e.Type == transcript.EventNotice:
		return transcript.Headline(e.Text, 160)
	}
	return ""
}
