package agentrunner

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"sync/atomic"

	"operator/agentrunner/acp"
	"operator/agentrunner/agent"
	"operator/agentrunner/answer"
	"operator/agentrunner/claude"
	"operator/agentrunner/codex"
	"operator/agentrunner/mcptools"
	"operator/agentrunner/proc"
	"operator/agentrunner/shell"
	"operator/agentrunner/tools"
	"operator/agentrunner/worktree"
	"operator/store"
)

// maxResult bounds the final answer that is passed on to other turns. The transcript has all of it.
const maxResult = 4 << 20

// turn is one claimed turn being carried out. It is its driver's agent.Host.
type turn struct {
	store.Work
	system
	*recorder
	runner *Runner
	lock   *os.File
	// end ends the turn's context.
	end  context.CancelCauseFunc
	tool *tools.Tool
	// dir is where the agent works: the run's directory, its worktree, or a path on its host.
	dir string
	// keeper is nil when the agent's sessions cannot be snapshotted.
	keeper agent.Keeper
	// expired is true once one of the turn's requests has expired.
	expired atomic.Bool
}

type system interface {
	agent.System
	io.Closer
}

func (t *turn) carryOut(ctx context.Context) {
	r := t.runner
	defer t.end(nil)
	if limit := t.Turn.Timeout; limit > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeoutCause(ctx, limit-t.Turn.StartedAt.Sub(t.Turn.CreatedAt),
			ending{store.TimedOut, fmt.Sprintf("The turn reached its timeout of %s. Continue the run to go on.", limit)})
		defer cancel()
	}
	t.recorder = newRecorder(t)
	result, err := t.drive(ctx)
	out := t.outcome(result, err, context.Cause(ctx))
	if t.Worktree != nil && !errors.Is(context.Cause(ctx), errLost) {
		if err := r.recordChanges(r.life, t.Run.ID, t.Worktree); err != nil && t.system != nil {
			t.Emit(agent.Notice{Text: "The worktree's changes could not be read: " + err.Error()})
		}
	}
	r.writer.flush()
	err = persist(r.life, func() error { return r.store.EndTurn(r.life, t.Turn, out) })
	report(r.life, "record the end of "+t.Turn.ID, err)
}

func (t *turn) drive(ctx context.Context) (result agent.Result, err error) {
	if t.tool, err = t.runner.catalog.Load().Get(t.Branch.Tool); err != nil {
		return result, fmt.Errorf(`%w. If it was added since the runner started, run "operator tools --recheck"`, err)
	}
	if err := t.enter(ctx); err != nil {
		return result, err
	}
	driver := driverFor(t.tool)
	remote := t.Run.Host != ""
	if !remote && t.tool.Sessions {
		t.keeper, _ = driver.(agent.Keeper)
	}
	order := agent.Turn{
		Tool: t.tool.Name, Prompt: t.Turn.Prompt, Dir: t.dir, Model: t.tool.ResolveModel(t.Branch.Model), Instructions: t.Instructions,
		Launch: t.tool.Launch(tools.Launch{Model: t.Branch.Model, Dir: t.dir, Remote: remote, AllowAll: t.Turn.Permissions == store.ModeAll}),
	}
	if err = t.resume(ctx, &order); err == nil && t.Run.Dock && t.tool.MCP && !remote {
		var revoke func()
		if order.MCP, revoke, err = t.runner.mcp.Admit(ctx, mcptools.Caller{Run: t.Run, Ask: t.askForOperator}); err == nil {
			defer revoke()
		}
	}
	if err == nil {
		result, err = driver.Run(ctx, order, t)
	}
	t.Close()
	t.saveSnapshot()
	return result, err
}

// enter checks that the tool can start, and opens the place where it will work.
func (t *turn) enter(ctx context.Context) error {
	t.dir = t.Run.Dir
	if name := t.Run.Host; name != "" {
		host, known := t.runner.config.Hosts[name]
		if !known {
			return fmt.Errorf("there is no host %q; add [hosts.%s] to config.toml", name, name)
		}
		ssh := proc.NewSSH(proc.Options{Dir: cmp.Or(t.dir, host.Workdir, "~"), Hold: t.lock}, host.SSH)
		dir, err := ssh.Preflight(ctx, t.tool.Program())
		if err != nil {
			ssh.Close()
			return err
		}
		t.dir, t.system = dir, ssh
		return nil
	}
	if err := t.runner.ready(ctx, t.tool); err != nil {
		return err
	}
	if t.OverCap {
		return fmt.Errorf("%s was unhealthy at its last check and has recovered since; retry the turn", t.tool.Name)
	}
	if t.Worktree != nil {
		tree := worktree.Tree(t.Worktree.Tree)
		if _, err := os.Stat(tree.Path); err != nil {
			if lost, _ := t.runner.store.Changes(ctx, t.Run.ID); len(lost) > 0 {
				t.Emit(agent.Notice{Text: "The worktree's folder was deleted, so it is checked out again. What was not committed there is gone."})
			}
		}
		if err := tree.Create(ctx); err != nil {
			return fmt.Errorf("cannot create the worktree: %w", err)
		}
		t.dir = tree.Dir()
	}
	var err error
	if t.dir, err = t.runner.checkDir(t.dir); err != nil {
		return err
	}
	t.system = proc.NewLocal(proc.Options{Dir: t.dir, Hold: t.lock})
	return nil
}

func driverFor(tool *tools.Tool) agent.Driver {
	switch tool.Protocol {
	case tools.ProtocolClaude:
		return claude.Driver{}
	case tools.ProtocolCodex:
		return codex.Driver{}
	case tools.ProtocolACP:
		return acp.Driver{}
	}
	return shell.New(tool)
}

// outcome says how the turn ended, given the driver's answer and why its context ended, if it has.
func (t *turn) outcome(result agent.Result, err, cause error) store.Outcome {
	out := store.Outcome{Status: store.Completed, Result: headAndTail(result.Text, maxResult), Usage: store.Usage(result.Usage)}
	ended, outside := errors.AsType[ending](cause)
	switch {
	case outside && (err != nil || ended.status == store.Failed):
		out.Status, out.Reason = ended.status, ended.reason
	case errors.Is(err, shell.ErrNotAllowed) && t.expired.Load():
		out.Status, out.Reason = store.TimedOut, "Nobody answered the launch's request in time, so nothing ran. Retry to be asked again."
	case errors.Is(err, shell.ErrNotAllowed):
		out.Status, out.Reason = store.Cancelled, err.Error()
	case err != nil:
		out.Status, out.Reason = store.Failed, headAndTail(err.Error(), 4<<10)
	case t.Turn.Schema != "":
		schema, err := answer.Compile([]byte(t.Turn.Schema))
		if err != nil {
			out.Status, out.Reason = store.Failed, err.Error()
		} else if value, err := schema.Check(result.Text); err != nil {
			out.Violations = err.Error()
		} else {
			out.Value = string(value)
		}
	}
	return out
}
