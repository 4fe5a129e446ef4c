package claude

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"

	"operator/agentrunner/driver"
	"operator/store/transcript"
)

// turn is the live turn. It can span several of the CLI's own, here called runs: a
// message that comes after the last tool call gets a run to itself, and a subagent works outside any.
type turn struct {
	// queued has the messages that the model has yet to get, by their uuids, and how to report that it has.
	queued map[string]*driver.Delivered
	// prompt is the uuid of the one that did not steer.
	prompt string
	// aside is true while the turn lasts for the sake of a subagent in the background.
	aside   bool
	stopped bool
}

// tally is what the live turn has come to so far.
type tally struct {
	result driver.Result
	err    error
	// finished is true if the last run ended well.
	finished bool
	// fatal is why Operator cut the run short, and refused why the CLI did not put the prompt to the model.
	fatal, refused error
	// cut is true if the last reply reached its limit of tokens, so that the next continues it.
	cut bool
	// streamed is the usage that no result has accounted for, and replies its parts, by their ids.
	streamed transcript.Usage
	replies  map[string]transcript.Usage
	// open has the id of the message being streamed, by whether it is thinking.
	open map[bool]string
}

func newTally() tally { return tally{replies: map[string]transcript.Usage{}, open: map[bool]string{}} }

// lifecycle follows a message through the CLI's queue.
func (s *session) lifecycle(_ context.Context, line lifecycleLine) error {
	s.tracks = true
	if line.State == "queued" {
		return nil
	}
	var delivered *driver.Delivered
	var ours bool
	s.mu.Lock()
	if s.turn != nil {
		delivered, ours = s.turn.queued[line.UUID]
		delete(s.turn.queued, line.UUID)
	}
	s.mu.Unlock()
	switch {
	case line.State == "started" && ours:
		if !s.running {
			s.running, s.leader = true, line.UUID
		}
		if delivered != nil {
			s.host.Emit(*delivered)
		}
	case line.State != "started" && line.State != "completed" && line.UUID == s.leader:
		s.running, s.leader, s.finished = false, "", false
	case ours:
		s.finished = s.finished && line.State == "completed"
	}
	s.settle()
	return nil
}

// began notes the start of a run, which without a prompt is the agent's own doing.
func (s *session) began() {
	if s.running {
		return
	}
	s.running = true
	s.mu.Lock()
	// The CLI answers the end of a subagent even when a Stop caused it.
	s.muted = s.closing || s.afterStop && (s.hush || s.turn != nil && s.turn.stopped)
	if s.hush = false; s.muted {
		s.interrupt()
	}
	s.mu.Unlock()
	if !s.muted {
		s.beginOwn(cmp.Or(s.why, "The agent went on by itself."), false)
	}
}

// wake makes sure of a turn for a subagent in the background.
func (s *session) wake() {
	if !s.running && len(s.tasks.subagents()) > 0 {
		s.beginOwn("A subagent went on working in the background.", true)
	}
}

func (s *session) beginOwn(why string, aside bool) {
	s.mu.Lock()
	begins := s.turn == nil && !s.closing
	if begins {
		s.turn = &turn{queued: map[string]*driver.Delivered{}, aside: aside}
	}
	s.mu.Unlock()
	if begins {
		s.host.Emit(driver.TurnBegan{Why: why})
	}
}

// stateChanged takes "idle" to mean that no subagent works, and that no run is about to answer one.
func (s *session) stateChanged(_ context.Context, line struct{ State string }) error {
	if line.State == "idle" {
		s.hush = false
		s.endAside()
	}
	return nil
}

func (s *session) endAside() {
	s.mu.Lock()
	if s.turn != nil {
		s.turn.aside = false
	}
	s.mu.Unlock()
	s.settle()
}

// finish takes the result of a run.
func (s *session) finish(_ context.Context, line resultLine) error {
	muted, leader := s.muted, s.leader
	s.running, s.muted, s.leader, s.why = false, false, "", ""
	s.account(line)
	if muted {
		s.settle()
		return nil
	}
	if s.err != nil { // a later message has had its run all the same
		s.host.Emit(driver.Notice{Warning: true, Text: s.err.Error()})
	}
	s.err = s.verdict(line)
	// A later message that was blocked has had its notice, and the answer before it stands.
	s.mu.Lock()
	blocked := s.finished && errors.Is(s.err, driver.ErrBlocked) && s.turn != nil && s.turn.prompt != leader
	s.mu.Unlock()
	if blocked {
		s.err = nil
	}
	s.finished, s.fatal, s.refused = s.err == nil, nil, nil
	switch {
	case s.err != nil || blocked:
	case line.Structured != nil:
		s.result.Text = string(line.Structured)
		s.host.Emit(driver.MessageEnd{ID: s.newMessageID(), Text: s.result.Text})
	case !strings.HasSuffix(s.result.Text, line.Result): // which is only the answer's last part
		s.result.Text = line.Result
	}

	s.mu.Lock()
	live := s.turn != nil
	if live && !s.tracks {
		clear(s.turn.queued)
	}
	s.mu.Unlock()
	if !live && s.id == "" {
		return s.err // it could not start
	} else if !live {
		s.tally = newTally()
	}
	s.endAside()
	return nil
}

func (s *session) verdict(line resultLine) error {
	switch {
	case s.fatal != nil:
		return s.fatal
	case s.refused != nil && line.Turns == 0:
		return s.refused
	// A failure of the API has the subtype "success" too.
	case !line.IsError && line.Subtype == "success":
		return nil
	}
	detail := cmp.Or(strings.Join(line.Errors, "; "), line.Result, line.Subtype)
	if line.Status == http.StatusTooManyRequests && s.spent != nil {
		return s.spentError(detail)
	}
	return failure(s.spec.Tool, line.Status, detail)
}

func (s *session) unreadable() error {
	return fmt.Errorf("%s ended the turn in a way that Operator cannot read; check its version with `operator doctor`", s.spec.Tool)
}

// settle ends the turn if nothing of it is left.
func (s *session) settle() {
	s.mu.Lock()
	t := s.turn
	if t == nil || s.running || t.aside || len(t.queued) > 0 {
		s.mu.Unlock()
		return
	}
	s.turn = nil
	s.mu.Unlock()

	end := driver.TurnEnded{Result: s.result, Err: s.err}
	end.Usage, end.Position = end.Usage.Plus(s.streamed), s.position
	if t.stopped && !s.finished {
		end.Err = context.Canceled
	}
	s.tally = newTally()
	s.host.Emit(end)
	if len(s.delegated) > 0 && !t.stopped { // one of them may wait for a card
		s.wake()
	}
}

func (s *session) stopping() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.afterStop || s.closing
}
