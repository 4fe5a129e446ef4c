package store

import (
	"context"
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/jmoiron/sqlx"
	"github.com/pressly/goose/v3"
	"github.com/pressly/goose/v3/database"
	"github.com/pressly/goose/v3/lock"

	"operator/migrations"
	"operator/store/filelock"
)

// Migrate makes a database current, and returns what it held before. It refuses while a
// process is alive that this would break. stateDir has the locks of this host's runners.
func Migrate(ctx context.Context, address Address, stateDir string) (Contents, error) {
	return migrate(ctx, address, func(db sqlx.QueryerContext, from int64) error {
		if from == 0 || !migrations.Breaks(from) {
			return nil
		}
		return awaitOlderProcesses(ctx, db, from, stateDir)
	})
}

// MigrateRestored is Migrate for a backup, whose runners are only rows.
func MigrateRestored(ctx context.Context, address Address) error {
	_, err := migrate(ctx, address, func(sqlx.QueryerContext, int64) error { return nil })
	return err
}

func migrate(ctx context.Context, address Address, allow func(db sqlx.QueryerContext, from int64) error) (before Contents, err error) {
	err = visit(ctx, address, func(db *sqlx.DB) error {
		conn, err := db.Connx(ctx)
		if err != nil {
			return err
		}
		defer conn.Close()
		// This is goose's own lock, which every version takes. It ends with the visit.
		if _, err := conn.ExecContext(ctx, `SELECT pg_advisory_lock($1)`, lock.DefaultLockID); err != nil {
			return err
		}
		if before, err = inspect(ctx, conn); err != nil || before.Current() {
			return err
		}
		if err := before.Check(); err != nil {
			return err
		}
		if err := allow(conn, before.Version); err != nil {
			return err
		}
		if err := applyMigrations(ctx, db, before); err != nil {
			return fmt.Errorf("cannot migrate the database: %w", err)
		}
		return nil
	})
	return before, err
}

func applyMigrations(ctx context.Context, db *sqlx.DB, before Contents) error {
	if !before.Ours {
		if err := createVersionTable(ctx, db); err != nil {
			return err
		}
	}
	provider, err := goose.NewProvider(goose.DialectPostgres, db.DB, migrations.Files)
	if err == nil {
		_, err = provider.Up(ctx)
	}
	return err
}

// createVersionTable makes goose's table together with our mark. Without that, a
// database whose first migration is under way or was cut short would look like an application's.
func createVersionTable(ctx context.Context, db *sqlx.DB) error {
	versions, err := database.NewStore(database.DialectPostgres, goose.DefaultTablename)
	if err != nil {
		return err
	}
	tx, err := db.BeginTx(ctx, nil)
	if err != nil {
		return err
	}
	defer tx.Rollback() //nolint:errcheck // it fails after a commit, by design
	if err := versions.CreateVersionTable(ctx, tx); err != nil {
		return err
	}
	if err := versions.Insert(ctx, tx, database.InsertRequest{}); err != nil {
		return err
	}
	if _, err := tx.ExecContext(ctx, `COMMENT ON TABLE goose_db_version IS '`+ourComment+`'`); err != nil {
		return err
	}
	return tx.Commit()
}

// awaitOlderProcesses gives a process that has just exited a moment for its sessions to end.
func awaitOlderProcesses(ctx context.Context, db sqlx.QueryerContext, from int64, stateDir string) error {
	for tries := 1; ; tries++ {
		alive, err := olderProcesses(ctx, db, stateDir)
		if err != nil || len(alive) == 0 {
			return err
		}
		if tries == 5 || !Sleep(ctx, 100*time.Millisecond) {
			return Refuse(Conflict, "The database needs an upgrade (version %d to %d), which would break what is running on it, so nothing was changed. "+
				"Stop these first, or drain them with SIGTERM:\n  %s", from, migrations.Latest(), strings.Join(alive, "\n  "))
		}
	}
}

// olderProcesses names the live processes of a database that is not current. They are all
// older than this one, since a process starts work only on tables of its own version. Each
// that stays for long uses the database every second, so half a minute's quiet means that it is gone.
//
// It reads only what every version's tables have.
func olderProcesses(ctx context.Context, db sqlx.QueryerContext, stateDir string) (alive []string, err error) {
	var runners []struct {
		Runner
		Beating bool `db:"beating"`
	}
	if err := sqlx.SelectContext(ctx, db, &runners, `SELECT id, machine, hostname, pid, beat_at > now() - interval '30 seconds' AS beating
		FROM runners ORDER BY machine, started_at`); err != nil {
		return nil, err
	}
	named := map[string]bool{}
	for _, r := range runners {
		// A lock on this host knows better than a heartbeat: its holder may be frozen, or only just dead.
		lock := runnerLockPath(stateDir, r.ID)
		if _, err := os.Stat(lock); err == nil && !filelock.Free(lock) || err != nil && r.Beating {
			process := fmt.Sprintf("%d on %s", r.PID, r.Hostname)
			named[process], alive = true, append(alive, fmt.Sprintf("process %s, a runner of the machine %s", process, r.Machine))
		}
	}
	var sessions []struct {
		Name   string `db:"name"`
		Client string `db:"client"`
	}
	// Another role's sessions show no times, and count for as long as they are open.
	if err := sqlx.SelectContext(ctx, db, &sessions, `SELECT DISTINCT application_name AS name, coalesce(host(client_addr), 'the server''s own host') AS client
		FROM pg_stat_activity WHERE datname = current_database() AND (application_name = $1 OR starts_with(application_name, $2))
		AND coalesce(state_change, now()) > now() - interval '30 seconds' ORDER BY 1 DESC`, applicationName, listenerPrefix); err != nil {
		return nil, err
	}
	const unnamed = `a process without a runner, such as "operator studio --no-runner" or "operator monitor --watch", connected from `
	for _, session := range sessions {
		if process, ok := strings.CutPrefix(session.Name, listenerPrefix); ok && !named[process] {
			named[process], alive = true, append(alive, "process "+process)
		} else if len(named) == 0 { // otherwise the session may be that of one which is named
			alive = append(alive, unnamed+session.Client)
		}
	}
	return alive, nil
}
