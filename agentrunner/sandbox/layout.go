package sandbox

import (
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"sync"
)

// access is what a sandbox has at a path.
type access int

const (
	// readable and writable show a file or folder of the machine.
	readable access = iota + 1
	writable
	// private is a writable folder that Operator keeps for sandboxes, and may make mount points in.
	private
	// scratch is writable, and gone with the command.
	scratch
	// hidden covers what would otherwise show.
	hidden
	// linked is a symbolic link to source.
	linked
)

type mount struct {
	access       access
	path, source string
	// was is what lay at a guarded path when the sandbox opened.
	was fs.FileInfo
}

// layout is a sandbox's file system. The mount with the longest path decides.
type layout struct {
	mounts map[string]mount
	// hostile are the folders in which a sandbox may have planted a link.
	hostile []string
}

var systemPaths = []string{"/usr", "/etc", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/nix/store", "/gnu/store",
	"/sys/devices/system/cpu", "/sys/fs/cgroup", "/sys/kernel/mm"}

// systemSecrets are what /etc keeps from other users, and root or a group's member could read.
var systemSecrets = sync.OnceValue(func() (paths []string) {
	_ = filepath.WalkDir("/etc", func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.Type() == fs.ModeSymlink {
			return nil
		}
		if info, err := entry.Info(); err == nil && (info.Mode()&0o004 == 0 || info.Mode()&fs.ModeSocket != 0) {
			if paths = append(paths, path); entry.IsDir() {
				return fs.SkipDir
			}
		}
		return nil
	})
	return paths
})

func systemLayout(hostile ...string) *layout {
	l := &layout{mounts: map[string]mount{}}
	for _, path := range systemPaths {
		l.expose(path)
	}
	l.hostile = hostile
	return l
}

func (l *layout) add(access access, path, source string) {
	l.mounts[path] = mount{access: access, path: path, source: source}
}

// around returns the mount that a path lies in, or is.
func (l *layout) around(path string) mount {
	for ; len(path) > 1; path = filepath.Dir(path) {
		if m, ok := l.mounts[path]; ok {
			return m
		}
	}
	return mount{}
}

// shows reports whether the machine's own file at a path is there inside.
func (l *layout) shows(path string) bool {
	m := l.around(path)
	return (m.access == readable || m.access == writable) && m.path == m.source
}

// hide covers a path if it would show.
func (l *layout) hide(path string) {
	if l.shows(path) && exists(path) {
		l.add(hidden, path, "")
	}
}

func (l *layout) isHostile(path string) bool {
	return slices.ContainsFunc(l.hostile, func(dir string) bool { return within(dir, path) })
}

// follow returns where a path leads, and the links on the way. It follows none that a sandbox could have made.
func (l *layout) follow(path string) (real string, links []mount, err error) {
	if path == "/" || !filepath.IsAbs(path) {
		return "/", nil, nil
	}
	for range 40 {
		parent, above, err := l.follow(filepath.Dir(path))
		if err != nil {
			return "", nil, err
		}
		path, links = filepath.Join(parent, filepath.Base(path)), append(links, above...)
		if info, err := os.Lstat(path); err != nil || info.Mode()&fs.ModeSymlink == 0 {
			return path, links, err
		}
		if l.isHostile(path) {
			return "", nil, fmt.Errorf("%s is a link in a place that a sandbox can write", path)
		}
		target, err := os.Readlink(path)
		if err == nil {
			_, err = os.Stat(path) // which ends a loop
		}
		if err != nil {
			return "", nil, err
		}
		links = append(links, mount{access: linked, path: path, source: target})
		path = absolute(parent, target)
	}
	return "", nil, fmt.Errorf("%s has too many links", path)
}

func absolute(dir, path string) string {
	if filepath.IsAbs(path) {
		return filepath.Clean(path)
	}
	return filepath.Join(dir, path)
}

// link repeats inside the links on a path's way, and returns where it leads, or "".
func (l *layout) link(path string) string {
	real, links, err := l.follow(filepath.Clean(path))
	if err != nil || real == "/" {
		return ""
	}
	for _, link := range links {
		if _, taken := l.mounts[link.path]; !taken {
			l.mounts[link.path] = link
		}
	}
	return real
}

// expose makes a path readable if it exists, and returns where it leads. It never replaces a mount, nor shows what holds the home directory.
func (l *layout) expose(path string) string {
	real := l.link(path)
	for _, m := range l.mounts {
		if m.path == real || m.access == private && within(real, m.path) {
			return real
		}
	}
	if real != "" && l.around(real).access != readable {
		l.add(readable, real, real)
	}
	return real
}

// sorted returns the mounts that have to be made, each after those around it.
func (l *layout) sorted() (mounts []mount) {
	for _, path := range slices.Sorted(maps.Keys(l.mounts)) {
		if m := l.mounts[path]; m.access != linked || !l.shows(filepath.Dir(path)) {
			mounts = append(mounts, m)
		}
	}
	return mounts
}

// arguments returns bubblewrap's arguments, and the mounts with what each should turn out to be.
func (l *layout) arguments() (args []string, mounts []mount, err error) {
	args = []string{"--unshare-all", "--unshare-user", "--cap-drop", "ALL", "--die-with-parent"}
	var last []string
	for _, m := range l.sorted() {
		if m.access != linked && m.access != scratch {
			source := m.source
			if m.access == hidden {
				source = m.path
			}
			if m.was, err = identify(source); err != nil {
				return nil, nil, err
			}
		}
		outer := l.around(filepath.Dir(m.path))
		if outer.access == private {
			if err := tree(outer.source).in(func(root *os.Root) error { return makePoint(root, m.path[len(outer.path)+1:], m) }); err != nil {
				return nil, nil, fmt.Errorf("cannot make room for %s: %w", m.path, err)
			}
		}
		switch {
		case m.access == linked && outer.access != private:
			args = append(args, "--symlink", m.source, m.path)
		case m.access == readable:
			args = append(args, "--ro-bind", m.source, m.path)
		case m.access == writable || m.access == private:
			args = append(args, "--bind", m.source, m.path)
		case m.access == scratch:
			args = append(args, "--tmpfs", m.path)
		case m.access == hidden && m.was.IsDir():
			args, last, m.was = append(args, "--tmpfs", m.path), append(last, "--remount-ro", m.path), nil
		case m.access == hidden:
			// It cannot be opened there, and programs that look for an optional file take it for none.
			args, m.was = append(args, "--ro-bind", os.DevNull, m.path), nil
		}
		if m.access != linked {
			mounts = append(mounts, m)
		}
	}
	return append(args, last...), mounts, nil
}

// makePoint makes a mount point, or the link itself, in a private folder. It leaves one that is
// there, since removing it would undo the mounts of the other sandboxes that use it.
func makePoint(root *os.Root, name string, m mount) error {
	if m.access != linked && (m.was == nil || m.was.IsDir()) {
		return makeFolders(root, name)
	}
	if err := makeFolders(root, filepath.Dir(name)); err != nil {
		return err
	}
	target, _ := root.Readlink(name)
	if info, err := root.Lstat(name); err == nil && (m.access == linked && target == m.source || m.access != linked && info.Mode().IsRegular()) {
		return nil
	}
	err := root.RemoveAll(name)
	if err == nil && m.access == linked {
		err = root.Symlink(m.source, name)
	} else if err == nil {
		var f *os.File
		if f, err = root.OpenFile(name, os.O_CREATE|os.O_EXCL, 0o600); err == nil {
			f.Close()
		}
	}
	if os.IsExist(err) { // another sandbox is opening too
		return nil
	}
	return err
}

// verify checks each mount from inside. Bubblewrap goes by names, and another
// sandbox could have swapped one for a link while it worked.
func verify(root *os.File, mounts []mount) error {
	for _, m := range mounts {
		is, err := mounted(root, m.path)
		if err != nil {
			return err
		}
		if m.was != nil && !os.SameFile(m.was, is) {
			return fmt.Errorf("%s was replaced while the sandbox opened; try again", m.path)
		}
	}
	return nil
}
