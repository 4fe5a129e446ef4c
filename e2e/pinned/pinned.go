// Package pinned gives tests the exact agent CLIs named in package.json, and an
// environment in which they can reach nothing but a mock model API.
package pinned

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"testing"
)

const (
	install = "npm ci --prefix e2e/pinned"
	key     = "made-up-key"
)

var clis = []string{"claude", "codex", "gemini", "opencode"}

// Checkout is the root of the repository, in some folder of which every test starts.
var Checkout = func() string {
	dir, _ := os.Getwd()
	for ; dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		if _, err := os.Stat(filepath.Join(dir, "go.mod")); err == nil {
			break
		}
	}
	return dir
}()

func missing(tb testing.TB, what, fix string) {
	tb.Helper()
	if os.Getenv("CI") == "true" {
		tb.Fatalf("%s is missing; %s", what, fix)
	}
	tb.Skipf("%s is missing; %s", what, fix)
}

// File returns the path of a file of an installed package, such as
// "axe-core/axe.min.js". Without it the test skips, or fails when CI=true.
// With -short it always skips.
func File(tb testing.TB, name string) string {
	tb.Helper()
	if testing.Short() {
		tb.Skip("-short skips the tests of pinned programs")
	}
	path := filepath.Join(Checkout, "e2e", "pinned", "node_modules", name)
	if _, err := os.Stat(path); err != nil {
		missing(tb, name, "run `"+install+"`")
	}
	return path
}

// System skips a test, or fails it when CI=true, unless the PATH of Env has a program that the system's packages supply.
func System(tb testing.TB, program string) {
	tb.Helper()
	if !executable("/usr/bin/" + program) {
		missing(tb, program, "run `just setup`")
	}
}

// Env returns a whole environment, with nothing inherited, that has those of
// the tools that are pinned CLIs, talking to the mock at mockURL. It writes their
// settings into home, replacing any that are there. If one is not installed the
// test skips, or fails when CI=true.
func Env(tb testing.TB, home, mockURL string, tools ...string) []string {
	tb.Helper()
	write(tb, filepath.Join(home, ".codex", "config.toml"), fmt.Sprintf(codexConfig, mockURL+"/v1"))
	write(tb, filepath.Join(home, ".gemini", "settings.json"), geminiSettings)
	return []string{
		"HOME=" + home,
		"PATH=" + bin(tb, tools) + ":/usr/bin:/bin",
		"TMPDIR=" + tb.TempDir(),

		"ANTHROPIC_BASE_URL=" + mockURL,
		"ANTHROPIC_API_KEY=" + key,
		"CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC=1",
		"DISABLE_AUTOUPDATER=1",
		"DISABLE_TELEMETRY=1",

		"CODEX_MOCK_KEY=" + key,

		"GOOGLE_GEMINI_BASE_URL=" + mockURL,
		"GEMINI_API_KEY=" + key,
		"GEMINI_MODEL=gemini-2.5-flash",
		"METADATA_SERVER_DETECTION=none",

		"OPENCODE_CONFIG_CONTENT=" + fmt.Sprintf(opencodeConfig, mockURL+"/v1"),
		"OPENCODE_DISABLE_AUTOUPDATE=1",
		"OPENCODE_DISABLE_MODELS_FETCH=1",
		"OPENCODE_DISABLE_DEFAULT_PLUGINS=1",
		"OPENCODE_DISABLE_LSP_DOWNLOAD=1",
		"OPENCODE_DISABLE_SHARE=1",
		"npm_config_offline=true",
	}
}

// bin makes the first folder of PATH. Every CLI that the rest of PATH could
// supply has an entry there, so an unpinned copy is never found.
func bin(tb testing.TB, tools []string) string {
	tb.Helper()
	dir := tb.TempDir()
	node, err := exec.LookPath("node")
	if err == nil {
		check(tb, os.Symlink(node, filepath.Join(dir, "node")))
	}
	for _, cli := range clis {
		switch link := filepath.Join(dir, cli); {
		case slices.Contains(tools, cli) && err != nil:
			missing(tb, "node", "install Node.js 20 or later, then run `"+install+"`")
		case slices.Contains(tools, cli):
			check(tb, os.Symlink(File(tb, filepath.Join(".bin", cli)), link))
		case executable("/usr/bin/"+cli) || executable("/bin/"+cli):
			check(tb, os.WriteFile(link, []byte("#!/bin/sh\necho 'this test did not ask for "+cli+"' >&2\nexit 127\n"), 0o755))
		}
	}
	return dir
}

func executable(path string) bool {
	_, err := exec.LookPath(path)
	return err == nil
}

func write(tb testing.TB, path, text string) {
	tb.Helper()
	check(tb, os.MkdirAll(filepath.Dir(path), 0o700))
	check(tb, os.WriteFile(path, []byte(text), 0o600))
}

func check(tb testing.TB, err error) {
	tb.Helper()
	if err != nil {
		tb.Fatal(err)
	}
}

const codexConfig = `model_provider = "mock"
check_for_update_on_startup = false
web_search = "disabled"

[analytics]
enabled = false

[features]
plugins = false
apps = false
remote_plugin = false
daemon_auto_start = false

[model_providers.mock]
name = "mock"
base_url = %q
wire_api = "responses"
env_key = "CODEX_MOCK_KEY"
`

const geminiSettings = `{
  "security": {"auth": {"selectedType": "gemini-api-key"}},
  "privacy": {"usageStatisticsEnabled": false},
  "telemetry": {"enabled": false},
  "general": {"enableAutoUpdate": false, "enableAutoUpdateNotification": false}
}
`

// Without its title agent, opencode asks the model only what a test has scripted.
const opencodeConfig = `{"autoupdate":false,"share":"disabled","enabled_providers":["anthropic"],"model":"anthropic/claude-sonnet-4-5",` +
	`"provider":{"anthropic":{"options":{"baseURL":%q}}},"agent":{"title":{"disable":true}}}`
