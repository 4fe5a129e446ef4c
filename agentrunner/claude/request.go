package claude

import (
	"cmp"
	"context"
	"encoding/json"

	"operator/agentrunner/agent"
	"operator/agentrunner/agent/wire"
)

// control starts or withdraws one of Claude Code's requests.
func (r *reader) control(ctx context.Context, line []byte) {
	var message controlRequest
	if !r.conn.Decode(line, &message) {
		return
	}
	id, body := message.RequestID, message.Request
	if message.Type == "control_cancel_request" {
		if withdraw, ok := r.pending[id]; ok {
			withdraw()
		}
		return
	}
	if body.Subtype != "can_use_tool" {
		r.conn.Unknown(line)
		r.conn.Send(controlResponse{"control_response", answer{Subtype: "error", RequestID: id, Error: "Operator does not support " + body.Subtype}})
		return
	}
	request := r.request(ctx, body)
	if request.Call.Action == agent.ActionEdit {
		// An earlier call of the same message may have changed the file since this one was announced.
		r.host.Emit(agent.ToolCall{ID: body.ToolUseID, Call: request.Call})
	}
	r.pending[id] = r.conn.Go(func(ctx context.Context) {
		if decision, ok := wire.Decide(ctx, r.host, request); ok {
			r.conn.Send(controlResponse{"control_response", answer{Subtype: "success", RequestID: id, Response: judge(request, body.Input, decision)}})
		}
	})
}

func (r *reader) request(ctx context.Context, body control) agent.Request {
	var input struct {
		Plan      string
		Questions []struct {
			Question, Header string
			MultiSelect      bool
			Options          []agent.Option
		}
	}
	switch readable := json.Unmarshal(body.Input, &input) == nil; {
	case readable && body.ToolName == "ExitPlanMode":
		return agent.Request{Kind: agent.AskPlan, Plan: cmp.Or(input.Plan, "The agent wants to leave plan mode, and has not written a plan.")}
	case readable && body.ToolName == "AskUserQuestion":
		request := agent.Request{Kind: agent.AskQuestion}
		for _, q := range input.Questions {
			request.Questions = append(request.Questions, agent.Question{Header: q.Header, Text: q.Question, Multiple: q.MultiSelect, Options: q.Options})
		}
		return request
	}
	return agent.Request{Kind: agent.AskPermission, Call: r.describe(ctx, body.ToolName, body.Input)}
}

// judge answers a request with exactly the input that was asked for, plus any answers.
func judge(request agent.Request, input json.RawMessage, decision agent.Decision) *verdict {
	if !decision.Allow {
		message := "The user did not allow this."
		if decision.Message != "" {
			message += " Reason: " + decision.Message
		}
		return &verdict{Behavior: "deny", Message: message}
	}
	var fields map[string]json.RawMessage
	if request.Kind == agent.AskQuestion && json.Unmarshal(input, &fields) == nil && fields != nil {
		answers := map[string]string{}
		for i := range min(len(request.Questions), len(decision.Answers)) {
			answers[request.Questions[i].Text] = decision.Answers[i]
		}
		fields["answers"] = wire.JSON(answers)
		input = wire.JSON(fields)
	}
	return &verdict{Behavior: "allow", UpdatedInput: input}
}
