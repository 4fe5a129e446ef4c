package sandbox

import (
	"cmp"
	"context"
	"os"
	"path/filepath"

	"operator/agentrunner/project/locate"
)

// Unfinished reports whether a merge or the like waits in a workspace's sandbox, where git outside cannot see it.
// merging is the commit whose files it has brought in. A commit or a reset outside ends the wait.
func Unfinished(ctx context.Context, stateDir string, place locate.Place) (waits bool, merging string, err error) {
	err = whileUnfinished(ctx, stateDir, place, func(r *repository, e *exchanged) error {
		branch, refs, err := r.position(ctx)
		if waits = branch == e.Branch && refs["HEAD"] == e.Tip && e.Reset == r.stampOf("ORIG_HEAD"); waits {
			merging = cmp.Or(r.privateTip("MERGE_HEAD"), r.privateTip("HEAD"))
		}
		return err
	})
	return waits, merging, err
}

// GiveUpUnfinished ends that wait as a reset would, for a caller that takes the files back.
func GiveUpUnfinished(ctx context.Context, stateDir string, place locate.Place) error {
	return whileUnfinished(ctx, stateDir, place, func(_ *repository, e *exchanged) error {
		e.Reset = "given up"
		return nil
	})
}

func whileUnfinished(ctx context.Context, stateDir string, place locate.Place, do func(*repository, *exchanged) error) error {
	if place.GitDir == "" || !locate.Unfinished(filepath.Join(folder(stateDir, "work", place.Root), "repository", "git")) {
		return nil
	}
	r, err := openRepository(stateDir, place, os.Environ())
	if err != nil {
		return err
	}
	return r.exchange(ctx, func(e *exchanged) error { return do(r, e) })
}

// dropUnfinished goes with giving the sandbox another index, from which finishing would commit the wrong files.
func (r *repository) dropUnfinished() (err error) {
	for _, name := range locate.Underway {
		err = cmp.Or(err, r.private.remove(name))
	}
	return err
}
