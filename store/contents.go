package store

import (
	"context"
	"database/sql"
	"errors"
	"fmt"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jmoiron/sqlx"

	"operator/migrations"
)

// ourComment marks a goose_db_version that Operator made, before there is another table to tell by.
const ourComment = "Migrations of Operator"

// Contents is what a database holds.
type Contents struct {
	// Ours is true if it has Operator's tables, whatever else it has.
	Ours bool `db:"ours"`
	// Empty is true if it has no table in any schema, those of extensions aside.
	Empty bool `db:"empty"`
	// Namesake is a table that has the name of one of Operator's.
	Namesake string `db:"namesake"`
	// Version is the number of the last migration applied, and 0 unless it is ours.
	Version int64
}

// Current reports whether the tables are those that this program works with.
func (c Contents) Current() bool { return c.Version == migrations.Latest() }

// Check refuses a database that this program must not change.
func (c Contents) Check() error {
	switch {
	case !c.Ours && c.Namesake != "":
		return fmt.Errorf("the database has another program's table %s, and was left untouched; give Operator a database of its own", c.Namesake)
	case c.Version > migrations.Latest():
		return fmt.Errorf("the database (version %d) is newer than this operator (version %d) and was left untouched; upgrade operator", c.Version, migrations.Latest())
	}
	return nil
}

// Inspect looks at a database, and writes nothing.
func Inspect(ctx context.Context, address Address) (contents Contents, err error) {
	err = visit(ctx, address, func(db *sqlx.DB) error {
		contents, err = inspect(ctx, db)
		return err
	})
	// A setting that the server does not know, such as Prisma's "schema", is for another client.
	if refusal, ok := errors.AsType[*pgconn.PgError](err); ok && refusal.Code == "42704" {
		err = fmt.Errorf("%w: %s", ErrNotPostgres, refusal.Message)
	}
	return contents, err
}

// visit connects under a name of its own, so that a process which only looks is not taken for one that a migration would break.
func visit(ctx context.Context, address Address, fn func(db *sqlx.DB) error) error {
	dialer, err := newDialer(address, applicationName+" setup")
	if err != nil {
		return err
	}
	delete(dialer.config.RuntimeParams, "enable_seqscan") // a migration reads whole tables
	defer context.AfterFunc(ctx, dialer.cut)()
	db := sqlx.NewDb(sql.OpenDB(dialer), "postgres")
	defer db.Close()
	return fn(db)
}

// inspect tells our tables by their columns, since an application may well have runs and a goose_db_version.
// It does so in one statement, because another process may be creating them.
func inspect(ctx context.Context, db sqlx.QueryerContext) (c Contents, err error) {
	err = sqlx.GetContext(ctx, db, &c, `
		WITH tables AS (SELECT oid, relname, pg_table_is_visible(oid) AS visible FROM pg_class c
			WHERE oid >= 16384 AND relkind IN ('r', 'p', 'v', 'm', 'f') AND relpersistence <> 't' -- Postgres's own have lower ids
			AND relnamespace <> 'information_schema'::regnamespace
			AND NOT EXISTS (SELECT FROM pg_depend WHERE classid = c.tableoid AND objid = c.oid AND deptype = 'e'))
		SELECT NOT EXISTS (SELECT FROM tables) AS empty,
			coalesce((SELECT min(relname::text) FROM tables WHERE visible AND relname = ANY($1::text[])), '') AS namesake,
			EXISTS (SELECT FROM tables g WHERE visible AND relname = 'goose_db_version' AND (
				EXISTS (SELECT FROM pg_description WHERE objoid = g.oid AND description = $2)
				OR 3 = (SELECT count(*) FROM tables t WHERE visible AND EXISTS (SELECT FROM pg_attribute WHERE attrelid = t.oid
					AND relname || '.' || attname IN ('runs.key_text', 'turns.stop_as', 'runners.pinned_runs') OFFSET 0)))) AS ours`,
		texts(migrations.Tables()), ourComment)
	if err == nil && c.Ours {
		err = sqlx.GetContext(ctx, db, &c.Version, `SELECT coalesce(max(version_id), 0) FROM goose_db_version`)
	}
	return c, err
}
