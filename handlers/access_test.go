package handlers

import (
	"compress/gzip"
	"io"
	"net/http"
	"regexp"
	"strings"
	"testing"

	"github.com/PuerkitoBio/goquery"
	"github.com/gorilla/mux"

	"operator/store"
)

func TestEveryRouteIsGuarded(t *testing.T) {
	s := newSite(t, "")
	run := s.submit("hello")
	request := s.claim().ask(command("true"))
	variable := regexp.MustCompile(`\{\w+(?::(\w+))?[^}]*\}`)
	routes := 0
	s.must(s.server.table.router.Walk(func(route *mux.Route, _ *mux.Router, _ []*mux.Route) error {
		template, _ := route.GetPathTemplate()
		methods, _ := route.GetMethods()
		path := strings.NewReplacer("/runs/{id}", "/runs/"+run, "/requests/{id}", "/requests/"+request, "{id}", "x", "{file}", "app.css").Replace(template)
		path = variable.ReplaceAllString(path, "$1")
		refused := func(why string, status int, change func(*http.Request)) {
			req := s.request(methods[0], path, "prompt", "x", "permissions", "all", "token", token)
			change(req)
			if got := s.send(req); got.status != status || strings.Contains(got.body, "hello") {
				t.Errorf("%s %s, %s: status %d, want %d", methods[0], path, why, got.status, status)
			}
		}
		routes++
		refused("wrong Host", http.StatusForbidden, func(r *http.Request) { r.Host = "rebound.example" })
		if methods[0] == http.MethodPost {
			refused("another origin", http.StatusForbidden, func(r *http.Request) { r.Header.Set("Origin", "http://localhost:1") })
			refused("another port", http.StatusForbidden, func(r *http.Request) { r.Header.Set("Sec-Fetch-Site", "same-site") })
		}
		if path != "/healthz" && path != "/sw.js" && path != "/static/app.css" && path != "/signin" {
			refused("anonymous", http.StatusUnauthorized, func(r *http.Request) { r.Header.Del("Authorization") })
			refused("wrong token", http.StatusUnauthorized, func(r *http.Request) { r.Header.Set("Authorization", "Bearer ") })
			refused("forged cookie", http.StatusUnauthorized, func(r *http.Request) {
				r.Header.Del("Authorization")
				r.AddCookie(&http.Cookie{Name: s.server.access.cookieName, Value: "signed_in"})
			})
		}
		return nil
	}))
	if routes < 40 {
		t.Errorf("only %d routes were walked", routes)
	}
	s.get("/runs/"+run).want(http.StatusOK, "[data-state=pending]")
}

func (s *site) anonymous(method, path string, cookies []string, fields ...string) reply {
	s.Helper()
	req := s.request(method, path, fields...)
	req.Header.Del("Authorization")
	for _, cookie := range cookies {
		req.Header.Add("Cookie", strings.Split(cookie, ";")[0])
	}
	return s.send(req)
}

func (s *site) session() []string {
	s.Helper()
	return s.anonymous("POST", "/signin", nil, "token", token+"\n").want(http.StatusSeeOther).header.Values("Set-Cookie")
}

func TestSignIn(t *testing.T) {
	s := newSite(t, "")
	s.anonymous("GET", "/healthz", nil).want(http.StatusOK)
	page := s.anonymous("GET", "/fleet?q=x", nil).want(http.StatusUnauthorized, "input[name=token]", `input[name=back][value="/fleet?q=x"]`)
	if policy := page.header.Get("Content-Security-Policy"); !strings.Contains(policy, "frame-ancestors 'none'") || strings.Contains(policy, "unsafe") {
		t.Errorf("the policy is %q", policy)
	}
	s.anonymous("POST", "/signin", nil, "token", "guess").want(http.StatusUnauthorized, cause("not the token"))
	s.anonymous("GET", "/signin?code=", nil).want(http.StatusUnauthorized)
	for back, want := range map[string]string{"/inbox": "/inbox", "//example.com": "/", `/\example.com`: "/", "https://example.com": "/", "/\t/example.com": "/"} {
		if got := s.anonymous("POST", "/signin", nil, "token", token, "back", back).header.Get("Location"); got != want {
			t.Errorf("back=%q leads to %q", back, got)
		}
	}

	link := strings.TrimPrefix(s.server.SignInURL(), s.url)
	s.server.SignInURL()
	cookies := s.anonymous("GET", link, nil).want(http.StatusSeeOther).header.Values("Set-Cookie")
	if !strings.Contains(cookies[0], "HttpOnly") || !strings.Contains(cookies[0], "SameSite=Lax") || strings.Contains(cookies[0], "Secure") {
		t.Errorf("the cookie is %q", cookies[0])
	}
	s.anonymous("GET", "/", cookies).want(http.StatusOK, "#dock")
	s.anonymous("GET", link, nil).want(http.StatusUnauthorized, cause("has been used"))
}

func TestBaseURL(t *testing.T) {
	s := newSite(t, "https://Ops.example:443/operator/")
	if link := s.server.SignInURL(); !strings.HasPrefix(link, "https://ops.example/operator/signin?code=") {
		t.Errorf("the link is %q", link)
	}
	req := s.request("POST", "/operator/runs", "prompt", "hello", "kind", "operator")
	req.Header.Set("Origin", "https://ops.example") // while the proxy sends its upstream's address as Host
	runURL := s.send(req).want(http.StatusSeeOther).header.Get("Location")
	s.claim().ask(command("true"))
	req = s.request("GET", "/operator")
	req.Host = "ops.example"
	s.send(req).want(http.StatusOK)

	cookies := s.session()
	if !strings.Contains(cookies[0], "Secure") || !strings.Contains(cookies[0], "Path=/operator;") {
		t.Errorf("the cookie is %q", cookies[0])
	}
	cookies = append(cookies, dockRunCookie+"="+strings.TrimPrefix(runURL, "/operator/runs/"))
	// These paths are as a proxy that strips the sub-path sends them.
	for _, path := range []string{runURL, "/", "/fleet", "/inbox", "/tools", "/runners", "/tickets", "/schedules"} {
		s.anonymous("GET", path, cookies).want(http.StatusOK, "#dock .card").Find("*").Each(func(_ int, e *goquery.Selection) {
			for _, name := range []string{"href", "src", "action", "hx-get", "data-root"} {
				if value, has := e.Attr(name); has && !strings.HasPrefix(value, "/operator/") {
					t.Errorf("%s has %s=%q", path, name, value)
				}
			}
		})
	}
	for _, bad := range []string{"ops.example/operator", "ftp://ops.example", "https://ops.example/?x=1", "https://ops.example//x"} {
		if _, err := New(s.store, Options{Token: token, BaseURL: bad}); err == nil {
			t.Errorf("base_url %q was accepted", bad)
		}
	}
}

func TestLimits(t *testing.T) {
	s := newSite(t, "")
	s.submit(strings.Repeat("é", store.MaxPrompt/2))
	long := strings.Repeat("x", store.MaxPrompt+1)
	if kept := s.post("/runs", "prompt", long).want(http.StatusRequestEntityTooLarge, cause("256 KiB")).Find("textarea").Text(); kept != long {
		t.Errorf("%d bytes of the prompt were kept", len(kept))
	}
	s.post("/runs", "prompt", strings.Repeat("x", maxBody)).want(http.StatusRequestEntityTooLarge, cause("1 MiB"))

	s.server.streams.Add(maxStreams - 1)
	s.openStream("/stream", "")
	s.get("/stream").want(http.StatusServiceUnavailable, cause("2,000"))
}

func TestBodiesAsCurlSendsThem(t *testing.T) {
	s := newSite(t, "")
	raw := func(contentType, body string) reply {
		req := s.request("POST", "/runs")
		req.Body, req.ContentLength = io.NopCloser(strings.NewReader(body)), int64(len(body))
		req.Header.Set("Content-Type", contentType)
		return s.send(req)
	}
	for contentType, body := range map[string]string{
		"application/x-www-form-urlencoded": "prompt=run: a; b",
		"multipart/form-data; boundary=X":   "--X\r\nContent-Disposition: form-data; name=\"prompt\"\r\n\r\nrun: a; b\r\n--X--\r\n",
	} {
		s.get(raw(contentType, body).want(http.StatusSeeOther).header.Get("Location")).want(http.StatusOK, `[data-role=user]:contains("run: a; b")`)
	}
	raw("application/x-www-form-urlencoded", "prompt=100%").want(http.StatusBadRequest, cause("--data-urlencode"))
	raw("application/json", `{"prompt":"x"}`).want(http.StatusUnsupportedMediaType)
	s.get("/runs").want(http.StatusMethodNotAllowed)
}

func TestAssetsAreSmallAndCached(t *testing.T) {
	s := newSite(t, "")
	size := 0
	s.get("/").Find("script[src], link[rel=stylesheet]").Each(func(_ int, e *goquery.Selection) {
		req := s.request("GET", e.AttrOr("src", e.AttrOr("href", "")))
		req.Header.Set("Accept-Encoding", "gzip")
		asset := s.send(req).want(http.StatusOK)
		if _, err := gzip.NewReader(strings.NewReader(asset.body)); err != nil || !strings.Contains(asset.header.Get("Cache-Control"), "immutable") {
			t.Errorf("%s: %v, %v", req.URL, err, asset.header)
		}
		size += len(asset.body)
	})
	t.Logf("%d bytes", size)
	if size == 0 || size >= 50_000 {
		t.Errorf("the script and styles are %d bytes gzipped", size)
	}
}
