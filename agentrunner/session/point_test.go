package session

import (
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"time"

	"operator/agentrunner/catalog"
	"operator/agentrunner/driver"
	"operator/agentrunner/rundir"
	"operator/agentrunner/workspace"
	"operator/agentrunner/workspace/points"
	"operator/store"
	"operator/store/transcript"
)

// inRepository is a stage whose folder is a repository with the files a and b.
func inRepository(t *testing.T) (s stage, write func(name, text string), read func() string) {
	s = newStage(t)
	dir := s.machine.DefaultDir
	ok(t, exec.Command("git", "init", "-q", dir).Run())
	write = func(name, text string) { ok(t, os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600)) }
	write("a", "1")
	write("b", "1")
	return s, write, func() string {
		a, _ := os.ReadFile(filepath.Join(dir, "a"))
		b, _ := os.ReadFile(filepath.Join(dir, "b"))
		return string(a) + string(b)
	}
}

func TestNothingIsWrittenBeforeTheRestorePoint(t *testing.T) {
	s, _, _ := inRepository(t)
	ok(t, rundir.WritePrivate(s.machine.ConfigDir, "tools/asker.json", []byte(`{"tool_name": "asker", "protocol": "claude", "command_template": "cat", "detection": {"program": "cat"}}`)))
	s.machine.LoadTools()
	for _, tool := range []string{"asker", "echo"} {
		sub, err := s.store.SubmitRun(t.Context(), store.NewRun{Prompt: "go", Tool: tool, Permissions: store.ModeAll})
		ok(t, err)
		_, unlock, err := points.Of(s.machine.StateDir, sub.RunID).Lock(t.Context())
		ok(t, err)
		s.driverFor = func(*catalog.Tool) driver.Driver {
			return driverFunc(func(ctx context.Context, host driver.Host) (driver.Result, error) {
				if tool == "asker" { // it has its prompt although the point is held up
					time.AfterFunc(50*time.Millisecond, unlock)
					if _, err := host.Ask(ctx, transcript.Ask{Kind: transcript.AskPermission, Call: transcript.Call{Action: transcript.ActionCommand, Target: "rm a"}}); err != nil {
						return driver.Result{}, err
					}
				}
				if taken, _ := s.store.RestorePoints(ctx, sub.RunID); len(taken) != 1 || taken[0].Before == "" {
					t.Errorf("%s could write with the points %+v", tool, taken)
				}
				return driver.Result{}, nil
			})
		}
		turn := s.claim()
		if tool == "echo" {
			time.AfterFunc(50*time.Millisecond, unlock)
		}
		if ended := turn.wait(); ended.Status != store.Completed {
			t.Errorf("%s: %s", tool, ended.Reason)
		}
	}
}

func TestATurnThatEndedUnreadKeepsItsChanges(t *testing.T) {
	s, write, _ := inRepository(t)
	ctx := t.Context()
	run, agent, turn := s.begin()
	agent.end("done")
	first := turn.wait()
	taken, err := s.store.RestorePoints(ctx, run)
	ok(t, err)

	// As if its runner had died after this write, with no other to look before the next turn.
	write("a", "2")
	unread := taken[0]
	unread.After = ""
	ok(t, s.store.SaveRestorePoint(ctx, unread))
	_, err = workspace.New(s.machine).Before(ctx, store.Turn{ID: "next", RunID: run}, nil, unread.Root)
	ok(t, err)
	for _, scope := range []store.ChangeScope{store.ChangesInAll, store.ChangeScope(first.ID)} {
		if set, err := s.store.ChangeSet(ctx, run, scope); len(set.Files) != 1 {
			t.Errorf("%s has %+v, %v", scope, set.Files, err)
		}
	}
}

func TestARewindThatACrashCutShortIsFinished(t *testing.T) {
	s, write, read := inRepository(t)
	ctx, ws := t.Context(), workspace.New(s.machine)
	run, agent, turn := s.begin()
	write("a", "2")
	write("b", "2")
	agent.end("done")
	first := turn.wait()

	back := store.Rewind{RunID: run, Target: first.ID, Restore: store.RestoreFiles}
	cut, err := s.store.Rewind(ctx, back, func(ctx context.Context, r store.Rewind) (plan store.RewindPlan, err error) {
		if r.ID == "" {
			return ws.Rewind(ctx, r)
		}
		_, err = ws.Before(ctx, store.Turn{ID: r.ID, RunID: run}, nil, r.Root)
		write("a", "1")
		return plan, err
	})
	ok(t, err)
	other, err := s.store.SubmitRun(ctx, store.NewRun{Prompt: "meanwhile"})
	ok(t, err)
	if work, err := s.store.Claim(ctx, s.runner, s.machine.Describe()); work != nil || err != nil {
		t.Fatalf("a turn started among half-rewound files: %v", err)
	}
	ok(t, s.store.StopRun(ctx, other.RunID, ""))
	write("b", "mine")
	done, err := s.store.Rewind(ctx, back, ws.Rewind)
	if ok(t, err); done.ID != cut.ID || read() != "1mine" {
		t.Fatalf("the repeat %+v left %q", done, read())
	}
	_, err = s.store.Rewind(ctx, store.Rewind{RunID: run, Target: cut.ID}, ws.Rewind)
	if ok(t, err); read() != "22" {
		t.Errorf("the undo left %q", read())
	}

	s.KeepNone("the test is over")
	s.Wait()
	for found := true; found; {
		found, err = s.store.PruneOldest(ctx, s.machine.Name, 0)
		ok(t, err)
	}
	_, err = ws.Exporter().Remove(ctx, store.RunJob{RunID: run})
	ok(t, err)
	if _, err := os.Stat(points.Of(s.machine.StateDir, run).Objects()); err == nil || s.state(run).Restorable {
		t.Error("retention kept the restore points")
	}
}
