// Package browser tests the built binary through headless Chromium, with real
// clicks and keys.
package browser

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/chromedp/cdproto/browser"
	"github.com/chromedp/cdproto/cdp"
	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/cdproto/input"
	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"operator/e2e/rig"
)

func TestMain(m *testing.M) {
	code := rig.Main(m)
	stopChromium()
	os.Exit(code)
}

var stopChromium = func() {}

// chromium is shared; each test gets a profile of its own in it.
var chromium = sync.OnceValues(func() (context.Context, error) {
	// The shell is the same engine without the windows' own chrome, which costs a quarter of these tests.
	program, err := exec.LookPath("chromium-headless-shell")
	if err != nil {
		program, err = exec.LookPath("chromium")
	}
	if err != nil {
		return nil, err
	}
	options := append(chromedp.DefaultExecAllocatorOptions[:], chromedp.ExecPath(program), chromedp.DisableGPU,
		chromedp.Flag("force-prefers-reduced-motion", true),                                                                      // animations are costly without a GPU
		chromedp.Flag("disable-features", "Translate,WebUIOmniboxPopup,WebUIOmniboxAimPopup,InitialWebUI,PreloadTopChromeWebUI"), // so is each window's own chrome
		chromedp.Flag("disable-quic", true), chromedp.Flag("disable-component-update", true), chromedp.Flag("no-sandbox", os.Geteuid() == 0))
	allocator, stopAllocator := chromedp.NewExecAllocator(context.Background(), options...)
	ctx, _ := chromedp.NewContext(allocator)
	stopChromium = func() {
		_ = chromedp.Cancel(ctx)
		stopAllocator()
	}
	return ctx, chromedp.Do(ctx)
})

// tab is one browser tab. Its methods end the test when they fail.
type tab struct {
	*testing.T
	ctx    context.Context
	studio *rig.Studio
}

// start runs a studio in a new World, and signs a new browser profile in by its link.
func start(t *testing.T, options ...rig.Option) (*rig.World, *tab) {
	t.Helper()
	t.Parallel()
	w := rig.New(t, options...)
	return w, signIn(t, w.Studio())
}

func signIn(t *testing.T, studio *rig.Studio) *tab {
	t.Helper()
	b := newProfile(t, studio)
	b.do(chromedp.Navigate(studio.SignInURL))
	b.waitLive()
	return b
}

func newProfile(t *testing.T, studio *rig.Studio) *tab {
	t.Helper()
	shared, err := chromium()
	if shared == nil && os.Getenv("CI") != "true" {
		t.Skip("chromium is not on PATH; install it, for example with: apt-get install chromium")
	}
	if err != nil {
		t.Fatal(err)
	}
	return (&tab{t, shared, studio}).another(chromedp.WithNewBrowserContext())
}

// another opens a further tab, in a window of its own unless the options say otherwise.
func (b *tab) another(options ...chromedp.ContextOption) *tab {
	b.Helper()
	ctx, cancel := chromedp.NewContext(b.ctx, options...)
	if err := chromedp.Do(ctx); err != nil {
		b.Fatal(err)
	}
	next := &tab{b.T, ctx, b.studio}
	var reading sync.WaitGroup
	messages := chromedp.Console(ctx)
	reading.Go(func() {
		for m, err := range messages {
			if err == nil && (m.IsException() || m.Source == "security") {
				b.Errorf("the page reported: %s", m)
			}
		}
	})
	b.Cleanup(func() {
		cancel()
		reading.Wait()
	})
	next.resize(1440, 900)
	return next
}

func (b *tab) do(steps ...chromedp.Action[chromedp.Void]) {
	b.Helper()
	ctx, cancel := context.WithTimeout(b.ctx, rig.Patience)
	defer cancel()
	if err := chromedp.Do(ctx, steps...); err != nil {
		b.Fatal(err)
	}
}

func call[P, R any](b *tab, command cdp.Command[P, R], params P) {
	b.Helper()
	if _, err := chromedp.Call(b.ctx, command, params); err != nil {
		b.Fatal(err)
	}
}

// script fills each %s of a JavaScript expression with an argument as JSON.
func script(expression string, args ...any) string {
	for i, arg := range args {
		text, _ := json.Marshal(arg)
		args[i] = string(text)
	}
	return fmt.Sprintf(expression, args...)
}

func try[T any](b *tab, expression string) (T, error) {
	ctx, cancel := context.WithTimeout(b.ctx, rig.Patience)
	defer cancel()
	return chromedp.Run(ctx, chromedp.Evaluate[T](expression, chromedp.EvalAwaitPromise))
}

func eval[T any](b *tab, expression string) T {
	b.Helper()
	value, err := try[T](b, expression)
	if err != nil {
		b.Fatalf("%s: %v", expression, err)
	}
	return value
}

// until waits for an expression to be true, through any navigation.
func (b *tab) until(expression string) {
	b.Helper()
	for start := time.Now(); ; time.Sleep(min(10*time.Millisecond+time.Since(start)/5, 200*time.Millisecond)) {
		ok, err := try[bool](b, "!!("+expression+")")
		if ok {
			return
		}
		if time.Since(start) > rig.Patience {
			text, _ := try[string](b, "location.href + '\\n' + document.body.innerText.slice(-1500).replace(/\\n+/g, ' | ')")
			b.Fatalf("never true (%v): %s\n%s", err, expression, text)
		}
	}
}

// matching is an expression for the visible elements that match a selector and hold a text.
func matching(selector, text string) string {
	return script(`[...document.querySelectorAll(%s)].filter(e => e.checkVisibility({visibilityProperty: true}) && e.textContent.includes(%s))`, selector, text)
}

func (b *tab) see(selector, text string) {
	b.Helper()
	b.until(matching(selector, text) + ".length")
}

func (b *tab) seeCount(selector, text string, n int) {
	b.Helper()
	b.until(fmt.Sprint(matching(selector, text), ".length === ", n))
}

func (b *tab) seeNo(selector string) { b.Helper(); b.seeCount(selector, "", 0) }

func (b *tab) seeValue(selector, value string) {
	b.Helper()
	b.until(script(`document.querySelector(%s).value === %s`, selector, value))
}

func (b *tab) attribute(selector, name string) string {
	b.Helper()
	b.see(selector, "")
	return eval[string](b, script(`document.querySelector(%s).getAttribute(%s)`, selector, name))
}

func (b *tab) click(selector, text string) {
	b.Helper()
	b.do(chromedp.MouseClickXY(b.aim(selector, text)))
}

// aim returns the middle of the first such element, once it has come to rest and nothing covers it,
// and a click there would not be the second of a double click, which the page ignores.
func (b *tab) aim(selector, text string) (x, y float64) {
	b.Helper()
	b.until(`(e => {
		e.scrollIntoView({block: 'nearest', inline: 'nearest'});
		const box = e.getClientRects()[0], before = String(window.aim);
		window.aim = [box.x + box.width / 2, box.y + box.height / 2];
		onpointerup = event => window.lifted = event;
		const double = window.lifted && performance.now() - lifted.timeStamp < 550 && Math.hypot(lifted.x - aim[0], lifted.y - aim[1]) <= 24;
		return !e.disabled && !double && before === String(aim) && e.contains(document.elementFromPoint(...aim));
	})(` + matching(selector, text) + `[0])`)
	aim := eval[[2]float64](b, "aim")
	return aim[0], aim[1]
}

// fill replaces a field's text.
func (b *tab) fill(selector, text string) {
	b.Helper()
	b.until(`(e => { e.focus(); e.select(); return e === document.activeElement; })(` + matching(selector, "") + `[0])`)
	call(b, input.InsertText, input.InsertTextParams{Text: text})
}

func (b *tab) choose(selector, value string) {
	b.Helper()
	b.until(`(e => { e.value = ` + script("%s", value) + `; e.dispatchEvent(new Event('input', {bubbles: true})); return e.selectedIndex >= 0; })(` +
		matching(selector, "") + `[0])`)
}

// press sends each key's text with its key-down. chromedp.KeyEvent sends it
// apart, which types it even when the page has handled the key.
func (b *tab) press(keys string, modifiers ...chromedp.Modifier) {
	b.Helper()
	for _, key := range keys {
		events := kb.Encode(key)
		down, up := events[0], events[len(events)-1]
		if len(modifiers) == 0 || modifiers[0] == chromedp.ModifierShift {
			down.Text = events[1].Text
		}
		chromedp.KeyModifiers(modifiers...)(down)
		call(b, input.DispatchKeyEvent, *down)
		call(b, input.DispatchKeyEvent, *up)
	}
}

func (b *tab) resize(width, height int64) { b.Helper(); b.do(chromedp.EmulateViewport(width, height)) }

func (b *tab) setWindow(state browser.WindowState) {
	b.Helper()
	window, err := chromedp.Call(b.ctx, browser.GetWindowForTarget, browser.GetWindowForTargetParams{})
	if err != nil {
		b.Fatal(err)
	}
	call(b, browser.SetWindowBounds, browser.SetWindowBoundsParams{WindowID: window.WindowID, Bounds: &browser.Bounds{WindowState: state}})
}

func (b *tab) disableScripts() {
	b.Helper()
	call(b, emulation.SetScriptExecutionDisabled, emulation.SetScriptExecutionDisabledParams{Value: true})
}

func (b *tab) open(path string) { b.Helper(); b.do(chromedp.Navigate(b.studio.URL + path)) }

func (b *tab) visit(path string) { b.Helper(); b.open(path); b.waitLive() }

func (b *tab) reload() { b.Helper(); b.do(chromedp.Reload()); b.waitLive() }

func (b *tab) waitLive() {
	b.Helper()
	b.until(`document.querySelector('[data-connection]').textContent === 'Live'`)
}

func (b *tab) openDock() { b.Helper(); b.click("#dock-toggle", ""); b.see("#d-prompt", "") }

// say sends a message from the dock, and waits until the server has taken it.
func (b *tab) say(text string) {
	b.Helper()
	b.fill("#d-prompt", text)
	b.press(kb.Enter)
	b.seeValue("#d-prompt", "")
	b.see("#d-facts", "")
}

// turnsEnded waits until the dock shows the end of n turns, and is ready for the next.
func (b *tab) turnsEnded(n int) {
	b.Helper()
	b.seeCount("#dock .turn-end", "", n)
	b.see("#d-send", "Send")
}

func (b *tab) dockRun() string { b.Helper(); return b.attribute("#d-facts", "data-run-id") }

func (b *tab) pageRun() string {
	b.Helper()
	b.see("#p-head", "")
	return path.Base(eval[string](b, "location.pathname"))
}

func row(runID, status string) string {
	return fmt.Sprintf("#main [data-run-id=%s][data-status=%s]", runID, status)
}

func contains(t *testing.T, text, part string) {
	t.Helper()
	if !strings.Contains(text, part) {
		t.Errorf("%q is not in:\n%s", part, text)
	}
}
