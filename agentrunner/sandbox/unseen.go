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
	"unicode/utf8"

	"operator/store/filelock"
)

const (
	ledgerFile = "ledger.json"
	// activeFile is locked by each open sandbox of a workspace.
	activeFile = "active"
	// maxShown bounds the text of one Novelty.
	maxShown = 32 << 10
)

// ledger records which of a workspace's settings and repositories a sandbox has made. No mount can prevent a new one.
type ledger struct {
	Root string
	// Also are further paths that count as settings.
	Also []string
	// Before has the marks from before a sandbox ran. It is nil once all have closed and been accounted for.
	Before map[string]string
	// Unseen has the marks of what has differed since, and no person has seen.
	Unseen map[string]string
	// Relinked are those of the Unseen that were links, and lead elsewhere or are gone. No mount can hold a link in place.
	Relinked []string
	// GitDir is true if the workspace had a repository of its own, which the sandbox never sees.
	GitDir bool
}

// account compares the workspace with how it was.
func (l *ledger) account(now map[string]string, active bool) {
	own, unseen := filepath.Join(l.Root, ".git"), map[string]string{}
	for path, mark := range now {
		if _, already := l.Unseen[path]; already || l.Before != nil && l.Before[path] != mark && (path != own || !l.GitDir) {
			unseen[path] = mark
		}
	}
	for path, was := range l.Before {
		if link, _, _ := strings.Cut(was, "\x00"); strings.HasPrefix(was, linkMark) && !strings.HasPrefix(now[path], link+"\x00") && !slices.Contains(l.Relinked, path) {
			l.Relinked = append(l.Relinked, path)
		}
	}
	for _, path := range l.Relinked {
		unseen[path] = cmp.Or(now[path], goneMark)
	}
	if l.Before, l.Unseen = nil, unseen; active {
		_, made := unseen[own]
		l.Before, l.GitDir = now, l.GitDir && !made
	}
}

// withLedger changes a workspace's ledger, if a sandbox has ever worked there.
func withLedger(ctx context.Context, stateDir, root string, change func(l *ledger, active string) error) error {
	work := folder(stateDir, "work", root)
	lock, err := filelock.Folder(ctx, work)
	if err != nil {
		return ignoreMissing(err)
	}
	defer filelock.Release(lock)
	l := ledger{Root: root}
	if err := load(filepath.Join(work, ledgerFile), &l); err != nil {
		return err
	}
	was := fmt.Sprint(l, l.Before == nil)
	if err := change(&l, filepath.Join(work, activeFile)); err != nil || was == fmt.Sprint(l, l.Before == nil) {
		return err
	}
	return save(filepath.Join(work, ledgerFile), l)
}

// settle accounts for the workspace as it is now, unless nothing can have changed.
func (l *ledger) settle(active string) error {
	if l.Before != nil || len(l.Unseen) > 0 {
		l.account(scan(l.Root, l.Also, nil).marks, held(active))
	}
	return nil
}

// watch is an open sandbox's part in its workspace's ledger.
type watch struct {
	stateDir, root string
	active         *os.File
}

func startWatch(ctx context.Context, stateDir, root string, also []string, marks map[string]string) (w *watch, now ledger, err error) {
	if err := os.MkdirAll(folder(stateDir, "work", root), 0o700); err != nil {
		return nil, now, err
	}
	err = withLedger(ctx, stateDir, root, func(l *ledger, active string) error {
		file, err := filelock.File(ctx, active, filelock.Shared)
		if err != nil {
			return err
		}
		w = &watch{stateDir, root, file}
		for _, path := range l.Also {
			if exists(path) {
				marks[path] = mark(root, path)
			}
		}
		for _, path := range also {
			if !slices.Contains(l.Also, path) {
				if l.Also = append(l.Also, path); l.Before != nil {
					l.Before[path] = marks[path]
				}
			}
		}
		if l.Before == nil {
			l.GitDir = exists(filepath.Join(root, ".git"))
		}
		l.account(marks, true)
		now = *l
		return nil
	})
	return w, now, err
}

func (w *watch) end(ctx context.Context) error {
	filelock.Release(w.active)
	return withLedger(ctx, w.stateDir, w.root, (*ledger).settle)
}

// Worked reports whether a sandbox has been open in a workspace at or above a directory, whose code may therefore be a sandbox's.
func Worked(stateDir, dir string) bool {
	return len(dir) > 1 && (exists(folder(stateDir, "work", dir)) || Worked(stateDir, filepath.Dir(dir)))
}

// Watch has write put files that a sandbox may have made into a workspace. The settings among them wait to be seen, like a sandbox's own.
func Watch(ctx context.Context, stateDir, root string, write func() error) error {
	w, _, err := startWatch(ctx, stateDir, root, nil, scan(root, nil, nil).marks)
	if err == nil {
		err = write()
	}
	if w != nil {
		err = cmp.Or(err, w.end(ctx))
	}
	return err
}

// Novelty is a settings file or folder, or a repository, that appeared or changed while a sandbox was open.
type Novelty struct {
	Path       string
	Repository bool
	// Text shows its files to a person.
	Text string

	root, mark string
	relinked   bool
}

// Decides reports whether it bears on what a sandbox in a directory would show: it would be
// taken for the repository there, or was a link to a secret or to the rules that name those.
func (n Novelty) Decides(dir string) bool {
	return n.relinked || filepath.Base(n.Path) == ".git" && within(filepath.Dir(n.Path), dir)
}

// Unseen returns what no person has seen yet in the workspaces at and above a directory.
// Nothing may run there unconfined while there is any: no agent, hook or filter, and no git in such a repository.
func Unseen(ctx context.Context, stateDir, dir string) (all []Novelty, err error) {
	for root := dir; len(root) > 1 && err == nil; root = filepath.Dir(root) {
		err = withLedger(ctx, stateDir, root, func(l *ledger, active string) error {
			err := l.settle(active)
			for _, path := range slices.Sorted(maps.Keys(l.Unseen)) {
				n := Novelty{Path: path, Repository: strings.HasPrefix(l.Unseen[path], repositoryMark), root: root, mark: l.Unseen[path], relinked: slices.Contains(l.Relinked, path)}
				n.Text = n.show()
				all = append(all, n)
			}
			return err
		})
	}
	return all, err
}

// Seen records that a person has accepted these, as Unseen returned them. One that has changed again stays unseen.
func Seen(ctx context.Context, stateDir string, novelties []Novelty) (err error) {
	for _, n := range novelties {
		err = cmp.Or(err, withLedger(ctx, stateDir, n.root, func(l *ledger, _ string) error {
			if l.Unseen[n.Path] == n.mark {
				delete(l.Unseen, n.Path)
				l.Relinked = slices.DeleteFunc(l.Relinked, func(path string) bool { return path == n.Path })
			}
			return nil
		}))
	}
	return err
}

func (n Novelty) show() string {
	tops := []string{n.Path}
	if info, err := os.Lstat(n.Path); err == nil && info.IsDir() && n.Repository {
		tops = nil
		for _, part := range repositoryParts {
			tops = append(tops, filepath.Join(n.Path, part))
		}
	}
	var text strings.Builder
	for _, top := range tops {
		_ = filepath.WalkDir(top, func(path string, entry fs.DirEntry, err error) error {
			if entry == nil || err == nil && (entry.IsDir() || n.Repository && strings.HasSuffix(path, ".sample")) {
				return nil
			}
			if text.Len() > maxShown {
				text.WriteString("There is more in " + top + "; look at it yourself.\n")
				return fs.SkipAll
			}
			data, err := tree("/").read(path, maxShown)
			if target, _ := os.Readlink(path); target != "" {
				data = []byte("(a link to " + target + ")")
			} else if err != nil || !utf8.Valid(data) {
				data = []byte("(it cannot be shown here; look at it yourself)")
			}
			fmt.Fprintf(&text, "==> %s\n%s\n\n", path, strings.TrimRight(string(data), "\n"))
			return nil
		})
	}
	return cmp.Or(text.String(), "==> "+n.Path+"\n(empty, or gone)\n\n")
}

// Astray reports whether a link leads a directory out of a workspace in which a sandbox could have made that link.
func Astray(stateDir, dir string) bool {
	real := RealPath(dir)
	for root := filepath.Dir(dir); real != dir && len(root) > 1; root = filepath.Dir(root) {
		if outer := RealPath(root); !within(outer, real) && exists(folder(stateDir, "work", outer)) {
			return true
		}
	}
	return false
}
