package handlers

import (
	"crypto/hmac"
	"crypto/rand"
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

	"operator/views"
)

const sessionSeconds = 30 * 24 * 60 * 60

// The session's values. Auto-allow is among them because any program on
// another port of the same host could set a cookie that is not signed.
const (
	signedInValue  = "signed_in"
	autoAllowValue = "auto_allow"
)

// access decides who may use the server.
type access struct {
	token   string
	hosts   []string
	anyIP   bool
	origins *http.CrossOriginProtection
	cookies *sessions.CookieStore
	// cookieName differs by token, since servers on one host share their cookies.
	cookieName string
	// codes holds the sign-in links that have not been used.
	codes sync.Map
}

func newAccess(opts Options, base *url.URL) (*access, error) {
	a := &access{token: opts.Token, origins: http.NewCrossOriginProtection(), hosts: []string{"localhost", strings.ToLower(base.Hostname())}}
	if host, _, err := net.SplitHostPort(opts.Addr); err == nil && everyInterface(host) {
		name, _ := os.Hostname()
		a.anyIP, a.hosts = true, append(a.hosts, strings.ToLower(name))
	} else {
		a.hosts = append(a.hosts, host)
	}
	// The keys come from the token, so sessions outlive a restart and end when the token changes.
	a.cookies = sessions.NewCookieStore(derive(a.token, "session key"))
	a.cookies.Options = &sessions.Options{Path: base.Path + "/", HttpOnly: true, Secure: base.Scheme == "https", SameSite: http.SameSiteLaxMode}
	if base.Path != "" {
		a.cookies.Options.Path = base.Path
	}
	a.cookies.MaxAge(sessionSeconds)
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

func (a *access) newCode() string {
	code := rand.Text()
	a.codes.Store(code, true)
	return code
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

// signedIn runs h, with its form read, for those who have the token or a session.
func (s *Server) signedIn(h handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		token, sent := bearer(r)
		switch {
		case sent && !s.access.isToken(token):
			s.askToSignIn(w, r, wrongToken, "")
		case !sent && !s.access.has(r, signedInValue):
			back := ""
			if r.Method == http.MethodGet {
				back = here(r)
			}
			s.askToSignIn(w, r, "", back)
		default:
			err := readForm(w, r)
			if err == nil {
				err = h(w, r)
			}
			if err != nil {
				s.fail(w, r, err)
			}
		}
	})
}

const wrongToken = `That is not the token. "operator token" prints it.`

// askToSignIn does not redirect, which a stream or a script would follow blindly.
func (s *Server) askToSignIn(w http.ResponseWriter, r *http.Request, problem, back string) {
	w.Header().Set("WWW-Authenticate", "Bearer")
	_ = render(w, r, http.StatusUnauthorized, views.SignIn(problem, back))
}

func (s *Server) signInByLink(w http.ResponseWriter, r *http.Request) {
	code := r.URL.Query().Get("code")
	_, valid := s.access.codes.LoadAndDelete(code)
	switch {
	case valid || s.access.has(r, signedInValue):
		s.startSession(w, r)
	case code == "":
		s.askToSignIn(w, r, "", "")
	default:
		s.askToSignIn(w, r, "This link has been used, or is from an earlier start. Paste the token instead.", "")
	}
}

func (s *Server) signInByToken(w http.ResponseWriter, r *http.Request) {
	if err := readForm(w, r); err != nil {
		status, cause := explain(r, err)
		http.Error(w, cause, status)
	} else if s.access.isToken(r.PostForm.Get("token")) {
		s.startSession(w, r)
	} else {
		s.askToSignIn(w, r, wrongToken, r.FormValue("back"))
	}
}

func (s *Server) startSession(w http.ResponseWriter, r *http.Request) {
	if err := s.access.set(w, r, signedInValue, true); err != nil {
		s.fail(w, r, err)
		return
	}
	_ = redirect(w, back(r, views.URL(r.Context(), "/")))
}

func (s *Server) signOut(w http.ResponseWriter, r *http.Request) error {
	session := s.access.session(r)
	clear(session.Values)
	session.Options.MaxAge = -1
	if err := session.Save(r, w); err != nil {
		return err
	}
	return redirect(w, views.URL(r.Context(), "/"))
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
