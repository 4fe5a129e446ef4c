package mock

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/cgi"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
)

// GitHubRemote is the one repository of a GitHub. Its host is the name under which gh speaks plain HTTP.
const GitHubRemote = "http://github.localhost/acme/app.git"

// GitHub is as much of GitHub as gh needs for pull requests, over a bare repository that real git serves.
// It is its clients' proxy, so that they can reach nothing else.
type GitHub struct {
	// Bare is the repository's folder, and Env what sends git and gh here.
	Bare string
	Env  []string

	mu    sync.Mutex
	pulls []*Pull
	hook  func(step string) (status int)
}

// Pull is a pull request. Its checks, reviews and threads are nodes of GitHub's GraphQL schema.
type Pull struct {
	Title, Body, Head, Base, State string
	Mergeable                      string
	Draft                          bool
	Checks, Reviews, Threads       json.RawMessage
	// Commit is the tip of Head, until the pull request ends.
	Commit string
}

// JobLog is the log of every job.
const JobLog = "2026-01-02T03:04:05.0000000Z \x1b[31m--- FAIL: TestParse\x1b[0m\r\n2026-01-02T03:04:06.0000000Z ##[error]Process completed with exit code 1.\r\nPost job cleanup.\r\n"

// StartGitHub serves a GitHub on loopback until the test ends, and logs the gh of a home in to it.
func StartGitHub(tb testing.TB, home string) *GitHub {
	tb.Helper()
	g := &GitHub{Bare: filepath.Join(tb.TempDir(), "acme", "app.git")}
	git, _ := exec.LookPath("git")
	hosts := filepath.Join(home, ".config", "gh", "hosts.yml")
	for _, err := range []error{exec.Command(git, "init", "-q", "--bare", g.Bare).Run(), os.MkdirAll(filepath.Dir(hosts), 0o700),
		os.WriteFile(hosts, []byte("github.localhost:\n  user: tester\n  oauth_token: made-up-token\n"), 0o600)} {
		if err != nil {
			tb.Fatal(err)
		}
	}
	backend := &cgi.Handler{Path: git, Args: []string{"http-backend"},
		Env: []string{"GIT_PROJECT_ROOT=" + filepath.Dir(filepath.Dir(g.Bare)), "GIT_HTTP_EXPORT_ALL=1", "REMOTE_USER=tester"}}
	mux := http.NewServeMux()
	mux.HandleFunc("github.localhost/", func(w http.ResponseWriter, r *http.Request) {
		g.step(w, filepath.Base(r.URL.Path), func(w http.ResponseWriter) { backend.ServeHTTP(w, r) })
	})
	mux.HandleFunc("GET api.github.localhost/{$}", func(w http.ResponseWriter, _ *http.Request) { writeJSON(w, http.StatusOK, object{}) })
	mux.HandleFunc("POST api.github.localhost/graphql", g.graphQL)
	mux.HandleFunc("GET api.github.localhost/repos/acme/app/actions/jobs/{id}/logs", func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, JobLog) })
	mux.HandleFunc("PATCH api.github.localhost/repos/acme/app/pulls/{number}", func(w http.ResponseWriter, r *http.Request) {
		number, _ := strconv.Atoi(r.PathValue("number"))
		g.Change(number, func(p *Pull) { _ = json.NewDecoder(r.Body).Decode(p) })
		writeJSON(w, http.StatusOK, object{})
	})
	server := httptest.NewServer(mux)
	tb.Cleanup(server.Close)
	g.Env = []string{"http_proxy=" + server.URL, "https_proxy=" + server.URL, "GH_NO_UPDATE_NOTIFIER=1", "GH_TELEMETRY=false"}
	return g
}

// After calls hook when a step has had its effect and has not been answered. A step is a
// GraphQL operation or a service of git's. A status other than 0 replaces the answer.
func (g *GitHub) After(hook func(step string) (status int)) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.hook = hook
}

func (g *GitHub) step(w http.ResponseWriter, name string, serve func(http.ResponseWriter)) {
	answer := httptest.NewRecorder()
	serve(answer)
	g.mu.Lock()
	hook := g.hook
	g.mu.Unlock()
	if hook != nil {
		if status := hook(name); status != 0 {
			w.WriteHeader(status)
			return
		}
	}
	w.Header().Set("Content-Type", answer.Header().Get("Content-Type"))
	w.WriteHeader(answer.Code)
	_, _ = answer.Body.WriteTo(w)
}

// Pulls returns the pull requests, whose numbers start at 1.
func (g *GitHub) Pulls() (pulls []Pull) {
	g.mu.Lock()
	defer g.mu.Unlock()
	for _, p := range g.pulls {
		pulls = append(pulls, *g.follow(p))
	}
	return pulls
}

// Change does what people and apps do to a pull request.
func (g *GitHub) Change(number int, change func(*Pull)) {
	g.mu.Lock()
	defer g.mu.Unlock()
	change(g.follow(g.pulls[number-1]))
}

func (g *GitHub) follow(p *Pull) *Pull {
	if p.State == "OPEN" {
		tip, _ := exec.Command("git", "--git-dir", g.Bare, "rev-parse", "--quiet", "--verify", "refs/heads/"+p.Head).Output()
		p.Commit = strings.TrimSpace(string(tip))
	}
	return p
}

func (g *GitHub) node(number int) object {
	p := g.follow(g.pulls[number-1])
	nodes := func(list any) object { return object{"nodes": list} }
	return object{"id": strconv.Itoa(number), "number": number, "url": fmt.Sprintf("http://github.localhost/acme/app/pull/%d", number),
		"title": p.Title, "state": p.State, "mergeable": p.Mergeable, "isDraft": p.Draft, "headRefName": p.Head, "headRefOid": p.Commit, "baseRefName": p.Base,
		"headRepositoryOwner": object{"login": "acme"}, "reviews": nodes(p.Reviews), "reviewThreads": nodes(p.Threads),
		"statusCheckRollup": nodes([]object{{"commit": object{"statusCheckRollup": object{"contexts": nodes(p.Checks)}}}})}
}

type variables struct {
	Number                  int
	PRNumber                int `json:"pr_number"`
	HeadBranch, HeadRefName string
	Input                   struct {
		Title, Body, HeadRefName, BaseRefName, PullRequestID string
		Draft                                                bool
	}
}

var operationName = regexp.MustCompile(`(?:query|mutation) (\w+)|$`)

func (g *GitHub) graphQL(w http.ResponseWriter, r *http.Request) {
	var call struct {
		Query     string
		Variables variables
	}
	_ = json.NewDecoder(r.Body).Decode(&call)
	name := operationName.FindStringSubmatch(call.Query)[1]
	g.step(w, name, func(w http.ResponseWriter) {
		g.mu.Lock()
		defer g.mu.Unlock()
		if data, problem := g.operate(name, call.Variables); problem != "" {
			writeJSON(w, http.StatusOK, object{"errors": []object{{"message": problem}}})
		} else {
			writeJSON(w, http.StatusOK, object{"data": data})
		}
	})
}

func (g *GitHub) operate(name string, v variables) (data object, problem string) {
	switch in := v.Input; name {
	case "UserCurrent":
		return object{"viewer": object{"login": "tester"}}, ""
	case "RepositoryInfo":
		return object{"repository": object{"id": "R", "name": "app", "owner": object{"login": "acme"}, "viewerPermission": "WRITE", "defaultBranchRef": object{"name": "main"}}}, ""
	case "PullRequestList", "PullRequestForBranch":
		nodes := []object{}
		for i, p := range slices.Backward(g.pulls) {
			if p.Head == v.HeadBranch+v.HeadRefName && (p.State == "OPEN" || name == "PullRequestList") {
				nodes = append(nodes, g.node(i+1))
			}
		}
		return object{"repository": object{"pullRequests": object{"totalCount": len(nodes), "nodes": nodes}}}, ""
	case "PullRequestByNumber", "Threads":
		return object{"repository": object{"pullRequest": g.node(v.Number + v.PRNumber)}}, ""
	case "PullRequestCreate":
		// GitHub would refuse a second one, but a test should see the attempt.
		p := g.follow(&Pull{Title: in.Title, Body: in.Body, Head: in.HeadRefName, Base: in.BaseRefName, Draft: in.Draft, State: "OPEN"})
		if p.Commit == "" {
			return nil, "The head is no git branch."
		}
		g.pulls = append(g.pulls, p)
		return object{"createPullRequest": object{"pullRequest": g.node(len(g.pulls))}}, ""
	case "PullRequestReadyForReview":
		number, _ := strconv.Atoi(in.PullRequestID)
		g.pulls[number-1].Draft = false
		return object{"markPullRequestReadyForReview": object{"pullRequest": object{"id": in.PullRequestID}}}, ""
	}
	return nil, "The mock has no operation " + name
}
