package store

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/lib/pq"
)

// MaxMerges is how many runs one Merge all takes.
const MaxMerges = 200

// TopicMerges is the progress of a Merge all.
const TopicMerges Topic = "merges"

// MergeStep is how far one run of a Merge all has come.
type MergeStep string

// The steps. A run is combined with its target in its own worktree, checked there, and only then lands.
const (
	MergeWaiting   MergeStep = "waiting"
	MergeCombining MergeStep = "combining"
	MergeChecking  MergeStep = "checking"
	MergeLanding   MergeStep = "landing"
	MergeMerged    MergeStep = "merged"
	MergeSetAside  MergeStep = "set_aside"
	MergeStopped   MergeStep = "stopped"
)

// Label is the step as people read it.
func (s MergeStep) Label() string { return strings.Replace(Status(s).Label(), "Aside", "aside", 1) }

// Merge is one run's part in a Merge all.
type Merge struct {
	Batch string    `db:"batch" json:"-"`
	RunID string    `db:"run_id" json:"run_id"`
	Title string    `db:"title" json:"title"`
	Step  MergeStep `db:"step" json:"step"`
	// Reason says why it was set aside or, while it has not ended, what it waits for.
	Reason string `db:"reason" json:"reason,omitempty"`
	Target string `db:"target" json:"target"`
	// Tree is the only git tree that may land.
	Tree      string    `db:"tree" json:"-"`
	Squash    bool      `db:"squash" json:"-"`
	Ended     bool      `db:"ended" json:"-"`
	Stopping  bool      `db:"stopping" json:"-"`
	Tries     int       `db:"tries" json:"-"`
	TurnID    string    `db:"turn_id" json:"-"`
	UpdatedAt time.Time `db:"updated_at" json:"updated_at"`
}

const mergeColumns = `m.batch, m.run_id, m.step, m.target, m.tree, m.squash, m.ended, m.stopping, m.tries, m.turn_id, m.updated_at`

// MergeAll merges passing runs one after the other. Only one is under way at a time.
type MergeAll struct {
	ID     string  `json:"id"`
	Active bool    `json:"active"`
	Merges []Merge `json:"runs"`
}

// Count returns how many of its runs are at a step.
func (a MergeAll) Count(step MergeStep) (n int) {
	for _, m := range a.Merges {
		if m.Step == step {
			n++
		}
	}
	return n
}

// Summary says how far it has come.
func (a MergeAll) Summary() string {
	text := fmt.Sprintf("%d of %d merged", a.Count(MergeMerged), len(a.Merges))
	if n := a.Count(MergeSetAside); n > 0 {
		text += fmt.Sprintf(", %d set aside", n)
	}
	if n := a.Count(MergeStopped); n > 0 {
		text += fmt.Sprintf(", %d stopped", n)
	}
	if a.Active {
		return text + " so far."
	}
	return text + "."
}

func (a MergeAll) covers(seen []SeenRun) bool {
	return !slices.ContainsFunc(seen, func(p SeenRun) bool {
		return !slices.ContainsFunc(a.Merges, func(m Merge) bool { return m.RunID == p.RunID })
	})
}

// MergeAll returns one by its id, or with an empty id the latest, if there is any.
func (s *Store) MergeAll(ctx context.Context, id string) (a MergeAll, err error) {
	err = s.view(ctx, func(tx *txn) error {
		a = tx.mergeAll(id)
		return nil
	})
	return a, err
}

func (tx *txn) mergeAll(id string) (a MergeAll) {
	if a.ID = clean(id); id == "" && !tx.get(&a.ID, `SELECT batch FROM merges ORDER BY created_at DESC LIMIT 1`) {
		return a
	}
	a.Merges = all[Merge](tx, `SELECT `+mergeColumns+`, r.title, CASE WHEN m.ended THEN m.reason
			WHEN NOT EXISTS (SELECT FROM runners WHERE machine = m.machine AND NOT draining AND (NOT pinned OR id = m.driver))
				THEN 'Waiting for a runner: none is serving ' || m.machine || '.'
			WHEN m.step = 'checking' AND r.status = 'queued' THEN (SELECT w.reason`+fromWait+`)
			WHEN m.step = 'checking' AND r.status = 'awaiting_input' THEN 'Waiting for you: ' || r.activity
			ELSE '' END AS reason
		FROM merges m JOIN runs r ON r.id = m.run_id WHERE batch = $1 ORDER BY place`, a.ID)
	a.Active = slices.ContainsFunc(a.Merges, func(m Merge) bool { return !m.Ended })
	return a
}

// SeenRun is a run as a person saw it. An empty Tree or Target stands for the one that was last read.
type SeenRun struct{ RunID, Tree, Target string }

// String is RUN:TREE:TARGET. No part can have a colon.
func (r SeenRun) String() string { return r.RunID + ":" + r.Tree + ":" + r.Target }

// ParseSeenRun reads RUN, RUN:TREE or RUN:TREE:TARGET.
func ParseSeenRun(text string) (r SeenRun) {
	r.RunID, text, _ = strings.Cut(strings.TrimSpace(text), ":")
	r.Tree, r.Target, _ = strings.Cut(text, ":")
	return r
}

// NewMergeAll asks for a Merge all.
type NewMergeAll struct {
	Runs   []SeenRun
	Squash bool
	// After, if set, is the id of the latest Merge all that the asker knew of, which is empty if there was none.
	After *string
	// Driver is a command's own runner, which then does the work on its machine for as long as it lives.
	Driver string
}

// candidate is a chosen run as it is now.
type candidate struct {
	RunID     string         `db:"id"`
	Machine   string         `db:"machine"`
	Tree      string         `db:"tree"`
	Target    string         `db:"target"`
	Passing   bool           `db:"passing"`
	Merged    bool           `db:"merged"`
	Project   string         `db:"project"`
	Name      string         `db:"name"`
	DependsOn pq.StringArray `db:"depends_on"`
}

// mergeOrder sorts runs r, with their tickets k, by priority and then age.
const mergeOrder = `coalesce(k.priority, 2), coalesce(k.created_at, r.created_at), k.name, r.id`

// StartMergeAll records a Merge all, which runners then carry out. Asked for again, it returns the same one.
func (s *Store) StartMergeAll(ctx context.Context, n NewMergeAll) (a MergeAll, err error) {
	if len(n.Runs) == 0 || len(n.Runs) > MaxMerges {
		return a, Refuse(Invalid, "Name from 1 to %d runs to merge.", MaxMerges)
	}
	seen, ids := map[string]SeenRun{}, []string{}
	for _, p := range n.Runs {
		if err := cmp.Or(checkLine("run", p.RunID, 64), checkLine("tree", p.Tree, 64), checkLine("target", p.Target, 1024)); err != nil {
			return a, err
		}
		seen[p.RunID], ids = p, append(ids, p.RunID)
	}
	err = s.change(ctx, func(tx *txn) error {
		tx.exec(`SELECT pg_advisory_xact_lock(hashtext('operator merge all'))`)
		a = tx.mergeAll("")
		switch stale := n.After != nil && *n.After != a.ID; {
		case (a.Active || stale) && a.covers(n.Runs):
			tx.exec(`UPDATE merges m SET driver = $1 WHERE NOT ended AND machine = (SELECT machine FROM runners WHERE id = $1)
				AND NOT EXISTS (SELECT FROM runners WHERE machine = m.machine AND (id = m.driver OR NOT pinned))`, n.Driver)
			tx.notify(TopicMerges)
			return nil
		case a.Active:
			return Refuse(Conflict, "Another Merge all is under way; wait for it to end, or stop it.")
		case stale:
			return Refuse(Conflict, "Another Merge all has run since this list was drawn; look at it again.")
		}
		found := all[candidate](tx, `SELECT r.id, r.machine, coalesce(c.tree, '') AS tree, coalesce(w.target, '') AS target,
				coalesce(`+mayMerge+`, false) AS passing, coalesce(w.state = 'merged', false) AS merged,
				coalesce(k.project, '') AS project, coalesce(k.name, '') AS name, coalesce(k.depends_on, '{}') AS depends_on
			FROM `+runsWithWork+` WHERE r.id = ANY($1) ORDER BY `+mergeOrder, texts(ids))
		for _, id := range ids {
			if !slices.ContainsFunc(found, func(c candidate) bool { return c.RunID == id }) {
				return Refuse(NotFound, "There is no run %q.", id)
			}
		}
		id, some := NewID("merge"), false
		for place, c := range dependenciesFirst(found) {
			tx.doneTo(c.RunID)
			p, step, reason := seen[c.RunID], MergeWaiting, ""
			switch {
			case c.Merged:
				step = MergeMerged
			case cmp.Or(p.Tree, c.Tree) != c.Tree:
				step, reason = MergeSetAside, changedSinceSeen
			case !c.Passing || cmp.Or(p.Target, c.Target) == "":
				step, reason = MergeSetAside, "It is not ready and passing."
			case !tx.exists(`SELECT FROM runners WHERE id = $1 AND machine = $2`, n.Driver, c.Machine):
				if err := tx.checkServed(c.Machine); err != nil {
					return err
				}
			}
			some = some || step == MergeWaiting
			tx.exec(`INSERT INTO merges (batch, place, run_id, machine, driver, tree, target, squash, step, reason, created_at)
				VALUES ($1, $2, $3, $4, coalesce((SELECT id FROM runners WHERE id = $5 AND machine = $4), ''), $6, $7, $8, $9, $10, clock_timestamp())`,
				id, place, c.RunID, c.Machine, n.Driver, c.Tree, cmp.Or(p.Target, c.Target), n.Squash, step, reason)
		}
		if !some {
			return Refuse(Conflict, "None of these runs is ready and passing as you saw it; look at them again.")
		}
		a = tx.mergeAll(id)
		tx.notify(TopicMerges)
		return nil
	})
	return a, err
}

const changedSinceSeen = "Its files have changed since you saw it."

// dependenciesFirst keeps the order, but for putting what a ticket depends on before it.
func dependenciesFirst(list []candidate) (ordered []candidate) {
	placed := map[string]bool{}
	var place func(candidate)
	place = func(c candidate) {
		if placed[c.RunID] {
			return
		}
		placed[c.RunID] = true
		for _, other := range list {
			if other.Machine == c.Machine && other.Project == c.Project && slices.Contains(c.DependsOn, other.Name) {
				place(other)
			}
		}
		ordered = append(ordered, c)
	}
	for _, c := range list {
		place(c)
	}
	return ordered
}

// StopMergeAll stops the one with this id or, if that is empty, whichever is under way. What has landed stays, and a landing that has begun ends.
func (s *Store) StopMergeAll(ctx context.Context, id string) error {
	return s.change(ctx, func(tx *txn) error {
		tx.exec(`SELECT pg_advisory_xact_lock(hashtext('operator merge all'))`)
		tx.stopMerges(`$1 IN (batch, '')`, clean(id))
		return nil
	})
}

func (tx *txn) stopMerges(where, value string) {
	for _, runID := range all[string](tx, `SELECT id FROM runs WHERE id IN (SELECT run_id FROM merges WHERE NOT ended AND `+where+`) ORDER BY id FOR UPDATE`, value) {
		switch m := tx.merging(runID); m.Step {
		case MergeCombining, MergeLanding:
			tx.exec(`UPDATE merges SET stopping = true WHERE run_id = $1 AND NOT ended`, runID)
			tx.notify(TopicMerges)
		case MergeChecking:
			run, _ := tx.lockRun(runID)
			if turn, err := tx.turnOf(runID, m.TurnID); err == nil && turn.EndedAt == nil {
				tx.stopTurn(run, turn, Stopped)
				tx.settle(run)
			}
			fallthrough
		default:
			tx.moveMerge(runID, MergeStopped, "")
		}
	}
}
