package worktree

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
)

// Refusal is a Merge that was not carried out. The checkout is unchanged and
// the work is still in the worktree.
type Refusal struct {
	Reason string // the cause and what to do about it
	Files  []string
}

func (r *Refusal) Error() string {
	const shown = 20
	switch more := len(r.Files) - shown; {
	case len(r.Files) == 0:
		return r.Reason
	case more > 0:
		return fmt.Sprintf("%s: %s and %d more", r.Reason, strings.Join(r.Files[:shown], ", "), more)
	default:
		return r.Reason + ": " + strings.Join(r.Files, ", ")
	}
}

// refuse returns nil when no file stands in the way.
func refuse(reason string, files []string) error {
	if len(files) == 0 {
		return nil
	}
	return &Refusal{reason, slices.Compact(slices.Sorted(slices.Values(files)))}
}

// Merge commits the worktree's changes and merges them into whatever the
// checkout has checked out. The result is built aside, and the checkout only
// ever fast-forwards to it. Merging again, even after Remove, does nothing.
func (t Tree) Merge(ctx context.Context, message string) error {
	r, err := t.open(ctx)
	if err != nil {
		return err
	}
	defer r.close()
	g := r.checkout
	action := "operator merge " + t.GitBranch
	message = cmp.Or(strings.TrimSpace(message), "Changes from "+t.GitBranch)

	work, err := r.commitWork(ctx, t, message)
	if errors.Is(err, ErrGone) {
		if log, _ := g.text(ctx, "reflog", "--format=%gs", "HEAD", "--"); strings.Contains(log, action+":") {
			return nil
		}
	}
	if err != nil {
		return err
	}
	head, err := g.resolve(ctx, "HEAD^{commit}")
	if err != nil {
		return err
	}
	if merged, err := g.contains(ctx, head, work); err != nil || merged {
		return err
	}
	tickets, err := checkClean(ctx, g, t)
	if err != nil {
		return err
	}
	if based, err := g.contains(ctx, head, t.Base); err != nil {
		return err
	} else if !based {
		return &Refusal{Reason: fmt.Sprintf("the checkout lacks the starting commit %.12s, so commits that the review did not show would come too; "+
			"switch to the git branch that the run started from, or merge %s by hand", t.Base, t.GitBranch)}
	}
	result, err := mergeAside(ctx, g, head, work, "Merge "+t.GitBranch+"\n\n"+message)
	if err != nil {
		return err
	}
	changed, err := changedPaths(ctx, g, head, result)
	if err != nil {
		return err
	}
	both := slices.DeleteFunc(tickets, func(path string) bool { return !slices.Contains(changed, path) })
	if err := refuse("these tickets changed both in the checkout and in the worktree; undo one of the two", both); err != nil {
		return err
	}
	if err := checkFilters(ctx, g, changed); err != nil {
		return err
	}
	return fastForward(ctx, g.with("GIT_REFLOG_ACTION="+action), result)
}

// commitWork returns a commit that holds everything in the worktree.
func (r *repository) commitWork(ctx context.Context, t Tree, message string) (string, error) {
	g, err := r.worktree(ctx, t)
	if err != nil {
		return "", err
	}
	now, err := r.readContents(ctx, g)
	if err != nil {
		return "", err
	}
	if err := cmp.Or(
		refuse("a merge in the worktree is unfinished; resolve and `git add` these files there", now.unmerged),
		refuse("the worktree has work in repositories of their own, which a merge would leave behind; move it out or undo it", now.nested),
	); err != nil {
		return "", err
	}
	head, err := g.resolve(ctx, "HEAD^{commit}")
	if err != nil {
		return "", err
	}
	if tip, _ := g.resolve(ctx, t.ref()); tip != "" {
		if kept, _ := g.contains(ctx, head, tip); !kept {
			return "", &Refusal{Reason: fmt.Sprintf("the worktree has left its git branch; run `git switch %s` in %s", t.GitBranch, t.Path)}
		}
	}
	changed, err := changedPaths(ctx, g, head, now.tree)
	if err != nil {
		return "", err
	}
	if err := checkFilters(ctx, g, changed); err != nil {
		return "", err
	}
	parents := []string{head}
	if other, _ := g.resolve(ctx, "MERGE_HEAD"); other != "" {
		if done, _ := g.contains(ctx, head, other); !done {
			parents = append(parents, other)
		}
	}
	if len(changed) > 0 || len(parents) > 1 {
		if head, err = g.commit(ctx, now.tree, message, parents...); err != nil {
			return "", err
		}
		if err := g.run(ctx, "update-ref", "-m", "commit by Operator", "HEAD", head, parents[0]); err != nil {
			return "", err
		}
	}
	return head, g.run(ctx, "reset", "--quiet", "--mixed")
}

func changedPaths(ctx context.Context, g git, from, to string) ([]string, error) {
	return g.list(ctx, "diff-tree", "-r", "--name-only", "-z", from, to)
}

// checkClean refuses a checkout that is in use, and returns its uncommitted
// tickets, which Operator itself moves about.
func checkClean(ctx context.Context, g git, t Tree) (tickets []string, err error) {
	gitDir, err := g.text(ctx, "rev-parse", "--absolute-git-dir")
	if err != nil {
		return nil, err
	}
	for _, sign := range []string{"MERGE_HEAD", "CHERRY_PICK_HEAD", "REVERT_HEAD", "BISECT_LOG", "rebase-merge", "rebase-apply"} {
		if exists(filepath.Join(gitDir, sign)) {
			return nil, &Refusal{Reason: "the checkout is in the middle of a merge, rebase, cherry-pick, revert or bisect; finish or abort it"}
		}
	}
	if saidNo(g.run(ctx, "symbolic-ref", "--quiet", "HEAD")) {
		return nil, &Refusal{Reason: "the checkout has a detached HEAD, so the work would be on no git branch; switch to one"}
	}
	entries, err := g.list(ctx, "status", "--porcelain", "-z", "--no-renames", "--untracked-files=all", "--ignore-submodules=dirty")
	if err != nil {
		return nil, err
	}
	var dirty []string
	own := realPath(t.Path)
	for _, entry := range entries {
		if path := entry[len("XY "):]; strings.Contains("/"+path, "/.tickets/") {
			tickets = append(tickets, path)
		} else if filepath.Join(t.Repo, path) != own {
			dirty = append(dirty, path)
		}
	}
	return tickets, refuse("the checkout has uncommitted changes; commit them, or stash them with `git stash -u -- . ':!.tickets'`", dirty)
}

// mergeAside returns the commit that merging would produce.
func mergeAside(ctx context.Context, g git, head, work, message string) (string, error) {
	if ahead, err := g.contains(ctx, work, head); err != nil || ahead {
		return work, err
	}
	out, err := g.list(ctx, "merge-tree", "--write-tree", "--name-only", "--no-messages", "-z", head, work)
	if saidNo(err) && len(out) > 0 {
		return "", &Refusal{fmt.Sprintf("the changes conflict with the checkout; have the agent run `git merge %.12s` and resolve them", head), out[1:]}
	} else if err != nil {
		return "", err
	}
	return g.commit(ctx, out[0], message, head, work)
}

// checkFilters refuses files that would be stored or written wrongly without
// their filter: a secret in the clear, or an LFS pointer in place of its file.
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

// fastForward cannot be cancelled, as that would leave the checkout half changed.
func fastForward(ctx context.Context, g git, commit string) error {
	err := g.run(context.WithoutCancel(ctx), "merge", "--quiet", "--ff-only", "--no-overwrite-ignore", commit)
	if failed, ok := errors.AsType[*gitError](err); ok {
		var files []string
		for line := range strings.SplitSeq(failed.stderr, "\n") {
			if file, listed := strings.CutPrefix(line, "\t"); listed {
				files = append(files, file)
			}
		}
		return cmp.Or(refuse("merging would overwrite files in the checkout; move them away", files), err)
	}
	return err
}
