// Package plan holds a flow's plan: its format, its validity, and the pure
// function that decides what to do next.
package plan

import (
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
)

// MaxOps is the most ops that any plan may have.
const MaxOps = 200

// Schema is the JSON Schema of a planner's answer.
const Schema = `{"type":"object","required":["ops"],"properties":{"ops":{"type":"array","items":{"type":"object",` +
	`"required":["id","task"],"properties":{"id":{"type":"string"},"task":{"type":"string"},` +
	`"depends_on":{"type":"array","items":{"type":"string"}},"inherit_context":{"type":"boolean"},` +
	`"check":{"type":"boolean"},"tool":{"type":["string","null"]}}}}}}`

var idPattern = regexp.MustCompile(`^[a-z0-9][a-z0-9_-]{0,63}$`)

// Op is one step of a plan.
type Op struct {
	ID        string   `json:"id"`
	Task      string   `json:"task"`
	DependsOn []string `json:"depends_on"`
	// InheritContext starts the op from its first dependency's conversation.
	InheritContext bool `json:"inherit_context"`
	// Tool is empty for the flow's own tool.
	Tool string `json:"tool,omitempty"`
	// Check has the run's check follow the op, which then has the workspace to itself. It is only a switch, since no plan may supply a command.
	Check bool `json:"check,omitempty"`
	// Schema, if set, is a JSON Schema that the op's answer must satisfy.
	Schema json.RawMessage `json:"schema,omitempty"`
}

// Parse reads and validates a planner's answer.
func Parse(answer []byte, maxOps int) ([]Op, error) {
	var p struct {
		Ops []Op `json:"ops"`
	}
	if err := json.Unmarshal(answer, &p); err != nil {
		return nil, fmt.Errorf("the plan is not JSON of the expected form: %w", err)
	}
	for i := range p.Ops {
		p.Ops[i].Schema = nil // only a playbook, whose schemas are checked, may set one
	}
	return p.Ops, Validate(p.Ops, maxOps)
}

// Validate says why ops are not a plan of at most maxOps steps; 0 means MaxOps.
func Validate(ops []Op, maxOps int) error {
	if maxOps <= 0 || maxOps > MaxOps {
		maxOps = MaxOps
	}
	if len(ops) == 0 {
		return errors.New("the plan has no ops")
	}
	if len(ops) > maxOps {
		return fmt.Errorf("the plan has too many ops: %d, and the limit is %d", len(ops), maxOps)
	}
	known := map[string]bool{}
	for _, op := range ops {
		switch {
		case !idPattern.MatchString(op.ID):
			return fmt.Errorf("op id %q must be 1 to 64 of a-z, 0-9, _ and -, starting with a letter or digit", op.ID)
		case known[op.ID]:
			return fmt.Errorf("op id %q is used twice", op.ID)
		case strings.TrimSpace(op.Task) == "":
			return fmt.Errorf("op %q has no task", op.ID)
		}
		known[op.ID] = true
	}
	for _, op := range ops {
		for _, dep := range op.DependsOn {
			if !known[dep] {
				return fmt.Errorf("op %q depends on the unknown id %q", op.ID, dep)
			}
		}
	}
	depths := Depths(ops)
	var stuck []string
	for _, op := range ops {
		if _, ok := depths[op.ID]; !ok {
			stuck = append(stuck, op.ID)
		}
	}
	if stuck != nil {
		return fmt.Errorf("the plan has a cycle: %s can never start", strings.Join(stuck, ", "))
	}
	return nil
}

// Depths gives each op the length of its longest chain of dependencies. Ops
// on or behind a cycle are left out.
func Depths(ops []Op) map[string]int {
	depths := map[string]int{}
	unplaced := func(id string) bool { _, ok := depths[id]; return !ok }
	for depth := 0; ; depth++ {
		var layer []string
		for _, op := range ops {
			if unplaced(op.ID) && !slices.ContainsFunc(op.DependsOn, unplaced) {
				layer = append(layer, op.ID)
			}
		}
		if layer == nil {
			return depths
		}
		for _, id := range layer {
			depths[id] = depth
		}
	}
}
