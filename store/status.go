package store

import (
	"slices"
	"strings"
)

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

// RunStatuses lists what a run can be.
var RunStatuses = []Status{AwaitingInput, Running, Queued, Paused, Completed, Failed, Cancelled, TimedOut, Interrupted}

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

// Kind is the sort of a run.
type Kind string

// The kinds. KindOperator is a dock conversation.
const (
	KindOperator Kind = "operator"
	KindAgent    Kind = "agent"
	KindFlow     Kind = "flow"
	KindPlay     Kind = "play"
	KindShowPlay Kind = "show-play"
	KindTicket   Kind = "ticket"
)

// Kinds lists every Kind.
var Kinds = []Kind{KindOperator, KindAgent, KindFlow, KindPlay, KindShowPlay, KindTicket}

// IsFlow reports whether runs of this kind carry out a plan.
func (k Kind) IsFlow() bool { return k == KindFlow || k.IsPlay() }

// IsPlay reports whether runs of this kind start from a playbook.
func (k Kind) IsPlay() bool { return k == KindPlay || k == KindShowPlay }

// Mode is a permission mode: which requests Operator grants by itself.
type Mode string

// The modes, from narrowest to widest.
const (
	ModeAsk   Mode = "ask"
	ModeEdits Mode = "edits"
	ModeAll   Mode = "all"
)

// Modes lists every Mode, from narrowest to widest.
var Modes = []Mode{ModeAsk, ModeEdits, ModeAll}

// ParseMode reads a mode; the empty string is ModeAsk.
func ParseMode(text string) (Mode, error) {
	if text == "" {
		return ModeAsk, nil
	}
	if !slices.Contains(Modes, Mode(text)) {
		return "", Refuse(Invalid, "Permissions must be ask, edits or all, not %q.", text)
	}
	return Mode(text), nil
}

// grants reports whether m passes a request whose narrowest granting mode is passes.
func (m Mode) grants(passes Mode) bool {
	return passes == ModeEdits && m == ModeEdits || passes != ModeAsk && m == ModeAll
}
