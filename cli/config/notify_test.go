package config

import (
	"fmt"
	"strings"
	"testing"
)

func TestWebhooks(t *testing.T) {
	c, _, err := load(t, `push_hosts = ["push.internal:8080"]
[notify.all]
url = " https://example.com/a "
[notify.some]
format = "Slack"
events = ["Needs you", "budget", "ready-for-review"]
url = "http://example.com/b"
secret = "plain"`)
	const want = "map[all:{https://example.com/a  json [needs_you finished failed ready_for_review limit]} " +
		"some:{http://example.com/b plain slack [needs_you ready_for_review limit]}] [push.internal:8080]"
	if got := fmt.Sprint(c.Webhooks, c.PushHosts); err != nil || got != want {
		t.Errorf("got %s, %v", got, err)
	}
	for text, want := range map[string]string{
		"[notify.a]\nformat = 'ntfy'":           `:1: notify.a: it needs url`,
		"[notify.a]\nurl = 'ntfy.sh/4242'":      `:2: notify.a.url: it is not a URL`,
		"[notify.a]\nurl = https://a/4242":      `:2: url = …: this is not TOML`,
		"[notify.a]\nsecret = 4242":             `notify.a.secret: it is not a string`,
		"[notify.a]\nsecret = 'whsec_4242!'":    `notify.a.secret: it is empty, or starts`,
		"[notify.a]\nformat = 'xml'":            `"json", "ntfy" or "slack"`,
		"[notify.a]\nevents = ['done']":         `"done" is not an event`,
		"[notify.'a b']\nurl = 'http://a/4242'": `a webhook's name`,
		"[notify]\nurl = 'http://a/4242'":       `it must be a table`,
		"push_hosts = ['https://a']":            `is not a host`,
	} {
		c, _, err := load(t, text)
		if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(strings.TrimPrefix(err.Error(), c.File()), "4242") {
			t.Errorf("%q gives %v, want %q and no secret", text, err, want)
		}
	}
}
