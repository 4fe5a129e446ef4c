package handlers

import (
	"context"
	"io"
	"net/http"
	"strings"
	"testing"
	"time"

	"operator/store"
)

const iPhone = "Mozilla/5.0 (iPhone; CPU iPhone OS 18_1 like Mac OS X) AppleWebKit/605.1.15 (KHTML, like Gecko) Version/18.1 Mobile/15E148 Safari/604.1"

func TestPairingAndSigningOutDevices(t *testing.T) {
	s := newSite(t, "http://desk.example")
	_, viewerToken, err := s.store.CreateToken(t.Context(), "guest", store.Viewer, 0)
	s.must(err)
	owner := s.session()
	ownerID := s.anonymous("GET", "/devices", owner).want(http.StatusOK, `[data-device-id]:contains("this device")`).Find("[data-device-id]").AttrOr("id", "")
	desk := s.anonymous("POST", "/signin", nil, "token", viewerToken).want(http.StatusSeeOther).header.Values("Set-Cookie")
	pair := func() string {
		return s.anonymous("POST", "/pair", desk).want(http.StatusOK, "#pairing svg", `.hint:contains("need HTTPS")`).Find("[data-pairing-url]").Text()
	}

	link := pair()
	path := strings.TrimPrefix(link, "http://desk.example")
	for range 2 { // a preview, and then the person
		if got := s.anonymous("GET", path, nil).want(http.StatusOK, `b:contains("guest")`); got.header.Get("Set-Cookie") != "" {
			t.Fatal("opening the link signed in")
		}
	}
	tap := s.request("POST", "/signin", "code", codeIn(link))
	tap.Header.Del("Authorization")
	tap.Header.Set("User-Agent", iPhone)
	phone := s.send(tap).want(http.StatusSeeOther).header.Values("Set-Cookie")
	s.anonymous("POST", "/signin", phone, "code", codeIn(link)).want(http.StatusSeeOther) // a second tap
	s.anonymous("POST", "/signin", nil, "code", codeIn(link)).want(http.StatusUnauthorized, cause("has been used"))
	s.anonymous("GET", path, nil).want(http.StatusUnauthorized, cause("has been used"))
	s.anonymous("POST", "/runs", phone, "prompt", "x").want(http.StatusForbidden)
	s.anonymous("POST", "/signin", nil, "token", pair()+"\n").want(http.StatusSeeOther)

	old, err := s.store.NewSignInCode(t.Context(), -time.Second)
	s.must(err)
	s.anonymous("GET", "/signin?code="+old, nil).want(http.StatusUnauthorized)
	s.anonymous("POST", "/signin", nil, "code", old).want(http.StatusUnauthorized)

	const row = `[data-person=guest]:contains("Safari on iPhone")`
	own := s.anonymous("GET", "/devices", desk).want(http.StatusOK, row)
	own.lacks("[data-person=owner]")
	s.anonymous("GET", "/devices", owner).want(http.StatusOK, row)
	s.anonymous("POST", "/devices/"+ownerID+"/signout", desk).want(http.StatusForbidden)

	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	req := s.request("GET", "/stream").WithContext(ctx)
	req.Header = http.Header{"Cookie": {strings.Split(phone[0], ";")[0]}}
	stream, err := s.client.Do(req)
	s.must(err)
	defer stream.Body.Close()
	unused, signOut := pair(), own.Find(row+" form").AttrOr("action", "")
	s.anonymous("POST", signOut, desk).want(http.StatusSeeOther)
	if _, _ = io.Copy(io.Discard, stream.Body); stream.StatusCode != http.StatusOK || ctx.Err() != nil {
		t.Errorf("the stream answered %s, and its end is %v", stream.Status, ctx.Err())
	}
	s.anonymous("GET", "/inbox", phone).want(http.StatusUnauthorized)
	s.anonymous("POST", "/signin", nil, "code", codeIn(unused)).want(http.StatusUnauthorized)
	s.anonymous("POST", signOut, desk).want(http.StatusNotFound)
	s.anonymous("POST", s.get("/devices").Find("[data-person=guest] form").Last().AttrOr("action", ""), owner).want(http.StatusSeeOther)
	s.anonymous("GET", "/inbox", desk).want(http.StatusUnauthorized)
}

func TestPairingNeedsAnAddress(t *testing.T) {
	s := newSite(t, "")
	s.get("/devices").want(http.StatusOK, `#pairing:contains("--base-url")`).lacks("#pairing form")
	s.post("/pair").want(http.StatusConflict, cause("need HTTPS"))
	for opts, want := range map[Options]string{
		{Addr: "[::1]:80"}:       "",
		{Addr: "192.0.2.7:8765"}: "http://192.0.2.7:8765",
		{Addr: "0.0.0.0:8765", BaseURL: "http://localhost:9"}:       "",
		{Addr: "127.0.0.1:8765", BaseURL: "https://desk.example/o"}: "https://desk.example/o",
	} {
		if got := PhoneURL(opts); got != want {
			t.Errorf("%+v is reached at %q, want %q", opts, got, want)
		}
	}
}
