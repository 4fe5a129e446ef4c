package worktree

import (
	"errors"
	"os/exec"
	"strings"
	"testing"
)

func TestMessageAndSquash(t *testing.T) {
	const committed = "echo c >c; git add c; git commit -qm one; "
	for _, c := range []struct {
		work    string
		landing Landing
		log     string
	}{
		{committed + "echo d >d", Landing{}, "Title,one,start,"},
		{committed + "echo d >d", Landing{Message: "Mine"}, "Mine,one,start,"},
		{committed, Landing{Message: "Title"}, "one,start,"},
		{committed, Landing{Message: "Mine"}, "Mine,one,start,"},
		{committed + "echo d >d", Landing{Message: "Mine", Squash: true}, "Mine,start,"},
	} {
		t.Run(c.log, func(t *testing.T) {
			tree := newTree(t, newRepo(t), "x")
			sh(t, tree.Path, c.work)
			c.landing.Title = "Title"
			first, err := tree.Merge(t.Context(), c.landing)
			check(t, err)
			want(t, tree.Repo, `git log --topo-order --format=%s | tr '\n' ,`, c.log)

			// The runner died before it could say so, and the owner went on.
			sh(t, tree.Repo, "echo later >c; git commit -qam later; git switch -qc other "+tree.Base)
			if again, err := tree.Merge(t.Context(), c.landing); err != nil || again != first {
				t.Errorf("got %+v, and then %+v, %v", first, again, err)
			}
			want(t, tree.Repo, "git rev-parse HEAD", tree.Base)
		})
	}
}

func TestCommitsThatWereTakenBackDoNotLand(t *testing.T) {
	tree := newTree(t, newRepo(t), "x")
	sh(t, tree.Path, "echo secret >c; git add c; git commit -qm oops; rm c")
	landed, err := tree.Merge(t.Context(), Landing{})
	if check(t, err); !landed.Empty {
		t.Errorf("got %+v", landed)
	}
	want(t, tree.Repo, "git rev-parse HEAD", tree.Base)
}

func TestOnlyWhatWasMeantIsMerged(t *testing.T) {
	tree, ctx := newTree(t, newRepo(t), "x"), t.Context()
	refused := func(l Landing, reason string) {
		t.Helper()
		if _, err := tree.Merge(ctx, l); !errors.As(err, new(*Refusal)) || !strings.Contains(err.Error(), reason) {
			t.Errorf("want a refusal about %q, got %v", reason, err)
		}
		want(t, tree.Repo, "git rev-parse HEAD "+tree.GitBranch, tree.Base+"\n"+tree.Base)
	}
	refused(Landing{NeedsChanges: true}, "no changes")
	seen := sh(t, tree.Path, "echo seen >c; git add c; git write-tree")
	check(t, tree.CheckReviewed(ctx, seen))
	unseen := sh(t, tree.Path, "echo unseen >d; git hash-object d")
	if tree.CheckReviewed(ctx, seen) == nil {
		t.Error("a file that nobody saw could be discarded")
	}
	sh(t, tree.Repo, "! git cat-file -e "+unseen)
	refused(Landing{Tree: seen}, "since they were reviewed")
	refused(Landing{Target: "release"}, "on main, not release")
}

func TestSigning(t *testing.T) {
	if _, err := exec.LookPath("ssh-keygen"); err != nil {
		t.Skip("install openssh-client")
	}
	tree, key := newTree(t, newRepo(t), "x"), t.TempDir()+"/key"
	sh(t, tree.Path, "echo c >c; git add c; git commit -qm unsigned --date='2001-02-03 04:05:06 +0700'; echo d >d")
	sh(t, tree.Repo, "git commit -qm later --allow-empty; git config commit.gpgSign true; git config gpg.format ssh; git config user.signingKey "+key)
	wantRefusal(t, tree, "set to sign")
	sh(t, tree.Repo, "k="+key+`; ssh-keygen -qt ed25519 -N '' -f $k; echo "owner $(cat $k.pub)" >$k.signers; git config gpg.ssh.allowedSignersFile $k.signers`)
	check(t, mergeAs(t, tree, "Work"))
	want(t, tree.Repo, "git log --format='%G? %s' | sort; git log --format='%an %ai' c",
		"G Merge branch 'operator/x'\nG Work\nG unsigned\nN later\nN start\ntest 2001-02-03 04:05:06 +0700")
}
