package handlers

import (
	"net/http"
	"strings"
	"testing"

	"operator/store"
	"operator/store/alert"
	"operator/store/alert/alerttest"
)

func TestAlertsPage(t *testing.T) {
	s, hook, phone := newSite(t, ""), alerttest.New(t), alerttest.New(t)
	s.server.alerts = alert.New(s.store, alert.Options{Source: "here", DefaultURL: s.url, PushHosts: []string{phone.Host},
		Webhooks: map[string]alert.Webhook{"chat": {URL: hook.URL, Secret: alerttest.Secret, Format: store.FormatJSON, Events: store.AlertEvents}}})
	s.must(s.server.alerts.Register(t.Context()))
	_, viewer, err := s.store.CreateToken(t.Context(), "second", store.Viewer, 0)
	s.must(err)
	asViewer := func(method, path string, fields ...string) reply {
		req := s.request(method, path, fields...)
		req.Header.Set("Authorization", "Bearer "+viewer)
		return s.send(req)
	}

	hook.Status.Store(http.StatusForbidden)
	refused := s.post("/alerts/chat/test").want(http.StatusServiceUnavailable, cause("did not reach chat. It answered 403"))
	page := s.get("/alerts").want(http.StatusOK, `[data-receiver-id=chat][data-failures="1"]:contains("Failing")`, `#webhooks:contains("base_url")`)
	for _, secret := range []string{hook.Host, "hush-hush", alerttest.Secret} {
		if strings.Contains(page.body+refused.body, secret) {
			t.Errorf("a page shows %s", secret)
		}
	}
	hook.Status.Store(0)
	s.post("/alerts/chat/test").want(http.StatusSeeOther)
	s.get("/alerts").want(http.StatusOK, `[data-receiver-id=chat]:contains("Working")`)
	asViewer(http.MethodGet, "/alerts").want(http.StatusOK).lacks("[data-receiver-id], #webhooks *")
	asViewer(http.MethodPost, "/alerts/chat/test").want(http.StatusForbidden)

	sub := phone.Subscription()
	subscribe := func(endpoint, auth string) reply {
		return asViewer(http.MethodPost, "/alerts/devices", "endpoint", endpoint, "p256dh", sub.P256dh, "auth", auth)
	}
	subscribe(hook.URL, sub.Auth).want(http.StatusUnprocessableEntity, cause("https URL"))
	subscribe(phone.URL, "short").want(http.StatusUnprocessableEntity, cause("keys"))
	subscribe(phone.URL, sub.Auth).want(http.StatusSeeOther)
	device := subscribe(phone.URL, sub.Auth).want(http.StatusSeeOther).header.Get("Operator-Receiver-Id")
	asViewer(http.MethodPost, "/alerts/"+device+"/test").want(http.StatusSeeOther)
	if push := phone.Next().Decrypted(page.Find("#push-on").AttrOr("data-key", "")); push.Path != "/alerts" {
		t.Errorf("the test is %+v", push)
	}

	asViewer(http.MethodPost, "/alerts/events", "events", "soon").want(http.StatusUnprocessableEntity, cause("not an event"))
	asViewer(http.MethodPost, "/alerts/events", "events", "failed").want(http.StatusSeeOther)
	asViewer(http.MethodGet, "/alerts").want(http.StatusOK, "[value=failed][checked]").lacks("[value=finished][checked]")
	s.get("/alerts").want(http.StatusOK, "[value=finished][checked]", `[data-receiver-id=`+device+`]:contains("second")`)
	s.post("/alerts/chat/delete").want(http.StatusConflict, cause("config.toml"))
	s.post("/alerts/" + device + "/delete").want(http.StatusSeeOther)
	s.get("/alerts").lacks("#push-devices [data-receiver-id]")
}
