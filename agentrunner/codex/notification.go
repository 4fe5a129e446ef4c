package codex

import (
	"cmp"
	"context"
	"encoding/json"
	"log/slog"
	"net/http"
	"strings"

	"operator/agentrunner/agent"
	"operator/agentrunner/agent/wire"
)

func (c *client) handle(ctx context.Context, m wire.Message) error {
	if m.ID != nil {
		c.ask(m)
		return nil
	}
	// Most of Codex's many notifications mean nothing to a transcript, and some
	// give these fields other types; what does not fit is left empty.
	var n notification
	_ = json.Unmarshal(m.Params, &n)
	// A subagent's words and end come back as the result of its call.
	own := n.ThreadID == c.thread
	switch {
	case !c.started:
	case m.Method == "item/agentMessage/delta" && own:
		c.host.Emit(agent.Delta{ID: n.ItemID, Text: n.Delta})
	case m.Method == "item/reasoning/summaryTextDelta" && own:
		c.host.Emit(agent.Delta{ID: n.ItemID, Text: n.Delta, Thinking: true})
	case m.Method == "item/started":
		c.startCall(ctx, n.Item)
	case m.Method == "item/completed":
		c.endCall(ctx, n.Item)
		if own {
			c.endMessage(n.Item)
		}
	case m.Method == "thread/tokenUsage/updated":
		c.count(n.ThreadID, n.TokenUsage.Total, n.TokenUsage.Last)
	case m.Method == "serverRequest/resolved":
		if withdraw, ok := c.pending[string(n.RequestID)]; ok {
			withdraw()
		}
	case m.Method == "error" && n.WillRetry:
		// Codex has already tried to renew the login by the time it retries.
		if n.Error.status() == http.StatusUnauthorized {
			return c.failure(n.Error)
		}
		c.host.Emit(wire.Retry(cmp.Or(n.Error.AdditionalDetails, "no detail"), strings.TrimPrefix(n.Error.Message, "Reconnecting... ")))
	case m.Method == "turn/completed" && own:
		c.ended = &n.Turn
	default:
		slog.Debug("ignoring a notification", "tool", c.turn.Tool, "method", m.Method)
	}
	return nil
}

func (c *client) endMessage(it item) {
	switch summary := strings.Join(it.Summary, "\n\n"); {
	case it.Type == "agentMessage" && it.Text != "":
		c.result.Text = it.Text
		c.host.Emit(agent.MessageEnd{ID: it.ID, Text: it.Text})
	case it.Type == "reasoning" && summary != "":
		c.host.Emit(agent.MessageEnd{ID: it.ID, Text: summary, Thinking: true})
	case it.Type == "contextCompaction":
		c.host.Emit(agent.Notice{Text: wire.Compacted})
	}
}

// count adds to the turn's usage. A thread's total includes its earlier turns,
// and the same figures may be reported twice.
func (c *client) count(thread string, total, last tokens) {
	if before, ok := c.totals[thread]; ok {
		last = tokens{total.InputTokens - before.InputTokens, total.OutputTokens - before.OutputTokens}
	}
	c.totals[thread] = total
	c.result.Usage.InputTokens += last.InputTokens
	c.result.Usage.OutputTokens += last.OutputTokens
}

func (e turnError) status() int {
	switch string(e.CodexErrorInfo) {
	case `"unauthorized"`:
		return http.StatusUnauthorized
	case `"rateLimitExceeded"`, `"usageLimitExceeded"`:
		return http.StatusTooManyRequests
	case `"internalServerError"`, `"serverOverloaded"`:
		return http.StatusInternalServerError
	}
	var kinds map[string]struct{ HTTPStatusCode int }
	_ = json.Unmarshal(e.CodexErrorInfo, &kinds)
	for _, kind := range kinds {
		return kind.HTTPStatusCode
	}
	return 0
}

func (c *client) failure(e turnError) error {
	return wire.APIError(c.turn.Tool, "run `codex login`", e.status(), cmp.Or(e.AdditionalDetails, e.Message))
}
