package worktree

import (
	"context"
	"path/filepath"
	"slices"
	"strings"
)

// Earlier is work that landed as Commit on the git branch Target.
type Earlier struct{ Name, Commit, Target string }

// BaseAfter returns a commit for a worktree to start from that has all the earlier work: the named base as it is now, or else
// the checkout's commit, a git branch that the work landed on, or their upstream. A worktree that was made already keeps its base.
func (t Tree) BaseAfter(ctx context.Context, named string, earlier []Earlier) (string, error) {
	g, err := newGit(ctx, t.Repo, nil, "GIT_CEILING_DIRECTORIES="+filepath.Dir(t.Repo))
	if err != nil {
		return "", err
	}
	if tip, err := g.resolve(ctx, t.ref()); err != nil || tip != "" {
		return t.Base, err
	}
	names := []string{named}
	if named == "" {
		names = []string{"HEAD"}
		for _, e := range earlier {
			names = append(names, "refs/heads/"+e.Target)
		}
		names = append(names, "@{upstream}")
	}
	var missing Earlier
	for _, name := range slices.Compact(names) {
		from, err := t.From(ctx, name)
		if err != nil && name == names[0] {
			return "", err
		} else if err != nil {
			continue
		}
		at := slices.IndexFunc(earlier, func(e Earlier) bool { return e.Commit != "" && !g.hasWork(ctx, from.Base, e.Commit) })
		if at < 0 {
			return from.Base, nil
		} else if name == names[0] {
			missing = earlier[at]
		}
	}
	return "", refusal("it depends on %s, which landed as %.12s, and %s of %s lacks that; pull or switch there, or take it out of depends_on, and retry",
		missing.Name, missing.Commit, names[0], t.Repo)
}

// hasWork reports whether tip has a commit or, as after a rebase, the same changes under other ids.
func (g git) hasWork(ctx context.Context, tip, commit string) bool {
	out, err := g.text(ctx, "cherry", tip, commit)
	return err == nil && !strings.Contains(out, "+")
}
