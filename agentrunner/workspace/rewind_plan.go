package workspace

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"operator/agentrunner/workspace/points"
	"operator/agentrunner/workspace/worktree"
	"operator/store"
	"operator/store/transcript"
)

// maxListed bounds the files that a plan names.
const maxListed = 1000

// way leads from the files as they are to those that a rewind asks for.
type way struct {
	steps []points.Step
	// foreign are the paths that changed outside the run's turns.
	foreign map[string]bool
	undo    store.RestorePoint
}

func (w way) plan() (plan store.RewindPlan) {
	digest := sha256.New()
	rank := func(step points.Step) int {
		if step.Left != "" {
			return 2
		} else if w.foreign[step.Path] {
			return 0
		}
		return 1
	}
	for _, step := range slices.SortedStableFunc(slices.Values(w.steps), func(a, b points.Step) int { return rank(a) - rank(b) }) {
		if step.Left == "" {
			plan.Changing++
			fmt.Fprintln(digest, step)
		}
		if len(plan.Files) == maxListed {
			plan.More++
		} else {
			plan.Files = append(plan.Files, store.RewindFile{Path: step.Path, Action: step.Action(), Why: step.Left, Foreign: rank(step) == 0})
		}
	}
	plan.Digest = fmt.Sprintf("%x", digest.Sum(nil)[:12])
	return plan
}

// findWay has read all that its steps write, so that a damaged restore point changes nothing.
func (f files) findWay(ctx context.Context, state store.RunState, r store.Rewind) (w way, err error) {
	taken, err := f.store.RestorePoints(ctx, f.runID)
	if err != nil {
		return w, err
	}
	now, err := f.capture(ctx, r.Root)
	if errors.Is(err, worktree.ErrGone) {
		return w, store.Refuse(store.Conflict, "Nothing was changed, because the worktree's folder is gone. %s", WayBack)
	} else if err != nil {
		return w, store.Refuse(store.Conflict, "Nothing was changed, because the files as they are now could not be saved first: %v.", err)
	}
	base, err := f.mergeBase(ctx)
	if err != nil {
		return w, err
	}
	undo := store.RestorePoint{ID: r.ID, RunID: f.runID, Root: r.Root, Before: now.ID, Head: now.Head, Base: base}
	if last := len(taken) - 1; last >= 0 && taken[last].ID == r.ID { // a crash cut it short
		undo, taken = taken[last], taken[:last]
	}
	if r.Path != "" {
		w.steps, err = f.revert(ctx, now.ID, r.Path)
	} else if from := slices.IndexFunc(taken, func(p store.RestorePoint) bool { return p.ID == r.Target }); from >= 0 {
		w, err = f.wayBack(ctx, state, taken[from:], now.ID, base)
	}
	if err == nil {
		err = f.spareUnsaved(ctx, w.steps, undo.Before, now.ID)
	}
	if err == nil {
		err = f.points.Check(ctx, w.steps)
	}
	if err != nil && store.CodeOf(err) != store.NotFound && !store.Passing(err) {
		err = store.Refuse(store.Conflict, "The restore point cannot be read, so nothing was changed: %v.", err)
	}
	w.undo = undo
	return w, err
}

// spareUnsaved leaves the files that were changed after the point that would undo the steps.
func (f files) spareUnsaved(ctx context.Context, steps []points.Step, undo, now string) error {
	since, err := f.points.Steps(ctx, undo, now)
	for i, step := range steps {
		if _, changed := since[step.Path]; changed {
			steps[i].Left = "it was changed during the rewind"
		}
	}
	return err
}

// wayBack takes back what the run did from the first of some points on, and no more.
func (f files) wayBack(ctx context.Context, state store.RunState, taken []store.RestorePoint, now, base string) (w way, err error) {
	taken = slices.DeleteFunc(taken, func(p store.RestorePoint) bool { return p.Before == "" })
	own, merged := map[string]bool{}, map[string]bool{}
	w.foreign = map[string]bool{}
	mark := func(paths map[string]bool, from, to string) error {
		steps, err := f.points.Steps(ctx, from, to)
		for path := range steps {
			paths[path] = true
		}
		return err
	}
	turns, err := f.store.Turns(ctx, f.runID)
	if err != nil {
		return w, err
	}
	for i, p := range taken {
		if slices.ContainsFunc(turns, func(t store.Turn) bool {
			return t.ID == p.ID && (t.Cause == transcript.CauseRunnerDied || t.Cause == transcript.CauseRunnerSilent)
		}) {
			p.After = "" // it was read at some later time
		}
		next := now
		if i+1 < len(taken) {
			next = taken[i+1].Before
		}
		// Where a crash hid a turn's end, its changes cannot be told from others', and count as both.
		if err := cmp.Or(mark(own, p.Before, cmp.Or(p.After, next)), mark(w.foreign, cmp.Or(p.After, p.Before), next)); err != nil {
			return w, err
		}
	}
	// A merge stays in the history, so taking its files back would have Merge undo other people's commits.
	if err := mark(merged, f.baseBeforeMerges(taken, base), base); err != nil {
		return w, err
	}
	if w.steps, err = f.points.Plan(ctx, now, taken[0].Before); err != nil {
		return w, err
	}
	for i, step := range w.steps {
		switch path := filepath.Join(taken[0].Root, step.Path); {
		case step.Left != "":
		case merged[step.Path]:
			w.steps[i].Left = "it has changes that were merged in"
		case !own[step.Path]:
			w.steps[i].Left = "only someone else changed it"
		case f.worktree == nil && !strings.HasPrefix(path, state.Run.Dir+"/") && strings.HasPrefix(state.Run.Dir, taken[0].Root+"/") && !slices.Contains(state.Files, path):
			w.steps[i].Left = "it is outside the run's folder"
		}
	}
	return w, nil
}

// baseBeforeMerges returns the merge base from before what the worktree has merged in since some points, or else base, the present one.
func (f files) baseBeforeMerges(taken []store.RestorePoint, base string) string {
	for _, p := range taken {
		switch {
		case p.Base == "":
		case f.worktree.Landed == "" && base == f.worktree.Base: // any merge was aborted
		case f.worktree.Landed == "" || p.Base != p.Head: // a landing moves the base too, but between turns and by the run's own work
			return p.Base
		}
	}
	return base
}

// revert returns the steps that take one file out of the run's changes, under both its names if it was renamed.
func (f files) revert(ctx context.Context, now, path string) (steps []points.Step, err error) {
	set, err := f.store.ChangeSet(ctx, f.runID, store.ChangesInAll)
	i := slices.IndexFunc(set.Files, func(c store.Change) bool { return c.Path == path })
	if err != nil || i < 0 {
		return nil, cmp.Or(err, store.Refuse(store.NotFound, "%q is not among this run's changes.", path))
	}
	old := set.Old
	if old == "" && f.worktree != nil { // an earlier release read the changes
		old = f.worktree.Base
	}
	all, err := f.points.Plan(ctx, now, old)
	for _, step := range all {
		if step.Path != path && step.Path != set.Files[i].OldPath {
			continue
		}
		if f.worktree != nil && step.Left == "" {
			step.To, err = f.points.Rewritten(ctx, step.To, func() (string, error) { return worktree.Tree(f.worktree.Tree).CheckedOut(ctx, old, step.Path) })
		}
		if err != nil {
			return nil, err
		}
		steps = append(steps, step)
	}
	if err != nil || set.New == "" {
		return steps, err
	}
	return steps, f.spareUnshown(ctx, steps, set.New, now)
}

// spareUnshown leaves all the steps if one of their files is no longer as the run's changes showed it.
func (f files) spareUnshown(ctx context.Context, steps []points.Step, shown, now string) error {
	why := "someone else has changed it since the last turn"
	if f.worktree != nil {
		current, err := f.shown(ctx)
		if err != nil {
			return err
		}
		now, why = current.New, "it has changed since it was shown, so look at it again"
	}
	since, err := f.points.Steps(ctx, shown, now)
	if !slices.ContainsFunc(steps, func(step points.Step) bool { return since[step.Path].Path != "" }) {
		return err
	}
	for i := range steps {
		steps[i].Left = why
	}
	if f.worktree != nil {
		return f.after(ctx, store.RestorePoint{RunID: f.runID, Root: f.worktree.Path})
	}
	return nil
}
