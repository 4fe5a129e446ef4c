package agentrunner

import (
	"context"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"operator/agentrunner/demo"
	"operator/agentrunner/proc"
	"operator/store"
	"operator/store/pgtest"
)

// The test binary stands in for operator as the supervisor and as the demo agent.
func TestMain(m *testing.M) {
	proc.Main()
	if len(os.Args) > 1 && os.Args[1] == "demo-agent" {
		_ = demo.Serve(context.Background(), os.Stdin, os.Stdout)
		return
	}
	os.Exit(pgtest.Main(m))
}

type fixture struct {
	*Runner
	t *testing.T
}

// newFixture starts a runner that is pinned, so it looks for no real CLI. It has
// demo and "echo", a text tool without sessions that repeats its prompt.
func newFixture(t *testing.T) fixture {
	config := Config{StateDir: t.TempDir(), ConfigDir: t.TempDir(), DefaultDir: t.TempDir(), DefaultTool: "demo", Pinned: true}
	t.Setenv("OPERATOR_HOME", config.StateDir)
	t.Setenv("HOME", t.TempDir())
	t.Setenv("PATH", "/usr/bin:/bin")
	f := fixture{t: t}
	f.ok(replaceFile(config.ConfigDir, "tools/echo.json", private, []byte(`{"tool_name": "echo", "command_template": "cat {{prompt_file}}"}`)))
	st, err := store.Open(t.Context(), pgtest.URL(t))
	f.ok(err)
	t.Cleanup(func() { st.Close() })
	f.Runner, err = New(st, config)
	f.ok(err)
	f.ok(f.Start(t.Context()))
	t.Cleanup(f.Close)
	return f
}

func (f fixture) ok(err error) {
	f.t.Helper()
	if err != nil {
		f.t.Fatal(err)
	}
}

func (f fixture) begin(n store.NewRun) (store.Submission, store.Turn) {
	n.Pin, n.Permissions = f.ID(), store.ModeAll
	n, err := f.Prepare(f.t.Context(), n)
	f.ok(err)
	sub, err := f.store.CreateRun(f.t.Context(), n)
	f.ok(err)
	return sub, f.ended(sub)
}

func (f fixture) follow(sub store.Submission, prompt string) store.Turn {
	sub, err := f.store.AddTurn(f.t.Context(), store.NewTurn{RunID: sub.RunID, Prompt: prompt, Permissions: store.ModeAll})
	f.ok(err)
	return f.ended(sub)
}

func (f fixture) ended(sub store.Submission) store.Turn {
	watcher := f.store.Watch(store.TopicState(sub.RunID))
	defer watcher.Close()
	for {
		turn, err := f.store.Turn(f.t.Context(), sub.TurnID)
		if f.ok(err); turn.Status.Ended() {
			return turn
		}
		select {
		case <-watcher.C:
		case <-time.After(time.Minute):
			f.t.Fatal("the turn is still", turn.Status)
		}
	}
}

func TestSessionFileAndSnapshotAreReconciled(t *testing.T) {
	f := newFixture(t)
	sub, _ := f.begin(store.NewRun{Prompt: "Reply with exactly: heron"})
	files, _ := filepath.Glob(filepath.Join(f.config.StateDir, "demo", "*.jsonl"))
	path := files[0]
	for name, damage := range map[string]func(data []byte) error{
		"missing":   func([]byte) error { return os.Remove(path) },
		"shorter":   func(data []byte) error { return os.WriteFile(path, data[:5], 0o600) },
		"different": func([]byte) error { return os.WriteFile(path, []byte("other work\n"), 0o600) },
		"longer":    func(data []byte) error { return os.WriteFile(path, append(data, data...), 0o600) },
	} {
		data, _ := os.ReadFile(path)
		f.ok(damage(data))
		if turn := f.follow(sub, "history"); !strings.Contains(turn.Result, "heron") {
			t.Errorf("with a %s file: %s %s %q", name, turn.Status, turn.Reason, turn.Result)
		}
		data, _ = os.ReadFile(path)
		if snapshot, _ := f.store.Snapshot(t.Context(), sub.BranchID); string(snapshot) != string(data) {
			t.Errorf("with a %s file the snapshot ends up different", name)
		}
	}
	if kept, _ := os.ReadFile(path + ".replaced"); string(kept) != "other work\n" {
		t.Errorf("the different file was not kept: %q", kept)
	}
}

func TestToolWithoutSessionsIsGivenTheTranscript(t *testing.T) {
	f := newFixture(t)
	sub, first := f.begin(store.NewRun{Tool: "echo", Prompt: "heron"})
	if second := f.follow(sub, "egret"); strings.TrimSpace(first.Result) != "heron" || !strings.HasPrefix(second.Result, "egret") || !strings.Contains(second.Result, "heron") {
		t.Errorf("got %q, then %q", first.Result, second.Result)
	}
}

func TestLongReplyGoesOnInFurtherMessages(t *testing.T) {
	f := newFixture(t)
	f.ok(replaceFile(f.config.ConfigDir, "tools/echo.json", private, []byte(`{"tool_name": "echo", "command_template": "yes é | head -n 200000"}`)))
	f.loadTools()
	_, turn := f.begin(store.NewRun{Tool: "echo", Prompt: "go"})
	var parts []string
	f.ok(f.store.TurnEvents(t.Context(), turn, func(e store.Event) error {
		if e.Type == store.EventMessage {
			parts = append(parts, e.Text)
		}
		return nil
	}))
	if len(parts) != 3 || strings.Join(parts, "") != strings.Repeat("é\n", 200000) {
		t.Errorf("%d messages of %d bytes in all; the turn is %s %s", len(parts), len(strings.Join(parts, "")), turn.Status, turn.Reason)
	}
}

func TestTimeoutEndsTheTurn(t *testing.T) {
	if _, turn := newFixture(t).begin(store.NewRun{Prompt: "slow: 600", Timeout: 200 * time.Millisecond}); turn.Status != store.TimedOut {
		t.Errorf("the turn is %s: %s", turn.Status, turn.Reason)
	}
}

func TestDamagedExportsAreRewritten(t *testing.T) {
	f := newFixture(t)
	sub, _ := f.begin(store.NewRun{Prompt: "Reply with exactly: heron"})
	f.Close()
	for _, name := range []string{"run.json", "branches/" + sub.BranchID + ".jsonl", "stream/" + sub.TurnID + ".jsonl"} {
		path := filepath.Join(RunDir(f.config.StateDir, sub.RunID), name)
		whole, err := os.ReadFile(path)
		f.ok(err)
		f.ok(os.WriteFile(path, make([]byte, len(whole)), 0o600))
		f.ok(f.Export(t.Context(), sub.RunID))
		if again, _ := os.ReadFile(path); string(again) != string(whole) || !strings.Contains(string(whole), "heron") {
			t.Errorf("%s was %q and is %q", name, whole, again)
		}
	}
}

func TestSavedResultsAreWrittenOnce(t *testing.T) {
	f := newFixture(t)
	sub, _ := f.begin(store.NewRun{Kind: store.KindFlow, SaveDir: "out", Prompt: `{"ops":[{"id":"a","task":"Reply with exactly: heron"}]}`})
	turns, err := f.store.Turns(t.Context(), sub.RunID)
	f.ok(err)
	f.ended(store.Submission{RunID: sub.RunID, TurnID: turns[1].ID})
	path := filepath.Join(f.config.DefaultDir, "out", "a", "a.md")
	for _, want := range []string{"heron", "my edit"} {
		f.ok(f.Export(t.Context(), sub.RunID))
		if got, _ := os.ReadFile(path); string(got) != want {
			t.Errorf("the saved result is %q, want %q", got, want)
		}
		f.ok(os.WriteFile(path, []byte("my edit"), 0o600))
	}
}

func TestUnusableSaveFolderIsRefusedFirst(t *testing.T) {
	if _, err := newFixture(t).Prepare(t.Context(), store.NewRun{Kind: store.KindFlow, Prompt: "go", SaveDir: "/dev/null/out"}); store.CodeOf(err) != store.Invalid {
		t.Errorf("got %v", err)
	}
}

func TestLinkedProjectIsTheSameProject(t *testing.T) {
	f, link := newFixture(t), filepath.Join(t.TempDir(), "link")
	f.ok(os.Symlink(f.config.DefaultDir, link))
	if project, err := f.OpenProject(t.Context(), link); err != nil || project.Dir != f.config.DefaultDir {
		t.Errorf("got %+v, %v", project, err)
	}
}

func TestFloodFailsTheTurnAtTheLimit(t *testing.T) {
	limit := maxTurnOutput
	t.Cleanup(func() { maxTurnOutput = limit })
	maxTurnOutput = 300 << 10
	f := newFixture(t)
	f.ok(replaceFile(f.config.ConfigDir, "tools/echo.json", private, []byte(`{"tool_name": "echo", "command_template": "yes ..."}`)))
	f.loadTools()
	if _, turn := f.begin(store.NewRun{Tool: "echo", Prompt: "go"}); turn.Status != store.Failed || turn.Reason != errFlood.reason {
		t.Errorf("the turn is %s: %s", turn.Status, turn.Reason)
	}
}
