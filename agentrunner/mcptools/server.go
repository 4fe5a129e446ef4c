// Package mcptools lets a conversation's agent operate Operator, over MCP.
//
// Tools that only read need no card. The others ask for one themselves, showing
// exactly what they will do, and no permission mode grants one that sets another
// agent to work. No tool decides a request.
package mcptools

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"net"
	"net/http"
	"strings"
	"sync"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"operator/agentrunner/driver"
	"operator/agentrunner/guard"
	"operator/agentrunner/machine"
	"operator/agentrunner/project"
	"operator/store"
	"operator/store/transcript"
)

const serverName = "operator"

// Caller is a turn that may use the tools.
type Caller struct {
	Run store.Run
	// Confined is true in a sandbox, from which the tools see only the run's project.
	Confined bool
	// Ask shows a card, which the permission mode passes may grant.
	Ask func(ctx context.Context, call transcript.Call, passes store.Mode) (driver.Decision, error)
}

// Server serves the tools on loopback, from when the first turn is admitted.
type Server struct {
	store   *store.Store
	machine *machine.Machine
	board   project.Board

	mu       sync.Mutex
	http     *http.Server
	url      string
	admitted map[string]admission
}

type admission struct {
	Caller
	turn context.Context
}

// New returns a server that is not listening yet.
func New(m *machine.Machine) *Server {
	return &Server{store: m.Store, machine: m, board: project.NewBoard(m), admitted: map[string]admission{}}
}

// Admit issues a token that works until revoke is called or the turn's context ends.
func (s *Server) Admit(turn context.Context, caller Caller) (server *driver.MCPServer, revoke func(), err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if err := s.listen(); err != nil {
		return nil, nil, err
	}
	token := rand.Text()
	s.admitted[token] = admission{caller, turn}
	return &driver.MCPServer{Name: serverName, URL: s.url, Token: token}, func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		delete(s.admitted, token)
	}, nil
}

// URL returns the address that Admit will give.
func (s *Server) URL() (string, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	err := s.listen()
	return s.url, err
}

func (s *Server) admission(header http.Header) (admission, bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	a, ok := s.admitted[strings.TrimPrefix(header.Get("Authorization"), "Bearer ")]
	return a, ok && a.turn.Err() == nil
}

func (s *Server) listen() error {
	if s.http != nil {
		return nil
	}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return err
	}
	server := mcp.NewServer(&mcp.Implementation{Name: serverName, Version: "1"}, &mcp.ServerOptions{Instructions: Instructions})
	s.addRunTools(server)
	s.addWorkTools(server)
	handler := mcp.NewStreamableHTTPHandler(func(*http.Request) *mcp.Server { return server },
		&mcp.StreamableHTTPOptions{Stateless: true, PropagateRequestCancellation: true})
	s.url = "http://" + listener.Addr().String() + "/mcp"
	s.http = &http.Server{ReadHeaderTimeout: 10 * time.Second, Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if _, ok := s.admission(r.Header); !ok {
			http.Error(w, "This token belongs to no live turn.", http.StatusForbidden)
			return
		}
		handler.ServeHTTP(w, r)
	})}
	go s.http.Serve(listener) //nolint:errcheck // it ends only with Close
	return nil
}

// Close stops serving.
func (s *Server) Close() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.http != nil {
		s.http.Close()
	}
}

// use is one call of a tool.
type use struct {
	Caller
	tool string
}

// add defines a tool, whose answer the agent gets as JSON.
func add[In, Out any](s *Server, server *mcp.Server, name, description string, do func(context.Context, use, In) (Out, error)) {
	mcp.AddTool(server, &mcp.Tool{Name: name, Description: description},
		func(ctx context.Context, req *mcp.CallToolRequest, in In) (*mcp.CallToolResult, any, error) {
			caller, ok := s.admission(req.Extra.Header)
			if !ok {
				return nil, nil, errors.New("the turn has ended")
			}
			ctx, cancel := context.WithCancel(store.WithActor(ctx, store.Actor{Via: store.ViaAgent, ViaID: caller.Run.ID}))
			defer cancel()
			defer context.AfterFunc(caller.turn, cancel)()
			var out Out
			if err := guard.Do(func() (err error) {
				out, err = do(ctx, use{caller.Caller, name}, in)
				return err
			}); err != nil {
				return nil, nil, err
			}
			return &mcp.CallToolResult{Content: []mcp.Content{&mcp.TextContent{Text: readable(out)}}}, nil, nil
		})
}

// gate shows a card with what the tool is about to do, and returns nil only if that is allowed.
func (u use) gate(ctx context.Context, passes store.Mode, target, details string) error {
	name := strings.ToUpper(u.tool[:1]) + strings.ReplaceAll(u.tool[1:], "_", " ")
	decision, err := u.Ask(ctx, transcript.Call{Name: name, Action: transcript.ActionOther, MCP: serverName + "/" + u.tool, Target: target, Input: details}, passes)
	if err == nil && !decision.Allow {
		err = errors.New("not allowed: " + cmp.Or(decision.Message, "the user denied this"))
	}
	return err
}

func readable[T any](value T) string {
	var text strings.Builder
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	encoder.SetIndent("", "  ")
	if err := encoder.Encode(value); err != nil {
		return err.Error()
	}
	return strings.TrimSpace(text.String())
}
