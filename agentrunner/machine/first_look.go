package machine

import (
	"context"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"sync"

	"operator/agentrunner/project/locate"
	"operator/agentrunner/sandbox"
	"operator/store"
)

// FirstLook finds out what a first change in a directory can have. Each tool is asked
// for its login only here, since that is too slow for every start.
func (m *Machine) FirstLook(ctx context.Context, at store.Place) (look store.FirstLook, err error) {
	dir, err := m.FindDir(ctx, at.Dir)
	if err != nil {
		return look, err
	}
	place := locate.Dir(dir)
	if err := sandbox.CheckWorkspace(sandbox.Spec{Place: place, StateDir: m.StateDir, ConfigDir: m.ConfigDir}); err != nil {
		return look, store.Refuse(store.Invalid, "No sandbox can work there: %v.", err)
	}
	look.Place, look.Check = store.Place{Machine: m.Name, Dir: dir, Checkout: place.Checkout}, usualCheck(dir)
	tools := m.catalog.Load().All()
	logins := make([]store.Login, len(tools))
	var asking sync.WaitGroup
	for i, tool := range tools {
		asking.Go(func() {
			if m.Ready(ctx, tool) != nil {
				return
			}
			asked, err := tool.Login(ctx)
			logins[i] = store.Login{Tool: tool.Name, DisplayName: tool.DisplayName, Asked: asked, Problem: words(err)}
		})
	}
	look.NoSandbox = words(m.checkSandbox(ctx, ""))
	_, err = m.prepareOne(ctx, store.CheckedRun{NewRun: store.NewRun{Machine: m.Name, Dir: dir, Tool: store.DemoTool, Permissions: store.ModeAsk, Worktree: true}})
	look.NoWorktree = words(err)
	asking.Wait()
	look.Logins = slices.DeleteFunc(logins, func(l store.Login) bool { return l.Tool == "" })
	return look, ctx.Err()
}

func words(err error) string {
	if err == nil {
		return ""
	}
	return err.Error()
}

// usualChecks are tried in order. Each command is ours, so a repository can only choose among them.
var usualChecks = []struct{ file, holds, command string }{
	{"Makefile", `(?m)^test\s*:`, "make test"},
	{"go.mod", ``, "go test ./..."},
	{"Cargo.toml", ``, "cargo test"},
	{"package.json", `"test"\s*:`, "npm test"},
	{"pyproject.toml", `pytest`, "pytest"},
}

func usualCheck(dir string) string {
	for _, usual := range usualChecks {
		path := filepath.Join(dir, usual.file)
		if info, err := os.Lstat(path); err != nil || !info.Mode().IsRegular() || info.Size() > 1<<20 {
			continue
		}
		if text, err := os.ReadFile(path); err == nil && regexp.MustCompile(usual.holds).Match(text) {
			return usual.command
		}
	}
	return ""
}
