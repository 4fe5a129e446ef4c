package worktree

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"operator/agentrunner/project/locate"
)

// Landed is a finished Merge.
type Landed struct {
	// Work is the worktree's last commit, and Commit the target's that has its changes.
	Work, Commit string
	// Empty is true if there was nothing to merge.
	Empty bool
}

// receiptFile, in git's folder for the worktree, names the result before the checkout moves to it. Nothing else would show that a squash has landed.
const receiptFile = "operator-landed"

// Target returns the git branch that a Merge would go into now, or "" if the checkout is on none.
func (t Tree) Target(ctx context.Context) (string, error) {
	g, err := newGit(ctx, t.Repo, nil, "GIT_CEILING_DIRECTORIES="+filepath.Dir(t.Repo))
	if err != nil {
		return "", err
	}
	return g.text(ctx, "branch", "--show-current")
}

// Merge commits the worktree's changes and merges them into the checkout's git
// branch. The result is built aside, and the checkout only ever fast-forwards to it.
// Merging again gives the same answer and does nothing.
func (t Tree) Merge(ctx context.Context, l Landing) (done Landed, err error) {
	var m merge
	if err := t.locked(ctx, func(r *repository) (err error) {
		if done = r.receipt(ctx, t); done.Commit == "" {
			_, err = checkTarget(ctx, r.checkout, l.Target)
		}
		return err
	}); err != nil || done.Commit != "" {
		return done, err
	}
	var message string
	if done.Work, message, err = t.readyMerge(ctx, l); err != nil {
		return done, err
	}
	err = t.locked(ctx, func(r *repository) (err error) {
		g := r.checkout
		if m, err = r.planMerge(ctx, t, l, done.Work); err != nil {
			return err
		}
		if done.Commit, done.Empty = m.tip, m.tip == m.head; m.parents != nil {
			done.Commit, err = commitTree(ctx, g, m.tree, message, m.parents...)
		}
		if err != nil || done.Empty {
			return err
		}
		receipt := filepath.Join(r.record, receiptFile)
		if err := os.WriteFile(receipt, fmt.Appendln(nil, done.Work, done.Commit), 0o600); err != nil {
			return err
		}
		if err = fastForward(ctx, g.with("GIT_REFLOG_ACTION=operator merge "+t.GitBranch), done.Commit, "checkout"); err != nil {
			_ = os.Remove(receipt)
		}
		return err
	})
	return done, err
}

// readyMerge commits the work, and has the hooks pass the commit that would merge it, whose message it returns.
func (t Tree) readyMerge(ctx context.Context, l Landing) (work, message string, err error) {
	if work, err = t.Commit(ctx, l); err != nil {
		return "", "", err
	}
	if message = l.message(); !l.Squash && !l.edited() {
		message = "Merge branch '" + t.GitBranch + "'\n\n" + message
	}
	if l.Hooks == nil {
		return work, message, nil
	}
	var m merge
	err = t.locked(ctx, func(r *repository) (err error) {
		m, err = r.planMerge(ctx, t, l, work)
		return err
	})
	if len(m.parents) == 1 {
		message, err = l.Hooks.Before(ctx, "", message)
	} else if len(m.parents) == 2 {
		message, err = l.Hooks.Before(ctx, "pre-merge-commit", message)
	}
	return work, message, err
}

// edited reports whether a person chose the message, which must then appear in the history.
func (l Landing) edited() bool { return l.message() != Landing{Title: l.Title}.message() }

// receipt returns the Merge that has reached one of the checkout's git branches already, if one has.
func (r *repository) receipt(ctx context.Context, t Tree) (done Landed) {
	if r.record == "" {
		return done
	}
	text, _ := os.ReadFile(filepath.Join(r.record, receiptFile))
	if _, err := fmt.Sscan(string(text), &done.Work, &done.Commit); err != nil {
		return Landed{}
	}
	if arrived, _ := r.checkout.contains(ctx, "HEAD", done.Commit); arrived {
		return done
	}
	// The owner may have switched away since. Only their checkout's log tells, for the agent's git branches have the work too.
	log, _ := r.checkout.text(ctx, "reflog", "--max-count=1000", "--format=%H %gs", "HEAD", "--")
	holders, _ := r.checkout.text(ctx, "for-each-ref", "--format=%(refname)", "--contains", done.Commit, "refs/heads")
	if strings.Contains(log, done.Commit+" operator merge ") && slices.ContainsFunc(strings.Fields(holders), func(ref string) bool { return ref != t.ref() }) {
		return done
	}
	_ = os.Remove(filepath.Join(r.record, receiptFile))
	return Landed{}
}

// merge is what merging would do: make a commit of tree and parents or, if there are none, go to tip.
type merge struct {
	head, tip, tree string
	parents         []string
}

// planMerge refuses whatever stands in the way. It changes nothing.
func (r *repository) planMerge(ctx context.Context, t Tree, l Landing, work string) (m merge, err error) {
	g := r.checkout
	target, err := checkTarget(ctx, g, l.Target)
	if err != nil {
		return m, err
	}
	if m.head, err = g.resolve(ctx, "HEAD^{commit}"); err != nil {
		return m, err
	}
	if based, err := g.contains(ctx, cmp.Or(m.head, "HEAD"), t.Base); !based {
		return m, cmp.Or(err, refusal("%s lacks the starting commit %.12s, so commits that the review did not show would come too; "+
			"switch the checkout to the git branch that the run started from, or merge %s by hand", target, t.Base, t.GitBranch))
	}
	out, err := g.list(ctx, "merge-tree", "--write-tree", "--name-only", "--no-messages", "-z", m.head, work)
	if saidNo(err) && len(out) > 0 {
		return m, &Refusal{Reason: "the changes conflict with " + target, Files: out[1:], Conflict: m.head}
	} else if err != nil {
		return m, err
	}
	m.tree = out[0]
	changed, err := changedPaths(ctx, g, m.head, m.tree)
	if err != nil {
		return m, err
	}
	if len(changed) == 0 && l.NeedsChanges {
		return m, refusal("the run did not complete, and has no changes for %s; continue it, or discard it", target)
	}
	if len(changed) > 0 && l.Exact && m.tree != l.Tree {
		return m, &Refusal{Reason: target + " kept moving while the work was being checked on top of it; merge it again", Overtaken: true}
	}
	if err := cmp.Or(checkOverlap(ctx, g, changed), checkFilters(ctx, g, changed)); err != nil {
		return m, err
	}
	base, err := g.text(ctx, "merge-base", m.head, work)
	if err != nil {
		return m, err
	}
	last, err := g.text(ctx, "log", "-1", "--format=%B", work, "--")
	switch {
	case err != nil:
	case len(changed) == 0: // commits that add up to nothing, as after a rewind, were shown to nobody
		m.tip = m.head
	case l.Squash:
		m.parents = []string{m.head}
	case base == m.head && (!l.edited() || strings.Contains(last, l.message())):
		m.tip = work
	default:
		m.parents = []string{m.head, work}
	}
	return m, err
}

// checkTarget returns the checkout's git branch, unless it cannot take a merge or is not the one meant.
func checkTarget(ctx context.Context, g git, meant string) (string, error) {
	gitDir, err := g.text(ctx, "rev-parse", "--absolute-git-dir")
	if err != nil {
		return "", err
	}
	if locate.Unfinished(gitDir) || exists(filepath.Join(gitDir, "BISECT_LOG")) {
		return "", refusal("the checkout is in the middle of a merge, rebase, cherry-pick, revert or bisect; finish or abort it")
	}
	switch target, err := g.text(ctx, "branch", "--show-current"); {
	case err != nil:
		return "", err
	case target == "":
		return "", refusal("the checkout has a detached HEAD, so the work would be on no git branch; switch to one")
	case meant != "" && meant != target:
		return "", refusal("the checkout is on %s, not %s; switch it back, or merge again to use %[1]s", target, meant)
	default:
		return target, nil
	}
}

// checkOverlap refuses to change a file that the owner is working on. Git alone would bring back one that they deleted.
func checkOverlap(ctx context.Context, g git, changed []string) error {
	entries, err := g.list(ctx, "status", "--porcelain", "-z", "--no-renames", "--untracked-files=all", "--ignore-submodules=dirty")
	if err != nil {
		return err
	}
	slices.Sort(changed)
	var tickets, others []string
	for _, entry := range entries {
		path := entry[len("XY "):]
		if _, both := slices.BinarySearch(changed, path); both && strings.Contains("/"+path, "/.tickets/") {
			tickets = append(tickets, path)
		} else if both {
			others = append(others, path)
		}
	}
	return cmp.Or(refuse("the checkout has uncommitted changes to files that the merge changes too; commit or stash those", others),
		refuse("these tickets changed both in the checkout and in the worktree; undo one of the two", tickets))
}

// fastForward cannot be cancelled, as that would leave the checkout half changed.
func fastForward(ctx context.Context, g git, commit, place string) error {
	err := g.run(context.WithoutCancel(ctx), "merge", "--quiet", "--ff-only", "--no-overwrite-ignore", commit)
	if failed, ok := errors.AsType[*gitError](err); ok {
		var files []string
		for line := range strings.SplitSeq(failed.stderr, "\n") {
			if file, listed := strings.CutPrefix(line, "\t"); listed {
				files = append(files, file)
			}
		}
		return cmp.Or(refuse("merging would overwrite files in the "+place+"; move them away", files), err)
	}
	return err
}
