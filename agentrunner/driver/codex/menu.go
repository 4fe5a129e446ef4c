package codex

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"operator/agentrunner/driver"
	"operator/agentrunner/driver/wire"
	"operator/store/transcript"
)

const compact = "compact"

// terminalCommands are those of Codex's terminal that Operator refuses. Its /review runs commands without asking.
var terminalCommands = []string{
	"agent", "approvals", "clear", "diff", "exit", "fast", "fork", "goal", "hooks", "init", "logout", "mcp", "model", "new",
	"permissions", "plan", "ps", "quit", "resume", "review", "skills", "status", "stop",
}

// menu is what a person can choose from.
type menu struct {
	read bool
	// standard is the model of a user who has chosen none.
	standard string
	skills   []skill
}

type skill struct {
	Name, Description, Path, Scope string
	Enabled                        bool
}

// readMenu offers what Codex lists. A version that cannot list something offers less.
func (c *client) readMenu() {
	offer := transcript.Menu{Plan: true, Steer: true, Images: true,
		Commands: []transcript.Choice{{Name: compact, Description: "Summarise the conversation so far to make room"}}}
	c.request("model/list", struct{}{}, func(m wire.Message) error {
		c.offerModels(m, &offer)
		c.request("skills/list", skillsParams{Cwds: []string{c.spec.Dir}}, func(m wire.Message) error {
			c.offerSkills(m, &offer)
			c.menu.read = true
			c.host.Emit(driver.Offered{Menu: offer})
			return nil
		})
		return nil
	})
}

func (c *client) offerModels(m wire.Message, offer *transcript.Menu) {
	var reply struct {
		Data []struct {
			Model, Description        string
			IsDefault                 bool
			SupportedReasoningEfforts []struct{ ReasoningEffort, Description string }
		}
	}
	_ = m.Into(&reply)
	for _, model := range reply.Data {
		offer.Models = append(offer.Models, transcript.Choice{Name: model.Model, Description: model.Description})
		if model.IsDefault {
			c.menu.standard = model.Model
		}
		for _, effort := range model.SupportedReasoningEfforts {
			offer.Efforts, _ = withChoice(offer.Efforts, effort.ReasoningEffort, effort.Description)
		}
	}
}

func (c *client) offerSkills(m wire.Message, offer *transcript.Menu) {
	var reply struct{ Data []struct{ Skills []skill } }
	_ = m.Into(&reply)
	for _, entry := range reply.Data {
		for _, s := range entry.Skills {
			// The list knows nothing of the thread's settings.
			off := slices.ContainsFunc(c.config.Skills.Config, func(to skillSwitch) bool { return !to.Enabled && (to.Path == s.Path || to.Name == s.Name) })
			if off || !s.Enabled || s.Scope == "repo" && !c.spec.Workspace.Trusted {
				continue
			}
			var added bool
			if offer.Commands, added = withChoice(offer.Commands, s.Name, s.Description); added {
				c.menu.skills = append(c.menu.skills, s)
			}
		}
	}
}

func withChoice(choices []transcript.Choice, name, description string) (_ []transcript.Choice, added bool) {
	if slices.ContainsFunc(choices, func(choice transcript.Choice) bool { return choice.Name == name }) {
		return choices, false
	}
	return append(choices, transcript.Choice{Name: name, Description: description}), true
}

var slashCommand = regexp.MustCompile(`^/([^\s/]+)(?:\s|$)`)

func commandOf(text string) string {
	if match := slashCommand.FindStringSubmatch(text); match != nil {
		return match[1]
	}
	return ""
}

// expand returns a message as Codex takes it, which knows a skill as $name.
func (menu menu) expand(m *message) ([]input, error) {
	all := menu.input(m)
	switch i := slices.IndexFunc(menu.skills, func(s skill) bool { return s.Name == m.command }); {
	case m.command == "":
	case i >= 0:
		all[0].Text = "$" + strings.TrimPrefix(m.text, "/")
		all = append(all, input{Type: "skill", Name: m.command, Path: menu.skills[i].Path})
	case m.command == compact:
		return nil, errors.New("in Codex, /compact takes no further text; send it alone")
	case slices.Contains(terminalCommands, m.command):
		return nil, fmt.Errorf("/%s works only in Codex's own terminal; type / for the commands that work here, or ask in words", m.command)
	}
	return all, nil
}

// skillMention matches $name, and a link with such a text, which Codex follows whatever the name.
var skillMention = regexp.MustCompile(`\$([\w:-]+)(\]\s*\()?`)

// literal keeps Codex from loading the skills that a text names, by a word joiner after their $.
func (menu menu) literal(text string) string {
	return skillMention.ReplaceAllStringFunc(text, func(mention string) string {
		name := mention[1:]
		if strings.HasSuffix(name, "(") || slices.ContainsFunc(menu.skills, func(s skill) bool { return s.Name == name }) {
			return "$\u2060" + name
		}
		return mention
	})
}
