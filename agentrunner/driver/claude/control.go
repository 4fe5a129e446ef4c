package claude

import (
	"context"
	"encoding/json"
	"fmt"

	"github.com/google/uuid"

	"operator/agentrunner/driver/wire"
)

// The ids of the requests that set a session up.
const (
	initializeID = "initialize"
	gateID       = "gate"
)

// post sends a control request without waiting for its reply.
func (s *session) post(id string, request control) {
	s.conn.Send(controlRequest{"control_request", id, request})
}

// call sends a control request and waits for its reply, and so cannot be used by the goroutine that reads.
func (s *session) call(ctx context.Context, request control) (json.RawMessage, error) {
	id, replied := uuid.NewString(), make(chan answer, 1)
	s.mu.Lock()
	s.calls[id] = replied
	s.mu.Unlock()
	s.post(id, request)
	reply, err := wire.Await(ctx, s.conn, replied)
	if err == nil && reply.Subtype != "success" {
		err = fmt.Errorf("%s failed: %s", request.Subtype, reply.Error)
	}
	return reply.Response, err
}

// replied takes the reply to a control request. One that set the session up must not have failed.
func (s *session) replied(ctx context.Context, line controlResponse) error {
	reply := line.Response
	switch id := reply.RequestID; {
	case reply.Subtype == "error" && (id == initializeID || id == gateID):
		s.interrupt()
		return fmt.Errorf("%s refused Operator's settings (%s); check its version with `operator doctor`", s.spec.Tool, reply.Error)
	case id == baselineID || id == priceID:
		s.gotPrice(reply)
		return nil
	case id == initializeID:
		var first offer
		_ = json.Unmarshal(reply.Response, &first)
		defer s.becomeReady()
		return s.commandsChanged(ctx, first)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if replied := s.calls[reply.RequestID]; replied != nil {
		delete(s.calls, reply.RequestID)
		replied <- reply
	}
	return nil
}

// serve answers one of the CLI's requests beside the reader, unless it is withdrawn first.
func (s *session) serve(id string, task func(context.Context) (json.RawMessage, error)) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.withdraw[id] = s.conn.Go(func(ctx context.Context) {
		if response, err := task(ctx); ctx.Err() == nil {
			s.respond(id, response, err)
		}
		s.mu.Lock()
		defer s.mu.Unlock()
		delete(s.withdraw, id)
	})
}

func (s *session) withdrawn(_ context.Context, line controlRequest) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if withdraw := s.withdraw[line.RequestID]; withdraw != nil {
		withdraw()
	}
	return nil
}

func (s *session) respond(id string, response json.RawMessage, err error) {
	reply := answer{Subtype: "success", RequestID: id, Response: response}
	if err != nil {
		reply = answer{Subtype: "error", RequestID: id, Error: err.Error()}
	}
	s.conn.Send(controlResponse{"control_response", reply})
}
