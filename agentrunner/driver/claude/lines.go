package claude

import (
	"cmp"
	"encoding/json"
	"strings"
)

// What Claude Code sends. Every line has a header; its type selects the rest.
type (
	header struct {
		Type    string `json:"type"`
		Subtype string `json:"subtype"`
	}
	lifecycleLine struct {
		UUID  string `json:"command_uuid"`
		State string
	}
	statusLine struct {
		Mode          string `json:"permissionMode"`
		CompactResult string `json:"compact_result"`
		CompactError  string `json:"compact_error"`
	}
	compactLine struct {
		Metadata struct {
			After int64 `json:"post_tokens"`
		} `json:"compact_metadata"`
	}
	informationLine struct {
		Content, Level string
		Stops          bool                    `json:"prevent_continuation"`
		Prompt         struct{ Reason string } `json:"prompt_submit_outcome"`
	}
	hookLine struct {
		Name     string `json:"hook_name"`
		Event    string `json:"hook_event"`
		ExitCode int    `json:"exit_code"`

		Outcome, Output, Stderr string
	}
	taskLine struct {
		ID         string `json:"task_id"`
		Call       string `json:"tool_use_id"`
		Kind       string `json:"task_type"`
		Background *bool  `json:"is_backgrounded"`
		OutputFile string `json:"output_file"`
		Patch      struct {
			Background bool `json:"is_backgrounded"`
		}
		// Ambient marks the CLI's own housekeeping.
		Ambient bool

		Description, Status, Summary string
	}
	limitLine struct {
		Info struct {
			Status, RateLimitType string
			ResetsAt              float64
			// Utilization is a fraction.
			Utilization    *float64
			IsUsingOverage bool
		} `json:"rate_limit_info"`
	}
	initLine struct {
		Mode      string                `json:"permissionMode"`
		SessionID string                `json:"session_id"`
		Model     string                `json:"model"`
		Memory    struct{ Auto string } `json:"memory_paths"`
	}
	hookInput struct {
		Event          string `json:"hook_event_name"`
		TranscriptPath string `json:"transcript_path"`
		// AgentID is set within a subagent.
		AgentID string `json:"agent_id"`

		ToolName  string          `json:"tool_name"`
		ToolUseID string          `json:"tool_use_id"`
		ToolInput json.RawMessage `json:"tool_input"`
		Server    origin          `json:"mcp_server"`

		FilePath   string `json:"file_path"`
		MemoryType string `json:"memory_type"`
		Source     string `json:"source"`
	}
	hooksListing struct {
		Hooks []struct{ Event, Source string }
	}
	retryLine struct {
		Attempt    int     `json:"attempt"`
		MaxRetries int     `json:"max_retries"`
		Status     int     `json:"error_status"`
		Delay      float64 `json:"retry_delay_ms"`
		Error      string  `json:"error"`
		Limit      *struct {
			ResetsAt float64 `json:"resets_at"`
		} `json:"usage_limit"`
	}
	streamLine struct {
		Parent string `json:"parent_tool_use_id"`
		Event  struct {
			Delta struct {
				Text, Thinking string
				StopReason     string `json:"stop_reason"`
			}
			// Message begins a reply, and Usage ends it.
			Message struct {
				ID    string
				Usage *tokens
			}
			Usage *tokens
		}
	}
	messageLine struct {
		UUID string
		// Parent is set on the lines of a subagent.
		Parent string `json:"parent_tool_use_id"`
		// IsReplay marks the echo of a command.
		IsReplay bool
		Outcome  struct{ Kind string } `json:"local_command_outcome"`
		// Error marks a message that the CLI made up to report a failure.
		Error   string
		Message struct {
			ID, Model string
			Content   blocks
			Usage     *tokens
		}
	}
	// tokens is the usage of one reply of the model.
	tokens struct {
		Input      int64 `json:"input_tokens"`
		CacheRead  int64 `json:"cache_read_input_tokens"`
		CacheWrite int64 `json:"cache_creation_input_tokens"`
		Output     int64 `json:"output_tokens"`
	}
	resultLine struct {
		Subtype    string
		Turns      int                                      `json:"num_turns"`
		Structured json.RawMessage                          `json:"structured_output"`
		Totals     map[string]struct{ ContextWindow int64 } `json:"modelUsage"`
		TotalCost  float64                                  `json:"total_cost_usd"`
		IsError    bool                                     `json:"is_error"`
		Status     int                                      `json:"api_error_status"`
		Result     string                                   `json:"result"`
		Errors     []string                                 `json:"errors"`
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

	Source *picture
	// ToolName is a tool that ToolSearch found.
	ToolName string `json:"tool_name"`
}

// picture is the source of a block, which has Data only if it is an image's.
type picture source

func (p *picture) UnmarshalJSON(data []byte) error {
	_ = json.Unmarshal(data, (*source)(p)) // other blocks have other shapes
	return nil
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
			parts[i] = cmp.Or(block.ToolName, "["+block.Type+"]")
		}
	}
	return strings.Join(parts, "\n")
}
