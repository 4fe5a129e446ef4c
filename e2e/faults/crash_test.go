package faults

import (
	"math/rand/v2"
	"os"
	"strings"
	"syscall"
	"testing"
	"time"

	"operator/e2e/rig"
	"operator/store"
)

func upTo(random *rand.Rand, limit time.Duration) time.Duration {
	return time.Duration(random.Int64N(int64(limit)))
}

func TestWebServerKilledWhileCardWaits(t *testing.T) {
	busy(t)
	tr := newTrial(t)
	tr.serve("--no-runner")
	tr.runner(tr.World)
	asking := tr.start(tr.work())
	card := tr.WaitRequest(asking)
	streaming := tr.start("stamp: 150 10")
	tr.waitShown(streaming)

	tr.studio.Kill()
	tr.serve()
	if tr.studio.Get("/runs/"+asking).Find(`[data-request-id="`+card.ID+`"][data-state="pending"]`).Length() == 0 {
		t.Fatal("the card is gone after the restart")
	}
	tr.allowNext(asking)
	tr.WaitStatus(asking, store.Completed)
	tr.WaitStatus(streaming, store.Completed)
	tr.check()
}

// Each of these outwaits the 30 seconds after which a silent runner is dead.
func TestFrozen(t *testing.T) {
	t.Parallel()
	t.Run("runner", frozenRunner)
	t.Run("runner inside a transaction", frozenInsideTransaction)
	t.Run("runner inside a statement", frozenInsideStatement)
	t.Run("laptop", frozenTogether)
}

func frozenRunner(t *testing.T) {
	t.Parallel()
	tr := newTrial(t, hurried())
	tr.serve("--no-runner")
	runner := tr.runner(tr.World)
	asking := tr.start(tr.work())
	tr.WaitRequest(asking)
	streaming := tr.start("stamp: 6000 100")
	tr.waitShown(streaming)

	// The grant is given while the runner sleeps, and is void by the time it wakes.
	var frozenAt time.Time
	freezeWhen(t, runner, func() bool {
		frozenAt = time.Now()
		return tr.count(openTransactions) == 0
	})
	tr.allowNext(asking)
	for _, run := range []string{asking, streaming} {
		if reason := tr.WaitStatus(run, store.Interrupted).Run.Reason; !strings.Contains(reason, "stopped answering") {
			t.Errorf("the reason is %q", reason)
		}
	}
	if waited := time.Since(frozenAt); waited < tr.Span(25*time.Second) {
		t.Errorf("the runner was declared dead after only %s", waited)
	}
	events := tr.count(`FROM events`)

	runner.Signal(syscall.SIGCONT)
	tr.waitRows(1, `FROM runners`)
	tr.checkNoProcessLeft()
	if now := tr.count(`FROM events`); now != events || len(tr.ran()) > 0 {
		t.Errorf("the woken runner went on with turns that it had lost: %d new events, commands %v", now-events, tr.ran())
	}
	tr.followUp(streaming, tr.work())
	tr.finish()
	tr.WaitStatus(streaming, store.Completed)
	tr.check()
}

// openTransactions selects the sessions that hold row locks and wait for their client.
const openTransactions = `FROM pg_stat_activity WHERE datname = current_database()
	AND state = 'idle in transaction' AND backend_xid IS NOT NULL`

// freezeWhen freezes a process at a moment when a condition holds.
func freezeWhen(t *testing.T, p *rig.Process, condition func() bool) {
	t.Helper()
	rig.Eventually(t, "the moment to freeze", func() bool {
		p.Signal(syscall.SIGSTOP)
		time.Sleep(50 * time.Millisecond) // for the statement under way to end
		if condition() {
			return true
		}
		p.Signal(syscall.SIGCONT)
		return false
	})
}

// To the database, this is also what a machine that loses power looks like.
func frozenInsideTransaction(t *testing.T) {
	t.Parallel()
	tr := newTrial(t, hurried())
	tr.serve("--no-runner")
	runner := tr.runner(tr.World)
	run := tr.start("run: touch started; until [ -e go ]; do sleep 0.05; done\nslow: 600", "permissions", "all")
	rig.Eventually(t, "the command", func() bool { return tr.Exists("started") })

	// Holding the run stops the runner in the transaction that stores the command's result.
	holder, err := tr.db.Begin()
	must(t, err)
	_, err = holder.Exec(`SELECT FROM runs FOR SHARE`)
	must(t, err)
	tr.Write("go", "")
	tr.waitRows(1, `FROM pg_stat_activity WHERE datname = current_database() AND wait_event_type = 'Lock' AND query LIKE '%FOR UPDATE%'`)
	runner.Signal(syscall.SIGSTOP)
	must(t, holder.Rollback())
	tr.waitRows(1, openTransactions)
	tr.takeOver(run, runner)
}

// Postgres does not count a session as idle while it waits for the rest of a statement.
func frozenInsideStatement(t *testing.T) {
	t.Parallel()
	tr := newTrial(t, hurried())
	tr.serve("--no-runner")
	relay := tr.relay()
	runner := tr.runner(tr.World)
	run := tr.start("stamp: 6000 100")
	tr.waitShown(run)
	relay.stall.Store(true)
	tr.waitRows(1, `FROM pg_stat_activity WHERE datname = current_database() AND backend_xid IS NOT NULL
		AND state = 'active' AND wait_event = 'ClientRead' AND state_change < now() - interval '1 second'`)
	runner.Signal(syscall.SIGSTOP)
	tr.takeOver(run, runner)
}

// takeOver has another host go on with the run of a frozen runner, and then wakes that.
func (tr *trial) takeOver(run string, frozen *rig.Process) {
	tr.t.Helper()
	tr.runner(tr.otherHost(hurried()))
	tr.WaitStatus(run, store.Interrupted)
	tr.followUp(run, tr.command(), "permissions", "all")
	tr.WaitStatus(run, store.Completed)
	frozen.Signal(syscall.SIGCONT)
	tr.check()
}

func frozenTogether(t *testing.T) {
	t.Parallel()
	tr := newTrial(t, rig.PrivatePostgres(), hurried())
	tr.serve("--no-runner")
	runner := tr.runner(tr.World)
	asking := tr.start(tr.work())
	tr.WaitRequest(asking)
	wait, open := tr.gate()
	streaming := tr.start("stamp: 300 10\n"+wait+"stamp: 20 10", "permissions", "all")
	tr.waitShown(streaming)
	before := rows[string](tr, `SELECT id FROM runners`)

	everything := postgresProcesses(t, tr.State)
	for pid := range tr.Processes() {
		everything = append(everything, pid)
	}
	defer signalAll(everything, syscall.SIGCONT)
	signalAll(everything, syscall.SIGSTOP)
	time.Sleep(tr.Span(35 * time.Second))
	// The worst order to wake in: the one who judges is up before the one who beats.
	for _, pid := range everything {
		if pid != runner.PID {
			signalAll([]int{pid}, syscall.SIGCONT)
		}
	}
	time.Sleep(tr.Span(2 * time.Second))
	runner.Signal(syscall.SIGCONT)

	open()
	tr.allowNext(asking)
	tr.WaitStatus(asking, store.Completed)
	tr.WaitStatus(streaming, store.Completed)
	if tr.count(`FROM runners WHERE id = $1`, before[0]) != 1 {
		t.Error("the runner was declared dead")
	}
	tr.check()
}

func signalAll(pids []int, sig os.Signal) {
	for _, pid := range pids {
		if p, err := os.FindProcess(pid); err == nil {
			_ = p.Signal(sig)
			_ = p.Release()
		}
	}
}
