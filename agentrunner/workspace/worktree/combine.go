package worktree

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// combinedFile, in git's folder for the worktree, has a line with the reviewed tree and each commit that Combine made of it, written before the worktree moves there.
const combinedFile = "operator-combined"

// Combine builds the commit that Merge would, and moves the worktree to it instead of the checkout, so that the
// result can be tried there. It returns the worktree's git tree. Combining again does nothing unless the checkout has moved.
func (t Tree) Combine(ctx context.Context, l Landing) (tree string, err error) {
	reviewed := l.Tree
	if err := t.locked(ctx, func(r *repository) error {
		text, _ := os.ReadFile(filepath.Join(r.record, combinedFile))
		tip, _ := r.checkout.resolve(ctx, t.ref())
		if slices.Contains(strings.Split(string(text), "\n"), reviewed+" "+tip) {
			l.Tree, err = r.checkout.resolve(ctx, tip+"^{tree}")
		}
		_, refused := checkTarget(ctx, r.checkout, l.Target)
		return cmp.Or(err, refused)
	}); err != nil {
		return "", err
	}
	work, message, err := t.readyMerge(ctx, l)
	if err != nil {
		return "", err
	}
	err = t.locked(ctx, func(r *repository) error {
		m, err := r.planMerge(ctx, t, l, work)
		if err == nil && m.parents != nil {
			work, err = r.moveWorktree(ctx, t, m, reviewed, message)
		}
		if err == nil {
			tree, err = r.checkout.resolve(ctx, work+"^{tree}")
		}
		return err
	})
	return tree, err
}

func (r *repository) moveWorktree(ctx context.Context, t Tree, m merge, reviewed, message string) (commit string, err error) {
	g, err := r.worktree(ctx, t)
	if err != nil {
		return "", err
	}
	entries, err := g.list(ctx, "diff-tree", "-r", "--ignore-submodules=none", "-z", m.parents[1], m.tree)
	if err != nil {
		return "", err
	}
	var changed, submodules []string
	for entry := range slices.Chunk(entries, 2) { // the modes and objects, and the path
		if changed = append(changed, entry[1]); strings.HasPrefix(entry[0], ":"+submoduleMode) && holdsFiles(filepath.Join(t.Path, entry[1])) {
			submodules = append(submodules, entry[1])
		}
	}
	if err := cmp.Or(checkFilters(ctx, g, changed),
		refuse("the checkout has moved submodules that the worktree cannot follow, so the result cannot be checked there; merge this run by itself", submodules)); err != nil {
		return "", err
	}
	if commit, err = commitTree(ctx, r.checkout, m.tree, message, m.parents...); err != nil {
		return "", err
	}
	file, err := os.OpenFile(filepath.Join(r.record, combinedFile), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return "", err
	}
	_, err = fmt.Fprintln(file, reviewed, commit)
	if err = cmp.Or(err, file.Close()); err != nil {
		return "", err
	}
	return commit, fastForward(ctx, g.with("GIT_REFLOG_ACTION=operator combine"), commit, "worktree")
}
