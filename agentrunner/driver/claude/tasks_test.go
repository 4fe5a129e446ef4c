package claude_test

import (
	"context"
	"fmt"
	"os"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"operator/agentrunner/driver"
	"operator/agentrunner/driver/drivertest"
	"operator/store/transcript"
)

// until is a command that waits for a file.
func until(name string) string { return "until [ -e " + name + " ]; do sleep 0.02; done" }

// lingering is a command that notes its process and stays.
func lingering(name string) string { return "echo $$ > " + name + "; echo up; exec sleep 600" }

func (s talk) eventually(what string, holds func() bool) {
	s.t.Helper()
	for limit := time.Now().Add(drivertest.Patience); !holds(); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(limit) {
			s.t.Fatal("gave up waiting for ", what)
		}
	}
}

func (s talk) alive(name string) bool {
	pid, err := strconv.Atoi(strings.TrimSpace(s.Read(name)))
	stat, _ := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
	return err == nil && syscall.Kill(pid, 0) == nil && !strings.Contains(string(stat), ") Z ")
}

func (s talk) steer(id, text string) error {
	return s.Driven.Send(s.t.Context(), driver.Input{ID: id, Text: text, Steer: true})
}

func (s talk) task(status transcript.Status, output string) transcript.Task {
	s.t.Helper()
	return drivertest.Await(s.Session, func(e driver.TaskChanged) bool {
		return e.Task.Status == status && strings.Contains(e.Task.Output, output)
	}).Task
}

func TestSteeringAndBackgroundWork(t *testing.T) {
	a := pinned(t)
	a.Turn.Lasting = true
	s := open(t, a)
	steering(s)

	s.say(`call: Bash {"command":"` + until("serve") + "; " + lingering("server") + `","description":"Serve","run_in_background":true}`)
	s.Write("serve", "")
	server := s.task(transcript.Running, "up")
	drivertest.Equal(t, "title", server.Title, "Serve")
	drivertest.Equal(t, "a task may last a week", a.Mock.Saw("max 604800000 ms"), true)
	for _, check := range []func(talk){stopping, commandEnds, subagentWorks, subagentIsStopped} {
		check(s)
		drivertest.Equal(t, "the server lives", s.alive("server"), true)
	}
	drivertest.Equal(t, "stopping a task", s.Driven.(driver.TaskStopper).StopTask(t.Context(), server.ID), nil)
	s.task(transcript.Cancelled, "up")
	s.eventually("the server's end", func() bool { return !s.alive("server") })
}

func steering(s talk) {
	t := s.t
	drivertest.Equal(t, "steering between turns", s.steer("idle", "too-late"), driver.ErrNotSteered)
	s.Decide = func(context.Context, transcript.Ask) driver.Decision {
		return driver.Decision{Allow: s.steer("early", "turn-left") == nil}
	}
	out := s.say("run: true")
	s.Decide = nil
	drivertest.Equal(t, "delivered", drivertest.Events[driver.Delivered](out), []driver.Delivered{{ID: "early"}})
	drivertest.Equal(t, "times that the model had it", strings.Count(s.asked(), "turn-left"), 1)

	// With no tool call left, the message misses the answer, or else the turn.
	s.Send(driver.Input{Text: "slow: 0.5"})
	drivertest.Await[driver.Delta](s.Session, nil)
	err := s.steer("late", "Reply with exactly: heard")
	if out = s.end(); err == nil {
		drivertest.Equal(t, "delivered", drivertest.Events[driver.Delivered](out), []driver.Delivered{{ID: "late"}})
		drivertest.Equal(t, "answer", out.Text, "heard")
		drivertest.Equal(t, "tokens of both answers", out.Usage.InputTokens, 200)
	}
}

func stopping(s talk) {
	t := s.t
	s.Send(driver.Input{Text: "run: " + lingering("foreground")})
	drivertest.Equal(t, "output so far", drivertest.Await[driver.ToolOutput](s.Session, nil).Text, "up\n")
	drivertest.Equal(t, "steering", s.steer("unheard", "never-heard"), nil)
	s.Stop()
	out := s.end()
	drivertest.Equal(t, "the end", out.Err, context.Canceled)
	drivertest.Equal(t, "delivered", drivertest.Events[driver.Delivered](out), nil)
	s.eventually("the command's end", func() bool { return !s.alive("foreground") })

	s.Send(driver.Input{Text: "slow: 600"})
	s.Stop()
	drivertest.Equal(t, "the end of a turn stopped at once", s.end().Err, context.Canceled)
	s.say("history")
	drivertest.Equal(t, "the model had the message", s.Mock.Saw("never-heard"), false)
}

func commandEnds(s talk) {
	s.say(`call: Bash {"command":"` + until("built") + `; echo broken; exit 3","description":"Build","run_in_background":true}`)
	s.Write("built", "")
	s.task(transcript.Failed, "broken")
	out := s.end()
	drivertest.Equal(s.t, "its own turn", drivertest.Events[driver.TurnBegan](out), []driver.TurnBegan{{Why: `The background task "Build" ended.`}})
	drivertest.Equal(s.t, "its error", out.Err, nil)
}

// delegate starts a subagent in the background, and returns once it has a turn of its own.
func (s talk) delegate(prompt string) {
	s.say(fmt.Sprintf(`call: Agent {"description":"Help","subagent_type":"general-purpose","run_in_background":true,"prompt":%q}`, prompt))
	drivertest.Await[driver.TurnBegan](s.Session, nil)
}

func subagentWorks(s talk) {
	t := s.t
	s.delegate("run: " + until("go") + "\nwrite: " + s.Path("made.txt") + " text")
	s.Write("go", "")
	s.task(transcript.Completed, "made.txt")
	out := s.end()
	drivertest.Equal(t, "its error", out.Err, nil)
	drivertest.Equal(t, "its last request", last(targets(out)), "made.txt")
	drivertest.Equal(t, "its call has a parent", last(drivertest.Events[driver.ToolCall](out)).Parent != "", true)
	drivertest.Contains(t, s.asked(), "task-notification")
}

func subagentIsStopped(s talk) {
	t := s.t
	s.delegate("run: " + lingering("helper"))
	s.eventually("its command", func() bool { return s.alive("helper") })
	s.Stop()
	s.task(transcript.Cancelled, "")
	drivertest.Equal(t, "the end", s.end().Err, context.Canceled)
	s.eventually("its command's end", func() bool { return !s.alive("helper") })
	out := s.say("Reply with exactly: calm")
	drivertest.Equal(t, "turns begun after Stop", drivertest.Events[driver.TurnBegan](out), nil)
	drivertest.Equal(t, "answer", out.Text, "calm")
}
