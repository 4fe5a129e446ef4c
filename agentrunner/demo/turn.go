package demo

import (
	"context"
	"errors"
	"strconv"
	"strings"

	"github.com/coder/acp-go-sdk"

	"operator/agentrunner/demo/script"
)

// turn carries out the steps of one prompt.
type turn struct {
	conn    *acp.Connection
	session *session
	// ids numbers messages and tool calls.
	ids    int
	answer string
	output int
}

func (s *server) prompt(ctx context.Context, p params) (acp.PromptResponse, error) {
	s.turns.RLock()
	defer s.turns.RUnlock()
	session, err := s.find(p.SessionID)
	if err != nil {
		return acp.PromptResponse{}, err
	}
	session.turn.Lock()
	defer session.turn.Unlock()
	ctx = session.begin(ctx)
	defer session.stop()

	// Blocks before the last are instructions, which a script cannot follow.
	var prompt string
	for _, block := range p.Prompt {
		if block.Text != nil {
			prompt = block.Text.Text
		}
	}
	steps := script.Parse(prompt, session.past)
	if err := session.record(entry{Prompt: prompt}); err != nil {
		return acp.PromptResponse{}, err
	}
	t := &turn{conn: s.conn, session: session}
	for _, step := range steps {
		if err = t.do(ctx, step); err != nil {
			break
		}
	}
	response := acp.PromptResponse{StopReason: acp.StopReasonEndTurn, Usage: t.usage()}
	if ctx.Err() != nil {
		response.StopReason, err = acp.StopReasonCancelled, nil
	}
	return response, errors.Join(err, session.record(entry{Answer: t.answer}))
}

func (t *turn) do(ctx context.Context, step script.Step) error {
	switch step.Kind {
	case script.Reply, script.Slow, script.Stamp:
		return t.stream(ctx, step)
	case script.Write:
		return t.write(ctx, step.Name, step.Text)
	case script.Run:
		return t.run(ctx, step.Text)
	case script.Fail:
		return errors.New(step.Text)
	}
	return t.say(ctx, script.Help)
}

func (t *turn) say(ctx context.Context, text string) error {
	return t.stream(ctx, script.Step{Kind: script.Reply, Text: text})
}

// stream sends a step's text as one message.
func (t *turn) stream(ctx context.Context, step script.Step) error {
	id := acp.MessageId(t.nextID())
	var text strings.Builder
	err := step.Stream(ctx, func(piece string) {
		text.WriteString(piece)
		update := acp.UpdateAgentMessageText(piece)
		update.AgentMessageChunk.MessageId = &id
		t.update(ctx, update)
	})
	t.answer = text.String()
	t.output += text.Len()
	return err
}

// update fails only when the client is gone, which also ends the turn's context.
func (t *turn) update(ctx context.Context, update acp.SessionUpdate) {
	_ = t.conn.SendNotification(context.WithoutCancel(ctx), acp.ClientMethodSessionUpdate,
		acp.SessionNotification{SessionId: t.session.id, Update: update})
}

func (t *turn) nextID() string {
	t.ids++
	return strconv.Itoa(t.ids)
}

// usage counts four bytes as a token. As with a model, the input is the whole session.
func (t *turn) usage() *acp.Usage {
	input := len(strings.Join(t.session.past.Prompts, ""))
	usage := &acp.Usage{InputTokens: int64(input+3) / 4, OutputTokens: int64(t.output+3) / 4}
	usage.TotalTokens = usage.InputTokens + usage.OutputTokens
	return usage
}
