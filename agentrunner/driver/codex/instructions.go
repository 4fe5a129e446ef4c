package codex

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"slices"
	"unicode/utf8"

	"operator/agentrunner/driver"
	"operator/agentrunner/driver/wire"
)

const overrideName = "AGENTS.override.md"

// readGuide returns the project's instructions, which Codex does not read in a folder that it does not trust.
func (c *client) readGuide(ctx context.Context, p project, user table) string {
	w := c.spec.Workspace
	own, _ := typed(user)
	s, _ := typed(merged(user, configOf(p.folders)))
	g := wire.NewGuide(w)
	defer g.Report(ctx, c.host)

	// The user's markers may put the root above the workspace, among files that are the user's too.
	outside := wire.NewGuide(driver.Workspace{Trusted: true, Files: w.Files})
	for _, dir := range (driver.Workspace{Root: c.markedRoot(ctx, own.RootMarkers)}).Folders(c.spec.Dir) {
		candidates, fallbacks := []string{path.Join(dir, overrideName)}, s.FallbackNames
		if !w.Holds(dir) {
			fallbacks = own.FallbackNames
		} else if w.Checkout != w.Root {
			candidates = append(candidates, w.InCheckout(candidates[0]))
		}
		for _, name := range append([]string{"AGENTS.md"}, fallbacks...) {
			candidates = append(candidates, path.Join(dir, name))
		}
		for _, name := range candidates {
			if w.Holds(dir) && g.Add(ctx, name) {
				break
			} else if !w.Holds(dir) && outside.Add(ctx, name) {
				g.Files = slices.Clone(outside.Files)
				break
			}
		}
	}
	g.FallBack(ctx, c.spec.Dir)
	if s.MaxDocBytes != nil {
		cut(g, *s.MaxDocBytes)
	}
	if !p.trusted {
		// These would replace the user's own, so an untrusted project only adds them.
		for _, f := range p.folders {
			if text := f.settings.DeveloperInstructions; text != "" && w.Holds(f.configReal) {
				g.Files = append(g.Files, wire.Instruction{Path: f.path("config.toml"), Text: text})
			}
			if name := f.settings.InstructionsFile; name != "" {
				g.Add(ctx, name)
			}
		}
	}
	return g.Text()
}

// markedRoot returns the nearest folder that has one of the user's markers.
func (c *client) markedRoot(ctx context.Context, markers *[]string) string {
	if markers == nil {
		return c.spec.Workspace.Root
	}
	for _, dir := range slices.Backward(driver.Workspace{Root: "/"}.Folders(c.spec.Dir)) {
		for _, marker := range *markers {
			if _, err := c.spec.Workspace.Files.Read(ctx, path.Join(dir, marker)); !errors.Is(err, fs.ErrNotExist) {
				return dir
			}
		}
	}
	return c.spec.Dir
}

// cut ends a guide after so many bytes, in the middle of a file as Codex does.
func cut(g *wire.Guide, room int) {
	for i, file := range g.Files {
		g.Files[i].Text, _ = split(file.Text, max(room, 0))
		if room -= len(file.Text); room < 0 {
			g.LeaveOut(file.Path, fmt.Sprintf("its last %d bytes are past project_doc_max_bytes", len(file.Text)-len(g.Files[i].Text)))
		}
	}
	g.Files = slices.DeleteFunc(g.Files, func(file wire.Instruction) bool { return file.Text == "" })
}

// split cuts a text between characters, after at most n bytes.
func split(text string, n int) (head, rest string) {
	if len(text) <= n {
		return text, ""
	}
	for least := max(n-utf8.UTFMax, 0); n > least && !utf8.RuneStart(text[n]); {
		n--
	}
	return text[:n], text[n:]
}

// maxContext is below the 40,000 bytes at which Codex drops the middle of an entry.
const maxContext = 36_000

// asContext makes a turn's context of a guide. Codex tells the model of an entry
// whenever it has changed, and again after compacting the conversation.
func asContext(guide string, resumed bool) map[string]contextEntry {
	if guide == "" && !resumed {
		return nil
	}
	rest := "These replace any earlier instructions from the project's files.\n\n" + guide
	if guide == "" {
		rest = "The project has no instruction files, so any that were given earlier do not apply."
	}
	entries := map[string]contextEntry{}
	for rest != "" {
		var part string
		part, rest = split(rest, maxContext)
		entries[fmt.Sprintf("project_instructions_%02d", len(entries)+1)] = contextEntry{Kind: "application", Value: part}
	}
	return entries
}

// forSubagents returns a hook that gives each subagent the guide, since none inherits a turn's context.
func (c *client) forSubagents(ctx context.Context, guide string) ([]hook, error) {
	if guide == "" {
		return nil, nil
	}
	file, err := c.host.TempFile(ctx, "instructions.md", []byte(guide))
	return []hook{{event: "SubagentStart", handler: handler{Type: "command", Command: commandLine("cat", file), ContextLimit: new(0)}}}, err
}
