package worktree

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// connecting are git's variables that say how the user reaches a remote.
var connecting = []string{"GIT_SSH", "GIT_ASKPASS=", "GIT_SSL_", "GIT_PROXY_", "GIT_HTTP_", "GIT_ALLOW_PROTOCOL="}

// Remotes are a repository's remotes, reached with the user's own logins. Git runs in the checkout,
// so that nothing in a worktree chooses a program, and without the repository's lock, since a network can be slow.
type Remotes struct {
	tree Tree
	git  git
}

// Remotes returns those of the worktree's repository.
func (t Tree) Remotes(ctx context.Context) (Remotes, error) {
	g, err := newGit(ctx, t.Repo, nil, "GIT_CEILING_DIRECTORIES="+filepath.Dir(t.Repo), "GIT_TERMINAL_PROMPT=0")
	g.env = slices.DeleteFunc(g.env, func(variable string) bool { return strings.HasPrefix(variable, "GIT_ALLOW_PROTOCOL=") })
	for _, variable := range os.Environ() {
		if slices.ContainsFunc(connecting, func(prefix string) bool { return strings.HasPrefix(variable, prefix) }) {
			g = g.with(variable)
		}
	}
	return Remotes{t, g}, err
}

// Push is a commit on its way to the git branch Head of Remote, to be proposed for Target of TargetRemote.
type Push struct {
	Commit, Tree         string
	Remote, Head         string
	TargetRemote, Target string
}

func (r Remotes) setting(ctx context.Context, key string) string {
	value, _ := r.git.text(ctx, "config", "--get", key)
	return value
}

// Addresses returns a remote's address as git would use it, and then as it is written.
func (r Remotes) Addresses(ctx context.Context, remote string) []string {
	used, _ := r.git.text(ctx, "remote", "get-url", "--", remote)
	return []string{used, r.setting(ctx, "remote."+remote+".url")}
}

// Route chooses the remotes for work that is meant for base, as git would. Unless that is
// a git branch, the work is meant for the checkout's, which is then the name returned.
func (r Remotes) Route(ctx context.Context, base string) (p Push, name string, err error) {
	listed, err := r.git.text(ctx, "remote")
	if err != nil {
		return p, "", err
	}
	ref, _ := r.git.text(ctx, "rev-parse", "--verify", "--symbolic-full-name", "--end-of-options", cmp.Or(base, "HEAD"))
	target, local := strings.CutPrefix(ref, "refs/heads/")
	onRemote, remote := strings.CutPrefix(ref, "refs/remotes/")
	if name = base; base == "" || !local && !remote {
		if target, err = r.tree.Target(ctx); err != nil {
			return p, "", err
		}
		name = target
	}
	remotes := strings.Fields(listed)
	first := func(names ...string) string {
		if at := slices.IndexFunc(names, func(name string) bool { return slices.Contains(remotes, name) }); at >= 0 {
			return names[at]
		}
		return ""
	}
	upstream := first(r.setting(ctx, "branch."+target+".remote"))
	if remote {
		upstream, target, _ = strings.Cut(onRemote, "/")
	}
	p.Remote = first(r.setting(ctx, "branch."+target+".pushRemote"), r.setting(ctx, "remote.pushDefault"), upstream, "origin", listed)
	p.Head, p.TargetRemote, p.Target = r.tree.GitBranch, cmp.Or(upstream, first("origin"), p.Remote), target
	if upstream != "" && !remote {
		p.Target = cmp.Or(strings.TrimPrefix(r.setting(ctx, "branch."+target+".merge"), "refs/heads/"), target)
	}
	switch {
	case len(remotes) == 0:
		err = refusal("the repository has no remote; add one with `git remote add origin URL`")
	case p.Remote == "":
		err = refusal("the repository has several remotes and no origin; choose one with `git config remote.pushDefault NAME`")
	case target == "":
		err = refusal("the checkout has a detached HEAD, so there is no git branch to propose the work for; switch to one")
	}
	return p, name, err
}

// Fetch brings a remote's git branch here and returns its tip, which is "" if there is none.
func (r Remotes) Fetch(ctx context.Context, remote, gitBranch string) (string, error) {
	return r.fetch(ctx, remote, "refs/heads/"+gitBranch, "refs/remotes/"+remote+"/"+gitBranch)
}

func (r Remotes) fetch(ctx context.Context, remote, ref, as string) (tip string, err error) {
	listed, err := r.git.text(ctx, "ls-remote", "--", remote, ref)
	for line := range strings.SplitSeq(listed, "\n") {
		if id, name, _ := strings.Cut(line, "\t"); name == ref {
			tip = id
		}
	}
	if err != nil || tip == "" {
		return "", err
	}
	if known, _ := r.git.resolve(ctx, cmp.Or(as, tip)+"^{commit}"); known == tip {
		return tip, nil
	}
	return tip, r.git.run(ctx, "fetch", "--quiet", "--no-tags", "--no-write-fetch-head", "--no-recurse-submodules", "--", remote, "+"+ref+":"+as)
}

// Prepare completes a push of commit along p, which holds the previous one if there was any. It returns the commit that
// the remote's git branch has now, which is in the new one's history or is the previous push. spare names the git branch if another's has its name.
func (r Remotes) Prepare(ctx context.Context, p Push, commit, spare string) (_ Push, replaces string, err error) {
	previous := p.Commit
	p.Commit = commit
	if p.Tree, err = r.git.resolve(ctx, commit+"^{tree}"); err != nil {
		return p, "", err
	}
	base, err := r.checkProposal(ctx, p, previous == "")
	if err != nil {
		return p, "", err
	}
	for _, head := range []string{p.Head, spare} {
		p.Head = head
		if replaces, err = r.Fetch(ctx, p.Remote, head); err != nil || replaces == "" || replaces == previous {
			return p, replaces, err
		}
		behind, _ := r.git.contains(ctx, commit, replaces)
		if foreign, _ := r.git.contains(ctx, base, replaces); behind && (previous != "" || !foreign) {
			return p, replaces, nil
		} else if previous != "" {
			return p, "", &Refusal{Reason: fmt.Sprintf("%s on %s has commits that the worktree lacks, and must be merged into it first", head, p.Remote), Conflict: replaces}
		}
	}
	return p, "", refusal("%s has other work on a git branch named %s; rename or delete that", p.Remote, spare)
}

// checkProposal refuses what would publish more than a review showed, or nothing. It returns the commit that the work starts from.
func (r Remotes) checkProposal(ctx context.Context, p Push, first bool) (base string, err error) {
	target, err := r.Fetch(ctx, p.TargetRemote, p.Target)
	if err != nil {
		return "", err
	} else if target == "" && first {
		return "", refusal("%s has no git branch %s to propose the work for; push that first, or switch the checkout to one that it has", p.TargetRemote, p.Target)
	}
	checkout, _ := r.git.resolve(ctx, "HEAD")
	if base, err = r.git.text(ctx, "merge-base", p.Commit, r.tree.Base, cmp.Or(checkout, r.tree.Base), cmp.Or(target, r.tree.Base)); err != nil {
		return "", err
	}
	unpushed, err := r.git.text(ctx, "log", "--format=%h %s", base, "--not", "--remotes="+p.Remote, "--remotes="+p.TargetRemote, "--")
	if err != nil {
		return "", err
	} else if unpushed != "" {
		return "", refuse("the work stands on commits of yours that "+p.Remote+" lacks and the review did not show; push them first", strings.Split(unpushed, "\n"))
	}
	if within, _ := r.git.contains(ctx, target, base); first && !within {
		return "", refusal("%s on %s lacks the starting commit %.12s, so commits that the review did not show would come too; "+
			"switch the checkout to the git branch that the run started from", p.Target, p.TargetRemote, base)
	}
	if from, _ := r.git.resolve(ctx, base+"^{tree}"); first && from == p.Tree {
		return "", refusal("no file has changed, so there is nothing to propose")
	}
	return base, nil
}

// Push gives the remote one commit, provided that its git branch is still at replaces.
func (r Remotes) Push(ctx context.Context, p Push, replaces string) error {
	// Git LFS leaves this to a hook, and hooks are off. So is its server, among the settings that are dropped here.
	if r.git.run(ctx, "grep", "--quiet", "--fixed-strings", "filter=lfs", p.Commit, "--", ":(glob)**/.gitattributes") == nil {
		if err := r.git.with("GIT_CONFIG_COUNT=0").run(ctx, "-c", "core.hooksPath="+os.DevNull, "-c", "core.fsmonitor=false", "lfs", "push", p.Remote, p.Commit); err != nil {
			return err
		}
	}
	ref := "refs/heads/" + p.Head
	return r.git.run(ctx, "push", "--quiet", "--no-follow-tags", "--recurse-submodules=no", "--force-with-lease="+ref+":"+replaces, "--", p.Remote, p.Commit+":"+ref)
}

// Landed proves that all the work in the worktree is in the commit merged, the last of a pull request, and returns its own last commit.
func (r Remotes) Landed(ctx context.Context, remote string, number int, merged string) (work string, err error) {
	if known, _ := r.git.resolve(ctx, merged+"^{commit}"); known == "" {
		if _, err := r.fetch(ctx, remote, fmt.Sprintf("refs/pull/%d/head", number), ""); err != nil {
			return "", err
		}
	}
	err = r.tree.locked(ctx, func(repo *repository) error {
		w, err := repo.readWork(ctx, r.tree, "")
		if err != nil {
			return err
		}
		work = w.parents[0]
		if within, _ := r.git.contains(ctx, merged, work); !within || !w.committed {
			return refusal("it has work that the pull request lacked")
		}
		return nil
	})
	return work, err
}
