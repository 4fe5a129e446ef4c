package store

import (
	"cmp"
	"context"
	"time"
)

// The folders of a project's .tickets directory.
const (
	FolderQueue      = "queue"
	FolderInProgress = "in-progress"
	FolderCompleted  = "completed"
)

// Stage is where a ticket stands. It is not a status of the ticket's run.
type Stage string

// The stages. An autonomous ticket whose run is idle is in StageReview, and a
// paired one is in StageWaiting, for its person.
const (
	StageQueue      Stage = "queue"
	StageInProgress Stage = "in_progress"
	StageWaiting    Stage = "waiting"
	StageReview     Stage = "review"
	StageDone       Stage = "done"
)

// Project is a directory whose tickets a machine's runners follow.
type Project struct {
	Machine string `db:"machine" json:"machine"`
	Dir     string `db:"dir" json:"dir"`
	// Problem says why its tickets could not be read.
	Problem string `db:"problem" json:"problem,omitempty"`
}

// Ticket is a Markdown file that describes work, as a runner last read it.
type Ticket struct {
	ID      string `db:"id" json:"id"`
	Machine string `db:"machine" json:"machine"`
	Project string `db:"project" json:"project"`
	// Name is the file's name, and Folder the one it is in.
	Name   string `db:"name" json:"name"`
	Folder string `db:"folder" json:"folder"`
	// MoveTo is the folder that a runner has yet to move the file to.
	MoveTo string `db:"move_to" json:"-"`
	// Label is the id that the ticket gives itself.
	Label string `db:"label" json:"label,omitempty"`
	Type  string `db:"type" json:"type"`
	Title string `db:"title" json:"title"`
	// Priority is from 0, critical, to 3, low.
	Priority int  `db:"priority" json:"priority"`
	Paired   bool `db:"paired" json:"paired"`
	// Problem says why the file cannot be read.
	Problem   string    `db:"problem" json:"problem,omitempty"`
	CreatedAt time.Time `db:"created_at" json:"created_at"`
	Stage     Stage     `db:"stage" json:"stage"`
	RunID     string    `db:"run_id" json:"run_id,omitempty"`
	RunStatus Status    `db:"run_status" json:"run_status,omitempty"`
	// HasWorktree is true while its run has changes to merge or discard.
	HasWorktree bool `db:"has_worktree" json:"has_worktree"`
}

// PriorityName returns the priority as ticket files spell it.
func (t Ticket) PriorityName() string {
	return [...]string{"P0-critical", "P1-high", "P2-medium", "P3-low"}[min(max(t.Priority, 0), 3)]
}

// Permissions is the mode of the ticket's run. Only its type decides that.
func (t Ticket) Permissions() Mode {
	if t.Paired {
		return ModeAsk
	}
	return ModeEdits
}

// selectTickets trusts the run over the folder, since people move files too.
const selectTickets = `SELECT k.id, k.machine, k.project, k.name, k.folder, k.move_to, k.label, k.type, k.title, k.priority,
		k.paired, k.problem, k.created_at, coalesce(k.run_id, '') AS run_id, coalesce(r.status, '') AS run_status,
		w.run_id IS NOT NULL AS has_worktree,
		CASE WHEN r.urgency > 0 THEN 'in_progress'
			WHEN w.run_id IS NOT NULL THEN 'review'
			WHEN coalesce(nullif(k.move_to, ''), k.folder) = 'queue' THEN 'queue'
			WHEN coalesce(nullif(k.move_to, ''), k.folder) = 'completed' THEN 'done'
			WHEN r.id IS NULL THEN 'in_progress'
			WHEN k.paired THEN 'waiting' ELSE 'review' END AS stage
	FROM tickets k LEFT JOIN runs r ON r.id = k.run_id
	LEFT JOIN worktrees w ON w.run_id = k.run_id AND w.state NOT IN ('merged', 'discarded') `

// Projects returns every machine's projects.
func (s *Store) Projects(ctx context.Context) ([]Project, error) {
	return list[Project](ctx, s, `SELECT * FROM projects ORDER BY machine, dir`)
}

// Tickets returns a project's tickets by priority, then age.
func (s *Store) Tickets(ctx context.Context, p Project) ([]Ticket, error) {
	return list[Ticket](ctx, s, selectTickets+`WHERE k.machine = $1 AND k.project = $2 ORDER BY k.priority, k.created_at, k.name`,
		clean(cmp.Or(p.Machine, DefaultMachine)), clean(p.Dir))
}

// TicketsInReview returns the tickets of every project that wait for review.
func (s *Store) TicketsInReview(ctx context.Context) ([]Ticket, error) {
	return list[Ticket](ctx, s, `SELECT * FROM (`+selectTickets+`) t WHERE stage = 'review' ORDER BY priority, created_at`)
}

// Ticket returns one ticket.
func (s *Store) Ticket(ctx context.Context, id string) (t Ticket, err error) {
	err = s.direct(ctx, func(tx *txn) error {
		t, err = tx.ticket(id)
		return err
	})
	return t, err
}

func (tx *txn) ticket(id string) (t Ticket, err error) {
	if !tx.get(&t, selectTickets+`WHERE k.id = $1`, clean(id)) {
		return t, Refuse(NotFound, "There is no ticket %q; its file may have been removed.", id)
	}
	return t, nil
}

func (tx *txn) ticketOf(runID string) *Ticket {
	var t Ticket
	if !tx.get(&t, selectTickets+`WHERE k.run_id = $1`, runID) {
		return nil
	}
	return &t
}

// SyncTickets brings a project's rows and files into step, adding the project
// if it is new. visit gets the rows, makes the moves that they ask for, and
// returns what the files say. One process at a time does this for a project.
func (s *Store) SyncTickets(ctx context.Context, p Project, visit func(known []Ticket) ([]Ticket, error)) error {
	return s.change(ctx, func(tx *txn) error {
		changed := tx.exec(`INSERT INTO projects (machine, dir) VALUES ($1, $2) ON CONFLICT DO NOTHING`, p.Machine, p.Dir)
		tx.exec(`SELECT FROM projects WHERE machine = $1 AND dir = $2 FOR UPDATE`, p.Machine, p.Dir)
		known := all[Ticket](tx, selectTickets+`WHERE k.machine = $1 AND k.project = $2`, p.Machine, p.Dir)
		if tx.err != nil {
			return nil
		}
		found, err := visit(known)
		problem := ""
		if err != nil {
			problem = clean(err.Error())
		}
		changed += tx.exec(`UPDATE projects SET problem = $3 WHERE machine = $1 AND dir = $2 AND problem <> $3`, p.Machine, p.Dir, problem)
		var names []string
		for _, t := range found {
			names = append(names, clean(t.Name))
			changed += tx.exec(`INSERT INTO tickets AS k (id, machine, project, name, folder, label, type, title, priority, paired, problem, created_at)
				VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12) ON CONFLICT (machine, project, name) DO UPDATE
				SET (folder, label, type, title, priority, paired, problem) = ($5, $6, $7, $8, $9, $10, $11),
					move_to = CASE WHEN k.move_to = $5 THEN '' ELSE k.move_to END
				WHERE (k.folder, k.label, k.type, k.title, k.priority, k.paired, k.problem) <> ($5, $6, $7, $8, $9, $10, $11) OR k.move_to = $5`,
				NewID("tkt"), p.Machine, p.Dir, clean(t.Name), t.Folder, clean(t.Label), clean(t.Type), Headline(t.Title, maxTitle),
				t.Priority, t.Paired, clean(t.Problem), t.CreatedAt)
		}
		if err == nil {
			// A ticket in hand outlasts its file, which a stash or a checkout may hide for a while.
			changed += tx.exec(`DELETE FROM tickets k WHERE machine = $1 AND project = $2 AND name <> ALL($3)
				AND (run_id IS NULL OR move_to = '' AND folder <> 'in-progress')`, p.Machine, p.Dir, texts(names))
		}
		if changed > 0 {
			tx.notify(TopicTickets, TopicInbox)
		}
		return nil
	})
}
