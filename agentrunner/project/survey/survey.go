// Package survey finds what a repository holds for its agents and for Operator:
// what always applies, what trust would let run, and the files that trust is bound to.
// It runs none of it.
package survey

import (
	"context"
	"fmt"
	"io/fs"
	"os"
	"path"
	"reflect"
	"regexp"
	"slices"
	"strings"

	"operator/agentrunner/catalog"
	"operator/agentrunner/driver"
	"operator/agentrunner/driver/acp"
	"operator/agentrunner/driver/claude"
	"operator/agentrunner/driver/codex"
	"operator/agentrunner/proc"
	"operator/agentrunner/project/locate"
	"operator/agentrunner/workspace/worktree"
	"operator/store"
	"operator/store/rule"
)

// agents are the built-in tools whose project files Operator knows.
var agents = []struct {
	name   string
	driver driver.Surveyor
}{{"claude", claude.Driver{}}, {"codex", codex.Driver{}}, {"gemini", acp.Gemini}, {"opencode", acp.Opencode}}

// AgentOf returns the name under which a survey has a tool's parts, or "" if it has none.
func AgentOf(tool *catalog.Tool) string {
	switch {
	case tool.Protocol == catalog.ProtocolClaude:
		return "claude"
	case tool.Protocol == catalog.ProtocolCodex:
		return "codex"
	case tool.Protocol == catalog.ProtocolACP && (tool.Name == "gemini" || tool.Name == "opencode"):
		return tool.Name
	}
	return ""
}

// surveyor gathers one survey.
type surveyor struct {
	driver.Workspace
	found store.Survey
	// bound holds the paths of the files to bind. It is nil when only a look is wanted.
	bound map[string]bool
}

// Look surveys the folders on the way to dir, which is quick. It binds no files, and so cannot show a workspace to be trusted.
func Look(ctx context.Context, w driver.Workspace, dir string) store.Survey {
	s := &surveyor{Workspace: w, found: store.Survey{Root: w.Root}}
	s.folders(ctx, w.Folders(dir))
	return s.found
}

// Whole surveys all of a workspace on this machine, and the folders on the way to dirs even if git ignores them.
func Whole(ctx context.Context, place locate.Place, dirs ...string) (store.Survey, error) {
	w := driver.Workspace{Root: place.Root, Checkout: place.Checkout, Files: proc.LocalFiles{}}
	s := &surveyor{Workspace: w, found: store.Survey{Root: w.Root}, bound: map[string]bool{}}
	folders, err := nested(ctx, place)
	if err != nil {
		return s.found, fmt.Errorf("cannot list the files of %s: %w", w.Root, err)
	}
	for _, dir := range append(dirs, w.Root) {
		folders = append(folders, w.Folders(dir)...)
	}
	slices.Sort(folders)
	s.folders(ctx, slices.Compact(folders))
	s.projectFile(ctx)
	if place.GitDir != "" {
		err = s.gitHooks(ctx)
	}
	s.found.Files = s.hashes()
	return s.found, err
}

func (s *surveyor) folders(ctx context.Context, folders []string) {
	for _, agent := range agents {
		for _, folder := range folders {
			s.add(agent.name, folder, agent.driver.Survey(ctx, s.Workspace, folder))
			if s.Checkout == s.Root {
				continue
			}
			// A worktree lacks the local settings, which git ignores. What they forbid holds there too.
			checkout := driver.Workspace{Root: s.Checkout, Checkout: s.Checkout, Files: s.Files}
			local := agent.driver.Survey(ctx, checkout, s.InCheckout(folder))
			local.Parts = slices.DeleteFunc(local.Parts, func(part driver.Part) bool { return !part.Shared })
			s.add(agent.name, s.InCheckout(folder), local)
		}
	}
}

func (s *surveyor) add(tool, folder string, setup driver.Setup) {
	for _, part := range setup.Parts {
		shown := store.Part{Tool: tool, Kind: string(part.Kind), Name: part.Name, Commands: part.Commands, Exception: part.Exception}
		if !slices.ContainsFunc(s.found.Parts, func(other store.Part) bool { return reflect.DeepEqual(other, shown) }) {
			s.found.Parts = append(s.found.Parts, shown)
		}
		s.bind(folder, part)
	}
	for _, r := range setup.Limits {
		s.found.Limits = once(s.found.Limits, store.RepositoryRule{Rule: r, Tool: tool})
	}
	for _, offer := range setup.Offers {
		// A repository may allow what no rule of ours can, such as every command.
		r, err := rule.Parse(rule.Allow, offer.Kind, string(offer.Kind)+":"+offer.Pattern)
		if err == nil && !slices.ContainsFunc(s.found.Offers, func(other store.RepositoryRule) bool { return other.Rule == r }) {
			s.found.Offers = append(s.found.Offers, store.RepositoryRule{Rule: r, Tool: tool})
		}
	}
	for _, problem := range setup.Problems {
		s.found.Problems = once(s.found.Problems, problem)
	}
}

func once[T comparable](list []T, value T) []T {
	if slices.Contains(list, value) {
		return list
	}
	return append(list, value)
}

var agentFile = regexp.MustCompile(`(?i)^(?:(.*?)/)??(?:\.claude|\.codex|\.gemini|\.opencode|opencode\.jsonc?|\.agents|\.mcp\.json|\.env)(?:/|$)`)

// maxWalk bounds the search of a project that is not in git.
const maxWalk = 20_000

// nested returns the folders of a workspace that have files for an agent, which may load them when it goes there.
func nested(ctx context.Context, place locate.Place) (folders []string, err error) {
	var names []string
	if place.GitDir != "" {
		names, err = worktree.Files(ctx, place.Root, true)
	} else {
		err = fs.WalkDir(os.DirFS(place.Root), ".", func(name string, _ fs.DirEntry, _ error) error {
			if names = append(names, name); len(names) > maxWalk {
				return fs.SkipAll
			} else if path.Base(name) == "node_modules" {
				return fs.SkipDir
			}
			return nil
		})
	}
	for _, name := range names {
		if !strings.Contains(name, "/.") && !strings.Contains(name, "/opencode.json") {
			continue
		}
		if match := agentFile.FindStringSubmatch(name); match != nil {
			folders = append(folders, path.Join(place.Root, match[1]))
		}
	}
	return folders, err
}

// gitHooks adds the repository's hooks, but not a folder of the user's own that git is set to use everywhere.
func (s *surveyor) gitHooks(ctx context.Context) error {
	dir, err := worktree.HooksDir(ctx, s.Root)
	if err != nil || !s.Holds(dir) {
		return err
	}
	entries, _ := os.ReadDir(dir)
	for _, entry := range entries {
		if hook := path.Join(dir, entry.Name()); !entry.IsDir() && !strings.Contains(entry.Name(), ".") {
			part := driver.Part{Kind: "git hook", Name: entry.Name(), Files: []string{hook}, Commands: []string{s.name(hook)}}
			// Husky's hooks only run their namesakes one folder up.
			script := path.Join(path.Dir(dir), entry.Name())
			if _, err := os.Stat(script); err == nil && path.Base(path.Dir(dir)) == ".husky" {
				part.Commands = append(part.Commands, s.name(script))
			}
			s.add("", s.Root, driver.Setup{Parts: []driver.Part{part}})
		}
	}
	return nil
}
