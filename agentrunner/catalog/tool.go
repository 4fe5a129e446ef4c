package catalog

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"regexp"
	"strings"
	"sync/atomic"

	"golang.org/x/sync/singleflight"
)

// The protocols.
const (
	ProtocolText   = "text"
	ProtocolACP    = "acp"
	ProtocolClaude = "claude"
	ProtocolCodex  = "codex"
)

// The ways in which a text tool gets its prompt.
const (
	ViaFile  = "file"
	ViaStdin = "stdin"
	ViaPaste = "paste"
)

// Tool is an agent CLI and its config. It is safe for concurrent use.
type Tool struct {
	Name        string
	DisplayName string
	Protocol    string
	// Source is "built-in" or the path of the user's file.
	Source string
	// Models are suggestions; any other model may be asked for.
	Models []string
	// Notes say what the tool cannot do.
	Notes []string
	// InstructionFiles are the names of those that a text tool or an ACP agent reads by itself.
	InstructionFiles []string
	// Sessions, Fork and MCP say whether the tool can continue a session, copy
	// one, and use Operator's MCP tools.
	Sessions, Fork, MCP bool
	// PromptVia matters only for ProtocolText.
	PromptVia string
	// Idle and Activity match the lines that show a ViaPaste tool waiting and working.
	Idle, Activity []*regexp.Regexp

	config config
	// path, if set, stands in for the program on this machine.
	path        string
	pathWarning string

	checks singleflight.Group
	ready  atomic.Bool
}

func newTool(c config, source string) *Tool {
	t := &Tool{
		Name:      Canonical(filepath.Base(c.ToolName)),
		Protocol:  cmp.Or(c.Protocol, ProtocolText),
		PromptVia: cmp.Or(c.PromptVia, ViaFile),
		Source:    source,
		Models:    c.Aliases.names,
		Notes:     c.Notes,
		config:    c,
	}
	t.DisplayName = cmp.Or(strings.TrimSpace(c.DisplayName), t.Name)
	t.InstructionFiles = c.Instructions
	text := t.Protocol == ProtocolText
	t.Sessions = valueOr(c.Capabilities.Sessions, !text || t.Resumes())
	t.Fork = !text && t.Protocol != ProtocolACP && valueOr(c.Capabilities.Fork, true)
	t.MCP = !text && valueOr(c.Capabilities.MCP, true)
	if text {
		t.Notes = append(t.Notes, "Cannot be gated step by step: one card allows the launch and everything that the tool then does.")
		if !t.GetsPrompt() {
			t.Notes = append(t.Notes, "Does not get the prompt: its command has no {{prompt_file}}.")
		}
	}
	return t
}

// Same reports whether two loadings of a tool launch the same agent.
func (t *Tool) Same(other *Tool) bool {
	return t == other || t.path == other.path && reflect.DeepEqual(t.config, other.config)
}

func valueOr(value *bool, absent bool) bool {
	if value == nil {
		return absent
	}
	return *value
}

// compilePatterns leaves other tools' patterns alone: they are never used, and
// may be in another dialect.
func (t *Tool) compilePatterns() (err error) {
	if t.PromptVia != ViaPaste {
		return nil
	}
	if t.Idle, err = compileAll("idle_patterns", t.config.Idle.Idle); err == nil {
		t.Activity, err = compileAll("activity_patterns", t.config.Idle.Activity)
	}
	return err
}

func compileAll(key string, patterns []string) ([]*regexp.Regexp, error) {
	var all []*regexp.Regexp
	for _, pattern := range patterns {
		re, err := regexp.Compile(pattern)
		if err != nil {
			return nil, fmt.Errorf("idle_detection.%s: %w", key, err)
		}
		all = append(all, re)
	}
	return all, nil
}

func (t *Tool) setPath(path string) {
	path = expandHome(path)
	if strings.HasSuffix(filepath.Clean(path), ".app") {
		t.pathWarning = fmt.Sprintf("[llm.%s] path is the desktop app %s, but Operator needs the command-line tool; looking on PATH instead", t.Name, path)
		return
	}
	// Left relative, it would be resolved in the repository at launch.
	if abs, err := filepath.Abs(path); err == nil && strings.Contains(path, "/") {
		path = abs
	}
	t.path = path
}

func expandHome(path string) string {
	if home, err := os.UserHomeDir(); err == nil && strings.HasPrefix(path, "~/") {
		return home + path[1:]
	}
	return path
}

// Program returns the name or path of the program that a host must have. It may start with ~/.
func (t *Tool) Program() string {
	program := cmp.Or(t.config.Detection.Program, t.config.ToolName)
	if w, ok := findProgram(t.config.Template, program); ok {
		return w.text
	}
	return program
}

// claudeVersion is a model such as sonnet-4-6, which Claude Code knows only by its full name.
var claudeVersion = regexp.MustCompile(`^(opus|sonnet|haiku)-\d`)

// ResolveModel returns the model that a short name stands for, or else its argument.
func (t *Tool) ResolveModel(name string) string {
	if full := t.config.Aliases.full[name]; full != "" {
		return full
	}
	if (t.Name == "claude" || t.Protocol == ProtocolClaude) && claudeVersion.MatchString(name) {
		return "claude-" + strings.ReplaceAll(name, ".", "-")
	}
	return name
}

// Resumes reports whether a text tool has a command of its own for continuing a session.
func (t *Tool) Resumes() bool { return t.Protocol == ProtocolText && t.config.ResumeTemplate != "" }

// GetsPrompt reports whether a text tool is given the prompt in any way.
func (t *Tool) GetsPrompt() bool { return t.PromptVia != ViaFile || t.TakesPromptFile() }

// TakesPromptFile reports whether one of the tool's commands names the prompt's file.
func (t *Tool) TakesPromptFile() bool {
	return uses(t.config.Template, "prompt_file") || t.Resumes() && uses(t.config.ResumeTemplate, "prompt_file")
}

// Gated is Asks without opencode, which runs a line that has no command, such as "> file", unasked.
func (t *Tool) Gated() bool { return t.Asks() && t.Name != "opencode" }

// Asks reports whether the tool is known to ask before its edits and commands.
func (t *Tool) Asks() bool {
	return t.Protocol == ProtocolClaude || t.Protocol == ProtocolCodex ||
		t.Protocol == ProtocolACP && (t.Name == "demo" || t.Name == "gemini" || t.Name == "opencode")
}
