package codex

import (
	"cmp"
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	"operator/agentrunner/driver"
	"operator/agentrunner/driver/wire"
	"operator/store/transcript"
)

// call is a tool call in progress.
type call struct {
	transcript.Call
	id string
	// by is the thread that made it, and subagent the one that it stands for, if any.
	by, subagent *thread
	// shown is the last turn in which it was reported.
	shown  *turn
	output string
	// task is true once it has outlived its turn, and due while its output waits to be reported.
	task, due bool
	// cancelled is true once it has been told to end. A dropped one ends with its turn, which is no news.
	cancelled, dropped bool
}

// tools describes each kind of item that is a tool call.
var tools = map[string]func(*client, item) transcript.Call{
	"commandExecution": func(_ *client, it item) transcript.Call { return commandCall(it.Command, it.Cwd) },
	"fileChange":       func(c *client, it item) transcript.Call { return c.editCall(c.life, it.Changes) },
	"mcpToolCall":      func(_ *client, it item) transcript.Call { return mcpCall(it.Server, it.Tool, it.Arguments) },
	"webSearch": func(_ *client, it item) transcript.Call {
		return transcript.Call{Name: "web_search", Action: transcript.ActionFetch, Target: cmp.Or(it.Action.URL, it.Query)}
	},
	"imageView": func(_ *client, it item) transcript.Call {
		return transcript.Call{Name: "view_image", Action: transcript.ActionRead, Target: it.Path}
	},
	"imageGeneration": func(_ *client, it item) transcript.Call {
		return transcript.Call{Name: "image_gen", Action: transcript.ActionOther, Target: it.SavedPath, Input: it.RevisedPrompt}
	},
	"collabAgentToolCall": func(_ *client, it item) transcript.Call {
		return transcript.Call{Name: it.Tool, Action: transcript.ActionOther, Input: it.Prompt}
	},
	"sleep": func(_ *client, it item) transcript.Call {
		return transcript.Call{Name: "sleep", Action: transcript.ActionOther, Target: (time.Duration(it.DurationMs) * time.Millisecond).String()}
	},
}

func (c *client) call(id string) *call {
	if i := slices.IndexFunc(c.calls, func(open *call) bool { return open.id == id }); i >= 0 {
		return c.calls[i]
	}
	return nil
}

// show reports a call once in each turn that has news of it, and returns its id.
func (c *client) show(open *call) string {
	if open.shown != c.turn || c.turn == nil {
		open.shown = c.turn
		c.host.Emit(driver.ToolCall{ID: open.id, Call: open.Call, Parent: c.parent(open.by)})
	}
	return open.id
}

func (c *client) startCall(by *thread, it item) *call {
	open := c.call(it.ID)
	if open == nil {
		open = &call{id: it.ID, by: by}
		c.calls = append(c.calls, open)
	}
	if open.Call, open.shown = tools[it.Type](c, it), nil; c.turn != nil {
		c.show(open)
	}
	if by.work != nil {
		c.printed(by.work, open.Summary()+"\n")
	}
	return open
}

func (c *client) output(id, text string) {
	open := c.call(id)
	if open == nil || open.dropped {
		return
	}
	if c.printed(open, text); !open.task && c.turn != nil {
		c.host.Emit(driver.ToolOutput{ID: c.show(open), Text: text})
	}
}

func (c *client) endCall(by *thread, it item) {
	open := c.call(it.ID)
	// These have no details until they end.
	if open == nil || it.Type == "webSearch" || it.Type == "imageGeneration" {
		open = c.startCall(by, it)
	}
	text, images := c.content(it)
	result := driver.ToolResult{Output: cmp.Or(it.AggregatedOutput, text, it.Error.Message), Images: images, Failed: it.Status == "failed" || it.Status == "declined"}
	switch {
	case it.Status == "declined":
		result.Output = "This was not allowed."
	case it.ExitCode != 0 && !open.cancelled:
		result.Output = fmt.Sprintf("Exit code %d\n%s", it.ExitCode, result.Output)
	}
	c.finish(open, result)
}

func (c *client) finish(open *call, result driver.ToolResult) {
	c.calls = slices.DeleteFunc(c.calls, func(other *call) bool { return other == open })
	if !open.dropped && (!open.task || open.subagent != nil && c.turn != nil) {
		result.ID = c.show(open)
		c.host.Emit(result)
	}
	if !open.task {
		return
	}
	if open.subagent == nil {
		open.output = result.Output
	}
	switch {
	case open.cancelled:
		c.report(open, transcript.Cancelled)
	case result.Failed:
		c.report(open, transcript.Failed)
	default:
		c.report(open, transcript.Completed)
	}
}

// content returns the text and the pictures that a call gave the model.
func (c *client) content(it item) (text string, images []driver.Image) {
	add := func(data []byte) {
		if kind := http.DetectContentType(data); strings.HasPrefix(kind, "image/") {
			images = append(images, driver.Image{MediaType: kind, Data: data})
		}
	}
	var data []byte
	switch it.Type {
	case "imageView":
		data, _ = c.host.ReadFile(c.life, it.Path)
	case "imageGeneration":
		_ = json.Unmarshal(it.Result, &data)
	}
	add(data)
	var result struct {
		Content []struct {
			Text string
			Data []byte
		}
	}
	_ = json.Unmarshal(it.Result, &result)
	var texts []string
	for _, content := range result.Content {
		if add(content.Data); content.Text != "" {
			texts = append(texts, content.Text)
		}
	}
	return strings.Join(texts, "\n"), images
}

func mcpCall(server, tool string, arguments json.RawMessage) transcript.Call {
	return transcript.Call{Name: "mcp__" + server + "__" + tool, Action: transcript.ActionOther, Input: wire.Rest(arguments), MCP: server + "/" + tool}
}
