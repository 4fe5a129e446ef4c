package demo

import (
	"cmp"
	"context"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/coder/acp-go-sdk"

	"operator/agentrunner/demo/script"
)

// turn carries out the steps of one prompt.
type turn struct {
	server  *server
	session *session
	answer  string
	output  int
	// reported is when the usage was last sent.
	reported time.Time
}

const (
	reportInterval = time.Second
	contextSize    = 1 << 20
)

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

	t := &turn{server: s, session: session}
	steps, err := t.read(ctx, p.Prompt)
	if err != nil {
		return acp.PromptResponse{}, err
	}
	t.report(ctx)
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

// read records a prompt and returns its steps, or carries out a command.
func (t *turn) read(ctx context.Context, blocks []acp.ContentBlock) (steps []script.Step, err error) {
	reply := func(format string, args ...any) script.Step {
		return script.Step{Kind: script.Reply, Text: fmt.Sprintf(format, args...)}
	}
	s, prompt := t.session, ""
	if len(blocks) > 0 && blocks[0].Text != nil {
		switch name, _, _ := strings.Cut(blocks[0].Text.Text, " "); name {
		case "/status":
			return []script.Step{reply("Model %s, effort %s, mode %s.", s.model, s.effort, s.mode)}, nil
		case "/compact":
			t.update(ctx, acp.SessionUpdate{CompactionUpdate: &acp.SessionCompactionUpdate{CompactionId: acp.CompactionId(t.nextID()), Status: acp.CompactionStatusCompleted}})
			return nil, s.record(entry{Compact: true})
		}
	}
	for _, block := range blocks {
		if block.Text != nil { // those before the last are instructions, which a script cannot follow
			prompt = block.Text.Text
		} else if block.Image != nil {
			data, _ := base64.StdEncoding.DecodeString(block.Image.Data)
			steps = append(steps, reply("I was shown an %s of %d bytes.", block.Image.MimeType, len(data)))
		}
	}
	for _, step := range script.Parse(prompt, s.past) {
		if s.mode == "plan" && (step.Kind == script.Write || step.Kind == script.Run) {
			step = reply("Outside plan mode I would %s `%s`.", step.Kind, cmp.Or(step.Name, step.Text))
		}
		steps = append(steps, step)
	}
	return steps, s.record(entry{Prompt: prompt})
}

// plan sends a to-do list. An item is done after "[x] " and under way after "[>] ".
func (t *turn) plan(ctx context.Context, list string) {
	var entries []acp.PlanEntry
	for item := range strings.SplitSeq(list, ";") {
		entry := acp.PlanEntry{Content: strings.TrimSpace(item), Priority: acp.PlanEntryPriorityMedium, Status: acp.PlanEntryStatusPending}
		if text, ok := strings.CutPrefix(entry.Content, "[x] "); ok {
			entry.Content, entry.Status = text, acp.PlanEntryStatusCompleted
		} else if text, ok := strings.CutPrefix(entry.Content, "[>] "); ok {
			entry.Content, entry.Status = text, acp.PlanEntryStatusInProgress
		}
		entries = append(entries, entry)
	}
	t.update(ctx, acp.UpdatePlan(entries...))
}

func (t *turn) do(ctx context.Context, step script.Step) error {
	switch step.Kind {
	case script.Reply, script.Slow, script.Stamp:
		return t.stream(ctx, step)
	case script.Write:
		return t.write(ctx, step.Name, step.Text)
	case script.Run:
		return t.run(ctx, step.Text)
	case script.Todo:
		t.plan(ctx, step.Text)
		return nil
	case script.Limit:
		return fmt.Errorf("the demo's usage limit will reset after %s", step.Interval)
	case script.Status:
		return errors.New(http.StatusText(step.Code))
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
		if t.output += len(piece); time.Since(t.reported) >= reportInterval {
			t.report(ctx)
		}
	})
	t.answer = text.String()
	t.report(ctx)
	return err
}

func (t *turn) update(ctx context.Context, update acp.SessionUpdate) {
	t.server.update(ctx, t.session.id, update)
}

func (t *turn) nextID() string {
	t.session.ids++
	return strconv.Itoa(t.session.ids)
}

// report tells the usage so far, which a turn that is cut short never returns.
func (t *turn) report(ctx context.Context) {
	usage := t.usage()
	exact, _ := json.Marshal(usage)
	t.update(ctx, acp.SessionUpdate{UsageUpdate: &acp.SessionUsageUpdate{Used: usage.TotalTokens, Size: contextSize, Meta: acp.Meta{SoFar: exact}}})
	t.reported = time.Now()
}

// usage counts four bytes as a token. As with a model, the input is the whole session.
func (t *turn) usage() *acp.Usage {
	input := len(strings.Join(t.session.past.Prompts, ""))
	usage := &acp.Usage{InputTokens: int64(input+3) / 4, OutputTokens: int64(t.output+3) / 4}
	usage.TotalTokens = usage.InputTokens + usage.OutputTokens
	return usage
}
