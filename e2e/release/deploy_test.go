package release

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"operator/e2e/rig"
)

// example reads a file of docs/deploy, and replaces texts in it that must all be there.
func example(t *testing.T, name string, replacements ...string) string {
	t.Helper()
	data, err := os.ReadFile(filepath.Join(checkout, "docs", "deploy", name))
	must(t, err)
	for i := 0; i < len(replacements); i += 2 {
		if !strings.Contains(string(data), replacements[i]) {
			t.Fatalf("%s no longer has %q", name, replacements[i])
		}
	}
	return strings.NewReplacer(replacements...).Replace(string(data))
}

func TestSystemdUnit(t *testing.T) {
	t.Parallel()
	if _, err := exec.LookPath("systemd-analyze"); err != nil {
		t.Skip("systemd-analyze is missing; run `sudo apt install systemd`")
	}
	dir := t.TempDir()
	unit := example(t, "operator@.service", "/usr/local/bin/operator", rig.Binary(t))
	must(t, os.WriteFile(filepath.Join(dir, "operator@.service"), []byte(unit), 0o644))
	// An unknown key is only a warning, so the exit status is not enough.
	if said := run(t, dir, nil, "systemd-analyze", "verify", filepath.Join(dir, "operator@someone.service")); strings.Contains(said, "operator@") {
		t.Error(said)
	}
}

const nginxMain = `daemon off;
pid nginx.pid;
events {}
http {
	access_log off;
	client_body_temp_path temp;
	proxy_temp_path temp;
	fastcgi_temp_path temp;
	uwsgi_temp_path temp;
	scgi_temp_path temp;
	include site.conf;
}
`

// startNginx serves the shipped example in front of a studio. Whatever host a
// URL names, the transport that it returns connects to this nginx alone.
func startNginx(t *testing.T, w *rig.World, studio *rig.Studio) *http.Transport {
	nginx, err := exec.LookPath("nginx")
	if err != nil {
		nginx, err = exec.LookPath("/usr/sbin/nginx")
	}
	if err != nil && os.Getenv("CI") != "true" {
		t.Skip("nginx is missing; run `sudo apt install nginx`")
	}
	must(t, err)

	// This lends its free port, and its certificate for example.com.
	lender := httptest.NewTLSServer(nil)
	lender.Close()
	addr, dir := lender.Listener.Addr().String(), t.TempDir()
	key, err := x509.MarshalPKCS8PrivateKey(lender.TLS.Certificates[0].PrivateKey)
	must(t, err)
	w.Write(filepath.Join(dir, "privkey.pem"), string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key})))
	w.Write(filepath.Join(dir, "fullchain.pem"), string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: lender.Certificate().Raw})))
	w.Write(filepath.Join(dir, "nginx.conf"), nginxMain)
	w.Write(filepath.Join(dir, "site.conf"),
		example(t, "nginx.conf", "listen 443", "listen "+addr, "/etc/ssl/example.com", dir, "127.0.0.1:8765", studio.Addr))
	cmd := exec.Command(nginx, "-p", dir, "-c", "nginx.conf", "-e", "stderr")
	cmd.Env = w.Env
	server := w.StartCommand(cmd)
	rig.Eventually(t, "nginx to listen", func() bool { return w.Exists(filepath.Join(dir, "nginx.pid")) || server.Exited() })

	roots := x509.NewCertPool()
	roots.AddCert(lender.Certificate())
	return &http.Transport{TLSClientConfig: &tls.Config{RootCAs: roots}, ForceAttemptHTTP2: true,
		DialContext: func(ctx context.Context, network, _ string) (net.Conn, error) {
			return new(net.Dialer).DialContext(ctx, network, addr)
		}}
}

func TestBehindNginx(t *testing.T) {
	t.Parallel()
	const base = "https://example.com/operator"
	w := rig.New(t, rig.Config(fmt.Sprintf("base_url = %q", base)))
	studio := w.Studio()
	b := newBrowser(t, startNginx(t, w, studio))

	b.load(b.request(http.MethodGet, base+"/fleet", nil), http.StatusUnauthorized)
	b.get(base + "/healthz")
	if !strings.HasPrefix(studio.SignInURL, base+"/") {
		t.Fatalf("the sign-in link is %s", studio.SignInURL)
	}
	card := b.mainJob(w, studio.SignInURL, base)
	b.loadAssets(card)

	t.Run("links stay under the base", func(t *testing.T) {
		b := browser{b.Client, t}
		seen := map[string]bool{}
		for pages := []page{card, b.get(base)}; len(pages) > 0; pages = pages[1:] {
			for _, link := range pages[0].links() {
				if link != base && !strings.HasPrefix(link, base+"/") {
					t.Errorf("%s refers to %s", pages[0].url, link)
				}
			}
			for _, anchor := range pages[0].Find("a[href]").EachIter() {
				link, _, _ := strings.Cut(pages[0].resolve(anchor.AttrOr("href", "")), "#")
				if path, _, _ := strings.Cut(link, "?"); strings.HasPrefix(link, base) && !seen[path] {
					seen[path], pages = true, append(pages, b.get(link))
				}
			}
		}
		if len(seen) < 6 {
			t.Errorf("only these pages were reached: %v", seen)
		}
	})

	t.Run("the tab's stream arrives", func(t *testing.T) {
		resp, err := b.Get(base + "/stream?page=fleet")
		must(t, err)
		defer resp.Body.Close()
		if _, err := io.ReadFull(resp.Body, make([]byte, 1)); err != nil || !strings.HasPrefix(resp.Header.Get("Content-Type"), "text/event-stream") {
			t.Errorf("the stream answered %s, %s: %v", resp.Status, resp.Header.Get("Content-Type"), err)
		}
	})

	t.Run("the cookie is kept to the base", func(t *testing.T) {
		resp, err := b.Transport.RoundTrip(b.request(http.MethodPost, base+"/signin", url.Values{"token": {w.Token}}))
		must(t, err)
		defer resp.Body.Close()
		if c := resp.Cookies(); len(c) != 1 || !c[0].Secure || !c[0].HttpOnly || strings.TrimSuffix(c[0].Path, "/") != "/operator" {
			t.Errorf("the cookies are %v", c)
		}
	})

	t.Run("another host or origin is refused", func(t *testing.T) {
		task := url.Values{"prompt": {"history"}}
		otherHost, otherOrigin := b.request(http.MethodGet, base+"/fleet", nil), b.request(http.MethodPost, base+"/runs", task)
		otherHost.Host = "other.example.com"
		otherOrigin.Header.Set("Origin", "https://other.example.com")
		for _, req := range []*http.Request{otherHost, otherOrigin} {
			req.Header.Set("Authorization", "Bearer "+w.Token)
			resp, err := b.Do(req)
			must(t, err)
			resp.Body.Close()
			if resp.StatusCode != http.StatusForbidden && resp.StatusCode != http.StatusMisdirectedRequest {
				t.Errorf("%s %s answered %s", req.Method, req.URL, resp.Status)
			}
		}
	})
}

// links returns every address in the page's attributes, those of htmx and of scripts included.
func (p page) links() (links []string) {
	for _, node := range p.Find("*").Nodes {
		for _, attr := range node.Attr {
			scripted := strings.HasPrefix(attr.Key, "hx-") || attr.Key == "data-root" || attr.Key == "data-href"
			plain := attr.Key == "href" || attr.Key == "src" || attr.Key == "action" || attr.Key == "formaction"
			if plain && !strings.HasPrefix(attr.Val, "data:") || scripted && strings.HasPrefix(attr.Val, "/") {
				links = append(links, p.resolve(attr.Val))
			}
		}
	}
	return links
}
