package store

import (
	"context"
	"fmt"
	"slices"
	"time"

	"operator/store/transcript"
)

// JobCatchUp reads what a run's sessions have gained in a terminal.
const JobCatchUp JobKind[RunJob, Nothing] = "catch_up"

// TerminalTurn is a turn that was made in the agent's own terminal interface, as its session file has it.
type TerminalTurn struct {
	// Offset is its place in the file. Whoever reads it there, it is recorded once.
	Offset int64
	At     time.Time
	// Prompt is empty for the rest of a turn that was read while it went on.
	Prompt string
	Items  []TerminalItem
	Outcome
}

// TerminalItem is a finished item of a TerminalTurn.
type TerminalItem struct {
	Type transcript.EventType
	transcript.Body
}

// Growth is what a session file has gained since its snapshot.
type Growth struct {
	Data []byte
	// Hash is that of the whole file.
	Hash  string
	Turns []TerminalTurn
}

// Span is a turn that has ended, with the time in which its agent may have had it, by the caller's clock.
type Span struct {
	Role     transcript.Role `db:"role"`
	Prompt   string          `db:"prompt"`
	Status   Status          `db:"status"`
	From, To time.Time
}

// Spans returns a branch's ended turns that reached a runner or came from a terminal, oldest first. Only an interrupted one has its Prompt.
func (s *Store) Spans(ctx context.Context, branchID string) (spans []Span, err error) {
	type row struct {
		Span
		Now time.Time `db:"now"`
	}
	rows, err := list[row](ctx, s, `SELECT role, status, CASE WHEN status = 'interrupted' THEN prompt ELSE '' END AS prompt,
		coalesce(started_at, ended_at) AS "from", ended_at AS "to", now() FROM turns
		WHERE branch_id = $1 AND ended_at IS NOT NULL AND NOT waiting AND role <> 'check' AND (started_at IS NOT NULL OR role = $2) ORDER BY ended_at`, branchID, transcript.RoleTerminal)
	now := time.Now().Round(0)
	for _, r := range rows {
		r.From, r.To = now.Add(r.From.Sub(r.Now)), now.Add(r.To.Sub(r.Now))
		spans = append(spans, r.Span)
	}
	return spans, err
}

// CatchUp has a runner look for turns made in a terminal, and does not wait for it.
func (s *Store) CatchUp(ctx context.Context, state RunState) error {
	if !state.Run.Status.Ended() || state.Run.Host != "" || !slices.ContainsFunc(state.Branches, func(b Branch) bool { return b.SessionID != "" }) {
		return nil
	}
	return s.change(ctx, func(tx *txn) error {
		job := RunJob{RunID: state.Run.ID}
		if tx.checkServed(state.Run.Machine) != nil ||
			tx.exists(`SELECT FROM jobs WHERE machine = $1 AND ended_at IS NULL AND runner_id = '' AND kind = $2 AND input = $3`, state.Run.Machine, string(JobCatchUp), asJSON{job}) {
			return nil
		}
		for _, holder := range all[string](tx, `SELECT DISTINCT holder FROM branches WHERE run_id = $1`, job.RunID) {
			JobCatchUp.queueFor(tx, state.Run.Machine, holder, job)
		}
		return nil
	})
}

// Grow adds to a branch's snapshot and records the terminal's turns in what it adds, both or neither.
// h is the caller's hold on this branch or a fork of it. A caller with none is passed over, with
// no error, if the branch is held or is no longer as it was given.
func (s *Store) Grow(ctx context.Context, branch Branch, h Hold, g Growth) error {
	return s.change(ctx, func(tx *txn) error {
		run, err := tx.lockRun(branch.RunID)
		if h != (Hold{}) {
			_, err = tx.lockHeld(h)
		} else if !tx.exists(`SELECT FROM branches WHERE id = $1 AND holder = '' AND session_id = $2 AND snapshot_hash = $3`,
			branch.ID, branch.SessionID, branch.SnapshotHash) || run.Pruned != "" {
			return err
		}
		if err == nil {
			tx.grow(run, branch, g)
		}
		return err
	})
}

func (tx *txn) grow(run Run, branch Branch, g Growth) {
	tx.extendSnapshot(run.ID, branch.ID, branch.SnapshotSize, g.Data, g.Hash)
	added := false
	for _, turn := range g.Turns {
		added = tx.addTerminalTurn(branch, turn) || added
	}
	if !added {
		return
	}
	// A turn that is about to start comes after these, for its agent and so for the reader.
	var next Turn
	if tx.get(&next, selectTurns+`WHERE branch_id = $1 AND ended_at IS NULL AND NOT waiting`, branch.ID) {
		for _, prompt := range tx.items([]string{next.ID}) {
			tx.exec(`DELETE FROM events WHERE item = $1`, next.ID)
			prompt.Cause = transcript.CauseMoved
			tx.emit(prompt.Event)
		}
	}
	tx.exec(`UPDATE runs SET updated_at = clock_timestamp() WHERE id = $1`, run.ID)
	tx.settle(run)
}

// addTerminalTurn stores a turn that has ended already. Its time is kept between those of its neighbours, which order a run's turns.
func (tx *txn) addTerminalTurn(branch Branch, t TerminalTurn) (added bool) {
	var turn Turn
	if !tx.get(&turn, `WITH placed AS (SELECT greatest(least($9::timestamptz, clock_timestamp()), (
				SELECT max(ended_at) FROM turns WHERE branch_id = $3) + interval '1 microsecond') AS at)
		INSERT INTO turns (id, run_id, branch_id, role, correction, prompt, answer_schema, permissions, key, timeout, waiting,
			status, reason, created_at, ended_at, result, cause)
		SELECT $1, $2, $3, $4, false, $5, '', 'ask', $6, 0, false, $7, $8, least(at, (
			SELECT min(created_at) FROM turns WHERE branch_id = $3 AND ended_at IS NULL) - interval '1 microsecond'), at, $10, $11 FROM placed
		ON CONFLICT (run_id, key) WHERE key <> '' DO NOTHING RETURNING `+turnColumns,
		NewID("turn"), branch.RunID, branch.ID, transcript.RoleTerminal, clean(t.Prompt), fmt.Sprintf("terminal %s %d", branch.SessionID, t.Offset),
		t.Status, clean(t.Reason), t.At, clean(t.Result), t.Cause) {
		return false
	}
	events := []transcript.Event{turn.event(turn.ID, true, transcript.EventPrompt, transcript.Body{Text: turn.Prompt, Status: turn.Status, Role: turn.Role})}
	for i, item := range t.Items {
		events = append(events, turn.event(fmt.Sprintf("%s-%d", turn.ID, i+1), true, item.Type, item.Body))
		if item.Call.Action == transcript.ActionEdit && !item.Failed && !item.Unfinished {
			for _, path := range item.Call.Paths {
				tx.exec(`INSERT INTO changed_files (run_id, path) VALUES ($1, $2) ON CONFLICT DO NOTHING`, turn.RunID, clean(path))
			}
		}
	}
	events = append(events, turn.event(turn.ID+"-end", true, transcript.EventEnd, transcript.Body{Status: turn.Status, Reason: turn.Reason, Cause: turn.Cause, Role: turn.Role}))
	for batch := range slices.Chunk(events, batchEvents) {
		tx.emit(batch...)
	}
	tx.indexTurn(turn)
	return true
}

// SaveTerminalCommand records how a branch's session is resumed in a terminal.
func (s *Store) SaveTerminalCommand(ctx context.Context, branch Branch, command string) error {
	return s.change(ctx, func(tx *txn) error {
		tx.exec(`UPDATE branches SET terminal_command = $3 WHERE id = $1 AND session_id = $2`, branch.ID, branch.SessionID, clean(command))
		tx.notify(TopicState(branch.RunID))
		return nil
	})
}
