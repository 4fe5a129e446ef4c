//go:build linux

package sandbox

import (
	"fmt"
	"testing"
)

func TestCommitsComeOutAndNothingElseOfGit(t *testing.T) {
	for _, place := range []string{"project", "worktree"} {
		t.Run(place, func(t *testing.T) {
			w := newWorld(t)
			w.outside(`git worktree add -qb work ~/worktree; git config commit.gpgsign true; printf '#!/bin/sh\necho $OPERATOR_SANDBOX >/tmp/hooked\n' >~/hook; install ~/hook .git/hooks/pre-commit`)
			w.enter(place)
			others := `git for-each-ref | grep -v "$(git symbolic-ref HEAD)"`
			before := w.outside(others)
			b := w.open()
			w.equal(w.in(b, `echo two >file; echo new >new; git add .; git commit -qm two; cat /tmp/hooked; git branch -f other; git tag v1; git branch side
				echo stashed >file; git stash -q; git gc -q --prune=now; fails 'echo gitdir: /tmp >.git'`), "1")
			w.outside(`echo staged >mine; git add mine`)
			w.must(b.Collect(t.Context()))
			w.equal(w.outside(`git log --format='%s %an'; git status --short; git fsck 2>&1`), "two Owner\none Owner\nA  mine")
			w.equal(w.outside(others), before)

			// It may amend its own commit, and follows the owner's.
			w.in(b, `git commit -q --amend -m amended`)
			w.must(b.Collect(t.Context()))
			w.outside(`git commit -qm mine --no-gpg-sign --no-verify`)
			w.must(b.Close())
			w.equal(w.inside(`git log --format=%s; git status --short; git stash list | wc -l; git log -1 --format=%s side`), "mine\namended\none\n1\ntwo")
			w.equal(w.heard(), "")
		})
	}
}

func TestHistoryIsNeverDamaged(t *testing.T) {
	for name, c := range map[string]struct{ inside, meanwhile, said string }{
		"rewritten": {inside: `git commit -q --amend -m theirs`, said: "rewrite history"},
		"elsewhere": {inside: `git switch -qc side; git commit -q --allow-empty -m theirs`, said: "not on the workspace's git branch"},
		"raced":     {inside: `git commit -q --allow-empty -m theirs`, meanwhile: `git commit -q --allow-empty -m mine`, said: "moved outside"},
		"mid-merge": {inside: `git commit -q --allow-empty -m theirs`, meanwhile: `git rev-parse HEAD >.git/MERGE_HEAD`, said: "unfinished outside"},
		"gitlink":   {inside: `git init -q sub; git -C sub commit -q --allow-empty -m x; git add sub 2>&-; git commit -qm theirs`, said: "add the repository sub"},
		"malformed": {inside: `tree=$(printf '100644 blob %s\t.git\n' $(git rev-parse :file) | git mktree); git update-ref HEAD $(git commit-tree -p HEAD -m x $tree)`, said: "could not be fetched"},
		"destroyed": {inside: `rm -rf .git/* 2>&- || true; mkfifo .git/HEAD; ln -s ~/.ssh .git/refs; ln -s ~/.ssh/key .git/index`},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			b := w.open()
			w.in(b, c.inside)
			before := w.outside(c.meanwhile + "\ngit rev-parse main")
			w.must(b.Close())
			w.contains(w.heard(), c.said)
			w.equal(w.outside(`git rev-parse main; git diff --cached --stat; git fsck --no-dangling; cat ~/.ssh/*`), before+"\nSECRET")
			if name == "destroyed" {
				w.equal(w.inside(`git log --format=%s; git status --short`), "one")
			} else if name != "malformed" {
				w.equal(w.outside(`git for-each-ref --format='%(subject)' refs/sandbox`), "theirs")
			}
		})
	}
}

func TestAnUnfinishedMergeIsGivenUpFromOutside(t *testing.T) {
	w := newWorld(t)
	waits := func() string {
		waits, merging, err := Unfinished(t.Context(), w.StateDir, w.Place)
		w.must(err)
		return fmt.Sprint(waits, " ", merging)
	}
	side := w.outside(`git switch -qc side; echo side >file; git commit -qam side; git switch -q main; git rev-parse side`)
	w.inside(`echo mine >file; git commit -qam mine`)
	for _, c := range [][2]string{{"merge", "git commit -q --allow-empty -m mine"}, {"merge", "git reset -q --hard"}, {"rebase", "git reset -q --hard"}, {"merge", ""}} {
		w.inside(`fails 'git ` + c[0] + ` side'`)
		w.outside(`git status`)
		w.equal(waits(), "true "+side)
		if w.outside(c[1] + "\ngit checkout -q ."); c[1] == "" {
			w.must(GiveUpUnfinished(t.Context(), w.StateDir, w.Place))
		}
		w.equal(waits(), "false ")
		w.inside(`git commit -qa --allow-empty -m next`)
		w.equal(w.outside(`git log -1 --format=%s; git log --merges; git show :file`), "next\nmine")
	}
}

func TestOddRepositories(t *testing.T) {
	w := newWorld(t)
	w.outside(`git init -qb main ~/empty; git init -qb main --object-format=sha256 ~/modern; git clone -q --depth 1 file://$PWD ~/shallow; git -C ~/shallow checkout -q --detach
		git clone -q --shared . ~/split; git -C ~/split update-index --split-index
		git clone -q . ~/super; cd ~/super; git -c protocol.file.allow=always submodule -q add ~/project sub; git commit -qm sub`)
	for _, name := range []string{"empty", "modern", "shallow", "split", "super"} {
		w.enter(name)
		w.equal(w.inside(`git status --short; echo x >new; git add .; git commit -qm inside`), "")
		w.equal(w.outside(`git log -1 --format=%s; git status --short`), "inside")
	}
	w.equal(w.heard(), "")
}
