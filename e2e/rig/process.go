package rig

import (
	"encoding/json"
	"fmt"
	"io"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/creack/pty"
)

// Process is a command that a World has started.
type Process struct {
	PID int

	tb             testing.TB
	cmd            *exec.Cmd
	stdout, stderr buffer
	terminal       *os.File
	done           chan struct{}
}

// Result is how a Process ended. On a terminal, all output is in Stdout.
type Result struct {
	// Code is the exit code, or -1 after a fatal signal.
	Code           int
	Stdout, Stderr string

	tb   testing.TB
	args []string
}

// Command returns an operator command for StartCommand, to be adjusted first.
func (w *World) Command(args ...string) *exec.Cmd {
	cmd := exec.Command(Binary(w.tb), args...)
	cmd.Dir, cmd.Env = w.Project, w.Env
	return cmd
}

// Run runs operator to its end.
func (w *World) Run(args ...string) Result {
	w.tb.Helper()
	return w.Start(args...).Wait()
}

// Shell runs a script with sh, which finds operator on its PATH.
func (w *World) Shell(script string) Result {
	w.tb.Helper()
	cmd := exec.Command("/bin/sh", "-c", script)
	cmd.Dir, cmd.Env = w.Project, w.Env
	return w.StartCommand(cmd).Wait()
}

// Start starts operator without a terminal.
func (w *World) Start(args ...string) *Process {
	w.tb.Helper()
	return w.StartCommand(w.Command(args...))
}

// Runner starts "operator runner" and waits until it serves.
func (w *World) Runner(args ...string) *Process {
	w.tb.Helper()
	p := w.Start(append([]string{"runner"}, args...)...)
	p.Expect("Serving the machine")
	return p
}

// StartCommand starts any command in a session of its own, and records
// whichever of its outputs are not already directed.
func (w *World) StartCommand(cmd *exec.Cmd) *Process {
	w.tb.Helper()
	p := &Process{tb: w.tb, cmd: cmd, done: make(chan struct{})}
	if cmd.Stdout == nil {
		cmd.Stdout = &p.stdout
	}
	if cmd.Stderr == nil {
		cmd.Stderr = &p.stderr
	}
	if cmd.SysProcAttr == nil {
		cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	}
	cmd.WaitDelay = 5 * time.Second
	check(w.tb, cmd.Start())
	w.adopt(p, func() {})
	return p
}

// Terminal starts operator on a pseudo-terminal, without colour.
func (w *World) Terminal(args ...string) *Process {
	w.tb.Helper()
	cmd := w.Command(args...)
	cmd.Env = append([]string{"NO_COLOR=1"}, cmd.Env...)
	master, err := pty.StartWithSize(cmd, &pty.Winsize{Rows: 40, Cols: 160})
	check(w.tb, err)
	defer master.Close()
	// Closing a blocking file would wait for its reader, so HangUp needs a non-blocking copy.
	syscall.ForkLock.RLock()
	fd, err := syscall.Dup(int(master.Fd()))
	syscall.CloseOnExec(fd)
	syscall.ForkLock.RUnlock()
	check(w.tb, err)
	check(w.tb, syscall.SetNonblock(fd, true))
	p := &Process{tb: w.tb, cmd: cmd, done: make(chan struct{}), terminal: os.NewFile(uintptr(fd), "terminal")}
	w.adopt(p, func() { _, _ = io.Copy(&p.stdout, p.terminal) })
	return p
}

func (w *World) adopt(p *Process, read func()) {
	p.PID = p.cmd.Process.Pid
	go func() {
		defer close(p.done)
		read()
		_ = p.cmd.Wait()
	}()
	w.mu.Lock()
	defer w.mu.Unlock()
	w.started = append(w.started, p)
}

// Output returns stdout and then stderr, so far.
func (p *Process) Output() string { return p.stdout.String() + p.stderr.String() }

// Expect waits until the output matches a regular expression, and returns its
// last group, or the whole match if it has none.
func (p *Process) Expect(pattern string) string {
	p.tb.Helper()
	re := regexp.MustCompile(pattern)
	var match []string
	Eventually(p.tb, "output that matches "+pattern, func() bool {
		exited := p.Exited()
		match = re.FindStringSubmatch(p.Output())
		return match != nil || exited
	})
	if match == nil {
		p.tb.Fatalf("the process ended with no output that matches %s\n%s", pattern, p.result())
	}
	return match[len(match)-1]
}

// Type types on the process's terminal. "\x03" is Ctrl-C.
func (p *Process) Type(text string) {
	p.tb.Helper()
	_, err := p.terminal.WriteString(text)
	check(p.tb, err)
}

// HangUp closes the process's terminal.
func (p *Process) HangUp() { p.terminal.Close() }

// Signal signals the process alone, not its children.
func (p *Process) Signal(sig os.Signal) { _ = p.cmd.Process.Signal(sig) }

// Kill is kill -9, and returns when the process is gone.
func (p *Process) Kill() {
	p.tb.Helper()
	p.Signal(os.Kill)
	p.Wait()
}

// Stop is Ctrl-C, and returns when the process is gone.
func (p *Process) Stop() Result {
	p.tb.Helper()
	p.Signal(os.Interrupt)
	return p.Wait()
}

// Exited reports whether the process has ended.
func (p *Process) Exited() bool { return p.endsWithin(0) }

// Wait waits for the process to end.
func (p *Process) Wait() Result {
	p.tb.Helper()
	if !p.endsWithin(Patience) {
		p.Signal(syscall.SIGQUIT) // for the stacks
		p.endsWithin(time.Second)
		p.tb.Fatalf("%q did not end within %s", p.cmd.Args, Patience)
	}
	return p.result()
}

func (p *Process) endsWithin(d time.Duration) bool {
	select {
	case <-p.done:
		return true
	default:
	}
	select {
	case <-p.done:
		return true
	case <-time.After(d):
		return false
	}
}

func (p *Process) end() {
	p.Signal(syscall.SIGCONT)
	p.Signal(os.Interrupt)
	if !p.endsWithin(Patience) {
		p.tb.Errorf("%q did not end on Ctrl-C", p.cmd.Args)
		p.Signal(syscall.SIGQUIT)
		p.endsWithin(time.Second)
		p.Signal(os.Kill)
	}
	if p.terminal != nil {
		p.HangUp()
	}
	if output := p.Output(); strings.Contains(output, "WARNING: DATA RACE") {
		p.tb.Errorf("%q reported a data race:\n%s", p.cmd.Args, output)
	}
}

func (p *Process) result() Result {
	r := Result{Code: -1, tb: p.tb, args: p.cmd.Args}
	if p.Exited() {
		r.Code = p.cmd.ProcessState.ExitCode()
	}
	r.Stdout, r.Stderr = p.stdout.String(), p.stderr.String()
	return r
}

// Want ends the test unless the exit code is code and the output has each text.
func (r Result) Want(code int, texts ...string) Result {
	r.tb.Helper()
	if r.Code != code {
		r.tb.Fatalf("want exit code %d from %s", code, r)
	}
	for _, text := range texts {
		if !strings.Contains(r.Stdout+r.Stderr, text) {
			r.tb.Fatalf("want %q from %s", text, r)
		}
	}
	return r
}

// Decode reads stdout as JSON.
func (r Result) Decode(into any) {
	r.tb.Helper()
	if err := json.Unmarshal([]byte(r.Stdout), into); err != nil {
		r.tb.Fatalf("%v in the output of %s", err, r)
	}
}

// ID returns the first id in the output with a prefix such as "run" or "br".
func (r Result) ID(prefix string) string {
	r.tb.Helper()
	id := regexp.MustCompile(IDPattern(prefix)).FindString(r.Stdout + r.Stderr)
	if id == "" {
		r.tb.Fatalf("want an id that starts with %s from %s", prefix, r)
	}
	return id
}

// IDPattern is a regular expression for the ids with a prefix.
func IDPattern(prefix string) string { return prefix + "_[a-z2-7]{16}" }

func (r Result) String() string {
	return fmt.Sprintf("%.200q, exit code %d\n--- stdout\n%.8000s\n--- stderr\n%.20000s", r.args[1:], r.Code, r.Stdout, r.Stderr)
}

type buffer struct {
	mu   sync.Mutex
	text strings.Builder
}

func (b *buffer) Write(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.Write(p)
}

func (b *buffer) String() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.String()
}
