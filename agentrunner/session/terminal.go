package session

import (
	"context"
	"os"
	"strings"

	"operator/agentrunner/catalog"
	"operator/agentrunner/driver"
	"operator/agentrunner/proc"
	"operator/agentrunner/workspace/worktree"
	"operator/store"
)

// terminalCommand is the shell command with which a person goes on with a session in
// the agent's own interface, or "". ssh is the destination of its host, if it has one.
func terminalCommand(tool *catalog.Tool, d driver.Driver, spec driver.Spec, ssh string) string {
	historian, ok := d.(driver.Historian)
	if !ok || !tool.Sessions || spec.Session.ID == "" {
		return ""
	}
	args, home := historian.Resume(spec)
	if args == nil {
		return ""
	}
	// Another host has a home directory of its own.
	path := func(name string) string {
		if rest, ok := strings.CutPrefix(name, "~/"); ok {
			return "~/" + proc.Quote(rest)
		} else if rest, ok := strings.CutPrefix(name, os.Getenv("HOME")+"/"); ok && ssh != "" {
			return "~/" + proc.Quote(rest)
		}
		return proc.Quote(name)
	}
	words := []string{"cd", proc.Quote(spec.Dir), "&&"}
	// The rest of the tool's environment may hold secrets.
	for _, name := range []string{home, "HOME"} {
		if value := tool.Getenv(name); value != "" && (value != os.Getenv(name) || name == home && ssh == "") {
			words = append(words, name+"="+path(value))
		}
	}
	program := tool.Program()
	if ssh == "" {
		program = tool.LocalProgram()
	}
	words = append(words, path(program))
	for _, arg := range args {
		words = append(words, proc.Quote(arg))
	}
	if ssh != "" {
		return "ssh -t " + proc.Quote(ssh) + " " + proc.Quote(strings.Join(words, " "))
	}
	return strings.Join(words, " ")
}

// environFor is this process's environment with the home that a tool's command
// gives its agent, so that a driver's own scripts look for settings there too.
func environFor(tool *catalog.Tool) []string {
	env := os.Environ()
	if historian, ok := driverFor(tool).(driver.Historian); ok {
		if _, home := historian.Resume(driver.Spec{Tool: tool.Name}); tool.Getenv(home) != os.Getenv(home) {
			env = append(env, home+"="+tool.Getenv(home))
		}
	}
	return env
}

// noteCommand keeps a branch's TerminalCommand true, and returns it.
func (s *Service) noteCommand(tool *catalog.Tool, f sessionFile) string {
	command := terminalCommand(tool, s.driverFor(tool), f.spec, s.machine.Hosts[f.run.Host].SSH)
	if command != f.branch.TerminalCommand {
		store.Report(s.life, "record a resume command", s.store.SaveTerminalCommand(s.life, f.branch, command))
	}
	return command
}

// CatchUp records the turns that a run's sessions have gained in a terminal. It
// leaves a session that is in use, or open in another process, to its next turn.
func (s *Service) CatchUp(ctx context.Context, job store.RunJob) (none store.Nothing, err error) {
	state, err := s.store.RunState(ctx, job.RunID)
	if err != nil || state.Run.Pruned != "" {
		return none, err
	}
	dir := state.Run.Dir
	if state.Worktree != nil {
		dir = worktree.Tree(state.Worktree.Tree).Dir()
	}
	for _, branch := range state.Branches {
		s.mu.Lock()
		open := s.open[branch.ID]
		s.mu.Unlock()
		if open != nil {
			open.catchUp()
		} else if err := s.catchUpClosed(ctx, state.Run, branch, dir); err != nil {
			return none, err
		}
	}
	return none, nil
}

func (s *Service) catchUpClosed(ctx context.Context, run store.Run, branch store.Branch, dir string) error {
	tool, err := s.machine.Tool(branch.Tool)
	if err != nil || !tool.Sessions || branch.SessionID == "" {
		return nil //nolint:nilerr // the run's page says that the tool is gone
	}
	f := sessionFile{store: s.store, run: run, branch: branch, spec: driver.Spec{Tool: branch.Tool, Dir: dir, Session: sessionOf(branch)}}
	if f.keeper, _ = s.driverFor(tool).(driver.Keeper); f.keeper == nil || branch.SnapshotGone {
		return nil
	}
	s.noteCommand(tool, f)
	path, err := f.keeper.SessionFile(f.spec, tool.Getenv)
	if info, missing := os.Stat(path); missing != nil || info.Size() <= branch.SnapshotSize {
		return err
	}
	data, err := os.ReadFile(path)
	if err == nil && extendsSnapshot(data, branch) {
		_, _, err = f.grow(ctx, store.Hold{}, data)
	}
	return err
}

// catchUp stores what the session's file has gained, unless a turn has the session.
func (s *session) catchUp() {
	if s.baton.TryLock() {
		defer s.baton.Unlock()
		if !s.closed {
			s.saveLateLines()
		}
	}
}
