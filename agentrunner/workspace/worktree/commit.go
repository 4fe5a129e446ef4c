package worktree

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
)

// Landing says how a worktree's work is committed and merged.
type Landing struct {
	// Title is the message unless a person wrote one.
	Title, Message string
	Squash         bool
	// Tree and Target, unless empty, are the git tree that was reviewed and the git branch that it was meant for.
	Tree, Target string
	// Exact refuses a Merge whose result would not be Tree itself.
	Exact bool
	// NeedsChanges refuses a Merge that would change no file.
	NeedsChanges bool
	// Hooks is nil if none may run.
	Hooks Hooks
}

// Hooks runs a repository's hooks in the worktree. The repository is not locked meanwhile, since they may take minutes.
type Hooks interface {
	// Before runs the named hook, if any, and then those for the message, which it returns as they left it.
	Before(ctx context.Context, hook, message string) (string, error)
	// After runs the hook that follows a commit, and cannot refuse it.
	After(ctx context.Context)
}

func (l Landing) message() string {
	return cmp.Or(strings.TrimSpace(l.Message), strings.TrimSpace(l.Title), "Changes by an agent")
}

// locked runs one step with the repository locked.
func (t Tree) locked(ctx context.Context, step func(*repository) error) error {
	r, err := t.open(ctx)
	if err != nil {
		return err
	}
	defer r.close()
	return step(r)
}

// work is a worktree's contents, and the commits that they follow.
type work struct {
	git     git
	tree    string
	parents []string
	// committed is true if the first parent has it all.
	committed bool
}

// Commit returns a commit on the worktree's git branch that holds everything in
// it. If git is set to sign, so are that commit and the unshared ones before it.
func (t Tree) Commit(ctx context.Context, l Landing) (commit string, err error) {
	message, hooked := l.message(), false
	if l.Hooks != nil {
		err = t.locked(ctx, func(r *repository) error {
			w, err := r.readWork(ctx, t, l.Tree)
			if err != nil || w.committed {
				return err
			}
			hooked = true
			return w.git.run(ctx, "read-tree", "--reset", w.tree) // hooks look at what is staged
		})
		if err == nil && hooked {
			message, err = l.Hooks.Before(ctx, "pre-commit", message)
		}
		if err != nil {
			return "", err
		}
	}
	err = t.locked(ctx, func(r *repository) error {
		w, err := r.readWork(ctx, t, l.Tree)
		if err != nil {
			return err
		}
		if commit = w.parents[0]; !w.committed {
			if commit, err = commitTree(ctx, r.checkout, w.tree, message, w.parents...); err != nil {
				return err
			}
		}
		if commit, err = r.signHistory(ctx, t, commit); err != nil {
			return err
		}
		if err := w.git.run(ctx, "update-ref", "-m", "commit by Operator", "HEAD", commit, w.parents[0]); err != nil {
			return err
		}
		return w.git.run(ctx, "reset", "--quiet", "--mixed")
	})
	if err == nil && hooked {
		l.Hooks.After(ctx)
	}
	return commit, err
}

// readWork refuses a worktree that no commit could stand for, or that is not the one reviewed.
func (r *repository) readWork(ctx context.Context, t Tree, reviewed string) (w work, err error) {
	g, err := r.worktree(ctx, t)
	if err != nil {
		return w, fmt.Errorf("%w; continue the run to check it out again, or discard it", err)
	}
	if !t.Present() {
		return w, refusal("%s has lost its .git, so its other files may have been deleted too; if they are as they should be, run `git worktree repair` in %s", t.Path, t.Repo)
	}
	now, err := r.readContents(ctx, g)
	if err != nil {
		return w, err
	}
	if err := cmp.Or(
		refuse("a merge in the worktree is unfinished; resolve and `git add` these files there", now.unmerged),
		refuse("the worktree has work in submodules or repositories of their own, which a merge would leave behind; move it out or undo it", now.nested),
		checkReviewed(reviewed, now.tree),
	); err != nil {
		return w, err
	}
	head, err := g.resolve(ctx, "HEAD^{commit}")
	if err != nil {
		return w, err
	}
	if tip, _ := g.resolve(ctx, t.ref()); tip != "" {
		if kept, _ := g.contains(ctx, head, tip); !kept {
			return w, refusal("the worktree has left its git branch; run `git switch %s` in %s", t.GitBranch, t.Path)
		}
	}
	changed, err := changedPaths(ctx, g, head, now.tree)
	if err != nil {
		return w, err
	}
	w = work{git: g, tree: now.tree, parents: []string{head}}
	if other, _ := g.resolve(ctx, "MERGE_HEAD"); other != "" {
		if done, _ := g.contains(ctx, head, other); !done {
			w.parents = append(w.parents, other)
		}
	}
	w.committed = len(changed) == 0 && len(w.parents) == 1
	return w, checkFilters(ctx, g, changed)
}

// Present reports whether the worktree's folder is there, and is not one that a write made anew after it was deleted.
func (t Tree) Present() bool { return exists(filepath.Join(t.Path, ".git")) }

func checkReviewed(reviewed, tree string) error {
	if reviewed != "" && reviewed != tree {
		return refusal("the worktree's files have changed since they were reviewed; look at the changes again")
	}
	return nil
}

// CheckReviewed refuses a worktree whose files are no longer the git tree that a person saw.
func (t Tree) CheckReviewed(ctx context.Context, reviewed string) error {
	if reviewed == "" || !t.Present() || !exists(filepath.Join(t.Repo, ".git")) {
		return nil
	}
	return t.locked(ctx, func(r *repository) error {
		g, err := r.worktree(ctx, t)
		if err != nil {
			return err
		}
		// What is about to be discarded must not swell the repository.
		objects, err := os.MkdirTemp(filepath.Dir(t.Path), ".objects")
		if err != nil {
			return err
		}
		defer os.RemoveAll(objects)
		now, err := r.readContents(ctx, g.with("GIT_OBJECT_DIRECTORY="+objects, "GIT_ALTERNATE_OBJECT_DIRECTORIES="+strconv.Quote(filepath.Join(r.common, "objects"))))
		return cmp.Or(err, checkReviewed(reviewed, now.tree))
	})
}

func changedPaths(ctx context.Context, g git, from, to string) ([]string, error) {
	return g.list(ctx, "diff-tree", "-r", "--name-only", "--ignore-submodules=none", "-z", from, to)
}

// checkFilters refuses files that would be stored or written wrongly without
// their filter: a secret in the clear, or a pointer in place of its file.
func checkFilters(ctx context.Context, g git, paths []string) error {
	if len(g.filters) == 0 || len(paths) == 0 {
		return nil
	}
	out, err := g.given(strings.Join(paths, "\x00")).list(ctx, "check-attr", "--stdin", "-z", "filter")
	if err != nil {
		return err
	}
	var filtered []string
	for fields := range slices.Chunk(out, 3) { // path, attribute, value
		if len(fields) == 3 && g.filters[fields[2]] {
			filtered = append(filtered, fields[0])
		}
	}
	return refuse("these files need a git filter, which Operator does not run; commit and merge them by hand", filtered)
}
