package mock

import (
	"encoding/json"
	"regexp"
	"strings"

	"operator/agentrunner/demo/script"
)

// separator stands between the texts of consecutive steps in one reply.
const separator = "\n\n"

// conversation is what the mock needs of a request, whatever its protocol.
type conversation struct {
	past   script.History
	prompt string
	// answer is the model's last text.
	answer string
	// results are the tool results since the prompt.
	results []string
	// denial is a reason for a denial that the model has not yet answered.
	denial string
}

// aside matches what a CLI or a driver adds in the user's name.
var aside = regexp.MustCompile(`^\s*(<[a-z_ -]+>|Tool loaded\.$|\[Request interrupted|\[structured-output-enforce|# AGENTS\.md instructions|Base directory for this skill)`)

func (c *conversation) user(text string) {
	switch {
	case strings.HasPrefix(text, "<denied>"):
		c.denial = text
	case text != "" && !aside.MatchString(text):
		if c.prompt != "" {
			c.past.Prompts = append(c.past.Prompts, c.prompt)
		}
		c.past.Answer = c.answer
		c.prompt, c.results, c.denial = text, nil, ""
	}
}

func (c *conversation) model(text string) {
	c.answer, c.denial = text, ""
}

func (c *conversation) result(text string) {
	c.results = append(c.results, text)
}

// next returns the steps to speak now, and the tool call or failure that
// follows them. Each tool result accounts for one earlier step that acts.
func (c *conversation) next() (spoken []script.Step, action *script.Step) {
	var quotes []string
	if len(c.results) > 0 {
		quotes = append(quotes, "The tool said: "+c.results[len(c.results)-1])
	}
	if c.denial != "" {
		quotes = append(quotes, c.denial)
	}
	if len(quotes) > 0 {
		spoken = append(spoken, script.Step{Kind: script.Reply, Text: strings.Join(quotes, separator)})
	}
	done := len(c.results)
	for _, step := range script.Parse(c.prompt, c.past) {
		speaks := step.Kind == script.Reply || step.Kind == script.Slow || step.Kind == script.Stamp
		switch {
		case done > 0 && !speaks:
			done--
		case done > 0:
		case speaks:
			spoken = append(spoken, step)
		default:
			return spoken, &step
		}
	}
	return spoken, nil
}

// texts reads content that is either a string or a list of blocks with text.
func texts(content json.RawMessage) []string {
	var text string
	if json.Unmarshal(content, &text) == nil {
		return []string{text}
	}
	var blocks []struct{ Text string }
	_ = json.Unmarshal(content, &blocks)
	all := make([]string, len(blocks))
	for i, block := range blocks {
		all[i] = block.Text
	}
	return all
}

// arguments is the JSON of a Call step.
func arguments(call *script.Step) json.RawMessage {
	if call.Text == "" {
		return json.RawMessage("{}")
	}
	return json.RawMessage(call.Text)
}
