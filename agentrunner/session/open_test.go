package session

import (
	"context"
	"os"
	"path/filepath"
	"testing"
	"time"

	"operator/agentrunner/catalog"
	"operator/agentrunner/driver"
	"operator/store"
	"operator/store/transcript"
)

// puppet is an agent whose every move the test makes.
type puppet struct {
	driver.Host
	sent   chan driver.Input
	closed chan struct{}
}

// puppets is the driver that hands the test each puppet that it opens.
type puppets chan *puppet

func (all puppets) Open(ctx context.Context, spec driver.Spec, host driver.Host) (driver.Session, error) {
	_, _ = spec.Workspace.Files.Read(ctx, filepath.Join(spec.Dir, "AGENTS.md"))
	p := &puppet{host, make(chan driver.Input, 1), make(chan struct{})}
	all <- p
	return p, nil
}

func (p *puppet) Send(_ context.Context, in driver.Input) error {
	p.sent <- in
	return nil
}

func (p *puppet) Interrupt(context.Context) error {
	p.Emit(driver.TurnEnded{Err: context.Canceled})
	return nil
}

func (p *puppet) StopTask(_ context.Context, id string) error {
	p.task(id, store.Cancelled)
	return nil
}

func (p *puppet) Close() error {
	close(p.closed)
	return nil
}

func (p *puppet) task(id string, status store.Status) {
	p.Emit(driver.TaskChanged{Task: transcript.Task{ID: id, Title: id, Status: status}})
}

func (p *puppet) end(text string) {
	p.Emit(driver.TurnEnded{Result: driver.Result{Text: text, Usage: transcript.Usage{InputTokens: 10}}})
}

func (p *puppet) isOpen() bool {
	select {
	case <-p.closed:
		return false
	default:
		return true
	}
}

type stage struct {
	pool
	opened puppets
}

func newStage(t *testing.T) stage {
	t.Parallel()
	s := stage{newPool(t), make(puppets, 1)}
	s.driverFor = func(*catalog.Tool) driver.Driver { return s.opened }
	return s
}

// begin starts a run whose session lasts, and returns once its agent has the prompt.
func (s stage) begin() (run string, agent *puppet, turn running) {
	sub, err := s.store.SubmitRun(s.t.Context(), store.NewRun{Prompt: "first", Lasting: true})
	ok(s.t, err)
	turn, agent = s.claim(), <-s.opened
	<-agent.sent
	return sub.RunID, agent, turn
}

// idle returns a run whose first turn has ended, with some tasks running.
func (s stage) idle(tasks ...string) (run string, agent *puppet) {
	run, agent, turn := s.begin()
	for _, id := range tasks {
		agent.task(id, store.Running)
	}
	agent.end("done")
	turn.wait()
	return run, agent
}

func (s stage) queue(n store.NewTurn) {
	n.Prompt = "next"
	_, err := s.store.AddTurn(s.t.Context(), n)
	ok(s.t, err)
}

func (s stage) state(run string) store.RunState {
	state, err := s.store.RunState(s.t.Context(), run)
	ok(s.t, err)
	return state
}

func (s stage) obey() { ok(s.t, s.Obey(s.t.Context(), s.runner.ID)) }

func (s stage) holds() int {
	orders, err := s.store.SessionOrders(s.t.Context(), s.runner.ID)
	ok(s.t, err)
	return len(orders)
}

func TestASessionServesItsBranchUntilItIsOutdated(t *testing.T) {
	s := newStage(t)
	run, agent := s.idle()
	other := store.Runner{ID: "rnr_other", Machine: s.machine.Name, Capacity: 1}
	ok(t, s.store.AddRunner(t.Context(), other))
	s.queue(store.NewTurn{RunID: run, Lasting: true})
	if work, err := s.store.Claim(t.Context(), other, s.machine.Describe()); work != nil || err != nil {
		t.Fatalf("a runner that does not hold the session claimed %v: %v", work, err)
	}
	turn := s.claim()
	<-agent.sent
	agent.end("again")
	if got := turn.wait(); got.Result != "again" || !agent.isOpen() {
		t.Fatalf("the second turn is %+v", got)
	}

	ok(t, os.WriteFile(filepath.Join(s.machine.DefaultDir, "AGENTS.md"), []byte("Use tabs."), 0o600))
	s.queue(store.NewTurn{RunID: run})
	turn, fresh := s.claim(), <-s.opened
	<-fresh.sent
	fresh.end("")
	if turn.wait(); agent.isOpen() || fresh.isOpen() || s.holds() > 0 {
		t.Error("a session outlived its instructions, or a script's turn")
	}
}

func TestIdleSessionsMakeRoomAndTimeOut(t *testing.T) {
	s := newStage(t)
	_, serving := s.idle("server")
	_, oldest := s.idle()
	_, newest := s.idle()
	if <-oldest.closed; !serving.isOpen() || !newest.isOpen() {
		t.Fatal("room was made at the cost of a task, or of the newest session")
	}
	s.machine.SessionIdle = time.Millisecond
	serving.task("server", store.Completed)
	<-serving.closed
	s.until("the holds to end", func() bool { return s.holds() == 1 })
}

func TestAnAgentsOwnTurnWaitsForASlotAndIsGated(t *testing.T) {
	s := newStage(t)
	run, agent := s.idle("build")
	_, blocker, blocking := s.begin()
	decided := make(chan driver.Decision)
	go func() {
		agent.task("build", store.Completed)
		agent.Emit(driver.TurnBegan{Why: "The build ended."})
		decision, _ := agent.Ask(t.Context(), transcript.Ask{Kind: transcript.AskPermission, Call: transcript.Call{Action: transcript.ActionCommand, Target: "make"}})
		decided <- decision
	}()
	s.until("the turn to be queued", func() bool { return s.state(run).Run.Status == store.Queued })
	if work, err := s.store.Claim(t.Context(), s.runner, s.machine.Describe()); work != nil || err != nil {
		t.Fatalf("claimed %v with no slot: %v", work, err)
	}
	blocker.end("")
	blocking.wait()
	own := s.claim()
	s.until("the card", func() bool { return len(s.state(run).Requests) == 1 })

	// The request outlives this turn, and comes again in the next.
	first := s.state(run).Requests[0].ID
	agent.end("still waiting")
	if got := own.wait(); got.Role != transcript.RoleOwn || got.Status != store.Completed || got.Prompt != "The build ended." {
		t.Fatalf("the agent's turn is %+v", got)
	}
	go agent.Emit(driver.TurnBegan{Why: "A subagent goes on."})
	own = s.claim()
	s.until("the second card", func() bool { cards := s.state(run).Requests; return len(cards) == 1 && cards[0].ID != first })
	ok(t, s.store.SetPermissions(t.Context(), run, store.ModeAll))
	if !(<-decided).Allow {
		t.Error("the grant did not arrive")
	}
	agent.end("")
	own.wait()
}

func TestAPromptThatMeetsTheAgentsOwnTurnGetsItsOwnAnswer(t *testing.T) {
	s := newStage(t)
	run, agent := s.idle()
	for _, joins := range []bool{true, false} {
		s.queue(store.NewTurn{RunID: run, Lasting: true})
		turn := s.claim()
		in := <-agent.sent
		agent.Emit(driver.TurnBegan{Why: "A task ended."})
		tokens := int64(10)
		if joins {
			agent.Emit(driver.Delivered{ID: in.ID})
		} else {
			agent.end("about the task")
			tokens += 10
		}
		agent.end("the answer")
		if got := turn.wait(); got.Result != "the answer" || got.InputTokens != tokens {
			t.Errorf("joining: %t; the turn is %+v", joins, got)
		}
	}
}

func TestStopEndsTheTurnsTasksThenTheRest(t *testing.T) {
	s := newStage(t)
	run, agent := s.idle("server", "watcher")
	background := func(n int) { t.Helper(); s.until("the tasks", func() bool { return s.state(run).Run.Background == n }) }
	s.queue(store.NewTurn{RunID: run, Lasting: true})
	turn := s.claim()
	<-agent.sent
	agent.task("build", store.Running)
	background(3)
	turn.stop(store.Stopped)
	if got := turn.wait(); got.Status != store.Cancelled || !agent.isOpen() {
		t.Fatalf("the stopped turn is %s, and took the earlier tasks with it: %t", got.Status, !agent.isOpen())
	}
	background(2)

	ok(t, s.store.StopTask(t.Context(), run, s.state(run).Tasks[1].ID))
	s.obey()
	background(1)
	if tasks := s.state(run).Tasks; tasks[0].Status != store.Running || tasks[1].Status != store.Cancelled {
		t.Errorf("the tasks are %+v", tasks)
	}
	ok(t, s.store.StopRun(t.Context(), run, ""))
	s.obey()
	<-agent.closed
	background(0)
}

func TestWhatClosesAnIdleSession(t *testing.T) {
	s := newStage(t)
	command := store.Runner{ID: "rnr_command", Machine: s.machine.Name, Capacity: 1, Pinned: true}
	ok(t, s.store.AddRunner(t.Context(), command))
	for what, act := range map[string]func(run string, agent *puppet){
		"a crash":    func(_ string, agent *puppet) { agent.Emit(driver.Gone{}) },
		"archiving":  func(run string, _ *puppet) { ok(t, s.store.ArchiveRun(t.Context(), run, true)) },
		"deleting":   func(run string, _ *puppet) { ok(t, s.store.DeleteRun(t.Context(), run)) },
		"untrusting": func(run string, _ *puppet) { ok(t, s.store.UntrustProject(t.Context(), s.state(run).Run.ProjectID)) },
		"a command":  func(run string, _ *puppet) { s.queue(store.NewTurn{RunID: run, Pin: command.ID}) },
	} {
		run, agent := s.idle("server")
		act(run, agent)
		s.obey()
		s.until("a close after "+what, func() bool { return !agent.isOpen() && s.holds() == 0 })
		if what != "deleting" && s.state(run).Run.Background > 0 {
			t.Errorf("after %s the run still shows a task", what)
		}
	}
	if work, err := s.store.Claim(t.Context(), command, s.machine.Describe()); work == nil {
		t.Errorf("the command did not get its turn: %v", err)
	}
}
