package sandbox

import (
	"cmp"
	"encoding/json"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/pelletier/go-toml/v2"

	"operator/agentrunner/project/locate"
	"operator/agentrunner/textfile"
)

// Known returns what one of the built-in agents needs: claude, codex, gemini, opencode or demo. Any other needs what its config says.
func Known(name string, place locate.Place, getenv func(string) string) (a Agent) {
	folder := func(variable, usual string) string {
		return filepath.Clean(cmp.Or(getenv(variable), filepath.Join(getenv("HOME"), usual)))
	}
	switch name {
	case "claude":
		a = claude(folder("CLAUDE_CONFIG_DIR", ".claude"), place, getenv)
	case "codex":
		a = codex(folder("CODEX_HOME", ".codex"), getenv)
	case "gemini":
		a = gemini(filepath.Join(folder("GEMINI_CLI_HOME", ""), ".gemini"), getenv)
	case "opencode":
		a = opencode(filepath.Join(folder("XDG_DATA_HOME", ".local/share"), name), filepath.Join(folder("XDG_CONFIG_HOME", ".config"), name), getenv)
	case "demo":
		a = Agent{Folder: filepath.Join(folder("OPERATOR_HOME", ".operator"), "demo"), Sessions: ".", Variables: []string{"OPERATOR_HOME"}}
	}
	a.getenv = getenv
	return a
}

func userFile(path ...string) []byte {
	data, _ := os.ReadFile(filepath.Join(path...))
	return []byte(textfile.Decode(data))
}

var notAlphanumeric = regexp.MustCompile(`[^a-zA-Z0-9]`)

func claude(folder string, place locate.Place, getenv func(string) string) Agent {
	var settings struct{ Env map[string]string }
	_ = json.Unmarshal(userFile(folder, "settings.json"), &settings)
	memory := func(dir string) string {
		return filepath.Join("projects", notAlphanumeric.ReplaceAllString(dir, "-"), "memory")
	}
	a := Agent{
		Folder: folder, Sessions: "projects", Logins: []string{".credentials.json"}, Memory: memory(place.Checkout), MemoryInside: memory(place.Root),
		Settings:  strings.Fields("settings.json CLAUDE.md rules skills commands agents hooks plugins output-styles"),
		Variables: strings.Fields("ANTHROPIC_* CLAUDE_* DISABLE_* MAX_THINKING_TOKENS MAX_MCP_OUTPUT_TOKENS MCP_TIMEOUT MCP_TOOL_TIMEOUT BASH_DEFAULT_TIMEOUT_MS BASH_MAX_TIMEOUT_MS"),
		// With the first, .claude.json is in the folder too. Without the second, its telemetry would raise cards.
		Env:   []string{"CLAUDE_CONFIG_DIR=" + folder, "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC=1"},
		Hosts: strings.Fields("api.anthropic.com platform.claude.com console.anthropic.com claude.ai"),
	}
	for _, name := range []string{"ANTHROPIC_BASE_URL", "ANTHROPIC_BEDROCK_BASE_URL", "ANTHROPIC_VERTEX_BASE_URL", "ANTHROPIC_FOUNDRY_BASE_URL"} {
		a.Hosts = append(a.Hosts, cmp.Or(settings.Env[name], getenv(name)))
	}
	// That file has the account and the user's MCP servers, but also those of every other project.
	var state, projects map[string]json.RawMessage
	if json.Unmarshal(userFile(cmp.Or(getenv("CLAUDE_CONFIG_DIR"), getenv("HOME")), ".claude.json"), &state) == nil && state != nil {
		if _ = json.Unmarshal(state["projects"], &projects); projects[place.Checkout] != nil {
			projects[place.Root] = projects[place.Checkout]
		}
		maps.DeleteFunc(projects, func(dir string, _ json.RawMessage) bool { return !within(place.Root, dir) })
		delete(state, "githubRepoPaths")
		if delete(state, "projects"); len(projects) > 0 {
			state["projects"], _ = json.Marshal(projects)
		}
		data, _ := json.Marshal(state)
		a.Seeds = map[string][]byte{".claude.json": data}
	}
	return a
}

func codex(folder string, getenv func(string) string) Agent {
	var config struct {
		OpenAI    string `toml:"openai_base_url"`
		ChatGPT   string `toml:"chatgpt_base_url"`
		Provider  string `toml:"model_provider"`
		Providers map[string]struct {
			URL     string            `toml:"base_url"`
			Key     string            `toml:"env_key"`
			Headers map[string]string `toml:"env_http_headers"`
		} `toml:"model_providers"`
	}
	_ = toml.Unmarshal(userFile(folder, "config.toml"), &config)
	provider := config.Providers[config.Provider]
	a := Agent{
		Folder: folder, Sessions: "sessions", Logins: []string{"auth.json"},
		Settings:  strings.Fields("config.toml AGENTS.md AGENTS.override.md hooks.json rules prompts agents skills"),
		Variables: []string{"OPENAI_*", "CODEX_*", provider.Key},
		Hosts:     []string{"api.openai.com", "auth.openai.com", "chatgpt.com", config.OpenAI, config.ChatGPT, provider.URL, getenv("OPENAI_BASE_URL")},
		Unneeded:  []string{"ab.chatgpt.com"},
	}
	for _, variable := range provider.Headers {
		a.Variables = append(a.Variables, variable)
	}
	return a
}

var geminiAddress = regexp.MustCompile(`(?m)^(?:export +)?(?:GOOGLE_GEMINI_BASE_URL|GOOGLE_VERTEX_BASE_URL|CODE_ASSIST_ENDPOINT) *= *["']?([^\s"']+)`)

func gemini(folder string, getenv func(string) string) Agent {
	a := Agent{
		Folder: folder, Sessions: "tmp", Logins: []string{"oauth_creds.json"},
		Settings:  strings.Fields("settings.json GEMINI.md .env google_accounts.json trustedFolders.json acknowledgments policies commands skills agents extensions hooks"),
		Variables: strings.Fields("GEMINI_* GOOGLE_API_KEY GOOGLE_GEMINI_* GOOGLE_GENAI_* GOOGLE_VERTEX_* GOOGLE_CLOUD_PROJECT GOOGLE_CLOUD_LOCATION CODE_ASSIST_ENDPOINT METADATA_SERVER_DETECTION"),
		Hosts: []string{"generativelanguage.googleapis.com", "cloudcode-pa.googleapis.com", "oauth2.googleapis.com",
			getenv("GOOGLE_GEMINI_BASE_URL"), getenv("GOOGLE_VERTEX_BASE_URL"), getenv("CODE_ASSIST_ENDPOINT")},
		Unneeded: []string{"play.googleapis.com"},
	}
	for _, match := range geminiAddress.FindAllSubmatch(userFile(folder, ".env"), -1) {
		a.Hosts = append(a.Hosts, string(match[1]))
	}
	return a
}

var opencodeAddress = regexp.MustCompile(`"baseURL"\s*:\s*"([^"]+)"`)

// opencode keeps all its sessions in one database, so those of a sandbox stay there.
func opencode(folder, config string, getenv func(string) string) Agent {
	a := Agent{
		Folder: folder, Logins: []string{"auth.json"}, Files: []string{getenv("OPENCODE_CONFIG")},
		Variables: strings.Fields("OPENCODE_* XDG_DATA_HOME XDG_CONFIG_HOME ANTHROPIC_API_KEY OPENAI_API_KEY OPENROUTER_API_KEY npm_config_offline"),
		Hosts:     strings.Fields("opencode.ai models.dev api.anthropic.com api.openai.com openrouter.ai"),
	}
	// It installs packages in the folder of its config, so that cannot be read-only as a whole.
	for name := range strings.FieldsSeq("opencode.json opencode.jsonc AGENTS.md agent agents command commands skill skills") {
		a.Files = append(a.Files, filepath.Join(config, name))
	}
	settings := slices.Concat([]byte(getenv("OPENCODE_CONFIG_CONTENT")), userFile(a.Files[0]), userFile(a.Files[1]), userFile(a.Files[2]))
	for _, match := range opencodeAddress.FindAllSubmatch(settings, -1) {
		a.Hosts = append(a.Hosts, string(match[1]))
	}
	return a
}
