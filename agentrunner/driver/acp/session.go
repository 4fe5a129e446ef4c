package acp

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	sdk "github.com/coder/acp-go-sdk"

	"operator/agentrunner/driver"
	"operator/store/transcript"
)

// session is an agent's process and its one ACP session. A single goroutine,
// the worker, takes the agent's messages in order and owns all that mu does not guard.
type session struct {
	spec    driver.Spec
	host    driver.Host
	dialect dialect

	life    context.Context
	end     context.CancelFunc
	working sync.WaitGroup
	turns   chan *turn
	// chores are what other goroutines have the worker do.
	chores chan func()

	// tasks has, by id, an *atomic.Bool for each background command, which is true once it is being stopped.
	tasks sync.Map

	mu sync.Mutex
	// live is the turn that has been sent and has not ended.
	live *turn
	// ready is true once the agent has a session, and failure is why it takes no more turns.
	ready   bool
	failure error
	// takesModel is true if the model can be changed in place, and usualModel is then the one for an empty setting, if known.
	takesModel bool
	usualModel string

	*link
	how          launch
	capabilities sdk.AgentCapabilities
	id           sdk.SessionId
	// loading is true while updates replay the session's history.
	loading bool
	preface preface
	options options
	menu    menu
	// prompted is true once the agent has been given a prompt.
	prompted bool
	// cost is the session's so far, in dollars, or nil while that is unknown.
	cost *float64

	// turn is the one being carried out or, between turns, a blank that takes what the agent says then.
	turn     *turn
	messages int
}

// Send implements driver.Session.
func (s *session) Send(ctx context.Context, in driver.Input) error {
	s.mu.Lock()
	followUp := s.ready && s.live == nil && !in.Steer
	s.mu.Unlock()
	if followUp && s.dialect.stale(ctx) {
		return driver.ErrReopen
	}

	s.mu.Lock()
	defer s.mu.Unlock()
	switch t, model := s.live, in.Settings.Model; {
	case t != nil && t.ctx.Err() == nil && commandIn(in) == "":
		t.steers = append(t.steers, in)
		return nil
	case t != nil || in.Steer:
		return driver.ErrNotSteered
	case s.failure != nil:
		return s.failure
	case model != s.spec.Settings.Model && (!s.takesModel || model == "" && s.usualModel == ""):
		return driver.ErrReopen
	}
	s.live = newTurn(s.life, in)
	s.turns <- s.live
	return nil
}

// Interrupt implements driver.Session.
func (s *session) Interrupt(context.Context) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.ready {
		s.end()
	} else if s.live != nil {
		s.live.stop()
	}
	return nil
}

// Close implements driver.Session.
func (s *session) Close() error {
	s.end()
	s.working.Wait()
	return nil
}

func (s *session) work() {
	defer s.hangUp()
	s.turn = newTurn(s.life, driver.Input{})
	err := s.start()
	if died := s.link != nil && s.broken && s.life.Err() == nil; errors.Is(err, errStartAgain) || died && s.how.twice {
		s.hangUp()
		err = s.start()
	}
	for err == nil {
		// A turn that has been sent comes before what the agent says next.
		select {
		case t := <-s.turns:
			err = s.carryOut(t)
		default:
			err = s.idle()
		}
	}
	closed := s.life.Err() != nil
	if err = s.explain(err); closed {
		err = s.life.Err()
		s.discard()
	}
	s.hangUp()
	s.mu.Lock()
	t := s.live
	s.live, s.failure = nil, err
	s.mu.Unlock()
	if t != nil {
		s.host.Emit(driver.TurnEnded{Result: t.result, Err: err, Last: true})
	} else if !closed {
		s.host.Emit(driver.Gone{Err: err})
	}
}

// idle handles one thing between turns.
func (s *session) idle() error {
	select {
	case t := <-s.turns:
		return s.carryOut(t)
	case m := <-s.lines:
		s.handle(m)
	case chore := <-s.chores:
		chore()
	case err := <-s.gone:
		return err
	case <-s.life.Done():
		return s.life.Err()
	}
	return nil
}

// later has the worker do a chore, unless ctx ends first.
func (s *session) later(ctx context.Context, chore func()) {
	select {
	case s.chores <- chore:
	case <-ctx.Done():
	}
}

// after has the worker do a chore after a while, unless the returned function is called first.
func (s *session) after(wait time.Duration, chore func()) context.CancelFunc {
	return s.rpc.Go(func(ctx context.Context) {
		select {
		case <-time.After(wait):
			s.later(ctx, chore)
		case <-ctx.Done():
		}
	})
}

// steers returns the messages that have joined the live turn and wait for the model.
func (s *session) steers() []driver.Input {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.turn.steers)
}

func (s *session) say(format string, args ...any) {
	s.host.Emit(driver.Notice{Text: fmt.Sprintf(format, args...)})
}

func (s *session) warn(format string, args ...any) {
	s.host.Emit(driver.Notice{Text: fmt.Sprintf(format, args...), Warning: true})
}

// turn is a message and all the prompts that it takes to answer it.
type turn struct {
	in   driver.Input
	ctx  context.Context
	stop context.CancelFunc
	// steers is guarded by the session's mu.
	steers []driver.Input

	// prompting is true while the agent has a prompt, and cancelled once it has been told to drop that.
	prompting, cancelled bool
	// answered is true once the model has said or called something in this prompt.
	answered bool
	message  message
	calls    map[sdk.ToolCallId]*toolCall
	requests []*request
	// denials are reasons that the agent has yet to be told.
	denials []string
	// ungated is true once the agent has acted without asking.
	ungated bool

	result driver.Result
	// settled is the usage of the prompts that have ended, and metered a lower bound for the one that has not.
	settled, metered transcript.Usage
}

func newTurn(life context.Context, in driver.Input) *turn {
	t := &turn{in: in, calls: map[sdk.ToolCallId]*toolCall{}}
	t.ctx, t.stop = context.WithCancel(life)
	return t
}
