package store

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"github.com/lib/pq"
)

// Machine is what the runners of one name have published about where they run.
type Machine struct {
	Name        string         `db:"name" json:"name"`
	DefaultDir  string         `db:"default_dir" json:"default_cwd"`
	DefaultTool string         `db:"default_tool" json:"default_tool"`
	Hosts       pq.StringArray `db:"hosts" json:"hosts"`
	Tools       List[Tool]     `db:"tools" json:"tools"`
	// Playbooks are the built-in ones, the user's, and those of DefaultDir.
	Playbooks List[Playbook] `db:"playbooks" json:"playbooks"`
	// Served is true while a runner there takes any run's turns.
	Served bool `db:"served" json:"served"`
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

// Fill gives n the machine's defaults, and refuses a tool or host that it does not have.
func (m Machine) Fill(n NewRun) (NewRun, error) {
	if tool, model, ok := strings.Cut(n.Tool, "/"); ok && n.Model == "" {
		n.Tool, n.Model = tool, model
	}
	n.Tool = CanonicalTool(cmp.Or(n.Tool, m.DefaultTool))
	if n.Host == "" {
		n.Dir = cmp.Or(n.Dir, m.DefaultDir)
	}
	if len(m.Tools) == 0 { // no runner has ever been there
		return n, nil
	}
	var names, usable []string
	var skipped string
	for _, tool := range m.Tools {
		if tool.Skipped {
			if tool.Name == n.Tool {
				skipped = " " + tool.Source + " was skipped: " + tool.Reason
			}
			continue
		}
		names = append(names, tool.Name)
		if tool.Name == n.Tool || n.Host != "" || tool.Healthy || !tool.Checked {
			usable = append(usable, tool.Name)
		}
	}
	if !slices.Contains(names, n.Tool) {
		return n, Refuse(Invalid, "There is no tool %q; the tools are %s.%s", n.Tool, strings.Join(names, ", "), skipped)
	}
	if n.Host != "" && !slices.Contains(m.Hosts, n.Host) {
		return n, Refuse(Invalid, "There is no host %q; add [hosts.%s] to config.toml.", n.Host, n.Host)
	}
	n.Prepared.Tools = usable
	return n, nil
}

const selectMachines = `SELECT m.*, EXISTS (SELECT FROM runners WHERE machine = m.name AND NOT pinned AND NOT draining) AS served
	FROM machines m `

// Machines returns every machine that a runner has ever served, the default one first.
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

// PublishMachine replaces what is known of a machine.
func (s *Store) PublishMachine(ctx context.Context, m Machine) error {
	return s.change(ctx, func(tx *txn) error {
		tx.exec(`INSERT INTO machines VALUES ($1, $2, $3, $4, $5, $6) ON CONFLICT (name) DO UPDATE
			SET default_dir = $2, default_tool = $3, hosts = $4, tools = $5, playbooks = $6`,
			m.Name, clean(m.DefaultDir), m.DefaultTool, texts(m.Hosts), asJSON{m.Tools}, asJSON{m.Playbooks})
		tx.notify(TopicMachines)
		return nil
	})
}

// CheckTools has a machine load its tool configs again and check their health.
func (s *Store) CheckTools(ctx context.Context, machine string) error {
	return s.doJob(ctx, cmp.Or(machine, DefaultMachine), JobCheckTools, nil, nil)
}
