package alert

import (
	"cmp"
	"context"
	"crypto/ecdh"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strings"
	"time"

	webpush "github.com/SherClockHolmes/webpush-go"

	"operator/store"
	"operator/store/internet"
	"operator/store/transcript"
)

const (
	maxEndpoint = 2048
	// pushKept is how long a push service keeps a push for a device that is off.
	pushKept = 24 * time.Hour
	// burstLines is how many alerts of a burst are named.
	burstLines = 4
)

// Subscribe has the actor's alerts pushed to a browser, as store.AddDevice does, and returns the device's id.
func (s *Sender) Subscribe(ctx context.Context, signIn, name string, sub store.Subscription) (string, error) {
	u, err := s.checkEndpoint(sub.Endpoint)
	if err != nil {
		return "", err
	}
	point, auth := decodeKey(sub.P256dh), decodeKey(sub.Auth)
	if _, err := ecdh.P256().NewPublicKey(point); err != nil || len(auth) != 16 {
		return "", store.Refuse(store.Invalid, "p256dh and auth must be the keys of a push subscription, in base64.")
	}
	sub.P256dh, sub.Auth = base64.RawURLEncoding.EncodeToString(point), base64.RawURLEncoding.EncodeToString(auth)
	return s.store.AddDevice(ctx, s.self, signIn, cmp.Or(name, u.Hostname()), sub)
}

func decodeKey(text string) []byte {
	key, err := base64.RawURLEncoding.DecodeString(strings.NewReplacer("+", "-", "/", "_", "=", "").Replace(text))
	if err != nil {
		return nil
	}
	return key
}

// checkEndpoint refuses early what the guarded client would refuse later. A name is not looked up, since its answer may change.
func (s *Sender) checkEndpoint(endpoint string) (*url.URL, error) {
	u, err := url.Parse(endpoint)
	if err != nil || len(endpoint) > maxEndpoint || transcript.Clean(endpoint) != endpoint || u.Hostname() == "" || u.User != nil ||
		u.Scheme != "https" && (u.Scheme != "http" || !s.listed(u)) {
		return nil, store.Refuse(store.Invalid, "The endpoint must be the https URL of a push subscription.")
	}
	host := strings.TrimSuffix(strings.ToLower(u.Hostname()), ".")
	address, notOne := netip.ParseAddr(host)
	if !s.listed(u) && (notOne == nil && !internet.Public(address, internet.Own()) || strings.HasSuffix("."+host, ".localhost")) {
		return nil, store.Refuse(store.Invalid, "The endpoint is refused. %s", problem(errPrivate))
	}
	return u, nil
}

// listed reports whether an owner has named the push service. A host without a port stands for https's.
func (s *Sender) listed(u *url.URL) bool {
	return slices.ContainsFunc(s.opts.PushHosts, func(host string) bool {
		return strings.EqualFold(host, u.Host) && (u.Port() != "" || u.Scheme == "https")
	})
}

// notification is what the service worker shows. Path is relative to its scope, so it holds under whatever address the device uses.
type notification struct {
	ID    string `json:"id"`
	Title string `json:"title"`
	Body  string `json:"body"`
	Path  string `json:"path"`
	// Tag makes a second copy replace the first. A card's is also that of an open tab's own notification.
	Tag string `json:"tag"`
}

// summary makes one notification of a burst, with what needs a person first.
func summary(alerts []store.Alert) (n notification, urgent bool) {
	first := alerts[0]
	n = notification{ID: first.ID, Title: first.Title, Body: words(first), Path: first.Path, Tag: cmp.Or(first.RequestID, first.ID)}
	var cards, others []store.Alert
	oneRun := true
	for _, a := range alerts {
		if oneRun = oneRun && a.RunID == first.RunID; a.RequestID != "" {
			cards = append(cards, a)
		} else {
			others = append(others, a)
		}
	}
	if len(alerts) == 1 {
		return n, cards != nil
	}
	switch n.Title, n.Path = fmt.Sprintf("%d updates", len(alerts)), "/fleet"; {
	case len(cards) == 1:
		n.Title, n.Path = fmt.Sprintf("%s, and %d more", cards[0].Title, len(others)), cards[0].Path
	case len(cards) > 1:
		n.Title, n.Path = fmt.Sprintf("%d requests need you", len(cards)), "/inbox"
	case oneRun:
		n.Path = alerts[len(alerts)-1].Path
	}
	var lines []string
	for _, a := range slices.Concat(cards, others)[:min(len(alerts), burstLines)] {
		lines = append(lines, a.Title+": "+transcript.Headline(a.RunTitle, 60))
	}
	if more := len(alerts) - burstLines; more > 0 {
		lines = append(lines, fmt.Sprintf("and %d more", more))
	}
	n.Body = strings.Join(lines, "\n")
	return n, cards != nil
}

func (s *Sender) push(ctx context.Context, origin store.AlertOrigin, d store.Dispatch) store.Receipt {
	u, err := s.checkEndpoint(d.Endpoint) // push_hosts may have changed
	if err != nil {
		return store.Receipt{Problem: problem(errPrivate)}
	}
	n, urgent := summary(d.Alerts)
	payload, _ := json.Marshal(n)
	options := webpush.Options{HTTPClient: s.guarded, Subscriber: contact(origin.BaseURL), Topic: n.ID, TTL: int(pushKept.Seconds()),
		Urgency: webpush.UrgencyNormal, VAPIDPublicKey: origin.PublicKey, VAPIDPrivateKey: origin.PrivateKey}
	if urgent {
		options.Urgency = webpush.UrgencyHigh
	}
	if s.listed(u) {
		options.HTTPClient = s.open
	}
	sub := webpush.Subscription{Endpoint: d.Endpoint, Keys: webpush.Keys{Auth: d.Auth, P256dh: d.P256dh}}
	res, err := webpush.SendNotificationWithContext(ctx, payload, &sub, &options)
	receipt := receiptFor(res, err)
	if receipt.Gone = err == nil && (res.StatusCode == http.StatusNotFound || res.StatusCode == http.StatusGone); receipt.Gone {
		receipt.Problem = "Its push service says that the subscription has ended, so it was removed. Turn alerts on again on that device."
	}
	return receipt
}

// contact is whom a push service may complain to. It must be an https URL or a mail address, even where Operator has neither.
func contact(baseURL string) string {
	if strings.HasPrefix(baseURL, "https:") {
		return baseURL
	}
	return "operator@example.com"
}
