// Package drivertest runs a driver against a real process, with a host that
// records what it reports.
package drivertest

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"

	"operator/agentrunner/driver"
	"operator/agentrunner/proc"
	"operator/e2e/mock"
	"operator/e2e/pinned"
	"operator/store/transcript"
)

// Agent is a tool with a home and a working directory of its own.
type Agent struct {
	// Turn is what the next session is opened with. Its Session follows the agent's.
	Turn driver.Spec
	// Decide answers requests; nil allows them all.
	Decide func(context.Context, transcript.Ask) driver.Decision
	// Watch, if set, sees each event as it happens, and may stop the turn.
	Watch func(event driver.Event, stop func())
	Home  string
	Env   []string
	Mock  *mock.Server

	tb     testing.TB
	driver driver.Driver
	clis   []string
}

// New returns an agent that a shell script starts, with some pinned CLIs on its PATH.
func New(tb testing.TB, under driver.Driver, tool, script string, clis ...string) *Agent {
	a := &Agent{tb: tb, driver: under, clis: clis, Home: tb.TempDir(), Mock: mock.Start(tb)}
	a.Env = pinned.Env(tb, a.Home, a.Mock.URL, clis...)
	dir, err := filepath.EvalSymlinks(tb.TempDir())
	if err != nil {
		tb.Fatal(err)
	}
	a.Turn = driver.Spec{Tool: tool, Dir: dir, Workspace: driver.Workspace{Root: dir, Checkout: dir, Files: proc.LocalFiles{}},
		Launch: func(driver.Placeholders) (driver.Command, error) {
			return driver.Command{Script: script}, nil
		}}
	return a
}

// Pinned returns an agent that is one of the pinned CLIs, talking to the mock.
func Pinned(tb testing.TB, under driver.Driver, command string) *Agent {
	tool, _, _ := strings.Cut(command, " ")
	return New(tb, under, tool, command, tool)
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
	file, err := a.driver.(driver.Keeper).SessionFile(a.Turn, a.Getenv)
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
	driver.Result
	Err      error
	Events   []driver.Event
	Requests []transcript.Ask
}

// Try runs one turn in a session of its own.
func (a *Agent) Try(prompt string) Outcome {
	s := a.Open()
	s.Send(driver.Input{Text: prompt})
	s.awaitEnd()
	s.Close()
	return s.take()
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
func Events[E driver.Event](outcome Outcome) []E {
	var events []E
	for _, event := range outcome.Events {
		if e, ok := event.(E); ok {
			events = append(events, e)
		}
	}
	return events
}

// Deny is a Decide that denies everything for one reason.
func Deny(reason string) func(context.Context, transcript.Ask) driver.Decision {
	return func(context.Context, transcript.Ask) driver.Decision { return driver.Decision{Message: reason} }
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
