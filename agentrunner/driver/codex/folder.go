package codex

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"slices"
	"strings"

	"github.com/pelletier/go-toml/v2"

	"operator/agentrunner/driver"
	"operator/agentrunner/driver/wire"
	"operator/agentrunner/textfile"
)

// folder is what one folder of a repository holds for Codex, besides instruction files.
type folder struct {
	files driver.Files
	dir   string

	// config is its config.toml with absolute paths, and configReal is where that file is.
	config     table
	configReal string
	settings   settings
	rules      []prefixRule
	hooks      []hook
	roles      []role
	// skillFiles are all the files of its skills, unless there were too many to list.
	skillFiles     []string
	unlistedSkills bool

	problems []string
	// damaged is true if a file that can forbid something was not understood.
	damaged bool
}

// role is a kind of subagent.
type role struct{ name, file string }

func (f *folder) path(name string) string { return path.Join(f.dir, ".codex", name) }

func readFolder(ctx context.Context, files driver.Files, dir string) *folder {
	f := &folder{files: files, dir: dir}
	f.listSkills(ctx, path.Join(dir, ".agents/skills"))
	if _, err := files.Read(ctx, f.path("")); errors.Is(err, fs.ErrNotExist) {
		return f
	}
	f.damaged = !f.read(ctx, f.path("config.toml"), f.parseConfig)
	f.damaged = !f.readRules(ctx, f.path("rules")) || f.damaged
	f.read(ctx, f.path("hooks.json"), func(file driver.File) error {
		return f.parseHooks(f.path("hooks.json"), file.Data)
	})
	f.readRoles(ctx)
	f.listSkills(ctx, f.path("skills"))
	return f
}

// readFolders reads each folder on the way to dir.
func readFolders(ctx context.Context, w driver.Workspace, dir string) (folders []*folder) {
	for _, dir := range w.Folders(dir) {
		folders = append(folders, readFolder(ctx, w.Files, dir))
	}
	return folders
}

// read parses a file if it is there, and reports whether all was well.
func (f *folder) read(ctx context.Context, name string, parse func(driver.File) error) bool {
	file, err := f.files.Read(ctx, name)
	if err == nil {
		file.Data = []byte(textfile.Decode(file.Data))
		err = parse(file)
	}
	return errors.Is(err, fs.ErrNotExist) || f.check(name, err)
}

func (f *folder) check(name string, err error) bool {
	if err != nil {
		f.problems = append(f.problems, fmt.Sprintf("%s cannot be read: %v", name, err))
	}
	return err == nil
}

func (f *folder) parseConfig(file driver.File) error {
	var config table
	if err := toml.Unmarshal(file.Data, &config); err != nil {
		return err
	}
	anchor := func(t table, key string) string {
		name, _ := t[key].(string)
		if name != "" && !strings.HasPrefix(name, "~") {
			name = wire.Abs(f.path(""), name)
			t[key] = name
		}
		return name
	}
	anchor(config, "model_instructions_file")
	anchor(config, "experimental_compact_prompt_file")
	switches, _ := section(config, "skills")["config"].([]any)
	for _, entry := range switches {
		entry, _ := entry.(table)
		anchor(entry, "path")
	}
	for _, name := range names(section(config, "agents")) {
		if entry := section(config, "agents", name); entry != nil {
			f.roles = append(f.roles, role{name, anchor(entry, "config_file")})
		}
	}
	settings, err := typed(config)
	if err != nil {
		return err
	}
	f.config, f.configReal, f.settings = config, file.Real, settings
	return f.parseHooks(f.path("config.toml"), wire.JSON(config))
}

func (f *folder) parseHooks(source string, data []byte) error {
	var file struct{ Hooks map[string]json.RawMessage }
	if err := json.Unmarshal(data, &file); err != nil {
		return err
	}
	// That is Codex's record of the hooks that a person has reviewed.
	delete(file.Hooks, "state")
	for _, event := range names(file.Hooks) {
		var groups []struct {
			Matcher *string
			Hooks   []handler
		}
		if err := json.Unmarshal(file.Hooks[event], &groups); err != nil {
			return err
		}
		for _, group := range groups {
			for _, handler := range group.Hooks {
				if h := (hook{source, event, group.Matcher, handler}); h.runs() {
					f.hooks = append(f.hooks, h)
				}
			}
		}
	}
	return nil
}

func (f *folder) readRules(ctx context.Context, dir string) bool {
	files, err := f.files.List(ctx, dir)
	ok := f.check(dir, err)
	for _, name := range files {
		if path.Dir(name) == dir && path.Ext(name) == ".rules" {
			ok = f.read(ctx, name, func(file driver.File) error {
				rules, err := parseRules(file.Data)
				f.rules = append(f.rules, rules...)
				return err
			}) && ok
		}
	}
	return ok
}

func (f *folder) readRoles(ctx context.Context) {
	files, err := f.files.List(ctx, f.path("agents"))
	f.check(f.path("agents"), err)
	for _, name := range files {
		if path.Ext(name) != ".toml" || slices.ContainsFunc(f.roles, func(r role) bool { return r.file == name }) {
			continue
		}
		f.read(ctx, name, func(file driver.File) error {
			var agent struct{ Name string }
			if err := toml.Unmarshal(file.Data, &agent); err != nil {
				return err
			} else if agent.Name == "" {
				return errors.New("it gives the subagent no name")
			}
			f.roles = append(f.roles, role{agent.Name, name})
			return nil
		})
	}
}

func (f *folder) listSkills(ctx context.Context, dir string) {
	files, err := f.files.List(ctx, dir)
	f.skillFiles = append(f.skillFiles, files...)
	f.unlistedSkills = !f.check(dir, err) || f.unlistedSkills
}

// skills returns the main file of each skill.
func (f *folder) skills() []string {
	return slices.DeleteFunc(slices.Clone(f.skillFiles), func(name string) bool { return !strings.EqualFold(path.Base(name), "SKILL.md") })
}
