// Package agents tests the built binary with the agents that it drives: demo,
// the pinned CLIs, custom tools and SSH hosts. Tests act through plain form
// posts and the command line, and read pages and the database.
package agents

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"operator/e2e/rig"
)

func TestMain(m *testing.M) {
	rig.Instrumented = soak
	os.Exit(rig.Main(m))
}

var soak = os.Getenv("OPERATOR_SOAK") != ""

func soakOnly(t *testing.T) {
	if !soak {
		t.Skip("set OPERATOR_SOAK=1")
	}
}

// withGemini adds it to some tools in the soak. Each start of it takes seconds of CPU.
func withGemini(tools ...string) []string {
	if soak {
		return append(tools, "gemini")
	}
	return tools
}

var builtIns = withGemini("codex", "claude", "demo")

func newWorld(t *testing.T, config string, tools ...string) *rig.World {
	t.Helper()
	return rig.New(t, rig.Config(config), rig.Tools(tools...))
}

// user is one test's use of a studio that it may share with others. Unlike the
// rig's own helpers, it reports to that test and has a project to itself.
type user struct {
	*testing.T
	world  *rig.World
	studio *rig.Studio
	tool   string
	dir    string
}

func newUser(t *testing.T, w *rig.World, studio *rig.Studio, tool string) *user {
	t.Helper()
	dir, err := os.MkdirTemp(w.Project, tool+"'s café ")
	u := &user{T: t, world: w, studio: studio, tool: tool, dir: dir}
	u.check(err)
	return u
}

// scenario runs a parallel subtest as a new user of a tool.
func scenario(t *testing.T, w *rig.World, studio *rig.Studio, tool, name string, test func(*user)) {
	t.Run(tool+"/"+name, func(t *testing.T) {
		t.Parallel()
		test(newUser(t, w, studio, tool))
	})
}

func (u *user) path(name string) string { return filepath.Join(u.dir, name) }

func (u *user) write(name, text string) { u.world.Write(u.path(name), text) }

func (u *user) wantFile(name, text string) {
	u.Helper()
	equal(u, name, u.world.Read(u.path(name)), text)
}

func (u *user) wantNoFile(names ...string) {
	u.Helper()
	for _, name := range names {
		if u.world.Exists(u.path(name)) {
			u.Fatalf("%s exists", name)
		}
	}
}

// operator runs a command in the user's project.
func (u *user) operator(args ...string) rig.Result {
	u.Helper()
	cmd := u.world.Command(args...)
	cmd.Dir = u.dir
	result := u.world.StartCommand(cmd).Wait()
	if result.Code != 0 {
		u.Fatal(result)
	}
	return result
}

// commit makes the project a repository that holds all of its files.
func (u *user) commit() {
	for _, args := range [][]string{{"init", "-q"}, {"add", "-A"}, {"commit", "-q", "--allow-empty", "-m", "Test"}} {
		u.world.Git(append([]string{"-C", u.dir}, args...)...)
	}
}

// wantSent checks that one request to the model had all of the texts.
func (u *user) wantSent(texts ...string) {
	u.Helper()
	for _, body := range u.world.Mock.Requests() {
		if !slices.ContainsFunc(texts, func(text string) bool { return !strings.Contains(body, text) }) {
			return
		}
	}
	u.Fatalf("the model was never sent %q", texts)
}

func (u *user) check(err error) {
	u.Helper()
	if err != nil {
		u.Fatal(err)
	}
}

func equal[T comparable](tb testing.TB, what string, got, want T) {
	tb.Helper()
	if got != want {
		tb.Fatalf("%s: got %#v, want %#v", what, got, want)
	}
}

func contains(tb testing.TB, text string, parts ...string) {
	tb.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			tb.Fatalf("want %q in:\n%.4000s", part, text)
		}
	}
}

func lacks(tb testing.TB, text, part string) {
	tb.Helper()
	if strings.Contains(text, part) {
		tb.Fatalf("want no %q in:\n%.4000s", part, text)
	}
}

func lines(all ...string) string { return strings.Join(all, "\n") }
