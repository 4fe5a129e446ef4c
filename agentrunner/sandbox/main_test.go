//go:build linux

package sandbox

import (
	"context"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"operator/agentrunner/driver"
	"operator/agentrunner/project/locate"
	"operator/e2e/pinned"
)

var probed = sync.OnceValue(func() error { return Probe(context.Background(), []string{"PATH=/usr/bin:/bin"}) })

// world is a home directory with a key, Operator's files and a project with one commit.
type world struct {
	*testing.T
	Spec
	home string

	mu   sync.Mutex
	said []string
}

func newWorld(t *testing.T) *world {
	t.Parallel()
	if err := probed(); err != nil && os.Getenv("CI") == "true" {
		t.Fatal(err)
	} else if err != nil {
		t.Skip("there is no sandbox: ", err)
	}
	w := &world{T: t, home: filepath.Join(RealPath(t.TempDir()), "home")}
	t.Cleanup(func() { _ = removeAll(w.home) })
	w.Spec = Spec{StateDir: w.path(".operator"), ConfigDir: w.path(".config/operator"),
		Env: []string{"HOME=" + w.home, "PATH=/usr/bin:/bin", "GIT_CONFIG_NOSYSTEM=1"},
		Say: func(text string) {
			w.mu.Lock()
			defer w.mu.Unlock()
			w.said = append(w.said, text)
		}}
	w.must(os.MkdirAll(w.path("project"), 0o700))
	w.Dir = w.path("project")
	w.outside(`mkdir -p ~/.ssh ~/.operator ~/.config/operator; echo SECRET | tee ~/.ssh/key ~/.operator/token ~/.config/operator/config.toml
		printf '[user]\nname = Owner\nemail = owner@example.com\n' >~/.gitconfig
		git init -qb main; echo one >file; git add .; git commit -qm one; git branch other`)
	w.enter("project")
	return w
}

func (w *world) path(name string) string { return filepath.Join(w.home, name) }

func (w *world) enter(name string) { w.Dir, w.Place = w.path(name), locate.Dir(w.path(name)) }

func (w *world) must(err error) {
	w.Helper()
	if err != nil {
		w.Fatal(err)
	}
}

func (w *world) equal(got, want string) {
	w.Helper()
	if got != want {
		w.Errorf("got:\n%s\nwant:\n%s", got, want)
	}
}

func (w *world) contains(got, want string) {
	w.Helper()
	if !strings.Contains(got, want) {
		w.Errorf("%q is not in:\n%s", want, got)
	}
}

func (w *world) heard() string {
	w.mu.Lock()
	defer w.mu.Unlock()
	return strings.Join(w.said, "\n")
}

// outside runs a script as the owner would.
func (w *world) outside(script string) string {
	w.Helper()
	cmd := exec.Command("/bin/sh", "-ec", script)
	cmd.Dir, cmd.Env = w.Dir, w.Env
	out, err := cmd.CombinedOutput()
	if err != nil {
		w.Fatalf("%s: %v\n%s", script, err, out)
	}
	return strings.TrimSpace(string(out))
}

// fails is for scripts: it names each command that should have failed and did not.
const fails = `fails() { for c; do if sh -c "$c" >/dev/null 2>&1; then echo "worked: $c"; fi; done; }; set -e` + "\n"

// inside runs a script in a sandbox of its own.
func (w *world) inside(script string) string {
	w.Helper()
	var out strings.Builder
	if err := Run(w.Context(), w.Spec, driver.Command{Script: fails + script}, &out); err != nil {
		w.Fatalf("%s: %v\n%s", script, err, &out)
	}
	return strings.TrimSpace(out.String())
}

func (w *world) open() *Box {
	w.Helper()
	b, err := Open(w.Context(), w.Spec)
	w.must(err)
	w.Cleanup(func() { w.must(b.Close()) })
	return b
}

// in runs a script in an open sandbox.
func (w *world) in(b *Box, script string) string {
	w.Helper()
	p, err := b.Start(w.Context(), driver.Command{Script: "exec 2>&1; " + fails + script})
	w.must(err)
	out, _ := io.ReadAll(p)
	if err := p.Wait(); err != nil {
		w.Fatalf("%s: %v\n%s", script, err, out)
	}
	return strings.TrimSpace(string(out))
}

// Root has no need of a user namespace to mount, and owns the system's files, so the two differ.
func TestAllOfThisAsAnOrdinaryUser(t *testing.T) {
	newWorld(t)
	pinned.AsOrdinaryUser(t, ".")
}
