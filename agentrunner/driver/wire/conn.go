// Package wire holds what the protocol drivers share: lines of JSON to and from
// an agent's process, JSON-RPC on top of them, and the text of cards and failures.
package wire

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"operator/agentrunner/driver"
	"operator/store/transcript"
)

// MCPTimeout is how long an agent lets one of Operator's tools take, which may
// include waiting for a person. It is about the longest that a JavaScript timer can wait.
const MCPTimeout = 24 * 24 * time.Hour

// flushLimit is how long Close waits for an agent to take what was sent last.
const flushLimit = 100 * time.Millisecond

// maxUnknown is how many stray lines of a session are logged, and how many unknown kinds reported.
const maxUnknown = 20

// maxRaw is how much of an unknown message is reported.
const maxRaw = 4 << 10

// Conn exchanges lines of JSON with an agent. One goroutine reads, and handles
// each line before the next, so a slow Host slows the agent and loses nothing.
type Conn struct {
	tool    string
	host    driver.Host
	process driver.Process
	lines   *bufio.Scanner
	unknown atomic.Int64

	taskCtx  context.Context
	endTasks context.CancelFunc
	tasks    sync.WaitGroup

	// read is closed when Serve has stopped handling lines, and failure then says why.
	read    chan struct{}
	failure error
	serving sync.WaitGroup

	mu                         sync.Mutex
	served, closed, tasksEnded bool
	// kinds are the unknown ones that have been reported.
	kinds map[string]bool
	// written is closed once everything sent so far has been written.
	written chan struct{}
}

// Start launches the session's command with a driver's arguments and environment.
func Start(ctx context.Context, turn driver.Spec, host driver.Host, args, env []string) (*Conn, error) {
	cmd, err := turn.Launch(driver.Placeholders{SessionID: turn.Session.ID})
	if err != nil {
		return nil, err
	}
	cmd.Args = append(cmd.Args, args...)
	cmd.Env = append(cmd.Env, env...)
	process, err := host.Start(ctx, cmd)
	if err != nil {
		return nil, err
	}
	c := &Conn{tool: turn.Tool, host: host, process: process, lines: bufio.NewScanner(process),
		written: make(chan struct{}), read: make(chan struct{}), kinds: map[string]bool{}}
	c.lines.Buffer(nil, driver.MaxLine+1)
	c.lines.Split(splitLines())
	c.taskCtx, c.endTasks = context.WithCancel(ctx)
	close(c.written)
	return c, nil
}

// splitLines is bufio.ScanLines without searching a long line again after each read.
func splitLines() bufio.SplitFunc {
	searched := 0
	return func(data []byte, atEOF bool) (int, []byte, error) {
		if !atEOF && bytes.IndexByte(data[searched:], '\n') < 0 {
			searched = len(data)
			return 0, nil, nil
		}
		searched = 0
		return bufio.ScanLines(data, atEOF)
	}
}

// Serve gives each line to handle, in a goroutine of its own, until the agent's output ends or handle
// fails. It then ends the tasks and the process, and emits Gone. A line is valid only during its call.
func (c *Conn) Serve(handle func(line []byte) error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.closed {
		return
	}
	c.served = true
	c.serving.Go(c.host.Guarded(func() {
		err := errors.New("the session has ended")
		func() {
			defer c.end()
			defer func() { c.failure = err; close(c.read) }()
			err = c.each(handle)
		}()
		c.mu.Lock()
		closed := c.closed
		c.mu.Unlock()
		if !closed {
			c.host.Emit(driver.Gone{Err: err})
		}
	}))
}

func (c *Conn) each(handle func(line []byte) error) error {
	for {
		line, err := c.next()
		if err == nil {
			err = handle(line)
		}
		if err != nil {
			return err
		}
	}
}

// Await waits for a reply that Serve's handler will pass on, and so cannot be used by the handler.
func Await[T any](ctx context.Context, c *Conn, reply <-chan T) (none T, err error) {
	select {
	case got := <-reply:
		return got, nil
	case <-ctx.Done():
		err = ctx.Err()
	case <-c.read:
		err = c.failure
	}
	select {
	case got := <-reply:
		return got, nil
	default:
		return none, err
	}
}

// next returns the next line that looks like a JSON object, valid until the
// following call. The end of the agent's output is an error that says why.
func (c *Conn) next() ([]byte, error) {
	for c.lines.Scan() {
		line := bytes.Trim(c.lines.Bytes(), " \t\r\x00")
		switch {
		case len(line) == 0:
		case line[0] == '{':
			return line, nil
		default:
			c.Unknown(line)
		}
	}
	if errors.Is(c.lines.Err(), bufio.ErrTooLong) {
		return nil, driver.ErrLineTooLong
	}
	if err := c.process.Close(); err != nil {
		return nil, fmt.Errorf("%s ended before finishing the turn: %w", c.tool, err)
	}
	return nil, fmt.Errorf("%s exited before finishing the turn; check it with `operator doctor`", c.tool)
}

// Decode reads JSON into v, and logs it if it does not fit.
func (c *Conn) Decode(data []byte, v any) bool {
	if err := json.Unmarshal(data, v); err != nil {
		c.Unknown(data)
		return false
	}
	return true
}

// UnknownKind reports the first message of a kind that the driver neither handles nor ignores by name.
func (c *Conn) UnknownKind(kind string, raw []byte) {
	kind = kind[:min(len(kind), 200)]
	c.mu.Lock()
	first := !c.kinds[kind] && len(c.kinds) < maxUnknown
	if first {
		c.kinds[kind] = true
	}
	c.mu.Unlock()
	if first {
		c.host.Emit(driver.Unknown{Kind: kind, Raw: strings.ToValidUTF8(string(raw[:min(len(raw), maxRaw)]), "")})
	}
}

// Unknown logs output that is no message of the protocol.
func (c *Conn) Unknown(line []byte) {
	switch n := c.unknown.Add(1); {
	case n <= maxUnknown:
		slog.Info("ignoring unknown agent output", "tool", c.tool, "line", string(line[:min(len(line), 200)]))
	case n == maxUnknown+1:
		slog.Info("further unknown agent output of this session is not logged", "tool", c.tool)
	}
}

// Send writes v as one line, in order and without blocking, since an agent may
// not read until its own output is read. A write fails only when the agent is
// gone, which Serve reports.
func (c *Conn) Send(v any) {
	line, err := json.Marshal(v)
	if err != nil {
		slog.Error("cannot encode a message to an agent", "tool", c.tool, "err", err)
		return
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	previous, done := c.written, make(chan struct{})
	c.written = done
	go func() {
		defer close(done)
		<-previous
		_, _ = c.process.Write(append(line, '\n'))
	}()
}

// Go runs a task, such as waiting for a decision, beside the reader. Its
// context ends with the session, or when the returned function is called.
func (c *Conn) Go(task func(context.Context)) context.CancelFunc {
	ctx, cancel := context.WithCancel(c.taskCtx)
	c.mu.Lock()
	defer c.mu.Unlock()
	if !c.tasksEnded {
		c.tasks.Go(c.host.Guarded(func() {
			defer cancel()
			task(ctx)
		}))
	}
	return cancel
}

// Close ends the tasks and the agent's process tree. Serve handles the agent's last lines, but emits no Gone.
func (c *Conn) Close() {
	c.mu.Lock()
	served, again := c.served, c.closed
	c.closed = true
	c.mu.Unlock()
	if served || again {
		c.stop()
		c.serving.Wait()
	} else {
		c.end()
	}
}

// end is stop for when nothing else reads. An agent that blocks on a full pipe could not save its session and exit.
func (c *Conn) end() {
	var draining sync.WaitGroup
	draining.Go(func() {
		for c.lines.Scan() {
		}
	})
	c.stop()
	draining.Wait()
}

func (c *Conn) stop() {
	c.mu.Lock()
	c.tasksEnded = true
	c.mu.Unlock()
	c.endTasks()
	c.tasks.Wait()
	c.mu.Lock()
	written := c.written
	c.mu.Unlock()
	select {
	case <-written:
	case <-time.After(flushLimit):
	}
	_ = c.process.Close()
}

// Outcome is the error that a driver returns: once ctx has ended, whatever else
// went wrong is only the agent being interrupted.
func Outcome(ctx context.Context, err error) error {
	if ctx.Err() != nil {
		return ctx.Err()
	}
	return err
}

// Decide asks the host, and turns a failure to ask into a denial. It reports
// false if ctx ended first.
func Decide(ctx context.Context, host driver.Host, req transcript.Ask) (driver.Decision, bool) {
	decision, err := host.Ask(ctx, req)
	switch {
	case ctx.Err() != nil:
		return driver.Decision{}, false
	case err != nil:
		return driver.Decision{Message: "Operator could not ask for permission: " + err.Error()}, true
	}
	return decision, true
}
