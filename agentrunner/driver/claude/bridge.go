package claude

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"

	"operator/agentrunner/driver"
	"operator/agentrunner/driver/wire"
)

// Operator's MCP tools reach the CLI over its own pipe, with the handshake done while it starts.
// Over HTTP, connecting would make a first turn slower, and the CLI would hold the token.

// mcpHello has the version that the CLI asks for. With another, it shakes hands again.
const mcpHello = `{"protocolVersion":"2025-11-25","capabilities":{},"clientInfo":{"name":"claude-code","version":"1"}}`

// manifest is a server's handshake.
type manifest struct {
	Initialized json.RawMessage `json:"initializeResult"`
	Tools       json.RawMessage `json:"toolsListResult"`
}

// hosted is the settings of a server that Operator hosts.
type hosted struct {
	Timeout int64 `json:"timeout"`
}

// host adds a server to the request that initializes the CLI.
func (c *control) host(ctx context.Context, server *driver.MCPServer) {
	ask := func(method, params string) json.RawMessage {
		return relay(ctx, server, wire.Message{Version: "2.0", ID: wire.JSON(0), Method: method, Params: json.RawMessage(params)}).Result
	}
	c.Hosted = []string{server.Name}
	c.HostedSettings = map[string]hosted{server.Name: {wire.MCPTimeout.Milliseconds()}}
	c.Manifests = map[string]manifest{server.Name: {ask("initialize", mcpHello), ask("tools/list", "{}")}}
}

// bridge takes a message for Operator's server.
func (s *session) bridge(id string, body control) {
	var message wire.Message
	var params struct{ RequestID json.RawMessage }
	if s.spec.MCP == nil || body.HostedName != s.spec.MCP.Name || json.Unmarshal(body.Message, &message) != nil {
		s.respond(id, nil, fmt.Errorf("there is no server %q for this message", body.HostedName))
		return
	}
	respond := func(reply wire.Message) json.RawMessage {
		return wire.JSON(map[string]wire.Message{"mcp_response": reply})
	}
	if message.ID == nil {
		if message.Method == "notifications/cancelled" && json.Unmarshal(message.Params, &params) == nil {
			if cancel, ok := s.relayed.Load(string(params.RequestID)); ok {
				cancel.(context.CancelFunc)()
			}
		}
		s.respond(id, respond(wire.Message{Version: "2.0", ID: wire.JSON(0), Result: json.RawMessage("{}")}), nil)
		return
	}
	s.wake()
	cancelled, cancel := context.WithCancel(context.Background())
	s.relayed.Store(string(message.ID), cancel)
	s.serve(id, func(ctx context.Context) (json.RawMessage, error) {
		defer s.relayed.Delete(string(message.ID))
		defer context.AfterFunc(ctx, cancel)()
		defer cancel()
		return respond(relay(cancelled, s.spec.MCP, message)), nil
	})
}

// relay returns a server's response to a request.
func relay(ctx context.Context, server *driver.MCPServer, request wire.Message) wire.Message {
	response, err := exchange(ctx, server, request)
	if err != nil {
		return wire.Message{Version: "2.0", ID: request.ID, Error: &wire.Error{Code: -32603, Message: err.Error()}}
	}
	var result fields
	if request.Method == "tools/list" && json.Unmarshal(response.Result, &result) == nil && result != nil {
		// The model should know of these tools without a search.
		tools := field[[]fields](result, "tools")
		for _, tool := range tools {
			tool["_meta"] = json.RawMessage(`{"anthropic/alwaysLoad":true}`)
		}
		result["tools"] = wire.JSON(tools)
		response.Result = wire.JSON(result)
	}
	return response
}

// exchange is one request to a server that keeps no sessions.
func exchange(ctx context.Context, server *driver.MCPServer, request wire.Message) (response wire.Message, err error) {
	post, err := http.NewRequestWithContext(ctx, http.MethodPost, server.URL, bytes.NewReader(wire.JSON(request)))
	if err != nil {
		return response, err
	}
	post.Header = http.Header{"Authorization": {"Bearer " + server.Token}, "Content-Type": {"application/json"}, "Accept": {"application/json, text/event-stream"}}
	reply, err := http.DefaultClient.Do(post)
	if err != nil {
		return response, err
	}
	defer reply.Body.Close()
	body, err := io.ReadAll(reply.Body)
	for line := range bytes.Lines(body) {
		var message wire.Message
		if json.Unmarshal(bytes.TrimPrefix(line, []byte("data:")), &message) == nil && message.ID != nil && message.Method == "" {
			return message, nil
		}
	}
	if err == nil {
		err = fmt.Errorf("the server answered %s: %.200s", reply.Status, body)
	}
	return response, err
}
