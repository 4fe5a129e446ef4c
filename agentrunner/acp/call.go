package acp

import (
	"cmp"
	"encoding/json"
	"reflect"
	"slices"
	"strings"

	sdk "github.com/coder/acp-go-sdk"

	"operator/agentrunner/agent"
	"operator/agentrunner/agent/wire"
)

// toolCall is the sum of the updates to one call.
type toolCall struct {
	name, title         string
	kind                sdk.ToolKind
	status              sdk.ToolCallStatus
	content             []sdk.ToolCallContent
	locations           []sdk.ToolCallLocation
	rawInput, rawOutput json.RawMessage

	// shown is what was last emitted.
	shown *agent.Call
	ended bool
}

func patch[T any](field *T, p sdk.Patch[T]) {
	if value, ok := p.Value(); ok {
		*field = value
	}
}

// updateCall applies an update, and emits what it changed.
func (c *client) updateCall(u sdk.ToolCallUpdate) *toolCall {
	t := c.calls[u.ToolCallId]
	if t == nil {
		c.endMessage()
		t = &toolCall{}
		if name, _, ok := strings.Cut(string(u.ToolCallId), "__"); ok && c.turn.Tool == gemini {
			t.name = name
		}
		c.calls[u.ToolCallId] = t
	}
	patch(&t.name, u.Name)
	patch(&t.title, u.Title)
	patch(&t.kind, u.Kind)
	patch(&t.status, u.Status)
	patch(&t.content, u.Content)
	patch(&t.locations, u.Locations)
	patch(&t.rawInput, u.RawInput)
	patch(&t.rawOutput, u.RawOutput)

	// The content of a call that has started is its output, and no longer describes it.
	if t.shown == nil || t.status == "" || t.status == sdk.ToolCallStatusPending {
		if call := c.describe(t); t.shown == nil || !reflect.DeepEqual(call, *t.shown) {
			t.shown = &call
			c.host.Emit(agent.ToolCall{ID: string(u.ToolCallId), Call: call})
		}
	}
	if failed := t.status == sdk.ToolCallStatusFailed; !t.ended && (failed || t.status == sdk.ToolCallStatusCompleted) {
		output := cmp.Or(t.text(), wire.Rest(t.rawOutput))
		failed = failed || c.turn.Tool == gemini && strings.HasPrefix(output, "Command cancelled by user")
		c.host.Emit(agent.ToolResult{ID: string(u.ToolCallId), Output: output, Failed: failed})
		t.ended, t.content, t.rawOutput = true, nil, nil
	}
	return t
}

func (t *toolCall) text() string {
	var parts []string
	for _, content := range t.content {
		if content.Content != nil {
			parts = append(parts, text(content.Content.Content))
		}
	}
	return strings.Join(parts, "\n")
}

var actions = map[sdk.ToolKind]agent.Action{
	sdk.ToolKindExecute: agent.ActionCommand,
	sdk.ToolKindRead:    agent.ActionRead,
	sdk.ToolKindSearch:  agent.ActionSearch,
	sdk.ToolKindFetch:   agent.ActionFetch,
}

func (c *client) describe(t *toolCall) agent.Call {
	dir := c.turn.Dir
	call := agent.Call{Name: cmp.Or(t.name, string(t.kind), "tool"), Action: cmp.Or(actions[t.kind], agent.ActionOther), Target: t.title}
	var paths []string
	for _, content := range t.content {
		if diff := content.Diff; diff != nil {
			before := diff.OldText
			if before != nil && *before == "" {
				before = nil
			}
			paths = append(paths, wire.Abs(dir, diff.Path))
			call.Diff += wire.Diff(dir, diff.Path, before, &diff.NewText)
		}
	}
	for _, location := range t.locations {
		if path := wire.Abs(dir, location.Path); !slices.Contains(paths, path) {
			paths = append(paths, path)
		}
	}

	input, notes := wire.Rest(t.rawInput), t.text()
	switch {
	case call.Action == agent.ActionCommand:
		call.Dir = dir
		var fields map[string]json.RawMessage
		if json.Unmarshal(t.rawInput, &fields) == nil && fields["command"] != nil {
			if json.Unmarshal(fields["command"], &call.Target) != nil {
				// The title is only a summary, so it must not be matched against allowed commands.
				call.Action = agent.ActionOther
				break
			}
			input = wire.Rest(t.rawInput, "command")
		}
		if c.turn.Tool == gemini {
			call.Dir, notes = geminiDir(dir, notes)
		}
	// Only with a diff is it certain what an edit touches.
	case call.Diff != "" && t.kind == sdk.ToolKindEdit:
		call.Action, call.Target, call.Paths = agent.ActionEdit, paths[0], paths
	case call.Action == agent.ActionOther && len(paths) > 0:
		notes += "\n" + strings.Join(paths, "\n")
	}
	call.Input = strings.TrimSpace(notes + "\n" + input)
	return call
}
