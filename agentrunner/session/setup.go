package session

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"operator/agentrunner/driver"
	"operator/agentrunner/project/survey"
	"operator/agentrunner/workspace/worktree"
	"operator/store"
	"operator/store/transcript"
)

// setUp runs the project's set-up in a worktree that has not had it, and reports whether it did.
// A first failure ends the turn. After a second the agent goes on, since only it could mend a broken one.
func (t *turn) setUp(ctx context.Context) (ran bool, err error) {
	if t.Worktree == nil || t.reviews() {
		return false, nil
	}
	if t.confined() { // one that runs outside would load what the agent writes
		if err := t.service.store.AwaitServices(ctx, t.Run.ID); err != nil {
			return false, err
		}
	}
	setup, err := worktree.Tree(t.Worktree.Tree).LockSetup(ctx)
	if err != nil {
		return false, fmt.Errorf("cannot set the worktree up: %w", err)
	}
	defer setup.Release()
	for _, warning := range setup.Warnings {
		t.Emit(driver.Notice{Text: warning})
	}
	commands, hash, refusal := t.commands(ctx)
	if setup.Stage == worktree.Ready {
		return false, nil
	}
	if refusal == nil && commands.Setup != "" {
		refusal = t.shell(t.dir).Trusted(ctx, hash)
	}
	if _, err := os.Stat(filepath.Join(t.Worktree.Repo, survey.ProjectFile)); err == nil && hash == "" {
		refusal = fmt.Errorf("%s is not in its base; commit it", survey.ProjectFile)
	}
	if refusal != nil || commands.Setup == "" {
		if refusal != nil && setup.Stage != worktree.Used {
			t.Emit(driver.Notice{Text: "The worktree was not set up. " + refusal.Error()})
		}
		if err := ctx.Err(); err != nil {
			return false, err
		}
		return false, setup.Reach(worktree.Used)
	}
	c := projectCommand{name: "Set up", script: commands.Setup, dir: t.place.Root}
	// Trust does not cover the code that a command calls, so it grants only while that is the base's.
	untouched := setup.Untouched(ctx)
	if untouched {
		c.grantedBy = "the project's trust"
	}
	first := setup.Stage == worktree.Fresh
	if first {
		if err := setup.Reach(worktree.Tried); err != nil {
			return false, err
		}
	}
	noteMade := setup.Making(ctx)
	_, err = t.runCommand(ctx, c, func() {})
	store.Report(ctx, "list what a set-up made", noteMade())
	switch {
	case ctx.Err() != nil:
		return false, ctx.Err()
	case err != nil && first && !errors.Is(err, errNotAllowed):
		return false, store.Ending{Status: store.Failed, Cause: transcript.CauseSetup,
			Reason: fmt.Sprintf("The project's set-up failed: %v. Retry runs it once more, and then goes on either way.", err)}
	case err != nil:
		t.Emit(driver.Notice{Text: "The agent goes on without the project's set-up: " + err.Error() + "."})
	case untouched && t.Run.Unattended:
		t.rereadFiles()
		store.Report(ctx, "note what a set-up changed", t.service.store.NoteSetUp(ctx, t.Run.ID))
	}
	return true, setup.Reach(worktree.Ready)
}
