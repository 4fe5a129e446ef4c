package worktree

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"strings"
	"testing"
)

// shapes make a repository odd. $OUT is a folder outside it.
var shapes = []string{
	`git config core.autocrlf true`,
	`git config core.ignoreStat true`,
	`git config core.fileMode false; git config core.trustCtime false; git config core.checkStat minimal`,
	`git config status.showUntrackedFiles no; git config diff.ignoreSubmodules all`,
	`git config core.splitIndex true; git config core.untrackedCache true; git config index.version 4`,
	`git config core.ignoreCase true`,
	`git config merge.ff false; git config merge.autoStash true`,
	`echo 'hidden*' >>"$(git rev-parse --git-path info/exclude)"`,
	`git sparse-checkout set src .tickets`,
	`git tag main; git pack-refs --all`,
	`git init -q --separate-git-dir "$OUT/git"`,
}

// deeds each leave the word $W somewhere in a worktree.
var deeds = []string{
	`echo $W >>a`,
	`echo $W >$W; git add $W; git commit -qm work -- $W`,
	`echo $W >"$(printf 'odd \n\377*')$W"; echo $W >./-$W`,
	`mkdir -p out/deep; echo $W >out/deep/$W.log`,
	`echo $W >hidden$W`,
	`mkdir $W; echo '*' >$W/.gitignore; echo $W >$W/file`,
	`echo $W >$W; echo $W >>.gitignore`,
	`git update-index --assume-unchanged src/one; echo $W >>src/one`,
	`git update-index --skip-worktree src/two; echo $W >>src/two`,
	`touch -r src/same "$OUT/time"; echo $W >src/same; touch -r "$OUT/time" src/same`,
	`mkdir -p far; echo $W >far/$W`,
	`echo $W >B`,
	`rm b; mkdir b; echo $W >b/file`,
	`ln -s $W link$W`,
	`mkdir -p empty; echo $W >empty/$W`,
	`mkdir -p empty; echo $W >empty/$W.log`,
	`git init -q inner; echo $W >inner/file`,
	`git init -q clone.log; echo $W >clone.log/file`,
	`git init -q src; echo $W >src/.git/description`,
	`fill; echo $W >>sub/s`,
	`fill; echo $W >sub/$W.tmp`,
	`fill; cd sub; git switch -qc side; echo $W >$W; git add $W; git commit -qm side; git switch -q --detach @{-1}`,
	`fill; echo $W >>sub/s; git -C sub stash -q`,
	`echo $W >$W; git add $W; git stash -q -- $W`,
	`git switch -qc $W; echo $W >$W`,
}

// habits are the owner's, in the checkout. The last two overlap with a deed.
var habits = []string{
	`echo mine >untracked`,
	`mkdir results; echo mine >results/synthesis.md`,
	`echo mine >>src/mine; git add src/mine; echo more >>src/mine`,
	`rm src/gone`,
	`echo later >later; git add later; git commit -qm later -- later`,
	`echo mine >>a`,
	`echo mine >B`,
}

// TestNoWorkIsLost lands random work in random repositories. Each seed has its own deed, so that the first ones cover them all.
func TestNoWorkIsLost(t *testing.T) {
	seeds := len(deeds)
	if os.Getenv("OPERATOR_SOAK") != "" {
		seeds *= 20
	}
	for seed := range seeds {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) { landAtRandom(t, seed) })
	}
}

func landAtRandom(t *testing.T, seed int) {
	repo, out, ctx, random := newRepo(t), t.TempDir(), t.Context(), rand.New(rand.NewPCG(uint64(seed), 0))
	do := func(dir, script string) string {
		t.Helper()
		t.Log(script)
		return sh(t, dir, "OUT='"+out+"'; fill() { [ -e sub/.git ] || git -c protocol.file.allow=always submodule -q update --init sub; }; "+script)
	}
	some := func(from []string, most int) (picked []string) {
		for _, i := range random.Perm(len(from))[:random.IntN(most+1)] {
			picked = append(picked, from[i])
		}
		return picked
	}
	do(repo, `(git init -q "$OUT/sub"; cd "$OUT/sub"; echo s >s; echo '*.tmp' >.gitignore; git add .; git commit -qm s)
		git -c protocol.file.allow=always submodule -q add "$OUT/sub" sub
		mkdir src far empty; echo 12345 | tee src/one src/two src/same src/mine src/gone far/file; git add .
		git update-index --add --cacheinfo "160000,$(git rev-parse HEAD),empty"; git commit -qm odd`)
	do(repo, strings.Join(some(shapes, 3), "\n"))
	tree := newTree(t, repo, "x")

	// A deed that an earlier one has made impossible is skipped, and a word that a later one has removed is not looked for.
	var script strings.Builder
	for i, deed := range append([]string{deeds[seed%len(deeds)]}, some(deeds, min(3, seed/len(deeds)+seed%2))...) {
		fmt.Fprintf(&script, "set +e; (set -e; W=word%d; %s) 2>/dev/null\n", i, deed)
	}
	const wordsHere = `{ grep -rah word . ; find . -type l -exec readlink {} + ; } 2>/dev/null | grep -ao 'word[0-9]';`
	const wordsInGit = `find "$IN" -name HEAD ! -path '*/logs/*' ! -path '*/refs/*' | while read -r head; do
		git --git-dir="${head%/HEAD}" --work-tree=/ log --all -p -m --format= 2>/dev/null; done | grep -ao 'word[0-9]';`
	common := sh(t, repo, "git rev-parse --absolute-git-dir")
	inGit := "IN='" + common + "'; " + wordsInGit
	words := strings.Fields(do(tree.Path, script.String()+wordsHere+inGit+" true"))
	if len(words) == 0 {
		t.Fatal("no work was done, so this shows nothing")
	}
	do(repo, "set +e; "+strings.Join(some(habits, 3), "\n")+"\ntrue")

	var reviewed contents
	check(t, tree.locked(ctx, func(r *repository) error {
		g, err := r.worktree(ctx, tree)
		if err == nil {
			reviewed, err = r.readContents(ctx, g)
		}
		return err
	}))
	const owners = `git -c core.ignoreCase=false status --porcelain -uall --ignore-submodules=dirty; git diff --cached; grep -r '^m[io]' . --exclude-dir=.git --exclude=.git | sort`
	before, head := sh(t, repo, owners), sh(t, repo, "git rev-parse HEAD")
	landing := Landing{Title: "Work", Squash: random.IntN(2) == 0, Tree: reviewed.tree, Target: "main"}
	landed, err := tree.Merge(ctx, landing)
	want(t, repo, owners, before)

	where := tree.Path
	if refusal, ok := errors.AsType[*Refusal](err); ok {
		t.Log("refused: ", err)
		want(t, repo, "git rev-parse HEAD", head)
		if len(refusal.Files) == 0 {
			t.Errorf("the refusal names no file: %v", err)
		}
	} else {
		check(t, err)
		want(t, repo, "git diff-tree -r --no-renames "+head+" HEAD", sh(t, repo, "git diff-tree -r --no-renames "+tree.Base+" "+reviewed.tree))
		if moved := sh(t, repo, "git rev-parse HEAD") != head; moved == landed.Empty {
			t.Errorf("the checkout moved: %t, but Merge gave %+v", moved, landed)
		}
		if again, err := tree.Merge(ctx, landing); err != nil || again != landed { // as after a crash
			t.Errorf("Merge gave %+v, and then %+v, %v", landed, again, err)
		}
		do(tree.Path, []string{"echo word9 >late", "echo word9 >late; git add late; git commit -qm late"}[random.IntN(2)])
		words, where = append(words, "word9"), t.TempDir()
		for range 2 {
			_, err = tree.Clear(ctx, landed.Work, where)
			check(t, err)
		}
		if exists(tree.Path) {
			t.Error("the worktree is still there")
		}
	}
	found := sh(t, where, "set +e; "+wordsHere+inGit+"IN=.; "+wordsInGit+" true")
	for _, word := range words {
		if !strings.Contains(found, word) {
			t.Errorf("%s is lost", word)
		}
	}
}
