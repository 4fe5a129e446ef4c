package mention

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"operator/agentrunner/machine"
	"operator/store"
)

func TestTheBestPathsComeFirst(t *testing.T) {
	x := newIndex([]string{"README.md", "docs/Reading list.md", "src/app/main.go", "src/domain.go", "src/domain.go", "maintenance/été.txt", "bad\nname", `a"b`, "\xff"})
	for typed, want := range map[string]string{
		"main":      "maintenance/, src/app/main.go, src/domain.go, maintenance/été.txt",
		"./src/":    "src/app/, src/domain.go, src/app/main.go",
		"reading l": "docs/Reading list.md",
		"sapmgo":    "src/app/main.go",
		"ÉTÉ":       "maintenance/été.txt",
		"bad":       "",
		"../":       "",
	} {
		if got := strings.Join(x.best(typed), ", "); got != want {
			t.Errorf("%q gives %q, want %q", typed, got, want)
		}
	}
	if got := strings.Join(x.best("")[:4], ", "); got != "src/, docs/, README.md, maintenance/" {
		t.Errorf("nothing typed gives %q, want the top of the folder first", got)
	}
}

func TestTheListingFollowsTheFolder(t *testing.T) {
	dir, tree := t.TempDir(), t.TempDir()
	write := func(dir string, names ...string) {
		for _, name := range names {
			_ = os.MkdirAll(filepath.Dir(filepath.Join(dir, name)), 0o700)
			if err := os.WriteFile(filepath.Join(dir, name), []byte("node_modules\n*.log\n"), 0o600); err != nil {
				t.Fatal(err)
			}
		}
	}
	c := New(&machine.Machine{})
	shows := func(to store.Addressee, want string) {
		t.Helper()
		for start := time.Now(); ; time.Sleep(10 * time.Millisecond) {
			paths, err := c.Complete(t.Context(), store.Mention{Addressee: to, Typed: "x"})
			if got := strings.Join(paths, " "); got == want {
				return
			} else if err != nil || time.Since(start) > time.Minute {
				t.Fatalf("got %q (%v), want %q", got, err, want)
			}
		}
	}
	at := store.Addressee{Place: store.Place{Dir: dir}}
	write(dir, ".gitignore", "x.log", "sub/x.go", "node_modules/x.js", ".cache/x")
	shows(at, "x.log sub/x.go")

	for _, args := range [][]string{{"init", "-q"}, {"add", "sub"}} {
		if out, err := exec.Command("git", append([]string{"-C", dir}, args...)...).CombinedOutput(); err != nil {
			t.Fatalf("%v: %s", err, out)
		}
	}
	shows(at, ".cache/x sub/x.go")
	shows(store.Addressee{Place: store.Place{Dir: dir + "/sub"}}, "x.go")
	_ = os.Remove(dir + "/sub/x.go")
	shows(at, ".cache/x")

	write(tree, "x.new")
	at.Tree = &store.Tree{Path: tree}
	shows(at, "x.new")
}
