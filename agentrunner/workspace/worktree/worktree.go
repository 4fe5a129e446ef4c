// Package worktree gives a run a git worktree and git branch of its own, shows
// what changed there and merges it back.
//
// Every operation can be repeated after a crash, and those on one repository
// take turns across processes. None runs a hook or a configured helper by itself,
// and of filters only Git LFS and git-crypt.
package worktree

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
)

// ErrGone means that the worktree has been removed, or was never created.
var ErrGone = errors.New("the worktree no longer exists")

// creating is the reason on git's lock while a worktree is being filled.
const creating = "Operator is creating this worktree"

// Tree describes a worktree, whether or not it exists.
type Tree struct {
	Repo      string // the root of the person's checkout
	Subdir    string // where they were within it; "" at the root
	Path      string // the root of the worktree
	GitBranch string
	Base      string // the starting commit
}

// Plan describes a worktree at path for the checkout that holds dir. It changes
// nothing, so the Tree can be stored before Create is called.
func Plan(ctx context.Context, dir, path, gitBranch string) (Tree, error) {
	g, err := newGit(ctx, dir, nil)
	if err != nil {
		return Tree{}, err
	}
	if err := checkVersion(ctx, g); err != nil {
		return Tree{}, err
	}
	out, err := g.text(ctx, "rev-parse", "--path-format=absolute", "--show-toplevel", "--show-prefix", "--git-common-dir")
	if err != nil && strings.Contains(err.Error(), "not a git repository") {
		return Tree{}, fmt.Errorf("%s is not in a git repository, which a worktree needs; run `git init` there and commit", dir)
	} else if err != nil {
		return Tree{}, fmt.Errorf("%s: %w", dir, err)
	}
	lines := strings.Split(out, "\n")
	if len(lines) != 3 {
		return Tree{}, fmt.Errorf("%q has a line break in its path; rename it", dir)
	}
	t := Tree{Repo: lines[0], Subdir: strings.TrimSuffix(lines[1], "/"), GitBranch: gitBranch}
	if t.Path, err = filepath.Abs(path); err != nil {
		return Tree{}, err
	}
	if strings.HasPrefix(gitBranch, "-") || g.run(ctx, "check-ref-format", t.ref()) != nil {
		return Tree{}, fmt.Errorf("%q is not a valid name for a git branch", gitBranch)
	}
	if t.Base, err = g.resolve(ctx, "HEAD^{commit}"); err != nil {
		return Tree{}, err
	} else if t.Base == "" {
		return Tree{}, fmt.Errorf("%s has no commit for a worktree to start from; make one first", t.Repo)
	}
	if tip, err := g.resolve(ctx, t.ref()); err != nil || tip == "" {
		return t, err
	}
	if findRecord(lines[2], t.Path) == "" {
		return Tree{}, fmt.Errorf("%s already has a git branch %s; rename or delete it", t.Repo, gitBranch)
	}
	t.Base, err = g.text(ctx, "merge-base", t.Base, t.ref())
	return t, err
}

// checkVersion asks for the first git that can merge without touching a checkout.
func checkVersion(ctx context.Context, g git) error {
	version, err := g.text(ctx, "version")
	var major, minor int
	if n, _ := fmt.Sscanf(version, "git version %d.%d", &major, &minor); n == 2 && major*1000+minor < 2038 {
		return fmt.Errorf("worktrees need git 2.38 or later, and this is %s; upgrade it", version)
	}
	return err
}

// Dir is the agent's working directory.
func (t Tree) Dir() string { return filepath.Join(t.Path, t.Subdir) }

func (t Tree) ref() string { return "refs/heads/" + t.GitBranch }

// Create makes the worktree. One that exists is left as it is, and one whose
// folder was deleted is checked out again from its git branch.
func (t Tree) Create(ctx context.Context) error {
	r, err := t.open(ctx)
	if err != nil {
		return err
	}
	defer r.close()
	if r.unfinished() || (r.record != "" && !exists(t.Path)) {
		if err := r.removeFiles(t); err != nil {
			return err
		}
	}
	if r.record == "" {
		if err := r.add(ctx, t); err != nil {
			return fmt.Errorf("cannot create a worktree of %s: %w", t.Repo, err)
		}
	}
	root, err := os.OpenRoot(t.Path)
	if err != nil {
		return err
	}
	defer root.Close()
	return root.MkdirAll(filepath.Clean(t.Subdir), 0o777) // the commit may have nothing there
}

func (r *repository) add(ctx context.Context, t Tree) error {
	if entries, _ := os.ReadDir(t.Path); len(entries) > 0 {
		return fmt.Errorf("%s already holds other files; move them away", t.Path)
	}
	tip, err := r.checkout.resolve(ctx, t.ref())
	if err == nil && tip == "" {
		err = r.checkout.run(ctx, "update-ref", t.ref(), t.Base, "")
	}
	if err != nil {
		return err
	}
	// The files come in a second step, under the config that applies to the new worktree.
	err = r.checkout.run(ctx, "worktree", "add", "--quiet", "--no-checkout", "--lock", "--reason", creating, "--", t.Path, t.GitBranch)
	if err != nil {
		return err
	}
	if r.record = findRecord(r.common, t.Path); r.record == "" {
		return fmt.Errorf("git did not record %s", t.Path)
	}
	if err := r.fill(ctx, t); err != nil {
		return err
	}
	return os.Remove(filepath.Join(r.record, "locked"))
}
