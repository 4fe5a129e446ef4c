package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"strings"
	"time"

	"operator/cli/term"
	"operator/migrations"
	"operator/store"
	"operator/store/localpg"
)

const (
	// ensureEvery is how often a process checks that the private Postgres is still up.
	ensureEvery      = time.Second
	recoveryPatience = 4 * time.Second
)

const (
	ownVariable    = "OPERATOR_DATABASE_URL"
	sharedVariable = "DATABASE_URL"
	// privateValue of ownVariable asks for the private Postgres.
	privateValue = "private"
)

// databaseURLs are the values of ownVariable and sharedVariable.
type databaseURLs struct{ Own, Shared string }

// takeDatabaseURLs removes the variables from this process's environment, so that
// nothing which it launches inherits them. findDatabase puts a project's DATABASE_URL back.
func takeDatabaseURLs() databaseURLs {
	take := func(name string) string {
		defer os.Unsetenv(name)
		return strings.TrimSpace(os.Getenv(name))
	}
	return databaseURLs{take(ownVariable), take(sharedVariable)}
}

// database is the one that a command has settled on.
type database struct {
	store.Address
	store.Contents
	// name is what a person calls it.
	name string
	// aside says why DATABASE_URL is not used, if that is not obvious.
	aside string
}

// errNoTables answers a command that only reads, before anything has been stored.
var errNoTables = store.Refuse(store.NotFound, `Operator has stored nothing in this database yet; start with "operator" or "operator agent".`)

// findDatabase chooses the database and looks at it. It writes to none, and
// makes the private Postgres only if create is set.
func (a *app) findDatabase(ctx context.Context, create bool) (err error) {
	urls, db := a.urls, &a.database
	switch {
	case urls.Own != "" && urls.Own != privateValue:
		*db = database{Address: store.Address{URL: urls.Own}, name: ownVariable}
		if db.Contents, err = store.Inspect(ctx, db.Address); err != nil {
			return fmt.Errorf("%s: %w; start that database or correct the URL, or set it to %q to use the private Postgres", ownVariable, err, privateValue)
		}
	case urls.Own == "" && urls.Shared != "":
		*db = database{Address: store.Address{URL: urls.Shared}, name: sharedVariable}
		db.Contents, err = store.Inspect(ctx, db.Address)
		if err != nil && !errors.Is(err, store.ErrNotPostgres) {
			return fmt.Errorf("%s: %w; if it is Operator's, start it or correct the URL (%s may name it instead); if it is your project's, unset it or set %[3]s=%s",
				sharedVariable, err, ownVariable, privateValue)
		}
		if !db.Ours && !db.Empty {
			*db = database{aside: "DATABASE_URL is not Operator's database, so it is left to your project and agents; using the private Postgres."}
		}
	}
	if db.URL == "" {
		db.name = "the private Postgres"
		if create || localpg.Exists(a.config.StateDir) {
			if err := a.joinPrivatePostgres(ctx); err != nil {
				return err
			}
		}
	}
	if urls.Shared != "" && !db.Same(urls.Shared) {
		os.Setenv(sharedVariable, urls.Shared)
	}
	return db.Check()
}

func (a *app) joinPrivatePostgres(ctx context.Context) error {
	server, err := localpg.Open(ctx, a.config.StateDir, a.stderr)
	if err != nil {
		return err
	}
	a.onClose(func() {
		if err := server.Close(); err != nil {
			a.warn("%v", err)
		}
	})
	a.untilClose(func(ctx context.Context) {
		for failing := false; store.Sleep(ctx, ensureEvery); {
			err := server.Ensure(ctx)
			if err != nil && !failing && ctx.Err() == nil {
				slog.Warn("the private Postgres is down; retrying", "error", err)
			}
			failing = err != nil
		}
	})
	a.database.Address = store.Address{URL: server.URL(), Private: server}
	// A server that is recovering from a crash refuses sessions for a moment.
	patience, cancel := context.WithTimeout(ctx, recoveryPatience)
	defer cancel()
	if err := store.Persist(patience, func() (err error) {
		a.database.Contents, err = store.Inspect(ctx, a.database.Address)
		return err
	}); err != nil {
		if trouble := a.database.Trouble(); trouble.Full {
			return fmt.Errorf("%s (%w)", trouble.Message, err)
		}
		return fmt.Errorf("the private Postgres: %w; its log is in %s", err, server.Room().Dir)
	}
	return nil
}

// connect opens the store for a command that writes, first creating or migrating the tables if need be.
func (a *app) connect(ctx context.Context) error {
	if err := a.findDatabase(ctx, true); err != nil {
		return err
	}
	a.note(a.database.aside)
	return a.migrateAndOpen(ctx)
}

func (a *app) migrateAndOpen(ctx context.Context) error {
	if db := &a.database; !db.Current() {
		before, err := store.Migrate(ctx, db.Address, a.config.StateDir)
		switch db.Version = migrations.Latest(); {
		case err != nil:
			return err
		case before.Version > 0 && !before.Current():
			a.note(fmt.Sprintf("Upgraded the database from version %d to %d.", before.Version, db.Version))
		case before.Version == 0 && db.Private == nil:
			a.note(fmt.Sprintf("Created Operator's tables in the database that %s names.", db.name))
		}
	}
	return a.openStore(ctx)
}

// connectToRead opens the store for a command that only reads. It gives no database Operator's
// tables, but upgrades those of an earlier version, unless the command is a quiet one.
func (a *app) connectToRead(ctx context.Context) error {
	if err := a.findDatabase(ctx, false); err != nil {
		return err
	}
	if a.note(a.database.aside); a.database.Version > 0 && !a.quiet {
		return a.migrateAndOpen(ctx)
	}
	return a.openStore(ctx)
}

// openStore opens the database that was found, and settles what runners that died on this host left behind.
func (a *app) openStore(ctx context.Context) error {
	switch db := a.database; {
	case db.Version == 0:
		return errNoTables
	case !db.Current():
		return store.Refuse(store.Conflict, `The database is that of an earlier operator (version %d; this one needs %d). `+
			`Run "operator db migrate", or start the studio.`, db.Version, migrations.Latest())
	}
	st, err := store.Connect(a.database.Address)
	if err != nil {
		return err
	}
	a.store = st
	a.onClose(func() { st.Close() })
	trouble := st.Trouble()
	a.note(trouble.Message)
	a.untilClose(func(ctx context.Context) {
		st.KeepWatchingDisk(ctx, trouble, func(now store.Trouble) {
			a.note(cmp.Or(now.Message, "The disk under the database has room again."))
		})
	})
	if err := st.Upkeep(a.config.StateDir).Round(store.Unattributed(ctx)); !trouble.Full { // a full disk can still be read
		return err
	}
	return nil
}

// awaitTables waits until another process has made the tables, and opens the store.
func (a *app) awaitTables(ctx context.Context) (err error) {
	for err = errNoTables; errors.Is(err, errNoTables) && store.Sleep(ctx, time.Second); {
		if db := &a.database; db.URL != "" {
			db.Contents, err = store.Inspect(ctx, db.Address)
		} else if localpg.Exists(a.config.StateDir) {
			err = a.joinPrivatePostgres(ctx)
		}
		if err == nil && !a.database.Current() {
			err = errNoTables
		}
	}
	if err != nil {
		return err
	}
	return a.openStore(ctx)
}

// note says a line about the database, if there is one, unless the command reports in a way of its own.
func (a *app) note(line string) {
	if line != "" && !a.quiet {
		a.stderr.Line(term.Plain, "%s", line)
	}
}
