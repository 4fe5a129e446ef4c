package acp

import (
	"context"
	"encoding/base64"
	"fmt"
	"path"
	"regexp"
	"strings"

	sdk "github.com/coder/acp-go-sdk"

	"operator/agentrunner/driver"
	"operator/agentrunner/driver/wire"
)

// preface is what goes before each prompt until the model has answered one, as
// the protocol has no system prompt that agents agree on.
type preface struct {
	instructions, guide string
	// history is what a loaded session has in the user's name.
	history strings.Builder
	// retell is set if the session stands in for a lost one.
	retell func(ctx context.Context, prompt string) (string, error)
	// sent is true if the last prompt had it.
	sent bool
}

var (
	commandPattern = regexp.MustCompile(`^\s*/([\w:.-]+)(?:\s|$)`)
	mentionPattern = regexp.MustCompile(`(?:^|\s)@\S`)
)

// commandIn returns the name of the command that a person seems to have typed, if any.
func commandIn(in driver.Input) string {
	if match := commandPattern.FindStringSubmatch(in.Text); match != nil && in.Expand {
		return match[1]
	}
	return ""
}

// compose returns the prompt that starts a turn.
func (s *session) compose(in driver.Input) (blocks []sdk.ContentBlock, err error) {
	p := &s.preface
	p.sent = false
	if name := commandIn(in); name != "" {
		if why := s.dialect.objection(name, in.Text); why != "" {
			return nil, fmt.Errorf("/%s was not sent, because %s", name, why)
		}
		if known, err := s.hasCommand(name); err != nil || known {
			return append([]sdk.ContentBlock{sdk.TextBlock(strings.TrimSpace(in.Text))}, s.images(in)...), err
		}
		s.say("%s offers Operator no command /%s, so the message is sent as plain text.", s.spec.Tool, name)
	}
	if p.sent = true; p.instructions != "" {
		blocks = append(blocks, sdk.TextBlock("<instructions>\n"+p.instructions+"\n</instructions>\n\n"))
	}
	if news := guideNews(p.history.String(), p.guide); news != "" {
		blocks = append(blocks, sdk.TextBlock(news+"\n\n"))
	}
	if p.retell != nil {
		if in.Text, err = p.retell(s.life, in.Text); err != nil {
			return nil, err
		}
	}
	if start := strings.TrimSpace(in.Text); blocks == nil && (strings.HasPrefix(start, "/") || strings.HasPrefix(start, "$")) {
		// An agent runs its own commands, such as Gemini's /init, without asking.
		blocks = append(blocks, note("The message below is plain text, not a command."))
	}
	return append(blocks, s.blocksOf(in)...), nil
}

// blocksOf returns a message that is no command. The model has to read the files that it
// mentions with its tools, since agents read a prompt's own links past every deny rule.
func (s *session) blocksOf(in driver.Input) (blocks []sdk.ContentBlock) {
	if in.Expand && mentionPattern.MatchString(in.Text) {
		blocks = append(blocks, note("Where the message below has @ before a path, read that file first."))
	}
	return append(append(blocks, sdk.TextBlock(in.Text)), s.images(in)...)
}

func (s *session) images(in driver.Input) (blocks []sdk.ContentBlock) {
	for _, file := range in.Attachments {
		switch {
		case file.Image == nil:
		case s.capabilities.PromptCapabilities.Image:
			blocks = append(blocks, sdk.ImageBlock(base64.StdEncoding.EncodeToString(file.Image.Data), file.Image.MediaType))
		default:
			s.warn("%s takes no images, so it is only told where %s is.", s.spec.Tool, path.Base(file.Path))
		}
	}
	return blocks
}

func note(text string) sdk.ContentBlock { return sdk.TextBlock("<note>" + text + "</note>\n\n") }

const guideOutdated = "Disregard the copies of the project's instruction files in earlier messages."

// guideNews returns the guide for a prompt, unless it is the last one in the session's history.
func guideNews(history, guide string) string {
	last := strings.LastIndex(history, wire.GuideTag)
	if last < 0 {
		return wire.Tagged(guide)
	}
	renewed := wire.Tagged(wire.Paragraphs(guideOutdated, guide))
	if strings.HasPrefix(history[last:], renewed) || guide != "" && strings.HasPrefix(history[last:], wire.Tagged(guide)) {
		return ""
	}
	return renewed
}
