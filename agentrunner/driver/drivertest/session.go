package drivertest

import (
	"context"
	"slices"
	"sync"
	"time"

	"operator/agentrunner/driver"
	"operator/agentrunner/proc"
	"operator/store/transcript"
)

// Patience bounds every wait, so that a driver that hangs fails its test. On a busy machine a CLI's start can take over a minute.
const Patience = 4 * time.Minute

// Session is an open session, and the driver.Host that records it.
type Session struct {
	driver.System
	Driven driver.Session
	// Close ends the session. The end of the test does too.
	Close func()

	agent *Agent
	// opened is closed once Driven is set.
	opened chan struct{}

	mu      sync.Mutex
	changed chan struct{}
	// pending is what has been reported since the last Outcome was taken.
	pending Outcome
	// asks ends when the live turn is stopped.
	asks     context.Context
	stopAsks context.CancelFunc
}

// Open opens a session as Turn says.
func (a *Agent) Open() *Session {
	system := proc.NewLocal(proc.Options{Dir: a.Turn.Dir, Env: a.Env})
	return a.open(system, func() { system.Close() })
}

func (a *Agent) open(system driver.System, closeSystem func()) *Session {
	s := &Session{System: system, agent: a, opened: make(chan struct{}), changed: make(chan struct{})}
	life, end := context.WithCancel(context.Background())
	s.asks, s.stopAsks = context.WithCancel(life)
	var err error
	if s.Driven, err = a.driver.Open(life, a.Turn, s); err != nil {
		s.Emit(driver.Gone{Err: err})
	}
	close(s.opened)
	s.Close = sync.OnceFunc(func() {
		if err == nil {
			s.Driven.Close()
		}
		end()
		closeSystem()
	})
	a.tb.Cleanup(s.Close)
	return s
}

// Send sends a message, with Turn's Settings and Schema unless it has its own. A refusal ends the turn.
func (s *Session) Send(in driver.Input) {
	if s.Driven == nil {
		return
	}
	if in.Settings == (transcript.Settings{}) && in.Schema == "" {
		in.Settings, in.Schema = s.agent.Turn.Settings, s.agent.Turn.Schema
	}
	if err := s.Driven.Send(s.agent.tb.Context(), in); err != nil {
		s.Emit(driver.TurnEnded{Err: err})
	}
}

// Turn sends a prompt and returns its turn.
func (s *Session) Turn(prompt string) Outcome {
	s.Send(driver.Input{Text: prompt})
	return s.End()
}

// End waits for the end of a turn, and returns what was reported since the one before.
func (s *Session) End() Outcome {
	s.awaitEnd()
	return s.take()
}

// Stop interrupts the live turn as the runner does.
func (s *Session) Stop() {
	<-s.opened
	_ = s.Driven.Interrupt(context.Background())
	s.mu.Lock()
	defer s.mu.Unlock()
	s.stopAsks()
	s.asks, s.stopAsks = context.WithCancel(context.Background())
}

// Await returns the first event since the last turn that is an E and, unless match is nil, matches.
func Await[E driver.Event](s *Session, match func(E) bool) (found E) {
	s.agent.tb.Helper()
	s.await(func(event driver.Event) bool {
		e, ok := event.(E)
		found = e
		return ok && (match == nil || match(e))
	})
	return found
}

func (s *Session) awaitEnd() { s.await(ends) }

func ends(event driver.Event) bool {
	switch event.(type) {
	case driver.TurnEnded, driver.Gone:
		return true
	}
	return false
}

func (s *Session) await(match func(driver.Event) bool) {
	s.agent.tb.Helper()
	for limit := time.After(Patience); ; {
		s.mu.Lock()
		events, changed := s.pending.Events, s.changed
		s.mu.Unlock()
		if slices.ContainsFunc(events, match) {
			return
		}
		select {
		case <-changed:
		case <-limit:
			s.agent.tb.Fatalf("the awaited event is not among %+v", events)
		}
	}
}

// take returns the events before the first end of a turn, with that end as the result.
func (s *Session) take() Outcome {
	s.mu.Lock()
	defer s.mu.Unlock()
	outcome, end := s.pending, slices.IndexFunc(s.pending.Events, ends)
	s.pending = Outcome{Events: slices.Clone(outcome.Events[end+1:])}
	switch e := outcome.Events[end].(type) {
	case driver.TurnEnded:
		outcome.Result, outcome.Err = e.Result, e.Err
	case driver.Gone:
		outcome.Err = e.Err
	}
	outcome.Events = outcome.Events[:end]
	for _, started := range Events[driver.SessionStarted](outcome) {
		s.agent.Turn.Session, s.agent.Turn.Fork, s.agent.Turn.At = started.Session, false, ""
	}
	return outcome
}

// Guarded implements driver.Host.
func (s *Session) Guarded(task func()) func() { return task }

// Emit implements driver.Host.
func (s *Session) Emit(event driver.Event) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.pending.Events = append(s.pending.Events, event)
	close(s.changed)
	s.changed = make(chan struct{})
	if s.agent.Watch != nil {
		s.agent.Watch(event, func() { go s.Stop() })
	}
}

// Ask implements driver.Host.
func (s *Session) Ask(ctx context.Context, request transcript.Ask) (driver.Decision, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	s.mu.Lock()
	s.pending.Requests = append(s.pending.Requests, request)
	defer context.AfterFunc(s.asks, cancel)()
	s.mu.Unlock()
	if s.agent.Decide == nil {
		return driver.Decision{Allow: true}, nil
	}
	return s.agent.Decide(ctx, request), ctx.Err()
}
