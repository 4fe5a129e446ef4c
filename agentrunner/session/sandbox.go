package session

import (
	"cmp"
	"context"
	"fmt"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"sync"

	"operator/agentrunner/catalog"
	"operator/agentrunner/driver"
	"operator/agentrunner/machine"
	"operator/agentrunner/project/survey"
	"operator/agentrunner/sandbox"
	"operator/store"
	"operator/store/transcript"
)

// sandboxGuide lets an agent tell what stopped it, and what to ask for.
const sandboxGuide = `You work inside Operator's sandbox, where commands and edits need no approval.
- You can write the workspace, /tmp and a private home directory. The user's other files and variables are absent. Agents', editors' and git's settings are read-only, and files that the project forbids reading cannot be opened.
- The only network is the proxy in HTTP_PROXY. A new host waits for the user's decision, and a 403 from the proxy says why one was stopped. A server that you start on localhost gets a link on the run's page.
- Only commits on the current git branch leave the sandbox, at the end of your turn. Do not switch branches or rewrite earlier history.
- If the sandbox stops something that you need, do not work around it. Tell the user which path, variable, local port or host to allow under Sandbox on the project's page. A merge or an edit that changes read-only settings needs a turn outside the sandbox.`

// maxSaid bounds what one sandbox adds to a transcript.
const maxSaid = 50

func (t *turn) confined() bool { return t.Turn.Permissions == store.ModeSandbox }

// confinement is the system of a session in a sandbox.
type confinement struct {
	*sandbox.Box
	session *session
	rules   machine.HostRules

	mu   sync.Mutex
	said []string
}

// agentFor returns what a tool needs inside a sandbox.
func agentFor(tool *catalog.Tool, spec sandbox.Spec) sandbox.Agent {
	a, needs := sandbox.Known(cmp.Or(survey.AgentOf(tool), tool.Name), spec.Place, tool.Getenv), tool.Needs()
	a.Name, a.Program, a.Read, a.Write = tool.Name, needs.Program, needs.Read, needs.Write
	a.Hosts, a.Variables, a.Files = append(a.Hosts, needs.Hosts...), append(a.Variables, needs.Variables...), append(a.Files, needs.Files...)
	return a
}

// confine opens the sandbox of a new session.
func (t *turn) confine(ctx context.Context, s *session) error {
	spec, err := t.service.machine.Confine(ctx, t.Run, t.dir)
	if err != nil {
		return err
	}
	c := &confinement{session: s, rules: spec.Gate.(machine.HostRules)}
	spec.Agent, spec.Env, spec.Hold, spec.Gate, spec.Say, spec.Serving = agentFor(t.tool, spec), environFor(t.tool), t.Lock, c, c.say, c.serving
	if t.wantsMCP() {
		address, err := t.service.mcp.URL()
		if err != nil {
			return err
		}
		u, _ := url.Parse(address)
		port, _ := strconv.Atoi(u.Port())
		spec.Ports = append(slices.Clip(spec.Ports), port)
	}
	if c.Box, err = sandbox.Open(ctx, spec); err != nil {
		return err
	}
	s.system, s.box, s.basis.read.workspace.Files = c, c, c.Files()
	return nil
}

func (c *confinement) Close() error {
	c.report(c.Box.Close())
	return nil
}

func (c *confinement) report(err error) {
	if err != nil {
		c.say("The sandbox could not be brought into step with the files outside: " + err.Error())
	}
}

// say adds a notice at once, also between turns, and each only once.
func (c *confinement) say(text string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if s := c.session.service; len(c.said) < maxSaid && !slices.Contains(c.said, text) {
		c.said = append(c.said, text)
		s.writer.flush()
		store.Report(s.life, "add a notice", s.store.Notice(s.life, c.session.hold.RunID, headAndTail(text, 4<<10)))
	}
}

func (c *confinement) serving(found []sandbox.Server) {
	servers := make([]store.Server, len(found))
	for i, server := range found {
		servers[i] = store.Server(server)
	}
	// The store drops those of a session that has closed.
	if s := c.session; s.life.Err() == nil {
		store.Report(s.life, "record a sandbox's servers", store.Persist(s.life, func() error { return s.service.store.SaveServers(s.life, s.hold, servers) }))
	}
}

func (t *turn) locator(branch store.Branch) sandbox.Locator {
	return func(getenv func(string) string) (string, error) {
		if t.keeper == nil || branch.SessionID == "" || branch.Tool != t.Branch.Tool {
			return "", nil
		}
		return t.keeper.SessionFile(t.file(branch).spec, getenv)
	}
}

// sessionsIn gives a sandbox the sessions that its agent may resume or fork.
func (c *confinement) sessionsIn(t *turn) (err error) {
	for _, branch := range append([]store.Branch{t.Branch}, t.Ancestors...) {
		if c != nil && err == nil {
			err = c.SessionIn(t.locator(branch))
		}
	}
	return err
}

// sessionOut brings a sandbox's session file out to where snapshots and the terminal look for it.
func (c *confinement) sessionOut(t *turn, branch store.Branch) {
	if c != nil {
		c.report(c.SessionOut(t.locator(branch)))
	}
}

// leaveSandbox brings out what a turn has made, and lists where it went.
func (t *turn) leaveSandbox(s *session) {
	if s.box == nil {
		return
	}
	if !s.closed {
		s.box.report(s.box.Collect(t.service.life))
	}
	if waits, _, _ := sandbox.Unfinished(t.service.life, t.service.machine.StateDir, t.place); waits {
		t.Emit(driver.Notice{Text: "A merge, rebase or the like is unfinished in the sandbox, where git outside cannot see it. " +
			"Have the agent finish it, or give it up with `git reset --hard`."})
	}
	if hosts := t.hosts.reached(); len(hosts) > 0 {
		t.Emit(driver.Notice{Text: "Hosts reached from the sandbox: " + strings.Join(hosts, ", ") + "."})
	}
}

// explainStop tells a person, once a turn, what a command's complaint probably means. The lock is held.
func (r *recorder) explainStop(output string) {
	if t := r.turn; t.confined() && !r.explained && (strings.Contains(output, "ead-only file system") || strings.Contains(output, "EROFS")) {
		r.explained = true
		r.write("", transcript.EventNotice, transcript.Body{Text: "The sandbox stopped a write. It keeps the system, toolchains and the settings of git, " +
			"agents and editors read-only. To let it write another folder, list that under Sandbox on the project's page. " +
			"A merge or an edit that changes such settings needs a turn in another mode."})
	}
}

// seeNovelties has a person look at the settings and repositories that a sandbox has made, before
// any could run unconfined. A confined turn needs that only for a repository that would become its own.
func (t *turn) seeNovelties(ctx context.Context) error {
	state := t.service.machine.StateDir
	for t.Run.Host == "" && (!t.confined() || t.session == nil || t.place.GitDir != t.session.basis.place.GitDir) {
		unseen, err := sandbox.Unseen(ctx, state, t.dir)
		if t.confined() {
			unseen = slices.DeleteFunc(unseen, func(n sandbox.Novelty) bool { return !n.Decides(t.dir) })
		}
		if err != nil {
			return fmt.Errorf("cannot tell what a sandbox has left in %s: %w", t.dir, err)
		} else if len(unseen) == 0 && t.confined() {
			return nil
		} else if len(unseen) == 0 {
			return sandbox.Collect(ctx, state, t.place, func(text string) { t.Emit(driver.Notice{Text: text}) })
		}
		var names []string
		call := transcript.Call{Name: transcript.SettingsCall, Action: transcript.ActionOther,
			Warning: "These appeared or changed while a sandbox was open here. Outside it they can make git, an agent or an editor run commands."}
		for _, n := range unseen[:min(len(unseen), 20)] {
			names, call.Input = append(names, strings.TrimPrefix(n.Path, t.place.Root+"/")), call.Input+n.Text
		}
		call.Target = strings.Join(names, ", ")
		decision, err := t.askForOperator(ctx, call, store.ModeAsk)
		if err != nil {
			return err
		} else if !decision.Allow {
			return store.Ending{Status: store.Cancelled, Cause: transcript.CauseLaunchDenied,
				Reason: "Nothing ran, because a sandbox made " + transcript.Headline(call.Target, 300) + ". Remove that or accept it, then retry."}
		}
		if err := sandbox.Seen(ctx, state, unseen[:len(names)]); err != nil {
			return err
		}
	}
	return nil
}
