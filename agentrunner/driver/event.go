package driver

import "operator/store/transcript"

// Event is something an agent did. Ids are unique within a session. What
// belongs in a transcript and comes between turns is recorded with the next.
type Event interface{ event() }

// TurnBegan reports that the agent is at work unasked, while no turn is live:
// it answers a task that ended, or a subagent goes on. TurnEnded follows.
type TurnBegan struct {
	// Why is a sentence for the transcript.
	Why string
}

// TurnEnded ends the live turn. Its Result holds whatever was known, with or
// without an error. A turn that Interrupt cut short has an error.
type TurnEnded struct {
	Result
	Err error
	// Last is true if the session cannot take another turn.
	Last bool
}

// Gone reports that the agent's process has ended. It fails a turn that is live.
type Gone struct {
	Err error
}

// Delivered reports that an Input which joined a live turn has reached the model.
type Delivered struct {
	ID string
}

// TaskChanged is a background task as it is now. Output alone changes at most once a second.
type TaskChanged struct {
	Task transcript.Task
}

// Offered is all that the agent can do now.
type Offered struct {
	Menu transcript.Menu
}

// Metered is how full the agent's context is.
type Metered struct {
	Meter transcript.Meter
}

// Limited is where the account's allowances stand.
type Limited struct {
	Limits []transcript.Limit
}

// Planned is the agent's whole to-do list.
type Planned struct {
	Todos []transcript.Todo
}

// Unknown is a message of a kind that the driver neither handles nor ignores by name.
type Unknown struct {
	Kind string
	Raw  string
}

// SessionStarted reports the agent's session as soon as it is known.
type SessionStarted struct {
	Session Saved
	// Model is the model in use, if the agent says.
	Model string
}

// Delta is more text of a message. The first one with an id opens the message.
type Delta struct {
	ID       string
	Text     string
	Thinking bool
	// Parent is as in ToolCall.
	Parent string
}

// MessageEnd closes a message. Text, unless empty, replaces what was streamed,
// so a message may also arrive as a MessageEnd alone. The end of the turn
// closes every message that is still open.
type MessageEnd struct {
	ID       string
	Text     string
	Thinking bool
	// Parent is as in ToolCall.
	Parent string
}

// ToolCall reports that the agent wants to use one of its tools. Repeating an
// id updates the call.
type ToolCall struct {
	ID   string
	Call transcript.Call
	// Parent is the id of the call whose subagent does this, if any.
	Parent string
}

// ToolOutput is more output of a call under way. Its ToolResult replaces all of it.
type ToolOutput struct {
	ID   string
	Text string
}

// ToolResult ends the ToolCall with the same id.
type ToolResult struct {
	ID     string
	Output string
	Images []Image
	Failed bool
}

// Notice is a line for the person watching, such as an API retry.
type Notice struct {
	Text string
	// Warning marks one that a person should not miss.
	Warning bool
}

// Spent is what the turn has consumed so far, for its budgets and for the case that it never reaches its Result.
type Spent struct {
	Usage transcript.Usage
}

// Instructed names, by their paths, the project's instruction files that the agent
// has, and those that were left out. It adds to any earlier one of the session.
type Instructed struct {
	Loaded []string
	// LeftOut says why, by path.
	LeftOut map[string]string
}

func (Instructed) event()     {}
func (Spent) event()          {}
func (SessionStarted) event() {}
func (Delta) event()          {}
func (MessageEnd) event()     {}
func (ToolCall) event()       {}
func (ToolResult) event()     {}
func (Notice) event()         {}
func (TurnBegan) event()      {}
func (TurnEnded) event()      {}
func (Gone) event()           {}
func (Delivered) event()      {}
func (TaskChanged) event()    {}
func (Offered) event()        {}
func (Metered) event()        {}
func (Limited) event()        {}
func (Planned) event()        {}
func (Unknown) event()        {}
func (ToolOutput) event()     {}
