// Package shell is the driver for the text protocol: any CLI that takes a
// prompt and prints text. Such a tool asks for nothing as it works, so its
// launch is the one thing that is gated.
package shell

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/google/uuid"

	"operator/agentrunner/agent"
	"operator/agentrunner/tools"
)

// ErrNotAllowed fails a turn whose launch was denied or left to expire.
var ErrNotAllowed = errors.New("the launch was not allowed, so nothing ran")

type driver struct {
	tool *tools.Tool
}

// New returns the driver for a text tool.
func New(tool *tools.Tool) agent.Driver { return driver{tool} }

func (d driver) Run(ctx context.Context, turn agent.Turn, host agent.Host) (agent.Result, error) {
	prompt, session := turn.Prompt, turn.Session.ID
	if session == "" || !d.tool.Sessions {
		session = uuid.NewString()
		if turn.Instructions != "" {
			prompt = turn.Instructions + "\n\n" + prompt
		}
	}
	cmd, err := d.command(ctx, turn, host, session, prompt)
	if err != nil {
		return agent.Result{}, cmp.Or(ctx.Err(), err)
	}
	if err := d.ask(ctx, host, turn.Dir, cmd, prompt); err != nil {
		return agent.Result{}, cmp.Or(ctx.Err(), err)
	}
	p, err := host.Start(ctx, cmd)
	if err != nil {
		return agent.Result{}, cmp.Or(ctx.Err(), err)
	}
	if d.tool.Sessions {
		host.Emit(agent.SessionStarted{Session: agent.Session{ID: session}})
	}
	// A text tool has no interrupt to wait for.
	defer context.AfterFunc(ctx, func() { _ = p.Close() })()

	out := &reply{host: host}
	if cmd.Terminal {
		err = d.converse(p, prompt, out)
	} else {
		err = d.pipe(p, prompt, out)
	}
	if err != nil {
		err = fmt.Errorf("%s failed: %w", d.tool.DisplayName, err)
	}
	return agent.Result{Text: out.end()}, cmp.Or(ctx.Err(), err)
}

func (d driver) command(ctx context.Context, turn agent.Turn, host agent.Host, session, prompt string) (cmd agent.Command, err error) {
	values := agent.Placeholders{SessionID: session}
	if d.tool.TakesPromptFile() {
		if values.PromptFile, err = host.TempFile(ctx, "prompt.txt", []byte(prompt)); err != nil {
			return cmd, err
		}
	}
	cmd, err = turn.Launch(values)
	cmd.Terminal = d.tool.PromptVia == tools.ViaPaste
	return cmd, err
}

func (d driver) ask(ctx context.Context, host agent.Host, dir string, cmd agent.Command, prompt string) error {
	call := agent.Call{Name: d.tool.DisplayName, Action: agent.ActionLaunch, Target: cmd.Script, Dir: dir}
	if d.tool.PromptVia != tools.ViaFile || d.tool.TakesPromptFile() {
		call.Input = prompt
	}
	decision, err := host.Ask(ctx, agent.Request{Kind: agent.AskPermission, Call: call})
	switch {
	case err != nil || decision.Allow:
		return err
	case decision.Message != "":
		return fmt.Errorf("%w: %s", ErrNotAllowed, decision.Message)
	}
	return ErrNotAllowed
}

// pipe runs a tool that ends the turn by exiting.
func (d driver) pipe(p agent.Process, prompt string, out *reply) error {
	fed := make(chan struct{})
	go func() {
		defer close(fed)
		if d.tool.PromptVia == tools.ViaStdin {
			// A tool may finish without reading it all.
			_, _ = io.WriteString(p, prompt)
		}
		_ = p.CloseStdin()
	}()
	var filter stripper
	for chunk := range chunks(p) {
		out.write(filter.strip(chunk))
	}
	err := p.Wait()
	<-fed
	return err
}

// chunks delivers what r produces, and closes at its end. It must be drained.
func chunks(r io.Reader) <-chan []byte {
	out := make(chan []byte)
	go func() {
		defer close(out)
		buffer := make([]byte, 32<<10)
		for {
			n, err := r.Read(buffer)
			if n > 0 {
				out <- append([]byte(nil), buffer[:n]...)
			}
			if err != nil {
				return
			}
		}
	}()
	return out
}
