package sandbox

import (
	"cmp"
	"context"
	"os"
	"path/filepath"

	"operator/agentrunner/project/locate"
)

// Unfinished reports whether a merge or the like waits in a workspace's sandbox, where git outside cannot see it.
// merging is the commit that is being merged, if any. A commit outside ends the wait.
func Unfinished(ctx context.Context, stateDir string, place locate.Place) (waits bool, merging string, err error) {
	if place.GitDir == "" || !locate.Unfinished(filepath.Join(folder(stateDir, "work", place.Root), "repository", "git")) {
		return false, "", nil
	}
	r, err := openRepository(stateDir, place, os.Environ())
	if err != nil {
		return false, "", err
	}
	err = r.exchange(ctx, func(e *exchanged) error {
		branch, refs, err := r.position(ctx)
		if waits = branch == e.Branch && refs["HEAD"] == e.Tip; waits {
			merging = r.privateTip("MERGE_HEAD")
		}
		return err
	})
	return waits, merging, err
}

// dropUnfinished goes with giving the sandbox another index, from which finishing would commit the wrong files.
func (r *repository) dropUnfinished() (err error) {
	for _, name := range locate.Underway {
		err = cmp.Or(err, r.private.remove(name))
	}
	return err
}
