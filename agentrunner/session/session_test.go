package session

import (
	"context"
	"os"
	"strings"
	"testing"
	"time"

	"operator/agentrunner/catalog"
	"operator/agentrunner/driver"
	"operator/agentrunner/machine"
	"operator/agentrunner/rundir"
	"operator/store"
	"operator/store/pgtest"
	"operator/store/transcript"
)

func TestMain(m *testing.M) { os.Exit(pgtest.Main(m)) }

// driverFunc is a driver that a test writes out.
type driverFunc func(context.Context, driver.Host) (driver.Result, error)

func (f driverFunc) Open(ctx context.Context, _ driver.Spec, host driver.Host) (driver.Session, error) {
	return driver.PerTurn(ctx, host, func(ctx context.Context, _ driver.Input) (driver.Result, error) { return f(ctx, host) }), nil
}

func ok(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// pool is a Service with one slot, and the claims that a runner would make for it.
type pool struct {
	*Service
	t      *testing.T
	runner store.Runner
}

func newPool(t *testing.T) pool {
	config := machine.Config{StateDir: t.TempDir(), ConfigDir: t.TempDir(), DefaultDir: t.TempDir(), DefaultTool: "echo",
		Serving: true, SessionIdle: time.Hour, MaxIdleSessions: 2}
	ok(t, rundir.WritePrivate(config.ConfigDir, "tools/echo.json", []byte(`{"tool_name": "echo", "command_template": "cat {{prompt_file}}"}`)))
	st, err := store.Open(t.Context(), pgtest.URL(t))
	ok(t, err)
	t.Cleanup(func() { st.Close() })
	m, err := machine.New(st, config)
	ok(t, err)
	p := pool{Start(t.Context(), m, func(string, error) {}), t, store.Runner{ID: "rnr_test", Machine: m.Name, Capacity: 1}}
	ok(t, st.AddRunner(t.Context(), p.runner))
	t.Cleanup(func() {
		p.KeepNone("the test is over")
		p.Wait()
		p.Close()
	})
	return p
}

// running is a turn that is being carried out.
type running struct {
	stop context.CancelCauseFunc
	// wait returns the turn once it has ended.
	wait func() store.Turn
}

// claim waits for a turn that the runner may start, and starts it.
func (p pool) claim() running {
	p.t.Helper()
	var work *store.Work
	p.until("a turn to claim", func() bool {
		var err error
		work, err = p.store.Claim(p.t.Context(), p.runner, p.machine.Describe())
		ok(p.t, err)
		return work != nil
	})
	ctx, end := context.WithCancelCause(p.t.Context())
	done := make(chan struct{})
	go func() {
		defer close(done)
		p.CarryOut(ctx, Claim{Work: *work, End: end})
	}()
	return running{end, func() store.Turn {
		<-done
		turn, err := p.store.Turn(p.t.Context(), work.Turn.ID)
		ok(p.t, err)
		return turn
	}}
}

func (p pool) until(what string, done func() bool) {
	p.t.Helper()
	for deadline := time.Now().Add(time.Minute); !done(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			p.t.Fatal("waited in vain for", what)
		}
	}
}

// serve returns a function that carries out a new run's turn with a driver.
func serve(t *testing.T) func(driverFunc) store.Turn {
	p := newPool(t)
	return func(run driverFunc) store.Turn {
		p.driverFor = func(*catalog.Tool) driver.Driver { return run }
		_, err := p.store.SubmitRun(t.Context(), store.NewRun{Prompt: "go"})
		ok(t, err)
		return p.claim().wait()
	}
}

func TestAPanicFailsOnlyItsTurn(t *testing.T) {
	carryOut := serve(t)
	var agent driver.Process
	start := func(ctx context.Context, host driver.Host) {
		var err error
		agent, err = host.Start(ctx, driver.Command{Script: "sleep 600"})
		ok(t, err)
		host.Emit(driver.Delta{ID: "m", Text: "so far"})
	}
	for where, run := range map[string]driverFunc{
		"in Run": func(ctx context.Context, host driver.Host) (driver.Result, error) {
			start(ctx, host)
			panic("no such index")
		},
		"beside Run": func(ctx context.Context, host driver.Host) (driver.Result, error) {
			start(ctx, host)
			go host.Guarded(func() { panic("no such index") })()
			<-ctx.Done()
			return driver.Result{}, ctx.Err()
		},
	} {
		if turn := carryOut(run); turn.Status != store.Failed || turn.Cause != transcript.CausePanic || !strings.Contains(turn.Reason, "no such index") {
			t.Errorf("after a panic %s the turn is %s (%s): %s", where, turn.Status, turn.Cause, turn.Reason)
		}
		if agent.Wait() == nil {
			t.Errorf("after a panic %s the agent ran to its end", where)
		}
	}
	next := carryOut(func(context.Context, driver.Host) (driver.Result, error) { return driver.Result{Text: "done"}, nil })
	if next.Status != store.Completed || next.Cause != "" || next.Result != "done" {
		t.Errorf("the next turn is %+v", next)
	}
}

func TestFloodFailsTheTurnAtTheLimit(t *testing.T) {
	limit := maxTurnOutput
	t.Cleanup(func() { maxTurnOutput = limit })
	maxTurnOutput = 300 << 10
	turn := serve(t)(func(ctx context.Context, host driver.Host) (driver.Result, error) {
		for ctx.Err() == nil {
			host.Emit(driver.Delta{ID: "m", Text: strings.Repeat("...\n", 1000)})
		}
		return driver.Result{}, ctx.Err()
	})
	if turn.Status != store.Failed || turn.Cause != transcript.CauseFlood {
		t.Errorf("the turn is %s: %s", turn.Status, turn.Reason)
	}
}

func TestUsageIsStoredBeforeTheTurnEnds(t *testing.T) {
	serve(t)(func(ctx context.Context, host driver.Host) (driver.Result, error) {
		host.Emit(driver.Spent{Usage: transcript.Usage{InputTokens: 120, OutputTokens: 7}})
		live := host.(*session).last
		for deadline := time.Now().Add(time.Minute); time.Now().Before(deadline); store.Sleep(ctx, 20*time.Millisecond) {
			if stored, _ := live.service.store.Turn(ctx, live.Turn.ID); stored.InputTokens > 0 {
				break
			}
		}
		ok(t, live.service.store.RemoveRunner(ctx, live.Turn.RunnerID, store.Interruption(transcript.CauseRunnerDied, "It died.")))
		if run, err := live.service.store.Run(ctx, live.Run.ID); run.Status != store.Interrupted || run.InputTokens != 120 || run.OutputTokens != 7 {
			t.Errorf("the run is %s with %+v: %v", run.Status, run.Usage, err)
		}
		return driver.Result{}, nil
	})
}

func TestATurnThatWentOnPastAnExpiredRequestSaysSo(t *testing.T) {
	turn := serve(t)(func(ctx context.Context, host driver.Host) (driver.Result, error) {
		host.(*session).service.machine.RequestTimeout = time.Millisecond
		_, err := host.Ask(ctx, transcript.Ask{Kind: transcript.AskPermission, Call: transcript.Call{Action: transcript.ActionCommand, Target: "make"}})
		return driver.Result{}, err
	})
	if turn.Status != store.Completed || turn.Cause != transcript.CauseRequestExpired || turn.Reason == "" {
		t.Errorf("the turn is %s (%s): %s", turn.Status, turn.Cause, turn.Reason)
	}
}
