package store

import (
	"context"
	"net"
	"time"
)

// dialer makes connections that can all be cut at once. Cancelling a query
// only asks the server to end it, which a silent server never does.
type dialer struct {
	// open ends when the connections are cut.
	open context.Context
	cut  context.CancelFunc
}

func newDialer() dialer {
	open, cut := context.WithCancel(context.Background())
	return dialer{open, cut}
}

func (d dialer) Dial(network, address string) (net.Conn, error) {
	return d.DialTimeout(network, address, connectTimeout)
}

func (d dialer) DialTimeout(network, address string, timeout time.Duration) (net.Conn, error) {
	conn, err := (&net.Dialer{Timeout: timeout}).DialContext(d.open, network, address)
	if err != nil {
		return nil, err
	}
	return cuttable{conn, context.AfterFunc(d.open, func() { conn.Close() })}, nil
}

type cuttable struct {
	net.Conn
	forget func() bool
}

func (c cuttable) Close() error {
	c.forget()
	return c.Conn.Close()
}
