package project

import (
	"cmp"
	"context"
	"errors"

	"operator/agentrunner/machine"
	"operator/agentrunner/project/locate"
	"operator/agentrunner/project/survey"
	"operator/agentrunner/workspace/worktree"
	"operator/store"
)

// Projects works with a machine's projects.
type Projects struct{ machine *machine.Machine }

// NewProjects returns a machine's projects.
func NewProjects(m *machine.Machine) Projects { return Projects{m} }

// Place returns where a directory without links lies.
func (ps Projects) Place(dir string) store.Place {
	return store.Place{Machine: ps.machine.Name, Dir: dir, Checkout: locate.Dir(dir).Checkout}
}

// Open checks a directory and returns its project, which it adds if need be.
func (ps Projects) Open(ctx context.Context, at store.Place) (store.Project, error) {
	dir, err := ps.machine.FindDir(ctx, at.Dir)
	if err = cmp.Or(err, store.CheckPath("directory", dir)); err != nil {
		return store.Project{}, err
	}
	return ps.machine.Store.Locate(ctx, ps.Place(dir))
}

// LocateAll looks at the directories that were taken for projects while no runner could,
// and at the default one, for which the web side starts runs without asking a runner.
func (ps Projects) LocateAll(ctx context.Context) error {
	dirs, err := ps.machine.Store.Unlocated(ctx, ps.machine.Name)
	for _, dir := range append(dirs, ps.machine.DefaultDir) {
		_, failure := ps.machine.Store.Locate(ctx, ps.Place(dir))
		err = errors.Join(err, failure)
	}
	return err
}

// Survey is the machine's store.Surveyor.
func (ps Projects) Survey(ctx context.Context, w store.Workspace) (none store.Survey, err error) {
	p, err := ps.machine.Store.Project(ctx, w.ProjectID)
	if err != nil {
		return none, err
	}
	if p.Host != "" {
		return none, store.Refuse(store.Conflict, "A project on an SSH host cannot be trusted, since its files are not watched there. Start a runner on %s instead.", p.Host)
	}
	dir := p.Dir
	if w.RunID != "" {
		state, err := ps.machine.Store.RunState(ctx, w.RunID)
		if err == nil && state.Run.ProjectID != p.ID {
			err = store.Refuse(store.Invalid, "The run %s belongs to another project.", w.RunID)
		}
		if err != nil {
			return none, err
		}
		if dir = state.Run.Dir; state.Worktree != nil && state.Worktree.State == store.TreeOpen {
			dir = worktree.Tree(state.Worktree.Tree).Dir()
		}
	}
	return ps.SurveyDir(ctx, p, dir)
}

// SurveyDir surveys the workspace of a project that holds dir.
func (ps Projects) SurveyDir(ctx context.Context, p store.Project, dir string) (store.Survey, error) {
	dir, err := ps.machine.CheckDir(dir)
	if err != nil {
		return store.Survey{}, err
	}
	return survey.Whole(ctx, locate.Dir(dir), append([]string{dir}, p.Folders...)...)
}
