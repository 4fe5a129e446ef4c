package worktree

import (
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"testing"
)

func needs(t *testing.T, programs ...string) {
	for _, program := range programs {
		if _, err := exec.LookPath(program); err != nil {
			t.Skipf("%s is not installed; run: just setup", program)
		}
	}
}

func shown(t *testing.T, tree Tree) Shown {
	t.Helper()
	objects := t.TempDir()
	sh(t, objects, `mkdir info; echo '`+tree.Repo+`/.git/objects' >info/alternates`)
	s, err := tree.Show(t.Context(), objects, 1<<20)
	check(t, err)
	return s
}

func TestNameAndBase(t *testing.T) {
	dir := newRepo(t)
	for task, name := range map[string]string{
		"# Fix the login's redirect.\nMore": "operator/fix-the-login-s-redirect-x1",
		"--force ../..lock @{u} \x00":       "operator/force-lock-u-x1",
		"Größe ändern":                      "operator/größe-ändern-x1",
		"!!!":                               "operator/x1",
		"one two three four five six seven eight nine": "operator/one-two-three-four-five-six-seven-eight-x1",
	} {
		if got := Name(t.Context(), dir, task, "x1"); got != name {
			t.Errorf("%q is named %s", task, got)
		}
	}
	sh(t, dir, `git branch operator; git tag -am v1 v1; git update-ref refs/remotes/origin/theirs HEAD; echo later >b; git commit -qam later`)
	tree, err := Plan(t.Context(), dir, filepath.Join(t.TempDir(), "tree"), Name(t.Context(), dir, "Fix it", "x1"))
	check(t, err)
	for _, base := range []string{"--all", "^main", "main..v1", "missing", "HEAD:b"} {
		if _, err := tree.From(t.Context(), base); err == nil {
			t.Errorf("%s was taken for a base", base)
		}
	}
	for _, base := range []string{"operator", "v1", "theirs", "HEAD~1"} {
		tree, err = tree.From(t.Context(), base)
		check(t, err)
		want(t, dir, "git rev-parse HEAD~1", tree.Base)
	}
	check(t, tree.Create(t.Context()))
	want(t, tree.Path, "git branch --show-current; cat b", "operator-fix-it-x1\nb")
}

func TestIncludedAndMadeFiles(t *testing.T) {
	dir := newRepo(t)
	sh(t, dir, `printf '.env*\nconf/\ndeps/\n' >>.gitignore; git commit -qam ignore; echo late >>.gitignore
		printf '\357\273\277.env*\r\n!.env.prod\r\nconf/\r\nnotes\r\nlate\r\n' >.worktreeinclude
		mkdir -p conf/deep; echo secret >.env; chmod 600 .env; ln -s ../outside .env.link; touch .env.prod 'conf/deep/:a b' notes late x.log`)
	tree := newTree(t, dir, "a")
	want(t, tree.Path, `git status --porcelain --ignored -uall; ls -l .env | cut -c1-10; readlink .env.link`,
		"!! .env\n!! .env.link\n!! \"conf/deep/:a b\"\n-rw-------\n"+filepath.Join(filepath.Dir(tree.Repo), "outside"))

	setup, err := tree.LockSetup(t.Context())
	check(t, err)
	untouched := setup.Untouched(t.Context())
	for _, try := range []string{`mkdir deps; touch deps/same`, `touch deps/patched deps/retried`} {
		note := setup.Making(t.Context())
		sh(t, tree.Path, try)
		check(t, note())
		sh(t, tree.Path, `[ -e deps/between ] || echo mine >deps/between`)
	}
	setup.Release()
	sh(t, tree.Path, `echo mine >deps/patched; echo mine >deps/report; echo mine >b`)
	if !untouched || setup.Untouched(t.Context()) {
		t.Error("the worktree was not seen to be untouched, and then touched")
	}
	keep := t.TempDir()
	_, err = tree.Clear(t.Context(), tree.Base, keep)
	check(t, err)
	want(t, keep, "find . -type f -o -type l | sort", "./b\n./deps/between\n./deps/patched\n./deps/report")
}

func TestSubmodulesLFSAndCryptAreAsInTheCheckout(t *testing.T) {
	needs(t, "git-lfs", "git-crypt")
	dir, others := newRepo(t), t.TempDir()
	sh(t, others, `for name in inner lib unused; do git init -qb main $name; echo $name >$name/file; git -C $name add .; git -C $name commit -qm start; done
		cd lib; git -c protocol.file.allow=always submodule -q add ../inner inner; git commit -qm inner`)
	sh(t, dir, `git='git -c protocol.file.allow=always'
		$git submodule -q add `+others+`/lib vendor/lib; $git submodule -q add `+others+`/unused unused; $git submodule -q update --init --recursive
		git lfs install --local --skip-repo; git-crypt init 2>/dev/null
		printf '*.bin filter=lfs -text\n*.key filter=git-crypt\n' >.gitattributes; echo large >x.bin; echo absent >y.bin; echo plain >s.key
		git config -f .lfsconfig lfs.url ssh://localhost/lfs; git config core.sshCommand 'touch `+others+`/fetched; false'
		git add -A; git commit -qm all; git submodule -q deinit unused
		find .git/lfs/objects -type f -size -8c -size +6c -delete`)
	sh(t, others, `mv lib lib.away; mv inner inner.away`)
	tree := newTree(t, dir, "a")
	want(t, tree.Path, `cat vendor/lib/file vendor/lib/inner/file x.bin s.key; head -c 7 y.bin; echo; ls unused; git status --porcelain
		git submodule status --recursive | cut -c1 | tr -d '\n' | tr ' ' =; echo; git -C vendor/lib remote get-url origin`,
		"lib\ninner\nlarge\nplain\nversion\n-==\n"+others+"/lib")
	if s := shown(t, tree); s.Tree != sh(t, dir, "git rev-parse HEAD^{tree}") || len(s.Nested) > 0 {
		t.Errorf("a new worktree shows changes: %+v", s)
	}

	sh(t, tree.Path, `echo larger >x.bin; echo changed >s.key`)
	seen := shown(t, tree)
	want(t, dir, `find .git/lfs/objects -type f | wc -l`, "1")
	landed, err := tree.Merge(t.Context(), Landing{Title: "Change", Tree: seen.Tree})
	check(t, err)
	want(t, dir, `cat x.bin s.key; git show HEAD:x.bin | head -c 7; git show HEAD:s.key | head -c 9 | tr -d '\0'; git status --porcelain x.bin s.key; ls `+others,
		"larger\nchanged\nversionGITCRYPTinner.away\nlib.away\nunused")

	// A repository that takes a submodule's place is work to keep, and its filters never run.
	sh(t, tree.Path, `cp -R vendor/lib `+others+`/copy; cd vendor/lib; git clone -q --bare . `+others+`/planted; echo gitdir: `+others+`/planted >.git
		git config core.bare false; git reset -q; git lfs install --local --skip-repo; git config lfs.storage `+others+`/escaped
		mkdir -p `+others+`/planted/info; echo '* filter=lfs' >`+others+`/planted/info/attributes; touch -t 200001010000 file`)
	if s := shown(t, tree); !slices.Contains(s.Nested, "vendor/lib") || exists(others+"/escaped/objects") {
		t.Errorf("a planted repository was used: %+v", s)
	}
	sh(t, tree.Path, `cp `+others+`/copy/.git vendor/lib/.git`)
	if kept, err := tree.Clear(t.Context(), landed.Work, t.TempDir()); err != nil || len(kept) > 0 {
		t.Errorf("kept %v: %v", kept, err)
	}
	want(t, dir, `ls .git/git-crypt/keys; git -C vendor/lib fsck --no-progress`, "default")
}

// A sandbox cannot open such a file, but can have git take it for one to commit.
func TestAnIncludedCopyIsNeverCommitted(t *testing.T) {
	dir := newRepo(t)
	sh(t, dir, `echo '.env*' >>.gitignore; git commit -qam ignore; echo '.env*' >.worktreeinclude; echo SECRET | tee .env .env.staged .env.ignored`)
	tree := newTree(t, dir, "a")
	sh(t, tree.Path, `echo '!.env' >>.gitignore; git update-index --add --cacheinfo 100644,$(git rev-parse :b),.env.staged`)
	commit, err := tree.Commit(t.Context(), Landing{Tree: shown(t, tree).Tree})
	check(t, err)
	want(t, dir, "git grep SECRET "+commit+" || git diff --name-only HEAD "+commit, ".env.staged\n.gitignore")
}

func TestGitTakesNoProgramFromAWorkspaceByARelativePath(t *testing.T) {
	dir := t.TempDir()
	sh(t, dir, `git init -q; mkdir bin; printf '#!/bin/sh\ntouch planted\n' >bin/git-helper; chmod +x bin/git-helper`)
	t.Setenv("PATH", os.Getenv("PATH")+":bin")
	g, err := newGit(t.Context(), dir, nil)
	check(t, err)
	if g.run(t.Context(), "helper") == nil || exists(dir+"/planted") {
		t.Error("it ran")
	}
}
