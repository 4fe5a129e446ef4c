package codex

import (
	"context"
	"path"
	"slices"
	"strings"

	"operator/agentrunner/driver"
	"operator/store/rule"
)

// Survey implements driver.Surveyor.
func (Driver) Survey(ctx context.Context, w driver.Workspace, dir string) driver.Setup {
	f := readFolder(ctx, w.Files, dir)
	setup := driver.Setup{Parts: f.parts(w.Root), Problems: f.problems}
	if f.damaged {
		setup.Problems[len(setup.Problems)-1] += ". Until this is mended, Codex asks before every command, edit and MCP tool"
	}
	for _, r := range f.allRules(w.Root) {
		if r.Effect == rule.Allow {
			setup.Offers = append(setup.Offers, r)
		} else {
			setup.Limits = append(setup.Limits, r)
		}
	}
	return setup
}

func (f *folder) parts(root string) (parts []driver.Part) {
	config, s := f.path("config.toml"), f.settings
	if f.config != nil {
		part := driver.Part{Kind: driver.PartSettings, Name: below(root, config), Files: present(config, s.InstructionsFile, s.CompactPromptFile)}
		if len(s.Environment.Set) > 0 {
			part.Exception = "It sets " + strings.Join(assignments(s.Environment.Set), " ") + " for every command, which can change what an allowed one runs."
		}
		parts = append(parts, part)
	}
	for _, name := range names(s.Servers) {
		if server := s.Servers[name]; server.Enabled == nil || *server.Enabled {
			parts = append(parts, driver.Part{Kind: driver.PartMCP, Name: name, Files: []string{config}, Commands: server.commands()})
		}
	}
	for _, h := range f.hooks {
		part := driver.Part{Kind: driver.PartHook, Name: h.event, Files: []string{h.source}, Commands: present(h.Command)}
		if h.Type == "mcp_tool" {
			part.Exception = "It calls the MCP tool " + h.Server + "/" + h.Tool + " with no card."
		}
		parts = append(parts, part)
	}
	for _, r := range f.roles {
		part := driver.Part{Kind: driver.PartSubagent, Name: r.name, Files: present(r.file)}
		if section(f.config, "agents", r.name) != nil {
			part.Files = append(part.Files, config)
		}
		parts = append(parts, part)
	}
	files := slices.Sorted(slices.Values(f.skillFiles))
	for _, skill := range f.skills() {
		// The files of a folder sort together, and 0 is the character after /.
		first, _ := slices.BinarySearch(files, path.Dir(skill)+"/")
		end, _ := slices.BinarySearch(files, path.Dir(skill)+"0")
		parts = append(parts, driver.Part{Kind: driver.PartSkill, Name: path.Base(path.Dir(skill)), Files: files[first:end:end]})
	}
	return parts
}

func (s server) commands() []string {
	line := strings.Join(present(strings.Join(assignments(s.Env), " "), commandLine(append(present(s.Command), s.Args...)...)), " ")
	if s.Cwd != "" {
		line = strings.Join(present(commandLine("cd", s.Cwd), line), " && ")
	}
	return present(line, s.URL, s.HeadersHelper)
}

func assignments(env map[string]string) (words []string) {
	for _, name := range names(env) {
		words = append(words, commandLine(name)+"="+commandLine(env[name]))
	}
	return words
}

// limitsEveryCommand is true where Codex itself would let no command write, or where that is not known.
func (f *folder) limitsEveryCommand() bool {
	_, readOnly := f.settings.access()
	return readOnly || f.damaged
}

// allRules returns what the folder allows and limits, in Operator's terms.
func (f *folder) allRules(root string) (rules []rule.Rule) {
	add := func(effect rule.Effect, kind rule.Kind, pattern string) {
		if effect != "" {
			rules = append(rules, rule.Rule{Effect: effect, Kind: kind, Pattern: pattern})
		}
	}
	if f.limitsEveryCommand() {
		add(rule.Ask, rule.Command, "*")
		add(rule.Ask, rule.Edit, "*")
	}
	if f.damaged {
		add(rule.Ask, rule.MCP, "*")
	}
	for _, r := range f.rules {
		add(r.effect, rule.Command, commandLine(r.words...))
	}

	paths, _ := f.settings.access()
	for _, name := range names(paths) {
		pattern := name
		if relative(name) {
			// The agent may have been started in any folder below this one.
			pattern = below(root, path.Join(f.dir, "**", strings.TrimPrefix(name, "**/")))
		}
		if denies(paths[name]) {
			add(rule.Refuse, rule.Read, pattern)
			add(rule.Refuse, rule.Edit, pattern)
		} else if paths[name] == "read" && name != "." && name != "/" {
			add(rule.Ask, rule.Edit, pattern)
		}
	}

	effects := map[string]rule.Effect{approve: rule.Allow, prompt: rule.Ask}
	for _, name := range names(f.settings.Servers) {
		server := f.settings.Servers[name]
		if server.Enabled != nil && !*server.Enabled {
			add(rule.Refuse, rule.MCP, name)
		}
		for _, tool := range server.DisabledTools {
			add(rule.Refuse, rule.MCP, name+"/"+tool)
		}
		add(effects[server.Approval], rule.MCP, name)
		for _, tool := range names(server.Tools) {
			add(effects[server.Tools[tool].Approval], rule.MCP, name+"/"+tool)
		}
	}
	return rules
}

func below(root, name string) string {
	return strings.TrimPrefix(name, strings.TrimSuffix(root, "/")+"/")
}

// present returns those of the texts that are not empty.
func present(texts ...string) []string {
	return slices.DeleteFunc(texts, func(text string) bool { return text == "" })
}
