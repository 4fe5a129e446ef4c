package points

import (
	"os"
	"os/exec"
	"strings"
	"testing"
)

func TestMain(m *testing.M) {
	for name, value := range map[string]string{"GIT_CONFIG_GLOBAL": os.DevNull, "GIT_CONFIG_NOSYSTEM": "1", "XDG_CONFIG_HOME": os.DevNull,
		"GIT_AUTHOR_NAME": "Test", "GIT_AUTHOR_EMAIL": "test@localhost", "GIT_COMMITTER_NAME": "Test", "GIT_COMMITTER_EMAIL": "test@localhost"} {
		os.Setenv(name, value)
	}
	os.Exit(m.Run())
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// folder is a repository and a locked store for it.
type folder struct {
	Store
	t    *testing.T
	root string
}

func newFolder(t *testing.T, setup string) folder {
	locked, unlock, err := Of(t.TempDir(), "run").Lock(t.Context())
	check(t, err)
	t.Cleanup(unlock)
	f := folder{locked, t, t.TempDir()}
	f.sh(`git init -q; seq 1 20 >a; echo b >b; echo '*.log' >.gitignore; git add .; git commit -qm first; ` + setup)
	return f
}

func (f folder) sh(script string) string {
	f.t.Helper()
	cmd := exec.Command("sh", "-ec", script)
	cmd.Dir = f.root
	out, err := cmd.CombinedOutput()
	if err != nil {
		f.t.Fatalf("%s: %v\n%s", script, err, out)
	}
	return strings.TrimSpace(string(out))
}

func (f folder) point() string {
	f.t.Helper()
	p, err := f.Capture(f.t.Context(), Source{Root: f.root})
	check(f.t, err)
	return p.ID
}

// changes returns what a script changes.
func (f folder) changes(script string) (before, after string) {
	before = f.point()
	f.sh(script)
	return before, f.point()
}

// rewind returns the point that undoes it, and the paths that it left.
func (f folder) rewind(to string) (undo, left string) {
	f.t.Helper()
	undo = f.point()
	steps, err := f.Plan(f.t.Context(), undo, to)
	check(f.t, err)
	check(f.t, f.Check(f.t.Context(), steps))
	check(f.t, f.Restore(f.t.Context(), f.root, steps))
	for _, step := range steps {
		if step.Left != "" {
			left += " " + step.Path
		}
	}
	return undo, strings.TrimSpace(left)
}
