// Package store holds Operator's domain types and all of its SQL. A method is
// one whole use case in one transaction, shared by the web server, the command
// line and the runner. Every transaction that changes a run locks its row first.
package store

import (
	"context"
	"database/sql"
	"sync/atomic"
	"time"

	"github.com/jmoiron/sqlx"
)

const (
	// applicationName marks the sessions of a process that works with the tables as they are.
	applicationName = "operator"
	// listenerPrefix starts the name of its listening session, which says which process it is.
	listenerPrefix = "operator process "
	maxConnections = 12
)

// Store is a connection to Operator's database.
type Store struct {
	db      *sqlx.DB
	hub     *hub
	dialer  *dialer
	address Address
	// lastFull is when the server last said that its disk is full.
	lastFull atomic.Pointer[time.Time]
	// deadRows is set by a deletion or a failed write, until KeepWatchingDisk has seen to it.
	deadRows atomic.Bool
	delays   delays
}

// Open migrates the database at url and connects to it.
func Open(ctx context.Context, url string) (*Store, error) {
	address := Address{URL: url}
	if _, err := Migrate(ctx, address, ""); err != nil {
		return nil, err
	}
	return Connect(address)
}

// Connect returns the store of a database whose Contents are current.
func Connect(address Address) (*Store, error) {
	dialer, err := newDialer(address, applicationName)
	if err != nil {
		return nil, err
	}
	db := sqlx.NewDb(sql.OpenDB(preparing{dialer}), "postgres")
	db.SetMaxOpenConns(maxConnections)
	db.SetMaxIdleConns(maxConnections)
	db.SetConnMaxIdleTime(time.Minute)
	return &Store{db: db, hub: newHub(dialer), dialer: dialer, address: address}, nil
}

// Close ends the store's connections.
func (s *Store) Close() error {
	defer time.AfterFunc(time.Second, s.Abandon).Stop()
	s.hub.stop()
	s.hub.done.Wait()
	return s.db.Close()
}

// Abandon gives up on a database that does not answer: every call fails from now on, those under way included.
func (s *Store) Abandon() {
	s.hub.stop()
	s.dialer.cut()
}

// Ping reports whether the database answers.
func (s *Store) Ping(ctx context.Context) error {
	_, err := s.db.ExecContext(ctx, `SELECT`)
	return s.explained(err)
}
