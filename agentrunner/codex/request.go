package codex

import (
	"cmp"
	"context"
	"encoding/json"
	"strings"

	"operator/agentrunner/agent"
	"operator/agentrunner/agent/wire"
)

// requestParams has the fields of every request that Operator answers.
type requestParams struct {
	ThreadID, TurnID, ItemID string

	Command, Cwd, Reason                          string
	NetworkApprovalContext, AdditionalPermissions json.RawMessage

	ServerName, Message string
	Meta                struct {
		Kind   string          `json:"codex_approval_kind"`
		Params json.RawMessage `json:"tool_params"`
	} `json:"_meta"`

	Questions []struct {
		ID, Header, Question string
		Options              []agent.Option
	}
}

func (c *client) ask(m wire.Message) {
	var p requestParams
	if !c.rpc.Decode(m.Params, &p) {
		c.rpc.Refuse(m)
		return
	}
	request := agent.Request{Kind: agent.AskPermission}
	answer := func(d agent.Decision) any { return approvalAnswer{verdict(d)} }
	switch call, known := c.calls[p.ItemID]; {
	case m.Method == "item/commandExecution/requestApproval" && (known || p.Command != ""):
		if p.Command != "" {
			call = commandCall(p.Command, p.Cwd)
		}
		call.Input = strings.TrimSpace(p.Reason + "\n" + wire.Rest(p.NetworkApprovalContext) + "\n" + wire.Rest(p.AdditionalPermissions))
		request.Call = call
	case m.Method == "item/fileChange/requestApproval" && len(call.Paths) > 0:
		request.Call = call
	case m.Method == "mcpServer/elicitation/request" && p.Meta.Kind == "mcp_tool_call":
		request.Call = agent.Call{Name: "mcp__" + p.ServerName, Action: agent.ActionOther, Target: p.Message, Input: wire.Rest(p.Meta.Params)}
		answer = func(d agent.Decision) any { return elicitationAnswer{Action: verdict(d)} }
	case m.Method == "item/tool/requestUserInput":
		request.Kind, answer = agent.AskQuestion, p.answerQuestions
		for _, q := range p.Questions {
			request.Questions = append(request.Questions, agent.Question{Header: q.Header, Text: q.Question, Options: q.Options})
		}
	default:
		// Codex takes an error for a denial.
		c.rpc.Refuse(m)
		return
	}
	c.pending[string(m.ID)] = c.rpc.Go(func(ctx context.Context) {
		decision, ok := wire.Decide(ctx, c.host, request)
		if !ok {
			return
		}
		if !decision.Allow && decision.Message != "" {
			// The answer has no room for a reason, so it joins the turn as a message.
			denial := wire.Denial(cmp.Or(request.Call.Target, "your question"), decision.Message)
			c.rpc.Post("turn/steer", turnParams{ThreadID: p.ThreadID, ExpectedTurnID: p.TurnID, Input: textInput(denial)})
		}
		c.rpc.Reply(m, answer(decision))
	})
}

func verdict(d agent.Decision) string {
	if d.Allow {
		return "accept"
	}
	return "decline"
}

func (p requestParams) answerQuestions(d agent.Decision) any {
	answers := map[string]questionAnswer{}
	for i := range min(len(p.Questions), len(d.Answers)) {
		answers[p.Questions[i].ID] = questionAnswer{[]string{d.Answers[i]}}
	}
	return questionAnswers{answers}
}
