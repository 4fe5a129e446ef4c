package project

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"testing"
)

func TestOnlySomeFoldersComplete(t *testing.T) {
	dir := t.TempDir()
	names := []string{"app", "api", ".git"}
	for i := range 2 * maxCompletions {
		names = append(names, fmt.Sprint("many", i))
	}
	for _, name := range names {
		if err := os.Mkdir(filepath.Join(dir, name), 0o755); err != nil {
			t.Fatal(err)
		}
	}
	if err := os.WriteFile(filepath.Join(dir, "apex"), nil, 0o644); err != nil {
		t.Fatal(err)
	}
	for start, want := range map[string][]string{"ap": {"api", "app"}, ".": {".git"}, "x": nil} {
		if got := subfolders(dir, start); !slices.Equal(got, want) {
			t.Errorf("%q completes to %q, want %q", start, got, want)
		}
	}
	if got := subfolders(dir, ""); len(got) != maxCompletions || got[0] != "api" {
		t.Errorf("the whole folder completes to %q", got)
	}
}
