// Package release tests Operator as it is shipped: the archives of dist.sh, an
// install from a clone, the files in docs/deploy, and an earlier database.
package release

import (
	"bufio"
	"io"
	"net/http"
	"net/http/cookiejar"
	"net/url"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/PuerkitoBio/goquery"

	"operator/e2e/rig"
)

// checkout is the root of the repository.
const checkout = "../.."

func TestMain(m *testing.M) { os.Exit(rig.Main(m)) }

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// run runs a build tool, and returns its output.
func run(t *testing.T, dir string, env []string, program string, args ...string) string {
	t.Helper()
	cmd := exec.Command(program, args...)
	cmd.Dir = dir
	cmd.Env = append(cmd.Environ(), env...)
	output, err := cmd.CombinedOutput()
	if err != nil {
		t.Fatalf("%s: %v\n%s", cmd, err, output)
	}
	return string(output)
}

// browser has cookies and no token, and goes only where pages send it.
type browser struct {
	*http.Client
	t *testing.T
}

type page struct {
	*goquery.Document
	url *url.URL
}

func newBrowser(t *testing.T, transport *http.Transport) browser {
	jar, err := cookiejar.New(nil)
	must(t, err)
	t.Cleanup(transport.CloseIdleConnections)
	return browser{&http.Client{Transport: transport, Jar: jar, Timeout: rig.Patience}, t}
}

func (b browser) request(method, target string, form url.Values) *http.Request {
	req, err := http.NewRequest(method, target, strings.NewReader(form.Encode()))
	must(b.t, err)
	if method == http.MethodPost {
		req.Header.Set("Content-Type", "application/x-www-form-urlencoded")
		req.Header.Set("Origin", req.URL.Scheme+"://"+req.URL.Host)
	}
	return req
}

func (b browser) load(req *http.Request, status int) page {
	b.t.Helper()
	resp, err := b.Do(req)
	must(b.t, err)
	defer resp.Body.Close()
	doc, err := goquery.NewDocumentFromReader(resp.Body)
	must(b.t, err)
	if resp.StatusCode != status {
		b.t.Fatalf("%s %s answered %s, want %d: %.500s", req.Method, req.URL, resp.Status, status, strings.Join(strings.Fields(doc.Text()), " "))
	}
	return page{doc, resp.Request.URL}
}

func (b browser) get(target string) page {
	b.t.Helper()
	return b.load(b.request(http.MethodGet, target, nil), http.StatusOK)
}

func (b browser) post(target string, form url.Values) page {
	b.t.Helper()
	return b.load(b.request(http.MethodPost, target, form), http.StatusOK)
}

// resolve returns where a link on the page leads.
func (p page) resolve(link string) string {
	target, err := p.url.Parse(link)
	if err != nil {
		return link
	}
	return target.String()
}

// mainJob signs in, gives the demo a task, watches it ask, allows it and sees
// it finish. It returns the run's page as it was while the card waited.
func (b browser) mainJob(w *rig.World, signInURL, base string) page {
	t := b.t
	t.Helper()
	b.get(signInURL)
	runURL := b.post(base+"/runs", url.Values{"tool": {"demo"}, "prompt": {"write: hello.txt Hello"}}).url.String()

	// The stream cannot end before the card is answered, so one that is held back never shows it.
	resp, err := b.Get(runURL + "/events?until=idle")
	must(t, err)
	defer resp.Body.Close()
	stream := bufio.NewReader(resp.Body)
	for line := ""; !strings.Contains(line, "data-request-id"); {
		line, err = stream.ReadString('\n')
		must(t, err)
	}
	if w.Exists("hello.txt") {
		t.Error("the file was written before Allow")
	}
	waiting := b.get(runURL)
	allow := waiting.Find(`form[action$="/allow"], [formaction$="/allow"]`).First()
	b.post(waiting.resolve(allow.AttrOr("formaction", allow.AttrOr("action", "no-allow-button"))), nil)
	_, err = io.Copy(io.Discard, stream)
	must(t, err)

	if b.get(runURL).Find(`[data-run-id][data-status="completed"]`).Length() == 0 || w.Read("hello.txt") != "Hello\n" {
		t.Errorf("the run did not complete, or the file holds %q", w.Read("hello.txt"))
	}
	return waiting
}

// loadAssets fetches a page's scripts and style sheets.
func (b browser) loadAssets(p page) {
	b.t.Helper()
	assets := p.Find(`script[src], link[rel="stylesheet"]`)
	if assets.Length() < 2 {
		b.t.Errorf("%s has no script or no style sheet", p.url)
	}
	for _, asset := range assets.EachIter() {
		b.get(p.resolve(asset.AttrOr("src", asset.AttrOr("href", ""))))
	}
}
