package faults

import (
	"fmt"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"operator/e2e/rig"
	"operator/store"
)

func TestRunGoesToItsMachine(t *testing.T) {
	busy(t)
	tr := newTrial(t)
	tr.serve("--no-runner")
	hosts := map[string]*rig.World{"build": tr.otherHost(), "gpu": tr.otherHost()}
	tr.runner(hosts["build"], "--machine", "build")
	runs := map[string]string{}
	for machine := range hosts {
		runs[machine] = tr.start("write: here.txt "+machine, "machine", machine, "permissions", "edits")
	}
	tr.WaitStatus(runs["build"], store.Completed)
	if page := tr.studio.Get("/runs/" + runs["gpu"]).Text(); !strings.Contains(page, "none is serving gpu") {
		t.Errorf("the queued run does not say what it waits for: %s", page)
	}
	tr.runner(hosts["gpu"], "--machine", "gpu")
	tr.WaitStatus(runs["gpu"], store.Completed)

	page := tr.studio.Get("/runners").Text()
	for machine, host := range hosts {
		if got := host.Read("here.txt"); got != machine+"\n" {
			t.Errorf("on %s the file holds %q", machine, got)
		}
		if !strings.Contains(page, machine) {
			t.Errorf("the Runners page lacks %s", machine)
		}
	}
	tr.check()
}

func TestBranchMovesByItsSnapshot(t *testing.T) {
	busy(t)
	tr := newTrial(t)
	tr.serve("--no-runner")
	first, second := tr.otherHost(), tr.otherHost()
	var run string
	// On its return the first host has a session file that is out of date.
	for i, host := range []*rig.World{first, second, first} {
		runner := tr.runner(host)
		if prompt := fmt.Sprint("Reply with exactly: step ", i+1); i == 0 {
			run = tr.start(prompt, "cwd", tr.Project)
		} else {
			tr.followUp(run, prompt)
		}
		tr.WaitStatus(run, store.Completed)
		runner.Stop().Want(0)
	}
	tr.runner(second)
	tr.followUp(run, "history")
	tr.WaitStatus(run, store.Completed)
	const want = "1. Reply with exactly: step 1\n2. Reply with exactly: step 2\n3. Reply with exactly: step 3\n"
	if transcript := tr.Transcript(run); !strings.Contains(transcript, want) {
		t.Errorf("the agent's own session lacks a step:\n%s", transcript)
	}
	tr.check()
}

func TestCapHoldsAcrossProcesses(t *testing.T) {
	busy(t)
	tr := newTrial(t)
	tr.serve("--no-runner")
	for _, host := range []*rig.World{tr.World, tr.World, tr.otherHost()} {
		tr.runner(host, "--max-concurrent", "2")
	}
	wait, open := tr.gate()
	for range 10 {
		tr.start(wait+tr.command(), "permissions", "all")
	}
	tr.waitRows(2, `FROM turns WHERE status = 'running'`)
	tr.WaitStatus(tr.start("Reply with exactly: the dock has its own cap", "kind", "operator"), store.Completed)
	open()
	tr.finish()
	most := rows[int](tr, `WITH fleet AS (SELECT t.* FROM turns t JOIN runs r ON r.id = run_id WHERE NOT dock)
		SELECT max((SELECT count(*) FROM fleet WHERE started_at <= a.started_at AND ended_at > a.started_at)) FROM fleet a`)
	if most[0] != 2 {
		t.Errorf("%d turns were live at once, want 2", most[0])
	}
	tr.wantAllCompleted()
	tr.check()
}

func TestSIGTERMDrains(t *testing.T) {
	busy(t)
	tr := newTrial(t)
	tr.serve("--no-runner")
	old := tr.runner(tr.World)
	live := tr.start(tr.work())
	tr.WaitRequest(live)
	tr.followUp(live, tr.command(), "permissions", "all")

	old.Signal(syscall.SIGTERM)
	tr.waitRows(1, `FROM runners WHERE draining`)
	later := tr.start(tr.work(), "permissions", "all")
	tr.allowNext(live)
	old.Wait().Want(0, "Draining")
	if queued := tr.count(`FROM turns WHERE status = 'queued'`); queued != 2 {
		t.Errorf("%d turns were left for the next runner, want 2", queued)
	}
	tr.runner(tr.otherHost())
	tr.WaitStatus(live, store.Completed)
	tr.WaitStatus(later, store.Completed)
	tr.wantAllCompleted()
	tr.check()
}

func TestDrainEndsAtASecondSignalOrItsTimeout(t *testing.T) {
	busy(t)
	tr := newTrial(t)
	tr.serve("--no-runner")
	drain := func(then func(runner *rig.Process)) {
		runner := tr.runner(tr.World)
		run := tr.start("stamp: 6000 100")
		tr.waitShown(run)
		runner.Signal(syscall.SIGTERM)
		runner.Expect("Draining")
		then(runner)
		runner.Wait().Want(0)
		if state := tr.RunState(run); state.Run.Status != store.Interrupted || !tr.exported(state.Run) {
			t.Errorf("the runner left the run as %s, and run.json up to date: %t", state.Run.Status, tr.exported(state.Run))
		}
	}
	drain(func(runner *rig.Process) { runner.Signal(syscall.SIGTERM) })
	tr.Write(filepath.Join(tr.ConfigDir, "config.toml"), `drain_timeout = "300ms"`)
	drain(func(*rig.Process) {})
	tr.check()
}

// Each runner is told to go while it is busy claiming, and no turn may suffer.
func TestRollingRestart(t *testing.T) {
	busy(t)
	tr := newTrial(t)
	tr.serve("--no-runner")
	runner := tr.runner(tr.World)
	for range 6 {
		next := tr.runner(tr.World)
		tr.finish()
		tr.start(tr.command(), "permissions", "all")
		runner.Signal(syscall.SIGTERM)
		tr.start(tr.command(), "permissions", "all")
		runner.Wait().Want(0)
		runner = next
	}
	tr.finish()
	tr.wantAllCompleted()
	tr.check()
}
