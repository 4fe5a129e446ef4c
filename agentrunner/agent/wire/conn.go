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
	"sync"
	"sync/atomic"
	"time"

	"operator/agentrunner/agent"
)

// MCPTimeout is how long an agent lets one of Operator's tools take, which may
// include waiting for a person.
const MCPTimeout = 24 * time.Hour

// flushLimit is how long Close waits for an agent to take what was sent last.
const flushLimit = 100 * time.Millisecond

// maxUnknown is how many lines of a turn are logged, so that an agent cannot flood the log.
const maxUnknown = 20

// Conn exchanges lines of JSON with an agent. One goroutine reads, and handles
// each line before the next, so a slow Host slows the agent and loses nothing.
type Conn struct {
	tool    string
	process agent.Process
	lines   *bufio.Scanner
	unknown atomic.Int64

	taskCtx  context.Context
	endTasks context.CancelFunc
	tasks    sync.WaitGroup

	mu sync.Mutex
	// written is closed once everything sent so far has been written.
	written chan struct{}
}

// Start launches the turn's command with a driver's arguments and environment.
func Start(ctx context.Context, turn agent.Turn, host agent.Host, args, env []string) (*Conn, error) {
	cmd, err := turn.Launch(agent.Placeholders{SessionID: turn.Session.ID})
	if err != nil {
		return nil, err
	}
	cmd.Args = append(cmd.Args, args...)
	cmd.Env = append(cmd.Env, env...)
	process, err := host.Start(ctx, cmd)
	if err != nil {
		return nil, err
	}
	c := &Conn{tool: turn.Tool, process: process, lines: bufio.NewScanner(process), written: make(chan struct{})}
	c.lines.Buffer(nil, agent.MaxLine+1)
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

// Next returns the next line that looks like a JSON object, valid until the
// following call. The end of the agent's output is an error that says why.
func (c *Conn) Next() ([]byte, error) {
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
		return nil, agent.ErrLineTooLong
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

// Unknown logs something from the agent that the driver does not understand.
func (c *Conn) Unknown(line []byte) {
	switch n := c.unknown.Add(1); {
	case n <= maxUnknown:
		slog.Info("ignoring unknown agent output", "tool", c.tool, "line", string(line[:min(len(line), 200)]))
	case n == maxUnknown+1:
		slog.Info("further unknown agent output of this turn is not logged", "tool", c.tool)
	}
}

// Send writes v as one line, in order and without blocking, since an agent may
// not read until its own output is read. A write fails only when the agent is
// gone, which Next reports.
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
// context ends with the turn, or when the returned function is called.
func (c *Conn) Go(task func(context.Context)) context.CancelFunc {
	ctx, cancel := context.WithCancel(c.taskCtx)
	c.tasks.Go(func() {
		defer cancel()
		task(ctx)
	})
	return cancel
}

// Close ends the tasks and the agent's process tree.
func (c *Conn) Close() {
	c.endTasks()
	c.tasks.Wait()
	// An agent that blocks on a full pipe could not save its session and exit.
	drained := make(chan struct{})
	go func() {
		defer close(drained)
		for c.lines.Scan() {
		}
	}()
	c.mu.Lock()
	written := c.written
	c.mu.Unlock()
	select {
	case <-written:
	case <-time.After(flushLimit):
	}
	_ = c.process.Close()
	<-drained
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
func Decide(ctx context.Context, host agent.Host, req agent.Request) (agent.Decision, bool) {
	decision, err := host.Ask(ctx, req)
	switch {
	case ctx.Err() != nil:
		return agent.Decision{}, false
	case err != nil:
		return agent.Decision{Message: "Operator could not ask for permission: " + err.Error()}, true
	}
	return decision, true
}
