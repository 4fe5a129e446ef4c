package claude

import (
	"context"
	"encoding/json"
	"strings"

	"operator/agentrunner/driver/wire"
	"operator/store/transcript"
)

// tools gives each built-in tool's action, and the key of its input that is its target.
var tools = map[string]struct {
	action transcript.Action
	target string
}{
	"Bash":         {transcript.ActionCommand, "command"},
	"Monitor":      {transcript.ActionCommand, "command"},
	"ToolSearch":   {transcript.ActionOther, "query"},
	"SendMessage":  {transcript.ActionOther, "to"},
	"TaskStop":     {transcript.ActionOther, "task_id"},
	"Write":        {transcript.ActionEdit, "file_path"},
	"Edit":         {transcript.ActionEdit, "file_path"},
	"NotebookEdit": {transcript.ActionEdit, "notebook_path"},
	"Read":         {transcript.ActionRead, "file_path"},
	"Glob":         {transcript.ActionSearch, "pattern"},
	"Grep":         {transcript.ActionSearch, "pattern"},
	"WebSearch":    {transcript.ActionFetch, "query"},
	"WebFetch":     {transcript.ActionFetch, "url"},
	"Agent":        {transcript.ActionOther, "description"},
	"Skill":        {transcript.ActionOther, "skill"},
}

func (s *session) describe(ctx context.Context, name string, input json.RawMessage) transcript.Call {
	var f fields
	_ = json.Unmarshal(input, &f)
	tool, known := tools[name]
	warning := s.forbidden.warning(name, input)
	if !known || f.text(tool.target) == "" {
		mcp, _ := mcpName(name)
		return transcript.Call{Name: name, Action: transcript.ActionOther, Input: wire.Rest(input), MCP: mcp, Warning: warning, Ruled: warning != ""}
	}
	call := transcript.Call{Name: name, Action: tool.action, Target: f.text(tool.target), Warning: warning, Ruled: warning != ""}
	shown := []string{tool.target}
	switch tool.action {
	case transcript.ActionCommand:
		call.Dir = s.spec.Dir
	case transcript.ActionEdit:
		call.Target = wire.Abs(s.spec.Dir, call.Target)
		call.Paths, call.Own = []string{call.Target}, s.own.hold(call.Target)
		if name != "NotebookEdit" {
			call.Diff, call.Input = s.diff(ctx, name, call.Target, f)
			shown = append(shown, "content", "old_string", "new_string", "replace_all")
		}
	}
	call.Input = strings.TrimSpace(call.Input + "\n" + wire.Rest(input, shown...))
	return call
}

var crlf = strings.NewReplacer("\r\n", "\r\n", "\n", "\r\n")

// diff shows what a Write or an Edit would do to a file. Where it cannot show
// the whole effect, note says so.
func (s *session) diff(ctx context.Context, tool, path string, f fields) (diff, note string) {
	before, note := wire.Replaced(ctx, s.host, path)
	if tool == "Write" {
		return wire.Diff(s.spec.Dir, path, before, new(f.text("content"))), note
	}

	old, replacement := f.text("old_string"), f.text("new_string")
	// The CLI matches and writes in the file's own line endings.
	lineEnd := "\n"
	if before != nil && strings.Contains(*before, "\r\n") && strings.Contains(*before, crlf.Replace(old)) {
		old, replacement, lineEnd = crlf.Replace(old), crlf.Replace(replacement), "\r\n"
	}
	count := 1
	if f.is("replace_all", "true") {
		count = -1
	}
	switch {
	case old == "":
		return wire.Diff(s.spec.Dir, path, before, &replacement), note
	case before != nil && strings.Contains(*before, old):
		// When it deletes text that ends a line, the CLI deletes the line break too.
		if replacement == "" && !strings.HasSuffix(old, "\n") && strings.Contains(*before, old+lineEnd) {
			old += lineEnd
		}
		return wire.Diff(s.spec.Dir, path, before, new(strings.Replace(*before, old, replacement, count))), ""
	}
	note = "The diff shows only the text to replace, not its place in the file."
	if count < 0 {
		note += " Every occurrence is replaced."
	}
	return wire.Diff(s.spec.Dir, path, new(old+"\n"), new(replacement+"\n")), note
}
