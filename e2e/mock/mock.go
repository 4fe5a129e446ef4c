// Package mock is a model API for tests that speaks the Anthropic Messages,
// OpenAI Responses and Gemini protocols. Unless it is told to Refuse, each reply follows
// from the directives in the conversation's last prompt (see package script).
package mock

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"

	"operator/agentrunner/demo/script"
)

// Every reply reports this usage.
const (
	InputTokens  = 100
	OutputTokens = 10
)

// Server is a running mock.
type Server struct {
	URL string

	mu      sync.Mutex
	bodies  []string
	refusal Refusal
}

// Start serves the mock on loopback until the test ends.
func Start(tb testing.TB) *Server {
	s := &Server{}
	mux := http.NewServeMux()
	mux.Handle("POST /v1/messages", s.serve(tb, anthropic{}))
	mux.HandleFunc("POST /v1/responses", func(w http.ResponseWriter, r *http.Request) { s.serve(tb, &openAI{header: w.Header()}).ServeHTTP(w, r) })
	gemini := s.serve(tb, gemini{})
	mux.HandleFunc("POST /v1beta/models/{call}", func(w http.ResponseWriter, r *http.Request) {
		if strings.HasSuffix(r.PathValue("call"), ":streamGenerateContent") {
			gemini.ServeHTTP(w, r)
			return
		}
		geminiAside(w)
	})
	mux.HandleFunc("POST /v1/messages/count_tokens", func(w http.ResponseWriter, _ *http.Request) {
		writeJSON(w, http.StatusOK, object{"input_tokens": InputTokens})
	})
	server := httptest.NewServer(mux)
	tb.Cleanup(func() {
		server.CloseClientConnections()
		server.Close()
	})
	s.URL = server.URL
	return s
}

// Requests returns the body of every request for a reply so far, oldest first.
func (s *Server) Requests() []string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.bodies)
}

// Saw reports whether any request's body contains text, as JSON spells it.
func (s *Server) Saw(text string) bool {
	return slices.ContainsFunc(s.Requests(), func(body string) bool { return strings.Contains(body, text) })
}

// planFile finds where Claude Code, in plan mode, wants its plan. A script
// writes there with `write: {plan} TEXT`.
var planFile = regexp.MustCompile(`/[^\s"\\]*/\.claude/plans/[\w-]+\.md`)

// api is one provider's protocol.
type api interface {
	read(body []byte) (*conversation, error)
	refusal(r Refusal) object
	// reply streams what text sends, if text is not nil, and then the call, if there is one.
	reply(out stream, text func(send func(string)), call *script.Step)
}

func (s *Server) serve(tb testing.TB, api api) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, err := io.ReadAll(r.Body)
		if err != nil {
			return
		}
		s.mu.Lock()
		s.bodies = append(s.bodies, string(body))
		s.mu.Unlock()
		conversation, err := api.read(body)
		if err != nil {
			tb.Errorf("mock: cannot read the request to %s: %v", r.URL.Path, err)
			Refusal{Status: http.StatusBadRequest, message: err.Error()}.write(w, api)
			return
		}
		spoken, action := conversation.next()
		if action != nil && action.Name == "{plan}" {
			action.Name = string(planFile.Find(body))
		}
		forOpencode(body, action)
		if refusal := s.refusalFor(action); refusal.Status != 0 {
			refusal.write(w, api)
			return
		}
		var text func(func(string))
		if len(spoken) > 0 {
			text = func(send func(string)) {
				for i, step := range spoken {
					if i > 0 {
						send(separator)
					}
					if step.Stream(r.Context(), send) != nil {
						return
					}
				}
			}
		}
		w.Header().Set("Content-Type", "text/event-stream")
		api.reply(stream{w}, text, action)
	})
}

type object = map[string]any

func encode(v any) string {
	data, _ := json.Marshal(v)
	return string(data)
}

func writeJSON(w http.ResponseWriter, status int, body object) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_, _ = io.WriteString(w, encode(body))
}

// stream writes server-sent events.
type stream struct{ w http.ResponseWriter }

func (s stream) event(name string, data object) {
	data["type"] = name
	fmt.Fprintf(s.w, "event: %s\n", name)
	s.data(data)
}

func (s stream) data(data object) {
	fmt.Fprintf(s.w, "data: %s\n\n", encode(data))
	_ = http.NewResponseController(s.w).Flush()
}
