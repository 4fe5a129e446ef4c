package proc

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/creack/pty"
	"golang.org/x/sys/unix"

	"operator/agentrunner/proc/supervisor"
)

const (
	// interruptGrace is a driver's time to interrupt its agent once the context has ended.
	interruptGrace = time.Second
	// exitGrace is a command's time to exit once its input is closed.
	exitGrace  = time.Second
	stderrTail = 4 << 10

	terminalRows, terminalColumns = 50, 200
	// TerminalType is set for a command in a terminal.
	TerminalType = "TERM=xterm-256color"
)

// ExitError is how a command failed.
type ExitError struct {
	// Status is the exit status, or 128 plus the number of a fatal signal.
	Status int
	// Stderr is the end of the command's standard error.
	Stderr string
}

func (e *ExitError) Error() string {
	text := fmt.Sprintf("exit status %d", e.Status)
	switch {
	case e.Status == 127:
		text += " (a program was not found; install it or put it on PATH)"
	case e.Status > 128 && e.Status < 128+32:
		text += fmt.Sprintf(" (%v)", syscall.Signal(e.Status-128))
	}
	if e.Stderr != "" {
		text += ": " + e.Stderr
	}
	return text
}

// process is a supervisor and the tree below it.
type process struct {
	// stdin and stdout are the same file for a terminal.
	stdin, stdout *os.File
	// leash is the pipe whose closing makes the supervisor end the tree.
	leash      *os.File
	closeStdin func() error
	drained    atomic.Bool

	done chan struct{}
	err  error
}

// executable returns a path that runs this very program, even after an upgrade
// has replaced its file. It is valid only for a direct child.
func executable() (string, error) {
	if runtime.GOOS == "linux" {
		return "/proc/self/exe", nil
	}
	return os.Executable()
}

func startProcess(opts Options, argv []string, terminal bool, passed []*os.File) (_ *process, err error) {
	self, err := executable()
	if err != nil {
		return nil, err
	}
	p := &process{done: make(chan struct{})}
	var stdin, stdout, leash *os.File
	defer func() {
		closeAll(stdin, stdout, leash)
		if err != nil {
			closeAll(p.stdin, p.stdout, p.leash)
		}
	}()
	if leash, p.leash, err = os.Pipe(); err != nil {
		return nil, err
	}
	var stderr tail
	cmd := &exec.Cmd{
		Path: self, Args: []string{"operator", supervisor.Subcommand}, Dir: opts.Dir, Env: opts.Env,
		ExtraFiles: append([]*os.File{leash, opts.Hold}, passed...),
		// In a session of its own, the tree is out of reach of the terminal's Ctrl-C.
		SysProcAttr: &syscall.SysProcAttr{Setsid: true},
		WaitDelay:   exitGrace,
	}
	if terminal {
		if p.stdout, stdin, err = openTerminal(); err != nil {
			return nil, err
		}
		p.stdin, p.closeStdin = p.stdout, sync.OnceValue(p.typeEOF)
		cmd.Args = append(cmd.Args, supervisor.Terminal)
		cmd.Stdin, cmd.Stdout, cmd.Stderr = stdin, stdin, stdin
		cmd.Env = append(cmd.Env, TerminalType)
	} else {
		if stdin, p.stdin, err = os.Pipe(); err != nil {
			return nil, err
		}
		if p.stdout, stdout, err = os.Pipe(); err != nil {
			return nil, err
		}
		p.closeStdin = sync.OnceValue(p.stdin.Close)
		cmd.Args = append(cmd.Args, supervisor.Pipes)
		cmd.Stdin, cmd.Stdout, cmd.Stderr = stdin, stdout, &stderr
	}
	cmd.Args = append(cmd.Args, argv...)
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	go p.wait(cmd, &stderr)
	return p, nil
}

func closeAll(files ...*os.File) {
	for _, f := range files {
		f.Close()
	}
}

// openTerminal returns a pseudo-terminal whose master end honours deadlines.
func openTerminal() (master, slave *os.File, err error) {
	blocking, slave, err := pty.Open()
	if err != nil {
		return nil, nil, err
	}
	defer blocking.Close()
	fd, err := unix.FcntlInt(blocking.Fd(), unix.F_DUPFD_CLOEXEC, 0)
	if err != nil {
		slave.Close()
		return nil, nil, err
	}
	err = errors.Join(pty.Setsize(slave, &pty.Winsize{Rows: terminalRows, Cols: terminalColumns}), unix.SetNonblock(fd, true))
	return os.NewFile(uintptr(fd), "terminal"), slave, err
}

// typeEOF presses Ctrl-D, without waiting long on a program that reads nothing.
func (p *process) typeEOF() error {
	_ = p.stdin.SetWriteDeadline(time.Now().Add(100 * time.Millisecond))
	_, err := p.stdin.WriteString("\x04")
	return err
}

func (p *process) wait(cmd *exec.Cmd, stderr *tail) {
	defer close(p.done)
	err := cmd.Wait()
	p.leash.Close()
	_ = p.stdin.SetWriteDeadline(time.Now())
	switch status := cmd.ProcessState.ExitCode(); {
	case status > 0:
		p.err = &ExitError{Status: status, Stderr: stderr.String()}
	case status < 0:
		supervisor.EndSession(cmd.Process.Pid)
		p.err = fmt.Errorf("the process that supervised the agent was ended from outside (%w)", err)
		// Survivors may hold the pipe open for ever.
		_ = p.stdout.SetReadDeadline(time.Now().Add(exitGrace))
	}
}

func (p *process) Read(b []byte) (int, error) {
	if p.drained.Load() {
		return 0, io.EOF
	}
	n, err := p.stdout.Read(b)
	if err != nil {
		// A terminal reports its end as EIO.
		p.drained.Store(true)
		err = io.EOF
	}
	return n, err
}

func (p *process) Write(b []byte) (int, error) { return p.stdin.Write(b) }

func (p *process) CloseStdin() error { return p.closeStdin() }

func (p *process) Wait() error {
	<-p.done
	return p.err
}

func (p *process) Close() error {
	_ = p.CloseStdin()
	p.endAfter(exitGrace)
	return p.Wait()
}

// endAfter ends the tree unless it ends by itself within grace.
func (p *process) endAfter(grace time.Duration) {
	select {
	case <-p.done:
	case <-time.After(grace):
		p.leash.Close()
	}
}

// closeAfter closes p once ctx has ended and the driver has had its time.
func closeAfter(ctx context.Context, p io.Closer, done <-chan struct{}) {
	go func() {
		select {
		case <-done:
			return
		case <-ctx.Done():
		}
		select {
		case <-done:
		case <-time.After(interruptGrace):
			_ = p.Close()
		}
	}()
}

// tail keeps the end of what is written to it.
type tail struct {
	kept []byte
	cut  bool
}

func (t *tail) Write(b []byte) (int, error) {
	t.kept = append(t.kept, b...)
	if extra := len(t.kept) - stderrTail; extra > 0 {
		t.kept, t.cut = t.kept[:copy(t.kept, t.kept[extra:])], true
	}
	return len(b), nil
}

func (t *tail) String() string {
	text := strings.TrimSpace(strings.ToValidUTF8(string(t.kept), ""))
	if t.cut {
		return "…" + text
	}
	return text
}
