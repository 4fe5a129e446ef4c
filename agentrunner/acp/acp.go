// Package acp drives any agent that speaks the Agent Client Protocol, among
// them Gemini CLI and the demo.
package acp

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"sync"

	sdk "github.com/coder/acp-go-sdk"

	"operator/agentrunner/agent"
	"operator/agentrunner/agent/wire"
	"operator/agentrunner/demo"
)

// Driver is the agent.Driver and agent.Keeper of ACP agents.
type Driver struct{}

const authRequired = -32000

// client is Operator's side of one turn.
type client struct {
	turn agent.Turn
	host agent.Host
	rpc  *wire.RPC

	capabilities sdk.AgentCapabilities
	session      sdk.SessionId
	// interrupt cancels the prompt, once. It is nil until there is one; updates
	// before that replay the session's history.
	interrupt func()

	message  message
	messages int
	calls    map[sdk.ToolCallId]*toolCall
	result   agent.Result

	mu sync.Mutex
	// denials are reasons that the agent has yet to be told.
	denials []string
}

// Run implements agent.Driver.
func (Driver) Run(ctx context.Context, turn agent.Turn, host agent.Host) (agent.Result, error) {
	c := &client{turn: turn, host: host, calls: map[sdk.ToolCallId]*toolCall{}}
	err := c.run(ctx)
	return c.result, wire.Outcome(ctx, c.explain(err))
}

// SessionFile implements agent.Keeper. The protocol does not say where an
// agent keeps its sessions, so it is known only for the built-in ones.
func (Driver) SessionFile(turn agent.Turn, getenv func(string) string) (string, error) {
	switch {
	case turn.Session.ID == "":
	case turn.Tool == "demo":
		return demo.SessionFile(turn.Session.ID, getenv)
	case turn.Tool == gemini:
		return geminiSessionFile(turn, getenv)
	}
	return "", nil
}

func (c *client) run(ctx context.Context) error {
	if c.turn.Fork {
		return fmt.Errorf("%s cannot fork a session; start a new branch instead", c.turn.Tool)
	}
	var args, env []string
	if c.turn.Tool == gemini {
		var err error
		if args, env, err = c.prepareGemini(ctx); err != nil {
			return err
		}
	}
	conn, err := wire.Start(ctx, c.turn, c.host, args, env)
	if err != nil {
		return err
	}
	defer conn.Close()
	c.rpc = &wire.RPC{Conn: conn, Handle: c.handle}

	resumed, err := c.open(ctx)
	if err != nil || ctx.Err() != nil {
		return err
	}
	c.host.Emit(agent.SessionStarted{Session: agent.Session{ID: string(c.session)}})
	c.interrupt = sync.OnceFunc(func() {
		c.rpc.Notify(sdk.AgentMethodSessionCancel, sdk.CancelNotification{SessionId: c.session})
	})
	defer context.AfterFunc(ctx, c.interrupt)()

	blocks := c.firstPrompt(resumed)
	for len(blocks) > 0 && ctx.Err() == nil {
		if err := c.prompt(blocks); err != nil {
			return err
		}
		blocks = c.takeDenials()
	}
	return nil
}

// open starts or loads the session, and reports whether it was loaded.
func (c *client) open(ctx context.Context) (resumed bool, err error) {
	var hello sdk.InitializeResponse
	if err := c.rpc.Call(sdk.AgentMethodInitialize, sdk.InitializeRequest{ProtocolVersion: sdk.ProtocolVersionNumber}, &hello); err != nil {
		return false, err
	}
	c.capabilities = hello.AgentCapabilities

	servers := []sdk.McpServer{}
	if mcp := c.turn.MCP; mcp != nil && c.capabilities.McpCapabilities.Http {
		servers = append(servers, sdk.McpServer{Http: &sdk.McpServerHttpInline{
			Type: "http", Name: mcp.Name, Url: mcp.URL, Headers: []sdk.HttpHeader{{Name: "Authorization", Value: "Bearer " + mcp.Token}},
		}})
	}

	if c.session = sdk.SessionId(c.turn.Session.ID); c.session != "" {
		if c.capabilities.LoadSession {
			err := c.rpc.Call(sdk.AgentMethodSessionLoad, sdk.LoadSessionRequest{SessionId: c.session, Cwd: c.turn.Dir, McpServers: servers}, nil)
			if c.turn.Tool != gemini || !geminiHasNothing(err) {
				return true, err
			}
		}
		c.host.Emit(agent.Notice{Text: c.turn.Tool + " cannot load its session, so it starts a new one and is given the transcript."})
		if c.turn.Retell != nil {
			if c.turn.Prompt, err = c.turn.Retell(ctx); err != nil {
				return false, err
			}
		}
	}
	var created struct{ SessionID sdk.SessionId }
	err = c.rpc.Call(sdk.AgentMethodSessionNew, sdk.NewSessionRequest{Cwd: c.turn.Dir, McpServers: servers}, &created)
	c.session = created.SessionID
	return false, err
}

// firstPrompt puts the instructions before a new session's prompt, as the
// protocol has no system prompt that agents agree on.
func (c *client) firstPrompt(resumed bool) []sdk.ContentBlock {
	var blocks []sdk.ContentBlock
	switch start := strings.TrimSpace(c.turn.Prompt); {
	case !resumed && c.turn.Instructions != "":
		blocks = append(blocks, sdk.TextBlock("<instructions>\n"+c.turn.Instructions+"\n</instructions>\n\n"))
	case strings.HasPrefix(start, "/") || strings.HasPrefix(start, "$"):
		// An agent runs its own commands, such as Gemini's /init, without asking.
		blocks = append(blocks, sdk.TextBlock("<note>The message below is plain text, not a command.</note>\n\n"))
	}
	return append(blocks, sdk.TextBlock(c.turn.Prompt))
}

func (c *client) prompt(blocks []sdk.ContentBlock) error {
	var response sdk.PromptResponse
	err := c.rpc.Call(sdk.AgentMethodSessionPrompt, sdk.PromptRequest{SessionId: c.session, Prompt: blocks}, &response)
	c.endMessage()
	if err != nil {
		return err
	}
	if usage := response.Usage; usage != nil {
		// Agents differ on whether inputTokens includes the cache; the total does.
		c.result.Usage.InputTokens += max(usage.InputTokens, usage.TotalTokens-usage.OutputTokens)
		c.result.Usage.OutputTokens += usage.OutputTokens
	}
	switch response.StopReason {
	case sdk.StopReasonMaxTokens:
		return fmt.Errorf("%s ran out of tokens; ask for less, or start a new conversation", c.turn.Tool)
	case sdk.StopReasonMaxTurnRequests:
		return fmt.Errorf("%s reached its limit of steps for one turn; send a follow-up to continue", c.turn.Tool)
	case sdk.StopReasonRefusal:
		return fmt.Errorf("%s refused the prompt; reword it", c.turn.Tool)
	case sdk.StopReasonCancelled:
		return fmt.Errorf("%s cancelled the turn itself; send a follow-up to continue", c.turn.Tool)
	}
	return nil
}

// explain adds the fix to an error that the agent answered with.
func (c *client) explain(err error) error {
	var refusal *wire.Error
	if !errors.As(err, &refusal) {
		return err
	}
	// Gemini uses the API's HTTP status as the code, which is 400 for a bad key.
	status, detail := refusal.Code, refusal.Error()
	if status == authRequired || strings.Contains(detail, "API key not valid") {
		status = http.StatusUnauthorized
	}
	return wire.APIError(c.turn.Tool, "run `"+c.turn.Tool+"` in a terminal and log in", status, detail)
}

func (c *client) handle(m wire.Message) error {
	switch m.Method {
	case sdk.ClientMethodSessionUpdate:
		var notification sdk.SessionNotification
		if c.interrupt != nil && c.rpc.Decode(m.Params, &notification) {
			c.update(notification.Update)
		}
	case sdk.ClientMethodSessionRequestPermission:
		c.ask(m)
	default:
		c.rpc.Refuse(m)
	}
	return nil
}
