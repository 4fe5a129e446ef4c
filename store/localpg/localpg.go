// Package localpg runs the private Postgres that Operator uses when
// DATABASE_URL is unset. Any number of processes share it: the first one in
// starts it and the last one out stops it.
package localpg

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"time"
)

// Two locks settle who starts and who stops the server. Both are flocks, which
// the kernel releases however their holder dies.
const (
	gateLock  = "gate.lock"  // exclusive, held while starting, joining or leaving
	usersLock = "users.lock" // shared, held from Open to Close
)

// Server is one process's hold on the private Postgres.
type Server struct {
	place    place
	settings []string
	progress io.Writer
	source   source

	mu    sync.Mutex
	users *os.File // nil once closed
}

// Open joins the server under stateDir, first creating or starting it if need
// be. Slow steps are announced on progress, which may be nil. Settings, each
// name=value, override the defaults whenever this process starts the server.
func Open(ctx context.Context, stateDir string, progress io.Writer, settings ...string) (*Server, error) {
	return open(ctx, stateDir, progress, systemSource(), settings)
}

func open(ctx context.Context, stateDir string, progress io.Writer, src source, settings []string) (*Server, error) {
	if progress == nil {
		progress = io.Discard
	}
	p, err := preparePlace(stateDir)
	if err != nil {
		return nil, fmt.Errorf("cannot keep the database under %s: %w; set OPERATOR_HOME to a folder of your own, or set DATABASE_URL", stateDir, err)
	}
	s := &Server{place: p, settings: settings, progress: progress, source: src}

	gate, err := lock(ctx, p.path(gateLock), syscall.LOCK_EX)
	if err != nil {
		return nil, err
	}
	defer unlock(gate)
	if s.users, err = lock(ctx, p.path(usersLock), syscall.LOCK_SH); err != nil {
		return nil, err
	}
	if err := s.bringUp(ctx); err != nil {
		return nil, errors.Join(err, s.leave())
	}
	return s, nil
}

// URL is the connection string, in a form that lib/pq and libpq both read.
func (s *Server) URL() string {
	// libpq does not take a plus sign for a space.
	host := strings.ReplaceAll(url.QueryEscape(s.place.socketDir), "+", "%20")
	return "postgres:///postgres?host=" + host + "&port=" + port + "&user=" + role + "&sslmode=disable"
}

// DataDir is where Postgres keeps its files.
func (s *Server) DataDir() string { return s.place.path(dataName) }

// Ensure starts the server again if it has died. While the server is up it
// costs one file read and one connect.
func (s *Server) Ensure(ctx context.Context) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.users == nil {
		return errors.New("the private Postgres has been closed")
	}
	if s.ready() {
		return nil
	}
	gate, err := lock(ctx, s.place.path(gateLock), syscall.LOCK_EX)
	if err != nil {
		return err
	}
	defer unlock(gate)
	return s.bringUp(ctx)
}

// Close gives up this hold, and stops the server if it was the last.
func (s *Server) Close() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.users == nil {
		return nil
	}
	// A frozen process may hold the gate, and must not keep this one from exiting.
	ctx, cancel := context.WithTimeout(context.Background(), stopTimeout)
	defer cancel()
	gate, err := lock(ctx, s.place.path(gateLock), syscall.LOCK_EX)
	if err != nil {
		unlock(s.users)
		s.users = nil
		return err
	}
	defer unlock(gate)
	return s.leave()
}

// leave needs the gate, so that nobody joins between the test and the stop.
func (s *Server) leave() error {
	users := s.users
	s.users = nil
	defer unlock(users)
	if syscall.Flock(int(users.Fd()), syscall.LOCK_EX|syscall.LOCK_NB) != nil {
		return nil
	}
	if err := s.stop(); err != nil {
		return err
	}
	s.place.removeSocketDir()
	return nil
}

// lock polls, because a blocked flock cannot be cancelled.
func lock(ctx context.Context, path string, how int) (*os.File, error) {
	f, err := os.OpenFile(path, os.O_CREATE|os.O_RDONLY|syscall.O_NOFOLLOW, 0o600)
	if err != nil {
		return nil, fmt.Errorf("cannot lock the private Postgres: %w", err)
	}
	for {
		err := syscall.Flock(int(f.Fd()), how|syscall.LOCK_NB)
		if err == nil {
			return f, nil
		}
		if errors.Is(err, syscall.EWOULDBLOCK) {
			err = pause(ctx)
		}
		if err != nil {
			f.Close()
			return nil, fmt.Errorf("cannot lock %s in %s: %w", filepath.Base(path), filepath.Dir(path), err)
		}
	}
}

// unlock does more than close: a child between fork and exec shares the lock.
func unlock(f *os.File) {
	_ = syscall.Flock(int(f.Fd()), syscall.LOCK_UN)
	f.Close()
}

func pause(ctx context.Context) error {
	select {
	case <-ctx.Done():
		return context.Cause(ctx)
	case <-time.After(2 * time.Millisecond):
		return nil
	}
}
