package session

import (
	"errors"

	"operator/agentrunner/answer"
	"operator/agentrunner/driver"
	"operator/agentrunner/driver/text"
	"operator/agentrunner/guard"
	"operator/agentrunner/workspace/worktree"
	"operator/store"
	"operator/store/transcript"
)

// maxResult bounds the final answer that is passed on to other turns. The transcript has all of it.
const maxResult = 4 << 20

// outcome says how the turn ended, given the driver's answer and why its context ended, if it has.
func (t *turn) outcome(result driver.Result, err, cause error) store.Outcome {
	out := store.Outcome{Status: store.Completed, Result: headAndTail(result.Text, maxResult), Usage: result.Usage, Open: t.session != nil && !t.session.closed}
	ended, outside := errors.AsType[store.Ending](cause)
	if !outside {
		ended, outside = errors.AsType[store.Ending](err)
	}
	switch {
	case outside && (err != nil || ended.Status == store.Failed):
		out.Status, out.Cause, out.Reason = ended.Status, ended.Cause, ended.Reason
	case errors.Is(err, guard.ErrPanic):
		out.Status, out.Cause, out.Reason = store.Failed, transcript.CausePanic, err.Error()
	case errors.Is(err, text.ErrNotAllowed) && t.expired.Load():
		out.Status, out.Cause, out.Reason = store.TimedOut, transcript.CauseRequestExpired, "Nobody answered the launch's request in time, so nothing ran. Retry to be asked again."
	case errors.Is(err, text.ErrNotAllowed):
		out.Status, out.Cause, out.Reason = store.Cancelled, transcript.CauseLaunchDenied, err.Error()
	case err != nil:
		out.Status, out.Reason = store.Failed, headAndTail(err.Error(), 4<<10)
		out.Cause, out.ResetsAt = causeOf(err)
	case t.Worktree != nil && !worktree.Tree(t.Worktree.Tree).Present():
		out.Status, out.Cause, out.Reason = store.Failed, transcript.CauseError, "The worktree "+t.Worktree.Path+
			", or its .git, was deleted during the turn. What was committed is on the git branch "+t.Worktree.GitBranch+"."
	case t.Turn.Schema != "":
		schema, err := answer.Compile([]byte(t.Turn.Schema))
		if err != nil {
			out.Status, out.Cause, out.Reason = store.Failed, transcript.CauseError, err.Error()
		} else if value, err := schema.Check(result.Text); err != nil {
			out.Violations = err.Error()
		} else {
			out.Value = string(value)
		}
	}
	if out.Status == store.Completed && t.expired.Load() {
		out.Cause, out.Reason = transcript.CauseRequestExpired, "A request expired unanswered, so the agent went on without it."
	}
	return out
}
