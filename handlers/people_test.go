package handlers

import (
	"context"
	"database/sql"
	"io"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/PuerkitoBio/goquery"
	"github.com/gorilla/mux"

	"operator/store"
)

// person makes a token as an owner's script would, and signs a browser in with it.
func (s *site) person(name string, role store.Role, fields ...string) (token string, cookies []string) {
	s.Helper()
	token = s.post("/tokens", append(fields, "name", name, "role", string(role))...).want(http.StatusOK).Find("#token").Text()
	return token, s.anonymous("POST", "/signin", nil, "token", token).want(http.StatusSeeOther).header.Values("Set-Cookie")
}

// Who may do what is written out here, so that a change of a route's role is a change of this test.
var (
	viewersPosts = regexp.MustCompile(`^/(signout|dock|runs/\{id\}/(read|context)|morning/seen|pair|devices.*|alerts/.*)$`)
	ownersRoutes = regexp.MustCompile(`^(POST /(projects/\{id\}.*|runs/\{id\}/(budget|delete)|machines/.*|tokens.*)|\w+ /(people|projects/\{id\}/sessions))$`)
	membersGets  = []string{"/folders", "/start", "/runs/{id}/rewind"}
)

func TestEveryRouteWithEveryRole(t *testing.T) {
	s := newSite(t, "")
	tokens := map[store.Role]string{}
	for _, role := range store.Roles {
		tokens[role], _ = s.person("a-"+string(role), role)
	}
	s.must(s.store.RemoveRunner(t.Context(), s.runner.ID, store.Stopped)) // or a job would be waited for
	variable := regexp.MustCompile(`\{\w+(?::(\w+))?[^}]*\}`)
	s.must(s.server.table.router.Walk(func(route *mux.Route, _ *mux.Router, _ []*mux.Route) error {
		template, _ := route.GetPathTemplate()
		methods, _ := route.GetMethods()
		declared, want := s.server.table.roles[route], store.Viewer
		switch post := methods[0] == http.MethodPost; {
		case declared == anyone: // TestEveryRouteIsGuarded knows which those are
			return nil
		case ownersRoutes.MatchString(methods[0] + " " + template):
			want = store.Owner
		case post && !viewersPosts.MatchString(template), !post && slices.Contains(membersGets, template):
			want = store.Member
		}
		if declared != want {
			t.Errorf("%s %s takes the role %q, want %s", methods[0], template, declared, want)
		}
		least := declared
		if strings.HasPrefix(template, "/alerts/{id}/") { // a receiver that is not one's own takes an owner
			least = store.Owner
		}
		for _, role := range store.Roles {
			// The last method of a page is HEAD, which a stream answers too.
			req := s.request(methods[len(methods)-1], variable.ReplaceAllString(template, "${1}x"))
			req.URL.Path = regexp.MustCompile(`/(allow|done|enable|disable)x$`).ReplaceAllString(req.URL.Path, "/$1")
			req.Header.Set("Authorization", "Bearer "+tokens[role])
			if status := s.send(req).status; (status != http.StatusForbidden) != role.Includes(least) || status == http.StatusUnauthorized || status == http.StatusInternalServerError {
				t.Errorf("%s %s answers a %s with %d", req.Method, req.URL.Path, role, status)
			}
		}
		return nil
	}))
}

// busySite has something for every page to offer, and returns the pages to start from.
func busySite(t *testing.T) (*site, []string) {
	s, ctx := newSite(t, ""), t.Context()
	reviewed := s.submit("change it")
	s.claim().end(store.Completed, "done")
	db, err := sql.Open("postgres", s.database)
	s.must(err)
	defer db.Close()
	_, err = db.Exec(`INSERT INTO worktrees (run_id, repo, subdir, path, git_branch, base) VALUES ($1, '/project', '', '/tree', 'work', 'abc')`, reviewed)
	s.must(err)
	s.must(s.store.SaveChangeSets(ctx, reviewed, store.ChangeSet{Scope: store.ChangesInAll, Old: "old", New: "new", Tree: "new",
		Files: []store.Change{{Path: "a.txt", Status: "modified", Diff: "@@ -1 +1 @@\n-a\n+b\n"}}}))
	s.post("/runs/"+reviewed+"/comments", "path", "a.txt", "line", "1", "text", "Why?").want(http.StatusSeeOther)
	run := s.submit("hello", "kind", "operator", "budget", "5usd")
	s.claim().ask(command("touch x"))
	s.post("/runs/"+run+"/turns", "prompt", "next", "delivery", "queue").want(http.StatusSeeOther)
	s.submit("a goal", "kind", "flow")
	s.post("/schedules", "prompt", "nightly", "every", "1h").want(http.StatusSeeOther)
	started, err := s.store.Run(ctx, run)
	s.must(err)
	project := "/projects/" + started.ProjectID
	s.post(project+"/rules", "rule", "go test").want(http.StatusSeeOther)
	s.post(project+"/budget", "daily_budget", "20usd").want(http.StatusSeeOther)
	s.must(s.store.SyncTickets(ctx, store.Board{Machine: store.DefaultMachine, Dir: "/project"}, func([]store.Ticket) ([]store.Ticket, error) {
		return []store.Ticket{{Name: "a.md", Folder: store.FolderQueue, Type: "TASK", Title: "A", Text: "# A", Version: "1"}}, nil
	}))
	s.must(s.store.DrainRunner(ctx, s.runner.ID)) // or a project's page would wait for a survey
	return s, []string{"/", "/runs/" + run, "/runs/" + reviewed + "?view=changes", project + "/trust"}
}

func TestPagesOfferOnlyWhatTheRoleMayUse(t *testing.T) {
	s, starts := busySite(t)
	ids := regexp.MustCompile(`[a-z]+_[a-z2-7]{16}`)
	posts := map[store.Role]map[string]bool{}
	for _, role := range store.Roles {
		_, cookies := s.person("a-"+string(role), role)
		cookies = append(cookies, dockRunCookie+"="+strings.TrimPrefix(starts[1], "/runs/"))
		posts[role] = map[string]bool{}
		queue, seen := slices.Clone(starts), map[string]bool{}
		check := func(where string, part, page *goquery.Selection) {
			for _, e := range part.Find("form[method=post], [formaction], [data-action]").EachIter() {
				to, _ := url.Parse(e.AttrOr("formaction", e.AttrOr("data-action", e.AttrOr("action", ""))))
				posts[role][ids.ReplaceAllString(to.Path, "ID")] = true
				if allowed, _ := s.server.table.allows(role, "POST", to.Path); !allowed {
					t.Errorf("%s offers a %s to post to %s", where, role, to.Path)
				}
			}
			for _, e := range part.Find("button[popovertarget], button[form]").EachIter() {
				if id := e.AttrOr("popovertarget", e.AttrOr("form", "")); page.Find(`[id="`+id+`"]`).Length() == 0 {
					t.Errorf("%s shows a %s the button %q, without its %s", where, role, strings.TrimSpace(e.Text()), id)
				}
			}
			if role != store.Owner && part.Find("[name=budget], [name=daily_budget], [name=remember][value=project]").Length() > 0 {
				t.Errorf("%s offers a %s an owner's field", where, role)
			}
		}
		for ; len(queue) > 0; queue = queue[1:] {
			page := s.anonymous("GET", queue[0], cookies)
			if page.status == http.StatusForbidden {
				t.Errorf("a %s is led to %s", role, queue[0])
			}
			check(queue[0], page.Selection, page.Selection)
			if page.Find("#main").AttrOr("data-live", "") != "" {
				fragments := s.streamOf(page, cookies)
				check("the stream of "+queue[0], fragments.Selection, page.Selection)
			}
			for _, link := range page.Find(`a[href^="/"]:not([download])`).EachIter() {
				to, _ := url.Parse(link.AttrOr("href", ""))
				if kind := to.Path + to.Query().Get("view"); !seen[kind] {
					seen[kind], queue = true, append(queue, to.RequestURI())
				}
			}
		}
	}
	for action, least := range map[string]store.Role{"/signout": store.Viewer, "/runs": store.Member, "/requests/ID/allow": store.Member, "/runs/ID/comments": store.Member,
		"/tickets/ID/launch": store.Member, "/schedules/ID": store.Member, "/runs/ID/budget": store.Owner, "/projects/ID/rules": store.Owner, "/tokens": store.Owner} {
		for _, role := range store.Roles {
			if posts[role][action] != role.Includes(least) {
				t.Errorf("whether a %s is offered %s: %t", role, action, posts[role][action])
			}
		}
	}
}

func TestAViewerReadsTheCardAndWhoDecidedIt(t *testing.T) {
	s := newSite(t, "")
	run := s.submit("hello")
	agent := s.claim()
	s.anonymous("POST", "/requests/"+agent.ask(command("first"))+"/allow", s.session()).want(http.StatusSeeOther)
	for _, path := range []string{"/fleet", "/inbox", "/runs/" + run} {
		s.anonymous("GET", path, s.session()).want(http.StatusOK).lacks(`[name=mine], [href^="/trail"], [href="/people"], #main:contains("owner")`)
	}

	_, viewer := s.person("wall", store.Viewer)
	_, member := s.person("ci", store.Member)
	request := agent.ask(command("echo <b>second</b>"))
	s.anonymous("GET", "/inbox", viewer).want(http.StatusOK, `.card .asked:contains("echo <b>second</b>")`).lacks(".card button, .card input")
	s.anonymous("POST", "/requests/"+request+"/allow", member, "remember", "project").want(http.StatusForbidden, cause("role owner"))
	s.anonymous("POST", "/requests/"+request+"/allow", member).want(http.StatusSeeOther)
	s.anonymous("GET", "/inbox", viewer).want(http.StatusOK, "#trail-"+request+` .about:contains("ci")`)
	s.anonymous("GET", "/trail?person=ci&kind=decisions", viewer).want(http.StatusOK, "#entry-"+request).lacks("[data-person=owner]")
	if stream := s.anonymous("GET", "/runs/"+run+"/export", viewer).want(http.StatusOK); !strings.Contains(stream.body, "hello") {
		t.Errorf("the export is %q", stream.body)
	}

	theirs := s.anonymous("POST", "/runs", member, "prompt", "mine").want(http.StatusSeeOther).header.Get("Location")
	s.anonymous("GET", "/fleet?mine=true", member).want(http.StatusOK, `[name=mine][checked]`, `#runs [href="`+theirs+`"]`).lacks("#row-" + run)
	s.post("/people", "sandbox_members", "true").want(http.StatusSeeOther)
	s.anonymous("GET", "/fleet", member).want(http.StatusOK, "#new-run option[value=sandbox]").lacks("#new-run option[value=all], #d-auto")
	agent.ask(command("third"))
	s.anonymous("GET", "/runs/"+run, member).want(http.StatusOK, "[data-outside]", "[data-deny]").lacks("[data-allow], [name=reason]")
	s.anonymous("POST", "/runs", member, "prompt", "again").want(http.StatusForbidden, cause("inside the sandbox"), `textarea:contains("again")`)
}

func TestRevokingAndExpiryEndSignInsAndStreams(t *testing.T) {
	s := newSite(t, "")
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	open := func(path, header, value string) io.Reader {
		req := s.request("GET", path).WithContext(ctx)
		req.Header.Del("Authorization")
		req.Header.Set(header, value)
		res, err := s.client.Do(req)
		s.must(err)
		t.Cleanup(func() { res.Body.Close() })
		if res.StatusCode != http.StatusOK {
			t.Fatalf("%s answered %s", path, res.Status)
		}
		return res.Body
	}
	token, cookies := s.person("ci", store.Viewer)
	streams := []io.Reader{open("/runs/"+s.submit("hello")+"/events", "Authorization", "Bearer "+token), open("/stream", "Cookie", strings.Split(cookies[0], ";")[0])}
	if people, _ := io.ReadAll(open("/stream?once&page=people", "Authorization", "Bearer "+token)); strings.Contains(string(people), "data-person") {
		t.Error("a viewer's stream lists the tokens")
	}
	other, err := store.Open(ctx, s.database) // as "operator token revoke" is another process
	s.must(err)
	defer other.Close()
	_, err = other.RevokeToken(ctx, "ci")
	s.must(err)
	_, brief, err := other.CreateToken(ctx, "brief", store.Viewer, 2*time.Second)
	s.must(err)
	for _, stream := range append(streams, open("/stream", "Authorization", "Bearer "+brief)) {
		if _, _ = io.Copy(io.Discard, stream); ctx.Err() != nil {
			t.Fatal("a stream went on")
		}
	}
	s.anonymous("GET", "/fleet", cookies).want(http.StatusUnauthorized)
	for _, ended := range []string{token, brief} {
		s.anonymous("POST", "/signin", nil, "token", ended).want(http.StatusUnauthorized, cause("revoked"))
	}
	s.post("/tokens", "name", "ci", "role", "viewer", "expires", "0s").want(http.StatusUnprocessableEntity, cause("expires"))
	s.get("/people").want(http.StatusOK, `[data-person=brief]:contains("Expired")`).lacks("[data-person=ci]")
}
