package rundir

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"io"
	"os"
	"path/filepath"
	"syscall"

	"operator/store"
	"operator/store/filelock"
	"operator/store/transcript"
)

// snapshotOverlap is how much of a file's end is compared, to tell a snapshot that has grown from another session's.
const snapshotOverlap = 4 << 10

// runFile is the content of run.json.
type runFile struct {
	store.Run
	StateRoot    string          `json:"state_root"`
	ArtifactRoot string          `json:"artifact_root"`
	Branches     []store.Branch  `json:"branches"`
	Turns        []store.Turn    `json:"turns"`
	Worktree     *store.Worktree `json:"worktree,omitempty"`
}

// Exporter writes the run directories of one state directory.
type Exporter struct {
	Store    *store.Store
	StateDir string
	// Salvage is called for an interrupted run, whose own runner may have died before it recorded all it should.
	Salvage func(context.Context, store.RunState)
}

// Export rewrites whatever is missing, out of date or damaged in a run's directory.
func (x Exporter) Export(ctx context.Context, runID string) error { return x.export(ctx, runID, true) }

// export trusts the large files that look present unless it is thorough.
func (x Exporter) export(ctx context.Context, runID string, thorough bool) error {
	if run, err := x.Store.Run(ctx, runID); err != nil || run.Pruned != "" {
		return err
	}
	dir := Path(x.StateDir, runID)
	lock, err := lockDir(ctx, dir)
	if err != nil {
		return err
	}
	defer filelock.Release(lock)
	// Read under the lock, so that no process overwrites a newer state with an older one.
	state, err := x.Store.RunState(ctx, runID)
	if store.CodeOf(err) == store.NotFound || state.Run.Pruned != "" {
		return clearDir(dir)
	} else if err != nil {
		return err
	}
	if state.Run.Status == store.Interrupted {
		x.Salvage(ctx, state)
	}
	turns, err := x.Store.TurnOutlines(ctx, runID)
	if err != nil {
		return err
	}
	artifacts := ArtifactDir(x.StateDir, state.Run)
	if state.Run.SaveDir == "" {
		err = os.MkdirAll(artifacts, 0o700)
	}
	err = errors.Join(err, x.exportFlow(ctx, dir, state, thorough),
		x.exportSnapshots(ctx, dir, state.Branches, thorough), x.exportStreams(ctx, dir, turns, thorough))
	return errors.Join(err, replaceJSON(dir, "run.json",
		runFile{Run: state.Run, StateRoot: dir, ArtifactRoot: artifacts, Branches: state.Branches, Turns: turns, Worktree: state.Worktree}))
}

func (x Exporter) exportSnapshots(ctx context.Context, dir string, branches []store.Branch, thorough bool) error {
	for _, branch := range branches {
		name := filepath.Join("branches", branch.ID+".jsonl")
		info, err := os.Stat(filepath.Join(dir, name))
		if branch.SnapshotSize == 0 || branch.SnapshotGone || !thorough && err == nil && info.Size() == branch.SnapshotSize {
			continue
		}
		if !thorough && err == nil && x.extendSnapshot(ctx, filepath.Join(dir, name), info.Size(), branch) {
			continue
		}
		snapshot, err := x.Store.Snapshot(ctx, branch.ID)
		if err == nil {
			err = replaceFile(dir, name, private, snapshot)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// extendSnapshot appends what a snapshot has gained, and reports false if the file must be written anew.
func (x Exporter) extendSnapshot(ctx context.Context, path string, size int64, branch store.Branch) bool {
	file, err := os.OpenFile(path, os.O_RDWR|os.O_APPEND|syscall.O_NOFOLLOW, 0)
	if err != nil {
		return false
	}
	defer file.Close()
	end := make([]byte, min(size, snapshotOverlap))
	from := size - int64(len(end))
	stored, err := x.Store.SnapshotFrom(ctx, branch.ID, from)
	if _, readErr := file.ReadAt(end, from); err != nil || readErr != nil || !bytes.HasPrefix(stored, end) {
		return false
	}
	_, err = file.Write(stored[len(end):])
	return err == nil
}

// exportStreams writes each ended turn's events, one a line.
func (x Exporter) exportStreams(ctx context.Context, dir string, turns []store.Turn, thorough bool) error {
	for _, turn := range turns {
		name := filepath.Join("stream", turn.ID+".jsonl")
		if _, err := os.Stat(filepath.Join(dir, name)); turn.EndedAt == nil || !thorough && err == nil {
			continue
		}
		if err := writeAtomically(dir, name, private, func(file io.Writer) error {
			return x.Store.TurnEvents(ctx, turn, func(e transcript.Event) error { return json.NewEncoder(file).Encode(e) })
		}); err != nil {
			return err
		}
	}
	return nil
}
