package mock

import (
	"bytes"
	"crypto/rand"
	"encoding/json"
	"net/http"
	"slices"
	"strings"

	"operator/agentrunner/demo/script"
)

type anthropic struct{}

const (
	// cutShort, called like a tool, ends a reply at its limit of tokens.
	cutShort = "max_tokens"
	// answerTool is how Claude Code takes an answer that has a schema.
	answerTool = "StructuredOutput"
)

func (anthropic) read(body []byte) (*conversation, error) {
	var request struct {
		Messages []struct {
			Role    string
			Content json.RawMessage
		}
		Tools []struct{ Name string }
	}
	if err := json.Unmarshal(body, &request); err != nil {
		return nil, err
	}
	c := &conversation{}
	for _, message := range request.Messages {
		var blocks []struct {
			Type, Text string
			Content    json.RawMessage
		}
		if message.Content[0] == '"' {
			message.Content = json.RawMessage(`[{"type":"text","text":` + string(message.Content) + `}]`)
		}
		if err := json.Unmarshal(message.Content, &blocks); err != nil {
			return nil, err
		}
		for _, block := range blocks {
			switch {
			case block.Type == "tool_result":
				text, _, _ := strings.Cut(strings.Join(texts(block.Content), "\n"), "<system-reminder>")
				c.result(strings.TrimSpace(text))
			case block.Type != "text":
			case strings.HasPrefix(block.Text, "<system-reminder>\nOutput token limit hit"):
				c.result("go on")
			case message.Role == "user":
				c.user(block.Text)
			case message.Role == "assistant":
				c.model(block.Text)
			}
		}
	}
	if slices.ContainsFunc(request.Tools, func(tool struct{ Name string }) bool { return tool.Name == answerTool }) {
		var answer bytes.Buffer
		if spoken, action := c.next(); action == nil && len(spoken) == 1 && json.Compact(&answer, []byte(spoken[0].Text)) == nil {
			c.prompt = "call: " + answerTool + " " + answer.String()
		}
	}
	return c, nil
}

func (anthropic) refusal(r Refusal) object {
	kind := "api_error"
	switch r.Status {
	case http.StatusBadRequest:
		kind = "invalid_request_error"
	case http.StatusUnauthorized:
		kind = "authentication_error"
	case http.StatusTooManyRequests:
		kind = "rate_limit_error"
	}
	return object{"type": "error", "error": object{"type": kind, "message": r.message}}
}

func (anthropic) reply(out stream, text func(func(string)), call *script.Step) {
	out.event("message_start", object{"message": object{
		"id": "msg_" + rand.Text(), "type": "message", "role": "assistant", "model": "claude-sonnet-4-5", "content": []object{},
		"usage": object{"input_tokens": InputTokens, "output_tokens": 0},
	}})
	index, stop := 0, "end_turn"
	if text != nil {
		out.event("content_block_start", object{"index": 0, "content_block": object{"type": "text", "text": ""}})
		text(func(piece string) {
			out.event("content_block_delta", object{"index": 0, "delta": object{"type": "text_delta", "text": piece}})
		})
		out.event("content_block_stop", object{"index": 0})
		index++
	}
	if call != nil && call.Name == cutShort {
		stop = cutShort
	} else if call != nil {
		name, input := call.Name, string(arguments(call))
		switch call.Kind {
		case script.Write:
			name, input = "Write", encode(object{"file_path": call.Name, "content": call.Text + "\n"})
		case script.Run:
			name, input = "Bash", encode(object{"command": call.Text})
		}
		out.event("content_block_start", object{"index": index, "content_block": object{
			"type": "tool_use", "id": "toolu_" + rand.Text(), "name": name, "input": object{},
		}})
		out.event("content_block_delta", object{"index": index, "delta": object{"type": "input_json_delta", "partial_json": input}})
		out.event("content_block_stop", object{"index": index})
		stop = "tool_use"
	}
	out.event("message_delta", object{"delta": object{"stop_reason": stop}, "usage": object{"output_tokens": OutputTokens}})
	out.event("message_stop", object{})
}
