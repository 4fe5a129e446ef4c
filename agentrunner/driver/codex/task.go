package codex

import (
	"cmp"
	"context"
	"crypto/rand"
	"path"
	"slices"
	"strings"
	"time"

	"operator/agentrunner/driver"
	"operator/agentrunner/driver/wire"
	"operator/store/transcript"
)

const (
	// maxOutput is how much of the end of a task's output is kept.
	maxOutput = 16 << 10
	// outputPace is the least time between two reports of it.
	outputPace = time.Second
)

// thread returns a thread by its id. A subagent's may be heard of before it is announced.
func (c *client) thread(id string) *thread {
	if c.threads[id] == nil {
		c.threads[id] = &thread{id: id}
	}
	return c.threads[id]
}

// announce takes the news that a subagent has been started or spoken to.
func (c *client) announce(by *thread, it item) {
	fresh := c.threads[it.AgentThreadID] == nil && it.Kind == "started"
	th := c.thread(it.AgentThreadID)
	if th.name = path.Base(it.AgentPath); fresh {
		th.stopping = by.stopping || c.turn != nil && c.turn.stopped && by == c.root
		c.startWork(th)
	} else if th.work != nil && th.work.Target == "" {
		th.work.Target, th.work.shown = th.name, nil
		c.show(th.work)
	}
}

// startWork opens the call under which a subagent's doings are shown.
func (c *client) startWork(th *thread) {
	if th.work == nil {
		th.said = ""
		th.work = &call{id: rand.Text(), by: c.root, subagent: th, Call: transcript.Call{Name: "Subagent", Action: transcript.ActionOther, Target: th.name}}
		c.calls = append(c.calls, th.work)
		if c.turn != nil {
			c.show(th.work)
		}
	}
}

func (c *client) endWork(th *thread, err error) {
	if th.work == nil {
		return
	}
	result := driver.ToolResult{Output: th.said, Failed: err != nil}
	if th.stopping {
		th.work.cancelled, result.Output = true, "It was stopped."
		c.endCommands(th, func(*call) bool { return true }, func() {})
	} else if err != nil {
		result.Output = err.Error()
	}
	c.finish(th.work, result)
	th.work, th.stopping = nil, false
}

// leaveCalls deals with the calls that are open as a turn ends. Codex keeps commands and subagents running.
func (c *client) leaveCalls(t *turn) {
	for _, open := range c.calls {
		switch ofSubagent := open.by.work != nil; {
		case open.task && open.subagent == nil || ofSubagent || open.dropped:
		case open.subagent == nil && (t.stopped || open.Action != transcript.ActionCommand):
			open.dropped = t.stopped
		case !c.spec.Lasting:
			open.dropped = true
			c.host.Emit(driver.ToolResult{ID: open.id, Output: wire.Paragraphs(open.output, "It was still running, and ends with the turn.")})
		default:
			if open.shown == t {
				c.host.Emit(driver.ToolResult{ID: open.id, Output: wire.Paragraphs(open.output, "It goes on in the background.")})
			}
			open.task = true
			c.report(open, transcript.Running)
		}
	}
}

func (c *client) report(task *call, status transcript.Status) {
	title := task.Target
	if task.subagent != nil {
		title = strings.TrimSpace(task.Name + " " + title)
	}
	c.host.Emit(driver.TaskChanged{Task: transcript.Task{ID: task.id, Title: title, Status: status, Output: task.output}})
}

// printed adds to what a call has printed.
func (c *client) printed(open *call, text string) {
	if open.output += text; len(open.output) > maxOutput {
		_, open.output = split(open.output, len(open.output)-maxOutput)
	}
	if !open.task || open.due {
		return
	}
	open.due = true
	c.rpc.Go(func(ctx context.Context) {
		select {
		case <-ctx.Done():
		case <-time.After(outputPace):
			_ = c.locked(ctx, func() error {
				if open.due = false; slices.Contains(c.calls, open) {
					c.report(open, transcript.Running)
				}
				return nil
			})
		}
	})
}

// StopTask implements driver.TaskStopper.
func (c *client) StopTask(ctx context.Context, id string) error {
	return c.locked(ctx, func() error {
		switch task := c.call(id); {
		case task == nil:
		case task.subagent != nil:
			c.interrupt(task.subagent)
		default:
			c.endCommands(task.by, func(open *call) bool { return open == task }, func() {})
		}
		return nil
	})
}

// sweep ends the commands of a stopped turn, which an interrupt leaves running.
func (c *client) sweep(t *turn) {
	for _, th := range c.threads {
		if th.work == nil {
			t.ending++
			c.endCommands(th, func(open *call) bool { return !open.task }, func() { t.ending-- })
		}
	}
}

// endCommands ends some of a thread's commands, and then calls done.
func (c *client) endCommands(th *thread, which func(*call) bool, done func()) {
	c.request("thread/backgroundTerminals/list", turnParams{ThreadID: th.id}, func(m wire.Message) error {
		var reply struct {
			Data []struct{ ItemID, ProcessID string }
		}
		_ = m.Into(&reply)
		left := 1
		ended := func(wire.Message) error {
			if left--; left == 0 {
				done()
			}
			return nil
		}
		for _, terminal := range reply.Data {
			if open := cmp.Or(c.call(terminal.ItemID), &call{}); which(open) {
				open.cancelled = true
				left++
				c.request("thread/backgroundTerminals/terminate", turnParams{ThreadID: th.id, ProcessID: terminal.ProcessID}, ended)
			}
		}
		return ended(m)
	})
}
