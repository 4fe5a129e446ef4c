// Package driver is the seam between the runner and the agent protocols: the
// Driver that each protocol implements, and what a driver may ask of the runner.
package driver

import (
	"context"

	"operator/store/transcript"
)

// Driver opens sessions of one agent protocol. An error of a driver is shown to
// a person as a turn's reason, so it names the cause and the fix.
type Driver interface {
	// Open starts the agent, and need not wait for it. ctx is the session's life.
	// A session that is sent nothing still reports its Offered, and leaves no trace.
	Open(ctx context.Context, spec Spec, host Host) (Session, error)
}

// Session is a running agent. Its turns begin and end as events, since an agent may begin one itself.
type Session interface {
	// Send starts a turn, which ends with TurnEnded. A message that finds a turn live
	// joins it instead: that turn reports it as Delivered before it ends, unless it is cut short.
	Send(ctx context.Context, in Input) error
	// Interrupt tells the agent to end the live turn and its commands, but not the
	// background tasks. It need not wait for TurnEnded; if that is late, Close follows.
	Interrupt(ctx context.Context) error
	// Close returns once the process tree is gone and nothing more will be emitted.
	Close() error
}

// TaskStopper is a Session whose agent can end one background task.
type TaskStopper interface {
	StopTask(ctx context.Context, id string) error
}

// Keeper is a Driver whose agent keeps each session in one file on this
// machine, which the runner snapshots and restores.
type Keeper interface {
	// SessionFile returns the path of spec.Session's file or, when that is
	// missing, the path to restore it to. It returns "" for an agent whose
	// sessions it cannot locate.
	SessionFile(spec Spec, getenv func(string) string) (string, error)
}

// Host is what a driver may ask of the runner. It is safe for concurrent use.
type Host interface {
	System
	// Emit records an event. It blocks while the runner's buffer is full, and on
	// TurnBegan until the turn has a slot, so its caller holds no lock that Send needs.
	Emit(Event)
	// Guarded wraps a task that runs in a goroutine of its own, so that a panic in it fails only this session.
	Guarded(task func()) func()
	// Ask blocks until the request is decided, expires or ctx ends. The driver
	// holds on to the agent's original input, and passes exactly that back. A request
	// that outlives its turn is asked again in the next. One whose turn is stopped fails, after Interrupt.
	Ask(ctx context.Context, req transcript.Ask) (Decision, error)
}

// Decision is the answer to a request.
type Decision struct {
	Allow bool
	// Message tells the model why a request was not allowed.
	Message string
	// Answers has one answer for each of the request's questions.
	Answers []string
}

// Spec is what a session is opened with.
type Spec struct {
	// Tool is the tool's name, which selects the few things that differ
	// between agents of one protocol.
	Tool string
	// Dir is the working directory, on the host where the agent runs.
	Dir string
	// Workspace holds Dir.
	Workspace Workspace
	// Settings and Schema are those of the first Input.
	Settings transcript.Settings
	Schema   string
	// Lasting is true if the session stays open between turns, so that the agent may work in the background.
	Lasting bool
	// Confined is true if the System already hides what the repository denies, and an agent could start no confinement of its own in it.
	Confined bool
	// Browsing is true if the session is opened only for its Offered, and will be sent nothing.
	Browsing bool
	// Launch renders the tool's command template with the first model and the
	// directory. A protocol driver adds its own Args and Env to the result.
	Launch func(Placeholders) (Command, error)
	// Session is the session to continue; its zero value starts a new one.
	Session Saved
	// Retell adds the conversation so far to a prompt, for an agent that
	// turns out to be unable to load Session. It may be nil.
	Retell func(ctx context.Context, prompt string) (string, error)
	// Fork starts a new session as a copy of Session, which stays untouched.
	Fork bool
	// At, if set, is the Position of an earlier turn. The fork holds nothing after it.
	At string
	// Instructions are added to the agent's system prompt.
	Instructions string
	// Readable is a folder of files that the prompt names, which the agent should read without asking. It may be empty.
	Readable string
	// MCP is Operator's own tool server, or nil.
	MCP *MCPServer
}

// Placeholders are the values in a command template that only the driver knows.
type Placeholders struct {
	SessionID  string
	PromptFile string
	// Resume is true when SessionID names a session that an earlier turn began.
	Resume bool
}

// Saved identifies a conversation in the agent's own storage.
type Saved struct {
	ID string
	// File is whatever else the driver needs to take the session up again, such as
	// where its file is, possibly under another home directory.
	File string
}

// MCPServer is a streamable HTTP server that takes a bearer token. It asks
// for its own permissions, so a driver lets the agent call it without a card.
type MCPServer struct {
	Name  string
	URL   string
	Token string
}

// Result is how a turn ended.
type Result struct {
	// Text is the agent's final answer.
	Text string
	// Usage is this turn's own, without earlier turns of its session.
	Usage transcript.Usage
	// Position marks the end of the turn in the session, if the agent can fork there.
	Position string
}
