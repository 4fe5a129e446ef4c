package sandbox

import (
	"context"
	"crypto/rand"
	"fmt"
	"io"
	"maps"
	"net"
	"net/http"
	"net/http/httputil"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"operator/agentrunner/sandbox/inside"
	"operator/store/pace"
)

// maxServers bounds the servers that are forwarded from one command.
const maxServers = 16

// Server is a web server inside a sandbox.
type Server struct {
	// Port is the one that it listens on inside.
	Port int
	// URL opens it from a browser on this machine.
	URL string
}

// servers are those of all a sandbox's commands, by URL.
type servers struct {
	mu  sync.Mutex
	all map[string]Server
}

func (s *servers) change(tell func([]Server), server Server, listens bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.all == nil {
		s.all = map[string]Server{}
	}
	if s.all[server.URL] = server; !listens {
		delete(s.all, server.URL)
	}
	tell(slices.SortedFunc(maps.Values(s.all), func(a, b Server) int { return a.Port - b.Port }))
}

// attend looks after a command while it lives. It forwards its servers, and keeps
// the agent's login in step, since a refreshed token makes the old one void.
func (b *Box) attend(life context.Context, line *line, own map[uint16]bool) {
	// A server keeps its address while it restarts.
	known, listening := map[uint16]Server{}, map[uint16]bool{}
	ticker := time.NewTicker(pace.Of(time.Second))
	defer ticker.Stop()
	for life.Err() == nil {
		var ports []uint16
		select {
		case <-ticker.C:
			_ = b.carrier.exchange(life, false) // Collect tries again, and reports
			if b.spec.Serving != nil {
				ports = line.listening()
			}
		case <-life.Done():
		}
		for port := range listening {
			if !slices.Contains(ports, port) || life.Err() != nil {
				b.servers.change(b.spec.Serving, known[port], false)
				delete(listening, port)
			}
		}
		for _, port := range ports {
			if listening[port] || own[port] || life.Err() != nil {
				continue
			}
			if _, ok := known[port]; !ok && len(known) < maxServers {
				if server, err := b.forwardServer(life, line, port); err == nil {
					known[port] = server
				}
			}
			if server, ok := known[port]; ok {
				listening[port] = true
				b.servers.change(b.spec.Serving, server, true)
			}
		}
	}
}

var listenerRow = regexp.MustCompile(`(?m)^\s*\d+: [0-9A-F]+:([0-9A-F]{4}) [0-9A-F:]+ 0A `)

// listening returns the ports that are listened on inside.
func (l *line) listening() (ports []uint16) {
	for _, table := range []byte{inside.Table4, inside.Table6} {
		file, err := l.ask(table)
		if err != nil {
			continue
		}
		// Listeners come first, and the kernel is slow to list the rest.
		text := make([]byte, 8<<10)
		n, _ := file.Read(text)
		file.Close()
		for _, match := range listenerRow.FindAllSubmatch(text[:max(n, 0)], -1) {
			port, _ := strconv.ParseUint(string(match[1]), 16, 16)
			ports = append(ports, uint16(port))
		}
	}
	return ports
}

// forwardServer serves a port of the sandbox on this machine's loopback. It answers only to a host
// name of its own: a browser would send Operator's cookie to any port of Operator's host.
func (b *Box) forwardServer(life context.Context, line *line, port uint16) (Server, error) {
	outside, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return Server{}, err
	}
	host := fmt.Sprintf("%s.localhost:%d", strings.ToLower(rand.Text()[:16]), outside.Addr().(*net.TCPAddr).Port)
	transport := &http.Transport{DisableCompression: true, DialContext: func(context.Context, string, string) (net.Conn, error) { return line.dial(port) }}
	forward := &httputil.ReverseProxy{Transport: transport, ErrorLog: silent, FlushInterval: -1,
		Rewrite: func(r *httputil.ProxyRequest) { r.Out.URL.Scheme, r.Out.URL.Host = "http", host },
		ErrorHandler: func(w http.ResponseWriter, _ *http.Request, err error) {
			http.Error(w, fmt.Sprintf("No web server answers on the sandbox's port %d: %v.", port, err), http.StatusBadGateway)
		}}
	b.running.Go(func() {
		defer transport.CloseIdleConnections()
		serveHTTP(life, outside, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if r.Host != host {
				http.Error(w, "Open this server by the link on its run's page.", http.StatusMisdirectedRequest)
				return
			}
			forward.ServeHTTP(w, r)
		}))
	})
	return Server{Port: int(port), URL: "http://" + host + "/"}, nil
}

// forwardPort passes connections from inside on to the same port of this machine's loopback, until life ends.
func forwardPort(life context.Context, inside net.Listener, port uint16) {
	inside = limit(inside)
	context.AfterFunc(life, func() { inside.Close() })
	for {
		near, err := inside.Accept()
		if err != nil {
			return
		}
		go func() {
			defer near.Close()
			if far, err := dialAny(life, loopbacks, port); err == nil {
				defer far.Close()
				join(life, near, far)
			}
		}()
	}
}

// join copies both ways until both have ended, or life has.
func join(life context.Context, a, b net.Conn) {
	if counted, ok := a.(countedConn); ok {
		a = counted.TCPConn // between bare sockets the kernel does the copying
	}
	defer context.AfterFunc(life, func() { a.Close(); b.Close() })()
	pour := func(to, from net.Conn) {
		_, err := io.Copy(to, from)
		if half, ok := to.(interface{ CloseWrite() error }); ok && err == nil {
			_ = half.CloseWrite()
		} else {
			to.Close()
		}
	}
	var both sync.WaitGroup
	both.Go(func() { pour(a, b) })
	pour(b, a)
	both.Wait()
}

// limit closes the connections past maxConnections. Unlike netutil's listener, it leaves them their CloseWrite.
func limit(l net.Listener) net.Listener { return limited{l, make(chan struct{}, maxConnections)} }

type limited struct {
	net.Listener
	open chan struct{}
}

func (l limited) Accept() (net.Conn, error) {
	for {
		conn, err := l.Listener.Accept()
		if err != nil {
			return nil, err
		}
		select {
		case l.open <- struct{}{}:
			return countedConn{conn.(*net.TCPConn), sync.OnceFunc(func() { <-l.open })}, nil
		default:
			conn.Close()
		}
	}
}

type countedConn struct {
	*net.TCPConn
	release func()
}

func (c countedConn) Close() error {
	c.release()
	return c.TCPConn.Close()
}
