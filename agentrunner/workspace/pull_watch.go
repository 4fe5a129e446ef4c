package workspace

import (
	"cmp"
	"context"
	"errors"

	"operator/agentrunner/workspace/worktree"
	"operator/store"
	"operator/store/pace"
)

// KeepPulls asks the hosts about the machine's pull requests as they fall due.
func (ws Worktrees) KeepPulls(ctx context.Context) {
	for store.Sleep(ctx, pace.Of(store.Backstop)) {
		for {
			runID, err := ws.store.ClaimPullDue(ctx, ws.machine.Name)
			if store.Report(ctx, "find a pull request", err); runID == "" {
				break
			}
			if _, err := ws.LookAtPull(ctx, store.RunJob{RunID: runID}); store.CodeOf(err) == "" { // a refusal is on the run's page
				store.Report(ctx, "look at a pull request", err)
			}
		}
	}
}

// LookAtPull asks the host about a run's pull request, and lets the worktree of a merged one go if it may.
func (ws Worktrees) LookAtPull(ctx context.Context, job store.RunJob) (store.Nothing, error) {
	return store.Nothing{}, ws.withPull(ctx, job.RunID, nothing, func(p *pull, ctx context.Context) error {
		switch err := p.look(ctx); {
		case err == nil && p.State == store.PullMerged:
			return p.retire(ctx)
		case err == nil && p.State == store.PullOpen && p.Conflicts:
			return p.offerConflict(ctx)
		default:
			return err
		}
	})
}

// offerConflict lets the agent be asked to resolve the conflict that the host reports, while the worktree is as it was pushed.
func (p *pull) offerConflict(ctx context.Context) error {
	limited, cancel := context.WithTimeoutCause(ctx, remoteLimit, errRemoteSilent)
	defer cancel()
	tip, err := p.remotes.Fetch(limited, p.Push.TargetRemote, p.Push.Target)
	if err != nil {
		return cmp.Or(p.ws.store.PullUnreachable(ctx, p.state.Run.ID, *p.PullRequest, err.Error()), store.Refuse(store.Conflict, "%s could not be fetched: %v", p.Push.Target, err))
	}
	state, err := p.ws.store.RunState(ctx, p.state.Run.ID)
	if w := state.Worktree; err != nil || tip == "" || w.State != store.TreeOpen || w.Problem != "" || !state.Run.Status.Ended() {
		return err
	}
	if set, err := p.ws.store.ChangeSet(ctx, state.Run.ID, store.ChangesInAll); err != nil || set.Tree != p.Push.Tree || set.Base == tip {
		return err
	}
	conflict := &worktree.Refusal{Reason: "the changes conflict with " + p.Push.Target + " on " + p.Push.TargetRemote + ".", Conflict: tip}
	return p.ws.store.SetWorktreeBack(ctx, state.Run.ID, setback("The pull request cannot be merged: ", conflict))
}

func (p *pull) save(ctx context.Context, seen store.PullSeen) error {
	p.PullSeen = seen
	return p.ws.store.SavePull(ctx, p.state.Run.ID, p.GitBranch, seen)
}

func (p *pull) look(ctx context.Context) error {
	seen, err := p.ask(ctx)
	if err == nil {
		return p.save(ctx, seen)
	}
	return cmp.Or(ctx.Err(), p.ws.store.PullUnreachable(ctx, p.state.Run.ID, *p.PullRequest, err.Error()),
		store.Refuse(store.Conflict, "The pull request could not be read: %v", err))
}

func (p *pull) ask(ctx context.Context) (seen store.PullSeen, err error) {
	seen = p.PullSeen
	if p.remotes, err = worktree.Tree(p.state.Worktree.Tree).Remotes(ctx); err != nil || seen.State == "" || seen.State == store.PullMerged {
		return seen, err
	}
	route := p.route(ctx)
	if seen.Number == 0 && route.To.Unserved(ctx) == "" { // a person may have followed the link
		seen.Number, err = route.Find(ctx, p.Push.Commit)
	}
	if err != nil || seen.Number == 0 {
		return seen, err
	}
	return route.To.View(ctx, seen.Number, seen.Checks)
}

// retire removes a worktree that has nothing beyond its merged pull request.
func (p *pull) retire(ctx context.Context) error {
	st, runID := p.ws.store, p.state.Run.ID
	state, err := st.RunState(ctx, runID)
	switch {
	case err != nil || state.Pull == nil || !state.Pull.Watched || state.Pull.Pending || len(state.InFlight) > 0 || !state.Run.Status.Ended():
		return err // a later look comes back to it
	case state.Worktree.State != store.TreeOpen:
		return st.PullLeftWork(ctx, runID, "")
	}
	limited, cancel := context.WithTimeoutCause(ctx, remoteLimit, errRemoteSilent)
	defer cancel()
	var landed store.Landed
	// Later turns go on from the target, which a squash leaves without the worktree's commits.
	if landed.Commit, err = p.remotes.Fetch(limited, p.Push.TargetRemote, p.Push.Target); err == nil {
		err = p.ws.rescue(ctx, state)
	}
	if err == nil {
		landed.Work, err = p.remotes.Landed(limited, p.Push.TargetRemote, p.Number, p.HeadCommit)
	}
	if _, refused := errors.AsType[*worktree.Refusal](err); refused || errors.Is(err, worktree.ErrGone) {
		p.ws.look(ctx, state)
		return st.PullLeftWork(ctx, runID, "The worktree is kept: "+err.Error()+".")
	} else if err != nil {
		return cmp.Or(st.PullUnreachable(ctx, runID, *p.PullRequest, err.Error()), store.Refuse(store.Conflict, "The worktree is kept for now: %v", err))
	}
	landed.Commit = cmp.Or(landed.Commit, landed.Work)
	if err := st.PullLanded(ctx, state.Run, landed); err != nil {
		return err
	}
	return p.ws.finish(ctx, runID)
}
