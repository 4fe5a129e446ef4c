package config

import (
	"errors"
	"fmt"
	"net/url"
	"regexp"
	"unicode/utf8"

	"operator/store"
	"operator/store/alert"
)

// The length is not in the pattern: counting Unicode classes would cost every process megabytes.
var webhookName = regexp.MustCompile(`^[\pL\d][\pL\d_-]*$`)

// webhook sets a key of a [notify.NAME] table.
func webhook(set func(hook *alert.Webhook, v value) error) func(*Config, string, value) error {
	return func(c *Config, name string, v value) error {
		hook, known := c.Webhooks[name]
		if !known {
			hook = alert.Webhook{Format: store.FormatJSON, Events: store.AlertEvents}
		}
		switch {
		case !webhookName.MatchString(name) || utf8.RuneCountInString(name) > 64:
			return errors.New("a webhook's name is up to 64 letters, digits, - and _")
		case v.kind != kindString && v.kind != kindList: // its text is not quoted, since it may be a secret
			return errors.New("it is not a string; put it in quotes")
		}
		if err := set(&hook, v); err != nil {
			return err
		}
		if c.Webhooks == nil {
			c.Webhooks = map[string]alert.Webhook{}
		}
		c.Webhooks[name] = hook
		return nil
	}
}

func webhookText(set func(hook *alert.Webhook, text string) error) func(*Config, string, value) error {
	return webhook(func(hook *alert.Webhook, v value) error {
		return text(func(_ *Config, _, text string) error { return set(hook, text) })(nil, "", v)
	})
}

func setWebhookURL(hook *alert.Webhook, address string) error {
	hook.URL = address
	return alert.CheckURL(address)
}

func setWebhookSecret(hook *alert.Webhook, secret string) error {
	hook.Secret = secret
	return alert.CheckSecret(secret)
}

func setWebhookFormat(hook *alert.Webhook, format string) (err error) {
	hook.Format, err = alert.ParseFormat(format)
	return err
}

func setWebhookEvents(hook *alert.Webhook, v value) (err error) {
	hook.Events, err = store.ParseAlertEvents(v.texts())
	return err
}

// texts are a list's items, or the value alone.
func (v value) texts() (texts []string) {
	if v.kind != kindList {
		return []string{v.text}
	}
	for _, item := range v.items {
		texts = append(texts, item.text)
	}
	return texts
}

func setPushHosts(c *Config, _ string, v value) error {
	for _, host := range v.texts() {
		if u, err := url.Parse("https://" + host); err != nil || u.Host != host || u.Hostname() == "" {
			return fmt.Errorf(`%q is not a host; write a list like ["push.internal", "10.0.0.5:8080"]`, host)
		}
	}
	c.PushHosts = v.texts()
	return nil
}

// secretKey finds where a line goes on with a webhook's URL or secret, however badly it is written.
var secretKey = regexp.MustCompile(`(?i)\b(url|secret)\b["']?\s*=?|whsec_`)

// withoutSecrets cuts a line that is to be quoted.
func withoutSecrets(line string) string {
	if at := secretKey.FindStringIndex(line); at != nil {
		return line[:at[1]] + " …"
	}
	return line
}
