package claude

import (
	"encoding/json"
	"strings"
)

// What Operator sends.
type (
	userLine struct {
		Type    string      `json:"type"`
		Message userMessage `json:"message"`
		// ClientComposed keeps @paths and /commands in the prompt from taking effect.
		ClientComposed bool `json:"client_composed"`
	}
	userMessage struct {
		Role    string `json:"role"`
		Content string `json:"content"`
	}
	controlRequest struct {
		Type      string  `json:"type"`
		RequestID string  `json:"request_id"`
		Request   control `json:"request"`
	}
	controlResponse struct {
		Type     string `json:"type"`
		Response answer `json:"response"`
	}
	answer struct {
		Subtype   string   `json:"subtype"`
		RequestID string   `json:"request_id"`
		Response  *verdict `json:"response,omitempty"`
		Error     string   `json:"error,omitempty"`
	}
	verdict struct {
		Behavior     string          `json:"behavior"`
		UpdatedInput json.RawMessage `json:"updatedInput,omitempty"`
		Message      string          `json:"message,omitempty"`
	}
	mcpConfig struct {
		Servers map[string]mcpServer `json:"mcpServers"`
	}
	mcpServer struct {
		Type    string            `json:"type"`
		URL     string            `json:"url"`
		Headers map[string]string `json:"headers"`
		Timeout int64             `json:"timeout"`
	}
)

// control is the body of a control request in either direction.
type control struct {
	Subtype            string `json:"subtype"`
	AppendSystemPrompt string `json:"appendSystemPrompt,omitempty"`
	CancelQueued       bool   `json:"cancel_queued,omitempty"`

	ToolName  string          `json:"tool_name,omitempty"`
	ToolUseID string          `json:"tool_use_id,omitempty"`
	Input     json.RawMessage `json:"input,omitempty"`
}

// What Claude Code sends. Every line has a header; its type selects the rest.
type (
	header struct {
		Type    string `json:"type"`
		Subtype string `json:"subtype"`
		// Parent is set on the lines of a subagent.
		Parent string `json:"parent_tool_use_id"`
	}
	initLine struct {
		SessionID string `json:"session_id"`
		Model     string `json:"model"`
	}
	retryLine struct {
		Attempt    int    `json:"attempt"`
		MaxRetries int    `json:"max_retries"`
		Status     int    `json:"error_status"`
		Error      string `json:"error"`
	}
	streamLine struct {
		Event struct {
			Delta struct{ Text, Thinking string }
		}
	}
	messageLine struct {
		// Error marks a message that the CLI made up to report a failure.
		Error   string
		Message struct{ Content blocks }
	}
	resultLine struct {
		IsError bool     `json:"is_error"`
		Status  int      `json:"api_error_status"`
		Result  string   `json:"result"`
		Errors  []string `json:"errors"`
		// Models covers this turn alone, unlike the line's totals.
		Models map[string]struct {
			InputTokens, CacheReadInputTokens, CacheCreationInputTokens, OutputTokens int64

			CostUSD float64
		} `json:"model_usage_since_last_result"`
	}
)

type block struct {
	Type, Text, Thinking string

	ID, Name string
	Input    json.RawMessage

	ToolUseID string `json:"tool_use_id"`
	Content   blocks
	IsError   bool `json:"is_error"`
}

// blocks is content, which is either a list or a bare string.
type blocks []block

func (b *blocks) UnmarshalJSON(data []byte) error {
	if data[0] == '"' {
		*b = blocks{{Type: "text"}}
		return json.Unmarshal(data, &(*b)[0].Text)
	}
	return json.Unmarshal(data, (*[]block)(b))
}

func (b blocks) text() string {
	parts := make([]string, len(b))
	for i, block := range b {
		if parts[i] = block.Text; block.Type != "text" {
			parts[i] = "[" + block.Type + "]"
		}
	}
	return strings.Join(parts, "\n")
}
