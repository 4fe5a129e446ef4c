package acp

import (
	"context"
	"strings"

	sdk "github.com/coder/acp-go-sdk"

	"operator/agentrunner/agent"
	"operator/agentrunner/agent/wire"
	"operator/agentrunner/demo"
)

func (c *client) ask(m wire.Message) {
	var params sdk.RequestPermissionRequest
	if c.interrupt == nil || !c.rpc.Decode(m.Params, &params) {
		c.rpc.Refuse(m)
		return
	}
	call := c.describe(c.updateCall(params.ToolCall))
	c.rpc.Go(func(ctx context.Context) {
		response := sdk.RequestPermissionResponse{Outcome: sdk.NewRequestPermissionOutcomeCancelled()}
		decision, ok := wire.Decide(ctx, c.host, agent.Request{Kind: agent.AskPermission, Call: call})
		if !ok {
			// Told in the other order, the agent takes it for a denial and carries on.
			c.interrupt()
			c.rpc.Reply(m, response)
			return
		}
		// The "always" options would settle later requests too, so they are never picked.
		if option, found := pick(params.Options, decision.Allow); found {
			response.Outcome = sdk.NewRequestPermissionOutcomeSelected(option)
		} else if decision.Allow {
			c.host.Emit(agent.Notice{Text: c.turn.Tool + " offered no way to allow this just once, so it was not allowed."})
		}
		if !decision.Allow && decision.Message != "" {
			if c.capabilities.Meta[demo.DenyReason] != nil {
				response.Meta = sdk.Meta{demo.DenyReason: wire.JSON(decision.Message)}
			} else {
				c.addDenial(wire.Denial(call.Target, decision.Message))
			}
		}
		c.rpc.Reply(m, response)
	})
}

func pick(options []sdk.PermissionOption, allow bool) (sdk.PermissionOptionId, bool) {
	kind := sdk.PermissionOptionKindRejectOnce
	if allow {
		kind = sdk.PermissionOptionKindAllowOnce
	}
	for _, option := range options {
		if option.Kind == kind {
			return option.OptionId, true
		}
	}
	return "", false
}

func (c *client) addDenial(text string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.denials = append(c.denials, text)
}

// takeDenials returns a prompt with the reasons for the denials so far, or nil.
// The protocol has no place for a reason, nor a way to speak during a prompt.
func (c *client) takeDenials() []sdk.ContentBlock {
	c.mu.Lock()
	defer c.mu.Unlock()
	if len(c.denials) == 0 {
		return nil
	}
	text := strings.Join(c.denials, "\n")
	c.denials = nil
	return []sdk.ContentBlock{sdk.TextBlock(text)}
}
