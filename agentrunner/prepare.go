package agentrunner

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"operator/agentrunner/playbook"
	"operator/agentrunner/worktree"
	"operator/store"
)

// Prepare checks a run against this machine and fills in what needs its disk.
// It changes nothing; store.CreateRun takes the result.
func (r *Runner) Prepare(ctx context.Context, n store.NewRun) (store.NewRun, error) {
	n.Machine, n.Prepared = cmp.Or(n.Machine, r.config.Machine), store.Prepared{}
	n, err := n.Checked()
	if err != nil {
		return n, err
	}
	project := r.config.DefaultDir
	if n.Host != "" {
		n.Dir = cmp.Or(n.Dir, r.config.Hosts[n.Host].Workdir, "~")
	} else {
		if n.Dir, err = r.checkDir(n.Dir); err != nil {
			return n, err
		}
		project = n.Dir
	}
	var book store.Prepared
	if n.Kind.IsPlay() {
		if book, err = r.readPlaybook(&n, project); err != nil {
			return n, store.Refuse(store.Invalid, "%v", err)
		}
	}
	if n, err = r.machine().Fill(n); err != nil {
		return n, err
	}
	n.Prepared.Goal, n.Prepared.Steps, n.Prepared.Warnings = book.Goal, book.Steps, book.Warnings
	if n.SaveDir != "" {
		n.SaveDir = absolute(project, n.SaveDir)
		if err := checkWritable(n.SaveDir); err != nil {
			return n, store.Refuse(store.Invalid, "%s cannot be used as a folder to save in: %v.", n.SaveDir, err)
		}
	}
	if n.Worktree {
		name := strings.TrimPrefix(store.NewID("wt"), "wt_")[:10]
		tree, err := worktree.Plan(ctx, n.Dir, filepath.Join(r.config.StateDir, "worktrees", name), "operator/"+name)
		if err != nil {
			return n, store.Refuse(store.Invalid, "%v", err)
		}
		n.Prepared.Tree = new(store.Tree(tree))
	}
	return n.Checked()
}

// readPlaybook renders n's playbook, and gives n the playbook's defaults.
func (r *Runner) readPlaybook(n *store.NewRun, project string) (p store.Prepared, err error) {
	book, err := playbook.Load(project, r.playbookDir(), n.Playbook)
	if err != nil {
		return p, err
	}
	p.Warnings = book.Warnings
	if p.Goal, p.Steps, err = book.Render(n.Prompt, n.Args); err != nil {
		return p, err
	}
	catalog := r.catalog.Load()
	for _, step := range p.Steps {
		if _, err := catalog.Get(cmp.Or(step.Tool, r.config.DefaultTool)); err != nil && step.Tool != "" {
			return p, err
		}
	}
	n.MaxOps = cmp.Or(n.MaxOps, book.MaxOps)
	// A playbook's model is TOOL, TOOL/MODEL or MODEL, and yields to what the person chose.
	tool, model, _ := strings.Cut(book.Model, "/")
	if _, err := catalog.Get(tool); err != nil {
		tool, model = r.config.DefaultTool, book.Model
	}
	if n.Tool == "" || store.CanonicalTool(n.Tool) == store.CanonicalTool(tool) {
		n.Tool, n.Model = tool, cmp.Or(n.Model, model)
	}
	return p, nil
}

// checkDir returns the real path of a working directory that exists, so that
// one project is not two under different names.
func (r *Runner) checkDir(dir string) (string, error) {
	dir = absolute(r.config.DefaultDir, dir)
	switch info, err := os.Stat(dir); {
	case errors.Is(err, fs.ErrNotExist):
		return dir, store.Refuse(store.Invalid, "The working directory %s does not exist on %s.", dir, r.config.Machine)
	case err != nil:
		return dir, store.Refuse(store.Invalid, "The working directory cannot be used: %v.", err)
	case !info.IsDir():
		return dir, store.Refuse(store.Invalid, "The working directory %s is a file.", dir)
	}
	return filepath.EvalSymlinks(dir)
}

// absolute resolves a path that may start with ~ or be relative to base.
func absolute(base, path string) string {
	if home, err := os.UserHomeDir(); err == nil && (path == "~" || strings.HasPrefix(path, "~/")) {
		return filepath.Join(home, path[1:])
	}
	if filepath.IsAbs(path) {
		return filepath.Clean(path)
	}
	return filepath.Join(base, path)
}
