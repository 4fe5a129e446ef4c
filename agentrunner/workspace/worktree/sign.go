package worktree

import (
	"context"
	"strings"
	"time"
)

// signLimit ends a wait for a passphrase that nobody is there to type.
const signLimit = 2 * time.Minute

func signs(ctx context.Context, g git) (bool, error) {
	set, err := g.text(ctx, "config", "--type=bool", "--default=false", "commit.gpgSign")
	return set == "true", err
}

// commitTree signs if git is set to, which git's own commit-tree does not look at.
// g must be the checkout's, so that nothing in a worktree chooses the program.
func commitTree(ctx context.Context, g git, tree, message string, parents ...string) (string, error) {
	sign, err := signs(ctx, g)
	if err != nil {
		return "", err
	}
	args := []string{"commit-tree", tree}
	for _, parent := range parents {
		args = append(args, "-p", parent)
	}
	if g = g.given(strings.TrimSpace(message) + "\n"); !sign {
		return g.text(ctx, args...)
	}
	g.lock = nil // gpg may start an agent, which would hold it for hours
	limited, cancel := context.WithTimeout(ctx, signLimit)
	defer cancel()
	commit, err := g.text(limited, append(args, "--gpg-sign")...)
	if err != nil && ctx.Err() == nil {
		err = refusal("git is set to sign commits, and could not (%v); unlock the key, or use `operator ctl` in a terminal that has it", err)
	}
	return commit, err
}

// signHistory makes anew, signed, the unsigned commits that only this worktree has, such as a sandbox's. It returns the new tip.
func (r *repository) signHistory(ctx context.Context, t Tree, tip string) (string, error) {
	g := r.checkout
	if sign, err := signs(ctx, g); err != nil || !sign {
		return tip, err
	}
	own, err := g.text(ctx, "rev-list", "--reverse", "--topo-order", tip, "--not", t.Base, "--remotes", "--tags", "--exclude="+t.GitBranch, "--branches")
	if err != nil {
		return "", err
	}
	remade := map[string]string{}
	for commit := range strings.FieldsSeq(own) {
		raw, err := g.text(ctx, "cat-file", "commit", commit)
		if err != nil {
			return "", err
		}
		header, message, _ := strings.Cut(raw, "\n\n")
		var parents []string
		var tree, author string
		signed, moved := false, false
		for line := range strings.SplitSeq(header, "\n") {
			switch key, value, _ := strings.Cut(line, " "); key {
			case "tree":
				tree = value
			case "author":
				author = value
			case "gpgsig", "gpgsig-sha256":
				signed = true
			case "parent":
				if remade[value] != "" {
					value, moved = remade[value], true
				}
				parents = append(parents, value)
			}
		}
		if signed && !moved {
			continue
		}
		name, rest, _ := strings.Cut(author, " <")
		email, date, _ := strings.Cut(rest, "> ")
		as := g.with("GIT_AUTHOR_NAME="+name, "GIT_AUTHOR_EMAIL="+email, "GIT_AUTHOR_DATE=@"+date)
		if remade[commit], err = commitTree(ctx, as, tree, message, parents...); err != nil {
			return "", err
		}
	}
	if remade[tip] != "" {
		return remade[tip], nil
	}
	return tip, nil
}
