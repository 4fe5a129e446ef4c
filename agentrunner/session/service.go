// Package session carries out claimed turns: it opens the agent's session or takes
// the open one, lets a driver speak to it, gates its requests, records what it does,
// and keeps a snapshot from which the session can be opened again.
package session

import (
	"context"
	"fmt"
	"os"
	"sync"

	"operator/agentrunner/catalog"
	"operator/agentrunner/driver"
	"operator/agentrunner/machine"
	"operator/agentrunner/mcptools"
	"operator/store"
	"operator/store/transcript"
)

// Service carries out the turns of one process.
type Service struct {
	machine *machine.Machine
	store   *store.Store
	mcp     *mcptools.Server
	writer  *writer
	menus   menus
	// life outlasts the turns, so that what an agent did until its end is still recorded.
	life context.Context
	// driverFor is a field so that a test can bring a faulty driver.
	driverFor func(*catalog.Tool) driver.Driver

	// closings are the sessions that are being closed outside a turn.
	closings sync.WaitGroup

	mu sync.Mutex
	// open holds the sessions by branch. leaving, if set, is why none may stay open any more.
	open    map[string]*session
	leaving string
	// unended are the turns whose end the database had not taken when life ended.
	unended []store.Turn
}

// Unsaved is a turn whose end is not stored, with the last of its output that is not either.
type Unsaved struct {
	RunID, TurnID string
	Events        []transcript.Event
}

// Start starts the writer of events, which runs until life ends. end ends the context of a live turn.
func Start(life context.Context, m *machine.Machine, end func(turnID string, cause error)) *Service {
	return &Service{machine: m, store: m.Store, mcp: mcptools.New(m), writer: startWriter(life, m.Store, end), life: life, driverFor: driverFor,
		open: map[string]*session{}}
}

// Close waits for the writer. It is called once life and every turn have ended.
func (s *Service) Close() {
	s.mcp.Close()
	s.writer.wait()
}

// Unsaved returns, after Close, the turns of which the database did not take everything.
func (s *Service) Unsaved() (unsaved []Unsaved) {
	events, opened := map[string][]transcript.Event{}, map[string]bool{}
	for _, e := range s.writer.wait() {
		if !e.Opens && !opened[e.Item] { // its beginning is stored, and Fold needs one
			events[e.TurnID] = append(events[e.TurnID], transcript.Event{Type: transcript.EventOpening, Item: e.Item, Opens: true})
		}
		events[e.TurnID], opened[e.Item] = append(events[e.TurnID], e.Event), true
	}
	for _, turn := range s.unended {
		unsaved = append(unsaved, Unsaved{turn.RunID, turn.ID, events[turn.ID]})
	}
	return unsaved
}

// Claim is a turn that this process has to carry out.
type Claim struct {
	store.Work
	// Lock stays open for as long as any process of the turn lives.
	Lock *os.File
	// End ends the turn's context. A store.Ending as the cause becomes the turn's outcome.
	End context.CancelCauseFunc

	timeout *stopwatch
	account *accountWatch
}

// Lost ends a turn that the store has already ended, and so has its outcome.
var Lost = store.Ending{Status: store.Interrupted, Cause: transcript.CauseRunnerSilent, Reason: store.ErrLost.Error()}

// CarryOut returns once the turn's end is recorded and, unless its session stays open, its processes are gone.
func (s *Service) CarryOut(ctx context.Context, claim Claim) {
	defer claim.End(nil)
	if limit := claim.Turn.Timeout; limit > 0 {
		end := claim.End
		claim.timeout = startStopwatch(limit-claim.Queued, func() {
			end(store.Ending{Status: store.TimedOut, Cause: transcript.CauseTimeout,
				Reason: fmt.Sprintf("The turn reached its timeout of %s. Continue the run to go on.", limit)})
		})
		defer claim.timeout.pause()
	}
	claim.account = &accountWatch{}
	t := newTurn(s, claim)
	defer t.letGo()
	out := t.carryOut(ctx)
	if out.Status == store.Completed && t.prompted() {
		t.accountWorks()
	}
	s.writer.flush()
	err := store.Persist(s.life, func() error { return s.store.EndTurn(s.life, t.Turn, out) })
	store.Report(s.life, "record the end of "+t.Turn.ID, err)
	if err != nil && s.life.Err() != nil {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.unended = append(s.unended, t.Turn)
	}
}
