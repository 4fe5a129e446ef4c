package session

import (
	"context"
	"errors"
	"slices"
	"time"

	"operator/agentrunner/driver"
	"operator/agentrunner/guard"
	"operator/agentrunner/proc"
	"operator/agentrunner/project/survey"
	"operator/agentrunner/workspace"
	"operator/store"
	"operator/store/transcript"
)

// onlyChecks reports whether the turn is a check that a person asked for, in which no agent takes part.
func (t *turn) onlyChecks() bool { return t.Turn.Role == transcript.RoleCheck }

// keepCheck makes the check of a trusted workspace the run's, before any agent could edit it. Only a person's asking takes a later one.
func (t *turn) keepCheck(ctx context.Context, review store.Review) error {
	if t.Run.FileCheck != "" && !t.onlyChecks() {
		return nil
	}
	c, hash, _ := survey.Commands(ctx, t.place.Root) // a file that cannot be read has no check, and check says why
	if c.Check == "" || c.Check == t.Run.FileCheck || !review.Binds(survey.ProjectFile, hash) {
		return nil
	}
	t.Run.FileCheck = c.Check
	return store.Persist(ctx, func() error { return t.service.store.KeepFileCheck(ctx, t.Run.ID, c.Check) })
}

// mayCheck spares the turns that cannot end with a check any look at the disk or the store.
func (t *turn) mayCheck(out store.Outcome) bool {
	switch {
	case t.place.Root == "" || t.Run.Host != "" || t.Run.ReviewOf != "":
		return false
	case t.onlyChecks():
		return out.Status == store.Completed
	case t.session == nil, out.Violations != "", t.Turn.Role == transcript.RolePlan: // no agent had the turn, its correction follows, or it only planned
		return false
	case out.Cause == transcript.CauseLimit || out.Cause == transcript.CauseLoggedOut: // the work is to be continued
		return false
	}
	return t.Worktree != nil || t.Run.MustPass() || t.Turn.Role == transcript.RoleOp
}

// checkDue says whether the turn ends with a check, if the run has one.
func (t *turn) checkDue(state store.RunState, changes store.ChangeSet, out store.Outcome) bool {
	completed := out.Status == store.Completed
	switch {
	case t.Turn.Role == transcript.RoleOp: // any other op shares the workspace with those still at work
		return completed && state.Flow != nil && slices.ContainsFunc(state.Flow.Ops, func(op store.Op) bool { return op.BranchID == t.Branch.ID && op.Check })
	case completed && (t.onlyChecks() || t.Run.MustPass() || t.Turn.FixRound > 0):
		return true
	case t.Worktree == nil:
		return false
	case state.Check != nil:
		return state.Check.Outdated
	}
	return len(changes.Files) > 0
}

// check runs the check that is due once a turn's changes are recorded, and returns it, or nil.
func (t *turn) check(ctx context.Context, out store.Outcome) (*store.Check, error) {
	if !t.mayCheck(out) {
		return nil, nil
	}
	st, life := t.service.store, t.service.life
	if ctx.Err() != nil {
		return t.missedCheck(ctx, out)
	}
	commands, hash, refusal := t.commands(ctx)
	if hash == "" && t.Run.OwnCheck() == "" && !t.onlyChecks() {
		return nil, nil
	}
	var state store.RunState
	var changes store.ChangeSet
	if err := store.Persist(ctx, func() (err error) {
		if state, err = st.RunState(ctx, t.Run.ID); err == nil {
			changes, err = st.ChangeSet(ctx, t.Run.ID, store.ChangesInAll)
		}
		return err
	}); err != nil || !t.checkDue(state, changes, out) {
		return nil, err
	}
	c := projectCommand{name: "Check", script: commands.Check, dir: t.place.Root}
	if t.onlyChecks() {
		c.grantedBy = "asking for the check"
	}
	switch {
	case t.Run.CheckCommand != "":
		c.script, c.dir, c.grantedBy, refusal = t.Run.CheckCommand, t.dir, "the run's check", nil
	case t.Run.FileCheck != "":
		c.script, refusal = t.Run.FileCheck, t.shell(t.dir).StillTrusted(ctx, t.Run.FileCheck)
	case refusal != nil:
	case c.script == "" && t.onlyChecks():
		refusal = store.Refuse(store.Conflict, "There is no check; set check in %s, or give the run one.", survey.ProjectFile)
	case c.script == "":
		return nil, nil
	default:
		refusal = t.shell(t.dir).Trusted(ctx, hash)
	}
	check := &store.Check{TurnID: t.Turn.ID, Command: c.script, Tree: changes.Tree, Result: store.CheckUnderway}
	save := func() {
		t.service.writer.flush()
		store.Report(life, "record a check", store.Persist(life, func() error { return st.SaveCheck(life, t.Turn, *check) }))
	}
	defer save()
	if refusal == nil {
		save()
		var began time.Time
		if check.Output, refusal = t.runCommand(ctx, c, func() { began = time.Now() }); !began.IsZero() {
			check.Duration, check.Tree = time.Since(began), t.treeAfterCheck(changes)
		}
	}
	_, failed := errors.AsType[*proc.ExitError](refusal)
	switch {
	case refusal == nil:
		check.Result = store.CheckPassed
	case ctx.Err() != nil:
		check.Result, check.Reason = store.NotChecked, "Its turn ended first."
	case failed:
		check.Result, check.Reason = store.CheckFailed, refusal.Error()
	case errors.Is(refusal, errNotAllowed):
		check.Result, check.Reason = store.NotChecked, "It was not allowed to run."
	default:
		check.Result, check.Reason = store.NotChecked, refusal.Error()
		t.Emit(driver.Notice{Text: "Not checked. " + check.Reason})
	}
	return check, nil
}

// missedCheck keeps a turn from completing unchecked when its runner stops between the agent's answer and the check.
func (t *turn) missedCheck(ctx context.Context, out store.Outcome) (*store.Check, error) {
	ended, _ := errors.AsType[store.Ending](context.Cause(ctx))
	if ended.Cause != transcript.CauseShutdown || out.Status != store.Completed || !t.Run.MustPass() || t.Run.OwnCheck() == "" ||
		t.onlyChecks() || t.Turn.Role == transcript.RoleOp {
		return nil, nil
	}
	life, check := t.service.life, store.Check{TurnID: t.Turn.ID, Command: t.Run.OwnCheck(), Result: store.NotChecked, Reason: "Its turn ended first."}
	return &check, store.Persist(life, func() error { return t.service.store.SaveCheck(life, t.Turn, check) })
}

// withCheck ends a turn with its check. A failed check leaves an agent's turn completed, since the agent did answer.
func (t *turn) withCheck(ctx context.Context, out store.Outcome) store.Outcome {
	var check *store.Check
	err := guard.Do(func() (err error) {
		if t.onlyChecks() {
			t.rereadFiles() // a person may have edited them
		}
		check, err = t.check(ctx, out)
		return err
	})
	store.Report(ctx, "check a turn's work", err)
	ended, cut := errors.AsType[store.Ending](context.Cause(ctx))
	switch {
	case cut && (err != nil || t.onlyChecks() && check == nil || check != nil && check.Result == store.NotChecked):
		out.Status, out.Cause, out.Reason = ended.Status, ended.Cause, ended.Reason
	case !t.onlyChecks() || out.Status != store.Completed:
	case err != nil:
		out.Status, out.Cause, out.Reason = store.Failed, transcript.CauseError, err.Error()
	case check != nil && check.Result != store.CheckPassed:
		out.Status, out.Cause, out.Reason = store.Failed, transcript.CauseCheck, check.Result.Words()+": "+check.Reason
	}
	return out
}

// treeAfterCheck records what a check wrote, and returns the tree that its result holds for.
// Files that the base lacks may be its own reports, and do not outdate it. Any other change does.
func (t *turn) treeAfterCheck(before store.ChangeSet) string {
	if t.Worktree == nil {
		return before.Tree
	}
	t.rereadFiles()
	after, err := t.service.store.ChangeSet(t.service.life, t.Run.ID, store.ChangesInAll)
	if err != nil || !after.SameButForNew(before) {
		return before.Tree
	}
	return after.Tree
}

func (t *turn) rereadFiles() {
	if life := t.service.life; t.Worktree != nil {
		store.Report(life, "record changes", workspace.New(t.service.machine).RecordChanges(life, t.Run.ID, t.Worktree))
	}
}
