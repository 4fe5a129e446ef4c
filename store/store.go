// Package store holds Operator's domain types and all of its SQL. A method is
// one whole use case in one transaction, shared by the web server, the command
// line and the runner. Every transaction that changes a run locks its row first.
package store

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"time"

	"github.com/jmoiron/sqlx"
	"github.com/lib/pq"
	"github.com/pressly/goose/v3"
	"github.com/pressly/goose/v3/lock"

	"operator/migrations"
)

const (
	applicationName = "operator"
	maxConnections  = 12
	connectTimeout  = 5 * time.Second
	// idleInTransaction frees the locks of a process that froze or was cut off
	// in mid-transaction, well before it can be declared dead.
	idleInTransaction = "15s"
)

// Store is a connection to Operator's database.
type Store struct {
	db     *sqlx.DB
	hub    *hub
	dialer dialer
}

// Open connects to the database at url and migrates it.
func Open(ctx context.Context, url string) (*Store, error) {
	config, err := pq.NewConfig(url)
	if err != nil {
		// The parser's message may repeat the password.
		return nil, errors.New("DATABASE_URL is not a Postgres URL; write it as postgres://user:password@host/database")
	}
	config.BinaryParameters = true // one round trip for a query instead of two
	if config.ConnectTimeout == 0 {
		config.ConnectTimeout = connectTimeout
	}
	if config.Runtime == nil {
		config.Runtime = map[string]string{}
	}
	config.Runtime["idle_in_transaction_session_timeout"] = idleInTransaction
	config.ApplicationName = applicationName
	config.Runtime["jit"] = "off" // compiling costs more than any query here
	// A kept plan that was made while a table was small must still suit it when it has grown.
	config.Runtime["enable_seqscan"] = "off"
	connector, err := pq.NewConnectorConfig(config)
	if err != nil {
		return nil, fmt.Errorf("DATABASE_URL cannot be used: %w", err)
	}
	dialer := newDialer()
	connector.Dialer(dialer)
	db := sqlx.NewDb(sql.OpenDB(preparing{connector}), "postgres")
	db.SetMaxOpenConns(maxConnections)
	db.SetMaxIdleConns(maxConnections)
	db.SetConnMaxIdleTime(time.Minute)
	if err = db.PingContext(ctx); err != nil {
		err = fmt.Errorf("cannot reach the database (%w); start it and check DATABASE_URL, or unset that to use the private Postgres", err)
	} else {
		err = migrate(ctx, db)
	}
	if err != nil {
		db.Close()
		return nil, err
	}
	return &Store{db: db, hub: newHub(url, dialer), dialer: dialer}, nil
}

// Close ends the store's connections.
func (s *Store) Close() error {
	defer time.AfterFunc(time.Second, s.Abandon).Stop()
	s.hub.close()
	return s.db.Close()
}

// Abandon gives up on a database that does not answer: every call fails from now on, those under way included.
func (s *Store) Abandon() { s.dialer.cut() }

// Ping reports whether the database answers.
func (s *Store) Ping(ctx context.Context) error {
	_, err := s.db.ExecContext(ctx, `SELECT`)
	return err
}

// SchemaVersion returns the number of the last migration applied.
func (s *Store) SchemaVersion(ctx context.Context) (int64, error) {
	return schemaVersion(ctx, s.db)
}

func schemaVersion(ctx context.Context, db *sqlx.DB) (version int64, err error) {
	err = db.GetContext(ctx, &version, `SELECT coalesce(max(version_id), 0) FROM goose_db_version`)
	if pqErr, ok := errors.AsType[*pq.Error](err); ok && pqErr.Code.Name() == "undefined_table" {
		return 0, nil
	}
	return version, err
}

func migrate(ctx context.Context, db *sqlx.DB) error {
	locker, err := lock.NewPostgresSessionLocker(lock.WithLockTimeout(1, 300))
	if err != nil {
		return err
	}
	provider, err := goose.NewProvider(goose.DialectPostgres, db.DB, migrations.Files, goose.WithSessionLocker(locker))
	if err != nil {
		return err
	}
	sources := provider.ListSources()
	known := sources[len(sources)-1].Version
	current, err := schemaVersion(ctx, db)
	switch {
	case err != nil:
		return fmt.Errorf("cannot read the database's version: %w", err)
	case current > known:
		return fmt.Errorf("the database (version %d) is newer than this operator (version %d) and was left untouched; upgrade operator", current, known)
	case current == known:
		return nil
	}
	if _, err := provider.Up(ctx); err != nil {
		return fmt.Errorf("cannot migrate the database: %w", err)
	}
	return nil
}
