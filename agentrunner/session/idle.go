package session

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"operator/store"
)

// settleDelay is how long after a turn an agent may still be writing it to its session file.
const settleDelay = time.Second

// take returns a branch's open session with its baton, or nil.
func (s *Service) take(branchID string) *session {
	s.mu.Lock()
	open := s.open[branchID]
	s.mu.Unlock()
	if open == nil {
		return nil
	}
	if open.baton.Lock(); open.closed {
		open.baton.Unlock()
		return nil
	}
	open.wake()
	return open
}

func (s *Service) sessions() []*session {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Collect(maps.Values(s.open))
}

// keeps reports whether any session may stay open after its turn.
func (s *Service) keeps() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.leaving == "" && s.machine.Serving && s.machine.MaxIdleSessions > 0
}

// CloseAll closes each session as soon as it has no turn. why completes "because".
func (s *Service) CloseAll(why string) {
	for _, open := range s.sessions() {
		open.dismiss(why)
	}
}

// KeepNone is CloseAll for later sessions too.
func (s *Service) KeepNone(why string) {
	s.mu.Lock()
	s.leaving = why
	s.mu.Unlock()
	s.CloseAll(why)
}

// Wait returns once the sessions are closed. It is called after KeepNone and the last turn.
func (s *Service) Wait() { s.closings.Wait() }

// Obey carries out the store's orders for a runner's sessions.
func (s *Service) Obey(ctx context.Context, runnerID string) error {
	open := s.sessions()
	if len(open) == 0 {
		return nil
	}
	orders, err := s.store.SessionOrders(ctx, runnerID)
	if err != nil {
		return err
	}
	for _, one := range open {
		switch at := slices.IndexFunc(orders, func(o store.SessionOrders) bool { return o.Hold == one.hold }); {
		case at < 0:
			one.dismiss("its run is gone")
		case orders[at].Closing != "":
			one.dismiss(orders[at].Closing)
		default:
			for _, id := range orders[at].StopTasks {
				one.stopTask(id)
			}
		}
	}
	return nil
}

// makeRoom closes idle sessions past the limit: first those with no background task, then the longest idle.
func (s *Service) makeRoom() {
	type candidate struct {
		*session
		since time.Time
		tasks int
	}
	var idle []candidate
	for _, one := range s.sessions() {
		one.mu.Lock()
		if !one.idleSince.IsZero() && !one.spent {
			idle = append(idle, candidate{one, one.idleSince, min(len(one.tasks), 1)})
		}
		one.mu.Unlock()
	}
	slices.SortFunc(idle, func(a, b candidate) int { return cmp.Or(a.tasks-b.tasks, a.since.Compare(b.since)) })
	limit := s.machine.MaxIdleSessions
	for _, one := range idle[:max(len(idle)-limit, 0)] {
		one.dismissIfIdle(one.since, fmt.Sprintf("only %d sessions stay open (max_idle_sessions)", limit))
	}
}

// wake ends a session's idle time.
func (s *session) wake() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.idleSince = time.Time{}
	if s.timer != nil {
		s.timer.Stop()
	}
}

// rest begins a session's idle time. mu is held.
func (s *session) rest() {
	since := time.Now()
	if s.idleSince = since; s.timer != nil {
		s.timer.Stop()
	}
	if len(s.tasks) == 0 {
		s.timer = time.AfterFunc(s.service.machine.SessionIdle, func() { s.dismissIfIdle(since, "it was idle") })
	}
}

// letGo gives up the turn's session once the turn's end is recorded.
func (t *turn) letGo() {
	s := t.session
	if s == nil {
		return
	}
	defer s.baton.Unlock()
	if s.closed {
		s.forget()
		return
	}
	s.mu.Lock()
	s.rest()
	s.mu.Unlock()
	s.settles = time.Now().Add(settleDelay)
	time.AfterFunc(settleDelay, s.catchUp)
	t.service.makeRoom()
}

// dismiss closes the session as soon as it has no turn, without waiting for that.
func (s *session) dismiss(why string) { s.dismissIfIdle(time.Time{}, why) }

// dismissIfIdle is dismiss, unless since is set and the session has been used after it.
func (s *session) dismissIfIdle(since time.Time, why string) {
	s.service.closings.Go(func() {
		s.baton.Lock()
		defer s.baton.Unlock()
		s.mu.Lock()
		used := !since.IsZero() && (!s.idleSince.Equal(since) || s.own)
		s.mu.Unlock()
		if !used {
			s.close(why)
		}
	})
}

// close ends a session that is between turns. The baton is held.
func (s *session) close(why string) {
	if s.closed {
		return
	}
	s.killIfLapsed()
	s.shut()
	s.saveLateLines()
	st, life := s.service.store, s.service.life
	store.Report(life, "record a session's end", store.Persist(life, func() error { return st.SessionClosed(life, s.hold, why) }))
	s.forget()
}

func (s *session) forget() {
	s.service.mu.Lock()
	defer s.service.mu.Unlock()
	if s.service.open[s.hold.BranchID] == s {
		delete(s.service.open, s.hold.BranchID)
	}
}
