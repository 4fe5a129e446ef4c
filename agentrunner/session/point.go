package session

import (
	"context"
	"errors"

	"operator/agentrunner/driver"
	"operator/agentrunner/guard"
	"operator/agentrunner/workspace"
	"operator/agentrunner/workspace/worktree"
	"operator/store"
)

// point is a turn's restore point, which may be read once taken is closed.
type point struct {
	store.RestorePoint
	taken chan struct{}
}

// takePoint has the restore point taken beside the first model call, unless the agent may write before it asks.
func (t *turn) takePoint(ctx context.Context) error {
	if t.Run.Host != "" || t.place.GitDir == "" && t.Worktree == nil {
		return nil
	}
	ws, root := workspace.New(t.service.machine), t.place.Root
	if t.Worktree != nil {
		root = t.Worktree.Path
		if err := store.Persist(ctx, func() error { return ws.Inherit(ctx, t.Run.ID, t.Worktree) }); err != nil {
			return err
		}
	}
	if t.reviews() {
		return t.checkReviewer()
	}
	t.point.taken = make(chan struct{})
	turn := t.Turn
	go func() {
		defer close(t.point.taken)
		err := guard.Do(func() (err error) {
			t.point.RestorePoint, err = ws.Before(ctx, turn, t.Worktree, root)
			return err
		})
		if store.Report(ctx, "record a restore point", err); t.point.Problem != "" && ctx.Err() == nil {
			t.Emit(driver.Notice{Text: "No restore point could be taken, so this turn's files cannot be rewound: " + t.point.Problem})
		}
	}()
	if !t.tool.Asks() {
		return t.awaitPoint(ctx)
	}
	return nil
}

func (t *turn) awaitPoint(ctx context.Context) error {
	if t.point.taken != nil {
		select {
		case <-t.point.taken:
		case <-ctx.Done():
		}
	}
	return ctx.Err()
}

// recordEnd stores where the turn left the session and the files.
func (t *turn) recordEnd(position string) {
	st, life, ws := t.service.store, t.service.life, workspace.New(t.service.machine)
	if position != "" {
		store.Report(life, "record a position", store.Persist(life, func() error { return st.SavePosition(life, t.Turn, position) }))
	}
	if t.point.taken == nil || t.awaitPoint(life) != nil || t.point.Before == "" && t.Worktree == nil {
		return
	}
	if err := guard.Do(func() error { return ws.After(life, t.point.RestorePoint, t.Worktree) }); err != nil && !errors.Is(err, worktree.ErrGone) {
		t.Emit(driver.Notice{Text: "The changes could not be read: " + err.Error()})
	}
}
