package faults

import (
	"bytes"
	"net"
	"net/url"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
)

// syncSize is the size of the Sync that ends a statement, and with it the statement's own transaction.
const syncSize = 5

// relay stands between Operator and its database, and can cut a connection at a commit.
type relay struct {
	cut atomic.Pointer[func() bool]
	// stall makes the next statement that stores a stamp lose its last bytes.
	stall atomic.Bool
}

// atCommit sets what is asked twice about each commit: before the server has
// it, and before the client has the answer. True cuts the connection there.
func (r *relay) atCommit(cut func() bool) { r.cut.Store(&cut) }

// relay sends the processes to come through a new relay.
func (tr *trial) relay() *relay {
	database, err := url.Parse(tr.DatabaseURL)
	must(tr.t, err)
	dir, err := os.MkdirTemp("/tmp", "relay") // a test's own folder is too long for a socket
	must(tr.t, err)
	query := database.Query()
	socket := ".s.PGSQL." + query.Get("port")
	target := filepath.Join(query.Get("host"), socket)
	listener, err := net.Listen("unix", filepath.Join(dir, socket))
	must(tr.t, err)
	query.Set("host", dir)
	database.RawQuery = query.Encode()
	tr.Setenv("DATABASE_URL", database.String())

	r := &relay{}
	r.atCommit(nil)
	var accepting sync.WaitGroup
	accepting.Go(func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			server, err := net.Dial("unix", target)
			if err != nil {
				client.Close()
				continue
			}
			go r.pass(client, server, true)
			go r.pass(server, client, false)
		}
	})
	tr.t.Cleanup(func() {
		r.atCommit(nil)
		listener.Close()
		accepting.Wait()
		os.RemoveAll(dir)
	})
	return r
}

// pass relies on a commit and its answer each arriving in a read of their own.
func (r *relay) pass(from, to net.Conn, toServer bool) {
	defer from.Close()
	defer to.Close()
	buffer := make([]byte, 64<<10)
	for {
		n, err := from.Read(buffer)
		if cut := *r.cut.Load(); err != nil || cut != nil && bytes.Contains(buffer[:n], []byte("COMMIT\x00")) && cut() {
			return
		}
		if toServer && r.stall.Load() && stampPattern.Match(buffer[:n]) && r.stall.Swap(false) {
			n -= syncSize
		}
		if _, err := to.Write(buffer[:n]); err != nil {
			return
		}
	}
}
