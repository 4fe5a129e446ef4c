package acp

import (
	"bytes"
	"context"
	"encoding/json"

	sdk "github.com/coder/acp-go-sdk"

	"operator/agentrunner/driver"
	"operator/agentrunner/driver/wire"
)

// link brings the messages of one process to the worker, and after them its end.
type link struct {
	rpc   *wire.RPC
	lines chan wire.Message
	gone  chan error
	// deaf is closed when the worker no longer listens.
	deaf chan struct{}
	// broken is true once the process is gone or has been given up.
	broken bool
	// sequels has what the worker does on a response, by its id.
	sequels map[string]func()
}

// linkHost keeps a process's end for the worker, which knows what the turn has consumed.
type linkHost struct {
	driver.Host
	gone chan<- error
}

func (h linkHost) Emit(event driver.Event) {
	if e, ok := event.(driver.Gone); ok {
		h.gone <- e.Err
		return
	}
	h.Host.Emit(event)
}

func (s *session) dial() error {
	l := &link{lines: make(chan wire.Message), gone: make(chan error, 1), deaf: make(chan struct{}), sequels: map[string]func(){}}
	conn, err := wire.Start(s.life, s.spec, linkHost{s.host, l.gone}, s.how.args, s.how.env)
	if err != nil {
		return err
	}
	l.rpc, s.link = &wire.RPC{Conn: conn}, l
	conn.Serve(func(line []byte) error {
		var m wire.Message
		if conn.Decode(line, &m) {
			select {
			case l.lines <- m:
			case <-l.deaf:
			}
		}
		return nil
	})
	return nil
}

// hangUp returns once the process tree is gone.
func (s *session) hangUp() {
	if l := s.link; l != nil {
		s.link = nil
		close(l.deaf)
		l.rpc.Close()
	}
}

// call sends a request, and handles the agent's messages until its response.
func (s *session) call(method string, params, result any) error {
	id := s.rpc.Post(method, params)
	for {
		m, err := s.step(s.life)
		if err != nil {
			return err
		} else if string(m.ID) == id {
			return m.Into(result)
		}
	}
}

// rouse has the worker go on with then, once the agent is sure to hear it.
func (s *session) rouse(then func()) {
	if s.how.dozes {
		s.sequels[s.rpc.Post(sdk.AgentMethodSessionList, sdk.ListSessionsRequest{Cwd: &s.spec.Dir})] = then
	} else {
		then()
	}
}

// awaitRoused is rouse for a caller that can wait.
func (s *session) awaitRoused() (err error) {
	awake := false
	for s.rouse(func() { awake = true }); !awake && err == nil; {
		_, err = s.step(s.life)
	}
	return err
}

// step handles one thing, and returns it if it is a response.
func (s *session) step(ctx context.Context) (response wire.Message, err error) {
	var stopped <-chan struct{}
	if t := s.turn; t.prompting && !t.cancelled {
		stopped = t.ctx.Done()
	}
	select {
	case m := <-s.lines:
		if s.handle(m); m.Method == "" {
			return m, nil
		}
	case chore := <-s.chores:
		chore()
	case <-stopped:
		s.cancelPrompt()
	case err = <-s.gone:
	case <-ctx.Done():
		s.cancelPrompt()
		err = ctx.Err()
	}
	s.broken = s.broken || err != nil
	return response, err
}

func (s *session) handle(m wire.Message) {
	switch m.Method {
	case "":
		if then := s.sequels[string(m.ID)]; then != nil {
			delete(s.sequels, string(m.ID))
			then()
		}
	case sdk.ClientMethodSessionUpdate:
		s.notified(m.Params)
	case sdk.ClientMethodSessionRequestPermission:
		s.ask(m)
	case "$/cancel_request":
		var params struct{ RequestID json.RawMessage }
		if s.rpc.Decode(m.Params, &params) {
			s.withdraw(func(r *request) bool { return bytes.Equal(r.message.ID, params.RequestID) })
		}
	case sdk.ClientMethodElicitationComplete: // of a page to visit, which Operator does not offer
	case sdk.ClientMethodElicitationCreate:
		s.elicit(m)
	case sdk.ClientMethodFsWriteTextFile:
		// opencode sends each allowed edit here too, though Operator offers no files, and then makes it itself.
		s.rpc.Send(wire.Message{Version: "2.0", ID: m.ID, Error: &wire.Error{Code: methodNotFound, Message: "Operator writes no files for an agent"}})
	default:
		s.rpc.Refuse(m)
	}
}
