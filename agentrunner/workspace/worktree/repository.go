package worktree

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"operator/store/filelock"
)

// repository is a Tree's repository, locked for one operation.
type repository struct {
	checkout git
	common   string // the .git folder that all its working trees share
	record   string // git's folder for the Tree, inside common; "" if it has none
}

// open locks the .git folder itself, which every process can find and which leaves no file behind.
func (t Tree) open(ctx context.Context) (*repository, error) {
	if !filepath.IsAbs(t.Repo) || !filepath.IsAbs(t.Path) || t.GitBranch == "" || t.Base == "" {
		return nil, fmt.Errorf("incomplete worktree %+v", t)
	}
	// Without a ceiling, a project that has lost its .git would stand for the repository above it.
	g, err := newGit(ctx, t.Repo, nil, "GIT_CEILING_DIRECTORIES="+filepath.Dir(t.Repo))
	if err != nil {
		return nil, err
	}
	common, err := g.text(ctx, "rev-parse", "--path-format=absolute", "--git-common-dir")
	if err != nil {
		return nil, fmt.Errorf("%s: %w", t.Repo, err)
	}
	if g.lock, err = filelock.Folder(ctx, common); err != nil {
		return nil, err
	}
	return &repository{checkout: g, common: common, record: findRecord(common, t.Path)}, nil
}

func (r *repository) close() { filelock.Release(r.checkout.lock) }

// findRecord looks from the repository's side. The worktree's own .git file is
// within an agent's reach, so it is never followed.
func findRecord(common, path string) string {
	want := filepath.Join(realPath(path), ".git")
	names := func(record string) bool {
		text, _ := os.ReadFile(filepath.Join(record, "gitdir"))
		got := strings.TrimSuffix(string(text), "\n")
		return got == want || filepath.Join(record, got) == want
	}
	// Git names a record after its worktree where it can, which spares reading all the others.
	if record := filepath.Join(common, "worktrees", filepath.Base(path)); names(record) {
		return record
	}
	entries, _ := os.ReadDir(filepath.Join(common, "worktrees"))
	for _, entry := range entries {
		if record := filepath.Join(common, "worktrees", entry.Name()); names(record) {
			return record
		}
	}
	return ""
}

// realPath resolves symlinks in as much of path as exists.
func realPath(path string) string {
	if resolved, err := filepath.EvalSymlinks(path); err == nil {
		return resolved
	}
	if parent := filepath.Dir(path); parent != path {
		return filepath.Join(realPath(parent), filepath.Base(path))
	}
	return path
}

// unfinished reports whether Create stopped part-way, before anyone could work in the tree.
func (r *repository) unfinished() bool {
	reason, _ := os.ReadFile(filepath.Join(r.record, "locked"))
	return r.record != "" && strings.TrimSpace(string(reason)) == creating
}

// worktree runs git in the Tree, or returns ErrGone.
func (r *repository) worktree(ctx context.Context, t Tree) (git, error) {
	if r.record == "" || r.unfinished() || !exists(t.Path) {
		return git{}, fmt.Errorf("%s: %w", t.Path, ErrGone)
	}
	return r.gitIn(ctx, t)
}

func (r *repository) gitIn(ctx context.Context, t Tree) (git, error) {
	return newGit(ctx, t.Path, r.checkout.lock, "GIT_DIR="+r.record, "GIT_WORK_TREE="+t.Path)
}

func exists(path string) bool {
	_, err := os.Lstat(path)
	return err == nil
}
