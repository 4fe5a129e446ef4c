package store

import (
	"context"

	"github.com/lib/pq"
)

// Entry is an event from a runner.
type Entry struct {
	Event
	// N counts the turn's entries from 1. One that is already stored is passed
	// over, so a batch whose commit was never confirmed can be sent again.
	N int64
}

// Append commits a batch of entries of any number of turns, with one
// notification. Entries of turns that have ended are dropped.
func (s *Store) Append(ctx context.Context, entries []Entry) error {
	var runIDs, turnIDs pq.StringArray
	var counts pq.Int64Array
	place := map[string]int{}
	for _, e := range entries {
		if _, seen := place[e.TurnID]; !seen {
			place[e.TurnID] = len(turnIDs)
			runIDs, turnIDs, counts = append(runIDs, e.RunID), append(turnIDs, e.TurnID), append(counts, 0)
		}
		counts[place[e.TurnID]] = e.N
	}
	return s.change(ctx, func(tx *txn) error {
		tx.exec(`SELECT FROM runs WHERE id = ANY($1) ORDER BY id FOR UPDATE`, runIDs)
		written := map[string]int64{}
		for _, t := range all[Turn](tx, `
			UPDATE turns t SET written = ($2::bigint[])[array_position($1::text[], t.id)] FROM turns old
			WHERE t.id = ANY($1) AND old.id = t.id AND t.status IN ('running', 'awaiting_input')
			RETURNING t.id, old.written`, turnIDs, counts) {
			written[t.ID] = t.Written
		}
		var events []Event
		activity := map[string]string{}
		for _, e := range entries {
			if stored, owned := written[e.TurnID]; !owned || e.N <= stored {
				continue
			}
			events = append(events, e.Event)
			if doing := e.activity(); doing != "" {
				activity[e.RunID] = doing
			}
			if e.Type == EventResult && e.Call.Action == ActionEdit && !e.Failed {
				for _, path := range e.Call.Paths {
					tx.exec(`INSERT INTO changed_files VALUES ($1, $2) ON CONFLICT DO NOTHING`, e.RunID, clean(path))
				}
				tx.notify(TopicState(e.RunID))
			}
		}
		if events != nil {
			tx.emit(events...)
		}
		for id, doing := range activity {
			if tx.exec(`UPDATE runs SET activity = $2 WHERE id = $1 AND activity <> $2`, id, doing) > 0 {
				tx.notify(TopicActivity)
			}
		}
		return nil
	})
}

// activity is what the event says that its agent is doing now, if anything.
func (e Event) activity() string {
	switch {
	case e.Type == EventOpening && e.Thinking, e.Type == EventResult:
		return "Thinking"
	case e.Type == EventOpening:
		return "Replying"
	case e.Type == EventCall:
		return e.Call.Summary()
	case e.Type == EventNotice:
		return Headline(e.Text, 160)
	}
	return ""
}
