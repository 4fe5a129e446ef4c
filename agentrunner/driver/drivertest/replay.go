package drivertest

import (
	"bytes"
	"context"
	"io"
	"io/fs"
	"testing"

	"operator/agentrunner/driver"
	"operator/agentrunner/proc"
)

// Replay runs a turn in which the agent prints output and exits, with no process.
func Replay(tb testing.TB, under driver.Driver, tool string, output []byte) Outcome {
	a := &Agent{tb: tb, driver: under}
	a.Turn = driver.Spec{Tool: tool, Dir: "/project", Workspace: driver.Workspace{Root: "/project", Checkout: "/project", Files: proc.LocalFiles{}},
		Launch: func(driver.Placeholders) (driver.Command, error) {
			return driver.Command{}, nil
		}}
	sent := make(chan struct{})
	s := a.open(recording{heldBack{bytes.NewReader(output), sent}}, func() {})
	defer s.Close()
	s.Send(driver.Input{Text: "hello"})
	close(sent)
	return s.End()
}

// heldBack gives nothing until the prompt has been sent.
type heldBack struct {
	io.Reader
	sent <-chan struct{}
}

func (h heldBack) Read(p []byte) (int, error) {
	<-h.sent
	return h.Reader.Read(p)
}

// recording is a driver.System with no files, and its one agent.Process.
type recording struct{ io.Reader }

func (r recording) Start(context.Context, driver.Command) (driver.Process, error) { return r, nil }

func (recording) ReadFile(context.Context, string) ([]byte, error) { return nil, fs.ErrNotExist }

func (recording) TempFile(_ context.Context, name string, _ []byte) (string, error) { return name, nil }

func (recording) Write(p []byte) (int, error) { return len(p), nil }
func (recording) CloseStdin() error           { return nil }
func (recording) Wait() error                 { return nil }
func (recording) Close() error                { return nil }
