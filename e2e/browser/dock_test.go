package browser

import (
	"fmt"
	"strings"
	"testing"

	"github.com/chromedp/cdproto/input"
	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"operator/e2e/rig"
	"operator/store"
)

func TestDockTogglesAndComposer(t *testing.T) {
	w, b := start(t)
	b.seeNo("#dock")
	b.openDock()
	b.press("j", chromedp.ModifierCtrl)
	b.seeNo("#dock")
	b.press("k", chromedp.ModifierMeta)
	b.press("toggle" + kb.Enter)
	b.see("#d-prompt:focus", "")

	b.press("one")
	b.press(kb.Enter, chromedp.ModifierShift)
	call(b, input.ImeSetComposition, input.ImeSetCompositionParams{Text: "に", SelectionStart: 1, SelectionEnd: 1})
	call(b, input.DispatchKeyEvent, input.DispatchKeyEventParams{Type: "rawKeyDown", Key: "Enter", Code: "Enter"})
	call(b, input.InsertText, input.InsertTextParams{Text: "二"})
	b.seeValue("#d-prompt", "one\n二")
	b.reload()
	b.seeValue("#d-prompt", "one\n二")
	b.seeNo("#d-facts")

	b.fill("#dock [name=cwd]", w.Path("missing"))
	b.click("#dock button", "Send")
	b.see("#dock .problem", "missing")
	b.seeValue("#d-prompt", "one\n二")
	w.Write("sub/file", "")
	b.fill("#dock [name=cwd]", w.Path("sub"))
	b.say("Reply with exactly: first")
	b.turnsEnded(1)
	for _, fact := range []string{"demo", "scripted", "demo-small", w.Path("sub")} {
		b.see("#d-facts", fact)
	}
	b.see("#d-prompt:focus", "")

	// Mid-turn, a follow-up waits and can be withdrawn, and Stop holds it.
	b.say("run: true")
	b.see("#dock .card", w.Path("sub"))
	b.see("#d-prompt:focus", "")
	b.seeNo("#d-send")
	b.fill("#d-prompt", "Reply with exactly: queued")
	b.click("#d-queue", "")
	b.seeValue("#d-prompt", "")
	b.fill("#d-prompt", "Reply with exactly: later")
	b.click("#dock .strip button", "Withdraw")
	b.see("#dock .unsent[data-status=cancelled]", "queued")
	b.seeValue("#d-prompt", "Reply with exactly: queued\n\nReply with exactly: later")
	b.fill("#d-prompt", "Reply with exactly: later")
	b.click("#dock button", "Queue")
	b.see("#dock .strip", "later")
	b.click("#dock button", "Stop")
	b.see("#dock [data-state=cancelled]", "true")
	b.click("#dock button", "Send it on")
	b.see("#dock [data-role=assistant]", "later")

	b.turnsEnded(3)
	b.say("fail: out of credit")
	b.see("#dock .failure", "out of credit")
	b.click("#dock button", "Retry")
	b.seeCount("#dock .prompt[data-status=failed]", "out of credit", 2)

	width := eval[int](b, `document.querySelector('#dock').offsetWidth`)
	b.do(chromedp.DragAndDropXY(float64(1440-width), 400, 840, 400))
	b.reload()
	b.until(`document.querySelector('#dock').offsetWidth === 600`)
}

func TestConversations(t *testing.T) {
	_, b := start(t)
	b.openDock()
	b.say("Reply with exactly: alpha")
	b.turnsEnded(1)
	first := b.dockRun()
	b.fill("#d-prompt", "a draft")
	b.click("[aria-label='New conversation']", "")
	b.see("#d-welcome", "")
	b.say("Reply with exactly: beta")
	b.turnsEnded(1)

	b.click("#d-menu summary", "")
	b.click("#d-menu .sheet button", "Rename")
	b.fill("#d-rename [name=title]", "Second thoughts")
	b.press(kb.Enter)
	b.see("#d-title", "Second thoughts")
	b.seeNo("#d-rename")

	b.click("#dock .switcher summary", "")
	b.see("#d-list small", "demo · project")
	b.screenshot("switcher")
	b.click("#d-list button", "alpha")
	b.see("#dock [data-role=assistant]", "alpha")
	b.seeValue("#d-prompt", "a draft")
	b.click(".rail [data-tip=Fleet]", "")
	b.see(row(first, "completed"), "")
	b.back()
	b.see("#glance", "Needs you")
	b.seeValue("#d-prompt", "a draft")

	b.press("k", chromedp.ModifierCtrl)
	b.press("thoughts")
	b.see("#palette-runs [aria-selected=true]", "Second thoughts")
	b.press(kb.Enter)
	b.see("#p-head h1", "Second thoughts")
	second := b.pageRun()

	b.click("#d-menu summary", "")
	b.click("#d-menu .sheet button", "Archive")
	b.see("#d-welcome", "")
	b.click("#main button", "Open in dock")
	b.see("#d-title", "Second thoughts")
	b.click("#d-menu summary", "")
	b.click("#d-menu .sheet button", "Delete")
	b.click("#d-delete button", "Delete for good")
	b.see("#d-welcome", "")
	b.see("#main", "This run has been deleted")
	b.visit("/fleet?archived=true")
	b.see(row(first, "completed"), "")
	if status := b.studio.Get("/runs/" + second).Status; status != 404 {
		t.Errorf("the deleted run answers %d", status)
	}
}

func TestLongHistoryKeepsTheReadersPlace(t *testing.T) {
	_, b := start(t)
	b.openDock()
	b.click("#d-auto", "")
	var steps []string
	for i := range 60 {
		steps = append(steps, fmt.Sprintf("run: echo step-%d-", i))
	}
	b.say(strings.Join(steps, "\n"))
	b.turnsEnded(1)
	const (
		scroller = `document.querySelector('#dock .scroller')`
		atBottom = `(s => s.scrollTop > 0 && s.scrollHeight - s.scrollTop - s.clientHeight < 2)(` + scroller + `)`
	)
	b.until(atBottom)
	b.resize(390, 700)
	b.until(atBottom)
	b.resize(1440, 900)
	b.until(atBottom)

	b.reload()
	b.until(atBottom)
	b.seeNo("#dock .prompt")
	b.click("#dock a", "Load earlier messages")
	b.see("#dock .prompt", "step-0-")
	b.seeCount("#dock .call", "step-", 60)

	// The place is in the older page, which a reload has to fetch again.
	step := matching("#dock .call", "step-2-") + "[0]"
	b.until(step + `.scrollIntoView() ?? true`)
	inPlace := `Math.abs(` + step + `.getBoundingClientRect().top - ` + scroller + `.getBoundingClientRect().top) < 2`
	b.until(`Object.entries(localStorage).some(([name, value]) => name.includes('place:') && Math.abs(JSON.parse(value).offset) < 30 &&
		document.getElementById(JSON.parse(value).id).textContent.match(/step-[12]-/))`)
	b.studio.Act("/runs/"+b.dockRun()+"/turns", "prompt", "Reply with exactly: news")
	b.turnsEnded(2)
	b.until(inPlace)
	b.press("j", chromedp.ModifierCtrl)
	b.seeNo("#dock")
	b.press("j", chromedp.ModifierCtrl)
	b.click(".rail [data-tip=Tools]", "")
	b.see("h1", "Tools")
	b.until(inPlace)
	b.reload()
	b.until(inPlace)
	b.click("#dock button", "Jump to latest")
	b.until(atBottom)
	b.seeNo("#dock .jump")
}

func TestAutoAllow(t *testing.T) {
	w, b := start(t)
	b.openDock()
	b.seeNo("#d-auto:checked")
	b.say("write: one.txt 1")
	b.see("#dock .card", "one.txt")
	b.click("#d-auto", "")
	b.see("#dock [data-state=allowed]", "automatic")
	b.turnsEnded(1)

	other := b.another()
	other.visit("/runs/" + b.dockRun())
	other.seeValue("#p-permissions", "all")
	other.see("#d-auto:checked", "")
	b.reload()
	b.resize(390, 800)
	b.see("#d-auto:checked", "")
	b.say("write: two.txt 2\nrun: until [ -e go ]; do sleep 0.05; done\nwrite: three.txt 3")
	b.see("#dock .call .busy", "until")

	// Another conversation's box is its own.
	other.click("[aria-label='New conversation']", "")
	other.see("#d-welcome", "")
	other.click("#d-auto:checked", "")
	other.say("Reply with exactly: elsewhere")
	other.turnsEnded(1)
	other.click("#dock .switcher summary", "")
	other.click("#d-list button", "one.txt")
	other.see("#d-auto:checked", "")
	b.screenshot("phone")
	b.click("#d-auto:checked", "")
	b.see("#d-auto:not(:checked)", "")
	other.seeValue("#p-permissions", "ask") // or its next message would bring the mode back
	other.seeNo("#d-auto:checked")
	w.WaitRun(b.dockRun(), "the live turn asks again", func(s store.RunState) bool { return s.InFlight[0].Permissions == store.ModeAsk })
	w.Write("go", "")
	b.see("#dock .card", "three.txt")
	b.fill("#dock [name=reason]", "not that one")
	b.press(kb.Enter)
	b.see("#dock [data-state=denied] q", "not that one")
	if !w.Exists("two.txt") || w.Exists("three.txt") {
		t.Error("only the write made while the box was ticked should have happened")
	}
}

func TestCardExpires(t *testing.T) {
	w, b := start(t, rig.Config(`request_timeout = "1s"`))
	b.openDock()
	b.say("write: late.txt 1")
	b.see("#dock [data-state=expired]", "Expired")
	b.turnsEnded(1)
	if w.Exists("late.txt") {
		t.Error("expiry approved the write")
	}
}

func TestTurnOutlivesTheWebServer(t *testing.T) {
	t.Parallel()
	w := rig.New(t)
	w.Runner()
	b := signIn(t, w.Studio("--no-runner"))
	b.openDock()
	b.say("Reply with exactly: before")
	b.turnsEnded(1)
	run := b.dockRun()
	b.say("slow: 1\nwrite: note.txt hello\nReply with exactly: after")
	b.see("#dock .tail, #dock .card", "")

	b.studio.Kill()
	b.see("[data-connection]", "Reconnecting")
	b.fill("#d-prompt", "kept")
	b.press(kb.Enter)
	b.see("#dock .problem", "does not answer")
	b.seeValue("#d-prompt", "kept")
	w.WaitRequest(run)
	b.studio = b.studio.Restart()
	b.see("[data-connection]", "Live")
	b.seeNo("#dock .problem")
	b.click("#dock .card button", "Allow")
	b.turnsEnded(2)

	// A message arrives but its answer is lost. Other text is then another message.
	b.until(`(real => window.fetch = async (...args) => { window.fetch = real; await real(...args); throw new TypeError('lost'); })(fetch)`)
	b.fill("#d-prompt", "Reply with exactly: arrived")
	b.press(kb.Enter)
	b.turnsEnded(3)
	b.say("Reply with exactly: another")
	b.turnsEnded(4)

	const log = `document.querySelector('#d-log').innerText`
	streamed := eval[string](b, log)
	b.reload()
	if reloaded := eval[string](b, log); reloaded != streamed {
		t.Errorf("streamed:\n%s\n\nreloaded:\n%s", streamed, reloaded)
	}
}

func TestUnderASubPath(t *testing.T) {
	t.Parallel()
	w := rig.New(t, rig.Config(`base_url = "http://localhost/tools/operator"`))
	b := newProfile(t, w.Studio())
	b.open("/tools/operator/fleet")
	b.fill("[name=token]", w.Token)
	b.press(kb.Enter)
	b.waitLive()
	b.openDock()
	b.say("write: note.txt hello")
	b.click("#d-auto", "")
	b.turnsEnded(1)
	b.click(row(b.dockRun(), "completed"), "")
	b.pageRun()
	b.reload()
	b.see("#dock [data-state=allowed]", "")
	b.until(`[location.href, ...performance.getEntriesByType('resource').map(r => r.name)].every(url => url.includes('/tools/operator/'))`)
}
