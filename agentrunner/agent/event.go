package agent

// Event is something an agent did. Ids need only be unique within a turn.
type Event interface{ event() }

// SessionStarted reports the agent's session as soon as it is known.
type SessionStarted struct {
	Session Session
	// Model is the model in use, if the agent says.
	Model string
}

// Delta is more text of a message. The first one with an id opens the message.
type Delta struct {
	ID       string
	Text     string
	Thinking bool
}

// MessageEnd closes a message. Text, unless empty, replaces what was streamed,
// so a message may also arrive as a MessageEnd alone. The end of the turn
// closes every message that is still open.
type MessageEnd struct {
	ID       string
	Text     string
	Thinking bool
}

// ToolCall reports that the agent wants to use one of its tools. Repeating an
// id updates the call.
type ToolCall struct {
	ID   string
	Call Call
}

// ToolResult ends the ToolCall with the same id.
type ToolResult struct {
	ID     string
	Output string
	Failed bool
}

// Notice is a line for the person watching, such as an API retry.
type Notice struct {
	Text string
}

func (SessionStarted) event() {}
func (Delta) event()          {}
func (MessageEnd) event()     {}
func (ToolCall) event()       {}
func (ToolResult) event()     {}
func (Notice) event()         {}

// Action classifies a Call across agents.
type Action string

// The actions. ActionLaunch is the start of a tool that cannot be gated step by step.
const (
	ActionCommand Action = "command"
	ActionEdit    Action = "edit"
	ActionRead    Action = "read"
	ActionSearch  Action = "search"
	ActionFetch   Action = "fetch"
	ActionLaunch  Action = "launch"
	ActionOther   Action = "other"
)

// Call describes one use of a tool in terms that every agent shares.
type Call struct {
	// Name is the agent's own name for the tool, such as Bash.
	Name   string
	Action Action
	// Target is the whole command for ActionCommand and ActionLaunch, and
	// otherwise the path, pattern or URL acted on.
	Target string
	// Dir is where a command runs.
	Dir string
	// Paths lists every file that an ActionEdit writes, moves or removes.
	Paths []string
	// Diff is a unified diff of an ActionEdit.
	Diff string
	// Input is readable text, usually indented JSON, with any part of the
	// call's input that the fields above do not show.
	Input string
}
