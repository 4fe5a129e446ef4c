package acp

import (
	"cmp"
	"context"
	"slices"
	"time"

	sdk "github.com/coder/acp-go-sdk"

	"operator/agentrunner/demo"
	"operator/agentrunner/driver"
	"operator/agentrunner/driver/wire"
	"operator/store/transcript"
)

// inputPatience is how long a request waits for the rest of its call's input.
const inputPatience = 2 * time.Second

// request is a request for permission that the agent waits for.
type request struct {
	message wire.Message
	options []sdk.PermissionOption
	call    *toolCall
	// put is true once the host has been asked.
	put    bool
	cancel context.CancelFunc
}

var unanswered = sdk.RequestPermissionResponse{Outcome: sdk.NewRequestPermissionOutcomeCancelled()}

func (s *session) ask(m wire.Message) {
	var params sdk.RequestPermissionRequest
	if !s.rpc.Decode(m.Params, &params) {
		s.rpc.Refuse(m)
		return
	}
	t := s.turn
	if !t.prompting || t.cancelled {
		if !t.cancelled {
			title, _ := params.ToolCall.Title.Value()
			s.warn("%s asked for something between turns, which was refused: %s", s.spec.Tool, transcript.Headline(title, 160))
		}
		s.rpc.Reply(m, unanswered)
		return
	}
	known := t.calls[params.ToolCall.ToolCallId]
	if known != nil && known.ended {
		delete(t.calls, known.id)
	} else if known != nil && s.dialect.preliminary(known, &params.ToolCall) {
		s.rouse(func() {
			s.answer(&request{message: m, options: params.Options, call: known}, driver.Decision{Allow: true})
		})
		return
	}
	// What a request shows is what the call would do, whatever its status.
	if params.ToolCall.Status = sdk.PatchSet(sdk.ToolCallStatusPending); known != nil {
		known.allowed = false
	}
	r := &request{message: m, options: params.Options, call: s.updateCall(params.ToolCall), cancel: func() {}}
	r.call.asked, t.requests = true, append(t.requests, r)
	if s.yield() {
		return
	}
	if s.putWaiting(r.call); !r.put {
		r.cancel = s.after(inputPatience, func() { s.put(r) })
	}
}

// yield cancels the prompt for the sake of a message that waits, unless that would cut an allowed call short.
// The agent is then at a tool boundary, and the message comes in a prompt of its own.
func (s *session) yield() bool {
	t := s.turn
	for _, call := range t.calls {
		if call.allowed {
			return false
		}
	}
	if len(s.steers()) == 0 {
		return false
	}
	waiting := slices.Clone(t.requests)
	s.cancelPrompt()
	for _, r := range waiting {
		if !r.call.ended {
			r.call.ended = true
			s.host.Emit(driver.ToolResult{ID: string(r.call.id), Output: "Not run, because your message came first.", Failed: true})
		}
	}
	return true
}

// putWaiting puts a call's requests to the host once its input is whole.
func (s *session) putWaiting(t *toolCall) {
	for _, r := range s.turn.requests {
		if r.call == t && s.dialect.whole(t) {
			s.put(r)
		}
	}
}

func (s *session) put(r *request) {
	t := s.turn
	if r.put || !slices.Contains(t.requests, r) {
		return
	}
	r.cancel()
	ask := transcript.Ask{Kind: transcript.AskPermission, Call: *r.call.shown, CallID: string(r.call.id)}
	if !s.dialect.whole(r.call) {
		ask.Call.Warning = s.spec.Tool + " has not said all that this call would do, or where."
	} else if plan := cmp.Or(r.call.field("plan"), textOf(r.call.about)); r.call.kind == sdk.ToolKindSwitchMode && t.in.Settings.Plan && plan != "" {
		ask = transcript.Ask{Kind: transcript.AskPlan, Plan: plan, CallID: ask.CallID}
	}
	r.put, r.cancel = true, s.rpc.Go(func(ctx context.Context) {
		if decision, ok := wire.Decide(ctx, s.host, ask); ok {
			s.later(ctx, func() { s.rouse(func() { s.decided(t, r, decision) }) })
		}
	})
}

// decided answers a request, unless it has been withdrawn or its turn stopped.
func (s *session) decided(t *turn, r *request, decision driver.Decision) {
	if t.ctx.Err() != nil && s.turn == t {
		s.cancelPrompt()
	}
	if at := slices.Index(t.requests, r); at >= 0 {
		t.requests, r.call.allowed = slices.Delete(t.requests, at, at+1), decision.Allow
		s.answer(r, decision)
	}
}

func (s *session) answer(r *request, decision driver.Decision) {
	response := unanswered
	// The "always" options would settle later requests too, so they are never picked.
	if option, found := pick(r.options, decision.Allow); found {
		response.Outcome = sdk.NewRequestPermissionOutcomeSelected(option)
	} else if decision.Allow {
		s.say("%s offered no way to allow this just once, so it was not allowed.", s.spec.Tool)
	}
	if !decision.Allow && decision.Message != "" {
		if s.capabilities.Meta[demo.DenyReason] != nil {
			response.Meta = sdk.Meta{demo.DenyReason: wire.JSON(decision.Message)}
		} else {
			s.turn.denials = append(s.turn.denials, wire.Denial(r.call.shown.Target, decision.Message))
		}
	}
	s.rpc.Reply(r.message, response)
}

// withdraw ends some requests without a decision.
func (s *session) withdraw(which func(*request) bool) {
	s.turn.requests = slices.DeleteFunc(s.turn.requests, func(r *request) bool {
		if !which(r) {
			return false
		}
		r.cancel()
		s.rpc.Reply(r.message, unanswered)
		return true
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
