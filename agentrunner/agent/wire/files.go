package wire

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"operator/agentrunner/agent"
)

const maxInstructions = 1 << 20

// Instructions returns the turn's instructions, followed by the first of the
// named files that the working directory has. It is for agents that read their
// instruction file only in a repository that they trust.
func Instructions(ctx context.Context, turn agent.Turn, host agent.Host, names ...string) string {
	for _, name := range names {
		data, err := host.ReadFile(ctx, name)
		if len(data) > maxInstructions {
			err = errors.New("it is larger than the limit of 1 MiB")
		}
		if err == nil {
			return strings.TrimSpace(fmt.Sprintf("%s\n\nThe project's %s:\n\n%s", turn.Instructions, name, data))
		}
		if !errors.Is(err, fs.ErrNotExist) && ctx.Err() == nil {
			host.Emit(agent.Notice{Text: fmt.Sprintf("%s was left out: %v.", name, err)})
		}
	}
	return turn.Instructions
}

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
func Replaced(ctx context.Context, host agent.Host, path string) (text *string, note string) {
	data, err := host.ReadFile(ctx, path)
	switch {
	case err == nil:
		return new(string(data)), ""
	case errors.Is(err, fs.ErrNotExist):
		return nil, ""
	}
	return nil, fmt.Sprintf("This replaces whatever the file holds now, which Operator cannot show: %v.\n", err)
}
