package store

import (
	"context"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"operator/store/localpg"
	"operator/store/pgtest"
)

// networked is a Postgres of one test's own that listens on loopback, at first without TLS.
type networked struct {
	*fixture
	server *localpg.Server
	port   string
}

func newNetworked(t *testing.T) networked {
	if testing.Short() {
		t.Skip("it runs initdb")
	}
	t.Parallel()
	pgtest.URL(t) // skips where there is no Postgres
	n := networked{fixture: &fixture{t: t}}
	free, err := net.Listen("tcp", "127.0.0.1:0")
	n.ok(err)
	_, n.port, _ = net.SplitHostPort(free.Addr().String())
	free.Close()
	dir, err := os.MkdirTemp("/tmp", "") // short enough for the socket
	n.ok(err)
	t.Cleanup(func() { os.RemoveAll(dir) })
	// The port also names the socket, which localpg looks for under the usual one.
	n.ok(os.Mkdir(filepath.Join(dir, "postgres"), 0o700))
	n.ok(os.Symlink(".s.PGSQL."+n.port, filepath.Join(dir, "postgres", ".s.PGSQL.5432")))
	n.server, err = localpg.Open(t.Context(), dir, nil, "listen_addresses=127.0.0.1", "port="+n.port, "fsync=off")
	n.ok(err)
	t.Cleanup(func() { n.server.Close() })
	n.url = n.server.URL()
	n.Store = n.open()
	n.sql(`CREATE ROLE me LOGIN SUPERUSER PASSWORD 'hunter2'; CREATE ROLE trusted LOGIN SUPERUSER`)
	n.write("pg_hba.conf", []byte("local all all trust\nhost all me 127.0.0.1/32 scram-sha-256\nhost all trusted 127.0.0.1/32 trust\n"))
	n.reload("postgres://me:hunter2@HOST/postgres?sslmode=disable")
	return n
}

func (n networked) write(name string, data []byte) string {
	var owner syscall.Stat_t
	path := filepath.Join(n.server.DataDir(), name)
	n.ok(errors.Join(syscall.Stat(n.server.DataDir(), &owner), os.WriteFile(path, data, 0o600)))
	n.ok(os.Chown(path, int(owner.Uid), int(owner.Gid)))
	return path
}

// certificate writes NAME.key and a self-signed NAME.crt, and returns the latter's path.
func (n networked) certificate(name string) string {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	n.ok(err)
	template := &x509.Certificate{NotAfter: time.Now().Add(time.Hour), IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)}}
	template.Subject.CommonName = name
	certificate, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	n.ok(err)
	private, err := x509.MarshalPKCS8PrivateKey(key)
	n.ok(err)
	n.write(name+".key", pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: private}))
	return n.write(name+".crt", pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificate}))
}

// reload has the server read its settings, and waits until a URL works.
func (n networked) reload(url string) {
	n.sql(`SELECT pg_reload_conf()`)
	ctx, cancel := context.WithTimeout(n.t.Context(), time.Minute)
	defer cancel()
	n.ok(Persist(ctx, func() error {
		_, err := Inspect(ctx, n.address(url))
		return err
	}))
}

func (n networked) address(url string) Address {
	return Address{URL: strings.NewReplacer("HOST", "127.0.0.1:"+n.port, "PORT", n.port).Replace(url)}
}

// check wants of each URL "plain", "encrypted" or the words of its error.
func (n networked) check(outcomes map[string]string) {
	n.t.Helper()
	for url, outcome := range outcomes {
		got := ""
		s, err := Connect(n.address(url))
		if err == nil {
			err = s.db.Get(&got, `SELECT CASE WHEN ssl THEN 'encrypted' ELSE 'plain' END FROM pg_stat_ssl WHERE pid = pg_backend_pid()`)
			s.Close()
		}
		if err != nil {
			got = "error: " + err.Error()
		}
		if !strings.Contains(got, outcome) || strings.Contains(got, "hunter2") || strings.Contains(got, "\n") {
			n.t.Errorf("%s: got %s, want %s", url, got, outcome)
		}
	}
}

func TestURLsThatPsqlTakes(t *testing.T) {
	n := newNetworked(t)
	const me = "postgres://me:hunter2@HOST/postgres"
	n.check(map[string]string{
		me:                    "plain",
		me + "?sslmode=allow": "plain",
		me + "?sslmode=prefer&channel_binding=prefer&gssencmode=disable&keepalives_idle=30": "plain",
		"hostaddr=127.0.0.1 port=PORT user=me password=hunter2 dbname=postgres":             "plain",
		me + "?sslmode=require":              "refused TLS",
		me + "?channel_binding=require":      "channel binding",
		me + "?gssencmode=require":           "cannot honour",
		me + "?sslcrl=revoked.pem":           "cannot honour",
		me + "?sslmode=sometimes":            "sslmode",
		"postgres://me:wrong@HOST/postgres":  "password authentication failed",
		"postgres://me:hunter2@[HOST/x":      "cannot parse",
		"mysql://me:hunter2@HOST/postgres":   "not a Postgres URL",
		"jdbc:postgresql://HOST/x?host=here": "not a Postgres URL",
	})

	ours, another := n.certificate("server"), n.certificate("another")
	n.sql(`ALTER SYSTEM SET ssl = on`)
	n.sql(`ALTER SYSTEM SET ssl_max_protocol_version = 'TLSv1.2'`)
	const managed = me + "?sslmode=require&channel_binding=require"
	n.reload(managed)
	n.check(map[string]string{
		me:                      "encrypted",
		managed:                 "encrypted",
		me + "?sslmode=disable": "plain",
		me + "?sslmode=verify-full&sslrootcert=" + ours:                            "encrypted",
		me + "?sslmode=verify-full&sslrootcert=" + another:                         "unknown authority",
		managed + "&ssl_min_protocol_version=TLSv1.3":                              "protocol version",
		"postgres://trusted@HOST/postgres?sslmode=require&channel_binding=require": "channel binding",
	})

	// Listening and cancelling have connections of their own, and both must find the way too.
	s, err := Connect(n.address(managed))
	n.ok(err)
	defer s.Close()
	watcher := s.Watch(TopicMachines)
	<-watcher.C
	watcher.Changed()
	n.addRunner(Runner{})
	<-watcher.C
	ctx, cancel := context.WithTimeout(t.Context(), 200*time.Millisecond)
	defer cancel()
	if _, err := s.db.ExecContext(ctx, `SELECT pg_sleep($1)`, 60); err == nil {
		t.Error("the query was not cancelled")
	}
}

func TestSameDatabase(t *testing.T) {
	ours := Address{URL: "postgres://me@localhost/operator"}
	for url, same := range map[string]bool{
		"postgresql://you:secret@127.0.0.1:5432/operator?sslmode=disable": true,
		"host=localhost dbname=operator":                                  true,
		"postgres://me@localhost/shop":                                    false,
		"postgres://me@localhost:5433/operator":                           false,
		"postgres://me@db.example.com/operator":                           false,
		"sqlite:///operator":                                              false,
	} {
		want(t, fmt.Sprintf("whether %s is the same", url), ours.Same(url), same)
	}
}
