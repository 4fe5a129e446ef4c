package faults

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"operator/agentrunner/rundir"
	"operator/e2e/rig"
	"operator/store"
)

// tool installs a shell script as the tool "scripted", and returns the fields that launch it without a card.
func (tr *trial) tool(protocol, script string) []string {
	program := filepath.Join(tr.Home, "scripted")
	tr.Write(program, "#!/bin/sh\n"+script+"\n")
	config, err := json.Marshal(map[string]any{"tool_name": "scripted", "protocol": protocol, "command_template": program,
		"detection": map[string]string{"program": "sh"}})
	must(tr.t, err)
	tr.Write(filepath.Join(tr.ConfigDir, "tools", "scripted.json"), string(config))
	return []string{"tool", "scripted", "permissions", "all"}
}

var peakPattern = regexp.MustCompile(`VmHWM:\s*(\d+) kB`)

// wantPeakUnder checks the most memory that a process has had, where Linux tells.
func (tr *trial) wantPeakUnder(p *rig.Process, mebibytes int) {
	tr.t.Helper()
	match := peakPattern.FindStringSubmatch(tr.Read(fmt.Sprintf("/proc/%d/status", p.PID)))
	if match == nil {
		return
	}
	kibibytes, _ := strconv.Atoi(match[1])
	tr.t.Logf("peak memory: %d MiB", kibibytes>>10)
	if kibibytes>>10 > mebibytes {
		tr.t.Errorf("the peak memory was %d MiB, want under %d", kibibytes>>10, mebibytes)
	}
}

// wantStillServing checks that the next run is none the worse.
func (tr *trial) wantStillServing() {
	tr.t.Helper()
	tr.WaitStatus(tr.start(tr.work(), "permissions", "all"), store.Completed)
}

// startRunner starts a runner by a command of the test's own.
func (tr *trial) startRunner(cmd *exec.Cmd) *rig.Process {
	tr.t.Helper()
	cmd.Dir, cmd.Env = tr.Project, tr.Env
	p := tr.StartCommand(cmd)
	p.Expect("Serving the machine")
	tr.servers = append(tr.servers, p)
	return p
}

// A soak lets the flood reach the limit of a turn; otherwise it is stopped on the way.
func TestAgentFloods(t *testing.T) {
	t.Parallel()
	tr := newTrial(t)
	flooding := tr.tool("text", `yes "$(printf '%0999d' 0)" | head -c 1073741824`)
	tr.serve("--no-runner")
	runner := tr.runner(tr.World)
	run := tr.submit("/runs", "flood", flooding...)
	tr.waitRows(1, `FROM events WHERE type = 'message'`)
	tr.wantStillServing()

	// Storing 256 MiB can outlast one wait, so each wait is only for progress.
	for state := tr.RunState(run); soak && !state.Run.Status.Ended(); {
		seen := state.Run.LastSeq
		state = tr.WaitRun(run, "the flood to go on", func(now store.RunState) bool { return now.Run.LastSeq > seen+500 || now.Run.Status.Ended() })
	}
	if !soak {
		tr.studio.Act("/runs/" + run + "/stop")
		tr.WaitStatus(run, store.Cancelled)
	} else if reason := tr.WaitStatus(run, store.Failed).Run.Reason; !strings.Contains(reason, "256 MiB") {
		t.Errorf("the reason does not name the limit: %q", reason)
	}
	tr.check()
	tr.wantPeakUnder(runner, 200)
	tr.wantPeakUnder(tr.studio.Process, 200)
}

func TestAgentMisbehaves(t *testing.T) {
	t.Parallel()
	const garbage = `printf 'before\0\0\377\376\355\240\200\033[2J\033]0;x\007\r{"half":\n{"jsonrpc":7}\n[]\n'; `
	for name, c := range map[string]struct {
		protocol, script string
		// stop is set for an agent that never ends by itself, and starts "sleep 600".
		stop bool
		want store.Status
		// says is in the transcript.
		says string
	}{
		"garbage and NULs as text": {protocol: "text", script: garbage + `head -c 100000 /dev/zero; echo after`, want: store.Completed, says: "after"},
		"random bytes as text":     {protocol: "text", script: `head -c 100000 /dev/urandom`, want: store.Completed},
		"garbage in a protocol": {protocol: "acp", script: garbage + `yes garbage | head -n 100000; exec operator demo-agent`,
			want: store.Completed, says: "unharmed"},
		"flood on standard error":      {protocol: "acp", script: `head -c 300000000 /dev/zero >&2; exec operator demo-agent`, want: store.Completed},
		"one endless line":             {protocol: "acp", script: `printf '{"'; tr '\0' x < /dev/zero`, want: store.Failed, says: "64 MiB"},
		"dies with NULs":               {protocol: "claude", script: `printf 'last\0words\377' >&2; exit 3`, want: store.Failed, says: "words"},
		"hangs":                        {protocol: "codex", script: `sleep 600`, stop: true, want: store.Cancelled},
		"hangs with its output closed": {protocol: "text", script: `exec >&- 2>&-; sleep 600`, stop: true, want: store.Cancelled},
		"ignores SIGTERM":              {protocol: "acp", script: `trap '' TERM INT HUP; while :; do sleep 600; done`, stop: true, want: store.Cancelled},
		"leaves a daemon": {protocol: "text", want: store.Completed, says: "started",
			script: `(perl -MPOSIX -e 'setsid; $SIG{TERM} = "IGNORE"; open F, ">up"; exec qw(sleep 600)' &); until [ -e up ]; do sleep 0.05; done; echo started`},
	} {
		t.Run(name, func(t *testing.T) {
			busy(t)
			if name == "leaves a daemon" && runtime.GOOS != "linux" {
				t.Skip("only Linux guarantees this")
			}
			tr := newTrial(t)
			fields := tr.tool(c.protocol, c.script)
			tr.serve()
			run := tr.start("Reply with exactly: unharmed", fields...)
			if c.stop {
				rig.Eventually(t, "the agent to hang", func() bool { return tr.Running("sleep 600") })
				tr.studio.Act("/runs/" + run + "/stop")
			}
			tr.WaitStatus(run, c.want)
			if tr.Running("sleep 600") {
				t.Error("the turn ended before its processes did")
			}
			if _, reply, _ := strings.Cut(tr.Transcript(run), "## Agent"); !strings.Contains(reply, c.says) {
				t.Errorf("want %q in %.1000q", c.says, reply)
			}
			if logged := len(tr.studio.Output()); logged > 100<<10 {
				t.Errorf("the agent put %d bytes into Operator's log", logged)
			}
			tr.check()
			tr.wantPeakUnder(tr.studio.Process, 300)
		})
	}
}

func TestRunnerKilledOverStubbornDaemon(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("only Linux guarantees this")
	}
	busy(t)
	tr := newTrial(t)
	tr.serve("--no-runner")
	runner := tr.runner(tr.World)
	run := tr.start("run: trap '' TERM INT HUP; (setsid sleep 600 &); sleep 601", "permissions", "all")
	rig.Eventually(t, "the daemon", func() bool { return tr.Running("sleep 600") && tr.Running("sleep 601") })
	runner.Kill()
	tr.WaitStatus(run, store.Interrupted)
	if tr.Running("sleep 60") {
		t.Error("the run was open to a follow-up while its last agent lived")
	}
	tr.check()
}

func TestReaderNeverReads(t *testing.T) {
	busy(t)
	tr := newTrial(t)
	// Escaped, each quote is five bytes or more, and the whole is more than a socket holds.
	fields := tr.tool("text", `until [ -e go ]; do sleep 0.05; done; head -c 1500000 /dev/zero | tr '\0' '"'`)
	tr.serve()
	run := tr.submit("/runs", "talk", fields...)
	// More of them than the studio has database connections.
	for range 13 {
		resp, err := tr.studio.Client.Do(tr.studio.Request(http.MethodGet, "/runs/"+run+"/events"))
		must(t, err)
		defer resp.Body.Close()
	}
	tr.Write("go", "")
	tr.WaitStatus(run, store.Completed)
	tr.wantStillServing()
	tr.check()
	tr.studio.Stop().Want(0)
}

func TestWorkingDirectoryDeleted(t *testing.T) {
	busy(t)
	tr := newTrial(t)
	tr.serve()
	dir := tr.Path("doomed")
	must(t, os.Mkdir(dir, 0o755))
	run := tr.start("run: pwd\nstamp: 5 10", "cwd", dir)
	tr.WaitRequest(run)
	must(t, os.Remove(dir))
	tr.allowNext(run)
	tr.WaitStatus(run, store.Completed)

	tr.followUp(run, tr.work())
	if reason := tr.WaitStatus(run, store.Failed).Run.Reason; !strings.Contains(reason, dir) {
		t.Errorf("the reason does not name the directory: %q", reason)
	}
	must(t, os.Mkdir(dir, 0o755))
	tr.followUp(run, "history")
	tr.WaitStatus(run, store.Completed)
	if !strings.Contains(tr.Transcript(run), "1. run: pwd") {
		t.Errorf("the conversation is lost:\n%s", tr.Transcript(run))
	}
	tr.check()
}

func TestDiskFullUnderRunDirectory(t *testing.T) {
	busy(t)
	tr := newTrial(t)
	runs := filepath.Dir(rundir.Path(tr.State, "any"))
	must(t, os.MkdirAll(runs, 0o700))
	onSmallDisk := func(args ...string) *exec.Cmd {
		return exec.Command("unshare", append([]string{"--mount", "sh", "-c", `mount -t tmpfs -o size=256k small "$0" && exec "$@"`, runs}, args...)...)
	}
	if output, err := onSmallDisk("true").CombinedOutput(); err != nil {
		t.Skipf("a mount namespace is not permitted here: %v: %s", err, output)
	}
	tr.serve("--no-runner")
	runner := tr.startRunner(onSmallDisk("operator", "runner"))
	// From here on the test looks at the state directory as the runner sees it.
	tr.State = fmt.Sprintf("/proc/%d/root%s", runner.PID, tr.State)

	run := tr.start(tr.work())
	tr.WaitRequest(run)
	rig.Eventually(t, "run.json", func() bool { return tr.exported(tr.RunState(run).Run) })
	filler := filepath.Join(tr.State, "runs", "filler")
	if err := os.WriteFile(filler, make([]byte, 1<<20), 0o600); !errors.Is(err, syscall.ENOSPC) {
		t.Fatalf("the disk did not fill: %v", err)
	}
	tr.allowNext(run)
	tr.WaitStatus(run, store.Completed)
	rig.Eventually(t, "a notice about the disk", func() bool { return strings.Contains(tr.Transcript(run), "no space left") })
	if old := tr.Read(filepath.Join(rundir.Path(tr.State, run), "run.json")); !json.Valid([]byte(old)) {
		t.Errorf("run.json is damaged: %q", old)
	}
	must(t, os.Remove(filler))
	tr.check()
}
