package browser

import (
	"fmt"
	"strings"
	"testing"

	"github.com/chromedp/cdproto/input"
	"github.com/chromedp/chromedp"

	"operator/e2e/rig"
	"operator/store"
)

// The visible part of a phone's screen, without and with its keyboard.
const phoneWidth, phoneHeight, aboveKeyboard = 390, 664, 360

func (b *tab) asPhone(height int64) {
	b.Helper()
	b.do(chromedp.EmulateViewport(phoneWidth, height, chromedp.EmulateMobile, chromedp.EmulateTouch))
}

func (b *tab) tap(selector, text string) {
	b.Helper()
	x, y := b.aim(selector, text)
	call(b, input.DispatchTouchEvent, input.DispatchTouchEventParams{Type: input.DispatchTouchEventTypeTouchStart, TouchPoints: []*input.TouchPoint{{X: x, Y: y}}})
	call(b, input.DispatchTouchEvent, input.DispatchTouchEventParams{Type: input.DispatchTouchEventTypeTouchEnd, TouchPoints: []*input.TouchPoint{}})
}

// awkward lists what a thumb cannot work with. Links within a sentence and a diff's lines are as high as their text.
const awkward = `(() => {
	const found = [document.documentElement, ...document.querySelectorAll('main, .scroller, .pinned')]
		.filter(e => e.scrollWidth > e.clientWidth).map(e => e.tagName + '.' + e.className + ' scrolls sideways');
	for (const e of document.querySelectorAll('a, button, summary, select, textarea, input')) {
		if (!e.checkVisibility({visibilityProperty: true}) || e.matches('p a, .diff a')) continue;
		const name = e.tagName + '#' + e.id + '.' + e.className + ' ' + (e.name || e.textContent.trim().slice(0, 30)), {width, height} = (e.closest('label') ?? e).getBoundingClientRect();
		if (Math.min(width, height) < 43.5) found.push(name + ' is ' + Math.round(width) + ' by ' + Math.round(height));
		if (e.matches('select, textarea, input:not([type=checkbox], [type=radio], [type=file])') && parseFloat(getComputedStyle(e).fontSize) < 16) found.push(name + ' zooms on focus');
	}
	return [...new Set(found)];
})()`

// handy checks the screen as it is, and that each of the selectors is in sight, uncovered, in its lower half.
func (b *tab) handy(name string, inReach ...string) {
	b.Helper()
	for _, scheme := range []string{"dark", "light"} {
		if *screenshots != "" {
			b.colourScheme(scheme)
			b.screenshot("phone-" + name + "-" + scheme)
		}
	}
	for _, selector := range inReach {
		b.until(matching(selector, "") + `.some(e => (box => box.bottom <= innerHeight && box.bottom > innerHeight / 2 &&
			e.contains(document.elementFromPoint(box.x + box.width / 2, box.y + box.height / 2)))(e.getBoundingClientRect()))`)
	}
	for _, finding := range eval[[]string](b, awkward) {
		b.Errorf("%s: %s", name, finding)
	}
}

func TestOneThumb(t *testing.T) {
	w, b := start(t)
	const folder = "services/billing/internal/adapters/payment_providers/"
	const file = folder + "subscription_renewal_webhook_handler.go"
	var source strings.Builder
	for n := range 14 {
		fmt.Fprintf(&source, "func renew%d(ctx context.Context, subscription *billing.Subscription, attempt int) error {\n\treturn retry(ctx, %d*time.Millisecond<<attempt)\n}\n", n, 100+n)
	}
	w.Write(file, source.String())
	w.Commit()
	review := b.studio.Submit("run: cd "+folder+"; sed -i 's/10\\([28]\\).time.Milli/25\\1*time.Micro/' *.go; for n in $(seq 11); do echo package providers > provider_${n}_integration_test.go; done",
		"permissions", "all", "worktree", "true", "title", "Retry failed subscription renewals with exponential backoff")
	w.WaitStatus(review, store.Completed)
	waiting := b.studio.Submit("write: "+file+" package providers // "+strings.Repeat("a long line ", 12), "title", "Replace the renewal handler of every payment provider")
	w.WaitRequest(waiting)

	b.asPhone(phoneHeight)
	b.visit("/inbox")
	b.see(".card .del", "renew")
	b.handy("inbox", "[data-allow]", ".rail [data-name=inbox]")
	b.tap(".card [data-open]", "")
	b.see(".pinned .card", "")
	b.handy("card", "[data-allow]", "[data-deny]", ".stop")
	if room := eval[float64](b, `document.querySelector('.once').getBoundingClientRect().top - document.querySelector('.card .io').getBoundingClientRect().top`); room < 200 {
		t.Errorf("only %.0f px of what Allow grants can be seen", room)
	}
	b.fill(".card [name=reason]", "Keep the others.")
	b.asPhone(aboveKeyboard)
	b.aim(".card [name=reason]", "")
	b.handy("card-typing", "[data-deny]")
	b.tap("[data-deny]", "")
	b.asPhone(phoneHeight)
	b.see("#p-buttons button", "Resume")
	b.handy("composer", "#p-prompt")
	b.fill("#p-prompt", "Reply with exactly: only the handler for renewals should change, and its tests with it")
	b.asPhone(aboveKeyboard)
	b.handy("composer-typing", "#p-prompt", "#p-buttons .solid")
	b.tap("#p-buttons button", "Resume")
	b.seeCount("#p-log .turn-end", "", 2)

	b.asPhone(phoneHeight)
	b.visit("/runs/" + review + "?view=changes")
	b.see("#p-tree a", "provider_11")
	b.handy("review", "[popovertarget=p-merge]")
	b.tap("#p-tree a", "webhook_handler")
	b.see(".add mark", "Microsecond")
	b.handy("diff")
	b.tap(`[data-path$="handler.go"] .add a`, "")
	b.fill("#p-comment textarea", "Microseconds are too short.")
	b.asPhone(aboveKeyboard)
	b.handy("comment-typing", "#p-comment textarea", "#p-comment .solid")
	b.tap("#p-comment button", "Comment")
	b.asPhone(phoneHeight)
	b.see(".comment", "too short")
	b.handy("commented", "[popovertarget=p-revise]")
	b.tap("#p-thumb button", "Send 1 comment")
	b.handy("send", "#p-revise .solid")

	b.visit("/inbox")
	b.tap("[popovertarget=more]", "")
	b.handy("more", "[data-name=devices]")
	b.tap("#more a", "Devices")
	b.see("#devices", "this device")
	b.seeNo("#more")
	b.handy("devices")
	b.tap("#dock-toggle", "")
	b.see("#d-prompt", "")
	b.handy("dock", "#d-send")
	b.asPhone(aboveKeyboard)
	b.handy("dock-typing", "#d-send")
}

func TestPairingAPhone(t *testing.T) {
	t.Parallel()
	const address = "http://desk.invalid"
	w := rig.New(t)
	studio := w.Studio("--base-url", address)
	direct := strings.NewReplacer(address, studio.URL)
	studio.SignInURL = direct.Replace(studio.SignInURL)
	desk, phone := signIn(t, studio), newProfile(t, studio)
	desk.click(".rail [data-tip=Devices]", "")
	desk.click("#pairing button", "Show a QR code")
	desk.see("#pairing svg", "")
	desk.screenshot("pairing")

	phone.asPhone(phoneHeight)
	phone.do(chromedp.Navigate(direct.Replace(eval[string](desk, `document.querySelector('[data-pairing-url]').textContent`))))
	phone.handy("pairing")
	phone.tap("button", "Sign in")
	phone.see("h1", "Inbox")
	phone.waitLive()
	desk.seeCount("[data-device-id]", "Chrome", 2)
	desk.seeNo("#pairing svg")

	var devices []store.Device
	w.Run("device", "list", "--json").Want(0).Decode(&devices)
	w.Run("device", "signout", devices[0].ID).Want(0)
	phone.see("h1", "Sign in")
	desk.seeCount("[data-device-id]", "", 1)
	w.Run("pair").Want(0, "█▄", address+"/signin?code=")
}
