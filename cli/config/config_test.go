package config

import (
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"sync"
	"testing"
	"time"

	"golang.org/x/text/encoding/unicode"
)

const sample = `addr = "127.0.0.1:9000"
base_url = "https://example.com/operator/"
request_timeout = "90s"
drain_timeout = "0"
retention = "1d12h"

[llm]
tool = "claude-code"   # a comment
max_concurrent = 2

[llm.claude-code]
path = "~/bin/claude"

[permissions]
allow = [
  "git status",
  "go test",
]

[hosts.build]
ssh = "me@build"
workdir = "~/src"
`

// load reads a config in a fresh home directory, which it also returns.
func load(t *testing.T, text string, env ...string) (Config, string, error) {
	t.Helper()
	home := t.TempDir()
	for _, name := range []string{"XDG_CONFIG_HOME", "OPERATOR_HOME", "OPERATOR_TOKEN", "DATABASE_URL"} {
		t.Setenv(name, "")
	}
	for _, s := range settings {
		if s.env != "" {
			t.Setenv(s.env, "")
		}
	}
	for _, pair := range append(env, "HOME="+home) {
		name, value, _ := strings.Cut(pair, "=")
		t.Setenv(name, value)
	}
	base, _ := os.UserConfigDir()
	if err := os.MkdirAll(filepath.Join(base, "operator"), 0o700); err != nil {
		t.Fatal(err)
	}
	if err := os.WriteFile(filepath.Join(base, "operator", "config.toml"), []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	c, err := Load()
	return c, home, err
}

func TestFileAsPeopleSaveIt(t *testing.T) {
	utf16, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(sample)
	for name, text := range map[string]string{
		"clean": sample, "BOM": "\ufeff" + sample, "CRLF": strings.ReplaceAll(sample, "\n", "\r\n"), "UTF-16": utf16,
	} {
		got, home, err := load(t, text)
		want := Config{
			Dir: got.Dir, StateDir: home + "/.operator", Addr: "127.0.0.1:9000", BaseURL: "https://example.com/operator", Machine: "local",
			RequestTimeout: 90 * time.Second, Retention: 36 * time.Hour, Tool: "claude", MaxConcurrent: 2, SessionIdle: 10 * time.Minute, MaxIdleSessions: 4,
			ToolPaths: map[string]string{"claude": home + "/bin/claude"}, Allow: []string{"git status", "go test"},
			Hosts: map[string]Host{"build": {SSH: "me@build", Workdir: "~/src"}},
		}
		if err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("%s: got %+v, %v\nwant %+v", name, got, err, want)
		}
	}
}

func TestOtherWaysToWriteTOML(t *testing.T) {
	c, _, err := load(t, "drain_timeout = 0\nllm = {max_concurrent = 1_0, models = [1], codex.path = 'cx'}\nhosts.'a.b' = {ssh = 'box'}\n[[Permissions]]\nallow = ['rm']")
	if err != nil || c.DrainTimeout != 0 || c.MaxConcurrent != 10 || c.ToolPaths["codex"] != "cx" || c.Hosts["a.b"].SSH != "box" || c.Allow != nil || len(c.Warnings) != 2 {
		t.Errorf("got %+v, %v", c, err)
	}
}

func TestEnvironmentBeatsFile(t *testing.T) {
	c, home, err := load(t, sample, "OPERATOR_MAX_CONCURRENT=7", "OPERATOR_RETENTION=2d", "OPERATOR_HOME=~/state")
	if err != nil || c.MaxConcurrent != 7 || c.Retention != 48*time.Hour || c.RequestTimeout != 90*time.Second || c.StateDir != home+"/state" {
		t.Errorf("got %+v, %v", c, err)
	}
	if _, _, err := load(t, "", "OPERATOR_ADDR=8765"); err == nil || !strings.HasPrefix(err.Error(), "OPERATOR_ADDR: ") {
		t.Errorf("got %v, want the variable named", err)
	}
}

func TestBadValueNamesFileLineAndKey(t *testing.T) {
	for text, want := range map[string]string{
		"\nrequest_timeout = \"soon\"":               `:2: request_timeout: "soon" is not a duration`,
		"request_timeout = 600":                      `:1: request_timeout: "600" is not a duration`,
		"retention = \"0d\"":                         ":1: retention: it must be more than zero",
		"retention = \"999999d\"":                    ":1: retention: ",
		"# note\nretention = 90d":                    ":2: retention = 90d: this is not TOML",
		"[llm]\n\nmax_concurrent = 0":                ":3: llm.max_concurrent: ",
		"\nllm = { max_concurrent = 1.5 }":           ":2: llm.max_concurrent: ",
		"llm.tool = 3":                               ":1: llm.tool: 3 is not a string",
		"llm = \"claude\"":                           ":1: llm: it must be a table",
		"[llm.claude]\npath = \"bin/claude\"":        ":2: llm.claude.path: \"bin/claude\" is a relative path",
		"[permissions]\nallow = \"ls\"":              ":2: permissions.allow: it must be a list",
		"[permissions]\nallow = [\"ls > x\"]":        ":2: permissions.allow: ",
		"\n[hosts.a]\nworkdir = \"/w\"":              ":2: hosts.a: it needs ssh",
		"[hosts.a]\nssh = \"-oProxyCommand=x\"":      ":2: hosts.a.ssh: ",
		"addr = \"localhost\"":                       ":1: addr: ",
		"base_url = \"example.com\"":                 ":1: base_url: ",
		"addr = \":1\"\naddr = \":2\"":               ":2: addr",
		"#" + strings.Repeat("x", 1<<20) + "\na = 1": ": larger than the limit of 1 MiB",
	} {
		if c, _, err := load(t, text); err == nil || !strings.HasPrefix(err.Error(), c.File()+want) {
			t.Errorf("%.60q: got %v, want %s", text, err, want)
		}
	}
}

func TestUnknownKeysWarn(t *testing.T) {
	c, _, err := load(t, "colour = true\n[llm]\nretention = \"1d\"\nmax_concurrent = 3\n[llm.codex]\npth = \"x\"\n[theme]\na = 1\nb = 2\n")
	want := []string{
		c.File() + ":1: colour: unknown key, ignored",
		c.File() + ":3: llm.retention: unknown key, ignored; it belongs at the top, before any [table]",
		c.File() + ":6: llm.codex.pth: unknown key, ignored",
		c.File() + ":7: theme: unknown key, ignored",
	}
	if err != nil || !reflect.DeepEqual(c.Warnings, want) || c.MaxConcurrent != 3 || c.Retention != 0 {
		t.Errorf("got %+v, %v", c, err)
	}
}

func TestProcessesThatStartTogetherShareOnePrivateToken(t *testing.T) {
	t.Setenv("OPERATOR_TOKEN", "")
	c := Config{StateDir: t.TempDir()}
	tokens := make([]string, 8)
	var all sync.WaitGroup
	for i := range tokens {
		all.Go(func() { tokens[i], _ = c.Token() })
	}
	all.Wait()
	for _, token := range tokens {
		if len(token) < 32 || token != tokens[0] {
			t.Fatalf("got the tokens %q", tokens)
		}
	}
	if info, err := os.Stat(filepath.Join(c.StateDir, "token")); err != nil || info.Mode().Perm() != 0o600 {
		t.Errorf("the token's file is %v, %v", info, err)
	}
}

func FuzzParse(f *testing.F) {
	for _, seed := range []string{sample, "[[hosts]]\nssh = 1", "a.b.c = {d = [1]}", "\"\" = 1", "llm.\"a.b\".path = \"x\"", "x = \"", "retention = \"1.5d\""} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		c := defaults()
		if err := c.parse([]byte(text)); err != nil && !strings.HasPrefix(err.Error(), c.File()+":") {
			t.Errorf("the error does not name the file: %v", err)
		}
		if c.MaxConcurrent < 1 || c.RequestTimeout <= 0 || c.Retention < 0 || c.DrainTimeout < 0 {
			t.Errorf("accepted %+v", c)
		}
	})
}
