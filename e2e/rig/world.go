package rig

import (
	"context"
	"crypto/rand"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"operator/e2e/mock"
	"operator/e2e/pinned"
	"operator/store"
	"operator/store/localpg"
	"operator/store/pgtest"
)

// World is one user's machine. When the test ends, the World ends the processes
// it started, and fails the test if any is left or has reported a data race.
type World struct {
	// Home is HOME, State is OPERATOR_HOME, and ConfigDir holds config.toml.
	Home, State, ConfigDir string
	// Project is an empty directory, in which commands start.
	Project string
	// DatabaseURL is empty with PrivatePostgres.
	DatabaseURL string
	Token       string
	Mock        *mock.Server
	// Env is the whole environment of the processes to come. Its default tool is demo.
	Env []string

	tb      testing.TB
	root    string
	private bool
	tools   []string
	speed   int

	mu      sync.Mutex
	started []*Process
	store   *store.Store
	hold    *localpg.Server
}

// Option changes a new World.
type Option func(*World)

// PrivatePostgres leaves DATABASE_URL unset. It costs an initdb.
func PrivatePostgres() Option { return func(w *World) { w.private = true } }

// EmptyDatabase leaves it to Operator to create the tables.
func EmptyDatabase() Option { return func(w *World) { w.DatabaseURL = pgtest.Empty(w.tb) } }

// Database shares another World's database, as a second machine would.
func Database(url string) Option { return func(w *World) { w.DatabaseURL = url } }

// Tools installs pinned CLIs. A World has none unless it asks, because every
// studio checks each one's version, and Gemini takes seconds to answer.
func Tools(names ...string) Option { return func(w *World) { w.tools = names } }

// Speed makes heartbeats, upkeep and the waits for a database that is away go
// so many times faster. A prebuilt binary keeps its own pace.
func Speed(times int) Option {
	return func(w *World) {
		if os.Getenv(binaryVariable) == "" {
			w.speed = times
		}
	}
}

// Config writes config.toml.
func Config(toml string) Option {
	return func(w *World) { w.Write(filepath.Join(w.ConfigDir, "config.toml"), toml) }
}

// New makes a World whose database has the tables and no rows.
func New(tb testing.TB, options ...Option) *World {
	tb.Helper()
	binary := Binary(tb)
	root, err := filepath.EvalSymlinks(tb.TempDir())
	check(tb, err)
	w := &World{tb: tb, root: root, speed: 1, Token: rand.Text(), Mock: mock.Start(tb),
		Home: filepath.Join(root, "home"), State: filepath.Join(root, "state"), Project: filepath.Join(root, "project")}
	w.ConfigDir = filepath.Join(w.Home, ".config", "operator")
	if runtime.GOOS == "darwin" {
		w.ConfigDir = filepath.Join(w.Home, "Library", "Application Support", "operator")
	}
	bin := filepath.Join(root, "bin")
	for _, dir := range []string{w.ConfigDir, w.Project, bin} {
		check(tb, os.MkdirAll(dir, 0o755))
	}
	check(tb, os.Symlink(binary, filepath.Join(bin, "operator")))
	w.Write(filepath.Join(w.Home, ".gitconfig"), "[user]\nname = Test\nemail = test@example.com\n[init]\ndefaultBranch = main\n")

	for _, option := range options {
		option(w)
	}
	w.Env = append(pinned.Env(tb, w.Home, w.Mock.URL, w.tools...), w.marker(), speedVariable+"="+strconv.Itoa(w.speed),
		"OPERATOR_HOME="+w.State, "OPERATOR_TOKEN="+w.Token, "OPERATOR_TOOL=demo", "OPERATOR_ADDR=127.0.0.1:0",
		// A file catches the reports of detached and supervised processes too.
		"GORACE=atexit_sleep_ms=0 log_path="+filepath.Join(root, "race"))
	w.Setenv("PATH", bin+":"+w.Getenv("PATH"))
	if !w.private {
		if w.DatabaseURL == "" {
			w.DatabaseURL = pgtest.URL(tb)
		}
		w.Setenv("DATABASE_URL", w.DatabaseURL)
	}
	tb.Cleanup(w.close)
	return w
}

// Span returns how long one of Operator's timeouts lasts at the World's Speed.
func (w *World) Span(d time.Duration) time.Duration { return d / time.Duration(w.speed) }

// Setenv sets a variable of Env, or with an empty value removes it.
func (w *World) Setenv(name, value string) {
	w.Env = slices.DeleteFunc(slices.Clone(w.Env), func(pair string) bool { return strings.HasPrefix(pair, name+"=") })
	if value != "" {
		w.Env = append(w.Env, name+"="+value)
	}
}

// Getenv returns a variable of Env.
func (w *World) Getenv(name string) string {
	for _, pair := range w.Env {
		if value, ok := strings.CutPrefix(pair, name+"="); ok {
			return value
		}
	}
	return ""
}

// Store opens the World's database, for looking at what the binary did. With
// PrivatePostgres it keeps the server running until the test ends.
func (w *World) Store() *store.Store {
	w.tb.Helper()
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.store != nil {
		return w.store
	}
	var err error
	url := w.DatabaseURL
	if w.private {
		w.hold, err = localpg.Open(context.Background(), w.State, nil)
		check(w.tb, err)
		url = w.hold.URL()
	}
	w.store, err = store.Open(context.Background(), url)
	check(w.tb, err)
	return w.store
}

// Path makes a path absolute, taking a relative one to be in the project.
func (w *World) Path(path string) string {
	if filepath.IsAbs(path) {
		return path
	}
	return filepath.Join(w.Project, path)
}

// Write writes a file and the folders above it. One that starts with #! is executable.
func (w *World) Write(path, text string) {
	w.tb.Helper()
	mode := os.FileMode(0o644)
	if strings.HasPrefix(text, "#!") {
		mode = 0o755
	}
	check(w.tb, os.MkdirAll(filepath.Dir(w.Path(path)), 0o755))
	check(w.tb, os.WriteFile(w.Path(path), []byte(text), mode))
}

// Read returns a file's text, or "" if it cannot be read.
func (w *World) Read(path string) string {
	text, _ := os.ReadFile(w.Path(path))
	return string(text)
}

// Exists reports whether there is a file or folder at path.
func (w *World) Exists(path string) bool {
	_, err := os.Lstat(w.Path(path))
	return err == nil
}

// Git runs git in the project, and returns its trimmed output.
func (w *World) Git(args ...string) string {
	w.tb.Helper()
	cmd := exec.Command("git", args...)
	cmd.Dir, cmd.Env = w.Project, w.Env
	return strings.TrimSpace(w.StartCommand(cmd).Wait().Want(0).Stdout)
}

// Commit commits everything in the project, making it a repository first if need be.
func (w *World) Commit() {
	w.tb.Helper()
	w.Git("init", "-q")
	w.Git("add", "-A")
	w.Git("commit", "-q", "--allow-empty", "-m", "Test")
}

func (w *World) close() {
	for _, p := range slices.Backward(w.started) {
		p.end()
	}
	w.checkNoProcess()
	if w.store != nil {
		w.store.Close()
	}
	// After a kill -9 the private Postgres waits for a last one out to stop it.
	if orphan, _ := filepath.Glob(filepath.Join(w.State, "postgres", "*", "postmaster.pid")); w.hold == nil && orphan != nil {
		w.hold, _ = localpg.Open(context.Background(), w.State, nil)
	}
	if w.hold != nil {
		if err := w.hold.Close(); err != nil {
			w.tb.Error(err)
		}
	}
	reports, _ := filepath.Glob(filepath.Join(w.root, "race.*"))
	for _, report := range reports {
		w.tb.Errorf("a process reported a data race:\n%s", w.Read(report))
	}
	if w.tb.Failed() {
		for _, p := range w.started {
			w.tb.Log(p.result())
		}
	}
}
