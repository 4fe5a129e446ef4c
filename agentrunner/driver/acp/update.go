package acp

import (
	"cmp"
	"encoding/json"
	"slices"
	"strconv"
	"strings"

	sdk "github.com/coder/acp-go-sdk"

	"operator/agentrunner/driver"
	"operator/agentrunner/driver/wire"
	"operator/store/transcript"
)

// message is the one being streamed. The protocol marks no end to it: it ends
// when anything else begins.
type message struct {
	id       string
	agentID  sdk.MessageId
	thinking bool
	text     strings.Builder
}

// ignored are the kinds of update that Operator has no use for. The rest of the
// protocol's are either handled, or sent only to a client that asks for them.
var ignored = []string{
	"user_message_chunk",       // the prompt's echo
	"session_info_update",      // a run has its own title
	"compaction_summary_chunk", // written for the model
}

var todoStatuses = map[sdk.PlanEntryStatus]transcript.Status{
	sdk.PlanEntryStatusInProgress: transcript.Running,
	sdk.PlanEntryStatusCompleted:  transcript.Completed,
}

func (s *session) notified(params json.RawMessage) {
	var notification sdk.SessionNotification
	if json.Unmarshal(params, &notification) == nil && s.update(notification.Update) {
		return
	}
	var kind struct {
		Update struct{ SessionUpdate string }
	}
	if s.rpc.Decode(params, &kind) && !slices.Contains(ignored, kind.Update.SessionUpdate) {
		s.rpc.UnknownKind(cmp.Or(kind.Update.SessionUpdate, sdk.ClientMethodSessionUpdate), params)
	}
}

// update reports whether it has dealt with an update.
func (s *session) update(u sdk.SessionUpdate) bool {
	switch {
	case u.AvailableCommandsUpdate != nil:
		s.listCommands(u.AvailableCommandsUpdate.AvailableCommands)
	case s.loading:
		if u.UserMessageChunk != nil {
			s.preface.history.WriteString(text(u.UserMessageChunk.Content))
		}
	case u.AgentMessageChunk != nil:
		s.chunk(u.AgentMessageChunk.MessageId, text(u.AgentMessageChunk.Content), false)
	case u.AgentThoughtChunk != nil:
		s.chunk(u.AgentThoughtChunk.MessageId, text(u.AgentThoughtChunk.Content), true)
	case u.UsageUpdate != nil:
		s.meter(*u.UsageUpdate)
	case u.ToolCall != nil:
		call := u.ToolCall
		if t := s.turn.calls[call.ToolCallId]; t != nil && t.ended {
			delete(s.turn.calls, call.ToolCallId)
		}
		s.updateCall(sdk.ToolCallUpdate{
			ToolCallId: call.ToolCallId, Name: sdk.PatchFromPtr(call.Name), Title: sdk.PatchSet(call.Title), Kind: sdk.PatchSet(call.Kind),
			Status: sdk.PatchSet(call.Status), Content: sdk.PatchSet(call.Content), Locations: sdk.PatchSet(call.Locations),
			Meta: sdk.PatchSet(call.Meta), RawInput: sdk.PatchSet(call.RawInput), RawOutput: sdk.PatchSet(call.RawOutput),
		})
	case u.ToolCallUpdate != nil:
		call := u.ToolCallUpdate
		s.updateCall(sdk.ToolCallUpdate{
			ToolCallId: call.ToolCallId, Meta: call.Meta, Name: call.Name, Title: call.Title, Kind: call.Kind, Status: call.Status,
			Content: call.Content, Locations: call.Locations, RawInput: call.RawInput, RawOutput: call.RawOutput,
		})
	case u.Plan != nil:
		s.planned(u.Plan.Entries)
	case u.CurrentModeUpdate != nil:
		s.modeChanged(string(u.CurrentModeUpdate.CurrentModeId))
	case u.ConfigOptionUpdate != nil:
		s.optionsChanged(u.ConfigOptionUpdate.ConfigOptions)
	case u.Notice != nil:
		s.host.Emit(driver.Notice{Text: wire.Paragraphs(u.Notice.Title, valueOf(u.Notice.Description)), Warning: u.Notice.Severity != sdk.NoticeSeverityInfo})
	case u.CompactionUpdate != nil:
		switch why, _ := u.CompactionUpdate.Error.Value(); u.CompactionUpdate.Status {
		case sdk.CompactionStatusCompleted:
			s.host.Emit(driver.Notice{Text: wire.Compacted})
		case sdk.CompactionStatusFailed:
			s.warn("The agent could not summarise the conversation: %s", cmp.Or(why, "it gave no reason."))
		}
	default:
		return false
	}
	return true
}

func (s *session) planned(entries []sdk.PlanEntry) {
	var todos []transcript.Todo
	for _, entry := range entries {
		todos = append(todos, transcript.Todo{Text: entry.Content, Status: cmp.Or(todoStatuses[entry.Status], transcript.Pending)})
	}
	s.host.Emit(driver.Planned{Todos: todos})
}

func valueOf[T any](pointer *T) (value T) {
	if pointer != nil {
		value = *pointer
	}
	return value
}

func (s *session) chunk(id *sdk.MessageId, text string, thinking bool) {
	if text == "" {
		return
	}
	if mode, ok := s.dialect.modeIn(text); ok && !thinking {
		s.modeChanged(mode)
		return
	}
	if notice, ok := s.dialect.retry(text); ok && thinking {
		s.endMessage() // the answer starts again after a retry
		if s.host.Emit(notice); tooMany.MatchString(text) {
			s.host.Emit(driver.Throttled{})
		}
		return
	}
	s.turn.answered = true
	var agentID sdk.MessageId
	if id != nil {
		agentID = *id
	}
	if s.turn.message.thinking != thinking || s.turn.message.agentID != agentID {
		s.endMessage()
	}
	if s.turn.message.id == "" {
		s.messages++
		s.turn.message = message{id: "m" + strconv.Itoa(s.messages), agentID: agentID, thinking: thinking}
	}
	if !thinking {
		s.turn.message.text.WriteString(text)
		s.turn.result.Text = s.turn.message.text.String()
	}
	s.host.Emit(driver.Delta{ID: s.turn.message.id, Text: text, Thinking: thinking})
}

func (s *session) endMessage() {
	if s.turn.message.id != "" {
		s.host.Emit(driver.MessageEnd{ID: s.turn.message.id, Thinking: s.turn.message.thinking})
		s.turn.message = message{}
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
