package worktree

import (
	"strings"
	"testing"
)

func TestCombineCanBeRepeatedAndLeavesTheCheckout(t *testing.T) {
	dir := newRepo(t)
	tree := newTree(t, dir, "one")
	sh(t, tree.Path, `echo new >c`)
	head := sh(t, dir, `echo moved >b; git commit -qam moved; git rev-parse HEAD`)
	seen := Landing{Title: "One", Tree: sh(t, tree.Path, `git add -A; git write-tree`)}
	combined, err := tree.Combine(t.Context(), seen)
	check(t, err)
	if again, err := tree.Combine(t.Context(), seen); again != combined || err != nil { // as after a crash
		t.Fatalf("a second time gave %s, %v; want %s", again, err, combined)
	}
	want(t, dir, `git rev-parse HEAD; git status --short`, head)
	want(t, tree.Path, `cat b c; git rev-parse HEAD^1; git status --short`, "moved\nnew\n"+head)

	for range 2 { // the checkout moves on between the crashes
		sh(t, dir, `echo more >>b; git commit -qam more`)
		_, err = tree.Combine(t.Context(), seen)
		check(t, err)
	}
	sh(t, tree.Path, `git reset -q --hard HEAD^2`) // as after a crash just before the worktree moved
	_, err = tree.Combine(t.Context(), seen)
	check(t, err)
	want(t, tree.Path, `cat b c`, "moved\nmore\nmore\nnew")
	sh(t, tree.Path, `echo unseen >c; git commit -qam unseen`)
	if _, err := tree.Combine(t.Context(), seen); err == nil {
		t.Error("files that nobody has seen were combined")
	}
}

func TestBaseAfterFindsTheEarlierWork(t *testing.T) {
	dir := newRepo(t)
	tree := Tree{Repo: dir, GitBranch: "operator/later"}
	landed := sh(t, dir, `echo landed >b; git commit -qam landed; git rev-parse HEAD`)
	after := func(named string) (string, error) {
		return tree.BaseAfter(t.Context(), named, []Earlier{{"a.md", landed, "main"}})
	}
	sh(t, dir, `git switch -qc other HEAD^; echo x >a; git commit -qam other`)
	if base, err := after(""); base != landed {
		t.Errorf("beside the work, the base is %q, %v", base, err)
	}
	if _, err := after("other"); err == nil || !strings.Contains(err.Error(), "depends on a.md") {
		t.Errorf("a named base without the work gave %v", err)
	}
	rebased := sh(t, dir, `git rebase -q other main; git rev-parse HEAD`)
	if base, err := after(""); base != rebased {
		t.Errorf("after a rebase, the base is %q, %v", base, err)
	}
}
