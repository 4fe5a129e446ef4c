package store

import (
	"context"
	"database/sql/driver"
	"errors"
	"net"
	"time"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgproto3"
	"github.com/lib/pq"
)

// Connect implements driver.Connector. lib/pq runs every statement, but it has
// no channel binding, which managed servers demand. So pgconn signs in, as psql
// would, and hands the session over.
func (d *dialer) Connect(ctx context.Context) (driver.Conn, error) {
	session, err := d.connect(ctx)
	if err != nil {
		return nil, err
	}
	conn, err := handOver(ctx, session)
	if err != nil {
		session.Conn().Close()
	}
	return conn, err
}

// Driver implements driver.Connector.
func (d *dialer) Driver() driver.Driver { return &pq.Driver{} }

func handOver(ctx context.Context, session *pgconn.PgConn) (driver.Conn, error) {
	// After a slow write pgconn reads in the background, and would swallow the first answer.
	if err := session.SyncConn(ctx); err != nil {
		return nil, err
	}
	taken, err := session.Hijack()
	if err != nil {
		return nil, err
	}
	messages := []pgproto3.BackendMessage{&pgproto3.AuthenticationOk{}}
	for name, value := range taken.ParameterStatuses {
		messages = append(messages, &pgproto3.ParameterStatus{Name: name, Value: value})
	}
	conn := &signedIn{Conn: taken.Conn}
	for _, message := range append(messages, &pgproto3.ReadyForQuery{TxStatus: taken.TxStatus}) {
		if conn.welcome, err = message.Encode(conn.welcome); err != nil {
			return nil, err
		}
	}
	// Binary parameters make a query one round trip instead of two.
	connector, err := pq.NewConnectorConfig(pq.Config{SSLMode: pq.SSLModeDisable, BinaryParameters: true})
	if err != nil {
		return nil, err
	}
	connector.Dialer(&handover{session, conn})
	return connector.Connect(ctx)
}

// handover is lib/pq's dialer for one session.
type handover struct {
	session *pgconn.PgConn
	// conn is nil once lib/pq has it.
	conn net.Conn
}

var errCancelSent = errors.New("the query has been cancelled")

// Dial gives the session out. lib/pq dials again only to cancel a query, which
// pgconn does in its place, since it knows the server's address and the key.
func (h *handover) Dial(string, string) (net.Conn, error) {
	if conn := h.conn; conn != nil {
		h.conn = nil
		return conn, nil
	}
	ctx, cancel := context.WithTimeout(context.Background(), connectTimeout)
	defer cancel()
	return nil, errors.Join(errCancelSent, h.session.CancelRequest(ctx))
}

func (h *handover) DialTimeout(network, address string, _ time.Duration) (net.Conn, error) {
	return h.Dial(network, address)
}

// signedIn answers lib/pq's greeting as the server answered pgconn's.
type signedIn struct {
	net.Conn
	welcome []byte
}

func (c *signedIn) Write(p []byte) (int, error) {
	if len(c.welcome) > 0 {
		return len(p), nil
	}
	return c.Conn.Write(p)
}

func (c *signedIn) Read(p []byte) (int, error) {
	if len(c.welcome) == 0 {
		return c.Conn.Read(p)
	}
	n := copy(p, c.welcome)
	c.welcome = c.welcome[n:]
	return n, nil
}
