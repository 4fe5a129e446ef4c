package sandbox

import (
	"cmp"
	"context"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"operator/agentrunner/project/locate"
)

// Rescue is Collect for a workspace that may be removed next. It also brings out
// the sandbox's own git branches and stashes, which would go with its private directory.
func Rescue(ctx context.Context, stateDir string, place locate.Place, say func(string)) error {
	if place.GitDir == "" || !exists(filepath.Join(folder(stateDir, "work", place.Root), "repository")) {
		return nil
	}
	r, err := openRepository(stateDir, place, os.Environ())
	if err != nil {
		return err
	}
	if err := r.collect(ctx, say); err != nil {
		return err
	}
	return r.exchange(ctx, func(e *exchanged) error {
		tips := r.privateTips()
		for _, name := range slices.Sorted(maps.Keys(tips)) {
			tip := tips[name]
			if tip == "" || tip == e.Tip || tip == e.Given[name] || slices.Contains(e.Kept, tip) {
				continue
			}
			if _, err := r.git(ctx, nil, nil, "merge-base", "--is-ancestor", tip, "HEAD"); err == nil {
				continue
			}
			err := r.fetch(ctx, tip)
			if err == nil {
				_, err = r.git(ctx, nil, nil, "update-ref", keptPrefix+tip[:12], tip)
			}
			if e.Kept = append(e.Kept, tip); err != nil {
				say(fmt.Sprintf("The sandbox's %.100q could not be fetched (%v), and goes with the worktree.", name, err))
			} else {
				say(fmt.Sprintf("The sandbox's %.100q is kept as %s%.12s.", name, keptPrefix, tip))
			}
		}
		return ctx.Err()
	})
}

// privateTips returns the private directory's git branches and stashes.
func (r *repository) privateTips() map[string]string {
	packed, _ := r.private.read("packed-refs", maxCopied)
	tips := references(string(packed))
	maps.DeleteFunc(tips, func(name, _ string) bool { return !strings.HasPrefix(name, "refs/heads/") })
	_ = r.private.in(func(root *os.Root) error {
		return fs.WalkDir(root.FS(), "refs/heads", func(name string, entry fs.DirEntry, err error) error {
			if err == nil && entry.Type().IsRegular() {
				tips[name] = cmp.Or(r.privateTip(name), tips[name])
			}
			return nil
		})
	})
	log, _ := r.private.read("logs/refs/stash", maxCopied)
	for i, line := range strings.Split(string(log), "\n") {
		if fields := strings.Fields(line); len(fields) > 1 {
			tips[fmt.Sprint("stash ", i+1)] = objectID.FindString(fields[1])
		}
	}
	return tips
}
