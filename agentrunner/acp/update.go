package acp

import (
	"strconv"
	"strings"

	sdk "github.com/coder/acp-go-sdk"

	"operator/agentrunner/agent"
)

// message is the one being streamed. The protocol marks no end to it: it ends
// when anything else begins.
type message struct {
	id       string
	agentID  sdk.MessageId
	thinking bool
	text     strings.Builder
}

func (c *client) update(u sdk.SessionUpdate) {
	switch {
	case u.AgentMessageChunk != nil:
		said := text(u.AgentMessageChunk.Content)
		if mode, ok := strings.CutPrefix(said, "[MODE_UPDATE] "); ok && c.turn.Tool == gemini {
			c.host.Emit(agent.Notice{Text: "The agent switched to " + mode + " mode."})
		} else {
			c.chunk(u.AgentMessageChunk.MessageId, said, false)
		}
	case u.AgentThoughtChunk != nil:
		thought := text(u.AgentThoughtChunk.Content)
		if notice, ok := geminiRetry(thought); ok && c.turn.Tool == gemini {
			c.endMessage()
			c.host.Emit(notice)
		} else {
			c.chunk(u.AgentThoughtChunk.MessageId, thought, true)
		}
	case u.ToolCall != nil:
		call := u.ToolCall
		delete(c.calls, call.ToolCallId)
		c.updateCall(sdk.ToolCallUpdate{
			ToolCallId: call.ToolCallId, Name: sdk.PatchFromPtr(call.Name), Title: sdk.PatchSet(call.Title), Kind: sdk.PatchSet(call.Kind),
			Status: sdk.PatchSet(call.Status), Content: sdk.PatchSet(call.Content), Locations: sdk.PatchSet(call.Locations),
			RawInput: sdk.PatchSet(call.RawInput), RawOutput: sdk.PatchSet(call.RawOutput),
		})
	case u.ToolCallUpdate != nil:
		call := u.ToolCallUpdate
		c.updateCall(sdk.ToolCallUpdate{
			ToolCallId: call.ToolCallId, Name: call.Name, Title: call.Title, Kind: call.Kind, Status: call.Status,
			Content: call.Content, Locations: call.Locations, RawInput: call.RawInput, RawOutput: call.RawOutput,
		})
	}
}

func (c *client) chunk(id *sdk.MessageId, text string, thinking bool) {
	if text == "" {
		return
	}
	var agentID sdk.MessageId
	if id != nil {
		agentID = *id
	}
	if c.message.thinking != thinking || c.message.agentID != agentID {
		c.endMessage()
	}
	if c.message.id == "" {
		c.messages++
		c.message = message{id: "m" + strconv.Itoa(c.messages), agentID: agentID, thinking: thinking}
	}
	if !thinking {
		c.message.text.WriteString(text)
		c.result.Text = c.message.text.String()
	}
	c.host.Emit(agent.Delta{ID: c.message.id, Text: text, Thinking: thinking})
}

func (c *client) endMessage() {
	if c.message.id != "" {
		c.host.Emit(agent.MessageEnd{ID: c.message.id, Thinking: c.message.thinking})
		c.message = message{}
	}
}

func text(block sdk.ContentBlock) string {
	switch {
	case block.Text != nil:
		return block.Text.Text
	case block.ResourceLink != nil:
		return block.ResourceLink.Uri
	case block.Image != nil:
		return "[image]"
	}
	return ""
}
