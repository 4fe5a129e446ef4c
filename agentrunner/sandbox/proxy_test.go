//go:build linux

package sandbox

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"net/url"
	"slices"
	"strings"
	"testing"

	"operator/agentrunner/driver"
	"operator/store/internet"
)

// rules is a Gate that allows what it lists.
type rules []string

func (r rules) Names(_ context.Context, h Host) bool { return slices.Contains(r, h.String()) }

func (r rules) Admit(ctx context.Context, h Host) error {
	if !r.Names(ctx, h) {
		return errors.New("a person said no")
	}
	return nil
}

func TestAddresses(t *testing.T) {
	own := []netip.Addr{netip.MustParseAddr("203.0.113.7")}
	for text := range strings.FieldsSeq(`127.0.0.1 127.8.8.8 0.0.0.0 10.1.2.3 172.16.0.1 192.168.1.1 169.254.169.254 100.100.100.200 168.63.129.16 224.0.0.1
		255.255.255.255 203.0.113.7 :: ::1 fe80::1%eth0 fd00:ec2::254 ::ffff:127.0.0.1 ::ffff:203.0.113.7 ::127.0.0.1 64:ff9b::10.0.0.1 2002:7f00:1::`) {
		if internet.Public(netip.MustParseAddr(text), own) {
			t.Errorf("%s passes for public", text)
		}
	}
	for text := range strings.FieldsSeq("203.0.113.8 2001:db8::1 64:ff9b::203.0.113.8") {
		if !internet.Public(netip.MustParseAddr(text), own) {
			t.Errorf("%s does not pass", text)
		}
	}
	for name, want := range map[string]string{"Example.COM.": "example.com", "::ffff:10.0.0.1": "10.0.0.1", "::1": "[::1]",
		"2130706433": "", "0x7f.1": "", "127.1": "", "a..b": "", "a\x00.b": "", "ü.de": "", "a/b.c": "", "": "", "fe80::1%lo": ""} {
		if host, ok := parseHost(name, "443"); ok != (want != "") || ok && host.String() != want {
			t.Errorf("%q is read as %q, %v", name, host, ok)
		}
	}
}

// No address here is dialled.
func TestAHostIsDecidedBeforeItsLookupAndItsAddressAfter(t *testing.T) {
	g := newGateway(Spec{Say: func(string) {}, Gate: rules{"ok.test", "inner.test", "mixed.test", "named.test", "10.0.0.9"},
		Agent: Agent{Hosts: []string{"https://model.test/v1"}}}, nil)
	var looked []string
	g.lookup = func(_ context.Context, _, name string) (found []netip.Addr, _ error) {
		looked = append(looked, name)
		for text := range strings.FieldsSeq(map[string]string{"ok.test": "203.0.113.8", "inner.test": "169.254.169.254", "mixed.test": "127.0.0.1 203.0.113.8",
			"named.test": "10.0.0.9", "model.test": "10.0.0.1"}[name]) {
			found = append(found, netip.MustParseAddr(text))
		}
		return found, nil
	}
	for host, want := range map[Host]string{{"ok.test", 443}: "[203.0.113.8]", {"mixed.test", 443}: "[203.0.113.8]", {"named.test", 443}: "[10.0.0.9]",
		{"model.test", 443}: "[10.0.0.1]", {"inner.test", 80}: "add the rule fetch:169.254.169.254", {"localhost", 5432}: "add the rule fetch:127.0.0.1:5432",
		{"ok.test", 22}: "said no", {"model.test", 22}: "said no", {"data.leak.test", 443}: "said no"} {
		to, err := g.find(t.Context(), host, "https")
		if got := fmt.Sprint(to.addresses); err != nil && !strings.Contains(err.Error(), want) || err == nil && got != want {
			t.Errorf("%s: %s, %v", host, got, err)
		}
	}
	if len(looked) != 5 || slices.Contains(looked, "data.leak.test") {
		t.Errorf("looked up %v", looked)
	}
}

// talk is for scripts: it sends its further arguments as lines to an address, and prints the answer's first and last lines.
const talk = `talk() { perl -MIO::Socket -e '$s = IO::Socket::INET->new(shift) or die; print $s "$_\r\n" for @ARGV; @a = <$s>; s/\s+$// for @a; print "$a[0] | $a[-1]\n"' "$@"; }
	proxy=${http_proxy#http://}` + "\n"

func TestTheProxyIsTheOnlyWayOut(t *testing.T) {
	w := newWorld(t)
	serve := func(name string) (port int) {
		server := httptest.NewServer(http.HandlerFunc(func(rw http.ResponseWriter, r *http.Request) {
			conn, _, _ := http.NewResponseController(rw).Hijack()
			defer conn.Close()
			fmt.Fprintf(conn, "HTTP/1.0 200 OK\r\n\r\n%s got %s %s %s", name, r.Method, r.Host, r.Header.Get("Proxy-Authorization"))
		}))
		t.Cleanup(server.Close)
		return server.Listener.Addr().(*net.TCPAddr).Port
	}
	database, model, named, other, upstream := serve("database"), serve("model"), serve("named"), serve("other"), serve("upstream")
	w.Ports, w.Agent.Hosts = []int{database}, []string{fmt.Sprintf("http://localhost:%d/v1", model)}
	w.Gate = rules{"registry.test", fmt.Sprint("127.0.0.1:", named)}
	w.Env = append(w.Env, fmt.Sprint("ALL_PROXY=http://me:pass@127.0.0.1:", upstream))
	b := w.open()
	b.proxy.lookup = func(context.Context, string, string) ([]netip.Addr, error) { return nil, errors.New("no such host") }
	got := strings.Split(w.in(b, talk+fmt.Sprintf(`env | grep pass || true
		talk 127.0.0.1:%d 'GET / HTTP/1.0' ''; talk 127.0.0.1:%d 'GET / HTTP/1.0' ''
		talk $proxy 'CONNECT 127.0.0.1:%d HTTP/1.0' '' 'GET / HTTP/1.0' ''; talk $proxy 'GET http://127.0.0.1:%d/ HTTP/1.0' ''
		talk $proxy 'GET http://registry.test/ HTTP/1.0' 'Host: forged.test' ''; talk $proxy 'CONNECT registry.test:443 HTTP/1.0' ''
		talk $proxy 'CONNECT elsewhere.test:443 HTTP/1.0' ''`, database, model, named, other)), "\n")
	for i, want := range []string{"| database got GET", "| model got GET", "200 OK | named got GET", "403 Operator's sandbox stopped",
		"| upstream got GET registry.test Basic bWU6cGFzcw==", "| upstream got CONNECT registry.test:443 Basic bWU6cGFzcw==",
		"403 Operator's sandbox stopped the connection to elsewhere.test: a person said no."} {
		w.contains(got[min(i, len(got)-1)], want)
	}
	w.contains(w.heard(), fmt.Sprint("add the rule fetch:127.0.0.1:", other))
}

func TestAServerInsideIsServedUnderItsOwnName(t *testing.T) {
	w := newWorld(t)
	told := make(chan []Server, 4)
	w.Serving = func(servers []Server) { told <- servers }
	p, err := w.open().Start(t.Context(), driver.Command{Script: `perl -MIO::Socket -e '$l = IO::Socket::INET->new(LocalAddr => "127.0.0.1:3000", Listen => 5);
		$c = $l->accept; 1 while <$c> =~ /\S/; print $c "HTTP/1.0 200 OK\r\n\r\nhello"; close $c; <STDIN>'`})
	w.must(err)
	servers := <-told
	address, _ := url.Parse(servers[0].URL)
	if len(servers) != 1 || servers[0].Port != 3000 || !strings.HasSuffix(address.Hostname(), ".localhost") {
		t.Fatal(servers)
	}
	for _, c := range [][2]string{{"localhost:" + address.Port(), "by the link"}, {"127.0.0.1:" + address.Port(), "by the link"}, {address.Host, "hello"}} {
		request, _ := http.NewRequest(http.MethodGet, "http://127.0.0.1:"+address.Port(), nil)
		request.Host = c[0]
		reply, err := http.DefaultClient.Do(request)
		w.must(err)
		body, _ := io.ReadAll(reply.Body)
		reply.Body.Close()
		w.contains(string(body), c[1])
	}
	w.must(p.Close())
	if left := <-told; len(left) > 0 {
		t.Error(left)
	}
}
