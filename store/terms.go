package store

import (
	"net/url"
	"strconv"
	"strings"
	"time"

	"operator/store/cadence"
	"operator/store/transcript"
)

// The number of times that a failed check goes back to the agent.
const (
	DefaultFixRounds = 2
	maxFixRounds     = 10
)

// Terms say when a run's work is done and how far it may go. Whatever starts work takes them, and a project
// holds defaults for those left unset. They come from a person, never from a ticket, a playbook or a model.
// Each has a row in TermFields, from which forms, flags and pages are made.
type Terms struct {
	// CheckCommand runs after each turn with no card, in place of the project file's check.
	CheckCommand string `json:"check,omitempty"`
	// FixRounds is nil if unset; see Rounds.
	FixRounds *int `json:"fix_rounds,omitempty"`
	// Attempts names a TOOL[/MODEL] for each try at the task, between commas, or is NoAttempts.
	Attempts string `json:"attempts,omitempty"`
	// Budget is what the run may spend in all.
	Budget Budget `json:"budget,omitzero"`
	// RequestTimeout is how long a request waits for a person. Zero leaves it to the machine's config.
	RequestTimeout Patience `json:"request_timeout,omitempty"`
	// Fallback is the TOOL or TOOL/MODEL that takes over from one whose account cannot be used.
	Fallback string `json:"fallback,omitempty"`
	// OnRestart says whether a new turn goes on with one that its runner's end cut short.
	OnRestart OnRestart `json:"on_restart,omitempty"`
}

// TermField is one of the Terms as a person types it.
type TermField struct {
	// Name is the form's field and, with dashes, the flag.
	Name string
	// Label and Example are for a form, and Usage is for a flag.
	Label, Example, Usage string
	// Personal, if set, is the deed that a command started by an agent is refused.
	Personal string
	// Text is empty for a term that is unset.
	Text func(Terms) string
	// parse gets trimmed text, and unsets the term if that is empty.
	parse func(t *Terms, text string) error
}

// TermFields lists the terms in the order that they are shown.
var TermFields = []TermField{
	{
		Name: "check", Label: "Check", Example: "such as npm test", Personal: "give a check",
		Usage: "run `COMMAND` after each turn, and exit with 1 if it fails in the end",
		Text:  func(t Terms) string { return t.CheckCommand },
		parse: func(t *Terms, text string) error { t.CheckCommand = text; return checkCheck(text, "") },
	},
	{
		Name: "fix_rounds", Label: "Fix rounds", Example: strconv.Itoa(DefaultFixRounds),
		Usage: "send a failed check back to the agent up to `N` times (default 2)",
		Text:  Terms.typedRounds, parse: (*Terms).parseRounds,
	},
	{
		Name: "attempts", Label: "Attempts", Example: "such as claude,codex",
		Usage: "give the task to each of these `TOOLS`, such as claude,codex,codex, in a worktree of its own; or none",
		Text:  func(t Terms) string { return t.Attempts }, parse: (*Terms).parseAttempts,
	},
	{
		Name: "budget", Label: "Budget", Example: "such as $5, or 2M tokens", Personal: "give a budget",
		Usage: "stop the run once it has spent `AMOUNT`: 5usd, 200k tokens, both, or none",
		Text:  func(t Terms) string { return t.Budget.String() },
		parse: func(t *Terms, text string) error { return t.Budget.UnmarshalText([]byte(text)) },
	},
	{
		Name: "fallback", Label: "Fallback tool", Example: "such as codex",
		Usage: "hand a turn that meets a usage limit over to `TOOL[/MODEL]`",
		Text:  func(t Terms) string { return t.Fallback },
		parse: func(t *Terms, text string) error { t.Fallback = text; return checkLine("fallback", text, 200) },
	},
	{
		Name: "request_timeout", Label: "Request timeout", Example: "such as 8h, or never",
		Usage: "let a request wait for a person this `DURATION`, or never time out (default the config's)",
		Text:  func(t Terms) string { return t.RequestTimeout.String() },
		parse: func(t *Terms, text string) error { return t.RequestTimeout.UnmarshalText([]byte(text)) },
	},
	{
		Name: "on_restart", Label: "On a restart", Example: "continue or stop",
		Usage: "`WHAT` follows if the runner stops during a turn: continue or stop (default continue, if unattended in the sandbox)",
		Text:  func(t Terms) string { return string(t.OnRestart) }, parse: (*Terms).parseOnRestart,
	},
}

// Flag is the field's name on the command line.
func (f TermField) Flag() string { return strings.ReplaceAll(f.Name, "_", "-") }

// Set reads the field into t, or says what is wrong with text. Empty text unsets it.
func (f TermField) Set(t *Terms, text string) error { return f.parse(t, strings.TrimSpace(text)) }

// With returns t with the fields that a form has, even empty, in place of its own.
func (t Terms) With(form url.Values) (Terms, error) {
	for _, f := range TermFields {
		if form.Has(f.Name) {
			if err := f.Set(&t, form.Get(f.Name)); err != nil {
				return t, err
			}
		}
	}
	return t, nil
}

// Typed returns the terms that are set, as a form's fields.
func (t Terms) Typed() url.Values {
	form := url.Values{}
	for _, f := range TermFields {
		if text := f.Text(t); text != "" {
			form.Set(f.Name, text)
		}
	}
	return form
}

// Taking returns t with those terms of other whose names are chosen.
func (t Terms) Taking(other Terms, chosen func(name string) bool) Terms {
	for _, f := range TermFields {
		if chosen(f.Name) {
			_ = f.Set(&t, f.Text(other)) // it has been read once already
		}
	}
	return t
}

// Or returns t with the defaults for whatever it leaves unset.
func (t Terms) Or(defaults Terms) Terms { return defaults.Taking(t, t.Typed().Has) }

// Summary lists the terms that are set, in a line.
func (t Terms) Summary() string {
	var parts []string
	for _, f := range TermFields {
		if text := f.Text(t); text != "" {
			parts = append(parts, strings.ToLower(f.Label)+": "+text)
		}
	}
	return strings.Join(parts, ", ")
}

// Scan implements sql.Scanner.
func (t *Terms) Scan(src any) error { *t = Terms{}; return scanJSON(src, t) }

// Rounds is how many times in a row a failed check goes back to the agent.
func (t Terms) Rounds() int {
	if t.FixRounds == nil {
		return DefaultFixRounds
	}
	return *t.FixRounds
}

func (t Terms) typedRounds() string {
	if t.FixRounds == nil {
		return ""
	}
	return strconv.Itoa(*t.FixRounds)
}

func (t *Terms) parseRounds(text string) error {
	if t.FixRounds = nil; text == "" {
		return nil
	}
	n, err := strconv.Atoi(text)
	if err != nil || n < 0 || n > maxFixRounds {
		return Refuse(Invalid, "fix_rounds must be a whole number from 0 to %d, not %q.", maxFixRounds, transcript.Headline(text, 60))
	}
	t.FixRounds = &n
	return nil
}

// Patience is a time to wait, or Never. Zero is unset.
type Patience time.Duration

// Never is the Patience that does not run out.
const Never Patience = -1

// String is p as a person would type it.
func (p Patience) String() string {
	if p == Never {
		return "never"
	}
	return TypedDuration(time.Duration(p))
}

// MarshalText implements encoding.TextMarshaler.
func (p Patience) MarshalText() ([]byte, error) { return []byte(p.String()), nil }

// UnmarshalText implements encoding.TextUnmarshaler.
func (p *Patience) UnmarshalText(typed []byte) error {
	text := string(typed)
	switch d, err := cadence.ParseDuration(text); {
	case text == "":
		*p = 0
	case strings.EqualFold(text, "never"):
		*p = Never
	case err != nil || d <= 0:
		return Refuse(Invalid, "request_timeout must be a duration such as 30m or 8h, or never, not %q.", transcript.Headline(text, 60))
	default:
		*p = Patience(d)
	}
	return nil
}
