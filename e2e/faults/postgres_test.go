package faults

import (
	"math/rand/v2"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"operator/e2e/rig"
	"operator/store"
	"operator/store/localpg"
)

// postgres is a durable server of one test's own, which nothing but that test restarts.
type postgres struct {
	*localpg.Server
	t   *testing.T
	dir string
}

func ownPostgres(t *testing.T) *postgres {
	pg := &postgres{t: t, dir: t.TempDir()}
	pg.start()
	t.Cleanup(pg.stop)
	return pg
}

func (pg *postgres) start() {
	var err error
	pg.Server, err = localpg.Open(pg.t.Context(), pg.dir, nil)
	must(pg.t, err)
}

func (pg *postgres) stop() { must(pg.t, pg.Close()) }

// postgresProcesses returns the server under a state directory, and then its children.
func postgresProcesses(t *testing.T, stateDir string) (pids []int) {
	t.Helper()
	file, err := os.ReadFile(filepath.Join(stateDir, "postgres", "data", "postmaster.pid"))
	must(t, err)
	parent, _, _ := strings.Cut(string(file), "\n")
	children, err := exec.Command("pgrep", "-P", parent).Output()
	must(t, err)
	for _, field := range strings.Fields(parent + " " + string(children)) {
		pid, err := strconv.Atoi(field)
		must(t, err)
		pids = append(pids, pid)
	}
	return pids
}

func (tr *trial) wantAllCompleted() {
	tr.t.Helper()
	// A claim that was committed but never confirmed is the one loss: its agent never started.
	if others := rows[string](tr, `SELECT status || ': ' || reason FROM turns
		WHERE status <> 'completed' AND reason NOT LIKE '%the agent never ran%'`); len(others) > 0 {
		tr.t.Errorf("turns did not ride out the outage: %q", others)
	}
}

func TestPostgresRestartedMidStream(t *testing.T) {
	seeded(t, func(t *testing.T, random *rand.Rand) {
		pg := ownPostgres(t)
		tr := newTrial(t, rig.Database(pg.URL()))
		tr.serve("--no-runner")
		tr.runner(tr.World)
		asking := tr.start(tr.work())
		tr.WaitRequest(asking)
		for range 3 {
			tr.waitShown(tr.start("stamp: 60 10\n"+tr.work(), "permissions", "all"))
			time.Sleep(upTo(random, 700*time.Millisecond))
			pg.stop()
			if status := tr.studio.Get("/healthz").Status; status != http.StatusServiceUnavailable {
				t.Errorf("/healthz answered %d without a database", status)
			}
			time.Sleep(upTo(random, time.Second))
			pg.start()
		}
		tr.allowNext(asking)
		tr.finish()
		tr.wantAllCompleted()
		tr.check()
	})
}

// Waiting for a standby that does not exist holds each commit after it is on
// disk and before it is confirmed. Operator restarts its private Postgres itself.
func TestPostgresKilledMidCommit(t *testing.T) {
	seeded(t, func(t *testing.T, random *rand.Rand) {
		tr := newTrial(t, rig.PrivatePostgres())
		tr.serve()
		for range 2 {
			tr.start("stamp: 60 10\n"+tr.work(), "permissions", "all")
			tr.waitShown(tr.start(tr.work(), "permissions", "all"))
			time.Sleep(upTo(random, 500*time.Millisecond))

			_, err := tr.db.Exec(`ALTER SYSTEM SET synchronous_standby_names = 'absent'`)
			must(t, err)
			pids := postgresProcesses(t, tr.State)
			signalAll(pids[:1], syscall.SIGHUP)
			tr.waitRows(1, `FROM pg_stat_activity WHERE wait_event = 'SyncRep'`)
			must(t, os.Truncate(filepath.Join(tr.State, "postgres", "data", "postgresql.auto.conf"), 0))
			signalAll(postgresProcesses(t, tr.State), os.Kill)
			tr.finish()
		}
		tr.wantAllCompleted()
		tr.check()
	})
}

// Every kind of transaction is cut off at its commit, some before it and some after.
func TestCommitsCutOff(t *testing.T) {
	seeded(t, func(t *testing.T, random *rand.Rand) {
		tr := newTrial(t, rig.Database(ownPostgres(t).URL()))
		relay := tr.relay()
		tr.serve("--no-runner")
		tr.runner(tr.World)
		var mu sync.Mutex
		cuts := 0
		relay.atCommit(func() bool {
			mu.Lock()
			defer mu.Unlock()
			cut := random.IntN(8) == 0
			if cut {
				cuts++
			}
			return cut
		})
		runs := []string{tr.start(tr.work()), tr.start(tr.work()), tr.start(tr.work()), tr.start(tr.work())}
		for range 2 {
			tr.finish()
			for _, run := range runs {
				tr.followUp(run, tr.work())
			}
		}
		tr.finish()
		relay.atCommit(nil)
		mu.Lock()
		defer mu.Unlock()
		if cuts < 10 {
			t.Errorf("only %d commits were cut off", cuts)
		}
		tr.wantAllCompleted()
		tr.check()
	})
}

func TestCtrlCWithoutPostgres(t *testing.T) {
	t.Parallel()
	for name, takeAway := range map[string]func(*postgres) (bringBack func()){
		"stopped": func(pg *postgres) func() {
			pg.stop()
			return pg.start
		},
		"hanging": func(pg *postgres) func() {
			pids := postgresProcesses(pg.t, pg.dir)
			signalAll(pids, syscall.SIGSTOP)
			return func() { signalAll(pids, syscall.SIGCONT) }
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			pg := ownPostgres(t)
			tr := newTrial(t, rig.Database(pg.URL()), hurried())
			tr.serve()
			run := tr.start("stamp: 6000 100")
			tr.waitShown(run)
			bringBack := sync.OnceFunc(takeAway(pg))
			defer bringBack()

			tr.studio.Stop()
			tr.WaitNoProcess()
			bringBack()
			tr.serve()
			tr.WaitStatus(run, store.Interrupted)
			tr.check()
		})
	}
}

func TestPostgresAwayForTwoMinutes(t *testing.T) {
	if !soak {
		t.Skip("set OPERATOR_SOAK=1")
	}
	t.Parallel()
	pg := ownPostgres(t)
	tr := newTrial(t, rig.Database(pg.URL()))
	tr.serve()
	asking := tr.start(tr.work())
	tr.WaitRequest(asking)
	streaming := tr.start("stamp: 6000 100")
	tr.waitShown(streaming)

	pg.stop()
	time.Sleep(100 * time.Second)
	if len(tr.strays()) == 0 {
		t.Error("the agents were ended early")
	}
	tr.checkNoProcessLeft()
	pg.start()
	for _, run := range []string{asking, streaming} {
		if reason := tr.WaitStatus(run, store.Interrupted).Run.Reason; !strings.Contains(reason, "two minutes") {
			t.Errorf("the reason is %q", reason)
		}
		tr.followUp(run, tr.work())
	}
	tr.finish()
	tr.WaitStatus(asking, store.Completed)
	tr.WaitStatus(streaming, store.Completed)
	tr.check()
}
