package workspace

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"operator/agentrunner/project"
	"operator/agentrunner/project/locate"
	"operator/agentrunner/rundir"
	"operator/agentrunner/sandbox"
	"operator/agentrunner/workspace/worktree"
	"operator/store"
	"operator/store/filelock"
	"operator/store/transcript"
)

// Close merges or discards the worktree of one of this machine's runs.
func (ws Worktrees) Close(ctx context.Context, runID string, l store.Landing) error {
	// Taken first, so that no runner does it instead, without this shell's signing key.
	return ws.alone(ctx, runID, func() error {
		if err := ws.store.BeginClosingWorktree(ctx, runID, l); err != nil {
			return err
		}
		return ws.finish(ctx, runID)
	})
}

// Finish carries out a recorded merge or discard from wherever it got to.
// The worktree is removed only after the database says that it may be.
func (ws Worktrees) Finish(ctx context.Context, job store.RunJob) (store.Nothing, error) {
	return store.Nothing{}, ws.alone(ctx, job.RunID, func() error { return ws.finish(ctx, job.RunID) })
}

// alone keeps other processes from landing the same run meanwhile.
func (ws Worktrees) alone(ctx context.Context, runID string, do func() error) error {
	dir := filepath.Join(ws.machine.StateDir, "landing")
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	// A lock file cannot be deleted safely, so a bounded number of them serve all runs.
	lock, err := filelock.File(ctx, filepath.Join(dir, runID[max(0, len(runID)-2):]+".lock"), filelock.Exclusive)
	if err != nil {
		return err
	}
	defer filelock.Release(lock)
	return do()
}

func (ws Worktrees) finish(ctx context.Context, runID string) error {
	state, err := ws.store.RunState(ctx, runID)
	if err != nil || state.Worktree == nil {
		return err
	}
	w := state.Worktree
	if w.State == store.TreeOpen { // another process did this job
		if w.Problem != "" {
			return store.Refuse(store.Conflict, "%s", w.Problem)
		}
		return nil
	}
	if w.State == store.TreeMerged && !w.Leaving { // likewise, and a further turn may at any moment make a new worktree at that path
		return ws.syncTicket(ctx, state)
	}
	// A background task or a service could still be writing there.
	if err := cmp.Or(ws.store.CloseSessions(ctx, runID, "the worktree is being closed"), ws.store.AwaitServices(ctx, runID)); err != nil {
		return err
	}
	tree := worktree.Tree(w.Tree)
	switch w.State {
	case store.TreeMerging:
		if w.Landing.Trial {
			return ws.combine(ctx, state)
		}
		landed, refusal := ws.merge(ctx, state)
		if refusal != nil {
			return ws.setBack(ctx, state, "Not merged: ", refusal)
		}
		// Starting over after a commit that was never confirmed would skip the hook.
		err = store.Persist(ctx, func() error { return ws.store.WorktreeMerged(ctx, runID, store.Landed(landed)) })
		if err == nil && !landed.Empty {
			ws.afterMerge(ctx, state)
		}
		w.State, w.LandedWork = store.TreeMerged, landed.Work
	case store.TreeDiscarding:
		// A worktree that cannot be read must still be possible to discard.
		if refusal, ok := errors.AsType[*worktree.Refusal](tree.CheckReviewed(ctx, w.Landing.Tree)); ok {
			return ws.setBack(ctx, state, "Not discarded: ", refusal)
		}
		err = ws.store.WorktreeDiscarded(ctx, runID)
	}
	if err != nil {
		return err
	}
	if w.State == store.TreeMerged {
		err = ws.clear(ctx, runID, w)
	} else {
		err = tree.Remove(ctx)
	}
	return cmp.Or(err, ws.syncTicket(ctx, state))
}

func (ws Worktrees) syncTicket(ctx context.Context, state store.RunState) error {
	if state.Ticket == nil {
		return nil
	}
	return project.NewBoard(ws.machine).Sync(ctx, state.Ticket.Project)
}

func (ws Worktrees) merge(ctx context.Context, state store.RunState) (worktree.Landed, error) {
	l, err := ws.landing(ctx, state, state.Worktree.Landing)
	if err != nil {
		return worktree.Landed{}, err
	}
	ws.look(ctx, state)
	return worktree.Tree(state.Worktree.Tree).Merge(ctx, l)
}

var errUnfinished = errors.New("a merge, rebase or the like in the sandbox is unfinished; have the agent finish it, or give it up with `git reset --hard` in the worktree")

// landing brings out the commits that a sandbox still holds, and decides which hooks may run.
func (ws Worktrees) landing(ctx context.Context, state store.RunState, asked store.Landing) (l worktree.Landing, err error) {
	l = worktree.Landing{Title: state.WorkTitle(), Message: asked.Message, Squash: asked.Squash, Tree: asked.Tree, Target: asked.Target, Exact: asked.Exact,
		NeedsChanges: state.Run.Status != store.Completed && state.Worktree.Landed == ""}
	tree := worktree.Tree(state.Worktree.Tree)
	if !tree.Present() {
		return l, nil
	}
	if err := ws.rescue(ctx, state); err != nil {
		return l, err
	}
	if waits, _, err := sandbox.Unfinished(ctx, ws.machine.StateDir, placeOf(tree)); waits || err != nil {
		return l, cmp.Or(err, errUnfinished)
	}
	l.Hooks, err = ws.commitHooks(ctx, state)
	return l, err
}

func (ws Worktrees) rescue(ctx context.Context, state store.RunState) error {
	return sandbox.Rescue(ctx, ws.machine.StateDir, placeOf(worktree.Tree(state.Worktree.Tree)), func(text string) { ws.say(ctx, state.Run.ID, text) })
}

// placeOf asks the checkout, since an agent can rewrite what a worktree says of itself.
func placeOf(tree worktree.Tree) locate.Place {
	place := locate.Dir(tree.Repo)
	place.Root = tree.Path
	return place
}

// look records what a person must see before they ask again.
func (ws Worktrees) look(ctx context.Context, state store.RunState) {
	store.Report(ctx, "record changes", ws.RecordChanges(ctx, state.Run.ID, state.Worktree))
}

// recordTarget lets pages name the git branch that Merge would go into.
func (ws Worktrees) recordTarget(ctx context.Context, runID string, w *store.Worktree) {
	if target, err := worktree.Tree(w.Tree).Target(ctx); err == nil {
		store.Report(ctx, "record the target", ws.store.SetTarget(ctx, runID, target))
	}
}

// setBack opens the worktree again, with what the agent can do about the refusal.
func (ws Worktrees) setBack(ctx context.Context, state store.RunState, what string, refusal error) error {
	if ctx.Err() != nil { // the next runner goes on
		return refusal
	}
	ws.look(ctx, state)
	why := setback(what, refusal)
	if err := ws.store.SetWorktreeBack(ctx, state.Run.ID, why); err != nil {
		return err
	}
	return store.Refuse(store.Conflict, "%s", why.Problem)
}

func setback(what string, refusal error) store.Setback {
	why := store.Setback{Problem: what + refusal.Error()}
	if r, ok := errors.AsType[*worktree.Refusal](refusal); ok && r.Conflict != "" {
		why.Obstacle, why.Remedy = store.ObstacleConflict, fmt.Sprintf("Your work cannot be merged, because %v\n\n"+
			"Run `git merge %.12s` here. Resolve each conflict so that what both sides meant is kept, and commit the merge. Do not push.", r, r.Conflict)
	} else if ok {
		why.Overtaken = r.Overtaken
	} else if errors.Is(refusal, errUnfinished) {
		why.Obstacle, why.Remedy = store.ObstacleConflict, "A merge, rebase or the like that you began is unfinished. "+
			"Resolve each conflict so that what both sides meant is kept, and commit the result. Do not push."
	} else if failure, ok := errors.AsType[*hookFailure](refusal); ok {
		why.Obstacle, why.Remedy = store.ObstacleHook, "The project's git hooks refused to commit your work. Fix the cause, and leave the hooks as they are. They said:\n\n"+failure.output
	}
	return why
}

// clear removes a merged worktree, but for what did not land, such as a report in an ignored folder.
func (ws Worktrees) clear(ctx context.Context, runID string, w *store.Worktree) error {
	to := rundir.IgnoredDir(ws.machine.StateDir, runID)
	kept, err := worktree.Tree(w.Tree).Clear(ctx, w.LandedWork, to)
	if len(kept) > 0 {
		ws.say(ctx, runID, "Files that git ignores or does not have were not merged, and are kept in "+to+": "+transcript.Headline(strings.Join(kept, ", "), 300))
	}
	problem := ""
	if err != nil {
		err = fmt.Errorf("the changes were merged, but %s could not be removed: %w", w.Path, err)
		problem = "Merge again to retry: " + err.Error()
	}
	return cmp.Or(ws.store.WorktreeRemoved(ctx, runID, problem), err)
}

func (ws Worktrees) say(ctx context.Context, runID, text string) {
	store.Report(ctx, "add a notice", ws.store.Notice(ctx, runID, text))
}
