package term

import "golang.org/x/sys/unix"

// Discard drops whatever has been typed and not read.
func (k *Keyboard) Discard() { _ = unix.IoctlSetPointerInt(k.fd, unix.TIOCFLUSH, unix.TCIFLUSH) }
