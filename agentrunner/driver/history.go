package driver

import (
	"io"
	"iter"
	"time"
)

// Historian is a Keeper that can read its agent's session files, whoever began
// them. It reads what it can: a malformed line or file is passed over.
type Historian interface {
	Keeper
	// Sessions finds the sessions on this machine, reading as little of each as it can.
	// It may leave out those that began outside the roots, if any are given.
	Sessions(spec Spec, roots []string, getenv func(string) string) []Found
	// History reads a session file, or a part of one, in order.
	History(spec Spec, file io.Reader) iter.Seq[Past]
	// Resume returns the arguments with which the agent's program continues spec.Session
	// in a terminal, and the variable that can move its home. It has none for an unknown agent.
	Resume(spec Spec) (args []string, home string)
}

// Found is a session's file.
type Found struct {
	Saved
	Path string
	// Dir is where the session began, if that is known without its History.
	Dir string
}

// Past is one thing that a session file records: a Prompt, which begins a turn, or an Event.
type Past struct {
	// Offset is where its line begins.
	Offset int64
	// At is when the Prompt was given.
	At     time.Time
	Prompt string
	// Dir is where the Prompt was given, if its line says.
	Dir string
	// Event is a MessageEnd, ToolCall, ToolResult or Notice, or the TurnEnded of a turn that failed
	// or, with context.Canceled, was stopped.
	Event Event
}
