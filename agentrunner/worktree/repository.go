package worktree

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"time"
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
	if g.lock, err = lock(ctx, common); err != nil {
		return nil, err
	}
	return &repository{checkout: g, common: common, record: findRecord(common, t.Path)}, nil
}

func (r *repository) close() {
	_ = syscall.Flock(int(r.checkout.lock.Fd()), syscall.LOCK_UN)
	r.checkout.lock.Close()
}

// lock polls, because a blocked flock cannot be cancelled.
func lock(ctx context.Context, dir string) (*os.File, error) {
	f, err := os.Open(dir)
	if err != nil {
		return nil, err
	}
	for {
		err := syscall.Flock(int(f.Fd()), syscall.LOCK_EX|syscall.LOCK_NB)
		if err == nil {
			return f, nil
		}
		if errors.Is(err, syscall.EWOULDBLOCK) {
			select {
			case <-time.After(10 * time.Millisecond):
				continue
			case <-ctx.Done():
				err = context.Cause(ctx)
			}
		}
		f.Close()
		return nil, fmt.Errorf("cannot lock %s: %w", dir, err)
	}
}

// findRecord looks from the repository's side. The worktree's own .git file is
// within an agent's reach, so it is never followed.
func findRecord(common, path string) string {
	want := filepath.Join(realPath(path), ".git")
	entries, _ := os.ReadDir(filepath.Join(common, "worktrees"))
	for _, entry := range entries {
		record := filepath.Join(common, "worktrees", entry.Name())
		text, _ := os.ReadFile(filepath.Join(record, "gitdir"))
		if got := strings.TrimSuffix(string(text), "\n"); got == want || filepath.Join(record, got) == want {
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
