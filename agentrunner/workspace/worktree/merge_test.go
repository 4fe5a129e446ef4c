package worktree

import (
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
)

func mergeAs(t *testing.T, tree Tree, title string) error {
	_, err := tree.Merge(t.Context(), Landing{Title: title})
	return err
}

func TestSideBySideMerges(t *testing.T) {
	repo := newRepo(t)
	var trees []Tree
	for _, name := range []string{"x", "y", "z"} {
		trees = append(trees, newTree(t, repo, name))
		sh(t, trees[len(trees)-1].Path, "echo "+name+" >"+name)
	}
	sh(t, repo, "mkdir .tickets/in-progress; mv .tickets/queue/t.md .tickets/in-progress")
	var wg sync.WaitGroup
	for _, tree := range append(trees, trees...) {
		wg.Go(func() {
			if err := mergeAs(t, tree, "Add a file"); err != nil {
				t.Error(err)
			}
		})
	}
	wg.Wait()
	for _, tree := range trees {
		want(t, tree.Path, "git status --short", "")
		check(t, mergeAs(t, tree, "Add a file"))
		check(t, tree.Remove(t.Context()))
	}
	want(t, repo, "cat x y z; git status --short", "x\ny\nz\n D .tickets/queue/t.md\n?? .tickets/in-progress/")
	want(t, repo, "git rev-list --count HEAD; git log -1 --no-merges --format='%an: %s' x", "6\nOperator: Add a file")
}

func TestConflictLosesNothingAndCanBeResolved(t *testing.T) {
	tree := newTree(t, newRepo(t), "x")
	sh(t, tree.Path, "echo theirs >b; echo new >c")
	sh(t, tree.Repo, "echo ours >b; git commit -qam ours; git config user.name Owner")
	wantRefusal(t, tree, "conflict", "b")
	want(t, tree.Path, "cat b c", "theirs\nnew")

	sh(t, tree.Path, "! git merge main")
	wantRefusal(t, tree, "unfinished", "b")
	sh(t, tree.Path, "echo both >b; git add b")
	check(t, mergeAs(t, tree, "Work"))
	want(t, tree.Repo, "cat b c; git status --short; git log -1 --format=%an", "both\nnew\nOwner")
}

func TestIgnoredFilesCanBeKept(t *testing.T) {
	tree, aside := newTree(t, newRepo(t), "x"), t.TempDir()
	sh(t, tree.Path, "mkdir -p out/deep; echo report >out/deep/a.log; echo code >c; echo more >b.log")
	check(t, mergeAs(t, tree, "Work"))
	for _, count := range []int{2, 0} {
		moved, err := tree.Clear(t.Context(), "", aside)
		if check(t, err); len(moved) != count {
			t.Errorf("moved %q", moved)
		}
	}
	want(t, aside, "cat out/deep/a.log b.log", "report\nmore")
}

func TestRefusals(t *testing.T) {
	for _, c := range []struct{ checkout, worktree, reason, files string }{
		{"echo mine >>b; echo mine >>a; echo mine >é", "echo theirs >é", "uncommitted", "b é"},
		{"rm b", "", "uncommitted", "b"},
		{"echo mine >dir", "mkdir dir; echo theirs >dir/file", "overwrite", "dir"},
		{"", "git update-index --add --cacheinfo 160000,$(git rev-parse HEAD),sub; mkdir sub; echo work >sub/file", "submodules", "sub"},
		{"", "rm -r \"$PWD\"; mkdir \"$PWD\"; echo late >\"$PWD/file\"", "lost its .git", ""},
		{"echo mine >x.log", "echo theirs >x.log; git add -f x.log", "overwrite", "x.log"},
		{"rm .tickets/queue/t.md", "echo done >>.tickets/queue/t.md", "tickets", ".tickets/queue/t.md"},
		{"git switch -q --detach", "", "detached", ""},
		{"git switch -q --orphan other; git commit -q --allow-empty -m other", "", "starting commit", ""},
		{"git bisect start", "", "middle of", ""},
		{"", "git init -q inner; echo work >inner/file", "their own", "inner"},
		{"", "git commit -qam work; git switch -q --detach main", "left its git branch", ""},
		{"git config filter.crypt.clean rev", "echo 'secret filter=crypt' >.gitattributes; echo key >secret", "filter", "secret"},
	} {
		t.Run(c.reason, func(t *testing.T) {
			tree := newTree(t, newRepo(t), "x")
			sh(t, tree.Repo, c.checkout)
			sh(t, tree.Path, "echo changed >b; "+c.worktree)
			wantRefusal(t, tree, c.reason, strings.Fields(c.files)...)
		})
	}
}

func TestNoHookOrHelperRuns(t *testing.T) {
	repo, outside := newRepo(t), t.TempDir()
	trap, ran := filepath.Join(outside, "trap"), filepath.Join(outside, "ran")
	check(t, os.WriteFile(trap, []byte("#!/bin/sh\necho \"$0 $*\" >>'"+ran+"'\nexit 1\n"), 0o755))
	vars := "trap='" + trap + "'; out='" + outside + "'; "
	sh(t, outside, `git init -q sub; cd sub; echo s >s; echo '* filter=inner' >.gitattributes; git add -A; git commit -qm s`)
	sh(t, repo, vars+`printf 'a diff=d\nb merge=m\nf filter=odd=name\np filter=p\nw filter=w\n' >.gitattributes; echo 1 | tee f p w
		git -c protocol.file.allow=always submodule -q add "$out/sub"; git add -A; git commit -qm attributes; git repack -q
		git commit -qm second --allow-empty; git repack -q; git branch -q clash`)
	sh(t, repo, vars+`git -C sub config filter.inner.clean "$trap submodule"; touch -t 200101010000 f p w sub/s
		mkdir "$out/hooks"
		for hook in pre-commit prepare-commit-msg commit-msg post-commit post-checkout pre-merge-commit post-merge \
			reference-transaction post-index-change pre-auto-gc; do ln -s "$trap" "$out/hooks/$hook"; done
		rm -rf .git/hooks; cp -R "$out/hooks" .git/hooks
		git config -f "$out/conditional" filter.w.smudge "$trap conditional"
		git config 'includeIf.onbranch:operator/**.path' "$out/conditional"
		git config core.hooksPath "$out/hooks"
		for key in core.pager pager.status core.editor diff.external diff.d.command diff.d.textconv merge.m.driver \
			filter.odd=name.clean filter.odd=name.smudge filter.p.process; do git config "$key" "$trap $key"; done
		for key in merge.verifySignatures log.showSignature submodule.recurse filter.p.required \
			status.submoduleSummary merge.renormalize; do git config $key true; done
		git config gc.autoPackLimit 1; git config gc.autoDetach false; git config gpg.program "$trap"
		git config branch.main.mergeOptions '--verify-signatures --no-ff -S'; git config core.fsmonitor "$trap"`)

	x, y, z := newTree(t, repo, "x"), newTree(t, repo, "y"), newTree(t, repo, "z")
	sh(t, x.Path, "echo 21 >>a; echo x >b")
	sh(t, y.Path, vars+`{ echo 0; cat a; } >a2; mv a2 a
		git -C sub config filter.inner.clean "$trap submodule"; touch -t 200101010000 f p w sub/s`)
	sh(t, z.Path, "echo z >b")
	for _, tree := range []Tree{x, y} {
		shown, err := tree.Show(t.Context(), tree.Repo+"/.git/objects", 1<<20)
		check(t, err)
		base, err := tree.MergeBase(t.Context(), "")
		if err != nil || sh(t, tree.Repo, "git -c core.fsmonitor=false diff-tree "+base+" "+shown.Tree) == "" {
			t.Fatalf("got %+v, %v", shown, err)
		}
		check(t, mergeAs(t, tree, "Work"))
		check(t, mergeAs(t, tree, "Work"))
		_, err = tree.Clear(t.Context(), "", t.TempDir())
		check(t, err)
	}
	if err := mergeAs(t, z, "Work"); err == nil || !strings.Contains(err.Error(), "conflict") {
		t.Errorf("a file with a merge driver gave %v", err)
	}
	want(t, repo, "grep -c . a; ls .git/objects/pack | grep -c 'pack$'", "22\n2")
	if text, err := os.ReadFile(ran); err == nil {
		t.Fatalf("these ran:\n%s", text)
	}
	if sh(t, repo, "git status || true"); !exists(ran) {
		t.Error("plain git does not spring the traps, so this test shows nothing")
	}
}
