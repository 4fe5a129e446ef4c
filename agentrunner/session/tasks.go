package session

import (
	"context"
	"errors"
	"time"

	"operator/agentrunner/driver"
	"operator/store"
	"operator/store/transcript"
)

const (
	// maxTaskOutput is how much of the end of a task's output is kept.
	maxTaskOutput = 16 << 10
	// stopPatience is how long an agent may take to end a task or, if it has tasks to keep, a turn.
	stopPatience = 5 * time.Second
)

// task is a running background task.
type task struct {
	// id is the store's, since the agent's own may repeat in a later session.
	id string
	// turn is the one that started it, or nil.
	turn     *turn
	stopping bool
}

func (s *session) taskChanged(now transcript.Task) {
	s.mu.Lock()
	known, was := s.tasks[now.ID]
	if !was {
		known = task{id: store.NewID("task"), turn: s.turn}
	}
	running := now.Status == store.Running
	if running {
		s.tasks[now.ID] = known
	} else {
		delete(s.tasks, now.ID)
	}
	if was != running && !s.idleSince.IsZero() {
		s.rest()
	}
	s.mu.Unlock()
	if !was && !running || now.Status == store.Cancelled && s.life.Err() != nil { // the session's end records that, with the reason
		return
	}
	now.ID, now.Output = known.id, now.Output[len(head(now.Output, max(len(now.Output)-maxTaskOutput, 0))):]
	st, life := s.service.store, s.service.life
	store.Report(life, "record a background task", store.Persist(life, func() error { return st.SaveTask(life, s.hold, now) }))
}

// hasTasks reports whether a task is running that a turn other than t started.
func (s *session) hasTasks(t *turn) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, running := range s.tasks {
		if t == nil || running.turn != t {
			return true
		}
	}
	return false
}

func (s *session) stopTask(id string) {
	s.stopTasks(func(running task) bool { return running.id == id })
}

// stopTasks has the agent end some tasks. If one goes on, the session is closed.
func (s *session) stopTasks(which func(task) bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for agentID, running := range s.tasks {
		if running.stopping || !which(running) {
			continue
		}
		running.stopping = true
		s.tasks[agentID] = running
		go s.Guarded(func() {
			ctx, cancel := context.WithTimeout(s.life, stopPatience)
			defer cancel()
			err := errors.ErrUnsupported
			if stopper, can := s.agent.(driver.TaskStopper); can {
				err = stopper.StopTask(ctx, agentID)
			}
			if err == nil {
				<-ctx.Done()
			}
			s.mu.Lock()
			defer s.mu.Unlock()
			if _, goesOn := s.tasks[agentID]; goesOn && s.life.Err() == nil {
				s.dismiss("the agent could not end one of them alone")
			}
		})()
	}
}
