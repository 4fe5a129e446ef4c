package localpg

import (
	"bufio"
	"context"
	"database/sql"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	_ "github.com/lib/pq"
)

// TestMain doubles as another process that holds the server until its stdin closes.
func TestMain(m *testing.M) {
	dir := os.Getenv("LOCALPG_HOLD")
	if dir == "" {
		os.Exit(m.Run())
	}
	s, err := Open(context.Background(), dir, nil)
	fmt.Println(err)
	if err == nil {
		_, _ = io.Copy(io.Discard, os.Stdin)
		must(s.Close())
	}
}

func must(err error) {
	if err != nil {
		panic(err)
	}
}

func needPostgres(t *testing.T) string {
	t.Helper()
	if testing.Short() {
		t.Skip("it needs a server of its own")
	}
	bin, err := Binaries()
	if err != nil && os.Getenv("CI") == "true" {
		t.Fatal(err)
	} else if err != nil {
		t.Skip(err)
	}
	return bin
}

func mustOpen(t *testing.T, dir string) *Server {
	t.Helper()
	s, err := Open(t.Context(), dir, nil)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { must(s.Close()) })
	return s
}

func query(t *testing.T, s *Server, statement string) (value string) {
	t.Helper()
	db, err := sql.Open("postgres", s.URL())
	must(err)
	defer db.Close()
	if err := db.QueryRow(statement).Scan(&value); err != nil {
		t.Fatalf("%s: %v", statement, err)
	}
	return value
}

func waitFor(t *testing.T, what string, done func() bool) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); !done(); time.Sleep(time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting for %s", what)
		}
	}
}

func holder(t *testing.T, dir string) (*exec.Cmd, *bufio.Reader) {
	t.Helper()
	cmd := exec.Command(os.Args[0])
	cmd.Env = append(os.Environ(), "LOCALPG_HOLD="+dir)
	_, err := cmd.StdinPipe()
	must(err)
	out, err := cmd.StdoutPipe()
	must(err)
	must(cmd.Start())
	t.Cleanup(func() { _ = cmd.Process.Kill(); _ = cmd.Wait() })
	return cmd, bufio.NewReader(out)
}

func pidOf(s *Server) int {
	pid, _ := s.pidFile()
	return pid
}

// The steps share one data directory, since initdb is slow, and each ends with the server stopped.
func TestLifecycle(t *testing.T) {
	t.Parallel()
	bin := needPostgres(t)
	dir := filepath.Join(t.TempDir(), "é s")
	if len(dir) > 70 {
		dir, _ = os.MkdirTemp("/tmp", "é s")
		t.Cleanup(func() { os.RemoveAll(dir) })
	}
	const kept = "SELECT note FROM kept"

	t.Run("a crash during initdb is forgotten", func(t *testing.T) {
		cmd, _ := holder(t, dir)
		waitFor(t, "initdb", func() bool {
			found, _ := filepath.Glob(filepath.Join(dir, "postgres", unfinishedPrefix+"*", "PG_VERSION"))
			return len(found) > 0
		})
		must(cmd.Process.Kill())
		query(t, mustOpen(t, dir), "CREATE TABLE kept AS SELECT 'yes' AS note; "+kept)
	})

	t.Run("private, durable and UTF8", func(t *testing.T) {
		s := mustOpen(t, dir)
		got := query(t, s, `SELECT concat_ws('|', current_setting('listen_addresses'), current_setting('fsync'),
			current_setting('synchronous_commit'), current_setting('server_encoding'), lower('É'))`)
		if got != "|on|on|UTF8|é" {
			t.Errorf("settings are %q", got)
		}
		if info, err := os.Stat(s.place.socketDir); err != nil || info.Mode().Perm() != 0o700 {
			t.Errorf("socket folder: %v, %v", info, err)
		}
		if group, err := syscall.Getpgid(pidOf(s)); err != nil || group != pidOf(s) {
			t.Errorf("Postgres is in process group %d (%v), not its own", group, err)
		}
		out, err := exec.Command(filepath.Join(bin, "pg_dump"), s.URL()).CombinedOutput()
		if err != nil || !strings.Contains(string(out), "kept") {
			t.Errorf("pg_dump: %v: %s", err, out)
		}
	})

	t.Run("the last one out stops it", func(t *testing.T) {
		first, second := mustOpen(t, dir), mustOpen(t, dir)
		pid := pidOf(first)
		must(first.Close())
		query(t, second, kept)
		must(second.Close())
		if second.isServer(pid) {
			t.Error("still running")
		}
		if second.Ensure(t.Context()) == nil {
			t.Error("Ensure started a closed server")
		}
	})

	t.Run("joining races leaving", func(t *testing.T) {
		var wg sync.WaitGroup
		for range 4 {
			wg.Go(func() {
				for range 3 {
					s, err := Open(t.Context(), dir, nil)
					must(err)
					if !s.ready() {
						t.Error("stopped while held")
					}
					must(s.Close())
				}
			})
		}
		wg.Wait()
		if _, err := os.Stat(filepath.Join(dir, "postgres", dataName, "postmaster.pid")); err == nil {
			t.Error("still running")
		}
	})

	t.Run("a server left by kill -9 is adopted", func(t *testing.T) {
		cmd, out := holder(t, dir)
		if line, _ := out.ReadString('\n'); line != "<nil>\n" {
			t.Fatal(line)
		}
		p, err := preparePlace(dir)
		must(err)
		pid := pidOf(&Server{place: p})
		must(cmd.Process.Kill())
		_, _ = io.Copy(io.Discard, out) // ends only if Postgres did not inherit the pipe
		_ = cmd.Wait()
		s := mustOpen(t, dir)
		if pidOf(s) != pid {
			t.Errorf("pid went from %d to %d", pid, pidOf(s))
		}
		must(s.Close())
		if s.isServer(pid) {
			t.Error("still running")
		}
	})

	t.Run("Ensure revives it", func(t *testing.T) {
		s := mustOpen(t, dir)
		pid := pidOf(s)
		must(s.Ensure(t.Context()))
		if pidOf(s) != pid {
			t.Error("a healthy server was restarted")
		}
		must(syscall.Kill(pid, syscall.SIGKILL))
		waitFor(t, "its death", func() bool { return !s.answers() })
		must(s.Ensure(t.Context()))
		query(t, s, kept)
		must(os.Remove(filepath.Join(s.place.socketDir, socketName)))
		must(s.Ensure(t.Context()))
		query(t, s, kept)
	})

	t.Run("a stale pid that now names another process", func(t *testing.T) {
		s := mustOpen(t, dir)
		pidFile := filepath.Join(s.DataDir(), "postmaster.pid")
		text, err := os.ReadFile(pidFile)
		must(err)
		must(s.Close())
		other := s.place.command(t.Context(), "sleep", "600")
		must(other.Start())
		defer func() { _ = other.Process.Kill(); _ = other.Wait() }()
		_, rest, _ := strings.Cut(string(text), "\n")
		must(os.WriteFile(pidFile, []byte(strconv.Itoa(other.Process.Pid)+"\n"+rest), 0o644))
		query(t, mustOpen(t, dir), kept)
	})

	t.Run("a bad setting is explained", func(t *testing.T) {
		_, err := Open(t.Context(), dir, nil, "shared_buffers=lots")
		wantLine(t, err, "shared_buffers", logName)
	})

	t.Run("moved to a path too long for a socket", func(t *testing.T) {
		long := filepath.Join(filepath.Dir(dir), filepath.Base(dir)+strings.Repeat("long", 30))
		must(os.Rename(dir, long))
		defer func() { must(os.Rename(long, dir)) }()
		s := mustOpen(t, long)
		query(t, s, kept)
		must(s.Close())
		if _, err := os.Stat(s.place.socketDir); err == nil {
			t.Errorf("%s was left behind", s.place.socketDir)
		}
	})
}

func wantLine(t *testing.T, err error, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if err == nil || !strings.Contains(err.Error(), part) || strings.Contains(err.Error(), "\n") {
			t.Errorf("want one line with %q, got: %v", part, err)
		}
	}
}

func BenchmarkWarmStartAndStop(b *testing.B) {
	dir := b.TempDir()
	cycle := func() {
		s, err := Open(b.Context(), dir, nil)
		must(err)
		must(s.Close())
	}
	cycle()
	for b.Loop() {
		cycle()
	}
}
