package store

import (
	"cmp"
	"context"
	"strings"
	"time"

	"operator/store/transcript"
)

// The jobs about sessions that were begun in a terminal.
const (
	JobListSessions  JobKind[Place, TerminalSessions] = "list_sessions"
	JobImportSession JobKind[ImportJob, Submission]   = "import_session"
)

// TerminalSession is a session that was begun outside Operator.
type TerminalSession struct {
	ID    string `json:"session_id"`
	Tool  string `json:"tool"`
	Title string `json:"title"`
	Dir   string `json:"cwd"`
	// UpdatedAt is when its file was last written.
	UpdatedAt time.Time `json:"updated_at"`
}

// TerminalSessions are the latest of a project's sessions that could be imported.
type TerminalSessions struct {
	Sessions []TerminalSession `json:"sessions"`
	// More is true if there are older ones.
	More bool `json:"more"`
}

// ImportJob names a session by its id, or the start of it. Tool may be empty.
type ImportJob struct {
	Session string `json:"session"`
	Tool    string `json:"tool"`
}

// Import is a session with all that its file holds.
type Import struct {
	TerminalSession
	Growth
	Place Place
	// File and Command are a Branch's SessionFile and TerminalCommand.
	File, Command string
}

// TerminalSessions asks a runner for the sessions that were begun in a project.
func (s *Store) TerminalSessions(ctx context.Context, p Project) (TerminalSessions, error) {
	if err := checkImportable(p); err != nil {
		return TerminalSessions{}, err
	}
	return JobListSessions.do(ctx, s, p.Machine, Place{Machine: p.Machine, Dir: p.Dir})
}

// ImportSession has a runner of a project's machine import a session.
func (s *Store) ImportSession(ctx context.Context, projectID string, job ImportJob) (Submission, error) {
	p, err := s.Project(ctx, projectID)
	if err = cmp.Or(err, checkImportable(p), checkLine("session", job.Session, 100), checkLine("tool", job.Tool, 100)); err != nil {
		return Submission{}, err
	}
	return JobImportSession.do(ctx, s, p.Machine, job)
}

func checkImportable(p Project) error {
	if p.Host != "" {
		return Refuse(Conflict, "Sessions are not read over SSH. Start a runner on %s to import those that were begun there.", p.Host)
	}
	return nil
}

// KnownSessions returns those of the sessions that Operator began, or that a run on the machine has.
func (s *Store) KnownSessions(ctx context.Context, machine string, ids []string) ([]string, error) {
	return list[string](ctx, s, `SELECT id FROM own_sessions WHERE id = ANY($2)
		UNION ALL SELECT session_id FROM branches b JOIN runs r ON r.id = run_id
		WHERE session_id = ANY($2) AND session_id <> '' AND machine = $1 AND pruned = ''`, machine, texts(ids))
}

// CreateImported makes a run of a session or, if there is one already, returns that.
func (s *Store) CreateImported(ctx context.Context, n Import) (sub Submission, err error) {
	err = s.change(ctx, func(tx *txn) error {
		tx.exec(`SELECT pg_advisory_xact_lock(hashtext('operator import'), hashtext($1))`, n.ID)
		if !tx.get(&sub, `SELECT run_id, b.id AS branch_id FROM branches b JOIN runs r ON r.id = run_id
			WHERE session_id = $2 AND session_id <> '' AND machine = $1 AND pruned = '' LIMIT 1`, n.Place.Machine, n.ID) {
			sub, err = tx.createImported(n)
		}
		tx.get(&sub.TurnID, `SELECT id FROM turns WHERE branch_id = $1 ORDER BY created_at LIMIT 1`, sub.BranchID)
		return err
	})
	return sub, err
}

func (tx *txn) createImported(n Import) (Submission, error) {
	id, project := NewID("run"), tx.locate(n.Place)
	project.Terms.Attempts = ""
	title := cmp.Or(transcript.Headline(strings.TrimLeft(n.Title, "# \n"), 80), "Untitled")
	tx.exec(`INSERT INTO runs (id, kind, title, words, tool, model, dir, host, machine, permissions, show_name,
			save_dir, instructions, dock, unattended, key_text, project_id, person, terms)
		VALUES ($1, $2, $3, $4::tsvector, $5, '', $6, '', $7, $8, '', '', '', false, false, '', $9, $10, $11)`,
		id, KindAgent, title, runVector(title, n.Dir), n.Tool, clean(n.Dir), n.Place.Machine, cmp.Or(project.Permissions, ModeAsk), project.ID, tx.actor().Name, asJSON{project.Terms})
	run, err := tx.lockRun(id)
	branch := Branch{RunID: id, Name: "main", Tool: n.Tool, SessionID: n.ID}
	branch.ID = tx.addBranch(branch)
	tx.exec(`UPDATE branches SET session_id = $2, session_file = $3, terminal_command = $4 WHERE id = $1`, branch.ID, n.ID, clean(n.File), clean(n.Command))
	tx.grow(run, branch, n.Growth)
	tx.openBudgets(run, PreparedRun{NewRun: NewRun{Terms: project.Terms}})
	return Submission{RunID: id, BranchID: branch.ID}, err
}
