package handlers

import (
	"context"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strings"
	"time"

	"rsc.io/qr"

	"operator/store"
	"operator/views"
)

const pairingLasts = 5 * time.Minute

// Pairing is a link that signs one device in.
type Pairing struct {
	URL       string    `json:"url"`
	Person    string    `json:"person"`
	ExpiresAt time.Time `json:"expires_at"`
	QR        *qr.Code  `json:"-"`
	id        string
}

// Pair makes a link for the actor, to a server at an address from PhoneURL.
func Pair(ctx context.Context, st *store.Store, address string) (p Pairing, err error) {
	if address == "" {
		return p, store.Refuse(store.Conflict, "%s", views.NoPhoneAddress())
	}
	p = Pairing{Person: store.ActorOf(ctx).Name, ExpiresAt: time.Now().Add(pairingLasts).Truncate(time.Second)}
	code, err := st.NewSignInCode(ctx, pairingLasts)
	if err != nil {
		return p, err
	}
	p.id, p.URL = store.LinkID(code), views.URL(views.WithBase(ctx, address), "/signin", "code", code)
	p.QR, err = qr.Encode(p.URL, qr.M)
	return p, err
}

// PhoneURL is where another device reaches a server with these options, or empty if none can.
func PhoneURL(opts Options) string {
	base, err := baseURL(opts)
	if err != nil {
		return ""
	}
	if host, port, _ := net.SplitHostPort(opts.Addr); opts.BaseURL == "" && everyInterface(host) {
		if ip := networkAddress(); ip != "" {
			base.Host = net.JoinHostPort(ip, port)
		}
	}
	if onlyHere(base.Hostname()) {
		return ""
	}
	return base.String()
}

// phoneURL prefers, where no base_url decides, an address by which this request came from the network.
func (s *Server) phoneURL(r *http.Request) string {
	used := url.URL{Scheme: "http", Host: r.Host}
	if ip, err := netip.ParseAddr(used.Hostname()); err == nil && s.access.options.BaseURL == "" && ip.IsGlobalUnicast() {
		return used.String()
	}
	return PhoneURL(s.access.options)
}

func onlyHere(host string) bool {
	ip := net.ParseIP(host)
	return ip.IsLoopback() || ip.IsUnspecified() || host == "localhost" || strings.HasSuffix(host, ".localhost")
}

// networkAddress is this machine's first IPv4 address that is not on a bridge to its own containers or guests.
func networkAddress() string {
	interfaces, _ := net.Interfaces()
	for _, i := range interfaces {
		inward := slices.ContainsFunc([]string{"docker", "podman", "br-", "veth", "virbr", "lxdbr", "vmnet"}, func(prefix string) bool { return strings.HasPrefix(i.Name, prefix) })
		if inward || i.Flags&net.FlagRunning == 0 {
			continue
		}
		addresses, _ := i.Addrs()
		for _, address := range addresses {
			if n, ok := address.(*net.IPNet); ok && n.IP.To4() != nil && n.IP.IsGlobalUnicast() {
				return n.IP.String()
			}
		}
	}
	return ""
}

// codeIn returns the code of a pairing link that was pasted, as in an installed app that no camera opens.
func codeIn(text string) string {
	link, err := url.Parse(strings.TrimSpace(text))
	if err != nil || link.Host == "" {
		return ""
	}
	return link.Query().Get("code")
}
