package sandbox

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"net"
	"net/netip"
	"os"
	"strings"
	"sync"
	"syscall"

	"operator/agentrunner/driver"
	"operator/agentrunner/proc"
	"operator/agentrunner/sandbox/inside"
)

// line is the connection to a sandbox's first process.
type line struct {
	mu   sync.Mutex
	conn *net.UnixConn
}

func newLine() (*line, *os.File, error) {
	pair, err := socketPair()
	if err != nil {
		return nil, nil, err
	}
	near, far := os.NewFile(uintptr(pair[0]), "sandbox"), os.NewFile(uintptr(pair[1]), "runner")
	defer near.Close()
	conn, err := net.FileConn(near)
	if err != nil {
		far.Close()
		return nil, nil, err
	}
	return &line{conn: conn.(*net.UnixConn)}, far, nil
}

// ask returns a descriptor that was opened inside.
func (l *line) ask(what byte) (*os.File, error) {
	files, err := l.askFor(1, what, nil)
	if err != nil {
		return nil, err
	}
	return files[0], nil
}

func (l *line) askFor(count int, what byte, words []string) (files []*os.File, err error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if _, err := l.conn.Write(request(what, words)); err != nil {
		return nil, errGone
	}
	control := make([]byte, syscall.CmsgSpace(4*count))
	n, length, _, _, err := l.conn.ReadMsgUnix(make([]byte, 1), control)
	if err != nil || n == 0 {
		return nil, errGone
	}
	if messages, _ := syscall.ParseSocketControlMessage(control[:length]); len(messages) == 1 {
		fds, _ := syscall.ParseUnixRights(&messages[0])
		for _, fd := range fds {
			files = append(files, os.NewFile(uintptr(fd), "sandbox"))
		}
	}
	if len(files) != count {
		return nil, errors.New("the sandbox could not open what it was asked for")
	}
	return files, nil
}

func (l *line) start(env environment) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	_, err := l.conn.Write(request(inside.Start, env))
	return err
}

func request(what byte, words []string) []byte {
	if words == nil {
		return []byte{what}
	}
	text := strings.Join(words, "\x00") + "\x00"
	return fmt.Appendf(nil, "%c%08d%s", what, len(text), text)
}

// beside starts a command among the processes of the line's own.
func (l *line) beside(cmd driver.Command) (driver.Process, error) {
	files, err := l.askFor(2, inside.Beside, append([]string{"/bin/sh", "-c", `"$@" 3>&-; echo $? >&3`, "sh"}, proc.ShellArgs(cmd)...))
	if err != nil {
		return nil, err
	}
	defer files[0].Close()
	conn, err := net.FileConn(files[0])
	if err != nil {
		files[1].Close()
		return nil, err
	}
	return guest{conn.(*net.UnixConn), files[1], sync.OnceValue(func() error {
		status := 128 + int(syscall.SIGKILL)
		if _, _ = fmt.Fscan(io.LimitReader(files[1], 8), &status); status != 0 {
			return &proc.ExitError{Status: status}
		}
		return nil
	})}, nil
}

// guest is a command that was started beside another. It ends with that one, or when it next writes after Close.
type guest struct {
	*net.UnixConn
	status *os.File
	wait   func() error
}

func (g guest) CloseStdin() error { return g.CloseWrite() }

func (g guest) Wait() error { return g.wait() }

func (g guest) Close() error {
	_ = g.UnixConn.Close()
	_ = g.status.Close()
	return nil
}

// socket returns a socket of the sandbox's network, and an address in its terms.
func (l *line) socket(at netip.AddrPort) (*os.File, syscall.Sockaddr, error) {
	if at.Addr().Is4() {
		socket, err := l.ask(inside.Socket4)
		return socket, &syscall.SockaddrInet4{Port: int(at.Port()), Addr: at.Addr().As4()}, err
	}
	socket, err := l.ask(inside.Socket6)
	return socket, &syscall.SockaddrInet6{Port: int(at.Port()), Addr: at.Addr().As16()}, err
}

func (l *line) listen(at netip.AddrPort) (net.Listener, error) {
	socket, address, err := l.socket(at)
	if err != nil {
		return nil, err
	}
	defer socket.Close()
	if err := cmp.Or(syscall.Bind(int(socket.Fd()), address), syscall.Listen(int(socket.Fd()), 1024)); err != nil {
		return nil, err
	}
	return net.FileListener(socket)
}

// dial connects to a port on the sandbox's loopback.
func (l *line) dial(port uint16) (conn net.Conn, failed error) {
	for _, loopback := range loopbacks {
		socket, address, err := l.socket(netip.AddrPortFrom(loopback, port))
		if err == nil {
			fd := int(socket.Fd())
			_ = syscall.SetsockoptTimeval(fd, syscall.SOL_SOCKET, syscall.SO_SNDTIMEO, &syscall.Timeval{Sec: 5})
			for err = syscall.EINTR; errors.Is(err, syscall.EINTR); {
				err = syscall.Connect(fd, address)
			}
			if err == nil {
				conn, err = net.FileConn(socket)
			}
			socket.Close()
		}
		if err == nil {
			return conn, nil
		}
		failed = cmp.Or(failed, err)
	}
	return nil, failed
}
