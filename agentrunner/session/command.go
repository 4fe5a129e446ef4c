package session

import (
	"cmp"
	"context"
	"errors"
	"strings"

	"operator/agentrunner/driver"
	"operator/agentrunner/project/survey"
	"operator/agentrunner/sandbox"
	"operator/agentrunner/workspace/command"
	"operator/store"
	"operator/store/rule"
	"operator/store/transcript"
)

// errNotAllowed is a command of the project's whose request was denied, or expired.
var errNotAllowed = errors.New("it was not allowed")

// projectCommand is a set-up or a check.
type projectCommand struct {
	name, script, dir string
	// grantedBy names what counts as a rule for it. Without that it is a request like any command.
	grantedBy string
}

func (t *turn) shell(dir string) command.Shell {
	return command.Shell{Machine: t.service.machine, Run: t.Run, Dir: dir, Confined: t.confined(), Hold: t.Lock}
}

// commands reads the workspace's project file, and keeps a worktree's page in step with it.
func (t *turn) commands(ctx context.Context) (c store.Commands, hash string, err error) {
	if c, hash, err = survey.Commands(ctx, t.place.Root); t.Worktree != nil {
		store.Report(ctx, "record a project's commands", t.service.store.SaveCommands(ctx, t.Run.ID, c))
	}
	return c, hash, err
}

// runCommand shows a command as one of the turn's calls, has it decided, and runs it. granted is called in between.
func (t *turn) runCommand(ctx context.Context, c projectCommand, granted func()) (output string, err error) {
	id, call := store.NewID("call"), transcript.Call{Name: c.name, Action: transcript.ActionCommand, Target: c.script, Dir: c.dir, Project: true}
	out := command.Output{Copy: func(text string) { t.Emit(driver.ToolOutput{ID: id, Text: text}) }}
	t.Emit(driver.ToolCall{ID: id, Call: call})
	defer func() {
		said := out.String()
		if err != nil {
			said = strings.TrimSpace(strings.TrimRight(said, "\n") + "\n" + err.Error())
		}
		t.Emit(driver.ToolResult{ID: id, Output: said, Failed: err != nil})
	}()
	decision, err := t.ask(ctx, transcript.Ask{Kind: transcript.AskPermission, Call: call, CallID: id}, func(ask transcript.Ask) (store.NewRequest, error) {
		n, err := t.judge(ask)
		if c.grantedBy != "" && n.Ruling.Effect == "" && n.Ask.HeldBy == "" {
			n.Ruling = store.Ruling{Effect: rule.Allow, By: c.grantedBy}
		}
		return n, err
	})
	if err != nil || !decision.Allow {
		return "", cmp.Or(err, errNotAllowed)
	}
	granted()
	asking, over := context.WithCancel(ctx)
	defer over()
	shell := t.shell(c.dir)
	shell.Adjust = func(spec *sandbox.Spec) {
		spec.Gate, spec.Say = commandGate{spec.Gate, t, asking}, func(text string) { t.Emit(driver.Notice{Text: text}) }
	}
	err = shell.Exec(ctx, driver.Command{Script: c.script}, &out)
	return out.String(), cmp.Or(ctx.Err(), err)
}

// commandGate gives a confined command the turn's cards for hosts.
type commandGate struct {
	sandbox.Gate
	turn   *turn
	asking context.Context
}

// Admit implements sandbox.Gate.
func (g commandGate) Admit(ctx context.Context, host sandbox.Host) error {
	if decision, err := g.turn.reach(ctx, g.asking, host); err == nil && decision.Allow {
		return nil
	}
	return g.Gate.Admit(ctx, host)
}
