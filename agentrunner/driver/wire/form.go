package wire

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"

	"operator/agentrunner/driver"
	"operator/store/transcript"
)

// The options that Operator adds to a form's. A card takes no blank answer.
const (
	skip = "Leave empty"
	yes  = "Yes"
	no   = "No"
)

// maxFormTries ends a form whose answers keep not fitting, as those of a script might.
const maxFormTries = 3

// Form is an MCP server's request for input: an elicitation.
type Form struct {
	Server, Message string
	// URL, if set, is a page to visit in place of fields.
	URL    string
	Schema json.RawMessage
	CallID string
}

// Filled is the answer to a Form, as MCP spells it.
type Filled struct {
	Action  string                     `json:"action"`
	Content map[string]json.RawMessage `json:"content,omitzero"`
}

type formField struct {
	Type, Title, Description string

	Enum, EnumNames []string
	OneOf, AnyOf    []struct{ Const, Title string }
	Items           *formField
}

// Fill shows a form as a card, and again if an answer does not fit its field. It reports false if ctx ended first.
func (f Form) Fill(ctx context.Context, host driver.Host) (Filled, bool) {
	var schema struct {
		Properties map[string]formField
		Required   []string
	}
	_ = json.Unmarshal(f.Schema, &schema)
	names := slices.Sorted(maps.Keys(schema.Properties))
	lead := strings.TrimSpace(f.Server + " asks: " + f.Message + "\n" + f.URL)
	problem := ""
	for range maxFormTries {
		ask := transcript.Ask{Kind: transcript.AskQuestion, CallID: f.CallID}
		for _, name := range names {
			ask.Questions = append(ask.Questions, schema.Properties[name].question(name, slices.Contains(schema.Required, name)))
		}
		if len(names) == 0 {
			ask.Questions = []transcript.Question{{Header: f.Server, Options: []transcript.Option{{Label: yes}, {Label: no}}}}
		}
		ask.Questions[0].Text = Paragraphs(problem, lead, ask.Questions[0].Text)
		decision, decided := Decide(ctx, host, ask)
		if !decision.Allow || len(decision.Answers) < len(ask.Questions) || len(names) == 0 && !strings.EqualFold(decision.Answers[0], yes) {
			return Filled{Action: "decline"}, decided
		}
		filled := Filled{Action: "accept", Content: map[string]json.RawMessage{}}
		problem = ""
		for i, name := range names {
			answer := strings.TrimSpace(decision.Answers[i])
			if answer == skip && !slices.Contains(schema.Required, name) {
				continue
			}
			if filled.Content[name] = schema.Properties[name].value(answer); filled.Content[name] == nil {
				problem = fmt.Sprintf("%q does not fit %s. Please answer again.", answer, ask.Questions[i].Header)
			}
		}
		if problem == "" {
			return filled, true
		}
	}
	return Filled{Action: "cancel"}, true
}

type formChoice struct {
	label string
	value json.RawMessage
}

func (f formField) choices() (all []formChoice) {
	switch {
	case f.Type == "boolean":
		return []formChoice{{yes, JSON(true)}, {no, JSON(false)}}
	case f.Items != nil:
		return f.Items.choices()
	}
	for i, value := range f.Enum {
		label := value
		if i < len(f.EnumNames) {
			label = f.EnumNames[i]
		}
		all = append(all, formChoice{label, JSON(value)})
	}
	for _, choice := range slices.Concat(f.OneOf, f.AnyOf) {
		all = append(all, formChoice{cmp.Or(choice.Title, choice.Const), JSON(choice.Const)})
	}
	return all
}

func (f formField) question(name string, required bool) transcript.Question {
	q := transcript.Question{Header: cmp.Or(f.Title, name), Text: cmp.Or(f.Description, f.Title, name), Multiple: f.Type == "array"}
	if hint, ok := map[string]string{"number": " (a number)", "integer": " (a whole number)"}[f.Type]; ok {
		q.Text += hint
	}
	for _, choice := range f.choices() {
		q.Options = append(q.Options, transcript.Option{Label: choice.label})
	}
	if !required {
		q.Options = append(q.Options, transcript.Option{Label: skip})
	}
	return q
}

// value is nil for an answer that does not fit.
func (f formField) value(answer string) json.RawMessage {
	choices := f.choices()
	switch {
	case f.Type == "array":
		var picked []json.RawMessage
		for _, choice := range choices {
			if strings.Contains(", "+answer+", ", ", "+choice.label+", ") {
				picked = append(picked, choice.value)
			}
		}
		if picked != nil {
			return JSON(picked)
		}
	case choices != nil:
		for _, choice := range choices {
			if strings.EqualFold(answer, choice.label) || answer == strings.Trim(string(choice.value), `"`) {
				return choice.value
			}
		}
	case f.Type == "number", f.Type == "integer":
		if n, err := strconv.ParseFloat(answer, 64); err == nil && (f.Type == "number" || n == math.Trunc(n)) {
			return JSON(n)
		}
	default:
		return JSON(answer)
	}
	return nil
}
