package browser

import (
	"fmt"
	"net/http"
	"testing"

	"github.com/chromedp/cdproto/page"
	"github.com/chromedp/chromedp"

	"operator/e2e/rig"
	"operator/store/alert/alerttest"
)

// worker attaches to the service worker of the tab's studio.
func (b *tab) worker() *tab {
	b.Helper()
	targets, err := chromedp.Targets(b.ctx)
	for _, target := range targets {
		if target.URL == b.studio.URL+"/sw.js" {
			ctx, cancel := chromedp.NewContext(b.ctx, chromedp.WithTargetID(target.TargetID))
			b.Cleanup(cancel)
			if err = chromedp.Do(ctx); err == nil {
				return &tab{b.T, ctx, b.studio}
			}
		}
	}
	b.Fatalf("there is no service worker: %v", err)
	return nil
}

// The browser's own push service and the system's notifications are stood in for. All between them is real.
func TestAPushOpensItsCardAndOfflineShows(t *testing.T) {
	phone, dead := alerttest.New(t), alerttest.New(t)
	dead.Status.Store(http.StatusBadGateway)
	w, b := start(t, rig.Speed(3), rig.Config(fmt.Sprintf("push_hosts = [%q]\n[notify.team]\nformat = 'slack'\nevents = ['failed']\nurl = %q\n", phone.Host, dead.URL)))
	b.until("navigator.serviceWorker.controller")
	manifest, err := chromedp.Call(b.ctx, page.GetAppManifest, page.GetAppManifestParams{})
	if err != nil || len(manifest.Errors) > 0 || manifest.Manifest.Name != "Operator" || manifest.Manifest.Scope != b.studio.URL+"/" {
		t.Fatalf("the manifest is %+v, %v", manifest, err)
	}

	b.visit("/alerts")
	sub := phone.Subscription()
	eval[chromedp.Void](b, script(`Notification.requestPermission = async () => 'granted';
		PushManager.prototype.getSubscription = async () => window.subscription;
		PushManager.prototype.subscribe = async ({applicationServerKey}) =>
			window.subscription = {key: applicationServerKey, endpoint: %s, keys: {p256dh: %s, auth: %s}, toJSON() { return this; }}; 0`, sub.Endpoint, sub.P256dh, sub.Auth))
	b.click("#push-on", "")
	b.see("#push-on:disabled", "On for this browser")
	b.click("#webhooks button", "Send a test")
	b.see("[data-receiver-id=team]", "502")
	key := eval[string](b, "subscription.key")

	// The run that the person is at stays silent.
	watched := b.studio.Submit("run: until [ -e go ]; do sleep 0.05; done", "permissions", "all")
	eval[chromedp.Void](b, script(`(send => window.fetch = (to, how) => send(to, how).finally(() => window.told ||= how?.body?.get?.('shown')))(fetch); visit(%s)`, "/runs/"+watched))
	b.click("#p-prompt", "")
	b.until(script("window.told === %s", watched))
	w.Write("go", "")
	b.see("#p-head[data-status=completed]", "")
	request := w.WaitRequest(b.studio.Submit("run: echo pushed"))
	push := phone.Next().Decrypted(key)
	if push.Title != "Permission required" {
		t.Fatalf("the push is %+v", push)
	}

	eval[chromedp.Void](b.worker(), script(`(async () => {
		const fire = event => new Promise(done => { event.waitUntil = done; dispatchEvent(event); });
		let notification;
		registration.showNotification = async (title, options) => notification = {...options, close() {}};
		await fire(new PushEvent('push', {data: JSON.stringify(%s)}));
		await fire(Object.assign(new Event('notificationclick'), {notification}));
	})()`, push))
	b.see("#request [data-request-id="+request.ID+"]", "echo pushed")

	if *screenshots != "" {
		b.visit("/alerts")
		b.screenshot("alerts-wide")
		b.resize(390, 860)
		b.colourScheme("dark")
		b.screenshot("alerts-narrow")
	}
	b.studio.Stop()
	b.open("/inbox")
	b.see("h1", "Offline")
	b.screenshot("offline")
	if kept := eval[[]string](b, "caches.keys()"); len(kept) > 0 {
		t.Errorf("the worker keeps %v", kept)
	}
}
