package store

import (
	"os"
	"strings"
	"sync"
	"testing"
	"time"

	"operator/store/pgtest"
	"operator/store/transcript"
)

func TestMain(m *testing.M) { os.Exit(pgtest.Main(m)) }

// fixture is a store with one runner, whose part the test plays.
type fixture struct {
	*Store
	t      *testing.T
	url    string
	runner Runner
}

func newFixture(t *testing.T) *fixture {
	t.Parallel()
	f := &fixture{t: t, url: pgtest.URL(t)}
	f.Store = f.open()
	f.runner = f.addRunner(Runner{Capacity: 4})
	return f
}

// open connects as another process would.
func (f *fixture) open() *Store {
	s, err := Open(f.t.Context(), f.url)
	f.ok(err)
	f.t.Cleanup(func() { s.Close() })
	return s
}

func (f *fixture) addRunner(r Runner) Runner {
	r.ID, r.Machine = NewID("rnr"), DefaultMachine
	f.ok(f.AddRunner(f.t.Context(), r))
	return r
}

func (f *fixture) ok(err error) {
	f.t.Helper()
	if err != nil {
		f.t.Fatal(err)
	}
}

func (f *fixture) refused(err error, code Code, words string) {
	f.t.Helper()
	if CodeOf(err) != code || !strings.Contains(err.Error(), words) {
		f.t.Fatalf("got %v (%s), want %s with %q", err, CodeOf(err), code, words)
	}
}

func (f *fixture) checked(n NewRun) CheckedRun {
	f.t.Helper()
	checked, err := n.Check()
	f.ok(err)
	return checked
}

func (f *fixture) prepared(n NewRun) PreparedRun {
	f.t.Helper()
	p := PreparedRun{NewRun: f.checked(n).NewRun}
	if p.Worktree {
		p.Prepared.Tree = &Tree{}
	}
	return p
}

func (f *fixture) create(n NewRun) Submission {
	f.t.Helper()
	n.Tool = "demo"
	sub, err := f.CreateRun(f.t.Context(), f.prepared(n))
	f.ok(err)
	return sub
}

func (f *fixture) tryClaim(r Runner) *Work {
	f.t.Helper()
	work, err := f.Claim(f.t.Context(), r, Machine{})
	f.ok(err)
	return work
}

func (f *fixture) claim() Turn {
	f.t.Helper()
	work := f.tryClaim(f.runner)
	if work == nil {
		f.t.Fatal("there is no turn to claim")
	}
	return work.Turn
}

// start returns the live turn of a new run.
func (f *fixture) start(prompt string) Turn {
	f.t.Helper()
	f.create(NewRun{Prompt: prompt})
	return f.claim()
}

func (f *fixture) complete(turn Turn, result string) {
	f.t.Helper()
	f.ok(f.EndTurn(f.t.Context(), turn, Outcome{Status: Completed, Result: result, Value: result}))
}

func (f *fixture) ask(turn Turn, passes Mode, timeout time.Duration) Request {
	f.t.Helper()
	req, err := f.OpenRequest(f.t.Context(), turn, NewRequest{ID: NewID("req"), Passes: passes, Timeout: timeout,
		Ask: transcript.Ask{Kind: transcript.AskPermission, Call: transcript.Call{Action: transcript.ActionCommand, Target: "touch \x00file"}}})
	f.ok(err)
	return req
}

func (f *fixture) state(runID string) RunState {
	f.t.Helper()
	state, err := f.RunState(f.t.Context(), runID)
	f.ok(err)
	return state
}

func (f *fixture) wantStatus(runID string, want Status) Run {
	f.t.Helper()
	run := f.state(runID).Run
	if run.Status != want {
		f.t.Fatalf("the run is %s (%s), want %s", run.Status, run.Reason, want)
	}
	return run
}

func (f *fixture) sql(query string, args ...any) {
	f.t.Helper()
	_, err := f.db.ExecContext(f.t.Context(), query, args...)
	f.ok(err)
}

// together runs fn n times at once.
func together(n int, fn func(i int)) {
	var all sync.WaitGroup
	for i := range n {
		all.Go(func() { fn(i) })
	}
	all.Wait()
}

func want[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s is %v, want %v", what, got, want)
	}
}
