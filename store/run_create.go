package store

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"strings"

	"operator/store/transcript"
)

// Submission is the answer to a prompt.
type Submission struct {
	RunID    string `db:"run_id" json:"run_id"`
	BranchID string `db:"branch_id" json:"branch_id"`
	TurnID   string `db:"id" json:"turn_id"`
}

// SubmitRun checks, prepares and starts a run for a caller without access to the machine's disk.
func (s *Store) SubmitRun(ctx context.Context, n NewRun) (Submission, error) {
	checked, err := n.Check()
	if err = cmp.Or(err, checkBudget(ctx, n.Budget)); err != nil {
		return Submission{}, err
	}
	prepared, err := s.Prepare(ctx, checked)
	if err != nil {
		return Submission{}, err
	}
	prepared.Lasting, prepared.Viewing, prepared.Attachments = n.Lasting, n.Viewing, n.Attachments // a runner's answer lacks them
	return s.CreateRun(ctx, prepared)
}

// CreateRun starts a run that has been prepared.
func (s *Store) CreateRun(ctx context.Context, n PreparedRun) (sub Submission, err error) {
	err = s.change(ctx, func(tx *txn) error {
		sub, err = tx.createRun(n, origin{dock: n.Kind == KindOperator})
		return err
	})
	return sub, err
}

// origin is what a run's starter decides, rather than its submitter.
type origin struct{ dock, unattended bool }

func (tx *txn) createRun(n PreparedRun, from origin) (sub Submission, err error) {
	if n.Prepared.Attempts != nil {
		return tx.createAttempts(n, from)
	}
	if err := tx.checkStart(n.NewRun); err != nil {
		return sub, err
	}
	title := cmp.Or(n.Title, transcript.Headline(strings.TrimLeft(n.Prompt, "# \n"), 80), n.Playbook, "Untitled")
	if n.Kind.IsPlay() && n.Title == "" && n.Prompt != "" {
		title = n.Playbook + ": " + title
	}
	project := tx.locate(n.Place())
	n.Permissions = cmp.Or(n.Permissions, ModeAsk)
	files, said := describe(n.Attachments), n.Playbook+"\n"+n.Prompt
	for _, file := range files {
		said += "\x00" + file.Digest
	}
	if n.Several() {
		said += "\x00" + n.Attempts
	}
	id, text := NewID("run"), sha256.Sum256([]byte(said))
	if tx.exec(`INSERT INTO runs (id, kind, title, words, tool, model, dir, host, machine, permissions, show_name,
			save_dir, instructions, dock, unattended, key, key_text, project_id, terms, person)
		VALUES ($1, $2, $3, $4::tsvector, $5, $6, $7, $8, $9, $10, $11, $12, '', $13, $14, nullif($15, ''), $16, $17, $18, $19)
		ON CONFLICT (key) DO NOTHING`,
		id, n.Kind, title, runVector(title, n.Dir), n.Tool, n.Model, n.Dir, n.Host, n.Machine, n.Permissions, n.Show,
		n.SaveDir, from.dock, from.unattended, n.Key, text[:], project.ID, asJSON{n.Terms}, tx.actor().Name) == 0 {
		return tx.repeatedRun(n.Key, text[:])
	}
	run, err := tx.lockRun(id)
	if err != nil {
		return sub, err
	}
	tx.pin(run, n.Pin)
	if t := n.Prepared.Tree; t != nil {
		tx.exec(`INSERT INTO worktrees (run_id, repo, subdir, path, git_branch, base, base_name) VALUES ($1, $2, $3, $4, $5, $6, $7)`,
			id, t.Repo, t.Subdir, t.Path, t.GitBranch, t.Base, n.Base)
	}
	for _, warning := range n.Prepared.Warnings {
		tx.notice(id, warning)
	}
	tx.openBudgets(run, n)
	branch := tx.addBranch(Branch{RunID: id, Name: "main", Tool: n.Tool, Model: n.Model})
	if n.Kind.IsFlow() {
		tx.createFlow(run, branch, n)
	} else {
		tx.attach(id, n.Attachments, files)
		tx.queueTurn(Turn{RunID: id, BranchID: branch, Prompt: n.Prompt, Permissions: n.Permissions, Key: n.Key, Timeout: n.Timeout, Lasting: n.Lasting,
			Settings: n.Settings(), Expand: n.Expand, Viewing: clean(n.Viewing), Attachments: files})
	}
	tx.settle(run)
	return tx.firstSubmission(id), nil
}

func (tx *txn) repeatedRun(key string, text []byte) (Submission, error) {
	var first struct {
		ID   string `db:"id"`
		Text []byte `db:"key_text"`
	}
	if !tx.get(&first, `SELECT id, key_text FROM runs WHERE key = $1`, key) || !bytes.Equal(first.Text, text) {
		return Submission{}, errKeyReused
	}
	return tx.firstSubmission(first.ID), nil
}

var errKeyReused = Refuse(Conflict, "This key was already used with other text; send it again with a new key.")

func (tx *txn) firstSubmission(runID string) Submission {
	sub := Submission{RunID: runID}
	tx.get(&sub, `SELECT run_id, branch_id, id FROM turns WHERE run_id = $1 ORDER BY created_at LIMIT 1`, runID)
	return sub
}

// pin reserves a run's turns for a command's own runner, for as long as that lives.
func (tx *txn) pin(run Run, runnerID string) {
	if runnerID != "" && tx.exec(`UPDATE runners SET pinned_runs = array_append(pinned_runs, $2) WHERE id = $1`, runnerID, run.ID) > 0 {
		tx.exec(`UPDATE runs SET pinned_to = $2 WHERE id = $1`, run.ID, runnerID)
		tx.closeSessions(run.ID, runnerID, "a command took the run over")
		tx.notify(TopicQueue)
	}
}
