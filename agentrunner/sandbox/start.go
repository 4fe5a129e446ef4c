package sandbox

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"slices"

	"operator/agentrunner/driver"
	"operator/agentrunner/proc"
	"operator/agentrunner/sandbox/inside"
)

// Start implements driver.System.
func (b *Box) Start(ctx context.Context, cmd driver.Command) (driver.Process, error) {
	if line := b.latest.Load(); line != nil && cmd.Beside {
		if p, err := line.beside(cmd); !errors.Is(err, errGone) {
			return p, err
		}
	}
	bwrap, err := b.env.program("bwrap", b.spec.Place.Root)
	if err != nil {
		return nil, err
	}
	args, mounts, err := b.layout.arguments()
	if err != nil {
		return nil, fmt.Errorf("cannot start the sandbox: %w", err)
	}
	line, far, err := newLine()
	if err != nil {
		return nil, err
	}
	// Root needs no capability to write the kernel's settings, such as the program that it runs for a crash.
	if args = append(args, "--proc", "/proc"); os.Geteuid() == 0 {
		args = append(args, "--remount-ro", "/proc")
	}
	// Bubblewrap would answer SIGTERM by killing everything, and leave the command no time for its own.
	// Its own first process would let root reach bubblewrap's file through /proc, hence --as-pid-1.
	argv := slices.Concat([]string{"/bin/sh", "-c", `trap '' TERM; exec "$@"`, "sh", bwrap}, args,
		[]string{"--dev", "/dev", "--remount-ro", "/", "--chdir", b.spec.Dir, "--as-pid-1", "--", ownProgram, inside.Subcommand}, proc.ShellArgs(cmd))
	p, err := b.local.StartProgram(ctx, argv, nil, cmd.Terminal, far)
	if far.Close(); err != nil {
		line.conn.Close()
		return nil, err
	}
	life, end := context.WithCancel(b.life)
	context.AfterFunc(life, func() { line.conn.Close() })
	b.running.Go(func() { _ = p.Wait(); end() })
	if err := b.admit(life, line, mounts, cmd); err != nil {
		end()
		// If bubblewrap gave up, it has said why.
		ended := p.Close()
		if exit, ok := errors.AsType[*proc.ExitError](ended); ok && exit.Stderr != "" || ended != nil && errors.Is(err, errGone) {
			err = ended
		}
		return nil, fmt.Errorf("cannot start the sandbox: %w", err)
	}
	if !cmd.Beside {
		b.latest.Store(line)
	}
	return p, nil
}

// admit checks a new sandbox, connects it, and only then lets its command start.
func (b *Box) admit(life context.Context, line *line, mounts []mount, cmd driver.Command) error {
	root, err := line.ask(inside.Root)
	if err != nil {
		return err
	}
	defer root.Close()
	if err := verify(root, mounts); err != nil {
		return err
	}
	own := map[uint16]bool{}
	for _, port := range b.proxy.ports {
		for _, address := range loopbacks {
			listener, err := line.listen(netip.AddrPortFrom(address, port))
			if err == nil {
				b.running.Go(func() { forwardPort(life, listener, port) })
			} else if address.Is4() {
				return fmt.Errorf("cannot pass on the port %d: %w", port, err)
			}
		}
		own[port] = true
	}
	listener, err := line.listen(netip.AddrPortFrom(loopbacks[0], 0))
	if err != nil {
		return err
	}
	own[listener.Addr().(*net.TCPAddr).AddrPort().Port()] = true
	b.running.Go(func() { serveHTTP(life, listener, b.proxy) })
	b.running.Go(func() { b.attend(life, line, own) })
	return line.start(b.environ("http://"+listener.Addr().String(), cmd.Terminal, cmd.Env))
}

var (
	loopbacks = []netip.Addr{netip.AddrFrom4([4]byte{127, 0, 0, 1}), netip.IPv6Loopback()}
	errGone   = errors.New("the sandbox has ended")
)
