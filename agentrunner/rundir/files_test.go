package rundir

import (
	"os"
	"path/filepath"
	"testing"
)

func TestASandboxedRunsResultsFollowNoLink(t *testing.T) {
	dir, _ := filepath.EvalSymlinks(t.TempDir())
	if err := replaceWithoutLinks(dir+"/results/ops/a.md", []byte("a")); err != nil {
		t.Fatal(err)
	}
	for name, target := range map[string]string{"near": "results", "far": dir + "/results"} {
		if err := os.Symlink(target, filepath.Join(dir, name)); err != nil {
			t.Fatal(err)
		}
		if replaceWithoutLinks(filepath.Join(dir, name, "ops", "a.md"), []byte("b")) == nil {
			t.Errorf("the link %s was followed", name)
		}
	}
	if data, _ := os.ReadFile(dir + "/results/ops/a.md"); string(data) != "a" {
		t.Errorf("the file holds %q", data)
	}
}
