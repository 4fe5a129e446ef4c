package store

import (
	"cmp"
	"context"
	"errors"
	"net"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/jackc/pgx/v5/pgconn"
)

const (
	connectTimeout = 5 * time.Second
	// idleInTransaction frees the locks of a process that froze or was cut off
	// in mid-transaction, well before it can be declared dead.
	idleInTransaction = "15s"
)

// dialer makes connections that can all be cut at once. Cancelling a query
// only asks the server to end it, which a silent server never does.
type dialer struct {
	config *pgconn.Config

	mu sync.Mutex
	// open ends when the connections are cut, and none is made until it is renewed.
	open context.Context
	end  context.CancelFunc
}

// newDialer returns a dialer whose sessions show under name in pg_stat_activity.
func newDialer(address Address, name string) (*dialer, error) {
	config, err := address.config()
	if err != nil {
		return nil, err
	}
	config.ConnectTimeout = cmp.Or(config.ConnectTimeout, connectTimeout)
	for setting, value := range map[string]string{
		"application_name":                    name,
		"idle_in_transaction_session_timeout": idleInTransaction,
		// lib/pq reads nothing else.
		"client_encoding": "UTF8", "datestyle": "ISO, MDY",
		"jit": "off", // compiling costs more than any query here
		// A kept plan that was made while a table was small must still suit it when it has grown.
		"enable_seqscan": "off",
	} {
		config.RuntimeParams[setting] = value
	}
	d := &dialer{config: config}
	d.open, d.end = context.WithCancel(context.Background())
	return d, nil
}

// cut ends every connection, and refuses new ones.
func (d *dialer) cut() {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.end()
}

// renew allows connections again after a cut.
func (d *dialer) renew() {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.open.Err() != nil {
		d.open, d.end = context.WithCancel(context.Background())
	}
}

// connect returns a session that has signed in.
func (d *dialer) connect(ctx context.Context) (*pgconn.PgConn, error) {
	d.mu.Lock()
	open := d.open
	d.mu.Unlock()
	if open.Err() != nil {
		return nil, unreachable{errors.New("it has stopped answering")}
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(open, cancel)()
	config := d.config.Copy()
	config.DialFunc = func(ctx context.Context, network, address string) (net.Conn, error) {
		conn, err := d.config.DialFunc(ctx, network, address)
		if err != nil {
			return nil, err
		}
		return cuttable{conn, context.AfterFunc(open, func() { conn.Close() })}, nil
	}
	session, err := pgconn.ConnectConfig(ctx, config)
	if err != nil {
		return nil, unreachable{errors.Unwrap(err)}
	}
	return session, nil
}

// unreachable is a failure to connect.
type unreachable struct{ error }

// Error is one line, although every attempt, with TLS and without, has a cause of its own.
func (u unreachable) Error() string {
	return "cannot reach the database (" + strings.Join(slices.Compact(strings.Split(u.error.Error(), "\n")), "; ") + ")"
}

func (u unreachable) Unwrap() error { return u.error }

type cuttable struct {
	net.Conn
	forget func() bool
}

func (c cuttable) Close() error {
	c.forget()
	return c.Conn.Close()
}
