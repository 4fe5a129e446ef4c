package handlers

import (
	"context"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"operator/store"
)

func TestSigningOutEndsTheCookieAndItsStreams(t *testing.T) {
	s := newSite(t, "")
	cookies, other := s.session(), s.session()

	// The stream is on a second server, as after a restart.
	st, err := store.Open(t.Context(), s.database)
	s.must(err)
	defer st.Close()
	restarted, err := New(st, Options{Token: token, Addr: "127.0.0.1:0"})
	s.must(err)
	web := httptest.NewServer(restarted)
	defer web.Close()
	defer restarted.Close()
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, web.URL+"/stream", nil)
	s.must(err)
	req.Header.Set("Cookie", strings.Split(cookies[0], ";")[0])
	stream, err := web.Client().Do(req)
	s.must(err)
	defer stream.Body.Close()
	if stream.StatusCode != http.StatusOK {
		t.Fatalf("the stream answered %s", stream.Status)
	}

	s.anonymous("POST", "/signout", cookies).want(http.StatusSeeOther)
	if _, _ = io.Copy(io.Discard, stream.Body); ctx.Err() != nil {
		t.Error("the stream went on")
	}
	s.anonymous("POST", "/runs", cookies, "prompt", "run: touch x").want(http.StatusUnauthorized)
	s.anonymous("GET", "/signin", cookies).want(http.StatusUnauthorized)
	s.anonymous("GET", "/fleet", other).want(http.StatusOK)
}

func TestLinksAndSignInsExpire(t *testing.T) {
	s := newSite(t, "")
	s.server.access.codes.Store("old", time.Now().Add(-time.Second))
	s.anonymous("GET", "/signin?code=old", nil).want(http.StatusUnauthorized, cause("expired"))

	id, err := s.store.SignIn(t.Context(), "", -time.Second)
	s.must(err)
	if pass, err := s.store.SignInPass(t.Context(), id); pass.Admits() || err != nil {
		t.Errorf("an expired sign-in has %s left: %v", pass.Left, err)
	}
}
