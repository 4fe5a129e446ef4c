package store

import (
	"context"
	"encoding/json"

	"operator/store/transcript"
)

const eventColumns = `e.run_id, e.seq, e.item, e.opens, e.type, e.parent, e.branch_id, e.turn_id, e.at, e.body`

func (tx *txn) events(query string, args ...any) []transcript.Event {
	type row struct {
		transcript.Event
		JSON []byte `db:"body"`
	}
	rows := all[row](tx, query, args...)
	events := make([]transcript.Event, len(rows))
	for i, r := range rows {
		events[i] = r.Event
		if err := json.Unmarshal(r.JSON, &events[i].Body); err != nil {
			tx.err = err
		}
	}
	return events
}

// emit appends Operator's own events to the logs of runs that the transaction has locked.
func (tx *txn) emit(events ...transcript.Event) {
	entries := make([]Entry, len(events))
	for i, e := range events {
		entries[i].Event = e
	}
	tx.insert(entries, nil)
}

// Notice adds a line about the whole run to its log.
func (s *Store) Notice(ctx context.Context, runID, text string) error {
	return s.change(ctx, func(tx *txn) error {
		_, err := tx.lockRun(runID)
		tx.notice(runID, text)
		return err
	})
}

func (tx *txn) notice(runID, text string) { tx.noticeWithCause(runID, "", text) }

func (tx *txn) noticeWithCause(runID string, cause transcript.Cause, text string) {
	tx.emit(transcript.Event{RunID: runID, Item: NewID("note"), Opens: true, Type: transcript.EventNotice, Body: transcript.Body{Text: text, Cause: cause}})
}
