package store

import (
	"strings"
	"sync/atomic"
	"testing"

	"github.com/pressly/goose/v3"

	"operator/migrations"
	"operator/store/pgtest"
)

// blank is a fixture whose database has no tables, and whose sessions are no process's.
func blank(t *testing.T) *fixture {
	t.Parallel()
	f := &fixture{t: t, url: pgtest.Empty(t)}
	var err error
	f.Store, err = Connect(Address{URL: f.url})
	f.ok(err)
	f.dialer.config.RuntimeParams["application_name"] = "test"
	t.Cleanup(func() { f.Close() })
	return f
}

func (f *fixture) contents() Contents {
	f.t.Helper()
	contents, err := Inspect(f.t.Context(), f.address)
	f.ok(err)
	return contents
}

func TestWhoseDatabase(t *testing.T) {
	f := blank(t)
	f.sql(`CREATE TABLE spatial_ref_sys (); ALTER EXTENSION plpgsql ADD TABLE spatial_ref_sys`)
	want(t, "one with only an extension's table", f.contents(), Contents{Empty: true})
	f.sql(`CREATE SCHEMA shop; CREATE TABLE shop.runs ()`)
	want(t, "one with a table in another schema", f.contents(), Contents{})
	for _, table := range []string{"goose_db_version", "events"} {
		f.sql(`CREATE TABLE ` + table + ` AS SELECT 2 AS version_id`)
		want(t, "one with an application's "+table, f.contents(), Contents{Namesake: table})
		if _, err := Open(t.Context(), f.url); err == nil || !strings.Contains(err.Error(), "another program's table "+table) {
			t.Errorf("opening it gave %v", err)
		}
		f.sql(`DROP TABLE ` + table)
	}

	f.ok(createVersionTable(t.Context(), f.db))
	want(t, "one whose first migration was cut short", f.contents().Ours, true)
	f.open()
	f.sql(`COMMENT ON TABLE goose_db_version IS NULL`)
	want(t, "one that an earlier operator made is ours", f.contents().Current(), true)
}

func TestFirstStartsAtOnce(t *testing.T) {
	f := blank(t)
	var created atomic.Int32
	together(4, func(int) {
		if c, err := Inspect(t.Context(), f.address); err != nil || !c.Ours && !c.Empty {
			t.Errorf("it was taken for another's: %+v, %v", c, err)
		}
		before, err := Migrate(t.Context(), f.address, "")
		if err != nil {
			t.Error(err)
		} else if before.Version == 0 {
			created.Add(1)
		}
	})
	want(t, "the number that created the tables", created.Load(), 1)
}

func TestNoMigrationUnderAnOlderProcess(t *testing.T) {
	f := blank(t)
	const release = 3
	provider, err := goose.NewProvider(goose.DialectPostgres, f.db.DB, migrations.Files)
	f.ok(err)
	_, err = provider.UpTo(t.Context(), release)
	f.ok(err)
	stateDir := t.TempDir()
	refused := func(naming string) {
		t.Helper()
		_, err := Migrate(t.Context(), f.address, stateDir)
		f.refused(err, Conflict, naming)
		want(t, "the version", f.contents().Version, release)
	}

	older, err := Connect(f.address)
	f.ok(err)
	f.ok(older.Ping(t.Context()))
	refused("studio --no-runner")
	<-older.Watch(TopicRuns).C
	refused("\n  process ")
	older.Close()

	f.sql(`INSERT INTO runners (id, machine, hostname, pid, capacity, pinned, pinned_runs) VALUES
		('far', 'gpu', 'there', 41, 4, false, '{}'), ('near', 'local', 'here', 42, 4, false, '{}')`)
	refused("process 41 on there, a runner of the machine gpu")

	// The far one is lost. The near one is frozen, and then killed.
	f.sql(`UPDATE runners SET beat_at = now() - interval '1 minute'`)
	lock, err := LockRunner(stateDir, "near")
	f.ok(err)
	refused("SIGTERM:\n  process 42 on here")
	lock.Close()
	f.sql(`UPDATE runners SET beat_at = now() WHERE id = 'near'`)
	before, err := Migrate(t.Context(), f.address, stateDir)
	f.ok(err)
	want(t, "the version before", before.Version, release)
	want(t, "whether it is current", f.contents().Current(), true)
}

func TestNewerDatabaseIsLeftAsItIs(t *testing.T) {
	f := newFixture(t)
	f.sql(`INSERT INTO goose_db_version (version_id, is_applied) VALUES (999, true)`)
	if _, err := Open(t.Context(), f.url); err == nil || !strings.Contains(err.Error(), "newer") {
		t.Fatalf("got %v", err)
	}
	want(t, "the version", f.contents().Version, 999)
}
