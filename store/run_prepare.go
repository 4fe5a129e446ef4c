package store

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"operator/store/plan"
)

// PreparedRun is a CheckedRun that fits its machine, and so can be created.
type PreparedRun struct {
	NewRun
	Prepared Prepared `json:"prepared,omitzero"`
}

// Prepared is what a run's machine adds to it.
type Prepared struct {
	// Goal and Steps are a playbook's rendered prompt and fixed plan.
	Goal  string    `json:"goal,omitempty"`
	Steps []plan.Op `json:"steps,omitempty"`
	// Tools are those that a flow's ops may name.
	Tools []string `json:"tools,omitempty"`
	// Checkout is as in Place.
	Checkout string   `json:"checkout,omitempty"`
	Tree     *Tree    `json:"tree,omitempty"`
	Warnings []string `json:"warnings,omitempty"`
	// Attempts, if there are any, are the runs to create.
	Attempts []PreparedAttempt `json:"attempts,omitempty"`
	// Ungated is true of a tool that is not known to ask before each write.
	Ungated bool `json:"ungated,omitempty"`
}

// Preparer fits a run to its machine. It changes nothing. A process
// on that machine has one of its own; any other uses Store.Prepare.
type Preparer func(context.Context, CheckedRun) (PreparedRun, error)

// Prepare fits a run to what its machine has published, and asks a runner
// there for whatever needs the disk. With no runner a plain run is accepted as
// it is, and fails with the cause if it turns out that it cannot start.
func (s *Store) Prepare(ctx context.Context, checked CheckedRun) (p PreparedRun, err error) {
	if checked.Kind == KindTicket {
		return p, Refuse(Invalid, "A ticket's run is started by launching the ticket.")
	}
	machine, err := s.Machine(ctx, checked.Machine)
	if err != nil {
		return p, err
	}
	p.NewRun = checked.NewRun
	needsDisk := p.Kind.IsPlay() || p.Worktree || p.SaveDir != ""
	if p.Host == "" {
		p.Dir = cmp.Or(p.Dir, machine.DefaultDir)
	}
	project, err := s.ProjectAt(ctx, p.Place())
	if err != nil {
		return p, err
	}
	if err := p.Fit(machine, project.Defaults); err != nil || !needsDisk && (p.Dir == machine.DefaultDir || !machine.Served) {
		return p, err
	}
	return JobPrepare.do(ctx, s, machine.Name, checked)
}

// UsePlaybook gives the run a rendered playbook, and that playbook's choices where the person made none.
func (p *PreparedRun) UsePlaybook(goal string, steps []plan.Op, maxOps int, tool, model string) error {
	p.Prepared.Goal, p.Prepared.Steps, p.MaxOps = goal, steps, cmp.Or(p.MaxOps, maxOps)
	if p.Tool == "" || CanonicalTool(p.Tool) == CanonicalTool(tool) {
		p.Tool, p.Model = tool, cmp.Or(p.Model, strings.TrimSpace(model))
	}
	if steps != nil {
		if err := plan.Validate(steps, p.MaxOps); err != nil {
			return Refuse(Invalid, "The playbook's steps cannot be used: %v.", err)
		}
	}
	return checkModel(p.Model)
}

// Place is where the run will work.
func (p *PreparedRun) Place() Place {
	return Place{Machine: p.Machine, Host: p.Host, Dir: p.Dir, Checkout: p.Prepared.Checkout}
}

// Fit gives the run its project's defaults and then its machine's, and refuses a tool or host that the machine does not have.
func (p *PreparedRun) Fit(m Machine, project Defaults) error {
	usual := CanonicalTool(cmp.Or(project.Tool, m.DefaultTool))
	p.Tool, p.Permissions = CanonicalTool(cmp.Or(p.Tool, usual)), cmp.Or(p.Permissions, project.Permissions, ModeAsk)
	if p.Tool == usual { // a model's name means nothing to another tool
		p.Model = cmp.Or(p.Model, project.Model)
	}
	if p.Kind == KindOperator || p.Kind == KindTicket && !p.Worktree { // a conversation is no work to be checked
		project.Terms.CheckCommand = ""
	}
	if !p.Worktree || p.Kind == KindOperator || p.Tool != usual || p.Model != project.Model { // whoever chose an agent wants that one
		project.Terms.Attempts = ""
	}
	fallback, _, _ := strings.Cut(p.Fallback, "/") // the project's was checked when it was set
	p.Terms = p.Or(project.Terms)
	if err := m.CheckMode(p.Permissions, p.Host); err != nil {
		return err
	}
	if len(m.Tools) == 0 { // no runner has ever been there
		return nil
	}
	var names, usable []string
	var skipped string
	for _, tool := range m.Tools {
		if tool.Skipped {
			if tool.Name == p.Tool {
				skipped = " " + tool.Source + " was skipped: " + tool.Reason
			}
			continue
		}
		names = append(names, tool.Name)
		if tool.Name == p.Tool || p.Host != "" || tool.Healthy || !tool.Checked {
			usable = append(usable, tool.Name)
		}
	}
	if !slices.Contains(names, p.Tool) {
		return Refuse(Invalid, "There is no tool %q; the tools are %s.%s", p.Tool, strings.Join(names, ", "), skipped)
	}
	if fallback != "" && !slices.Contains(names, CanonicalTool(fallback)) {
		return Refuse(Invalid, "There is no tool %q to fall back on; the tools are %s.", fallback, strings.Join(names, ", "))
	}
	if p.Host != "" && !slices.Contains(m.Hosts, p.Host) {
		return Refuse(Invalid, "There is no host %q; add [hosts.%s] to config.toml.", p.Host, p.Host)
	}
	p.Prepared.Tools = usable
	return m.checkSettings(p.Tool, p.Settings())
}
