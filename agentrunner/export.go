package agentrunner

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"io"
	"os"
	"path/filepath"
	"syscall"
	"time"

	"operator/store"
)

// exportPause lets a burst of changes become one export, away from a turn's first moments.
const exportPause = 250 * time.Millisecond

// RunDir is a run's directory. Everything in it is an export of the database.
func RunDir(stateDir, runID string) string { return filepath.Join(stateDir, "runs", runID) }

// ArtifactDir is where a run's results are written.
func ArtifactDir(stateDir string, run store.Run) string {
	return cmp.Or(run.SaveDir, filepath.Join(RunDir(stateDir, run.ID), "artifacts"))
}

// runFile is the content of run.json.
type runFile struct {
	store.Run
	StateRoot    string          `json:"state_root"`
	ArtifactRoot string          `json:"artifact_root"`
	Branches     []store.Branch  `json:"branches"`
	Turns        []store.Turn    `json:"turns"`
	Worktree     *store.Worktree `json:"worktree,omitempty"`
}

func (r *Runner) keepExporting(ctx context.Context) {
	watcher := r.store.Watch(store.TopicRuns)
	defer watcher.Close()
	failed := map[string]time.Time{}
	for await(ctx, nil, exportPause) {
		if !r.exportStale(ctx, failed) {
			await(ctx, watcher.C, backstop)
		}
	}
}

// exportStale reports whether it wrote anything. failed holds when each run's
// export last failed: a full disk is said once on the run, and tried again later.
func (r *Runner) exportStale(ctx context.Context, failed map[string]time.Time) (wrote bool) {
	stale, err := r.store.StaleExports(ctx, r.ID())
	report(ctx, "find run directories to write", err)
	for _, revision := range stale {
		last, failing := failed[revision.RunID]
		if failing && time.Since(last) < backstop/2 {
			continue
		}
		err := r.export(ctx, revision.RunID, false)
		switch {
		case err == nil:
			delete(failed, revision.RunID)
			wrote = r.store.MarkExported(ctx, revision) == nil
		case ctx.Err() == nil && !store.Passing(err) && store.CodeOf(err) != store.NotFound && !errors.Is(err, errDirBusy):
			failed[revision.RunID] = time.Now()
			if !failing {
				report(ctx, "write the files of "+revision.RunID, err)
				report(ctx, "add a notice", r.store.Notice(ctx, revision.RunID,
					"This run's files could not be written ("+err.Error()+"). The database has everything, and they will be tried again."))
			}
		}
	}
	return wrote
}

// Export rewrites whatever is missing, out of date or damaged in a run's directory.
func (r *Runner) Export(ctx context.Context, runID string) error { return r.export(ctx, runID, true) }

// export trusts the large files that look present unless it is thorough.
func (r *Runner) export(ctx context.Context, runID string, thorough bool) error {
	if run, err := r.store.Run(ctx, runID); err != nil || run.Pruned != "" {
		return err
	}
	dir := RunDir(r.config.StateDir, runID)
	lock, err := lockDir(ctx, dir)
	if err != nil {
		return err
	}
	defer lock.Close()
	// Read under the lock, so that no process overwrites a newer state with an older one.
	state, err := r.store.RunState(ctx, runID)
	if store.CodeOf(err) == store.NotFound || state.Run.Pruned != "" {
		return os.RemoveAll(dir)
	} else if err != nil {
		return err
	}
	if w := state.Worktree; w != nil && w.State == store.TreeOpen && state.Run.Status == store.Interrupted {
		report(ctx, "record changes", r.recordChanges(ctx, runID, w)) // the turn's own runner died before it could
	}
	turns, err := r.store.Turns(ctx, runID)
	if err != nil {
		return err
	}
	artifacts := ArtifactDir(r.config.StateDir, state.Run)
	if state.Run.SaveDir == "" {
		err = os.MkdirAll(artifacts, 0o700)
	}
	err = errors.Join(err, r.exportFlow(ctx, dir, state, thorough),
		r.exportSnapshots(ctx, dir, state.Branches, thorough), r.exportStreams(ctx, dir, turns, thorough))
	for i := range turns { // stream/ has these
		turns[i].Prompt, turns[i].Result = store.Headline(turns[i].Prompt, 200), ""
	}
	return errors.Join(err, replaceJSON(dir, "run.json",
		runFile{Run: state.Run, StateRoot: dir, ArtifactRoot: artifacts, Branches: state.Branches, Turns: turns, Worktree: state.Worktree}))
}

func (r *Runner) exportFlow(ctx context.Context, dir string, state store.RunState, thorough bool) error {
	if state.Flow == nil || !state.Flow.Planned {
		return nil
	}
	for _, path := range state.Flow.ArtifactPaths() {
		if err := r.exportArtifact(ctx, state.Run, path, thorough); err != nil {
			return err
		}
	}
	return replaceJSON(dir, "checkpoint.json", state.Flow)
}

// exportArtifact writes to a SaveDir only once, because that folder is the
// person's: what is there later may be their edit, or a newer run's result.
func (r *Runner) exportArtifact(ctx context.Context, run store.Run, path string, thorough bool) error {
	artifact, err := r.store.Artifact(ctx, run.ID, path)
	if err != nil {
		return err
	}
	dir := ArtifactDir(r.config.StateDir, run)
	if _, err := os.Lstat(filepath.Join(dir, path)); artifact.Saved && (err == nil || !thorough) {
		return nil
	}
	if err := replaceFile(dir, path, byUmask, []byte(artifact.Content)); err != nil || run.SaveDir == "" || artifact.Saved {
		return err
	}
	return r.store.MarkSaved(ctx, run.ID, artifact)
}

func (r *Runner) exportSnapshots(ctx context.Context, dir string, branches []store.Branch, thorough bool) error {
	for _, branch := range branches {
		name := filepath.Join("branches", branch.ID+".jsonl")
		info, err := os.Stat(filepath.Join(dir, name))
		if branch.SnapshotSize == 0 || branch.SnapshotGone || !thorough && err == nil && info.Size() == branch.SnapshotSize {
			continue
		}
		snapshot, err := r.store.Snapshot(ctx, branch.ID)
		if err == nil {
			err = replaceFile(dir, name, private, snapshot)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// exportStreams writes each ended turn's events, one a line.
func (r *Runner) exportStreams(ctx context.Context, dir string, turns []store.Turn, thorough bool) error {
	for _, turn := range turns {
		name := filepath.Join("stream", turn.ID+".jsonl")
		if _, err := os.Stat(filepath.Join(dir, name)); turn.EndedAt == nil || !thorough && err == nil {
			continue
		}
		if err := writeAtomically(dir, name, private, func(file io.Writer) error {
			return r.store.TurnEvents(ctx, turn, func(e store.Event) error { return json.NewEncoder(file).Encode(e) })
		}); err != nil {
			return err
		}
	}
	return nil
}

var errDirBusy = errors.New("another process is writing the run directory")

// lockDir waits only so long, because the holder may be frozen.
func lockDir(ctx context.Context, dir string) (*os.File, error) {
	for _, sub := range []string{"branches", "stream"} {
		if err := os.MkdirAll(filepath.Join(dir, sub), 0o700); err != nil {
			return nil, err
		}
	}
	lock, err := os.Open(dir)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, 3*time.Second)
	defer cancel()
	for syscall.Flock(int(lock.Fd()), syscall.LOCK_EX|syscall.LOCK_NB) != nil {
		if !await(ctx, nil, 10*time.Millisecond) {
			lock.Close()
			return nil, errDirBusy
		}
	}
	return lock, nil
}
