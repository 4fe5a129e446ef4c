package command

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"operator/e2e/rig"
	"operator/store"
	"operator/store/alert/alerttest"
)

func TestAlerts(t *testing.T) {
	hook, phone := alerttest.New(t), alerttest.New(t)
	w := world(t, rig.Speed(4), rig.Config(fmt.Sprintf("push_hosts = [%q]\n[notify.ci]\nurl = %q\nsecret = %q\n", phone.Host, hook.URL, alerttest.Secret)))

	// A command needs no studio, and has sent its alert when it exits.
	w.Write("a.txt", "a\n")
	w.Commit()
	run := reported(w, 0, "agent", "demo", "write: b.txt b", "--worktree", "--permissions", "all")
	equal(t, "calls", hook.Unread(), 1)
	m := hook.Next().Verified()
	equal(t, "the alert", m.Type+" "+m.Data["run_id"], "ready_for_review "+run.ID)

	hook.Status.Store(http.StatusInternalServerError)
	failed := w.Run("agent", "demo", "fail: broken").Want(1, "cannot deliver an alert", "answered 500")
	first := hook.Next()
	tested := w.Run("alert", "test").Want(1, "did not reach ci")
	equal(t, "a secret in the output", strings.Contains(failed.String()+tested.String(), "hush-hush"), false)
	w.Run("alert", "list").Want(0, "Failing: It answered 500")
	w.Run("db", "backup", w.Path("backup")).Want(0)

	// The studio takes over what is left, with its own address in the link.
	for hook.Status.Store(0); hook.Unread() > 0; {
		hook.Next()
	}
	s := w.Studio()
	m = hook.Next().Verified()
	equal(t, "the second try", m.Type+" "+m.Data["id"]+" "+m.Data["link"], "failed "+first.Header.Get("Webhook-Id")+" "+s.URL+"/runs/"+m.Data["run_id"])

	sub := phone.Subscription()
	s.Act("/alerts/devices", "endpoint", sub.Endpoint, "p256dh", sub.P256dh, "auth", sub.Auth)
	w.Run("alert", "events", "needs_you").Want(0, "needs_you")
	request := w.WaitRequest(s.Submit("run: true"))
	equal(t, "the push's page", phone.Next().Decrypted(s.Get("/alerts").Find("#push-on").AttrOr("data-key", "")).Path, "/requests/"+request.ID)
	s.Stop()

	w.Run("db", "restore", w.Path("backup"), "--force").Want(0)
	var receivers []store.Receiver
	w.Run("alert", "list", "--json").Want(0).Decode(&receivers)
	equal(t, "receivers, and what waits after a restore", fmt.Sprint(len(receivers), receivers[0].Waiting), "1 0")
}
