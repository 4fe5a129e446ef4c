// Package text is the driver for the text protocol: any CLI that takes a
// prompt and prints text. Such a tool asks for nothing as it works, so its
// launch is the one thing that is gated.
package text

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"path"

	"github.com/google/uuid"

	"operator/agentrunner/catalog"
	"operator/agentrunner/driver"
	"operator/agentrunner/driver/wire"
	"operator/store/transcript"
)

// ErrNotAllowed fails a turn whose launch was denied or left to expire.
var ErrNotAllowed = errors.New("the launch was not allowed, so nothing ran")

type textDriver struct {
	tool *catalog.Tool
}

// New returns the driver for a text tool.
func New(tool *catalog.Tool) driver.Driver { return textDriver{tool} }

// Open implements driver.Driver.
func (d textDriver) Open(ctx context.Context, spec driver.Spec, host driver.Host) (driver.Session, error) {
	var menu transcript.Menu
	for _, model := range d.tool.Models {
		if d.tool.TakesModel() {
			menu.Models = append(menu.Models, transcript.Choice{Name: model})
		}
	}
	host.Emit(driver.Offered{Menu: menu})
	return driver.PerTurn(ctx, host, func(ctx context.Context, in driver.Input) (driver.Result, error) {
		for _, file := range in.Attachments {
			if file.Image != nil {
				host.Emit(driver.Notice{Text: fmt.Sprintf("%s takes no images, so it is only told where %s is.", d.tool.DisplayName, path.Base(file.Path)), Warning: true})
			}
		}
		return d.run(ctx, spec, in.Text, host)
	}), nil
}

func (d textDriver) run(ctx context.Context, spec driver.Spec, prompt string, host driver.Host) (driver.Result, error) {
	values := driver.Placeholders{SessionID: spec.Session.ID, Resume: spec.Session.ID != "" && d.tool.Sessions}
	if !values.Resume {
		values.SessionID = uuid.NewString()
		prompt = wire.Paragraphs(spec.Instructions, prompt, d.guide(ctx, spec, host))
	}
	cmd, err := d.command(ctx, spec, host, values, prompt)
	if err != nil {
		return driver.Result{}, cmp.Or(ctx.Err(), err)
	}
	if err := d.ask(ctx, host, spec.Dir, cmd, prompt); err != nil {
		return driver.Result{}, cmp.Or(ctx.Err(), err)
	}
	p, err := host.Start(ctx, cmd)
	if err != nil {
		return driver.Result{}, cmp.Or(ctx.Err(), err)
	}
	started := driver.SessionStarted{Session: driver.Saved{ID: values.SessionID}}
	if d.tool.Sessions && !d.tool.Resumes() {
		host.Emit(started)
	}
	// A text tool has no interrupt to wait for.
	defer context.AfterFunc(ctx, func() { _ = p.Close() })()

	out := &reply{host: host}
	if cmd.Terminal {
		err = d.converse(p, prompt, out)
	} else {
		err = d.pipe(p, prompt, out)
	}
	switch {
	case err != nil && values.Resume && !d.tool.Resumes():
		err = fmt.Errorf("%s failed: %w\nIf it continues a session by another command than it starts one, put that in its config as resume_template", d.tool.DisplayName, err)
	case err != nil:
		err = fmt.Errorf("%s failed: %w", d.tool.DisplayName, err)
	case d.tool.Sessions && d.tool.Resumes() && ctx.Err() == nil:
		// Only a turn that went well proves that there is a session to resume.
		host.Emit(started)
	}
	return driver.Result{Text: out.end()}, cmp.Or(ctx.Err(), err)
}

// guideRoom leaves half of Linux's limit on one argument to the prompt.
const guideRoom = 64 << 10

func (d textDriver) guide(ctx context.Context, spec driver.Spec, host driver.Host) string {
	if !d.tool.GetsPrompt() {
		return ""
	}
	guide := wire.NewGuide(spec.Workspace)
	guide.Room = guideRoom
	return wire.Tagged(guide.Supplement(ctx, host, spec.Dir, d.tool.InstructionFiles...))
}

func (d textDriver) command(ctx context.Context, spec driver.Spec, host driver.Host, values driver.Placeholders, prompt string) (cmd driver.Command, err error) {
	if d.tool.TakesPromptFile() {
		if values.PromptFile, err = host.TempFile(ctx, "prompt.txt", []byte(prompt)); err != nil {
			return cmd, err
		}
	}
	cmd, err = spec.Launch(values)
	cmd.Terminal = d.tool.PromptVia == catalog.ViaPaste
	return cmd, err
}

func (d textDriver) ask(ctx context.Context, host driver.Host, dir string, cmd driver.Command, prompt string) error {
	call := transcript.Call{Name: d.tool.DisplayName, Action: transcript.ActionLaunch, Target: cmd.Script, Dir: dir}
	if d.tool.GetsPrompt() {
		call.Input = prompt
	}
	decision, err := host.Ask(ctx, transcript.Ask{Kind: transcript.AskPermission, Call: call})
	switch {
	case err != nil || decision.Allow:
		return err
	case decision.Message != "":
		return fmt.Errorf("%w: %s", ErrNotAllowed, decision.Message)
	}
	return ErrNotAllowed
}

// pipe runs a tool that ends the turn by exiting.
func (d textDriver) pipe(p driver.Process, prompt string, out *reply) error {
	fed := make(chan struct{})
	go func() {
		defer close(fed)
		if d.tool.PromptVia == catalog.ViaStdin {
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
