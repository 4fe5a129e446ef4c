// Package agent is the seam between the runner and the agent protocols: the
// Driver that each protocol implements, and what a driver may ask of the runner.
package agent

import "context"

// Driver runs one turn of one agent protocol.
type Driver interface {
	// Run returns once the agent's process tree is gone. When ctx ends it
	// interrupts the agent and returns ctx's error. Any other error is shown to
	// a person as the turn's reason, so it names the cause and the fix. The
	// Result holds whatever was known, with or without an error.
	Run(ctx context.Context, turn Turn, host Host) (Result, error)
}

// Keeper is a Driver whose agent keeps each session in one file on this
// machine, which the runner snapshots and restores.
type Keeper interface {
	// SessionFile returns the path of turn.Session's file or, when that is
	// missing, the path to restore it to. It returns "" for an agent whose
	// sessions it cannot locate.
	SessionFile(turn Turn, getenv func(string) string) (string, error)
}

// Host is what a driver may ask of the runner. It is safe for concurrent use.
type Host interface {
	System
	// Emit records an event. It blocks while the runner's buffer is full.
	Emit(Event)
	// Ask blocks until the request is decided, expires or ctx ends.
	Ask(ctx context.Context, req Request) (Decision, error)
}

// Turn is one instruction for one agent process.
type Turn struct {
	// Tool is the tool's name, which selects the few things that differ
	// between agents of one protocol.
	Tool   string
	Prompt string
	// Dir is the working directory, on the host where the agent runs.
	Dir string
	// Model is empty for the agent's own default.
	Model string
	// Launch renders the tool's command template with the turn's model and
	// directory. A protocol driver adds its own Args and Env to the result.
	Launch func(Placeholders) (Command, error)
	// Session is the session to continue; its zero value starts a new one.
	Session Session
	// Retell returns Prompt with the conversation so far, for an agent that
	// turns out to be unable to load Session. It may be nil.
	Retell func(context.Context) (string, error)
	// Fork starts a new session as a copy of Session, which stays untouched.
	Fork bool
	// Instructions are added to the agent's system prompt.
	Instructions string
	// MCP is Operator's own tool server, or nil.
	MCP *MCPServer
}

// Placeholders are the values in a command template that only the driver knows.
type Placeholders struct {
	SessionID  string
	PromptFile string
}

// Session identifies a conversation in the agent's own storage.
type Session struct {
	ID string
	// File is whatever else the driver needs to find the session's file again,
	// possibly under another home directory.
	File string
}

// MCPServer is a streamable HTTP server that takes a bearer token. It asks
// for its own permissions, so a driver lets the agent call it without a card.
type MCPServer struct {
	Name  string
	URL   string
	Token string
	Tools []string
}

// Result is how a turn ended.
type Result struct {
	// Text is the agent's final answer.
	Text  string
	Usage Usage
}

// Usage is what one turn consumed, without earlier turns of its session.
type Usage struct {
	// InputTokens includes tokens read from and written to a cache.
	InputTokens  int64
	OutputTokens int64
	// CostUSD is nil when the agent does not report a cost.
	CostUSD *float64
}
