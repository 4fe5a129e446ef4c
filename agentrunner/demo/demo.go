// Package demo is a scripted agent that needs no account. It speaks the Agent
// Client Protocol, and really does what it is allowed to.
package demo

import (
	"context"
	"encoding/json"
	"io"
	"sync"

	"github.com/coder/acp-go-sdk"
	"github.com/google/uuid"
)

// DenyReason is the _meta key by which the agent says, among its capabilities,
// that it reads the reason for a denial under the same key of the answer.
const DenyReason = "operator/denyReason"

// SoFar is the _meta key of a usage update that holds the prompt's usage so far.
const SoFar = "operator/usage"

type server struct {
	conn *acp.Connection
	// ready is closed once conn is set; a request may arrive before that.
	ready chan struct{}
	// turns is read-locked by each turn, so that Serve can wait for them.
	turns sync.RWMutex

	mu       sync.Mutex
	sessions map[acp.SessionId]*session
}

// Serve runs the agent until stdin or ctx ends.
func Serve(ctx context.Context, stdin io.Reader, stdout io.Writer) error {
	s := &server{ready: make(chan struct{}), sessions: map[acp.SessionId]*session{}}
	s.conn = acp.NewConnection(s.handle, stdout, stdin)
	close(s.ready)
	select {
	case <-s.conn.Done():
	case <-ctx.Done():
	}
	s.mu.Lock()
	for _, session := range s.sessions {
		session.stop()
	}
	s.mu.Unlock()
	s.turns.Lock()
	defer s.turns.Unlock()
	return ctx.Err()
}

// params has the fields of every request that the agent takes.
type params struct {
	SessionID acp.SessionId      `json:"sessionId"`
	Cwd       string             `json:"cwd"`
	Prompt    []acp.ContentBlock `json:"prompt"`
	ConfigID  string             `json:"configId"`
	Value     string             `json:"value"`
}

func (s *server) handle(ctx context.Context, method string, raw json.RawMessage) (any, *acp.RequestError) {
	<-s.ready
	var p params
	if err := json.Unmarshal(raw, &p); err != nil {
		return nil, acp.NewInvalidParams(err.Error())
	}
	var result any
	var err error
	switch method {
	case acp.AgentMethodInitialize:
		result = acp.InitializeResponse{
			ProtocolVersion: acp.ProtocolVersionNumber,
			AgentCapabilities: acp.AgentCapabilities{
				LoadSession: true, PromptCapabilities: acp.PromptCapabilities{Image: true}, Meta: acp.Meta{DenyReason: json.RawMessage("true")},
			},
		}
	case acp.AgentMethodSessionNew:
		var created *session
		if created, err = newSession(acp.SessionId(uuid.NewString()), p.Cwd); err == nil {
			result = acp.NewSessionResponse{SessionId: created.id, ConfigOptions: s.open(ctx, created)}
		}
	case acp.AgentMethodSessionLoad:
		var loaded *session
		if loaded, err = loadSession(p.SessionID, p.Cwd); err == nil {
			result = acp.LoadSessionResponse{ConfigOptions: s.open(ctx, loaded)}
		}
	case acp.AgentMethodSessionSetConfigOption:
		result, err = s.configure(p)
	case acp.AgentMethodSessionPrompt:
		result, err = s.prompt(ctx, p)
	case acp.AgentMethodSessionCancel:
		if session, err := s.find(p.SessionID); err == nil {
			session.stop()
		}
	default:
		return nil, acp.NewMethodNotFound(method)
	}
	if err != nil {
		return nil, acp.NewRequestError(-32603, err.Error(), nil)
	}
	return result, nil
}

// open takes a session into use, and returns its options.
func (s *server) open(ctx context.Context, session *session) []acp.SessionConfigOption {
	s.update(ctx, session.id, acp.SessionUpdate{AvailableCommandsUpdate: &acp.SessionAvailableCommandsUpdate{AvailableCommands: commands}})
	s.mu.Lock()
	defer s.mu.Unlock()
	s.sessions[session.id] = session
	return session.options()
}

// update fails only when the client is gone, which also ends the turn's context.
func (s *server) update(ctx context.Context, id acp.SessionId, update acp.SessionUpdate) {
	_ = s.conn.SendNotification(context.WithoutCancel(ctx), acp.ClientMethodSessionUpdate, acp.SessionNotification{SessionId: id, Update: update})
}

func (s *server) find(id acp.SessionId) (*session, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if session, ok := s.sessions[id]; ok {
		return session, nil
	}
	return nil, missingSession(id)
}
