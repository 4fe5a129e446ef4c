package supervisor

import (
	"errors"
	"fmt"
	"os"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// process is one row of the system's process table.
type process struct {
	pid, parent, group int
	// started tells a process from a later one with the same pid.
	started int64
}

// tree is a command and its descendants.
type tree struct {
	command int
	// adopts is true when orphans become our children. Otherwise they can only
	// be recognised from having been seen before.
	adopts bool
	seen   map[int]int64

	status    syscall.WaitStatus
	exited    chan struct{}
	childless chan struct{}
}

func newTree(command int, adopts bool) *tree {
	t := &tree{command: command, adopts: adopts, exited: make(chan struct{}), childless: make(chan struct{})}
	go t.reap()
	return t
}

func (t *tree) reap() {
	for command := t.command; ; {
		var status syscall.WaitStatus
		pid, err := syscall.Wait4(-1, &status, 0, nil)
		switch {
		case errors.Is(err, syscall.EINTR):
		case err != nil:
			close(t.childless)
			return
		case pid == command:
			t.status, command = status, 0
			close(t.exited)
		}
	}
}

// members lists the tree's processes, parents first.
func (t *tree) members() []process {
	var found []process
	children := map[int][]process{}
	self := os.Getpid()
	for _, p := range processes() {
		started, seen := t.seen[p.pid]
		if p.parent == self || seen && started == p.started || !t.adopts && p.group == t.command {
			found = append(found, p)
		} else {
			children[p.parent] = append(children[p.parent], p)
		}
	}
	t.seen = map[int]int64{}
	for i := 0; i < len(found); i++ {
		t.seen[found[i].pid] = found[i].started
		found = append(found, children[found[i].pid]...)
	}
	return found
}

func (t *tree) signal(signals ...syscall.Signal) {
	for _, p := range t.members() {
		for _, s := range signals {
			_ = syscall.Kill(p.pid, s)
		}
	}
}

// goneWithin waits for the last process to end.
func (t *tree) goneWithin(limit time.Duration) bool {
	timeout := time.After(limit)
	select {
	case <-t.childless:
	case <-timeout:
		return false
	}
	for !t.adopts && len(t.members()) > 0 {
		select {
		case <-time.After(sweep):
		case <-timeout:
			return false
		}
	}
	return true
}

func (t *tree) end() {
	if t.goneWithin(time.Millisecond) {
		return
	}
	// A stopped process handles SIGTERM only once it continues.
	t.signal(syscall.SIGTERM, syscall.SIGCONT)
	if !t.goneWithin(termGrace) {
		t.kill()
	}
}

func (t *tree) kill() {
	// A process can fork between the listing and the signal, hence the loop.
	for start := time.Now(); time.Since(start) < killLimit; {
		t.signal(syscall.SIGKILL)
		if t.goneWithin(sweep) {
			return
		}
	}
	for _, p := range t.members() {
		fmt.Fprintf(os.Stderr, "process %d could not be ended\n", p.pid)
	}
}

// EndSession kills what is left in the session of a supervisor that was itself killed. The command dies
// with it, but not the command's children, nor a sandbox that bubblewrap was still setting up.
func EndSession(supervisor int) {
	killed := map[int]bool{}
	for before := -1; before < len(killed); {
		before = len(killed)
		for _, p := range processes() {
			if session, err := unix.Getsid(p.pid); err == nil && session == supervisor {
				killed[p.pid] = true
				_ = syscall.Kill(p.pid, syscall.SIGKILL)
			}
		}
	}
}

func (t *tree) exitStatus() int {
	select {
	case <-t.exited:
	default:
		return 128 + int(syscall.SIGKILL)
	}
	if t.status.Signaled() {
		return 128 + int(t.status.Signal())
	}
	return t.status.ExitStatus()
}
