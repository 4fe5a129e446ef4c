package store

import (
	"context"
	"database/sql/driver"
	"errors"
)

// preparing makes connections that keep their statements prepared, because
// planning one of ours costs more than running it. Read-only transactions are
// left out: they hold the lists and searches, whose best plan depends on the values.
type preparing struct{ driver.Connector }

// pqConn is what lib/pq's connections offer to database/sql.
type pqConn interface {
	driver.Conn
	driver.ConnBeginTx
	driver.ConnPrepareContext
	driver.ExecerContext
	driver.QueryerContext
	driver.NamedValueChecker
	driver.Pinger
	driver.SessionResetter
	driver.Validator
}

type pqStmt interface {
	driver.StmtExecContext
	driver.StmtQueryContext
}

type preparingConn struct {
	pqConn
	statements map[string]pqStmt
	readOnly   bool
}

var errDriver = errors.New("lib/pq lacks a method that the store needs")

func (p preparing) Connect(ctx context.Context) (driver.Conn, error) {
	conn, err := p.Connector.Connect(ctx)
	if err != nil {
		return nil, err
	}
	full, ok := conn.(pqConn)
	if !ok {
		return nil, errDriver
	}
	return &preparingConn{pqConn: full, statements: map[string]pqStmt{}}, nil
}

func (c *preparingConn) BeginTx(ctx context.Context, options driver.TxOptions) (driver.Tx, error) {
	c.readOnly = options.ReadOnly
	return c.pqConn.BeginTx(ctx, options)
}

func (c *preparingConn) ResetSession(ctx context.Context) error {
	c.readOnly = false
	return c.pqConn.ResetSession(ctx)
}

func (c *preparingConn) ExecContext(ctx context.Context, query string, args []driver.NamedValue) (driver.Result, error) {
	if c.readOnly || len(args) == 0 {
		return c.pqConn.ExecContext(ctx, query, args)
	}
	stmt, err := c.prepared(ctx, query)
	if err != nil {
		return nil, err
	}
	return stmt.ExecContext(ctx, args)
}

func (c *preparingConn) QueryContext(ctx context.Context, query string, args []driver.NamedValue) (driver.Rows, error) {
	if c.readOnly || len(args) == 0 {
		return c.pqConn.QueryContext(ctx, query, args)
	}
	stmt, err := c.prepared(ctx, query)
	if err != nil {
		return nil, err
	}
	return stmt.QueryContext(ctx, args)
}

func (c *preparingConn) prepared(ctx context.Context, query string) (pqStmt, error) {
	if stmt := c.statements[query]; stmt != nil {
		return stmt, nil
	}
	stmt, err := c.PrepareContext(ctx, query)
	if err != nil {
		return nil, err
	}
	full, ok := stmt.(pqStmt)
	if !ok {
		return nil, errDriver
	}
	c.statements[query] = full
	return full, nil
}
