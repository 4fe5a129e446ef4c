package faults

import (
	"syscall"
	"testing"

	"operator/e2e/rig"
	"operator/store"
)

func TestOpenSessionsOnTwoRunners(t *testing.T) {
	busy(t)
	tr := newTrial(t, hurried())
	tr.keepOpen = true
	tr.serve("--no-runner")
	runners := map[int]*rig.Process{}
	addRunner := func() {
		p := tr.runner(tr.World)
		runners[p.PID] = p
	}
	addRunner()
	addRunner()
	run := tr.start(tr.work())
	holder := func() *rig.Process {
		tr.finish()
		tr.WaitStatus(run, store.Completed)
		return runners[rows[int](tr, `SELECT pid FROM runners JOIN branches ON holder = runners.id`)[0]]
	}
	first, agent := holder(), tr.strays()
	for range 3 {
		tr.followUp(run, tr.work())
		if holder() != first {
			t.Fatal("a turn went to the runner that does not hold the session")
		}
	}
	for pid := range agent {
		if syscall.Kill(pid, 0) != nil {
			t.Fatalf("the session's process did not last: %s", agent[pid])
		}
	}

	for _, end := range []func(*rig.Process){
		func(p *rig.Process) { p.Kill() },
		func(p *rig.Process) { p.Signal(syscall.SIGTERM) },
		func(*rig.Process) { // the agent itself
			for pid := range tr.strays() {
				_ = syscall.Kill(pid, syscall.SIGKILL)
			}
		},
	} {
		end(holder())
		tr.checkNoProcessLeft()
		rig.Eventually(t, "the hold to end", func() bool { return tr.count(`FROM branches WHERE holder <> ''`) == 0 })
		tr.followUp(run, tr.work())
		addRunner()
	}

	// A frozen holder keeps the next turn only until it is declared dead, and ends its session when it wakes.
	frozen := holder()
	freezeWhen(t, frozen, func() bool { return tr.count(openTransactions) == 0 })
	tr.followUp(run, tr.work())
	if holder() == frozen {
		t.Error("the frozen runner still holds the session")
	}
	frozen.Signal(syscall.SIGCONT)
	tr.check()
}

func TestSteeringAndTheQueueThroughACrash(t *testing.T) {
	busy(t)
	tr := newTrial(t, hurried())
	tr.keepOpen = true
	tr.serve()
	steer := func(run string) {
		tr.allowNext(run)
		tr.followUp(run, tr.command(), "delivery", "now")
		tr.waitRows(1, `FROM turns WHERE delivery = 'underway' AND ended_at IS NULL`)
	}
	line, open := tr.gate()
	run := tr.start(line)
	steer(run)
	open()
	tr.finish()

	line, _ = tr.gate()
	tr.followUp(run, line)
	steer(run)
	tr.followUp(run, tr.work(), "delivery", "queue")
	tr.followUp(run, "fail: so that the last is held again", "delivery", "queue")
	tr.followUp(run, tr.command(), "delivery", "queue")
	tr.studio.Kill()
	tr.serve()
	tr.WaitStatus(run, store.Interrupted)
	if held := tr.count(`FROM turns WHERE held`); held != 3 {
		t.Fatalf("%d messages are held, want 3", held)
	}
	tr.studio.Act("/runs/" + run + "/queue")
	tr.finish()
	tr.check()
	if tr.count(`FROM requests WHERE ask::text ~ 'mark-[13]'`) != 2 || tr.count(`FROM requests WHERE ask::text ~ 'mark-[24]'`) != 0 {
		t.Errorf("only the message that arrived and the one sent on may ask for their commands: %s", tr.Transcript(run))
	}
}
