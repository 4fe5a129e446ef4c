package cli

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

// keyboard reads lines from the terminal. It reads only while a question is
// open, so it takes nothing that was typed for another program.
type keyboard struct{ fd int }

// openKeyboard returns nil if there is no terminal. A prompt may have come down
// a pipe on stdin, in which case the terminal is behind stderr.
func openKeyboard() *keyboard {
	for _, fd := range []int{unix.Stdin, unix.Stderr} {
		if term.IsTerminal(fd) {
			return &keyboard{fd}
		}
	}
	return nil
}

// available is false in a shell's background job, which a read would suspend along with its runner.
func (k *keyboard) available() bool {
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

func (k *keyboard) readLine(ctx context.Context) (string, error) {
	var line []byte
	for ctx.Err() == nil {
		ready, err := unix.Poll([]unix.PollFd{{Fd: int32(k.fd), Events: unix.POLLIN}}, pollMillis)
		if errors.Is(err, unix.EINTR) || err == nil && ready == 0 {
			continue
		}
		if err != nil || !k.available() {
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
