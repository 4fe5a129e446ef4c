package playbook

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"

	"operator/store/plan"
)

const sample = `name: sample
description: Café
model: codex/gpt-5
max_ops: 3
permissions: all
args:
  version: {default: 1.10, help: which}
  depth: {type: int, default: 2, hint: x}
  deep: {type: boolean}
  area:
prompt: |
  Check {area} {version} to {depth}, {deep}: {input}
  Keep {other} and {"a": 1}.
steps:
  - id: 01
    task: &look Look at {area}
    jsonSchema: {type: object}
  - id: b
    task: *look
    depends_on: 01
    inherit_context: yes
    tool: claude
    jsonSchemaFile: ../b.json
`

func write(t *testing.T, dir, name, text string) {
	t.Helper()
	path := filepath.Join(dir, name)
	if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o755), os.WriteFile(path, []byte(text), 0o644)); err != nil {
		t.Fatal(err)
	}
}

func load(t *testing.T, text string) (*Playbook, error) {
	t.Helper()
	project := t.TempDir()
	write(t, project, ".operator/playbooks/sample.playbook.yaml", text)
	write(t, project, ".operator/b.json", "\uFEFFtrue")
	return Load(project, "", "sample")
}

func TestRenderHoweverItWasSaved(t *testing.T) {
	wide, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(sample)
	dashed := strings.NewReplacer("_", "-", "jsonSchemaFile", "json-schema-file", "jsonSchema", "json_schema", "prompt", "Prompt").Replace(sample)
	for _, text := range []string{sample, dashed, "\uFEFF" + strings.ReplaceAll(sample, "\n", "\r\n"), wide} {
		p, err := load(t, text)
		if err != nil {
			t.Fatal(err)
		}
		if p.Description != "Café" || p.Model != "codex/gpt-5" || p.MaxOps != 3 || len(p.Warnings) != 2 ||
			!strings.Contains(p.Warnings[0], `"permissions"`) || !strings.Contains(p.Warnings[1], `"hint" of argument depth`) {
			t.Errorf("got %+v", p)
		}
		prompt, steps, err := p.Render("{depth}", map[string]string{"area": "{input}", "deep": "YES"})
		want := []plan.Op{
			{ID: "01", Task: "Look at {input}", Schema: []byte(`{"type":"object"}`)},
			{ID: "b", Task: "Look at {input}", DependsOn: []string{"01"}, InheritContext: true, Tool: "claude", Schema: []byte("true")},
		}
		if prompt != "Check {input} 1.10 to 2, true: {depth}\nKeep {other} and {\"a\": 1}." || !reflect.DeepEqual(steps, want) {
			t.Errorf("got %q, %+v, %v", prompt, steps, err)
		}
	}
}

const hinted = `argument-hint: "[--tabs N] [--poll] [--depth quick|deep] [--max-wait=<time>] <topic>"
args: {depth: {default: quick}}
prompt: Open {tabs}, {poll}, {depth}, {max_wait}.`

func TestRender(t *testing.T) {
	for _, c := range []struct {
		text, input string
		args        map[string]string
		want        string
	}{
		{"prompt: Do it.", "Now.", nil, "Do it.\n\nNow."},
		{"steps: [{id: a, task: x}]", "", nil, "sample"},
		{`prompt: "{input}"`, "", nil, "needs some text"},
		{`prompt: "{input}{input}"`, strings.Repeat("x", 200<<10), nil, "256 KiB"},
		{hinted, "Go.", nil, "Open , false, quick, .\n\nGo."},
		{hinted, "", map[string]string{"tabs": "5", "poll": "yes", "max_wait": "1m"}, "Open 5, true, quick, 1m."},
		{"argument-hint: [--tabs N]\nprompt: Open {tabs}.", "", map[string]string{"tabs": "5"}, "Open 5."},
		{"argument-hint: {a: b}\nprompt: Open {tabs}.", "", nil, "Open {tabs}."},
		{sample, "", nil, "pass --area"},
		{sample, "", map[string]string{"area": "", "depth": "two"}, "whole number"},
		{sample, "", map[string]string{"area": "", "size": "1"}, "it takes area, deep, depth, version"},
	} {
		p, err := load(t, c.text)
		if err != nil {
			t.Fatal(err)
		}
		if got, _, err := p.Render(c.input, c.args); got != c.want && (err == nil || !strings.Contains(err.Error(), c.want)) {
			t.Errorf("want %q, got %q, %v", c.want, got, err)
		}
	}
}

func aliasBomb() string {
	text := "prompt: x\na0: &a0 [x, x]\n"
	for i := range 40 {
		text += fmt.Sprintf("a%d: &a%[1]d [*a%d, *a%[2]d]\n", i+1, i)
	}
	return text
}

var broken = map[string]string{
	"":                         "needs a prompt",
	"prompt: a\nprompt: b":     "line 2",
	"name:\u00a0x\nprompt: y":  "no-break",
	"prompt: {input}":          "put quotes",
	"prompt: caf\xe9":          "UTF-8",
	"prompt: x\nmax_ops: many": "line 2",
	"prompt: x\nmax_ops: 999":  "between 1 and 200",
	"prompt: x\nmodel: --yolo": "not the name",
	"prompt: x\nargs: {n: {type: int, default: x}}":                "whole number",
	"prompt: x\nargs: {n: {type: list}}":                           "use string",
	"prompt: x\nargs: {input: {}}":                                 "another name",
	"steps: [{id: a, task: x, depends_on: [a]}]":                   "cycle",
	"steps: [{id: a, task: x, jsonSchema: {type: text}}]":          "step a: the schema is not valid",
	"steps: [{id: a, task: x, jsonSchemaFile: ../../../out.json}]": "stays within",
	"steps: [{id: a, task: x, jsonSchemaFile: gone.json}]":         "gone.json",
	"prompt: " + strings.Repeat("[", 1000):                         "deeply nested",
	aliasBomb():                                                    "aliases expand",
}

func TestBrokenPlaybooksSayWhy(t *testing.T) {
	for text, want := range broken {
		if _, err := load(t, text); err == nil || !strings.Contains(err.Error(), want) || !strings.Contains(err.Error(), "sample.playbook.yaml") {
			t.Errorf("%.60q: want %q, got %v", text, want, err)
		}
	}
}

func TestAProjectNeitherShadowsNorReachesOut(t *testing.T) {
	project, user := t.TempDir(), t.TempDir()
	dir := filepath.Join(project, ".operator/playbooks")
	write(t, user, "mine.playbook.yaml", "prompt: user")
	write(t, user, "review.playbook.yml", "prompt: user")
	for _, name := range []string{"audit", "mine", "own"} {
		write(t, dir, name+".playbook.yaml", "prompt: project")
	}
	write(t, dir, "big.playbook.yaml", "prompt: "+strings.Repeat("x", 1<<20))
	if err := os.Symlink(filepath.Join(user, "mine.playbook.yaml"), filepath.Join(dir, "link.playbook.yaml")); err != nil {
		t.Fatal(err)
	}
	var got []string
	for _, e := range List(project, user) {
		got = append(got, fmt.Sprint(e.Name, " ", e.Source, " ", e.Problem == ""))
	}
	want := []string{"audit built-in true", "audit project false", "big project false", "fix-tests built-in true",
		"link project false", "mine user true", "mine project false", "own project true", "review user true"}
	if !slices.Equal(got, want) {
		t.Errorf("got %q", got)
	}
	if p, err := Load(project, user, "mine"); err != nil || p.prompt != "user" || len(p.Warnings) != 1 {
		t.Errorf("got %+v, %v", p, err)
	}
	if _, err := Load(project, user, "../own"); !errors.Is(err, ErrNotFound) {
		t.Errorf("got %v", err)
	}
}

func TestBuiltinsRunWithNoArguments(t *testing.T) {
	for _, name := range []string{"audit", "review", "fix-tests"} {
		p, err := Load("", "", name)
		if err != nil {
			t.Fatal(err)
		}
		prompt, steps, err := p.Render("", nil)
		if err != nil || len(steps) < 3 || len(p.Warnings) > 0 || placeholder.MatchString(fmt.Sprint(prompt, steps)) {
			t.Errorf("%s: %q, %v, %v, %v", name, prompt, steps, p.Warnings, err)
		}
	}
}

func FuzzParse(f *testing.F) {
	f.Add(sample)
	for text := range broken {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		p, err := parse("x", text, func(string) (string, error) { return "", fs.ErrNotExist })
		if err != nil {
			return
		}
		if prompt, steps, err := p.Render("text", nil); err == nil && (prompt == "" || (steps != nil && plan.Validate(steps, 0) != nil)) {
			t.Errorf("rendered %q, %+v", prompt, steps)
		}
	})
}
