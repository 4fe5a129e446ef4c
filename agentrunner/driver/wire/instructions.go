package wire

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"slices"
	"strings"

	"operator/agentrunner/driver"
	"operator/agentrunner/textfile"
)

// sharedNames are the files that serve an agent which finds none of its own, best first.
var sharedNames = []string{"AGENTS.md", "CLAUDE.md"}

// Guide gathers a project's instruction files for one turn, outermost first.
type Guide struct {
	// Files are those that the agent is to have. One that several links lead to comes once.
	Files []Instruction
	// Room is how many more bytes fit. A file that does not is left out whole.
	Room int

	workspace driver.Workspace
	leftOut   map[string]string
}

// Instruction is an instruction file.
type Instruction struct {
	// Path is where it was looked for, and Real where that led.
	Path, Real string
	Text       string
}

// NewGuide returns an empty guide with room for 1 MiB.
func NewGuide(w driver.Workspace) *Guide {
	return &Guide{Room: textfile.MaxBytes, workspace: w, leftOut: map[string]string{}}
}

// Read returns a file without adding it. It is false for one that is missing or
// blank, and for one that may not or cannot be read, which is noted as left out.
func (g *Guide) Read(ctx context.Context, name string) (Instruction, bool) {
	file, err := g.workspace.Files.Read(ctx, name)
	text := textfile.Decode(file.Data)
	switch {
	case errors.Is(err, fs.ErrNotExist):
	case err != nil:
		g.LeaveOut(name, err.Error())
	case !g.workspace.Trusted && !g.workspace.Holds(file.Real):
		g.LeaveOut(name, "it leads out of the project, which is not trusted")
	default:
		return Instruction{Path: name, Real: file.Real, Text: text}, strings.TrimSpace(text) != ""
	}
	return Instruction{}, false
}

// Add adds a file, and reports whether the guide has it.
func (g *Guide) Add(ctx context.Context, name string) bool {
	file, ok := g.Read(ctx, name)
	switch {
	case !ok || slices.ContainsFunc(g.Files, func(other Instruction) bool { return other.Real == file.Real }):
		return ok
	case len(file.Text) > g.Room:
		g.LeaveOut(name, fmt.Sprintf("it has %d bytes, and there was room for %d more of instructions", len(file.Text), g.Room))
		return false
	}
	g.Files, g.Room = append(g.Files, file), g.Room-len(file.Text)
	return true
}

// LeaveOut notes why the agent does not get a file.
func (g *Guide) LeaveOut(name, why string) { g.leftOut[name] = why }

// Walk adds, for each folder from the workspace's root down to dir, the first of the named files that it has.
func (g *Guide) Walk(ctx context.Context, dir string, names ...string) {
	g.walk(ctx, g.workspace.Folders(dir), names)
}

func (g *Guide) walk(ctx context.Context, folders, names []string) {
	for _, folder := range folders {
		for _, name := range names {
			if g.Add(ctx, path.Join(folder, name)) {
				break
			}
		}
	}
}

// FallBack fills a guide that is still empty with each folder's AGENTS.md or else
// its CLAUDE.md. A worktree that has none gets the checkout's, which git may not track.
func (g *Guide) FallBack(ctx context.Context, dir string) {
	w := g.workspace
	if len(g.Files) == 0 {
		g.Walk(ctx, dir, sharedNames...)
	}
	if len(g.Files) == 0 && w.Checkout != w.Root {
		g.walk(ctx, driver.Workspace{Root: w.Checkout}.Folders(w.InCheckout(dir)), sharedNames)
	}
}

// Text is the files for a model to read, each under its path, or "".
func (g *Guide) Text() string {
	var texts []string
	for _, file := range g.Files {
		name := strings.TrimPrefix(file.Path, g.workspace.Root+"/")
		if g.workspace.Root != g.workspace.Checkout {
			name = strings.TrimPrefix(name, g.workspace.Checkout+"/")
		}
		texts = append(texts, fmt.Sprintf("The project's %s:\n\n%s", name, strings.TrimSpace(file.Text)))
	}
	return Paragraphs(texts...)
}

// Report emits what was loaded and left out, if anything.
func (g *Guide) Report(ctx context.Context, host driver.Host) {
	if len(g.Files)+len(g.leftOut) == 0 || ctx.Err() != nil {
		return
	}
	event := driver.Instructed{LeftOut: g.leftOut}
	for _, file := range g.Files {
		event.Loaded = append(event.Loaded, file.Path)
	}
	g.leftOut = map[string]string{} // the event keeps the other
	host.Emit(event)
}

// Supplement reports the files of an agent that reads those named in own by
// itself, and returns the text to give it if it finds none of them.
func (g *Guide) Supplement(ctx context.Context, host driver.Host, dir string, own ...string) string {
	defer g.Report(ctx, host)
	room := g.Room
	g.Room = textfile.MaxBytes
	g.Walk(ctx, dir, own...)
	// Whatever the agent makes of a file that Operator would not read is its own affair.
	if clear(g.leftOut); len(g.Files) > 0 {
		return ""
	}
	g.Room = room
	g.FallBack(ctx, dir)
	return g.Text()
}

// GuideTag opens the instruction files in a prompt.
const GuideTag = "<project-instructions>"

// Tagged sets a guide's text apart from the person's words, for an agent that takes it in a prompt.
func Tagged(text string) string {
	if text == "" {
		return ""
	}
	return GuideTag + "\n" + text + "\n</project-instructions>"
}

// Paragraphs joins those of the texts that are not empty.
func Paragraphs(texts ...string) string {
	return strings.Join(slices.DeleteFunc(slices.Clone(texts), func(text string) bool { return text == "" }), "\n\n")
}
