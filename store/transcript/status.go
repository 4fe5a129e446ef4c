package transcript

import "strings"

// Status is where a turn, an op or a run stands. A turn goes
// queued → running ⇄ awaiting_input and then ends, for good.
type Status string

// The statuses. Only a run is Paused, and only an op is Pending or Skipped.
const (
	Queued        Status = "queued"
	Running       Status = "running"
	AwaitingInput Status = "awaiting_input"
	Paused        Status = "paused"
	Completed     Status = "completed"
	Failed        Status = "failed"
	Cancelled     Status = "cancelled"
	TimedOut      Status = "timed_out"
	Interrupted   Status = "interrupted"
	Pending       Status = "pending"
	Skipped       Status = "skipped"
)

// Live reports whether an agent process is at work or waiting for an answer.
func (s Status) Live() bool { return s == Running || s == AwaitingInput }

// Idle reports whether no turn is queued or live.
func (s Status) Idle() bool { return s != Queued && !s.Live() }

// Ended reports whether nothing more will happen unless someone continues the run.
func (s Status) Ended() bool { return s.Idle() && s != Paused && s != Pending }

// Label is the status as people read it, such as "Awaiting Input".
func (s Status) Label() string {
	words := strings.FieldsFunc(string(s), func(r rune) bool { return r == '_' })
	for i, word := range words {
		words[i] = strings.ToUpper(word[:1]) + word[1:]
	}
	return strings.Join(words, " ")
}

// Role is the part that a turn plays in its run.
type Role string

// The roles. RoleSteer is a message that joined another turn.
// RoleOwn is a turn that the agent began by itself, and RoleCheck one that only runs the check. Those after it belong to flows.
const (
	RolePrompt    Role = "prompt"
	RoleSteer     Role = "steer"
	RoleOwn       Role = "own"
	RoleCheck     Role = "check"
	RolePlan      Role = "plan"
	RoleOp        Role = "op"
	RoleSynthesis Role = "synthesis"
)
