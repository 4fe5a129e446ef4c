package mock

import (
	"encoding/json"
	"fmt"
	"net/http"
	"strings"

	"operator/agentrunner/demo/script"
)

type gemini struct{}

func (gemini) read(body []byte) (*conversation, error) {
	var request struct {
		Contents []struct {
			Role  string
			Parts []struct {
				Text             string
				FunctionResponse *struct {
					Response struct{ Output, Error string }
				}
			}
		}
	}
	if err := json.Unmarshal(body, &request); err != nil {
		return nil, err
	}
	c := &conversation{}
	for _, content := range request.Contents {
		var said strings.Builder
		for _, part := range content.Parts {
			switch {
			case part.FunctionResponse != nil:
				c.result(part.FunctionResponse.Response.Output + part.FunctionResponse.Response.Error)
			case content.Role == "user":
				c.user(part.Text)
			default:
				said.WriteString(part.Text)
			}
		}
		if said.Len() > 0 {
			c.model(said.String())
		}
	}
	return c, nil
}

func (gemini) refusal(r Refusal) object {
	if r.Spent {
		return object{"error": object{"code": r.Status, "status": "RESOURCE_EXHAUSTED", "message": "You exceeded your current quota.",
			"details": []object{{"@type": "type.googleapis.com/google.rpc.RetryInfo", "retryDelay": fmt.Sprintf("%.0fs", r.Wait.Seconds())}}}}
	}
	return object{"error": object{"code": r.Status, "message": r.message}}
}

func (gemini) reply(out stream, text func(func(string)), call *script.Step) {
	if text != nil {
		text(func(piece string) {
			out.data(object{"candidates": []object{{"content": geminiContent(object{"text": piece})}}})
		})
	}
	last := object{"text": ""}
	if call != nil {
		var args any = arguments(call)
		name := call.Name
		switch call.Kind {
		case script.Write:
			name, args = "write_file", object{"file_path": call.Name, "content": call.Text + "\n"}
		case script.Run:
			name, args = "run_shell_command", object{"command": call.Text}
		}
		if server, tool, ok := mcpTool(name); ok {
			name = "mcp_" + server + "_" + tool
		}
		last = object{"functionCall": object{"name": name, "args": args}}
	}
	out.data(geminiEnd(last))
}

// geminiAside answers the CLI's own small calls, such as counting tokens.
func geminiAside(w http.ResponseWriter) {
	answer := geminiEnd(object{"text": "{}"})
	answer["totalTokens"] = InputTokens
	writeJSON(w, http.StatusOK, answer)
}

func geminiContent(part object) object {
	return object{"role": "model", "parts": []object{part}}
}

func geminiEnd(part object) object {
	return object{
		"candidates": []object{{"content": geminiContent(part), "finishReason": "STOP"}},
		"usageMetadata": object{
			"promptTokenCount": InputTokens, "candidatesTokenCount": OutputTokens, "totalTokenCount": InputTokens + OutputTokens,
		},
	}
}
