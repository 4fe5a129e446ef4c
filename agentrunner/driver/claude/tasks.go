package claude

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"strings"
	"sync"
	"time"

	"operator/agentrunner/driver"
	"operator/store/transcript"
)

const (
	// taskPace is how often a task's output is looked at.
	taskPace = time.Second
	// taskTail is how much of it is kept, and as much as the CLI gives of a command's.
	taskTail = 8 << 10
	// taskLife is the timeout of a background command that names none. The CLI's own 30 minutes would end a dev server.
	taskLife = 7 * 24 * time.Hour
)

// tasks are the commands and subagents that the CLI reports on: those in the
// background, and those in the foreground that take a while.
type tasks struct {
	// mu is held while a task is reported, which keeps its output from coming after its end.
	mu  sync.Mutex
	all map[string]*task
}

type task struct {
	transcript.Task
	// call is the id of the call that started it.
	call                          string
	command, subagent, background bool
	// steps are what a subagent has done, and printed how many bytes of a command's output have been passed on.
	steps   string
	printed int
	unwatch context.CancelFunc
}

func (t *tasks) subagents() (ids []string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for id, task := range t.all {
		if task.subagent && task.background {
			ids = append(ids, id)
		}
	}
	return ids
}

// startedBy reports whether a call has left a task in the background.
func (t *tasks) startedBy(call string) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, task := range t.all {
		if task.call == call && task.background {
			return true
		}
	}
	return false
}

// forget drops what a call that has ended ran in the foreground.
func (t *tasks) forget(call string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for id, task := range t.all {
		if task.call == call && !task.background {
			task.unwatch()
			delete(t.all, id)
		}
	}
}

// with changes a task that is under way.
func (t *tasks) with(id string, change func(*task)) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if task := t.all[id]; task != nil {
		change(task)
	}
}

// StopTask implements driver.TaskStopper.
func (s *session) StopTask(ctx context.Context, id string) error {
	_, err := s.call(ctx, control{Subtype: "stop_task", TaskID: id})
	return err
}

func (s *session) taskStarted(_ context.Context, line taskLine) error {
	s.tasks.mu.Lock()
	defer s.tasks.mu.Unlock()
	if line.Ambient || s.tasks.all[line.ID] != nil {
		return nil
	}
	t := &task{Task: transcript.Task{ID: line.ID, Title: cmp.Or(line.Description, "A background task"), Status: transcript.Running}, call: line.Call,
		command: line.Kind == "local_bash", subagent: line.Kind == "local_agent", background: line.Background == nil || *line.Background}
	t.unwatch = s.conn.Go(func(ctx context.Context) { s.watch(ctx, line.ID, t.command) })
	if s.tasks.all[line.ID] = t; t.background {
		s.host.Emit(driver.TaskChanged{Task: t.Task})
	}
	return nil
}

// taskUpdated notes a command that has outlasted its timeout, and so moves to the background.
func (s *session) taskUpdated(_ context.Context, line taskLine) error {
	s.tasks.with(line.ID, func(t *task) {
		if line.Patch.Background && !t.background {
			t.background = true
			s.host.Emit(driver.TaskChanged{Task: t.Task})
		}
	})
	return nil
}

func (s *session) taskProgressed(_ context.Context, line taskLine) error {
	s.tasks.with(line.ID, func(t *task) { t.steps = tail(t.steps+line.Description+"\n", taskTail) })
	return nil
}

func (s *session) watch(ctx context.Context, id string, command bool) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-time.After(taskPace):
		}
		var now struct {
			Output string
			Bytes  int `json:"total_bytes"`
		}
		if command {
			reply, err := s.call(ctx, control{Subtype: "get_task_output", TaskID: id})
			if err != nil || json.Unmarshal(reply, &now) != nil {
				return
			}
		}
		s.tasks.with(id, func(t *task) {
			switch output := cmp.Or(now.Output, t.steps); {
			case t.background && output != t.Output:
				t.Output = output
				s.host.Emit(driver.TaskChanged{Task: t.Task})
			case !t.background && now.Bytes > t.printed:
				s.host.Emit(driver.ToolOutput{ID: t.call, Text: tail(now.Output, now.Bytes-t.printed)})
				t.printed = now.Bytes
			}
		})
	}
}

var taskEnds = map[string]transcript.Status{"completed": transcript.Completed, "stopped": transcript.Cancelled}

func (s *session) taskEnded(ctx context.Context, line taskLine) error {
	s.tasks.with(line.ID, func(t *task) {
		t.unwatch()
		if delete(s.tasks.all, line.ID); !t.background {
			return
		}
		t.Status = cmp.Or(taskEnds[line.Status], transcript.Failed)
		if !t.command {
			t.Output = t.steps + line.Summary
		} else if line.OutputFile != "" {
			// The CLI's answer would queue behind the turn that it begins next, which may wait for a slot.
			output, _ := shell(ctx, s.host, fmt.Sprintf(`tail -c %d "$1"`, taskTail), line.OutputFile)
			t.Output = cmp.Or(strings.ToValidUTF8(output, ""), t.Output)
		}
		if stopped := t.Status == transcript.Cancelled; t.subagent || !stopped {
			s.hush = stopped
		}
		s.why = fmt.Sprintf("The background task %q ended.", transcript.Headline(t.Title, 120))
		s.host.Emit(driver.TaskChanged{Task: t.Task})
	})
	return nil
}

func tail(text string, bytes int) string {
	return strings.ToValidUTF8(text[max(len(text)-bytes, 0):], "")
}
