package acp

import (
	"context"
	"encoding/json"

	"operator/agentrunner/driver/wire"
)

// elicit shows an agent's form as a card. It ends with the turn.
func (s *session) elicit(m wire.Message) {
	var params struct {
		Message, URL, ToolCallID string
		RequestedSchema          json.RawMessage
	}
	t, rpc := s.turn, s.rpc
	if !rpc.Decode(m.Params, &params) || !t.prompting {
		rpc.Reply(m, wire.Filled{Action: "cancel"})
		return
	}
	form := wire.Form{Server: s.spec.Tool, Message: params.Message, URL: params.URL, Schema: params.RequestedSchema, CallID: params.ToolCallID}
	cancel := rpc.Go(func(ctx context.Context) {
		filled, decided := form.Fill(ctx, s.host)
		if !decided {
			filled = wire.Filled{Action: "cancel"}
		}
		rpc.Reply(m, filled)
	})
	context.AfterFunc(t.ctx, cancel)
}
