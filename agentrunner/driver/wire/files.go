package wire

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"operator/agentrunner/driver"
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

// Replaced returns the text that writing a file would replace, or nil. If there
// may be some that cannot be read, note is a line for the card that says so.
func Replaced(ctx context.Context, host driver.Host, path string) (text *string, note string) {
	data, err := host.ReadFile(ctx, path)
	switch {
	case err == nil:
		return new(string(data)), ""
	case errors.Is(err, fs.ErrNotExist):
		return nil, ""
	}
	return nil, fmt.Sprintf("This replaces whatever the file holds now, which Operator cannot show: %v.\n", err)
}
