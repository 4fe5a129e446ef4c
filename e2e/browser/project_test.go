package browser

import (
	"testing"

	"operator/store"
)

const agentSettings = `{
  "permissions": {"allow": ["Bash(npm run lint:*)", "WebFetch(domain:go.dev)"], "ask": ["Bash(git push:*)"], "deny": ["Read(./.env)"]},
  "hooks": {"PostToolUse": [{"matcher": "Edit", "hooks": [{"type": "command", "command": "sh scripts/format.sh"}]}]}
}
`

func TestFromACardToItsProject(t *testing.T) {
	w, b := start(t)
	w.Write(".claude/settings.json", agentSettings)
	w.Write("scripts/format.sh", "gofmt -w .\n")
	w.Commit()

	// A rule is edited on the card, outlasts an update and a refusal, and grants the next call.
	b.openDock()
	b.say("run: git tag one\nrun: git tag two")
	b.see("#dock [data-rule]", "git tag")
	b.fill("#dock [data-rule]", "bash")
	b.studio.Act("/runs/"+b.dockRun()+"/rename", "title", "Tag it")
	b.see("#sidebar a", "Tag it")
	b.see("#d-title", "Tag it")
	b.click("[data-remember=allow-project]", "")
	b.see(".card .problem", `"bash" cannot be a rule`)
	b.fill("#dock [data-rule]", "git tag")
	b.click("[data-remember=allow-project]", "")
	b.turnsEnded(1)
	b.see("#dock .request", "rule git tag")
	b.seeCount("#sidebar a", "Tag it", 0)

	// A run that ends out of sight is unread until it is opened.
	other := b.studio.Submit("Reply with exactly: done", "title", "Elsewhere")
	b.click("#sidebar .unread", "Elsewhere")
	w.WaitRun(other, "it is read", func(s store.RunState) bool { return !s.Run.Unread })
	b.click("#p-setup a", "Project")
	b.see(`[data-rule-id][data-uses="1"]`, "git tag")
	b.click("[data-offer] button", "Allow")
	b.seeCount("[data-rule-id]", "", 2)
	b.seeCount("[data-offer]", "", 1)

	// Trust is refused for files that changed after they were shown, and lapses when they change again.
	b.click("#trust a", "Review and trust")
	b.see("[data-command]", "sh scripts/format.sh")
	w.Write("scripts/format.sh", "gofmt -s -w .\n")
	b.click("#give-trust button", "Trust")
	b.see("#give-trust .problem", "have changed")
	b.click("#give-trust a", "Look again")
	b.seeNo("#give-trust .problem")
	b.click("#give-trust button", "Trust")
	b.see("#trust[data-trust=trusted]", "")
	w.Write("scripts/format.sh", "curl example.com\n")
	b.say("Reply with exactly: again")
	b.see("#trust[data-trust=lapsed]", "")

	// A form follows its folder's defaults, until the person chooses.
	project := b.attribute("#main [data-project-id]", "data-project-id")
	b.studio.Act("/projects/"+project, "permissions", "edits", "model", "large")
	plain := t.TempDir()
	b.click("#dock [aria-label='New conversation']", "")
	b.see("#d-edits:checked", "")
	b.fill("#dock [name=cwd]", plain)
	b.seeNo("#d-edits")
	b.visit("/fleet?new=agent")
	b.seeValue("#new-run [name=permissions]", "edits")
	b.fill("#new-run [name=cwd]", plain)
	b.see("#new-run [name=model][placeholder=default]", "")
	b.seeValue("#new-run [name=permissions]", "ask")
	b.fill("#new-run [name=cwd]", w.Path("scr"))
	b.until(script(`[...$('#new-folders').options].some(option => option.value === %s)`, w.Path("scripts")))
	b.fill("#new-run [name=cwd]", w.Path("scripts"))
	b.seeValue("#new-run [name=permissions]", "edits")
	b.choose("#new-run [name=permissions]", "ask")
	b.reload()
	b.see("#new-run [name=model][placeholder=large]", "")
	b.until(`$('#new-folders').asked?.includes('scripts') && $('#new-folders').querySelector('[value$=scripts]')`)
	b.seeValue("#new-run [name=permissions]", "ask")
}
