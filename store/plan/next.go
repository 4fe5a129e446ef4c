package plan

import (
	"maps"
	"slices"
)

// State is as much of an op's status as scheduling needs.
type State int

// The states. Failed covers every end other than completion, skipping included.
const (
	Pending State = iota
	Active
	Completed
	Failed
)

// Step is what a flow should do now.
type Step struct {
	// Start lists the ops to queue, in plan order.
	Start []string
	// Skip maps each op that can never start to the dependency that stops it.
	Skip map[string]string
	// Done is true when no op is active or left to start.
	Done bool
}

// Next decides what to do with a valid plan, keeping at most limit ops active.
// A limit of 0 starts nothing, which is how a flow pauses. An op with a check is active alone,
// or its check would judge the half-done work of others.
func Next(ops []Op, current map[string]State, limit int) Step {
	states := map[string]State{}
	maps.Copy(states, current)
	step := Step{Skip: map[string]string{}, Done: true}
	for changed := true; changed; {
		changed = false
		for _, op := range ops {
			failed := slices.IndexFunc(op.DependsOn, func(id string) bool { return states[id] == Failed })
			if states[op.ID] == Pending && failed >= 0 {
				states[op.ID], step.Skip[op.ID], changed = Failed, op.DependsOn[failed], true
			}
		}
	}
	busy := false
	for _, op := range ops {
		if states[op.ID] == Active {
			if limit--; op.Check {
				limit = 0
			}
			step.Done, busy = false, true
		}
	}
	for _, op := range ops {
		if states[op.ID] != Pending {
			continue
		}
		step.Done = false
		blocked := slices.ContainsFunc(op.DependsOn, func(id string) bool { return states[id] != Completed })
		if !blocked && len(step.Start) < limit && (!op.Check || !busy) {
			if step.Start, busy = append(step.Start, op.ID), true; op.Check {
				limit = 0
			}
		}
	}
	return step
}
