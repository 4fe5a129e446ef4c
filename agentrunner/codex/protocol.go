package codex

import "encoding/json"

// `codex app-server generate-json-schema` prints the whole protocol.

var hello = json.RawMessage(`{"clientInfo":{"name":"operator","version":"1"},"capabilities":{"experimentalApi":true}}`)

// What Operator sends.
type (
	threadParams struct {
		ThreadID              string `json:"threadId,omitempty"`
		ExcludeTurns          bool   `json:"excludeTurns,omitempty"`
		HistoryMode           string `json:"historyMode,omitempty"`
		Cwd                   string `json:"cwd"`
		Model                 string `json:"model,omitempty"`
		ApprovalPolicy        string `json:"approvalPolicy"`
		ApprovalsReviewer     string `json:"approvalsReviewer"`
		Sandbox               string `json:"sandbox"`
		DeveloperInstructions string `json:"developerInstructions,omitempty"`
		Config                config `json:"config"`
	}
	config struct {
		Projects   map[string]project   `json:"projects"`
		Features   map[string]bool      `json:"features"`
		MCPServers map[string]mcpServer `json:"mcp_servers,omitempty"`
	}
	project struct {
		TrustLevel string `json:"trust_level"`
	}
	mcpServer struct {
		URL          string            `json:"url"`
		Headers      map[string]string `json:"http_headers"`
		ApprovalMode string            `json:"default_tools_approval_mode"`
		ToolTimeout  int               `json:"tool_timeout_sec"`
	}
	turnParams struct {
		ThreadID       string  `json:"threadId"`
		TurnID         string  `json:"turnId,omitempty"`
		ExpectedTurnID string  `json:"expectedTurnId,omitempty"`
		Input          []input `json:"input,omitempty"`
	}
	input struct {
		Type string `json:"type"`
		Text string `json:"text"`
	}
	approvalAnswer struct {
		Decision string `json:"decision"`
	}
	elicitationAnswer struct {
		Action  string   `json:"action"`
		Content struct{} `json:"content"`
	}
	questionAnswers struct {
		Answers map[string]questionAnswer `json:"answers"`
	}
	questionAnswer struct {
		Answers []string `json:"answers"`
	}
)

func textInput(text string) []input { return []input{{"text", text}} }

// What Codex sends.
type (
	threadReply struct {
		Thread                   struct{ ID, Path string }
		Model, ApprovalsReviewer string
		ApprovalPolicy           json.RawMessage
	}
	// notification has the fields of every notification that Operator reads.
	notification struct {
		ThreadID, ItemID, Delta string
		Item                    item
		Turn                    turnState
		TokenUsage              struct{ Total, Last tokens }
		Error                   turnError
		WillRetry               bool
		RequestID               json.RawMessage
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
	tokens struct{ InputTokens, OutputTokens int64 }
	item   struct {
		Type, ID, Status string

		Text    string
		Summary []string

		Command, Cwd, AggregatedOutput string
		ExitCode                       int

		Changes []change

		Server, Tool      string
		Arguments, Result json.RawMessage
		Error             struct{ Message string }

		Query, Path, Prompt string
	}
	change struct {
		Path, Diff string
		Kind       struct {
			Type     string
			MovePath string `json:"move_path"`
		}
	}
)
