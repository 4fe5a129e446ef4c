// Package demo is a scripted agent that needs no account. It speaks the Agent
// Client Protocol, and really does what it is allowed to.
package demo

import (
	"context"
	"encoding/json"
	"io"
	"sync"

	"github.com/coder/acp-go-sdk"
)

// DenyReason is the _meta key by which the agent says, among its capabilities,
// that it reads the reason for a denial under the same key of the answer.
const DenyReason = "operator/denyReason"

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
			ProtocolVersion:   acp.ProtocolVersionNumber,
			AgentCapabilities: acp.AgentCapabilities{LoadSession: true, Meta: acp.Meta{DenyReason: json.RawMessage("true")}},
		}
	case acp.AgentMethodSessionNew:
		var id acp.SessionId
		if id, err = createSession(); err == nil {
			result, err = acp.NewSessionResponse{SessionId: id}, s.load(id, p.Cwd)
		}
	case acp.AgentMethodSessionLoad:
		result, err = acp.LoadSessionResponse{}, s.load(p.SessionID, p.Cwd)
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

func (s *server) load(id acp.SessionId, dir string) error {
	session, err := loadSession(id, dir)
	if err != nil {
		return err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.sessions[id] = session
	return nil
}

func (s *server) find(id acp.SessionId) (*session, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if session, ok := s.sessions[id]; ok {
		return session, nil
	}
	return nil, missingSession(id)
}
