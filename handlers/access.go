package handlers

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"net"
	"net/http"
	"net/url"
	"os"
	"slices"
	"strings"
	"sync"

	"github.com/gorilla/sessions"
)

// The session's values. Auto-allow is among them because any program on
// another port of the same host could set a cookie that is not signed.
const (
	signInValue    = "sign_in"
	autoAllowValue = "auto_allow"
)

// access decides who may use the server.
type access struct {
	options Options
	token   string
	hosts   []string
	anyIP   bool
	origins *http.CrossOriginProtection
	cookies *sessions.CookieStore
	// cookieName differs by token, since servers on one host share their cookies.
	cookieName string
	// codes holds when each unused sign-in link expires.
	codes sync.Map
}

func newAccess(opts Options, base *url.URL) (*access, error) {
	a := &access{options: opts, token: opts.Token, origins: http.NewCrossOriginProtection(), hosts: []string{"localhost", strings.ToLower(base.Hostname())}}
	if host, _, err := net.SplitHostPort(opts.Addr); err == nil && everyInterface(host) {
		name, _ := os.Hostname()
		a.anyIP, a.hosts = true, append(a.hosts, strings.ToLower(name))
	} else {
		a.hosts = append(a.hosts, host)
	}
	// The keys come from the token, so cookies outlive a restart and end when the token changes.
	a.cookies = sessions.NewCookieStore(derive(a.token, "session key"))
	a.cookies.Options = &sessions.Options{Path: base.Path + "/", HttpOnly: true, Secure: base.Scheme == "https", SameSite: http.SameSiteLaxMode}
	if base.Path != "" {
		a.cookies.Options.Path = base.Path
	}
	a.cookies.MaxAge(int(signInLasts.Seconds()))
	a.cookieName = "operator_session_" + hex.EncodeToString(derive(a.token, "cookie name")[:2])
	return a, a.origins.AddTrustedOrigin(base.Scheme + "://" + base.Host)
}

func derive(token, purpose string) []byte {
	mac := hmac.New(sha256.New, []byte(token))
	mac.Write([]byte(purpose))
	return mac.Sum(nil)
}

func everyInterface(host string) bool { return host == "" || net.ParseIP(host).IsUnspecified() }

// knowsHost stops DNS rebinding, which needs a name of the attacker's. The
// port is free, so that a forwarded one works.
func (a *access) knowsHost(header string) bool {
	host := strings.ToLower((&url.URL{Host: header}).Hostname())
	ip := net.ParseIP(host)
	return ip.IsLoopback() || ip != nil && a.anyIP || host != "" && slices.Contains(a.hosts, host)
}

func (a *access) isToken(text string) bool {
	return hmac.Equal(derive(strings.TrimSpace(text), "compare"), derive(strings.TrimSpace(a.token), "compare"))
}

// session is empty if the cookie is missing, forged or too old.
func (a *access) session(r *http.Request) *sessions.Session {
	session, _ := a.cookies.New(r, a.cookieName)
	return session
}

func (a *access) has(r *http.Request, name string) bool { return a.session(r).Values[name] == true }

func (a *access) set(w http.ResponseWriter, r *http.Request, name string, value bool) error {
	session := a.session(r)
	session.Values[name] = value
	return session.Save(r, w)
}

// bearer returns the token that a script sent. Other schemes are a proxy's business.
func bearer(r *http.Request) (token string, sent bool) {
	scheme, token, _ := strings.Cut(r.Header.Get("Authorization"), " ")
	return token, strings.EqualFold(scheme, "Bearer")
}

// fromPage reports whether a request is a signed-in browser's, or a script's that asks to be treated alike.
func fromPage(r *http.Request) bool {
	_, script := bearer(r)
	return !script || r.FormValue("keep_open") == "true"
}

// remember sets a cookie that holds no secret, and that the page's script may also set.
func (s *Server) remember(w http.ResponseWriter, name, value string, seconds int) {
	o := s.access.cookies.Options
	http.SetCookie(w, &http.Cookie{Name: name, Value: value, MaxAge: seconds, Path: o.Path, Secure: o.Secure, SameSite: o.SameSite})
}

func recall(r *http.Request, name string) string {
	cookie, err := r.Cookie(name)
	if err != nil {
		return ""
	}
	return cookie.Value
}
