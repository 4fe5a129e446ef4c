package store

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"operator/store/transcript"

	"github.com/jmoiron/sqlx"
)

// txn runs statements until one fails. It remembers that error, ignores later
// statements and reports it at the end, so a use case reads as its SQL.
type txn struct {
	ctx context.Context
	q   sqlx.ExtContext
	// store is nil outside a transaction.
	store  *Store
	err    error
	topics []Topic
	handed map[Topic][]transcript.Event
	// deed is nil unless the transaction changes something for an actor.
	deed *deed
	// hasReceivers is found out by settle on the way, so that alerts cost nothing while nobody gets them.
	hasReceivers bool
}

// change runs fn in a transaction and announces its topics once it has committed. For an actor it is a deed.
func (s *Store) change(ctx context.Context, fn func(tx *txn) error) error {
	return s.explained(s.transact(ctx, nil, fn))
}

// view runs fn on one consistent picture of the database.
func (s *Store) view(ctx context.Context, fn func(tx *txn) error) error {
	return s.explained(s.transact(ctx, &sql.TxOptions{Isolation: sql.LevelRepeatableRead, ReadOnly: true}, fn))
}

// direct runs fn's statements without a transaction around them.
func (s *Store) direct(ctx context.Context, fn func(tx *txn) error) error {
	return s.explained((&txn{ctx: ctx, q: s.db}).run(fn))
}

func (s *Store) transact(ctx context.Context, options *sql.TxOptions, fn func(tx *txn) error) error {
	sqlTx, err := s.db.BeginTxx(ctx, options)
	if err != nil {
		return err
	}
	defer sqlTx.Rollback() //nolint:errcheck // it fails after a commit, by design
	tx := &txn{ctx: ctx, q: sqlTx, store: s}
	if options == nil {
		tx.deed = newDeed(ctx)
	}
	if err := tx.run(fn); err != nil {
		return err
	}
	tx.conclude()
	for _, payload := range s.hub.payloads(tx.topics) {
		tx.exec(`SELECT pg_notify($1, $2)`, channel, payload)
	}
	if tx.err != nil {
		return tx.err
	}
	if err = sqlTx.Commit(); err != nil {
		tx.handed = nil
	}
	s.hub.wake(tx.topics, tx.handed) // also after an error, since the commit may have gone through
	return err
}

// run reports a failed statement ahead of all else. After one, fn finds no row
// even where there must be one, so its panic is only that failure's consequence.
func (tx *txn) run(fn func(tx *txn) error) (err error) {
	defer func() {
		if tx.err != nil {
			_ = recover()
			err = tx.err
		}
	}()
	return fn(tx)
}

// exec returns the number of rows affected.
func (tx *txn) exec(query string, args ...any) (rows int64) {
	if tx.err != nil {
		return 0
	}
	var result sql.Result
	if result, tx.err = tx.q.ExecContext(tx.ctx, query, args...); tx.err == nil {
		rows, tx.err = result.RowsAffected()
	}
	if rows > 0 {
		tx.deed.saw(query)
	}
	return rows
}

// get scans one row into dest and reports whether there was one.
func (tx *txn) get(dest any, query string, args ...any) bool {
	if tx.err != nil {
		return false
	}
	err := sqlx.GetContext(tx.ctx, tx.q, dest, query, args...)
	if !errors.Is(err, sql.ErrNoRows) {
		tx.err = err
	}
	if err == nil {
		tx.deed.saw(query)
	}
	return err == nil
}

func (tx *txn) exists(query string, args ...any) (found bool) {
	tx.get(&found, `SELECT EXISTS (`+query+`)`, args...)
	return found
}

func all[T any](tx *txn, query string, args ...any) []T {
	rows := []T{}
	if tx.err == nil {
		tx.err = sqlx.SelectContext(tx.ctx, tx.q, &rows, query, args...)
	}
	if len(rows) > 0 {
		tx.deed.saw(query)
	}
	return rows
}

// list is a query that stands alone.
func list[T any](ctx context.Context, s *Store, query string, args ...any) ([]T, error) {
	tx := &txn{ctx: ctx, q: s.db}
	rows := all[T](tx, query, args...)
	return rows, s.explained(tx.err)
}

func (tx *txn) notify(topics ...Topic) {
	for _, topic := range topics {
		if !slices.Contains(tx.topics, topic) {
			tx.topics = append(tx.topics, topic)
		}
	}
}

// asJSON is a query argument that is stored as JSON text.
type asJSON struct{ value any }

func (j asJSON) Value() (driver.Value, error) {
	data, err := json.Marshal(j.value)
	return string(data), err
}

func scanJSON(src, dest any) error {
	text, ok := src.(string)
	if !ok {
		return fmt.Errorf("cannot read %T as JSON text", src)
	}
	return json.Unmarshal([]byte(text), dest)
}

// List is a slice that is stored as JSON text.
type List[T any] []T

// Scan implements sql.Scanner.
func (l *List[T]) Scan(src any) error { return scanJSON(src, (*[]T)(l)) }
