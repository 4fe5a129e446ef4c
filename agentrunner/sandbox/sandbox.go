// Package sandbox confines a process tree to one workspace, with bubblewrap.
//
// Inside, the workspace is writable, the system and the toolchains are read-only, and
// the rest is absent. Git and the home directory are private copies, from which little
// comes out, and the only network is a proxy. Whatever a sandbox can write is hostile:
// this package follows no link out of such a place, and runs nothing from there.
package sandbox

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"

	"operator/agentrunner/driver"
	"operator/agentrunner/proc"
	"operator/agentrunner/project/locate"
	"operator/store/filelock"
)

// Spec describes a sandbox. Its paths are absolute and without links, but for Read and Write.
type Spec struct {
	// Place is the workspace, and Dir the working directory in it.
	Place locate.Place
	Dir   string
	// StateDir and ConfigDir are Operator's own.
	StateDir, ConfigDir string
	// Projects are the machine's. They stay hidden even if they lie among the system's files.
	Projects []string
	// Secrets are the patterns, as in a rule, of what may not be read.
	Secrets []string

	// Read and Write are further paths, which may start with ~/. Variables name what passes
	// of the environment, with * for any ending. Ports are those of this machine's loopback to reach.
	Read, Write, Variables []string
	Ports                  []int
	// Agent is empty for a plain command.
	Agent Agent

	// Gate decides on hosts. Without one, only the Agent's are reached.
	Gate Gate
	// Serving is told the servers that listen inside, whenever they change. Without it none is forwarded.
	Serving func([]Server)
	// Say is told what a person should know, such as what was stopped and how to allow it.
	Say func(text string)

	// Env is the environment outside; nil means this process's. Hold is as in proc.Options.
	Env  []string
	Hold *os.File
}

// Box is an open sandbox, and a driver.System. Each of its commands has processes,
// a network and a /tmp of its own, unless it is started beside another.
type Box struct {
	spec Spec
	env  environment
	home string
	// live is the folder of what lasts only until Close. Its lock tells it from one that a crash has left.
	live     string
	liveLock *os.File

	local   *proc.Local
	layout  *layout
	guards  []mount
	watch   *watch
	repo    *repository
	carrier *carrier
	proxy   *gateway
	servers servers
	// latest is the line to the last command that was not started beside another.
	latest atomic.Pointer[line]

	life    context.Context
	end     context.CancelFunc
	running sync.WaitGroup
	close   func() error
}

// Open prepares a sandbox, which must be closed.
func Open(ctx context.Context, spec Spec) (_ *Box, err error) {
	b := &Box{spec: spec, env: environment(spec.Env), local: proc.NewLocal(proc.Options{Dir: spec.Dir, Env: []string{}, Hold: spec.Hold})}
	if spec.Env == nil {
		b.env = os.Environ()
	}
	if spec.Say == nil {
		b.spec.Say = func(string) {}
	}
	b.life, b.end = context.WithCancel(context.WithoutCancel(ctx))
	b.close = sync.OnceValue(b.shut)
	defer func() {
		if err != nil {
			_ = b.Close()
			err = fmt.Errorf("cannot open the sandbox: %w", err)
		}
	}()
	if b.home = RealPath(b.env.get("HOME")); !filepath.IsAbs(b.home) || b.home == "/" {
		return nil, errors.New("HOME must name a folder of your own")
	}
	if err := b.refuseOwn("the workspace", spec.Place.Root); err != nil {
		return nil, err
	}
	if err := b.makeLive(ctx); err != nil {
		return nil, err
	}
	if err := b.arrange(ctx); err != nil {
		return nil, err
	}
	b.proxy = newGateway(b.spec, b.env)
	return b, b.Refresh(ctx)
}

// Run runs one command in a sandbox of its own, and copies its standard output and error to output.
// The command's failure is a *proc.ExitError.
func Run(ctx context.Context, spec Spec, cmd driver.Command, output io.Writer) error {
	b, err := Open(ctx, spec)
	if err != nil {
		return err
	}
	cmd.Script = "exec 2>&1\n" + cmd.Script
	p, err := b.Start(ctx, cmd)
	if err == nil {
		_ = p.CloseStdin()
		if _, err = io.Copy(output, p); err == nil {
			err = p.Wait()
		}
	}
	return cmp.Or(err, b.Close())
}

func (b *Box) makeLive(ctx context.Context) (err error) {
	parent := folder(b.spec.StateDir, "live", "")
	if err := os.MkdirAll(parent, 0o700); err != nil {
		return err
	}
	// Sweep must not come between the folder and its lock.
	all, err := filelock.Folder(ctx, parent)
	if err != nil {
		return err
	}
	defer filelock.Release(all)
	if b.live, err = os.MkdirTemp(parent, ""); err != nil {
		return err
	}
	if b.liveLock, err = filelock.Folder(ctx, b.live); err != nil {
		return err
	}
	return cmp.Or(os.Mkdir(filepath.Join(b.live, "files"), 0o700), os.Mkdir(filepath.Join(b.live, "fixed"), 0o700))
}

// Refresh brings in what has changed outside: the repository's commits, and the agent's login and memory.
func (b *Box) Refresh(ctx context.Context) error {
	return errors.Join(b.repo.refresh(ctx, b.hidden(), b.spec.Say), b.carrier.exchange(ctx, true))
}

// Collect brings out the commits on the workspace's git branch, and the agent's login and memory.
func (b *Box) Collect(ctx context.Context) error {
	return errors.Join(b.repo.collect(ctx, b.spec.Say), b.carrier.exchange(ctx, true))
}

// Close ends whatever still runs, and collects.
func (b *Box) Close() error { return b.close() }

func (b *Box) shut() error {
	err := b.local.Close()
	b.end()
	b.running.Wait()
	ctx := context.WithoutCancel(b.life)
	if b.proxy != nil {
		b.proxy.transport.CloseIdleConnections()
		err = errors.Join(err, b.Collect(ctx))
	}
	if b.watch != nil {
		err = errors.Join(err, b.watch.end(ctx))
	}
	if b.liveLock != nil {
		defer filelock.Release(b.liveLock)
	}
	return errors.Join(err, removeAll(b.live))
}

// CheckWorkspace refuses, ahead of time, a workspace that no sandbox would be given.
func CheckWorkspace(spec Spec) error {
	b := Box{spec: spec, home: os.Getenv("HOME")}
	return b.refuseOwn("the workspace", spec.Place.Root)
}

// refuseOwn refuses a path through which the sandbox would get at the user's or Operator's own files.
func (b *Box) refuseOwn(what, path string) error {
	for _, own := range []struct{ name, path string }{{"your home directory", b.home}, {"Operator's state", b.spec.StateDir},
		{"Operator's config", b.spec.ConfigDir}, {"the agent's own folder", b.spec.Agent.Folder}} {
		if own.path != "" && within(path, RealPath(own.path)) {
			return fmt.Errorf("%s %s holds %s; choose a folder that does not", what, path, own.name)
		}
	}
	if within(folder(b.spec.StateDir, "", ""), path) {
		return fmt.Errorf("%s %s is a part of Operator's state; choose another", what, path)
	}
	return nil
}

// folder names what the state directory keeps of one kind for a project or workspace.
func folder(stateDir, kind, owner string) string {
	if owner != "" {
		owner = fmt.Sprintf("%x", sha256.Sum256([]byte(owner)))[:24]
	}
	return filepath.Join(stateDir, "sandboxes", kind, owner)
}

// Sweep removes what crashed sandboxes have left, and what was kept for worktrees that are gone.
func Sweep(ctx context.Context, stateDir string) error {
	parent := folder(stateDir, "live", "")
	all, err := filelock.Folder(ctx, parent)
	if err != nil {
		return ignoreMissing(err)
	}
	entries, _ := os.ReadDir(parent)
	for _, entry := range entries {
		if live := filepath.Join(parent, entry.Name()); !held(live) {
			err = errors.Join(err, removeAll(live))
		}
	}
	filelock.Release(all)
	entries, _ = os.ReadDir(folder(stateDir, "work", ""))
	for _, entry := range entries {
		var l ledger
		work := filepath.Join(folder(stateDir, "work", ""), entry.Name())
		if load(filepath.Join(work, ledgerFile), &l) == nil && strings.HasPrefix(l.Root, stateDir+"/") && !exists(l.Root) {
			err = errors.Join(err, removeAll(work))
		}
	}
	return err
}
