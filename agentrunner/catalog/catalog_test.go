package catalog

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"

	"operator/agentrunner/driver"
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func write(t testing.TB, path, text string) string {
	t.Helper()
	if err := os.WriteFile(path, []byte(text), 0o700); err != nil {
		t.Fatal(err)
	}
	return path
}

// loadOne loads a config whose tool is called mine.
func loadOne(t *testing.T, keys, path string) *Tool {
	t.Helper()
	dir := t.TempDir()
	write(t, dir+"/mine.json", `{"tool_name": "mine", `+keys+`}`)
	tool, err := Load(Options{Dir: dir, Paths: map[string]string{"mine": path}}).Get("mine")
	if err != nil {
		t.Fatal(err)
	}
	return tool
}

func script(tool *Tool, l Launch) string {
	cmd, err := tool.Launch(l)(driver.Placeholders{SessionID: "s1", PromptFile: "/tmp/p.txt"})
	if err != nil {
		return err.Error()
	}
	return cmd.Script
}

func TestBuiltIns(t *testing.T) {
	c := Load(Options{Dir: filepath.Join(t.TempDir(), "absent")})
	if len(c.Skipped()) > 0 {
		t.Errorf("skipped %v", c.Skipped())
	}
	for name, want := range map[string]string{
		"claude-code": "claude claude --model m", "codex": "codex codex app-server",
		"gemini": "acp gemini --acp --model m", "opencode": "acp opencode acp", "demo": "acp operator demo-agent",
	} {
		tool := must(c.Get(name))
		if got := tool.Protocol + " " + script(tool, Launch{Model: "m", Remote: true, AllowAll: true}); got != want || !tool.Sessions {
			t.Errorf("%s: got %q, sessions %v", name, got, tool.Sessions)
		}
		if _, err := loadFile("builtin/" + tool.Name + ".json"); err != nil {
			t.Errorf("%s is not a valid config: %v", name, err)
		}
	}
	demo := must(c.Get("demo"))
	if got := script(demo, Launch{}); !strings.Contains(got, must(os.Executable())) || demo.Ready(t.Context()) != nil {
		t.Errorf("demo runs %q", got)
	}
	if _, err := c.Get("nope"); !strings.Contains(fmt.Sprint(err), "claude, codex, gemini, opencode, demo") {
		t.Errorf("got %v", err)
	}
}

func TestConfigsAsPeopleSaveThem(t *testing.T) {
	original := string(must(os.ReadFile("testdata/every-key.json")))
	for name, text := range map[string]string{
		"plain": original, "BOM": "\ufeff" + original, "CRLF": strings.ReplaceAll(original, "\n", "\r\n"),
		"UTF-16": must(unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(original)),
	} {
		tool, err := loadFile(write(t, t.TempDir()+"/scribe.json", text))
		if err != nil {
			t.Fatalf("%s: %v", name, err)
		}
		const want = `scribe --approve everything -m large --session s1 "$(cat /tmp/p.txt)"`
		if got := script(tool, Launch{Model: "large", AllowAll: true}); got != want || tool.DisplayName != "Scribe Café" ||
			tool.Protocol != ProtocolText || !tool.Sessions || tool.MCP || !slices.Equal(tool.Models, []string{"small", "large"}) {
			t.Errorf("%s: got %s from %+v", name, got, tool)
		}
	}
}

func TestMalformedFilesAreSkipped(t *testing.T) {
	const named = `{"tool_name": "bad", `
	for text, want := range map[string]string{
		named + "\r\n\"command_template\": \"x\",\r\n\r\n}": "line 2: trailing comma",
		"{\n// note\n}":                     "line 2: JSON has no comments",
		"{\n\"a\": 1\n\"b\": 2}":            "line 3: invalid character",
		"{\n\"display_name\": \"Caf\xe9\"}": "line 2 is not UTF-8",
		"":                                  "empty",
		"[]":                                "want object",
		`{"tool_name": "bad"}`:              "command_template",
		strings.Repeat(" ", 1<<20+1):        "1 MiB",
		`{"tool_name": "a b", "command_template": "x"}`:                                                        "tool_name:",
		named + `"command_template": "x", "protocol": "grpc"}`:                                                 "protocol: value must be one of",
		named + `"command_template": "x", "detection": {"mode": "never"}}`:                                     "detection.mode:",
		named + `"command_template": "x", "yolo_flags": "-y"}`:                                                 "yolo_flags: got string, want array",
		named + `"command_template": "x '"}`:                                                                   "not a valid shell command",
		named + `"command_template": "x {{prompt}}"}`:                                                          "unknown placeholder {{prompt}}",
		named + `"command_template": "x \\{{cwd}}"}`:                                                           "right after",
		named + `"command_template": "x <<E\n{{model}}\nE"}`:                                                   "here-document",
		named + `"command_template": "x", "resume_template": "x {{id}}"}`:                                      "resume_template: unknown placeholder",
		named + `"command_template": "x {{prompt_file}}", "resume_template": "x -r"}`:                          "resume_template: it needs {{prompt_file}}",
		named + `"command_template": "x # note", "protocol": "claude"}`:                                        "must end with",
		named + `"command_template": "x {{prompt_file}}", "protocol": "acp"}`:                                  "only a text tool",
		named + `"command_template": "x", "prompt_via": "paste", "idle_detection": {"idle_patterns": ["(>"]}}`: "idle_patterns",
	} {
		dir := t.TempDir()
		file := write(t, dir+"/bad.json", text)
		write(t, dir+"/good.json", `{"tool_name": "good", "command_template": "good"}`)
		c := Load(Options{Dir: dir})
		if s := c.Skipped(); len(s) != 1 || s[0].File != file || !strings.Contains(s[0].Cause, want) || len(c.All()) != 6 {
			t.Errorf("%.80q: got %v, want %q", text, s, want)
		}
		if _, err := c.Get("bad"); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("%.80q: Get says %v", text, err)
		}
	}
}

func TestAUserFileReplacesABuiltInWhole(t *testing.T) {
	dir := t.TempDir()
	for _, name := range []string{"claude copy.json", "claude.json", "old.json", ".#claude.json", "claude.json~"} {
		write(t, filepath.Join(dir, name), `{"tool_name": "claude", "command_template": "claude -p"}`)
	}
	c := Load(Options{Dir: dir})
	tool := must(c.Get("claude-code"))
	if tool.Source != dir+"/claude.json" || tool.Protocol != ProtocolText || tool.Models != nil || len(c.All()) != 5 || len(c.Skipped()) != 2 {
		t.Errorf("got %+v, skipped %v", tool, c.Skipped())
	}
}

func TestDocsCoverTheSchema(t *testing.T) {
	type node struct{ Properties map[string]json.RawMessage }
	docs := string(must(os.ReadFile("../../docs/tools.md")))
	var visit func(schema []byte)
	visit = func(schema []byte) {
		var n node
		if err := json.Unmarshal(schema, &n); err != nil {
			t.Fatal(err)
		}
		for key, child := range n.Properties {
			if !strings.Contains(docs, key+"`") && !strings.Contains(docs, "`"+key+".") {
				t.Errorf("docs/tools.md does not mention %s", key)
			}
			visit(child)
		}
	}
	visit(Schema())
	for _, block := range strings.Split(docs, "```json\n")[1:] {
		example, _, _ := strings.Cut(block, "```")
		if _, err := loadFile(write(t, t.TempDir()+"/example.json", example)); err != nil {
			t.Errorf("%s: %v", example, err)
		}
	}
}

func FuzzConfig(f *testing.F) {
	f.Add(must(os.ReadFile("testdata/every-key.json")))
	for _, seed := range []string{"{", "[,]", "null", "\xff\xfe{\x00", `{"tool_name":"a","command_template":"{{config_flags}}","yolo_flags":["-y"]}`} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		c, err := parseConfig(data)
		if err != nil {
			return
		}
		tool := newTool(c, "fuzz")
		tool.setPath("/opt/tool")
		if tool.checkTemplates() != nil {
			return
		}
		if _, err := tool.Launch(Launch{Model: "m", Dir: "/d", Remote: true, AllowAll: true})(driver.Placeholders{}); err != nil && tool.ResolveModel("m") == "m" {
			t.Errorf("a config that loads cannot launch: %v", err)
		}
		script(tool, Launch{})
	})
}
