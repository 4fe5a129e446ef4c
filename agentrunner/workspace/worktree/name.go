package worktree

import (
	"context"
	"fmt"
	"strings"
	"unicode"
)

// maxSlug is about how many bytes of a task go into a git branch's name.
const maxSlug = 40

// Name returns a name for a git branch in dir's repository, made of a task's first words and an ending that makes it unique.
func Name(ctx context.Context, dir, task, unique string) string {
	slug := ""
	line, _, _ := strings.Cut(strings.TrimSpace(task), "\n")
	for word := range strings.FieldsFuncSeq(line, func(r rune) bool { return !unicode.In(r, unicode.L, unicode.Nd, unicode.M) }) {
		if slug != "" && len(slug)+len(word) > maxSlug {
			break
		}
		slug += strings.ToValidUTF8(strings.ToLower(word[:min(len(word), maxSlug)]), "") + "-"
	}
	// Git keeps branches as files, so one named operator leaves no room for a folder of that name, here or on a remote.
	if g, err := newGit(ctx, dir, nil); err == nil {
		if taken, _ := g.text(ctx, "for-each-ref", "--ignore-case", "--count=1", "refs/heads/operato[r]", "refs/remotes/*/operato[r]"); taken != "" {
			return "operator-" + slug + unique
		}
	}
	return "operator/" + slug + unique
}

// From returns the planned tree with another base: a git branch, a tag or a commit.
func (t Tree) From(ctx context.Context, base string) (Tree, error) {
	g, err := newGit(ctx, t.Repo, nil)
	if err != nil {
		return t, err
	}
	// As "git switch" does, a name that only the remote has means that one.
	for _, name := range []string{base, "refs/remotes/origin/" + base} {
		if commit, _ := g.resolve(ctx, name+"^{commit}"); commit != "" && !strings.HasPrefix(base, "-") && !strings.HasPrefix(commit, "^") {
			t.Base = commit
			return t, nil
		}
	}
	return t, fmt.Errorf("%s has no git branch, tag or commit %q to start from; fetch it first", t.Repo, base)
}
