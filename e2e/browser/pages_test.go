package browser

import (
	"flag"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"strings"
	"testing"

	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/chromedp"

	"operator/e2e/pinned"
	"operator/e2e/rig"
	"operator/store"
)

var screenshots = flag.String("screenshots", "", "a folder to save every page in, wide and narrow, light and dark")

const richReply = "Reply with exactly: ## Retry with backoff\n\nThe client gave up after **one** failure. It now tries `maxAttempts` times:\n\n" +
	"```go\n// wait doubles with each attempt.\nfunc wait(attempt int) time.Duration {\n\treturn 100 * time.Millisecond << attempt\n}\n```\n\n" +
	"| Case | Before | After |\n|---|--:|--:|\n| 503 once | fails | 100 ms |\n| 503 twice | fails | 300 ms |\n\n" +
	"- Only idempotent calls are retried\n- See [the RFC](https://example.com/rfc)"

// widePlan has one op, n that wait for it, and one that waits for them all.
func widePlan(n int, task string) string {
	ops, all := []string{`{"id":"survey","task":"Reply with exactly: surveyed"}`}, []string{}
	for i := range n {
		ops = append(ops, fmt.Sprintf(`{"id":"check-package-%d","task":%q,"depends_on":["survey"]}`, i+1, task))
		all = append(all, fmt.Sprintf(`"check-package-%d"`, i+1))
	}
	return `{"ops":[` + strings.Join(ops, ",") + `,{"id":"report","task":"Reply with exactly: reported","depends_on":[` + strings.Join(all, ",") + `]}]}`
}

// populate gives every page something to show, and returns the pages' paths by name.
func populate(w *rig.World, b *tab) map[string]string {
	s := b.studio
	w.Write("client.go", "package client\n\nconst maxAttempts = 1\n")
	w.Write(".tickets/queue/20260104-0900-FEAT-app-export.md", "---\npriority: P1-high\n---\n# Export reports as CSV\n\nReply with exactly: ok\n")
	w.Write(".tickets/queue/20260104-0910-INV-app-slow.md", "# Why is the first page slow?\n")
	w.Write(".tickets/queue/20260104-0920-FIX-app-retry.md", "# Retry failed calls\n\nwrite: client.go const maxAttempts = 5 // \"five\"\n")
	w.Write("AGENTS.md", "Run the tests before you commit.\n")
	w.Write(".claude/settings.json", agentSettings)
	w.Write(".claude/skills/release/SKILL.md", "---\nname: release\ndescription: Cut a release\n---\nTag and push.\n")
	w.Write(".mcp.json", `{"mcpServers": {"docs": {"command": "npx", "args": ["-y", "@example/docs-server", "--root", "./docs"]}}}`)
	w.Write(".operator/project.toml", "check = \"echo ok 12 tests\"\n")
	w.Write("scripts/format.sh", "gofmt -w .\n")
	w.Commit()
	project := s.Act("/projects", "cwd", w.Project).Header.Get("Location")
	s.Act(project+"/rules", "rule", "echo ok\nedit:docs/")
	s.Act(project+"/rules", "rule", "git reset --hard", "effect", "refuse")
	s.Act(project+"/trust", "digest", s.Get(project+"/trust").Find("[name=digest]").AttrOr("value", ""))
	w.Write("scripts/format.sh", "gofmt -w .\ngo run ./tools/generate\n")
	s.Act("/tickets/open", "project", w.Project)
	ticket, _ := s.Get("/tickets").Find(`[data-ticket-id]:contains("Retry failed calls")`).Attr("data-ticket-id")
	review := path.Base(s.Act("/tickets/" + ticket + "/launch").Header.Get("Location"))
	agent := s.Submit("write: client.go const maxAttempts = 3\nrun: echo ok 12 tests\n"+richReply, "permissions", "all", "title", "Retry failed calls with backoff")
	failed := s.Submit("fail: The model API answered 429: the rate limit is reached.", "title", "Upgrade the Postgres driver")
	unfixed := s.Submit("write: client_test.go package client", "worktree", "true", "permissions", "edits", "title", "Test the backoff",
		"check", "echo 'FAIL TestBackoff: waited 0s'; false", "fix_rounds", "1")
	flow := s.Submit("Audit this repository.", "kind", "flow", "max_ops", "1")
	wide := s.Submit(widePlan(28, "run: go vet ./..."), "kind", "flow", "max_ops", "30", "max_concurrent", "1", "title", "Vet every package")
	waiting := s.Submit("write: client.go const maxAttempts = 8", "title", "Raise the retry limit")
	schedule := s.Act("/schedules", "name", "Nightly dependency check", "prompt", "Reply with exactly: fine", "cron", "0 3 * * 1-5", "zone", "Europe/Paris")
	s.Act("/schedules/" + schedule.Header.Get("Operator-Schedule-Id") + "/trigger")
	for _, run := range []string{review, agent, failed, unfixed, flow} {
		w.WaitStatus(run, store.Completed, store.Failed)
	}
	tries := strings.Split(s.Act("/runs", "attempts", "demo,demo,demo", "permissions", "all", "check", "grep -q 'maxAttempts = 1[12]' client.go", "fix_rounds", "0", "title", "Raise the limit past ten",
		"prompt", `run: for n in 9 11 12; do mkdir "$HOME/$n" 2>/dev/null && break; done; sed -i "s/= 1/= $n/" client.go; [ $n = 9 ] || echo "Retries are bounded." >NOTES.md`+"\n"+richReply).Header.Get("Operator-Attempt-Ids"), ",")
	reviewer := s.Act("/runs/"+review+"/reviews", "tool", "demo").Header.Get("Operator-Review-Id")
	for _, run := range append(tries, reviewer) {
		w.WaitStatus(run, store.Completed)
	}
	s.Act("/runs/"+agent+"/budget", "budget", "100 tokens")
	s.Act(project+"/budget", "daily_budget", "$5")
	s.Post("/tokens", "name", "ci", "role", "member", "expires", "90d")
	w.WaitRequest(wide)
	w.WaitRequest(waiting)
	settled, _ := s.Get("/runs/" + agent).Find("[data-request-id]").Attr("data-request-id")
	return map[string]string{
		"overview": "/", "fleet": "/fleet", "search": "/fleet?q=idempotent", "new-flow": "/fleet?new=flow", "new-play": "/fleet?new=play",
		"morning": "/morning", "inbox": "/inbox", "request": "/requests/" + settled, "tools": "/tools", "runners": "/runners", "alerts": "/alerts", "devices": "/devices",
		"tickets": "/tickets", "ticket": "/tickets/" + ticket, "schedules": "/schedules?new=agent&every=6h&fix_rounds=1", "missing": "/runs/run_none",
		"schedule": "/schedules/" + schedule.Header.Get("Operator-Schedule-Id") + "?new=agent",
		"run":      "/runs/" + agent, "details": "/runs/" + agent + "?view=details", "failed": "/runs/" + failed, "card": "/runs/" + waiting,
		"changes": "/runs/" + review + "?view=changes", "unfixed": "/runs/" + unfixed + "?view=changes", "flow": "/runs/" + flow, "wide-flow": "/runs/" + wide,
		"projects": "/projects", "project": project, "trust": project + "/trust", "import": project + "/sessions",
		"rewind": s.Get("/runs/"+agent).Find(`a:contains("Edit and resend")`).AttrOr("href", ""),
		"start":  "/start", "people": "/people", "trail": "/trail",
		"attempts": "/runs/" + tries[0] + "/attempts",
		"artifact": "/runs/" + flow + "/artifacts/synthesis.md",
	}
}

func TestEveryPageIsAccessibleAndFits(t *testing.T) {
	axe, err := os.ReadFile(pinned.File(t, "axe-core/axe.min.js"))
	if err != nil {
		t.Fatal(err)
	}
	w, b := start(t)
	inspect := func(name string) {
		t.Helper()
		if eval[bool](b, "!window.axe") {
			eval[chromedp.Void](b, string(axe))
		}
		// Between them, two looks have both layouts and both sets of colours.
		for i, look := range []struct {
			width  int64
			scheme string
		}{{390, "dark"}, {390, "light"}, {1440, "dark"}, {1440, "light"}} {
			audited := i == 0 || i == 3
			if !audited && *screenshots == "" {
				continue
			}
			label := fmt.Sprint(name, "-", look.width, "-", look.scheme)
			b.resize(look.width, 860)
			b.colourScheme(look.scheme)
			b.screenshot(label)
			if eval[bool](b, `[document.documentElement, document.querySelector('main')].some(e => e.scrollWidth > e.clientWidth)`) {
				t.Errorf("%s scrolls sideways", label)
			}
			// axe is slow, so outside the soak each page gets it in one of the two.
			if audited && (os.Getenv("OPERATOR_SOAK") != "" || len(name)%2 == i%2) {
				for _, finding := range eval[[]string](b, seriousFindings) {
					t.Errorf("%s: %s", label, finding)
				}
			}
		}
	}
	open := func(pages map[string]string) {
		for name, path := range pages {
			eval[chromedp.Void](b, script("visit(%s)", path)) // as a link does, so that axe stays loaded
			b.until(script("location.pathname + location.search === %s", path))
			inspect(name)
		}
	}
	inspect("empty")
	open(populate(w, b))
	// These come last, since the hold keeps every other turn back.
	cut := b.studio.Submit("limit: 7200", "title", "Port the importer")
	w.WaitStatus(cut, store.Failed)
	held := b.studio.Submit("Reply with exactly: ok", "title", "Port the exporter")
	open(map[string]string{"cut": "/runs/" + cut, "held": "/runs/" + held, "holds": "/tools"})
	b.studio.Act("/limits/try")
	b.click(".rail [data-tip=Fleet]", "")
	b.see("#filters", "")
	b.press("k", chromedp.ModifierCtrl)
	b.see("#palette-runs a", "")
	inspect("palette")
	b.click("[role=option]", "Toggle Operator")
	inspect("dock-new")
	b.say(richReply)
	b.turnsEnded(1)
	b.say("run: go test ./... && git commit -am 'Retry with backoff'")
	b.see("#dock .card", "git commit")
	inspect("dock")
	b.press("k", chromedp.ModifierCtrl)
	b.click("[role=option]", "Sign out")
	b.see("h1", "Sign in")
	inspect("signin")
}

const seriousFindings = `axe.run({resultTypes: ['violations'], preload: false, iframes: false}).then(({violations}) => violations
	.filter(v => v.impact === 'serious' || v.impact === 'critical')
	.map(v => v.id + ': ' + v.nodes.slice(0, 3).map(n => n.target + ' ' + n.failureSummary).join('; ')))`

func (b *tab) colourScheme(scheme string) {
	b.Helper()
	call(b, emulation.SetEmulatedMedia, emulation.SetEmulatedMediaParams{Features: []*emulation.MediaFeature{
		{Name: "prefers-color-scheme", Value: scheme}, {Name: "prefers-reduced-motion", Value: "reduce"}}})
}

func (b *tab) screenshot(name string) {
	b.Helper()
	if *screenshots == "" {
		return
	}
	png, err := chromedp.Run(b.ctx, chromedp.CaptureScreenshot())
	if err == nil {
		err = os.WriteFile(filepath.Join(*screenshots, name+".png"), png, 0o644)
	}
	if err != nil {
		b.Fatal(err)
	}
}
