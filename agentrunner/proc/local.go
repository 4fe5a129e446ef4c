// Package proc starts and ends process trees, on this machine or over SSH, and
// gives drivers their confined access to files.
package proc

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"

	"operator/agentrunner/driver"
	"operator/agentrunner/proc/supervisor"
)

// maxFile is the most that ReadFile returns.
const maxFile = 16 << 20

var errClosed = errors.New("the session has already closed")

// Options describe where and how commands run.
type Options struct {
	// Dir is the working directory.
	Dir string
	// Env is the environment to inherit; nil means this process's.
	Env []string
	// Hold stays open until every process is gone, even if the runner dies
	// first, so a lock on it outlasts the agents. They do not inherit it.
	Hold *os.File
}

// Local is the agent.System of this machine.
type Local struct {
	opts Options

	mu      sync.Mutex
	closed  bool
	started []*process
	tempDir string
}

// NewLocal returns a system that must be closed with its session.
func NewLocal(opts Options) *Local {
	if dir, err := filepath.Abs(opts.Dir); err == nil {
		opts.Dir = dir
	}
	return &Local{opts: opts}
}

// Start implements driver.System.
func (l *Local) Start(ctx context.Context, cmd driver.Command) (driver.Process, error) {
	return l.StartProgram(ctx, ShellArgs(cmd), cmd.Env, cmd.Terminal)
}

// StartProgram is Start for a program's path and arguments. It inherits passed as its descriptors from 5 on.
func (l *Local) StartProgram(ctx context.Context, argv, env []string, terminal bool, passed ...*os.File) (driver.Process, error) {
	p, err := l.spawn(ctx, argv, env, terminal, passed...)
	if err != nil {
		return nil, err
	}
	closeAfter(ctx, p, p.done)
	return p, nil
}

func (l *Local) spawn(ctx context.Context, argv, env []string, terminal bool, passed ...*os.File) (*process, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	if err := checkDir(l.opts.Dir); err != nil {
		return nil, err
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.closed {
		return nil, errClosed
	}
	opts := l.opts
	opts.Env = append(environ(opts), env...)
	p, err := startProcess(opts, argv, terminal, passed)
	if err != nil {
		return nil, fmt.Errorf("cannot start a process in %s: %w", opts.Dir, err)
	}
	// A long session starts many scripts. Once forgotten, their pipes close when nobody reads them any more.
	l.started = append(slices.DeleteFunc(l.started, (*process).ended), p)
	return p, nil
}

func (p *process) ended() bool {
	select {
	case <-p.done:
		return true
	default:
		return false
	}
}

func checkDir(dir string) error {
	info, err := os.Stat(dir)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return fmt.Errorf("the working directory %s does not exist; create it or choose another", dir)
	case err != nil:
		return fmt.Errorf("cannot use the working directory: %w", err)
	case !info.IsDir():
		return fmt.Errorf("the working directory %s is not a directory; choose another", dir)
	}
	return nil
}

// AgentVariable is set for all that Operator launches, so that its commands can tell an agent from a person.
const AgentVariable = "OPERATOR_AGENT"

// environ returns what a command inherits.
func environ(opts Options) []string {
	inherited := opts.Env
	if inherited == nil {
		inherited = os.Environ()
	}
	var env []string
	for _, pair := range inherited {
		switch key, value, _ := strings.Cut(pair, "="); key {
		case "OPERATOR_TOKEN", "CLAUDECODE", "PWD":
		case "PATH":
			// A relative entry would let a repository supply the agent's program.
			if dirs := slices.DeleteFunc(filepath.SplitList(value), isRelative); len(dirs) > 0 {
				env = append(env, "PATH="+strings.Join(dirs, ":"))
			}
		default:
			env = append(env, pair)
		}
	}
	return append(env, "PWD="+opts.Dir, AgentVariable+"=1")
}

func isRelative(path string) bool { return !filepath.IsAbs(path) }

// ReadFile implements driver.System.
func (l *Local) ReadFile(_ context.Context, path string) ([]byte, error) {
	root, err := os.OpenRoot(l.opts.Dir)
	if err != nil {
		return nil, err
	}
	defer root.Close()
	name, ok := below(l.opts.Dir, path)
	if !ok {
		// Agents report the directory as the kernel names it, without symlinks.
		if resolved, err := filepath.EvalSymlinks(l.opts.Dir); err == nil {
			name, ok = below(resolved, path)
		}
	}
	if !ok {
		return nil, errOutside(path)
	}
	// Without O_NONBLOCK, opening a FIFO waits for a writer.
	f, err := root.OpenFile(name, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	if info, err := f.Stat(); err != nil || !info.Mode().IsRegular() {
		return nil, errIrregular(path)
	}
	return readBounded(f, path)
}

// below returns path relative to dir, if its spelling stays inside dir.
func below(dir, path string) (string, bool) {
	if filepath.IsAbs(path) {
		path, _ = filepath.Rel(dir, path)
	}
	return path, filepath.IsLocal(path)
}

func readBounded(r io.Reader, path string) ([]byte, error) {
	data, err := io.ReadAll(io.LimitReader(r, maxFile+1))
	if len(data) > maxFile {
		return nil, fmt.Errorf("%s is larger than the limit of %d MiB", path, maxFile>>20)
	}
	return data, err
}

func errOutside(path string) error {
	return fmt.Errorf("%s is outside the working directory", path)
}

func errIrregular(path string) error { return fmt.Errorf("%s is not a regular file", path) }

// TempFile implements driver.System.
func (l *Local) TempFile(_ context.Context, name string, data []byte) (string, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.closed {
		return "", errClosed
	}
	if l.tempDir == "" {
		dir, err := os.MkdirTemp("", "operator-")
		if err != nil {
			return "", err
		}
		l.tempDir = dir
	}
	path := filepath.Join(l.tempDir, filepath.Clean("/"+name))
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return "", err
	}
	return path, os.WriteFile(path, data, 0o600)
}

// Kill ends whatever is running with no warning, so that none of it can act on its way out.
func (l *Local) Kill() {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, p := range l.started {
		_, _ = p.leash.WriteString(supervisor.Kill)
		<-p.done
	}
}

// Close ends whatever is still running and removes the temporary files.
func (l *Local) Close() error {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.closed = true
	var ending sync.WaitGroup
	for _, p := range l.started {
		ending.Go(func() {
			_ = p.Close()
			p.stdout.Close()
		})
	}
	ending.Wait()
	return os.RemoveAll(l.tempDir)
}
