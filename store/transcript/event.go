// Package transcript is the vocabulary of a run's log: its events, the calls and
// requests in them, and how they fold into what a person reads. Drivers, the store,
// the pages and the command line share it, and it knows none of them.
package transcript

import "time"

// EventType says what an event does to its item.
type EventType string

// The event types, with the fields of Body that each uses.
const (
	// EventPrompt is a turn's instruction: Text, Status, Role and, if Unsent, Cause. Its item is the turn's id.
	// With RoleSteer it is a message that joined the turn, and its item is the id that its sender was given.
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
	// EventOutput adds Text to what a call under way has printed, or with Restart replaces that.
	EventOutput EventType = "output"
	// EventResult is a tool call that has ended: Call, Text, Failed, Unfinished, Continued, Duration, Runs.
	EventResult EventType = "result"
	// EventRequest is a request's line in the transcript: Request. Its item is the request's id.
	EventRequest EventType = "request"
	// EventNotice is a line from Operator itself: Text, and perhaps Cause or Warning.
	EventNotice EventType = "notice"
	// EventUnknown is a message from the agent that Operator has no words for: Kind, Text.
	EventUnknown EventType = "unknown"
	// EventEnd is a turn's last line: Status, Reason, Cause, Role, Duration, Usage, Settings, Unsent, Confined.
	EventEnd EventType = "end"
)

// Streams reports whether the type is a piece of text that its item's closing event replaces.
func (t EventType) Streams() bool { return t == EventDelta || t == EventBlock || t == EventOutput }

// Event is one entry in a run's ordered log. Events are about items, the
// elements of a transcript. The one that opens an item fixes its place. Later
// ones replace it whole, except for EventStatus, EventDelta, EventBlock and EventOutput.
type Event struct {
	RunID string `db:"run_id" json:"-"`
	// Seq orders a run's events as they were committed. It has gaps.
	Seq int64 `db:"seq" json:"seq"`
	// Item is unique across runs, and made of letters, digits, "_" and "-".
	Item  string    `db:"item" json:"item"`
	Opens bool      `db:"opens" json:"opens,omitempty"`
	Type  EventType `db:"type" json:"type"`
	// Parent is the item of the call whose subagent did this or, where a request opens, of the call that waits.
	Parent string `db:"parent" json:"parent,omitempty"`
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
	Warning  bool   `json:"warning,omitempty"`
	Restart  bool   `json:"restart,omitempty"`
	Kind     string `json:"kind,omitempty"`
	// Continued marks a row that repeats an earlier call's name, for more steps of its subagent.
	Continued bool `json:"continued,omitempty"`
	// Unfinished marks a tool call whose turn ended before it did.
	Unfinished bool          `json:"unfinished,omitempty"`
	Duration   time.Duration `json:"duration_ns,omitempty"`
	// Runs are the existing runs that a successful tool result names.
	Runs    []RunLink   `json:"runs,omitempty"`
	Request RequestLine `json:"request,omitzero"`
	Status  Status      `json:"status,omitempty"`
	Reason  string      `json:"reason,omitempty"`
	Cause   Cause       `json:"cause,omitempty"`
	Role    Role        `json:"role,omitempty"`
	Usage   Usage       `json:"usage,omitzero"`
	// Attachments are the files of a prompt, or the images of a result.
	Attachments []Attachment `json:"attachments,omitempty"`
	Settings    Settings     `json:"settings,omitzero"`
	// Unsent marks a follow-up that ended while it waited. The agent never had
	// it, so what comes after it in the log is not its answer.
	Unsent bool `json:"unsent,omitempty"`
	// Rewound marks the status of a turn that was taken back, and Rewind names the rewind that a notice tells of.
	Rewound bool   `json:"rewound,omitempty"`
	Rewind  string `json:"rewind,omitempty"`
	// Continues marks a prompt that goes on with a turn which its account cut short.
	Continues bool `json:"continues,omitempty"`
	// FixRound numbers a prompt in which Operator sends a failed check back.
	FixRound int `json:"fix_round,omitempty"`
	// Confined marks the end of a turn that ran in the sandbox.
	Confined bool `json:"confined,omitempty"`
}

// Usage is what a turn or run consumed.
type Usage struct {
	// InputTokens includes tokens read from and written to a cache.
	InputTokens  int64 `db:"input_tokens" json:"input_tokens"`
	OutputTokens int64 `db:"output_tokens" json:"output_tokens"`
	// CostUSD is nil when no agent reported a cost.
	CostUSD *float64 `db:"cost_usd" json:"cost_usd,omitempty"`
}

// Plus returns the sum of two usages.
func (u Usage) Plus(more Usage) Usage {
	if u.CostUSD == nil {
		u.CostUSD = more.CostUSD
	} else if more.CostUSD != nil {
		u.CostUSD = new(*u.CostUSD + *more.CostUSD)
	}
	return Usage{u.InputTokens + more.InputTokens, u.OutputTokens + more.OutputTokens, u.CostUSD}
}

// RunLink is enough of a run to link to it.
type RunLink struct {
	ID    string `db:"id" json:"id"`
	Title string `db:"title" json:"title"`
}
