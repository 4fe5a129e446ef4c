package store

import (
	"strings"

	"operator/store/plan"
	"operator/store/transcript"
)

// OnRestart is what becomes of a run whose runner stops or dies during a turn. Unset, an unattended run
// in the sandbox goes on, since whatever its agent has half done lies in its own files, and any other stops.
type OnRestart string

// The choices.
const (
	ContinueOnRestart OnRestart = "continue"
	StopOnRestart     OnRestart = "stop"
)

// maxRestarts bounds the turns in a row that go on after a restart, in case the work itself brings its runner down.
const maxRestarts = 3

func (t *Terms) parseOnRestart(text string) error {
	if t.OnRestart = OnRestart(text); text != "" && t.OnRestart != ContinueOnRestart && t.OnRestart != StopOnRestart {
		return Refuse(Invalid, "on_restart must be %s or %s, not %q.", ContinueOnRestart, StopOnRestart, transcript.Headline(text, 60))
	}
	return nil
}

func (r Run) outlastsRestarts() bool {
	if r.Terms.OnRestart == "" {
		return r.Unattended && r.Permissions == ModeSandbox
	}
	return r.Terms.OnRestart == ContinueOnRestart && !r.Dock && r.ReviewOf == ""
}

// goesOnAfterRestart reports whether a turn that ends for this cause is continued. Its agent must be known to have ended with its
// runner, which that of a silent runner is not. A command's own runner is never restarted, and no other has its shell's environment.
func (tx *txn) goesOnAfterRestart(run Run, cut Turn, cause transcript.Cause) bool {
	return (cause == transcript.CauseShutdown || cause == transcript.CauseRunnerDied) && cut.Role != transcript.RoleCheck &&
		run.outlastsRestarts() && !tx.flowEndedUnder(run, cut) && tx.exists(`SELECT FROM runs WHERE id = $1 AND pinned_to IS NULL`, run.ID) &&
		tx.exists(`SELECT FROM (SELECT cause FROM turns WHERE branch_id = $1 AND id <> $2 AND started_at IS NOT NULL ORDER BY started_at DESC LIMIT $3) latest
			HAVING count(*) FILTER (WHERE cause IN ($4, $5)) < $3`, cut.BranchID, cut.ID, maxRestarts, transcript.CauseShutdown, transcript.CauseRunnerDied)
}

// interruptedFor is the whole reason of an interrupted turn.
func (tx *txn) interruptedFor(run Run, cut Turn, out Outcome) string {
	if what, _, advised := strings.Cut(out.Reason, intact); advised && tx.goesOnAfterRestart(run, cut, out.Cause) {
		out.Reason = what + intact + "a new turn goes on with the work."
	}
	return out.Reason + tx.unanswered(cut)
}

// continueAfterRestart is continueCut for a turn that its runner's end cut short.
func (tx *txn) continueAfterRestart(run Run, cut Turn) bool {
	if !tx.goesOnAfterRestart(run, cut, cut.Cause) {
		return false
	}
	next := tx.continuation(run, cut)
	if tx.exists(`SELECT FROM checks WHERE turn_id = $1`, cut.ID) { // the agent had finished, and must not start over
		next.Prompt, next.Attachments = continuing("Only the check of your work was cut short, and it runs again after this turn. "+
			"If nothing is left to do, change nothing. Your last message replaces your earlier one, so have it cover the whole task."), nil
		if next.Schema != "" {
			next.Prompt += "\n\n" + plan.SchemaGuide(next.Schema)
		}
	}
	tx.queueContinuation(run, cut, next)
	return true
}
