package agentrunner

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"strings"

	"operator/agentrunner/worktree"
	"operator/store"
)

// recordChanges stores a worktree's diff, so that the web side needs no disk.
func (r *Runner) recordChanges(ctx context.Context, runID string, w *store.Worktree) error {
	found, err := worktree.Tree(w.Tree).Changes(ctx)
	if errors.Is(err, worktree.ErrGone) {
		return nil
	} else if err != nil {
		return err
	}
	changes := make([]store.Change, len(found))
	for i, change := range found {
		changes[i] = store.Change(change)
	}
	return persist(ctx, func() error { return r.store.SaveChanges(ctx, runID, changes) })
}

// CloseWorktree merges or discards the worktree of one of this machine's runs.
func (r *Runner) CloseWorktree(ctx context.Context, runID string, merge bool) error {
	if err := r.store.BeginClosingWorktree(ctx, runID, merge); err != nil {
		return err
	}
	_, err := r.finishWorktree(ctx, store.RunJob{RunID: runID})
	return err
}

// finishWorktree carries out a recorded merge or discard from wherever it got to.
// The worktree is removed only after the database says that it may be.
func (r *Runner) finishWorktree(ctx context.Context, job store.RunJob) (done struct{}, err error) {
	state, err := r.store.RunState(ctx, job.RunID)
	if err != nil || state.Worktree == nil {
		return done, err
	}
	tree := worktree.Tree(state.Worktree.Tree)
	switch state.Worktree.State {
	case store.TreeOpen: // another process did this job, and was refused
		if problem := state.Worktree.Problem; problem != "" {
			err = store.Refuse(store.Conflict, "%s", problem)
		}
		return done, err
	case store.TreeMerging:
		report(ctx, "record changes", r.recordChanges(ctx, job.RunID, state.Worktree))
		if refusal := tree.Merge(ctx, state.Run.Title); refusal != nil {
			problem := "Not merged: " + refusal.Error()
			if err := r.store.SettleWorktree(ctx, job.RunID, store.TreeOpen, problem); err != nil {
				return done, err
			}
			return done, store.Refuse(store.Conflict, "%s", problem)
		}
		err = r.store.SettleWorktree(ctx, job.RunID, store.TreeMerged, "")
	case store.TreeDiscarding:
		err = r.store.SettleWorktree(ctx, job.RunID, store.TreeDiscarded, "")
	}
	if err == nil && state.Ticket != nil {
		err = r.syncTickets(ctx, state.Ticket.Project)
	}
	if was := state.Worktree.State; err == nil && (was == store.TreeMerging || was == store.TreeMerged) {
		err = r.keepIgnored(ctx, job.RunID, tree)
	}
	if err != nil {
		return done, err
	}
	return done, tree.Remove(ctx)
}

// keepIgnored saves what a merge leaves behind, such as a report in an ignored folder.
func (r *Runner) keepIgnored(ctx context.Context, runID string, tree worktree.Tree) error {
	to := filepath.Join(RunDir(r.config.StateDir, runID), "ignored")
	moved, err := tree.MoveIgnored(ctx, to)
	if len(moved) > 0 {
		report(ctx, "add a notice", r.store.Notice(ctx, runID,
			"Files that git ignores were not merged, and are kept in "+to+": "+store.Headline(strings.Join(moved, ", "), 300)))
	}
	if err != nil {
		return fmt.Errorf("the changes were merged, but %s is kept because its ignored files could not be moved: %w", tree.Path, err)
	}
	return nil
}
