package codex

import (
	"encoding/json"
	"maps"
	"slices"

	"operator/agentrunner/driver/wire"
)

// table is a config.toml, or a part of one. Operator hands on settings that it
// does not otherwise know, so they have no type.
type table = map[string]any

// settings are the parts of a config.toml that Operator acts on.
type settings struct {
	Model      string
	Effort     string `json:"model_reasoning_effort"`
	PlanEffort string `json:"plan_mode_reasoning_effort"`

	DeveloperInstructions string    `json:"developer_instructions"`
	InstructionsFile      string    `json:"model_instructions_file"`
	CompactPromptFile     string    `json:"experimental_compact_prompt_file"`
	FallbackNames         []string  `json:"project_doc_fallback_filenames"`
	MaxDocBytes           *int      `json:"project_doc_max_bytes"`
	RootMarkers           *[]string `json:"project_root_markers"`

	SandboxMode string             `json:"sandbox_mode"`
	Profile     string             `json:"default_permissions"`
	Profiles    map[string]profile `json:"permissions"`

	WebSearch   string            `json:"web_search"`
	Servers     map[string]server `json:"mcp_servers"`
	Environment struct {
		Inherit      string
		Exclude      []string
		IncludeOnly  []string `json:"include_only"`
		KeepSecrets  *bool    `json:"ignore_default_excludes"`
		Filters, Set map[string]string
	} `json:"shell_environment_policy"`
	Skills struct{ Config []skillSwitch }
}

type server struct {
	Command, Cwd, URL string
	Args              []string
	Env               map[string]string
	HeadersHelper     string `json:"http_headers_helper"`

	Enabled       *bool
	EnabledTools  *[]string `json:"enabled_tools"`
	DisabledTools []string  `json:"disabled_tools"`
	Approval      string    `json:"default_tools_approval_mode"`
	Tools         map[string]struct {
		Approval string `json:"approval_mode"`
	}
}

// defined is false for an entry that only adjusts a server of some other file.
func (s server) defined() bool { return s.Command != "" || s.URL != "" }

// The approval modes of an MCP tool.
const (
	approve = "approve"
	prompt  = "prompt"
)

type skillSwitch struct {
	Path    string `json:"path,omitempty"`
	Name    string `json:"name,omitempty"`
	Enabled bool   `json:"enabled"`
}

func typed(t table) (s settings, err error) {
	err = json.Unmarshal(wire.JSON(t), &s)
	return s, err
}

// merged lays tables over one another as Codex does: tables join, and any other value is replaced.
func merged(layers ...table) table {
	all := table{}
	for _, layer := range layers {
		for key, value := range layer {
			if above, ok := value.(table); ok {
				value = merged(section(all, key), above)
			}
			all[key] = value
		}
	}
	return all
}

// section returns the table at a path of keys, or nil.
func section(t table, keys ...string) table {
	for _, key := range keys {
		t, _ = t[key].(table)
	}
	return t
}

// put sets the value at a path of keys.
func put(t table, value any, keys ...string) {
	for ; len(keys) > 1; keys = keys[1:] {
		if section(t, keys[0]) == nil {
			t[keys[0]] = table{}
		}
		t = section(t, keys[0])
	}
	t[keys[0]] = value
}

func names[V any](m map[string]V) []string { return slices.Sorted(maps.Keys(m)) }
