package pgtest

import (
	"crypto/rand"
	"database/sql"
	"os"
	"strings"
	"testing"
	"testing/fstest"
	"time"

	"operator/store/localpg"
)

func TestMain(m *testing.M) { os.Exit(Main(m)) }

func connect(t *testing.T, url string) *sql.DB {
	t.Helper()
	db, err := sql.Open("postgres", url)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { db.Close() })
	return db
}

func TestEachDatabaseIsItsTestsOwnAndThenDropped(t *testing.T) {
	t.Setenv("DATABASE_URL", "postgres:///must-not-be-used?host=/nonexistent")
	var urls []string
	for range 2 {
		t.Run("user", func(t *testing.T) {
			urls = append(urls, URL(t))
			if _, err := connect(t, urls[len(urls)-1]).Exec("CREATE TABLE same_name (n int)"); err != nil {
				t.Fatal(err)
			}
		})
	}
	for _, url := range urls {
		if err := connect(t, url).Ping(); err == nil || !strings.Contains(err.Error(), "does not exist") {
			t.Errorf("after its test, connecting to %s gave %v", url, err)
		}
	}
}

func TestOnlyEmptyLacksTheTables(t *testing.T) {
	for url, want := range map[string]bool{URL(t): true, Empty(t): false} {
		var got bool
		if err := connect(t, url).QueryRow(`SELECT to_regclass('runs') IS NOT NULL`).Scan(&got); err != nil || got != want {
			t.Errorf("%s has the tables: %t, error: %v", url, got, err)
		}
	}
}

func TestAnEditedMigrationGetsItsOwnTemplate(t *testing.T) {
	for _, word := range []string{rand.Text(), rand.Text()} {
		files := fstest.MapFS{"00001_same.sql": {Data: []byte("-- +goose Up\nCREATE TABLE words AS SELECT '" + word + "' AS word;")}}
		url := create(t, func(server *localpg.Server) (string, error) {
			name, err := template(server, files)
			t.Cleanup(func() { _ = drop(server, name) })
			return name, err
		})
		var got string
		if err := connect(t, url).QueryRow(`SELECT word FROM words`).Scan(&got); err != nil || got != word {
			t.Errorf("got %q, %v; want %q", got, err, word)
		}
	}
}

func TestOnlyAbandonedDatabasesAreDropped(t *testing.T) {
	live := URL(t)
	server, err := join()
	if err != nil {
		t.Fatal(err)
	}
	defer server.Close()
	old := namePrefix(time.Now().Add(-2*time.Hour)) + strings.ToLower(rand.Text())
	if err := execute(server, "CREATE DATABASE "+old); err != nil {
		t.Fatal(err)
	}
	dropAbandoned(server)
	var left bool
	if err := connect(t, live).QueryRow("SELECT EXISTS (SELECT FROM pg_database WHERE datname = $1)", old).Scan(&left); err != nil || left {
		t.Errorf("abandoned database left: %v, error: %v", left, err)
	}
}
