package term

import (
	"context"
	"errors"
	"io"
	"strings"

	"golang.org/x/sys/unix"
	"golang.org/x/term"
)

// pollMillis bounds how long a read outlasts its context.
const pollMillis = 25

// Keyboard reads lines from the terminal. It reads only while a question is
// open, so it takes nothing that was typed for another program.
type Keyboard struct{ fd int }

// OpenKeyboard returns nil if there is no terminal. A prompt may have come down
// a pipe on stdin, in which case the terminal is behind stderr.
func OpenKeyboard() *Keyboard {
	for _, fd := range []int{unix.Stdin, unix.Stderr} {
		if term.IsTerminal(fd) {
			return &Keyboard{fd}
		}
	}
	return nil
}

// Available is false in a shell's background job, which a read would suspend along with its runner.
func (k *Keyboard) Available() bool {
	if k == nil {
		return false
	}
	foreground, err := unix.IoctlGetInt(k.fd, unix.TIOCGPGRP)
	if err != nil { // it is not the controlling terminal, or it has gone
		return term.IsTerminal(k.fd)
	}
	own, _ := unix.Getpgid(0)
	return foreground == own
}

// ReadLine waits for a whole line.
func (k *Keyboard) ReadLine(ctx context.Context) (string, error) {
	var line []byte
	for ctx.Err() == nil {
		ready, err := unix.Poll([]unix.PollFd{{Fd: int32(k.fd), Events: unix.POLLIN}}, pollMillis)
		if errors.Is(err, unix.EINTR) || err == nil && ready == 0 {
			continue
		}
		if err != nil || !k.Available() {
			return "", errors.Join(io.EOF, err)
		}
		buffer := make([]byte, 4096)
		n, err := unix.Read(k.fd, buffer)
		if n <= 0 {
			return "", errors.Join(io.EOF, err)
		}
		if line = append(line, buffer[:n]...); strings.HasSuffix(string(line), "\n") {
			return string(line), nil
		}
	}
	return "", ctx.Err()
}
