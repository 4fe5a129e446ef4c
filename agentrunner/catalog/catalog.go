// Package catalog loads the configs that describe agent CLIs, checks the tools'
// health, and renders their command lines.
package catalog

import (
	"embed"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"operator/agentrunner/textfile"
)

// builtIn is the Source of a tool that ships with Operator.
const builtIn = "built-in"

//go:embed builtin/*.json
var builtins embed.FS

// Options say where tools come from.
type Options struct {
	// Dir is the user's folder of tool configs, which need not exist. A config
	// is shell code, so Dir must never be part of a repository.
	Dir string
	// Paths holds each tool's [llm.<tool>] path setting.
	Paths map[string]string
}

// Skipped is a file that could not be loaded.
type Skipped struct {
	File, Cause string
}

// Catalog is the set of tools. It does not change after Load.
type Catalog struct {
	tools   []*Tool
	skipped []Skipped
}

// Canonical returns the name under which a tool is listed.
func Canonical(name string) string {
	if name == "claude-code" {
		return "claude"
	}
	return name
}

// Load reads the built-in and the user's tools, and logs each file that it
// skips. It runs no command.
func Load(opts Options) *Catalog {
	c := &Catalog{}
	for _, name := range []string{"claude", "codex", "gemini", "opencode", "demo"} {
		c.tools = append(c.tools, loadBuiltIn(name))
	}
	c.loadDir(opts.Dir)
	for name, path := range opts.Paths {
		if tool, err := c.Get(name); err != nil {
			slog.Warn("ignoring a path for an unknown tool", "setting", "llm."+name+".path")
		} else if path != "" {
			tool.setPath(path)
		}
	}
	for _, s := range c.skipped {
		slog.Warn("skipping a tool config", "file", s.File, "cause", s.Cause)
	}
	return c
}

// loadBuiltIn leaves validation to the tests, since compiling the schema would slow every start.
func loadBuiltIn(name string) *Tool {
	var c config
	data, _ := builtins.ReadFile("builtin/" + name + ".json")
	if err := json.Unmarshal(data, &c); err != nil {
		panic(err)
	}
	tool := newTool(c, builtIn)
	if name == "demo" {
		tool.path, _ = os.Executable()
	}
	return tool
}

func (c *Catalog) loadDir(dir string) {
	entries, err := os.ReadDir(dir)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		c.skip(dir, err)
	}
	for _, entry := range entries {
		if strings.HasPrefix(entry.Name(), ".") || !strings.EqualFold(filepath.Ext(entry.Name()), ".json") {
			continue
		}
		file := filepath.Join(dir, entry.Name())
		if tool, err := loadFile(file); err != nil {
			c.skip(file, err)
		} else {
			c.add(tool)
		}
	}
}

func loadFile(file string) (*Tool, error) {
	text, err := textfile.ReadFile(os.DirFS(filepath.Dir(file)), filepath.Base(file))
	if err != nil {
		return nil, err
	}
	c, err := parseConfig([]byte(text))
	if err != nil {
		return nil, err
	}
	tool := newTool(c, file)
	return tool, errors.Join(tool.checkTemplates(), tool.compilePatterns())
}

// add lists a user's tool. Of two files for one tool, the one named after it
// wins, so a stray copy changes nothing.
func (c *Catalog) add(tool *Tool) {
	i := slices.IndexFunc(c.tools, func(t *Tool) bool { return t.Name == tool.Name })
	if i < 0 {
		c.tools = append(c.tools, tool)
		return
	}
	loser := tool
	if c.tools[i].Source == builtIn || filepath.Base(tool.Source) == tool.Name+".json" {
		loser, c.tools[i] = c.tools[i], tool
	}
	if loser.Source != builtIn {
		c.skip(loser.Source, fmt.Errorf("%s already defines %s; change tool_name or remove one file", c.tools[i].Source, tool.Name))
	}
}

func (c *Catalog) skip(file string, cause error) {
	c.skipped = append(c.skipped, Skipped{File: file, Cause: cause.Error()})
}

// All returns the built-in tools and then the user's.
func (c *Catalog) All() []*Tool { return slices.Clone(c.tools) }

// Skipped returns the files that could not be loaded.
func (c *Catalog) Skipped() []Skipped { return slices.Clone(c.skipped) }

// Get returns the tool with a name.
func (c *Catalog) Get(name string) (*Tool, error) {
	var names []string
	for _, tool := range c.tools {
		if tool.Name == Canonical(name) {
			return tool, nil
		}
		names = append(names, tool.Name)
	}
	for _, s := range c.skipped {
		if filepath.Base(s.File) == name+".json" {
			return nil, fmt.Errorf("the tool %q is not available because %s was skipped: %s", name, s.File, s.Cause)
		}
	}
	return nil, fmt.Errorf("there is no tool %q; choose one of %s", name, strings.Join(names, ", "))
}
