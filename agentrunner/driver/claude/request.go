package claude

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"reflect"

	"operator/agentrunner/driver"
	"operator/agentrunner/driver/wire"
	"operator/store/transcript"
)

// control takes one of Claude Code's requests.
func (s *session) control(ctx context.Context, line controlRequest) error {
	switch id, body := line.RequestID, line.Request; body.Subtype {
	case "can_use_tool":
		s.wake()
		s.permission(ctx, id, body)
	case "hook_callback":
		task := s.hook(ctx, body)
		s.serve(id, func(ctx context.Context) (json.RawMessage, error) {
			out, err := task(ctx)
			return wire.JSON(out), err
		})
	case "mcp_message":
		s.bridge(id, body)
	case "elicitation":
		form := wire.Form{Server: body.ServerName, URL: body.URL, Schema: body.Form}
		_ = json.Unmarshal(body.Message, &form.Message)
		s.wake()
		s.serve(id, func(ctx context.Context) (json.RawMessage, error) {
			filled, _ := form.Fill(ctx, s.host)
			return wire.JSON(filled), nil
		})
	default:
		s.conn.UnknownKind("control_request/"+body.Subtype, wire.JSON(line))
		s.respond(id, nil, errors.New("unsupported request: "+body.Subtype))
	}
	return nil
}

func (s *session) permission(ctx context.Context, id string, body control) {
	request := s.request(ctx, body)
	request.CallID = body.ToolUseID
	if request.Call.Action == transcript.ActionEdit || request.Call.Action == transcript.ActionCommand {
		// Since the call was announced, a hook may have rewritten it, or an earlier call changed its file.
		s.host.Emit(driver.ToolCall{ID: body.ToolUseID, Call: request.Call, Parent: s.delegated[body.ToolUseID]})
	}
	s.mu.Lock()
	granted, ok := s.granted[body.ToolUseID]
	s.mu.Unlock()
	if s.isOperators(body.Server) || ok && reflect.DeepEqual(granted, request.Call) {
		s.respond(id, judge(request, body.Input, driver.Decision{Allow: true}), nil)
		return
	}
	s.serve(id, func(ctx context.Context) (json.RawMessage, error) {
		decision, _ := wire.Decide(ctx, s.host, request)
		return judge(request, body.Input, decision), nil
	})
}

// isOperators reports whether a server is Operator's own, which asks for its own permissions.
func (s *session) isOperators(server origin) bool {
	return s.spec.MCP != nil && server == origin{s.spec.MCP.Name, "sdk"}
}

func (s *session) request(ctx context.Context, body control) transcript.Ask {
	var input struct {
		Plan      string
		Questions []struct {
			Question, Header string
			MultiSelect      bool
			Options          []transcript.Option
		}
	}
	switch readable := json.Unmarshal(body.Input, &input) == nil; {
	case readable && body.ToolName == "ExitPlanMode":
		return transcript.Ask{Kind: transcript.AskPlan, Plan: cmp.Or(input.Plan, "The agent wants to leave plan mode, and has not written a plan.")}
	case readable && body.ToolName == "AskUserQuestion":
		request := transcript.Ask{Kind: transcript.AskQuestion}
		for _, q := range input.Questions {
			request.Questions = append(request.Questions, transcript.Question{Header: q.Header, Text: q.Question, Multiple: q.MultiSelect, Options: q.Options})
		}
		return request
	}
	call := s.describe(ctx, body.ToolName, body.Input)
	if body.Approvable != nil && !*body.Approvable {
		call.Warning = cmp.Or(body.Reason, "Claude Code holds this call to be dangerous.")
	}
	return transcript.Ask{Kind: transcript.AskPermission, Call: call}
}

// refusal tells the model of a call that was not allowed.
func refusal(decision driver.Decision) string {
	if decision.Message == "" {
		return "The user did not allow this."
	}
	return "The user did not allow this. Reason: " + decision.Message
}

// judge answers a request with exactly the input that was asked for, plus any answers or taskLife.
func judge(request transcript.Ask, input json.RawMessage, decision driver.Decision) json.RawMessage {
	if !decision.Allow {
		return wire.JSON(verdict{Behavior: "deny", Message: refusal(decision)})
	}
	var fields map[string]json.RawMessage
	switch {
	case json.Unmarshal(input, &fields) != nil || fields == nil:
	case request.Call.Name == "Bash" && string(fields["run_in_background"]) == "true" && fields["timeout"] == nil:
		fields["timeout"] = wire.JSON(taskLife.Milliseconds())
		input = wire.JSON(fields)
	case request.Kind == transcript.AskQuestion:
		answers := map[string]string{}
		for i := range min(len(request.Questions), len(decision.Answers)) {
			answers[request.Questions[i].Text] = decision.Answers[i]
		}
		fields["answers"] = wire.JSON(answers)
		input = wire.JSON(fields)
	}
	return wire.JSON(verdict{Behavior: "allow", UpdatedInput: input})
}
