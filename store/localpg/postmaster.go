package localpg

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"
)

const (
	startTimeout = 5 * time.Minute // crash recovery on a slow disk
	stopTimeout  = time.Minute
	frozenAfter  = 3 * time.Second // a server says at once that it is stopping
	maxLogBytes  = 4 << 20
)

// defaults go on the command line, so they reach old data directories too.
// Commits are durable because fsync and synchronous_commit stay on.
var defaults = []string{
	"listen_addresses=",
	"port=" + port,
	"unix_socket_permissions=0700",
	"shared_buffers=32MB",
	"max_connections=200",
	"max_logical_replication_workers=0",
	"jit=off",
	"log_checkpoints=off",
	"log_min_error_statement=panic", // statements can hold prompts
}

// errOldBackends means that children of a killed server have yet to exit.
var errOldBackends = errors.New("processes of its previous run are still alive")

// bringUp needs the gate. It adopts a running server, whoever started it.
func (s *Server) bringUp(ctx context.Context) error {
	ctx, cancel := context.WithTimeoutCause(ctx, startTimeout,
		fmt.Errorf("the private Postgres is not ready after %s; see %s", startTimeout, s.place.path(logName)))
	defer cancel()
	if err := s.place.makePrivate(s.place.socketDir); err != nil {
		return fmt.Errorf("cannot make the database's socket folder: %w; remove it, or set OPERATOR_HOME to a shorter path", err)
	}
	for {
		pid, status := s.pidFile()
		var err error
		switch answers := s.answers(); {
		case answers && status == "ready":
			return nil
		case !answers && !s.isServer(pid):
			room := s.Room()
			if err = s.launch(ctx); errors.Is(err, errOldBackends) || err != nil && room.Full && s.UseLastReserve() {
				err = nil
			} else if err != nil && room.Full {
				err = fmt.Errorf("the disk under %s is full; free some space there (%w)", room.Dir, err)
			}
		case !answers && status == "ready":
			err = s.stop() // its socket was deleted, and only a restart makes another
		}
		if err == nil && !s.ready() {
			err = pause(ctx)
		}
		if err != nil {
			return err
		}
	}
}

func (s *Server) launch(ctx context.Context) error {
	version, err := s.dataVersion()
	if err != nil {
		return err
	}
	bin, err := s.binaries(ctx, version)
	if err != nil {
		return err
	}
	if version == 0 {
		if err := s.create(ctx, bin); err != nil {
			return err
		}
	}
	// Postgres would trust these if their pid is a zombie or has been reused.
	// Its shared memory still keeps a second server off the same data.
	_ = os.Remove(s.place.path(dataName, "postmaster.pid"))
	_ = os.Remove(filepath.Join(s.place.socketDir, socketName+".lock"))

	log, logStart, err := s.openLog()
	if err != nil {
		return err
	}
	defer log.Close()
	args := []string{"-D", s.place.inside(s.DataDir()), "-c", s.marker(), "-k", `"` + s.place.inside(s.place.socketDir) + `"`}
	for _, setting := range slices.Concat(defaults, s.logLimits(), s.settings) {
		args = append(args, "-c", setting)
	}
	cmd := s.place.command(context.WithoutCancel(ctx), filepath.Join(bin, "postgres"), args...)
	cmd.Stdout, cmd.Stderr = log, log
	if err := s.place.start(cmd); err != nil {
		return fmt.Errorf("cannot start the private Postgres: %w; reinstall it, or set OPERATOR_DATABASE_URL", err)
	}
	exited := make(chan error, 1)
	go func() { exited <- cmd.Wait() }()

	for !s.ready() {
		select {
		case exit := <-exited:
			return s.startFailure(logStart, exit)
		default:
		}
		if err := pause(ctx); err != nil {
			_ = cmd.Process.Signal(syscall.SIGQUIT)
			<-exited
			return err
		}
	}
	return nil
}

func (s *Server) openLog() (log *os.File, size int64, err error) {
	path := s.place.path(logName)
	if info, err := os.Stat(path); err == nil {
		if size = info.Size(); size > maxLogBytes && os.Rename(path, path+".old") == nil {
			size = 0
		}
	}
	log, err = os.OpenFile(path, os.O_CREATE|os.O_WRONLY|os.O_APPEND|syscall.O_NOFOLLOW, 0o600)
	return log, size, err
}

func (s *Server) startFailure(logStart int64, exit error) error {
	log, _ := os.ReadFile(s.place.path(logName))
	cause := complaint(string(log[min(logStart, int64(len(log))):]), exit)
	if strings.Contains(cause, "pre-existing shared memory block") {
		return errOldBackends
	}
	return fmt.Errorf("the private Postgres did not start: %s; see %s, or set OPERATOR_DATABASE_URL", cause, s.place.path(logName))
}

// stop asks for a fast shutdown and waits for it.
func (s *Server) stop() error {
	pid, _ := s.pidFile()
	if !s.isServer(pid) {
		return nil
	}
	if err := syscall.Kill(pid, syscall.SIGINT); err != nil && !errors.Is(err, syscall.ESRCH) {
		return fmt.Errorf("cannot stop the private Postgres (pid %d): %w", pid, err)
	}
	ctx, cancel := context.WithTimeout(context.Background(), stopTimeout)
	defer cancel()
	for asked := time.Now(); s.isServer(pid); {
		if _, status := s.pidFile(); status == "ready" && time.Since(asked) > frozenAfter {
			return fmt.Errorf("the private Postgres (pid %d) does not answer; it will stop when it wakes", pid)
		}
		if pause(ctx) != nil {
			return fmt.Errorf("the private Postgres (pid %d) is still stopping; see %s", pid, s.place.path(logName))
		}
	}
	return nil
}

func (s *Server) ready() bool {
	_, status := s.pidFile()
	return status == "ready" && s.answers()
}

func (s *Server) answers() bool {
	conn, err := net.DialTimeout("unix", filepath.Join(s.place.socketDir, socketName), time.Second)
	if err != nil {
		return errors.Is(err, syscall.EAGAIN) // listening, with a full backlog
	}
	conn.Close()
	return true
}

// pidFile reads the first and eighth lines of postmaster.pid, which may be stale.
func (s *Server) pidFile() (pid int, status string) {
	text, _ := os.ReadFile(s.place.path(dataName, "postmaster.pid"))
	lines := strings.Split(string(text), "\n")
	pid, _ = strconv.Atoi(lines[0])
	if len(lines) > 7 {
		status = strings.TrimSpace(lines[7])
	}
	return pid, status
}

// marker is an argument that only this place's server has.
func (s *Server) marker() string { return "cluster_name=" + s.place.id }

// isServer goes by the command line, which a zombie lacks and a reused pid does not share.
func (s *Server) isServer(pid int) bool {
	if pid <= 0 || errors.Is(syscall.Kill(pid, 0), syscall.ESRCH) {
		return false
	}
	var args []byte
	if runtime.GOOS == "linux" {
		args, _ = os.ReadFile(fmt.Sprintf("/proc/%d/cmdline", pid))
	} else {
		args, _ = exec.Command("/bin/ps", "-ww", "-o", "command=", "-p", strconv.Itoa(pid)).Output()
	}
	return slices.Contains(strings.Fields(strings.ReplaceAll(string(args), "\x00", " ")), s.marker())
}
