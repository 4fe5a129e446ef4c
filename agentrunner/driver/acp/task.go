package acp

import (
	"bufio"
	"context"
	"strconv"
	"strings"
	"sync/atomic"

	"operator/agentrunner/driver"
	"operator/store/transcript"
)

// background is a command that an agent has left running. The protocol says no
// more of it, so Operator watches its process and its log.
type background struct {
	// pid leads the command's process group.
	pid int
	log string
}

// watchScript prints the end of the log $2 each second, and once more when the process $1 is gone.
const watchScript = `sh -c 'show() { tail -c 16000 "$2" 2>/dev/null | tr -d "\000"; printf "\0"; }
while kill -0 "$1" 2>/dev/null; do show "$@"; sleep 1; done; show "$@"' sh`

// stopScript ends the process group $1.
const stopScript = `sh -c 'kill -TERM "-$1" || kill -TERM "$1" || exit; sleep 0.3; kill -KILL "-$1"' sh`

func (s *session) watch(b background, title string) {
	task := transcript.Task{ID: strconv.Itoa(b.pid), Title: title, Status: transcript.Running}
	stopped := new(atomic.Bool)
	s.tasks.Store(task.ID, stopped)
	s.host.Emit(driver.TaskChanged{Task: task})
	s.rpc.Go(func(ctx context.Context) {
		defer s.tasks.Delete(task.ID)
		process, err := s.host.Start(ctx, driver.Command{Script: watchScript, Args: []string{task.ID, b.log}, Beside: true})
		if err != nil {
			return // it stays listed, and Stop closes the session
		}
		defer process.Close()
		defer context.AfterFunc(ctx, func() { _ = process.Close() })()
		for reader := bufio.NewReader(process); ; {
			output, err := reader.ReadString(0)
			if err != nil {
				break
			}
			if output = strings.ToValidUTF8(strings.TrimSuffix(output, "\x00"), ""); output != task.Output {
				task.Output = output
				s.host.Emit(driver.TaskChanged{Task: task})
			}
		}
		if task.Status = transcript.Completed; stopped.Load() {
			task.Status = transcript.Cancelled
		}
		if ctx.Err() == nil {
			s.host.Emit(driver.TaskChanged{Task: task})
		}
	})
}

// StopTask implements driver.TaskStopper.
func (s *session) StopTask(ctx context.Context, id string) error {
	stopped, watched := s.tasks.Load(id)
	if !watched {
		return nil
	}
	stopped.(*atomic.Bool).Store(true)
	_, err := look(ctx, s.host, stopScript, id)
	return err
}
