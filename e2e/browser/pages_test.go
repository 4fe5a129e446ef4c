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
	w.Commit()
	s.Act("/tickets/open", "project", w.Project)
	ticket, _ := s.Get("/tickets").Find(`[data-ticket-id]:contains("Retry failed calls")`).Attr("data-ticket-id")
	review := path.Base(s.Act("/tickets/" + ticket + "/launch").Header.Get("Location"))
	agent := s.Submit("write: client.go const maxAttempts = 3\nrun: echo ok 12 tests\n"+richReply, "permissions", "all", "title", "Retry failed calls with backoff")
	failed := s.Submit("fail: The model API answered 429: the rate limit is reached.", "title", "Upgrade the Postgres driver")
	flow := s.Submit("Audit this repository.", "kind", "flow", "max_ops", "1")
	wide := s.Submit(widePlan(28, "run: go vet ./..."), "kind", "flow", "max_ops", "30", "max_concurrent", "1", "title", "Vet every package")
	waiting := s.Submit("write: client.go const maxAttempts = 8", "title", "Raise the retry limit")
	schedule := s.Act("/schedules", "name", "Nightly dependency check", "prompt", "Reply with exactly: fine", "cron", "0 3 * * 1-5", "zone", "Europe/Paris")
	s.Act("/schedules/" + schedule.Header.Get("Operator-Schedule-Id") + "/trigger")
	for _, run := range []string{review, agent, failed, flow} {
		w.WaitStatus(run, store.Completed, store.Failed)
	}
	w.WaitRequest(wide)
	w.WaitRequest(waiting)
	settled, _ := s.Get("/runs/" + agent).Find("[data-request-id]").Attr("data-request-id")
	return map[string]string{
		"overview": "/", "fleet": "/fleet", "search": "/fleet?q=idempotent", "new-flow": "/fleet?new=flow", "new-play": "/fleet?new=play",
		"inbox": "/inbox", "request": "/requests/" + settled, "tools": "/tools", "runners": "/runners",
		"tickets": "/tickets", "schedules": "/schedules?new=agent&every=6h", "missing": "/runs/run_none",
		"schedule": "/schedules/" + schedule.Header.Get("Operator-Schedule-Id"),
		"run":      "/runs/" + agent, "details": "/runs/" + agent + "?view=details", "failed": "/runs/" + failed, "card": "/runs/" + waiting,
		"changes": "/runs/" + review + "?view=changes", "flow": "/runs/" + flow, "wide-flow": "/runs/" + wide,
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
			if audited {
				for _, finding := range eval[[]string](b, seriousFindings) {
					t.Errorf("%s: %s", label, finding)
				}
			}
		}
	}
	inspect("empty")
	for name, path := range populate(w, b) {
		eval[chromedp.Void](b, script("visit(%s)", path)) // as a link does, so that axe stays loaded
		b.until(script("location.pathname + location.search === %s", path))
		inspect(name)
	}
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
