package store

import (
	"cmp"
	"context"
	"path"
	"slices"
	"time"

	"github.com/lib/pq"

	"operator/store/transcript"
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

// Board is a directory whose tickets a machine's runners follow.
type Board struct {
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
	// DependsOn has the file names of the tickets that must land before it starts. WaitsFor lists in words those that have not.
	DependsOn pq.StringArray `db:"depends_on" json:"depends_on,omitempty"`
	WaitsFor  string         `db:"waits_for" json:"waits_for,omitempty"`
	// Problem says why the file cannot be read, or what is wrong with DependsOn.
	Problem   string           `db:"problem" json:"problem,omitempty"`
	CreatedAt time.Time        `db:"created_at" json:"created_at"`
	Stage     Stage            `db:"stage" json:"stage"`
	RunID     string           `db:"run_id" json:"run_id,omitempty"`
	RunStatus Status           `db:"run_status" json:"run_status,omitempty"`
	RunCause  transcript.Cause `db:"run_cause" json:"run_cause,omitempty"`
	RunCheck  CheckResult      `db:"run_check" json:"run_check_result,omitempty"`
	// RunWait is what holds its queued run back, other than WaitsFor. Only ShownTickets sets it.
	RunWait Wait `db:"-" json:"run_wait,omitzero"`
	// AttemptOf is as in Run. RunID is then the attempt that has landed, or else one that is not done with.
	AttemptOf string `db:"attempt_of" json:"attempt_of,omitempty"`
	// HasWorktree is true while its run has changes to merge or discard.
	HasWorktree bool `db:"has_worktree" json:"has_worktree"`
	// Version changes whenever the file's text does. It is empty until a runner has read that.
	Version string `db:"version" json:"version,omitempty"`
	// Text is the whole file. Lists leave it out.
	Text string `db:"text" json:"text,omitempty"`
}

// PriorityName returns the priority as ticket files spell it.
func (t Ticket) PriorityName() string {
	return [...]string{"P0-critical", "P1-high", "P2-medium", "P3-low"}[min(max(t.Priority, 0), 3)]
}

// Standing is as much of the ticket's run as says how it stands.
func (t Ticket) Standing() Run {
	return Run{Status: t.RunStatus, Cause: t.RunCause, CheckResult: t.RunCheck}
}

// Path returns where the ticket's file is on its machine.
func (t Ticket) Path() string { return path.Join(t.Project, ".tickets", t.Folder, path.Base(t.Name)) }

// Permissions is the mode of the ticket's run. Only its type decides that.
func (t Ticket) Permissions() Mode {
	if t.Paired {
		return ModeAsk
	}
	return ModeEdits
}

// selectTickets trusts the run over the folder, since people move files too.
const selectTickets = `SELECT k.id, k.machine, k.project, k.name, k.folder, k.move_to, k.label, k.type, k.title, k.priority,
		k.paired, k.problem, k.created_at, k.version, coalesce(r.id, '') AS run_id, coalesce(r.status, '') AS run_status,
		coalesce(r.cause, '') AS run_cause, coalesce(r.check_result, '') AS run_check, w.run_id IS NOT NULL AS has_worktree, coalesce(r.attempt_of, '') AS attempt_of,
		k.depends_on, coalesce(CASE WHEN k.depends_on <> '{}' AND k.folder <> 'completed' AND coalesce(r.status, 'queued') = 'queued' THEN ` + waitsFor + ` END, '') AS waits_for,
		CASE WHEN r.urgency > 0 THEN 'in_progress'
			WHEN w.run_id IS NOT NULL THEN 'review'
			WHEN coalesce(nullif(k.move_to, ''), k.folder) = 'queue' THEN 'queue'
			WHEN coalesce(nullif(k.move_to, ''), k.folder) = 'completed' THEN 'done'
			WHEN r.id IS NULL THEN 'in_progress'
			WHEN k.paired THEN 'waiting' ELSE 'review' END AS stage
	FROM tickets k LEFT JOIN runs kr ON kr.id = k.run_id LEFT JOIN runs r ON r.id = ` + ticketsRun + `
	LEFT JOIN worktrees w ON w.run_id = r.id AND w.state NOT IN ('merged', 'discarded') `

// Boards returns every machine's boards.
func (s *Store) Boards(ctx context.Context) ([]Board, error) {
	return list[Board](ctx, s, `SELECT machine, dir, problem FROM boards ORDER BY machine, dir`)
}

// Tickets returns a project's tickets by priority, then age.
func (s *Store) Tickets(ctx context.Context, p Board) ([]Ticket, error) {
	return list[Ticket](ctx, s, selectTickets+`WHERE k.machine = $1 AND k.project = $2 ORDER BY k.priority, k.created_at, k.name`,
		clean(cmp.Or(p.Machine, DefaultMachine)), clean(p.Dir))
}

// ShownTickets is Tickets with each one's RunWait.
func (s *Store) ShownTickets(ctx context.Context, p Board) ([]Ticket, error) {
	tickets, err := s.Tickets(ctx, p)
	if err != nil {
		return nil, err
	}
	runs := make([]*Run, len(tickets))
	for i, t := range tickets {
		runs[i] = &Run{ID: t.RunID, Status: t.RunStatus}
	}
	err = s.direct(ctx, func(tx *txn) error { tx.explainWaits(runs...); return nil })
	for i, run := range runs {
		if run.Wait.HeldBack() && tickets[i].WaitsFor == "" {
			tickets[i].RunWait = run.Wait
		}
	}
	return tickets, err
}

// TicketsInReview returns the tickets of every project that wait for review.
func (s *Store) TicketsInReview(ctx context.Context) ([]Ticket, error) {
	return list[Ticket](ctx, s, `SELECT * FROM (`+selectTickets+`) t WHERE stage = 'review' ORDER BY priority, created_at, name`)
}

// Ticket returns one ticket, with its text.
func (s *Store) Ticket(ctx context.Context, id string) (t Ticket, err error) {
	err = s.view(ctx, func(tx *txn) error {
		t, err = tx.ticket(id)
		tx.get(&t.Text, `SELECT text FROM tickets WHERE id = $1`, t.ID)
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
	if !tx.get(&t, selectTickets+`WHERE k.run_id = ANY(ARRAY(SELECT o.id FROM runs o WHERE `+attemptsOf+`) || $1::text)`, runID) {
		return nil
	}
	return &t
}

// TicketVisitor gets a project's rows, makes the moves that they ask for, and returns what the files say.
type TicketVisitor func(known []Ticket) ([]Ticket, error)

// SyncTickets brings a project's rows and files into step, adding the project
// if it is new. One process at a time does this for a project.
func (s *Store) SyncTickets(ctx context.Context, p Board, visit TicketVisitor) error {
	return s.syncTickets(ctx, p, true, visit)
}

// ResyncTickets is SyncTickets, but does not bring back a project that was just taken off the board.
func (s *Store) ResyncTickets(ctx context.Context, p Board, visit TicketVisitor) error {
	return s.syncTickets(ctx, p, false, visit)
}

func (s *Store) syncTickets(ctx context.Context, p Board, add bool, visit TicketVisitor) error {
	return s.change(ctx, func(tx *txn) error {
		changed := tx.exec(`INSERT INTO boards (machine, dir) SELECT $1, $2 WHERE $3 ON CONFLICT DO NOTHING`, p.Machine, p.Dir, add)
		if changed > 0 {
			tx.did("put a project on the board")
			tx.about(p.Dir)
		}
		if tx.exec(`SELECT FROM boards WHERE machine = $1 AND dir = $2 FOR UPDATE`, p.Machine, p.Dir) == 0 {
			return nil
		}
		known := all[Ticket](tx, selectTickets+`WHERE k.machine = $1 AND k.project = $2`, p.Machine, p.Dir)
		if tx.err != nil {
			return nil
		}
		found, err := visit(known)
		problem := ""
		if err != nil {
			problem = clean(err.Error())
		}
		changed += tx.exec(`UPDATE boards SET problem = $3 WHERE machine = $1 AND dir = $2 AND problem <> $3`, p.Machine, p.Dir, problem)
		was := map[string]Ticket{}
		for _, t := range known {
			was[t.Name] = t
		}
		var names []string
		for _, t := range found {
			names = append(names, clean(t.Name))
			if t.isIn(was[t.Name]) {
				continue
			}
			changed += tx.exec(`INSERT INTO tickets AS k (id, machine, project, name, folder, label, type, title, priority, paired, problem, created_at)
				VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12) ON CONFLICT (machine, project, name) DO UPDATE
				SET (folder, label, type, title, priority, paired, problem) = ($5, $6, $7, $8, $9, $10, $11),
					move_to = CASE WHEN k.move_to = $5 THEN '' ELSE k.move_to END
				WHERE (k.folder, k.label, k.type, k.title, k.priority, k.paired, k.problem) <> ($5, $6, $7, $8, $9, $10, $11) OR k.move_to = $5`,
				NewID("tkt"), p.Machine, p.Dir, clean(t.Name), t.Folder, clean(t.Label), clean(t.Type), transcript.Headline(t.Title, maxTitle),
				t.Priority, t.Paired, clean(t.Problem), t.CreatedAt)
			if needs := cleanAll(t.DependsOn); !slices.Equal(needs, was[clean(t.Name)].DependsOn) {
				changed += tx.exec(`UPDATE tickets SET depends_on = $4 WHERE machine = $1 AND project = $2 AND name = $3`, p.Machine, p.Dir, clean(t.Name), needs)
				tx.notify(TopicQueue, TopicRuns, TopicState(was[clean(t.Name)].RunID))
			}
			if t.Version != was[clean(t.Name)].Version {
				changed += tx.exec(`UPDATE tickets SET text = $4, version = $5 WHERE machine = $1 AND project = $2 AND name = $3`,
					p.Machine, p.Dir, clean(t.Name), clean(t.Text), t.Version)
			}
		}
		if err == nil {
			// A ticket in hand outlasts its file, which a stash or a checkout may hide for a while.
			changed += tx.exec(`DELETE FROM tickets k WHERE machine = $1 AND project = $2 AND name <> ALL($3)
				AND (run_id IS NULL OR move_to = '' AND folder <> 'in-progress')`, p.Machine, p.Dir, texts(names))
		}
		if changed > 0 {
			tx.notify(TopicTickets, TopicInbox)
			tx.dependenciesChanged()
		}
		return nil
	})
}

// isIn reports whether a row already has all that a file says.
func (t Ticket) isIn(row Ticket) bool {
	return row.Version != "" && row.MoveTo == "" && slices.Equal(t.DependsOn, row.DependsOn) && t.Priority == row.Priority && t.Paired == row.Paired &&
		[...]string{t.Version, t.Folder, t.Label, t.Type, transcript.Headline(t.Title, maxTitle), t.Problem} ==
			[...]string{row.Version, row.Folder, row.Label, row.Type, row.Title, row.Problem}
}

// MoveTickets is ResyncTickets for only the rows that ask for a move. move returns the ticket as it then is, or false if it stays as it was.
func (s *Store) MoveTickets(ctx context.Context, p Board, move func(Ticket) (Ticket, bool)) error {
	const moving = `WHERE k.machine = $1 AND k.project = $2 AND k.move_to <> ''`
	if due, err := list[string](ctx, s, `SELECT id FROM tickets k `+moving+` LIMIT 1`, p.Machine, p.Dir); len(due) == 0 {
		return err
	}
	return s.change(ctx, func(tx *txn) error {
		tx.exec(`SELECT FROM boards WHERE machine = $1 AND dir = $2 FOR UPDATE`, p.Machine, p.Dir)
		for _, t := range all[Ticket](tx, selectTickets+moving, p.Machine, p.Dir) {
			if t, moved := move(t); moved {
				tx.exec(`UPDATE tickets SET folder = $2, move_to = CASE WHEN move_to = $2 THEN '' ELSE move_to END, text = $3, version = $4 WHERE id = $1`,
					t.ID, t.Folder, clean(t.Text), t.Version)
				tx.notify(TopicTickets, TopicInbox)
			}
		}
		return nil
	})
}
