package store

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"regexp"
	"slices"
	"strings"
	"time"

	"operator/store/plan"
)

// NewRun asks for a run. Empty fields take the machine's defaults.
type NewRun struct {
	Kind Kind `json:"kind"`
	// Prompt is the first instruction, a flow's goal, or the input to a playbook.
	Prompt      string `json:"prompt"`
	Title       string `json:"title,omitempty"`
	Tool        string `json:"tool,omitempty"`
	Model       string `json:"model,omitempty"`
	Dir         string `json:"cwd,omitempty"`
	Host        string `json:"host,omitempty"`
	Machine     string `json:"machine,omitempty"`
	Permissions Mode   `json:"permissions,omitempty"`
	// Key makes the submission idempotent.
	Key string `json:"key,omitempty"`
	// Timeout limits an agent's turn, or a whole flow. Zero is no limit.
	Timeout  time.Duration `json:"timeout,omitempty"`
	Worktree bool          `json:"worktree,omitempty"`

	MaxOps        int               `json:"max_ops,omitempty"`
	MaxConcurrent int               `json:"max_concurrent,omitempty"`
	DryRun        bool              `json:"dry_run,omitempty"`
	SaveDir       string            `json:"save,omitempty"`
	Playbook      string            `json:"playbook,omitempty"`
	Args          map[string]string `json:"args,omitempty"`
	Show          string            `json:"show,omitempty"`

	// Pin is the id of a command's own runner, which alone will take the run's turns.
	Pin string `json:"-"`
	// Prepared is filled in by a runner.
	Prepared Prepared `json:"prepared,omitzero"`
}

// Prepared is the part of a NewRun that needs the machine's disk.
type Prepared struct {
	// Goal and Steps are a playbook's rendered prompt and fixed plan.
	Goal  string    `json:"goal,omitempty"`
	Steps []plan.Op `json:"steps,omitempty"`
	// Tools are those that a flow's ops may name.
	Tools        []string `json:"tools,omitempty"`
	Tree         *Tree    `json:"tree,omitempty"`
	Instructions string   `json:"instructions,omitempty"`
	Warnings     []string `json:"warnings,omitempty"`
}

// Submission is the answer to a prompt.
type Submission struct {
	RunID    string `db:"run_id" json:"run_id"`
	BranchID string `db:"branch_id" json:"branch_id"`
	TurnID   string `db:"id" json:"turn_id"`
}

var machinePattern = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9._-]{0,63}$`)

// CheckMachine refuses a name that cannot be a machine's.
func CheckMachine(name string) error {
	if !machinePattern.MatchString(name) {
		return Refuse(Invalid, "A machine's name is up to 64 letters, digits, dots, hyphens and underscores, not %q.", name)
	}
	return nil
}

// Checked returns n with the defaults that need no machine, or says what is wrong with it.
func (n NewRun) Checked() (_ NewRun, err error) {
	for _, field := range []*string{&n.Tool, &n.Model, &n.Dir, &n.Host, &n.Machine, &n.Playbook, &n.Show, &n.SaveDir} {
		*field = strings.TrimSpace(*field)
	}
	n.Kind, n.Machine = cmp.Or(n.Kind, KindAgent), cmp.Or(n.Machine, DefaultMachine)
	if n.Kind == KindFlow && n.Playbook != "" {
		n.Kind = KindPlay
	}
	if n.Kind == KindPlay && n.Show != "" {
		n.Kind = KindShowPlay
	}
	if n.Permissions, err = ParseMode(string(n.Permissions)); err != nil {
		return n, err
	}
	if !n.Kind.IsPlay() || strings.TrimSpace(n.Prompt) != "" {
		if n.Prompt, err = checkText("prompt", n.Prompt); err != nil {
			return n, err
		}
	}
	if steps := n.Prepared.Steps; steps != nil {
		if err := plan.Validate(steps, n.MaxOps); err != nil {
			return n, Refuse(Invalid, "The playbook's steps cannot be used: %v.", err)
		}
	}
	switch {
	case !slices.Contains(Kinds, n.Kind):
		return n, Refuse(Invalid, "The kind must be agent, operator, flow or play, not %q.", n.Kind)
	case n.Kind.IsPlay() && n.Playbook == "":
		return n, Refuse(Invalid, "A play needs the name of a playbook.")
	case n.Kind == KindShowPlay && n.Show == "":
		return n, Refuse(Invalid, "A show-play needs the name of its show.")
	case !n.Kind.IsFlow() && (n.MaxOps != 0 || n.MaxConcurrent != 0 || n.DryRun || n.SaveDir != "" || n.Playbook != ""):
		return n, Refuse(Invalid, "max_ops, max_concurrent, dry_run, save and playbook need the kind flow or play.")
	case n.MaxOps < 0 || n.MaxOps > plan.MaxOps:
		return n, Refuse(Invalid, "The most ops in a plan must be from 1 to the limit of %d.", plan.MaxOps)
	case n.MaxConcurrent < 0 || n.MaxConcurrent > plan.MaxOps:
		return n, Refuse(Invalid, "The most ops at once must be from 1 to %d.", plan.MaxOps)
	case n.Timeout < 0:
		return n, Refuse(Invalid, "The timeout cannot be negative.")
	case n.Worktree && n.Host != "":
		return n, Refuse(Invalid, "Worktrees are not offered over SSH; start a runner on %s to get them.", n.Host)
	case strings.HasPrefix(n.Model, "-"):
		return n, Refuse(Invalid, "A model's name cannot start with a hyphen.")
	}
	return n, cmp.Or(CheckMachine(n.Machine), checkLine("title", n.Title, maxTitle), checkLine("key", n.Key, maxKey),
		checkLine("tool", n.Tool, 100), checkLine("model", n.Model, 200), checkLine("host", n.Host, 100),
		checkLine("playbook", n.Playbook, 100), checkLine("show", n.Show, 100),
		checkLine("working directory", n.Dir, 4096), checkLine("folder to save in", n.SaveDir, 4096))
}

// SubmitRun starts a run for a caller without access to the machine's disk.
func (s *Store) SubmitRun(ctx context.Context, n NewRun) (Submission, error) {
	n, err := s.prepare(ctx, n)
	if err != nil {
		return Submission{}, err
	}
	return s.CreateRun(ctx, n)
}

// prepare checks n against what its machine has published, and asks a runner
// there for whatever needs the disk. With no runner a plain run is accepted
// unchecked, and fails with the cause if it turns out that it cannot start.
func (s *Store) prepare(ctx context.Context, n NewRun) (NewRun, error) {
	n, err := n.Checked()
	if err != nil {
		return n, err
	}
	if n.Kind == KindTicket {
		return n, Refuse(Invalid, "A ticket's run is started by launching the ticket.")
	}
	machine, err := s.Machine(ctx, n.Machine)
	if err != nil {
		return n, err
	}
	filled, err := machine.Fill(n)
	needsDisk := n.Kind.IsPlay() || n.Worktree || n.SaveDir != ""
	if err != nil || !needsDisk && (filled.Dir == machine.DefaultDir || !machine.Served) {
		return filled, err
	}
	err = s.doJob(ctx, n.Machine, JobPrepare, n, &n)
	return n, err
}

// CreateRun starts a run that a runner has prepared.
func (s *Store) CreateRun(ctx context.Context, n NewRun) (sub Submission, err error) {
	err = s.change(ctx, func(tx *txn) error {
		sub, err = tx.createRun(n, origin{dock: n.Kind == KindOperator})
		return err
	})
	return sub, err
}

// origin is what a run's starter decides, rather than its submitter.
type origin struct{ dock, unattended bool }

func (tx *txn) createRun(n NewRun, from origin) (sub Submission, err error) {
	if n, err = n.Checked(); err != nil {
		return sub, err
	}
	if n.Worktree && n.Prepared.Tree == nil || n.Kind.IsPlay() && n.Prepared.Goal == "" && n.Prepared.Steps == nil {
		return sub, errors.New("the run was not prepared by a runner")
	}
	title := cmp.Or(n.Title, Headline(strings.TrimLeft(n.Prompt, "# \n"), 80), n.Playbook, "Untitled")
	if n.Kind.IsPlay() && n.Title == "" && n.Prompt != "" {
		title = n.Playbook + ": " + title
	}
	id, text := NewID("run"), sha256.Sum256([]byte(n.Playbook+"\n"+n.Prompt))
	if tx.exec(`INSERT INTO runs (id, kind, title, words, tool, model, dir, host, machine, permissions, show_name,
			save_dir, instructions, dock, unattended, key, key_text)
		VALUES ($1, $2, $3, $4::tsvector, $5, $6, $7, $8, $9, $10, $11, $12, $13, $14, $15, nullif($16, ''), $17)
		ON CONFLICT (key) DO NOTHING`,
		id, n.Kind, title, searchVector(title), n.Tool, n.Model, n.Dir, n.Host, n.Machine, n.Permissions, n.Show,
		n.SaveDir, clean(n.Prepared.Instructions), from.dock, from.unattended, n.Key, text[:]) == 0 {
		return tx.repeatedRun(n.Key, text[:])
	}
	run, err := tx.lockRun(id)
	if err != nil {
		return sub, err
	}
	tx.pin(run, n.Pin)
	if t := n.Prepared.Tree; t != nil {
		tx.exec(`INSERT INTO worktrees (run_id, repo, subdir, path, git_branch, base) VALUES ($1, $2, $3, $4, $5, $6)`,
			id, t.Repo, t.Subdir, t.Path, t.GitBranch, t.Base)
	}
	for _, warning := range n.Prepared.Warnings {
		tx.notice(id, warning)
	}
	branch := tx.addBranch(Branch{RunID: id, Name: "main", Tool: n.Tool, Model: n.Model})
	if n.Kind.IsFlow() {
		tx.createFlow(run, branch, n)
	} else {
		tx.queueTurn(Turn{RunID: id, BranchID: branch, Prompt: n.Prompt, Permissions: n.Permissions, Key: n.Key, Timeout: n.Timeout})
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
		tx.notify(TopicQueue)
	}
}
