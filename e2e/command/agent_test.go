package command

import (
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"operator/agentrunner/proc"
	"operator/e2e/rig"
	"operator/store"
)

func TestReplyOnStdoutAndActivityOnStderr(t *testing.T) {
	w := world(t)
	w.Setenv("GREETING", "from-this-shell")
	w.Write("sub/.keep", "")
	r := w.Run("agent", "demo", "--cwd", "sub", "--permissions", "all", "run: echo $GREETING $DATABASE_URL $OPERATOR_TOKEN > seen").Want(0)
	wantText(t, "stderr", r.Stderr, "> Run echo", "allowed (mode all)", "operator agent -r '"+r.ID("br")+"'")
	equal(t, "the agent's environment", w.Read("sub/seen"), "from-this-shell\n")

	reply := "one two\n\n```\nthree\n```\n\nfour"
	equal(t, "stdout", w.Run("agent", "-r", r.ID("br")[:9], "Reply with exactly: "+reply).Want(0).Stdout, reply+"\n")
	file := filepath.Join(w.State, "runs", r.ID("run"), "run.json")
	wantText(t, "run.json", w.Read(file), `"status": "completed"`, `"state_root"`, `"artifact_root"`)
	w.Write(file, "damaged")
	w.Run("ctl", "status", r.ID("br")).Want(0, "completed")
	wantText(t, "run.json after status", w.Read(file), r.ID("run"))
}

func TestExitCodes(t *testing.T) {
	w := world(t)
	failed := reported(w, 1, "agent", "fail: out of ideas")
	equal(t, "the status", failed.Status, store.Failed)
	wantText(t, "the reason", failed.Reason, "out of ideas")
	equal(t, "the status", reported(w, 124, "agent", "slow: 600", "--timeout", "300ms").Status, store.TimedOut)
	done := reported(w, 0, "agent", "Reply with exactly: fine")
	equal(t, "the result", done.Result, "fine")
	w.Run("wait", done.ID).Want(0)
	w.Run("wait", done.ID, failed.ID).Want(1, "completed", "out of ideas")
	w.Run("ctl", "pause", done.ID).Want(1, "for flows and plays")
	w.Run("ctl", "stop", done.ID).Want(0, "nothing to stop")

	w.Write("big", strings.Repeat("x", store.MaxPrompt+1))
	for command, want := range map[string]string{
		"agent":                         "the prompt is missing",
		"agent demo":                    "the prompt is missing",
		"agent fix the tests":           "quotes",
		"agent nosuchtool hi":           "There is no tool",
		"agent hi --cwd nowhere":        "does not exist",
		"agent hi --permissions yolo":   "ask, edits, sandbox or all",
		"agent hi --timeout soon":       "is not a duration",
		"agent hi --host nowhere":       "[hosts.nowhere]",
		"agent hi --fork":               "needs -r",
		"agent --prompt-file big":       "256 KiB",
		"agent --prompt-file missing":   "missing",
		"agent -r br_0 hi":              "br_0",
		"agent -r br_0 hi --background": "br_0",
		"agent -r br_0 hi --cwd other":  "keeps its settings",
		"flow hi --background":          "needs --save",
		"play nosuchplaybook":           "nosuchplaybook",
		"ctl status run_":               "More than one",
		"ctl allow req_0":               "No request",
		"ctl frobnicate":                "unknown command",
		"monitor --status lost":         "no status",
		"wait":                          "--help",
		"agnet":                         "Did you mean",
	} {
		w.Run(strings.Fields(command)...).Want(2, want)
	}
	equal(t, "the number of runs", query(t, w, `SELECT count(*) FROM runs`), "3")
}

func TestResumeCommandThroughAShell(t *testing.T) {
	w := world(t)
	w.Write("prompt", "\ufeffReply with exactly: first\r\n")
	first := w.Shell("operator agent --prompt-file - < prompt").Want(0)
	equal(t, "the reply", first.Stdout, "first\n")
	_, printed, _ := strings.Cut(first.Stderr, "To continue: ")

	text := "it's \"quoted\" $HOME `touch x` $(touch x) \\n\n-second line"
	command := strings.Replace(printed, "'<instruction>'", proc.Quote("Reply with exactly: "+text), 1)
	equal(t, "the reply", w.Shell(command).Want(0).Stdout, text+"\n")
	equal(t, "whether the shell ran the text", w.Exists("x"), false)

	fork := reported(w, 0, "agent", "-r", first.ID("br"), "--fork", "Reply with exactly: aside")
	if fork.ID != first.ID("run") || fork.BranchID == first.ID("br") {
		t.Errorf("the fork is %+v", fork)
	}
	if history := w.Run("agent", "-r", first.ID("br"), "history").Want(0, "first", "$HOME").Stdout; strings.Contains(history, "aside") {
		t.Errorf("the first branch knows of its fork: %s", history)
	}
}

func TestRequestsWithoutATerminal(t *testing.T) {
	w := world(t)
	p := w.Start("agent", "write: a.txt one\nwrite: b.txt two")
	first := p.Expect("operator ctl allow (" + anyRequest + ")")
	run := p.Expect(anyRun)
	w.Run("ctl", "status", run).Want(0, "awaiting_input", "| +one")
	w.Run("monitor").Want(0, run, "awaiting_input")
	w.Run("wait", run, "--timeout", "100ms").Want(124, "operator ctl deny "+first)
	w.Run("ctl", "allow", first[:10]).Want(0, "Allowed")
	w.Run("ctl", "allow", first).Want(0)
	w.Run("ctl", "deny", first).Want(1, "already allowed")
	w.Run("o", "ctl", "deny", p.Expect(`(?s)\+two.*ctl deny (`+anyRequest+")"), "--reason", "one is enough").Want(0, "Denied")
	p.Wait().Want(0, "denied (terminal): one is enough")
	equal(t, "the files written", [2]bool{w.Exists("a.txt"), w.Exists("b.txt")}, [2]bool{true, false})
}

func TestAllowListAndExpiry(t *testing.T) {
	w := world(t, rig.Config("request_timeout = \"300ms\"\n[permissions]\nallow = [\"touch listed\"]\n"))
	w.Run("agent", "run: touch listed\nrun: touch other").Want(0, "allowed (allow list)", "expired")
	equal(t, "the files made", [2]bool{w.Exists("listed"), w.Exists("other")}, [2]bool{true, false})
}

func TestFollowUpBehindAnotherCommandsTurn(t *testing.T) {
	w := world(t)
	first := w.Start("agent", "--permissions", "all", gated("a"))
	run := first.Expect(anyRun)
	waitForFile(t, w, "log", "a")
	withdrawn := w.Start("agent", "-r", run, "Reply with exactly: never")
	withdrawn.Expect("Follow-up accepted")
	w.Run("agent", "-r", run, "something else").Want(1, "already waiting")
	withdrawn.Stop().Want(130)
	equal(t, "the status", w.RunState(run).Run.Status, store.Running)

	second := w.Start("agent", "-r", run, "Reply with exactly: second")
	second.Expect("Follow-up accepted")
	w.Write("go", "")
	equal(t, "the follow-up's reply", second.Wait().Want(0).Stdout, "second\n")
	first.Wait().Want(0)
}

func TestClosedStdoutLosesNothing(t *testing.T) {
	w := world(t)
	reader, writer, err := os.Pipe()
	if err != nil {
		t.Fatal(err)
	}
	reader.Close()
	defer writer.Close()
	cmd := w.Command("agent", "slow: 0.3\nReply with exactly: all-of-it")
	cmd.Stdout = writer
	run := w.StartCommand(cmd).Wait().Want(0).ID("run")
	equal(t, "how often the transcript has the reply and the prompt", strings.Count(w.Transcript(run), "all-of-it"), 2)

	cmd = w.Command("monitor", "--watch")
	cmd.Stdout = writer
	w.StartCommand(cmd).Wait().Want(0)
}

func TestCtrlCStopsTheRunThoughNobodyReadsTheReply(t *testing.T) {
	w := world(t)
	reader, writer, err := os.Pipe()
	if err != nil {
		t.Fatal(err)
	}
	defer writer.Close()
	cmd := w.Command("agent", "stamp: 20000 0\nslow: 600")
	cmd.Stdout = writer
	p := w.StartCommand(cmd)
	run := p.Expect(anyRun)
	rig.Eventually(t, "more than a pipe holds", func() bool { return len(w.Transcript(run)) > 128<<10 })
	p.Signal(os.Interrupt)
	w.WaitStatus(run, store.Cancelled)
	reader.Close()
	p.Wait().Want(130)
}

func TestKilledCommandIsInterruptedAndContinues(t *testing.T) {
	for _, sig := range []syscall.Signal{syscall.SIGKILL, syscall.SIGTERM} {
		t.Run(sig.String(), func(t *testing.T) {
			w := world(t)
			p := w.Start("agent", "--permissions", "all", "run: sleep 600")
			run := p.Expect(anyRun)
			rig.Eventually(t, "the command", func() bool { return w.Running("sleep 600") })
			p.Signal(sig)
			w.WaitNoProcess()
			equal(t, "the status", reported(w, 0, "monitor", run).Status, store.Interrupted)
			w.Run("agent", "-r", run, "history").Want(0, "1. run: sleep 600")
		})
	}
}

func TestBackgroundAgent(t *testing.T) {
	w := world(t)
	run := reported(w, 0, "agent", "--background", "run: sleep 600")
	wantText(t, "the child's command line", w.Processes()[run.PID], "operator background")
	waitForFile(t, w, run.Log, "operator ctl allow")
	watcher := w.Start("monitor", run.ID, "--watch")
	watcher.Expect("awaiting_input")
	equal(t, "the status", reported(w, 0, "ctl", "stop", run.ID).Status, store.Cancelled)
	watcher.Wait().Want(0, "Turn stopped")
	w.Run("wait", run.ID).Want(130)
	w.WaitNoProcess()
}

func TestAnotherMachineDoesTheWork(t *testing.T) {
	w := world(t)
	other := rig.New(t, rig.Database(w.DatabaseURL))
	p := w.Start("agent", "--machine", "build", "--permissions", "edits", "write: there.txt hello")
	p.Expect("Waiting for a runner: none is serving build")
	other.Runner("--machine", "build")
	r := p.Wait().Want(0)
	equal(t, "where the file is", [2]bool{w.Exists("there.txt"), other.Exists("there.txt")}, [2]bool{false, true})

	run := reported(w, 0, "agent", "-r", r.ID("br"), "history", "--background")
	equal(t, "the background process", run.PID, 0)
	w.Run("wait", run.ID).Want(0)
	w.Run("tools", "--machine", "build", "--recheck").Want(0, "demo")
}

func TestWorktreeIsReviewedBeforeItIsMerged(t *testing.T) {
	w := world(t)
	w.Commit()
	start := func(file string) string {
		return w.Run("agent", "--worktree", "--permissions", "edits", "write: "+file+" hello").Want(0, "ctl changes").ID("run")
	}
	kept, dropped := start("kept.txt"), start("dropped.txt")
	w.Run("ctl", "changes", kept).Want(0, "kept.txt", "+1 -0", "+hello")
	equal(t, "whether the checkout has the file", w.Exists("kept.txt"), false)
	w.Run("ctl", "merge", kept).Want(0)

	w.Run("ctl", "discard", dropped).Want(2, "--yes")
	for _, answer := range []struct {
		line string
		code int
	}{{"n\n", 1}, {"y\n", 0}} {
		p := w.Terminal("ctl", "discard", dropped)
		p.Expect("for good")
		p.Type(answer.line)
		p.Wait().Want(answer.code)
	}
	equal(t, "the files in git", w.Git("ls-files"), "kept.txt")
	equal(t, "the git branches", w.Git("branch"), "* main")
}
