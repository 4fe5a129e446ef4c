package claude

import (
	"context"
	"errors"
	"io/fs"
	"path"
	"regexp"
	"slices"
	"strings"
	"sync"

	"mvdan.cc/sh/v3/expand"
	"mvdan.cc/sh/v3/syntax"

	"operator/agentrunner/driver"
	"operator/agentrunner/driver/wire"
)

const localGuide = "CLAUDE.local.md"

// The instruction files that Claude Code looks for in a folder, besides .claude/rules. It reads the shared ones for want of its own.
var (
	ownNames    = []string{"CLAUDE.md", ".claude/CLAUDE.md", localGuide}
	sharedNames = []string{"AGENTS.md", ".claude/AGENTS.md"}
)

// maxImports is how many mentions of a file are looked up in a session.
const maxImports = 500

// guide keeps ahead of the CLI, which finds instruction files by itself but
// follows any link, and has it skip those that lead out of an untrusted project.
type guide struct {
	driver.Workspace
	host driver.Host
	dir  string
	// hasOwn and hasShared say which kinds of file the folders down to dir have.
	hasOwn, hasShared bool

	mu sync.Mutex
	// found says, of each file and folder that was looked at, whether it is there.
	found map[string]bool
	// excluded are the patterns of the files to skip.
	excluded []string
	imports  int
	home     string
}

// newGuide looks at what the CLI reads as it starts.
func newGuide(ctx context.Context, spec driver.Spec, host driver.Host) *guide {
	g := &guide{Workspace: spec.Workspace, host: host, dir: spec.Dir, found: map[string]bool{}}
	for _, folder := range g.Folders(g.dir) {
		own, shared := g.folder(ctx, folder, true)
		g.hasOwn, g.hasShared = g.hasOwn || own, g.hasShared || shared
	}
	return g
}

// fromCheckout returns the instructions that a worktree lacks because git does not track them.
func (g *guide) fromCheckout(ctx context.Context) string {
	if strings.HasPrefix(g.Root+"/", g.Checkout+"/") {
		return "" // the CLI comes by them on its way up
	}
	extra := wire.NewGuide(g.Workspace)
	if !g.hasOwn && !g.hasShared {
		extra.FallBack(ctx, g.dir)
	}
	for _, folder := range g.Folders(g.dir) {
		if !g.found[path.Join(folder, localGuide)] {
			extra.Add(ctx, path.Join(g.InCheckout(folder), localGuide))
		}
	}
	// Only the CLI can tell whether a link's target, such as .env, may be read.
	extra.Files = slices.DeleteFunc(extra.Files, func(file wire.Instruction) bool { return path.Ext(file.Real) != ".md" })
	extra.Report(ctx, g.host)
	return extra.Text()
}

// follow looks at the folders on the way to some files that have been used, whose
// instructions the CLI reads next. It calls exclude if there is more to skip.
func (g *guide) follow(ctx context.Context, names []string, exclude func(patterns []string) error) error {
	g.mu.Lock()
	defer g.mu.Unlock()
	before := len(g.excluded)
	for _, name := range names {
		for _, folder := range g.Folders(path.Dir(g.resolve(ctx, g.dir, name))) {
			g.folder(ctx, folder, false)
		}
	}
	if len(g.excluded) == before {
		return nil
	}
	return exclude(g.excluded)
}

// words returns the arguments in a command line that may be paths. The CLI takes `cat a/b` for a read of a/b.
func words(command string) (all []string) {
	file, err := syntax.NewParser().Parse(strings.NewReader(command), "")
	if err != nil {
		return strings.Fields(command)
	}
	config := &expand.Config{ProcSubst: func(*syntax.ProcSubst) (string, error) { return "", nil }}
	for node := range syntax.Preorder(file) {
		if call, ok := node.(*syntax.CallExpr); ok && len(call.Args) > 0 {
			for _, arg := range call.Args[1:] {
				if word, err := expand.Literal(config, arg); err == nil && len(word) < 4096 && !strings.Contains(word, "\n") {
					all = append(all, word, strings.ReplaceAll(word, `\`, ""))
				}
			}
		}
	}
	return all
}

// folder looks at a folder's files once. The CLI lets imports leave the project only in those that it reads at the start.
func (g *guide) folder(ctx context.Context, folder string, atStart bool) (own, shared bool) {
	if g.found[folder] {
		return false, false
	}
	g.found[folder] = true
	for _, name := range ownNames {
		own = g.file(ctx, path.Join(folder, name), atStart) || own
	}
	for _, name := range sharedNames {
		shared = g.file(ctx, path.Join(folder, name), atStart) || shared
	}
	if g.Trusted {
		return own, shared
	}
	dir := path.Join(folder, ".claude/rules")
	names, err := g.Files.List(ctx, dir)
	if err != nil {
		g.leaveOut(dir, err.Error(), literal(dir)+"/**")
	}
	for _, name := range names {
		if path.Ext(name) == ".md" {
			g.file(ctx, name, atStart)
		}
	}
	return own, shared
}

var mention = regexp.MustCompile("(?:^|[^\\w`])@((?:[^\\s\\\\*`#<\\]]|\\\\ )+)")

// file reports whether the CLI will read a file.
func (g *guide) file(ctx context.Context, name string, atStart bool) bool {
	if found, known := g.found[name]; known {
		return found
	}
	g.found[name] = false
	file, err := g.Files.Read(ctx, name)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return false
	case g.Trusted:
		g.found[name] = true
		return true
	case file.Real == "":
		g.leaveOut(name, err.Error(), literal(name))
		return false
	case !g.Holds(file.Real):
		// The CLI knows a rule by where its link leads.
		patterns := []string{literal(name)}
		if strings.Contains(name, "/.claude/rules/") {
			patterns = append(patterns, literal(file.Real))
		}
		g.leaveOut(name, "it leads out of the project, which is not trusted", patterns...)
		return false
	}
	g.found[name] = true
	if !atStart {
		return true
	}
	for _, match := range mention.FindAllSubmatch(file.Data, -1) {
		if g.imports++; g.imports > maxImports {
			g.leaveOut(name, "the instructions mention more than 500 files with @", literal(name))
			return false
		}
		g.file(ctx, g.resolve(ctx, path.Dir(file.Real), strings.ReplaceAll(string(match[1]), `\ `, " ")), true)
	}
	return true
}

func (g *guide) leaveOut(name, why string, patterns ...string) {
	g.excluded = append(g.excluded, patterns...)
	g.host.Emit(driver.Instructed{LeftOut: map[string]string{name: why}})
}

// place is resolve for a name that is given in the working directory.
func (g *guide) place(ctx context.Context, name string) string {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.resolve(ctx, g.dir, name)
}

// resolve makes a name absolute as the CLI does, which follows no link for that.
func (g *guide) resolve(ctx context.Context, dir, name string) string {
	if below, ok := strings.CutPrefix(name+"/", "~/"); ok {
		return path.Join(g.homeDir(ctx), below)
	}
	return path.Clean(wire.Abs(dir, name))
}

// homeDir asks the host where the agent runs.
func (g *guide) homeDir(ctx context.Context) string {
	if g.home == "" {
		g.home, _ = shell(ctx, g.host, `printf %s "$HOME"`)
	}
	return g.home
}
