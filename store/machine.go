package store

import (
	"cmp"
	"context"

	"github.com/lib/pq"
)

// Machine is what the runners of one name offer together or, once they are gone, what they last did.
type Machine struct {
	Name        string         `db:"name" json:"name"`
	DefaultDir  string         `db:"default_dir" json:"default_cwd"`
	DefaultTool string         `db:"default_tool" json:"default_tool"`
	Hosts       pq.StringArray `db:"hosts" json:"hosts"`
	Tools       List[Tool]     `db:"tools" json:"tools"`
	// Playbooks are the built-in ones, the user's, and those of DefaultDir.
	Playbooks List[Playbook]    `db:"playbooks" json:"playbooks"`
	Accounts  List[Account]     `db:"accounts" json:"-"`
	Holds     List[AccountHold] `db:"holds" json:"holds,omitempty"`
	Sandbox   SandboxHealth     `db:"sandbox" json:"sandbox,omitzero"`
	// Served is true while a runner there takes any run's turns.
	Served bool `db:"served" json:"served"`
	// Publisher is the id of the runner that publishes this.
	Publisher string `db:"-" json:"-"`
}

// Tool returns the tool of that name, unless the machine has no usable config for it.
func (m Machine) Tool(name string) (Tool, bool) {
	for _, tool := range m.Tools {
		if tool.Name == CanonicalTool(name) && !tool.Skipped {
			return tool, true
		}
	}
	return Tool{}, false
}

// Tool is an agent CLI as a runner found it.
type Tool struct {
	Name        string `json:"name"`
	DisplayName string `json:"display_name"`
	// Protocol "text" cannot be gated step by step.
	Protocol string `json:"protocol"`
	// Source is "built-in" or the path of the tool's config.
	Source string   `json:"source"`
	Models []string `json:"models,omitempty"`
	// Notes say what the tool cannot do.
	Notes []string `json:"notes,omitempty"`
	// Skipped marks a config that could not be loaded; Reason has the cause.
	Skipped bool `json:"skipped,omitempty"`
	// Checked is false until the first health check has ended.
	Checked bool   `json:"checked"`
	Healthy bool   `json:"healthy"`
	Path    string `json:"path"`
	Version string `json:"version"`
	Reason  string `json:"reason"`
	Warning string `json:"warning,omitempty"`
}

// Playbook is a playbook as a runner found it.
type Playbook struct {
	Name        string `json:"name"`
	Description string `json:"description"`
	// Source is user, built-in or project.
	Source string        `json:"source"`
	Args   []PlaybookArg `json:"args"`
	// Problem says why it cannot be used.
	Problem string `json:"problem,omitempty"`
}

// PlaybookArg is a value that a playbook takes.
type PlaybookArg struct {
	Name     string `json:"name"`
	Type     string `json:"type"` // string, int, float or bool
	Default  string `json:"default"`
	Help     string `json:"help"`
	Required bool   `json:"required"` // it has no default
}

// CanonicalTool returns the name under which a tool is stored.
func CanonicalTool(name string) string {
	if name == "claude-code" {
		return "claude"
	}
	return name
}

const selectMachines = `SELECT name, default_dir, default_tool, hosts, tools, playbooks, sandbox, ` + selectAccounts + `, ` + selectHolds + `,
	EXISTS (SELECT FROM runners WHERE machine = m.name AND NOT pinned AND NOT draining) AS served
	FROM machines m `

// Machines returns every machine that a runner has served and nobody has removed, the default one first.
func (s *Store) Machines(ctx context.Context) ([]Machine, error) {
	return list[Machine](ctx, s, selectMachines+`ORDER BY name <> $1, name`, DefaultMachine)
}

// Machine returns one machine; it has only a name if no runner has served it yet.
func (s *Store) Machine(ctx context.Context, name string) (Machine, error) {
	machines, err := list[Machine](ctx, s, selectMachines+`WHERE name = $1`, clean(name))
	if len(machines) == 0 {
		return Machine{Name: name}, err
	}
	return machines[0], err
}

// CheckTools has every runner of a machine load its tool configs again and check their health.
func (s *Store) CheckTools(ctx context.Context, machine string) error {
	return JobCheckTools.doOnEach(ctx, s, cmp.Or(machine, DefaultMachine), Nothing{})
}
