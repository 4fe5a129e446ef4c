// Package agenttest runs a driver against a real process, with a host that
// records what it reports. A test binary that uses it must call proc.Main first.
package agenttest

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"operator/agentrunner/agent"
	"operator/agentrunner/proc"
	"operator/e2e/mock"
	"operator/e2e/pinned"
)

// Agent is a tool with a home and a working directory of its own.
type Agent struct {
	// Turn is the template of the next turn. Its Session follows the agent's.
	Turn agent.Turn
	// Decide answers requests; nil allows them all.
	Decide func(context.Context, agent.Request) agent.Decision
	// Watch, if set, sees each event as it happens, and may stop the turn.
	Watch func(event agent.Event, stop func())
	Home  string
	Env   []string
	Mock  *mock.Server

	tb     testing.TB
	driver agent.Driver
	clis   []string
}

// New returns an agent that a shell script starts, with some pinned CLIs on its PATH.
func New(tb testing.TB, driver agent.Driver, tool, script string, clis ...string) *Agent {
	a := &Agent{tb: tb, driver: driver, clis: clis, Home: tb.TempDir(), Mock: mock.Start(tb)}
	a.Env = pinned.Env(tb, a.Home, a.Mock.URL, clis...)
	dir, err := filepath.EvalSymlinks(tb.TempDir())
	if err != nil {
		tb.Fatal(err)
	}
	a.Turn = agent.Turn{Tool: tool, Dir: dir, Launch: func(agent.Placeholders) (agent.Command, error) {
		return agent.Command{Script: script}, nil
	}}
	return a
}

// Pinned returns an agent that is one of the pinned CLIs, talking to the mock.
func Pinned(tb testing.TB, driver agent.Driver, command string) *Agent {
	tool, _, _ := strings.Cut(command, " ")
	return New(tb, driver, tool, command, tool)
}

// Getenv reads the agent's environment.
func (a *Agent) Getenv(key string) string {
	for _, pair := range slices.Backward(a.Env) {
		if value, ok := strings.CutPrefix(pair, key+"="); ok {
			return value
		}
	}
	return ""
}

// Path is the absolute path of a file in the working directory.
func (a *Agent) Path(name string) string { return filepath.Join(a.Turn.Dir, name) }

// Write creates a file, by an absolute path or one in the working directory.
func (a *Agent) Write(name, text string) {
	a.tb.Helper()
	if !filepath.IsAbs(name) {
		name = a.Path(name)
	}
	if err := os.MkdirAll(filepath.Dir(name), 0o700); err != nil {
		a.tb.Fatal(err)
	}
	if err := os.WriteFile(name, []byte(text), 0o600); err != nil {
		a.tb.Fatal(err)
	}
}

// Read returns a file of the working directory, or "<missing>".
func (a *Agent) Read(name string) string {
	data, err := os.ReadFile(a.Path(name))
	if err != nil {
		return "<missing>"
	}
	return string(data)
}

// SessionFile is where the driver says that the session is.
func (a *Agent) SessionFile() string {
	a.tb.Helper()
	file, err := a.driver.(agent.Keeper).SessionFile(a.Turn, a.Getenv)
	if err != nil || file == "" {
		a.tb.Fatalf("SessionFile = %q, %v", file, err)
	}
	return file
}

// Move gives the agent a new home that holds nothing but the session's file.
func (a *Agent) Move() {
	a.tb.Helper()
	data, err := os.ReadFile(a.SessionFile())
	if err != nil {
		a.tb.Fatal(err)
	}
	if err := os.RemoveAll(a.Home); err != nil {
		a.tb.Fatal(err)
	}
	a.Home = a.tb.TempDir()
	a.Env = pinned.Env(a.tb, a.Home, a.Mock.URL, a.clis...)
	a.Write(a.SessionFile(), string(data))
}

// Outcome is everything that one turn reported.
type Outcome struct {
	agent.Result
	Err      error
	Events   []agent.Event
	Requests []agent.Request
}

// Try runs one turn.
func (a *Agent) Try(prompt string) Outcome {
	ctx, stop := context.WithTimeout(a.tb.Context(), 2*time.Minute)
	defer stop()
	system := proc.NewLocal(proc.Options{Dir: a.Turn.Dir, Env: a.Env})
	defer system.Close()
	h := &host{System: system, agent: a, stop: stop}
	turn := a.Turn
	turn.Prompt = prompt
	h.outcome.Result, h.outcome.Err = a.driver.Run(ctx, turn, h)
	for _, started := range Events[agent.SessionStarted](h.outcome) {
		a.Turn.Session, a.Turn.Fork = started.Session, false
	}
	return h.outcome
}

// Run runs one turn that must complete.
func (a *Agent) Run(prompt string) Outcome {
	a.tb.Helper()
	outcome := a.Try(prompt)
	if outcome.Err != nil {
		a.tb.Fatalf("the turn %q failed: %v", prompt, outcome.Err)
	}
	return outcome
}

// Events returns a turn's events of one type.
func Events[E agent.Event](outcome Outcome) []E {
	var events []E
	for _, event := range outcome.Events {
		if e, ok := event.(E); ok {
			events = append(events, e)
		}
	}
	return events
}

type host struct {
	agent.System
	agent *Agent
	stop  func()

	mu      sync.Mutex
	outcome Outcome
}

func (h *host) Emit(event agent.Event) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.outcome.Events = append(h.outcome.Events, event)
	if h.agent.Watch != nil {
		h.agent.Watch(event, h.stop)
	}
}

func (h *host) Ask(ctx context.Context, request agent.Request) (agent.Decision, error) {
	h.mu.Lock()
	h.outcome.Requests = append(h.outcome.Requests, request)
	h.mu.Unlock()
	if h.agent.Decide == nil {
		return agent.Decision{Allow: true}, nil
	}
	return h.agent.Decide(ctx, request), ctx.Err()
}

// Deny is a Decide that denies everything for one reason.
func Deny(reason string) func(context.Context, agent.Request) agent.Decision {
	return func(context.Context, agent.Request) agent.Decision { return agent.Decision{Message: reason} }
}

// Equal fails the test unless got and want are deeply equal.
func Equal[T any](tb testing.TB, what string, got, want T) {
	tb.Helper()
	if !reflect.DeepEqual(got, want) {
		tb.Fatalf("%s:\n got %#v\nwant %#v", what, got, want)
	}
}

// Contains fails the test unless got, as printed, contains every part.
func Contains(tb testing.TB, got any, parts ...string) {
	tb.Helper()
	for _, part := range parts {
		if !strings.Contains(fmt.Sprint(got), part) {
			tb.Fatalf("%q does not contain %q", fmt.Sprint(got), part)
		}
	}
}
