package session

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"sync"
	"time"

	"golang.org/x/sync/singleflight"

	"operator/agentrunner/catalog"
	"operator/agentrunner/driver"
	"operator/agentrunner/guard"
	"operator/agentrunner/proc"
	"operator/agentrunner/project/locate"
	"operator/agentrunner/project/survey"
	"operator/agentrunner/sandbox"
	"operator/store"
	"operator/store/transcript"
)

const (
	// menuKept bounds how late a change in the user's own commands shows. One in a trusted project's shows at once.
	menuKept     = 2 * time.Minute
	menuPatience = 30 * time.Second
	// An agent may offer in stages. It is done after a quiet spell, which is longer while it has named no command.
	menuQuiet, menuQuietWithoutCommands = 300 * time.Millisecond, 2 * time.Second
)

// menus are what tools offered when they were opened only to be asked.
type menus struct {
	asking singleflight.Group
	mu     sync.Mutex
	known  map[string]keptMenu
}

type keptMenu struct {
	transcript.Menu
	tool *catalog.Tool
	at   time.Time
}

// Menu does store.JobMenu: it opens a session as a turn would, and sends it nothing.
func (s *Service) Menu(ctx context.Context, to store.Addressee) (none transcript.Menu, err error) {
	tool, err := s.machine.Tool(to.Tool)
	if err != nil || tool.Protocol == catalog.ProtocolText {
		return none, err
	}
	spec, trust := driver.Spec{Tool: tool.Name, Dir: to.Dir, Browsing: true}, ""
	if to.Host == "" {
		if trust, err = s.placeLocally(ctx, to, &spec); err != nil {
			return none, err
		}
	}
	key := fmt.Sprintf("%q", []string{tool.Name, to.Host, spec.Dir, trust})
	// Whoever comes while a tool is being asked shares that answer.
	menu, err, _ := s.menus.asking.Do(key, func() (any, error) {
		if kept, found := s.menus.get(key); found && kept.tool == tool {
			return kept.Menu, nil
		}
		menu, err := s.askForMenu(ctx, to, tool, spec)
		if err != nil {
			return none, err
		}
		s.menus.put(key, keptMenu{menu, tool, time.Now()})
		return menu, s.store.SaveAccount(ctx, s.machine.Name, store.Account{Host: to.Host, Tool: tool.Name, Menu: &menu})
	})
	return menu.(transcript.Menu), err
}

func (m *menus) get(key string) (keptMenu, bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	maps.DeleteFunc(m.known, func(_ string, kept keptMenu) bool { return time.Since(kept.at) > menuKept })
	kept, found := m.known[key]
	return kept, found
}

func (m *menus) put(key string, kept keptMenu) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.known == nil {
		m.known = map[string]keptMenu{}
	}
	m.known[key] = kept
}

// placeLocally gives spec its folder and workspace, and returns the digest of what is trusted there, if it is.
func (s *Service) placeLocally(ctx context.Context, to store.Addressee, spec *driver.Spec) (trust string, err error) {
	own, err := s.machine.CheckDir(to.Dir)
	if err == nil {
		spec.Dir, err = s.machine.DirOf(to)
	}
	if err != nil {
		return "", err
	}
	place := locate.Dir(spec.Dir)
	place.Checkout = locate.Dir(own).Checkout // an agent can rewrite what a worktree says of itself
	spec.Workspace = driver.Workspace{Root: place.Root, Checkout: place.Checkout, Files: proc.LocalFiles{}}
	project, err := s.store.ProjectAt(ctx, store.Place{Machine: s.machine.Name, Dir: own, Checkout: place.Checkout})
	if err != nil || project.TrustedAt == nil {
		return "", err
	}
	whole, err := survey.Whole(ctx, place, spec.Dir)
	if err != nil {
		return "", err
	}
	review, err := s.store.Review(ctx, project.ID, whole)
	if err != nil || review.Trust != store.Trusted {
		return "", err
	}
	spec.Workspace.Trusted = true
	return "trusted " + review.Digest(), nil
}

func (s *Service) askForMenu(ctx context.Context, to store.Addressee, tool *catalog.Tool, spec driver.Spec) (none transcript.Menu, err error) {
	ctx, cancel := context.WithTimeoutCause(ctx, menuPatience, fmt.Errorf("%s has not said what it offers after %s", tool.Name, menuPatience))
	defer cancel()
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	host := &listener{life: ctx, fail: fail, offered: make(chan transcript.Menu, 1)}
	if to.Host == "" {
		host.system, err = s.systemForMenu(ctx, to, tool, &spec)
	} else {
		host.system, err = s.placeRemotely(ctx, to, tool, &spec)
	}
	if err != nil {
		return none, err
	}
	defer host.Close()
	spec.Launch = tool.Launch(catalog.Launch{Dir: spec.Dir, Remote: to.Host != ""})
	agent, err := s.driverFor(tool).Open(ctx, spec, host)
	if err != nil {
		return none, err
	}
	defer agent.Close()
	return host.menu()
}

// systemForMenu confines the tool wherever a sandbox may have left something for it to load.
func (s *Service) systemForMenu(ctx context.Context, to store.Addressee, tool *catalog.Tool, spec *driver.Spec) (system, error) {
	if err := s.machine.Ready(ctx, tool); err != nil {
		return nil, err
	}
	if !to.Confined && !sandbox.Worked(s.machine.StateDir, spec.Dir) {
		return proc.NewLocal(proc.Options{Dir: spec.Dir, Env: environFor(tool)}), nil
	}
	confined, err := s.machine.Confine(ctx, store.Run{Dir: to.Dir}, spec.Dir)
	if err != nil {
		return nil, err
	}
	confined.Agent, confined.Env = agentFor(tool, confined), environFor(tool)
	box, err := sandbox.Open(ctx, confined)
	if err != nil {
		return nil, err
	}
	spec.Workspace.Files, spec.Confined = box.Files(), true
	return box, nil
}

func (s *Service) placeRemotely(ctx context.Context, to store.Addressee, tool *catalog.Tool, spec *driver.Spec) (system, error) {
	ssh, err := s.machine.Dial(to.Place)
	if err != nil {
		return nil, err
	}
	if spec.Dir, err = ssh.Preflight(ctx, tool.Program()); err == nil {
		spec.Workspace.Root, spec.Workspace.Checkout, err = ssh.Roots(ctx, spec.Dir)
	}
	if err != nil {
		ssh.Close()
		return nil, err
	}
	spec.Workspace.Files = ssh.Files()
	return ssh, nil
}

// listener is the driver.Host of a session that is sent nothing.
type listener struct {
	system
	life context.Context
	fail context.CancelCauseFunc

	mu sync.Mutex
	// offered holds the latest menu that has not been taken.
	offered chan transcript.Menu
}

func (l *listener) menu() (menu transcript.Menu, err error) {
	var quiet <-chan time.Time
	for {
		select {
		case menu = <-l.offered:
			if quiet = time.After(menuQuiet); len(menu.Commands) == 0 {
				quiet = time.After(menuQuietWithoutCommands)
			}
		case <-quiet:
			return menu.Bounded(), nil
		case <-l.life.Done():
			return menu, context.Cause(l.life)
		}
	}
}

func (l *listener) Emit(event driver.Event) {
	switch e := event.(type) {
	case driver.Offered:
		l.mu.Lock()
		defer l.mu.Unlock()
		select {
		case <-l.offered:
		default:
		}
		l.offered <- e.Menu
	case driver.Gone:
		l.fail(cmp.Or(e.Err, errors.New("the agent exited before it said what it offers")))
	}
}

func (l *listener) Guarded(task func()) func() {
	return func() {
		if err := guard.Do(func() error { task(); return nil }); err != nil {
			l.fail(err)
		}
	}
}

func (l *listener) Ask(context.Context, transcript.Ask) (driver.Decision, error) {
	return driver.Decision{Message: "No turn is under way."}, nil
}
