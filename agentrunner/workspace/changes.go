package workspace

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"operator/agentrunner/rundir"
	"operator/agentrunner/sandbox"
	"operator/agentrunner/workspace/points"
	"operator/agentrunner/workspace/worktree"
	"operator/store"
)

// capturePatience bounds how long a restore point holds a turn up.
const capturePatience = 2 * time.Minute

// WayBack tells a person how to get at the uncommitted work of a worktree that was deleted.
const WayBack = "To get back the files as an earlier turn left them, fork from that turn into a new worktree."

// files are a run's workspace and its object store, which is locked.
type files struct {
	store    *store.Store
	points   points.Store
	runID    string
	stateDir string
	// worktree is nil for a run in a checkout.
	worktree *store.Worktree
}

func (ws Worktrees) withFiles(ctx context.Context, runID string, w *store.Worktree, do func(files) error) error {
	locked, unlock, err := points.Of(ws.machine.StateDir, runID).Lock(ctx)
	if err != nil {
		return err
	}
	defer unlock()
	return do(files{ws.store, locked, runID, ws.machine.StateDir, w})
}

func (f files) capture(ctx context.Context, root string) (p points.Point, err error) {
	ctx, cancel := context.WithTimeoutCause(ctx, capturePatience, fmt.Errorf("reading the files took more than %s", capturePatience))
	defer cancel()
	source := points.Source{Root: root}
	if f.worktree != nil {
		source.GitDir, err = worktree.Tree(f.worktree.Tree).GitDir(ctx)
	}
	if err == nil {
		p, err = f.points.Capture(ctx, source)
	}
	return p, cmp.Or(context.Cause(ctx), err)
}

func (f files) save(ctx context.Context, p store.RestorePoint) error {
	return store.Persist(ctx, func() error { return f.store.SaveRestorePoint(ctx, p) })
}

// Before takes the restore point of a turn that works under root. One that fails is stored with its Problem.
func (ws Worktrees) Before(ctx context.Context, turn store.Turn, w *store.Worktree, root string) (p store.RestorePoint, err error) {
	p = store.RestorePoint{ID: turn.ID, RunID: turn.RunID, Root: root}
	store.Report(ctx, "record an earlier turn's changes", store.Persist(ctx, func() error {
		_, err := ws.closeLastPoint(ctx, turn.RunID, w)
		return err
	}))
	if err := ws.withFiles(ctx, turn.RunID, w, func(f files) error {
		taken, err := f.capture(ctx, root)
		if p.Before, p.Head = taken.ID, taken.Head; err == nil {
			p.Base, err = f.mergeBase(ctx)
		}
		return err
	}); err != nil {
		p.Before, p.Problem = "", err.Error()
	}
	return p, files{store: ws.store}.save(ctx, p)
}

// After records what was changed since Before. It returns worktree.ErrGone if there is no worktree any more.
func (ws Worktrees) After(ctx context.Context, p store.RestorePoint, w *store.Worktree) error {
	return ws.withFiles(ctx, p.RunID, w, func(f files) error {
		if w != nil {
			defer ws.recordTarget(ctx, p.RunID, w)
		}
		return f.noting(ctx, f.after(ctx, p))
	})
}

// RecordChanges stores a worktree's diff as it is now, so that the web side needs no disk.
func (ws Worktrees) RecordChanges(ctx context.Context, runID string, w *store.Worktree) error {
	err := ws.After(ctx, store.RestorePoint{RunID: runID, Root: w.Path}, w)
	if errors.Is(err, worktree.ErrGone) {
		return nil
	}
	return err
}

// noting stores why the files could not be read, so that no page takes that for a lack of changes.
func (f files) noting(ctx context.Context, err error) error {
	if err == nil || ctx.Err() != nil {
		return err
	}
	problem := "The changes could not be read, so these may be out of date: " + err.Error()
	if errors.Is(err, worktree.ErrGone) {
		problem = "The worktree's folder is gone, so these are the changes that were last read. " + WayBack
	}
	store.Report(ctx, "record a problem", store.Persist(ctx, func() error { return f.store.ChangesUnreadable(ctx, f.runID, problem) }))
	return err
}

// after closes a restore point, if p is one, and brings the run's changes up to date.
func (f files) after(ctx context.Context, p store.RestorePoint) error {
	now, err := f.capture(ctx, p.Root)
	if err != nil {
		return err
	}
	var sets []store.ChangeSet
	if p.After, p.Head = now.ID, now.Head; p.Before != "" && p.Before != p.After {
		own := store.ChangeSet{Scope: store.ChangeScope(p.ID), Old: p.Before, New: p.After}
		if own.Files, err = f.points.Changes(ctx, own.Old, own.New); err != nil {
			return err
		}
		sets = append(sets, own)
	}
	totals, err := f.totals(ctx, cmp.Or(p.Before, p.After), p.After)
	if f.worktree != nil { // what the agent committed there is part of the change
		if p.Head = p.Base; len(totals) > 0 {
			p.Head = totals[0].Base
		}
	}
	if sets = append(sets, totals...); len(sets) > 0 {
		err = cmp.Or(err, store.Persist(ctx, func() error { return f.store.SaveChangeSets(ctx, f.runID, sets...) }))
	}
	if p.Before != "" {
		err = cmp.Or(f.save(ctx, p), err)
	}
	return err
}

// totals returns the changes in all and since the last review, given the points around the latest work.
// What others did is carried into the old side: in a checkout between turns, in a worktree by a merge.
func (f files) totals(ctx context.Context, before, after string) ([]store.ChangeSet, error) {
	var was, reviewed store.ChangeSet
	err := store.Persist(ctx, func() (err error) {
		if was, err = f.store.ChangeSet(ctx, f.runID, store.ChangesInAll); err == nil {
			reviewed, err = f.store.ChangeSet(ctx, f.runID, store.ChangesSinceReview)
		}
		return err
	})
	if err != nil || f.worktree == nil && was.New == before && before == after && was.Problem == "" {
		return nil, err
	}
	now, from, to := store.ChangeSet{Scope: store.ChangesInAll, New: after}, cmp.Or(was.New, before), before
	if f.worktree != nil {
		now, err = f.shown(ctx)
		from, to = was.Base, now.Base
	} else if now.Old, err = f.points.Carry(ctx, cmp.Or(was.Old, before), from, to); err == nil {
		now.Tree, err = f.points.Tree(ctx, after)
	}
	if err != nil {
		return nil, err
	}
	if now.Files, err = f.points.Changes(ctx, now.Old, now.New); err != nil {
		return nil, err
	}
	if !reviewed.Reviewed {
		return []store.ChangeSet{now}, nil
	}
	since := now
	since.Scope = store.ChangesSinceReview
	if since.Old, err = f.points.Carry(ctx, reviewed.Old, from, to); err == nil {
		since.Files, err = f.points.Changes(ctx, since.Old, since.New)
	}
	return []store.ChangeSet{now, since}, err
}

// shown is a worktree as Merge would commit it, against its merge base.
func (f files) shown(ctx context.Context) (set store.ChangeSet, err error) {
	shown, err := worktree.Tree(f.worktree.Tree).Show(ctx, f.points.Objects(), points.MaxFile)
	if err != nil {
		return set, err
	}
	base, err := f.mergeBase(ctx)
	if err != nil {
		return set, err
	}
	set = store.ChangeSet{Scope: store.ChangesInAll, Old: base, Base: base, Tree: shown.Tree}
	set.New, err = f.points.Commit(ctx, shown.Kept, points.Notes{Large: shown.Large, Nested: shown.Nested})
	return set, err
}

// mergeBase is empty for a checkout.
func (f files) mergeBase(ctx context.Context) (string, error) {
	if f.worktree == nil {
		return "", nil
	}
	tree := worktree.Tree(f.worktree.Tree)
	_, merging, err := sandbox.Unfinished(ctx, f.stateDir, placeOf(tree))
	if err != nil {
		return "", err
	}
	return tree.MergeBase(ctx, merging)
}

// FileText does store.JobFileText.
func (ws Worktrees) FileText(ctx context.Context, at store.FileAt) (string, error) {
	return points.Of(ws.machine.StateDir, at.RunID).Text(ctx, at.Side, at.Path)
}

// Exporter returns the writer of the machine's run directories, which salvages on its way.
func (ws Worktrees) Exporter() rundir.Exporter {
	return rundir.Exporter{Store: ws.store, StateDir: ws.machine.StateDir, Salvage: func(ctx context.Context, state store.RunState) {
		store.Report(ctx, "record changes", store.Persist(ctx, func() error { return ws.Salvage(ctx, state.Run.ID, state.Worktree) }))
	}}
}

// Salvage records the changes of an interrupted run, whose runner may have died before it could.
func (ws Worktrees) Salvage(ctx context.Context, runID string, w *store.Worktree) error {
	if w != nil && w.State != store.TreeOpen {
		return nil
	}
	if closed, err := ws.closeLastPoint(ctx, runID, w); closed || err != nil || w == nil {
		return err
	}
	if _, err := worktree.Tree(w.Tree).GitDir(ctx); errors.Is(err, worktree.ErrGone) {
		if taken, err := ws.store.RestorePoints(ctx, runID); len(taken) == 0 { // no turn got as far as making it
			return err
		}
	}
	return ws.RecordChanges(ctx, runID, w)
}

// closeLastPoint reads the files of a turn that ended unread, since its changes would otherwise pass for someone else's.
func (ws Worktrees) closeLastPoint(ctx context.Context, runID string, w *store.Worktree) (closed bool, err error) {
	taken, err := ws.store.RestorePoints(ctx, runID)
	last := len(taken) - 1
	if last < 0 || taken[last].Before == "" || taken[last].After != "" {
		return false, err
	}
	if turn, err := ws.store.Turn(ctx, taken[last].ID); store.Passing(err) {
		return false, err
	} else if turn.EndedAt == nil {
		return false, nil
	}
	return true, ws.After(ctx, taken[last], w)
}
