package codex

import (
	"cmp"
	"context"
	"encoding/json"
	"slices"
	"strings"

	"operator/agentrunner/driver"
	"operator/agentrunner/driver/wire"
	"operator/store/transcript"
)

// requestParams has the fields of every request that Operator answers.
type requestParams struct {
	ThreadID, TurnID, ItemID string

	Command, Cwd, Reason                          string
	NetworkApprovalContext, AdditionalPermissions json.RawMessage

	ServerName, Message, Mode, URL string
	RequestedSchema                json.RawMessage
	Meta                           struct {
		Kind   string          `json:"codex_approval_kind"`
		Tool   string          `json:"tool_name"`
		Params json.RawMessage `json:"tool_params"`
	} `json:"_meta"`

	Questions []struct {
		ID, Header, Question string
		Options              []transcript.Option
	}
}

// asking gets the answer to a request. It is false if its context ended first.
type asking func(context.Context) (answer any, decided bool)

// requests has how each kind is asked. That is nil for one that cannot be shown truly.
var requests = map[string]func(*client, requestParams) asking{
	"item/commandExecution/requestApproval": (*client).askCommand,
	"item/fileChange/requestApproval":       (*client).askEdit,
	"item/tool/requestUserInput":            (*client).askQuestions,
	"mcpServer/elicitation/request":         (*client).askForServer,

	// These belong to an older protocol, to a sandbox, or to what Operator does not declare.
	"applyPatchApproval": nil, "execCommandApproval": nil, "item/permissions/requestApproval": nil,
	"account/chatgptAuthTokens/refresh": nil, "attestation/generate": nil, "item/tool/call": nil,
}

func (c *client) ask(m wire.Message) {
	var p requestParams
	var ask asking
	if prepare := requests[m.Method]; prepare != nil && c.rpc.Decode(m.Params, &p) {
		c.begin("The agent went on in the background.")
		ask = prepare(c, p)
	}
	if ask == nil {
		// Codex takes an error for a denial.
		c.rpc.Refuse(m)
		return
	}
	c.pending[string(m.ID)] = c.rpc.Go(func(ctx context.Context) {
		if answer, decided := ask(ctx); decided {
			c.rpc.Reply(m, answer)
		}
	})
}

func (c *client) resolved(n notification) {
	if withdraw, ok := c.pending[string(n.RequestID)]; ok {
		withdraw()
		delete(c.pending, string(n.RequestID))
	}
}

// card asks about a call, which may be nil.
func (c *client) card(p requestParams, about *call, request transcript.Ask, answer func(driver.Decision) any) asking {
	if about != nil {
		request.CallID = c.show(about)
	}
	return func(ctx context.Context) (any, bool) {
		decision, decided := wire.Decide(ctx, c.host, request)
		if !decision.Allow && decision.Message != "" {
			// The answer has no room for a reason, so it joins the turn as a message.
			denial := wire.Denial(cmp.Or(request.Call.Target, request.Call.MCP, "your question"), decision.Message)
			c.request("turn/steer", turnParams{ThreadID: p.ThreadID, ExpectedTurnID: p.TurnID, Input: textInput(denial)}, func(m wire.Message) error {
				if m.Error != nil && c.thread(p.ThreadID).work != nil && c.turn != nil && c.turn.err == nil {
					c.passOn(denial)
				}
				return nil
			})
		}
		return answer(decision), decided
	}
}

// passOn gives a denial that a subagent cannot be sent to the agent that started it, if that is at work.
func (c *client) passOn(denial string) {
	if c.root.live != "" {
		c.say(denial + "\nThat was a subagent's call, and it has not been told the reason.")
	} else {
		c.host.Emit(driver.Notice{Text: "Codex takes no message for a subagent, so it was not told the reason for the denial."})
	}
}

func verdict(d driver.Decision) string {
	if d.Allow {
		return "accept"
	}
	return "decline"
}

func approving(d driver.Decision) any { return approvalAnswer{verdict(d)} }

func (c *client) askCommand(p requestParams) asking {
	open, asked := c.call(p.ItemID), commandCall(p.Command, p.Cwd)
	if p.Command == "" {
		if open == nil {
			return nil
		}
		asked = open.Call
	}
	asked.Input = strings.TrimSpace(p.Reason + "\n" + wire.Rest(p.NetworkApprovalContext) + "\n" + wire.Rest(p.AdditionalPermissions))
	return c.card(p, open, transcript.Ask{Kind: transcript.AskPermission, Call: asked}, approving)
}

func (c *client) askEdit(p requestParams) asking {
	open := c.call(p.ItemID)
	if open == nil || len(open.Paths) == 0 {
		return nil
	}
	return c.card(p, open, transcript.Ask{Kind: transcript.AskPermission, Call: open.Call}, approving)
}

// askForServer takes Codex's request to call an MCP tool, or the server's own for input. Neither names its call.
func (c *client) askForServer(p requestParams) asking {
	asked, toCall := mcpCall(p.ServerName, p.Meta.Tool, p.Meta.Params), p.Meta.Kind == "mcp_tool_call"
	var open *call
	for _, other := range slices.Backward(c.calls) {
		if other.by.id == p.ThreadID && strings.HasPrefix(other.MCP, asked.MCP) && (!toCall || other.MCP == asked.MCP && other.Input == asked.Input) {
			open = other
			break
		}
	}
	if toCall {
		return c.card(p, open, transcript.Ask{Kind: transcript.AskPermission, Call: asked}, func(d driver.Decision) any {
			return wire.Filled{Action: verdict(d), Content: map[string]json.RawMessage{}}
		})
	} else if p.Mode != "form" && p.Mode != "url" {
		return nil
	}
	form := wire.Form{Server: p.ServerName, Message: p.Message, URL: p.URL, Schema: p.RequestedSchema}
	if open != nil {
		form.CallID = c.show(open)
	}
	return func(ctx context.Context) (any, bool) { return form.Fill(ctx, c.host) }
}

func (c *client) askQuestions(p requestParams) asking {
	request := transcript.Ask{Kind: transcript.AskQuestion}
	for _, q := range p.Questions {
		request.Questions = append(request.Questions, transcript.Question{Header: q.Header, Text: q.Question, Options: q.Options})
	}
	return c.card(p, nil, request, func(d driver.Decision) any {
		answers := map[string]questionAnswer{}
		for i := range min(len(p.Questions), len(d.Answers)) {
			answers[p.Questions[i].ID] = questionAnswer{[]string{d.Answers[i]}}
		}
		return questionAnswers{answers}
	})
}

// askInPassing shows questions that the model does not wait for. The answers reach it as a message.
func (c *client) askInPassing(it item) {
	request := transcript.Ask{Kind: transcript.AskQuestion}
	for _, q := range it.Questions {
		question := transcript.Question{Text: q.Title}
		for _, option := range q.Options {
			question.Options = append(question.Options, transcript.Option{Label: option})
		}
		request.Questions = append(request.Questions, question)
	}
	c.holdTurn(request, func(d driver.Decision) {
		var answers []string
		for i := range min(len(it.Questions), len(d.Answers)) {
			answers = append(answers, "You asked: "+it.Questions[i].Title+"\nThe answer: "+d.Answers[i])
		}
		c.say(cmp.Or(wire.Paragraphs(answers...), wire.Denial("your question", cmp.Or(d.Message, "They chose not to answer."))))
	})
}

// proposePlan shows the plan with which Codex has ended a turn, as its terminal does.
func (c *client) proposePlan() {
	t := c.turn
	request := transcript.Ask{Kind: transcript.AskPlan, Plan: t.plan}
	t.plan, t.result.Text = "", wire.Paragraphs(strings.TrimSpace(t.result.Text), t.plan)
	c.holdTurn(request, func(d driver.Decision) {
		if d.Allow {
			c.settings.Plan = false
			c.say("The plan is approved. Carry it out.").alone = true
		} else if d.Message != "" {
			c.say(wire.Denial("your plan", d.Message))
		}
	})
}

// holdTurn keeps the turn open for a card that Codex itself does not wait for.
func (c *client) holdTurn(request transcript.Ask, then func(driver.Decision)) {
	t := c.turn
	t.cards++
	t.withdraw = append(t.withdraw, c.rpc.Go(func(ctx context.Context) {
		decision, _ := wire.Decide(ctx, c.host, request)
		_ = c.locked(ctx, func() error {
			if t.cards--; c.turn == t && ctx.Err() == nil {
				then(decision)
				c.nudge()
			}
			return nil
		})
	}))
}
