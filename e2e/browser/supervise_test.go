package browser

import (
	"fmt"
	"testing"

	"github.com/chromedp/cdproto/browser"
	"github.com/chromedp/cdproto/page"
	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"operator/e2e/rig"
	"operator/store"
)

func TestOverviewFleetAndRunDetail(t *testing.T) {
	w, b := start(t, rig.Config("[llm]\nmax_concurrent = 1"))
	b.click("#main a", "New run")
	b.fill("#new-prompt", "run: echo zebra")
	b.click("#main button", "Start agent")
	run := b.pageRun()
	b.click(".rail [data-tip=Overview]", "")
	b.see(row(run, "awaiting_input"), "Run echo zebra")
	queued := b.studio.Submit("fail: no luck")
	b.see(row(queued, "queued"), "Waiting for a free slot")
	b.studio.Act("/requests/" + w.WaitRequest(run).ID + "/allow")
	b.see(row(queued, "failed"), "no luck")
	b.see("#charts figcaption", "1 failed")

	b.click("#main .tabs a", "Fleet")
	b.seeCount("#runs [data-run-id]", "", 2)
	b.fill("#search", "zebr")
	b.see(row(run, "completed")+" mark", "zebr")
	b.seeCount("#runs [data-run-id]", "", 1)
	b.see("#search:focus", "")
	b.choose("#filters [name=status]", "failed")
	b.see("#runs", "No run matches")
	b.reload()
	b.seeValue("#search", "zebr")
	b.seeValue("#filters [name=status]", "failed")

	// The command on the page, run by a shell, sends exactly what was typed.
	b.visit("/runs/" + run)
	const awkward = "it's \"$HOME\" `id` \\n !\nsecond line"
	b.fill("#p-prompt", "Reply with exactly: "+awkward)
	b.see("#p-command", "second line")
	b.click(".command button", "")
	b.see(".command [data-copy=done]", "")
	w.Shell(eval[string](b, `document.querySelector('#p-command').textContent`)).Want(0, awkward)
	b.see("#main [data-role=user]", awkward)
	b.see(row(run, "completed"), "")

	b.fill("#p-prompt", "Reply with exactly: another way")
	b.click("#main button", "Fork")
	b.see("#p-head a[aria-current]", "fork 1")
	b.see("#main [data-role=assistant]", "another way")
	b.seeCount("#main [data-branch-id]", "", 2)
	b.choose("#p-branch select", w.RunState(run).Branches[0].ID)
	b.see("#p-command", w.RunState(run).Branches[0].ID)
	b.fill("#p-prompt", "history")
	b.click("#main button", "Resume")
	b.see("#p-head a[aria-current]", "main")
	b.see("#main [data-role=assistant] li", "echo zebra")
	b.seeCount("#main [data-role]", "another way", 0)
}

func TestInboxByKeyboardAndNotifications(t *testing.T) {
	w, b := start(t)
	call(b, page.AddScriptToEvaluateOnNewDocument, page.AddScriptToEvaluateOnNewDocumentParams{Source: `
		document.hasFocus = () => false;
		window.shown = [];
		window.Notification = class {
			static permission = 'granted';
			static requestPermission = async () => 'granted';
			constructor(title, options) { Object.assign(this, options, {title}); shown.push(this); }
			close() {}
		};`})
	b.visit("/inbox")
	first := b.studio.Submit("write: first.txt 1")
	b.see(".card", "first.txt")
	b.click("#notify", "")
	b.see("#notify[aria-pressed=true]", "")
	b.click(".rail [data-tip=Tools]", "")
	b.see("[data-tool=demo][data-healthy=true]", "scripted")
	second := b.studio.Submit("write: second.txt 2")
	b.until(`shown.length === 1 && shown[0].body.includes('second.txt') && document.title.startsWith('(2) ')`)
	b.see(".rail #waiting", "2")
	b.until(`shown[0].onclick({target: shown[0]})`)
	b.see(".card:focus", "second.txt")

	b.press("k")
	b.see(".card:focus", "first.txt")
	b.press("a")
	b.see(".card:focus", "second.txt")
	b.press("d")
	b.see("#trail [data-state=allowed]", "browser")
	b.see("#trail [data-state=denied]", "second.txt")
	b.until(`document.title === 'Inbox · Operator'`)
	w.WaitStatus(first, store.Completed)
	w.WaitStatus(second, store.Completed)
	if !w.Exists("first.txt") || w.Exists("second.txt") {
		t.Error("only the allowed write should have happened")
	}
	b.click("#trail [data-state=denied]", "")
	b.see("#request .diff .add", "2")
}

func TestAllowIgnoresClicksWhileItTakesAnothersPlace(t *testing.T) {
	w, b := start(t)
	first := w.WaitRequest(b.studio.Submit("run: echo first"))
	w.WaitRequest(b.studio.Submit("run: echo second"))
	b.visit("/inbox")
	b.seeCount(".card", "", 2)
	b.until(`!document.addEventListener('htmx:after:swap', () => {
		const buttons = document.querySelectorAll('[data-allow]');
		if (buttons.length === 1) window.clicks ??= getComputedStyle(buttons[0]).pointerEvents;
	})`)
	b.studio.Act("/requests/" + first.ID + "/deny")
	b.until(`window.clicks === 'none'`)
	b.click(".card button", "Allow")
	b.see("#trail [data-state=allowed]", "echo second")
}

func TestHiddenTabCountsRequestsAndCatchesUp(t *testing.T) {
	_, b := start(t)
	b.visit("/inbox")
	b.setWindow(browser.WindowStateMinimized)
	b.until(`document.hidden && !document.querySelector('#stream').children.length`)
	b.studio.Submit("write: note.txt 1")
	b.until(`document.title.startsWith('(1) ')`)
	b.seeNo(".card")
	b.setWindow(browser.WindowStateNormal)
	b.see(".card", "note.txt")
}

// Each tab is in a window of its own and so in view, which is the hard case:
// a browser has only six connections to a server.
func TestTwelveTabsCanAllAllow(t *testing.T) {
	w, b := start(t, rig.Config("[llm]\nmax_concurrent = 12"))
	var tabs []*tab
	for i := range 12 {
		next := b.another()
		next.resize(800, 600)
		next.visit("/runs/" + b.studio.Submit(fmt.Sprintf("write: %d.txt yes", i)))
		tabs = append(tabs, next)
	}
	for _, next := range tabs {
		next.click(".card button", "Allow")
	}
	for i, next := range tabs {
		next.see("#p-head[data-status=completed]", "")
		contains(t, w.Read(fmt.Sprintf("%d.txt", i)), "yes")
	}
}

func TestFlowPage(t *testing.T) {
	w, b := start(t)
	w.Write("sub/file", "")
	b.visit("/fleet?new=agent")
	b.fill("#new-run [name=cwd]", w.Path("sub"))
	b.click("#new-run a", "Flow")
	b.see("#main button", "Start flow")
	b.seeValue("#new-run [name=cwd]", w.Path("sub"))
	b.fill("#new-prompt", `{"ops":[{"id":"first","task":"run: true\nReply with exactly: <b>one</b>"},`+
		`{"id":"second","task":"run: false","depends_on":["first"]}]}`)
	b.click("#main button", "Start flow")
	run := b.pageRun()
	b.see("[data-op=first][data-status=awaiting_input]", "")
	b.see("[data-op=second][data-status=pending]", "")

	b.click("#main button", "Pause")
	b.fill("#p-message", "Mind the docs")
	b.press(kb.Enter)
	b.see("#p-facts", "Not received yet")
	b.click(".card button", "Allow")
	b.see(row(run, "paused"), "")
	b.click("#main button", "Unpause")
	b.see("#p-facts", "Received by second")
	b.see("[data-op=second][data-status=awaiting_input]", "")
	b.click("#p-head button", "Stop")
	b.see(row(run, "cancelled"), "")
	b.seeNo("#main textarea")

	b.click("[data-op=first] a", "")
	b.see("#main [data-role=assistant]", "<b>one</b>")
	b.see(".prompt summary", "Context added by Operator")
	b.seeNo(".prompt details p")
	b.click("#main button", "Continue this run")
	b.click(".card button", "Deny")
	b.see(row(run, "completed"), "")
	b.click("#p-facts a", "first.md")
	b.see("article.prose", "<b>one</b>")

	w.Write(".operator/playbooks/greet.playbook.yaml", "name: greet\nmodel: demo/large\nargs:\n  who: {type: string}\nprompt: Greet {who}\n")
	b.visit("/fleet?new=play")
	b.click("#new-run label", "audit")
	b.see("#new-run .argument", "the part of the project to audit")
	b.fill("#new-run [name=playbook]:not([type])", "greet")
	b.fill("#new-run [name=args]", "who=everyone")
	b.fill("#new-run [name=show]", "welcome")
	b.click("#new-run [name=dry_run]", "")
	b.click("#main button", "Start play")
	play := b.pageRun()
	b.see("#p-graph", "dry run")
	contains(t, w.RunState(play).Flow.Goal, "Greet everyone")
	contains(t, w.RunState(play).Run.Model, "large")
	b.click(".rail [data-tip=Fleet]", "")
	b.see("[data-show=welcome] [data-run-id="+play+"]", "")
}

func TestThreeTicketsSideBySide(t *testing.T) {
	t.Parallel()
	w := rig.New(t)
	w.Write("shared.txt", "original\n")
	w.Write(".tickets/queue/merged.md", "# Merged\n\nwrite: shared.txt first\nrun: true\n")
	w.Write(".tickets/queue/revised.md", "# Revised\n\nwrite: new.txt draft\nrun: true\n")
	w.Commit()
	b := signIn(t, w.Studio())
	b.click(".rail [data-tip=Tickets]", "")
	b.click("#main summary", "New ticket")
	b.fill("#new-ticket [name=title]", "Conflicting")
	b.fill("#new-ticket [name=body]", "write: shared.txt second\nrun: true")
	b.click("#main button", "Add to the queue")
	b.seeNo("#new-ticket")
	b.seeCount("[data-stage=queue]", "", 3)
	b.click("#main button", "Work the queue")
	b.click("#work-queue button", "Launch them")
	b.seeCount("[data-stage=in_progress]", "Awaiting Input", 3)

	b.click(".rail [data-tip=Inbox]", "")
	for waiting := 3; waiting > 0; waiting-- {
		b.seeCount(".card", "", waiting)
		b.click(".card button", "Allow")
	}
	b.seeCount("[data-stage=review]", "", 3)
	review := func(title, added string) {
		t.Helper()
		b.click(".rail [data-tip=Inbox]", "")
		b.click("[data-stage=review]", title)
		b.see("#p-changes .add", added)
	}
	review("Merged", "first")
	b.click("#main button", "Merge")
	b.see("[data-worktree=merged]", "")
	b.see(".turn-actions a", "Fork")
	b.seeCount(".turn-actions a", "Rewind", 0)

	review("Revised", "draft")
	b.click("#main button", "Request changes")
	b.fill("#p-revise textarea", "write: new.txt final")
	b.click("#p-revise button", "Send")
	b.see("#main [role=status]", "Follow-up accepted")
	b.click("#main a", "Review changes")
	b.see("#p-changes .add", "final")
	b.click("#main button", "Edit message")
	b.fill("#p-merge textarea", "Mine")
	b.studio.Act("/runs/"+b.pageRun()+"/rename", "title", "Renamed")
	b.seeValue("#p-propose [name=title]", "Renamed")
	b.click("#p-merge button", "Commit and merge")
	b.see("[data-worktree=merged]", "")
	contains(t, w.Git("log", "-1", "--format=%s"), "Mine")

	review("Conflicting", "second")
	b.click("#main button", "Merge")
	b.see("#p-review .problem", "shared.txt")
	b.see("#p-changes .add", "second")
	contains(t, w.Read("shared.txt"), "first")
	contains(t, w.Read("new.txt"), "final")
	contains(t, w.Read(w.RunState(b.pageRun()).Worktree.Path+"/shared.txt"), "second")

	b.disableScripts()
	b.do(chromedp.Reload())
	b.click("#p-review button", "Discard")
	b.click("#p-discard button", "Discard for good")
	b.see("#main .notice", "discarded")
	b.open("/tickets")
	b.see("[data-stage=queue]", "Conflicting")
	b.seeCount("[data-stage=done]", "", 2)
}

func TestPairedTicketAndSchedule(t *testing.T) {
	t.Parallel()
	w := rig.New(t)
	w.Write(".tickets/queue/20260104-0910-INV-app-slow.md", "# Why slow?\n\nReply with exactly: the index\n")
	b := signIn(t, w.Studio())
	b.visit("/tickets")
	b.click("[data-stage=queue] > .buttons button", "Launch")
	b.click(":popover-open .solid", "Launch")
	b.see("#dock [data-role=assistant]", "the index")
	b.see("[data-stage=waiting]", "Waiting for you")
	b.click("#dock button", "Mark done")
	b.see("[data-stage=done]", "Why slow?")

	b.click(".rail [data-tip=Schedules]", "")
	b.click("#main summary", "New schedule")
	b.fill("#new-prompt", "Reply with exactly: nightly")
	b.fill("[name=cron]", "61 * * * *")
	b.see("#upcoming", "cannot be used")
	b.fill("[name=zone]", "Europe/Paris")
	b.fill("[name=cron]", "30 3 1 1 *")
	b.seeCount("#upcoming li", "at 03:30 CET", 3)
	b.click("#main button", "Create schedule")
	b.seeNo("#new-schedule")
	b.click("[data-schedule-id] button", "Run now")
	b.see(".firings li", "Completed")
	b.click("[data-schedule-id] button", "Disable")
	b.see("[data-enabled=false]", "")
	b.click("#main a", "all firings")
	b.see("#schedule .verbatim", "Reply with exactly: nightly")
	b.click(".firings a", "Open run")
	b.see("#main [data-role=assistant]", "nightly")
}
