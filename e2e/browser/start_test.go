package browser

import (
	"fmt"
	"testing"

	"operator/e2e/rig"
)

// newcomer has no git identity, and Claude Code without a login. programs are further scripts on the PATH, as names and texts in turn.
func newcomer(t *testing.T, w *rig.World, programs ...string) *tab {
	programs = append(programs, "claude", `[ "$1" = --version ] && echo 9.9.9`)
	for i := 0; i < len(programs); i += 2 {
		w.Write(w.Home+"/bin/"+programs[i], "#!/bin/sh\n"+programs[i+1])
	}
	w.Write(w.Home+"/.gitconfig", "")
	w.Setenv("PATH", w.Home+"/bin:"+w.Getenv("PATH"))
	w.Setenv("OPERATOR_TOOL", "")
	return signIn(t, w.Studio())
}

func (b *tab) screenshots(name string) {
	if *screenshots == "" {
		return
	}
	for _, width := range []int64{390, 1440} {
		for _, scheme := range []string{"dark", "light"} {
			b.resize(width, 860)
			b.colourScheme(scheme)
			b.screenshot(fmt.Sprint(name, "-", width, "-", scheme))
		}
	}
}

func TestAFirstChangeTakesFiveStepsAtMost(t *testing.T) {
	t.Parallel()
	w := rig.New(t)
	w.Write("go.mod", "module shop\n")
	w.Commit()
	b, steps := newcomer(t, w), 0
	step := func(selector, text string) {
		t.Helper()
		b.see(selector, text)
		steps++
		b.screenshots(fmt.Sprint("first-", steps))
		b.click(selector, text)
	}
	step("#first-run a", "Make a first change")
	b.see("[data-logged-out=claude]", "claude auth login")
	b.see("#first-change", "until you merge")
	if branches := w.Git("branch", "--list", "operator*"); branches != "" {
		t.Errorf("before it was asked to, it made %s", branches)
	}
	step("#first-change button", "Start in the sandbox")
	b.see("#p-head", "Check passed")
	b.seeCount("#p-log .turn-end [data-confined]", "", 2)
	step("#p-head .solid", "Review changes")
	b.see(".diff .add", "Hello")
	b.seeCount("#main", "Check's files changed", 0)
	if status := w.Git("status", "--porcelain", "--ignored"); status != "" {
		t.Errorf("before the merge, the checkout has %s", status)
	}
	step("#p-review .solid", "Merge")
	b.see("[data-worktree=merged]", "")
	contains(t, w.Read("hello-operator.txt"), "Hello")
	if steps > 5 {
		t.Errorf("it took %d steps", steps)
	}

	if b.studio.Get("/").Find("#first-run").Length() > 0 {
		t.Error("the first screen stays although there is work")
	}
	if check := b.studio.Get("/start?tool=claude").Find("#first-change [name=check]").AttrOr("value", ""); check != "go test ./..." {
		t.Errorf("a Go module is offered the check %q", check)
	}
}

func TestAFirstChangeWithoutGitOrASandbox(t *testing.T) {
	t.Parallel()
	w := rig.New(t)
	b := newcomer(t, w, "bwrap", "echo 'no namespaces here' >&2; exit 1")
	b.see("#first-run", "There is no sandbox")
	b.click("#first-run a", "")
	b.see("#first-change", "changes this folder itself")
	b.see("#first-change", "no namespaces here")
	b.screenshots("first-bare")
	contains(t, b.studio.Get("/start?cwd=~").Find("form .problem").Text(), "holds your home directory")
	b.click("#first-change button", "Start without the sandbox")
	b.see(".card", "hello-operator.txt")
	if w.Exists("hello-operator.txt") {
		t.Error("the file was written unasked")
	}
}
