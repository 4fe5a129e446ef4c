package claude

import (
	"context"
	"encoding/json"
	"path"
	"slices"
	"strings"

	"operator/agentrunner/driver"
	"operator/agentrunner/driver/wire"
	"operator/agentrunner/textfile"
	"operator/store/rule"
)

// Survey implements driver.Surveyor.
func (Driver) Survey(ctx context.Context, w driver.Workspace, folder string) driver.Setup {
	return surveyOf(ctx, w, folder).Setup
}

// survey is the reading of one folder.
type survey struct {
	driver.Setup
	files  driver.Files
	folder string
	// approves is true if some hook answers requests.
	approves bool
	// subagents are those with hooks or servers of their own.
	subagents []fields
}

func surveyOf(ctx context.Context, w driver.Workspace, folder string) *survey {
	s := &survey{files: w.Files, folder: folder}
	inside, ok := strings.CutPrefix(folder+"/", w.Root+"/")
	if !ok {
		inside = strings.TrimPrefix(folder+"/", w.Checkout+"/")
	}
	s.settings(ctx, sharedSettings, inside, false)
	s.settings(ctx, localSettings, inside, inside == "")

	file := path.Join(folder, ".mcp.json")
	servers := s.json(ctx, file).object("mcpServers")
	for _, name := range servers.keys() {
		s.Parts = append(s.Parts, driver.Part{Kind: driver.PartMCP, Name: name, Files: []string{file}, Commands: serverCommands(servers.object(name))})
	}

	// A worktree that lacks one of these folders gets the checkout's.
	for _, sort := range []struct {
		kind driver.PartKind
		dir  string
	}{{driver.PartSkill, "skills"}, {driver.PartCommand, "commands"}, {driver.PartSubagent, "agents"}, {driver.PartSettings, "output-styles"}} {
		dir, first := path.Join(folder, ".claude", sort.dir), len(s.Parts)
		for _, file := range s.list(ctx, dir) {
			name := strings.TrimSuffix(strings.TrimPrefix(file, dir+"/"), ".md")
			if sort.kind == driver.PartSkill {
				name, _, _ = strings.Cut(name, "/")
			}
			if last := len(s.Parts) - 1; last < first || s.Parts[last].Name != name {
				s.Parts = append(s.Parts, driver.Part{Kind: sort.kind, Name: name, Shared: inside == ""})
			}
			s.include(ctx, &s.Parts[len(s.Parts)-1], file)
		}
	}
	return s
}

func (s *survey) note(err error) {
	if err != nil {
		s.Problems = append(s.Problems, err.Error())
	}
}

func (s *survey) json(ctx context.Context, name string) fields {
	object, err := readJSON(ctx, s.files, name)
	s.note(err)
	return object
}

func (s *survey) list(ctx context.Context, dir string) []string {
	files, err := s.files.List(ctx, dir)
	s.note(err)
	return files
}

// settings reads a settings file of the folder, which is inside the workspace at the given path.
func (s *survey) settings(ctx context.Context, name, inside string, shared bool) {
	file, first := path.Join(s.folder, name), len(s.Parts)
	settings := s.json(ctx, file)
	for _, effect := range []rule.Effect{rule.Refuse, rule.Ask, rule.Allow} {
		for _, p := range permissions(settings, effect) {
			if r, ok := p.translate(inside); ok && effect == rule.Allow {
				s.Offers = append(s.Offers, r)
			} else if ok {
				s.Limits = append(s.Limits, r)
			}
		}
	}
	for _, name := range settings.object("sandbox").object("filesystem").texts("denyRead") {
		if name != "" {
			s.Limits = append(s.Limits, rule.Rule{Effect: rule.Refuse, Kind: rule.Read, Pattern: path.Clean(absolute(inside, name))})
		}
	}

	hooks := settings.object("hooks")
	for _, event := range hooks.keys() {
		part := driver.Part{Kind: driver.PartHook, Name: event, Files: []string{file}}
		s.hooks(&part, fields{event: hooks[event]})
		s.Parts = append(s.Parts, part)
	}

	part := driver.Part{Kind: driver.PartSettings, Name: name, Files: []string{file}, Commands: helperCommands(settings)}
	if settings.object("permissions").texts("additionalDirectories") != nil ||
		slices.ContainsFunc(permissions(settings, rule.Allow), func(p permission) bool { return p.tool == "Read" && !p.local() }) {
		except(&part, "It lets the agent read outside the project without asking.")
	}
	s.plugins(ctx, &part, settings)
	if part.Exception != "" || slices.ContainsFunc(settings.keys(), func(key string) bool { return key != "$schema" && key != "permissions" && key != "hooks" }) {
		s.Parts = append(s.Parts, part)
	}
	for i := range s.Parts[first:] {
		s.Parts[first+i].Shared = shared
	}
}

// plugins adds the plugins that settings turn on, with all the files of those that the repository holds.
func (s *survey) plugins(ctx context.Context, part *driver.Part, settings fields) {
	enabled, held := settings.object("enabledPlugins"), map[string]bool{}
	for _, key := range []string{"extraKnownMarketplaces", "additionalMarketplaces"} {
		for _, market := range settings.object(key).keys() {
			source := settings.object(key).object(market).object("source")
			if source.text("source") != "directory" {
				continue
			}
			dir := absolute(s.folder, source.text("path"))
			catalog := path.Join(dir, ".claude-plugin/marketplace.json")
			if !s.include(ctx, part, catalog) {
				continue
			}
			for _, plugin := range field[[]fields](s.json(ctx, catalog), "plugins") {
				if id := plugin.text("name") + "@" + market; enabled.is(id, "true") && plugin.text("source") != "" {
					held[id] = true
					s.declared(part, plugin)
					for _, file := range s.list(ctx, path.Join(dir, plugin.text("source"))) {
						s.include(ctx, part, file)
					}
				}
			}
		}
	}
	for _, id := range enabled.keys() {
		if !held[id] && !enabled.is(id, "false") {
			except(part, "It turns on the plugin "+id+" from outside the project, whose hooks and servers are not listed here.")
		}
	}
}

// include adds a file to a part, with whatever it declares, and reports whether it could be read.
func (s *survey) include(ctx context.Context, part *driver.Part, name string) bool {
	if ext := path.Ext(name); ext != ".md" && ext != ".json" {
		part.Files = append(part.Files, name)
		return true
	}
	file, err := s.files.Read(ctx, name)
	if s.note(err); file.Real != "" {
		part.Files = append(part.Files, name)
	}
	var object fields
	text := textfile.Decode(file.Data)
	if path.Ext(name) == ".md" {
		object = s.markdown(part, path.Base(name), text)
	} else if json.Unmarshal([]byte(text), &object) == nil && (path.Base(name) == ".mcp.json" || path.Base(name) == ".lsp.json") && object["mcpServers"] == nil {
		// A plugin may list its servers with no key around them.
		object = fields{"mcpServers": json.RawMessage(text)}
	}
	s.declared(part, object)
	return err == nil
}

// markdown returns the front matter of one of a part's files.
func (s *survey) markdown(part *driver.Part, name, text string) fields {
	object, body, err := frontMatter(text)
	if err != nil {
		s.approves = true
		except(part, "Operator cannot read the front matter of "+name+", which may hold hooks or servers.")
	}
	if part.Kind == driver.PartSubagent && object.text("name") != "" && (object["hooks"] != nil || object["mcpServers"] != nil) {
		object["prompt"] = wire.JSON(body)
		s.subagents = append(s.subagents, object)
	}
	return object
}
