package mock

import (
	"bytes"

	"operator/agentrunner/demo/script"
)

// forOpencode renames a step's tool if the request is opencode's, which shares Claude Code's API but not its tools.
func forOpencode(body []byte, step *script.Step) {
	if step == nil || !bytes.Contains(body, []byte(`"name":"webfetch"`)) {
		return
	}
	switch server, tool, isMCP := mcpTool(step.Name); {
	case step.Kind == script.Write:
		*step = script.Step{Kind: script.Call, Name: "write", Text: encode(object{"filePath": step.Name, "content": step.Text + "\n"})}
	case step.Kind == script.Run:
		*step = script.Step{Kind: script.Call, Name: "bash", Text: encode(object{"command": step.Text})}
	case isMCP:
		step.Name = server + "_" + tool
	}
}
