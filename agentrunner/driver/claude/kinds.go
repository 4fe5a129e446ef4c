package claude

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"strings"

	"operator/agentrunner/driver"
	"operator/agentrunner/driver/wire"
	"operator/store/transcript"
)

type handler func(*session, context.Context, []byte) error

// on passes over a line of another shape.
func on[L any](handle func(*session, context.Context, L) error) handler {
	return func(s *session, ctx context.Context, data []byte) error {
		var line L
		if !s.conn.Decode(data, &line) {
			return nil
		}
		return handle(s, ctx, line)
	}
}

// handlers has the kinds of line: each one's type and, for "system", its subtype.
var handlers = map[string]handler{
	"assistant":              on((*session).assistant),
	"user":                   on((*session).user),
	"stream_event":           on((*session).stream),
	"command_lifecycle":      on((*session).lifecycle),
	"rate_limit_event":       on((*session).limited),
	"tool_progress":          on((*session).subagentRetry),
	"control_request":        on((*session).control),
	"control_cancel_request": on((*session).withdrawn),
	"control_response":       on((*session).replied),
	"result": func(s *session, ctx context.Context, data []byte) error {
		var line resultLine
		if json.Unmarshal(data, &line) != nil {
			return s.unreadable()
		}
		return s.finish(ctx, line)
	},

	"system/init":                  on((*session).init),
	"system/status":                on((*session).status),
	"system/api_retry":             on((*session).retry),
	"system/session_state_changed": on((*session).stateChanged),
	"system/commands_changed":      on((*session).commandsChanged),
	"system/compact_boundary":      on((*session).compacted),
	"system/informational":         on((*session).informed),
	"system/hook_response":         on((*session).hookEnded),
	"system/task_started":          on((*session).taskStarted),
	"system/task_updated":          on((*session).taskUpdated),
	"system/task_progress":         on((*session).taskProgressed),
	"system/task_notification":     on((*session).taskEnded),

	"system/local_command_output":      notice(false, ""),
	"system/notification":              notice(false, ""),
	"system/model_fallback":            notice(true, ""),
	"system/model_consent_fallback":    notice(true, ""),
	"system/model_refusal_fallback":    notice(true, ""),
	"system/model_refusal_no_fallback": notice(true, ""),
	"system/session_writes_lost":       notice(true, "The disk is full, so Claude Code could not save all of this conversation."),
	"conversation_reset":               notice(true, "Claude Code has cleared its context."),
}

// ignored are the kinds that tell nothing new, or belong to a feature that Operator does not turn on.
var ignored = func() map[string]bool {
	all := map[string]bool{}
	for kind := range strings.FieldsSeq(`keep_alive tool_use_summary auth_status prompt_suggestion active_goal autocompact_state`) {
		all[kind] = true
	}
	for subtype := range strings.FieldsSeq(`hook_started hook_progress permission_denied background_tasks_changed thinking_tokens
		control_request_progress plugin_install worker_shutting_down files_persisted memory_recall elicitation_complete mirror_error
		vcs_state_changed code_change_published post_turn_summary task_summary session_title_changed per_turn_effort_changed shell_cwd`) {
		all["system/"+subtype] = true
	}
	return all
}()

// notice shows a line's own words, or else text.
func notice(warning bool, text string) handler {
	return on(func(s *session, _ context.Context, line struct{ Content, Text string }) error {
		if said := cmp.Or(line.Content, line.Text, text); said != "" {
			s.host.Emit(driver.Notice{Text: said, Warning: warning})
		}
		return nil
	})
}

// init opens each run.
func (s *session) init(_ context.Context, line initLine) error {
	s.began()
	s.modeChanged(line.Mode)
	if s.own.memory = line.Memory.Auto; line.SessionID == "" {
		return nil
	}
	if s.model != "" && s.model != line.Model {
		s.host.Emit(driver.Notice{Text: "The model is now " + line.Model + "."})
	}
	s.id, s.model = line.SessionID, line.Model
	if !s.muted {
		s.host.Emit(driver.SessionStarted{Session: driver.Saved{ID: s.id}, Model: s.model})
	}
	return nil
}

func (s *session) status(_ context.Context, line statusLine) error {
	s.modeChanged(line.Mode)
	if line.CompactResult == "failed" {
		s.refused = fmt.Errorf("%s could not summarise the conversation: %s", s.spec.Tool, cmp.Or(line.CompactError, "it gave no reason"))
		s.host.Emit(driver.Notice{Warning: true, Text: s.refused.Error()})
	}
	return nil
}

func (s *session) compacted(_ context.Context, line compactLine) error {
	s.host.Emit(driver.Notice{Text: wire.Compacted})
	s.measure(transcript.Meter{Used: line.Metadata.After})
	return nil
}

func (s *session) informed(_ context.Context, line informationLine) error {
	text := line.Content
	if line.Prompt.Reason != "" { // without the hook's command line and the prompt
		text = "A hook blocked the prompt: " + line.Prompt.Reason
	}
	if line.Stops {
		s.refused = fmt.Errorf("%s %w. %s", s.spec.Tool, driver.ErrBlocked, text)
	}
	// Before any reply, it becomes the reason of the turn.
	if text != "" && (!line.Stops || len(s.replies) > 0) {
		s.host.Emit(driver.Notice{Text: text, Warning: line.Level == "warning"})
	}
	return nil
}

// objection is the exit status with which a hook objects.
const objection = 2

func (s *session) hookEnded(_ context.Context, line hookLine) error {
	said := strings.TrimSpace(cmp.Or(line.Stderr, line.Output))
	switch {
	case line.Outcome != "error":
	case line.ExitCode != objection:
		s.host.Emit(driver.Notice{Warning: true, Text: fmt.Sprintf("The hook %s failed: %s", line.Name, cmp.Or(said, "it gave no reason"))})
	case line.Event != beforeTool && line.Event != "UserPromptSubmit": // those show on the call and the turn
		s.host.Emit(driver.Notice{Text: fmt.Sprintf("The hook %s says: %s", line.Name, said)})
	}
	return nil
}
