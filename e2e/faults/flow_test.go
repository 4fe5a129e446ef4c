package faults

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"operator/e2e/rig"
	"operator/store"
	"operator/store/plan"
	"operator/store/transcript"
)

// randomPlan returns a goal that the demo takes as its plan. Op n's command adds mark-n to the ledger.
func (tr *trial) randomPlan(random *rand.Rand, size int) string {
	var ops []plan.Op
	for i := range size {
		op := plan.Op{ID: fmt.Sprint("mark-", i+1), Task: tr.work(), DependsOn: []string{}}
		for _, earlier := range ops {
			if random.IntN(3) == 0 {
				op.DependsOn = append(op.DependsOn, earlier.ID)
			}
		}
		op.InheritContext = len(op.DependsOn) > 0 && random.IntN(2) == 0
		ops = append(ops, op)
	}
	goal, err := json.Marshal(map[string][]plan.Op{"ops": ops})
	must(tr.t, err)
	return string(goal)
}

func TestFlowKilledAndResumed(t *testing.T) {
	seeded(t, func(t *testing.T, random *rand.Rand) {
		tr := newTrial(t)
		p := tr.Start("flow", "demo", tr.randomPlan(random, 8), "--permissions", "all", "--save", "results")
		tr.waitRows(1, `FROM flows WHERE planned`)
		run := rows[string](tr, `SELECT id FROM runs`)[0]

		// ranAtCompletion holds how often each op's command had run when the op was first seen completed.
		ranAtCompletion := map[string]int{}
		for kills := 1; ; kills++ {
			// Counting ops spreads the kills over the flow, however slow the machine is.
			goal := len(ranAtCompletion) + random.IntN(3)
			tr.WaitRun(run, "ops to complete", func(s store.RunState) bool { return s.Flow.OpsDone() >= goal || p.Exited() })
			time.Sleep(upTo(random, 600*time.Millisecond))
			if p.Exited() {
				p.Wait().Want(0)
			}
			p.Kill()
			tr.WaitNoProcess()
			state := tr.RunState(run)
			for _, op := range state.Flow.Ops {
				if _, seen := ranAtCompletion[op.ID]; op.Status == store.Completed && !seen {
					ranAtCompletion[op.ID] = tr.ran()[op.ID]
				}
			}
			if state.Run.Status == store.Completed {
				break
			}
			t.Logf("kill %d came with %d ops completed", kills, len(ranAtCompletion))
			p = tr.Start("flow", "--resume", run)
		}

		tr.runner(tr.World) // the last kill may have come before the last export
		tr.check()
		for op, ran := range ranAtCompletion {
			completed := tr.count(`FROM turns t JOIN ops USING (branch_id) WHERE ops.id = $1 AND t.status = 'completed'`, op)
			if now := tr.ran()[op]; completed != 1 || now != ran {
				t.Errorf("%s completed %d times; its command had run %d times by then, and %d in the end", op, completed, ran, now)
			}
			if !stampPattern.MatchString(tr.Read(filepath.Join("results", op, op+".md"))) {
				t.Errorf("%s has no saved result", op)
			}
		}
		if planned := tr.count(`FROM turns WHERE role = 'plan'`); planned != 1 || len(ranAtCompletion) != 8 || !tr.Exists("results/synthesis.md") {
			t.Errorf("%d plans, %d completed ops, synthesis saved: %t", planned, len(ranAtCompletion), tr.Exists("results/synthesis.md"))
		}
	})
}

func TestFlowControlsSurviveCrash(t *testing.T) {
	busy(t)
	tr := newTrial(t)
	tr.serve()
	goal, err := json.Marshal(map[string][]plan.Op{"ops": {
		{ID: "first", Task: tr.work(), DependsOn: []string{}},
		{ID: "second", Task: tr.work(), DependsOn: []string{"first"}},
	}})
	must(t, err)
	run := tr.start(string(goal), "kind", "flow")
	card := tr.WaitRequest(run)
	tr.studio.Act("/runs/" + run + "/pause")
	tr.studio.Act("/runs/"+run+"/steer", "message", "mind the gap")

	tr.studio.Kill()
	tr.serve()
	tr.WaitStatus(run, store.Interrupted)
	if tr.decide(card.ID, transcript.StateAllowed) || !strings.Contains(tr.Transcript(run), "Request cancelled") {
		t.Errorf("the card outlived its turn:\n%s", tr.Transcript(run))
	}
	tr.studio.Act("/runs/" + run + "/continue")
	if status := tr.RunState(run).Run.Status; status != store.Paused {
		t.Fatalf("after Continue the flow is %s, want it still paused", status)
	}
	tr.studio.Act("/runs/" + run + "/unpause")
	tr.finish()
	tr.WaitStatus(run, store.Completed)
	if got := rows[string](tr, `SELECT prompt FROM turns t JOIN ops USING (branch_id) WHERE ops.id = 'second'`); !strings.Contains(got[0], "mind the gap") {
		t.Errorf("the message did not reach the op: %s", got)
	}
	tr.check()
}

func TestTwoResumesStartOne(t *testing.T) {
	busy(t)
	tr := newTrial(t)
	wait, open := tr.gate()
	goal, err := json.Marshal(map[string][]plan.Op{"ops": {{ID: "only", Task: wait + tr.command(), DependsOn: []string{}}}})
	must(t, err)
	flow := tr.Start("flow", "demo", string(goal), "--permissions", "all")
	tr.waitRows(1, `FROM requests`)
	flow.Kill()
	tr.WaitNoProcess()

	run := rows[string](tr, `SELECT id FROM runs`)[0]
	winner, loser := tr.Start("flow", "--resume", run), tr.Start("flow", "--resume", run)
	rig.Eventually(t, "one resume to be refused", func() bool { return winner.Exited() || loser.Exited() })
	if winner.Exited() {
		winner, loser = loser, winner
	}
	loser.Wait().Want(1, "still active")
	open()
	winner.Wait().Want(0, "Resume accepted", "1/1 ops done")
	if ran := tr.ran()["mark-1"]; ran != 1 {
		t.Errorf("the op ran %d times", ran)
	}
	tr.check()
}
