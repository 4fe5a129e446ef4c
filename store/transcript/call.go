package transcript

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

// Call is one use of an agent's tool, in terms that every agent shares.
type Call struct {
	// Name is the agent's own name for the tool.
	Name   string `json:"name"`
	Action Action `json:"action"`
	// Target is the whole command, or the path, pattern or URL acted on.
	Target string `json:"target,omitempty"`
	// Dir is where a command runs.
	Dir string `json:"dir,omitempty"`
	// Paths lists every file that an edit writes, moves or removes, and Diff is its unified diff.
	Paths []string `json:"paths,omitempty"`
	Diff  string   `json:"diff,omitempty"`
	// Input is whatever part of the call the other fields do not show.
	Input string `json:"input,omitempty"`
	// MCP is SERVER/TOOL for a tool of an MCP server.
	MCP string `json:"mcp,omitempty"`
	// Warning is the agent's own reason for holding the call dangerous. Outside a sandbox, only a person allows such a call.
	Warning string `json:"warning,omitempty"`
	// Ruled marks a Warning that comes from a rule of the project's, which holds in a sandbox too.
	Ruled bool `json:"ruled,omitempty"`
	// Own marks an edit of nothing but the agent's own memory or plan.
	Own bool `json:"own,omitempty"`
	// Project marks a set-up or a check, which Operator runs and not the agent.
	Project bool `json:"project,omitempty"`
}

// Verb names the call in one word or so: "Run", "Edit", or the tool's own name.
func (c Call) Verb() string {
	if c.Project {
		return c.Name
	}
	if c.Action == ActionFetch && c.Name == "Connect" { // a sandbox's connection to a host
		return "Connect to"
	}
	switch c.Action {
	case ActionCommand:
		return "Run"
	case ActionEdit, ActionRead, ActionSearch, ActionFetch, ActionLaunch:
		return Status(c.Action).Label()
	}
	return c.Name
}

// Summary describes the call in one short line.
func (c Call) Summary() string { return Headline(c.Verb()+" "+c.Target, 160) }

// SettingsCall names Operator's own call that has a person accept the settings which a sandbox has left.
const SettingsCall = "Accept new settings"

// AcceptsSettings reports whether c is a SettingsCall.
func (c Call) AcceptsSettings() bool {
	return c.Action == ActionOther && c.MCP == "" && c.Name == SettingsCall
}
