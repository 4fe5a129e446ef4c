package agentrunner

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"operator/agentrunner/demo"
	"operator/agentrunner/machine"
	"operator/agentrunner/project"
	"operator/agentrunner/rundir"
	"operator/agentrunner/workspace"
	"operator/agentrunner/workspace/worktree"
	"operator/store"
	"operator/store/pgtest"
	"operator/store/transcript"
)

// The test binary stands in for operator as the supervisor and as the demo agent.
func TestMain(m *testing.M) {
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
	config := machine.Config{StateDir: t.TempDir(), ConfigDir: t.TempDir(), DefaultDir: t.TempDir(), DefaultTool: "demo"}
	t.Setenv("OPERATOR_HOME", config.StateDir)
	t.Setenv("HOME", t.TempDir())
	t.Setenv("PATH", "/usr/bin:/bin")
	f := fixture{t: t}
	f.ok(rundir.WritePrivate(config.ConfigDir, "tools/echo.json", []byte(`{"tool_name": "echo", "command_template": "cat {{prompt_file}}"}`)))
	st, err := store.Open(t.Context(), pgtest.URL(t))
	f.ok(err)
	t.Cleanup(func() { st.Close() })
	m, err := machine.New(st, config)
	f.ok(err)
	f.Runner, err = Start(t.Context(), m)
	f.ok(err)
	t.Cleanup(f.Close)
	return f
}

func (f fixture) ok(err error) {
	f.t.Helper()
	if err != nil {
		f.t.Fatal(err)
	}
}

func (f fixture) prepare(n store.NewRun) (store.PreparedRun, error) {
	checked, err := n.Check()
	f.ok(err)
	return f.machine.Prepare(f.t.Context(), checked)
}

func (f fixture) begin(n store.NewRun) (store.Submission, store.Turn) {
	n.Pin, n.Permissions = f.ID(), store.ModeAll
	prepared, err := f.prepare(n)
	f.ok(err)
	sub, err := f.store.CreateRun(f.t.Context(), prepared)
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
	files, _ := filepath.Glob(filepath.Join(f.machine.StateDir, "demo", "*.jsonl"))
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
	f.ok(rundir.WritePrivate(f.machine.ConfigDir, "tools/echo.json", []byte(`{"tool_name": "echo", "command_template": "yes é | head -n 200000"}`)))
	f.machine.LoadTools()
	_, turn := f.begin(store.NewRun{Tool: "echo", Prompt: "go"})
	var parts []string
	f.ok(f.store.TurnEvents(t.Context(), turn, func(e transcript.Event) error {
		if e.Type == transcript.EventMessage {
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
		path := filepath.Join(rundir.Path(f.machine.StateDir, sub.RunID), name)
		whole, err := os.ReadFile(path)
		f.ok(err)
		f.ok(os.WriteFile(path, make([]byte, len(whole)), 0o600))
		f.ok(f.exporter.Export(t.Context(), sub.RunID))
		if again, _ := os.ReadFile(path); string(again) != string(whole) || !strings.Contains(string(whole), "heron") {
			t.Errorf("%s was %q and is %q", name, whole, again)
		}
	}
}

// flow carries a plan out, saving in the folder out, and returns its run's id once the files are written.
func (f fixture) flow(ops string) string {
	sub, _ := f.begin(store.NewRun{Kind: store.KindFlow, SaveDir: "out", Prompt: `{"ops":[` + ops + `]}`})
	watcher := f.store.Watch(store.TopicState(sub.RunID))
	defer watcher.Close()
	for {
		run, err := f.store.Run(f.t.Context(), sub.RunID)
		if f.ok(err); run.Status.Ended() {
			f.ok(f.exporter.Export(f.t.Context(), run.ID))
			return run.ID
		}
		watcher.Await(f.t.Context(), time.Minute)
	}
}

func (f fixture) wantFile(path, want string) {
	f.t.Helper()
	if got, _ := os.ReadFile(path); string(got) != want {
		f.t.Errorf("%s holds %.100q, want %q", filepath.Base(path), got, want)
	}
}

func TestSavedResultsReplaceOnlyOperatorsOwn(t *testing.T) {
	f := newFixture(t)
	path := filepath.Join(f.machine.DefaultDir, "out", "a", "a.md")
	answer := func(word string) string { return f.flow(`{"id":"a","task":"Reply with exactly: ` + word + `"}`) }
	f.ok(f.store.DeleteRun(t.Context(), answer("heron")))
	second := answer("egret")
	f.wantFile(path, "egret")

	f.ok(os.WriteFile(path, []byte("my edit"), 0o600))
	f.ok(f.exporter.Export(t.Context(), second))
	items, err := f.store.Items(t.Context(), answer("stork"), "")
	f.ok(err)
	f.wantFile(path, "my edit")
	f.wantFile(strings.Replace(path, "a.md", "a.2.md", 1), "stork")
	if said := transcript.Markdown(items); strings.Count(said, "a/a.2.md") != 1 {
		t.Errorf("the run does not say once where its result is:\n%s", said)
	}
}

func TestResultsTooLongForAPromptGoByFile(t *testing.T) {
	f := newFixture(t)
	for name, template := range map[string]string{
		"flood": "yes heron | head -n 100000",
		"count": "grep '^/.*result-' {{prompt_file}} | xargs cat | wc -l",
	} {
		f.ok(rundir.WritePrivate(f.machine.ConfigDir, "tools/"+name+".json", fmt.Appendf(nil, `{"tool_name": %q, "command_template": %q, "detection": {"program": "cat"}}`, name, template)))
	}
	f.machine.LoadTools()
	run := f.flow(`{"id":"long","task":"go","tool":"flood"}, {"id":"short","task":"Reply with exactly: egret"},
		{"id":"count","task":"go","tool":"count","depends_on":["long","short"]}`)
	if count, _ := f.store.Artifact(t.Context(), run, "count/count.md"); !strings.HasPrefix(strings.TrimSpace(count.Content), "99999") &&
		!strings.HasPrefix(strings.TrimSpace(count.Content), "100000") {
		state, _ := f.store.RunState(t.Context(), run)
		t.Errorf("the op found %q lines in its files: %s", count.Content, state.Run.Reason)
	}
	turns, err := f.store.Turns(t.Context(), run)
	f.ok(err)
	if synthesis := turns[len(turns)-1].Prompt; len(synthesis) > 4<<10 || !strings.Contains(synthesis, "<result op=\"short\">\negret\n") {
		t.Errorf("the synthesis was given %d bytes: %.2000s", len(synthesis), synthesis)
	}
}

func TestRemovingARunKeepsWhatExistsNowhereElse(t *testing.T) {
	f := newFixture(t)
	sub, _ := f.begin(store.NewRun{Prompt: "Reply with exactly: heron"})
	f.Close()
	ignored := rundir.IgnoredDir(f.machine.StateDir, sub.RunID)
	f.ok(rundir.WritePrivate(ignored, "report.html", []byte("only here")))
	_, err := f.exporter.Remove(t.Context(), store.RunJob{RunID: sub.RunID})
	f.ok(err)
	f.wantFile(filepath.Join(ignored, "report.html"), "only here")
	if left, _ := os.ReadDir(filepath.Dir(ignored)); len(left) != 1 {
		t.Errorf("the run directory still has %v", left)
	}
}

// The job runs twice after a double click or a lost connection, and the next turn's worktree has the same path.
func TestARepeatedMergeLeavesTheNextWorktreeAlone(t *testing.T) {
	f := newFixture(t)
	first := exec.Command("sh", "-ec", "git init -q; git config user.name Test; git config user.email test@example.com; git commit -q --allow-empty -m First")
	first.Dir = f.machine.DefaultDir
	f.ok(first.Run())
	sub, _ := f.begin(store.NewRun{Prompt: "write: note.txt first", Worktree: true})
	worktrees := workspace.New(f.machine)
	f.ok(worktrees.Close(t.Context(), sub.RunID, store.Landing{}))
	state, err := f.store.RunState(t.Context(), sub.RunID)
	f.ok(err)

	// This is what the next turn has done by the time that a job which read the state before it goes on.
	f.ok(worktree.Tree(state.Worktree.Tree).Create(t.Context()))
	f.ok(rundir.WritePrivate(state.Worktree.Path, "next.txt", []byte("second")))
	_, err = worktrees.Finish(t.Context(), store.RunJob{RunID: sub.RunID})
	f.ok(err)
	f.wantFile(filepath.Join(state.Worktree.Path, "next.txt"), "second")
}

func TestAnExportedSnapshotGrowsInPlace(t *testing.T) {
	f := newFixture(t)
	sub, _ := f.begin(store.NewRun{Prompt: "Reply with exactly: heron"})
	f.ok(f.exporter.Export(t.Context(), sub.RunID))
	path := filepath.Join(rundir.Path(f.machine.StateDir, sub.RunID), "branches", sub.BranchID+".jsonl")
	f.ok(os.Link(path, path+".same"))
	f.follow(sub, "Reply with exactly: egret")
	f.Close()
	snapshot, err := f.store.Snapshot(t.Context(), sub.BranchID)
	f.ok(err)
	f.wantFile(path+".same", string(snapshot))
}

func TestUnusableSaveFolderIsRefusedFirst(t *testing.T) {
	if _, err := newFixture(t).prepare(store.NewRun{Kind: store.KindFlow, Prompt: "go", SaveDir: "/dev/null/out"}); store.CodeOf(err) != store.Invalid {
		t.Errorf("got %v", err)
	}
}

func TestLinkedProjectIsTheSameProject(t *testing.T) {
	f, link := newFixture(t), filepath.Join(t.TempDir(), "link")
	f.ok(os.Symlink(f.machine.DefaultDir, link))
	if opened, err := project.NewBoard(f.machine).Open(t.Context(), link); err != nil || opened.Dir != f.machine.DefaultDir {
		t.Errorf("got %+v, %v", opened, err)
	}
}

func TestAPanicFailsOnlyItsJob(t *testing.T) {
	f := newFixture(t)
	f.ok(f.store.AddRunner(t.Context(), store.Runner{ID: "rnr_serving", Machine: store.DefaultMachine}))
	handlers := f.jobHandlers()
	store.JobCheckTools.Handle(handlers, func(context.Context, store.Nothing) (store.Nothing, error) { panic("no such index") })
	f.loops.Go(func() { f.keepDoingJobs(f.work, handlers) })

	if err := f.store.CheckTools(t.Context(), ""); err == nil || !strings.Contains(err.Error(), "no such index") {
		t.Errorf("the job ended with %v", err)
	}
	if opened, err := f.store.OpenBoard(t.Context(), store.Board{}); err != nil || opened.Dir != f.machine.DefaultDir {
		t.Errorf("the next job gave %+v, %v", opened, err)
	}
}
