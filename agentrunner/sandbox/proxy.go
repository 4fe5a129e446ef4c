package sandbox

import (
	"bufio"
	"cmp"
	"context"
	"crypto/tls"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httputil"
	"net/netip"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/net/http/httpproxy"
	"golang.org/x/net/proxy"

	"operator/store/internet"
)

// Gate decides which hosts a sandbox reaches. It is asked for each connection, from many goroutines.
type Gate interface {
	// Admit returns nil if the host may be looked up and reached, and else the reason. It may wait for a person.
	Admit(ctx context.Context, host Host) error
	// Names reports whether a rule allows this very address, which is not a public one.
	Names(ctx context.Context, address Host) bool
}

const (
	dialLimit = 30 * time.Second
	// maxConnections keeps a sandbox from using up the runner's descriptors.
	maxConnections = 512
)

// gateway is a sandbox's HTTP proxy, and its only way out.
type gateway struct {
	gate  Gate
	say   func(string)
	agent Agent
	// ports are those of the machine's loopback that are passed on.
	ports     []uint16
	upstream  func(*url.URL) (*url.URL, error)
	lookup    func(ctx context.Context, network, name string) ([]netip.Addr, error)
	transport *http.Transport
}

// route is how an admitted host is reached: by the user's own proxy, or else at the addresses that were checked.
type route struct {
	host      Host
	upstream  *url.URL
	addresses []netip.Addr
}

type routeKey struct{}

func newGateway(spec Spec, env environment) *gateway {
	either := func(name string) string { return cmp.Or(env.get(strings.ToUpper(name)), env.get(name)) }
	user := httpproxy.Config{HTTPProxy: cmp.Or(either("http_proxy"), either("all_proxy")), HTTPSProxy: cmp.Or(either("https_proxy"), either("all_proxy")), NoProxy: either("no_proxy")}
	g := &gateway{gate: spec.Gate, say: spec.Say, agent: spec.Agent, upstream: user.ProxyFunc(), lookup: net.DefaultResolver.LookupNetIP}
	for _, port := range spec.Ports {
		g.ports = append(g.ports, uint16(port))
	}
	for _, host := range spec.Agent.hosts() {
		if address, ok := host.literal(); ok && slices.Contains(loopbacks, address) {
			g.ports = append(g.ports, host.Port)
		}
	}
	g.ports = slices.Compact(slices.Sorted(slices.Values(g.ports)))
	g.transport = &http.Transport{
		DisableCompression: true, MaxIdleConnsPerHost: 16, IdleConnTimeout: time.Minute,
		Proxy: func(r *http.Request) (*url.URL, error) { return r.Context().Value(routeKey{}).(route).upstream, nil },
		DialContext: func(ctx context.Context, network, address string) (net.Conn, error) {
			if to := ctx.Value(routeKey{}).(route); to.upstream == nil {
				return dialAny(ctx, to.addresses, to.host.Port)
			}
			return (&net.Dialer{Timeout: dialLimit}).DialContext(ctx, network, address)
		},
	}
	return g
}

// stopped is a connection that the sandbox does not allow.
type stopped struct{ error }

// find decides on a host before it looks its name up, since a lookup alone can carry data out.
func (g *gateway) find(ctx context.Context, host Host, scheme string) (to route, err error) {
	own, models := internet.Own(), slices.Contains(g.agent.hosts(), host)
	named := func(address Host) bool {
		at, _ := address.literal()
		return models || slices.Contains(loopbacks, at) && slices.Contains(g.ports, address.Port) || g.gate != nil && g.gate.Names(ctx, address)
	}
	address, literal := host.literal()
	switch {
	case models || literal && !internet.Public(address, own):
	case slices.Contains(g.agent.Unneeded, host.Name):
		return to, stopped{errors.New("the agent works without it")}
	case g.gate == nil:
		err = fmt.Errorf("no rule allows it; add the rule fetch:%s to the project", host)
	default:
		err = g.gate.Admit(ctx, host)
	}
	if err != nil {
		return to, stopped{err}
	}
	to = route{host: host, addresses: []netip.Addr{address}}
	if to.upstream, err = g.upstream(&url.URL{Scheme: scheme, Host: net.JoinHostPort(host.Name, strconv.Itoa(int(host.Port)))}); err != nil {
		return to, err
	}
	if !literal {
		// Behind a proxy there may be no way to look a name up.
		if to.addresses, err = g.lookup(ctx, "ip", host.Name); err != nil && to.upstream != nil {
			return to, nil
		} else if err != nil {
			return to, err
		}
	}
	all := to.addresses
	if to.addresses = usable(all, own, host.Port, named); len(to.addresses) > 0 && (to.upstream == nil || len(to.addresses) == len(all)) {
		return to, nil
	}
	first := Host{all[0].Unmap().String(), host.Port}
	err = fmt.Errorf("%s is a local or private address; to reach it, add the rule fetch:%s to the project", first.Name, first)
	if slices.Contains(loopbacks, all[0].Unmap()) {
		err = fmt.Errorf("%w, or list the port %d under Sandbox on its page", err, host.Port)
	}
	g.say(fmt.Sprintf("The sandbox stopped a connection to %s: %v.", host, err))
	return to, stopped{err}
}

func (g *gateway) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	tunnel, scheme := r.Method == http.MethodConnect, cmp.Or(r.URL.Scheme, "https")
	host, ok := parseHost(r.URL.Hostname(), cmp.Or(r.URL.Port(), map[string]string{"http": "80", "https": "443"}[scheme]))
	if !ok {
		http.Error(w, "This is the proxy of Operator's sandbox. Name a host and a port, as plainly as example.com:443.", http.StatusBadRequest)
		return
	}
	fail := func(w http.ResponseWriter, _ *http.Request, err error) {
		if _, ok := errors.AsType[stopped](err); ok {
			refuse(w, fmt.Sprintf("Operator's sandbox stopped the connection to %s: %v.", host, err))
		} else {
			http.Error(w, fmt.Sprintf("Operator's sandbox allows %s, but cannot reach it: %v.", host, err), http.StatusBadGateway)
		}
	}
	to, err := g.find(r.Context(), host, scheme)
	if err != nil {
		fail(w, r, err)
		return
	}
	if !tunnel {
		forward := httputil.ReverseProxy{Rewrite: func(p *httputil.ProxyRequest) { p.Out.URL.RawQuery = p.In.URL.RawQuery },
			Transport: g.transport, ErrorHandler: fail, ErrorLog: silent, FlushInterval: -1, BufferPool: buffers{}}
		forward.ServeHTTP(w, r.WithContext(context.WithValue(r.Context(), routeKey{}, to)))
		return
	}
	far, err := to.dial(r.Context())
	if err != nil {
		fail(w, r, err)
		return
	}
	defer far.Close()
	near, early, err := http.NewResponseController(w).Hijack()
	if err != nil {
		return
	}
	defer near.Close()
	_, _ = io.WriteString(near, "HTTP/1.1 200 OK\r\n\r\n")
	_, _ = io.CopyN(far, early, int64(early.Reader.Buffered()))
	join(r.Context().Value(lifeKey{}).(context.Context), near, far)
}

// refuse gives the reason in the status line too, which is all that most programs show of a tunnel that failed.
func refuse(w http.ResponseWriter, reason string) {
	reason = strings.Join(strings.Fields(reason), " ")
	if conn, _, err := http.NewResponseController(w).Hijack(); err == nil {
		defer conn.Close()
		fmt.Fprintf(conn, "HTTP/1.1 403 %s\r\nContent-Type: text/plain; charset=utf-8\r\nContent-Length: %d\r\nConnection: close\r\n\r\n%[1]s\n", reason, len(reason)+1)
	}
}

func (to route) dial(ctx context.Context) (net.Conn, error) {
	if to.upstream == nil {
		return dialAny(ctx, to.addresses, to.host.Port)
	}
	target, dialer := net.JoinHostPort(to.host.Name, strconv.Itoa(int(to.host.Port))), &net.Dialer{Timeout: dialLimit}
	if strings.HasPrefix(to.upstream.Scheme, "socks") {
		socks, err := proxy.FromURL(to.upstream, dialer)
		if err != nil {
			return nil, err
		}
		return socks.(proxy.ContextDialer).DialContext(ctx, "tcp", target)
	}
	dial, port := dialer.DialContext, "80"
	if to.upstream.Scheme == "https" {
		dial, port = (&tls.Dialer{NetDialer: dialer}).DialContext, "443"
	}
	conn, err := dial(ctx, "tcp", net.JoinHostPort(to.upstream.Hostname(), cmp.Or(to.upstream.Port(), port)))
	if err != nil {
		return nil, err
	}
	request := &http.Request{Method: http.MethodConnect, URL: &url.URL{Opaque: target}, Host: target, Header: http.Header{}}
	if user := to.upstream.User; user != nil {
		password, _ := user.Password()
		request.Header.Set("Proxy-Authorization", "Basic "+base64.StdEncoding.EncodeToString([]byte(user.Username()+":"+password)))
	}
	_ = conn.SetDeadline(time.Now().Add(dialLimit))
	_ = request.Write(conn)
	reply, err := http.ReadResponse(bufio.NewReader(byteByByte{conn}), request) //nolint:bodyclose // its body is the tunnel
	if err == nil && reply.StatusCode != http.StatusOK {
		err = errors.New("your own proxy answered " + reply.Status)
	}
	if err != nil {
		conn.Close()
		return nil, err
	}
	return conn, conn.SetDeadline(time.Time{})
}

// byteByByte keeps a buffer from taking the first bytes of a tunnel.
type byteByByte struct{ io.Reader }

func (r byteByByte) Read(p []byte) (int, error) { return r.Reader.Read(p[:min(len(p), 1)]) }

type buffers struct{}

func (buffers) Get() []byte { return make([]byte, 128<<10) }
func (buffers) Put([]byte)  {}

func dialAny(ctx context.Context, addresses []netip.Addr, port uint16) (conn net.Conn, failed error) {
	for _, address := range addresses {
		dialer := net.Dialer{Timeout: max(dialLimit/time.Duration(len(addresses)), 2*time.Second)}
		conn, err := dialer.DialContext(ctx, "tcp", netip.AddrPortFrom(address.Unmap(), port).String())
		if err == nil {
			return conn, nil
		}
		failed = cmp.Or(failed, err)
	}
	return nil, failed
}

var silent = log.New(io.Discard, "", 0)

// lifeKey holds the context of a request's server. The request's own ends when its client merely stops sending.
type lifeKey struct{}

// serveHTTP serves until life ends.
func serveHTTP(life context.Context, listener net.Listener, handler http.Handler) {
	server := &http.Server{Handler: handler, ReadHeaderTimeout: time.Minute, MaxHeaderBytes: 64 << 10, ErrorLog: silent,
		BaseContext: func(net.Listener) context.Context { return context.WithValue(life, lifeKey{}, life) }}
	context.AfterFunc(life, func() { server.Close() })
	_ = server.Serve(limit(listener))
}
