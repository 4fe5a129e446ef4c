package worktree

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"slices"
	"strings"
)

// Clear removes a worktree whose commit work has landed. Whatever that commit does not hold is first moved to
// the folder keep, on the same file system, and returned: ignored files, those that git was told
// not to look at, inner repositories, and anything written since. A git branch with later commits stays.
func (t Tree) Clear(ctx context.Context, work, keep string) (kept []string, err error) {
	if exists(t.Path) && !exists(filepath.Join(t.Repo, ".git")) { // nothing can be proved without the repository
		return moveAside(filepath.Dir(t.Path), []string{filepath.Base(t.Path)}, keep)
	}
	later := false
	err = t.locked(ctx, func(r *repository) error {
		work = cmp.Or(work, t.ref())
		if tip, err := r.checkout.resolve(ctx, t.ref()); err != nil {
			return err
		} else if tip != "" {
			landed, _ := r.checkout.contains(ctx, work, tip)
			later = !landed
		}
		g, err := r.worktree(ctx, t)
		if errors.Is(err, ErrGone) {
			return nil
		} else if err != nil {
			return err
		}
		r.dropMade(t)
		paths, err := leftovers(ctx, g, work)
		if err != nil {
			return err
		}
		// A copy of the checkout's own file, such as .env, exists elsewhere.
		paths = slices.DeleteFunc(paths, func(name string) bool { return sameFile(t.Path, t.Repo, name) })
		if kept, err = moveAside(t.Path, paths, keep); err != nil {
			return err
		}
		modules, err := moveAside(r.record, r.unsharedModules(ctx), keep)
		if kept = append(kept, modules...); err != nil || !later {
			return err
		}
		return r.removeFiles(t)
	})
	if err != nil || later {
		return kept, err
	}
	return kept, t.Remove(ctx)
}

// leftovers walks the disk, and returns all that is not exactly what a commit has there. It
// believes neither the index nor the ignore rules, since either can hide a file.
func leftovers(ctx context.Context, g git, commit string) (paths []string, err error) {
	scratch, err := os.MkdirTemp("", "operator-index")
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(scratch)
	g = g.with("GIT_INDEX_FILE=" + filepath.Join(scratch, "index"))
	plain := []string{"-c", "core.ignoreStat=false", "-c", "core.splitIndex=false", "-c", "core.sparseCheckout=false"}
	if err := g.run(ctx, append(plain, "read-tree", commit)...); err != nil {
		return nil, err
	}
	if err := g.run(ctx, append(plain, "update-index", "-q", "--ignore-submodules", "--refresh")...); err != nil {
		return nil, err
	}
	differing, err := g.list(ctx, append(plain, "diff-files", "--name-only", "--ignore-submodules=all", "-z")...)
	if err != nil {
		return nil, err
	}
	entries, err := g.list(ctx, "ls-files", "--stage", "-z")
	if err != nil {
		return nil, err
	}
	files, folders, submodules := map[string]bool{}, map[string]bool{".": true}, map[string]string{}
	for _, entry := range entries {
		info, name, _ := strings.Cut(entry, "\t")
		if fields := strings.Fields(info); fields[0] == submoduleMode {
			submodules[name] = fields[1]
		} else {
			files[name] = true
		}
		for dir := path.Dir(name); !folders[dir]; dir = path.Dir(dir) {
			folders[dir] = true
		}
	}
	for _, name := range differing {
		delete(files, name)
	}
	var walk func(dir string) error
	walk = func(dir string) error {
		children, err := os.ReadDir(filepath.Join(g.dir, dir))
		for _, child := range children {
			switch name := path.Join(dir, child.Name()); {
			case name == ".git" && child.Type().IsRegular(), files[name] && !child.IsDir():
			case folders[name] && child.IsDir():
				err = cmp.Or(err, walk(name))
			case submodules[name] != "" && child.IsDir() && pristine(ctx, g, name, submodules[name]):
			case holdsFiles(filepath.Join(g.dir, name)):
				paths = append(paths, name)
			}
		}
		return err
	}
	err = walk(".")
	return paths, err
}

// pristine reports whether a submodule's folder has its commit's files and nothing else.
func pristine(ctx context.Context, parent git, name, commit string) bool {
	dir := filepath.Join(parent.dir, name)
	if info, err := os.Lstat(filepath.Join(dir, ".git")); err != nil || !info.Mode().IsRegular() {
		return false
	}
	g, err := parent.submodule(ctx, name)
	if err != nil {
		return false
	}
	paths, err := leftovers(ctx, g, commit)
	return err == nil && len(paths) == 0
}

// unsharedModules returns the submodules' repositories, which go with git's folder for the worktree, if one has commits of its own.
func (r *repository) unsharedModules(ctx context.Context) []string {
	unshared := false
	_ = filepath.WalkDir(filepath.Join(r.record, "modules"), func(dir string, entry fs.DirEntry, err error) error {
		if err != nil || !entry.IsDir() {
			return nil
		}
		if entry.Name() != "modules" && exists(filepath.Join(dir, "..", "objects")) {
			return fs.SkipDir
		}
		if exists(filepath.Join(dir, "objects")) && exists(filepath.Join(dir, "HEAD")) {
			g, err := newGit(ctx, dir, r.checkout.lock, "GIT_DIR="+dir, "GIT_WORK_TREE="+dir)
			own := ""
			if err == nil {
				own, err = g.text(ctx, "rev-list", "--max-count=1", "--branches", "--glob=refs/stas[h]", "--not", "--remotes")
			}
			unshared = unshared || err != nil || own != ""
		}
		return nil
	})
	if unshared {
		return []string{"modules"}
	}
	return nil
}

// holdsFiles is false only for a folder with nothing but folders in it, and for what does not exist.
func holdsFiles(name string) bool {
	if !exists(name) {
		return false
	}
	return filepath.WalkDir(name, func(_ string, entry fs.DirEntry, err error) error {
		if err != nil || !entry.IsDir() {
			return fs.ErrExist
		}
		return nil
	}) != nil
}

// sameFile compares a small, regular file in two folders.
func sameFile(a, b, name string) bool {
	var texts [2]string
	for i, root := range []string{a, b} {
		file := filepath.Join(realPath(root), name)
		if info, err := os.Lstat(file); err != nil || !info.Mode().IsRegular() || info.Size() > 1<<20 || realPath(file) != file {
			return false
		}
		data, err := os.ReadFile(file)
		if texts[i] = string(data); err != nil {
			return false
		}
	}
	return texts[0] == texts[1]
}

// moveAside returns the paths that it moved, from to. It replaces nothing there, and follows no link that it moved earlier.
func moveAside(from string, paths []string, to string) (moved []string, err error) {
	if len(paths) == 0 {
		return nil, nil
	}
	within := to
	if holdsFiles(to) {
		if within, err = os.MkdirTemp(to, "more-"); err != nil {
			return nil, err
		}
	}
	for _, name := range paths {
		source, target := filepath.Join(from, name), filepath.Join(within, name)
		if err := os.MkdirAll(filepath.Dir(target), 0o700); err != nil {
			return moved, err
		}
		if os.Rename(source, target) != nil {
			// Git's folder may be on another disk, and a folder that a build made read-only cannot be renamed.
			if out, err := exec.Command("cp", "-RPp", "--", source, target).CombinedOutput(); err != nil {
				return moved, fmt.Errorf("cannot move %s: %w: %.300s", source, err, out)
			}
		}
		moved = append(moved, strings.TrimPrefix(target, to+"/"))
	}
	return moved, nil
}
