// Package codex drives Codex through its app server, the one interface on
// which it can ask for approval.
package codex

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path"
	"path/filepath"
	"strings"

	"operator/agentrunner/agent"
	"operator/agentrunner/agent/wire"
)

// Driver is the agent.Driver and agent.Keeper of Codex.
type Driver struct{}

const (
	// askAlways is the only approval policy that asks for every command.
	askAlways = "untrusted"
	reviewer  = "user"
	sessions  = "sessions/"
)

// client is Operator's side of one turn.
type client struct {
	turn agent.Turn
	host agent.Host
	rpc  *wire.RPC

	// thread is Codex's word for the session. Subagents have threads of their own.
	thread string
	// started is set once the prompt is sent; what comes earlier is about past turns.
	started bool
	ended   *turnState

	// calls has the tool calls in progress, by item id.
	calls map[string]agent.Call
	// pending withdraws a request, by its id.
	pending map[string]context.CancelFunc
	// totals has each thread's usage when it was last counted.
	totals map[string]tokens
	result agent.Result
}

// Run implements agent.Driver.
func (Driver) Run(ctx context.Context, turn agent.Turn, host agent.Host) (agent.Result, error) {
	// The end of its log becomes the reason for a crash.
	conn, err := wire.Start(ctx, turn, host, nil, []string{"NO_COLOR=1"})
	if err != nil {
		return agent.Result{}, wire.Outcome(ctx, err)
	}
	defer conn.Close()
	c := &client{turn: turn, host: host, calls: map[string]agent.Call{}, pending: map[string]context.CancelFunc{}, totals: map[string]tokens{}}
	c.rpc = &wire.RPC{Conn: conn, Handle: func(m wire.Message) error { return c.handle(ctx, m) }}
	err = c.run(ctx)
	if refusal, ok := errors.AsType[*wire.Error](err); ok {
		err = c.failure(turnError{Message: refusal.Error()})
	}
	return c.result, wire.Outcome(ctx, err)
}

// SessionFile implements agent.Keeper.
func (Driver) SessionFile(turn agent.Turn, getenv func(string) string) (string, error) {
	if !filepath.IsLocal(turn.Session.File) {
		return "", nil
	}
	if getenv("CODEX_HOME") == "" && getenv("HOME") == "" {
		return "", errors.New("cannot find Codex's sessions; set HOME")
	}
	return filepath.Join(cmp.Or(getenv("CODEX_HOME"), filepath.Join(getenv("HOME"), ".codex")), turn.Session.File), nil
}

func (c *client) run(ctx context.Context) error {
	if err := c.open(ctx); err != nil || ctx.Err() != nil {
		return err
	}
	var reply struct{ Turn turnState }
	c.started = true
	if err := c.rpc.Call("turn/start", turnParams{ThreadID: c.thread, Input: textInput(c.turn.Prompt)}, &reply); err != nil {
		return err
	}
	defer context.AfterFunc(ctx, func() {
		c.rpc.Post("turn/interrupt", turnParams{ThreadID: c.thread, TurnID: reply.Turn.ID})
		// An interrupt alone leaves commands running.
		c.rpc.Post("thread/backgroundTerminals/clean", turnParams{ThreadID: c.thread})
	})()
	for c.ended == nil {
		if _, err := c.rpc.Step(); err != nil {
			return err
		}
	}
	if c.ended.Status == "completed" {
		return nil
	}
	c.ended.Error.Message = cmp.Or(c.ended.Error.Message, "the turn ended as "+c.ended.Status)
	return c.failure(c.ended.Error)
}

// open starts, resumes or forks the thread.
func (c *client) open(ctx context.Context) error {
	if err := c.rpc.Call("initialize", hello, nil); err != nil {
		return err
	}
	c.rpc.Notify("initialized", struct{}{})

	method, params := "thread/start", threadParams{
		ThreadID: c.turn.Session.ID, Cwd: c.turn.Dir, Model: c.turn.Model, ApprovalPolicy: askAlways, ApprovalsReviewer: reviewer,
		// In a sandbox an allowed command can run twice, or write nothing.
		Sandbox:               "danger-full-access",
		DeveloperInstructions: wire.Instructions(ctx, c.turn, c.host, "AGENTS.override.md", "AGENTS.md"),
		Config:                c.config(),
	}
	switch {
	case params.ThreadID == "":
		// In this mode a fork's file is complete without its parent's.
		params.HistoryMode = "legacy"
	case c.turn.Fork:
		method, params.ExcludeTurns = "thread/fork", true
	default:
		method, params.ExcludeTurns = "thread/resume", true
	}
	var reply threadReply
	if err := c.rpc.Call(method, params, &reply); err != nil {
		return err
	}
	if string(reply.ApprovalPolicy) != `"`+askAlways+`"` || reply.ApprovalsReviewer != reviewer {
		return fmt.Errorf("this version of %s will not ask before every command, so Operator does not run it; install a version that docs/agents.md lists", c.turn.Tool)
	}
	c.thread = reply.Thread.ID
	session := agent.Session{ID: c.thread}
	if i := strings.LastIndex(reply.Thread.Path, "/"+sessions); i >= 0 {
		session.File = reply.Thread.Path[i+1:]
	}
	c.host.Emit(agent.SessionStarted{Session: session, Model: reply.Model})
	return nil
}

func (c *client) config() config {
	config := config{
		Projects: map[string]project{},
		// What is typed into an allowed terminal would not be asked for.
		Features: map[string]bool{"unified_exec_tty": false},
	}
	// A trusted folder's .codex can allow commands and start servers, and Codex
	// reads those of the folders above too.
	for _, dir := range []string{c.turn.Dir, wire.Resolved(c.turn.Dir)} {
		for ; config.Projects[dir] == (project{}); dir = path.Dir(dir) {
			config.Projects[dir] = project{TrustLevel: "untrusted"}
		}
	}
	if mcp := c.turn.MCP; mcp != nil {
		config.MCPServers = map[string]mcpServer{mcp.Name: {
			URL: mcp.URL, Headers: map[string]string{"Authorization": "Bearer " + mcp.Token},
			ApprovalMode: "approve", ToolTimeout: int(wire.MCPTimeout.Seconds()),
		}}
	}
	return config
}
