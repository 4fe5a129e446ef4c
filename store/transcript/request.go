package transcript

import "encoding/json"

// RequestState is where a request stands. It leaves StatePending once.
type RequestState string

// The request states.
const (
	StatePending   RequestState = "pending"
	StateAllowed   RequestState = "allowed"
	StateDenied    RequestState = "denied"
	StateExpired   RequestState = "expired"
	StateCancelled RequestState = "cancelled"
)

// RequestKind says what an agent waits for.
type RequestKind string

// The kinds of request.
const (
	AskPermission RequestKind = "permission"
	AskQuestion   RequestKind = "question"
	AskPlan       RequestKind = "plan"
)

// Ask is something an agent waits on a person for. It shows everything that
// allowing it grants, and is never cut or cleaned, unless it says so in Abridged.
type Ask struct {
	Kind      RequestKind `json:"kind"`
	Call      Call        `json:"call,omitzero"`
	Questions []Question  `json:"questions,omitempty"`
	// CallID is the driver's id of the call that waits, if it has reported that.
	CallID string `json:"-"`
	// Plan is Markdown.
	Plan string `json:"plan,omitempty"`
	// Rules are suggested for remembering the decision on a permission. Together they cover it.
	Rules []string `json:"rules,omitempty"`
	// HeldBy names what keeps every mode and grant from passing a permission, if that is not its call's Warning.
	HeldBy string `json:"held_by,omitempty"`
	// Abridged is the summary of an Ask that a list read without its content. Nothing may offer to allow such a one.
	Abridged string `json:"-"`
}

// Whole reports whether the Ask has all of its content.
func (a Ask) Whole() bool { return a.Abridged == "" }

// Outline says what sort of thing was asked, and nothing of its content.
func (a Ask) Outline() string {
	switch {
	case a.Kind == AskPlan:
		return "A plan"
	case a.Kind == AskQuestion:
		return "A question"
	case a.Call.Action == ActionEdit:
		return "An edit"
	case a.Call.Action == ActionOther || a.Call.Action == "":
		return "A tool call"
	}
	return "A " + string(a.Call.Action)
}

// Scan implements sql.Scanner.
func (a *Ask) Scan(src any) error {
	text, _ := src.(string)
	return json.Unmarshal([]byte(text), a)
}

// Summary describes the request in one short line.
func (a Ask) Summary() string {
	switch {
	case !a.Whole():
		return a.Abridged
	case a.Kind == AskPlan:
		return Headline("Plan: "+a.Plan, 160)
	case len(a.Questions) > 0:
		return Headline("Question: "+a.Questions[0].Text, 160)
	}
	return a.Call.Summary()
}

// Question is one question of an AskQuestion.
type Question struct {
	Header   string   `json:"header,omitempty"`
	Text     string   `json:"text"`
	Multiple bool     `json:"multiple,omitempty"`
	Options  []Option `json:"options,omitempty"`
}

// Option is a suggested answer.
type Option struct {
	Label       string `json:"label"`
	Description string `json:"description,omitempty"`
}

// RequestLine is what the transcript shows of a request.
type RequestLine struct {
	ID        string       `json:"id"`
	Kind      RequestKind  `json:"kind"`
	Summary   string       `json:"summary"`
	State     RequestState `json:"state"`
	DecidedBy string       `json:"decided_by,omitempty"`
	Decider   string       `json:"decider,omitempty"`
	Automatic bool         `json:"automatic,omitempty"`
	Reason    string       `json:"reason,omitempty"`
	Answers   []string     `json:"answers,omitempty"`
}
