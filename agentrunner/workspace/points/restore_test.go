package points

import (
	"os"
	"path/filepath"
	"testing"
)

const (
	// everything describes all files, ignored or not, and gitFolder the user's .git.
	everything = `find . -path ./.git -prune -o -type l -exec sh -c 'echo "$0 -> $(readlink "$0")"' {} \; -o -type f -exec cksum {} \; -perm -100 -print | sort`
	gitFolder  = `find .git -type f -exec cksum {} + | sort`
)

func TestRewindLosesNothing(t *testing.T) {
	for name, c := range map[string]struct {
		setup, turn string
		// keeps is what the turn does that a rewind must not take back.
		keeps, left string
	}{
		"every kind of change": {setup: `mkdir d; echo 1 >d/f; echo 2 >mine; echo staged >>b; git add b; echo more >>b; ln -s a link; echo x >'-odd
é"'`,
			turn: `rm -r d mine link a -- -odd*; echo file >d; mkdir -p a/deep; echo 1 >a/deep/f; chmod +x b; echo text >link`},
		"the agent commits and cleans": {setup: `echo draft >mine`, turn: `git clean -qfd; echo 2 >b; git commit -qam work; git checkout -qb other`},
		"no cleaning":                  {setup: `echo 1 >old.log; echo private >>.git/info/exclude`, turn: `echo 2 >b`, keeps: `echo 2 >old.log; echo 1 >new.log; echo 1 >private`},
		"a reverted .gitignore":        {turn: `echo data >>.gitignore`, keeps: `mkdir data; echo 1 >data/rows`},
		"a file no longer ignored":     {setup: `echo key >secret.log; mkdir v; echo '*' >v/.gitignore; echo 1 >v/f`, turn: `rm .gitignore`, keeps: `rm v/.gitignore`, left: "secret.log v/f"},
		"an ignored file in the way":   {setup: `echo 1 >c`, turn: `echo 2 >b`, keeps: `rm c; mkdir c; echo 1 >c/x.log`, left: "c"},
		"nested repositories": {setup: `git init -q inner; (cd inner; echo 1 >f; git add f; git commit -qm f); git add inner 2>&1; git init -q undone; echo 1 >undone/f`,
			turn: `echo 2 >b`, keeps: `echo 2 >inner/f; git init -q new; echo 1 >new/f; rm -rf undone/.git`, left: "inner/ new/ undone/ undone/f"},
		"a link to a sibling folder": {setup: `mkdir d sibling; echo 1 >d/f; echo 2 >sibling/f`, turn: `rm -r d; ln -s sibling d`},
		"a rewritten time":           {setup: `touch -t 200101010000 b; git add b; echo 1 >c; touch -r b c`, turn: `echo B >b; echo 2 >c; touch -t 200101010000 b c`},
		"converted files": {setup: `git config filter.rot.clean 'tr a-y b-z'; git config filter.rot.smudge 'tr b-z a-y'
			printf 'a eol=crlf\nb filter=rot\n' >.gitattributes; touch -t 200101010000 b; rm a; git checkout -q a; touch -r b a; git add .; git commit -qm convert`, turn: `echo 1 >a; rm b`},
		"files hidden from git": {setup: `git update-index --split-index --assume-unchanged a; git update-index --skip-worktree b; echo mine >>a; echo mine >>b; echo 1 >c; git add -N c`,
			turn: `echo 1 >a; echo 1 >b; rm c`},
		"a conflict":      {setup: `git checkout -qb x; echo x >b; git commit -qam x; git checkout -q -; echo y >b; git commit -qam y; git merge x || true`, turn: `echo z >b`},
		"no commit yet":   {setup: `rm -rf .git; git init -q`, turn: `rm a; echo 1 >c`},
		"SHA-256":         {setup: `rm -rf .git; git init -q --object-format=sha256; git add .`, turn: `rm a; echo 1 >c`},
		"large files":     {setup: `truncate -s 11M old`, turn: `echo 2 >b`, keeps: `echo 1 >old; truncate -s 11M a new`, left: "a new old"},
		"planted helpers": {setup: `git config core.fsmonitor 'touch ran'; git config filter.f.clean 'touch ran'; echo '* filter=f' >.gitattributes`, turn: `echo 2 >b`},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f := newFolder(t, c.setup)
			twin := folder{t: t, root: t.TempDir()}
			twin.sh(`cp -R '` + f.root + "/.' .\n" + c.keeps)
			git, files := f.sh(gitFolder), f.sh(everything)
			before := f.point()
			if f.sh(gitFolder) != git || f.sh(everything) != files {
				t.Fatal("taking a point changed the repository")
			}
			f.sh(c.turn + "\n" + c.keeps)
			git, files = f.sh(gitFolder), f.sh(everything)
			undo, left := f.rewind(before)
			if got, want := f.sh(everything), twin.sh(everything); got != want || left != c.left {
				t.Errorf("left %q, and the files are\n%s\nwant\n%s", left, got, want)
			}
			if f.rewind(undo); f.sh(everything) != files || f.sh(gitFolder) != git {
				t.Errorf("the undo left\n%s\nwant\n%s", f.sh(everything), files)
			}
		})
	}
}

func TestRewindTouchesOnlyWhatDiffers(t *testing.T) {
	f := newFolder(t, `touch -t 200101010000 a; chmod 600 b; truncate -s 11M big`)
	before, _ := f.changes(`echo 2 >b`)
	f.rewind(before)
	a, err := os.Stat(filepath.Join(f.root, "a"))
	check(t, err)
	b, err := os.Stat(filepath.Join(f.root, "b"))
	if check(t, err); a.ModTime().Year() != 2001 || b.Mode().Perm() != 0o600 {
		t.Errorf("a is of %s, and b %s", a.ModTime(), b.Mode())
	}
	if kept := f.sh(`cd '` + f.Objects() + `'; cat ??/* | wc -c`); len(kept) > 3 {
		t.Errorf("the store holds %s bytes", kept)
	}
}

func TestALostObjectIsFoundOutAndTheNextPointIsWhole(t *testing.T) {
	f := newFolder(t, "")
	before, _ := f.changes(`echo 2 >b; echo 2 >a`)
	f.sh(`rm -rf .git; git init -q`)
	now := f.point()
	steps, err := f.Plan(t.Context(), now, before)
	if err == nil && f.Check(t.Context(), steps) == nil {
		t.Error("a point without its objects passed")
	}
	f.sh(`rm a .gitignore`)
	if f.rewind(now); f.sh(`cat a .gitignore`) != "2\n*.log" {
		t.Error("the point after the loss is not whole")
	}
}
