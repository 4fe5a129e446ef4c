package faults

import (
	"context"
	"maps"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"time"

	"operator/e2e/rig"
)

// fault is one kind of harm.
type fault struct {
	name string
	// share is how many of a soak's round are of this kind. A short round has a few of the commoner kinds, evenly spread.
	share int
	// pause is the most commits that it waits for. A storm that goes by the work rather than the clock gets as much done on a slow machine.
	pause int64
	// hit reports whether it found a victim.
	hit func(*storm) bool
}

// A fault that ends turns comes later, so that most of them complete.
const soon, later = 2, 60

var faultKinds = []fault{
	{"commit cut off", 90, soon, cutAt(func(m message) bool { return m.commits() && m.toServer })},
	{"commit's answer cut off", 110, soon, cutAt(func(m message) bool { return m.commits() && !m.toServer })},
	{"statement cut off", 250, soon, cutAt(func(m message) bool { return !m.commits() })},
	{"backend terminated", 130, soon, (*storm).terminateBackend},
	{"HTTP connection cut", 130, soon, func(s *storm) bool { return s.lines.cut(s.random.Int()) }},
	{"process frozen", 225, soon, (*storm).freeze},
	{"runner SIGKILL", 16, later, endRunner(syscall.SIGKILL)},
	{"runner SIGTERM", 6, later, endRunner(syscall.SIGTERM)},
	{"studio SIGKILL", 7, later, endStudio(syscall.SIGKILL)},
	{"studio SIGTERM", 3, later, endStudio(syscall.SIGTERM)},
	{"agent SIGKILL", 11, later, endHelper("demo-agent", syscall.SIGKILL)},
	{"agent SIGTERM", 5, later, endHelper("demo-agent", syscall.SIGTERM)},
	{"supervisor SIGKILL", 9, later, endHelper("supervise", syscall.SIGKILL)},
	{"supervisor SIGTERM", 4, later, endHelper("supervise", syscall.SIGTERM)},
	{"Postgres restarted", 2, soon, func(s *storm) bool {
		s.pg.stop()
		s.pg.start()
		return true
	}},
	{"Postgres SIGKILL", 2, soon, func(s *storm) bool {
		signalAll(postgresProcesses(s.t, s.pg.dir), os.Kill)
		rig.Eventually(s.t, "Postgres to be back", func() bool { return s.pg.Ensure(s.t.Context()) == nil && s.count(`FROM runs`) >= 0 })
		return true
	}},
}

func (s *storm) deck() (deck []fault) {
	for _, f := range faultKinds {
		if !soak {
			f.share, f.pause = min(f.share/7, 2), 20
		}
		deck = append(deck, slices.Repeat([]fault{f}, f.share)...)
	}
	s.random.Shuffle(len(deck), func(i, j int) { deck[i], deck[j] = deck[j], deck[i] })
	return deck
}

// strike reports whether the fault hit something while a turn or a job was under way.
// Landings and rewinds make few commits, so half of the faults stop waiting when there is one.
func (s *storm) strike(f fault) bool {
	due, eager := s.commits.Load()+s.random.Int64N(f.pause+1), s.random.IntN(2) == 0
	for limit := time.Now().Add(3 * time.Second); s.commits.Load() < due && time.Now().Before(limit); {
		if time.Sleep(upTo(s.random, 10*time.Millisecond)); eager && s.moving.Load() > 0 {
			break
		}
	}
	s.atWork = rows[worker](s.trial, `SELECT pid, bool_or(moves) AS moves FROM runners JOIN (
		SELECT runner_id, false AS moves FROM turns WHERE ended_at IS NULL
		UNION ALL SELECT runner_id, kind IN ('close_worktree', 'rewind') FROM jobs WHERE ended_at IS NULL) work ON runner_id = id GROUP BY pid ORDER BY 2 DESC, 1`)
	if len(s.atWork) == 0 || !f.hit(s) {
		return false
	}
	if s.atWork[0].Moves {
		s.work["faults during a landing or rewind"]++
	}
	return true
}

// worker is a runner that has something under way.
type worker struct {
	PID int
	// Moves is true during a landing or rewind.
	Moves bool
}

// trap waits for one message between Operator and its database.
type trap struct {
	wants func(message) bool
	// spring reports whether to cut the connection.
	spring func(message) bool
	sprung chan struct{}
}

func (s *storm) onMessage(m message) (cut bool) {
	if m.toServer && m.commits() {
		s.commits.Add(1)
	}
	t := s.trap.Load()
	if t == nil || m.backend == 0 || !t.wants(m) || !s.trap.CompareAndSwap(t, nil) {
		return false
	}
	defer close(t.sprung)
	return t.spring(m)
}

// catch reports whether a message came in time.
func (s *storm) catch(wants, spring func(message) bool) bool {
	t := &trap{wants, spring, make(chan struct{})}
	s.trap.Store(t)
	select {
	case <-t.sprung:
	case <-time.After(time.Second):
		if s.trap.CompareAndSwap(t, nil) {
			return false
		}
		<-t.sprung
	}
	return true
}

func cutAt(wants func(message) bool) func(*storm) bool {
	return func(s *storm) bool { return s.catch(wants, func(message) bool { return true }) }
}

// terminateBackend ends a session of the round's Postgres just as a statement is on its way there.
func (s *storm) terminateBackend() (ended bool) {
	return s.catch(func(m message) bool { return m.toServer }, func(m message) bool {
		_ = s.db.Get(&ended, `SELECT pg_terminate_backend($1)`, m.backend)
		return false
	}) && ended
}

func endRunner(sig syscall.Signal) func(*storm) bool {
	return func(s *storm) bool {
		victim := s.atWork[0]
		if !victim.Moves {
			victim = s.atWork[s.random.IntN(len(s.atWork))]
		}
		i := slices.IndexFunc(s.runners, func(p *rig.Process) bool { return p.PID == victim.PID })
		if i < 0 {
			return false
		}
		s.runners[i].Signal(sig)
		s.runners[i] = s.runner(s.World)
		return true
	}
}

func endStudio(sig syscall.Signal) func(*storm) bool {
	return func(s *storm) bool {
		if s.web.Exited() {
			s.t.Fatal("the studio has ended by itself")
		}
		s.web.Signal(sig)
		if result := s.web.Wait(); sig == syscall.SIGTERM {
			result.Want(0)
		}
		s.web = s.web.Restart()
		s.servers = append(s.servers, s.web.Process)
		return true
	}
}

func endHelper(subcommand string, sig syscall.Signal) func(*storm) bool {
	return func(s *storm) bool {
		p := s.pick(subcommand)
		if p == nil {
			return false
		}
		defer p.Release() //nolint:errcheck // it only closes a handle
		return p.Signal(sig) == nil
	}
}

func (s *storm) freeze() bool {
	p := s.pick("studio", "runner", "demo-agent", "supervise")
	if p == nil {
		return false
	}
	defer p.Release() //nolint:errcheck // it only closes a handle
	if p.Signal(syscall.SIGSTOP) != nil {
		return false
	}
	time.Sleep(10*time.Millisecond + upTo(s.random, 70*time.Millisecond))
	return p.Signal(syscall.SIGCONT) == nil
}

// pick returns one of the round's processes that run one of these subcommands of Operator, or nil.
func (s *storm) pick(subcommands ...string) *os.Process {
	found := s.census()
	maps.DeleteFunc(found, func(_ int, args []string) bool { return len(args) < 2 || !slices.Contains(subcommands, args[1]) })
	if len(found) == 0 {
		return nil
	}
	pid := slices.Sorted(maps.Keys(found))[s.random.IntN(len(found))]
	// The handle outlasts the id, so a process that is still ours after this is the one that gets the signal.
	p, err := os.FindProcess(pid)
	if err != nil || !s.owns(pid) {
		return nil
	}
	return p
}

// census returns the arguments of the round's processes by their ids. A sandbox drops the World's mark from the environment, so it goes by where they work.
func (s *storm) census() map[int][]string {
	found := map[int][]string{}
	entries, _ := os.ReadDir("/proc")
	for _, entry := range entries {
		if pid, err := strconv.Atoi(entry.Name()); err == nil && s.owns(pid) {
			args, _ := os.ReadFile("/proc/" + entry.Name() + "/cmdline")
			found[pid] = strings.Split(string(args), "\x00")
		}
	}
	return found
}

func (s *storm) owns(pid int) bool {
	dir, _ := os.Readlink("/proc/" + strconv.Itoa(pid) + "/cwd")
	return strings.HasPrefix(dir, filepath.Dir(s.Home)+"/")
}

// lines are the people's connections to the studio. Each carries one request or stream, and closes with it.
type lines struct {
	mu   sync.Mutex
	open []net.Conn
}

func (l *lines) transport() *http.Transport {
	return &http.Transport{DisableKeepAlives: true, DialContext: func(ctx context.Context, network, address string) (net.Conn, error) {
		conn, err := new(net.Dialer).DialContext(ctx, network, address)
		if err == nil {
			l.mu.Lock()
			defer l.mu.Unlock()
			l.open = append(l.open, conn)
		}
		return conn, err
	}}
}

func (l *lines) cut(choice int) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.open = slices.DeleteFunc(l.open, func(conn net.Conn) bool { return conn.SetDeadline(time.Time{}) != nil })
	return len(l.open) > 0 && l.open[choice%len(l.open)].Close() == nil
}
