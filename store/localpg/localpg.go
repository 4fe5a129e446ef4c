// Package localpg runs the private Postgres that Operator uses unless it is
// given a database. Any number of processes share it: the first one in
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
	"time"

	"operator/store/filelock"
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
		return nil, fmt.Errorf("cannot keep the database under %s: %w; set OPERATOR_HOME to a folder of your own, or set OPERATOR_DATABASE_URL", stateDir, err)
	}
	s := &Server{place: p, settings: settings, progress: progress, source: src}

	gate, err := filelock.File(ctx, p.path(gateLock), filelock.Exclusive)
	if err != nil {
		return nil, err
	}
	defer filelock.Release(gate)
	if s.users, err = filelock.File(ctx, p.path(usersLock), filelock.Shared); err != nil {
		return nil, err
	}
	if err := s.bringUp(ctx); err != nil {
		return nil, errors.Join(err, s.leave())
	}
	return s, nil
}

// Exists reports whether a server has been created under stateDir.
func Exists(stateDir string) bool {
	_, err := os.Lstat(filepath.Join(stateDir, folderName, dataName))
	return err == nil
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
	gate, err := filelock.File(ctx, s.place.path(gateLock), filelock.Exclusive)
	if err != nil {
		return err
	}
	defer filelock.Release(gate)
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
	gate, err := filelock.File(ctx, s.place.path(gateLock), filelock.Exclusive)
	if err != nil {
		filelock.Release(s.users)
		s.users = nil
		return err
	}
	defer filelock.Release(gate)
	return s.leave()
}

// leave needs the gate, so that nobody joins between the test and the stop.
func (s *Server) leave() error {
	users := s.users
	s.users = nil
	defer filelock.Release(users)
	if filelock.Try(users, filelock.Exclusive) != nil {
		return nil
	}
	if err := s.stop(); err != nil {
		return err
	}
	s.place.removeSocketDir()
	return nil
}

func pause(ctx context.Context) error {
	select {
	case <-ctx.Done():
		return context.Cause(ctx)
	case <-time.After(2 * time.Millisecond):
		return nil
	}
}
