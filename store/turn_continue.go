package store

import (
	"cmp"
	"strings"
	"time"

	"operator/store/transcript"
)

// continuing is the prompt of a turn that goes on with a prompt's work. It repeats the
// instruction, since an agent may drop one that its model never answered.
func continuing(prompt string) string {
	if strings.HasPrefix(prompt, transcript.CutShort) {
		return prompt
	}
	return transcript.CutShort + "\n\n" + prompt
}

// continueCut holds the account of a turn that it cut short, and reports whether it has queued a turn that goes on:
// on the run's fallback tool, or after the hold. That is part of the turn's end, so the run does not end in between.
func (tx *txn) continueCut(run Run, cut Turn, resetsAt time.Time) bool {
	if cut.StartedAt == nil {
		return false
	} else if !cut.Cause.OfAccount() {
		return tx.continueAfterRestart(run, cut)
	}
	branch, _ := tx.branch(cut.BranchID)
	tx.holdAccount(run, branch.Tool, cut, resetsAt)
	if tx.flowEndedUnder(run, cut) {
		return false
	}
	var command struct {
		ID      string  `db:"id"`
		OnLimit OnLimit `db:"on_limit"`
	}
	tx.get(&command, `SELECT n.id, n.on_limit FROM runs r JOIN runners n ON n.id = r.pinned_to WHERE r.id = $1`, run.ID)

	next := tx.continuation(run, cut)
	if !tx.fallBack(run, branch, &next, command.ID) && !run.waitsOutLimits(command.OnLimit) {
		return false
	}
	tx.queueContinuation(run, cut, next)
	return true
}

func (tx *txn) flowEndedUnder(run Run, cut Turn) bool {
	return run.Kind.IsFlow() && cut.planned() && !tx.exists(`SELECT FROM flows WHERE run_id = $1 AND outcome = ''`, run.ID)
}

// continuation is the turn that goes on with one that was cut short.
func (tx *txn) continuation(run Run, cut Turn) Turn {
	next := tx.withSettingsNow(cut)
	next.Continues, next.Key, next.Delivery, next.Permissions, next.Prompt = cut.ID, "", "", run.modeAfter(cut), continuing(cut.Prompt)
	if next.Role == transcript.RoleOwn {
		next.Role = transcript.RolePrompt
	}
	return next
}

// modeAfter is the mode of a turn that goes on with an ended one's work: the same, unless a person had the run change sides of the sandbox.
func (r Run) modeAfter(ended Turn) Mode {
	if (r.Permissions == ModeSandbox) != (ended.Permissions == ModeSandbox) {
		return r.Permissions
	}
	return ended.Permissions
}

func (tx *txn) queueContinuation(run Run, cut, next Turn) {
	tx.dropUnconfirmed(run, cut)
	tx.queueTurn(next)
	if cut.Role == transcript.RoleOp {
		tx.exec(`UPDATE ops SET status = 'queued', branch_id = $3 WHERE run_id = $1 AND branch_id = $2`, cut.RunID, cut.BranchID, next.BranchID)
	}
}

// waitsOutLimits reports whether the run goes on by itself after a hold, given what its command, if it has one, was told.
func (r Run) waitsOutLimits(on OnLimit) bool {
	if r.Unattended || on == WaitOnLimit {
		return true
	}
	return on != FailOnLimit && (r.Kind.IsFlow() || r.AttemptOf != "" || r.ReviewOf != "")
}

// fallBack moves a continuation to a new branch with the run's fallback tool, if it has one that can take over.
// In a conversation a person decides, an attempt or a review is the work of its own tool, and a flow's plan and synthesis keep their branch.
func (tx *txn) fallBack(run Run, from Branch, next *Turn, pin string) bool {
	if run.Terms.Fallback == "" || run.Dock || run.AttemptOf != "" || run.ReviewOf != "" || run.Kind.IsFlow() && next.Role != transcript.RoleOp {
		return false
	}
	tool, settings, err := tx.settingsFor(run, from, NewTurn{Switches: Switches{Tool: run.Terms.Fallback}, Pin: pin})
	if tool == from.Tool {
		return false
	}
	if err == nil && tx.exists(`SELECT FROM account_holds WHERE (machine, host, tool) = ($1, $2, $3) AND NOT due`, run.Machine, run.Host, tool) {
		err = Refuse(Conflict, "Its own account cannot be used either.")
	}
	if err != nil {
		tx.notice(run.ID, "Not handed over to the fallback tool, "+tool+". "+err.Error())
		return false
	}
	tx.hold(from.ID, true) // or two agents would share the workspace
	next.BranchID, next.Settings = tx.branchOff(from, tool), settings
	if next.Role == transcript.RoleOp {
		tx.exec(`UPDATE branches SET name = $2, model = $3 WHERE id = $1`, next.BranchID, from.Name, settings.Model)
	}
	return true
}

// followCut notes a person's follow-up in a run whose last turn was cut short. Unless the
// tool named its reset, one that does not ask to wait says that the account may work again.
func (tx *txn) followCut(run Run, tool string, n NewTurn) {
	if run.Cause.OfAccount() && !n.Continue {
		tx.makeDue(`NOT stated AND (machine, host, tool) = ($1, $2, $3)`, run.Machine, run.Host, tool)
	}
}

// continueOnRequest queues, for a person, the rest of the run's last turn.
func (tx *txn) continueOnRequest(run Run, n NewTurn) (turn Turn, err error) {
	tx.get(&turn, selectTurns+`WHERE run_id = $1 AND ended_at IS NOT NULL AND started_at IS NOT NULL AND role NOT IN ('check', 'steer')
		ORDER BY ended_at DESC LIMIT 1`, run.ID)
	if !turn.Cause.OfAccount() {
		return Turn{}, Refuse(Conflict, "This run's last turn was not cut short by a limit or a lapsed login; send it a prompt instead.")
	}
	// A second click, or one on a run that goes on by itself, finds the turn in flight. One that still waits gives way to another tool.
	for _, other := range tx.turnsInFlight(run.ID) {
		if other.Continues != turn.ID {
			continue
		}
		branch, _ := tx.branch(other.BranchID)
		if tool, _, _ := strings.Cut(strings.TrimSpace(n.Tool), "/"); tool == "" || CanonicalTool(tool) == branch.Tool {
			return other, nil
		} else if other.Status != Queued {
			return Turn{}, Refuse(Conflict, "This run has gone on with %s already; stop it first to hand it over.", branch.Tool)
		}
		tx.hold(other.BranchID, true)
		tx.stopTurn(run, other, Ending{Cancelled, transcript.CauseStopped, "Handed over instead"})
	}
	n.Permissions = cmp.Or(n.Permissions, run.modeAfter(turn))
	if turn.Role == transcript.RoleOwn { // it cannot be retried, having had no instruction
		n.BranchID, n.Prompt = turn.BranchID, continuing(turn.Prompt)
	} else {
		n.RetryOf, n.Edited = turn.ID, continuing(turn.Prompt)
	}
	return tx.addTurn(run, n)
}
