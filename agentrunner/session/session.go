package session

import (
	"context"
	"errors"
	"io"
	"sync"
	"time"

	"operator/agentrunner/driver"
	"operator/agentrunner/guard"
	"operator/store"
	"operator/store/transcript"
)

// maxBetween bounds the events that wait for the next turn.
const maxBetween = 100

// session is an agent's open session, and its driver's driver.Host. It passes
// what the agent does to the turn that is attached to it.
type session struct {
	system
	service *Service
	hold    store.Hold
	basis   basis
	agent   driver.Session
	// box is the system too, if that is a sandbox.
	box    *confinement
	saying saying
	// life ends as the session closes.
	life context.Context
	end  context.CancelFunc

	// baton is held by the turn that uses the session, from before it attaches until
	// its end is recorded, or by whoever closes the session. It guards what follows.
	baton  sync.Mutex
	closed bool
	// last is the turn that used it last, which knows its snapshot.
	last *turn
	// settles is when the agent will have written that turn to its session file.
	settles time.Time

	// feed keeps events in order, and from reaching a turn that has been detached.
	feed sync.Mutex

	mu   sync.Mutex
	turn *turn
	// attached is closed while there is a turn.
	attached chan struct{}
	// own is true while the agent is in a turn that it began itself and that no prompt has joined.
	own bool
	// spent is true once the session can take no further turn.
	spent bool
	// between are the events that came while no turn was attached, and standing those that hold for every turn.
	between, standing []driver.Event
	tasks             map[string]task
	copies            copies
	// idleSince is zero during a turn.
	idleSince time.Time
	timer     *time.Timer
}

type system interface {
	driver.System
	io.Closer
}

// Emit implements driver.Host.
func (s *session) Emit(event driver.Event) {
	switch e := event.(type) {
	case driver.TurnBegan:
		s.beginOwnTurn(e.Why)
	case driver.TaskChanged:
		s.taskChanged(e.Task)
	case driver.Offered, driver.Metered, driver.Limited:
		s.heard(e)
	case driver.TurnEnded:
		s.turnEnded(e)
	case driver.Gone:
		if e.Err == nil {
			e.Err = errors.New("the agent exited before finishing the turn")
		}
		s.turnEnded(driver.TurnEnded{Err: e.Err, Last: true})
	default:
		s.feed.Lock()
		defer s.feed.Unlock()
		if t := s.route(event); t != nil {
			t.Emit(event)
			t.watchAccount(event)
		}
	}
}

// route returns the turn that records an event, or keeps the event for the next.
func (s *session) route(event driver.Event) *turn {
	s.mu.Lock()
	defer s.mu.Unlock()
	switch e := event.(type) {
	case driver.Instructed:
		s.standing = append(s.standing, e)
		return s.turn
	case driver.Delivered:
		s.own = s.own && (s.turn == nil || e.ID != s.turn.Turn.ID)
	}
	if s.turn == nil && len(s.between) < maxBetween {
		s.between = append(s.between, event)
	}
	return s.turn
}

// attach makes a turn the one that records the agent and decides its requests.
// It reports whether the agent is already at work.
func (s *session) attach(t *turn) (own bool) {
	s.feed.Lock()
	defer s.feed.Unlock()
	s.mu.Lock()
	s.turn, s.last, own = t, t, s.own
	close(s.attached)
	earlier := append(s.between, s.standing...)
	s.between = nil
	s.mu.Unlock()
	for _, event := range earlier {
		t.Emit(event)
	}
	return own
}

func (s *session) detach() {
	s.feed.Lock()
	defer s.feed.Unlock()
	s.mu.Lock()
	defer s.mu.Unlock()
	s.detachLocked()
}

func (s *session) detachLocked() {
	if s.turn != nil {
		s.turn, s.attached = nil, make(chan struct{})
	}
}

func (s *session) turnEnded(e driver.TurnEnded) {
	s.feed.Lock()
	defer s.feed.Unlock()
	s.mu.Lock()
	defer s.mu.Unlock()
	t, own := s.turn, s.own
	s.own, s.spent = false, s.spent || e.Last
	switch {
	case t == nil && e.Last:
		s.dismiss("its process ended")
	case t == nil:
	case own && t.Turn.Role != transcript.RoleOwn && e.Err == nil && !e.Last:
		// The agent ended its own turn before the prompt could join it, and the answer is still to come.
		t.earlier = t.earlier.Plus(e.Usage)
	default:
		e.Usage = t.earlier.Plus(e.Usage)
		t.account.calm()
		t.ended <- e
		s.detachLocked()
	}
}

// beginOwnTurn holds the agent up until a turn with a slot is attached.
func (s *session) beginOwnTurn(why string) {
	st := s.service.store
	watcher := st.Watch(store.TopicState(s.hold.RunID))
	defer watcher.Close()
	s.mu.Lock()
	s.own = true
	attached, idle := s.attached, s.turn == nil
	s.mu.Unlock()
	if idle && s.lapsed() { // its hooks would run while the turn waits for a slot
		s.dismiss(trustChanged)
	}
	for {
		select {
		case <-attached:
			return
		default:
		}
		// Again after each change: the turn before may still be ending, and a queued one may be withdrawn.
		if err := store.Persist(s.life, func() error { return st.BeginOwnTurn(s.life, s.hold, why) }); err != nil {
			s.dismiss("its turn could not be recorded")
		}
		select {
		case <-attached:
		case <-watcher.C:
		case <-s.life.Done():
			return
		}
	}
}

// Ask implements driver.Host.
func (s *session) Ask(ctx context.Context, req transcript.Ask) (driver.Decision, error) {
	return s.inTurn(ctx, func(ctx context.Context, t *turn) (driver.Decision, error) { return t.Ask(ctx, req) })
}

func (s *session) askForOperator(ctx context.Context, call transcript.Call, passes store.Mode) (driver.Decision, error) {
	return s.inTurn(ctx, func(ctx context.Context, t *turn) (driver.Decision, error) {
		return t.askForOperator(ctx, call, passes)
	})
}

// inTurn asks in the attached turn or else the next, and again in the one after if that is over first.
func (s *session) inTurn(ctx context.Context, ask func(context.Context, *turn) (driver.Decision, error)) (driver.Decision, error) {
	for {
		s.mu.Lock()
		t, attached := s.turn, s.attached
		s.mu.Unlock()
		if t == nil {
			select {
			case <-attached:
				continue
			case <-ctx.Done():
				return driver.Decision{}, ctx.Err()
			case <-s.life.Done():
				return driver.Decision{}, s.life.Err()
			}
		}
		during, cancel := context.WithCancel(ctx)
		forget := context.AfterFunc(t.asking, cancel)
		decision, err := ask(during, t)
		forget()
		cancel()
		if errors.Is(err, store.ErrLost) { // the turn has ended, or is about to be
			<-t.asking.Done()
		}
		if err == nil || ctx.Err() != nil || !errors.Is(context.Cause(t.asking), errTurnOver) {
			return decision, err
		}
	}
}

// Guarded implements driver.Host.
func (s *session) Guarded(task func()) func() {
	return func() {
		if err := guard.Do(func() error { task(); return nil }); err != nil {
			s.turnEnded(driver.TurnEnded{Err: err, Last: true})
		}
	}
}

// shut ends the agent's processes. The baton is held.
func (s *session) shut() {
	if s.closed {
		return
	}
	s.closed = true
	s.end()
	if s.agent != nil {
		store.Report(s.service.life, "close a session", guard.Do(func() error { s.agent.Close(); return nil }))
	}
	s.system.Close() //nolint:staticcheck // s.Close would read as closing the session
	s.detach()
	s.wake()
}
