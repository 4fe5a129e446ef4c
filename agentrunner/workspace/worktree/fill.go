package worktree

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"

	"operator/agentrunner/textfile"
)

// includeFile lists, as a .gitignore would, the ignored files that each worktree gets a copy of.
const includeFile = ".worktreeinclude"

// copiesFile names those copies, in git's record of a worktree.
const copiesFile = "operator-copies"

// fill gives a new worktree its files, as far as can be as the checkout has them. Nothing is fetched.
func (r *repository) fill(ctx context.Context, t Tree) error {
	if err := copyKeys(ctx, r.checkout, r.record); err != nil {
		return err
	}
	g, err := r.gitIn(ctx, t)
	if err != nil {
		return err
	}
	if err := g.run(ctx, "read-tree", "--reset", "-u", "HEAD"); err != nil {
		return err
	}
	p := progress{Stage: Fresh, Warnings: fillSubmodules(ctx, t.Repo, g, r.record)}
	if err := r.include(ctx, g); err != nil {
		p.Warnings = append(p.Warnings, fmt.Sprintf("Not all that %s lists was copied: %v.", includeFile, err))
	}
	return cmp.Or(ctx.Err(), p.write(r.record))
}

// fillSubmodules clones, from the checkout's own copies, the submodules that are filled there.
func fillSubmodules(ctx context.Context, checkout string, g git, gitDir string) (warnings []string) {
	if !exists(filepath.Join(g.dir, ".gitmodules")) {
		return nil
	}
	entries, err := g.list(ctx, "ls-files", "-z", "--stage")
	if err != nil {
		return []string{fmt.Sprintf("The submodules of %s are empty: %v.", g.dir, err)}
	}
	for _, entry := range entries {
		link, isLink := strings.CutPrefix(entry, "160000 ")
		commit, _, _ := strings.Cut(link, " ")
		_, path, _ := strings.Cut(link, "\t")
		from, to, modules := filepath.Join(checkout, path), filepath.Join(g.dir, path), filepath.Join(gitDir, "modules", path)
		if !isLink || !exists(filepath.Join(from, ".git")) {
			continue
		}
		sub, err := cloneSubmodule(ctx, from, to, modules, commit, g.lock)
		if err != nil {
			err = errors.Join(err, os.RemoveAll(to), os.RemoveAll(modules), os.Mkdir(to, 0o777))
			warnings = append(warnings, fmt.Sprintf(`The submodule %s is empty; "git submodule update" fetches it (%v).`, path, err))
			continue
		}
		warnings = append(warnings, fillSubmodules(ctx, from, sub, modules)...)
	}
	return warnings
}

// cloneSubmodule shares objects by hard links, and takes nothing of the source's config but its address.
func cloneSubmodule(ctx context.Context, from, to, gitDir, commit string, lock *os.File) (sub git, err error) {
	source, err := newGit(ctx, from, lock, "GIT_CEILING_DIRECTORIES="+filepath.Dir(from))
	if err != nil {
		return sub, err
	}
	common, err := source.text(ctx, "rev-parse", "--path-format=absolute", "--git-common-dir")
	if err = cmp.Or(err, os.MkdirAll(filepath.Dir(gitDir), 0o777)); err != nil {
		return sub, err
	}
	err = source.with("GIT_ALLOW_PROTOCOL=file").run(ctx, "clone", "--quiet", "--no-checkout", "--template=", "--origin=origin", "--separate-git-dir", gitDir, "--", from, to)
	if err != nil {
		return sub, err
	}
	if err := cmp.Or(copyKeys(ctx, source, gitDir), linkAll(filepath.Join(common, "lfs", "objects"), filepath.Join(gitDir, "lfs", "objects"))); err != nil {
		return sub, err
	}
	if sub, err = newGit(ctx, to, lock, "GIT_DIR="+gitDir, "GIT_WORK_TREE="+to); err != nil {
		return sub, err
	}
	kept, _ := source.list(ctx, "config", "--local", "-z", "--get-regexp", `^(remote\.origin\.url|submodule\..*\.(url|active)|filter\.(lfs|git-crypt[^.]*)\.required)$`)
	for _, entry := range kept {
		key, value, _ := strings.Cut(entry, "\n")
		err = cmp.Or(err, sub.run(ctx, "config", "--local", "--", key, value))
		if filter, ok := strings.CutSuffix(key, ".required"); ok { // the agent's own git needs the filter too
			for _, s := range sub.knownFilter(ctx, strings.TrimPrefix(filter, "filter."), nil) {
				if strings.HasPrefix(s.key, filter) {
					err = cmp.Or(err, sub.run(ctx, "config", "--local", "--", s.key, s.value))
				}
			}
		}
	}
	if err != nil {
		return sub, err
	}
	if sub, err = newGit(ctx, to, lock, "GIT_DIR="+gitDir, "GIT_WORK_TREE="+to); err != nil {
		return sub, err
	}
	return sub, cmp.Or(sub.run(ctx, "update-ref", "--no-deref", "HEAD", commit), sub.run(ctx, "read-tree", "--reset", "-u", "HEAD"))
}

// linkAll shares a folder of files that never change, or copies it to another file system.
func linkAll(from, to string) error {
	if !exists(from) {
		return nil
	}
	err := fs.WalkDir(os.DirFS(from), ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return cmp.Or(err, os.MkdirAll(filepath.Join(to, name), 0o777))
		}
		return os.Link(filepath.Join(from, name), filepath.Join(to, name))
	})
	if err != nil {
		return cmp.Or(os.RemoveAll(to), os.CopyFS(to, os.DirFS(from)))
	}
	return nil
}

// include copies what the checkout's list matches and both sides ignore, so that no Merge can commit a copy.
func (r *repository) include(ctx context.Context, g git) error {
	from, err := os.OpenRoot(r.checkout.dir)
	if err != nil {
		return err
	}
	defer from.Close()
	text, err := textfile.ReadFile(from.FS(), includeFile)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	patterns := filepath.Join(r.record, "operator-include")
	if err = cmp.Or(err, os.WriteFile(patterns, []byte(text), 0o600)); err != nil {
		return err
	}
	paths, err := r.checkout.list(ctx, "ls-files", "-z", "--others", "--ignored", "--exclude-from="+patterns)
	for _, side := range []git{r.checkout, g} {
		if err == nil && len(paths) > 0 {
			// The dot keeps a name from being read as a pathspec's magic.
			if paths, err = side.given("./"+strings.Join(paths, "\x00./")+"\x00").list(ctx, "check-ignore", "-z", "--stdin"); saidNo(err) {
				err = nil
			}
		}
	}
	if err != nil {
		return err
	}
	to, err := os.OpenRoot(g.dir)
	if err != nil {
		return err
	}
	defer to.Close()
	for i, path := range paths {
		if paths[i] = filepath.Clean(path); ctx.Err() == nil {
			err = cmp.Or(err, copyFile(from, to, paths[i]))
		}
	}
	return cmp.Or(os.WriteFile(filepath.Join(r.record, copiesFile), []byte(strings.Join(paths, "\x00")), 0o600), err, noteMade(ctx, g, r.record, nil))
}

// copies returns the paths that include has copied.
func (r *repository) copies() map[string]bool {
	data, _ := os.ReadFile(filepath.Join(r.record, copiesFile))
	copies := map[string]bool{}
	for path := range strings.SplitSeq(string(data), "\x00") {
		copies[path] = true
	}
	return copies
}

// copyFile keeps a file's mode and time, by which build tools go. It follows no link, and replaces nothing.
func copyFile(from, to *os.Root, path string) error {
	info, err := from.Lstat(path)
	if err != nil || info.IsDir() { // a folder is a repository of its own
		return err
	}
	if err := to.MkdirAll(filepath.Dir(path), 0o777); err != nil {
		return err
	}
	if target, err := from.Readlink(path); err == nil {
		if beside := filepath.Join(filepath.Dir(path), target); !filepath.IsAbs(target) && !filepath.IsLocal(beside) {
			target = filepath.Join(from.Name(), beside)
		}
		return to.Symlink(target, path)
	}
	source, err := from.OpenFile(path, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return err
	}
	defer source.Close()
	copied, err := to.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, info.Mode().Perm())
	if err != nil {
		return err
	}
	_, err = io.Copy(copied, source)
	return cmp.Or(err, copied.Close(), to.Chtimes(path, info.ModTime(), info.ModTime()))
}
