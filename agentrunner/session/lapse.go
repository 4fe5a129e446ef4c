package session

import (
	"context"
	"time"

	"operator/agentrunner/proc"
	"operator/agentrunner/project/survey"
)

const trustChanged = "the project's trust changed"

// lapsed reports whether a trusted session's workspace is no longer as it was trusted.
// The agent still has the project's hooks, and would run their scripts as they are now.
func (s *session) lapsed() bool {
	if s.basis.trust == "" {
		return false
	}
	now, err := survey.Whole(context.WithoutCancel(s.life), s.basis.place, s.basis.dir)
	return err != nil || now.Digest() != s.basis.trust
}

// killIfLapsed denies an agent between turns the orderly exit in which it runs hooks. In the sandbox those are confined.
func (s *session) killIfLapsed() {
	if local, unconfined := s.system.(*proc.Local); unconfined && s.lapsed() {
		time.Sleep(time.Until(s.settles))
		local.Kill()
	}
}
