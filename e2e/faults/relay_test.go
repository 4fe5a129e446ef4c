package faults

import (
	"bytes"
	"encoding/binary"
	"net"
	"net/url"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
)

// syncSize is the size of the Sync that ends a statement, and with it the statement's own transaction.
const syncSize = 5

// relay stands between Operator and its database, and can cut a connection at any message.
type relay struct {
	cut atomic.Pointer[func(message) bool]
	// stall makes the next statement that stores a stamp lose its last bytes.
	stall atomic.Bool
}

// message is what one side has sent, and the other has yet to get.
type message struct {
	data     []byte
	toServer bool
	// backend is the process id of the connection's server, or 0 while that signs in.
	backend int
}

// commits relies on a commit and its answer each arriving in a read of their own.
func (m message) commits() bool { return bytes.Contains(m.data, []byte("COMMIT\x00")) }

// atMessage sets what is asked about each message. True cuts the connection there.
func (r *relay) atMessage(cut func(message) bool) { r.cut.Store(&cut) }

// atCommit sets what is asked twice about each commit: before the server has
// it, and before the client has the answer. True cuts the connection there.
func (r *relay) atCommit(cut func() bool) {
	r.atMessage(func(m message) bool { return cut != nil && m.commits() && cut() })
}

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
			backend := new(atomic.Uint32)
			go r.pass(client, server, true, backend)
			go r.pass(server, client, false, backend)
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

// backendKey opens the message in which a server names its process.
var backendKey = []byte("K\x00\x00\x00\x0c")

func (r *relay) pass(from, to net.Conn, toServer bool, backend *atomic.Uint32) {
	defer from.Close()
	defer to.Close()
	buffer := make([]byte, 64<<10)
	for {
		n, err := from.Read(buffer)
		if err != nil || (*r.cut.Load())(message{buffer[:n], toServer, int(backend.Load())}) {
			return
		}
		if !toServer && backend.Load() == 0 {
			if _, key, _ := bytes.Cut(buffer[:n], backendKey); len(key) >= 4 {
				backend.Store(binary.BigEndian.Uint32(key))
			}
		}
		if toServer && r.stall.Load() && stampPattern.Match(buffer[:n]) && r.stall.Swap(false) {
			n -= syncSize
		}
		if _, err := to.Write(buffer[:n]); err != nil {
			return
		}
	}
}
