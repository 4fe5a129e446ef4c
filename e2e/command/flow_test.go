package command

import (
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"operator/store"
)

func TestFlowShowsProgressAndSavesResults(t *testing.T) {
	w := world(t)
	goal := planned(op("a", "Reply with exactly: alpha"), op("b", "fail: no luck"), op("c", "Reply with exactly: gamma", "b"))
	r := w.Run("o", "flow", "demo", goal, "--save", "results").Want(1)
	wantText(t, "stderr", r.Stderr, "[planner] started", "Plan of 3 ops", "[a] Completed", "[b] Failed", "no luck", "[c] Skipped",
		"[synthesis] Completed", "1/3 ops done", "operator flow --resume "+r.ID("run"))
	wantText(t, "stdout", r.Stdout, "## Summary", "alpha")
	equal(t, "the synthesis", strings.TrimSpace(w.Read("results/synthesis.md")), strings.TrimSpace(r.Stdout))
	wantText(t, "the op's result", w.Read("results/a/a.md"), "alpha")
	wantText(t, "the checkpoint", w.Read(filepath.Join(w.State, "runs", r.ID("run"), "checkpoint.json")), `"skipped"`)
}

func TestDryRunThenResume(t *testing.T) {
	w := world(t)
	r := w.Run("flow", planned(op("a", "write: a.txt one")), "--dry-run", "--permissions", "edits").Want(0)
	equal(t, "the plan", r.Stdout, "a\n    write: a.txt one\n")
	w.Run("flow", "--resume", r.ID("run"), "--dry-run").Want(2)
	equal(t, "whether the op ran", w.Exists("a.txt"), false)
	w.Run("flow", "--resume", r.ID("run")[:10], "--model", "other").Want(0, "ignored: --model")
	equal(t, "whether the op ran", w.Exists("a.txt"), true)
	w.Run("flow", "--resume", r.ID("run")).Want(1, "nothing to resume")
}

func TestFlowTimeoutAndCtrlC(t *testing.T) {
	w := world(t)
	goal := planned(op("a", "slow: 600"))
	equal(t, "the status", reported(w, 124, "flow", goal, "--timeout", "200ms").Status, store.TimedOut)
	p := w.Start("flow", goal)
	p.Expect(`\[a\] started`)
	p.Stop().Want(130, "Flow stopped")
}

func TestBackgroundFlowOutlivesItsTerminal(t *testing.T) {
	w := world(t)
	p := w.Terminal("flow", planned(op("a", gated("a"))), "--permissions", "all", "--background", "--save", "./results")
	run := p.Wait().Want(0, "PID:", w.Path("results/flow.log")).ID("run")
	p.HangUp()
	waitForFile(t, w, "log", "a")
	w.Run("flow", "--resume", run).Want(1, "still active")
	w.Write("go", "")
	w.Run("wait", run).Want(0)
	w.WaitNoProcess()
	wantText(t, "flow.log", w.Read("results/flow.log"), "[a] Completed", "1/1 ops done")
	wantText(t, "the synthesis", w.Read("results/synthesis.md"), "### a")
}

func TestFlowKilledWhilePausedResumesPaused(t *testing.T) {
	w := world(t)
	goal := planned(op("a", gated("a")), op("b", "run: echo b >> log", "a"))
	run := reported(w, 0, "flow", goal, "--permissions", "all", "--background", "--save", "results")
	waitForFile(t, w, "log", "a")
	w.Run("ctl", "pause", run.ID).Want(0)
	w.Run("ctl", "msg", run.ID, "Mind the gap").Want(0)
	w.Write("go", "")
	waitForFile(t, w, run.Log, "operator ctl resume "+run.ID)
	w.Run("flow", "--resume", run.ID).Want(1, "only paused")
	if err := syscall.Kill(run.PID, syscall.SIGKILL); err != nil {
		t.Fatal(err)
	}
	w.WaitNoProcess()
	equal(t, "the pending controls", strings.Join(reported(w, 0, "ctl", "status", run.ID).Controls, "; "), "pause; msg: Mind the gap")

	p := w.Start("flow", "--resume", run.ID)
	p.Expect("paused.*operator ctl resume " + run.ID)
	equal(t, "the ops that started while paused", w.Read("log"), "a\n")
	w.Run("ctl", "resume", run.ID).Want(0)
	p.Wait().Want(0)
	wantText(t, "who received the message", strings.Join(w.RunState(run.ID).Flow.Steers[0].ReceivedBy, " ")+" ", "b ")
	w.Run("ctl", "status", run.ID).Want(0, "2/2 ops done", "Mind the gap (received by")
	w.Run("ctl", "pause", run.ID).Want(1, "has ended")
}

const greet = `description: Greets someone
args:
  who: {type: string, help: whom to greet}
  times: {type: int, default: 1}
  loud: {type: bool, default: false}
  permissions: {type: string, default: all}
prompt: Greet.
steps:
  - id: greet
    task: "Reply with exactly: {who} {times} {loud} {permissions} {input}"
`

func TestPlayTakesItsArgumentsAsFlags(t *testing.T) {
	w := world(t)
	w.Write("app/.operator/playbooks/greet.playbook.yaml", greet)
	w.Write("app/.operator/playbooks/broken.playbook.yaml", "steps: [")
	w.Run("play", "list", "--cwd", "app").Want(0, "audit", "Greets someone", "--who", "Cannot be run")
	w.Run("play", "greet", "--cwd", "app", "--help").Want(0, "whom to greet", "--arg permissions=VALUE")
	w.Run("play", "greet", "--cwd", "app").Want(2, "who")
	w.Run("play", "greet", "--cwd", "app", "--who", "x", "--times", "often").Want(2, "times")
	w.Run("play", "greet", "--cwd", "app", "--whom", "x").Want(2, "--whom")

	run := reported(w, 0, "play", "--cwd", "app", "greet", "--who", "Ada", "--loud", "and all", "--times=3", "--show", "tour")
	wantText(t, "the result", run.Result, "Ada 3 true all and all")
	equal(t, "the kind and show", run.Kind+" "+run.Show, "show-play tour")
	equal(t, "the permissions", w.RunState(run.ID).Run.Permissions, store.ModeAsk)

	run = reported(w, 0, "flow", "-p", "greet", "--cwd", "app", "--arg", "who=Bo", "--arg", "permissions=none")
	wantText(t, "the result", run.Kind+run.Result, "play", "Bo 1 false none")
}

func TestStructuredOutput(t *testing.T) {
	w := world(t)
	w.Write(filepath.Join(w.ConfigDir, "playbooks", "count.playbook.yaml"), `prompt: Count.
steps:
  - id: corrected
    task: |
      correction: {"n": 2}
      Reply with exactly: {"n": "two"}
    jsonSchema: &count {type: object, required: [n], properties: {n: {type: integer}}}
  - id: stubborn
    task: 'Reply with exactly: {"m": 1}'
    jsonSchema: *count
`)
	w.Run("play", "count", "--save", "out").Want(1, "[stubborn] Failed", "even after a correction")
	equal(t, "the value", strings.Join(strings.Fields(w.Read("out/corrected/corrected.json")), ""), `{"n":2}`)
	equal(t, "whether a bad value was saved", w.Exists("out/stubborn/stubborn.json"), false)
}
