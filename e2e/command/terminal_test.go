package command

import (
	"strings"
	"testing"

	"operator/e2e/rig"
	"operator/store"
)

func TestRequestsAreAskedOnTheTerminalAndInTheInbox(t *testing.T) {
	w := world(t)
	p := w.Terminal("agent", "write: a.txt one\nwrite: b.txt two\nwrite: c.txt three\nwrite: d.txt four")
	run := p.Expect(anyRun)
	p.Expect(`(?s)Permission required.*\+one.*Allow\?`)
	p.Type("maybe\ny\n")
	p.Expect(`(?s)\+two.*Allow\?`)
	p.Type("n not that one\n")

	// A yes that was meant for a card decided elsewhere must not fall to the next.
	p.Expect(`(?s)\+three.*Allow\?`)
	p.Type("y")
	p.Expect(`(?s)\+three.*reason: y`)
	w.Run("ctl", "allow", w.WaitRequest(run).ID).Want(0)
	p.Expect(`(?s)\+four.*Allow\?`)
	p.Type("\n")
	p.Expect(`(?s)\+four.*Allow\?.*Allow\?`)
	p.Type("n\n")

	p.Wait().Want(0, "denied (terminal): not that one")
	equal(t, "the files written", w.Shell("ls").Stdout, "a.txt\nc.txt\n")
}

func TestQuestionsAndPlans(t *testing.T) {
	w := world(t, rig.Tools("claude"))
	const question = `call: AskUserQuestion {"questions":[{"question":"Which colour?","header":"Colour","multiSelect":false,` +
		`"options":[{"label":"Crimson","description":"warm"},{"label":"Teal","description":"cool"}]}]}`
	p := w.Terminal("agent", "claude", "--permissions", "all", question+"\n"+question+"\ncall: EnterPlanMode\ncall: ExitPlanMode")
	run := p.Expect(anyRun)
	p.Expect(`(?s)Which colour\?.*2\) Teal: cool.*Answer 1`)
	p.Type("2\n")
	p.Expect(`(?s)allowed \(terminal\): Teal.*Answer 1`)
	request := w.WaitRequest(run).ID
	w.Run("ctl", "allow", request).Want(2, "--answer")
	w.Run("ctl", "answer", request, "--answer", "Heliotrope").Want(0)
	p.Expect(`(?s)Plan to approve.*Allow\?`)
	p.Type("n paint the fence\n")
	p.Wait().Want(0)
	if !w.Mock.Saw("Heliotrope") || !w.Mock.Saw("paint the fence") {
		t.Error("the model was not told the answers")
	}
}

func TestCtrlCStopsTheRun(t *testing.T) {
	for name, mode := range map[string]string{"at a card": "ask", "in a command": "all"} {
		t.Run(name, func(t *testing.T) {
			w := world(t)
			p := w.Terminal("agent", "--permissions", mode, "run: sleep 600")
			rig.Eventually(t, "the card or the command", func() bool { return strings.Contains(p.Output(), "Allow?") || w.Running("sleep 600") })
			p.Type("\x03")
			run := p.Wait().Want(130, "Turn stopped", "operator agent -r").ID("run")
			equal(t, "the status", w.RunState(run).Run.Status, store.Cancelled)
			equal(t, "the number of processes left", len(w.Processes()), 0)
		})
	}
}

func TestRunOutlivesItsTerminal(t *testing.T) {
	w := world(t)
	p := w.Terminal("agent", "write: a.txt one\nwrite: b.txt two")
	run := p.Expect(anyRun)
	p.Expect(`Allow\?`)
	p.HangUp()
	for range 2 {
		w.Run("ctl", "allow", w.WaitRequest(run).ID).Want(0)
	}
	p.Wait().Want(0)
	equal(t, "the files written", w.Shell("ls").Stdout, "a.txt\nb.txt\n")
}

func TestNoEscapeSequenceReachesTheTerminal(t *testing.T) {
	w := world(t)
	w.Commit()
	const attack = "\x1b]0;owned\a\x1b[2J\u009b2J\u202e"
	p := w.Terminal("agent", "--worktree", "write: "+attack+".txt "+attack+"\u200b\nrun: printf '"+attack+"'; false\nReply with exactly: "+attack)
	p.Expect(`(?s)<U\+001B>\[2J<U\+009B>2J<U\+202E><U\+200B>.*Allow\?`)
	p.Type("y\n")
	p.Expect(`(?s)\| printf.*Allow\?`)
	run := p.Expect(anyRun)
	outputs := []rig.Result{w.Terminal("ctl", "status", run).Wait().Want(0), w.Terminal("monitor", run, "--json").Wait().Want(0)}
	p.Type("y\n")
	outputs = append(outputs, p.Wait().Want(0), w.Terminal("agent", "fail: "+attack).Wait().Want(1),
		w.Terminal("flow", planned(op("a", "Reply with exactly: "+attack), op("b", "fail: "+attack))).Wait().Want(1),
		w.Terminal("ctl", "changes", run).Wait().Want(0), w.Terminal("monitor").Wait().Want(0))
	for _, r := range outputs {
		if strings.ContainsAny(r.Stdout, "\x1b\a\u009b\u202e") || !strings.Contains(r.Stdout, "owned") {
			t.Errorf("the terminal got %q", r.Stdout)
		}
	}
}

func TestMonitorRedrawsUntilCtrlC(t *testing.T) {
	w := world(t)
	p := w.Terminal("monitor", "--watch")
	p.Expect("STATUS")
	run := reported(w, 0, "agent", "Reply with exactly: hello").ID
	p.Expect(run + " +completed")
	p.Type("\x03")
	p.Wait().Want(0)
}
