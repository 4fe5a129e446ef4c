package machine

import (
	"os"
	"path/filepath"
	"testing"
)

func TestTheUsualCheckCanPassInANewWorktree(t *testing.T) {
	const tested = `{"scripts": {"test": "jest"}}`
	for _, c := range []struct {
		files map[string]string
		want  string
	}{
		{map[string]string{"package.json": tested}, "npm test"},
		{map[string]string{"package.json": tested, "package-lock.json": "{}"}, "npm ci && npm test"},
		{map[string]string{"package.json": `{"scripts": {"test": "echo \"Error: no test specified\" && exit 1"}}`, "package-lock.json": "{}"}, ""},
		{map[string]string{"package.json": `{"directories": {"test": "test"}}`, "pyproject.toml": "[tool.pytest]"}, "pytest"},
	} {
		dir := t.TempDir()
		for name, text := range c.files {
			if err := os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600); err != nil {
				t.Fatal(err)
			}
		}
		if got := usualCheck(dir); got != c.want {
			t.Errorf("%v is offered %q, want %q", c.files, got, c.want)
		}
	}
}
