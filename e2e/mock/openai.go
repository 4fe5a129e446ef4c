package mock

import (
	"crypto/rand"
	"encoding/json"
	"fmt"
	"net/http"
	"regexp"
	"strings"
	"time"

	"operator/agentrunner/demo/script"
)

type openAI struct {
	// direct has the namespace of each tool that the model may call itself. In code mode, which is
	// when it has one named exec, it reaches all others by a script.
	direct map[string]string
	header http.Header
}

// allowance is a prompt's line that sets how much of the account's five hours is used, in percent.
var allowance = regexp.MustCompile(`(?m)^allowance: (\d+)$`)

const usedHeader = "X-Codex-Primary-Used-Percent"

// ResetsAt is when an allowance is renewed, in Unix time.
const ResetsAt = 4_000_000_000

// partEnd, in a reply, ends a partial answer.
const partEnd = "¶"

func (o *openAI) read(body []byte) (*conversation, error) {
	var request struct {
		Input []struct {
			Type, Role      string
			Content, Output json.RawMessage
			Tools           []struct {
				Name  string
				Tools []struct{ Name string }
			}
		}
	}
	if err := json.Unmarshal(body, &request); err != nil {
		return nil, err
	}
	c := &conversation{}
	o.direct = map[string]string{}
	for _, item := range request.Input {
		for _, namespace := range item.Tools {
			for _, tool := range namespace.Tools {
				o.direct[tool.Name] = namespace.Name
			}
		}
		switch {
		case item.Type == "agent_message":
			c.fromAgent(item.Content)
		case strings.HasSuffix(item.Type, "_call_output"):
			c.result(scriptHeader.ReplaceAllString(strings.Join(texts(item.Output), "\n"), ""))
		case item.Role == "user":
			for _, text := range texts(item.Content) {
				c.user(text)
			}
		case item.Role == "assistant":
			c.model(strings.Join(texts(item.Content), ""))
		}
	}
	if used := allowance.FindStringSubmatch(c.prompt); used != nil {
		o.allow(used[1], ResetsAt)
	}
	return c, nil
}

func (o *openAI) allow(used string, resetsAt int64) {
	o.header.Set(usedHeader, used)
	o.header.Set("X-Codex-Primary-Window-Minutes", "300")
	o.header.Set("X-Codex-Primary-Reset-At", fmt.Sprint(resetsAt))
}

var scriptHeader = regexp.MustCompile(`^Script completed\n.*\nOutput:\n+`)

// fromAgent takes a subagent's task for its prompt.
func (c *conversation) fromAgent(content json.RawMessage) {
	var blocks []struct {
		Task string `json:"encrypted_content"`
	}
	_ = json.Unmarshal(content, &blocks)
	for _, block := range blocks {
		c.user(block.Task)
	}
}

func (o *openAI) refusal(r Refusal) object {
	if r.Spent {
		resetsAt := time.Now().Add(r.Wait).Unix()
		o.allow("100", resetsAt)
		return object{"error": object{"type": "usage_limit_reached", "resets_at": resetsAt}}
	}
	if o.header.Get(usedHeader) == "100" {
		return object{"error": object{"type": "usage_limit_reached", "resets_at": ResetsAt}}
	}
	return object{"error": object{"type": "mock_error", "message": r.message}}
}

func (o *openAI) reply(out stream, text func(func(string)), call *script.Step) {
	id := "resp_" + rand.Text()
	out.event("response.created", object{"response": object{"id": id}})
	if text != nil {
		var item object
		var whole strings.Builder
		open := func() {
			item = object{"type": "message", "id": "msg_" + rand.Text(), "role": "assistant", "content": []object{}}
			out.event("response.output_item.added", object{"item": item})
			whole.Reset()
		}
		end := func() {
			item["content"] = []object{{"type": "output_text", "text": whole.String()}}
			out.event("response.output_item.done", object{"item": item})
		}
		open()
		text(func(pieces string) {
			for i, piece := range strings.Split(pieces, partEnd) {
				if i > 0 {
					item["phase"] = "partial_answer"
					end()
					open()
				}
				whole.WriteString(piece)
				out.event("response.output_text.delta", object{"item_id": item["id"], "delta": piece})
			}
		})
		end()
	}
	if call != nil {
		item := o.call(call)
		item["call_id"] = "call_" + rand.Text()
		out.event("response.output_item.done", object{"item": item})
	}
	out.event("response.completed", object{"response": object{"id": id, "usage": object{
		"input_tokens": InputTokens, "output_tokens": OutputTokens, "total_tokens": InputTokens + OutputTokens,
	}}})
}

// call takes a patch as `call: apply_patch "JSON string"`, and an MCP tool by the name that Claude Code gives it.
func (o *openAI) call(step *script.Step) object {
	name, input, shown := step.Name, string(arguments(step)), ""
	switch step.Kind {
	case script.Run:
		// Without a long yield, Codex leaves a slow command running and moves on.
		name, input, shown = "exec_command", encode(object{"cmd": step.Text, "yield_time_ms": 30000}), ".output"
	case script.Write:
		name, input = "apply_patch", encode("*** Begin Patch\n*** Add File: "+step.Name+"\n+"+step.Text+"\n*** End Patch\n")
	}
	var patch string
	switch namespace, direct := o.direct[name]; {
	case direct:
		return object{"type": "function_call", "namespace": namespace, "name": name, "arguments": input}
	case o.direct["exec"] != "":
		code := fmt.Sprintf("// @exec: {\"yield_time_ms\": 600000}\ntext((await tools.%s(%s))%s)", name, input, shown)
		return object{"type": "custom_tool_call", "name": "exec", "input": code}
	case json.Unmarshal([]byte(input), &patch) == nil:
		return object{"type": "custom_tool_call", "name": name, "input": patch}
	}
	item := object{"type": "function_call", "name": name, "arguments": input}
	if server, tool, ok := mcpTool(name); ok {
		item["namespace"], item["name"] = "mcp__"+server, tool
	}
	return item
}

func mcpTool(name string) (server, tool string, ok bool) {
	if name, ok = strings.CutPrefix(name, "mcp__"); !ok {
		return "", "", false
	}
	return strings.Cut(name, "__")
}
