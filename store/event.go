package store

import (
	"context"
	"encoding/json"
	"time"
)

// EventType says what an event does to its item.
type EventType string

// The event types, with the fields of Body that each uses.
const (
	// EventPrompt is a turn's instruction: Text, Status, Role. Its item is the turn's id.
	EventPrompt EventType = "prompt"
	// EventStatus changes the Status of a prompt's item.
	EventStatus EventType = "status"
	// EventOpening starts a streaming message: Thinking.
	EventOpening EventType = "opening"
	// EventDelta adds Text to the message's unfinished tail: Thinking.
	EventDelta EventType = "delta"
	// EventBlock says that the whole tail, repeated in Text, is finished Markdown: Thinking.
	EventBlock EventType = "block"
	// EventMessage is a whole message: Text, Thinking. It replaces the deltas and blocks.
	EventMessage EventType = "message"
	// EventCall is a tool call under way: Call.
	EventCall EventType = "call"
	// EventResult is a tool call that has ended: Call, Text, Failed, Unfinished, Duration, Runs.
	EventResult EventType = "result"
	// EventRequest is a request's line in the transcript: Request. Its item is the request's id.
	EventRequest EventType = "request"
	// EventNotice is a line from Operator itself: Text.
	EventNotice EventType = "notice"
	// EventEnd is a turn's last line: Status, Reason, Role, Duration, Usage.
	EventEnd EventType = "end"
)

// Event is one entry in a run's ordered log. Events are about items, the
// elements of a transcript. The one that opens an item fixes its place. Later
// ones replace it whole, except for EventStatus, EventDelta and EventBlock.
type Event struct {
	RunID string `db:"run_id" json:"-"`
	// Seq orders a run's events as they were committed. It has gaps.
	Seq int64 `db:"seq" json:"seq"`
	// Item is unique across runs, and made of letters, digits, "_" and "-".
	Item  string    `db:"item" json:"item"`
	Opens bool      `db:"opens" json:"opens,omitempty"`
	Type  EventType `db:"type" json:"type"`
	// BranchID and TurnID are empty in a notice about the whole run.
	BranchID string    `db:"branch_id" json:"branch_id,omitempty"`
	TurnID   string    `db:"turn_id" json:"turn_id,omitempty"`
	At       time.Time `db:"at" json:"at"`
	Body     `db:"-"`
}

// Body is an event's content.
type Body struct {
	Text     string `json:"text,omitempty"`
	Thinking bool   `json:"thinking,omitempty"`
	Call     Call   `json:"call,omitzero"`
	Failed   bool   `json:"failed,omitempty"`
	// Unfinished marks a tool call whose turn ended before it did.
	Unfinished bool          `json:"unfinished,omitempty"`
	Duration   time.Duration `json:"duration_ns,omitempty"`
	// Runs are the existing runs that a successful tool result names.
	Runs    []RunLink   `json:"runs,omitempty"`
	Request RequestLine `json:"request,omitzero"`
	Status  Status      `json:"status,omitempty"`
	Reason  string      `json:"reason,omitempty"`
	Role    Role        `json:"role,omitempty"`
	Usage   Usage       `json:"usage,omitzero"`
}

// Action classifies a Call across agents.
type Action string

// The actions. ActionLaunch is the start of a tool that cannot be gated step by step.
const (
	ActionCommand Action = "command"
	ActionEdit    Action = "edit"
	ActionRead    Action = "read"
	ActionSearch  Action = "search"
	ActionFetch   Action = "fetch"
	ActionLaunch  Action = "launch"
	ActionOther   Action = "other"
)

// Call is one use of an agent's tool.
type Call struct {
	// Name is the agent's own name for the tool.
	Name   string `json:"name"`
	Action Action `json:"action"`
	// Target is the whole command, or the path, pattern or URL acted on.
	Target string `json:"target,omitempty"`
	// Dir is where a command runs.
	Dir string `json:"dir,omitempty"`
	// Paths lists the files of an edit, and Diff is its unified diff.
	Paths []string `json:"paths,omitempty"`
	Diff  string   `json:"diff,omitempty"`
	// Input is whatever part of the call the other fields do not show.
	Input string `json:"input,omitempty"`
}

// Verb names the call in one word or so: "Run", "Edit", or the tool's own name.
func (c Call) Verb() string {
	switch c.Action {
	case ActionCommand:
		return "Run"
	case ActionEdit, ActionRead, ActionSearch, ActionFetch, ActionLaunch:
		return Status(c.Action).Label()
	}
	return c.Name
}

// Summary describes the call in one short line.
func (c Call) Summary() string { return Headline(c.Verb()+" "+c.Target, 160) }

const eventColumns = `e.run_id, e.seq, e.item, e.opens, e.type, e.branch_id, e.turn_id, e.at, e.body`

func (tx *txn) events(query string, args ...any) []Event {
	type row struct {
		Event
		JSON []byte `db:"body"`
	}
	rows := all[row](tx, query, args...)
	events := make([]Event, len(rows))
	for i, r := range rows {
		events[i] = r.Event
		if err := json.Unmarshal(r.JSON, &events[i].Body); err != nil {
			tx.err = err
		}
	}
	return events
}

// emit appends Operator's own events to the logs of runs that the transaction has locked.
func (tx *txn) emit(events ...Event) {
	entries := make([]Entry, len(events))
	for i, e := range events {
		entries[i].Event = e
	}
	tx.insert(entries, nil)
}

// Notice adds a line about the whole run to its log.
func (s *Store) Notice(ctx context.Context, runID, text string) error {
	return s.change(ctx, func(tx *txn) error {
		_, err := tx.lockRun(runID)
		tx.notice(runID, text)
		return err
	})
}

func (tx *txn) notice(runID, text string) {
	tx.emit(Event{RunID: runID, Item: NewID("note"), Opens: true, Type: EventNotice, Body: Body{Text: text}})
}
