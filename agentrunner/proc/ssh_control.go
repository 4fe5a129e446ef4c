package proc

import (
	"bufio"
	"bytes"
	"context"
	_ "embed"
	"errors"
	"fmt"
	"io"
	"strconv"
	"strings"
	"sync"
	"time"
)

var (
	//go:embed remote_tree.sh
	treeScript string
	//go:embed remote_control.sh
	controlScript string
)

const (
	// callTimeout bounds one command on the control connection, logging in included.
	callTimeout = time.Minute
	// maxReply leaves room for a file that is just too large.
	maxReply = maxFile + 1<<20
)

// control is a shell on the host that lasts as long as the turn. It runs short
// commands, and ends the turn's processes and removes its files when its input
// ends or its heartbeat stops. An agent's own connection cannot do that, since
// closing an agent's input does not mean that it should die.
type control struct {
	ssh *process
	// mark ends each reply. It is random, so no file's content can imitate it.
	mark string

	mu      sync.Mutex
	replies *bufio.Reader
}

// reply is the outcome of one command on the host.
type reply struct {
	// output holds both standard output and standard error.
	output string
	status int
}

func (c *control) beat(every time.Duration) {
	for tick := time.Tick(every); ; {
		select {
		case <-c.ssh.done:
			return
		case <-tick:
			// A write is never interleaved with another, so this falls between commands.
			_, _ = io.WriteString(c.ssh, "true >\"$tmp/beat\"\n")
		}
	}
}

// call runs a command in a subshell. An error means that the connection or ctx ended.
func (c *control) call(ctx context.Context, command string) (reply, error) {
	return c.send(ctx, "("+command+"\n) </dev/null 2>&1")
}

func (c *control) send(ctx context.Context, script string) (reply, error) {
	var r reply
	done := make(chan error, 1)
	// The exchange goes on if ctx ends, so that the next one starts in step.
	go func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		defer time.AfterFunc(callTimeout, func() { c.ssh.endAfter(0) }).Stop()
		_, _ = fmt.Fprintf(c.ssh, "%s\nprintf '%%s %%d\\n' %s $?\n", script, c.mark)
		var err error
		if r, err = readReply(c.replies, c.mark); err != nil {
			c.ssh.endAfter(exitGrace)
			err = sshFailure(c.ssh.Wait())
		}
		done <- err
	}()
	select {
	case err := <-done:
		return r, err
	case <-ctx.Done():
		return reply{}, ctx.Err()
	}
}

// readReply reads up to a line that ends with mark and a status.
func readReply(r *bufio.Reader, mark string) (reply, error) {
	var output []byte
	for lineStart := 0; len(output) <= maxReply; {
		part, err := r.ReadSlice('\n')
		output = append(output, part...)
		if errors.Is(err, bufio.ErrBufferFull) {
			continue
		} else if err != nil {
			return reply{}, err
		}
		if last, rest, ok := bytes.Cut(output[lineStart:], []byte(mark+" ")); ok {
			status, err := strconv.Atoi(string(bytes.TrimSpace(rest)))
			return reply{string(output[:lineStart+len(last)]), status}, err
		}
		lineStart = len(output)
	}
	return reply{}, errors.New("the reply is too long")
}

// sshFailure says why the ssh client ended, in its own words where it has any.
func sshFailure(err error) error {
	var exit *ExitError
	switch {
	case !errors.As(err, &exit):
		return errors.New("ssh ended unexpectedly")
	case exit.Status == 127 && strings.Contains(exit.Stderr, "ssh"):
		return errors.New("ssh is not on PATH; install the OpenSSH client")
	case exit.Stderr == "":
		return fmt.Errorf("ssh ended with %w", err)
	}
	lines := strings.Split(strings.ReplaceAll(exit.Stderr, "\r", ""), "\n")
	return errors.New(strings.TrimSuffix(strings.Join(lines[max(0, len(lines)-2):], " "), "."))
}

// printfCommand returns a command that prints data, whatever bytes it holds.
func printfCommand(data []byte) string {
	var command strings.Builder
	command.WriteString("printf '")
	for i, b := range data {
		if b < ' ' || b > '~' || b == '%' || b == '\\' || b == '\'' || b == '-' && i == 0 {
			fmt.Fprintf(&command, `\%03o`, b)
		} else {
			command.WriteByte(b)
		}
	}
	return command.String() + "'"
}
