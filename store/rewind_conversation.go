package store

import (
	"context"
	"fmt"
	"slices"

	"operator/store/transcript"
)

// wasHeard is true of a turn that an agent may have been given.
const wasHeard = `(started_at IS NOT NULL OR role IN ('steer', 'terminal'))`

// flipped returns the turns that a rewind marks as rewound or, in an undo, no longer does.
func (tx *txn) flipped(r Rewind) []Turn {
	if r.Restore == RestoreFiles {
		return nil
	}
	return all[Turn](tx, selectTurns+`WHERE branch_id = $1 AND `+wasHeard+` AND rewound <> coalesce(
		(SELECT turns.id = ANY(was_rewound) OR turns.ended_at > w.created_at FROM rewinds w WHERE w.id = $2),
		rewound OR ended_at > (SELECT started_at FROM turns WHERE id = $2) OR id = $2) ORDER BY created_at`, r.BranchID, r.Target)
}

// rewindConversation has the branch's next turn start a session without the rewound turns, and says so.
func (tx *txn) rewindConversation(r Rewind) (said string) {
	switch turn, err := tx.turnOf(r.RunID, r.Target); {
	case r.Path != "":
		return "Reverted " + r.Path + "."
	case err != nil:
		said = "A rewind was undone."
	default:
		what := map[Restore]string{RestoreBoth: "The files and the conversation were", RestoreFiles: "The files were", RestoreConversation: "The conversation was"}
		said = fmt.Sprintf("%s rewound to before “%s”.", what[r.Restore], transcript.Headline(turn.Prompt, 60))
	}
	flipped := tx.flipped(r)
	if len(flipped) == 0 {
		return said
	}
	for _, turn := range flipped {
		body := transcript.Body{Status: turn.Status, Role: turn.Role}
		tx.get(&body.Rewound, `UPDATE turns SET rewound = NOT rewound WHERE id = $1 RETURNING rewound`, turn.ID)
		tx.emit(turn.event(turn.ID, false, transcript.EventStatus, body))
	}
	if shelf := NewID("br"); tx.exec(`INSERT INTO branches (id, run_id, name, parent_id, tool, model, session_id, session_file, snapshot_size, snapshot_hash, shelved)
		SELECT $2, run_id, name, '', tool, model, session_id, session_file, snapshot_size, snapshot_hash, true FROM branches WHERE id = $1 AND session_id <> ''`,
		r.BranchID, shelf) > 0 {
		tx.exec(`UPDATE snapshots SET branch_id = $2 WHERE branch_id = $1`, r.BranchID, shelf)
	}
	tx.exec(`UPDATE branches SET session_id = '', session_file = '', snapshot_size = 0, snapshot_hash = '', terminal_command = '', meter = NULL, cut = true,
		cut_after = coalesce((SELECT id FROM turns WHERE branch_id = $1 AND `+wasHeard+` AND role NOT IN ('steer', 'check') AND NOT rewound
			ORDER BY coalesce(started_at, ended_at) DESC LIMIT 1), '')
		WHERE id = $1`, r.BranchID)
	tx.exec(`DELETE FROM todos WHERE run_id = $1 AND branch_id = $2`, r.RunID, r.BranchID)
	return said
}

// Past is what rewinds and forks make of a branch's conversation so far.
type Past struct {
	// Cut is true if a new session must not start as a whole copy of the parent's.
	// It is forked from Source at At if that is set, and is otherwise given the transcript.
	Cut    bool
	Source Branch
	At     string
	// Shelved hold the sessions that rewinds set aside, to whose files later ones may refer.
	Shelved []Branch
	// Forgotten are the turns that a transcript leaves out, and Told is what comes before it in a forked run.
	Forgotten []string
	Told      string
}

// Past reads the past of a branch.
func (s *Store) Past(ctx context.Context, b Branch) (past Past, err error) {
	err = s.view(ctx, func(tx *txn) error {
		past = tx.past(b)
		return nil
	})
	return past, err
}

func (tx *txn) past(b Branch) (past Past) {
	tx.get(&past.Cut, `SELECT cut FROM branches WHERE id = $1`, b.ID)
	var end struct {
		Session  string `db:"session_id"`
		Position string `db:"position"`
	}
	if past.Cut && tx.get(&end, `SELECT t.session_id, position FROM branches b JOIN turns t ON t.id = cut_after WHERE b.id = $1 AND t.session_id <> ''`, b.ID) &&
		tx.get(&past.Source, selectBranches+`WHERE run_id = $1 AND session_id = $2 AND tool = $3 LIMIT 1`, b.RunID, end.Session, b.Tool) {
		past.At = end.Position
	}
	past.Shelved = all[Branch](tx, selectBranches+`WHERE run_id = $1 AND shelved`, b.RunID)
	past.Forgotten = all[string](tx, `WITH RECURSIVE line AS (
			SELECT parent_id, created_at, left_out FROM branches WHERE id = $1
			UNION ALL SELECT p.parent_id, p.created_at, p.left_out FROM branches p JOIN line ON p.id = line.parent_id)
		SELECT id FROM turns WHERE branch_id = $1 AND rewound OR run_id = $2 AND cause = $3
		UNION SELECT t.id FROM line JOIN turns t ON t.branch_id = line.parent_id
			WHERE t.created_at > line.created_at OR coalesce(t.id = ANY(line.left_out), t.rewound)`, b.ID, b.RunID, transcript.CauseBlocked)
	tx.get(&past.Told, `SELECT told FROM forked_runs WHERE run_id = $1`, b.RunID)
	return past
}

// MaxRetelling bounds the transcript that stands in for a session.
const MaxRetelling = 256 << 10

// Retelling returns the transcript of a branch and its ancestors less some turns, until it has
// reached MaxRetelling from the end. It is empty if no agent has said anything there.
func (s *Store) Retelling(ctx context.Context, b Branch, without ...string) (text string, err error) {
	past, err := s.Past(ctx, b)
	if err != nil {
		return "", err
	}
	without = slices.Concat(without, past.Forgotten, []string{""})
	spoke := past.Told != ""
	for page := (Page{BranchID: b.ID}); page.BranchID != "" && len(text) < MaxRetelling; {
		got, err := s.Transcript(ctx, b.RunID, page)
		if err != nil {
			return "", err
		}
		items := slices.DeleteFunc(got.Items, func(item transcript.Item) bool { return slices.Contains(without, item.TurnID) })
		spoke = spoke || slices.ContainsFunc(items, func(item transcript.Item) bool {
			return item.Type == transcript.EventMessage || item.Type == transcript.EventResult
		})
		if text, page.Before = transcript.Markdown(items)+text, got.Older; got.Older == 0 {
			page.BranchID = got.Branches[slices.IndexFunc(got.Branches, func(b Branch) bool { return b.ID == page.BranchID })].ParentID
		}
	}
	if !spoke {
		return "", nil
	}
	return past.Told + text, nil
}
