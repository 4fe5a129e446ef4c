package claude

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"strconv"
	"strings"

	"operator/agentrunner/agent"
	"operator/agentrunner/agent/wire"
)

// reader turns the lines of one turn into events.
type reader struct {
	turn agent.Turn
	host agent.Host
	conn *wire.Conn

	// open has the id of the message being streamed, by whether it is thinking.
	open     map[bool]string
	messages int
	// pending withdraws a request, by its id.
	pending map[string]context.CancelFunc
	result  agent.Result
}

func (r *reader) read(ctx context.Context) error {
	for {
		line, err := r.conn.Next()
		if err != nil {
			return err
		}
		var head header
		if !r.conn.Decode(line, &head) {
			continue
		}
		switch head.Type {
		case "system":
			if err := r.system(head.Subtype, line); err != nil {
				return err
			}
		case "stream_event":
			if head.Parent == "" {
				r.stream(line)
			}
		case "assistant", "user":
			r.message(ctx, head, line)
		case "control_request", "control_cancel_request":
			r.control(ctx, line)
		case "result":
			return r.finish(head.Subtype, line)
		case "control_response", "keep_alive", "tool_progress", "rate_limit_event":
		default:
			r.conn.Unknown(line)
		}
	}
}

func (r *reader) system(subtype string, line []byte) error {
	switch subtype {
	case "init":
		var init initLine
		if r.conn.Decode(line, &init) && init.SessionID != "" {
			r.host.Emit(agent.SessionStarted{Session: agent.Session{ID: init.SessionID}, Model: init.Model})
		}
	case "api_retry":
		var retry retryLine
		if !r.conn.Decode(line, &retry) {
			break
		}
		cause := cmp.Or(http.StatusText(retry.Status), retry.Error)
		if retry.Status != 0 {
			cause = fmt.Sprintf("%d %s", retry.Status, cause)
		}
		// One retry lets the CLI renew an expired token; minutes of them change nothing.
		if retry.Status == http.StatusUnauthorized && retry.Attempt > 1 {
			r.conn.Send(interrupt)
			return failure(r.turn.Tool, retry.Status, cause)
		}
		r.host.Emit(wire.Retry(cause, fmt.Sprintf("%d/%d", retry.Attempt, retry.MaxRetries)))
	case "compact_boundary":
		r.host.Emit(agent.Notice{Text: wire.Compacted})
	}
	return nil
}

func (r *reader) stream(line []byte) {
	var stream streamLine
	if !r.conn.Decode(line, &stream) {
		return
	}
	delta := stream.Event.Delta
	if text := delta.Text + delta.Thinking; text != "" {
		thinking := delta.Thinking != ""
		r.host.Emit(agent.Delta{ID: r.messageID(thinking), Text: text, Thinking: thinking})
	}
}

func (r *reader) messageID(thinking bool) string {
	if r.open[thinking] == "" {
		r.messages++
		r.open[thinking] = "m" + strconv.Itoa(r.messages)
	}
	return r.open[thinking]
}

func (r *reader) message(ctx context.Context, head header, line []byte) {
	var message messageLine
	if !r.conn.Decode(line, &message) || message.Error != "" {
		return
	}
	for _, block := range message.Message.Content {
		switch text := block.Text + block.Thinking; {
		case block.Type == "tool_use":
			r.host.Emit(agent.ToolCall{ID: block.ID, Call: r.describe(ctx, block.Name, block.Input)})
		case block.Type == "tool_result":
			output := block.Content.text()
			if ctx.Err() != nil && strings.HasPrefix(output, "The user doesn't want to proceed") {
				// The CLI words a Stop as a denial, at length, for the model.
				output = "Stopped."
			}
			r.host.Emit(agent.ToolResult{ID: block.ToolUseID, Output: output, Failed: block.IsError})
		// A subagent's words come back as the result of its call.
		case text != "" && head.Type == "assistant" && head.Parent == "":
			thinking := block.Type == "thinking"
			r.host.Emit(agent.MessageEnd{ID: r.messageID(thinking), Text: text, Thinking: thinking})
			delete(r.open, thinking)
			if !thinking {
				r.result.Text = text
			}
		}
	}
}

func (r *reader) finish(subtype string, line []byte) error {
	var result resultLine
	if !r.conn.Decode(line, &result) {
		return fmt.Errorf("%s ended the turn in a way that Operator cannot read; check its version with `operator doctor`", r.turn.Tool)
	}
	usage, cost := &r.result.Usage, 0.0
	for _, model := range result.Models {
		usage.InputTokens += model.InputTokens + model.CacheReadInputTokens + model.CacheCreationInputTokens
		usage.OutputTokens += model.OutputTokens
		cost += model.CostUSD
		usage.CostUSD = &cost
	}
	// A failure of the API has the subtype "success" too.
	if result.IsError || subtype != "success" {
		return failure(r.turn.Tool, result.Status, cmp.Or(strings.Join(result.Errors, "; "), result.Result, subtype))
	}
	r.result.Text = cmp.Or(result.Result, r.result.Text)
	return nil
}
