package plan

import (
	"flag"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

func TestMain(m *testing.M) {
	_ = flag.Set("rapid.seed", "1") // -rapid.seed on the command line still wins
	os.Exit(m.Run())
}

func TestParseNamesTheFault(t *testing.T) {
	for answer, want := range map[string]string{
		`plan`:                               "not JSON",
		`{"ops":[]}`:                         "no ops",
		`{"ops":[{"id":"../a","task":"t"}]}`: `op id "../a"`,
		`{"ops":[{"id":"a","task":" "}]}`:    "no task",
		`{"ops":[{"id":"a","task":"t"},{"id":"a","task":"t"}]}`:                                       "twice",
		`{"ops":[{"id":"a","task":"t","depends_on":["z"]}]}`:                                          `unknown id "z"`,
		`{"ops":[{"id":"a","task":"t","depends_on":["b"]},{"id":"b","task":"t","depends_on":["a"]}]}`: "cycle",
		`{"ops":[{"id":"a","task":"t"},{"id":"b","task":"t"},{"id":"c","task":"t"}]}`:                 "too many ops",
	} {
		if _, err := Parse([]byte(answer), 2); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("Parse(%s) = %v, want %q", answer, err, want)
		}
	}
}

func FuzzParse(f *testing.F) {
	f.Add(`{"ops":[{"id":"a","task":"t"},{"id":"b","task":"t","depends_on":["a","a"],"schema":{}}]}`)
	f.Add(`{"ops":[{"id":"a","task":"t","depends_on":["a"]}]}`)
	f.Fuzz(func(t *testing.T, answer string) {
		if ops, err := Parse([]byte(answer), 0); err == nil && len(Next(ops, nil, 1).Start) != 1 {
			t.Errorf("a valid plan cannot start: %s", answer)
		}
	})
}

func graph(t *rapid.T) []Op {
	ops := make([]Op, rapid.IntRange(1, 25).Draw(t, "ops"))
	for i := range ops {
		ops[i] = Op{ID: fmt.Sprint("op", i), Task: "work"}
		if i > 0 {
			for _, dep := range rapid.SliceOfN(rapid.IntRange(0, i-1), 0, 3).Draw(t, "dependencies") {
				ops[i].DependsOn = append(ops[i].DependsOn, ops[dep].ID)
			}
		}
	}
	return rapid.Permutation(ops).Draw(t, "order")
}

// Whatever the graph, the order of endings and the pauses, each op starts once
// and only when it may, no slot stays empty while an op is ready, and the flow ends.
func TestSchedulingRandomGraphs(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		ops, limit := graph(t), rapid.IntRange(1, 6).Draw(t, "limit")
		if err := Validate(ops, 0); err != nil {
			t.Fatal(err)
		}
		states, started := map[string]State{}, map[string]bool{}
		ready := func(op Op) bool {
			return !slices.ContainsFunc(op.DependsOn, func(id string) bool { return states[id] != Completed })
		}
		var active []string
		for {
			if paused := Next(ops, states, 0); len(paused.Start) > 0 {
				t.Fatalf("started %v while paused", paused.Start)
			}
			step := Next(ops, states, limit)
			for _, op := range ops {
				if _, skipped := step.Skip[op.ID]; skipped {
					states[op.ID] = Failed
				}
				if slices.Contains(step.Start, op.ID) {
					if started[op.ID] || !ready(op) {
						t.Fatalf("%s started twice or too early", op.ID)
					}
					started[op.ID], states[op.ID], active = true, Active, append(active, op.ID)
				}
			}
			waiting := slices.ContainsFunc(ops, func(op Op) bool { return states[op.ID] == Pending && ready(op) })
			if len(active) > limit || waiting && len(active) < limit || step.Done != (len(active) == 0) {
				t.Fatalf("%d active of %d, ready op waiting: %v, done: %v", len(active), limit, waiting, step.Done)
			}
			if step.Done {
				break
			}
			i := rapid.IntRange(0, len(active)-1).Draw(t, "ending")
			states[active[i]] = rapid.SampledFrom([]State{Completed, Completed, Completed, Failed}).Draw(t, "outcome")
			active = slices.Delete(active, i, i+1)
		}
		for _, op := range ops {
			if states[op.ID] == Pending || started[op.ID] != ready(op) {
				t.Fatalf("%s: state %v, started %v, dependencies complete %v", op.ID, states[op.ID], started[op.ID], ready(op))
			}
		}
	})
}
