package session

import (
	"cmp"
	"context"
	"fmt"
	"strings"

	"operator/agentrunner/catalog"
	"operator/agentrunner/driver"
	"operator/agentrunner/driver/acp"
	"operator/agentrunner/driver/claude"
	"operator/agentrunner/driver/codex"
	"operator/agentrunner/driver/text"
	"operator/agentrunner/mcptools"
	"operator/agentrunner/proc"
	"operator/agentrunner/project/locate"
	"operator/agentrunner/workspace"
	"operator/store"
	"operator/store/transcript"
)

// prepare finds the turn's workspace, project and policy, and closes an open session that no longer suits them.
func (t *turn) prepare(ctx context.Context) (err error) {
	if t.place, err = t.enter(ctx); err != nil {
		return err
	}
	t.workspace.Root, t.workspace.Checkout = t.place.Root, t.place.Checkout
	if err := t.seeNovelties(ctx); err != nil {
		return err
	}
	if err := t.openProject(ctx, t.place); err != nil {
		return err
	}
	ran, err := t.setUp(ctx)
	if ran && err == nil { // it may have written settings
		if err = t.seeNovelties(ctx); err == nil {
			err = t.openProject(ctx, t.place)
		}
	}
	if err != nil || t.onlyChecks() {
		return err
	}
	if t.Run.Host == "" && t.tool.Sessions {
		t.keeper, _ = t.service.driverFor(t.tool).(driver.Keeper)
	}
	if t.session != nil {
		if why := t.outdated(ctx); why != "" {
			return t.startOver(ctx, why)
		}
		if box := t.session.box; box != nil {
			box.report(box.Refresh(ctx))
		}
	}
	return nil
}

// startOver closes the branch's open session, so that the turn can open another. why completes "because".
func (t *turn) startOver(ctx context.Context, why string) error {
	s := t.session
	// A close stores the snapshot, and this turn knows best what is stored already.
	s.last, t.session = t, nil
	s.close(why)
	s.baton.Unlock()
	if !t.prompted() {
		return store.Ending{Status: store.Cancelled, Cause: transcript.CauseNotStarted, Reason: "The agent's session was closed, because " + why + "."}
	}
	if t.Run.Host != "" { // its connection is gone with it
		return t.prepare(ctx)
	}
	return nil
}

// enter checks that the tool can start, and finds the place where it will work.
func (t *turn) enter(ctx context.Context) (place locate.Place, err error) {
	m := t.service.machine
	t.dir = t.Run.Dir
	if s := t.session; s != nil && t.Run.Host != "" {
		t.dir, t.workspace.Files = s.basis.dir, s.basis.read.workspace.Files
		return s.basis.place, nil
	}
	if name := t.Run.Host; name != "" {
		if err := (store.Machine{}).CheckMode(t.Turn.Permissions, name); err != nil {
			return place, err
		}
		host, known := m.Hosts[name]
		if !known {
			return place, fmt.Errorf("there is no host %q; add [hosts.%s] to config.toml", name, name)
		}
		ssh := proc.NewSSH(proc.Options{Dir: cmp.Or(t.dir, host.Workdir, "~"), Hold: t.Lock}, host.SSH)
		dir, err := ssh.Preflight(ctx, t.tool.Program())
		if err == nil {
			place.Root, place.Checkout, err = ssh.Roots(ctx, dir)
		}
		if err != nil {
			ssh.Close()
			return place, err
		}
		t.dir, t.ssh, t.workspace.Files = dir, ssh, ssh.Files()
		return place, nil
	}
	if !t.onlyChecks() {
		if err := m.Ready(ctx, t.tool); err != nil {
			return place, err
		} else if t.OverCap {
			return place, fmt.Errorf("%s was unhealthy at its last check and has recovered since; retry the turn", t.tool.Name)
		}
	}
	if t.Worktree != nil {
		dir, lost, err := workspace.New(m).Enter(ctx, t.Run.ID, t.Worktree)
		if lost {
			t.Emit(driver.Notice{Text: "The worktree's folder was deleted, so it is checked out again. What was not committed there is missing. " + workspace.WayBack})
		}
		if err != nil {
			return place, err
		}
		t.dir = dir
	}
	if t.dir, err = m.CheckDir(t.dir); err != nil {
		return place, err
	}
	place, t.workspace.Files = locate.Dir(t.dir), proc.LocalFiles{}
	return place, nil
}

// open opens the branch's session with the turn attached. It may add to the turn's input.
func (t *turn) open(ctx context.Context, in *driver.Input) error {
	read := &readings{workspace: t.workspace, found: map[reading]string{}}
	s := &session{service: t.service, hold: t.Turn.Hold(), attached: make(chan struct{}), tasks: map[string]task{},
		basis: basis{tool: t.tool, dir: t.dir, place: t.place, folder: t.folder(), trust: t.trust, limits: t.policy.Limits, openings: t.openings, read: read}}
	s.life, s.end = context.WithCancel(t.service.life)
	remote := t.Run.Host != ""
	if remote {
		s.system = t.ssh
	} else if !t.confined() {
		s.system = proc.NewLocal(proc.Options{Dir: t.dir, Env: environFor(t.tool), Hold: t.Lock})
	} else if err := t.confine(ctx, s); err != nil {
		s.end()
		return err
	}
	s.baton.Lock()
	t.service.mu.Lock()
	t.service.open[t.Branch.ID], t.session = s, s
	t.service.mu.Unlock()
	s.attach(t)

	spec := driver.Spec{
		Tool: t.tool.Name, Dir: t.dir, Workspace: t.workspace, Settings: in.Settings, Schema: in.Schema, Lasting: t.lasting(), Confined: t.confined(), Instructions: t.Instructions,
		Launch: t.tool.Launch(catalog.Launch{Model: t.Branch.Model, Dir: t.dir, Remote: remote, AllowAll: t.Turn.Permissions == store.ModeAll || t.confined()}),
	}
	spec.Workspace.Files = read
	if t.confined() && t.tool.Protocol != catalog.ProtocolText {
		spec.Instructions = strings.TrimSpace(spec.Instructions + "\n\n" + sandboxGuide)
	}
	typed := in.Text
	// Sessions go in twice: first for what a crash left inside, and then as the snapshots have restored them.
	err := cmp.Or(t.handOver(ctx, &spec, in), s.box.sessionsIn(t))
	if err == nil {
		err = cmp.Or(t.resume(ctx, &spec, in), s.box.sessionsIn(t))
	}
	t.keepLiteral(in, typed)
	if err == nil {
		err = t.openAttachments(ctx, &spec, in)
	}
	if err == nil && t.wantsMCP() {
		var revoke func()
		if spec.MCP, revoke, err = t.service.mcp.Admit(s.life, mcptools.Caller{Run: t.Run, Confined: t.confined(), Ask: s.askForOperator}); err == nil {
			context.AfterFunc(s.life, revoke)
			spec.Instructions = strings.TrimSpace(spec.Instructions + "\n\n" + mcptools.Instructions)
		}
	}
	if err != nil {
		return err
	}
	defer context.AfterFunc(ctx, s.end)()
	agent, err := t.service.driverFor(t.tool).Open(s.life, spec, s)
	if err == nil {
		s.agent = agent
	}
	return err
}

func (t *turn) wantsMCP() bool { return t.Run.Dock && t.tool.MCP && t.Run.Host == "" }

func driverFor(tool *catalog.Tool) driver.Driver {
	switch tool.Protocol {
	case catalog.ProtocolClaude:
		return claude.Driver{}
	case catalog.ProtocolCodex:
		return codex.Driver{}
	case catalog.ProtocolACP:
		return acp.Driver{InstructionFiles: tool.InstructionFiles}
	}
	return text.New(tool)
}
