package store

import (
	"cmp"
	"context"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/lib/pq"

	"operator/store/rule"
)

// TopicProjects is any project's creation, defaults, trust or rules.
const TopicProjects Topic = "projects"

// Project is a git repository with all its worktrees, or else a plain directory, on
// one machine or one of its SSH hosts. It holds trust, rules and defaults. Every run has one.
type Project struct {
	ID      string `db:"id" json:"id"`
	Machine string `db:"machine" json:"machine"`
	Host    string `db:"host" json:"host,omitempty"`
	// Dir is the top of the repository's own checkout. It is empty while a run waits for a machine that has never been served.
	Dir string `db:"dir" json:"dir"`
	// Folders are the working directories that are known to belong to it.
	Folders pq.StringArray `db:"folders" json:"folders"`
	// Located is false until a runner has looked at the disk, which may show Dir to be a part of another project.
	Located  bool `db:"located" json:"-"`
	Defaults `json:"defaults"`
	Sandbox  Openings `db:"sandbox" json:"sandbox"`
	// BudgetState is that of its daily budget, or empty without one.
	BudgetState BudgetState `db:"budget_state" json:"daily_budget_state,omitempty"`
	// TrustedAt is nil for an untrusted project. In a trusted one, a workspace that has changed since is untrusted all the same.
	TrustedAt *time.Time `db:"trusted_at" json:"trusted_at"`
}

// Defaults serve a project's new runs that make no choice of their own. Empty ones leave it to the machine.
type Defaults struct {
	Tool        string `db:"tool" json:"tool"`
	Model       string `db:"model" json:"model"`
	Permissions Mode   `db:"permissions" json:"permissions"`
	Terms       Terms  `db:"terms" json:"terms,omitzero"`
}

// Name is what a project is called in lists.
func (p Project) Name() string {
	if p.Dir == "" {
		return "default directory"
	}
	return path.Base(p.Dir)
}

// Place is a working directory. Checkout is the directory of its project, or empty if the disk was not looked at.
type Place struct {
	Machine  string `json:"machine"`
	Host     string `json:"host,omitempty"`
	Dir      string `json:"dir"`
	Checkout string `json:"checkout,omitempty"`
}

const (
	projectColumns = `p.id, p.machine, p.host, p.dir, p.folders, p.located, p.tool, p.model, p.permissions, p.terms, p.sandbox, p.trusted_at, ` + budgetState
	selectProjects = `SELECT ` + projectColumns + ` FROM projects p `
	lastWorkedOn   = `greatest(p.created_at, (
		SELECT max((SELECT max(updated_at) FROM runs WHERE project_id = p.id AND NOT archived AND urgency = u))
		FROM generate_series(0, 3) AS u))`
)

// Projects returns every project, the one that was worked on last first.
func (s *Store) Projects(ctx context.Context) ([]Project, error) {
	return list[Project](ctx, s, selectProjects+`ORDER BY `+lastWorkedOn+` DESC, p.dir`)
}

// Project returns one project.
func (s *Store) Project(ctx context.Context, id string) (p Project, err error) {
	err = s.direct(ctx, func(tx *txn) error {
		p, err = tx.project(id, "")
		return err
	})
	return p, err
}

func (tx *txn) project(id, lock string) (p Project, err error) {
	if !tx.get(&p, selectProjects+`WHERE id = $1 `+lock, clean(id)) {
		return p, Refuse(NotFound, "There is no project %q.", id)
	}
	return p, nil
}

// ProjectAt returns the project of a place. If there is none yet, it has no ID.
func (s *Store) ProjectAt(ctx context.Context, at Place) (p Project, err error) {
	err = s.direct(ctx, func(tx *txn) error {
		p = tx.projectAt(at)
		return nil
	})
	return p, err
}

func (tx *txn) projectAt(at Place) Project {
	var p Project
	dir := cmp.Or(at.Checkout, at.Dir)
	if !tx.get(&p, selectProjects+`WHERE machine = $1 AND host = $2 AND (dir = $3 OR $4 AND $3 = ANY(folders)) ORDER BY dir = $3 LIMIT 1`,
		clean(at.Machine), clean(at.Host), clean(dir), at.Checkout == "") {
		return Project{Machine: at.Machine, Host: at.Host, Dir: dir, Folders: texts(nil)}
	}
	return p
}

// Locate records which project a place belongs to, and returns that. The runs in that
// place follow, since a folder that was taken for a project may turn out to be part of one.
func (s *Store) Locate(ctx context.Context, at Place) (p Project, err error) {
	if p, err = s.ProjectAt(ctx, at); err != nil || p.holds(at) {
		return p, err
	}
	err = s.change(ctx, func(tx *txn) error {
		if p.ID == "" {
			tx.did("added a project")
		}
		p = tx.locate(at)
		tx.about(p.Dir)
		return nil
	})
	return p, err
}

// holds reports whether a place tells nothing new about the project.
func (p Project) holds(at Place) bool {
	return slices.Contains(p.Folders, clean(at.Dir)) && (p.Located || at.Checkout == "")
}

func (tx *txn) locate(at Place) Project {
	p := tx.projectAt(at)
	if p.holds(at) {
		return p
	}
	dir := clean(at.Dir)
	tx.get(&p, `INSERT INTO projects AS p (id, machine, host, dir, folders, located) VALUES ($1, $2, $3, $4, ARRAY[$5], $6)
		ON CONFLICT (machine, host, md5(dir)) DO UPDATE SET folders = array_remove(p.folders, $5) || $5, located = p.located OR $6
		RETURNING `+projectColumns, NewID("prj"), at.Machine, at.Host, clean(p.Dir), dir, at.Checkout != "")
	tx.notify(TopicProjects)
	for _, former := range all[string](tx, `UPDATE projects SET folders = array_remove(folders, $4)
		WHERE machine = $2 AND host = $3 AND id <> $1 AND $4 = ANY(folders) RETURNING id`, p.ID, at.Machine, at.Host, dir) {
		tx.exec(`UPDATE runs SET project_id = $2 WHERE id = ANY(ARRAY(SELECT id FROM runs WHERE project_id = $1 AND dir = $3 ORDER BY id FOR UPDATE))`,
			former, p.ID, dir)
		tx.succeed(former, p.ID)
	}
	return p
}

// JoinProject moves a run to the project that its directory turned out to have, as when it was made before its machine had a default one.
func (s *Store) JoinProject(ctx context.Context, runID, projectID string) error {
	return s.changeRun(ctx, runID, func(tx *txn, run Run) error {
		if tx.exec(`UPDATE runs SET project_id = $2 WHERE id = $1 AND project_id <> $2`, run.ID, projectID) > 0 {
			tx.succeed(run.ProjectID, projectID)
		}
		return nil
	})
}

// succeed has a project take over from one that has lost runs to it. What was forbidden
// there stays forbidden. Grants and trust were given to less, and do not spread.
func (tx *txn) succeed(formerID, projectID string) {
	for _, r := range all[rule.Rule](tx, `SELECT effect, kind, pattern FROM rules WHERE project_id = $1 AND effect = 'refuse'`, formerID) {
		tx.addRule(Rule{Rule: r, ProjectID: projectID, CreatedBy: "an earlier project of this folder"})
	}
	if tx.exists(`SELECT FROM projects WHERE id = $1 AND (folders = '{}' OR dir = '') AND NOT EXISTS (SELECT FROM runs WHERE project_id = $1)`, formerID) {
		tx.inheritSpending(formerID, projectID)
		tx.exec(`DELETE FROM projects WHERE id = $1`, formerID)
	}
	tx.notify(TopicRuns)
}

// Unlocated returns the directories on a machine itself that were taken for projects without a look at its disk.
func (s *Store) Unlocated(ctx context.Context, machine string) ([]string, error) {
	return list[string](ctx, s, `SELECT dir FROM projects WHERE machine = $1 AND host = '' AND dir <> '' AND NOT located`, machine)
}

// OpenProject has a runner check a directory, and returns its project, which it adds if need be.
func (s *Store) OpenProject(ctx context.Context, machine, dir string) (Project, error) {
	if err := s.checkUnconfined(ctx, "Only an owner adds a project."); err != nil {
		return Project{}, err
	}
	machine = cmp.Or(machine, DefaultMachine)
	return JobOpenProject.do(ctx, s, machine, Place{Machine: machine, Dir: dir})
}

// SetDefaults replaces a project's defaults.
func (s *Store) SetDefaults(ctx context.Context, id string, d Defaults) error {
	checked, err := NewRun{Prompt: "-", Tool: d.Tool, Model: d.Model, Permissions: d.Permissions}.Check()
	if err == nil {
		checked.Terms, err = d.Terms.With(d.Terms.Typed())
	}
	if err != nil {
		return err
	}
	d.Tool, d.Model = CanonicalTool(checked.Tool), checked.Model
	return s.changeProject(ctx, id, func(tx *txn, p Project) error {
		var m Machine
		tx.get(&m, selectMachines+`WHERE name = $1`, p.Machine)
		for _, agent := range append(checked.agents(), d.Tool, checked.Fallback) {
			if tool, _, _ := strings.Cut(agent, "/"); tool != "" {
				if err := (&PreparedRun{NewRun: NewRun{Tool: tool}}).Fit(m, Defaults{}); err != nil {
					return err
				}
			}
		}
		if err := tx.checkMode(d.Permissions, p.Machine, p.Host); err != nil && d.Permissions != p.Permissions {
			return err
		}
		tx.exec(`UPDATE projects SET tool = $2, model = $3, permissions = $4, terms = $5 WHERE id = $1`, p.ID, d.Tool, d.Model, d.Permissions, asJSON{checked.Terms})
		return checkCheck(checked.CheckCommand, p.Host)
	})
}

func (s *Store) changeProject(ctx context.Context, id string, fn func(tx *txn, p Project) error) error {
	return s.change(ctx, func(tx *txn) error {
		p, err := tx.project(id, "FOR NO KEY UPDATE")
		if err != nil {
			return err
		}
		tx.about(p.Dir)
		tx.notify(TopicProjects)
		return fn(tx, p)
	})
}
