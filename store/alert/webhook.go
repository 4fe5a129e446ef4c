package alert

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	webhooks "github.com/standard-webhooks/standard-webhooks/libraries/go"

	"operator/store"
	"operator/store/transcript"
)

// Webhook is a [notify.NAME] table. Its URL and Secret never leave the process but to be used.
type Webhook struct {
	URL, Secret string
	Format      store.AlertFormat
	Events      []store.AlertEvent
}

// CheckURL refuses what cannot be called, without quoting it.
func CheckURL(address string) error {
	if u, err := url.Parse(address); err != nil || u.Scheme != "http" && u.Scheme != "https" || u.Hostname() == "" || strings.Contains(address, " ") {
		return errors.New(`it is not a URL; write it like "https://example.com/hook"`)
	}
	return nil
}

// CheckSecret refuses what cannot sign, without quoting it.
func CheckSecret(secret string) error {
	if len(signers(secret)) == 0 {
		return errors.New(`it is empty, or starts with whsec_ and does not go on in base64; make one with: echo "whsec_$(openssl rand -base64 32)"`)
	}
	return nil
}

// signers has two for a secret that may be either base64 or plain text. A receiver needs only one signature to match.
func signers(secret string) (all []*webhooks.Webhook) {
	if signer, err := webhooks.NewWebhook(secret); err == nil {
		all = append(all, signer)
	}
	if signer, err := webhooks.NewWebhookRaw([]byte(secret)); err == nil && !strings.HasPrefix(secret, "whsec_") {
		all = append(all, signer)
	}
	return all
}

func (s *Sender) call(ctx context.Context, hook Webhook, a store.Alert, link string) store.Receipt {
	body, header := formats[hook.Format](a, link)
	now := time.Now()
	header.Set("User-Agent", "Operator")
	header.Set(webhooks.HeaderWebhookID, a.ID)
	header.Set(webhooks.HeaderWebhookTimestamp, strconv.FormatInt(now.Unix(), 10))
	var signatures []string
	for _, signer := range signers(hook.Secret) {
		signature, _ := signer.Sign(a.ID, now, body) // an HMAC cannot fail
		signatures = append(signatures, signature)
	}
	if signatures != nil {
		header.Set(webhooks.HeaderWebhookSignature, strings.Join(signatures, " "))
	}
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, hook.URL, bytes.NewReader(body))
	if err != nil {
		return store.Receipt{Problem: "Its URL cannot be read."}
	}
	req.Header = header
	res, err := s.open.Do(req)
	receipt := receiptFor(res, err)
	receipt.Rejected = err == nil && slices.Contains([]int{http.StatusBadRequest, http.StatusRequestEntityTooLarge, http.StatusUnprocessableEntity}, res.StatusCode)
	return receipt
}

var formats = map[store.AlertFormat]func(a store.Alert, link string) ([]byte, http.Header){
	store.FormatJSON: asJSON, store.FormatNtfy: asNtfy, store.FormatSlack: asSlack,
}

// ParseFormat reads a webhook's format.
func ParseFormat(text string) (store.AlertFormat, error) {
	if format := store.AlertFormat(strings.ToLower(text)); formats[format] != nil {
		return format, nil
	}
	return "", errors.New(`it must be "json", "ntfy" or "slack"`)
}

// message is the body of the format json.
type message struct {
	Type      store.AlertEvent `json:"type"`
	Timestamp time.Time        `json:"timestamp"`
	Data      messageData      `json:"data"`
}

type messageData struct {
	ID        string           `json:"id"`
	RunID     string           `json:"run_id,omitempty"`
	RequestID string           `json:"request_id,omitempty"`
	Link      string           `json:"link"`
	Title     string           `json:"title"`
	RunTitle  string           `json:"run_title,omitempty"`
	Detail    string           `json:"detail,omitempty"`
	Status    store.Status     `json:"status,omitempty"`
	Cause     transcript.Cause `json:"cause,omitempty"`
}

func asJSON(a store.Alert, link string) ([]byte, http.Header) {
	body, _ := json.Marshal(message{a.Event, a.CreatedAt.UTC(), messageData{a.ID, a.RunID, a.RequestID, link, a.Title, a.RunTitle, a.Detail, a.Status, a.Cause}})
	return body, http.Header{"Content-Type": {"application/json"}}
}

// asNtfy keeps an agent's words out of the headers, which ntfy takes orders from.
func asNtfy(a store.Alert, link string) ([]byte, http.Header) {
	priority := "default"
	if a.Event == store.AlertNeedsYou {
		priority = "high"
	}
	return []byte(words(a)), http.Header{"Content-Type": {"text/plain; charset=utf-8"}, "Title": {a.Title}, "Click": {link},
		"Priority": {priority}, "Tags": {string(a.Event)}, "Markdown": {"no"}}
}

type slackMessage struct {
	Text        string       `json:"text"`
	Blocks      []slackBlock `json:"blocks"`
	Mrkdwn      bool         `json:"mrkdwn"`
	UnfurlLinks bool         `json:"unfurl_links"`
	UnfurlMedia bool         `json:"unfurl_media"`
}

type slackBlock struct {
	Type string    `json:"type"`
	Text slackText `json:"text"`
}

type slackText struct {
	Type  string `json:"type"`
	Text  string `json:"text"`
	Emoji *bool  `json:"emoji,omitempty"`
}

var slackEscapes = []string{"&", "&amp;", "<", "&lt;", ">", "&gt;"}

// asSlack also parts each @ from what follows with a zero-width space, since services that imitate Slack take a bare @channel for a mention.
func asSlack(a store.Alert, link string) ([]byte, http.Header) {
	text := strings.NewReplacer(append(slices.Clone(slackEscapes), "@", "@\u200b")...).Replace(words(a))
	link = strings.NewReplacer(slackEscapes...).Replace(link)
	body, _ := json.Marshal(slackMessage{Text: a.Title + ": " + text + "\n" + link, Blocks: []slackBlock{
		{"section", slackText{Type: "mrkdwn", Text: "*<" + link + "|" + a.Title + ">*"}},
		{"section", slackText{Type: "plain_text", Text: text, Emoji: new(false)}},
	}})
	return body, http.Header{"Content-Type": {"application/json"}}
}

// words are what stands under an alert's title.
func words(a store.Alert) string {
	if text := strings.TrimSpace(a.RunTitle + "\n" + a.Detail); text != "" {
		return text
	}
	return a.RunID
}

var (
	namedToken = regexp.MustCompile(`op_[a-z2-7]{52}|\bop_(?:[a-z2-7]{16,}|[a-z2-7]{5,}…)`)
	signInCode = regexp.MustCompile(`(/signin\?code=)[A-Z2-7]+`)
)

// withoutTokens hides any of Operator's tokens and sign-in links that a command or an answer quotes, even where the line was cut in the middle of one.
func withoutTokens(text, token string) string {
	const hidden, telling = "[token]", 8
	if len(token) >= telling {
		text = strings.ReplaceAll(text, token, hidden)
		if at := strings.LastIndex(text, token[:telling]); at >= 0 && strings.HasPrefix(token, strings.TrimSuffix(text[at:], "…")) {
			text = text[:at] + hidden
		}
	}
	return signInCode.ReplaceAllString(namedToken.ReplaceAllString(text, hidden), "${1}"+hidden)
}
