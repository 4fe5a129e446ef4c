package workspace

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"operator/agentrunner/project/locate"
	"operator/agentrunner/sandbox"
	"operator/agentrunner/workspace/points"
	"operator/agentrunner/workspace/worktree"
	"operator/store"
	"operator/store/transcript"
)

// Rewind is the machine's store.Rewinder. It carries a stored rewind out from wherever that got to.
func (ws Worktrees) Rewind(ctx context.Context, r store.Rewind) (plan store.RewindPlan, err error) {
	state, err := ws.store.RunState(ctx, r.RunID)
	if err != nil {
		return plan, err
	}
	if r.ID != "" && r.Restore != store.RestoreFiles {
		if err := ws.store.CloseSessions(ctx, r.RunID, "the conversation is being rewound"); err != nil {
			return plan, err
		}
	}
	err = ws.withFiles(ctx, r.RunID, state.Worktree, func(f files) (err error) {
		if r.ID == "" {
			way, err := f.findWay(ctx, state, r)
			plan = way.plan()
			return err
		}
		if r, err = ws.store.StoredRewind(ctx, r.ID); err != nil {
			return err
		}
		if r.Pending {
			var said string
			if r.Restore != store.RestoreConversation {
				plan, said, err = f.rewind(ctx, state, r)
			}
			if ctx.Err() != nil || store.Passing(err) {
				return cmp.Or(ctx.Err(), err)
			} else if err != nil {
				r.Problem = err.Error()
			}
			if err := ws.store.SettleRewind(ctx, r, said, r.Problem); err != nil {
				return err
			}
		}
		if r.Problem != "" {
			return store.Refuse(store.Conflict, "%s", r.Problem)
		}
		return nil
	})
	return plan, err
}

// FinishRewinds is for a runner that takes no jobs, whose turns would wait behind a rewind that a crash cut short.
func (ws Worktrees) FinishRewinds(ctx context.Context) {
	pending, err := ws.store.PendingRewinds(ctx, ws.machine.Name)
	store.Report(ctx, "look for rewinds", err)
	for _, r := range pending {
		_, err := ws.Rewind(ctx, r)
		store.Report(ctx, "finish a rewind", err)
	}
}

// rewind stores the point that undoes it before it touches a file.
func (f files) rewind(ctx context.Context, state store.RunState, r store.Rewind) (plan store.RewindPlan, said string, err error) {
	way, err := f.findWay(ctx, state, r)
	if err != nil {
		return plan, "", err
	}
	if err := f.save(ctx, way.undo); err != nil {
		return plan, "", err
	}
	// A worktree keeps the files that were merged in. Without them, the sandbox's next commit would be a merge that brings nothing.
	if f.worktree == nil && r.Path == "" {
		if err := sandbox.GiveUpUnfinished(ctx, f.stateDir, locate.Dir(r.Root)); err != nil {
			return plan, "", err
		}
	}
	if err := f.restore(ctx, f.points, r.Root, r.Root, way.steps); err != nil {
		return plan, "", fmt.Errorf("the rewind stopped part of the way: %w", err)
	}
	dir := state.Run.Dir
	if f.worktree != nil {
		dir = worktree.Tree(f.worktree.Tree).Dir()
	}
	store.Report(ctx, "keep the working directory", makeWithin(r.Root, dir))
	store.Report(ctx, "record changes", f.noting(ctx, f.after(ctx, way.undo)))
	var left []string
	for _, step := range way.steps {
		if step.Left != "" {
			left = append(left, step.Path)
		}
	}
	if left != nil {
		said = " Left alone: " + transcript.Headline(strings.Join(left, ", "), 300) + "."
	}
	return way.plan(), said, nil
}

// restore writes into root what was captured in the workspace at source.
func (f files) restore(ctx context.Context, from points.Store, source, root string, steps []points.Step) error {
	write := func() error { return from.Restore(ctx, root, steps) }
	if sandbox.Worked(f.stateDir, source) {
		return sandbox.Watch(ctx, f.stateDir, root, write)
	}
	return write()
}

// makeWithin makes a folder, and follows no link out of top.
func makeWithin(top, dir string) error {
	root, err := os.OpenRoot(top)
	if err != nil {
		return err
	}
	defer root.Close()
	name, _ := filepath.Rel(top, dir)
	return root.MkdirAll(name, 0o777)
}

// Inherit gives the worktree of a forked run the files of the turn that it was forked from, once.
func (ws Worktrees) Inherit(ctx context.Context, runID string, w *store.Worktree) error {
	return ws.store.Inherit(ctx, runID, func(from store.Inheritance) error {
		err := ws.withFiles(ctx, runID, w, func(f files) error {
			now, err := f.capture(ctx, w.Path)
			if err != nil {
				return err
			}
			both := f.points.Borrowing(points.Of(ws.machine.StateDir, from.SourceID))
			changed, changedErr := both.Steps(ctx, w.Base, from.Point)
			steps, err := both.Plan(ctx, now.ID, from.Point)
			steps = slices.DeleteFunc(steps, func(step points.Step) bool { return changed[step.Path].Path == "" })
			if err = cmp.Or(changedErr, err, both.Check(ctx, steps)); err != nil {
				return err
			}
			return f.restore(ctx, both, from.Root, w.Path, steps)
		})
		if err != nil {
			return fmt.Errorf("cannot give the worktree the files of %s: %w", from.SourceID, err)
		}
		return nil
	})
}
