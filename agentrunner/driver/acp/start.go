package acp

import (
	"context"
	"errors"
	"strings"
	"time"

	sdk "github.com/coder/acp-go-sdk"

	"operator/agentrunner/driver"
	"operator/agentrunner/driver/wire"
)

// discardPatience is how long an agent may take to delete a session.
const discardPatience = time.Second

// opened is the answer to session/new and session/load.
type opened struct {
	SessionID     sdk.SessionId
	ConfigOptions []sdk.SessionConfigOption
	Modes         *sdk.SessionModeState
	// Models is from a draft of the protocol, which Gemini still follows.
	Models *struct {
		CurrentModelID  string
		AvailableModels []struct{ ModelID, Name, Description string }
	}
}

// start starts the agent and gives it a session.
func (s *session) start() (err error) {
	if s.how, err = s.dialect.prepare(s.life, s.spec, s.host); err != nil {
		return err
	}
	if err := s.dial(); err != nil {
		return err
	}
	// This takes place while the agent starts.
	if s.preface.guide, err = s.dialect.guide(s.life, s.spec, s.host); err != nil {
		return err
	}
	var hello sdk.InitializeResponse
	if err := s.call(sdk.AgentMethodInitialize, sdk.InitializeRequest{
		ProtocolVersion: sdk.ProtocolVersionNumber,
		ClientCapabilities: sdk.ClientCapabilities{
			Elicitation: &sdk.ElicitationCapabilities{Form: &sdk.ElicitationFormCapabilities{}},
			Session:     &sdk.ClientSessionCapabilities{Notices: &sdk.NoticeCapabilities{}, Compaction: &sdk.CompactionCapabilities{}},
		},
	}, &hello); err != nil {
		return err
	}
	s.capabilities = hello.AgentCapabilities

	var answer opened
	if s.spec.Session.ID != "" {
		if err := s.load(&answer); err != nil {
			return err
		}
	}
	if s.id == "" {
		if err := s.call(sdk.AgentMethodSessionNew, sdk.NewSessionRequest{Cwd: s.spec.Dir, McpServers: s.servers()}, &answer); err != nil {
			return err
		}
		s.id, s.cost, s.preface.instructions = answer.SessionID, new(0.0), s.spec.Instructions
	}
	s.options.read(answer)
	s.noteModels()
	s.offerSoon()
	s.mu.Lock()
	defer s.mu.Unlock()
	s.ready = true
	return nil
}

func (s *session) servers() []sdk.McpServer {
	servers := append([]sdk.McpServer{}, s.how.servers...)
	if mcp := s.spec.MCP; mcp != nil && !s.how.noMCP && s.capabilities.McpCapabilities.Http {
		servers = append(servers, sdk.McpServer{Http: &sdk.McpServerHttpInline{
			Type: "http", Name: mcp.Name, Url: mcp.URL, Headers: []sdk.HttpHeader{{Name: "Authorization", Value: "Bearer " + mcp.Token}},
		}})
	}
	return servers
}

// load continues the earlier session. Agents agree on no error for one that they have lost,
// so after any refusal but a missing login the transcript takes its place.
func (s *session) load(answer *opened) error {
	id, why := sdk.SessionId(s.spec.Session.ID), ""
	if s.capabilities.LoadSession {
		s.loading = true
		err := s.call(sdk.AgentMethodSessionLoad, sdk.LoadSessionRequest{SessionId: id, Cwd: s.spec.Dir, McpServers: s.servers()}, answer)
		s.loading = false
		if err == nil {
			s.id, s.cost = id, costIn(s.spec.Session)
			return nil
		}
		refusal, refused := errors.AsType[*wire.Error](err)
		if !refused || errors.Is(s.explain(err), driver.ErrLoggedOut) {
			return err
		}
		first, _, _ := strings.Cut(refusal.Error(), "\n")
		why = " (" + strings.TrimRight(first, ".") + ")"
	}
	s.say("%s cannot load its session%s, so it starts a new one and is given the transcript.", s.spec.Tool, why)
	s.preface.history.Reset()
	s.preface.retell = s.spec.Retell
	return nil
}

// discard ends the process and deletes its session, if that is new and was never used.
func (s *session) discard() {
	if s.prompted || s.id == "" || string(s.id) == s.spec.Session.ID {
		return
	}
	life := context.WithoutCancel(s.life)
	if s.capabilities.SessionCapabilities.Delete != nil {
		ctx, cancel := context.WithTimeout(life, discardPatience)
		defer cancel()
		for id := s.rpc.Post(sdk.AgentMethodSessionDelete, map[string]sdk.SessionId{"sessionId": s.id}); ; {
			if m, err := s.step(ctx); err != nil || string(m.ID) == id {
				break
			}
		}
	}
	s.hangUp()
	ctx, cancel := context.WithTimeout(life, discardPatience)
	defer cancel()
	s.dialect.erase(ctx, string(s.id))
}
