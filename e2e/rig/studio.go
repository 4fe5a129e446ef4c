package rig

import (
	"io"
	"net/http"
	"net/url"
	"path"
	"strings"

	"github.com/PuerkitoBio/goquery"
)

// Studio is a running "operator studio", and a client that is signed in to it.
type Studio struct {
	*Process
	// URL is where it listens, such as "http://127.0.0.1:41234", and Addr its host and port.
	URL, Addr string
	// SignInURL is the single-use link that it printed.
	SignInURL string
	// Client follows no redirect and adds no token.
	Client *http.Client

	world *World
	args  []string
}

// Response is a whole answer from the studio.
type Response struct {
	Status int
	Header http.Header
	Body   string
	*goquery.Document
}

// Studio starts a studio on a free port and waits until it listens.
func (w *World) Studio(args ...string) *Studio {
	w.tb.Helper()
	s := &Studio{Process: w.Start(append([]string{"studio", "--no-open"}, args...)...), world: w, args: args}
	s.SignInURL = s.Expect(`Sign in: (\S+)\n`)
	s.Addr = s.Expect(`listening on http://(\S+)\n`)
	s.URL = "http://" + s.Addr
	s.Client = &http.Client{
		Transport:     &http.Transport{MaxIdleConnsPerHost: 32},
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}
	w.tb.Cleanup(s.Client.CloseIdleConnections)
	return s
}

// Restart starts another studio at the address of this one, which has ended.
func (s *Studio) Restart() *Studio {
	s.tb.Helper()
	return s.world.Studio(append(s.args[:len(s.args):len(s.args)], "--addr", s.Addr)...)
}

// Request returns a request that carries the bearer token and, as a form, the
// fields, which are names and values in turn.
func (s *Studio) Request(method, path string, fields ...string) *http.Request {
	s.tb.Helper()
	form := url.Values{}
	for i := 0; i < len(fields); i += 2 {
		form.Add(fields[i], fields[i+1])
	}
	req, err := http.NewRequestWithContext(s.tb.Context(), method, s.URL+path, strings.NewReader(form.Encode()))
	check(s.tb, err)
	req.Header.Set("Authorization", "Bearer "+s.world.Token)
	if method == http.MethodPost {
		req.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	}
	return req
}

// Do sends a request and reads the whole answer. To read a stream as it comes, use Client.
func (s *Studio) Do(req *http.Request) Response {
	s.tb.Helper()
	client := *s.Client
	client.Timeout = Patience
	resp, err := client.Do(req)
	check(s.tb, err)
	defer resp.Body.Close()
	body, err := io.ReadAll(resp.Body)
	check(s.tb, err)
	doc, err := goquery.NewDocumentFromReader(strings.NewReader(string(body)))
	check(s.tb, err)
	return Response{Status: resp.StatusCode, Header: resp.Header, Body: string(body), Document: doc}
}

// Get fetches a path.
func (s *Studio) Get(path string) Response {
	s.tb.Helper()
	return s.Do(s.Request(http.MethodGet, path))
}

// Post posts a plain form whose fields are names and values in turn.
func (s *Studio) Post(path string, fields ...string) Response {
	s.tb.Helper()
	return s.Do(s.Request(http.MethodPost, path, fields...))
}

// Act posts a plain form, and ends the test unless it is accepted.
func (s *Studio) Act(path string, fields ...string) Response {
	s.tb.Helper()
	resp := s.Post(path, fields...)
	if resp.Status != http.StatusSeeOther {
		s.tb.Fatalf("POST %s answered %d, want 303: %.2000s", path, resp.Status, strings.Join(strings.Fields(resp.Text()), " "))
	}
	return resp
}

// Submit starts a run and returns its id.
func (s *Studio) Submit(prompt string, fields ...string) string {
	s.tb.Helper()
	location, err := url.Parse(s.Act("/runs", append([]string{"prompt", prompt}, fields...)...).Header.Get("Location"))
	check(s.tb, err)
	return path.Base(location.Path)
}
