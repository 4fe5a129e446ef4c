package store

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"operator/store/transcript"
)

// TopicTrail is any change that an actor made. Decisions are announced by TopicInbox.
const TopicTrail Topic = "trail"

// TrailEntry is a change or a decision, and who made it.
type TrailEntry struct {
	// ID is a request's, for a decision.
	ID string    `db:"id" json:"id"`
	At time.Time `db:"done_at" json:"at"`
	// Person is empty where a rule, a mode or the clock decided. Via then names the rule or mode.
	Person string `db:"person" json:"person,omitempty"`
	Via    Via    `db:"via" json:"via,omitempty"`
	ViaID  string `db:"via_id" json:"via_id,omitempty"`
	// Action is a few words for people or, for a Decision, its request's state.
	Action   string `db:"action" json:"action"`
	Decision bool   `db:"-" json:"decision,omitempty"`
	Subject  string `db:"subject" json:"subject,omitempty"`
	RunID    string `db:"run_id" json:"run_id,omitempty"`
	// RunTitle is empty once the run has been deleted.
	RunTitle string `db:"run_title" json:"run_title,omitempty"`
}

// Who names the actor in a few words.
func (e TrailEntry) Who() string {
	switch {
	case e.Person == "":
		return cmp.Or(string(e.Via), "Operator")
	case e.Via == ViaAgent:
		return "an agent, for " + e.Person
	case e.Via == ViaSchedule:
		return "a schedule of " + e.Person
	}
	return fmt.Sprintf("%s (%s)", e.Person, e.Via)
}

// TrailKind is a part of the trail.
type TrailKind string

// The parts. TrailDecisions are people's, and TrailAutomatic those of rules, modes and the clock.
const (
	TrailChanges   TrailKind = "changes"
	TrailDecisions TrailKind = "decisions"
	TrailAutomatic TrailKind = "automatic"
)

// TrailKinds lists the parts.
var TrailKinds = []TrailKind{TrailChanges, TrailDecisions, TrailAutomatic}

// TrailFilter selects entries. Empty fields select all.
type TrailFilter struct {
	Person, RunID string
	Kind          TrailKind
	// Before is the Next of the previous page.
	Before string
	// Limit is 50 unless set, and at most 1,000.
	Limit int
}

// TrailPage is a page of the trail, newest first.
type TrailPage struct {
	Entries []TrailEntry `json:"entries"`
	// Next is the cursor of the following page, or empty on the last.
	Next string `json:"next,omitempty"`
}

const decidedByHand = `NOT q.automatic AND q.decided_by <> ''`

// WholeTrail returns a page of the changes and the decisions together.
func (s *Store) WholeTrail(ctx context.Context, f TrailFilter) (page TrailPage, err error) {
	limit := cmp.Or(f.Limit, 50)
	if limit < 0 || limit > 1000 {
		return page, Refuse(Invalid, "The limit must be from 1 to 1,000.")
	} else if f.Kind != "" && !slices.Contains(TrailKinds, f.Kind) {
		return page, Refuse(Invalid, "kind must be changes, decisions or automatic, not %q.", f.Kind)
	}
	changes, err := f.conditions("a.done_at", "a.id", "a.run_id", "a.person")
	if err != nil {
		return page, err
	}
	decisions, _ := f.conditions("q.decided_at", "q.id", "q.run_id", `coalesce(nullif(q.decider, ''), '`+FirstOwner+`')`)
	if f.Kind == TrailAutomatic {
		decisions.and(`NOT (` + decidedByHand + `)`)
	}
	if f.Kind == TrailDecisions || f.Person != "" {
		decisions.and(decidedByHand)
	}
	page.Entries = []TrailEntry{}
	err = s.view(ctx, func(tx *txn) error {
		if f.Kind == "" || f.Kind == TrailChanges {
			query := `SELECT a.id, done_at, a.person, via, via_id, action, subject, run_id, coalesce((SELECT title FROM runs WHERE id = run_id), '') AS run_title
				FROM actions a WHERE ` + changes.sql + ` ORDER BY done_at DESC, a.id DESC LIMIT ` + changes.arg(limit+1)
			page.Entries = all[TrailEntry](tx, query, changes.args...)
		}
		if f.Kind != TrailChanges {
			clauses := `WHERE q.state <> 'pending' AND ` + decisions.sql + ` ORDER BY q.decided_at DESC, q.id DESC LIMIT ` + decisions.arg(limit+1)
			requests, _ := tx.listRequests(clauses, decisions.args...)
			for _, r := range requests {
				page.Entries = append(page.Entries, r.entry())
			}
		}
		return nil
	})
	slices.SortFunc(page.Entries, func(a, b TrailEntry) int { return cmp.Or(b.At.Compare(a.At), cmp.Compare(b.ID, a.ID)) })
	if len(page.Entries) > limit {
		last := page.Entries[limit-1]
		page.Entries, page.Next = page.Entries[:limit], fmt.Sprintf("%d.%s", last.At.UnixMicro(), last.ID)
	}
	return page, err
}

// conditions applies the filter to a table with these columns.
func (f TrailFilter) conditions(at, id, run, person string) (where condition, err error) {
	where.sql = at + " IS NOT NULL"
	if f.RunID != "" {
		where.and(run + " = " + where.arg(clean(f.RunID)))
	}
	if f.Person != "" {
		where.and(person + " = " + where.arg(clean(f.Person)))
	}
	if f.Before != "" {
		var micros int64
		var last string
		if _, err := fmt.Sscanf(f.Before, "%d.%s", &micros, &last); err != nil || micros < 0 {
			return where, Refuse(Invalid, "This page cursor is damaged; go back to the first page.")
		}
		where.and(fmt.Sprintf("(%s, %s) < (%s, %s)", at, id, where.arg(time.UnixMicro(micros)), where.arg(clean(last))))
	}
	return where, nil
}

func (r Request) entry() TrailEntry {
	e := TrailEntry{ID: r.ID, At: *r.DecidedAt, Via: Via(r.DecidedBy), Action: string(r.State), Decision: true,
		Subject: transcript.Headline(r.Ask.Summary(), 200), RunID: r.RunID, RunTitle: r.RunTitle}
	if !r.Automatic && r.DecidedBy != "" {
		e.Person = cmp.Or(r.Decider, FirstOwner)
	}
	return e
}
