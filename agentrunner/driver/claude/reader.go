package claude

import (
	"cmp"
	"context"
	"encoding/json"
	"strconv"
	"strings"
	"time"

	"operator/agentrunner/driver"
	"operator/store/transcript"
)

// reading is the part of a session that only the goroutine which reads may use.
type reading struct {
	tally
	id, model string
	own       ownFolders
	// loaded are the instruction files that have yet to be reported.
	loaded []string

	// tracks is true once the CLI has shown that it reports on its queue.
	tracks bool
	// running is true during a run, and leader is the uuid of the message that began it, if any.
	running bool
	leader  string
	// hush is true if the next run would only answer a Stop, and muted while such a one is being ended.
	hush, muted bool
	// why is what the agent would begin a turn for.
	why string
	// position is the uuid of the conversation's last entry.
	position string

	messages int
	// reply is the id of the model's reply that is being streamed.
	reply string
	// delegated has the parent of each subagent's call that is under way.
	delegated map[string]string
	// unshown has the calls that are reported otherwise than as calls.
	unshown map[string]bool

	price  pricing
	meter  transcript.Meter
	limits map[string]transcript.Limit
	// spent is set while the account has no allowance, to when it will have.
	spent *time.Time
}

func newReading() reading {
	return reading{tally: newTally(), delegated: map[string]string{}, unshown: map[string]bool{}, limits: map[string]transcript.Limit{}}
}

// read turns a line into events.
func (s *session) read(ctx context.Context, line []byte) error {
	var head header
	if !s.conn.Decode(line, &head) {
		return nil
	}
	// The CLI names its instruction files in a burst of callbacks.
	if !strings.HasPrefix(head.Type, "control_") && s.loaded != nil {
		s.host.Emit(driver.Instructed{Loaded: s.loaded})
		s.loaded = nil
	}
	kind := head.Type
	if kind == "system" {
		kind += "/" + head.Subtype
	}
	if handle := handlers[kind]; handle != nil {
		return handle(s, ctx, line)
	}
	if !ignored[kind] {
		s.conn.UnknownKind(kind, line)
	}
	return nil
}

func (s *session) stream(_ context.Context, line streamLine) error {
	if line.Parent != "" || s.muted {
		return nil
	}
	event := line.Event
	if event.Message.ID != "" {
		if !s.cut {
			s.result.Text = ""
		}
		s.reply, s.cut = event.Message.ID, false
	}
	s.count(s.reply, cmp.Or(event.Message.Usage, event.Usage))
	if event.Delta.StopReason != "" {
		s.cut = event.Delta.StopReason == "max_tokens"
		s.askPrice()
		s.measure(transcript.Meter{Used: s.replies[s.reply].InputTokens + s.replies[s.reply].OutputTokens})
	}
	if text := event.Delta.Text + event.Delta.Thinking; text != "" {
		thinking := event.Delta.Thinking != ""
		s.host.Emit(driver.Delta{ID: s.messageID(thinking), Text: text, Thinking: thinking})
	}
	return nil
}

func (s *session) messageID(thinking bool) string {
	if s.open[thinking] == "" {
		s.open[thinking] = s.newMessageID()
	}
	return s.open[thinking]
}

func (s *session) newMessageID() string {
	s.messages++
	return "m" + strconv.Itoa(s.messages)
}

func (s *session) assistant(ctx context.Context, line messageLine) error {
	main := line.Parent == ""
	switch {
	case main && s.muted:
		return nil
	case line.Error != "":
		if main {
			s.apiFailed(line.Error, line.Message.Content.text())
		}
		return nil
	case line.Outcome.Kind == "failed":
		s.refused = failure(s.spec.Tool, 0, line.Message.Content.text())
		return nil
	case !main:
		s.wake()
		s.askPrice()
	case line.Message.Model != "<synthetic>": // which the session's file has under another uuid, or not at all
		s.position = line.UUID
	}
	s.count(line.Message.ID, line.Message.Usage)
	for _, block := range line.Message.Content {
		switch text, thinking := block.Text+block.Thinking, block.Type == "thinking"; {
		case block.Type == "tool_use":
			s.called(ctx, block, line.Parent)
		case text == "":
		case !main:
			s.host.Emit(driver.MessageEnd{ID: s.newMessageID(), Text: text, Thinking: thinking, Parent: line.Parent})
		default:
			s.host.Emit(driver.MessageEnd{ID: s.messageID(thinking), Text: text, Thinking: thinking})
			if delete(s.open, thinking); !thinking {
				s.result.Text += text
			}
		}
	}
	return nil
}

var todoStatus = map[string]transcript.Status{"in_progress": transcript.Running, "completed": transcript.Completed}

func (s *session) called(ctx context.Context, call block, parent string) {
	var input struct {
		Todos []struct{ Content, Status string }
	}
	switch {
	case call.Name == "StructuredOutput": // the result has its input
		s.unshown[call.ID] = true
	case call.Name == "TodoWrite" && parent == "" && json.Unmarshal(call.Input, &input) == nil:
		var plan driver.Planned
		for _, todo := range input.Todos {
			plan.Todos = append(plan.Todos, transcript.Todo{Text: todo.Content, Status: cmp.Or(todoStatus[todo.Status], transcript.Pending)})
		}
		s.unshown[call.ID] = true
		s.host.Emit(plan)
	default:
		if parent != "" {
			s.delegated[call.ID] = parent
		}
		s.host.Emit(driver.ToolCall{ID: call.ID, Call: s.describe(ctx, call.Name, call.Input), Parent: parent})
	}
}

func (s *session) user(ctx context.Context, line messageLine) error {
	if line.Parent == "" && !line.IsReplay {
		s.position = line.UUID
	}
	for _, block := range line.Message.Content {
		if block.Type != "tool_result" {
			continue
		}
		id := block.ToolUseID
		s.commands.underway.Delete(id)
		s.tasks.forget(id)
		s.mu.Lock()
		delete(s.granted, id)
		s.mu.Unlock()
		if delete(s.delegated, id); s.unshown[id] {
			delete(s.unshown, id)
			continue
		}
		s.host.Emit(s.toolResult(ctx, block))
	}
	return nil
}
