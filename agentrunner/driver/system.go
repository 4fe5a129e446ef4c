package driver

import (
	"context"
	"errors"
	"io"
)

// MaxLine is the longest line that a driver accepts from an agent.
const MaxLine = 64 << 20

// ErrLineTooLong fails a turn whose agent exceeds MaxLine.
var ErrLineTooLong = errors.New("the agent printed a line longer than the limit of 64 MiB")

// System is the place where a session's agent runs, here or over SSH. It is bound
// to the session's working directory.
type System interface {
	// Start launches a command in the working directory. When ctx ends the
	// driver has one second to interrupt the agent; then the process is closed.
	Start(ctx context.Context, cmd Command) (Process, error)
	// ReadFile reads a regular file inside the working directory, named by a
	// relative or absolute path. A path that leads outside it is an error, and
	// a missing file is fs.ErrNotExist.
	ReadFile(ctx context.Context, path string) ([]byte, error)
	// TempFile writes a private file that lasts until the session closes, and
	// returns its path. The name may start with one folder.
	TempFile(ctx context.Context, name string, data []byte) (string, error)
}

// Command is a process to start.
type Command struct {
	// Script is a POSIX shell command line.
	Script string
	// Args are added to the end of Script as literal words.
	Args []string
	// Env holds KEY=value pairs added to the inherited environment.
	Env []string
	// Terminal runs the command in a pseudo-terminal.
	Terminal bool
	// Beside marks a script that looks at what the agent has made, and so must see the same
	// processes and temporary files. It takes no Env, and must end once its output is closed.
	Beside bool
}

// Process is a running command and all its descendants. Reading gives its
// standard output, up to EOF once the whole tree is gone; writing feeds its
// standard input.
type Process interface {
	io.ReadWriter
	// CloseStdin ends the process's input.
	CloseStdin() error
	// Wait blocks until the whole tree is gone; descendants are ended when the
	// command itself exits. It returns nil for exit status 0, and otherwise an
	// error with the status and the end of standard error.
	Wait() error
	// Close ends the tree: it closes stdin, gives the command a moment to exit,
	// then sends SIGTERM and SIGKILL. It returns what Wait does, and may be repeated.
	Close() error
}
