// Package pgtest gives each test a database of its own. All the test
// processes of one user share a private server, which trades durability for
// speed and stops when the last of them ends. DATABASE_URL is never used.
package pgtest

import (
	"context"
	"crypto/rand"
	"database/sql"
	"errors"
	"fmt"
	"hash/crc32"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/lib/pq"

	"operator/store/localpg"
)

var settings = []string{
	"fsync=off", "synchronous_commit=off", "full_page_writes=off", "autovacuum=off", "wal_level=minimal", "max_wal_senders=0",
	"max_connections=500", "shared_buffers=128MB", "log_min_error_statement=error",
	"plan_cache_mode=force_generic_plan", // a test's connections seldom outlive the five trial plans of a statement
}

// tempDir is read before any test can point TMPDIR elsewhere.
var tempDir = os.TempDir()

// stateDir outlives the tests, so initdb runs once per installation of Postgres.
var stateDir = sync.OnceValues(func() (string, error) {
	bin, _ := localpg.Binaries()
	dir := filepath.Join(tempDir, fmt.Sprintf("operator-pgtest-%d-%08x", os.Geteuid(), crc32.ChecksumIEEE([]byte(bin))))
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return "", err
	}
	var stat syscall.Stat_t
	if err := syscall.Lstat(dir, &stat); err != nil || int(stat.Uid) != os.Geteuid() {
		return "", fmt.Errorf("%s belongs to another user; set TMPDIR to a folder of your own", dir)
	}
	return dir, nil
})

// Main runs a package's tests with the server held, which saves starting it
// for each. Use it as: func TestMain(m *testing.M) { os.Exit(pgtest.Main(m)) }
func Main(m *testing.M) int {
	// A failure here is reported by URL, to the tests that need a database.
	if server, err := join(); err == nil {
		defer server.Close()
		dropAbandoned(server)
	}
	return m.Run()
}

// URL creates a database that has Operator's tables and no rows, dropped when
// the test ends, and returns its connection string.
func URL(tb testing.TB) string {
	tb.Helper()
	return create(tb, migrated)
}

// Empty is URL without the tables.
func Empty(tb testing.TB) string {
	tb.Helper()
	return create(tb, func(*localpg.Server) (string, error) { return "template0", nil })
}

func create(tb testing.TB, template func(*localpg.Server) (string, error)) string {
	tb.Helper()
	server, err := join()
	if errors.Is(err, localpg.ErrNotInstalled) && os.Getenv("CI") != "true" {
		tb.Skip(err)
	}
	if err != nil {
		tb.Fatal(err)
	}
	tb.Cleanup(func() {
		if err := server.Close(); err != nil {
			tb.Error(err)
		}
	})

	name := newName()
	source, err := template(server)
	if err == nil {
		err = execute(server, "CREATE DATABASE "+name+" TEMPLATE "+source)
	}
	if err != nil {
		tb.Fatalf("%v; if the test server is damaged, delete %s", err, server.DataDir())
	}
	tb.Cleanup(func() {
		if err := drop(server, name); err != nil {
			tb.Error(err)
		}
	})
	return address(server, name)
}

func address(server *localpg.Server, database string) string {
	return strings.Replace(server.URL(), "/postgres?", "/"+database+"?", 1)
}

func join() (*localpg.Server, error) {
	dir, err := stateDir()
	if err != nil {
		return nil, err
	}
	return localpg.Open(context.Background(), dir, nil, settings...)
}

func newName() string { return namePrefix(time.Now()) + strings.ToLower(rand.Text()) }

// namePrefix makes names sort by age.
func namePrefix(t time.Time) string { return fmt.Sprintf("test_%012d_", t.Unix()) }

// dropAbandoned clears up after tests that were killed.
func dropAbandoned(server *localpg.Server) {
	db, err := sql.Open("postgres", server.URL())
	if err != nil {
		return
	}
	defer db.Close()
	var names pq.StringArray
	_ = db.QueryRow(`SELECT array_agg(datname::text) FROM pg_database d
		WHERE starts_with(datname, 'test_') AND datname < $1
		AND NOT EXISTS (SELECT FROM pg_stat_activity WHERE datid = d.oid)`,
		namePrefix(time.Now().Add(-time.Hour))).Scan(&names)
	for _, name := range names {
		_ = drop(server, name)
	}
}

func drop(server *localpg.Server, name string) error {
	return execute(server, "DROP DATABASE IF EXISTS "+pq.QuoteIdentifier(name)+" WITH (FORCE)")
}

func execute(server *localpg.Server, statement string) error {
	db, err := sql.Open("postgres", server.URL())
	if err != nil {
		return err
	}
	defer db.Close()
	if _, err := db.Exec(statement); err != nil {
		return fmt.Errorf("%s: %w", statement, err)
	}
	return nil
}
