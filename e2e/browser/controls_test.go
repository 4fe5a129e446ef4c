package browser

import (
	"strings"
	"testing"
	"time"

	"github.com/chromedp/cdproto/input"

	"operator/store"
)

// doubleClick clicks a control and, once changed is true, the same spot again.
// The second click is dated 300 ms after the first, however slow this machine is.
func (b *tab) doubleClick(selector, text, changed string) {
	b.Helper()
	x, y := b.aim(selector, text)
	first := time.Now()
	for i, at := range []time.Time{first, first.Add(300 * time.Millisecond)} {
		for _, kind := range []input.DispatchMouseEventType{"mousePressed", "mouseReleased"} {
			call(b, input.DispatchMouseEvent, input.DispatchMouseEventParams{Type: kind, X: x, Y: y, Button: "left",
				ClickCount: int64(i + 1), Timestamp: input.TimeSinceEpoch(float64(at.UnixMilli()) / 1000)})
		}
		b.until(changed)
	}
}

func (b *tab) back() { b.Helper(); b.until(`history.back() ?? true`) }

func TestASecondClickOrKeyLandsOnNothingElse(t *testing.T) {
	w, b := start(t)
	var requests []store.Request
	for _, word := range []string{"one", "two", "three"} {
		requests = append(requests, w.WaitRequest(b.studio.Submit("run: echo "+word)))
	}
	b.visit("/inbox")
	b.see(".card .whose", "demo · project")
	b.until(`!addEventListener('submit', () => window.sent = (window.sent ?? 0) + 1)`)
	b.doubleClick(".card button", "Deny", `document.querySelectorAll('.card').length === 2`)
	b.until(`sent === 1`)

	b.press("k")
	b.see(".card:focus", "two")
	first := time.Now()
	for _, at := range []time.Time{first, first.Add(300 * time.Millisecond)} {
		call(b, input.DispatchKeyEvent, input.DispatchKeyEventParams{Type: "rawKeyDown", Key: "d", Timestamp: input.TimeSinceEpoch(float64(at.UnixMilli()) / 1000)})
		b.see(".card:focus", "three")
	}
	b.until(`document.querySelector('[data-allow]').focus() ?? true`)
	call(b, input.DispatchKeyEvent, input.DispatchKeyEventParams{Type: "keyDown", Key: "Enter", Text: "\r", AutoRepeat: new(true)})
	b.until(`sent === 2`)

	b.openDock()
	b.fill("#d-prompt", "slow: 600")
	b.doubleClick("#d-send", "", `document.querySelector('#d-stop-button')`)
	b.until(`sent === 3`)
	b.click("#dock button", "Stop")
	b.turnsEnded(1)

	// Without JavaScript the second click would arrive on the next page.
	b.disableScripts()
	b.open("/runs/" + requests[0].RunID)
	b.see("#p-head[data-status=completed]", "")
	b.fill("#p-prompt", "slow: 600")
	b.click("#main button", "Resume")
	b.until(`getComputedStyle(document.querySelector('.clicked #p-stop-button')).animationName === 'arrive'`)
}

func TestTextAndModeStayTogether(t *testing.T) {
	w, b := start(t)
	run := b.studio.Submit("Reply with exactly: one", "permissions", "all")
	w.WaitStatus(run, store.Completed)
	b.visit("/runs/" + run)
	b.choose("#p-permissions", "ask")
	b.fill("#p-prompt", "run: touch asked")
	b.click(".rail [data-tip=Inbox]", "")
	b.see("#pending", "")
	b.back()
	b.seeValue("#p-prompt", "run: touch asked")
	b.click("#main button", "Resume")
	b.see("#main [role=status]", "Follow-up accepted") // its page replaces the form, and the stream may be quicker
	b.see(".card", "touch asked")

	// A looser mode is the next message's, and grants nothing that the live turn asks.
	b.choose("#p-permissions", "all")
	b.see("#p-next-mode .amber", "In force: Always ask")
	b.fill("#p-prompt", "run: touch later")
	b.screenshot("held-mode")
	b.click("#main button", "Queue")
	b.see(".strip", "Auto-allow all")
	b.seeValue("#p-permissions", "ask")
	b.click(".strip button", "Withdraw")
	b.see("#main .unsent", "withdrawn")
	b.reload()
	b.seeValue("#p-prompt", "run: touch later")
	b.seeValue("#p-permissions", "all")
	if w.Exists("asked") {
		t.Fatal("the command ran unasked")
	}
	b.click("#p-next-mode button", "Apply")
	b.see("#p-head[data-status=completed]", "")
}

func TestAHitOpensAtItsWordsAndBackKeepsThePosition(t *testing.T) {
	w, b := start(t)
	long := b.studio.Submit("run: seq 200; echo quo''kka; seq 200\nReply with exactly: "+strings.Repeat("filler\n\n", 60), "permissions", "all")
	w.WaitStatus(long, store.Completed)
	b.resize(390, 200)
	b.visit("/fleet?q=quokka")
	b.aim("#runs [data-run-id]", "")
	b.until(`window.left = document.querySelector('#main').scrollTop`)
	b.click("#runs [data-run-id]", "")
	b.see("#p-head", "")
	b.resize(390, 700)
	b.until(`(mark => document.elementFromPoint(mark.getBoundingClientRect().x + 2, mark.getBoundingClientRect().y + 2) === mark)(document.querySelector('.found mark'))`)
	b.resize(390, 200)
	b.back()
	b.until(`document.querySelector('#runs') && document.querySelector('#main').scrollTop === left`)

	b.disableScripts()
	b.open("/fleet")
	// A browser restores only the document's position, so that must be what scrolls.
	b.aim("#runs [data-run-id]:last-child", "")
	b.until(`scrollY > 0`)
}

func TestDraftsAreWholeTheirTabsOwnAndEndWithTheSignIn(t *testing.T) {
	w, b := start(t)
	w.Write("sub/file", "")
	other := b.another()
	other.visit("/fleet?new=flow")
	b.visit("/fleet?new=flow")
	b.fill("#new-prompt", "the first tab's")
	b.fill("#new-run [name=cwd]", w.Path("sub"))
	b.fill("#new-run [name=model]", "large")
	b.choose("#new-run [name=permissions]", "edits")
	b.click("#new-run [name=worktree]", "")
	b.click("#new-run .terms summary", "Check and limits")
	b.fill("#new-run [name=check]", "make test")
	whole := func(b *tab) {
		t.Helper()
		b.see("#new-run button", "Start flow")
		b.seeValue("#new-prompt", "the first tab's")
		b.seeValue("#new-run [name=cwd]", w.Path("sub"))
		b.seeValue("#new-run [name=model]", "large")
		b.seeValue("#new-run [name=permissions]", "edits")
		b.see("#new-run [name=worktree]:checked", "")
		b.seeValue("#new-run .terms[open] [name=check]", "make test")
	}
	other.visit("/fleet")
	other.click("#main summary", "New run")
	whole(other)
	other.fill("#new-prompt", "the second tab's")
	b.reload()
	whole(b)
	other.reload()
	other.seeValue("#new-prompt", "the second tab's")

	b.until(`fetch('/signout', {method: 'POST'})`) // so that the tabs have to find out
	for _, each := range []*tab{b, other} {
		each.see("h1", "Sign in")
		each.until(`!JSON.stringify([localStorage, sessionStorage]).includes("tab's")`)
	}
}

func TestAButtonThatStaysPutKeepsTakingClicks(t *testing.T) {
	w, b := start(t)
	run := b.studio.Submit("run: until [ -e go ]; do sleep 0.05; done\nrun: sleep 600", "permissions", "all")
	b.visit("/runs/" + run)
	b.aim("#p-stop-button", "")
	// Another lies beneath Stop, as one of a long queue does that is scrolled out of view.
	b.until(`(stop => {
		const { left, top } = stop.getBoundingClientRect(), beneath = document.body.appendChild(document.createElement('button'));
		Object.assign(beneath.style, { position: 'fixed', zIndex: -1, left: left + 'px', top: top + 'px', width: '40px', height: '20px' });
		return stop.animate = () => window.blocked = true;
	})(document.querySelector('#p-stop-button'))`)
	w.Write("go", "")
	b.see("#p-thread", "Run sleep 600")
	b.until(`!window.blocked`)
}

func TestADialogClosesWhenItsFilesChange(t *testing.T) {
	w, b := start(t)
	w.Commit()
	run := b.studio.Submit("write: seen 1", "worktree", "true", "permissions", "edits")
	tree := w.WaitStatus(run, store.Completed).Worktree.Path
	b.visit("/runs/" + run + "?view=changes")
	b.click("#main button", "Edit message")
	b.fill("#p-merge textarea", "Mine")
	w.Write(tree+"/unseen", "2")
	b.studio.Post("/runs/"+run+"/merge", "tree", "unread")
	b.see("#toast", "files have changed")
	b.seeNo(".dialog:popover-open")
	b.seeValue("#p-merge textarea", "Mine")
}
