package gate

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"unicode"
)

// Editable reports whether the permission mode edits covers writing to all of
// paths, which are absolute or relative to dir. Each must be an ordinary file,
// present or new, that lies inside dir once symlinks are resolved, has no
// dot-name below dir, and is not in a protected folder.
func Editable(dir string, paths []string, protected ...string) bool {
	root, err := filepath.EvalSymlinks(dir)
	if err != nil || !filepath.IsAbs(dir) || len(paths) == 0 {
		return false
	}
	guarded := guardedPaths(protected)
	for _, path := range paths {
		if ambiguous(path) {
			return false
		}
		if !filepath.IsAbs(path) {
			path = filepath.Join(dir, path)
		}
		target, ok := resolve(filepath.Clean(path))
		if !ok || !visibleBelow(root, target) || !ordinary(target) {
			return false
		}
		// The name counts as well as the target: .env may be a link to a plain name.
		if !visibleBelow(dir, path) && !visibleBelow(root, path) {
			return false
		}
		if slices.ContainsFunc(guarded, func(g string) bool { return within(g, target) }) {
			return false
		}
	}
	return true
}

// ambiguous reports whether an agent might take path for another file than we
// do: some trim spaces, expand ~, or remove .. before following symlinks.
func ambiguous(path string) bool {
	return path == "" || path != strings.TrimSpace(path) || path[0] == '~' ||
		slices.Contains(strings.Split(path, "/"), "..") ||
		strings.ContainsFunc(path, func(r rune) bool { return !unicode.IsPrint(r) })
}

// resolve follows the symlinks in as much of a clean path as exists. It fails
// at a dangling one.
func resolve(path string) (string, bool) {
	if _, err := os.Lstat(path); errors.Is(err, fs.ErrNotExist) && path != filepath.Dir(path) {
		parent, ok := resolve(filepath.Dir(path))
		return filepath.Join(parent, filepath.Base(path)), ok
	}
	resolved, err := filepath.EvalSymlinks(path)
	return resolved, err == nil
}

// visibleBelow reports whether path is below dir with no dot-name in between.
func visibleBelow(dir, path string) bool {
	rel, err := filepath.Rel(dir, path)
	return err == nil && !strings.Contains("/"+rel, "/.")
}

// ordinary rules out directories, devices, and files that a hard link makes
// visible somewhere else.
func ordinary(path string) bool {
	info, err := os.Lstat(path)
	if err != nil {
		return errors.Is(err, fs.ErrNotExist)
	}
	stat, ok := info.Sys().(*syscall.Stat_t)
	return ok && info.Mode().IsRegular() && stat.Nlink == 1
}

// guardedPaths resolves the protected folders and the top two levels of their
// contents, which a dotfile manager may have linked into a repository.
func guardedPaths(protected []string) []string {
	var guarded []string
	for _, dir := range protected {
		if dir == "" {
			continue
		}
		dir, _ = filepath.Abs(dir)
		top, _ := fs.Glob(os.DirFS(dir), "*")
		second, _ := fs.Glob(os.DirFS(dir), "*/*")
		for _, name := range slices.Concat([]string{"."}, top, second) {
			if path, ok := resolve(filepath.Join(dir, name)); ok {
				guarded = append(guarded, path)
			}
		}
	}
	return guarded
}

// within ignores case, as the usual macOS file system does.
func within(dir, path string) bool {
	return strings.HasPrefix(strings.ToLower(path)+"/", strings.ToLower(strings.TrimSuffix(dir, "/"))+"/")
}
