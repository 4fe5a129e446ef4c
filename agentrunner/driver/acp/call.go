package acp

import (
	"cmp"
	"encoding/base64"
	"encoding/json"
	"reflect"
	"slices"
	"strings"

	sdk "github.com/coder/acp-go-sdk"

	"operator/agentrunner/driver"
	"operator/agentrunner/driver/wire"
	"operator/store/transcript"
)

// toolCall is the sum of the updates to one call.
type toolCall struct {
	id          sdk.ToolCallId
	name, title string
	kind        sdk.ToolKind
	status      sdk.ToolCallStatus
	// about is the content that describes the call. Once it has started, new content is its output.
	about, content      []sdk.ToolCallContent
	locations           []sdk.ToolCallLocation
	rawInput, rawOutput json.RawMessage
	meta                sdk.Meta

	// shown is what was last emitted of the call, and streamed of its output.
	shown    *transcript.Call
	streamed string
	// begun is true once the agent has called it in progress.
	begun bool
	// asked is true once the agent has asked for it, and allowed while it may be at work by that.
	asked, allowed, ended bool
}

func patch[T any](field *T, p sdk.Patch[T]) {
	if value, ok := p.Value(); ok {
		*field = value
	}
}

// updateCall applies an update, and emits what it changed.
func (s *session) updateCall(u sdk.ToolCallUpdate) *toolCall {
	t := s.turn.calls[u.ToolCallId]
	if t == nil {
		s.endMessage()
		title, _ := u.Title.Value()
		t = &toolCall{id: u.ToolCallId, name: s.dialect.callName(string(u.ToolCallId), title)}
		s.turn.calls[t.id], s.turn.answered = t, true
	} else if t.ended {
		return t
	}
	patch(&t.name, u.Name)
	patch(&t.meta, u.Meta)
	patch(&t.title, u.Title)
	patch(&t.kind, u.Kind)
	patch(&t.status, u.Status)
	// A later update may say less of a call than the request that describes it with a diff.
	if !t.asked || t.kind != sdk.ToolKindEdit || t.status == sdk.ToolCallStatusPending {
		patch(&t.locations, u.Locations)
		patch(&t.rawInput, u.RawInput)
	}
	patch(&t.rawOutput, u.RawOutput)
	over := t.status == sdk.ToolCallStatusCompleted || t.status == sdk.ToolCallStatusFailed
	t.begun = t.begun || t.status == sdk.ToolCallStatusInProgress
	if content, ok := u.Content.Value(); ok {
		output := over || t.shown != nil && (t.allowed || t.status == sdk.ToolCallStatusInProgress)
		if output {
			t.content = content
		}
		if !output || !t.asked && slices.ContainsFunc(content, func(c sdk.ToolCallContent) bool { return c.Diff != nil }) {
			t.about = content
		}
	}

	// The title of a call that is over may tell of its outcome instead.
	if _, hasInput := u.RawInput.Value(); t.shown == nil || !over || hasInput && !t.asked {
		if call := s.describe(t); t.shown == nil || !reflect.DeepEqual(call, *t.shown) {
			t.shown = &call
			s.host.Emit(driver.ToolCall{ID: string(t.id), Call: call})
		}
	}
	if over {
		s.endCall(t)
	} else if more, ok := strings.CutPrefix(textOf(t.content), t.streamed); ok && more != "" {
		// Each update has all of the output. One that has dropped its beginning is left for the result.
		t.streamed += more
		s.host.Emit(driver.ToolOutput{ID: string(t.id), Text: more})
	}
	s.putWaiting(t)
	return t
}

// acts are the kinds of call that must not happen unasked.
var acts = []sdk.ToolKind{sdk.ToolKindEdit, sdk.ToolKindDelete, sdk.ToolKindMove, sdk.ToolKindExecute}

func (s *session) endCall(t *toolCall) {
	result := driver.ToolResult{ID: string(t.id), Output: textOf(t.content), Failed: t.status == sdk.ToolCallStatusFailed}
	for _, content := range t.content {
		if image := valueOf(content.Content).Content.Image; image != nil {
			if data, err := base64.StdEncoding.DecodeString(image.Data); err == nil {
				result.Images = append(result.Images, driver.Image{MediaType: image.MimeType, Data: data})
			}
		}
	}
	if len(t.content) == 0 {
		result.Output = wire.Rest(t.rawOutput)
	}
	// A command that failed may still have run, but so it ends when the agent's own rules forbid it.
	ran := !result.Failed || t.streamed != ""
	result.Failed = result.Failed || s.dialect.failed(t, result.Output)
	s.host.Emit(result)
	if ran && !t.asked && !s.turn.ungated && slices.Contains(acts, t.kind) {
		s.turn.ungated = true
		s.warn("%s did this without asking, so no card or rule could stop it: %s. Set it to ask in its own settings.", s.spec.Tool, t.shown.Summary())
	}
	if !result.Failed {
		s.dialect.visited(s.life, t.locations)
		if entries, ok := s.dialect.todos(t); ok {
			s.planned(entries)
		}
		if b, ok := s.dialect.background(t, result.Output); ok && s.spec.Lasting {
			s.watch(b, t.shown.Target)
		}
	}
	s.withdraw(func(r *request) bool { return r.call == t })
	*t = toolCall{id: t.id, shown: t.shown, ended: true}
}

func textOf(contents []sdk.ToolCallContent) string {
	var parts []string
	for _, content := range contents {
		if content.Content != nil && content.Content.Content.Image == nil {
			parts = append(parts, text(content.Content.Content))
		}
	}
	return strings.Join(parts, "\n")
}

// field returns a text among a call's input, or "".
func (t *toolCall) field(key string) (value string) {
	var fields map[string]json.RawMessage
	if json.Unmarshal(t.rawInput, &fields) == nil {
		_ = json.Unmarshal(fields[key], &value)
	}
	return value
}

var actions = map[sdk.ToolKind]transcript.Action{
	sdk.ToolKindExecute: transcript.ActionCommand,
	sdk.ToolKindRead:    transcript.ActionRead,
	sdk.ToolKindSearch:  transcript.ActionSearch,
	sdk.ToolKindFetch:   transcript.ActionFetch,
}

func (s *session) describe(t *toolCall) transcript.Call {
	dir := s.spec.Dir
	call := transcript.Call{Name: cmp.Or(t.name, string(t.kind), "tool"), Action: cmp.Or(actions[t.kind], transcript.ActionOther), Target: t.title}
	var paths []string
	for _, content := range t.about {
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

	input, notes := wire.Rest(t.rawInput), textOf(t.about)
	switch {
	case call.Action == transcript.ActionCommand:
		call.Dir = dir
		var fields map[string]json.RawMessage
		if json.Unmarshal(t.rawInput, &fields) == nil && fields["command"] != nil {
			if json.Unmarshal(fields["command"], &call.Target) != nil {
				// The title is only a summary, so it must not be matched against allowed commands.
				call.Action = transcript.ActionOther
				break
			}
			shown := []string{"command"}
			for _, key := range []string{"workdir", "cwd", "dir_path", "directory"} {
				if folder := t.field(key); folder != "" {
					call.Dir, shown = wire.Abs(dir, folder), append(shown, key)
					break
				}
			}
			input = wire.Rest(t.rawInput, shown...)
		}
	case call.Action == transcript.ActionFetch:
		if url := t.field("url"); url != "" {
			call.Target, input = url, wire.Rest(t.rawInput, "url")
		}
	// Only with a diff is it certain what an edit touches.
	case call.Diff != "" && t.kind == sdk.ToolKindEdit:
		call.Action, call.Target, call.Paths, input = transcript.ActionEdit, paths[0], paths, ""
	case call.Action == transcript.ActionOther && len(paths) > 0:
		notes += "\n" + strings.Join(paths, "\n")
	}
	call.Input = strings.TrimSpace(notes + "\n" + input)
	s.dialect.refine(s.life, &call, t)
	return call
}
