package machine

import (
	"context"
	"fmt"
	"sync/atomic"

	"operator/agentrunner/driver"
	"operator/agentrunner/gate"
	"operator/agentrunner/proc"
	"operator/agentrunner/project/locate"
	"operator/agentrunner/project/survey"
	"operator/agentrunner/sandbox"
	"operator/store"
	"operator/store/rule"
	"operator/store/transcript"
)

// probed is the last probe's result. It is the process's, since a command has more than one Machine.
var probed atomic.Pointer[store.SandboxHealth]

func sandboxHealth() store.SandboxHealth {
	if health := probed.Load(); health != nil {
		return *health
	}
	return store.SandboxHealth{}
}

// probeSandbox proves the sandbox, and publishes the result.
func (m *Machine) probeSandbox(ctx context.Context) {
	health := store.SandboxHealth{Checked: true}
	if err := sandbox.Probe(ctx, nil); ctx.Err() != nil {
		return
	} else if err != nil {
		health.Problem = err.Error()
	}
	probed.Store(&health)
	store.Report(ctx, "tidy the sandboxes", sandbox.Sweep(ctx, m.StateDir))
	store.Report(ctx, "publish the sandbox's probe", m.Publish(ctx))
}

// checkSandbox refuses the sandbox unless this process has proved it. After a failure it tries again, since that may have been put right.
func (m *Machine) checkSandbox(ctx context.Context, host string) error {
	if host == "" && !sandboxHealth().Works() {
		m.probeSandbox(ctx)
	}
	if err := ctx.Err(); err != nil {
		return err
	}
	return store.Machine{Name: m.Name, Sandbox: sandboxHealth()}.CheckMode(store.ModeSandbox, host)
}

// Confine describes the sandbox for a run's command in dir, which is the run's directory or lies in its worktree.
// It has the project's openings and secrets, and reaches the hosts that rules allow.
func (m *Machine) Confine(ctx context.Context, run store.Run, dir string) (spec sandbox.Spec, err error) {
	if err := m.checkSandbox(ctx, run.Host); err != nil {
		return spec, err
	}
	place, own := locate.Dir(dir), locate.Dir(run.Dir)
	if place.GitDir != own.GitDir {
		return spec, fmt.Errorf("%s is no longer a worktree of %s, so it gets no sandbox; remove the .git that has appeared in it", dir, own.Checkout)
	}
	var projects []store.Project
	if err := store.Persist(ctx, func() (err error) {
		projects, err = m.Store.Projects(ctx)
		return err
	}); err != nil {
		return spec, err
	}
	spec = sandbox.Spec{Place: place, Dir: dir, StateDir: m.StateDir, ConfigDir: m.ConfigDir}
	for _, p := range projects {
		if p.Machine != m.Name || p.Host != "" || p.Dir == "" {
			continue
		}
		if spec.Projects = append(spec.Projects, p.Dir); p.Dir == place.Checkout {
			spec.Read, spec.Write, spec.Variables, spec.Ports = p.Sandbox.Read, p.Sandbox.Write, p.Sandbox.Variables, p.Sandbox.Ports
		}
	}
	hosts := HostRules{Store: m.Store, RunID: run.ID}
	for _, limit := range survey.Look(ctx, driver.Workspace{Root: place.Root, Checkout: place.Checkout, Files: proc.LocalFiles{}}, dir).Limits {
		if limit.Kind == rule.Read && limit.Effect == rule.Refuse {
			spec.Secrets = append(spec.Secrets, limit.Pattern)
		} else if limit.Kind == rule.Fetch {
			hosts.Limits = append(hosts.Limits, limit.Rule)
		}
	}
	spec.Gate = hosts
	return spec, ctx.Err() // a survey that was cut short may have missed a secret
}

// HostRules is the sandbox.Gate that goes by a run's rules, and asks nobody.
type HostRules struct {
	Store  *store.Store
	RunID  string
	Limits []rule.Rule
}

// Connection is a sandbox's connection to a host, as rules and cards see it.
func Connection(host sandbox.Host) transcript.Call {
	return transcript.Call{Name: "Connect", Action: transcript.ActionFetch, Target: host.URL()}
}

// Decide returns what the rules now say of a host.
func (h HostRules) Decide(ctx context.Context, host sandbox.Host) gate.Verdict {
	rules, err := h.Store.RulesFor(ctx, h.RunID)
	if err != nil {
		return gate.Verdict{}
	}
	return gate.Decide(Connection(host), gate.Policy{Rules: rules, Limits: h.Limits})
}

// Admit implements sandbox.Gate.
func (h HostRules) Admit(ctx context.Context, host sandbox.Host) error {
	switch v := h.Decide(ctx, host); v.Effect {
	case rule.Allow:
		return nil
	case rule.Refuse:
		return fmt.Errorf("it is forbidden by %s", v.By)
	}
	return fmt.Errorf("no rule allows it; add the rule fetch:%s to the project", host)
}

// Names implements sandbox.Gate.
func (h HostRules) Names(ctx context.Context, address sandbox.Host) bool {
	v := h.Decide(ctx, address)
	return v.Effect == rule.Allow && v.Rules[0].Pattern == address.String()
}

// checkNewRun refuses a run that this process could not confine, and a worktree of a repository that a sandbox made.
func (m *Machine) checkNewRun(ctx context.Context, p store.PreparedRun) error {
	if p.Permissions == store.ModeSandbox && !m.Serving {
		if err := m.checkSandbox(ctx, p.Host); err != nil {
			return err
		}
	}
	if !p.Worktree {
		return nil
	}
	unseen, err := sandbox.Unseen(ctx, m.StateDir, p.Dir)
	for _, n := range unseen {
		if n.Decides(p.Dir) {
			return store.Refuse(store.Invalid, "%s changed while a sandbox was open, and nobody has looked at it yet. Start a run there without a worktree first; it shows a card.", n.Path)
		}
	}
	return err
}
