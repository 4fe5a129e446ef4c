// Package rule is the language of remembered grants and refusals: how they are
// written, and which of them may be made. Package gate matches them against calls.
package rule

// Kind is the sort of call that a rule is about.
type Kind string

// The kinds. Only a repository's own settings make a rule about reading.
const (
	Command Kind = "command"
	Edit    Kind = "edit"
	Fetch   Kind = "fetch"
	MCP     Kind = "mcp"
	Read    Kind = "read"
	// Set is a ready set of commands, which Pattern names.
	Set Kind = "set"
)

// Effect is what a rule does to a call that it matches.
type Effect string

// The effects. Ask keeps every mode and grant from passing the call, and comes only from a repository.
const (
	Allow  Effect = "allow"
	Ask    Effect = "ask"
	Refuse Effect = "refuse"
)

// ReadOnly is the Pattern of the set of commands that only read.
const ReadOnly = "read-only"

// Rule grants or refuses the calls that match it.
type Rule struct {
	Effect Effect `db:"effect" json:"effect"`
	Kind   Kind   `db:"kind" json:"kind"`
	// Pattern is, by Kind:
	//   - a command's first words, as a shell would read them. In a rule that does not allow, * stands for any text.
	//   - a path, which covers what lies below it. It is relative to the workspace's root unless it
	//     starts with / or ~/, and may use * within a name and ** for any folders.
	//   - a host, or *.host for those below it.
	//   - SERVER or SERVER/TOOL.
	//
	// In a rule that does not allow, * alone matches every call of the kind.
	Pattern string `db:"pattern" json:"pattern"`
}
