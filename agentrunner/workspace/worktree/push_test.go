package worktree

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

func TestAPushTakesLargeFilesAlongAndReplacesOnlyItsOwn(t *testing.T) {
	if _, err := exec.LookPath("git-lfs"); err != nil && os.Getenv("CI") != "true" {
		t.Skip("git-lfs is missing; run `just setup`")
	}
	dir, ctx := t.TempDir(), t.Context()
	sh := func(script string) string {
		t.Helper()
		cmd := exec.Command("sh", "-ec", script)
		cmd.Dir, cmd.Env = dir, []string{"HOME=" + dir, "PATH=" + os.Getenv("PATH"), "GIT_CONFIG_NOSYSTEM=1"}
		out, err := cmd.CombinedOutput()
		if err != nil {
			t.Fatalf("%s: %v: %s", script, err, out)
		}
		return strings.TrimSpace(string(out))
	}
	tree := Tree{Repo: filepath.Join(dir, "app"), GitBranch: "work", Base: sh(`git config --global user.name Test; git config --global user.email test@example.com
		git init -q --bare remote; git init -qb main app; cd app; git remote add origin "file://$HOME/remote"
		git commit -qm start --allow-empty; git push -q origin main:release; git lfs install --local >/dev/null; git rev-parse HEAD`)}
	remotes, err := tree.Remotes(ctx)
	if err != nil {
		t.Fatal(err)
	}
	push, _, err := remotes.Route(ctx, "origin/release")
	for _, content := range []string{"first", "amended"} {
		commit := sh(`cd app; echo '*.bin filter=lfs' >.gitattributes; echo ` + content + ` >a.bin; git add .; git commit-tree -m work -p HEAD $(git write-tree)`)
		var replaces string
		if err == nil {
			push, replaces, err = remotes.Prepare(ctx, push, commit, "spare")
		}
		if err == nil {
			err = remotes.Push(ctx, push, replaces)
		}
		if err != nil || push.Target != "release" || sh(`git -C remote rev-parse work`) != commit {
			t.Fatalf("the %s push is %+v: %v", content, push, err)
		}
		sh(`grep -rq ` + content + ` remote/lfs/objects; test -z "$(git -C app ls-files --others)"`)
	}
	if push.Commit = tree.Base; remotes.Push(ctx, push, "") == nil {
		t.Error("a push replaced a commit that it had not seen")
	}
}
