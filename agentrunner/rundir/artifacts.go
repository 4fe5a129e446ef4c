package rundir

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"operator/store"
)

// maxArtifact is more than any result that Operator writes.
const maxArtifact = 8 << 20

func (x Exporter) exportFlow(ctx context.Context, dir string, state store.RunState, thorough bool) error {
	if state.Flow == nil || !state.Flow.Planned {
		return nil
	}
	paths, err := x.artifactsToWrite(ctx, state, thorough)
	if err != nil {
		return err
	}
	for _, path := range paths {
		artifact, err := x.Store.Artifact(ctx, state.Run.ID, path)
		if err == nil && state.Run.SaveDir == "" {
			err = replaceFile(ArtifactDir(x.StateDir, state.Run), path, byUmask, []byte(artifact.Content))
		} else if err == nil {
			err = x.save(ctx, state.Run, artifact, thorough)
		}
		if err != nil {
			return err
		}
	}
	return replaceJSON(dir, "checkpoint.json", state.Flow)
}

// artifactsToWrite leaves out the results of ops that are written already, since those never change.
func (x Exporter) artifactsToWrite(ctx context.Context, state store.RunState, thorough bool) (paths []string, err error) {
	switch paths = state.Flow.ArtifactPaths(); {
	case thorough:
		return paths, nil
	case state.Run.SaveDir != "":
		paths, err = x.Store.Unsaved(ctx, state.Run.ID, paths)
	default:
		paths = slices.DeleteFunc(paths, func(path string) bool {
			_, err := os.Lstat(filepath.Join(ArtifactDir(x.StateDir, state.Run), path))
			return err == nil
		})
	}
	if state.Flow.Synthesised && !slices.Contains(paths, store.SynthesisPath) {
		paths = append(paths, store.SynthesisPath)
	}
	return paths, err
}

// save writes to a SaveDir, which is the person's. Each result goes there once,
// and never in the place of anything but an untouched result of Operator's.
func (x Exporter) save(ctx context.Context, run store.Run, artifact store.Artifact, thorough bool) error {
	if _, err := os.Lstat(filepath.Join(run.SaveDir, artifact.Path)); artifact.Saved && (err == nil || !thorough) {
		return nil
	}
	name, extension := artifact.Path, filepath.Ext(artifact.Path)
	for n := 2; ; n++ {
		free, err := x.replaceable(ctx, run, name, artifact.Content)
		if err != nil {
			return err
		}
		if free {
			break
		}
		name = fmt.Sprintf("%s.%d%s", strings.TrimSuffix(artifact.Path, extension), n, extension)
	}
	var err error
	if run.Permissions == store.ModeSandbox {
		err = replaceWithoutLinks(filepath.Join(run.SaveDir, name), []byte(artifact.Content))
	} else {
		err = replaceFile(run.SaveDir, name, byUmask, []byte(artifact.Content))
	}
	if err != nil || artifact.Saved {
		return err
	}
	return x.Store.MarkSaved(ctx, run, artifact, name)
}

// replaceable reports whether writing content under a name would lose nothing.
func (x Exporter) replaceable(ctx context.Context, run store.Run, name, content string) (bool, error) {
	path := filepath.Join(run.SaveDir, name)
	info, err := os.Lstat(path)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return true, nil
	case err != nil || !info.Mode().IsRegular() || info.Size() > maxArtifact:
		return false, err
	}
	present, err := os.ReadFile(path)
	if err != nil || len(present) == 0 || string(present) == content {
		return err == nil, err
	}
	return x.Store.WasSaved(ctx, run, name, present)
}
