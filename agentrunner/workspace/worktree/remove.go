package worktree

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
)

// Remove deletes the worktree and its git branch, with any work that was not merged.
func (t Tree) Remove(ctx context.Context) error {
	if filepath.IsAbs(t.Repo) && filepath.IsAbs(t.Path) && !exists(filepath.Join(t.Repo, ".git")) {
		return new(repository).removeFiles(t)
	}
	r, err := t.open(ctx)
	if err != nil {
		return err
	}
	defer r.close()
	if err := r.removeFiles(t); err != nil {
		return err
	}
	if tip, err := r.checkout.resolve(ctx, t.ref()); err != nil || tip == "" {
		return err
	}
	return r.checkout.run(ctx, "branch", "--quiet", "--delete", "--force", "--", t.GitBranch)
}

// removeFiles renames first: a half-deleted worktree would look like an agent's deletions.
func (r *repository) removeFiles(t Tree) error {
	doomed := t.Path + ".removing"
	if err := removeAll(doomed); err != nil {
		return err
	}
	if exists(t.Path) {
		link, err := os.Lstat(filepath.Join(t.Path, ".git"))
		if r.record == "" && (err != nil || !link.Mode().IsRegular()) {
			_ = os.Remove(t.Path) // no worktree, so not ours to delete unless it is empty
			return nil
		}
		if err := os.Rename(t.Path, doomed); err != nil {
			return err
		}
	}
	return errors.Join(r.removeRecord(), removeAll(doomed))
}

// removeRecord renames first too: a half-deleted record could not be found again.
func (r *repository) removeRecord() error {
	if r.common == "" {
		return nil
	}
	doomed, record := filepath.Join(r.common, "operator-removing"), r.record
	r.record = ""
	if err := os.RemoveAll(doomed); err != nil || record == "" {
		return err
	}
	if err := os.Rename(record, doomed); err != nil {
		return err
	}
	return os.RemoveAll(doomed)
}

// removeAll also gets through read-only folders, which build tools leave.
func removeAll(dir string) error {
	if os.RemoveAll(dir) == nil {
		return nil
	}
	_ = filepath.WalkDir(dir, func(path string, d fs.DirEntry, err error) error {
		if err == nil && d.IsDir() {
			_ = os.Chmod(path, 0o700)
		}
		return nil
	})
	return os.RemoveAll(dir)
}
