package store

import (
	"slices"

	"operator/store/transcript"
)

// Status is where a turn, an op or a run stands. Its words are the transcript's.
type Status = transcript.Status

// The statuses.
const (
	Queued        = transcript.Queued
	Running       = transcript.Running
	AwaitingInput = transcript.AwaitingInput
	Paused        = transcript.Paused
	Completed     = transcript.Completed
	Failed        = transcript.Failed
	Cancelled     = transcript.Cancelled
	TimedOut      = transcript.TimedOut
	Interrupted   = transcript.Interrupted
	Pending       = transcript.Pending
	Skipped       = transcript.Skipped
)

// RunStatuses lists what a run can be.
var RunStatuses = []Status{AwaitingInput, Running, Queued, Paused, Completed, Failed, Cancelled, TimedOut, Interrupted}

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
	// ModeSandbox confines the agent, and grants what stays inside.
	ModeSandbox Mode = "sandbox"
	ModeAll     Mode = "all"
)

// Modes lists every Mode, from narrowest to widest.
var Modes = []Mode{ModeAsk, ModeEdits, ModeSandbox, ModeAll}

// ParseMode reads a mode; the empty string is ModeAsk.
func ParseMode(text string) (Mode, error) {
	if text == "" {
		return ModeAsk, nil
	}
	if !slices.Contains(Modes, Mode(text)) {
		return "", Refuse(Invalid, "Permissions must be ask, edits, sandbox or all, not %q.", text)
	}
	return Mode(text), nil
}

// grants reports whether m passes a request whose narrowest granting mode is passes.
func (m Mode) grants(passes Mode) bool {
	return passes != ModeAsk && slices.Index(Modes, m) >= slices.Index(Modes, passes)
}
