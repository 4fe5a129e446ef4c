package store

import (
	"context"
	"slices"
)

// The most runs and worktrees that a ProjectWork lists.
const (
	shownRuns      = 10
	shownWorktrees = 50
)

// ProjectWork is what goes on in a project.
type ProjectWork struct {
	Project
	// Runs are the first in Fleet's order, of RunCount that are not archived.
	Runs     []Row
	RunCount int
	// Worktrees are the newest of WorktreeCount that are neither merged nor discarded.
	Worktrees     []OpenWorktree
	WorktreeCount int
	// Tickets are those of the boards in its folders that are not done.
	Tickets   []Ticket
	Schedules []Schedule
}

// OpenWorktree is a worktree with its run.
type OpenWorktree struct {
	Run
	GitBranch string `db:"git_branch"`
}

// Contains reports whether a directory is known to belong to the project.
func (p Project) Contains(at Place) bool {
	return p.Machine == at.Machine && p.Host == at.Host && (p.Dir == at.Dir || slices.Contains(p.Folders, at.Dir))
}

// ProjectWork reads a project with its work.
func (s *Store) ProjectWork(ctx context.Context, id string) (w ProjectWork, err error) {
	err = s.view(unprepared(ctx), func(tx *txn) error {
		if w.Project, err = tx.project(id, ""); err != nil {
			return err
		}
		where, err := Filter{ProjectID: w.ID}.conditions()
		w.Runs = tx.rows(where, shownRuns)
		tx.get(&w.RunCount, `SELECT count(*) FROM runs r WHERE `+where.sql, where.args...)

		const open = ` FROM worktrees w JOIN runs r ON r.id = w.run_id WHERE w.state NOT IN ('merged', 'discarded') AND r.project_id = $1`
		w.Worktrees = allRuns[OpenWorktree](tx, `SELECT `+runColumns+`, w.git_branch`+open+` ORDER BY r.created_at DESC LIMIT $2`, w.ID, shownWorktrees)
		tx.get(&w.WorktreeCount, `SELECT count(*)`+open, w.ID)

		if w.Host == "" {
			w.Tickets = all[Ticket](tx, `SELECT * FROM (`+selectTickets+`WHERE k.machine = $1 AND (k.project = $2 OR k.project = ANY($3))) t
				WHERE stage <> 'done' ORDER BY stage = 'queue', priority, created_at, name`, w.Machine, w.Dir, w.Folders)
		}
		w.Schedules = slices.DeleteFunc(all[Schedule](tx, selectSchedules+`WHERE machine = $1 ORDER BY created_at`, w.Machine),
			func(s Schedule) bool { return !w.Contains(Place{Machine: s.Machine, Host: s.Run.Host, Dir: s.Run.Dir}) })
		return err
	})
	return w, err
}
