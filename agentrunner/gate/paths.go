package gate

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/bmatcuk/doublestar/v4"
)

func absolute(dir, name string) string {
	if filepath.IsAbs(name) {
		return filepath.Clean(name)
	}
	return filepath.Join(dir, name)
}

func inside(dir, path string) bool {
	return strings.HasPrefix(path+"/", strings.TrimSuffix(dir, "/")+"/")
}

// within ignores case, as the usual macOS file system does.
func within(dir, path string) bool { return inside(strings.ToLower(dir), strings.ToLower(path)) }

func exists(path string) bool {
	_, err := os.Lstat(path)
	return !errors.Is(err, fs.ErrNotExist)
}

// resolve follows the symlinks in as much of a clean path as exists. It fails
// at a dangling one.
func resolve(path string) (string, bool) {
	// An argument that is too long for a name is only text.
	if _, err := os.Lstat(path); (errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENAMETOOLONG) && len(filepath.Base(path)) > 255) && path != filepath.Dir(path) {
		parent, ok := resolve(filepath.Dir(path))
		return filepath.Join(parent, filepath.Base(path)), ok
	}
	resolved, err := filepath.EvalSymlinks(path)
	return resolved, err == nil
}

// covers reports whether a rule's pattern names a clean absolute path, or a folder above it.
func (p Policy) covers(pattern, path string, anyCase bool) bool {
	base := p.Root
	if rest, ok := strings.CutPrefix(pattern, "~/"); ok {
		base, pattern = p.Home, rest
	} else if rest, ok := strings.CutPrefix(pattern, "/"); ok {
		base, pattern = "/", rest
	}
	if anyCase {
		base, pattern, path = strings.ToLower(base), strings.ToLower(pattern), strings.ToLower(path)
	}
	if base == "" || !inside(base, path) {
		return false
	}
	name := strings.TrimPrefix(strings.TrimPrefix(path, base), "/")
	pattern = filepath.Clean(pattern)
	return pattern == "." || inside(pattern, name) || doublestar.MatchUnvalidated(pattern, name) || doublestar.MatchUnvalidated(pattern+"/**", name)
}

// Secret reports whether a clean absolute path is among the Secrets.
func (p Policy) Secret(path string) bool {
	return slices.ContainsFunc(p.Secrets, func(pattern string) bool { return p.covers(pattern, path, true) })
}

// settings reports whether a path is git's own or an agent's, where a write can make something run.
func settings(root, path string) bool {
	return slices.ContainsFunc(strings.Split(strings.ToLower(strings.TrimPrefix(path, root)), "/"), func(name string) bool {
		return slices.Contains([]string{".git", ".claude", ".codex", ".gemini", ".agents", ".operator", ".mcp.json"}, name)
	})
}

// readable returns where a command's operand leads, if that is in the workspace and neither a secret nor Operator's own.
func (p Policy) readable(dir, name string) (string, bool) {
	spelled := absolute(dir, name)
	target, ok := resolve(spelled)
	// Cleaning would take .. after a link for the folder that holds the link.
	ok = ok && !climbsLate.MatchString(name) && !strings.HasPrefix(name, "~/") && inside(p.Root, target)
	return target, ok && !p.Secret(spelled) && !p.Secret(target) && !slices.ContainsFunc(p.Protected, func(folder string) bool {
		return within(folder, target) && !strings.EqualFold(folder, target)
	})
}

// maxWalk bounds the search for secrets below a folder. Past it, a person is asked.
const maxWalk = 5000

// noSecretBelow reports whether everything below a folder of the workspace may be read.
func (p Policy) noSecretBelow(dir string) bool {
	for _, path := range p.Protected {
		if info, err := os.Stat(path); err == nil && info.IsDir() && within(dir, path) {
			return false
		}
	}
	wild := false
	for _, pattern := range p.Secrets {
		if strings.ContainsAny(pattern, `*?[{\`) || pattern[0] == '~' {
			wild = true
		} else if path := absolute(p.Root, pattern); within(dir, path) && exists(path) {
			return false
		}
	}
	seen := 0
	return !wild || filepath.WalkDir(dir, func(path string, _ fs.DirEntry, err error) error {
		if seen++; seen > maxWalk || p.Secret(path) {
			return fs.ErrPermission
		}
		return err
	}) == nil
}
