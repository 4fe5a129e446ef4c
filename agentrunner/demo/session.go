package demo

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"sync"

	"github.com/coder/acp-go-sdk"
	"github.com/google/uuid"

	"operator/agentrunner/demo/script"
)

type session struct {
	id   acp.SessionId
	dir  string
	file string

	// turn is held for the whole of a turn, and guards what follows.
	turn sync.Mutex
	past script.History
	settings
	// ids numbers messages and tool calls.
	ids int
	// saved is true once the session has a file, which its first prompt makes.
	saved bool

	mu     sync.Mutex
	cancel context.CancelFunc
}

// entry is one line of a session's file.
type entry struct {
	Session acp.SessionId `json:"session,omitempty"`
	Prompt  string        `json:"prompt,omitempty"`
	Answer  string        `json:"answer,omitempty"`
	Compact bool          `json:"compact,omitempty"`
}

// SessionFile returns where the agent keeps a session, in the given environment.
func SessionFile(id string, getenv func(string) string) (string, error) {
	if uuid.Validate(id) != nil {
		return "", missingSession(acp.SessionId(id))
	}
	home := getenv("OPERATOR_HOME")
	if home == "" {
		if getenv("HOME") == "" {
			return "", errors.New("the demo has nowhere to keep its session; set HOME or OPERATOR_HOME")
		}
		home = filepath.Join(getenv("HOME"), ".operator")
	}
	return filepath.Join(home, "demo", id+".jsonl"), nil
}

func missingSession(id acp.SessionId) error {
	return fmt.Errorf("no session found with id %q", id)
}

func newSession(id acp.SessionId, dir string) (*session, error) {
	file, err := SessionFile(string(id), os.Getenv)
	return &session{id: id, dir: dir, file: file, settings: settings{modes[0], models[0], efforts[0]}, cancel: func() {}}, err
}

func loadSession(id acp.SessionId, dir string) (*session, error) {
	s, err := newSession(id, dir)
	if err != nil {
		return nil, err
	}
	data, err := os.ReadFile(s.file)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, missingSession(id)
	} else if err != nil {
		return nil, err
	}
	s.saved = true
	for line := range bytes.Lines(data) {
		// A crash can leave a line unfinished; the rest still counts.
		var e entry
		if json.Unmarshal(line, &e) == nil {
			s.remember(e)
		}
	}
	return s, nil
}

func (s *session) remember(e entry) {
	if e.Prompt != "" {
		s.past.Prompts = append(s.past.Prompts, e.Prompt)
	}
	if e.Compact {
		s.past.Prompts = s.past.Prompts[max(len(s.past.Prompts)-1, 0):]
	}
	if e.Answer != "" {
		s.past.Answer = e.Answer
	}
}

func (s *session) record(e entry) error {
	if !s.saved {
		if err := errors.Join(os.MkdirAll(filepath.Dir(s.file), 0o700), appendEntry(s.file, entry{Session: s.id})); err != nil {
			return err
		}
		s.saved = true
	}
	s.remember(e)
	return appendEntry(s.file, e)
}

func appendEntry(file string, e entry) error {
	f, err := os.OpenFile(file, os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o600)
	if err != nil {
		return err
	}
	return errors.Join(json.NewEncoder(f).Encode(e), f.Close())
}

// begin returns a context that stop ends.
func (s *session) begin(ctx context.Context) context.Context {
	s.mu.Lock()
	defer s.mu.Unlock()
	ctx, s.cancel = context.WithCancel(ctx)
	return ctx
}

func (s *session) stop() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.cancel()
}
