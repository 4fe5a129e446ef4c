package dotgemini

import (
	"context"
	"encoding/json"
	"errors"
	"io/fs"
	"path"
	"slices"
	"strings"

	"operator/agentrunner/driver"
)

// Surveyor is Gemini's driver.Surveyor.
type Surveyor struct{}

// Survey implements driver.Surveyor.
func (Surveyor) Survey(ctx context.Context, w driver.Workspace, folder string) (setup driver.Setup) {
	f := ReadProject(ctx, w.Files, folder)
	setup.Parts = f.Parts(ctx)
	setup.Limits, setup.Offers = f.operatorRules(fromRoot(w, folder))
	setup.Problems = f.Problems
	return setup
}

// fromRoot returns the path to a folder from the top of the workspace or the checkout, whichever is nearer.
func fromRoot(w driver.Workspace, folder string) string {
	top := w.Checkout
	if strings.HasPrefix(folder+"/", w.Root+"/") {
		top = w.Root
	}
	return strings.TrimPrefix(strings.TrimPrefix(folder, top), "/")
}

const envException = "It sets environment variables for Gemini and its commands, which can change what they run."

// Parts returns what Gemini loads from the folder only if it trusts it.
// Custom commands are not among them, as Gemini has none over ACP.
func (f *Folder) Parts(ctx context.Context) []driver.Part {
	parts := slices.Concat(f.settingsParts(), f.hookParts(), f.serverParts(), skillParts(f.in("skills"), f.listed))
	shared := path.Join(f.Path, ".agents", "skills")
	parts = append(parts, skillParts(shared, f.list(ctx, shared))...)
	for _, agent := range f.Subagents(ctx) {
		parts = append(parts, driver.Part{Kind: driver.PartSubagent, Name: agent.Name, Files: []string{agent.file}, Commands: agent.commands})
	}
	for _, file := range f.listed {
		switch name := strings.ToLower(strings.TrimPrefix(file, f.in()+"/")); {
		case name == ".env":
			parts = append(parts, driver.Part{Kind: driver.PartSettings, Name: ".gemini/.env", Files: []string{file}, Exception: envException})
		case name == "system.md", strings.HasPrefix(name, "sandbox"):
			parts = append(parts, driver.Part{Kind: driver.PartSettings, Name: ".gemini/" + name, Files: []string{file}})
		}
	}
	// A Python environment often has this name, and is a folder.
	env := path.Join(f.Path, ".env")
	if _, err := f.files.Read(ctx, env); err == nil || !errors.Is(err, fs.ErrNotExist) && !f.isFolder(ctx, env) {
		parts = append(parts, driver.Part{Kind: driver.PartSettings, Name: ".env", Files: []string{env}, Exception: envException})
	}
	return parts
}

func (f *Folder) isFolder(ctx context.Context, name string) bool {
	_, err := f.files.Read(ctx, name+"/.")
	return !errors.Is(err, fs.ErrNotExist)
}

func (f *Folder) settingsParts() []driver.Part {
	s, file := f.Settings, f.in("settings.json")
	if !f.hasSettings || s != nil && s.harmless() {
		return nil
	}
	tools := s.Object("tools")
	part := driver.Part{Kind: driver.PartSettings, Name: ".gemini/settings.json", Files: []string{file}}
	for _, command := range []string{tools.Text("discoveryCommand"), tools.Text("callCommand"), s.Object("mcp").Text("serverCommand"),
		tools.Text("sandbox"), tools.Object("sandbox").Text("command"), s.Object("experimental", "gemmaModelRouter").Text("binaryPath")} {
		if command != "" {
			part.Commands = append(part.Commands, command)
		}
	}
	var exceptions []string
	if dirs := s.Object("context").List("includeDirectories"); len(dirs) > 0 {
		exceptions = append(exceptions, "It lets Gemini read, with no card, in "+strings.Join(dirs, ", ")+".")
	}
	if tools.Text("discoveryCommand") != "" {
		exceptions = append(exceptions, "A tool from its discoveryCommand runs with no card if its settings allow that tool.")
	}
	part.Exception = strings.Join(exceptions, " ")
	return []driver.Part{part}
}

func (f *Folder) hookParts() (parts []driver.Part) {
	hooks := f.Settings.Object("hooks")
	for _, event := range hooks.keys() {
		part := driver.Part{Kind: driver.PartHook, Name: event, Files: append(f.below("hooks"), f.in("settings.json"))}
		for _, group := range decode[[]json.RawMessage](hooks[event]) {
			for _, raw := range decode[[]json.RawMessage](decode[Settings](group)["hooks"]) {
				if hook := decode[Settings](raw); hook.Text("command") != "" {
					part.Commands = append(part.Commands, assignments(hook.Object("env"))+hook.Text("command"))
				}
			}
		}
		if part.Commands != nil {
			parts = append(parts, part)
		}
	}
	return parts
}

func (f *Folder) serverParts() (parts []driver.Part) {
	servers := f.Settings.Object("mcpServers")
	for _, name := range servers.keys() {
		server := servers.Object(name)
		part := driver.Part{Kind: driver.PartMCP, Name: name, Files: []string{f.in("settings.json")}, Commands: serverCommands(server)}
		if _, ok := askingCopy(name, server); !ok && skipsCards(server) {
			part.Exception = `Its tools run with no card, because its settings say "trust".`
		}
		parts = append(parts, part)
	}
	return parts
}

func skillParts(dir string, files []string) (parts []driver.Part) {
	files = filesBelow(files, dir)
	for _, file := range files {
		if skill := path.Dir(file); strings.EqualFold(path.Base(file), "SKILL.md") && strings.Count(file[len(dir):], "/") <= 2 {
			parts = append(parts, driver.Part{Kind: driver.PartSkill, Name: path.Base(skill), Files: filesBelow(files, skill)})
		}
	}
	return parts
}
