package agenttest

import (
	"bytes"
	"context"
	"io"
	"io/fs"
	"testing"

	"operator/agentrunner/agent"
)

// Replay runs a turn in which the agent prints output and exits, with no process.
func Replay(tb testing.TB, driver agent.Driver, tool string, output []byte) Outcome {
	h := &host{System: recording{bytes.NewReader(output)}, agent: &Agent{}}
	turn := agent.Turn{Tool: tool, Dir: "/project", Prompt: "hello", Launch: func(agent.Placeholders) (agent.Command, error) {
		return agent.Command{}, nil
	}}
	h.outcome.Result, h.outcome.Err = driver.Run(tb.Context(), turn, h)
	return h.outcome
}

// recording is an agent.System with no files, and its one agent.Process.
type recording struct{ io.Reader }

func (r recording) Start(context.Context, agent.Command) (agent.Process, error) { return r, nil }

func (recording) ReadFile(context.Context, string) ([]byte, error) { return nil, fs.ErrNotExist }

func (recording) TempFile(_ context.Context, name string, _ []byte) (string, error) { return name, nil }

func (recording) Write(p []byte) (int, error) { return len(p), nil }
func (recording) CloseStdin() error           { return nil }
func (recording) Wait() error                 { return nil }
func (recording) Close() error                { return nil }
