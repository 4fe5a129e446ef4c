package codex

import (
	"encoding/json"

	"operator/agentrunner/driver/wire"
)

// `codex app-server generate-json-schema` prints the whole protocol.

func hello() json.RawMessage {
	return json.RawMessage(`{"clientInfo":{"name":"operator","version":"1"},"capabilities":{"experimentalApi":true,"optOutNotificationMethods":` +
		string(wire.JSON(ignored)) + `}}`)
}

// What Operator sends.
type (
	threadParams struct {
		ThreadID              string `json:"threadId,omitempty"`
		ExcludeTurns          bool   `json:"excludeTurns,omitempty"`
		LastTurnID            string `json:"lastTurnId,omitempty"`
		HistoryMode           string `json:"historyMode,omitempty"`
		Cwd                   string `json:"cwd"`
		Model                 string `json:"model,omitempty"`
		ApprovalPolicy        string `json:"approvalPolicy"`
		ApprovalsReviewer     string `json:"approvalsReviewer"`
		Sandbox               string `json:"sandbox,omitempty"`
		Permissions           string `json:"permissions,omitempty"`
		DeveloperInstructions string `json:"developerInstructions,omitempty"`
		Config                table  `json:"config"`
	}
	configReadParams struct {
		IncludeLayers bool `json:"includeLayers"`
	}
	mcpServer struct {
		URL          string            `json:"url"`
		Headers      map[string]string `json:"http_headers"`
		ApprovalMode string            `json:"default_tools_approval_mode"`
		ToolTimeout  int               `json:"tool_timeout_sec"`
		OmitFrom     []string          `json:"omit_tools_from"`
	}
	turnParams struct {
		ThreadID       string                  `json:"threadId"`
		TurnID         string                  `json:"turnId,omitempty"`
		ExpectedTurnID string                  `json:"expectedTurnId,omitempty"`
		Input          []input                 `json:"input,omitzero"`
		MessageID      string                  `json:"clientUserMessageId,omitempty"`
		ProcessID      string                  `json:"processId,omitempty"`
		Schema         json.RawMessage         `json:"outputSchema,omitempty"`
		Mode           *mode                   `json:"collaborationMode,omitempty"`
		Context        map[string]contextEntry `json:"additionalContext,omitempty"`
	}
	mode struct {
		Mode     string `json:"mode"`
		Settings struct {
			Model  string `json:"model"`
			Effort string `json:"reasoning_effort,omitempty"`
		} `json:"settings"`
	}
	skillsParams struct {
		Cwds []string `json:"cwds"`
	}
	contextEntry struct {
		Kind  string `json:"kind"`
		Value string `json:"value"`
	}
	input struct {
		Type string `json:"type"`
		Text string `json:"text,omitempty"`
		URL  string `json:"url,omitempty"`
		Name string `json:"name,omitempty"`
		Path string `json:"path,omitempty"`
	}
	approvalAnswer struct {
		Decision string `json:"decision"`
	}
	questionAnswers struct {
		Answers map[string]questionAnswer `json:"answers"`
	}
	questionAnswer struct {
		Answers []string `json:"answers"`
	}
)

func textInput(text string) []input { return []input{{Type: "text", Text: text}} }

// What Codex sends.
type (
	threadReply struct {
		Thread                   struct{ ID, Path string }
		Model, ApprovalsReviewer string
		ApprovalPolicy           json.RawMessage
	}
	// notification has the fields of every notification that Operator reads.
	notification struct {
		raw json.RawMessage

		ThreadID, TurnID, ItemID, Delta string
		Item                            item
		Turn                            turnState
		RequestID                       json.RawMessage
		Plan                            []struct{ Step, Status string }
		TokenUsage                      struct {
			Total, Last        tokens
			ModelContextWindow int64
		}
		RateLimits struct {
			LimitName          string
			Primary, Secondary *window
		}
		Run struct {
			EventName, Status string
			Entries           []struct{ Kind, Text string }
		}

		Error     turnError
		WillRetry bool

		Message, Summary, Details, FromModel, ToModel string
	}
	window struct {
		UsedPercent                  float64
		ResetsAt, WindowDurationMins int64
	}
	turnState struct {
		ID, Status string
		Error      turnError
	}
	turnError struct {
		Message, AdditionalDetails string
		// CodexErrorInfo is a name, or an object with one key that holds an HTTP status.
		CodexErrorInfo json.RawMessage
	}
	tokens struct{ InputTokens, OutputTokens, TotalTokens int64 }
	item   struct {
		Type, ID, Status string

		Text, Phase, Delivery, ClientID string
		Summary                         []string
		Fragments                       []struct{ Text string }
		Questions                       []struct {
			Title   string
			Options []string
		}

		Kind, AgentThreadID, AgentPath string

		Command, Cwd, AggregatedOutput string
		ExitCode                       int

		Changes []change

		Server, Tool      string
		Arguments, Result json.RawMessage
		Error             struct{ Message string }

		Query, Path, Prompt, RevisedPrompt, SavedPath string
		DurationMs                                    int64
		Action                                        struct{ URL string }
	}
	change struct {
		Path, Diff string
		Kind       struct {
			Type     string
			MovePath string `json:"move_path"`
		}
	}
)
