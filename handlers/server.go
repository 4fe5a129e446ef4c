// Package handlers is Operator's web server: routes, sign-in, forms and the
// event streams. Each handler works with htmx, as a plain form post and from
// curl. It reaches runners only through the store, and never a project's disk.
package handlers

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"strings"
	"sync/atomic"

	"operator/store"
	"operator/store/alert"
	"operator/views"
)

// Options configure a Server.
type Options struct {
	Token string
	// Addr is the address that is really listened on.
	Addr string
	// BaseURL is where a reverse proxy serves Operator, or empty.
	BaseURL string
	// Alerts takes subscriptions and sends tests. Without one there are no webhooks to test.
	Alerts *alert.Sender
}

// Server is an http.Handler for all of Operator's routes.
type Server struct {
	store *store.Store
	// base is where browsers reach the server. Its path is empty or has no slash at the end.
	base      *url.URL
	access    *access
	alerts    *alert.Sender
	waiting   *shared[waiting]
	projects  *shared[[]store.Project]
	attention *shared[[]store.Attention]
	team      *shared[store.Team]
	pages     map[string]page
	table     *routeTable
	streams   atomic.Int64
	// open ends when the server closes.
	open  context.Context
	close context.CancelFunc
}

// New returns a Server, which the caller closes.
func New(st *store.Store, opts Options) (*Server, error) {
	if opts.Token == "" {
		return nil, errors.New("the token is empty; unset OPERATOR_TOKEN, or give it a value")
	}
	base, err := baseURL(opts)
	if err != nil {
		return nil, err
	}
	s := &Server{store: st, base: base, alerts: opts.Alerts}
	if s.alerts == nil {
		s.alerts = alert.New(st, alert.Options{BaseURL: base.String()})
	}
	if s.access, err = newAccess(opts, base); err != nil {
		return nil, err
	}
	s.waiting = share(st, s.loadWaiting, store.TopicInbox)
	s.projects, s.attention = share(st, st.Projects, projectTopics...), share(st, st.Attention, projectTopics...)
	s.team = share(st, st.Team, store.TopicPeople)
	s.open, s.close = context.WithCancel(context.Background())
	s.pages = s.livePages()
	s.table = s.routes()
	return s, nil
}

func baseURL(opts Options) (*url.URL, error) {
	if opts.BaseURL == "" {
		host, port, err := net.SplitHostPort(opts.Addr)
		if err != nil {
			return nil, fmt.Errorf("the address %q is not HOST:PORT", opts.Addr)
		}
		if everyInterface(host) {
			host = "127.0.0.1"
		}
		return &url.URL{Scheme: "http", Host: net.JoinHostPort(host, port)}, nil
	}
	u, err := url.Parse(opts.BaseURL)
	if err != nil || u.Scheme != "http" && u.Scheme != "https" || u.Host == "" || u.RawQuery != "" || u.Fragment != "" ||
		u.User != nil || u.EscapedPath() != u.Path || strings.Contains(u.Path, "//") {
		return nil, fmt.Errorf("base_url %q is not a URL like https://example.com/operator", opts.BaseURL)
	}
	defaultPort := map[string]string{"http": ":80", "https": ":443"}[u.Scheme] // which an Origin header leaves out
	return &url.URL{Scheme: u.Scheme, Host: strings.TrimSuffix(strings.ToLower(u.Host), defaultPort), Path: strings.TrimSuffix(u.Path, "/")}, nil
}

// SignInURL returns a link that signs one browser in, once.
func (s *Server) SignInURL() string {
	return views.URL(views.WithBase(context.Background(), s.base.String()), "/signin", "code", s.access.newCode())
}

// Close ends the open streams, so that http.Server.Shutdown can return.
func (s *Server) Close() {
	s.close()
	s.waiting.watcher.Close()
	s.team.watcher.Close()
	s.projects.watcher.Close()
	s.attention.watcher.Close()
}

const contentSecurityPolicy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; " +
	"connect-src 'self'; manifest-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'"

// ServeHTTP applies the rules that hold for every route.
func (s *Server) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	h := w.Header()
	h.Set("Content-Security-Policy", contentSecurityPolicy)
	h.Set("X-Content-Type-Options", "nosniff")
	h.Set("Referrer-Policy", "same-origin")
	h.Set("Cross-Origin-Resource-Policy", "same-origin")
	h.Set("Cache-Control", "no-store")
	if !s.access.knowsHost(r.Host) {
		http.Error(w, "This Host is not one of Operator's. To serve it under another name, set base_url in config.toml.", http.StatusForbidden)
		return
	}
	if s.access.origins.Check(r) != nil {
		http.Error(w, "A write from another origin is refused. Behind a reverse proxy, set base_url in config.toml.", http.StatusForbidden)
		return
	}
	r = r.Clone(views.WithTrouble(views.WithBase(r.Context(), s.base.Path), s.store.Trouble))
	// A proxy may pass the sub-path on or strip it.
	if rest, found := strings.CutPrefix(r.URL.Path, s.base.Path); found && (rest == "" || rest[0] == '/') {
		r.URL.Path, r.URL.RawPath = "/"+strings.TrimPrefix(rest, "/"), ""
	}
	s.table.router.ServeHTTP(w, r)
}
