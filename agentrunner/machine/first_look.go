package machine

import (
	"bytes"
	"context"
	"encoding/json"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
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
var usualChecks = []struct {
	command string
	suits   func(dir string) bool
}{
	{"make test", holds("Makefile", `(?m)^test\s*:`)},
	{"go test ./...", holds("go.mod", ``)},
	{"cargo test", holds("Cargo.toml", ``)},
	// A new worktree has no node_modules.
	{"npm ci && npm test", func(dir string) bool { return hasNpmTest(dir) && isFile(filepath.Join(dir, "package-lock.json")) }},
	{"npm test", hasNpmTest},
	{"pytest", holds("pyproject.toml", `pytest`)},
}

func usualCheck(dir string) string {
	for _, usual := range usualChecks {
		if usual.suits(dir) {
			return usual.command
		}
	}
	return ""
}

func holds(file, pattern string) func(dir string) bool {
	return func(dir string) bool {
		text, ok := readSmall(filepath.Join(dir, file))
		return ok && regexp.MustCompile(pattern).Match(text)
	}
}

// hasNpmTest is false for the script that npm init writes, which always fails.
func hasNpmTest(dir string) bool {
	var manifest struct{ Scripts struct{ Test string } }
	text, _ := readSmall(filepath.Join(dir, "package.json"))
	err := json.Unmarshal(bytes.TrimPrefix(text, []byte("\ufeff")), &manifest)
	return err == nil && manifest.Scripts.Test != "" && !strings.Contains(manifest.Scripts.Test, "no test specified")
}

func isFile(path string) bool {
	info, err := os.Lstat(path)
	return err == nil && info.Mode().IsRegular()
}

func readSmall(path string) (text []byte, ok bool) {
	if info, err := os.Lstat(path); err != nil || !info.Mode().IsRegular() || info.Size() > 1<<20 {
		return nil, false
	}
	text, err := os.ReadFile(path)
	return text, err == nil
}
