package wire

import (
	"io/fs"
	"os"
	"path/filepath"
)

// Find returns the first file below dir that matches pattern, or "". Unlike
// with filepath.Glob, dir itself may contain any character.
func Find(dir, pattern string) string {
	matches, _ := fs.Glob(os.DirFS(dir), pattern)
	if len(matches) == 0 {
		return ""
	}
	return filepath.Join(dir, matches[0])
}

// Resolved returns a directory of this machine as an agent started in it sees
// it: without symbolic links.
func Resolved(dir string) string {
	if resolved, err := filepath.EvalSymlinks(dir); err == nil {
		return resolved
	}
	return dir
}
