package survey

import (
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/fstest"

	"operator/agentrunner/project/locate"
)

func TestOnlyWhatCouldRunIsBound(t *testing.T) {
	for command, want := range map[string]string{
		"test -f a && grep -q x b || echo no >>log": "",
		"cd web && cat a; ./check.sh b":             "cd web\n./check.sh b",
		"cat a | sh":                                "cat a | sh",
		"cat a >b; sh b":                            "cat a\nsh b",
		"cp a b && make >log":                       "cp a\nmake",
		"echo $(sh a)":                              "echo $(sh a)",
		"PATH=bin grep x a":                         "PATH=bin grep x a",
	} {
		if got := withoutData(command); got != want {
			t.Errorf("of %q there is left %q", command, got)
		}
	}
}

func TestScriptsAreBoundHoweverTheyAreNamed(t *testing.T) {
	root, err := filepath.EvalSymlinks(t.TempDir())
	err = errors.Join(err, os.CopyFS(root, fstest.MapFS{
		ProjectFile:       {Data: []byte(`check = "python3 -m scripts.hook && node scripts/srv && make test"`)},
		"scripts/hook.py": {}, "scripts/srv.js": {}, "test.js": {}, ".husky/_/pre-commit": {}, ".husky/pre-commit": {},
	}), exec.Command("git", "-C", root, "init", "-q").Run(), exec.Command("git", "-C", root, "config", "core.hooksPath", ".husky/_").Run())
	found, surveyErr := Whole(t.Context(), locate.Dir(root))
	var bound []string
	for _, file := range found.Files {
		bound = append(bound, file.Path)
	}
	want := []string{".husky/_/pre-commit", ".husky/pre-commit", ProjectFile, "scripts/hook.py", "scripts/srv.js"}
	if err = errors.Join(err, surveyErr); err != nil || !slices.Equal(bound, want) {
		t.Errorf("trust is bound to %q (%v)", bound, err)
	}
}

func TestABadProjectFileSaysWhy(t *testing.T) {
	for text, want := range map[string]string{
		`chek = "make"`:                 `no key "chek"`,
		"\ncheck = 3":                   "line 2",
		"[services.web]":                `the service "web" needs`,
		"[services.'../a']\nrun = 'go'": `the service "../a" needs`,
	} {
		if _, err := parseCommands(text); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q gave %v", text, err)
		}
	}
}

func TestEachOfAProjectsCommandsIsListedByItsKey(t *testing.T) {
	root := t.TempDir()
	if err := os.CopyFS(root, fstest.MapFS{ProjectFile: {Data: []byte("setup = 'sh up.sh'\nservices.web.run = 'serve'")}, "up.sh": {}}); err != nil {
		t.Fatal(err)
	}
	found, err := Whole(t.Context(), locate.Place{Root: root, Checkout: root})
	var listed []string
	for _, part := range found.Parts {
		listed = append(listed, strings.TrimPrefix(part.Name, ProjectFile+": ")+" = "+strings.Join(part.Commands, "; "))
	}
	if err != nil || !slices.Equal(listed, []string{"setup = sh up.sh", "services.web = serve"}) || len(found.Files) != 2 {
		t.Errorf("it lists %q and binds %v: %v", listed, found.Files, err)
	}
}
