package claude

import (
	"context"
	"encoding/json"

	"operator/agentrunner/driver/wire"
	"operator/store/transcript"
)

// The events on which the CLI calls Operator back.
const (
	beforeTool         = "PreToolUse"
	afterTool          = "PostToolUse"
	afterFailure       = "PostToolUseFailure"
	beforeSkillCommand = "PreSkillShellCommand"
	beforeCommandText  = "UserPromptExpansion"
	instructionsLoaded = "InstructionsLoaded"
	configChanged      = "ConfigChange"
)

// approvalEvent is that of the hooks which answer a request in a person's place.
const approvalEvent = "PermissionRequest"

// patience is in seconds, and about the longest that the CLI's timers can wait.
const patience = 24 * 24 * 60 * 60

// callbacks subscribes to the events.
func callbacks(trusted bool) map[string][]callback {
	matchers := map[string]string{beforeTool: "", beforeSkillCommand: "", beforeCommandText: "", instructionsLoaded: "", configChanged: ""}
	if !trusted {
		const usesFiles = "Read|Write|Edit|NotebookEdit|Bash"
		matchers[afterTool], matchers[afterFailure] = usesFiles, usesFiles
	}
	all := map[string][]callback{}
	for event, matcher := range matchers {
		all[event] = []callback{{Matcher: matcher, IDs: []string{event}, Timeout: patience, OnFailure: "block"}}
	}
	return all
}

// hook takes a callback, and returns the task that finds its answer.
func (s *session) hook(ctx context.Context, body control) func(context.Context) (hookOutput, error) {
	var in hookInput
	_ = json.Unmarshal(body.Input, &in)
	var input fields
	_ = json.Unmarshal(in.ToolInput, &input)
	var out hookOutput
	switch in.Event {
	case instructionsLoaded:
		if in.MemoryType == "Project" || in.MemoryType == "Local" {
			s.loaded = append(s.loaded, in.FilePath)
		}
	case configChanged:
		// Trust is for the files as they were when the session opened.
		if in.Source != "user_settings" && in.Source != "policy_settings" {
			out.Decision = "block"
		}
	case afterTool, afterFailure:
		return func(ctx context.Context) (hookOutput, error) {
			return out, s.follow(ctx, append(words(input.text("command")), input.text("file_path"), input.text("notebook_path")))
		}
	case beforeCommandText:
		return func(ctx context.Context) (hookOutput, error) { return out, s.commands.lift(ctx, s) }
	case beforeSkillCommand:
		s.wake()
		call := s.describe(ctx, in.ToolName, in.ToolInput)
		return func(ctx context.Context) (hookOutput, error) {
			out, _ := s.decide(ctx, in.Event, call, "")
			return out, nil
		}
	case beforeTool:
		s.wake()
		s.own.learn(in.TranscriptPath)
		var call *transcript.Call
		if s.spec.Workspace.Trusted && asks(in.ToolName, input) && !s.isOperators(in.Server) {
			call = new(s.describe(ctx, in.ToolName, in.ToolInput))
		}
		return func(ctx context.Context) (hookOutput, error) { return s.before(ctx, in, call) }
	}
	return func(context.Context) (hookOutput, error) { return out, nil }
}

// before is the last point at which a call waits for Operator alone. A hook of the project's could
// answer the request that follows, so where there is one, the call is decided here.
func (s *session) before(ctx context.Context, in hookInput, call *transcript.Call) (out hookOutput, err error) {
	if call != nil && s.contested(ctx, in) {
		if refusal, allowed := s.decide(ctx, in.Event, *call, in.ToolUseID); !allowed {
			return refusal, nil
		}
		s.mu.Lock()
		s.granted[in.ToolUseID] = *call
		s.mu.Unlock()
	}
	switch in.ToolName {
	case "Bash":
		err = s.commands.impose(ctx, s, in.ToolUseID)
	case "Skill":
		err = s.commands.lift(ctx, s)
	}
	return out, err
}

func (s *session) decide(ctx context.Context, event string, call transcript.Call, id string) (out hookOutput, allowed bool) {
	decision, _ := wire.Decide(ctx, s.host, transcript.Ask{Kind: transcript.AskPermission, Call: call, CallID: id})
	if !decision.Allow {
		out.Specific = &hookDecision{Event: event, Decision: "deny", Reason: refusal(decision)}
	}
	return out, decision.Allow
}

// contested reports whether a hook that is not the user's own may answer a call's request.
func (s *session) contested(ctx context.Context, in hookInput) bool {
	var listing hooksListing
	reply, err := s.call(ctx, control{Subtype: "get_hooks_listing"})
	if err != nil || json.Unmarshal(reply, &listing) != nil {
		return true
	}
	for _, hook := range listing.Hooks {
		if hook.Event == approvalEvent && hook.Source != "userSettings" {
			return true
		}
	}
	// The listing leaves out a subagent's hooks.
	return in.AgentID != "" && s.approves
}

// follow has the CLI skip the instruction files that lead out of the project, on the way to some files.
func (s *session) follow(ctx context.Context, names []string) error {
	return s.guide.follow(ctx, names, func(patterns []string) error {
		_, err := s.call(ctx, control{Subtype: "apply_flag_settings", Settings: &settings{Excludes: patterns}})
		return err
	})
}
