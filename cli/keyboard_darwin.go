package cli

import "golang.org/x/sys/unix"

// discard drops whatever has been typed and not read.
func (k *keyboard) discard() { _ = unix.IoctlSetPointerInt(k.fd, unix.TIOCFLUSH, unix.TCIFLUSH) }
