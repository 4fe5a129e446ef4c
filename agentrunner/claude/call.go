package claude

import (
	"context"
	"encoding/json"
	"strings"

	"operator/agentrunner/agent"
	"operator/agentrunner/agent/wire"
)

// tools gives each built-in tool's action, and the key of its input that is its target.
var tools = map[string]struct {
	action agent.Action
	target string
}{
	"Bash":         {agent.ActionCommand, "command"},
	"Write":        {agent.ActionEdit, "file_path"},
	"Edit":         {agent.ActionEdit, "file_path"},
	"NotebookEdit": {agent.ActionEdit, "notebook_path"},
	"Read":         {agent.ActionRead, "file_path"},
	"Glob":         {agent.ActionSearch, "pattern"},
	"Grep":         {agent.ActionSearch, "pattern"},
	"WebSearch":    {agent.ActionFetch, "query"},
	"WebFetch":     {agent.ActionFetch, "url"},
	"Agent":        {agent.ActionOther, "description"},
	"Skill":        {agent.ActionOther, "skill"},
}

// fields is a tool's input. It is a map because a struct would match keys in
// any case, and so could show "Command" where the CLI runs "command".
type fields map[string]json.RawMessage

func (f fields) text(key string) (text string) {
	_ = json.Unmarshal(f[key], &text)
	return text
}

func (r *reader) describe(ctx context.Context, name string, input json.RawMessage) agent.Call {
	var f fields
	_ = json.Unmarshal(input, &f)
	tool, known := tools[name]
	if !known || f.text(tool.target) == "" {
		return agent.Call{Name: name, Action: agent.ActionOther, Input: wire.Rest(input)}
	}
	call := agent.Call{Name: name, Action: tool.action, Target: f.text(tool.target)}
	shown := []string{tool.target}
	switch tool.action {
	case agent.ActionCommand:
		call.Dir = r.turn.Dir
	case agent.ActionEdit:
		call.Target = wire.Abs(r.turn.Dir, call.Target)
		call.Paths = []string{call.Target}
		if name != "NotebookEdit" {
			call.Diff, call.Input = r.diff(ctx, name, call.Target, f)
			shown = append(shown, "content", "old_string", "new_string", "replace_all")
		}
	}
	call.Input = strings.TrimSpace(call.Input + "\n" + wire.Rest(input, shown...))
	return call
}

// diff shows what a Write or an Edit would do to a file. Where it cannot show
// the whole effect, note says so.
func (r *reader) diff(ctx context.Context, tool, path string, f fields) (diff, note string) {
	before, note := wire.Replaced(ctx, r.host, path)
	if tool == "Write" {
		return wire.Diff(r.turn.Dir, path, before, new(f.text("content"))), note
	}

	old, replacement := f.text("old_string"), f.text("new_string")
	count := 1
	if string(f["replace_all"]) == "true" {
		count = -1
	}
	switch {
	case old == "":
		return wire.Diff(r.turn.Dir, path, before, &replacement), note
	case before != nil && strings.Contains(*before, old):
		// When it deletes text that ends a line, the CLI deletes the line break too.
		if replacement == "" && !strings.HasSuffix(old, "\n") && strings.Contains(*before, old+"\n") {
			old += "\n"
		}
		return wire.Diff(r.turn.Dir, path, before, new(strings.Replace(*before, old, replacement, count))), ""
	}
	note = "The diff shows only the text to replace, not its place in the file."
	if count < 0 {
		note += " Every occurrence is replaced."
	}
	return wire.Diff(r.turn.Dir, path, new(old+"\n"), new(replacement+"\n")), note
}
