package acp

import (
	"context"
	"errors"
	"io/fs"
	"path"
	"regexp"
	"slices"
	"strings"
	"time"

	sdk "github.com/coder/acp-go-sdk"

	"operator/agentrunner/driver"
	"operator/agentrunner/driver/wire"
)

const (
	// searchTime bounds the search for nested instruction files, most of which passes while Gemini starts.
	searchTime = 5 * time.Second
	// nestedRoom bounds those that are given ahead of need.
	nestedRoom  = 64 << 10
	importDepth = 5
	// maxLooks bounds the imports and nested files that are read.
	maxLooks = 200
)

func (g *gemini) guide(ctx context.Context, spec driver.Spec, host driver.Host) (string, error) {
	g.names = g.here.Settings.InstructionNames()
	if g.names == nil {
		g.names = g.home.Settings.InstructionNames()
	}
	g.names, g.seen = append(g.names, "GEMINI.md"), map[string]bool{}
	if g.restricted == "" && !spec.Workspace.Trusted {
		if g.restricted = g.wayOut(ctx); g.restricted != "" {
			return "", errStartAgain
		}
	}

	guide := wire.NewGuide(spec.Workspace)
	defer guide.Report(ctx, host)
	g.gather(ctx, guide, spec.Dir)
	foundOwn := len(guide.Files) > 0
	guide.FallBack(ctx, spec.Dir)
	if g.restricted == "" {
		if foundOwn {
			return "", nil
		}
		return guide.Text(), nil
	}

	// Nothing can be told to Gemini during a prompt, so it gets the nested files at the start.
	outer := len(guide.Files)
	guide.Room = min(guide.Room, nestedRoom)
	nested, _ := g.find(ctx, "(", "-name", "node_modules", "-o", "-name", ".git", ")", "-prune", "-o")
	for _, file := range nested[:min(len(nested), maxLooks)] {
		g.gather(ctx, guide, path.Dir(file))
	}
	if len(guide.Files) > outer {
		return wire.Paragraphs("A folder's file applies only to work in that folder.", guide.Text()), nil
	}
	return guide.Text(), nil
}

// stale is true once a link out has appeared that Gemini would follow.
func (g *gemini) stale(ctx context.Context) bool {
	return g.restricted == "" && !g.spec.Workspace.Trusted && g.wayOut(ctx) != ""
}

// visited reports the nested files that Gemini loads as it goes.
func (g *gemini) visited(ctx context.Context, locations []sdk.ToolCallLocation) {
	guide := wire.NewGuide(g.spec.Workspace)
	for _, location := range locations {
		if dir := path.Dir(location.Path); g.restricted == "" && strings.HasPrefix(dir, g.spec.Dir+"/") {
			g.gather(ctx, guide, dir)
		}
	}
	guide.Report(ctx, g.host)
}

// gather adds the files of the folders from the root down to dir that are new to the session, with their imports.
func (g *gemini) gather(ctx context.Context, guide *wire.Guide, dir string) {
	for _, folder := range g.spec.Workspace.Folders(dir) {
		if !g.seen[folder] {
			g.seen[folder] = true
			for _, name := range g.names {
				g.add(ctx, guide, path.Join(folder, name), importDepth)
			}
		}
	}
}

var (
	geminiImport = regexp.MustCompile(`(?:^|\s)@([./A-Za-z]\S*)`)
	codeSpan     = regexp.MustCompile("(?s)```.*?```|`[^`]*`")
)

func (g *gemini) add(ctx context.Context, guide *wire.Guide, file string, depth int) {
	before := len(guide.Files)
	if guide.Add(ctx, file); len(guide.Files) == before || depth == 0 {
		return
	}
	for _, match := range geminiImport.FindAllStringSubmatch(codeSpan.ReplaceAllString(guide.Files[before].Text, "code"), maxLooks) {
		imported := path.Clean(wire.Abs(path.Dir(file), match[1]))
		// Gemini imports nothing from outside the project, even a trusted one.
		if g.imports++; g.imports <= maxLooks && g.spec.Workspace.Holds(imported) {
			g.add(ctx, guide, imported, depth-1)
		}
	}
}

// wayOut says why Gemini cannot be left to read an untrusted project's instruction files: it follows their links anywhere.
func (g *gemini) wayOut(ctx context.Context) string {
	w := g.spec.Workspace
	files, complete := g.find(ctx, "-type", "l")
	if !complete || len(files) > maxLooks {
		return "the project is not trusted and is too large to search for links"
	}
	for _, folder := range w.Folders(g.spec.Dir) {
		for _, name := range g.names {
			files = append(files, path.Join(folder, name))
		}
	}
	for _, name := range files {
		if file, err := w.Files.Read(ctx, name); !errors.Is(err, fs.ErrNotExist) && !w.Holds(file.Real) {
			return "the project is not trusted and " + name + " leads out of it"
		}
	}
	return ""
}

// find returns the instruction files below the working directory that pass find's tests, and whether it got to the end.
func (g *gemini) find(ctx context.Context, tests ...string) (files []string, complete bool) {
	ctx, cancel := context.WithTimeout(ctx, searchTime)
	defer cancel()
	tests = append(tests, "(")
	for _, name := range g.names {
		tests = append(tests, "-iname", path.Base(name), "-o")
	}
	tests[len(tests)-1] = ")"
	words, _ := look(ctx, g.host, `sh -c 'command -v find >/dev/null && { find . "$@" -print0; printf "end\0"; }' sh`, tests...)
	for _, word := range words {
		if complete = word == "end"; !complete {
			files = append(files, path.Join(g.spec.Dir, word))
		}
	}
	slices.Sort(files)
	return files, complete
}
