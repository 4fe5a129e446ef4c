package workspace

import (
	"context"
	"time"

	"operator/agentrunner/guard"
	"operator/agentrunner/workspace/worktree"
	"operator/store"
)

// KeepMerging carries out this machine's part of each Merge all. Any number of processes may, since
// each step is a transaction. driver is a command's own runner, or empty in a process that serves.
func (ws Worktrees) KeepMerging(ctx context.Context, driver string) {
	watcher := ws.store.Watch(store.TopicMerges, store.TopicMachines)
	defer watcher.Close()
	for ctx.Err() == nil {
		runID, err := ws.store.NextMerge(ctx, ws.machine.Name, driver)
		if store.Report(ctx, "look for a run to merge", err); runID == "" {
			watcher.Await(ctx, store.Backstop)
		} else {
			ws.advance(ctx, runID, driver)
		}
	}
}

// advance takes a run's next step, and returns once another may be due.
func (ws Worktrees) advance(ctx context.Context, runID, driver string) {
	watcher := ws.store.Watch(store.TopicMerges, store.TopicState(runID))
	defer watcher.Close()
	err := ws.alone(ctx, runID, func() error {
		if closing, err := ws.store.AdvanceMerge(ctx, runID, driver); !closing {
			return err
		}
		return guard.Do(func() error { return ws.finish(ctx, runID) })
	})
	if err != nil && store.CodeOf(err) == "" { // a refusal is on record
		store.Report(ctx, "merge "+runID, err)
		store.Sleep(ctx, time.Second)
		return
	}
	watcher.Await(ctx, store.Backstop)
}

// combine carries out a trial merge.
func (ws Worktrees) combine(ctx context.Context, state store.RunState) error {
	l, err := ws.landing(ctx, state, state.Worktree.Landing)
	var tree string
	if err == nil {
		tree, err = worktree.Tree(state.Worktree.Tree).Combine(ctx, l)
	}
	if err != nil {
		return ws.setBack(ctx, state, "Not merged: ", err)
	}
	ws.look(ctx, state)
	return ws.store.WorktreeCombined(ctx, state.Run.ID, tree)
}
