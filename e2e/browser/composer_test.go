package browser

import (
	"testing"

	"github.com/chromedp/chromedp/kb"
)

func TestComposerCompletesAndKeepsItsSettings(t *testing.T) {
	w, b := start(t)
	w.Write("docs/my notes.md", "")
	w.Write("docs/plan.md", "")
	w.Write(w.ConfigDir+"/tools/plain.json", `{"tool_name": "plain", "command_template": "cat {{prompt_file}}"}`)
	w.Commit()
	b.studio.Act("/tools/check")
	const chosen, model, effort, plan = "#dock [role=option][aria-selected=true]", "#dock [name=model]", "#dock [name=effort]", "#dock [type=checkbox][name=plan]"

	// The lists work by keyboard and by pointer before there is a session.
	b.openDock()
	b.press("see @do")
	b.until(`$('#d-words').word === '@do'`)
	b.press(kb.Enter)
	b.see(chosen, "docs/plan.md")
	b.press(kb.ArrowDown)
	b.until(`$('#' + $('#d-prompt').getAttribute('aria-activedescendant')).textContent === 'docs/my notes.md'`)
	b.see("#announcer", "2 suggestions")
	b.press(kb.Tab + "@")
	b.click("#dock [role=option]", "plan.md")
	b.seeValue("#d-prompt", `see @"docs/my notes.md" @docs/plan.md `)
	b.fill("#d-prompt", "/st")
	b.see(chosen, "/status")
	b.press(kb.Escape)
	b.seeNo(chosen)

	// A new conversation's lists become its tool's own, and a draft keeps what was chosen.
	b.choose(effort, "high")
	b.fill(model, "demo-large")
	b.until(`!$('#dock [name=effort] [value=medium]') && $('#d-models [value=demo-large]')`)
	b.click(plan, "")
	b.reload()
	b.seeValue(effort, "high")
	b.see(plan+":checked", "")
	b.fill("#d-prompt", "/status")
	b.see(chosen, "/status")
	b.press(kb.Enter)
	b.turnsEnded(1)
	b.see("#dock .prose", "demo-large")
	b.see("#dock .prose", "high")
	b.seeValue(model, "demo-large")

	// A choice outlasts the stream's updates, and follows what another tab sends.
	b.choose(effort, "low")
	b.studio.Act("/runs/"+b.dockRun()+"/turns", "prompt", "Reply with exactly: two", "model", "default", "plan", "false")
	b.turnsEnded(2)
	b.seeValue(model, "default")
	b.seeNo(plan + ":checked")
	b.seeValue(effort, "low")
	b.say("/status")
	b.turnsEnded(3)
	b.see("#dock .prose", "low")

	// A withdrawn message comes back with its settings.
	b.say("slow: 600")
	b.see("#d-stop-button", "")
	b.studio.Act("/runs/"+b.dockRun()+"/turns", "prompt", "later", "effort", "high", "plan", "true", "delivery", "queue")
	b.see("#dock .pinned .tag", "high effort, plan mode")
	b.click("#dock [data-returns] button", "Withdraw")
	b.seeNo("#dock [data-returns]")
	b.seeValue("#d-prompt", "later")
	b.seeValue(effort, "high")
	b.click(plan+":checked", "")
	b.click("#d-stop-button", "")
	b.see("#d-send", "Send")

	b.choose("#dock [name=tool]", "plain")
	b.seeNo(model)
	b.say("go on")
	b.see("#d-facts", "plain")
	b.see("#d-log", "Handed over from demo to plain")
	b.see("#dock .prompt", "Reply with exactly: two")
}
