package mock

import (
	"crypto/rand"
	"encoding/json"
	"strings"

	"operator/agentrunner/demo/script"
)

type openAI struct{}

func (openAI) read(body []byte) (*conversation, error) {
	var request struct {
		Input []struct {
			Type, Role      string
			Content, Output json.RawMessage
		}
	}
	if err := json.Unmarshal(body, &request); err != nil {
		return nil, err
	}
	c := &conversation{}
	for _, item := range request.Input {
		switch {
		case strings.HasSuffix(item.Type, "_call_output"):
			c.result(strings.Join(texts(item.Output), "\n"))
		case item.Role == "user":
			for _, text := range texts(item.Content) {
				c.user(text)
			}
		case item.Role == "assistant":
			c.model(strings.Join(texts(item.Content), ""))
		}
	}
	return c, nil
}

func (openAI) refusal(_ int, message string) object {
	return object{"error": object{"type": "mock_error", "message": message}}
}

func (openAI) reply(out stream, text func(func(string)), call *script.Step) {
	id := "resp_" + rand.Text()
	out.event("response.created", object{"response": object{"id": id}})
	if text != nil {
		item := object{"type": "message", "id": "msg_" + rand.Text(), "role": "assistant", "content": []object{}}
		out.event("response.output_item.added", object{"item": item})
		var whole strings.Builder
		text(func(piece string) {
			whole.WriteString(piece)
			out.event("response.output_text.delta", object{"item_id": item["id"], "delta": piece})
		})
		item["content"] = []object{{"type": "output_text", "text": whole.String()}}
		out.event("response.output_item.done", object{"item": item})
	}
	if call != nil {
		item := openAICall(call)
		item["call_id"] = "call_" + rand.Text()
		out.event("response.output_item.done", object{"item": item})
	}
	out.event("response.completed", object{"response": object{"id": id, "usage": object{
		"input_tokens": InputTokens, "output_tokens": OutputTokens, "total_tokens": InputTokens + OutputTokens,
	}}})
}

// openAICall takes a patch as `call: apply_patch "JSON string"`, and an MCP
// tool by the name that Claude Code gives it.
func openAICall(call *script.Step) object {
	var patch string
	switch {
	case call.Kind == script.Run:
		// Without a long yield, Codex leaves a slow command running and moves on.
		return object{"type": "function_call", "name": "exec_command", "arguments": encode(object{"cmd": call.Text, "yield_time_ms": 30000})}
	case call.Kind == script.Write:
		patch = "*** Begin Patch\n*** Add File: " + call.Name + "\n+" + call.Text + "\n*** End Patch\n"
	case json.Unmarshal(arguments(call), &patch) != nil:
		item := object{"type": "function_call", "name": call.Name, "arguments": string(arguments(call))}
		if server, tool, ok := mcpTool(call.Name); ok {
			item["namespace"], item["name"] = "mcp__"+server, tool
		}
		return item
	}
	return object{"type": "custom_tool_call", "name": "apply_patch", "input": patch}
}

func mcpTool(name string) (server, tool string, ok bool) {
	if name, ok = strings.CutPrefix(name, "mcp__"); !ok {
		return "", "", false
	}
	return strings.Cut(name, "__")
}
