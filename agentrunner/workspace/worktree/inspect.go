package worktree

import "context"

// Files lists a checkout's files from its top: those that git has, at HEAD or in
// its index, and with others also those that it does not have and does not ignore.
func Files(ctx context.Context, root string, others bool) ([]string, error) {
	g, err := newGit(ctx, root, nil)
	if err != nil {
		return nil, err
	}
	args := []string{"ls-files", "-z", "--cached"}
	if others {
		args = append(args, "--others", "--exclude-standard")
	} else if head, _ := g.resolve(ctx, "HEAD"); head != "" {
		args = append(args, "--with-tree="+head)
	}
	return g.list(ctx, args...)
}

// HooksDir returns the folder in which git would look for a checkout's hooks, if Operator let it.
func HooksDir(ctx context.Context, root string) (string, error) {
	g, err := newGit(ctx, root, nil)
	if err != nil {
		return "", err
	}
	return g.with("GIT_CONFIG_COUNT=0").text(ctx, "rev-parse", "--path-format=absolute", "--git-path", "hooks")
}
