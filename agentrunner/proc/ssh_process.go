package proc

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"strconv"
	"strings"
	"sync"
	"time"

	"mvdan.cc/sh/v3/syntax"

	"operator/agentrunner/driver"
)

// stopTimeout bounds the wait for a host to end a tree. After it, the host's
// own watchdog is left to do so.
const stopTimeout = 10 * time.Second

// remote is a command on an SSH host, with a connection of its own for its input and output.
type remote struct {
	host   *SSH
	number int64
	ssh    *process
	stdout *bufio.Reader

	closeStdin func() error
	stopOnce   sync.Once
	done       chan struct{}
	err        error
}

// Start implements driver.System.
func (s *SSH) Start(ctx context.Context, cmd driver.Command) (driver.Process, error) {
	dir, _, err := s.workDir(ctx)
	if err != nil {
		return nil, err
	}
	r := &remote{host: s, number: s.commands.Add(1), done: make(chan struct{})}
	script, err := r.launcher(dir, cmd)
	if err != nil {
		return nil, err
	}
	file, err := s.upload(ctx, fmt.Sprintf("%d.sh", r.number), []byte(script))
	if err != nil {
		return nil, err
	}
	if r.ssh, err = s.dial(ctx, cmd.Terminal, "exec /bin/sh "+Quote(file)); err != nil {
		return nil, err
	}
	r.stdout, r.closeStdin = bufio.NewReader(r.ssh), r.ssh.CloseStdin
	if cmd.Terminal {
		r.closeStdin = sync.OnceValue(r.ssh.typeEOF)
	}
	go r.wait()
	closeAfter(ctx, r, r.done)
	// Skip whatever the host's start-up files print.
	if _, err := readReply(r.stdout, s.turn); err != nil {
		err = r.Close()
		return nil, cmp.Or(ctx.Err(), err, s.lost(io.ErrUnexpectedEOF))
	}
	return r, nil
}

// launcher returns the script that runs cmd. As a private file, it keeps the
// environment's values out of every process listing.
func (r *remote) launcher(dir string, cmd driver.Command) (string, error) {
	tag := fmt.Sprintf("%s.%d.", r.host.turn, r.number)
	exports := []string{"OPERATOR_TREE=" + tag}
	setup := ""
	if cmd.Terminal {
		setup = fmt.Sprintf("stty rows %d cols %d", terminalRows, terminalColumns)
		exports = append(exports, TerminalType)
	}
	for _, pair := range cmd.Env {
		key, value, _ := strings.Cut(pair, "=")
		if !syntax.ValidName(key) {
			return "", fmt.Errorf("%q cannot name an environment variable", key)
		}
		exports = append(exports, key+"="+Quote(value))
	}
	var argv []string
	for _, arg := range ShellArgs(cmd) {
		argv = append(argv, Quote(arg))
	}
	// The braces make the shell read it all before the file can be removed.
	return fmt.Sprintf(`%s{
base=${0%%.sh}
cd %s || exit
%s
echo %s 0
(
	export %s
	exec /bin/sh -c 'echo $$ >"$0.pid" && [ -e "$0.sh" ] && exec "$@"' "$base" %s
)
status=$?
rm -f "$base.pid"
end_tree %s
echo $status 2>/dev/null >"$base.status"
exit $status
}
`, treeScript, Quote(dir), setup, r.host.turn, strings.Join(exports, " "), strings.Join(argv, " "), tag), nil
}

// stop ends the tree on the host, and returns the command's exit status if it has one yet.
func (r *remote) stop() (status string, err error) {
	ctx, cancel := context.WithTimeout(context.Background(), stopTimeout)
	defer cancel()
	reply, err := r.host.control.call(ctx, fmt.Sprintf("stop %d", r.number))
	return strings.TrimSpace(reply.output), err
}

func (r *remote) wait() {
	defer close(r.done)
	select {
	case <-r.ssh.done:
	case <-r.host.control.ssh.done:
		r.ssh.endAfter(exitGrace)
	}
	// Nothing but the command's own success makes ssh succeed.
	if r.err = r.ssh.Wait(); r.err == nil {
		return
	}
	// ssh reports its own failures as a status too, so only the host can tell them apart.
	status, err := r.stop()
	var exit *ExitError
	switch {
	case !errors.As(r.err, &exit):
	case err == nil && status == strconv.Itoa(exit.Status):
	case err == nil || exit.Status == 255:
		r.err = r.host.lost(sshFailure(exit))
	default:
		r.err = r.host.lost(err)
	}
}

func (r *remote) Read(b []byte) (int, error) { return r.stdout.Read(b) }

func (r *remote) Write(b []byte) (int, error) { return r.ssh.Write(b) }

func (r *remote) CloseStdin() error { return r.closeStdin() }

func (r *remote) Wait() error {
	<-r.done
	return r.err
}

func (r *remote) Close() error {
	r.stopOnce.Do(func() {
		_ = r.CloseStdin()
		select {
		case <-r.ssh.done:
		case <-time.After(exitGrace):
			if _, err := r.stop(); err != nil {
				r.host.control.ssh.endAfter(0)
			}
			r.ssh.endAfter(exitGrace)
		}
	})
	return r.Wait()
}
