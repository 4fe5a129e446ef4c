package browser

import (
	"testing"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"operator/e2e/rig"
	"operator/store"
)

func TestReleaseCheck(t *testing.T) {
	t.Parallel()
	for _, tool := range []string{"demo", "claude"} {
		t.Run(tool, func(t *testing.T) { releaseCheck(t, tool) })
	}
}

func releaseCheck(t *testing.T, tool string) {
	w, b := start(t, rig.Tools(tool))
	b.visit("/fleet")
	b.openDock()
	b.choose("#d-tool", tool)
	b.say("Reply with exactly: operator-ready")
	b.turnsEnded(1)
	b.see("#dock [data-role=assistant]", "operator-ready")
	run := b.dockRun()
	b.see(row(run, "completed"), "operator-ready")

	b.reload()
	b.see("#dock [data-role=assistant]", "operator-ready")

	// Text is on the page, unfinished, while its turn still runs.
	b.say("slow: 600")
	b.until(`document.querySelector('#dock .tail')?.textContent.length > 10`)
	partial := eval[string](b, `document.querySelector('#dock .tail').textContent.trim()`)
	b.see("#dock [data-turn-id][data-status=running]", "slow")
	b.click("#dock button", "Stop")
	b.turnsEnded(2)
	b.see("#dock [data-role=assistant]", partial)

	write := "write: " + w.Path("note.txt") + " hello"
	b.say(write)
	b.see("#dock .card", "Permission required")
	b.see("#dock .card .diff .add", "hello")
	b.click("#dock .card button", "Deny")
	b.turnsEnded(3)
	b.see("#dock [data-state=denied]", "note.txt")
	if w.Exists("note.txt") {
		t.Fatal("a denied write happened")
	}
	b.say(write)
	b.click("#dock .card button", "Allow")
	b.turnsEnded(4)
	contains(t, w.Read("note.txt"), "hello")

	b.say("history")
	b.turnsEnded(5)
	b.see("#dock [data-role=assistant] li", "Reply with exactly: operator-ready")

	b.say("run: sleep 601")
	b.click("#dock .card button", "Allow")
	rig.Eventually(t, "the command runs", func() bool { return w.Running("sleep 601") })
	b.click("#dock button", "Stop")
	b.turnsEnded(6)
	b.see("#dock .turn-end:last-child", "Turn stopped")
	if w.Running("sleep 601") {
		t.Error("the command outlived Stop")
	}

	b.click(row(run, "cancelled"), "")
	b.see("#main h2", "Continue this run")
	b.fill("#p-prompt", "history")
	b.click("#main button", "Resume")
	b.see("#main [role=status]", "Follow-up accepted")
	b.see("#main [data-role=assistant] li", "run: sleep 601")
	b.see(row(run, "completed"), "")
	b.turnsEnded(7)
	b.until(`document.querySelector(document.querySelector('#main [role=status] a').hash).dataset.status === 'completed'`)

	// Both transcripts were built by the stream, and a reload must draw the same.
	const logs = `[...document.querySelectorAll('.log')].map(log => log.innerText).join('\n')`
	streamed := eval[string](b, logs)
	b.reload()
	if reloaded := eval[string](b, logs); reloaded != streamed {
		t.Errorf("streamed:\n%s\n\nreloaded:\n%s", streamed, reloaded)
	}
}

func TestReleaseCheckWithoutJavaScript(t *testing.T) {
	t.Parallel()
	w := rig.New(t)
	b := newProfile(t, w.Studio())
	b.disableScripts()
	b.open("/fleet")
	b.fill("[name=token]", w.Token)
	b.press(kb.Enter)
	b.see("#runs", "No runs yet")

	b.openDock()
	b.fill("#d-prompt", "slow: 1\nReply with exactly: operator-ready")
	b.click("#dock button", "Send")
	run := b.pageRun()
	b.see(row(run, "completed"), "") // by refreshing itself
	b.see("#main [data-role=assistant]", "operator-ready")
	b.click("[aria-label='Close the dock']", "")
	b.seeNo("#dock")

	resume := func(prompt string) {
		t.Helper()
		b.fill("#p-prompt", prompt)
		b.click("#main button", "Resume")
		b.see("#main [data-turn-id]:not([data-status=completed], [data-status=cancelled]), #main [role=status]", "")
	}
	reloadAt := func(status store.Status) {
		t.Helper()
		w.WaitStatus(run, status)
		b.until(`(document.body.replaceChildren(), location.reload()) ?? true`) // so that no click lands on the old page
		b.see(row(run, string(status)), "")
	}
	for _, decision := range []string{"Deny", "Allow"} {
		resume("write: note.txt hello")
		reloadAt(store.AwaitingInput)
		b.click("#main .card button", decision)
		b.seeNo("#main .card")
		b.see(row(run, "completed"), "")
		if w.Exists("note.txt") != (decision == "Allow") {
			t.Fatalf("after %s, the file exists: %v", decision, w.Exists("note.txt"))
		}
	}

	resume("run: sleep 602")
	b.click("#main .card button", "Allow")
	rig.Eventually(t, "the command runs", func() bool { return w.Running("sleep 602") })
	b.see(`.refreshing a[href*="refresh=off"]`, "Hold it still")
	b.open("/runs/" + run + "?refresh=off") // a click could be lost to a refresh
	b.seeNo(".refreshing")
	b.click("#main button", "Stop")
	b.see("#main .turn-end", "Turn stopped")
	if w.Running("sleep 602") {
		t.Error("the command outlived Stop")
	}
	resume("history")
	b.see("#main [data-role=assistant] li", "operator-ready")
	b.see(row(run, "completed"), "")

	b.click("#p-menu summary", "")
	b.click("#p-menu .sheet button", "Delete")
	b.click("#p-delete button", "Delete for good")
	b.see("#runs", "No runs yet")
	b.do(chromedp.Reload())
	b.see("#runs", "No runs yet")
}

func TestClaudesQuestionPlanAndOperatorTools(t *testing.T) {
	w, b := start(t, rig.Tools("claude"))
	other := b.studio.Submit("Reply with exactly: elsewhere")
	w.WaitStatus(other, store.Completed)
	b.openDock()
	b.choose("#d-tool", "claude")

	b.say(`call: AskUserQuestion {"questions":[{"question":"Which database?","header":"Storage","multiSelect":false,` +
		`"options":[{"label":"Postgres","description":"A server"},{"label":"SQLite","description":"One file"}]}]}`)
	b.click("#dock .card button", "Answer")
	b.see("#toast", "Answer every question")
	b.click("#dock .card label", "SQLite")
	b.screenshot("question")
	b.click("#dock .card button", "Answer")
	b.turnsEnded(1)
	b.see("#dock [data-state=allowed] q", "SQLite")
	b.see("#dock [data-role=assistant]", "SQLite")

	b.say("call: EnterPlanMode\nwrite: {plan} 1. Add the table\ncall: ExitPlanMode")
	b.see("#dock .card .diff", "Add the table")
	b.click("#dock .card button", "Allow")
	b.see("#dock .card h2", "Plan approval required")
	b.see("#d-prompt:focus", "")
	b.see("#dock .card li", "Add the table")
	b.screenshot("plan")
	b.click("#dock .card button", "Allow")
	b.turnsEnded(2)

	b.seeNo("#dock .run-link")
	b.say("call: mcp__operator__list_runs {}")
	b.turnsEnded(3)
	b.click("#dock .run-link[href$="+other+"]", "Open run")
	b.see(row(other, "completed"), "elsewhere")
}
