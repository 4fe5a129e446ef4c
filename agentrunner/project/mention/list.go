package mention

import (
	"context"
	"io"
	"io/fs"
	"os"
	"path"
	"strings"

	"operator/agentrunner/driver"
	"operator/agentrunner/project/locate"
	"operator/agentrunner/workspace/worktree"
	"operator/store"
)

const (
	maxFiles = 500_000
	// maxWalked is for a folder outside git, which may be a whole home directory.
	maxWalked = 100_000
	maxRemote = 32 << 20
)

// A repository's own settings must not make git run a program.
const remoteListing = `git -c core.fsmonitor=false ls-files -z --cached --others --exclude-standard 2>/dev/null ||
	find . -type d \( -name '.?*' -o -name node_modules \) -prune -o ! -type d -print0`

// list returns the files below a folder: in git those that it does not ignore, and elsewhere those outside hidden folders and node_modules.
func (c *Completer) list(ctx context.Context, at store.Place) ([]string, error) {
	switch {
	case at.Host != "":
		return c.listRemote(ctx, at)
	case locate.Dir(at.Dir).GitDir != "":
		// A folder that git ignores whole, or a repository that it refuses, is still a folder of files.
		if files, _ := worktree.Files(ctx, at.Dir, true); len(files) > 0 {
			return files, nil
		}
	}
	return walk(ctx, os.DirFS(at.Dir)), nil
}

// walk goes level by level, so that what a limit leaves out is what lies deepest.
func walk(ctx context.Context, root fs.FS) (files []string) {
	for dirs := []string{"."}; len(dirs) > 0 && len(files) < maxWalked && ctx.Err() == nil; dirs = dirs[1:] {
		entries, _ := fs.ReadDir(root, dirs[0])
		for _, entry := range entries {
			if name := entry.Name(); !entry.IsDir() {
				files = append(files, path.Join(dirs[0], name))
			} else if name[0] != '.' && name != "node_modules" {
				dirs = append(dirs, path.Join(dirs[0], name))
			}
		}
	}
	return files
}

func (c *Completer) listRemote(ctx context.Context, at store.Place) (files []string, err error) {
	ssh, err := c.machine.Dial(at)
	if err != nil {
		return nil, err
	}
	defer ssh.Close()
	if _, err := ssh.Preflight(ctx, "find"); err != nil {
		return nil, err
	}
	process, err := ssh.Start(ctx, driver.Command{Script: remoteListing})
	if err != nil {
		return nil, err
	}
	defer process.Close()
	output, err := io.ReadAll(io.LimitReader(process, maxRemote))
	names := strings.Split(string(output), "\x00")
	for _, name := range names[:len(names)-1] {
		files = append(files, strings.TrimPrefix(name, "./"))
	}
	return files, err
}
