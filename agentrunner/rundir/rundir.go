// Package rundir keeps run directories: each run's state, logs and results as files, for scripts and people.
package rundir

import (
	"cmp"
	"context"
	"errors"
	"os"
	"path/filepath"
	"time"

	"operator/agentrunner/workspace/points"
	"operator/store"
	"operator/store/filelock"
)

// Path is a run's directory. Everything in it but IgnoredDir is an export of the database.
func Path(stateDir, runID string) string { return filepath.Join(stateDir, "runs", runID) }

const ignoredName = "ignored"

// IgnoredDir holds the files that git ignored in a run's merged worktree. Only a person removes them.
func IgnoredDir(stateDir, runID string) string {
	return filepath.Join(Path(stateDir, runID), ignoredName)
}

// ArtifactDir is where a run's results are written.
func ArtifactDir(stateDir string, run store.Run) string {
	return cmp.Or(run.SaveDir, filepath.Join(Path(stateDir, run.ID), "artifacts"))
}

// Remove finishes deleting or pruning a run.
func (x Exporter) Remove(ctx context.Context, job store.RunJob) (none store.Nothing, err error) {
	if err := x.Store.DropEvents(ctx, job.RunID); err != nil || job.RunID == "" {
		return none, err
	}
	// Without the lock, an export that is under way would bring the directory back.
	dir := Path(x.StateDir, job.RunID)
	lock, err := lockDir(ctx, dir)
	for errors.Is(err, errDirBusy) && ctx.Err() == nil {
		lock, err = lockDir(ctx, dir)
	}
	if err == nil {
		defer filelock.Release(lock)
	}
	return none, errors.Join(points.Of(x.StateDir, job.RunID).Remove(), clearDir(dir))
}

// clearDir removes all of a run's directory but the files that exist nowhere else.
func clearDir(dir string) error {
	if kept, _ := os.ReadDir(filepath.Join(dir, ignoredName)); len(kept) == 0 {
		return os.RemoveAll(dir)
	}
	entries, err := os.ReadDir(dir)
	for _, entry := range entries {
		if entry.Name() != ignoredName {
			err = errors.Join(err, os.RemoveAll(filepath.Join(dir, entry.Name())))
		}
	}
	return err
}

var errDirBusy = errors.New("another process is writing the run directory")

// lockDir waits only so long, because the holder may be frozen.
func lockDir(ctx context.Context, dir string) (*os.File, error) {
	for _, sub := range []string{"branches", "stream"} {
		if err := os.MkdirAll(filepath.Join(dir, sub), 0o700); err != nil {
			return nil, err
		}
	}
	ctx, cancel := context.WithTimeoutCause(ctx, 3*time.Second, errDirBusy)
	defer cancel()
	return filelock.Folder(ctx, dir)
}
