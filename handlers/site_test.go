package handlers

import (
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"path"
	"strings"
	"testing"
	"time"

	"github.com/PuerkitoBio/goquery"

	"operator/store"
	"operator/store/pgtest"
	"operator/store/transcript"
)

func TestMain(m *testing.M) { os.Exit(pgtest.Main(m)) }

const token = "the-token"

// site is a Server on a real database. The test plays the runner's part, through the store.
type site struct {
	*testing.T
	server   *Server
	store    *store.Store
	database string
	url      string
	client   *http.Client
	runner   store.Runner
}

func newSite(t *testing.T, baseURL string) *site {
	t.Helper()
	t.Parallel()
	s := &site{T: t, database: pgtest.URL(t), runner: store.Runner{ID: "runner_1", Machine: store.DefaultMachine, Capacity: 50}}
	var err error
	s.store, err = store.Open(t.Context(), s.database)
	s.must(err)
	web := httptest.NewUnstartedServer(nil)
	s.server, err = New(s.store, Options{Token: token, Addr: web.Listener.Addr().String(), BaseURL: baseURL})
	s.must(err)
	web.Config.Handler = s.server
	web.Start()
	t.Cleanup(func() {
		s.server.Close()
		web.Close()
		s.store.Close()
	})
	s.url, s.client = web.URL, web.Client()
	s.client.CheckRedirect = func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }
	s.must(s.store.AddRunner(t.Context(), s.runner))
	s.must(s.store.PublishMachine(t.Context(), store.Machine{Name: store.DefaultMachine, Publisher: s.runner.ID, DefaultDir: "/project", DefaultTool: "demo",
		Hosts: []string{"box"}, Tools: []store.Tool{
			{Name: "demo", Protocol: "acp", Checked: true, Healthy: true},
			{Name: "plain", Protocol: "text", Checked: true, Reason: "plain is not on PATH", Notes: []string{"Reports no cost."}},
			{Source: "/config/broken.json", Skipped: true, Reason: "line 3: trailing comma"},
		}}))
	return s
}

func (s *site) must(err error) {
	s.Helper()
	if err != nil {
		s.Fatal(err)
	}
}

// request carries the token and, for a post, fields that are names and values in turn.
func (s *site) request(method, path string, fields ...string) *http.Request {
	s.Helper()
	form := url.Values{}
	for i := 0; i < len(fields); i += 2 {
		form.Add(fields[i], fields[i+1])
	}
	req, err := http.NewRequestWithContext(s.Context(), method, s.url+path, strings.NewReader(form.Encode()))
	s.must(err)
	req.Header.Set("Authorization", "Bearer "+token)
	req.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	return req
}

type reply struct {
	*goquery.Document
	t      *testing.T
	status int
	header http.Header
	body   string
}

func (s *site) send(req *http.Request) reply {
	s.Helper()
	res, err := s.client.Do(req)
	s.must(err)
	defer res.Body.Close()
	body, err := io.ReadAll(res.Body)
	s.must(err)
	doc, err := goquery.NewDocumentFromReader(strings.NewReader(string(body)))
	s.must(err)
	return reply{doc, s.T, res.StatusCode, res.Header, string(body)}
}

func (s *site) get(path string) reply { s.Helper(); return s.send(s.request(http.MethodGet, path)) }

func (s *site) post(path string, fields ...string) reply {
	s.Helper()
	return s.send(s.request(http.MethodPost, path, fields...))
}

// want checks the status, and that each selector matches something.
func (r reply) want(status int, selectors ...string) reply {
	r.t.Helper()
	if r.status != status {
		r.t.Fatalf("status %d, want %d: %.300s", r.status, status, r.Find(".problem").Text()+r.body)
	}
	for _, selector := range selectors {
		if r.Find(selector).Length() == 0 {
			r.t.Fatalf("nothing matches %s in: %.3000s", selector, r.Find("body").Text())
		}
	}
	return r
}

func (r reply) lacks(selector string) {
	r.t.Helper()
	if found := r.Find(selector); found.Length() > 0 {
		r.t.Fatalf("%s matches %q", selector, found.Text())
	}
}

// cause is a selector for a refusal with this text.
func cause(text string) string { return `.problem:contains("` + text + `")` }

func (s *site) submit(prompt string, fields ...string) (runID string) {
	s.Helper()
	return path.Base(s.post("/runs", append(fields, "prompt", prompt)...).want(http.StatusSeeOther).header.Get("Location"))
}

// agent is a claimed turn.
type agent struct {
	*site
	turn    store.Turn
	entries int64
}

func (s *site) claim() *agent {
	s.Helper()
	work, err := s.store.Claim(s.Context(), s.runner, store.Machine{})
	if err != nil || work == nil {
		s.Fatalf("nothing to claim: %v", err)
	}
	return &agent{site: s, turn: work.Turn}
}

// emit records an event of an item, or opens a new item if that is empty, and returns the item.
func (a *agent) emit(item string, typ transcript.EventType, body transcript.Body) string {
	a.Helper()
	return a.emitUnder("", item, typ, body)
}

func (a *agent) emitUnder(parent, item string, typ transcript.EventType, body transcript.Body) string {
	a.Helper()
	e := transcript.Event{RunID: a.turn.RunID, BranchID: a.turn.BranchID, TurnID: a.turn.ID, Item: item, Parent: parent, Type: typ, Body: body}
	if item == "" {
		e.Item, e.Opens = store.NewID("item"), true
	}
	a.entries++
	a.must(a.store.Append(a.Context(), []store.Entry{{Event: e, N: a.entries}}))
	return e.Item
}

func (a *agent) ask(ask transcript.Ask) (requestID string) {
	a.Helper()
	return a.askAbout("", ask)
}

func (a *agent) askAbout(call string, ask transcript.Ask) (requestID string) {
	a.Helper()
	req, err := a.store.OpenRequest(a.Context(), a.turn, store.NewRequest{ID: store.NewID("req"), Ask: ask, CallItem: call, Passes: store.ModeAll, Timeout: time.Hour})
	a.must(err)
	return req.ID
}

func command(text string) transcript.Ask {
	return transcript.Ask{Kind: transcript.AskPermission, Call: transcript.Call{Name: "Bash", Action: transcript.ActionCommand, Target: text, Dir: "/project"}}
}

func (a *agent) end(status store.Status, result string) {
	a.Helper()
	a.must(a.store.EndTurn(a.Context(), a.turn, store.Outcome{Status: status, Result: result, Value: result}))
}
