// Package filelock is the one way in which Operator locks a file or a folder.
//
// A lock belongs to an open file, so a child that inherits the file keeps it
// held. Runners and git rely on that, and it is why this is not gofrs/flock,
// which does not give its file out.
package filelock

import (
	"context"
	"errors"
	"fmt"
	"os"
	"syscall"
	"time"
)

// Mode says who else may hold a lock.
type Mode int

// The modes.
const (
	Shared    Mode = syscall.LOCK_SH
	Exclusive Mode = syscall.LOCK_EX
)

// ErrHeld means that someone else holds the lock.
var ErrHeld error = syscall.EWOULDBLOCK

// Try locks an open file or folder without waiting, or changes the mode of its lock.
func Try(file *os.File, mode Mode) error {
	return syscall.Flock(int(file.Fd()), int(mode)|syscall.LOCK_NB)
}

// Wait locks an open file or folder. It polls, because a blocked flock cannot be cancelled.
func Wait(ctx context.Context, file *os.File, mode Mode) error {
	for delay := time.Millisecond; ; delay = min(2*delay, 10*time.Millisecond) {
		if err := Try(file, mode); !errors.Is(err, ErrHeld) {
			return err
		}
		select {
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-time.After(delay):
		}
	}
}

// File locks a file that exists only for that, and makes it if need be.
func File(ctx context.Context, path string, mode Mode) (*os.File, error) {
	return open(ctx, path, os.O_CREATE|syscall.O_NOFOLLOW, mode)
}

// Folder locks a folder itself, which leaves no file behind.
func Folder(ctx context.Context, path string) (*os.File, error) { return open(ctx, path, 0, Exclusive) }

func open(ctx context.Context, path string, flags int, mode Mode) (*os.File, error) {
	file, err := os.OpenFile(path, os.O_RDONLY|flags, 0o600)
	if err != nil {
		return nil, err
	}
	if err := Wait(ctx, file, mode); err != nil {
		file.Close()
		return nil, fmt.Errorf("cannot lock %s: %w", path, err)
	}
	return file, nil
}

// Free reports whether a file exists and nobody holds it exclusively.
func Free(path string) bool {
	file, err := os.Open(path)
	if err != nil {
		return false
	}
	defer Release(file)
	return Try(file, Shared) == nil
}

// Release unlocks and closes. Closing alone is not enough, since a child between fork and exec shares the lock.
func Release(file *os.File) {
	_ = syscall.Flock(int(file.Fd()), syscall.LOCK_UN)
	file.Close()
}
