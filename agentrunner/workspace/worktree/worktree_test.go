package worktree

import (
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

// TestMain hides the developer's git config, identity included.
func TestMain(m *testing.M) {
	for _, variable := range os.Environ() {
		if name, _, _ := strings.Cut(variable, "="); strings.HasPrefix(name, "GIT_") {
			os.Unsetenv(name)
		}
	}
	os.Setenv("GIT_CONFIG_GLOBAL", os.DevNull)
	os.Setenv("GIT_CONFIG_NOSYSTEM", "1")
	os.Exit(m.Run())
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// sh acts as a person or an agent would.
func sh(t *testing.T, dir, script string) string {
	t.Helper()
	cmd := exec.Command("sh", "-ec", script)
	cmd.Dir = dir
	cmd.Env = append(os.Environ(), "GIT_AUTHOR_NAME=test", "GIT_AUTHOR_EMAIL=test@example.com", "GIT_COMMITTER_NAME=test", "GIT_COMMITTER_EMAIL=test@example.com")
	out, err := cmd.CombinedOutput()
	if err != nil {
		t.Fatalf("%s: %v\n%s", script, err, out)
	}
	return strings.TrimSpace(string(out))
}

func want(t *testing.T, dir, script, output string) {
	t.Helper()
	if got := sh(t, dir, script); got != output {
		t.Errorf("%s gave %q, want %q", script, got, output)
	}
}

func newRepo(t *testing.T) string {
	t.Helper()
	t.Parallel()
	dir := t.TempDir()
	sh(t, dir, `git init -qb main; seq 1 20 >a; echo b >b; echo '*.log' >.gitignore
		mkdir -p .tickets/queue; echo task >.tickets/queue/t.md; git add -A; git commit -qm start`)
	return dir
}

func newTree(t *testing.T, dir, name string) Tree {
	t.Helper()
	tree, err := Plan(t.Context(), dir, filepath.Join(t.TempDir(), "trees", name), "operator/"+name)
	check(t, err)
	check(t, tree.Create(t.Context()))
	return tree
}

func wantRefusal(t *testing.T, tree Tree, reason string, files ...string) {
	t.Helper()
	const state = `git rev-parse HEAD; git ls-files -s; find . -name .git -prune -o -type f -exec cksum {} + | sort`
	before := sh(t, tree.Repo, state)
	err := mergeAs(t, tree, "Work")
	if refusal, ok := errors.AsType[*Refusal](err); !ok || !strings.Contains(refusal.Reason, reason) || !slices.Equal(refusal.Files, files) {
		t.Errorf("want a refusal about %q naming %q, got %v", reason, files, err)
	}
	want(t, tree.Repo, state, before)
}

func TestPlan(t *testing.T) {
	repo, empty := newRepo(t), t.TempDir()
	sh(t, empty, "git init -q")
	for _, c := range []struct{ dir, branch, want string }{
		{t.TempDir(), "x", "git init"},
		{empty, "x", "no commit"},
		{repo, "main", "already has a git branch"},
		{repo, "a..b", "not a valid name"},
		{repo, "--force", "not a valid name"},
	} {
		if _, err := Plan(t.Context(), c.dir, filepath.Join(empty, "tree"), c.branch); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("want %q, got %v", c.want, err)
		}
	}

	sh(t, repo, "mkdir -p 'new é/dir'")
	tree := newTree(t, filepath.Join(repo, "new é/dir"), "x")
	want(t, tree.Dir(), "git rev-parse --show-prefix HEAD; git status --short", "new é/dir/\n"+sh(t, repo, "git rev-parse HEAD"))
	sh(t, repo, "git commit -qm later --allow-empty")
	if again, err := Plan(t.Context(), filepath.Join(repo, tree.Subdir), tree.Path, tree.GitBranch); again != tree {
		t.Errorf("planned %+v and then %+v, %v", tree, again, err)
	}
}

func TestCreateResumes(t *testing.T) {
	tree := newTree(t, newRepo(t), "x")
	sh(t, tree.Path, "echo work >b")
	check(t, tree.Create(t.Context()))
	want(t, tree.Path, "cat b; git commit -qam work", "work")

	add := `git worktree add -q --no-checkout --lock --reason '` + creating + `' "$T" operator/x; `
	for _, crash := range []string{
		`rm -r "$T"`,
		`git worktree remove "$T"`,
		`git worktree remove "$T"; ` + add + `echo half >"$T/a"; touch .git/worktrees/x/index.lock`,
		`git worktree remove "$T"; ` + add + `rm "$T/.git" .git/worktrees/x/HEAD`,
	} {
		sh(t, tree.Repo, "T='"+tree.Path+"'; "+crash)
		if _, err := tree.GitDir(t.Context()); !errors.Is(err, ErrGone) {
			t.Errorf("after %s, GitDir gave %v", crash, err)
		}
		check(t, tree.Create(t.Context()))
		want(t, tree.Path, "cat b; git status --short", "work")
	}
}

func TestRemove(t *testing.T) {
	repo := newRepo(t)
	for _, before := range []string{`mkdir -p ro/x; chmod 500 ro`, `rm .git`, `mv "$PWD" "$PWD.removing"`} {
		tree := newTree(t, repo, "x")
		sh(t, tree.Path, before)
		check(t, tree.Remove(t.Context()))
		check(t, tree.Remove(t.Context()))
		want(t, repo, "git branch; git worktree list | grep -c .; ls -A '"+filepath.Dir(tree.Path)+"'", "* main\n1")
		if err := mergeAs(t, tree, ""); !errors.Is(err, ErrGone) {
			t.Errorf("merging discarded work gave %v", err)
		}
	}

	foreign, err := Plan(t.Context(), repo, t.TempDir(), "y")
	check(t, err)
	sh(t, foreign.Path, "echo mine >file")
	if foreign.Create(t.Context()) == nil {
		t.Error("created over other files")
	}
	check(t, foreign.Remove(t.Context()))
	want(t, foreign.Path, "cat file", "mine")

	orphan := newTree(t, repo, "z")
	check(t, os.RemoveAll(repo))
	check(t, orphan.Remove(t.Context()))
	if exists(orphan.Path) {
		t.Error("the worktree of a deleted repository was kept")
	}
}
