// Package sshtest runs a real sshd on loopback for tests, with keys of its own.
package sshtest

import (
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"operator/agentrunner/proc"
)

// Untrusted is a destination for the same server, whose host key the client does not know.
const Untrusted = "untrusted-host"

// Server is an SSH host. Each connection is relayed to an sshd in inetd mode,
// so that a test can cut it.
type Server struct {
	// Destination is the server's name for the ssh in Bin.
	Destination string
	// Bin is a folder to put first on PATH. Its ssh reads only this server's
	// config, under which every destination leads to this server.
	Bin string

	sshd     []string
	listener net.Listener
	serving  sync.WaitGroup
	stalled  atomic.Bool

	mu    sync.Mutex
	conns []net.Conn
}

// Start runs a server until the test ends. Sessions run as the current user
// with remoteEnv as their whole environment, so it should set PATH and HOME.
func Start(tb testing.TB, remoteEnv []string) *Server {
	tb.Helper()
	if testing.Short() {
		tb.Skip("-short skips the tests over SSH")
	}
	check := func(err error) {
		tb.Helper()
		if err != nil {
			tb.Fatal(err)
		}
	}
	sshd, ssh, keygen := find(tb, "sshd"), find(tb, "ssh"), find(tb, "ssh-keygen")
	me, err := user.Current()
	check(err)
	if me.Uid == "0" {
		// As root, sshd needs the folder that its service would have made.
		_ = os.MkdirAll("/run/sshd", 0o755)
	}
	dir := tb.TempDir()
	in := func(name string) string { return filepath.Join(dir, name) }
	for _, key := range []string{"host_key", "user_key"} {
		check(exec.Command(keygen, "-q", "-t", "ed25519", "-N", "", "-C", "", "-f", in(key)).Run())
	}
	hostKey, err := os.ReadFile(in("host_key.pub"))
	check(err)

	s := &Server{Destination: "test-host", Bin: in("bin"), sshd: []string{sshd, "-i", "-f", in("sshd_config"), "-E", in("sshd.log")}}
	s.listener, err = net.Listen("tcp", "127.0.0.1:0")
	check(err)
	session := "exec /usr/bin/env -i"
	for _, pair := range remoteEnv {
		session += " " + proc.Quote(pair)
	}
	check(os.Mkdir(s.Bin, 0o700))
	for name, text := range map[string]string{
		"known_hosts": s.Destination + " " + string(hostKey),
		"session":     session + ` /bin/sh -c "cd; $SSH_ORIGINAL_COMMAND"`,
		"sshd_config": strings.ReplaceAll(serverConfig, "DIR", dir),
		"ssh_config":  fmt.Sprintf(strings.ReplaceAll(clientConfig, "DIR", dir), s.Destination, s.listener.Addr().(*net.TCPAddr).Port, me.Username),
	} {
		check(os.WriteFile(in(name), []byte(text), 0o600))
	}
	wrapper := fmt.Sprintf("#!/bin/sh\nexec %s -F %s \"$@\"\n", proc.Quote(ssh), proc.Quote(in("ssh_config")))
	check(os.WriteFile(in("bin/ssh"), []byte(wrapper), 0o700))

	s.serving.Go(s.accept)
	tb.Cleanup(func() {
		s.Close()
		if log, _ := os.ReadFile(in("sshd.log")); tb.Failed() {
			tb.Logf("sshd's log:\n%s", log)
		}
	})
	return s
}

// Setting HOME keeps the login shell away from the user's own start-up files.
const serverConfig = `HostKey "DIR/host_key"
AuthorizedKeysFile "DIR/user_key.pub"
AuthenticationMethods publickey
StrictModes no
PermitUserRC no
DisableForwarding yes
SetEnv "HOME=DIR"
ForceCommand exec /bin/sh "DIR/session"
`

// The key exchange is chosen for speed.
const clientConfig = `Host %s
HostKeyAlias %[1]s
Host *
HostName 127.0.0.1
Port %d
User %s
IdentityFile "DIR/user_key"
IdentitiesOnly yes
IdentityAgent none
UserKnownHostsFile "DIR/known_hosts"
GlobalKnownHostsFile /dev/null
KexAlgorithms curve25519-sha256
`

func find(tb testing.TB, program string) string {
	tb.Helper()
	for _, name := range []string{program, "/usr/sbin/" + program, "/usr/bin/" + program} {
		if path, err := exec.LookPath(name); err == nil {
			return path
		}
	}
	stop := tb.Skipf
	if os.Getenv("CI") == "true" {
		stop = tb.Fatalf
	}
	stop("%s is missing; install it with: apt-get install openssh-server openssh-client", program)
	return ""
}

func (s *Server) accept() {
	for {
		conn, err := s.listener.Accept()
		if err != nil {
			return
		}
		s.mu.Lock()
		s.conns = append(s.conns, conn)
		s.mu.Unlock()
		s.serving.Go(func() { s.serve(conn) })
	}
}

func (s *Server) serve(conn net.Conn) {
	defer conn.Close()
	sshd := exec.Command(s.sshd[0], s.sshd[1:]...)
	sshd.Env = []string{}
	input, inputErr := sshd.StdinPipe()
	output, outputErr := sshd.StdoutPipe()
	if inputErr != nil || outputErr != nil || sshd.Start() != nil {
		return
	}
	go func() {
		s.relay(input, conn)
		input.Close()
	}()
	s.relay(conn, output)
	_ = sshd.Wait()
}

// relay copies until from ends, discarding what cannot be delivered.
func (s *Server) relay(to io.Writer, from io.Reader) {
	buffer := make([]byte, 32<<10)
	for {
		n, err := from.Read(buffer)
		if !s.stalled.Load() {
			_, _ = to.Write(buffer[:n])
		}
		if err != nil {
			return
		}
	}
}

// Drop cuts every open connection. New ones work.
func (s *Server) Drop() {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, conn := range s.conns {
		conn.Close()
	}
	s.conns = nil
	s.stalled.Store(false)
}

// Stall loses all data until Drop, like a network that has gone silent.
func (s *Server) Stall() { s.stalled.Store(true) }

// Close takes the host down. It may be repeated.
func (s *Server) Close() {
	s.listener.Close()
	s.Drop()
	s.serving.Wait()
}
