package claude

import (
	"encoding/json"
)

// What Operator sends.
type (
	userLine struct {
		Type    string      `json:"type"`
		UUID    string      `json:"uuid"`
		Message userMessage `json:"message"`
		// ClientComposed keeps @paths and /commands in the prompt from taking effect.
		ClientComposed bool `json:"client_composed"`
	}
	userMessage struct {
		Role    string `json:"role"`
		Content []part `json:"content"`
	}
	part struct {
		Type   string  `json:"type"`
		Text   string  `json:"text,omitempty"`
		Source *source `json:"source,omitempty"`
	}
	source struct {
		Type      string `json:"type"`
		MediaType string `json:"media_type"`
		Data      []byte `json:"data"`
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
		Subtype   string          `json:"subtype"`
		RequestID string          `json:"request_id"`
		Response  json.RawMessage `json:"response,omitempty"`
		Error     string          `json:"error,omitempty"`
	}
	verdict struct {
		Behavior     string          `json:"behavior"`
		UpdatedInput json.RawMessage `json:"updatedInput,omitempty"`
		Message      string          `json:"message,omitempty"`
	}
	// callback subscribes to a hook's event.
	callback struct {
		Matcher   string   `json:"matcher,omitempty"`
		IDs       []string `json:"hookCallbackIds"`
		Timeout   int      `json:"timeout"`
		OnFailure string   `json:"onFailure"`
	}
	hookOutput struct {
		Decision string        `json:"decision,omitempty"`
		Specific *hookDecision `json:"hookSpecificOutput,omitempty"`
	}
	hookDecision struct {
		Event    string `json:"hookEventName"`
		Decision string `json:"permissionDecision"`
		Reason   string `json:"permissionDecisionReason,omitempty"`
	}
	// settings beat the user's and the project's, and their lists add to those.
	settings struct {
		Permissions       *ruleLists              `json:"permissions,omitempty"`
		Sandbox           *sandbox                `json:"sandbox,omitempty"`
		Env               map[string]string       `json:"env,omitempty"`
		Excludes          []string                `json:"claudeMdExcludes,omitempty"`
		AllProjectServers *bool                   `json:"enableAllProjectMcpServers,omitempty"`
		Plugins           map[string]pluginConfig `json:"pluginConfigs,omitempty"`
		// Effort is null to take an earlier one away.
		Effort json.RawMessage `json:"effortLevel,omitempty"`
	}
	ruleLists struct {
		Ask  []string `json:"ask"`
		Deny []string `json:"deny,omitempty"`
	}
	sandbox struct {
		AutoAllow bool  `json:"autoAllowBashIfSandboxed"`
		Enabled   *bool `json:"enabled,omitempty"`
	}
	pluginConfig struct {
		Options map[string]string `json:"options"`
	}
)

// control is the body of a control request in either direction.
type control struct {
	Subtype            string                `json:"subtype"`
	AppendSystemPrompt string                `json:"appendSystemPrompt,omitempty"`
	CancelQueued       bool                  `json:"cancel_queued,omitempty"`
	Snapshot           *bool                 `json:"systemPromptSnapshot,omitempty"`
	Hooks              map[string][]callback `json:"hooks,omitempty"`
	Agents             map[string]fields     `json:"agents,omitempty"`
	Settings           *settings             `json:"settings,omitempty"`
	Schema             fields                `json:"jsonSchema,omitempty"`
	SubagentText       bool                  `json:"forwardSubagentText,omitempty"`
	// SpareTasks keeps an interrupt from ending the background tasks.
	SpareTasks bool   `json:"perTaskStopAffordance,omitempty"`
	TaskID     string `json:"task_id,omitempty"`
	Model      string `json:"model,omitempty"`
	Mode       string `json:"mode,omitempty"`
	// Brief leaves out of get_usage what takes a scan of the sessions, and Detached lets later messages overtake it.
	Brief    bool `json:"skip_behaviors,omitempty"`
	Detached bool `json:"detached,omitempty"`

	Hosted         []string            `json:"sdkMcpServers,omitempty"`
	HostedSettings map[string]hosted   `json:"sdkMcpServerConfigs,omitempty"`
	Manifests      map[string]manifest `json:"sdkMcpServerManifests,omitempty"`

	HostedName string `json:"server_name,omitempty"`
	ServerName string `json:"mcp_server_name,omitempty"`
	// Message is the text of a form, or a message for a server that Operator hosts.
	Message json.RawMessage `json:"message,omitempty"`
	URL     string          `json:"url,omitempty"`
	Form    json.RawMessage `json:"requested_schema,omitempty"`

	ToolName  string          `json:"tool_name,omitempty"`
	ToolUseID string          `json:"tool_use_id,omitempty"`
	Input     json.RawMessage `json:"input,omitempty"`
	Server    origin          `json:"mcp_server,omitzero"`
	// Reason is why the CLI asks, and Approvable is false if it wants a person to answer.
	Reason     string `json:"decision_reason,omitempty"`
	Approvable *bool  `json:"classifier_approvable,omitempty"`
}

// origin names an MCP tool's server, and the kind of configuration that has it.
type origin struct{ Name, Source string }
