package store

import (
	"context"

	"operator/store/transcript"
)

// Revision counts the changes to a run's state.
type Revision struct {
	RunID string `db:"id"`
	N     int64  `db:"revision"`
	// Active is true while more changes are to come.
	Active bool `db:"active"`
	Turns  int  `db:"turns"`
}

// StaleExports returns some of the runs that a runner serves whose directories are out of date.
func (s *Store) StaleExports(ctx context.Context, runnerID string) ([]Revision, error) {
	return list[Revision](ctx, s, `SELECT r.id, revision, urgency > 0 AS active, (SELECT count(*) FROM turns WHERE run_id = r.id) AS turns
		FROM runs r JOIN runners n USING (machine)
		WHERE n.id = $1 AND exported < revision AND (NOT pinned OR r.id = ANY(pinned_runs))
		ORDER BY updated_at DESC LIMIT 100`, runnerID)
}

// MarkExported records that a run's directory is up to date with a revision.
func (s *Store) MarkExported(ctx context.Context, r Revision) error {
	_, err := s.db.ExecContext(ctx, `UPDATE runs SET exported = $2 WHERE id = $1 AND exported < $2`, r.RunID, r.N)
	return err
}

// TurnOutlines returns a run's turns, oldest first, with only the headline of each prompt and no result.
func (s *Store) TurnOutlines(ctx context.Context, runID string) ([]Turn, error) {
	turns, err := list[Turn](ctx, s, `SELECT id, run_id, branch_id, role, permissions, status, reason, cause, first_seq,
			left(split_part(ltrim(prompt, E' \t\r\n'), E'\n', 1), 400) AS prompt,
			input_tokens, output_tokens, cost_usd, created_at, started_at, ended_at
		FROM turns WHERE run_id = $1 ORDER BY created_at`, runID)
	for i := range turns {
		turns[i].Prompt = transcript.Headline(turns[i].Prompt, 200)
	}
	return turns, err
}

// TurnEvents calls visit with each event of an ended turn, holding only a batch of them at a time.
func (s *Store) TurnEvents(ctx context.Context, turn Turn, visit func(transcript.Event) error) error {
	return s.direct(ctx, func(tx *txn) error {
		var after, end int64
		tx.get(&end, `SELECT seq FROM events WHERE item = $1`, turn.ID+"-end")
		if after = turn.FirstSeq; turn.StartedAt == nil {
			after = end - 1
		}
		// Until it starts a turn has only its prompt, however much other turns write meanwhile.
		events := tx.events(`SELECT `+eventColumns+` FROM events e WHERE item = $1 AND seq <= $2 ORDER BY seq`, turn.ID, after)
		for {
			for _, e := range events {
				if err := visit(e); err != nil || e.Seq == end {
					return err
				}
				after = max(after, e.Seq)
			}
			if events = tx.events(selectBatch(`seq <= $5 AND turn_id = $6`), turn.RunID, after, batchEvents, pageBytes, end, turn.ID); len(events) == 0 {
				return nil
			}
		}
	})
}
