package browser

import (
	"strings"
	"testing"

	"github.com/chromedp/chromedp"

	"operator/e2e/mock"
	"operator/e2e/rig"
	"operator/store"
)

func TestIntoAndOutOfTheSandbox(t *testing.T) {
	w, b := start(t)
	b.openDock()
	b.say("run: touch outside")
	b.see("#dock .card", "touch outside")

	// The live turn keeps its side, and the control does not fall back to it.
	b.click("#d-sandbox", "")
	b.see("#d-mode[data-crossing] .amber", "In force: Always ask, until the next turn")
	b.see("#d-sandbox:checked", "")
	b.screenshot("sandbox-crossing")
	b.click("#dock [data-allow]", "")
	b.turnsEnded(1)
	b.seeNo("#d-mode .amber")
	b.say("run: touch inside")
	b.turnsEnded(2)
	b.seeCount("#dock .turn-end [data-confined]", "", 1)
	if !w.Exists("inside") {
		t.Error("the confined command did not run")
	}

	// One box gives way to the other, and none is ask.
	run := b.dockRun()
	for _, step := range []struct {
		box  string
		mode store.Mode
	}{{"#d-auto", store.ModeAll}, {"#d-sandbox", store.ModeSandbox}, {"#d-sandbox", store.ModeAsk}} {
		b.click(step.box, "")
		w.WaitRun(run, "its mode is "+string(step.mode), func(s store.RunState) bool { return s.Run.Permissions == step.mode })
	}
	b.seeNo("#d-mode :checked")
	b.say("run: touch again")
	b.see("#dock .card", "touch again")
}

func TestAHostIsRememberedAndAServerGetsNoCookie(t *testing.T) {
	t.Parallel()
	w := rig.New(t)
	w.Setenv("HTTP_PROXY", mock.StartRegistry(t))
	b := signIn(t, w.Studio())
	w.Write("serve.pl", `use IO::Socket;
		$s = IO::Socket::INET->new($ENV{http_proxy} =~ s,http://,,r); print $s "GET http://docs.test/ HTTP/1.0\r\n\r\n"; <$s>;
		$l = IO::Socket::INET->new(LocalAddr => "127.0.0.1:3000", Listen => 5);
		while ($c = $l->accept) { $head = ""; $head .= $_ while ($_ = <$c>) =~ /\S/; print $c "HTTP/1.0 200 OK\r\nContent-Type: text/plain\r\n\r\n$head"; close $c }`)
	b.visit("/runs/" + b.studio.Submit("run: perl serve.pl", "permissions", "sandbox"))
	b.see(".card", "docs.test")
	b.click(".card button", "this project")
	b.seeNo(".card")
	w.Run("project", "rules").Want(0, "fetch:docs.test")

	b.do(chromedp.Navigate(b.attribute(`[data-server="3000"]`, "href")))
	b.see("pre", "User-Agent")
	if head := eval[string](b, "document.body.textContent"); strings.Contains(strings.ToLower(head), "cookie") {
		t.Errorf("the server was sent:\n%s", head)
	}
}
