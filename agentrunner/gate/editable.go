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

	"operator/store/transcript"
)

// Editable reports whether the permission mode edits covers a call: each of its paths
// is a plain file below the agent's directory, with no dot-name on the way.
func Editable(call transcript.Call, p Policy) bool {
	if call.Action != transcript.ActionEdit || p.Remote || len(call.Paths) == 0 {
		return false
	}
	root, err := filepath.EvalSymlinks(p.Dir)
	return call.Own || err == nil && !slices.ContainsFunc(call.Paths, func(name string) bool {
		spelled, target, ok := p.plainFile(name)
		// The name counts as well as the target: .env may be a link to a plain name.
		return !ok || !visibleBelow(root, target) || !visibleBelow(p.Dir, spelled) && !visibleBelow(root, spelled)
	})
}

// editCoveredBy returns a test of whether a rule's pattern grants an edit of a file.
// A dot-name is covered only by a rule that spells it out, and settings by none.
func (p Policy) editCoveredBy(name string) func(pattern string) bool {
	spelled, target, ok := p.plainFile(name)
	return func(pattern string) bool {
		return ok && !slices.ContainsFunc([]string{spelled, target}, func(path string) bool {
			base := ""
			if inside(p.Root, path) {
				base = p.Root
			}
			return !p.covers(pattern, path, false) || settings(base, path) ||
				slices.ContainsFunc(strings.Split(strings.TrimPrefix(path, base), "/"), func(name string) bool {
					return strings.HasPrefix(name, ".") && !slices.Contains(strings.Split(pattern, "/"), name)
				})
		})
	}
}

// plainFile returns a path as it is spelled and where it leads, if that is an ordinary file, present or new, and not protected.
func (p Policy) plainFile(name string) (spelled, target string, ok bool) {
	if p.Remote || ambiguous(name) {
		return "", "", false
	}
	spelled = absolute(p.Dir, name)
	target, ok = resolve(spelled)
	return spelled, target, ok && ordinary(target) && !slices.ContainsFunc(p.Protected, func(path string) bool { return within(path, target) })
}

// ambiguous reports whether an agent might take path for another file than we
// do: some trim spaces, expand ~, or remove .. before following symlinks.
func ambiguous(path string) bool {
	return path == "" || path != strings.TrimSpace(path) || path[0] == '~' ||
		slices.Contains(strings.Split(path, "/"), "..") ||
		strings.ContainsFunc(path, func(r rune) bool { return !unicode.IsPrint(r) })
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

// Protect returns Policy.Protected for folders: it resolves them and the links directly in them,
// which a dotfile manager may have pointed into a repository.
func Protect(folders ...string) []string {
	var guarded []string
	for _, dir := range folders {
		if dir == "" {
			continue
		}
		dir, _ = filepath.Abs(dir)
		paths := []string{dir}
		entries, _ := os.ReadDir(dir)
		for _, entry := range entries {
			if entry.Type()&fs.ModeSymlink != 0 {
				paths = append(paths, filepath.Join(dir, entry.Name()))
			}
		}
		for _, path := range paths {
			if path, ok := resolve(path); ok {
				guarded = append(guarded, path)
			}
		}
	}
	return guarded
}
