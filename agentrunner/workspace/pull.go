package workspace

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"operator/agentrunner/driver"
	"operator/agentrunner/workspace/forge"
	"operator/agentrunner/workspace/worktree"
	"operator/store"
	"operator/store/transcript"
)

// remoteLimit ends a wait for a remote that has stopped answering.
const remoteLimit = 15 * time.Minute

var errRemoteSilent = fmt.Errorf("the remote had not finished after %s", remoteLimit)

// pull is a run's pull request, in the hands of one process.
type pull struct {
	*store.PullRequest
	ws      Worktrees
	state   store.RunState
	remotes worktree.Remotes
}

// withPull keeps a merge, a discard and any other push of the run waiting meanwhile.
func (ws Worktrees) withPull(ctx context.Context, runID string, before func() error, do func(*pull, context.Context) error) error {
	return ws.alone(ctx, runID, func() error {
		if err := before(); err != nil {
			return err
		}
		state, err := ws.store.RunState(ctx, runID)
		if err != nil {
			return err
		} else if state.Pull == nil {
			return store.Refuse(store.Conflict, "This run has no pull request; create one first.")
		}
		return do(&pull{PullRequest: state.Pull, ws: ws, state: state}, ctx)
	})
}

func nothing() error { return nil }

// Propose pushes one of this machine's runs with this process's logins, and opens or updates its pull request.
func (ws Worktrees) Propose(ctx context.Context, runID string, a store.PullAsk) error {
	return ws.withPull(ctx, runID, func() error { return ws.store.BeginPull(ctx, runID, a) }, (*pull).answer)
}

// Push carries out a recorded ask from wherever it got to.
func (ws Worktrees) Push(ctx context.Context, job store.RunJob) (store.Nothing, error) {
	return store.Nothing{}, ws.withPull(ctx, job.RunID, nothing, (*pull).answer)
}

func (p *pull) answer(ctx context.Context) error {
	if p.Pending { // otherwise another process has done it
		p.Problem = ""
		if err := p.propose(ctx); ctx.Err() != nil || store.Passing(err) { // it is tried again
			return cmp.Or(err, ctx.Err())
		} else if err != nil {
			p.Problem = err.Error()
		}
		if err := p.ws.store.PullAnswered(ctx, p.state.Run.ID, *p.PullRequest, p.Problem); err != nil {
			return err
		}
	}
	if p.Problem != "" {
		return store.Refuse(store.Conflict, "%s", p.Problem)
	}
	return nil
}

func (p *pull) propose(ctx context.Context) error {
	if p.Ask.Standing && !p.AutoPush {
		return nil
	}
	if was := p.State; was == store.PullOpen {
		// A push to a pull request that has ended would reach nobody.
		if err := p.look(ctx); store.Passing(err) {
			return err
		} else if p.State != was && p.Ask.Standing {
			return nil
		} else if p.State != was {
			return fmt.Errorf("Not pushed: pull request #%d has been %s meanwhile.", p.Number, p.State) //nolint:staticcheck // it is shown as it is
		}
	}
	if err := p.push(ctx); err != nil {
		if r, ok := errors.AsType[*worktree.Refusal](err); ok && r.Conflict != "" || errors.As(err, new(*hookFailure)) {
			return p.ws.setBack(ctx, p.state, "Not pushed: ", err)
		} else if errors.Is(err, errWentOn) && p.Ask.Standing { // the later turn has its own
			return nil
		}
		p.ws.look(ctx, p.state)
		return fmt.Errorf("Not pushed: %w", err) //nolint:staticcheck // it is shown as it is
	}
	if err := p.publish(ctx); err != nil {
		return fmt.Errorf("The work is pushed, but its pull request is not as asked; try again: %w", err) //nolint:staticcheck // it is shown as it is
	}
	return nil
}

var errWentOn = errors.New("the run has gone on since this was asked; look at its changes again")

func (p *pull) push(ctx context.Context) (err error) {
	w, runID := p.state.Worktree, p.state.Run.ID
	if w.State != store.TreeOpen {
		return fmt.Errorf("the worktree is %s", w.State)
	}
	if p.remotes, err = worktree.Tree(w.Tree).Remotes(ctx); err != nil {
		return err
	}
	route, err := p.chooseRoute(ctx)
	if err == nil && p.Ask.Commit == "" {
		err = p.commit(ctx)
	}
	if err != nil {
		return err
	}
	if p.State == store.PullMerged && p.Ask.Commit == p.Push.Commit {
		return fmt.Errorf("pull request #%d has been merged, and nothing has changed since", p.Number)
	}
	limited, cancel := context.WithTimeoutCause(ctx, remoteLimit, errRemoteSilent)
	defer cancel()
	push, replaces, err := p.remotes.Prepare(limited, route, p.Ask.Commit, w.GitBranch+"-"+runID[len(runID)-6:])
	if err == nil && replaces != push.Commit {
		if err = p.beforePush(ctx, push, replaces); err == nil {
			err = p.remotes.Push(limited, push, replaces)
		}
	}
	if err != nil {
		return err
	}
	p.Push = store.Push(push)
	return p.ws.store.PullPushed(ctx, runID, *p.PullRequest, p.Push)
}

// chooseRoute keeps an open pull request where it is, whatever the checkout has moved on to.
func (p *pull) chooseRoute(ctx context.Context) (route worktree.Push, err error) {
	target := p.Push.Target
	if route = worktree.Push(p.Push); p.State != store.PullOpen && !p.Ask.Standing {
		route, target, err = p.remotes.Route(ctx, p.state.Worktree.BaseName)
		if route.Remote == p.Push.Remote {
			route.Head, route.Commit = p.Push.Head, p.Push.Commit
		}
	}
	if err == nil && !slices.Contains([]string{"", target, route.Target, p.state.Worktree.BaseName}, p.Ask.Target) {
		err = fmt.Errorf("the pull request would be for %s, not %s", target, p.Ask.Target)
	}
	return route, err
}

// commit always names a tree, so that a turn which starts meanwhile has nothing of its own pushed.
func (p *pull) commit(ctx context.Context) error {
	asked, runID := store.Landing{Tree: p.Ask.Tree, Message: p.Ask.Message}, p.state.Run.ID
	if asked.Tree == "" {
		p.ws.look(ctx, p.state)
		set, err := p.ws.store.ChangeSet(ctx, runID, store.ChangesInAll)
		if asked.Tree = set.Tree; err != nil {
			return err
		}
	}
	if run, err := p.ws.store.Run(ctx, runID); err != nil {
		return err
	} else if !run.Status.Ended() || !run.UpdatedAt.Equal(p.Ask.AsOf) {
		return errWentOn
	}
	if asked.Message == "" && p.Push.Commit == "" {
		asked.Message = p.Ask.Title
	} else if asked.Message == "" {
		line, _, _ := strings.Cut(strings.TrimSpace(p.state.Subject.Prompt), "\n")
		asked.Message = transcript.Headline(line, 72)
	}
	l, err := p.ws.landing(ctx, p.state, asked)
	if err == nil {
		p.Ask.Commit, err = worktree.Tree(p.state.Worktree.Tree).Commit(ctx, l)
	}
	if err != nil {
		return err
	}
	return p.ws.store.PullCommitted(ctx, runID, *p.PullRequest)
}

// beforePush runs a trusted project's pre-push hook apart from the push, since a sandbox's must be confined.
func (p *pull) beforePush(ctx context.Context, push worktree.Push, replaces string) error {
	h, err := p.ws.trustedHooks(ctx, p.state, ownPrePush)
	if h == nil {
		return err
	}
	line := strings.Join([]string{"refs/heads/" + p.GitBranch, push.Commit, "refs/heads/" + push.Head, cmp.Or(replaces, strings.Repeat("0", len(push.Commit)))}, " ")
	_, err = h.command(ctx, driver.Command{Script: `sh -c 'hook=$(git rev-parse --git-path hooks)/pre-push; printf "%s\n" "$1" | "$hook" "$2" "$(git remote get-url --push "$2" 2>/dev/null)"' hooks`,
		Args: []string{line, push.Remote}})
	return err
}

// ownPrePush is false for the few lines that Git LFS installs, whose work Remotes.Push does.
func ownPrePush(dir string) bool {
	text, _ := os.ReadFile(filepath.Join(dir, "pre-push"))
	lines := strings.Split(strings.TrimSpace(string(text)), "\n")
	return hasHook(dir, "pre-push") && (len(lines) != 3 || !strings.HasPrefix(lines[1], "command -v git-lfs ") || lines[2] != `git lfs pre-push "$@"`)
}

func (p *pull) route(ctx context.Context) forge.Route {
	return forge.Route{From: forge.Locate(ctx, p.remotes.Addresses(ctx, p.Push.Remote)...), Head: p.Push.Head,
		To: forge.Locate(ctx, p.remotes.Addresses(ctx, p.Push.TargetRemote)...), Target: p.Push.Target}
}

// publish opens or edits the pull request of what has been pushed.
func (p *pull) publish(ctx context.Context) error {
	route := p.route(ctx)
	if p.State == store.PullOpen {
		if err := route.To.Edit(ctx, p.PullSeen, p.Ask); err != nil {
			return err
		}
		_ = p.look(ctx) // the page says so if the host is away
		return nil
	} else if p.Ask.Standing {
		return nil
	}
	title, body := cmp.Or(p.Ask.Title, p.state.WorkTitle()), *cmp.Or(p.Ask.Body, &p.state.Subject.Answer)
	seen := store.PullSeen{State: store.PullPushed, URL: route.CompareURL(title, body), Note: route.To.Unserved(ctx)}
	var failure error
	if seen.Note == "" {
		draft := p.Ask.Draft != nil && *p.Ask.Draft
		if seen.Number, failure = route.Open(ctx, p.Push.Commit, title, body, draft); failure == nil {
			seen.State, seen.URL, seen.Title, seen.Draft = store.PullOpen, route.To.PullURL(seen.Number), title, draft
		}
	}
	if err := p.save(ctx, seen); err != nil || seen.Number == 0 {
		return cmp.Or(err, failure)
	}
	_ = p.look(ctx) // the page says so if the host is away
	return nil
}
