package browser

import (
	"fmt"
	"strings"
	"testing"

	"github.com/chromedp/chromedp"

	"operator/store"
)

func TestReviewInPlace(t *testing.T) {
	w, b := start(t)
	source := "package client\n\n"
	for n := range 30 {
		source += fmt.Sprintf("func wait%d(attempt int) time.Duration {\n\treturn %d * time.Millisecond << attempt\n}\n", n, 100+n)
	}
	w.Write("internal/client/retry.go", source)
	w.Write("README.md", "It tries once.\n")
	w.Commit()
	const retry, last = `[data-path="internal/client/retry.go"] `, `[data-path="z/copy4.go"] `
	run := b.studio.Submit("run: sed -i 's/115 . time.Milli/250 * time.Micro/' internal/client/retry.go; echo 'It tries twice.' > README.md; "+
		"mkdir z; for n in 1 2 3 4; do cp internal/client/retry.go z/copy$n.go; done", "permissions", "all", "title", "Retry with backoff")
	w.WaitStatus(run, store.Completed)
	b.resize(1440, 860)
	b.visit("/runs/" + run)
	b.click("#p-head a", "Changes")
	b.see(retry+".add mark", "Microsecond")
	b.click(retry+".gap button", "↑ More")
	b.see(retry+`[data-n="27"]`, "wait8")

	b.click(retry+`.add a`, "")
	b.fill("#p-comment textarea", "Too short.")
	b.click(retry+`[data-n="50"] a`, "")
	b.seeCount(".diff .chosen", "", 2)
	b.reload()
	b.seeValue("#p-comment textarea", "Too short.")
	b.seeCount(".diff .chosen", "", 2)
	b.click(`[data-path="README.md"] button`, "Viewed")
	b.see(`[data-viewed] details:not([open])`, "README.md")
	b.click("#p-comment button", "Comment")
	b.see(retry+".comment", "lines 49-50")
	b.seeNo(".diff .chosen")
	b.click(retry+`.del a`, "")
	for _, width := range []int64{390, 1440} {
		for _, scheme := range []string{"dark", "light"} {
			b.resize(width, 860)
			b.colourScheme(scheme)
			b.screenshot(fmt.Sprint("review-", width, "-", scheme))
		}
	}
	b.click("#p-comment a", "Cancel")

	b.seeNo(last + ".hk")
	b.click("#p-tree a", "copy4.go")
	b.see(last+".hk", "func")
	b.click(last+"button", "Revert")
	b.seeCount(".diffed", "", 5)
	if w.Exists("z/copy4.go") {
		t.Error("the reverted file is still there")
	}
	b.click("#p-scope button", "Mark reviewed")
	b.see("#p-changes", "Nothing has changed since")
	b.fill("#p-prompt", "run: sed -i '1i // Package client retries.' internal/client/retry.go")
	b.click("#p-buttons button", "Resume")
	b.see(retry+".add", "Package client retries")
	b.see(retry+".comment", "lines 50-51")
	b.seeCount(".diffed", "", 1)
	b.seeCount("#p-log .turn-end", "", 2)

	w.Run("ctl", "comment", run, "internal/client/retry.go:90", "Far from any change.").Want(0)
	b.see(retry+".comment", "by terminal")
	w.Run("ctl", "viewed", run, "README.md", "--undo").Want(0)
	w.Run("ctl", "changes", run, "internal/client/retry.go", "--changes", "review", "--context", "9").Want(0, "+// Package client retries.", "wait2(")

	b.disableScripts()
	b.resize(390, 860)
	b.do(chromedp.Reload())
	b.click(retry+".add a", "")
	b.see("#line", "Package client")
	b.fill("#p-comment textarea", "Say how often.")
	b.click("#p-comment button", "Comment")
	b.see(".comment:target", "Say how often.")
	b.click("#p-thumb button", "Send 3 comments")
	b.screenshot("review-send")
	b.click("#p-revise button", "Send to the agent")
	b.see("#p-log .prompt", "retry.go:50-51")
	w.WaitStatus(run, store.Completed)

	w.Run("ctl", "comment", run, "README.md:1", "--side", "old", "Keep this.").Want(0)
	w.Run("ctl", "comments", run, "--send", "--prompt", "Reply with exactly: noted").Want(0, "noted")
	if listed := w.Run("ctl", "comments", run).Want(0, "> It tries once.").String(); strings.Contains(listed, "not sent") {
		t.Errorf("a comment is still unsent: %s", listed)
	}
	w.Run("ctl", "revert", run, "README.md").Want(0)
	contains(t, w.Read("README.md"), "once")
}
